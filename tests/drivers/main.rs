//! `fit`, `minimize` and `sample`, and the tables that they read.
#![cfg(feature = "drivers")]

#[cfg(all(unix, feature = "cli"))]
mod command;
mod fit;
mod minimize;
mod sample;
mod tables;

use gradlift::drivers::{Inputs, Model};
use gradlift::jit::Options;

fn program(source: &str) -> Model {
    Model::program(Options::new(), source)
}

fn json(object: &str) -> Inputs<'_> {
    let mut inputs = Inputs::new();
    inputs.json_object(object);
    inputs
}

#[track_caller]
fn assert_close(found: &[f64], wanted: &[f64], tolerance: f64) {
    let is_close = |(found, wanted): (&f64, &f64)| (found - wanted).abs() <= tolerance * wanted.abs().max(1e-3);
    assert!(found.len() == wanted.len() && found.iter().zip(wanted).all(is_close), "{found:?} is not {wanted:?}");
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, gradlift::Error>, words: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(words), "{message}");
}
