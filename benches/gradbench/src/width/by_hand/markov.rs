use serde::{Deserialize, Serialize};

use crate::tool::Function;
use crate::width::matrix::{Matrix, dot, pull_back_softmax, softmax};
use crate::width::random::Random;
use crate::width::{COMBINATORS, LOOPS, Problem};

#[derive(Serialize, Deserialize)]
pub struct Input {
    logits: Matrix,
    means: Vec<f64>,
    ys: Vec<f64>,
}

impl Problem for Input {
    const DIMENSIONS: &[(&str, [usize; 2])] = &[("states", [3, 32]), ("steps", [100, 2000])];
    const FORMS: &[Function] = &[LOOPS, COMBINATORS];

    fn generate(sizes: &[usize], random: &mut Random) -> Self {
        let (states, steps) = (sizes[0], sizes[1]);
        Self { logits: random.matrix(states, states), means: random.vector(states), ys: random.vector(steps) }
    }

    #[inline(always)]
    fn gradient(&self) -> (f64, Vec<f64>) {
        let (states, steps) = (self.means.len(), self.ys.len());
        let mut transition = self.logits.clone();
        for i in 0..states {
            softmax(&mut transition[i]);
        }

        let (mut beliefs, mut emissions) = (Matrix::zeros(steps + 1, states), Matrix::zeros(steps, states));
        let (mut evidences, mut next, mut total) = (vec![0.0; steps], vec![0.0; states], 0.0);
        beliefs[0].fill(1.0 / states as f64);
        for (t, y) in self.ys.iter().enumerate() {
            next.fill(0.0);
            transition.add_rows(&beliefs[t], &mut next);
            for ((next, emission), mean) in next.iter_mut().zip(&mut emissions[t]).zip(&self.means) {
                *emission = (-(y - mean).powi(2) / 2.0).exp();
                *next *= *emission;
            }
            evidences[t] = next.iter().sum();
            for (belief, next) in beliefs[t + 1].iter_mut().zip(&next) {
                *belief = next / evidences[t];
            }
            total += f64::ln(evidences[t]);
        }

        let (arrivals, mut d_transition) = (transition.transposed(), Matrix::zeros(states, states));
        let (mut d_means, mut d_belief, mut d_predicted) = (vec![0.0; states], vec![0.0; states], vec![0.0; states]);
        for (t, y) in self.ys.iter().enumerate().rev() {
            let (belief, emission) = (&beliefs[t + 1], &emissions[t]);
            let shared = 1.0 - dot(&d_belief, belief);
            for j in 0..states {
                d_means[j] += (d_belief[j] + shared) * belief[j] * (y - self.means[j]);
                d_predicted[j] = (d_belief[j] + shared) * emission[j] / evidences[t];
            }
            d_transition.add_outer(&beliefs[t], &d_predicted);
            d_belief.fill(0.0);
            arrivals.add_rows(&d_predicted, &mut d_belief);
        }
        for i in 0..states {
            pull_back_softmax(&mut d_transition[i], &transition[i]);
        }
        (total, [d_transition.reals, d_means].concat())
    }
}
