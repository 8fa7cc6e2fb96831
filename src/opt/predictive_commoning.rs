//! Predictive commoning: passes an element to the next iteration in a carry, where a loop reads back what it has just
//! written.
//!
//! ```text
//!    for i in 1..n { a[i] = f(a[i - 1]); }
//! => if n > 1 { t = a[0]; for i in 1..n { t = f(t); a[i] = t; } }
//! ```
//!
//! The index that is read must be affine, and one stride behind the iteration's last write. The recurrence then waits
//! for no store, and its transpose for no cell.

use super::edit::{counted_loops, rewrite_loops};
use crate::analysis::{Affine, Defs, Linear, may_assert};
use crate::ir::{Builder, Carry, Effects, Func, Inst, IntOp, Op, Ty, Value};
use crate::source::Span;
use rustc_hash::FxHashMap;

struct Plan {
    /// The array before the loop, and the index that the first iteration reads.
    array: Value,
    first: Linear,
    read: Value,
    span: Span,
    written: Value,
}

pub fn reuse_previous_stores(func: &mut Func, effects: &Effects) -> bool {
    let writes = |inner: &Inst| inner.op == Op::Set && func.values.ty(inner.result()) == Ty::REAL_ARRAY;
    let loops = counted_loops(func, |inst, _| inst.body().insts.iter().any(writes));
    if loops.is_empty() {
        return false;
    }
    let defs = Defs::new(func);
    let plans = |inst: &Inst| inst.carries().filter_map(|carry| plan(inst, carry, &defs, effects)).collect::<Vec<_>>();
    let mut plans: FxHashMap<_, _> = loops.into_iter().map(|inst| (inst.index(), plans(inst))).collect();
    plans.retain(|_, plans| !plans.is_empty());
    rewrite_loops(func, plans, |editor, inst, plans| {
        editor.before_iterations(inst, |editor, inst| {
            for plan in plans {
                let b = &mut editor.b;
                b.span = plan.span;
                let (first, length) = (compute(b, &plan.first), b.op(Op::Len, &[plan.array]));
                let first = b.op(Op::Bound, &[first, length]);
                let initial = b.op(Op::Index, &[plan.array, first]);
                inst.body_mut().insts.retain(|inner| inner.results.first() != Some(&plan.read));
                inst.add_carry(&mut b.values, initial, plan.read, plan.written);
            }
        });
    })
}

fn plan(the_loop: &Inst, carry: Carry, defs: &Defs, effects: &Effects) -> Option<Plan> {
    let (Op::Set, &[_, target, written]) = defs.op(carry.next)? else { return None };
    let (body, index) = (the_loop.body(), the_loop.index());
    let target =
        Affine::of(defs, index, target).filter(|target| target.stride != 0 && defs.values.ty(written) == Ty::REAL)?;
    let first =
        target.base.plus(&Linear::constant(target.stride), -1).filter(|first| i64::try_from(first.constant).is_ok())?;
    let before = Some(Affine { base: first.clone(), stride: target.stride });
    let reads_it = |inst: &&Inst| {
        inst.op == Op::Index && inst.subject() == carry.param && Affine::of(defs, index, inst.access().index) == before
    };
    // An assertion must keep its chance to fail before the first read does.
    let read = body.insts.iter().take_while(|inst| !may_assert(inst, effects)).find(reads_it)?;
    Some(Plan { array: carry.initial, first, read: read.result(), span: read.span, written })
}

fn compute(b: &mut Builder, linear: &Linear) -> Value {
    let constant = b.int(linear.constant as i64);
    linear.terms.iter().fold(constant, |total, &(value, coefficient)| {
        let coefficient = b.int(coefficient);
        let term = b.int_op(IntOp::Mul, value, coefficient);
        b.int_op(IntOp::Add, term, total)
    })
}
