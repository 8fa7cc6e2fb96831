//! Estimates rounding errors. Each companion is the error that its real would have if every operation had a
//! pseudo-random one of the usual size.

use super::{Action, Probe, operands};
use crate::math::random;

/// An operation has cancelled if it magnifies the relative error of an operand this much.
const MAGNIFICATION: f64 = 1e3;

#[derive(Default)]
pub struct Rounding {
    /// Of each real that the code gave.
    pub errors: Vec<f64>,
    /// The first probe that cancelled at each place, with its operands.
    pub cancellations: Vec<(usize, [f64; 2])>,
}

impl Rounding {
    /// Runs instrumented code on this thread. What cancels at the place `forgiven` is taken to be exact.
    pub fn record<T>(probes: &[Probe], forgiven: Option<u32>, run: impl FnOnce() -> T) -> (T, Rounding) {
        let (mut rounding, mut draws) = (Rounding::default(), 0);
        let mut has_cancelled = vec![false; probes.len()];
        let mut listener = |index: i64, _, reals: &[f64; 7]| {
            let (both @ [x, y], result, Probe { action, place, .. }) =
                (operands(reals), reals[6], probes[index as usize]);
            match action {
                Action::Unary | Action::Binary | Action::Magnitude | Action::Angle => {}
                Action::Extreme => return (if result == x.value { x } else { y }).companion,
                Action::Freeze => return x.companion,
                Action::Observe => {
                    rounding.errors.push(x.companion.abs());
                    return 0.0;
                }
                _ => return 0.0,
            }
            let inexact = || both.into_iter().filter(|operand| operand.companion != 0.0 && operand.slope.is_finite());
            if inexact().any(|operand| (operand.slope * operand.value).abs() > MAGNIFICATION * result.abs()) {
                if !std::mem::replace(&mut has_cancelled[place as usize], true) {
                    rounding.cancellations.push((index as usize, [x.value, y.value]));
                }
                if forgiven == Some(place) {
                    return 0.0;
                }
            }
            draws += 1;
            // Between a half and a whole rounding, with either sign.
            let share = random::uniform(1, draws) - 0.5;
            let own = result * (0.5 * f64::EPSILON) * (share + 0.5f64.copysign(share));
            let error = inexact().map(|operand| operand.slope * operand.companion).sum::<f64>() + own;
            if error.is_finite() { error } else { 0.0 }
        };
        (crate::probe::listen(&mut listener, run), rounding)
    }
}
