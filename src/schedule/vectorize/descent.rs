//! Loops that go down their arrays, as the transpose of a recurrence does.
//!
//! Their iterations take the lanes from the last to the first, so that consecutive elements still make a vector.
//! [`Op::SumLanes`] gives the same bits either way.

use crate::analysis::Evolution;
use crate::ir::{Inst, LANES, Values};

/// Whether more of a loop's reads and writes fall with its index than rise.
pub fn descends(the_loop: &Inst, values: &Values) -> bool {
    Evolution::strides(the_loop, values).into_iter().filter(|stride| matches!(stride, -1 | 1)).sum::<i64>() < 0
}

/// The lanes in the order of their iterations.
pub fn in_order(descends: bool) -> [usize; LANES] {
    std::array::from_fn(|k| if descends { LANES - 1 - k } else { k })
}
