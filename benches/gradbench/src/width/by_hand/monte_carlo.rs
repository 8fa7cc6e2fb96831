use serde::{Deserialize, Serialize};

use crate::tool::Function;
use crate::width::matrix::Matrix;
use crate::width::random::Random;
use crate::width::{LOOPS, Problem};

#[derive(Serialize, Deserialize)]
pub struct Input {
    spot: f64,
    rate: f64,
    volatilities: Vec<f64>,
    strike: f64,
    draws: Matrix,
}

impl Problem for Input {
    const DIMENSIONS: &[(&str, [usize; 2])] = &[("paths", [50, 4000]), ("steps", [12, 52])];
    const FORMS: &[Function] = &[LOOPS];

    fn generate(sizes: &[usize], random: &mut Random) -> Self {
        let (paths, steps) = (sizes[0], sizes[1]);
        let volatilities = (0..steps).map(|_| random.uniform(0.15, 0.3)).collect();
        Self { spot: 100.0, rate: 0.03, volatilities, strike: 98.0, draws: random.matrix(paths, steps) }
    }

    #[inline(always)]
    fn gradient(&self) -> (f64, Vec<f64>) {
        let steps = self.volatilities.len();
        let dt = 1.0 / steps as f64;
        let root_dt = dt.sqrt();
        let (mut prices, mut d_volatilities) = (vec![0.0; steps], vec![0.0; steps]);
        let (mut payoffs, mut d_spot, mut d_rate) = (0.0, 0.0, 0.0);
        for path in 0..self.draws.height {
            let draws = &self.draws[path];
            let (mut price, mut total) = (self.spot, 0.0);
            for ((slot, volatility), draw) in prices.iter_mut().zip(&self.volatilities).zip(draws) {
                price *= ((self.rate - volatility * volatility / 2.0) * dt + volatility * root_dt * draw).exp();
                total += price;
                *slot = price;
            }
            if total * dt > self.strike {
                payoffs += total * dt - self.strike;
                let mut d_growth = 0.0;
                for t in (0..steps).rev() {
                    d_growth += prices[t] * dt;
                    d_rate += d_growth * dt;
                    d_volatilities[t] += d_growth * (root_dt * draws[t] - self.volatilities[t] * dt);
                }
                d_spot += d_growth / self.spot;
            }
        }
        let scale = (-self.rate).exp() / self.draws.height as f64;
        (scale * payoffs, [d_spot, d_rate - payoffs].iter().chain(&d_volatilities).map(|d| scale * d).collect())
    }
}
