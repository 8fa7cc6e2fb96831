use serde::{Deserialize, Serialize};

use crate::tool::Function;
use crate::width::random::Random;
use crate::width::{COMBINATORS, LOOPS, Problem};

#[derive(Serialize, Deserialize)]
pub struct Input {
    mean: f64,
    log_spread: f64,
    slope: f64,
    log_noise: f64,
    intercepts: Vec<f64>,
    groups: Vec<usize>,
    xs: Vec<f64>,
    ys: Vec<f64>,
}

impl Problem for Input {
    const DIMENSIONS: &[(&str, [usize; 2])] = &[("groups", [8, 1000]), ("observations", [200, 200_000])];
    const FORMS: &[Function] = &[LOOPS, COMBINATORS];

    fn generate(sizes: &[usize], random: &mut Random) -> Self {
        let (groups, observations) = (sizes[0], sizes[1]);
        Self {
            mean: 0.2,
            log_spread: -0.1,
            slope: 0.7,
            log_noise: 0.3,
            intercepts: random.vector(groups),
            groups: (0..observations).map(|_| random.below(groups)).collect(),
            xs: random.vector(observations),
            ys: random.vector(observations),
        }
    }

    #[inline(always)]
    fn gradient(&self) -> (f64, Vec<f64>) {
        let mut gradient = vec![0.0; 4 + self.intercepts.len()];
        let (d_scalars, d_intercepts) = gradient.split_at_mut(4);

        let precision = (-2.0 * self.log_spread).exp();
        let (mut d_mean, mut prior) = (0.0, 0.0);
        for (d_intercept, intercept) in d_intercepts.iter_mut().zip(&self.intercepts) {
            *d_intercept = (intercept - self.mean) * precision;
            d_mean -= *d_intercept;
            prior += *d_intercept * (intercept - self.mean);
        }

        let precision = (-2.0 * self.log_noise).exp();
        let (mut d_slope, mut misfit) = (0.0, 0.0);
        for ((&group, x), y) in self.groups.iter().zip(&self.xs).zip(&self.ys) {
            let residual = y - self.intercepts[group] - self.slope * x;
            let pull = residual * precision;
            misfit += pull * residual;
            d_intercepts[group] -= pull;
            d_slope -= pull * x;
        }

        let (groups, observations) = (self.intercepts.len() as f64, self.ys.len() as f64);
        d_scalars.copy_from_slice(&[d_mean, groups - prior, d_slope, observations - misfit]);
        ((prior + misfit) / 2.0 + groups * self.log_spread + observations * self.log_noise, gradient)
    }
}
