//! What each probe makes of its operands.

use super::events::{Cause, Event, Events, Taint};
use super::{Action, Probe};
use crate::math::random;
use std::sync::Arc;

/// Tangents that agree this closely differ only by rounding.
const TOLERANCE: f64 = 1e-10;
/// Stands for a slope of zero at a turning point, as of `x * x` at 0, whose result does move, though not to first order.
const FAINT: f64 = 1e-120;

#[derive(Clone, Copy)]
pub struct Operand {
    pub value: f64,
    pub companion: f64,
    pub slope: f64,
}

impl Operand {
    fn moves(&self) -> bool {
        self.companion != 0.0
    }

    fn moves_to_first_order(&self) -> bool {
        self.companion.is_nan() || self.companion.abs() > FAINT * 1e20
    }
}

fn move_together([x, y]: [Operand; 2]) -> bool {
    let (dx, dy) = (x.companion, y.companion);
    dx.to_bits() == dy.to_bits() || (dx - dy).abs() <= TOLERANCE * (dx.abs() + dy.abs())
}

#[derive(Default)]
pub struct Judge {
    probes: Arc<[Probe]>,
    events: Events,
    draws: i64,
    moved: bool,
}

impl Judge {
    pub fn new(probes: Arc<[Probe]>) -> Judge {
        Judge { probes, ..Judge::default() }
    }

    pub fn finish(self) -> Vec<Event> {
        self.events.all
    }

    pub fn probe(&mut self, index: usize, operands: [Operand; 2], result: f64) -> f64 {
        let Some(&probe) = self.probes.get(index) else { return 0.0 };
        Hearing { judge: self, index, probe, operands, result }.verdict()
    }
}

/// One call of a probe.
struct Hearing<'a> {
    judge: &'a mut Judge,
    index: usize,
    probe: Probe,
    operands: [Operand; 2],
    result: f64,
}

impl Hearing<'_> {
    fn verdict(&mut self) -> f64 {
        let ([x, y], result) = (self.operands, self.result);
        let tied = x.value == y.value && x.value.is_finite() && !move_together(self.operands);
        let first_order = x.moves_to_first_order() || y.moves_to_first_order();
        match self.probe.action {
            Action::Compare => self.jump(Cause::Tie, tied),
            Action::Truncate => self.jump(Cause::Kink, x.moves() && x.value != 0.0 && x.value.fract() == 0.0),
            Action::Perturb => self.shifted(1.0),
            Action::Follow => self.shifted(y.value),
            Action::Freeze => {
                self.judge.moved |= x.moves();
                if x.value.is_finite() { 0.0 } else { self.blame(x).map_or(0.0, Taint::companion) }
            }
            Action::Moved => f64::from(std::mem::take(&mut self.judge.moved)),
            Action::Adopt if !x.value.is_finite() => x.companion,
            Action::Adopt if y.value.is_finite() => y.value,
            Action::Adopt => self.blame(y).unwrap_or_else(|| self.note(Cause::Slope)).companion(),
            Action::Observe => self.observe(|_| true),
            Action::ObserveInner => self.observe(|cause| !cause.is_not_finite()),

            _ if !result.is_finite() && self.probe.action != Action::Extreme || result.is_nan() => self.not_finite(),
            Action::Extreme if tied && first_order => self.kink(),
            Action::Extreme => (if result == x.value { x } else { y }).companion,
            _ if !(x.value.is_finite() && y.value.is_finite()) => self.vanished(),
            Action::Step => self.jump(Cause::Kink, x.moves() && x.value.fract() == 0.0),
            Action::Round => self.jump(Cause::Kink, x.moves() && x.value.fract().abs() == 0.5),
            Action::Magnitude if result == 0.0 && first_order => self.kink(),
            Action::Magnitude if result == 0.0 => x.companion.hypot(y.companion),
            Action::Angle if x.value == 0.0 && y.value < 0.0 && x.moves() => self.kink(),
            Action::Unary | Action::Binary | Action::Magnitude | Action::Angle => self.chain_rule(),
        }
    }

    fn note(&mut self, cause: Cause) -> Taint {
        self.judge.events.note(cause, (self.index, self.probe), self.operands.map(|operand| operand.value), self.result)
    }

    /// The result jumps here, so it may steer the program without ever reaching a result.
    fn jump(&mut self, cause: Cause, happens: bool) -> f64 {
        if happens {
            let taint = self.note(cause);
            self.judge.events.report(taint, |_| true);
            self.operands.iter().for_each(|operand| self.judge.report_kinks(operand.companion));
        }
        0.0
    }

    fn kink(&mut self) -> f64 {
        let own = self.note(Cause::Kink);
        let earlier = self.operands.map(|operand| self.judge.events.taint(operand.companion));
        earlier.into_iter().fold(own, |all, taint| self.judge.events.union(taint, all)).companion()
    }

    /// The taint of an operand. A rule is handed taints as its tangents, so they may be values too.
    fn blame(&self, operand: Operand) -> Option<Taint> {
        self.judge.events.taint(operand.companion).or(self.judge.events.taint(operand.value))
    }

    fn shifted(&mut self, direction: f64) -> f64 {
        let companion = self.operands[0].companion;
        if direction == 0.0 || companion.is_nan() {
            return companion;
        }
        self.judge.draws += 1;
        match self.probe.action {
            Action::Follow if direction.is_finite() => companion + std::f64::consts::LOG2_E * direction,
            _ => companion + 1.0 + random::uniform(0, self.judge.draws),
        }
    }

    fn observe(&mut self, wanted: impl Fn(Cause) -> bool) -> f64 {
        let [x, _] = self.operands;
        self.result = x.value;
        let taint = self.judge.events.taint(x.companion);
        if let Some(taint) = taint.or_else(|| (!x.value.is_finite()).then(|| self.note(Cause::Given))) {
            self.judge.events.report(taint, wanted);
        }
        0.0
    }

    fn not_finite(&mut self) -> f64 {
        let (operands, result) = (self.operands, self.result);
        // An infinity is not to blame for a NaN that came beside it.
        let has_nan = operands.iter().any(|operand| operand.value.is_nan());
        let bad = || operands.into_iter().filter(|x| if has_nan { x.value.is_nan() } else { x.value.is_infinite() });
        let [first, second] = [bad().next(), bad().nth(1)].map(|operand| self.blame(operand?));
        if let Some(last) = second.or(first) {
            return self.judge.events.union(first, last).companion();
        }
        let reach = if self.probe.action == Action::Unary { 1.0 } else { 0.0 };
        let at_pole = result.is_infinite() && operands.iter().any(|x| x.moves() && x.value.abs() <= reach);
        let cause = match bad().next() {
            Some(_) if has_nan || result.is_infinite() => Cause::Given,
            _ if at_pole => Cause::Pole,
            _ => Cause::NotFinite,
        };
        self.note(cause).companion()
    }

    /// An infinity gave a finite result. That is sound after an overflow, but loses the derivative of a pole.
    fn vanished(&mut self) -> f64 {
        let infinite = self.operands.into_iter().find(|operand| operand.value.is_infinite());
        let taint = infinite.and_then(|operand| self.blame(operand)).filter(|_| !self.has_fixed_zero());
        taint.and_then(|taint| self.meet_zero(taint)).map_or(0.0, Taint::companion)
    }

    fn has_fixed_zero(&self) -> bool {
        self.operands.iter().any(|operand| operand.value == 0.0 && !operand.moves())
    }

    /// What is left of a taint once it is multiplied by zero.
    fn meet_zero(&mut self, taint: Taint) -> Option<Taint> {
        let mut left = None;
        for event in self.judge.events.members(taint) {
            if matches!(event.cause, Cause::Slope | Cause::Pole) {
                let probe = Probe { echo: self.probe.echo, ..self.judge.probes[event.probe] };
                let met =
                    self.judge.events.note(Cause::Indeterminate, (event.probe, probe), event.operands, event.result);
                left = Some(self.judge.events.union(left, met));
            }
        }
        left
    }

    fn chain_rule(&mut self) -> f64 {
        let (mut total, mut size, mut blamed) = (0.0, 0.0, None);
        for operand in self.operands.into_iter().filter(Operand::moves) {
            match self.contribution(operand) {
                Ok(change) => (total, size) = (total + change, size + change.abs()),
                Err(taint) => blamed = Some(self.judge.events.union(blamed, taint)),
            }
        }
        match blamed {
            Some(taint) => taint.companion(),
            None if !total.is_finite() => self.note(Cause::Slope).companion(),
            None if total.abs() <= TOLERANCE * size => 0.0,
            None => total,
        }
    }

    fn contribution(&mut self, operand: Operand) -> Result<f64, Taint> {
        let Operand { companion, slope, .. } = operand;
        let taint = self.judge.events.taint(companion);
        if slope == 0.0 {
            // Away from a turning point the result is flat: it has saturated, or is a product with a constant zero.
            if self.has_fixed_zero() || self.operands.iter().all(|operand| operand.value != 0.0) {
                return Ok(0.0);
            }
            return match taint {
                Some(taint) => Err(self.meet_zero(taint).unwrap_or(taint)),
                None => Ok(if operand.moves_to_first_order() { FAINT * companion } else { companion }),
            };
        }
        match taint {
            Some(taint) => Err(taint),
            None if slope.is_finite() => Ok(slope * companion),
            None if operand.moves_to_first_order() => Err(self.note(Cause::Slope)),
            None => Err(self.note(Cause::Indeterminate)),
        }
    }
}

impl Judge {
    fn report_kinks(&mut self, companion: f64) {
        if let Some(taint) = self.events.taint(companion) {
            self.events.report(taint, |cause| cause == Cause::Kink);
        }
    }
}
