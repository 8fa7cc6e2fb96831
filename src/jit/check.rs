//! Finds where a gradient may be wrong, by running an instrumented build that is compiled at the first check.

mod model;
mod quotients;

use std::sync::Arc;

use gradlift_runtime::check::{self, Event, Probe};

use super::build::careful::Careful;
use super::compiled::{Compiled, Root};
use super::context::State;
use super::finding::{Finding, FindingKind};
use super::lazy::Lazy;
use super::runner::{Runner, flat_words};
use super::{Context, Function, Grad, Hessian, Hvp, Jacobian, Options};
use crate::codegen::{self, Code};
use crate::error::{Error, Outcome};
use crate::ir::Op;
use crate::lower::{Flat, Goal, Lowered, lower};
use crate::pipeline;
use crate::source::Span;
use crate::types::typed;

#[derive(Default)]
pub struct Builds {
    /// Of the value and of the gradient.
    instrumented: [Lazy<Result<Build, Error>>; 2],
    /// Of the first derivative, which the entry may not have been compiled for.
    careful: Lazy<Result<Careful, Error>>,
}

struct Build {
    code: Code,
    probes: Arc<[Probe]>,
    sites: Vec<(Span, Option<Op>)>,
}

impl Build {
    fn new(compiled: &Compiled, root: Root) -> Result<Build, Error> {
        compiled.options.run(&compiled.source, |options, typed| {
            let goal = if root == Root::Value { Goal::Jacobian } else { Goal::Gradient };
            let mut lowered = lower_linked(options, typed, goal)?;
            let width = if lowered.input == Flat::Vector { 1 } else { flat_words(lowered.input) };
            let (entry, span) = (lowered.roots.all()[root as usize], typed.function(typed.entry).span);
            let moving = (root == Root::Value).then_some(width);
            let (root, probes) =
                pipeline::instrument(&mut lowered.program, (entry, span), moving, &options.settings())?;
            let guarded = codegen::Options { guarded: true, ..options.codegen() };
            let code = codegen::compile(&lowered.program, &[root], &guarded)?;
            let in_user_code = |(at, op): (Span, _)| (if at.in_prelude { span } else { at }, op);
            Ok(Build { code, probes: probes.all.into(), sites: probes.sites.into_iter().map(in_user_code).collect() })
        })
    }
}

fn instrumented(compiled: &Compiled, root: Root) -> Result<&Build, Error> {
    let build = compiled.instrumented.instrumented[root as usize].get_or_init(|| Build::new(compiled, root));
    build.as_ref().map_err(Error::clone)
}

/// Whether the limits at `x` have met its ties, and show that every derivative exists all the same.
fn is_mended(runner: &mut Runner, compiled: &Compiled, x: &[f64], has_gradient: bool) -> Result<bool, Error> {
    let make = || {
        compiled.options.run(&compiled.source, |options, typed| {
            let lowered = lower_linked(options, typed, if has_gradient { Goal::Gradient } else { Goal::Jacobian })?;
            Ok(Careful::new(lowered.program, &lowered.roots.all()))
        })
    };
    let careful = compiled.instrumented.careful.get_or_init(make).as_ref().map_err(Error::clone)?;
    runner.examine(compiled, careful, x).map(|limits| limits.has_met_a_corner && !limits.is_rough)
}

fn lower_linked(options: &Options, typed: &typed::Program, goal: Goal) -> Outcome<Lowered> {
    let lowered = lower(typed, goal, &options.limits)?;
    options.hosts.link(&lowered, &options.limits).map(|()| lowered)
}

fn findings(runner: &mut Runner, compiled: &Compiled, x: &[f64], root: Root) -> Result<Vec<Finding>, Error> {
    let build = instrumented(compiled, root)?;
    let (outcome, events) = check::record(&build.probes, || runner.run_instrumented(compiled, &build.code, x));
    let place = |event: &Event| build.probes[event.probe].place;

    let mut shown: Vec<_> = events.iter().filter(|event| event.matters).collect();
    // All that follows from a NaN or infinity is not finite either, so only the first tells anything.
    let first = shown.iter().position(|event| event.cause.is_not_finite()).map(|position| shown[position]);
    shown.retain(|event| !event.cause.is_not_finite());
    // Derivative code is nothing that the user wrote, so the operation that it comes from speaks for it.
    let origin = |echo: &Event| {
        events.iter().find(|event| !event.echo && event.cause.is_not_finite() && place(event) == place(echo))
    };
    shown.extend(first.map(|first| if first.echo { origin(first).unwrap_or(first) } else { first }));
    shown.sort_by_key(|event| (event.cause.is_not_finite(), build.sites[event.probe].0.start, event.echo));

    let mut found: Vec<_> =
        shown.iter().map(|event| Finding::new(compiled, event, &build.sites[event.probe])).collect();
    found.dedup_by(|later, earlier| later.repeats(earlier));
    outcome.map(|()| found)
}

fn check(runner: &mut Runner, compiled: &Compiled, x: &[f64], has_gradient: bool) -> Result<Vec<Finding>, Error> {
    let mut found = findings(runner, compiled, x, Root::Value)?;
    let is_mendable = |finding: &Finding| finding.kind() != FindingKind::NotFinite;
    if found.iter().any(is_mendable) && is_mended(runner, compiled, x, has_gradient)? {
        found.clear();
    }
    if has_gradient && found.is_empty() {
        // The reverse sweep multiplies in another order than the tangents do, and may overflow where they do not.
        let mut gradient = vec![0.0; x.len()];
        runner.objective(compiled, x, Some(&mut gradient))?;
        if !gradient.iter().all(|slope| slope.is_finite()) {
            return findings(runner, compiled, x, Root::First);
        }
        found = model::findings(runner, compiled, x, &gradient)?;
    }
    Ok(found)
}

/// Gives each owner and its context a `check`.
macro_rules! checks {
    ($($owner:ident: $has_gradient:literal),*) => {$(
        impl $owner {
            /// The places where the derivative at `x` may be wrong: see [`Finding`].
            pub fn check(&self, x: &[f64]) -> Result<Vec<Finding>, Error> {
                self.compiled.in_thread_runner(|runner| check(runner, &self.compiled, x, $has_gradient))
            }
        }

        impl Context<'_, $owner> {
            /// The places where the derivative at `x` may be wrong: see [`Finding`].
            pub fn check(&mut self, x: &[f64]) -> Result<Vec<Finding>, Error> {
                let State { compiled, runner } = &mut *self.state;
                check(runner, compiled, x, $has_gradient)
            }
        }
    )*};
}

checks!(Grad: true, Hvp: true, Hessian: true, Function: false, Jacobian: false);
