//! Checks the invariants of the IR, by code that shares nothing with the passes. Tests run it between them.

mod bounds;
mod captures;
mod flow;
mod forks;
mod ownership;
#[cfg(test)]
mod tests;
mod types;

use super::{FuncId, Inst, Program, find_nonlinearity};
use crate::source::Span;
use flow::Flow;

pub use bounds::unproved;

/// An instruction that breaks a rule, with its function and the rule.
struct Violation<'a>(FuncId, &'a Inst, &'static str);

/// Checks every function that `roots` reach, alone and together. The error shows the function at fault.
pub fn verify(program: &Program, roots: &[FuncId]) -> Result<(), String> {
    let funcs = program.reachable(roots);
    funcs.iter().try_for_each(|&id| verify_func(program, id))?;
    let flow = Flow::new(program, &funcs);
    let checked =
        ownership::check(&flow, roots).and_then(|()| captures::check(&flow)).and_then(|()| forks::check(&flow, roots));
    checked.map_err(|Violation(id, inst, rule)| {
        format!("{rule}: {:?} {:?}\n{}", inst.op, inst.args, program.show_func(id))
    })
}

/// Checks what one function shows by itself: its scopes and types.
pub fn verify_func(program: &Program, id: FuncId) -> Result<(), String> {
    types::check(program, id).map_err(|fault| format!("{fault}\n{}", program.show_func(id)))
}

/// Proves the accesses of every function that `roots` reach.
pub fn verify_bounds(program: &Program, roots: &[FuncId]) -> Result<(), String> {
    program.reachable(roots).into_iter().try_for_each(|id| match unproved(&program.funcs[id]).first() {
        Some(inst) => {
            Err(format!("an access is not proved in range: {:?} {:?}\n{}", inst.op, inst.args, program.show_func(id)))
        }
        None => Ok(()),
    })
}

/// Checks a transposed block. Only until the derivatives in it are expanded can its memory be told from theirs.
pub fn verify_linear(program: &Program, transposed: FuncId) -> Result<(), String> {
    match find_nonlinearity(program, transposed, &program.funcs[transposed].linear, Span::default()) {
        Some(_) => Err(format!("a transposed block is not linear\n{}", program.show_func(transposed))),
        None => Ok(()),
    }
}
