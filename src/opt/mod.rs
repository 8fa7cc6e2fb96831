//! The optimiser.

mod dead;
mod edit;
mod simplify;

use crate::Limits;
use crate::ir::{self, Effects, Func, FuncId, Program};
use cranelift_entity::EntitySet;

pub struct Optimizer {
    enabled: bool,
    verify: bool,
    effects: Effects,
    done: EntitySet<FuncId>,
    /// The instructions that inlining and unrolling may still add.
    growth: usize,
}

impl Optimizer {
    pub fn new(enabled: bool, verify: bool, limits: Limits) -> Optimizer {
        let growth = limits.operations / 16;
        Optimizer { enabled, verify, effects: Effects::default(), done: EntitySet::new(), growth }
    }

    /// Optimises every function that `root` reaches and that is not optimised yet, callees first.
    pub fn run(&mut self, program: &mut Program, root: FuncId) {
        for (group, _) in program.call_groups(&[root]) {
            self.effects.summarize(program, &group);
            for id in group {
                if self.done.insert(id) && self.enabled {
                    simplify::simplify(&mut program.funcs[id], &self.effects, &mut self.growth);
                    dead::remove_dead_code(&mut program.funcs[id], &self.effects);
                }
            }
        }
        if self.verify {
            ir::verify(program, &[root]).unwrap_or_else(|fault| panic!("after optimising: {fault}"));
        }
    }

    /// Marks a function that has changed since it was optimised.
    pub fn forget(&mut self, func: FuncId) {
        self.done.remove(func);
    }

    /// The last passes, after which code is hard to fuse or differentiate.
    pub fn finish(&mut self, program: &mut Program, roots: &[FuncId]) {
        roots.iter().for_each(|&root| self.run(program, root));
    }
}

/// Folds, merges common subexpressions and removes dead code. It keeps the order of memory operations.
pub fn clean_up(func: &mut Func, effects: &Effects) {
    simplify::simplify(func, effects, &mut 0);
    dead::remove_dead_code(func, effects);
}
