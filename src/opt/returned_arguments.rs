//! Returned-argument propagation: takes what a checkpoint gives back unchanged from its arguments instead.
//!
//! ```text
//!    (same, y) = checkpoint(step, table, x); g(same, y)
//! => (_, y) = checkpoint(step, table, x); g(table, y)
//! ```
//!
//! The callee must return the parameter itself. Reverse mode passes over all of a checkpoint's result, and a state
//! often carries large arrays that its steps only read.

use super::Optimizer;
use crate::ir::{FuncId, Op, Program, Renaming};

pub fn forward_returned_arguments(_: &mut Optimizer, program: &mut Program, id: FuncId) -> bool {
    let (func, mut same) = (&program.funcs[id], Renaming::default());
    func.body.visit(&mut |inst| {
        let Op::Checkpoint(callee) = inst.op else { return };
        let body = &program.funcs[callee].body;
        let args: Renaming = body.params.iter().copied().zip(inst.args.iter().copied()).collect();
        same.extend(
            inst.results.iter().zip(&body.results).filter_map(|(&result, given)| Some((result, *args.get(given)?))),
        );
    });
    let mut changed = false;
    if !same.is_empty() {
        program.funcs[id].body.replace_uses(&mut |mut value| {
            while let Some(&argument) = same.get(&value) {
                (value, changed) = (argument, true);
            }
            value
        });
    }
    changed
}
