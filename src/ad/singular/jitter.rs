//! Moves every real of a value by a pseudo-random amount, which depends only on its place.

use crate::ir::{BoxId, Builder, Compare, FuncId, List, Op, Program, Ty, Value};
use gradlift_runtime::limit::NUDGE;
use rustc_hash::FxHashMap;
use smallvec::smallvec;

/// Large enough that a fourth power of it shows beside 1.
const SHARE: f64 = 1.0 / 512.0;
const GOLDEN: f64 = 0.618_033_988_749_894_9;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Amount {
    /// A small share of each real, or of 1 if it is zero.
    Finite,
    /// The same share, in the opposite direction.
    Opposite,
    /// A multiple of [`NUDGE`].
    Infinitesimal,
    /// Makes each real NaN.
    Unknown,
}

#[derive(Default)]
pub struct Jitter {
    of_boxes: FxHashMap<(Amount, BoxId), FuncId>,
    seeds: u32,
}

impl Jitter {
    pub fn moved(&mut self, program: &mut Program, b: &mut Builder, value: Value, amount: Amount) -> Value {
        self.seeds += 1;
        let seed = b.real((f64::from(self.seeds) * GOLDEN).fract());
        self.part(program, b, value, seed, amount)
    }

    /// Makes the next amounts those from the start, so that a move can be repeated or reversed.
    pub fn rewind(&mut self) {
        self.seeds = 0;
    }

    fn part(&mut self, program: &mut Program, b: &mut Builder, value: Value, seed: Value, amount: Amount) -> Value {
        let ty = b.ty(value);
        if !program.boxes.holds_reals(ty) {
            return value;
        }
        let seed = scrambled(b, seed);
        if let Some(id) = ty.as_box() {
            let (func, is_null) = (self.of_box(program, b, id, amount), b.op(Op::IsNull, &[value]));
            let side = |b: &mut Builder, is_null| match is_null {
                true => smallvec![value],
                false => b.inst(Op::Call(func), &[value, seed], Vec::new(), &[ty]),
            };
            return b.branch(is_null, side)[0];
        }
        if ty.is_array() {
            let length = b.op(Op::Len, &[value]);
            return b.build(length, |b, index| {
                let (element, position) = (b.op(Op::Index, &[value, index]), b.op(Op::ToReal, &[index]));
                let seed = stepped(b, seed, position);
                smallvec![self.part(program, b, element, seed, amount)]
            })[0];
        }
        let [zero, one] = [0.0, 1.0].map(|real| b.real(real));
        let unit = match amount {
            Amount::Finite | Amount::Opposite => {
                let is_zero = b.compare(Compare::Eq, value, zero);
                let size = [
                    b.op(Op::Select, &[is_zero, one, value]),
                    b.real(if amount == Amount::Finite { SHARE } else { -SHARE }),
                ];
                b.op(Op::Mul, &size)
            }
            Amount::Infinitesimal => b.real(NUDGE),
            Amount::Unknown => return b.real(f64::NAN),
        };
        let factor = b.op(Op::Add, &[seed, one]);
        let step = b.op(Op::Mul, &[unit, factor]);
        b.op(Op::Add, &[value, step])
    }

    fn of_box(&mut self, program: &mut Program, outer: &Builder, id: BoxId, amount: Amount) -> FuncId {
        if let Some(&func) = self.of_boxes.get(&(amount, id)) {
            return func;
        }
        let (func, mut b) = (program.reserve(), Builder::new(outer.span).trusted());
        self.of_boxes.insert((amount, id), func);
        let (whole, seed, mut fields) = (b.param(Ty::boxed(id)), b.param(Ty::REAL), List::new());
        for (k, ty) in program.boxes.fields(id).to_vec().into_iter().enumerate() {
            let (field, position) = (b.typed(Op::Field(k), &[whole], ty), b.real(k as f64));
            let seed = stepped(&mut b, seed, position);
            fields.push(self.part(program, &mut b, field, seed, amount));
        }
        let packed = b.typed(Op::Pack, &fields, Ty::boxed(id));
        program.funcs[func] = b.finish("jitter", &[packed]);
        func
    }
}

fn fraction(b: &mut Builder, x: Value) -> Value {
    let whole = b.op(Op::Floor, &[x]);
    b.op(Op::Sub, &[x, whole])
}

fn stepped(b: &mut Builder, seed: Value, position: Value) -> Value {
    let golden = b.real(GOLDEN);
    let step = b.op(Op::Mul, &[position, golden]);
    let sum = b.op(Op::Add, &[seed, step]);
    fraction(b, sum)
}

/// A hash of a real in `[0, 1)` that fills the lanes. It is not linear, or second differences would stay tied.
fn scrambled(b: &mut Builder, seed: Value) -> Value {
    let factor = b.real(1021.0 + GOLDEN);
    let large = b.op(Op::Mul, &[seed, factor]);
    let square = b.op(Op::Mul, &[large, large]);
    fraction(b, square)
}
