//! Fits an equation to columns.

use super::compiled::Compiled;
use super::formula::{Formula, identifier};
use super::residuals::Residuals;
use super::{Fit, Job, search};
use crate::Error;
use crate::drivers::inputs::{Arguments, Source};
use crate::drivers::plot::{Curve, Scatter};
use crate::drivers::sets::Chart;
use crate::drivers::space::Space;
use crate::drivers::table::Element;
use crate::drivers::{Model, dot, input};
use crate::source::quoted;
use crate::types::suggest;

impl<'a> Job<'a> {
    pub(super) fn fit_equation(&self) -> Result<Fit, Error> {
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
        let remarks = check_names(&right, &found)?;
        // A constant has as many rows as the left side.
        let columns = if predictors.is_empty() { left.columns(&found) } else { predictors.clone() };
        let across = if let [only] = predictors[..] { Some(only) } else { None };
        let xs = across
            .map(|name| Formula::new("formula", &format!("`{name}`")).evaluate(options, &found, 0))
            .transpose()?;
        let label = |name: &str| match found.get(name.trim_matches('`')) {
            Some(Source::Column { header, .. }) => header.clone(),
            _ => name.to_owned(),
        };
        let (x_label, y_label) = (across.map(label), label(left.text()));

        let compiled = self.compile(right.model(options, &parameters, &columns), found, observed.len());
        let (compiled, space) = compiled.map_err(|error| right.relocate(error))?;
        let mut residuals = Residuals::new(compiled, space, observed, weights);
        let mut fit = self.solve(&mut residuals, remarks).map_err(|error| right.relocate(error))?;
        fit.explain_variance(&residuals);
        fit.scatter =
            Scatter::of_formula(&fit.residuals, &residuals.observed, residuals.weights.as_deref(), xs.as_deref());
        fit.scatter.label(&self.model.source, x_label, y_label);
        fit.scatter.curve = across
            .zip(xs)
            .filter(|_| !fit.interrupted)
            .and_then(|(name, xs)| curve(residuals.model, &fit, &identifier(name), &xs));
        Ok(fit)
    }

    /// Compiles and binds the program of the right side, which must have so many `rows`.
    fn compile(&self, model: Model, found: Arguments<'a>, rows: usize) -> Result<(Compiled<'a>, Space), Error> {
        let bounds = self.model.bounds.iter().map(|(name, low, high)| (identifier(name), *low, *high));
        let model = Model { bounds: bounds.collect(), ..model };
        let renamed = found.found.into_iter().map(|(name, source)| (identifier(&name), source));
        let mut arguments = Arguments { found: renamed.collect(), ..Arguments::default() };
        let (parameters, mut values) = (model.signature()?, model.options.function(&model.source)?.context());
        self.monitor.watch(&values);
        let space = Space::new((&model, &parameters), &mut arguments, &mut values, Chart::Boxed)?;
        let count = search::count_rows(&space, |x| values.evaluate(x))?;
        if count != rows {
            return Err(input(format!("the left side has {rows} rows and the right side has {count}")).into());
        }
        let mut slopes = model.options.entry(Formula::SLOPES).function(&model.source)?.context();
        self.monitor.watch(&slopes);
        arguments.bind(&mut slopes, |name| parameters.iter().any(|it| it.name == name && !it.is_differentiated))?;
        Ok((Compiled::Formula { values, slopes }, space))
    }
}

/// A misspelled column would pass for a parameter. Gives the remarks on the inputs, with any on that.
fn check_names(right: &Formula, found: &Arguments) -> Result<Vec<String>, Error> {
    let parameters = right.parameters(found);
    if right.columns(found).is_empty() && parameters.len() > 1 {
        let is_close = |name: &&&str| suggest::nearest(name, found.offered.iter().map(String::as_str)).is_some();
        let name = parameters.iter().find(is_close).unwrap_or(&"");
        return Err(right.blame(name, found.missing(name, "the right side of the formula names no column".into())));
    }
    let unstarted = parameters.iter().filter(|name| found.get(name).is_none());
    let doubts = unstarted.filter_map(|name| {
        let column =
            found.offered.iter().find(|column| column.eq_ignore_ascii_case(name) && found.get(column).is_none())?;
        Some(format!("`{name}` is fitted as a parameter, since the column is called `{column}`"))
    });
    Ok(found.remarks.iter().cloned().chain(doubts).collect())
}

/// The model between the least and the greatest of `xs`, with its standard error.
fn curve(mut model: Compiled, fit: &Fit, column: &str, xs: &[f64]) -> Option<Curve> {
    const POINTS: usize = 401;
    let xs = Curve::grid(xs, POINTS)?;
    let Compiled::Formula { slopes, .. } = &mut model else { return None };
    slopes.bind(column, xs.clone()).ok()?;
    let mut curve = Curve { xs, ys: Vec::new(), errors: Vec::new(), degrees_of_freedom: fit.band_freedom() };
    let visit = |_, value, slopes: &[f64]| {
        curve.ys.push(value);
        curve.errors.push(fit.axes.iter().map(|axis| dot(axis, slopes).powi(2)).sum::<f64>().sqrt());
    };
    model.each_row(&fit.values, POINTS, &mut Vec::new(), visit).ok().map(|()| curve)
}
