//! Sinks the holds of what a loop does not define to just after it, so that a kernel may replace the loop.
//!
//! ```text
//! for n |i| { hold a; accumulate cells, i, c }   =>   for n |i| { accumulate cells, i, c }; hold a
//! ```
//!
//! A value that a loop uses is live throughout it either way, so every write sees the same counts.

use crate::ir::{Block, Inst, Op};
use rustc_hash::FxHashSet;

pub fn sink(block: &mut Block) {
    for mut inst in std::mem::take(&mut block.insts) {
        inst.blocks.iter_mut().for_each(sink);
        let mut holds = Vec::new();
        if inst.op.is_loop() && inst.body().insts.iter().any(|inst| inst.op == Op::Hold) {
            let (own, mut seen): (FxHashSet<_>, _) = (inst.body().defined().collect(), FxHashSet::default());
            let is_invariant = |inst: &mut Inst| inst.op == Op::Hold && !own.contains(&inst.subject());
            holds.extend(inst.body_mut().insts.extract_if(.., is_invariant).filter(|hold| seen.insert(hold.subject())));
        }
        block.insts.push(inst);
        block.insts.extend(holds);
    }
}
