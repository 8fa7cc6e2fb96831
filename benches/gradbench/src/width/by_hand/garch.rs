use serde::{Deserialize, Serialize};

use crate::tool::Function;
use crate::width::random::Random;
use crate::width::{LOOPS, Problem};

#[derive(Serialize, Deserialize)]
pub struct Input {
    mean: f64,
    omega: f64,
    alpha: f64,
    beta: f64,
    returns: Vec<f64>,
}

impl Problem for Input {
    const DIMENSIONS: &[(&str, [usize; 2])] = &[("steps", [250, 200_000])];
    const FORMS: &[Function] = &[LOOPS];

    fn generate(sizes: &[usize], random: &mut Random) -> Self {
        Self { mean: 0.05, omega: 0.1, alpha: 0.15, beta: 0.8, returns: random.vector(sizes[0]) }
    }

    #[inline(always)]
    fn gradient(&self) -> (f64, Vec<f64>) {
        let (mut variance, mut total) = (1.0_f64, 0.0);
        // With four parameters it is simplest to carry the variance's slopes forward.
        let (mut slopes, mut gradient) = ([0.0; 4], [0.0; 4]);
        for r in &self.returns {
            let shock = r - self.mean;
            let standard = shock / variance;
            total += (variance.ln() + shock * standard) / 2.0;
            let d_variance = (1.0 / variance - standard * standard) / 2.0;
            let direct = [-2.0 * self.alpha * shock, 1.0, shock * shock, variance];
            for k in 0..4 {
                gradient[k] += d_variance * slopes[k];
                slopes[k] = direct[k] + self.beta * slopes[k];
            }
            gradient[0] -= standard;
            variance = self.omega + self.alpha * shock * shock + self.beta * variance;
        }
        (total, gradient.into())
    }
}
