//! Induction variable simplification. A counter in a counted loop follows from the index, and a `while` loop that ends
//! when its counter reaches a limit gets a trip count.
//!
//! ```text
//! for i in 0..n { f(k); k += 3; }      =>   for i in 0..n { f(k + 3 * i); }
//! do { f(i); i += 1; } while i < n     =>   for j in 0..max(n - i, 1) { f(i + j); }
//! ```
//!
//! The step and the limit must be invariant, and the product of step and index must overflow only if the counter would.

use super::edit::{Editor, rewrite};
use crate::analysis::Defs;
use crate::ir::{Builder, Carry, Compare, Effects, Func, Inst, IntOp, Loop, Op, Order, Ty, Value};
use rustc_hash::FxHashMap;

/// With a step this small, no loop that ends could overflow the product of its step and index.
const SMALL_STEP: u64 = 1 << 10;

#[derive(Clone, Copy)]
enum Plan {
    /// The counter of a counted loop, which adds this by an operation that is checked or not.
    Induction { step: Value, checked: bool },
    /// The loop goes on while the counter's next value is short of the limit, or at it if the limit is inclusive.
    ExitTest { step: i64, limit: Value, inclusive: bool },
}

pub fn simplify_induction(func: &mut Func, _: &Effects) -> bool {
    let mut counters = Vec::new();
    func.body.visit(&mut |inst| {
        counters
            .extend(inst.carries().filter(|carry| func.values.ty(carry.param) == Ty::INT).map(|carry| (inst, carry)));
    });
    if counters.is_empty() {
        return false;
    }
    let defs = Defs::new(func);
    let plans: FxHashMap<_, _> =
        counters.into_iter().filter_map(|(inst, carry)| Some((carry.last, plan(&defs, inst, carry)?))).collect();
    if plans.is_empty() {
        return false;
    }
    rewrite(func, |editor, mut inst| {
        let planned: Vec<_> = inst.carries().filter_map(|carry| Some((carry, *plans.get(&carry.last)?))).collect();
        for (carry, plan) in planned {
            match plan {
                Plan::Induction { step, checked } => derive_from_index(editor, &mut inst, carry, step, checked),
                Plan::ExitTest { step, limit, inclusive } => {
                    let count = trip_count(&mut editor.b, carry.initial, step, limit, inclusive);
                    inst.op = Op::For(Loop { carries: inst.args.len(), sums: 0, order: Order::Any, block: 0 });
                    inst.args.insert(0, count);
                    inst.body_mut().params.insert(0, editor.b.values.fresh(Ty::INT));
                    inst.body_mut().results.remove(0);
                }
            }
        }
        editor.b.push(inst);
    });
    true
}

fn plan(defs: &Defs, inst: &Inst, carry: Carry) -> Option<Plan> {
    let is_invariant = |value| defs.order(value) < defs.start(carry.param);
    let (op @ (Op::Int(IntOp::Add) | Op::Checked(IntOp::Add)), &[a, b]) = defs.op(carry.next)? else { return None };
    let (_, step) = [(a, b), (b, a)].into_iter().find(|&(from, step)| from == carry.param && is_invariant(step))?;
    let (small, checked) =
        (defs.values.as_int(step).filter(|n| n.unsigned_abs() <= SMALL_STEP), op != &Op::Int(IntOp::Add));
    if inst.op != Op::While {
        let is_safe = small.is_some() || defs.values.as_int(carry.initial) == Some(0);
        return is_safe.then_some(Plan::Induction { step, checked });
    }
    let (&Op::Compare(compare @ (Compare::Lt | Compare::Le)), &[low, high]) = defs.op(inst.condition())? else {
        return None;
    };
    let step = small?;
    let (counter, limit) = if step > 0 { (low, high) } else { (high, low) };
    (counter == carry.next && is_invariant(limit)).then_some(Plan::ExitTest {
        step,
        limit,
        inclusive: compare == Compare::Le,
    })
}

/// How many times the body runs, which is at least once. This overflows only if the counter would, or never stops.
fn trip_count(b: &mut Builder, initial: Value, step: i64, limit: Value, inclusive: bool) -> Value {
    let [one, direction, stride] = [1, step.signum(), step.abs()].map(|n| b.int(n));
    let nearest = if inclusive { initial } else { b.op(Op::Checked(IntOp::Add), &[initial, direction]) };
    let end = b.int_op(if step > 0 { IntOp::Max } else { IntOp::Min }, limit, nearest);
    let [low, high] = if step > 0 { [initial, end] } else { [end, initial] };
    let distance = b.op(Op::Checked(IntOp::Sub), &[high, low]);
    if step.abs() == 1 && !inclusive {
        return distance;
    }
    let reach = if inclusive { distance } else { b.offset(distance, -1) };
    let steps = b.int_op(IntOp::Div, reach, stride);
    b.op(Op::Checked(IntOp::Add), &[steps, one])
}

fn derive_from_index(editor: &mut Editor, inst: &mut Inst, carry: Carry, step: Value, checked: bool) {
    let after = |editor: &mut Editor, steps: Value| {
        let op = if checked { Op::Checked } else { Op::Int };
        let moved = editor.b.op(op(IntOp::Mul), &[steps, step]);
        editor.b.op(op(IntOp::Add), &[carry.initial, moved])
    };
    let (index, last) = (inst.index(), after(editor, inst.count()));
    let current = editor.prepend(inst.body_mut(), |editor| after(editor, index));
    editor.replace_everywhere(carry.param, current);
    editor.replace(carry.last, last);
}
