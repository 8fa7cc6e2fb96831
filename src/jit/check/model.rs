//! Finds what no derivative can mend: a program that is differentiated rightly, but is not the model that was meant.

use std::time::{Duration, Instant};

use gradlift_runtime::check::{Path, Rounding};
use gradlift_runtime::math::random;
use gradlift_runtime::{Budget, Context};

use super::quotients::{Contradiction, contradict};
use super::{Build, instrumented};
use crate::error::Error;
use crate::jit::compiled::{Compiled, Root};
use crate::jit::finding::{Finding, FindingKind};
use crate::jit::runner::Runner;

/// More inputs than this move in as many groups.
const MOST_LINES: usize = 32;
const MOST_SUSPECTS: usize = 16;

/// Some inputs, each with its speed.
type Line = Vec<(usize, f64)>;

struct Inquiry<'a> {
    runner: &'a mut Runner,
    compiled: &'a Compiled,
    x: &'a [f64],
    /// How long a run beside `x` may take. The program may never end there.
    patience: Duration,
}

pub fn findings(runner: &mut Runner, compiled: &Compiled, x: &[f64], gradient: &[f64]) -> Result<Vec<Finding>, Error> {
    runner.objective(compiled, x, None)?;
    let start = Instant::now();
    runner.objective(compiled, x, None)?;
    let patience = Duration::from_secs(1) + 30 * start.elapsed();
    let (mut inquiry, mut found) = (Inquiry { runner, compiled, x, patience }, Vec::<Finding>::new());
    for first in 0..x.len().min(MOST_LINES) {
        let inputs: Vec<_> = (first..x.len()).step_by(MOST_LINES).collect();
        let speed = |k: usize| {
            if inputs.len() == 1 { 1.0 } else { (0.5 + random::uniform(2, k as i64) / 2.0) * x[k].abs().max(1.0) }
        };
        let line: Line = inputs.iter().map(|&k| (k, speed(k))).collect();
        let slope = line.iter().map(|&(k, speed)| gradient[k] * speed).sum();
        let size = if inputs.len() == 1 { x[first].abs() } else { 1.0 };
        let Some(contradiction) = inquiry.patiently(1, |this| contradict(slope, size, |step| this.value(&line, step)))
        else {
            continue;
        };
        let finding = match inquiry.cancellation(&line, contradiction)? {
            None => inquiry.branch(&line, contradiction)?,
            finding => finding,
        };
        found.extend(finding.filter(|new| !found.iter().any(|old| old.repeats(new))));
    }
    Ok(found)
}

impl Inquiry<'_> {
    /// Does work in a context whose calls time out.
    fn patiently<T>(&mut self, slowdown: u32, work: impl FnOnce(&mut Self) -> T) -> T {
        let (options, patience) = (&self.compiled.options, self.patience.saturating_mul(slowdown));
        let crate::Limits { stack_bytes, memory_bytes, timeout, .. } = options.limits;
        let timeout = Some(timeout.map_or(patience, |timeout| timeout.min(patience)));
        let timed = Context::new(Budget { stack_bytes, memory_bytes, timeout, threads: options.threads });
        let own = std::mem::replace(&mut self.runner.runtime, timed);
        let outcome = work(self);
        self.runner.runtime = own;
        outcome
    }

    fn point(&self, line: &Line, step: f64) -> Vec<f64> {
        let mut point = self.x.to_vec();
        line.iter().for_each(|&(k, speed)| point[k] += step * speed);
        point
    }

    /// NaN where the program fails, and everywhere once it has run out of time.
    fn value(&mut self, line: &Line, step: f64) -> f64 {
        if self.patience.is_zero() {
            return f64::NAN;
        }
        let (point, start) = (self.point(line, step), Instant::now());
        self.runner.objective(self.compiled, &point, None).unwrap_or_else(|_| {
            self.patience *= u32::from(start.elapsed() < self.patience);
            f64::NAN
        })
    }

    /// The cancellation without which rounding could not explain a contradiction, if it can with it.
    fn cancellation(&mut self, line: &Line, contradiction: Contradiction) -> Result<Option<Finding>, Error> {
        let build = instrumented(self.compiled, Root::First)?;
        let mut error = |forgiven| {
            let run = || self.runner.run_instrumented(self.compiled, &build.code, self.x);
            let (outcome, Rounding { errors, cancellations }) = Rounding::record(&build.probes, forgiven, run);
            outcome.map(|()| (line.iter().map(|&(k, speed)| errors[1 + k] * speed).sum::<f64>(), cancellations))
        };
        let (total, suspects) = error(None)?;
        if total < (contradiction.quotient - contradiction.slope).abs() / 30.0 {
            return Ok(None);
        }
        let mut culprit = None;
        for &(probe, operands) in suspects.iter().take(MOST_SUSPECTS) {
            let left = error(Some(build.probes[probe].place))?.0;
            if culprit.is_none_or(|(least, _, _)| left < least / 2.0) {
                culprit = Some((left, probe, operands));
            }
        }
        let finding =
            |(_, probe, operands)| self.finding(FindingKind::Cancellation, (build, probe), operands, 1, contradiction);
        Ok(culprit.map(finding))
    }

    /// The comparison that comes out otherwise where the quotients were taken.
    fn branch(&mut self, line: &Line, contradiction: Contradiction) -> Result<Option<Finding>, Error> {
        /// Of the instrumented build.
        const SLOWDOWN: u32 = 100;
        let build = instrumented(self.compiled, Root::Value)?;
        let [here, above, below] = [0.0, contradiction.width, -contradiction.width].map(|step| {
            let point = self.point(line, step);
            self.patiently(SLOWDOWN, |this| {
                Path::record(&build.probes, || this.runner.run_instrumented(this.compiled, &build.code, &point)).1
            })
        });
        // On one path the quotients differ from the slope only by design, through a rule or `stop_gradient`.
        let partings = [&above, &below].map(|path| here.parts_from(path));
        let Some((_, probe)) = partings.into_iter().flatten().min() else { return Ok(None) };
        let place = build.probes[probe].place as usize;
        let visits = here.visits[place];
        let kind = match [&above, &below].map(|path| path.visits[place]) {
            more if more.iter().all(|&more| more > visits) => FindingKind::Unconverged,
            _ if partings[0] == partings[1] => FindingKind::FlatBand,
            _ => FindingKind::Event,
        };
        Ok(Some(self.finding(kind, (build, probe), here.operands[place], visits, contradiction)))
    }

    fn finding(
        &self,
        kind: FindingKind,
        at: (&Build, usize),
        operands: [f64; 2],
        count: u64,
        found: Contradiction,
    ) -> Finding {
        Finding::of_model(self.compiled, kind, at.0.sites[at.1].0, operands, count, [found.slope, found.quotient])
    }
}
