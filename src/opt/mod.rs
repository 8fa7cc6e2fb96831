//! The optimiser. It works on one function at a time, callees first, before and after differentiation.
//!
//! No pass changes the bits of an operation that is not [relaxed](crate::ir::Rounding::Relaxed), adds an error, or keeps an
//! old version of an array alive past an update.
//!
//! Each pass has a file in `tests/passes` that shows the IR before and after it.

#[cfg(test)]
mod alone;
mod boundary_peeling;
mod check_elimination;
mod dce;
mod deforestation;
mod destination_passing;
mod edit;
mod in_place_sums;
mod induction;
mod inline;
mod interchange;
mod length_propagation;
mod licm;
mod linearization;
mod loop_fusion;
mod move_out;
mod outline;
mod predication;
mod predictive_commoning;
mod range_narrowing;
mod reductions;
mod rematerialization;
mod returned_arguments;
mod rotation;
mod scalar_promotion;
mod shadow_promotion;
mod shape_peeling;
mod simplify;
mod specialize;
mod sroa;
mod staging;
mod store_forwarding;
mod tail_calls;
#[cfg(test)]
mod tests;
mod unswitching;

pub use dce::remove_dead_code;
pub use destination_passing::{Delivery, deliver};
pub use edit::{gather, spread};
pub use outline::cut_long_functions;
pub use staging::{DataHalves, Halves, Knowledge, halve, split_data};

use crate::ir::{self, Effects, Func, FuncId, Op, Program};
use crate::{Limits, deadline};
use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};
use specialize::{Summary, Version};

/// A pass tells whether it changed the function.
enum Pass {
    Local(fn(&mut Func, &Effects) -> bool),
    Global(fn(&mut Optimizer, &mut Program, FuncId) -> bool),
}

type Pipeline = [(&'static str, Pass)];

/// Repeated until nothing changes. A function is simplified, and loses its dead code, after each change.
const ROUND: &Pipeline = &[
    ("tail_calls", Pass::Global(|_, program, id| tail_calls::loop_tail_calls(&mut program.funcs[id], id))),
    ("returned_arguments", Pass::Global(returned_arguments::forward_returned_arguments)),
    ("rotation", Pass::Local(rotation::rotate_loops)),
    ("length_propagation", Pass::Local(length_propagation::propagate_lengths)),
    ("store_forwarding", Pass::Local(store_forwarding::forward_stores)),
    ("interchange", Pass::Local(interchange::interchange_loops)),
    ("licm", Pass::Local(licm::hoist_costly)),
    ("induction", Pass::Local(induction::simplify_induction)),
    ("check_elimination", Pass::Local(check_elimination::eliminate_checks)),
    ("shape_peeling", Pass::Local(shape_peeling::peel_for_shapes)),
    ("sroa", Pass::Local(sroa::scalarize)),
    ("move_out", Pass::Local(move_out::move_rows_out)),
    ("scalar_promotion", Pass::Local(scalar_promotion::promote_elements)),
    ("reductions", Pass::Local(reductions::find_reductions)),
    ("shadow_promotion", Pass::Local(shadow_promotion::promote_shadows)),
    ("deforestation", Pass::Local(deforestation::deforest)),
    ("rematerialization", Pass::Local(rematerialization::rematerialize_extremes)),
    ("loop_fusion", Pass::Local(loop_fusion::fuse_loops)),
    ("specialize", Pass::Global(specialize::specialize_calls)),
];

/// Run when fusion is over, since these passes put loops inside branches.
const TIGHTEN: &Pipeline = &[
    ("in_place_sums", Pass::Local(in_place_sums::add_in_place)),
    ("move_out", Pass::Local(move_out::move_rows_out)),
    ("check_elimination", Pass::Local(check_elimination::eliminate_checks_and_remainders)),
    ("boundary_peeling", Pass::Local(boundary_peeling::peel_boundaries)),
    ("licm", Pass::Local(licm::hoist_all)),
    ("check_elimination", Pass::Local(check_elimination::eliminate_checks_and_remainders)),
    ("scalar_promotion", Pass::Local(scalar_promotion::promote_elements_but_sums)),
    ("reductions", Pass::Local(reductions::find_reductions)),
    ("length_propagation", Pass::Local(length_propagation::propagate_lengths)),
    ("linearization", Pass::Local(linearization::linearize_matrices)),
    ("predictive_commoning", Pass::Local(predictive_commoning::reuse_previous_stores)),
    ("licm", Pass::Local(licm::hoist_all)),
    ("predication", Pass::Local(predication::predicate_loops)),
    ("range_narrowing", Pass::Local(range_narrowing::narrow_extremes)),
];

/// Run once, when no derivative is left to take.
const FINISH: &Pipeline = &[
    ("staging", Pass::Local(staging::stage_loops)),
    ("boundary_peeling", Pass::Local(boundary_peeling::peel_boundaries_of_builds)),
    ("licm", Pass::Local(licm::hoist_costly)),
    ("unswitching", Pass::Local(unswitching::unswitch_loops)),
];

const MAX_ROUNDS: usize = 8;

pub struct Optimizer {
    enabled: bool,
    verify: bool,
    effects: Effects,
    records: SecondaryMap<FuncId, Record>,
    versions: FxHashMap<Version, FuncId>,
    /// Functions that changed after they were optimised, which their optimised callers must not hide.
    forgotten: FxHashSet<FuncId>,
    growth: Growth,
    /// The passes that have changed something.
    applied: FxHashSet<&'static str>,
}

#[derive(Default)]
struct Growth {
    /// The instructions that inlining, unrolling and specialising may still add.
    room: usize,
    /// As the [program](Program::keeps_lanes) says.
    keeps_lanes: bool,
}

#[derive(Clone, Default)]
struct Record {
    /// Present once the function is optimised.
    summary: Option<Summary>,
    recurs: bool,
    /// The calls to it that have been seen.
    calls: usize,
    /// The instructions that were copied to inline into it, and into what it inlined.
    copied: usize,
    /// The function that it is a version of.
    original: Option<FuncId>,
    versions: usize,
}

impl Optimizer {
    pub fn new(enabled: bool, verify: bool, limits: Limits) -> Optimizer {
        let (effects, records, versions, forgotten, applied) = Default::default();
        Optimizer {
            enabled,
            verify,
            effects,
            records,
            versions,
            forgotten,
            applied,
            growth: Growth { room: limits.operations / 8, keeps_lanes: false },
        }
    }

    /// Optimises every function that `root` reaches and that is not optimised yet, callees first.
    pub fn run(&mut self, program: &mut Program, root: FuncId) {
        self.forgotten.remove(&root);
        self.growth.keeps_lanes = program.keeps_lanes;
        let mut groups = self.pending_groups(program, root);
        let pending = groups.iter().flat_map(|(group, _)| group);
        if pending.filter(|&&func| outline::cut_deep_nests(program, func)).count() > 0 {
            groups = self.pending_groups(program, root);
        }
        for &func in groups.iter().flat_map(|(group, _)| group) {
            program.funcs[func].body.visit(&mut |inst| {
                if let Op::Call(callee) = inst.op {
                    self.records[callee].calls += 1;
                }
            });
        }
        for (group, recurs) in groups {
            self.effects.summarize(program, &group);
            for &func in &group {
                self.forgotten.remove(&func);
                self.records[func].recurs = recurs;
                self.optimize(program, func);
            }
        }
    }

    pub fn effects(&self) -> &Effects {
        &self.effects
    }

    pub fn idle_passes(&self) -> Vec<&'static str> {
        let names = [ROUND, TIGHTEN, FINISH].into_iter().flatten().map(|&(name, _)| name);
        names.filter(|name| !self.applied.contains(name)).collect()
    }

    pub fn recurs(&self, func: FuncId) -> bool {
        self.records[func].recurs
    }

    fn pending_groups(&self, program: &Program, root: FuncId) -> Vec<(Vec<FuncId>, bool)> {
        let is_pending = |func: FuncId| self.records[func].summary.is_none();
        let mut groups = program.call_groups_where(&[root], |func| is_pending(func) || !self.forgotten.is_empty());
        groups.iter_mut().for_each(|(group, _)| group.retain(|&func| is_pending(func)));
        groups
    }

    /// Marks a function that has changed since it was optimised.
    pub fn forget(&mut self, func: FuncId) {
        if self.records[func].summary.take().is_some() {
            self.forgotten.insert(func);
        }
    }

    /// Forgets the versions that `roots` do not reach, and that so may still hold derivatives.
    pub fn forget_unused_versions(&mut self, program: &Program, roots: &[FuncId]) {
        let reached: FxHashSet<_> = program.reachable(roots).into_iter().collect();
        self.versions.retain(|_, version| reached.contains(version));
    }

    /// The last passes before scheduling.
    pub fn finish(&mut self, program: &mut Program, roots: &[FuncId]) {
        roots.iter().for_each(|&root| self.run(program, root));
        for func in program.reachable(roots) {
            if self.works_on_loops(&program.funcs[func]) {
                FINISH.iter().for_each(|pass| _ = self.apply(pass, program, func));
            }
            self.tighten(program, func);
        }
    }

    /// Moves all that it can out of the loops of a function. They are hard to fuse after this.
    pub fn tighten(&mut self, program: &mut Program, func: FuncId) {
        if self.works_on_loops(&program.funcs[func]) {
            // The last change may leave a branch around nothing but its loop, which only shows without dead code.
            if TIGHTEN.iter().fold(false, |_, pass| self.apply(pass, program, func)) {
                self.simplify(program, func);
            }
        }
    }

    fn works_on_loops(&self, func: &Func) -> bool {
        self.enabled && func.body.any(&mut |inst| inst.op.is_loop())
    }

    fn optimize(&mut self, program: &mut Program, func: FuncId) {
        if self.enabled && !deadline::has_passed() {
            inline::inline_calls(self, program, func);
            self.check("inline", program, func);
            self.simplify(program, func);
            let mut unchanged = 0;
            for pass in ROUND.iter().cycle().take(MAX_ROUNDS * ROUND.len()) {
                unchanged = if self.apply(pass, program, func) { 0 } else { unchanged + 1 };
                if unchanged == ROUND.len() {
                    break;
                }
            }
        } else {
            // Updates of rows are promised to be in place.
            move_out::move_rows_out(&mut program.funcs[func], &self.effects);
            self.check("move_out", program, func);
        }
        self.effects.summarize(program, &[func]);
        self.records[func].summary = Some(Summary::new(&program.funcs[func], func, self.records[func].recurs));
    }

    fn apply(&mut self, (name, pass): &(&'static str, Pass), program: &mut Program, func: FuncId) -> bool {
        let changed = match pass {
            // The next stage that can fail refuses the program.
            _ if deadline::has_passed() => false,
            Pass::Local(pass) => pass(&mut program.funcs[func], &self.effects),
            Pass::Global(pass) => pass(self, program, func),
        };
        if changed {
            self.applied.insert(name);
            self.check(name, program, func);
            self.simplify(program, func);
        }
        changed
    }

    fn simplify(&mut self, program: &mut Program, func: FuncId) {
        for _ in 0..MAX_ROUNDS {
            let unfinished = simplify::simplify(&mut program.funcs[func], &self.effects, &mut self.growth);
            self.check("simplify", program, func);
            let narrowed = dce::remove_dead_code(&mut program.funcs[func], &self.effects);
            self.check("dce", program, func);
            if !unfinished && !narrowed {
                break;
            }
        }
    }

    fn check(&self, pass: &str, program: &Program, func: FuncId) {
        if self.verify {
            ir::verify_func(program, func).unwrap_or_else(|fault| panic!("after the pass \"{pass}\": {fault}"));
        }
    }
}

/// Folds, merges common subexpressions and removes dead code. It keeps the order of memory operations.
pub fn clean_up(func: &mut Func, effects: &Effects) {
    simplify::simplify(func, effects, &mut Growth::default());
    dce::remove_dead_code(func, effects);
}
