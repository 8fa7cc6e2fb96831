use serde::{Deserialize, Serialize};

use crate::tool::Function;
use crate::width::matrix::{Matrix, add_scaled, dot};
use crate::width::random::Random;
use crate::width::{COMBINATORS, LOOPS, Problem};

#[derive(Serialize, Deserialize)]
pub struct Input {
    weights: Vec<f64>,
    bias: f64,
    features: Matrix,
    labels: Vec<f64>,
}

impl Problem for Input {
    const DIMENSIONS: &[(&str, [usize; 2])] = &[("samples", [100, 5000]), ("features", [5, 100])];
    const FORMS: &[Function] = &[LOOPS, COMBINATORS];

    fn generate(sizes: &[usize], random: &mut Random) -> Self {
        let (samples, features) = (sizes[0], sizes[1]);
        let labels = (0..samples).map(|_| random.below(2) as f64).collect();
        Self { weights: random.vector(features), bias: 0.1, features: random.weights(samples, features), labels }
    }

    #[inline(always)]
    fn gradient(&self) -> (f64, Vec<f64>) {
        let (mut gradient, mut d_bias) = (self.weights.clone(), 0.0);
        let mut total = dot(&self.weights, &self.weights) / 2.0;
        for (i, label) in self.labels.iter().enumerate() {
            let logit = self.bias + dot(&self.weights, &self.features[i]);
            let tail = (-logit.abs()).exp();
            total += logit.max(0.0) + tail.ln_1p() - label * logit;
            let d_logit = if logit > 0.0 { 1.0 } else { tail } / (1.0 + tail) - label;
            add_scaled(&mut gradient, d_logit, &self.features[i]);
            d_bias += d_logit;
        }
        gradient.push(d_bias);
        (total, gradient)
    }
}
