//! Summaries of draws. R-hat and the effective sizes are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021),
//! on split chains of normal scores, as Stan and ArviZ report them.

use serde::Serialize;

use crate::drivers::dot;

/// The posterior of one real. What the draws are too few for, or what a constant does not have, is NaN.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    pub mean: f64,
    pub sd: f64,
    pub q5: f64,
    pub q50: f64,
    pub q95: f64,
    /// The larger of the bulk's and the tails'.
    pub rhat: f64,
    /// The effective size for the bulk.
    pub ess: f64,
    /// The smaller of those for the 5% and 95% quantiles.
    pub ess_tail: f64,
}

/// Summarises the reals of chains whose diagnosed part has one length.
pub struct Summarizer {
    /// That of each half of a chain.
    half: usize,
    /// The normal score of each rank and each half rank, for ties.
    scores: Vec<f64>,
}

impl Summarizer {
    /// Chains of other lengths, as after an interruption, are diagnosed on as many draws as the shortest has.
    pub fn new(lengths: &[usize]) -> Self {
        let half = lengths.iter().min().map_or(0, |shortest| shortest / 2);
        let count = 2 * half * lengths.len();
        let mut scores = vec![0.0; (2 * count).saturating_sub(1)];
        let mut score = 0.0;
        for twice in (0..count.saturating_sub(1)).rev() {
            score = normal_quantile((twice as f64 / 2.0 + 0.625) / (count as f64 + 0.25), score);
            (scores[twice], scores[2 * count - 2 - twice]) = (score, -score);
        }
        Self { half, scores }
    }

    pub fn summarize(&self, chains: &[Vec<f64>]) -> Summary {
        let all = chains.concat();
        let (mean, variance) = moments(&all);
        let halves = chains.iter().flat_map(|chain| [&chain[..self.half], &chain[chain.len() - self.half..]]);
        let split: Vec<f64> = halves.flatten().copied().collect();
        let mut order: Vec<(f64, usize)> = split.iter().copied().zip(0..).collect();
        order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let mut sorted = if split.len() == all.len() { order.iter().map(|(value, _)| *value).collect() } else { all };
        sorted.sort_by(f64::total_cmp);
        let [q5, q50, q95] = [0.05, 0.5, 0.95].map(|share| quantile(&sorted, share));
        let (nan, is_constant) = (f64::NAN, sorted.first() == sorted.last());
        let mut summary = Summary { mean, sd: variance.sqrt(), q5, q50, q95, rhat: nan, ess: nan, ess_tail: nan };
        if is_constant && sorted.len() > 1 {
            (summary.mean, summary.sd) = (q50, 0.0);
        } else if self.half >= 4 {
            let bulk = self.normal_scores(&order);
            // The distances fall and then rise, which a stable sort merges in one pass.
            order.iter_mut().for_each(|(value, _)| *value = (*value - q50).abs());
            order.sort_by(|a, b| a.0.total_cmp(&b.0));
            summary.rhat = self.rhat(&bulk).max(self.rhat(&self.normal_scores(&order)));
            summary.ess = self.effective_size(bulk);
            let below =
                |bound: f64| self.effective_size(split.iter().map(|&value| f64::from(value <= bound)).collect());
            summary.ess_tail = below(q5).min(below(q95));
        }
        summary
    }

    /// From values in ascending order, with their places.
    fn normal_scores(&self, order: &[(f64, usize)]) -> Vec<f64> {
        let (mut scores, mut below) = (vec![0.0; order.len()], 0);
        for ties in order.chunk_by(|a, b| a.0 == b.0) {
            ties.iter().for_each(|&(_, place)| scores[place] = self.scores[2 * below + ties.len() - 1]);
            below += ties.len();
        }
        scores
    }

    /// The mean variance within the halves, and the estimate of the whole variance that adds that between them.
    fn variances(&self, split: &[f64]) -> (f64, f64) {
        let (means, variances): (Vec<f64>, Vec<f64>) = split.chunks_exact(self.half).map(moments).unzip();
        let within = moments(&variances).0;
        (within, within * (1.0 - (self.half as f64).recip()) + moments(&means).1)
    }

    fn rhat(&self, split: &[f64]) -> f64 {
        let (within, whole) = self.variances(split);
        (whole / within).sqrt()
    }

    /// Sums the autocorrelations in pairs while those are positive, and makes the pairs fall, as Geyer does.
    fn effective_size(&self, mut split: Vec<f64>) -> f64 {
        let ((within, whole), count) = (self.variances(&split), split.len() as f64);
        for half in split.chunks_exact_mut(self.half) {
            let mean = moments(half).0;
            half.iter_mut().for_each(|value| *value -= mean);
        }
        let correlation = |lag: usize| {
            let products = split.chunks_exact(self.half).map(|half| dot(&half[lag..], &half[..self.half - lag]));
            if lag == 0 { 1.0 } else { 1.0 - (within - products.sum::<f64>() / count) / whole }
        };
        let (mut time, mut least_pair, mut lag) = (-1.0, f64::INFINITY, 0);
        loop {
            let even = correlation(lag);
            let pair = even + correlation(lag + 1);
            if !(pair > 0.0 && lag + 4 < self.half) {
                return if pair.is_nan() {
                    f64::NAN
                } else {
                    count / (time + even.max(0.0)).max(count.log10().recip())
                };
            }
            // Far out the pairs change slowly, so a chain that hardly moves is not summed at every lag.
            let stride = 1 + lag / 1000 * 10;
            least_pair = least_pair.min(pair);
            time += 2.0 * least_pair * stride as f64;
            lag = (lag + 2 * stride).min(self.half - 2);
        }
    }
}

/// The mean and the unbiased variance.
pub fn moments(values: &[f64]) -> (f64, f64) {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    (mean, values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len().saturating_sub(1) as f64)
}

pub fn quantile(sorted: &[f64], share: f64) -> f64 {
    let place = share * sorted.len().saturating_sub(1) as f64;
    let at = |index: f64| sorted.get(index as usize).copied().unwrap_or(f64::NAN);
    at(place.floor()) + place.fract() * (at(place.ceil()) - at(place.floor()))
}

/// For a share below a half, by Newton's method from a `guess` between it and 0, where that cannot overshoot.
fn normal_quantile(share: f64, mut guess: f64) -> f64 {
    use std::f64::consts::{SQRT_2, TAU};
    loop {
        let excess = 0.5 * gradlift_runtime::math::Unary::Erfc.eval(-guess / SQRT_2) - share;
        let step = excess * TAU.sqrt() * (0.5 * guess * guess).exp();
        guess -= step;
        if step.abs() < 1e-6 {
            return guess;
        }
    }
}

#[cfg(test)]
mod tests {
    use gradlift_runtime::math::random::normal;

    use super::*;

    /// Four chains of unit variance in which each draw keeps this share of the last.
    fn summary(kept: f64, adjust: impl Fn(i64, f64) -> f64) -> Summary {
        let chain = |seed| {
            let mut state = normal(seed, -1);
            let step = |index| {
                state = kept * state + (1.0 - kept * kept).sqrt() * normal(seed, index);
                adjust(seed, state)
            };
            (0..5000).map(step).collect()
        };
        Summarizer::new(&[5000; 4]).summarize(&[1, 2, 3, 4].map(chain))
    }

    #[test]
    fn the_effective_size_is_that_of_an_autoregression() {
        for kept in [-0.3, 0.0, 0.8] {
            let Summary { ess, rhat, q95, sd, .. } = summary(kept, |_, draw| draw);
            assert!((ess / (20000.0 * (1.0 - kept) / (1.0 + kept)) - 1.0).abs() < 0.15, "{kept}: {ess}");
            assert!(rhat < 1.005 && (q95 - 1.645).abs() < 0.1 && (sd - 1.0).abs() < 0.05);
        }
    }

    #[test]
    fn rhat_sees_a_chain_of_another_place_or_width() {
        assert!(summary(0.0, |chain, draw| draw + f64::from(chain == 1)).rhat > 1.05);
        assert!(summary(0.0, |chain, draw| if chain == 1 { 3.0 * draw } else { draw }).rhat > 1.05);
    }
}
