//! Iteration-space narrowing: limits a running maximum or minimum of an array to the elements that can matter.
//!
//! ```text
//!    for i in 0..n { m = max(m, a[i]); }
//! => k = argmax(a); for i in k..(if is_tied(a, k) { n } else { k + 1 }) { m = max(m, a[i]); }
//! ```
//!
//! The loop must be outermost, and do nothing else. Reverse mode stores the running value at every step, to share out
//! ties as `max` does. But only the first extreme and those that tie with it have any share, and a search in lanes
//! finds those.

use super::edit::rewrite;
use crate::ir::{Builder, Compare, Effects, Func, Inst, IntOp, Op, Order, Rounding, Value, Yields};
use smallvec::smallvec;

pub fn narrow_extremes(func: &mut Func, _: &Effects) -> bool {
    let mut changed = false;
    rewrite(func, |editor, inst| {
        // An inner loop may be short, and is better left to the lanes of the loop around it.
        let Some((array, start, largest)) = running_extreme(&inst).filter(|_| editor.loops == 0) else {
            return editor.b.push(inst);
        };
        changed = true;
        editor.before_iterations(inst, |editor, inst| {
            let (count, start) = (inst.count(), start.unwrap_or_else(|| editor.b.int(0)));
            let elements = editor.b.op(Op::Slice, &[array, start, count]);
            let first = editor.b.op(Op::ArgExtreme { largest }, &[elements, count]);
            let ties = ties(&mut editor.b, elements, count, first);
            let (alone, one) = (editor.b.real(1.0), editor.b.int(1));
            let (is_tied, rest) =
                (editor.b.compare(Compare::Lt, alone, ties), editor.b.int_op(IntOp::Sub, count, first));
            let narrowed = editor.b.op(Op::Select, &[is_tied, rest, one]);
            inst.restrict(&mut editor.b, first, narrowed);
        });
    });
    changed
}

/// The array whose consecutive elements are all that a loop looks at, where they start, and whether it keeps the largest.
fn running_extreme(inst: &Inst) -> Option<(Value, Option<Value>, bool)> {
    let may_reorder = matches!(inst.op, Op::For(_)) && inst.results.len() == 1 && inst.rounding != Rounding::Fixed;
    let carry = inst.carries().next().filter(|_| may_reorder)?;
    let (body, index) = (inst.body(), inst.index());
    let other = |inst: &Inst, known| match inst.operands() {
        [a, b] | [b, a] if a == known && b != known => Some(b),
        _ => None,
    };
    let [shifts @ .., read, step] = &body.insts[..] else { return None };
    let (position, start) = match shifts {
        [] => (index, None),
        [shift] if shift.op == Op::Int(IntOp::Add) => (shift.result(), Some(other(shift, index)?)),
        _ => return None,
    };
    let fits = read.op == Op::Index
        && read.access().index == position
        && matches!(step.op, Op::Min | Op::Max)
        && step.result() == carry.next
        && other(step, carry.param) == Some(read.result());
    fits.then(|| (read.subject(), start, step.op == Op::Max))
}

/// How many elements equal the one at `first`.
fn ties(b: &mut Builder, elements: Value, count: Value, first: Value) -> Value {
    let (extreme, weights) = (b.op(Op::Index, &[elements, first]), [b.real(1.0), b.real(0.0)]);
    let (index, _) = b.open_for(&[]);
    let element = b.op(Op::Index, &[elements, index]);
    let is_tied = b.compare(Compare::Eq, element, extreme);
    let terms = smallvec![b.op(Op::Select, &[is_tied, weights[0], weights[1]])];
    b.close_for(count, &[], Order::Any, Yields { terms, ..Yields::default() }).terms[0]
}
