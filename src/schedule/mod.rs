//! Decides how loops run: where their arrays go, in which order they add, and which of them fill threads and lanes.
//!
//! What comes out has only loops with carries, and writes to memory in place.

mod bufferization;
mod cost;
mod flushes;
mod idioms;
mod indices;
mod loops;
mod parallelize;
mod products;
mod reassociation;
mod rounding;
mod terms;
mod vectorize;

pub use parallelize::Parallelizer;
pub use rounding::fix_rounding;

use crate::ir::{Block, Builder, Effects, Func, FuncId, Program};
use crate::source::Span;
use loops::{Reach, Scheduler};
use std::mem::take;
use vectorize::Callees;

/// Schedules functions, callees first. Adds those that their loops become, and versions for lanes of what those call.
pub fn schedule(program: &mut Program, funcs: &mut Vec<FuncId>, vectorize: bool) {
    // The memory that loops are about to get is not seen by callers.
    let effects = Effects::new(program, funcs);
    funcs.iter().for_each(|&func| rewrite(&mut program.funcs[func], bufferization::assign));
    funcs.extend(parallelize::outline_all(program, funcs));

    let reach = if vectorize { Reach::Any } else { Reach::None };
    let mut callees = Callees::new(take(program), funcs, effects);
    for &id in funcs.iter() {
        let mut func = take(&mut callees.program.funcs[id]);
        rewrite(&mut func, |b, body| {
            let mut scheduler = Scheduler::new(b, &mut callees, reach);
            scheduler.block(body);
            let costs = scheduler.costs;
            callees.note_scheduled(id, &costs, &b.values, body);
        });
        callees.program.funcs[id] = func;
    }
    *program = callees.program;
    funcs.extend(callees.versions);
    funcs.iter().for_each(|&func| rewrite(&mut program.funcs[func], |b, body| flushes::thin_out(b, body, None)));
}

/// Runs a pass over the body of a function, with a builder for its values.
fn rewrite<T>(func: &mut Func, pass: impl FnOnce(&mut Builder, &mut Block) -> T) -> T {
    let mut b = Builder::over(std::mem::take(&mut func.values), Span::default());
    b.rounding = crate::ir::Rounding::Fixed;
    let outcome = pass(&mut b, &mut func.body);
    func.values = b.values;
    outcome
}
