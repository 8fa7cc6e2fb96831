//! Loops that go down their arrays, as the transpose of a recurrence does.
//!
//! Their iterations take the lanes from the last to the first, so that consecutive elements still make a vector.
//! [`Op::SumLanes`] gives the same bits either way.

use crate::ir::{Inst, IntOp, LANES, Op};
use rustc_hash::FxHashMap;

/// Whether more of a loop's reads and writes fall with its index than rise.
pub fn descends(the_loop: &Inst) -> bool {
    let (mut slopes, mut total) = (FxHashMap::from_iter([(the_loop.blocks[0].params[0], 1)]), 0);
    the_loop.visit(&mut |inst| {
        let slope = |k: usize| slopes.get(&inst.args[k]).copied().unwrap_or(0);
        let result: i64 = match inst.op {
            Op::Index | Op::Load | Op::Store | Op::Accumulate => return total += slope(1),
            Op::Int(IntOp::Add) => slope(0) + slope(1),
            Op::Int(IntOp::Sub) => slope(0) - slope(1),
            Op::Bound => slope(0),
            _ => return,
        };
        slopes.extend((result.abs() == 1).then_some((inst.result(), result)));
    });
    total < 0
}

/// The lanes in the order of their iterations.
pub fn in_order(descends: bool) -> [usize; LANES] {
    std::array::from_fn(|k| if descends { LANES - 1 - k } else { k })
}
