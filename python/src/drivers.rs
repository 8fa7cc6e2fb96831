//! `fit`, `minimize` and `sample`: runs each on a thread of its own, and hands its result's fields to Python.

use std::path::PathBuf;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use gradlift::drivers::{
    self, FitSettings, Inputs, Metric, MinimizeSettings, Model, Monitor, SampleSettings, Table, Transition, Variable,
};
use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyString};

use crate::arrays::Block;
use crate::bound::Value;
use crate::error::{Outcome, misuse};
use crate::function::Function;
use crate::program::Recipe;

/// How often the caller's thread looks for a signal.
const POLL: Duration = Duration::from_millis(50);
/// That of a main thread, since Python runs on it if there is a host function.
const STACK_BYTES: usize = 8 << 20;

/// A model with its inputs, as `_drivers.py` has sorted them.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Job<'py> {
    model: Subject<'py>,
    /// Data and starts. A formula's are floats and arrays.
    values: Vec<(String, Bound<'py, PyAny>)>,
    /// Arrays that the model may have no use for.
    columns: Vec<(String, Bound<'py, PyAny>)>,
    tables: Vec<PathBuf>,
    bounds: Vec<(String, f64, f64)>,
}

#[derive(FromPyObject)]
enum Subject<'py> {
    Program(Bound<'py, Function>),
    /// With its options, as a [`Recipe`].
    Formula(Bound<'py, PyDict>),
}

impl Job<'_> {
    /// Gives the result, and the exception of a signal that cut the run short.
    fn run<T: Send>(
        &self,
        py: Python,
        driver: impl FnOnce(&Model, &Inputs, &Monitor) -> Result<T, gradlift::Error> + Send,
    ) -> Outcome<(T, Option<PyErr>)> {
        let (mut read, columns) = (Vec::new(), self.columns.iter().map(|(name, column)| Ok((name, block(column)?))));
        let (columns, mut untyped) = (columns.collect::<Outcome<Vec<_>>>()?, Vec::new());
        let mut inputs = Inputs::new();
        let model = match &self.model {
            Subject::Program(function) => {
                let (function, program) = (function.get(), &function.get().program);
                for (name, object) in &self.values {
                    let index = program.signature.parameter(name)?;
                    read.push(Value::keep(&program.signature, index, object)?);
                }
                for value in function.values().chain(&read) {
                    // SAFETY: the function and `read` outlive the inputs.
                    let shared = unsafe { value.shared(&program.signature) };
                    inputs.value(&program.signature.parameters()[value.index].name, shared);
                }
                Model::program(program.options.clone(), &*program.source)
            }
            Subject::Formula(recipe) => {
                for (name, object) in &self.values {
                    match object.cast::<PyFloat>() {
                        Ok(start) => _ = inputs.value(name, start.value()),
                        Err(_) => untyped.push((name, block(object)?)),
                    }
                }
                untyped.iter().for_each(|(name, array)| _ = inputs.value(name, array.numbers()));
                let recipe: Recipe = recipe.extract()?;
                Model::formula(recipe.options()?, &recipe.source)
            }
        };
        columns.iter().for_each(|(name, column)| _ = inputs.column(name, column.numbers()));
        for path in &self.tables {
            inputs.table(Table::read(path)?);
        }
        let bound = |model: Model, (name, low, high): &(String, f64, f64)| model.lower(name, *low).upper(name, *high);
        let model = self.bounds.iter().fold(model, bound);
        watch(py, |monitor| driver(&model, &inputs, monitor))
    }
}

fn block<'py>(column: &Bound<'py, PyAny>) -> Outcome<Block<'py>> {
    Block::of(column).filter(|it| it.shape().len() == 1).ok_or_else(|| misuse("a column is an array of one dimension"))
}

fn watch<T: Send>(
    py: Python,
    work: impl FnOnce(&Monitor) -> Result<T, gradlift::Error> + Send,
) -> Outcome<(T, Option<PyErr>)> {
    let (monitor, mut signal) = (&Monitor::new(), None);
    let outcome = py.detach(|| {
        std::thread::scope(|scope| {
            let (running, ended) = channel::<()>();
            let worker = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || {
                let _running = running;
                work(monitor)
            })?;
            while signal.is_none() && ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                signal = Python::attach(|py| py.check_signals()).inspect_err(|_| monitor.stop()).err();
            }
            PyResult::Ok(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })
    })?;
    match (outcome, signal) {
        (Err(_), Some(signal)) => Err(signal.into()),
        (outcome, signal) => Ok((outcome?, signal)),
    }
}

/// A dict of a result's fields, each by its own name or with a value given.
macro_rules! fields {
    ($py:ident, $result:ident: $($field:ident)*, $($name:ident: $value:expr),* $(,)?) => {{
        let dict = PyDict::new($py);
        $(dict.set_item(stringify!($field), &$result.$field)?;)*
        $(dict.set_item(stringify!($name), $value)?;)*
        dict
    }};
}

fn variables(all: &[Variable]) -> Vec<(&str, usize, usize, Option<&[usize]>)> {
    all.iter().map(|it| (it.name.as_str(), it.reals.start, it.reals.end, it.shape.as_deref())).collect()
}

/// The fields of a result, and the exception of any signal.
type Answer<'py> = (Bound<'py, PyDict>, Option<PyErr>);

#[pyfunction]
pub fn fit<'py>(
    py: Python<'py>,
    job: Job<'py>,
    sigma: Option<String>,
    absolute_sigma: bool,
    max_iterations: Option<u64>,
) -> Outcome<Answer<'py>> {
    let usual = FitSettings::default();
    let settings =
        FitSettings { sigma, absolute_sigma, max_iterations: max_iterations.unwrap_or(usual.max_iterations) };
    let (fit, signal) = job.run(py, |model, inputs, monitor| drivers::fit(model, inputs, &settings, monitor))?;
    let fields = fields!(py, fit: names values errors on_bound covariance rss r_squared degrees_of_freedom iterations
        converged warnings,
        variables: variables(&fit.variables),
        arguments: fit.arguments(),
        residuals: PyArray1::from_slice(py, &fit.residuals),
        table: fit.to_string(),
        plot: Plot(Box::new(move || fit.plot())),
    );
    Ok((fields, signal))
}

#[pyfunction]
pub fn minimize<'py>(py: Python<'py>, job: Job<'py>, seed: u64, max_iterations: Option<u64>) -> Outcome<Answer<'py>> {
    let max_iterations = max_iterations.unwrap_or(MinimizeSettings::default().max_iterations);
    let settings = MinimizeSettings { seed, max_iterations };
    let (least, signal) = job.run(py, |model, inputs, monitor| drivers::minimize(model, inputs, &settings, monitor))?;
    let fields = fields!(py, least: names values on_bound value iterations converged warnings,
        variables: variables(&least.variables),
        arguments: least.arguments(),
        table: least.to_string(),
    );
    Ok((fields, signal))
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Sampling {
    chains: usize,
    draws: usize,
    warmup: usize,
    seed: u64,
    target_accept: f64,
    max_depth: u64,
    metric: String,
}

#[pyfunction]
pub fn sample<'py>(py: Python<'py>, job: Job<'py>, sampling: Sampling) -> Outcome<Answer<'py>> {
    let Sampling { chains, draws, warmup, seed, target_accept, max_depth, metric } = sampling;
    let metric = match metric.as_str() {
        "auto" => Metric::Auto,
        "diagonal" => Metric::Diagonal,
        "low-rank" => Metric::LowRank,
        _ => return Err(misuse(r#"`metric` is "auto", "diagonal" or "low-rank""#)),
    };
    let settings = SampleSettings { chains, draws, warmup, seed, target_accept, max_depth, metric };
    let (found, signal) = job.run(py, |model, inputs, monitor| drivers::sample(model, inputs, &settings, monitor))?;
    let summary = |it: &drivers::Summary| Ok(fields!(py, it: mean sd q5 q50 q95 rhat ess ess_tail,));
    let transition = |it: &Transition| {
        let Transition { lp, acceptance_rate, step_size, tree_depth, n_steps, diverging, energy, .. } = *it;
        (lp, acceptance_rate, step_size, tree_depth, n_steps, diverging, energy)
    };
    let fields = fields!(py, found: names divergences warnings,
        variables: variables(&found.variables),
        summaries: found.summaries.iter().map(summary).collect::<PyResult<Vec<_>>>()?,
        draws: Vec::from_iter(found.chains.iter().map(|chain| PyArray1::from_slice(py, &chain.draws))),
        stats: Vec::from_iter(found.chains.iter().map(|chain| Vec::from_iter(chain.stats.iter().map(transition)))),
        table: found.to_string(),
        plot: Plot(Box::new(move || found.plot())),
    );
    Ok((fields, signal))
}

/// Draws a result as SVG when it is made a string. It pickles as that string.
#[pyclass(frozen)]
struct Plot(Box<dyn Fn() -> Result<String, gradlift::Error> + Send + Sync>);

#[pymethods]
impl Plot {
    fn __str__(&self, py: Python) -> Outcome<String> {
        Ok(py.detach(&self.0)?)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyAny>, (String,)) {
        (py.get_type::<PyString>().into_any(), (py.detach(&self.0).unwrap_or_default(),))
    }
}
