//! The adapter for `nuts-rs`.

use std::collections::HashMap;

use nuts_rs::rand::Rng;
use nuts_rs::{CpuLogpFunc, CpuMathError, HasDims, LogpError};

use crate::jit::{Context, Grad};
use crate::{Error, ErrorKind};

/// A model for `nuts-rs`, from an entry that gives the logarithm of a density. Each chain takes a context of its own.
///
/// A failed `assert` rejects the point, and the chain goes on. Any other error stops it.
///
/// ```
/// use gradlift::jit::{self, solvers::LogDensity};
/// use nuts_rs::rand::{SeedableRng, rngs::StdRng};
/// use nuts_rs::{Chain, CpuMath, DiagNutsSettings, Settings};
///
/// let half_normal = jit::grad(r#"|x| { assert(x > 0, "x is positive"); -x^2 / 2 }"#)?;
/// let math = CpuMath::new(LogDensity::new(half_normal.context(), 1));
/// let mut chain = DiagNutsSettings::default().new_chain(0, math, &mut StdRng::seed_from_u64(1))?;
/// chain.set_position(&[1.0])?;
/// for _ in 0..1000 {
///     assert!(chain.draw()?.0[0] > 0.0);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct LogDensity<'data> {
    context: Context<'data, Grad>,
    dimension: usize,
}

impl<'data> LogDensity<'data> {
    /// `dimension` is the length of `x`.
    pub fn new(context: Context<'data, Grad>, dimension: usize) -> Self {
        Self { context, dimension }
    }
}

impl LogpError for Error {
    fn is_recoverable(&self) -> bool {
        self.kind() == ErrorKind::Assert
    }
}

impl HasDims for LogDensity<'_> {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        ["unconstrained_parameter", "dim"].map(|name| (name.to_owned(), self.dimension as u64)).into()
    }
}

impl CpuLogpFunc for LogDensity<'_> {
    type LogpError = Error;
    type FlowParameters = ();
    type ExpandedVector = Vec<f64>;

    fn dim(&self) -> usize {
        self.dimension
    }

    fn logp(&mut self, x: &[f64], gradient: &mut [f64]) -> Result<f64, Error> {
        self.context.call(x, gradient)
    }

    fn expand_vector<R: Rng + ?Sized>(&mut self, _: &mut R, x: &[f64]) -> Result<Vec<f64>, CpuMathError> {
        Ok(x.to_vec())
    }
}
