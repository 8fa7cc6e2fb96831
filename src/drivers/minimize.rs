//! The least value of a function.

use std::fmt;

use gradlift_runtime::math::random::uniform;
use serde::{Serialize, Serializer};

use super::lbfgs::{Lbfgs, Objective, Point};
use super::report::{self, Keyed, significant};
use super::sets::Chart;
use super::{Density, Inputs, Model, Monitor, Variable, rejects_point};
use crate::{Error, ErrorKind};

#[derive(Clone, Debug)]
pub struct MinimizeSettings {
    pub max_iterations: u64,
    /// Chooses the start of each parameter that is given none.
    pub seed: u64,
}

impl Default for MinimizeSettings {
    fn default() -> Self {
        Self { max_iterations: 100_000, seed: 1 }
    }
}

/// What [`minimize`] found. It displays as a table, and serializes as the command's JSON.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Minimum {
    pub names: Vec<String>,
    pub variables: Vec<Variable>,
    /// For each name.
    pub values: Vec<f64>,
    pub on_bound: Vec<bool>,
    /// The entry's result there.
    pub value: f64,
    pub iterations: u64,
    pub converged: bool,
    pub interrupted: bool,
    pub warnings: Vec<String>,
    arguments: String,
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    /// No step gains any more.
    Stalled,
    Unbounded,
    OutOfIterations,
    Interrupted,
}

/// Finds a local minimum of the entry, within the sets that its attributes name.
pub fn minimize(
    model: &Model,
    inputs: &Inputs,
    settings: &MinimizeSettings,
    monitor: &Monitor,
) -> Result<Minimum, Error> {
    let mut density = Density::in_chart(model, inputs, Chart::Boxed)?;
    monitor.watch(&density.context);
    let (shared, mut draws) = (density.shared.clone(), 0..);
    let mut draw = || draws.next().map_or(0.0, |index| 2.0 * uniform(settings.seed as i64, index) - 1.0);
    let (start, faces) = (density.find_start(&mut draw)?, shared.space.faces());
    let mut gradient = vec![0.0; start.len()];
    let first = Point { value: density.call(&start, &mut gradient)?, u: start, gradient };

    let mut objective = |u: Vec<f64>| {
        let mut gradient = vec![0.0; u.len()];
        match density.call(&u, &mut gradient) {
            Ok(value) if value.is_finite() && gradient.iter().all(|slope| !slope.is_nan()) => {
                // An infinite slope, as of a root at 0, can still hold a coordinate on its face.
                gradient.iter_mut().for_each(|slope| *slope = slope.clamp(-1e150, 1e150));
                Ok(Some(Point { u, value, gradient }))
            }
            Err(error) if !rejects_point(&error) => Err(error),
            _ => Ok(None),
        }
    };
    let mut search = Search { iterations: 0, most: settings.max_iterations, monitor };
    let mut solver = Lbfgs::new(&faces, first.clone());
    let mut end = search.descend(&mut solver, &mut objective)?;

    // A coordinate whose slope was zero all the way may sit on a ridge, as by symmetry.
    let is_idle = |index: usize| solver.at.u[index] == first.u[index] && solver.at.gradient[index] == 0.0;
    if end == End::Stalled && (0..faces.len()).any(is_idle) {
        let nudge = |(index, (&u, &(low, high))): (usize, (&f64, &(f64, f64)))| {
            let step = f64::from(is_idle(index)) * 1e-3 * u.abs().max(1.0) * draw();
            (if (low..=high).contains(&(u + step)) { u + step } else { u - step }).clamp(low, high)
        };
        let nudged = solver.at.u.iter().zip(&faces).enumerate().map(nudge).collect();
        if let Some(nudged) = objective(nudged).ok().flatten() {
            let mut other = Lbfgs::new(&faces, nudged);
            let other_end = search.descend(&mut other, &mut objective)?;
            if other.at.value < solver.at.value {
                (solver, end) = (other, other_end);
            }
        }
    }

    let reason = match end {
        End::Stalled if is_stationary(&solver, &first) => None,
        End::Stalled => Some(
            "no step lowers the value, but the gradient is not zero. This may be a kink, or the edge \
                              of where the function is defined, which `#[lower]` and `#[upper]` can state"
                .into(),
        ),
        End::Unbounded => Some("the value falls without bound".into()),
        End::OutOfIterations => Some(format!("it was still falling after {} iterations", search.iterations)),
        End::Interrupted => Some("it was interrupted".into()),
    };
    let (space, mut warnings) = (&shared.space, shared.arguments.remarks.clone());
    warnings.extend(reason.iter().map(|reason: &String| format!("the search has not converged: {reason}")));
    let values = space.reals(&solver.at.u);
    Ok(Minimum {
        names: space.names.clone(),
        variables: space.variables.clone(),
        on_bound: space.on_bounds(&values),
        arguments: space.arguments(&density.context, &values)?,
        values,
        value: solver.at.value,
        iterations: search.iterations,
        converged: reason.is_none(),
        interrupted: end == End::Interrupted,
        warnings,
    })
}

struct Search<'a> {
    iterations: u64,
    most: u64,
    monitor: &'a Monitor,
}

impl Search<'_> {
    /// Steps until the value stands still, and does so again with nothing remembered. No tolerance enters, so the scale
    /// of the value does not matter.
    fn descend(&mut self, solver: &mut Lbfgs, objective: &mut impl Objective) -> Result<End, Error> {
        const PATIENCE: u32 = 8;
        let has_fallen = |from: f64, to: f64, share: f64| from - to > share * to.abs().max(1e-200);
        let (mut at_restart, mut idle_steps) = (f64::INFINITY, 0);
        loop {
            if self.monitor.is_stopped() {
                return Ok(End::Interrupted);
            } else if solver.at.value < -1e150 || solver.at.u.iter().any(|u| u.abs() > 1e150) {
                return Ok(End::Unbounded);
            } else if self.iterations >= self.most {
                return Ok(End::OutOfIterations);
            }
            let before = solver.at.value;
            let moved = match solver.step(objective) {
                Err(error) if error.kind() == ErrorKind::Cancelled => return Ok(End::Interrupted),
                moved => moved?,
            };
            self.iterations += u64::from(moved);
            self.monitor.reach(solver.at.value);
            idle_steps = if has_fallen(before, solver.at.value, 1e-15) { 0 } else { idle_steps + 1 };
            if !moved || idle_steps == PATIENCE {
                if !has_fallen(at_restart, solver.at.value, 1e-13) {
                    return Ok(End::Stalled);
                }
                (at_restart, idle_steps) = (solver.at.value, 0);
                solver.forget();
            }
        }
    }
}

/// Whether each slope is small beside the value, or beside the steepest at the start.
fn is_stationary(solver: &Lbfgs, first: &Point) -> bool {
    let steepest = first.gradient.iter().fold(0.0, |most, slope| slope.abs().max(most));
    let is_flat = |(slope, u): (&f64, &f64)| {
        slope.abs() * u.abs().max(1.0) <= 1e-5 * solver.at.value.abs().max(1e-3) || slope.abs() <= 1e-9 * steepest
    };
    solver.free_gradient().iter().zip(&solver.at.u).all(is_flat)
}

impl Minimum {
    /// The parameters in their own structure, as a JSON object that can be the input of another run.
    pub fn arguments(&self) -> &str {
        &self.arguments
    }
}

impl fmt::Display for Minimum {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let row = |at: usize| {
            let remark = if self.on_bound[at] { "on its bound" } else { "" };
            vec![self.names[at].clone(), significant(self.values[at], 8), remark.into()]
        };
        let rows = [vec!["parameter".into(), "value".into()]].into_iter().chain((0..self.names.len()).map(row));
        report::table(formatter, &Vec::from_iter(rows))?;
        let verdict = if self.converged { "minimum" } else { "not converged: value" };
        write!(formatter, "\n{verdict} {}", significant(self.value, 10))
    }
}

impl Serialize for Minimum {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Entry {
            value: f64,
            on_bound: bool,
        }
        #[derive(Serialize)]
        struct Object<'a, P> {
            parameters: P,
            value: f64,
            iterations: u64,
            converged: bool,
            interrupted: bool,
            warnings: &'a [String],
        }
        let parameters = Keyed(&self.names, |at: usize| Entry { value: self.values[at], on_bound: self.on_bound[at] });
        let Self { value, iterations, converged, interrupted, ref warnings, .. } = *self;
        Object { parameters, value, iterations, converged, interrupted, warnings }.serialize(serializer)
    }
}
