//! From first-order IR to the IR that code is generated from.

mod careful;

pub use careful::{run_carefully, run_on_series};

use crate::ad::Watches;
use crate::ad::check::Probes;
use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::ir::{self, Effects, FuncId, Program};
use crate::lower::Goal;
use crate::opt::{self, Optimizer};
use crate::source::Span;
use crate::{Limits, ad, schedule};

#[derive(Clone, Copy)]
pub struct Settings {
    pub optimize: bool,
    /// Whether to check the IR after every pass.
    pub verify: bool,
    /// Whether generated code tests every access.
    pub audit: bool,
    /// Whether even the smallest loops go to threads.
    pub eager: bool,
    /// Whether to cut up even short functions.
    pub small_parts: bool,
    /// Whether the CPU has a fused multiply-add.
    pub fma: bool,
    pub limits: Limits,
}

/// A root whose result should be built in its caller's buffer.
#[derive(Clone, Copy)]
pub struct Destination {
    pub root: FuncId,
    pub is_gradient: bool,
}

impl Destination {
    pub fn of(roots: &[FuncId], goal: Goal) -> Option<Destination> {
        let root = *roots.last().filter(|_| matches!(goal, Goal::Function | Goal::Gradient))?;
        Some(Destination { root, is_gradient: goal == Goal::Gradient })
    }
}

pub struct Finished {
    pub delivery: Option<opt::Delivery>,
    /// The optimiser's passes that found nothing to do.
    pub idle_passes: Vec<&'static str>,
}

/// Every stage, in order. Differentiation calls back into the optimiser through [`Passes`].
pub fn run(
    program: &mut Program,
    roots: &[FuncId],
    destination: Option<Destination>,
    settings: &Settings,
) -> Outcome<Finished> {
    run_with(program, roots, destination, Passes::new(*settings))
}

fn run_with(
    program: &mut Program,
    roots: &[FuncId],
    destination: Option<Destination>,
    mut passes: Passes,
) -> Outcome<Finished> {
    let settings = passes.settings;
    let mut looping = optimize(program, roots, &mut passes)?;
    schedule::schedule(program, &mut looping, settings.optimize);
    if settings.optimize {
        clean_up(program, roots, &looping);
        program
            .reachable(roots)
            .into_iter()
            .for_each(|func| schedule::batch_special_functions(&mut program.funcs[func]));
    }
    program.reachable(roots).into_iter().for_each(|func| ad::singular::lower_watches(program, func));
    opt::cut_long_functions(program, roots, settings.small_parts);
    if settings.audit {
        program.reachable(roots).into_iter().for_each(|func| ir::audit_all(&mut program.funcs[func]));
    }
    let delivery = destination.and_then(|to| opt::deliver(program, to.root, to.is_gradient));
    settings.check("after scheduling", || ir::verify(program, roots))?;
    Ok(Finished { delivery, idle_passes: passes.optimizer.idle_passes() })
}

/// Splits each function into a primal and a transposed block, with nothing inlined or joined.
pub fn split(program: &mut Program, roots: &[FuncId], settings: &Settings) -> Outcome<()> {
    differentiate(program, roots, &mut Passes::unwatched(Settings { optimize: false, ..*settings }))?;
    clean_up(program, roots, &program.reachable(roots));
    Ok(())
}

/// Tells what [`run`] makes of the loops that one of the roots reaches.
pub fn explain_loops(
    mut program: Program,
    roots: &[FuncId],
    shown: FuncId,
    settings: &Settings,
) -> Outcome<schedule::Remarks> {
    let mut passes = Passes::new(*settings);
    let looping = optimize(&mut program, roots, &mut passes)?;
    Ok(schedule::explain(program, looping, shown, &passes.parallelizer))
}

/// Gives the functions that have changed.
fn differentiate(program: &mut Program, roots: &[FuncId], passes: &mut Passes) -> Outcome<Vec<FuncId>> {
    let settings = passes.settings;
    settings.check("after lowering", || ir::verify(program, roots).and_then(|()| ir::verify_bounds(program, roots)))?;
    let changed = ad::expand(program, roots, passes, settings.limits.operations)?;
    settings.check("after differentiation", || ir::verify(program, roots)).map(|()| changed)
}

/// Does all that comes before scheduling, and gives the functions that have loops.
fn optimize(program: &mut Program, roots: &[FuncId], passes: &mut Passes) -> Outcome<Vec<FuncId>> {
    let changed = differentiate(program, roots, passes)?;
    changed.into_iter().for_each(|func| passes.optimizer.forget(func));
    passes.optimizer.forget_unused_versions(program, roots);
    roots.iter().for_each(|&root| passes.optimizer.run(program, root));
    passes.optimizer.finish(program, roots);

    let mut looping = program.reachable(roots);
    if passes.settings.verify {
        passes.settings.check("after optimising", || ir::verify_bounds(program, roots))?;
    } else {
        // The fault may be the prover's own, so the program is not refused. A wild access is then an error.
        looping.iter().for_each(|&func| ir::audit_unproved(&mut program.funcs[func]));
    }
    looping.retain(|&func| program.funcs[func].body.any(&mut |inst| inst.op.is_loop()));
    Ok(looping)
}

/// Writes the instrumented build of a root, as [`ad::check::instrument`] describes it.
pub fn instrument(
    program: &mut Program,
    root: (FuncId, Span),
    moving: Option<usize>,
    settings: &Settings,
) -> Outcome<(FuncId, Probes)> {
    // The optimiser would fold away the very operations that are to be watched.
    let settings = Settings { optimize: false, ..*settings };
    let (root, probes) =
        ad::check::instrument(program, root, moving, &mut Passes::unwatched(settings), settings.limits.operations)?;
    run(program, &[root], None, &settings).map(|_| (root, probes))
}

impl Settings {
    pub fn check(&self, stage: &str, verify: impl FnOnce() -> Result<(), String>) -> Outcome<()> {
        let fault = self.verify.then(verify).and_then(Result::err);
        fault.map_or(Ok(()), |fault| Err(Diagnostic::new(ErrorKind::Internal, format!("{stage}: {fault}"))))
    }
}

fn clean_up(program: &mut Program, roots: &[FuncId], funcs: &[FuncId]) {
    let effects = Effects::new(program, roots);
    funcs.iter().for_each(|&func| opt::clean_up(&mut program.funcs[func], &effects));
}

struct Passes {
    optimizer: Optimizer,
    parallelizer: schedule::Parallelizer,
    settings: Settings,
    watches: Watches,
}

impl Passes {
    fn unwatched(settings: Settings) -> Passes {
        Passes { watches: Watches::None, ..Passes::new(settings) }
    }

    fn new(settings: Settings) -> Passes {
        let optimizer = Optimizer::new(settings.optimize, settings.verify, settings.limits);
        Passes {
            optimizer,
            parallelizer: schedule::Parallelizer::new(settings.eager),
            settings,
            watches: Watches::Kept,
        }
    }
}

impl ad::Passes for Passes {
    fn optimize(&mut self, program: &mut Program, root: FuncId, changed: &[FuncId]) {
        changed.iter().for_each(|&func| self.optimizer.forget(func));
        self.optimizer.run(program, root);
    }

    fn fix_rounding(&mut self, program: &mut Program, func: FuncId, in_lanes: bool) {
        self.optimizer.tighten(program, func);
        let nested = in_lanes || self.optimizer.recurs(func) || !self.settings.optimize;
        self.parallelizer.choose(program, self.optimizer.effects(), func, nested);
        let func = &mut program.funcs[func];
        let Settings { optimize, fma, .. } = self.settings;
        schedule::fix_rounding(func, &mut program.boxes, optimize && !in_lanes, optimize && fma);
    }

    fn verify_transposed(&self, program: &Program, transposed: FuncId) -> Outcome<()> {
        self.settings.check("after transposing", || ir::verify_linear(program, transposed))
    }

    fn watches(&self) -> Watches {
        self.watches
    }

    fn joins_sweeps(&self) -> bool {
        self.settings.optimize
    }
}
