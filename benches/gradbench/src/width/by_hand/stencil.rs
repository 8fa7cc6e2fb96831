use serde::{Deserialize, Serialize};

use crate::tool::Function;
use crate::width::matrix::Matrix;
use crate::width::random::Random;
use crate::width::{COMBINATORS, LOOPS, Problem};

#[derive(Serialize, Deserialize)]
pub struct Input {
    diffusivity: Matrix,
    start: Matrix,
    target: Matrix,
    steps: usize,
}

impl Problem for Input {
    const DIMENSIONS: &[(&str, [usize; 2])] = &[("side", [16, 128]), ("steps", [5, 50])];
    const FORMS: &[Function] = &[LOOPS, COMBINATORS];

    fn generate(sizes: &[usize], random: &mut Random) -> Self {
        let (side, steps) = (sizes[0], sizes[1]);
        let diffusivity = Matrix::from_fn(side, side, |_, _| random.uniform(0.05, 0.2));
        Self { diffusivity, start: random.matrix(side, side), target: random.matrix(side, side), steps }
    }

    #[inline(always)]
    fn gradient(&self) -> (f64, Vec<f64>) {
        let (n, diffusivity) = (self.start.width, &self.diffusivity.reals);
        let (mut u, mut curvatures) = (self.start.reals.clone(), Matrix::zeros(self.steps, n * n));
        for step in 0..self.steps {
            laplacian(&u, n, &mut curvatures[step]);
            for ((u, diffusivity), curvature) in u.iter_mut().zip(diffusivity).zip(&curvatures[step]) {
                *u += diffusivity * curvature;
            }
        }

        let mut d_u: Vec<f64> = u.iter().zip(&self.target.reals).map(|(u, target)| 2.0 * (u - target)).collect();
        let total = d_u.iter().map(|d| d * d).sum::<f64>() / 4.0;
        // The edges are held, so nothing flows back through them.
        for i in 0..n {
            for edge in [i, i * n, i * n + n - 1, (n - 1) * n + i] {
                d_u[edge] = 0.0;
            }
        }
        let (mut d_diffusivity, mut flow, mut spread) = (vec![0.0; n * n], vec![0.0; n * n], vec![0.0; n * n]);
        for step in (0..self.steps).rev() {
            let curvature = &curvatures[step];
            for k in 0..n * n {
                d_u[k] += spread[k];
                d_diffusivity[k] += d_u[k] * curvature[k];
                flow[k] = d_u[k] * diffusivity[k];
            }
            laplacian(&flow, n, &mut spread);
        }
        (total, d_diffusivity)
    }
}

/// Writes the interior of an `n` by `n` grid.
#[inline(always)]
fn laplacian(u: &[f64], n: usize, result: &mut [f64]) {
    for i in 1..n - 1 {
        let run = |start: usize| &u[start..][..n - 2];
        let at = i * n + 1;
        let (above, left, middle, right, below) = (run(at - n), run(at - 1), run(at), run(at + 1), run(at + n));
        for (j, result) in result[at..][..n - 2].iter_mut().enumerate() {
            *result = above[j] + below[j] + left[j] + right[j] - 4.0 * middle[j];
        }
    }
}
