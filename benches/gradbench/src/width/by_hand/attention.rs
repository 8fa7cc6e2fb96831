use serde::{Deserialize, Serialize};

use crate::tool::Function;
use crate::width::matrix::{Matrix, pull_back_softmax, softmax};
use crate::width::random::Random;
use crate::width::{COMBINATORS, Problem};

#[derive(Serialize, Deserialize)]
pub struct Input {
    query: Matrix,
    key: Matrix,
    value: Matrix,
    tokens: Matrix,
    target: Matrix,
}

impl Problem for Input {
    const DIMENSIONS: &[(&str, [usize; 2])] = &[("tokens", [8, 256]), ("width", [8, 64])];
    const FORMS: &[Function] = &[COMBINATORS];

    fn generate(sizes: &[usize], random: &mut Random) -> Self {
        let (length, width) = (sizes[0], sizes[1]);
        let [query, key, value] = [(); 3].map(|()| random.weights(width, width));
        Self { query, key, value, tokens: random.matrix(length, width), target: random.matrix(length, width) }
    }

    #[inline(always)]
    fn gradient(&self) -> (f64, Vec<f64>) {
        let tokens = &self.tokens;
        let (queries, keys, values) = (tokens.times(&self.query), tokens.times(&self.key), tokens.times(&self.value));
        let scale = 1.0 / (tokens.width as f64).sqrt();
        let mut weights = queries.times(&keys.transposed());
        for weight in &mut weights.reals {
            *weight *= scale;
        }
        for i in 0..weights.height {
            softmax(&mut weights[i]);
        }

        let (mut d_outputs, mut total) = (weights.times(&values), 0.0);
        for (output, target) in d_outputs.reals.iter_mut().zip(&self.target.reals) {
            total += (*output - target).powi(2);
            *output = 2.0 * (*output - target);
        }

        let mut d_scores = d_outputs.times(&values.transposed());
        for i in 0..weights.height {
            pull_back_softmax(&mut d_scores[i], &weights[i]);
        }
        for d_score in &mut d_scores.reals {
            *d_score *= scale;
        }
        let mut gradient = Vec::new();
        for d_projected in
            [d_scores.times(&keys), d_scores.transposed_times(&queries), weights.transposed_times(&d_outputs)]
        {
            gradient.extend(tokens.transposed_times(&d_projected).reals);
        }
        (total, gradient)
    }
}
