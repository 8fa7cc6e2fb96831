//! Takes a branch that is the same in every iteration out of an innermost loop, which is then written for each side.

use super::edit::rewrite;
use crate::ir::{Effects, Func, Inst, Op, Renaming};
use rustc_hash::FxHashSet;

/// The largest body that is written twice.
const LARGEST_BODY: usize = 200;

pub fn unswitch_loops(func: &mut Func, _: &Effects) -> bool {
    let mut changed = false;
    rewrite(func, |editor, inst| {
        let is_small = || inst.blocks[0].size() <= LARGEST_BODY && !inst.blocks[0].any(&mut |inner| inner.op.is_loop());
        if !matches!(inst.op, Op::For(_)) || !inst.blocks[0].insts.iter().any(|inner| inner.op == Op::If) || !is_small()
        {
            return editor.b.push(inst);
        }
        let inside: FxHashSet<_> = inst.blocks[0].defined().collect();
        let is_fixed = |inner: &&Inst| inner.op == Op::If && !inside.contains(&inner.args[0]);
        let Some(condition) = inst.blocks[0].insts.iter().find(is_fixed).map(|branch| branch.args[0]) else {
            return editor.b.push(inst);
        };
        changed = true;
        let results = editor.b.branch(condition, |b, taken| {
            let mut copies = Renaming::from_iter([(condition, b.bool(taken))]);
            b.copy(None, &mut copies, &inst);
            inst.results.iter().map(|result| copies[result]).collect()
        });
        inst.results.iter().zip(results).for_each(|(&old, new)| editor.replace(old, new));
    });
    changed
}
