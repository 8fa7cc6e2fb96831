//! Takes a branch that is the same in every iteration out of an innermost loop, which is then written for each side.

use super::edit::rewrite;
use crate::ir::{Effects, Func, Inst, Op, Value};
use rustc_hash::FxHashSet;

/// The largest body that is written twice.
const LARGEST_BODY: usize = 200;

pub fn unswitch_loops(func: &mut Func, _: &Effects) -> bool {
    let mut changed = false;
    rewrite(func, |editor, inst| match invariant_condition(&inst) {
        // The simplifier folds the branch in each copy.
        Some(condition) => {
            editor.version(condition, &inst, &inst);
            changed = true;
        }
        None => editor.b.push(inst),
    });
    changed
}

fn invariant_condition(inst: &Inst) -> Option<Value> {
    let body = inst.as_counted().map(|_| inst.body())?;
    let mut conditions = body.insts.iter().filter(|inner| inner.op == Op::If).map(Inst::condition).peekable();
    conditions.peek().filter(|_| body.size() <= LARGEST_BODY && !body.any(&mut |inner| inner.op.is_loop()))?;
    let inside: FxHashSet<_> = body.defined().collect();
    conditions.find(|condition| !inside.contains(condition))
}
