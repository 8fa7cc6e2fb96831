//! Finds the least squares with the `levenberg-marquardt` crate. Around it go bounds, points that fail, a test of
//! convergence, and further attempts.

use std::cell::RefCell;

use gradlift_runtime::math::random::uniform;
use levenberg_marquardt::{LeastSquaresProblem, LevenbergMarquardt};
use nalgebra::storage::Owned;
use nalgebra::{DMatrix, DVector, Dyn};

use super::linear::{Analysis, Linear};
use super::residuals::Residuals;
use crate::drivers::space::Space;
use crate::drivers::{Monitor, rejects_point};
use crate::{Error, ErrorKind};

/// Other starts are tried only until the calls have computed this many slopes.
const SLOPES_FOR_OTHER_STARTS: u64 = 100_000_000;
const OTHER_STARTS: i64 = 40;

pub struct Search<'s, 'a> {
    pub residuals: &'s mut Residuals<'a>,
    pub faces: Vec<(f64, f64)>,
    /// For each attempt.
    pub most_calls: u64,
    pub monitor: &'s Monitor,
}

/// Where an attempt ended.
pub struct Found {
    pub at: Linear,
    pub analysis: Analysis,
    pub converged: bool,
}

impl Found {
    fn new(at: Linear, faces: &[(f64, f64)], rows: usize) -> Self {
        let analysis = at.analyse(&at.free(faces));
        // The next step is a tiny part of a standard error, or else the residuals are all rounding.
        let noise = at.norm / (rows as f64).sqrt();
        let converged = analysis.gain <= 1e-3 * noise || at.norm.max(analysis.gain * 1e3) <= 1e-9 * analysis.size;
        Self { at, analysis, converged }
    }

    /// Whether no other attempt is called for. A simplex has a coordinate to spare.
    fn is_sound(&self, spare: usize) -> bool {
        self.converged && self.analysis.null.len() <= spare
    }

    fn beats(&self, other: &Self) -> bool {
        let is_level =
            self.at.norm <= other.at.norm * (1.0 + 1e-9) + 1e-14 * other.analysis.size.min(self.analysis.size);
        let merit = |it: &Self| (it.converged, it.analysis.axes.len());
        let is_lower =
            self.at.norm < other.at.norm * (1.0 - 1e-6) - 1e-14 * other.analysis.size.min(self.analysis.size);
        is_lower || (is_level && merit(self) > merit(other))
    }
}

impl Search<'_, '_> {
    /// Starts with bold steps. If that ends on a plateau or nowhere, it starts again with cautious ones, and then from
    /// other values for the parameters that were given none.
    pub fn run(&mut self) -> Result<Found, Error> {
        let solver = LevenbergMarquardt::new().with_ftol(1e-14).with_gtol(1e-12).with_patience(1 << 30);
        let cautious = [solver.with_stepbound(1.0), solver.with_stepbound(0.1).with_scale_diag(false)];
        let has_choice = self.residuals.space.given.contains(&None);
        let others = (1..=OTHER_STARTS).filter(|_| has_choice).map(|seed| (seed, cautious[0]));
        let (mut best, mut first_fault, spare) = (None::<Found>, None, self.residuals.space.spare_coordinates());
        for (seed, solver) in [solver].into_iter().chain(cautious).map(|solver| (0, solver)).chain(others) {
            let slopes = self.residuals.calls * (self.residuals.observed.len() * self.faces.len()) as u64;
            let is_settled = seed <= 1 && best.as_ref().is_some_and(|best| best.is_sound(spare));
            if is_settled
                || (best.is_some() && (self.monitor.is_stopped() || (seed > 0 && slopes > SLOPES_FOR_OTHER_STARTS)))
            {
                break;
            }
            match self.residuals.linearize(start(&self.residuals.space, seed)?) {
                Ok(start) => {
                    let found = self.attempt(
                        start,
                        solver,
                        if seed == 0 { self.most_calls } else { self.most_calls.min(200) },
                    )?;
                    best = Some(best.filter(|best| !found.beats(best)).unwrap_or(found));
                }
                Err(error) if rejects_point(&error) || error.kind() == ErrorKind::Input => {
                    _ = first_fault.get_or_insert(error)
                }
                Err(error) if error.kind() == ErrorKind::Cancelled && best.is_some() => break,
                Err(error) => return Err(error),
            }
        }
        best.ok_or_else(|| first_fault.expect("each attempt gave one or the other"))
    }

    fn attempt(&mut self, mut at: Linear, solver: LevenbergMarquardt<f64>, most_calls: u64) -> Result<Found, Error> {
        let last_call = self.residuals.calls.saturating_add(most_calls);
        // The solver knows no bounds, so it moves the free coordinates, and starts again whenever those change.
        loop {
            let free = at.free(&self.faces);
            let (u, before) = (DVector::from_iterator(free.len(), free.iter().map(|&k| at.u[k])), at.norm);
            let state = State {
                latest: Some(at.clone()),
                norm: at.norm,
                accepted: at.norm,
                best: at,
                fault: None,
                left_face: false,
            };
            let (run, _) = solver.minimize(Run { search: self, free, u, last_call, state: RefCell::new(state) });
            let (state, free) = (run.state.into_inner(), run.free);
            at = state.best;
            match state.fault {
                Some(error) if error.kind() != ErrorKind::Cancelled => return Err(error),
                _ if self.is_over(last_call) || at.norm >= before => break,
                _ if !state.left_face && at.free(&self.faces) == free => break,
                _ => {}
            }
        }
        let mut found = Found::new(at, &self.faces, self.residuals.observed.len());
        // The sum of squares is flat at its minimum, so it stops telling points apart while the slopes still do.
        while found.analysis.gain > 1e-11 * found.at.norm && !self.is_over(last_call) {
            let stepped = found.at.u.iter().zip(&found.analysis.step).zip(&self.faces);
            let u = stepped.map(|((u, step), &(low, high))| (u + step).clamp(low, high)).collect();
            let next = match self.residuals.below(u, found.at.norm * (1.0 + 1e-9) + 1e-15 * found.analysis.size) {
                Err(error) if error.kind() == ErrorKind::Cancelled => None,
                next => next?.1.map(|next| Found::new(next, &self.faces, self.residuals.observed.len())),
            };
            match next.filter(|next| next.analysis.gain < 0.9 * found.analysis.gain) {
                Some(next) => found = next,
                None => break,
            }
        }
        Ok(found)
    }

    fn is_over(&self, last_call: u64) -> bool {
        self.monitor.is_stopped() || self.residuals.calls >= last_call
    }
}

/// With seed 0, a parameter that has no start value is 1. With any other, it is of any size from 0.001 to 1000.
fn start(space: &Space, seed: i64) -> Result<Vec<f64>, Error> {
    let (mut sizes, mut shares) = (0.., 0..);
    let size = || {
        let draw = uniform(seed, sizes.next()?);
        Some(if seed == 0 { 1.0 } else { 10_f64.powf(6.0 * (5.0 * draw).fract() - 3.0).copysign(draw - 0.2) })
    };
    let share = || shares.next().filter(|_| seed > 0).map_or(0.0, |index| 4.0 * uniform(-seed, index) - 2.0);
    Ok(space.start(size, share)?)
}

/// How many results the entry has at the first start where it runs.
pub fn count_rows(space: &Space, mut evaluate: impl FnMut(&[f64]) -> Result<Vec<f64>, Error>) -> Result<usize, Error> {
    let mut first_fault = None;
    for seed in 0..=if space.given.contains(&None) { OTHER_STARTS } else { 0 } {
        match evaluate(&space.reals(&start(space, seed)?)) {
            Err(error) if rejects_point(&error) => _ = first_fault.get_or_insert(error),
            results => return results.map(|results| results.len()),
        }
    }
    Err(first_fault.expect("there was a try"))
}

/// One run of the solver. It sees residuals that are rotated into the first, and so has little work however many they are.
struct Run<'r, 's, 'a> {
    search: &'r mut Search<'s, 'a>,
    free: Vec<usize>,
    /// The solver's point, which may lie outside the box.
    u: DVector<f64>,
    last_call: u64,
    state: RefCell<State>,
}

struct State {
    /// At the solver's point, and the linear model there if the solver may accept it.
    norm: f64,
    latest: Option<Linear>,
    /// The norm at the last point that it accepted.
    accepted: f64,
    best: Linear,
    fault: Option<Error>,
    /// Whether the run ended because the free coordinates may have changed.
    left_face: bool,
}

impl LeastSquaresProblem<f64, Dyn, Dyn> for Run<'_, '_, '_> {
    type ResidualStorage = Owned<f64, Dyn>;
    type JacobianStorage = Owned<f64, Dyn, Dyn>;
    type ParameterStorage = Owned<f64, Dyn>;

    fn set_params(&mut self, free: &DVector<f64>) {
        let (state, faces) = (self.state.get_mut(), &self.search.faces);
        let mut u = state.best.u.clone();
        self.free.iter().zip(free).for_each(|(&k, free)| u[k] = free.clamp(faces[k].0, faces[k].1));
        self.u.clone_from(free);
        if u == state.best.u {
            (state.norm, state.latest) = (state.best.norm, Some(state.best.clone()));
            return;
        }
        match self.search.residuals.below(u, state.accepted) {
            Ok(trial) => (state.norm, state.latest) = trial,
            Err(error) => state.fault = Some(error),
        }
        if let Some(latest) = state.latest.as_ref().filter(|latest| latest.norm < state.best.norm) {
            state.best = latest.clone();
            self.search.monitor.reach(latest.norm * latest.norm);
        }
    }

    fn params(&self) -> DVector<f64> {
        self.u.clone()
    }

    fn residuals(&self) -> Option<DVector<f64>> {
        let state = self.state.borrow();
        let mut residuals = DVector::zeros(state.best.jacobian.nrows());
        // The solver steps back from a point that is far worse, but gives up at one that is not finite.
        residuals[0] = state.norm.min(100.0 * state.accepted);
        (state.fault.is_none() && !self.search.is_over(self.last_call)).then_some(residuals)
    }

    fn jacobian(&self) -> Option<DMatrix<f64>> {
        let mut state = self.state.borrow_mut();
        let at = state.latest.take()?;
        state.accepted = at.norm;
        state.left_face =
            at.free(&self.search.faces) != self.free || self.free.iter().zip(&self.u).any(|(&k, &u)| at.u[k] != u);
        (!state.left_face).then(|| at.jacobian.select_columns(&self.free))
    }
}
