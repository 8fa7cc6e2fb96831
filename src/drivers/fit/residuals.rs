//! The weighted residuals of a compiled model, as a function of the coordinates.

use nalgebra::DMatrix;

use super::linear::{Linear, Triangle};
use crate::drivers::space::Space;
use crate::drivers::{dot, input, rejects_point};
use crate::error::{Diagnostic, Error, ErrorKind};
use crate::jit::{Context, Jacobian};

pub struct Residuals<'a> {
    pub context: Context<'a, Jacobian>,
    pub space: Space,
    /// What the entry's results should equal. Zeros, if it gives the residuals itself.
    pub observed: Vec<f64>,
    /// For each row, 1 over its uncertainty.
    pub weights: Option<Vec<f64>>,
    /// The entry's results in the last call.
    pub predicted: Vec<f64>,
    slopes: Vec<f64>,
    pub calls: u64,
}

impl<'a> Residuals<'a> {
    pub fn new(
        context: Context<'a, Jacobian>,
        space: Space,
        observed: Vec<f64>,
        weights: Option<Vec<f64>>,
        memory_bytes: usize,
    ) -> Result<Self, Error> {
        let (rows, columns) = (observed.len(), space.names.len());
        if rows.max(columns).saturating_mul(columns) > memory_bytes / size_of::<f64>() {
            let message = format!("{rows} residuals by {columns} parameters take more memory than the limit");
            return Err(Diagnostic::new(ErrorKind::Limit, message).help("`minimize` needs no Jacobian").into());
        }
        Ok(Self {
            context,
            space,
            observed,
            weights,
            predicted: vec![0.0; rows],
            slopes: vec![0.0; rows * columns],
            calls: 0,
        })
    }

    #[inline]
    pub fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row])
    }

    #[inline]
    pub fn residual(&self, row: usize) -> f64 {
        (self.predicted[row] - self.observed[row]) * self.weight(row)
    }

    /// The linear model at `u`, if the residuals there are shorter than `bound` and all is finite.
    pub fn below(&mut self, u: Vec<f64>, bound: f64) -> Result<(f64, Option<Linear>), Error> {
        let attempt = self.norm(&u).and_then(|norm| match norm < bound {
            true => self.linearize(u).map(|linear| (norm, Some(Linear { norm, ..linear }))),
            false => Ok((norm, None)),
        });
        match attempt {
            Err(error) if rejects_point(&error) || error.kind() == ErrorKind::Input => Ok((f64::INFINITY, None)),
            attempt => attempt,
        }
    }

    /// Leaves the entry's results in `predicted`.
    pub fn norm(&mut self, u: &[f64]) -> Result<f64, Error> {
        self.calls += 1;
        self.context.value(&self.space.reals(u), &mut self.predicted)?;
        // Sums of blocks lose fewer digits than one long sum.
        let (mut total, mut block) = (0.0, [0.0; 512]);
        for start in (0..self.observed.len()).step_by(block.len()) {
            let block = &mut block[..512.min(self.observed.len() - start)];
            block.iter_mut().zip(start..).for_each(|(residual, row)| *residual = self.residual(row));
            total += dot(block, block);
        }
        Ok(if total.is_nan() { f64::INFINITY } else { total.sqrt() })
    }

    /// An error of kind `Input` names a row that is not finite.
    pub fn linearize(&mut self, u: Vec<f64>) -> Result<Linear, Error> {
        let x = self.space.reals(&u);
        self.context.call(&x, &mut self.predicted, &mut self.slopes)?;
        let mut triangle = Triangle::new(1 + x.len());
        for (row, slopes) in self.slopes.chunks_exact(x.len()).enumerate() {
            triangle.push(self.residual(row), slopes, self.weight(row));
        }
        let factor = triangle.finish();
        if !factor.iter().all(|entry| entry.is_finite()) {
            return Err(self.not_finite().into());
        }
        let (mut by_u, by_x) = (DMatrix::zeros(u.len(), factor.nrows()), factor.columns(1, x.len()).transpose());
        for (by_x, by_u) in by_x.as_slice().chunks_exact(x.len()).zip(by_u.as_mut_slice().chunks_exact_mut(u.len())) {
            self.space.pull_back((&u, &x), by_x, by_u);
        }
        Ok(Linear { u, norm: factor[(0, 0)], jacobian: by_u.transpose() })
    }

    fn not_finite(&self) -> Diagnostic {
        let (names, is_wild) = (&self.space.names, |real: &f64| real.is_nan() || real.abs() > 1e140);
        let message = match (self.predicted.iter().position(is_wild), self.slopes.iter().position(is_wild)) {
            (Some(row), _) => format!("the model gives {:.3e} for point {}", self.predicted[row], row + 1),
            (_, Some(at)) => {
                format!(
                    "the slope by `{}` is {:.3e} for point {}",
                    names[at % names.len()],
                    self.slopes[at],
                    at / names.len() + 1
                )
            }
            _ => "the residuals are too large to square".into(),
        };
        input(format!("at the start values, {message}")).help("give other start values, such as `a=0.5`")
    }
}
