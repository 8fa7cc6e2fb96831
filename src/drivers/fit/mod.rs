//! Nonlinear least squares: from a formula or a program of residuals to values and their errors.

mod formula;
mod linear;
mod residuals;
mod result;
mod search;

use formula::{Formula, identifier};
use residuals::Residuals;
pub use result::Fit;
use search::Search;

use super::inputs::{Arguments, Source};
use super::plot::{Curve, Scatter};
use super::sets::Chart;
use super::space::Space;
use super::table::Element;
use super::{Inputs, Model, Monitor, dot, input};
use crate::Error;
use crate::source::quoted;
use crate::types::suggest;

#[derive(Clone, Debug)]
pub struct FitSettings {
    /// The uncertainty of each row: a column, or a formula of columns such as `sqrt(y)`.
    pub sigma: Option<String>,
    /// Takes the uncertainties as they are. Otherwise they only weigh the rows, and the scatter sets the errors' scale.
    pub absolute_sigma: bool,
    /// The most trial points of one attempt.
    pub max_iterations: u64,
}

impl Default for FitSettings {
    fn default() -> Self {
        Self { sigma: None, absolute_sigma: false, max_iterations: 5000 }
    }
}

/// Finds the parameters with the least sum of squared residuals. One that is given no start value starts at 1.
pub fn fit(model: &Model, inputs: &Inputs, settings: &FitSettings, monitor: &Monitor) -> Result<Fit, Error> {
    if settings.absolute_sigma && settings.sigma.is_none() {
        return Err(input("uncertainties cannot be absolute if there are none").help("give `sigma`").into());
    }
    let sigma = settings.sigma.as_deref().map(|text| Formula::new("sigma", text));
    let job = Job { model, inputs, settings, monitor, sigma };
    if model.is_formula { job.fit_formula() } else { job.fit_program() }
}

struct Job<'a> {
    model: &'a Model,
    inputs: &'a Inputs<'a>,
    settings: &'a FitSettings,
    monitor: &'a Monitor,
    sigma: Option<Formula<'a>>,
}

impl<'a> Job<'a> {
    fn fit_program(&self) -> Result<Fit, Error> {
        let parameters = self.model.signature()?;
        let of_sigma = self.sigma.iter().flat_map(Formula::names).collect::<Vec<_>>();
        let mut arguments = Arguments::gather(self.inputs, self.model, &parameters, &of_sigma)?;
        let mut context = self.model.options.jacobian(&self.model.source)?.context();
        self.monitor.watch(&context);
        let space = Space::new((self.model, &parameters), &mut arguments, &mut context, Chart::Boxed)?;
        let rows = search::count_residuals(&mut context, &space)?;
        let weights = self.weights(&arguments, rows)?;
        let mut residuals =
            Residuals::new(context, space, vec![0.0; rows], weights, self.model.options.limits.memory_bytes)?;
        let mut fit = self.solve(&mut residuals, arguments.remarks)?;
        fit.scatter = Scatter::of_residuals(&fit.residuals, residuals.weights.is_some());
        Ok(fit)
    }

    fn fit_formula(&self) -> Result<Fit, Error> {
        let (options, [left, right]) = (&self.model.options, Formula::equation(&self.model.source)?);
        let mut wanted = Vec::new();
        for name in [&left, &right].into_iter().chain(&self.sigma).flat_map(Formula::names) {
            wanted.extend(Some((name, Some(Element::Real))).filter(|new| !wanted.contains(new)));
        }
        let found = Arguments::find(self.inputs, &wanted)?;
        let observed = left.evaluate(options, &found, 0)?;
        if let Some(row) = observed.iter().position(|value| !value.is_finite()) {
            return Err(input(format!("{} is {} for point {}", quoted(left.text()), observed[row], row + 1)).into());
        }
        let weights = self.weights(&found, observed.len())?;

        let (parameters, predictors) = (right.parameters(&found), right.columns(&found));
        if predictors.is_empty() && parameters.len() > 1 {
            let is_close = |name: &&&str| suggest::nearest(name, found.offered.iter().map(String::as_str)).is_some();
            let name = parameters.iter().find(is_close).unwrap_or(&"");
            return Err(right.blame(name, found.missing(name, "the right side of the formula names no column".into())));
        }
        let columns = if predictors.is_empty() { left.columns(&found) } else { predictors.clone() };
        let bounds = self.model.bounds.iter().map(|(name, low, high)| (identifier(name), *low, *high)).collect();
        let model = Model { bounds, ..right.model(options, &parameters, &columns) };
        let mut remarks = found.remarks.clone();
        for name in parameters.iter().filter(|name| found.get(name).is_none() && name.chars().count() > 2) {
            let column = found.offered.iter().find(|column| column.eq_ignore_ascii_case(name));
            remarks.extend(column.map(|it| format!("`{name}` is fitted as a parameter, since the column is `{it}`")));
        }
        let across = match predictors[..] {
            [only] => Some((only, Formula::new("formula", &format!("`{only}`")).evaluate(options, &found, 0)?)),
            _ => None,
        };
        let [y_label, x_label] = [left.text(), across.as_ref().map_or("", |(name, _)| name)].map(|name| {
            match found.get(name.trim_matches('`')) {
                Some(Source::Column { header, .. }) => header.clone(),
                _ => name.to_owned(),
            }
        });

        let solve = || {
            let mut context = model.options.jacobian(&model.source)?.context();
            self.monitor.watch(&context);
            let renamed = found.found.into_iter().map(|(name, source)| (identifier(&name), source));
            let mut arguments = Arguments { found: renamed.collect(), ..Arguments::default() };
            let space = Space::new((&model, &model.signature()?), &mut arguments, &mut context, Chart::Boxed)?;
            drop(arguments);
            let rows = across
                .as_ref()
                .map_or_else(|| search::count_residuals(&mut context, &space), |(_, xs)| Ok(xs.len()))?;
            if rows != observed.len() {
                return Err(
                    input(format!("the left side has {} rows and the right side has {rows}", observed.len())).into()
                );
            }
            let mut residuals = Residuals::new(context, space, observed, weights, options.limits.memory_bytes)?;
            let mut fit = self.solve(&mut residuals, remarks)?;
            fit.explain_variance(&residuals);
            let xs = across.as_ref().map(|(_, xs)| &xs[..]);
            fit.scatter = Scatter::of_formula(&fit.residuals, &residuals.observed, residuals.weights.as_deref(), xs);
            fit.scatter.label(&self.model.source, xs.map(|_| x_label), y_label);
            fit.scatter.curve = across.and_then(|(name, xs)| curve(&mut residuals, &fit, &identifier(name), &xs));
            Ok(fit)
        };
        solve().map_err(|error| right.relocate(error))
    }

    fn weights(&self, arguments: &Arguments, rows: usize) -> Result<Option<Vec<f64>>, Error> {
        let Some(formula) = &self.sigma else { return Ok(None) };
        let sigmas = formula.evaluate(&self.model.options, arguments, rows)?;
        if sigmas.len() != rows {
            return Err(input(format!("there are {rows} residuals and {} values of sigma", sigmas.len())).into());
        }
        match sigmas.iter().position(|&sigma| !(sigma > 0.0 && sigma.is_finite())) {
            Some(row) => {
                Err(input(format!("sigma must be positive, but is {} for point {}", sigmas[row], row + 1)).into())
            }
            None => Ok(Some(sigmas.into_iter().map(f64::recip).collect())),
        }
    }

    fn solve(&self, residuals: &mut Residuals, remarks: Vec<String>) -> Result<Fit, Error> {
        if residuals.observed.is_empty() {
            return Err(input("there are no residuals to fit").into());
        }
        let (faces, most_calls) = (residuals.space.faces(), self.settings.max_iterations);
        let found = Search { residuals, faces, most_calls, monitor: self.monitor }.run()?;
        Fit::new(found, residuals, self.settings, self.monitor.is_stopped(), remarks)
    }
}

/// The model between the least and the greatest of `xs`, with its standard error.
fn curve(residuals: &mut Residuals, fit: &Fit, column: &str, xs: &[f64]) -> Option<Curve> {
    const POINTS: usize = 401;
    let xs = Curve::grid(xs, POINTS)?;
    let (count, mut ys) = (fit.values.len(), vec![0.0; POINTS]);
    let mut slopes = vec![0.0; POINTS * count];
    residuals.context.bind(column, xs.clone()).ok()?.call(&fit.values, &mut ys, &mut slopes).ok()?;
    let error = |slopes: &[f64]| fit.axes.iter().map(|axis| dot(axis, slopes).powi(2)).sum::<f64>().sqrt();
    Some(Curve {
        errors: slopes.chunks_exact(count).map(error).collect(),
        xs,
        ys,
        degrees_of_freedom: fit.band_freedom(),
    })
}
