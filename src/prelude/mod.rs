//! The prelude, written in the language itself. Lowering implements each `intrinsic fn`, and users cannot see names that
//! start with an underscore.

pub const SOURCE: &str = concat!(
    include_str!("scalars.gl"),
    include_str!("arrays.gl"),
    include_str!("matrices.gl"),
    include_str!("lists.gl"),
    include_str!("derivatives.gl"),
    include_str!("implicit.gl"),
);
