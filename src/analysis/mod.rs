//! What `opt`, `ad` and `schedule` need to know about the IR. Nothing here changes it.

mod affine;
mod aliases;
mod creation;
mod dataflow;
mod defs;
mod delinearization;
mod dependence;
mod evolution;
mod mutation;
mod overlap;
mod ranges;
mod reliance;
mod shapes;
mod uses;
mod varying;
mod versions;

pub use affine::{Affine, Linear};
pub use aliases::Aliases;
pub use dataflow::{Direction, Graph, flows};
pub use defs::Defs;
pub use delinearization::{Stride, Window, windows};
pub use dependence::{Accesses, Counts};
pub use evolution::{Change, Evolution, computes_address, shares_its_rows};
pub use mutation::{Writes, Written};
pub use overlap::Overlaps;
pub use ranges::Ranges;
pub use reliance::users_of_index;
pub use shapes::{Length, MAX_SCALARS, SHORT, Shapes};
pub use uses::{Step, Use, Uses};
pub use varying::{Propagation, Scope, Varying};
pub use versions::{Versions, transient_versions};

use crate::ir::{Effect, Effects, Inst, Op};

/// Whether an instruction does far more work than a load or a product.
pub fn is_costly(inst: &Inst) -> bool {
    inst.any(&mut |inst| {
        matches!(inst.op, Op::Unary(_) | Op::Binary(_) | Op::Indexed(_) | Op::Uniform | Op::Normal)
            || inst.op.is_loop_or_call()
    })
}

/// Whether an instruction may hold an assertion, which later code may rely on.
pub fn may_assert(inst: &Inst, effects: &Effects) -> bool {
    inst.any(&mut |inst| match inst.op {
        Op::Assert(_) | Op::Endless => true,
        _ => inst.op.callees().next().is_some() && effects.of_op(&inst.op) >= Effect::Asserts,
    })
}

/// Whether this is an innermost loop that only builds arrays, and so fills the lanes by itself.
pub fn is_elementwise(inst: &Inst) -> bool {
    inst.builds().count() == inst.results.len() && inst.op.is_loop() && !inst.is_nest()
}

/// Whether an elementwise loop has special functions. An inner loop would cost it its lanes.
pub fn is_vector_math(the_loop: &Inst) -> bool {
    is_elementwise(the_loop) && the_loop.blocks[0].any(&mut |inst| inst.op.is_special())
}
