//! Loop unswitching: takes an invariant branch out of a loop, which is then written for each side.
//!
//! ```text
//!    for i in 0..n { if c { f(i) } else { g(i) } }
//! => if c { for i in 0..n { f(i) } } else { for i in 0..n { g(i) } }
//! ```
//!
//! The loop must be counted, innermost and small, and the branch at the top of its body.

use super::edit::{counted_loops, rewrite_loops};
use crate::ir::{Block, Effects, Func, Inst, Op, Value};

/// The largest body that is written twice.
const LARGEST_BODY: usize = 200;

pub fn unswitch_loops(func: &mut Func, _: &Effects) -> bool {
    let loops = counted_loops(func, |inst, _| {
        let body = inst.body();
        !body.any(&mut |inner| inner.op.is_loop()) && body.size() <= LARGEST_BODY
    });
    let plans = loops.into_iter().filter_map(|inst| Some((inst.index(), invariant_branch(inst.body())?))).collect();
    // The simplifier folds the branch in each copy.
    rewrite_loops(func, plans, |editor, inst, &condition| _ = editor.version(condition, &inst, &inst))
}

fn invariant_branch(body: &Block) -> Option<Value> {
    let mut conditions = body.insts.iter().filter(|inst| inst.op == Op::If).map(Inst::condition);
    conditions.find(|&condition| body.defined().all(|local| local != condition))
}
