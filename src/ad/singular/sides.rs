//! Shows at native speed that the usual slopes stand at a real kink or jump.
//!
//! The derivative is taken twice more, with each tie settled as it comes out at a twin, on one side and on the opposite
//! one. A slope stands if it is the same on both, or if it lies between two that differ while the value does not.

use super::reaching;
use crate::ir::{Base, Builder, Compare, Derivative, Mode, Op, Order, Program, Ty, Value, Yields};
use smallvec::smallvec;

/// Slopes are the same within this share of their sizes, and differ beyond the next.
const SAME: f64 = 1e-11;
const DIFFERENT: f64 = 1e-8;

/// Another path must end too, and must not have derivatives with ties of their own.
pub fn can_take_sides(program: &Program, derivative: &Derivative) -> bool {
    let (roots, func) = ([derivative.func], &program.funcs[derivative.func]);
    let has_boxes = func.param_types().into_iter().chain(func.result_types()).any(|ty| matches!(ty.base, Base::Box(_)));
    derivative.mode != Mode::Jet
        && !has_boxes
        && !reaching(program, &roots, |op| matches!(op, Op::While | Op::Derive(_))).contains(derivative.func)
        && program.call_groups(&roots).iter().all(|(_, recurs)| !recurs)
}

/// Counts the slopes that may not stand. Each of the three is the results of a derivative, with `values` values first.
pub fn count_doubts(b: &mut Builder, [usual, above, below]: [&[Value]; 3], values: usize) -> Value {
    let total = |b: &mut Builder, range: std::ops::Range<usize>, test: &dyn Fn(&mut Builder, [Value; 3]) -> Value| {
        range.fold(b.real(0.0), |total, k| {
            let failures = count_failures(b, [usual[k], above[k], below[k]], test);
            b.op(Op::Add, &[total, failures])
        })
    };
    let (jumps, zero) = (total(b, 0..values, &are_same), b.real(0.0));
    let is_continuous = b.compare(Compare::Eq, jumps, zero);
    total(b, values..usual.len(), &|b, three @ [usual, above, below]| {
        let apart = [slack(b, three, DIFFERENT), distance(b, above, below)];
        let is_kink = [is_continuous, b.op(Op::Compare(Compare::Lt), &apart)];
        let detour = [distance(b, above, usual), distance(b, usual, below)];
        let between = [b.op(Op::Add, &detour), b.op(Op::Add, &apart)];
        let stands = [b.op(Op::And, &is_kink), b.op(Op::Compare(Compare::Le), &between)];
        let either = [b.op(Op::And, &stands), are_same(b, three)];
        b.op(Op::Or, &either)
    })
}

fn count_failures(b: &mut Builder, three: [Value; 3], test: &dyn Fn(&mut Builder, [Value; 3]) -> Value) -> Value {
    let (ty, [zero, one]) = (b.ty(three[0]), [0.0, 1.0].map(|real| b.real(real)));
    let [first, second, third] = if ty.is_array() { three.map(|array| b.op(Op::Len, &[array])) } else { three };
    let passes = match ty {
        Ty::REAL => test(b, three),
        _ => {
            let both = [second, third].map(|other| b.compare(Compare::Eq, first, other));
            b.op(Op::And, &both)
        }
    };
    if !ty.is_array() {
        return b.op(Op::Select, &[passes, zero, one]);
    }
    b.branch(passes, |b, has_one_length| {
        if !has_one_length {
            return smallvec![one];
        }
        let (index, _) = b.open_for(&[]);
        let elements = three.map(|array| b.op(Op::Index, &[array, index]));
        let terms = smallvec![count_failures(b, elements, test)];
        b.close_for(first, &[], Order::Any, Yields { terms, ..Yields::default() }).terms
    })[0]
}

fn distance(b: &mut Builder, from: Value, to: Value) -> Value {
    let difference = b.op(Op::Sub, &[to, from]);
    b.op(Op::Abs, &[difference])
}

/// A share of the sum of three sizes. It is NaN if one is not finite, so that no test passes.
fn slack(b: &mut Builder, three: [Value; 3], share: f64) -> Value {
    let [first, second, third] = three.map(|real| b.op(Op::Abs, &[real]));
    let two = b.op(Op::Add, &[first, second]);
    let size = b.op(Op::Add, &[two, third]);
    let share = b.real(share);
    let terms = [b.op(Op::Mul, &[size, share]), b.op(Op::Sub, &[size, size])];
    b.op(Op::Add, &terms)
}

fn are_same(b: &mut Builder, three @ [usual, above, below]: [Value; 3]) -> Value {
    let gaps = [above, below].map(|side| distance(b, usual, side));
    let (gap, slack) = (b.op(Op::Add, &gaps), slack(b, three, SAME));
    b.compare(Compare::Le, gap, slack)
}
