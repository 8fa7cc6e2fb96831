//! Limited-memory BFGS in a box. Steps are projected onto it, and a point with no finite value counts as too far.

use std::collections::VecDeque;

use super::{add_multiple, dot};
use crate::Error;

const MEMORY: usize = 20;
const MOST_TRIALS: usize = 60;
/// Wolfe's conditions: the least share of the promised decrease, and the most of the slope that may remain.
const DECREASE: f64 = 1e-4;
const CURVATURE: f64 = 0.9;
/// The share of a value that may be rounding.
const NOISE: f64 = 1e-14;

#[derive(Clone)]
pub struct Point {
    pub u: Vec<f64>,
    pub value: f64,
    pub gradient: Vec<f64>,
}

/// Gives nothing where the function or its gradient is not finite.
pub trait Objective: FnMut(Vec<f64>) -> Result<Option<Point>, Error> {}
impl<F: FnMut(Vec<f64>) -> Result<Option<Point>, Error>> Objective for F {}

pub struct Lbfgs<'a> {
    faces: &'a [(f64, f64)],
    pub at: Point,
    /// The latest steps, each with the change of the gradient along it.
    history: VecDeque<(Vec<f64>, Vec<f64>)>,
    /// A guess at the diagonal of the inverse Hessian, which makes up for parameters of unlike scales.
    diagonal: Vec<f64>,
}

impl<'a> Lbfgs<'a> {
    pub fn new(faces: &'a [(f64, f64)], at: Point) -> Self {
        let mut this = Self { faces, at, history: VecDeque::new(), diagonal: Vec::new() };
        this.forget();
        this
    }

    /// Starts again from a step that changes no coordinate by more than its size, or by more than 1 if it is 0.
    pub fn forget(&mut self) {
        let sizes = self.at.u.iter().map(|&u| if u == 0.0 { 1.0 } else { u.abs().clamp(1e-3, 1e100) });
        let steepest =
            sizes.clone().zip(self.free_gradient()).fold(0.0, |most, (size, slope)| (size * slope).abs().max(most));
        self.diagonal = sizes.map(|size| size * size / steepest.max(1e-100)).collect();
        self.history.clear();
    }

    /// Whether each coordinate is pressed against a face.
    fn held(&self) -> impl Iterator<Item = bool> {
        let all = self.at.u.iter().zip(&self.at.gradient).zip(self.faces);
        all.map(|((&u, &slope), &(low, high))| (u <= low && slope > 0.0) || (u >= high && slope < 0.0))
    }

    /// The gradient, with zeros for the coordinates that are held.
    pub fn free_gradient(&self) -> Vec<f64> {
        self.held().zip(&self.at.gradient).map(|(held, &slope)| if held { 0.0 } else { slope }).collect()
    }

    /// The two-loop recursion, in the coordinates that are not held.
    fn direction(&self) -> Vec<f64> {
        let held: Vec<usize> = self.held().enumerate().filter_map(|(index, held)| held.then_some(index)).collect();
        let add = |direction: &mut [f64], factor: f64, terms: &[f64]| {
            add_multiple(direction, factor, terms);
            held.iter().for_each(|&index| direction[index] = 0.0);
        };
        let (mut direction, mut used) = (self.free_gradient(), Vec::with_capacity(MEMORY));
        for (step, change) in self.history.iter().rev() {
            let whole = dot(step, change);
            let curvature = whole - held.iter().map(|&index| step[index] * change[index]).sum::<f64>();
            if curvature > 1e-8 * whole {
                let weight = dot(step, &direction) / curvature;
                add(&mut direction, -weight, change);
                used.push((step, change, curvature, weight));
            }
        }
        direction.iter_mut().zip(&self.diagonal).for_each(|(part, scale)| *part *= scale);
        for (step, change, curvature, weight) in used.into_iter().rev() {
            let factor = weight - dot(change, &direction) / curvature;
            add(&mut direction, factor, step);
        }
        direction.iter().map(|part| -part).collect()
    }

    /// Moves to a point that is lower, as far as rounding can tell. Says whether it found one.
    pub fn step(&mut self, objective: &mut impl Objective) -> Result<bool, Error> {
        let Some((next, length)) = self.search(&self.direction(), objective)? else { return Ok(false) };
        let (step, change) = (difference(&next.u, &self.at.u), difference(&next.gradient, &self.at.gradient));
        self.at = next;
        if !self.learn(step, change) {
            // With no curvature to go by, the next search starts at the length of this one.
            self.diagonal.iter_mut().for_each(|scale| *scale = (*scale * length).clamp(1e-300, 1e300));
        }
        Ok(true)
    }

    /// Brackets a length that meets Wolfe's conditions along the projected path, or else the best that meets the first.
    fn search(&self, direction: &[f64], objective: &mut impl Objective) -> Result<Option<(Point, f64)>, Error> {
        let (at, mut found) = (&self.at, None::<Point>);
        let (mut short, mut long, mut length) = (0.0, f64::INFINITY, 1.0);
        for _ in 0..MOST_TRIALS {
            let moved = at.u.iter().zip(direction).zip(self.faces);
            let u: Vec<f64> = moved.map(|((u, part), &(low, high))| (u + length * part).clamp(low, high)).collect();
            if u == found.as_ref().unwrap_or(at).u && (long.is_finite() || found.is_some()) {
                break;
            }
            let step = difference(&u, &at.u);
            let promised = dot(&at.gradient, &step);
            let mut share = 0.5;
            match if promised < 0.0 { objective(u)? } else { None } {
                Some(trial) => {
                    let (rise, slope) = (trial.value - at.value, dot(&trial.gradient, &step));
                    // Where values differ only by rounding, the slopes still tell whether the step overshot.
                    if rise <= DECREASE * promised || (rise <= NOISE * at.value.abs() && slope <= -CURVATURE * promised)
                    {
                        (found, short) = (Some(trial), length);
                        if slope >= CURVATURE * promised {
                            break;
                        }
                    } else {
                        (long, share) = (length, (-0.5 * promised / (rise - promised)).clamp(0.1, 0.5));
                    }
                }
                None if long.is_infinite() && step.iter().all(|&part| part == 0.0) => short = length,
                None => (long, share) = (length, if short > 0.0 { 0.5 } else { 0.2 }),
            }
            length = if long.is_finite() { short + share * (long - short) } else { 4.0 * length };
        }
        Ok(found.map(|found| (found, short)))
    }

    /// Remembers a step, and updates the diagonal as Gilbert and Lemaréchal do. Says whether it showed any curvature.
    fn learn(&mut self, step: Vec<f64>, mut change: Vec<f64>) -> bool {
        // A coordinate that stayed on its face says nothing of the curvature within the face.
        self.held()
            .zip(&step)
            .zip(&mut change)
            .filter(|((held, step), _)| *held && **step == 0.0)
            .for_each(|(_, it)| *it = 0.0);
        let curvature = dot(&step, &change);
        let scaled: f64 = change.iter().zip(&self.diagonal).map(|(change, scale)| change * change * scale).sum();
        let length: f64 = step.iter().zip(&self.diagonal).map(|(step, scale)| step * step / scale).sum();
        if !(curvature > f64::EPSILON * scaled.sqrt() * length.sqrt() && (curvature / scaled).is_normal()) {
            return false;
        }
        for ((scale, step), change) in self.diagonal.iter_mut().zip(&step).zip(&change) {
            let unexplored = (1.0 - step * step / *scale / length).max(0.0);
            let updated = curvature / (scaled / *scale * unexplored + change * change);
            *scale = if updated.is_normal() { updated } else { *scale };
        }
        if self.history.len() == MEMORY {
            self.history.pop_front();
        }
        self.history.push_back((step, change));
        true
    }
}

fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}
