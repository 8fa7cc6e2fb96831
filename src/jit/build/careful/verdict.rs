//! Decides each real of a derivative at a singular point, from its limits in pairs of opposite directions.
//!
//! The first pair moves every input, and settles each slope that is as usual from both sides or that differs between
//! them. The other inputs then move in smaller groups, since a jump or an edge in one must not speak for another. For
//! one input alone, the limits are the definition of its partial derivative.

use gradlift_runtime::limit::{Doubt, Limit};
use gradlift_runtime::math::random;

use crate::error::Outcome;
use crate::ir::Mode;

/// The terms of each series, in one attempt after another.
const TERMS: [usize; 4] = [3, 8, 20, 40];
/// Sides that agree in this many terms are equal.
const CONVINCING: usize = 8;
/// So few inputs move one at a time.
const FEW: usize = 4;
/// With more inputs, neighbours would part so slowly that a 0/0 between them lost its digits.
const MOST_ASCENDING: usize = 256;
const TOLERANCE: f64 = 1e-10;

#[derive(Default)]
pub struct Shown<T> {
    pub values: Vec<T>,
    pub slopes: Vec<T>,
}

/// What the inputs do in one run.
pub struct Heading<'a> {
    course: Course<'a>,
    /// 1 or -1, or 0 to stay at the point.
    pub side: f64,
    pub terms: usize,
    pub most_steps: usize,
}

#[derive(Clone, Copy)]
enum Course<'a> {
    /// These inputs, or else all, at speeds that follow from the seed. All rise, since most domains end below.
    Random(i64, Option<&'a [usize]>),
    /// All of so many inputs, each faster than the one before, which breaks ties as `sort` does.
    Ascending(usize),
    /// The direction of a forward derivative.
    Given,
}

impl Heading<'_> {
    pub fn speed(&self, input: usize, value: f64, direction: f64) -> f64 {
        let unit = if value == 0.0 { 1.0 } else { value.abs() };
        self.side
            * match self.course {
                Course::Given if direction.is_finite() => direction,
                Course::Given => 0.0,
                Course::Random(_, Some(inputs)) if inputs.binary_search(&input).is_err() => 0.0,
                Course::Random(seed, _) => unit * (1.0 + random::uniform(seed, input as i64)),
                Course::Ascending(count) => {
                    unit * (1.0 + (input as f64 + random::uniform(0, input as i64) / 2.0) / count as f64)
                }
            }
    }
}

#[derive(Default)]
pub struct Run {
    /// A limit is missing if too few terms were left.
    pub shown: Shown<Option<Limit>>,
    /// The cotangent of each value.
    pub weights: Vec<f64>,
    pub inputs: usize,
    pub steps: usize,
    pub doubt: Doubt,
    pub has_met_a_corner: bool,
    /// The program failed.
    pub is_outside: bool,
    /// It ran for too long to tell.
    pub is_endless: bool,
}

/// What the limits of a call showed, besides its derivatives.
#[derive(Clone, Copy, Default)]
pub struct Findings {
    /// Whether some slope does not exist, is infinite, or could not be decided.
    pub is_rough: bool,
    pub has_met_a_corner: bool,
}

impl Findings {
    pub fn include(&mut self, later: Findings) {
        self.has_met_a_corner |= later.has_met_a_corner;
        self.is_rough |= later.is_rough;
    }
}

/// What a value does on one side. Of several values, the last in this order speaks for all.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Side {
    Continuous,
    Undecided,
    Jumps,
    Outside,
}

/// What a pair of runs shows of one slope.
#[derive(Clone, Copy)]
enum Seen {
    /// The same from each side that is in the domain.
    Limit {
        limit: Limit,
        sides: usize,
    },
    Kink,
    /// The value jumps, or is out of the domain on both sides. The slopes beside it may yet be as usual.
    Jump {
        as_usual: bool,
    },
    Undecided,
}

fn agree(a: Limit, b: Limit) -> bool {
    let gap = (a.value - b.value).abs();
    a.value == b.value
        || a.value.is_nan() && b.value.is_nan()
        || gap.is_finite() && gap <= TOLERANCE * a.value.abs().max(b.value.abs()) + (a.noise + b.noise) / 8.0
}

/// Gives the slopes to use in place of the `usual` ones.
pub fn settle(
    mode: &Mode,
    usual: Shown<f64>,
    run: &mut dyn FnMut(&Heading) -> Outcome<Run>,
) -> Outcome<(Vec<f64>, Findings)> {
    let still = run(&Heading { course: Course::Random(0, None), side: 0.0, terms: 1, most_steps: usize::MAX })?;
    let findings = Findings::default();
    let (slopes, earlier) = (usual.slopes.clone(), vec![None; usual.slopes.len()]);
    let mut court = Court { mode, usual, still, run, slopes, earlier, findings, rounds: 0, precision: 0 };
    if court.still.is_outside || court.still.is_endless || court.still.shown.slopes.len() != court.slopes.len() {
        // Only rounding made the call succeed.
        court.slopes.fill(f64::NAN);
    } else if matches!(mode, Mode::Reverse { .. } | Mode::Jacobian) {
        court.by_inputs(&Vec::from_iter(0..court.still.inputs))?;
    } else {
        court.by_outputs()?;
    }
    court.findings.is_rough |= !court.slopes.iter().all(|slope| slope.is_finite());
    Ok((court.slopes, court.findings))
}

struct Court<'a> {
    mode: &'a Mode,
    usual: Shown<f64>,
    /// The point itself, with the rounding of the series.
    still: Run,
    run: &'a mut dyn FnMut(&Heading) -> Outcome<Run>,
    slopes: Vec<f64>,
    /// The limit of each slope in the last round that gave one.
    earlier: Vec<Option<Limit>>,
    findings: Findings,
    rounds: i64,
    /// A position in [`TERMS`].
    precision: usize,
}

impl Court<'_> {
    fn by_inputs(&mut self, inputs: &[usize]) -> Outcome<()> {
        let (width, is_first) = (self.still.inputs, self.rounds == 0);
        let rows = self.slopes.len().checked_div(width).unwrap_or(0);
        let slopes: Vec<_> = inputs.iter().flat_map(|input| (0..rows).map(move |row| row * width + input)).collect();
        let course = if is_first && width <= MOST_ASCENDING {
            Course::Ascending(width)
        } else {
            Course::Random(self.rounds, Some(inputs))
        };
        let seen = self.look(course, &slopes)?;
        let is_smooth = seen.iter().all(|seen| matches!(seen, Seen::Limit { sides: 2, .. }));
        let mut open = Vec::new();
        for (&k, seen) in slopes.iter().zip(seen) {
            let repeats =
                matches!((seen, self.earlier[k]), (Seen::Limit { limit, .. }, Some(earlier)) if agree(limit, earlier));
            let is_settled = self.decide(k, seen, inputs.len() == 1 || is_smooth && repeats);
            open.extend((!is_settled).then_some(k % width));
        }
        open.dedup();
        let size = match open.len() {
            ..=FEW => 1,
            count if is_first => count,
            count => count.div_ceil(2),
        };
        open.chunks(size).try_for_each(|group| self.by_inputs(group))
    }

    /// For a derivative along a line or a curve.
    fn by_outputs(&mut self) -> Outcome<()> {
        let mut open = Vec::from_iter(0..self.slopes.len());
        for course in [Course::Random(0, None), Course::Given] {
            let mut seen = self.look(course, &open)?.into_iter();
            let is_final = matches!(course, Course::Given) || *self.mode == Mode::Jet;
            open.retain(|&k| !self.decide(k, seen.next().expect("one for each"), is_final));
        }
        Ok(())
    }

    /// Says whether a slope is settled.
    fn decide(&mut self, k: usize, seen: Seen, is_final: bool) -> bool {
        match seen {
            Seen::Limit { limit, .. } if self.is_usual(k, limit) => return true,
            Seen::Kink | Seen::Jump { as_usual: true } => {}
            Seen::Limit { limit, .. } => {
                self.earlier[k] = Some(limit);
                self.slopes[k] = if is_final { limit.value } else { self.slopes[k] };
                return is_final;
            }
            _ if !is_final => return false,
            Seen::Jump { .. } => {}
            Seen::Undecided => {
                self.slopes[k] = self.earlier[k].map_or(f64::NAN, |limit| limit.value);
                return true;
            }
        }
        self.findings.is_rough = true;
        true
    }

    fn is_between(&self, k: usize, one: Limit, other: Limit) -> bool {
        let usual = self.usual.slopes[k];
        (one.value < usual) != (other.value < usual) || self.is_usual(k, one) || self.is_usual(k, other)
    }

    fn is_usual(&self, k: usize, limit: Limit) -> bool {
        let usual = self.usual.slopes[k];
        let is_rounding = |still: Limit| agree(still, limit) && usual.is_finite() == limit.value.is_finite();
        agree(Limit { value: usual, noise: 0.0 }, limit) || self.still.shown.slopes[k].is_some_and(is_rounding)
    }

    /// Runs a pair, with as many terms as it takes.
    fn look(&mut self, course: Course, slopes: &[usize]) -> Outcome<Vec<Seen>> {
        if slopes.is_empty() {
            return Ok(Vec::new());
        }
        self.rounds += 1;
        // A path beside the point may be far longer, as it is without an early exit, or may never end.
        let most_steps = (1 << 20) + 100 * self.still.steps + 1000 * self.still.inputs;
        loop {
            let terms = TERMS[self.precision];
            let mut run = |side| (self.run)(&Heading { course, side, terms, most_steps });
            let runs = [run(1.0)?, run(-1.0)?];
            self.findings.has_met_a_corner |= runs.iter().any(|run| run.has_met_a_corner);
            let values = runs.each_ref().map(|run| self.values_of(run));
            let seen: Vec<_> = slopes.iter().map(|&k| self.seen(k, &runs, &values)).collect();
            let is_lacking = |(&k, seen): (&usize, &Seen)| matches!(seen, Seen::Undecided) && self.earlier[k].is_none();
            let needs_more = slopes.iter().zip(&seen).any(is_lacking)
                || terms < CONVINCING && runs.iter().any(|run| run.doubt > Doubt::None);
            if !needs_more || self.precision + 1 == TERMS.len() || runs.iter().any(|run| run.is_endless) {
                return Ok(seen);
            }
            self.precision += 1;
        }
    }

    /// What each value does, or all together if each slope depends on all.
    fn values_of(&self, run: &Run) -> Vec<Side> {
        let is_reshaped =
            run.shown.values.len() != self.usual.values.len() || run.shown.slopes.len() != self.slopes.len();
        match () {
            _ if run.is_endless || run.doubt == Doubt::Total => return vec![Side::Undecided],
            _ if run.is_outside => return vec![Side::Outside],
            _ if is_reshaped => return vec![Side::Jumps],
            _ => {}
        }
        let side = |(k, &value): (usize, &f64)| match run.shown.values[k] {
            _ if matches!(self.mode, Mode::Reverse { .. }) && run.weights[k] == 0.0 => Side::Continuous,
            None => Side::Undecided,
            Some(limit) if limit.value.is_nan() => Side::Outside,
            Some(limit) if agree(limit, Limit { value, noise: 0.0 }) => Side::Continuous,
            Some(limit)
                if self.still.shown.values.get(k).copied().flatten().is_some_and(|still| agree(limit, still)) =>
            {
                Side::Continuous
            }
            Some(_) => Side::Jumps,
        };
        let sides = self.usual.values.iter().enumerate().map(side);
        if self.owner(0).is_some() { sides.collect() } else { vec![sides.max().unwrap_or(Side::Continuous)] }
    }

    /// The one value that a slope is of.
    fn owner(&self, k: usize) -> Option<usize> {
        match self.mode {
            Mode::Forward => Some(k),
            Mode::Jacobian => Some(k / self.still.inputs),
            _ => None,
        }
    }

    fn seen(&self, k: usize, runs: &[Run; 2], values: &[Vec<Side>; 2]) -> Seen {
        let owner = self.owner(k).or((self.usual.values.len() == 1).then_some(0));
        if owner.is_some_and(|owner| !self.usual.values[owner].is_finite()) {
            return Seen::Jump { as_usual: true };
        }
        let side = |j: usize| {
            (
                *values[j].get(owner.unwrap_or(0)).unwrap_or(&values[j][0]),
                runs[j].shown.slopes.get(k).copied().flatten(),
            )
        };
        match [side(0), side(1)] {
            [(Side::Outside, _), (Side::Outside, _)] => Seen::Jump { as_usual: false },
            both @ ([(Side::Jumps, _), _] | [_, (Side::Jumps, _)]) => Seen::Jump {
                as_usual: both.iter().all(|(_, limit)| limit.is_some_and(|limit| self.is_usual(k, limit))),
            },
            [(Side::Continuous, Some(limit)), (Side::Outside, _)]
            | [(Side::Outside, _), (Side::Continuous, Some(limit))] => Seen::Limit { limit, sides: 1 },
            [(Side::Continuous, Some(limit)), (Side::Continuous, Some(other))] => match agree(limit, other) {
                true => Seen::Limit { limit, sides: 2 },
                false if self.is_between(k, limit, other) => Seen::Kink,
                // The kink may be another input's, and hide a slope that is not the usual one.
                false => Seen::Jump { as_usual: false },
            },
            _ => Seen::Undecided,
        }
    }
}
