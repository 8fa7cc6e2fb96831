use serde::{Deserialize, Serialize};

use crate::tool::Function;
use crate::width::matrix::{Matrix, add_scaled, softmax};
use crate::width::random::Random;
use crate::width::{COMBINATORS, Problem};

#[derive(Serialize, Deserialize)]
pub struct Input {
    hidden: Vec<Layer>,
    output: Layer,
    inputs: Matrix,
    labels: Vec<usize>,
}

impl Problem for Input {
    const DIMENSIONS: &[(&str, [usize; 2])] = &[("batch", [8, 256]), ("width", [8, 128])];
    const FORMS: &[Function] = &[COMBINATORS];

    fn generate(sizes: &[usize], random: &mut Random) -> Self {
        const CLASSES: usize = 10;
        let (batch, width) = (sizes[0], sizes[1]);
        let mut layer = |height| Layer { weights: random.weights(height, width), bias: random.vector(height) };
        let (hidden, output) = (vec![layer(width), layer(width)], layer(CLASSES));
        Self {
            hidden,
            output,
            inputs: random.matrix(batch, width),
            labels: (0..batch).map(|_| random.below(CLASSES)).collect(),
        }
    }

    #[inline(always)]
    fn gradient(&self) -> (f64, Vec<f64>) {
        let mut activations: Vec<Matrix> = Vec::new();
        for layer in &self.hidden {
            let mut next = layer.apply(activations.last().unwrap_or(&self.inputs));
            for x in &mut next.reals {
                *x = x.tanh();
            }
            activations.push(next);
        }

        let mut d_outputs = self.output.apply(activations.last().unwrap_or(&self.inputs));
        let mut total = 0.0;
        for (i, &label) in self.labels.iter().enumerate() {
            total -= d_outputs[i][label];
            total += softmax(&mut d_outputs[i]);
            d_outputs[i][label] -= 1.0;
        }

        let mut parts = Vec::new();
        for layer in self.hidden.iter().chain([&self.output]).rev() {
            let inputs = activations.pop();
            let mut d_bias = vec![0.0; d_outputs.width];
            for i in 0..d_outputs.height {
                add_scaled(&mut d_bias, 1.0, &d_outputs[i]);
            }
            parts.extend([d_bias, d_outputs.transposed_times(inputs.as_ref().unwrap_or(&self.inputs)).reals]);
            if let Some(inputs) = inputs {
                d_outputs = d_outputs.times(&layer.weights);
                for (d, x) in d_outputs.reals.iter_mut().zip(&inputs.reals) {
                    *d *= 1.0 - x * x;
                }
            }
        }
        parts.reverse();
        (total, parts.concat())
    }
}

#[derive(Serialize, Deserialize)]
struct Layer {
    weights: Matrix,
    bias: Vec<f64>,
}

impl Layer {
    #[inline(always)]
    fn apply(&self, batch: &Matrix) -> Matrix {
        let mut outputs = batch.times(&self.weights.transposed());
        for i in 0..outputs.height {
            add_scaled(&mut outputs[i], 1.0, &self.bias);
        }
        outputs
    }
}
