//! What an instrumented build calls after each operation on reals.
//!
//! Each real travels with a *companion*. That is its tangent along a fixed pseudo-random direction, and exactly 0 for a
//! real that does not move. Once a tangent cannot be trusted it becomes a *taint*: a NaN whose payload names the
//! events to blame. A taint is reported only if it reaches a result, so what is computed and not used stays quiet.

mod events;
mod judge;

pub use events::{Cause, Event};

use judge::{Judge, Operand};
use std::cell::RefCell;
use std::sync::Arc;

/// One call in the instrumented code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Probe {
    pub action: Action,
    /// Probes with one place share their events.
    pub place: u32,
    /// Whether it is in derivative code, which repeats what another probe has already counted.
    pub echo: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Action {
    // These give the companion of an operation's result.
    Unary,
    Binary,
    /// `abs` and `hypot`.
    Magnitude,
    /// `atan2`.
    Angle,
    /// `min` and `max`.
    Extreme,
    /// `floor` and `ceil`.
    Step,
    Round,
    Truncate,
    Compare,

    // These look at one real of a whole value, where a derivative or a rule starts or ends.
    /// Sets it moving.
    Perturb,
    /// Sets it moving along the tangent that is the second operand.
    Follow,
    /// Holds it still.
    Freeze,
    /// 1 if a real that moved has been frozen since this was last asked, or else 0.
    Moved,
    /// Takes the second operand as its tangent.
    Adopt,
    /// Reports its taint.
    Observe,
    /// Reports its taint, except for NaN and infinities, which have further to go.
    ObserveInner,
}

thread_local! {
    static JUDGE: RefCell<Judge> = RefCell::default();
}

/// Runs instrumented code on this thread, and gives the events to report, in the order that they first happened.
pub fn record<T>(probes: &Arc<[Probe]>, run: impl FnOnce() -> T) -> (T, Vec<Event>) {
    JUDGE.set(Judge::new(probes.clone()));
    (run(), JUDGE.take().finish())
}

/// `(index of the probe, then for two operands: value, companion, slope; then the result) -> companion`
extern "C" fn probe(index: i64, x: f64, dx: f64, x_slope: f64, y: f64, dy: f64, y_slope: f64, result: f64) -> f64 {
    let operands =
        [Operand { value: x, companion: dx, slope: x_slope }, Operand { value: y, companion: dy, slope: y_slope }];
    JUDGE.with_borrow_mut(|judge| judge.probe(index as usize, operands, result))
}

/// The function that every probe calls, in the platform's C convention.
pub fn probe_address() -> *const u8 {
    probe as *const u8
}
