use serde::{Deserialize, Serialize};

use crate::tool::Function;
use crate::width::matrix::Matrix;
use crate::width::random::Random;
use crate::width::{LOOPS, Problem};

#[derive(Serialize, Deserialize)]
pub struct Input {
    series: Vec<f64>,
    reference: Vec<f64>,
}

impl Problem for Input {
    const DIMENSIONS: &[(&str, [usize; 2])] = &[("length", [16, 400])];
    const FORMS: &[Function] = &[LOOPS];

    fn generate(sizes: &[usize], random: &mut Random) -> Self {
        Self { series: random.vector(sizes[0]), reference: random.vector(sizes[0]) }
    }

    #[inline(always)]
    fn gradient(&self) -> (f64, Vec<f64>) {
        const FAR: f64 = 1e30;
        let (n, m) = (self.series.len(), self.reference.len());
        let mut cost = Matrix::from_fn(n + 1, m + 1, |i, j| if i + j == 0 { 0.0 } else { FAR });
        // For each cell, the slopes of its smooth minimum.
        let mut shares = Vec::with_capacity(n * m);
        for (i, x) in self.series.iter().enumerate() {
            for (j, y) in self.reference.iter().enumerate() {
                let before = [cost[i][j], cost[i][j + 1], cost[i + 1][j]];
                let least = before[0].min(before[1]).min(before[2]);
                let weights = before.map(|cost| (least - cost).exp());
                let total = weights[0] + weights[1] + weights[2];
                cost[i + 1][j + 1] = (x - y).powi(2) + least - total.ln();
                shares.push(weights.map(|weight| weight / total));
            }
        }

        let (mut d_cost, mut d_series) = (Matrix::zeros_like(&cost), vec![0.0; n]);
        d_cost[n][m] = 1.0;
        for (i, x) in self.series.iter().enumerate().rev() {
            for (j, y) in self.reference.iter().enumerate().rev() {
                let (d_cell, [diagonal, above, left]) = (d_cost[i + 1][j + 1], shares[i * m + j]);
                d_series[i] += d_cell * 2.0 * (x - y);
                d_cost[i][j] += d_cell * diagonal;
                d_cost[i][j + 1] += d_cell * above;
                d_cost[i + 1][j] += d_cell * left;
            }
        }
        (cost[n][m], d_series)
    }
}
