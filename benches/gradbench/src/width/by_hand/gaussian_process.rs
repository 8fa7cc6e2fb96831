use serde::{Deserialize, Serialize};

use crate::tool::Function;
use crate::width::matrix::{Matrix, add_scaled, dot};
use crate::width::random::Random;
use crate::width::{COMBINATORS, Problem};

#[derive(Serialize, Deserialize)]
pub struct Input {
    precisions: Vec<f64>,
    amplitude: f64,
    noise: f64,
    xs: Matrix,
    ys: Vec<f64>,
}

impl Problem for Input {
    const DIMENSIONS: &[(&str, [usize; 2])] = &[("points", [16, 250]), ("dimensions", [2, 4])];
    const FORMS: &[Function] = &[COMBINATORS];

    fn generate(sizes: &[usize], random: &mut Random) -> Self {
        let (points, dimensions) = (sizes[0], sizes[1]);
        let precisions = (0..dimensions).map(|_| random.uniform(0.5, 1.5)).collect();
        Self {
            precisions,
            amplitude: 1.3,
            noise: 0.4,
            xs: random.matrix(points, dimensions),
            ys: random.vector(points),
        }
    }

    #[inline(always)]
    fn gradient(&self) -> (f64, Vec<f64>) {
        let n = self.ys.len();
        let squares = |i: usize, j: usize| self.xs[i].iter().zip(&self.xs[j]).map(|(a, b)| (a - b) * (a - b));

        // Only lower triangles are filled.
        let (mut kernel, mut lower) = (Matrix::zeros(n, n), Matrix::zeros(n, n));
        for i in 0..n {
            for j in 0..=i {
                let distance: f64 =
                    squares(i, j).zip(&self.precisions).map(|(square, precision)| square * precision).sum();
                kernel[i][j] = self.amplitude * (-distance / 2.0).exp();
                let rest = kernel[i][j] - dot(&lower[i][..j], &lower[j]);
                lower[i][j] = if i == j { (rest + self.noise).sqrt() } else { rest / lower[j][j] };
            }
        }

        let (mut inverse_lower, mut inverse) = (Matrix::zeros(n, n), Matrix::zeros(n, n));
        let (mut weights, mut total) = (vec![0.0; n], 0.0);
        for i in 0..n {
            let (above, row) = inverse_lower.reals.split_at_mut(i * n);
            let (row, scale) = (&mut row[..=i], 1.0 / lower[i][i]);
            for k in 0..i {
                add_scaled(row, -lower[i][k] * scale, &above[k * n..][..=k]);
            }
            row[i] = scale;
            let whitened = dot(row, &self.ys);
            total += whitened * whitened / 2.0 + lower[i][i].ln();
            add_scaled(&mut weights, whitened, row);
            for k in 0..=i {
                add_scaled(&mut inverse[k], row[k], &row[..=k]);
            }
        }

        // The derivative by the covariance is half of its inverse less the outer square of the weights.
        let (mut d_precisions, mut d_log_amplitude, mut d_noise) = (vec![0.0; self.precisions.len()], 0.0, 0.0);
        for i in 0..n {
            for j in 0..i {
                let d_log_kernel = (inverse[i][j] - weights[i] * weights[j]) * kernel[i][j];
                d_log_amplitude += d_log_kernel;
                for (d_precision, square) in d_precisions.iter_mut().zip(squares(i, j)) {
                    *d_precision -= d_log_kernel * square / 2.0;
                }
            }
            d_noise += (inverse[i][i] - weights[i] * weights[i]) / 2.0;
        }
        d_precisions.extend([d_log_amplitude / self.amplitude + d_noise, d_noise]);
        (total, d_precisions)
    }
}
