//! Decides how loops run: where their arrays go, in which order they add, and which of them fill vector lanes.
//!
//! What comes out has only loops with carries, and writes to memory in place.

mod cost;
mod destinations;
mod kernels;
mod loops;
mod settle;
mod terms;
mod widen;

pub use settle::settle;

use crate::ir::{Block, Builder, Func};
use crate::source::Span;
use loops::Reach;

pub fn schedule(func: &mut Func, vectorize: bool) {
    rewrite(func, |b, body| {
        destinations::assign(b, body);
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
