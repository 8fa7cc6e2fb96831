//! From a model and its data to an answer: [`fit`], [`minimize`] and [`sample`]. The command and the Python package
//! call these. They need the feature `drivers`.
//!
//! ```
//! use gradlift::drivers::{self, FitSettings, Inputs, Model, Monitor};
//!
//! let model = Model::formula(gradlift::jit::Options::new(), "y = top * x / (half + x)");
//! let mut inputs = Inputs::new();
//! inputs.value("x", [1.0, 2.0, 6.0, 10.0]).value("y", [4.0, 6.0, 9.0, 10.0]);
//! let fit = drivers::fit(&model, &inputs, &FitSettings::default(), &Monitor::new())?;
//! assert_eq!(fit.names, ["top", "half"]);
//! assert!(fit.converged && (fit.values[0] - 12.0).abs() < 1e-9);
//! # Ok::<(), gradlift::Error>(())
//! ```

mod density;
mod fit;
mod inputs;
mod labels;
mod lbfgs;
mod minimize;
mod model;
mod monitor;
mod plot;
mod report;
mod sample;
mod sets;
mod space;
mod table;

pub use density::Density;
pub use fit::{Fit, FitSettings, fit};
pub use inputs::Inputs;
pub use labels::{parameter_names, result_names};
pub use minimize::{MinimizeSettings, Minimum, minimize};
pub use model::Model;
pub use monitor::{Monitor, Progress};
pub use sample::{Chain, Metric, Posterior, SampleSettings, Summary, Transition, sample};
pub use space::Variable;
pub use table::{DecimalMark, Table};

use crate::error::{Diagnostic, Error, ErrorKind};

#[cfg(doctest)]
#[doc = include_str!("../../docs/fitting.md")]
struct FittingPage;

fn input(message: impl Into<String>) -> Diagnostic {
    Diagnostic::new(ErrorKind::Input, message)
}

/// Whether the fault may lie with the point alone, so that a driver can try another.
fn rejects_point(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Assert | ErrorKind::Runtime)
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    // Separate sums fill the vector lanes.
    let ((a_runs, a_rest), (b_runs, b_rest), mut sums) = (a.as_chunks::<8>(), b.as_chunks::<8>(), [0.0; 8]);
    for (a, b) in a_runs.iter().zip(b_runs) {
        (0..8).for_each(|lane| sums[lane] += a[lane] * b[lane]);
    }
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

fn add_multiple(total: &mut [f64], factor: f64, terms: &[f64]) {
    total.iter_mut().zip(terms).for_each(|(total, term)| *total += factor * term);
}
