//! Decides how loops run: where their arrays go, in which order they add, and which of them fill threads and lanes.
//!
//! What comes out has only loops with carries, and writes to memory in place.

mod batches;
mod bufferization;
mod cost;
mod flushes;
mod holds;
mod idioms;
mod indices;
mod interleave;
mod loops;
mod parallelize;
mod products;
mod reassociation;
mod records;
mod remarks;
mod rounding;
mod terms;
mod vectorize;

pub use parallelize::Parallelizer;
pub use remarks::{Remarks, explain};
pub use rounding::fix_rounding;

use crate::ir::{Block, Builder, Effects, Func, FuncId, Program, Value};
use crate::source::Span;
use loops::{Reach, Scheduler, Verdict};
use std::mem::take;
use vectorize::Callees;

/// Schedules functions, callees first. Adds those that their loops become, and versions for lanes of what those call.
pub fn schedule(program: &mut Program, funcs: &mut Vec<FuncId>, vectorize: bool) {
    let effects = prepare(program, funcs);
    fill_lanes(program, funcs, effects, if vectorize { Reach::Any } else { Reach::None }, |_, _| {});
    funcs.iter().for_each(|&func| rewrite(&mut program.funcs[func], |b, body| flushes::thin_out(b, body, None)));
    if vectorize {
        funcs.iter().for_each(|&func| rewrite(&mut program.funcs[func], records::merge_columns));
    }
}

/// Shares calls among the scalar code of any function, once its loops are scheduled.
pub fn batch_special_functions(func: &mut Func) {
    if func.body.any(&mut |inst| inst.op.is_special()) {
        rewrite(func, batches::batch);
    }
}

/// Gives loops their memory and their threads. That memory is not seen by callers, so it gives the effects without it.
fn prepare(program: &mut Program, funcs: &mut Vec<FuncId>) -> Effects {
    let effects = Effects::new(program, funcs);
    funcs.iter().for_each(|&func| holds::sink(&mut program.funcs[func].body));
    funcs.iter().for_each(|&func| rewrite(&mut program.funcs[func], bufferization::assign));
    funcs.extend(parallelize::outline_all(program, funcs));
    effects
}

/// Tells `observe` what became of the loops of each function.
fn fill_lanes(
    program: &mut Program,
    funcs: &mut Vec<FuncId>,
    effects: Effects,
    reach: Reach,
    mut observe: impl FnMut(FuncId, &[(Value, Verdict)]),
) {
    let mut callees = Callees::new(take(program), funcs, effects);
    for &id in funcs.iter() {
        let mut func = take(&mut callees.program.funcs[id]);
        rewrite(&mut func, |b, body| {
            let mut scheduler = Scheduler::new(b, &mut callees, reach);
            scheduler.block(body);
            observe(id, &scheduler.verdicts);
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
    b.rounding = crate::ir::Rounding::Fixed;
    let outcome = pass(&mut b, &mut func.body);
    func.values = b.values;
    outcome
}
