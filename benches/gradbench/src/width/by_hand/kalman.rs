use serde::{Deserialize, Serialize};

use crate::tool::Function;
use crate::width::matrix::{Matrix, add_scaled, dot};
use crate::width::random::Random;
use crate::width::{COMBINATORS, Problem};

#[derive(Serialize, Deserialize)]
pub struct Input {
    transition: Matrix,
    drift: Vec<f64>,
    noise: f64,
    sensor: Vec<f64>,
    ys: Vec<f64>,
}

impl Problem for Input {
    const DIMENSIONS: &[(&str, [usize; 2])] = &[("states", [2, 6]), ("steps", [50, 2000])];
    const FORMS: &[Function] = &[COMBINATORS];

    fn generate(sizes: &[usize], random: &mut Random) -> Self {
        let (states, steps) = (sizes[0], sizes[1]);
        let transition = Matrix::from_fn(states, states, |i, j| if i == j { 0.7 } else { random.uniform(-0.1, 0.1) });
        let drift = (0..states).map(|_| random.uniform(0.1, 0.5)).collect();
        Self { transition, drift, noise: 0.5, sensor: random.vector(states), ys: random.vector(steps) }
    }

    #[inline(always)]
    fn gradient(&self) -> (f64, Vec<f64>) {
        let (n, steps) = (self.sensor.len(), self.ys.len());
        let Self { transition, sensor, .. } = self;

        // A row for each step. A covariance is symmetric, and `carried` is the transition times the one before.
        let (mut means, mut covariances) = (Matrix::zeros(steps + 1, n), Matrix::zeros(steps + 1, n * n));
        let (mut carried, mut crosses) = (Matrix::zeros(steps, n * n), Matrix::zeros(steps, n));
        let (mut errors, mut total) = (Vec::with_capacity(steps), 0.0);
        for i in 0..n {
            covariances[0][i * n + i] = 1.0;
        }
        for (t, y) in self.ys.iter().enumerate() {
            for i in 0..n {
                means[t + 1][i] = dot(&transition[i], &means[t]);
                for j in 0..n {
                    carried[t][i * n + j] = dot(&transition[i], &covariances[t][j * n..]);
                }
            }
            let (mean, covariance, cross) = (&mut means[t + 1], &mut covariances[t + 1], &mut crosses[t]);
            for i in 0..n {
                for j in 0..n {
                    covariance[i * n + j] = dot(&carried[t][i * n..], &transition[j]);
                }
                covariance[i * n + i] += self.drift[i];
                cross[i] = dot(&covariance[i * n..], sensor);
            }
            let (variance, innovation) = (dot(sensor, cross) + self.noise, y - dot(sensor, mean));
            add_scaled(mean, innovation / variance, cross);
            for i in 0..n {
                add_scaled(&mut covariance[i * n..], -cross[i] / variance, cross);
            }
            total += (variance.ln() + innovation * innovation / variance) / 2.0;
            errors.push((variance, innovation));
        }

        // The derivative by a covariance is kept symmetric too.
        let (mut d_transition, mut d_drift, mut d_noise) = (Matrix::zeros(n, n), vec![0.0; n], 0.0);
        let (mut d_covariance, mut d_carried) = (Matrix::zeros(n, n), Matrix::zeros(n, n));
        let (mut d_mean, mut d_cross, mut d_earlier) = (vec![0.0; n], vec![0.0; n], vec![0.0; n]);
        for (t, &(variance, innovation)) in errors.iter().enumerate().rev() {
            let (cross, standard) = (&crosses[t], innovation / variance);
            for i in 0..n {
                d_cross[i] = dot(&d_covariance[i], cross) / variance;
            }
            let pull = dot(&d_mean, cross) / variance;
            let d_variance = (dot(&d_cross, cross) + 0.5) / variance - pull * standard - standard * standard / 2.0;
            d_noise += d_variance;
            for i in 0..n {
                d_cross[i] = (d_mean[i] * standard - 2.0 * d_cross[i] + d_variance * sensor[i]) / 2.0;
                d_mean[i] -= (pull + standard) * sensor[i];
            }
            d_covariance.add_outer(&d_cross, sensor);
            d_covariance.add_outer(sensor, &d_cross);

            d_carried.reals.fill(0.0);
            for i in 0..n {
                d_drift[i] += d_covariance[i][i];
                transition.add_rows(&d_covariance[i], &mut d_carried[i]);
                for k in 0..n {
                    add_scaled(&mut d_transition[i], 2.0 * d_covariance[i][k], &carried[t][k * n..]);
                }
            }
            d_covariance.reals.fill(0.0);
            for i in 0..n {
                d_covariance.add_outer(&transition[i], &d_carried[i]);
            }
            d_transition.add_outer(&d_mean, &means[t]);
            d_earlier.fill(0.0);
            transition.add_rows(&d_mean, &mut d_earlier);
            std::mem::swap(&mut d_mean, &mut d_earlier);
        }
        (total, [&d_transition.reals[..], &d_drift, &[d_noise]].concat())
    }
}
