//! Times the compiler and warm calls.

use std::hint::black_box;
use std::time::{Duration, Instant};

use gradlift::jit::{Context, Grad, Options};
use serde::Serialize;

use super::Failure;

/// A sample is a batch of calls at least this long, so that reading the clock adds nothing.
const SHORTEST_SAMPLE: Duration = Duration::from_micros(200);
/// Sampling stops once it has taken this long and has [`FEWEST_SAMPLES`].
const SAMPLING_TIME: Duration = Duration::from_millis(250);
const FEWEST_SAMPLES: usize = 5;

#[derive(Serialize)]
pub struct Timings {
    compile_ns: u128,
    value_ns: f64,
    grad_ns: f64,
}

pub(super) fn measure(
    options: &Options,
    source: &str,
    bind: impl FnOnce(Context<'static, Grad>) -> Result<Context<'static, Grad>, Failure>,
) -> Result<Timings, Failure> {
    let start = Instant::now();
    let function = options.grad(source)?;
    let compile_ns = start.elapsed().as_nanos();

    let mut context = bind(function.context())?;
    let x = context.point()?;
    let mut gradient = vec![0.0; x.len()];
    let value_ns = median_ns(|| context.value(black_box(&x)))?;
    let grad_ns = median_ns(|| context.call(black_box(&x), &mut gradient))?;
    Ok(Timings { compile_ns, value_ns, grad_ns })
}

fn median_ns(mut call: impl FnMut() -> Result<f64, gradlift::Error>) -> Result<f64, gradlift::Error> {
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
