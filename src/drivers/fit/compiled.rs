//! A model in machine code, which gives a value for each row and its slopes.

use crate::Error;
use crate::drivers::space::Space;
use crate::jit::{Context, Function, Jacobian};

/// So many rows of slopes stay in the cache until they are used.
const BLOCK_ROWS: usize = 2048;

pub enum Compiled<'a> {
    Program(Context<'a, Jacobian>),
    /// Its rows are independent, so `slopes` takes the first and the count of some after the parameters. It gives
    /// the value and the gradient of each, and the whole Jacobian is never stored.
    Formula {
        values: Context<'a, Function>,
        slopes: Context<'a, Function>,
    },
}

impl Compiled<'_> {
    pub fn values(&mut self, x: &[f64], y: &mut [f64]) -> Result<(), Error> {
        match self {
            Self::Program(context) => context.value(x, y),
            Self::Formula { values, .. } => values.call(x, y),
        }
    }

    /// Visits each of the `rows` in order, with its value and its slopes. `scratch` keeps its memory for the next time.
    #[inline]
    pub fn each_row(
        &mut self,
        x: &[f64],
        rows: usize,
        scratch: &mut Vec<f64>,
        mut visit: impl FnMut(usize, f64, &[f64]),
    ) -> Result<(), Error> {
        let width = 1 + x.len();
        match self {
            Self::Program(context) => {
                scratch.resize(rows * width, 0.0);
                let (y, slopes) = scratch.split_at_mut(rows);
                context.call(x, y, slopes)?;
                slopes.chunks_exact(x.len()).enumerate().for_each(|(row, slopes)| visit(row, y[row], slopes));
            }
            Self::Formula { slopes, .. } => {
                for first in (0..rows).step_by(BLOCK_ROWS) {
                    let count = BLOCK_ROWS.min(rows - first);
                    scratch.resize(count * width, 0.0);
                    slopes.call(&[x, &[first as f64, count as f64]].concat(), scratch)?;
                    scratch.chunks_exact(width).zip(first..).for_each(|(all, row)| visit(row, all[0], &all[1..]));
                }
            }
        }
        Ok(())
    }

    /// As [`Space::arguments`].
    pub fn arguments(&self, space: &Space, x: &[f64]) -> Result<String, Error> {
        match self {
            Self::Program(context) => space.arguments(context, x),
            Self::Formula { values, .. } => space.arguments(values, x),
        }
    }
}
