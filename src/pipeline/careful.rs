//! The stages of the builds for ties and singular points.

use super::{Destination, Finished, Passes, Settings, differentiate, run, run_with};
use crate::ad::Watches;
use crate::ad::singular::{self, Care, Site, limit};
use crate::error::Outcome;
use crate::ir::{FuncId, Program};
use gradlift_runtime::limit::Step;

/// Makes the last root careful. The others come first as in the fast build, since they fix the rounding of what they share.
pub fn run_carefully(
    program: &mut Program,
    roots: &mut [FuncId],
    care: Care,
    is_gradient: Option<bool>,
    settings: &Settings,
) -> Outcome<(Vec<Site>, Finished)> {
    let (mut passes, last) = (Passes::new(*settings), roots.len() - 1);
    passes.watches = Watches::Removed;
    let (root, sites) = singular::take_care(program, roots[last], care, &mut Passes::new(*settings))?;
    roots[last] = root;
    let destination = is_gradient.map(|is_gradient| Destination { root, is_gradient });
    Ok((sites, run_with(program, roots, destination, passes)?))
}

/// Writes the build of one derivative on series. Gives its root, and the steps that its probes name.
pub fn run_on_series(program: &mut Program, site: &Site, settings: &Settings) -> Outcome<(FuncId, Vec<Step>)> {
    // What the optimiser folds for reals need not hold for a handle.
    let settings = Settings { optimize: false, ..*settings };
    let root = limit::root(program, site);
    differentiate(program, &[root], &mut Passes::unwatched(settings))?;
    let steps = limit::probe_reals(program, root);
    run(program, &[root], None, &settings).map(|_| (root, steps))
}
