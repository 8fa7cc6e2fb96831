//! The prelude, written in the language itself. Lowering implements each `intrinsic fn`, and users cannot see names
//! that start with an underscore.

pub const SOURCE: &str = concat!(
    include_str!("scalars.gl"),
    include_str!("tails.gl"),
    include_str!("gamma.gl"),
    include_str!("incomplete.gl"),
    include_str!("densities.gl"),
    include_str!("arrays.gl"),
    include_str!("matrices.gl"),
    include_str!("interpolation.gl"),
    include_str!("determinants.gl"),
    include_str!("spectra.gl"),
    include_str!("lists.gl"),
    include_str!("derivatives.gl"),
    include_str!("implicit.gl"),
    include_str!("newton.gl"),
    include_str!("quadrature.gl"),
    include_str!("ode.gl"),
    include_str!("ode_steps.gl"),
    include_str!("series.gl"),
    include_str!("chance.gl"),
    include_str!("chance_tables.gl"),
    include_str!("chance_equations.gl"),
    include_str!("chance_solver.gl"),
);

/// The functions that the compiler calls for one purpose, such as `_series_` for jets: the name of each, and the part of
/// it that follows the prefix.
pub fn family(prefix: &str) -> impl Iterator<Item = (&'static str, &'static str)> {
    let names = SOURCE.lines().filter_map(|line| Some(line.strip_prefix("fn ")?.split_once('(')?.0));
    names.filter_map(move |name| Some((name, name.strip_prefix(prefix)?)))
}
