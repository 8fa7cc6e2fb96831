//! A large temporary stack, for work that recurs as deep as its input nests.

use std::panic::{AssertUnwindSafe, catch_unwind};

use corosensei::stack::DefaultStack;

use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::limits::Limits;

const SMALLEST_BYTES: usize = 1 << 30;
const BYTES_PER_LEVEL: usize = 128 << 10;

/// Only the pages that `work` touches take memory, and they are returned afterwards.
pub fn on_large_stack<T>(limits: &Limits, work: impl FnOnce() -> T) -> Outcome<T> {
    let bytes = limits.nesting.saturating_mul(BYTES_PER_LEVEL).clamp(SMALLEST_BYTES, usize::MAX / 2);
    let stack = DefaultStack::new(bytes).map_err(|error| {
        let message =
            format!("cannot reserve {bytes} bytes of stack for {} levels of nesting: {error}", limits.nesting);
        Diagnostic::new(ErrorKind::Limit, message)
    })?;
    Ok(corosensei::on_stack(stack, work))
}

/// Runs stages of the compiler on the large stack. A panic in one is a bug that the host survives.
pub fn run_compiler<T>(limits: &Limits, stages: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    on_large_stack(limits, || catch_unwind(AssertUnwindSafe(stages)))?.unwrap_or_else(|panic| {
        let reason = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        let message = format!("the compiler failed: {}", reason.unwrap_or("it gave no reason"));
        Err(Diagnostic::new(ErrorKind::Internal, message).help("this is a bug in gradlift, not in the program"))
    })
}
