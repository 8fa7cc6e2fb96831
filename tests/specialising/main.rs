//! What a call is specialised on: short lengths, and the data that is bound.

mod builds;
mod data_work;

use gradlift::jit::{Context, Grad, Options};

fn point(length: usize) -> Vec<f64> {
    (0..length).map(|i| (1.7 * i as f64 + 0.3).sin()).collect()
}

fn options() -> Options {
    Options::new().verify(true).audit(true).threads(1)
}

/// The gradient, and then the value.
fn evaluate(context: &mut Context<Grad>, x: &[f64]) -> Vec<f64> {
    let mut results = vec![0.0; x.len()];
    let value = context.call(x, &mut results).unwrap();
    assert_eq!(value.to_bits(), context.value(x).unwrap().to_bits());
    results.push(value);
    results
}

#[track_caller]
fn assert_near(found: &[f64], wanted: &[f64]) {
    let is_near = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-11 * (1.0 + b.abs());
    assert!(found.len() == wanted.len() && found.iter().zip(wanted).all(is_near), "{found:?} is not {wanted:?}");
}
