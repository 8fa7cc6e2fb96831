//! What a fit gives: values, errors and a verdict, as a table and as JSON.

use std::fmt;

use nalgebra::DVector;
use serde::{Serialize, Serializer};

use super::FitSettings;
use super::residuals::Residuals;
use super::search::Found;
use crate::drivers::plot::{self, Scatter};
use crate::drivers::report::{self, Keyed, significant};
use crate::drivers::{Variable, dot};
use crate::{Error, ErrorKind};

/// What [`fit`](super::fit) found. It displays as a table, and serializes as the command's JSON.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fit {
    pub names: Vec<String>,
    pub variables: Vec<Variable>,
    /// For each name.
    pub values: Vec<f64>,
    /// Standard errors. One is infinite if its parameter is not determined, and NaN if that lies on a bound.
    pub errors: Vec<f64>,
    pub on_bound: Vec<bool>,
    /// A row for each name. It is NaN beside a parameter that has no finite error.
    pub covariance: Vec<Vec<f64>>,
    /// Observed less fitted, or what the program gives, and in either case over sigma.
    pub residuals: Vec<f64>,
    /// The sum of their squares, which with uncertainties is χ².
    pub rss: f64,
    /// The share of the weighted variance of a formula's left side that the fit explains.
    pub r_squared: Option<f64>,
    pub points: usize,
    /// The points, less the parameters that they determine.
    pub degrees_of_freedom: usize,
    /// The trial points of all attempts.
    pub iterations: u64,
    pub converged: bool,
    pub interrupted: bool,
    pub warnings: Vec<String>,
    arguments: String,
    is_weighted: bool,
    is_absolute: bool,
    /// Vectors whose outer products sum to the covariance.
    pub(super) axes: Vec<Vec<f64>>,
    pub(super) scatter: Scatter,
}

impl Fit {
    pub(super) fn new(
        Found { at, analysis, converged }: Found,
        problem: &mut Residuals,
        settings: &FitSettings,
        interrupted: bool,
        mut warnings: Vec<String>,
    ) -> Result<Self, Error> {
        let (iterations, points, rss) = (problem.calls, problem.observed.len(), at.norm * at.norm);
        // A stop that found no call running cancels the next one.
        let residuals = match problem.norm(&at.u).or_else(|_| problem.norm(&at.u)) {
            Err(error) if error.kind() == ErrorKind::Cancelled => Vec::new(),
            outcome => outcome.map(|_| std::mem::take(&mut problem.latest))?,
        };
        let space = &problem.space;
        let (values, degrees_of_freedom) = (space.reals(&at.u), points.saturating_sub(analysis.axes.len()));
        let scale = match degrees_of_freedom {
            _ if settings.absolute_sigma => 1.0,
            0 => f64::NAN,
            freedom => (rss / freedom as f64).sqrt(),
        };

        // How each real follows the coordinates.
        let (count, on_bound) = (values.len(), space.on_bounds(&values));
        let follow = |real: usize| {
            let mut slopes = vec![0.0; at.u.len()];
            space.pull_back((&at.u, &values), &Vec::from_iter((0..count).map(|it| f64::from(it == real))), &mut slopes);
            slopes
        };
        let slopes: Vec<Vec<f64>> = (0..count).map(follow).collect();
        let moves = |slopes: &[f64], null: &DVector<f64>| {
            let gross: f64 = slopes.iter().zip(null).map(|(slope, part)| (slope * part).abs()).sum();
            dot(slopes, null.as_slice()).abs() > 1e-6 * gross
        };
        let is_loose = Vec::from_iter(slopes.iter().map(|slopes| analysis.null.iter().any(|null| moves(slopes, null))));
        let in_reals = |axis: &DVector<f64>| slopes.iter().map(|slopes| scale * dot(slopes, axis.as_slice())).collect();
        let axes: Vec<Vec<f64>> = analysis.axes.iter().map(in_reals).collect();
        let entry = |i: usize, j: usize| match is_loose[i] || is_loose[j] || on_bound[i] || on_bound[j] {
            true => f64::NAN,
            false => axes.iter().fold(0.0, |total, axis| total + axis[i] * axis[j]),
        };
        let covariance = Vec::from_iter((0..count).map(|i| Vec::from_iter((0..count).map(|j| entry(i, j)))));
        let errors =
            Vec::from_iter((0..count).map(|i| if is_loose[i] { f64::INFINITY } else { covariance[i][i].sqrt() }));

        let mut fit = Self {
            names: space.names.clone(),
            variables: space.variables.clone(),
            arguments: problem.model.arguments(space, &values)?,
            values,
            errors,
            on_bound,
            covariance,
            residuals,
            rss,
            r_squared: None,
            points,
            degrees_of_freedom,
            iterations,
            converged,
            interrupted,
            warnings: Vec::new(),
            is_weighted: problem.weights.is_some(),
            is_absolute: settings.absolute_sigma,
            axes,
            scatter: Scatter::default(),
        };
        warnings.extend(fit.doubts());
        fit.warnings = warnings;
        Ok(fit)
    }

    fn doubts(&self) -> impl Iterator<Item = String> {
        let named = |keep: &dyn Fn(usize) -> bool| {
            report::listed(self.names.iter().enumerate().filter(|(at, _)| keep(*at)).map(|(_, name)| name))
        };
        let is_vague = |i: usize| {
            let is_tied = (0..self.names.len()).any(|j| j != i && self.correlation(i, j).abs() > 0.9999);
            is_tied && self.errors[i] > 3.0 * self.values[i].abs() && self.errors[i] > 1e-9
        };
        let advice = if self.interrupted { "it was interrupted" } else { "try other start values, or bounds" };
        [
            (!self.converged).then(|| format!("the fit has not converged: {advice}")),
            named(&|i| self.errors[i].is_infinite())
                .map(|names| format!("not determined by the data: {names}. Other values fit as well")),
            named(&is_vague)
                .map(|names| format!("almost not determined by the data: {names}. Other values fit nearly as well")),
            (self.degrees_of_freedom == 0 && !self.is_absolute)
                .then(|| "no points are left to estimate the errors from".into()),
        ]
        .into_iter()
        .flatten()
    }

    /// For a formula, whose residuals are conventionally observed less fitted.
    pub(super) fn explain_variance(&mut self, problem: &Residuals) {
        self.residuals.iter_mut().for_each(|residual| *residual = -*residual);
        let weight = |row: usize| problem.weights.as_ref().map_or(1.0, |weights| weights[row].powi(2));
        let weighted = || problem.observed.iter().enumerate().map(|(row, y)| (weight(row), y));
        let (mass, moment) =
            weighted().fold((0.0, 0.0), |(mass, moment), (weight, y)| (mass + weight, moment + weight * y));
        let spread: f64 = weighted().map(|(weight, y)| weight * (y - moment / mass).powi(2)).sum();
        self.r_squared = Some(1.0 - self.rss / spread).filter(|share| share.is_finite());
    }

    /// Of the errors' scale, which is known exactly if the uncertainties are.
    pub(super) fn band_freedom(&self) -> f64 {
        if self.is_absolute { f64::INFINITY } else { self.degrees_of_freedom as f64 }
    }

    /// Between the parameters at these places in `names`.
    pub fn correlation(&self, i: usize, j: usize) -> f64 {
        let spread = if i == j { self.covariance[i][i] } else { self.errors[i] * self.errors[j] };
        (self.covariance[i][j] / spread).clamp(-1.0, 1.0)
    }

    /// The parameters in their own structure, as a JSON object that can be the input of another run.
    pub fn arguments(&self) -> &str {
        &self.arguments
    }

    /// An SVG picture of the data, the curve with its 95% confidence band, and the residuals.
    pub fn plot(&self) -> Result<String, Error> {
        plot::draw_fit(&self.scatter)
    }
}

impl fmt::Display for Fit {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        const MOST_CORRELATED: usize = 10;
        let count = self.names.len();
        let correlated = if count <= MOST_CORRELATED { count - 1 } else { 0 };
        let mut header = vec!["parameter".into(), "value".into(), "error".into()];
        header.extend(self.names[..correlated].iter().map(|name| format!("corr {name}")));
        let row = |i: usize| {
            let error = match self.errors[i] {
                _ if self.on_bound[i] => "on its bound".into(),
                f64::INFINITY => "not determined".into(),
                error if error.is_nan() => "unknown".into(),
                error => significant(error, 5),
            };
            let correlations = (0..i.min(correlated)).map(|j| Some(self.correlation(i, j)).filter(|it| it.is_finite()));
            let correlations = correlations.map(|it| it.map_or(String::new(), |it| format!("{it:.3}")));
            [self.names[i].clone(), significant(self.values[i], 8), error].into_iter().chain(correlations).collect()
        };
        report::table(formatter, &Vec::from_iter([header].into_iter().chain((0..count).map(row))))?;

        let (verdict, sum) = (if self.converged { "" } else { "not converged: " }, significant(self.rss, 7));
        let title = if self.is_weighted { "χ²" } else { "residual sum of squares" };
        write!(formatter, "\n{verdict}{title} {sum} on {} degrees of freedom", self.degrees_of_freedom)?;
        self.r_squared.iter().try_for_each(|share| write!(formatter, ", R² {share:.6}"))
    }
}

impl Serialize for Fit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Entry {
            value: f64,
            error: f64,
            determined: bool,
            on_bound: bool,
        }
        #[derive(Serialize)]
        struct Object<'a, P, C> {
            parameters: P,
            rss: f64,
            r_squared: Option<f64>,
            points: usize,
            degrees_of_freedom: usize,
            correlations: C,
            iterations: u64,
            converged: bool,
            interrupted: bool,
            warnings: &'a [String],
        }
        let parameters = Keyed(&self.names, |i: usize| {
            let (value, error) = (self.values[i], self.errors[i]);
            Entry { value, error, determined: !error.is_infinite(), on_bound: self.on_bound[i] }
        });
        let correlations = Keyed(&self.names, |i| Keyed(&self.names, move |j| self.correlation(i, j)));
        let Self {
            rss, r_squared, points, degrees_of_freedom, iterations, converged, interrupted, ref warnings, ..
        } = *self;
        Object {
            parameters,
            rss,
            r_squared,
            points,
            degrees_of_freedom,
            correlations,
            iterations,
            converged,
            interrupted,
            warnings,
        }
        .serialize(serializer)
    }
}
