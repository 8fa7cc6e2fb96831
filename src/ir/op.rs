//! The operations. Each is written as `(arguments) -> results`.
//!
//! Checks pass a value through, and what they protect uses that value. So an unused check can be dropped, and a used
//! one cannot be lost or overtaken.

mod chance;

pub use chance::Chance;

use super::{FuncId, HostCall};
use gradlift_runtime::kernels::matrix::Product;
use gradlift_runtime::math::{Binary, Indexed, Unary};
use gradlift_runtime::split::Capture;
use std::cmp::Ordering;
use std::sync::Arc;

/// One flag per parameter or result.
pub type Mask = Vec<bool>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    // Reals. These also work lane by lane.
    Add,
    Sub,
    Mul,
    Div,
    Neg,
    /// `(a, b, c) -> a * b + c`, rounded once.
    MulAdd,
    /// The product of derivative code: zero times anything is zero. Only guarded code pays for that; see
    /// [`Op::Screen`].
    Scale,
    /// [`Op::MulAdd`] with the product of [`Op::Scale`].
    ScaleAdd,
    /// `(cotangent) -> the same`, or zero if it has all but underflowed.
    Flush,
    Sqrt,
    Abs,
    Floor,
    Ceil,
    /// NaN if either argument is.
    Min,
    Max,
    Unary(Unary),
    Binary(Binary),
    /// `(real, int) -> real`
    Indexed(Indexed),

    // Ints and bools.
    /// Cannot fail: overflow is known not to happen or not to matter, and a divisor is known to be positive.
    Int(IntOp),
    /// Fails on overflow or a zero divisor.
    Checked(IntOp),
    ToReal,
    /// Toward zero. Fails for NaN or out of range.
    ToInt,
    /// `(real, tag or bool) -> int`, with the same bits.
    Bits,
    /// On two reals, ints, tags or bools, or lane by lane.
    Compare(Compare),
    And,
    Or,
    Not,
    /// `(condition, if_true, if_false)`, on scalars or lane by lane.
    Select,
    /// `(seed, index) -> real`
    Uniform,
    Normal,

    // Checks.
    /// `(index, length) -> index`. Fails unless `0 <= index < length`.
    Bound,
    /// `(length, length) -> length`. Fails if they differ.
    SameLength,
    /// `(int, ok, shown...) -> int`. Fails unless `ok`, showing up to three ints in the message.
    Guard(Fault),
    /// `(ok, shown...)`. A [`Op::Guard`] that is never dropped.
    Assert(Fault),

    // Arrays and boxes, with value semantics. Indices and ranges have been checked.
    /// `(elements...) -> array`
    Array,
    Len,
    /// `(array, index) -> element`. A result of lane type reads consecutive reals.
    Index,
    /// `(array, start, length) -> array`
    Slice,
    /// `(array, index, element) -> array`, in place if nothing else holds the array.
    Set,
    /// `(array, index) -> (array, element)`. Leaves null in the array, so that the element can be updated in place.
    Take,
    /// `(array, element) -> array`
    Push,
    /// `(reals, length) -> int`: the index of the first extreme, or of the first NaN. The length is positive.
    ArgExtreme {
        largest: bool,
    },
    /// `(fields...) -> box`
    Pack,
    /// `(box) -> field`. The box is not null.
    Field(usize),
    /// `(box) -> bool`
    IsNull,

    // Control.
    /// `(condition) -> results...`, with a block for true and a block for false.
    If,
    /// `(count, initial carries...) -> (carries..., sums..., arrays...)`. The count is not negative. The body is
    /// `(index, carries...) -> (carries..., terms..., elements...)`, for each index from 0 up.
    For(Loop),
    /// `(initial carries...) -> carries...`. The body is `(carries...) -> (again, carries...)`, and runs at least once.
    While,
    /// Does nothing, but keeps a loop that never ends from being dropped, and what follows it from being run.
    Endless,
    Call(FuncId),
    /// `(leaves...) -> leaves...`: a pure function of the host's, on the caller's thread. It borrows its arguments, and
    /// its arrays are new. It stands inside an [`Op::Ruled`], and has no derivative of its own.
    Host(Arc<HostCall>),
    /// `(estimated cycles, count, captures...) -> sums...`: a loop in blocks, which only `schedule` makes.
    Parallel(Arc<ParallelLoop>),

    Chance(Chance),

    // Derivatives. `ad` removes all of these.
    Derive(Arc<Derivative>),
    /// A call that has its derivative by hand.
    Ruled(Arc<Rule>),
    /// A call that reverse mode runs again instead of storing.
    Checkpoint(FuncId),
    /// `(value) -> value`
    StopGradient,
    /// `(a, b)`: the [`Op::Scale`] of `a` and `1 / b`, with the slopes of a quotient. Those of the reciprocal alone
    /// would hold the square of `b`.
    Over,

    /// `(real or array of reals) -> the same`, on each output of a derivative. Unguarded code runs [`Op::Scale`] as a
    /// plain product and gives up here on a NaN, so that the call is run again guarded. Guarded code does nothing.
    ///
    /// `(real or int, tied) -> the same` is a *watch*, which gives up where its condition holds; see `ad::singular`.
    Screen,
    /// `(probe, int or box, seven reals...) -> real`: a call to [`gradlift_runtime::probe`], which only instrumented code
    /// makes.
    Probe,

    // Shadows, which only reverse mode makes.
    /// `(length) -> shadow`: a new slot. Its cells are allocated, as zeros, at first use.
    NewShadow,
    /// An [`Op::Pack`] whose real fields are cells.
    PackShadow,
    /// `(shadow, length) -> shadow`: a new slot, for a copy of the array that `shadow` belongs to.
    Fork,
    /// `(forked shadow)`: adds its cells, if it has any, to the `length` cells it was forked from, and frees them.
    Rejoin,
    /// `(shadow, length)`: makes the slot cover that many cells from the offset. It has no cells yet.
    Extend,
    /// `(shadow, start) -> shadow`
    SliceShadow,
    /// `(shadow) -> reals`: a view of the cells from the offset on, to be changed in place. Empty for a null shadow.
    Cells,
    /// `(box) -> reals`: a view of one real field, or of its lanes, to be changed in place.
    FieldCell(usize),
    /// `(shadow) -> reals`: moves all the cells out of a slot, as an ordinary array. Empty for a null shadow.
    Collect,

    // Memory that is changed in place, whoever holds it. A value of lane type covers consecutive reals.
    /// `(length) -> array`, whose elements must all be stored before anything else is done with it. With the host's
    /// buffer as a second argument, it gives that if it has this length.
    Alloc,
    /// `(array) -> (array, copied)`. Consumes an array and gives one that nothing else holds, copying if it must.
    Own,
    /// `(value)`: only keeps a reference alive until here, so that an earlier [`Op::Own`] sees it. Of a shadow, it
    /// says that no other iteration of a loop in blocks has that slot.
    Hold,
    /// `(array or box)`: marks where a value that may be written gets its shadow. From here on its count decides
    /// whether that shadow forks, so no pass may stand a copy in for it.
    Track,
    /// `(array, index) -> element`: an [`Op::Index`] of scalars that keeps its place among the writes.
    Load,
    /// `(array, index, element)`. Does not release what was there.
    Store,
    /// `(reals, index, real)`: the only [`Op::Store`] to an element of a root's result, so it may run in any order.
    Put,
    /// `(reals, index, real)`: adds in place.
    Accumulate,
    Kernel(Kernel),

    // Lanes, which only `schedule` makes.
    /// `(reals, one index per pair of lanes...) -> lanes`: an [`Op::Load`] of two consecutive reals at each.
    LoadPairs,
    /// `(reals, one index per pair of lanes..., lanes)`
    StorePairs,
    /// `(real or bool) -> lanes`
    Splat,
    /// `(one real or bool per lane...) -> lanes`
    Join,
    /// `(lanes) -> real or bool`
    Lane(usize),
    /// `(reals) -> ((l0 + l4) + (l2 + l6)) + ((l1 + l5) + (l3 + l7))`
    SumLanes,
    /// `(bools) -> bool`
    AnyLane,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IntOp {
    Add,
    Sub,
    Mul,
    /// Rounds down.
    Div,
    /// Has the sign of the divisor.
    Rem,
    Min,
    Max,
}

impl IntOp {
    /// Gives `None` for overflow or a zero divisor.
    pub fn evaluate(self, a: i64, b: i64) -> Option<i64> {
        let rounds_up = || a % b != 0 && (a < 0) != (b < 0);
        match self {
            IntOp::Add => a.checked_add(b),
            IntOp::Sub => a.checked_sub(b),
            IntOp::Mul => a.checked_mul(b),
            IntOp::Div => a.checked_div(b).map(|quotient| quotient - i64::from(rounds_up())),
            IntOp::Rem => a.checked_rem(b).map(|rest| if rounds_up() { rest + b } else { rest }),
            IntOp::Min => Some(a.min(b)),
            IntOp::Max => Some(a.max(b)),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compare {
    Eq,
    Ne,
    Lt,
    Le,
}

impl Compare {
    pub fn holds(self, order: Option<Ordering>) -> bool {
        match self {
            Compare::Eq => order.is_some_and(Ordering::is_eq),
            Compare::Ne => order.is_none_or(Ordering::is_ne),
            Compare::Lt => order.is_some_and(Ordering::is_lt),
            Compare::Le => order.is_some_and(Ordering::is_le),
        }
    }
}

/// Routines of the runtime that work on whole arrays, or on all lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kernel {
    /// `(interleaved, length) -> lanes`: [`Op::ArgExtreme`] of each lane, as a real. Element `j` of lane `l` of an
    /// interleaved array is at `j * LANES + l`.
    LaneExtremes { largest: bool },
    /// `(a seed per lane..., an index per lane...) -> lanes`: [`Op::Normal`] of each lane.
    Normals,
    /// `(a real per row, a real per column, rows or their shadows, height, width, first column)`. With `interleaved`,
    /// both vectors are. With `absorbing`, products are those of [`Op::Scale`].
    Matrix { product: Product, interleaved: bool, absorbing: bool },
}

/// How many results of a counted loop are carries and how many are sums of reals. The rest are arrays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Loop {
    pub carries: usize,
    pub sums: usize,
    pub order: Order,
    /// If not 0, the iterations are independent apart from adding to cells, and run in blocks of a multiple of this many.
    /// Each block takes its sums in `order`, and those are added in sequence.
    pub block: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ParallelLoop {
    /// `(first index, count, captures...) -> sums...`. It borrows its arguments.
    pub func: FuncId,
    pub block: usize,
    pub captures: Vec<Capture>,
}

/// The order in which a loop adds the terms of its sums, starting from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// Not fixed yet.
    Any,
    Sequential,
    /// While whole groups of lanes remain, term `i` goes to lane `i % LANES`. The last terms are summed in sequence,
    /// and [`Op::SumLanes`] is added to them.
    Lanes,
}

/// What a pass may do to the rounding of a real operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Rounding {
    /// As the user wrote it; but additions to a variable that a loop never otherwise reads may become a sum.
    #[default]
    Strict,
    /// Part of a sum or of arithmetic on tangents: it may be reordered and fused, and the sign of a zero is free.
    Relaxed,
    /// No pass may change it: the value and its gradient both come from this code, and must give the same bits.
    Fixed,
}

/// What puts an access in range, and keeps the count of a loop from being negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certificate {
    /// The checks, branches and loops that dominate it. The verifier proves that.
    #[default]
    Checks,
    /// How its array was made: as a tangent, shadow, tape or further leaf with the shape of one whose access has checks.
    Trusted,
}

/// Why a check failed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    /// The user's own `assert`.
    Asserted(Arc<str>),
    /// What [`Op::Bound`] reports, showing the index and the length.
    OutOfBounds,
    /// What [`Op::SameLength`] reports, showing both.
    Lengths,
    /// For a guard or assertion that always passes, and is only there to keep the checks behind what it uses.
    Never,
    /// What an [audit](super::audit_all) reports: the start and width of an access that no check stopped, and the length.
    Unchecked,
    /// No error: a tie may matter to a derivative, so the call must be made again with more care.
    Tie,
    /// Any other check. Each `{}` stands for the next value shown.
    Message(Arc<str>),
}

impl Fault {
    pub fn message(text: &str) -> Fault {
        Fault::Message(text.into())
    }
}

/// A derivative of `func` in the parameters `wrt`, all of which hold reals.
///
/// A tangent or cotangent has the type and shape of its value. Those given are checked for that.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Derivative {
    pub func: FuncId,
    pub wrt: Mask,
    pub mode: Mode,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    /// `(parameters..., a tangent per wrt...) -> (results..., a tangent per result that holds reals...)`
    Forward,
    /// `(parameters..., a cotangent per seeded result...) -> (results..., a cotangent per wrt...)`
    Reverse { seeded: Mask },
    /// `(parameters..., k, an array of k derivatives per wrt...) -> (results..., one per result that holds reals...)`
    Jet,
    /// `(parameters...) -> (result, rows)`, from the last parameter to the one result, both arrays of reals.
    Jacobian,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rule {
    pub func: FuncId,
    /// `(parameters..., a tangent per parameter that holds reals...) -> a tangent per result that holds reals...`
    pub tangent: FuncId,
    /// `(parameters..., a cotangent per result that holds reals...) -> a cotangent per parameter that holds reals...`,
    /// for a rule that would be dear to transpose.
    pub pullback: Option<FuncId>,
    /// The derivatives that [`Mode::Jet`] gives in every parameter that holds reals, without the results, for a rule
    /// that would be dear to repeat.
    pub jet: Option<FuncId>,
}

impl Op {
    /// The functions that this operation or its derivatives may run.
    pub fn callees(&self) -> impl Iterator<Item = FuncId> + use<> {
        match self {
            Op::Call(func) | Op::Checkpoint(func) => [Some(*func), None, None, None],
            Op::Parallel(parallel) => [Some(parallel.func), None, None, None],
            Op::Derive(derivative) => [Some(derivative.func), None, None, None],
            Op::Ruled(rule) => [Some(rule.func), Some(rule.tangent), rule.pullback, rule.jet],
            Op::Chance(chance) => [chance.handled(), None, None, None],
            _ => [None; 4],
        }
        .into_iter()
        .flatten()
    }

    /// Whether this is a check that passes its first argument through.
    pub fn is_check(&self) -> bool {
        matches!(self, Op::Bound | Op::SameLength | Op::Guard(_))
    }

    /// Whether this takes two arguments, in either order.
    pub fn commutes(&self) -> bool {
        match self {
            Op::Int(op) | Op::Checked(op) => matches!(op, IntOp::Add | IntOp::Mul | IntOp::Min | IntOp::Max),
            _ => matches!(
                self,
                Op::Add | Op::Mul | Op::Scale | Op::And | Op::Or | Op::Compare(Compare::Eq | Compare::Ne)
            ),
        }
    }

    /// Whether this is a function that the runtime computes.
    pub fn is_special(&self) -> bool {
        matches!(self, Op::Unary(_) | Op::Binary(_) | Op::Indexed(_))
    }

    pub fn is_loop(&self) -> bool {
        matches!(self, Op::For(_) | Op::While)
    }

    pub fn is_loop_or_call(&self) -> bool {
        self.is_loop() || self.callees().next().is_some()
    }
}
