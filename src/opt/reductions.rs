//! Reduction recognition: turns a real that a counted loop only adds to into a sum, which may be reordered.
//!
//! ```text
//!    for i in 0..n { if p(i) { s += f(i); } }
//! => s += sum(build(n, |i| if p(i) { f(i) } else { 0 }));
//! ```
//!
//! Nothing else in the loop may read the variable. Each iteration then starts it at zero, and its next value is the
//! iteration's term.

use super::edit::rewrite;
use crate::analysis::{Defs, Step, Uses};
use crate::ir::{Carry, Effects, Func, Loop, Op, Order, Rounding, Ty, Value};
use rustc_hash::FxHashSet;

pub fn find_reductions(func: &mut Func, _: &Effects) -> bool {
    let is_real = |value| func.values.ty(value) == Ty::REAL;
    let mut candidates = Vec::new();
    func.body.visit(&mut |inst| {
        candidates.extend(inst.carries().filter(|carry| inst.op != Op::While && is_real(carry.param)));
    });
    if candidates.is_empty() {
        return false;
    }
    let (defs, uses) = (Defs::new(func), Uses::new(func, is_real));
    let (mut summed, mut relaxed) = (FxHashSet::default(), FxHashSet::default());
    for carry in candidates {
        if let Some(states) = additions(&defs, &uses, carry) {
            summed.insert(carry.last);
            relaxed.extend(states);
        }
    }
    drop(uses);
    if summed.is_empty() {
        return false;
    }
    rewrite(func, |editor, mut inst| {
        if inst.blocks.is_empty() && inst.results.first().is_some_and(|result| relaxed.contains(result)) {
            inst.rounding = Rounding::Relaxed;
        }
        let carries: Vec<_> = inst.carries().filter(|carry| summed.contains(&carry.last)).collect();
        if carries.is_empty() {
            return editor.b.push(inst);
        }
        inst.retain_outputs(|result| !summed.contains(&result));
        if let Op::For(shape @ Loop { sums: 0, .. }) = &mut inst.op {
            shape.order = Order::Any;
        }
        let totals: Vec<_> = carries.iter().map(|carry| inst.add_sum(&mut editor.b.values, carry.next)).collect();
        editor.b.push(inst);
        editor.b.rounding = Rounding::Relaxed;
        for (carry, total) in carries.iter().zip(totals) {
            let (zero, last) = (editor.b.real(0.0), editor.b.op(Op::Add, &[carry.initial, total]));
            editor.replace_everywhere(carry.param, zero);
            editor.replace(carry.last, last);
        }
    });
    true
}

/// The states of a carry, if each is the last one plus something that does not depend on it.
fn additions(defs: &Defs, uses: &Uses, carry: Carry) -> Option<FxHashSet<Value>> {
    let (mut added, mut chosen) = (FxHashSet::default(), Vec::new());
    let states = uses.trace(defs, carry, |inst, k| match (&inst.op, k) {
        (Op::Select, 1 | 2) => {
            let [_, if_true, if_false] = inst.operands();
            chosen.push(if k == 1 { if_false } else { if_true });
            Step::Updates(inst.result())
        }
        (Op::Add, _) | (Op::Sub, 0) | (Op::MulAdd | Op::ScaleAdd, 2)
            if inst.rounding != Rounding::Fixed && added.insert(inst.result()) =>
        {
            Step::Updates(inst.result())
        }
        _ => Step::Forbidden,
    })?;
    chosen.iter().all(|other| states.contains(other)).then_some(states)
}
