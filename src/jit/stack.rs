//! A large temporary stack, for work that recurs as deep as its input nests.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use gradlift_runtime::{fork, map_stack};

use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::limits::Limits;

const USUAL_BYTES: usize = 1 << 30;
/// What the compiler may take for each level of nesting, and for each operation of a chain.
const BYTES_PER_LEVEL: usize = 128 << 10;
const BYTES_PER_OPERATION: usize = 200;
/// What converting or dropping a value may take for each level.
const BYTES_PER_VALUE_LEVEL: usize = 8 << 10;
const LEAST_BYTES: usize = 8 << 20;

/// Only the pages that `work` touches take memory, and they are returned afterwards.
pub fn on_large_stack<T>(limits: &Limits, work: impl FnOnce() -> T) -> Outcome<T> {
    on_stack_with_limits(limits, |_| work())
}

/// Gives `work` the limits that its stack has room for, which are lower if address space is short.
fn on_stack_with_limits<T>(limits: &Limits, work: impl FnOnce(Limits) -> T) -> Outcome<T> {
    let wanted = limits.nesting.saturating_mul(BYTES_PER_LEVEL).max(USUAL_BYTES);
    let least = limits.nesting.saturating_mul(BYTES_PER_VALUE_LEVEL).max(LEAST_BYTES);
    let (stack, bytes) = map_stack(wanted, least).map_err(|error| {
        let message =
            format!("cannot reserve {least} bytes of stack for {} levels of nesting: {error}", limits.nesting);
        Diagnostic::new(ErrorKind::Limit, message)
    })?;
    let mut fitted = Limits { nesting: limits.nesting.min(bytes / BYTES_PER_LEVEL), ..*limits };
    if bytes < USUAL_BYTES {
        fitted.operations = limits.operations.min(bytes / BYTES_PER_OPERATION);
    }
    Ok(corosensei::on_stack(stack, || work(fitted)))
}

/// Runs stages of the compiler on the large stack, with the limits that it has room for. A panic in one is a bug that
/// the host survives. A fork waits, since stages fill the caches of the process.
pub fn run_compiler<T>(limits: &Limits, stages: impl FnOnce(Limits) -> Outcome<T>) -> Outcome<T> {
    let caught = |limits| catch_unwind(AssertUnwindSafe(|| stages(limits)));
    fork::postpone(|| on_stack_with_limits(limits, caught))?.unwrap_or_else(|panic| {
        let message = format!("the compiler failed: {}", panic_reason(&*panic));
        Err(Diagnostic::new(ErrorKind::Internal, message).help("this is a bug in gradlift, not in the program"))
    })
}

pub fn panic_reason(panic: &(dyn Any + Send)) -> &str {
    let reason = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    reason.unwrap_or("it gave no reason")
}
