//! What an instrumented build calls after each operation on reals.
//!
//! Each real travels with a *companion*. That is its tangent along a fixed pseudo-random direction, and exactly 0 for a
//! real that does not move. Once a tangent cannot be trusted it becomes a *taint*: a NaN whose payload names the
//! events to blame. A taint is reported only if it reaches a result, so what is computed and not used stays quiet.

mod events;
mod judge;
mod path;
mod rounding;

pub use crate::probe::address as probe_address;
pub use events::{Cause, Event};
pub use path::Path;
pub use rounding::Rounding;

use judge::{Judge, Operand};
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

/// Runs instrumented code on this thread, and gives the events to report, in the order that they first happened.
pub fn record<T>(probes: &Arc<[Probe]>, run: impl FnOnce() -> T) -> (T, Vec<Event>) {
    let mut judge = Judge::new(probes.clone());
    let mut listener = |index: i64, _, reals: &[f64; 7]| judge.probe(index as usize, operands(reals), reals[6]);
    (crate::probe::listen(&mut listener, run), judge.finish())
}

/// A probe passes the value, the companion and the slope of each of two operands, and then the result.
fn operands(reals: &[f64; 7]) -> [Operand; 2] {
    [0, 3].map(|k| Operand { value: reals[k], companion: reals[k + 1], slope: reals[k + 2] })
}
