//! Runs one pass alone, for the file tests.

use super::{FINISH, Optimizer, Pass, Pipeline, ROUND, TIGHTEN, inline};
use crate::ir::{FuncId, Program};

const STAGES: &[(&str, &Pipeline)] = &[
    ("start", &[("inline", Pass::Global(inline::inline_calls))]),
    ("round", ROUND),
    ("tighten", TIGHTEN),
    ("finish", FINISH),
];

impl Optimizer {
    pub fn pass_names() -> impl Iterator<Item = &'static str> {
        STAGES.iter().flat_map(|(_, passes)| passes.iter().map(|(name, _)| *name))
    }

    /// Leaves a function as any pass finds it: simplified, and with its callees optimised.
    pub fn prepare(&mut self, program: &mut Program, func: FuncId) {
        for callee in program.reachable(&[func]).into_iter().filter(|&callee| callee != func) {
            self.run(program, callee);
        }
        self.effects.summarize(program, &[func]);
        self.simplify(program, func);
    }

    /// Runs the pass as this stage does, or else as the first stage that has it does.
    pub fn run_pass(&mut self, name: &str, stage: Option<&str>, program: &mut Program, func: FuncId) -> Option<bool> {
        let stages = STAGES.iter().filter(|(title, _)| stage.is_none_or(|stage| stage == *title));
        let pass = stages.flat_map(|(_, passes)| *passes).find(|(title, _)| *title == name)?;
        Some(self.apply(pass, program, func))
    }
}
