//! Finds the derivatives that a loop takes at one point, in a new direction each time, as a Jacobian does.

use super::picked;
use crate::ir::{Block, Op, Value};
use rustc_hash::FxHashSet;

/// The first result of each such derivative.
pub fn swept(body: &Block) -> FxHashSet<Value> {
    let mut found = FxHashSet::default();
    body.visit(&mut |the_loop| {
        if the_loop.builds().next().is_none() || the_loop.carries().next().is_some() {
            return;
        }
        let body = &the_loop.blocks[0];
        for inst in &body.insts {
            if let Op::Derive(derivative) = &inst.op
                && picked(&inst.args, &derivative.wrt).any(|point| body.defined().all(|value| value != point))
            {
                found.extend(inst.results.first().copied());
            }
        }
    });
    found
}
