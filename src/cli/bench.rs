//! Times the compiler and warm calls.

use std::hint::black_box;
use std::time::{Duration, Instant};

use gradlift::jit::Options;
use gradlift::{Error, ErrorKind};
use serde::Serialize;

use super::{Arguments, Failure};

/// A sample is a batch of calls at least this long, so that reading the clock adds nothing.
const SHORTEST_SAMPLE: Duration = Duration::from_micros(200);
/// Sampling stops once it has taken this long and has [`FEWEST_SAMPLES`].
const SAMPLING_TIME: Duration = Duration::from_millis(250);
const FEWEST_SAMPLES: usize = 5;

#[derive(Serialize)]
pub struct Timings {
    compile_ns: u128,
    value_ns: f64,
    #[serde(flatten)]
    derivative: Option<Derivative>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Derivative {
    GradNs(f64),
    JacobianNs(f64),
}

/// Leaves out a Jacobian that is empty, or larger than `memory_bytes`.
pub(super) fn measure(
    options: &Options,
    source: &str,
    arguments: &Arguments,
    memory_bytes: usize,
) -> Result<Timings, Failure> {
    match timed(|| options.grad(source)) {
        Ok((function, compile_ns)) => {
            let mut context = arguments.bind(function.context())?;
            let x = context.point()?;
            let mut gradient = vec![0.0; x.len()];
            let (_, first_ns) = timed(|| context.call(&x, &mut gradient))?;
            let value_ns = median_ns(|| context.value(black_box(&x)))?;
            let grad_ns = median_ns(|| context.call(black_box(&x), &mut gradient))?;
            let compile_ns = compile_ns + first_ns.saturating_sub(grad_ns as u128);
            Ok(Timings { compile_ns, value_ns, derivative: Some(Derivative::GradNs(grad_ns)) })
        }
        // A result that is not one real has a Jacobian in place of a gradient. Any other fault of type comes again.
        Err(error) if error.kind() == ErrorKind::Type => {
            let (function, compile_ns) = timed(|| options.jacobian(source))?;
            let mut context = arguments.bind(function.context())?;
            let x = context.point()?;
            let compile_ns = compile_ns + timed(|| context.compile(&x).map(drop))?.1;
            let mut y = context.evaluate(&x)?;
            let value_ns = median_ns(|| context.value(black_box(&x), &mut y))?;
            let entries = x.len().saturating_mul(y.len());
            let jacobian_ns = (1..=memory_bytes / size_of::<f64>()).contains(&entries).then(|| {
                let mut jacobian = vec![0.0; entries];
                median_ns(|| context.call(black_box(&x), &mut y, &mut jacobian))
            });
            Ok(Timings { compile_ns, value_ns, derivative: jacobian_ns.transpose()?.map(Derivative::JacobianNs) })
        }
        Err(error) => Err(error.into()),
    }
}

fn timed<F>(compile: impl FnOnce() -> Result<F, Error>) -> Result<(F, u128), Error> {
    let start = Instant::now();
    compile().map(|function| (function, start.elapsed().as_nanos()))
}

fn median_ns<T>(mut call: impl FnMut() -> Result<T, Error>) -> Result<f64, Error> {
    let mut time = |calls: u32| {
        let start = Instant::now();
        (0..calls).try_for_each(|_| call().map(|value| _ = black_box(value))).map(|()| start.elapsed())
    };
    // The first call fills the context's memory pool.
    time(1)?;
    let mut calls = 1;
    while time(calls)? < SHORTEST_SAMPLE {
        calls *= 2;
    }
    let (start, mut samples) = (Instant::now(), Vec::new());
    while samples.len() < FEWEST_SAMPLES || start.elapsed() < SAMPLING_TIME {
        samples.push(time(calls)?);
    }
    samples.sort_unstable();
    let median = samples[samples.len() / 2].as_nanos() as f64 / f64::from(calls);
    Ok((median * 10.0).round() / 10.0)
}
