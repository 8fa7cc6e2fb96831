//! Lanes that record what is done to them, so that the compiler can inline a function from its one definition.

use super::{Real, Simd, Table};
use std::cell::RefCell;

/// One operation of the AVX-512 form of a function. Its operands are the numbers of earlier steps.
#[derive(Clone, Debug)]
pub enum Step {
    Argument(usize),
    Constant(f64),
    /// The entries that the low four bits of each lane select.
    Lookup(usize, Box<[f64; 16]>),
    Binary(Operator, [usize; 2]),
    Sqrt(usize),
    MulAdd([usize; 3]),
    ShiftLeft(usize, i32),
    ShiftRight(usize, i32),
    /// `(mask, chosen, otherwise)`
    Select([usize; 3]),
    /// Unless all lanes of the mask are on, the result means nothing and the function must be called.
    Require(usize),
}

#[derive(Clone, Copy, Debug)]
pub enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    /// The first operand if it is less, and else the second.
    Min,
    Max,
    /// `x * 2^floor(y)`
    Scale,
    And,
    Xor,
    AddBits,
    SubBits,
    Less,
    Equal,
    Ordered,
}

#[derive(Clone, Debug)]
pub struct Trace {
    pub steps: Vec<Step>,
    pub result: usize,
}

thread_local! {
    /// Nothing once the function has branched on its argument.
    static STEPS: RefCell<Option<Vec<Step>>> = const { RefCell::new(None) };
}

#[derive(Clone, Copy)]
pub(crate) struct Traced(usize);

impl Trace {
    pub(crate) fn of(function: impl FnOnce([Real<Traced>; 2]) -> Option<Real<Traced>>) -> Option<Trace> {
        STEPS.set(Some(vec![Step::Argument(0), Step::Argument(1)]));
        let result = function([0, 1].map(|k| Real(Traced(k))));
        Some(Trace { steps: STEPS.take()?, result: result?.0.0 })
    }
}

fn record(step: Step) -> Traced {
    Traced(STEPS.with_borrow_mut(|steps| {
        steps.as_mut().map_or(0, |steps| {
            steps.push(step);
            steps.len() - 1
        })
    }))
}

fn give_up<T>(placeholder: T) -> T {
    STEPS.set(None);
    placeholder
}

macro_rules! recorded {
    ($(fn $name:ident $parameters:tt $(-> $result:ty)? = $body:expr;)*) => {
        $(fn $name $parameters $(-> $result)? { $body })*
    };
    ($($name:ident $operator:ident),*) => {
        recorded! { $(fn $name(self, other: Self) -> Self = record(Step::Binary(Operator::$operator, [self.0, other.0]));)* }
    };
}

impl Simd for Traced {
    const LANES: usize = 8;
    const FUSED: bool = true;
    type Mask = Traced;

    recorded!(add Add, sub Sub, mul Mul, div Div, min Min, max Max, scale Scale, less Less, equal Equal, ordered Ordered);
    recorded!(and_bits And, xor_bits Xor, add_bits AddBits, sub_bits SubBits);

    recorded! {
        fn splat(value: f64) -> Self = record(Step::Constant(value));
        fn lookup(self, table: &Table) -> Self = record(Step::Lookup(self.0, Box::new(table.0)));
        fn sqrt(self) -> Self = record(Step::Sqrt(self.0));
        fn mul_add(self, factor: Self, addend: Self) -> Self = record(Step::MulAdd([self.0, factor.0, addend.0]));
        fn shift_left(self, count: i32) -> Self = record(Step::ShiftLeft(self.0, count));
        fn shift_right(self, count: i32) -> Self = record(Step::ShiftRight(self.0, count));
        fn both(first: Self, second: Self) -> Self = first.and_bits(second);
        fn select(mask: Self, chosen: Self, otherwise: Self) -> Self = record(Step::Select([mask.0, chosen.0, otherwise.0]));
        fn is_usual(mask: Self) -> bool = {
            record(Step::Require(mask.0));
            true
        };

        fn bitmask(_: Self) -> u32 = give_up(0);
        fn load(_: &[f64]) -> Self = give_up(Traced(0));
        fn load_some(_: &[f64]) -> Self = give_up(Traced(0));
        fn store(self, _: &mut [f64]) = give_up(());
        fn store_some(self, _: &mut [f64]) = give_up(());
        fn unzip(self, other: Self) -> [Self; 2] = give_up([self, other]);
    }
}
