//! The time by which the compiler must be done. Its stages look at the clock between functions and between passes.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::error::{Diagnostic, ErrorKind, Outcome};

/// A timeout that is meant for quick calls must still let an ordinary program compile on a busy machine.
const SHORTEST: Duration = Duration::from_secs(2);

thread_local! {
    static DEADLINE: Cell<Option<(Instant, Duration)>> = const { Cell::new(None) };
}

/// Runs stages of the compiler, which must not unwind.
pub fn within<T>(timeout: Option<Duration>, stages: impl FnOnce() -> T) -> T {
    let outer = DEADLINE.replace(timeout.map(|timeout| (Instant::now(), timeout.max(SHORTEST))));
    let outcome = stages();
    DEADLINE.set(outer);
    outcome
}

pub fn has_passed() -> bool {
    DEADLINE.get().is_some_and(|(start, allowed)| start.elapsed() > allowed)
}

pub fn check() -> Outcome<()> {
    let Some((_, allowed)) = DEADLINE.get().filter(|_| has_passed()) else { return Ok(()) };
    Err(Diagnostic::new(ErrorKind::Limit, format!("compiling took longer than the time limit of {allowed:?}"))
        .help("keep large values in arrays and repeat work with loops, or raise the timeout"))
}
