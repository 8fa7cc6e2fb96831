//! Decides how loops run: where their arrays go, in which order they add, and which of them fill threads and lanes.
//!
//! What comes out has only loops with carries, and writes to memory in place.

mod accesses;
mod chains;
mod cost;
mod destinations;
mod indices;
mod kernels;
mod loops;
mod products;
mod settle;
mod split;
mod terms;
mod widen;

pub use settle::settle;
pub use split::Splitter;

use crate::ir::{Block, Builder, Effects, Func, FuncId, Program};
use crate::source::Span;
use loops::{Reach, Scheduler};
use std::mem::take;
use widen::Callees;

/// Schedules functions, callees first. Adds those that their loops become, and versions for lanes of what those call.
pub fn schedule(program: &mut Program, funcs: &mut Vec<FuncId>, vectorize: bool) {
    // The memory that loops are about to get is not seen by callers.
    let effects = Effects::new(program, funcs);
    funcs.iter().for_each(|&func| rewrite(&mut program.funcs[func], destinations::assign));
    funcs.extend(split::outline_all(program, funcs));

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
}

/// Runs a pass over the body of a function, with a builder for its values.
fn rewrite<T>(func: &mut Func, pass: impl FnOnce(&mut Builder, &mut Block) -> T) -> T {
    let mut b = Builder::over(std::mem::take(&mut func.values), Span::default());
    b.rounding = crate::ir::Rounding::Settled;
    let outcome = pass(&mut b, &mut func.body);
    func.values = b.values;
    outcome
}
