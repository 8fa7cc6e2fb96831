//! The weighted residuals of a compiled model, as a function of the coordinates.

use nalgebra::DMatrix;

use super::compiled::Compiled;
use super::linear::{Linear, Triangle};
use crate::drivers::space::Space;
use crate::drivers::{dot, input, rejects_point};
use crate::error::{Error, ErrorKind};

pub struct Residuals<'a> {
    pub model: Compiled<'a>,
    pub space: Space,
    /// What the model's values should equal. Zeros, if it gives the residuals itself.
    pub observed: Vec<f64>,
    /// For each row, 1 over its uncertainty.
    pub weights: Option<Vec<f64>>,
    /// Those of the last call of [`Self::norm`].
    pub latest: Vec<f64>,
    scratch: Vec<f64>,
    pub calls: u64,
}

impl<'a> Residuals<'a> {
    pub fn new(model: Compiled<'a>, space: Space, observed: Vec<f64>, weights: Option<Vec<f64>>) -> Self {
        Self { model, space, latest: vec![0.0; observed.len()], observed, weights, scratch: Vec::new(), calls: 0 }
    }

    /// The length of the residuals at `u`, and the linear model there if that is below `bound`. Where the model fails or
    /// is not finite, the length is infinite.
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

    pub fn norm(&mut self, u: &[f64]) -> Result<f64, Error> {
        self.calls += 1;
        self.model.values(&self.space.reals(u), &mut self.latest)?;
        self.latest.iter_mut().zip(&self.observed).for_each(|(residual, observed)| *residual -= observed);
        if let Some(weights) = &self.weights {
            self.latest.iter_mut().zip(weights).for_each(|(residual, weight)| *residual *= weight);
        }
        // Sums of blocks lose fewer digits than one long sum.
        let total: f64 = self.latest.chunks(4096).map(|block| dot(block, block)).sum();
        Ok(if total.is_nan() { f64::INFINITY } else { total.sqrt() })
    }

    /// An error of kind `Input` names a row that is not finite.
    pub fn linearize(&mut self, u: Vec<f64>) -> Result<Linear, Error> {
        let (x, Self { model, observed, weights, scratch, .. }) = (self.space.reals(&u), &mut *self);
        let mut triangle = Triangle::new(1 + x.len());
        model.each_row(&x, observed.len(), scratch, |row, value, slopes| {
            let weight = weights.as_ref().map_or(1.0, |weights| weights[row]);
            triangle.push((value - observed[row]) * weight, slopes, weight);
        })?;
        let factor = triangle.finish();
        if !factor.iter().all(|entry| entry.is_finite()) {
            let message = format!("at the start values, {}", self.first_wild(&x)?);
            return Err(input(message).help("give other start values, such as `a=0.5`").into());
        }
        let (mut by_u, by_x) = (DMatrix::zeros(u.len(), factor.nrows()), factor.columns(1, x.len()).transpose());
        for (by_x, by_u) in by_x.as_slice().chunks_exact(x.len()).zip(by_u.as_mut_slice().chunks_exact_mut(u.len())) {
            self.space.pull_back((&u, &x), by_x, by_u);
        }
        Ok(Linear { u, norm: factor[(0, 0)], jacobian: by_u.transpose() })
    }

    fn first_wild(&mut self, x: &[f64]) -> Result<String, Error> {
        let (names, is_wild, mut found) = (&self.space.names, |real: &f64| real.is_nan() || real.abs() > 1e140, None);
        self.model.each_row(x, self.observed.len(), &mut self.scratch, |row, value, slopes| {
            if found.is_none() && is_wild(&value) {
                found = Some(format!("the model gives {value:.3e} for point {}", row + 1));
            } else if let (None, Some(at)) = (&found, slopes.iter().position(is_wild)) {
                found = Some(format!("the slope by `{}` is {:.3e} for point {}", names[at], slopes[at], row + 1));
            }
        })?;
        Ok(found.unwrap_or_else(|| "the residuals are too large to square".into()))
    }
}
