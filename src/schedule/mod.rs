//! Decides how loops run: where their arrays go, in which order they add, and which of them fill threads and lanes.
//!
//! What comes out has only loops with carries, and writes to memory in place.

mod cost;
mod destinations;
mod kernels;
mod loops;
mod settle;
mod split;
mod terms;
mod widen;

pub use settle::settle;
pub use split::Splitter;

use crate::ir::{Block, Builder, Func, FuncId, Program};
use crate::source::Span;
use loops::Reach;

/// Gives the loops of these functions their memory, and adds the functions that some of them become.
pub fn place(program: &mut Program, funcs: &mut Vec<FuncId>) {
    funcs.iter().for_each(|&func| rewrite(&mut program.funcs[func], destinations::assign));
    funcs.extend(split::outline_all(program, funcs));
}

pub fn schedule(func: &mut Func, vectorize: bool) {
    rewrite(func, |b, body| {
        loops::Scheduler::new(b, if vectorize { Reach::Any } else { Reach::None }).block(body);
    });
}

/// Runs a pass over the body of a function, with a builder for its values.
fn rewrite<T>(func: &mut Func, pass: impl FnOnce(&mut Builder, &mut Block) -> T) -> T {
    let mut b = Builder::over(std::mem::take(&mut func.values), Span::default());
    b.rounding = crate::ir::Rounding::Settled;
    let outcome = pass(&mut b, &mut func.body);
    func.values = b.values;
    outcome
}
