//! Nonlinear least squares: from a formula or a program of residuals to values and their errors.

mod compiled;
mod equation;
mod formula;
mod linear;
mod residuals;
mod result;
mod search;

use compiled::Compiled;
use formula::Formula;
use residuals::Residuals;
pub use result::Fit;
use search::Search;

use super::inputs::Arguments;
use super::plot::Scatter;
use super::sets::Chart;
use super::space::Space;
use super::{Inputs, Model, Monitor, input};
use crate::error::{Diagnostic, Error, ErrorKind};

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
    if model.is_formula { job.fit_equation() } else { job.fit_program() }
}

struct Job<'a> {
    model: &'a Model,
    inputs: &'a Inputs<'a>,
    settings: &'a FitSettings,
    monitor: &'a Monitor,
    sigma: Option<Formula<'a>>,
}

impl Job<'_> {
    fn fit_program(&self) -> Result<Fit, Error> {
        let parameters = self.model.signature()?;
        let of_sigma = self.sigma.iter().flat_map(Formula::names).collect::<Vec<_>>();
        let mut arguments = Arguments::gather(self.inputs, self.model, &parameters, &of_sigma)?;
        let mut context = self.model.options.jacobian(&self.model.source)?.context();
        self.monitor.watch(&context);
        let space = Space::new((self.model, &parameters), &mut arguments, &mut context, Chart::Boxed)?;
        let (rows, columns) = (search::count_rows(&space, |x| context.evaluate(x))?, space.names.len());
        if rows.max(columns).saturating_mul(columns) > self.model.options.limits.memory_bytes / size_of::<f64>() {
            let message = format!("{rows} residuals by {columns} parameters take more memory than the limit");
            return Err(Diagnostic::new(ErrorKind::Limit, message).help("`minimize` needs no Jacobian").into());
        }
        let weights = self.weights(&arguments, rows)?;
        let mut residuals = Residuals::new(Compiled::Program(context), space, vec![0.0; rows], weights);
        let mut fit = self.solve(&mut residuals, arguments.remarks)?;
        fit.scatter = Scatter::of_residuals(&fit.residuals, residuals.weights.is_some());
        Ok(fit)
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
