//! The generator's distributions, the independence of its draws, and their stability.

use gradlift_runtime::math::Unary;
use gradlift_runtime::math::random::{normal, uniform};

/// Pearson's test that pairs fill a 16 by 16 grid evenly, at five standard deviations on both sides.
fn assert_independent_and_uniform(pair: impl Fn(i64) -> (f64, f64)) {
    let mut counts = [0.0; 256];
    for (a, b) in (0..256 * 200).map(pair) {
        assert!(0.0 < a && a < 1.0 && 0.0 < b && b < 1.0);
        counts[(a * 16.0) as usize * 16 + (b * 16.0) as usize] += 1.0;
    }
    let statistic: f64 = counts.iter().map(|count| (count - 200.0) * (count - 200.0) / 200.0).sum();
    assert!((statistic - 255.0).abs() < 5.0 * 510f64.sqrt(), "{statistic}");
}

#[test]
fn uniform_draws_are_independent_across_indices_and_seeds() {
    assert_independent_and_uniform(|i| (uniform(0, 2 * i), uniform(0, 2 * i + 1)));
    assert_independent_and_uniform(|i| (uniform(2 * i, 0), uniform(2 * i + 1, 0)));
    assert_independent_and_uniform(|i| (uniform(1, i), uniform(2, i)));
    assert_independent_and_uniform(|i| (uniform(i, -5), uniform(-5, i)));
    assert_independent_and_uniform(|i| (uniform(3, i << 40), uniform(3, (i << 40) + i64::MIN)));
}

#[test]
fn normal_draws_are_normal_and_independent_of_uniform_ones() {
    let quantile = |seed, i| Unary::Erfc.eval(normal(seed, i) / 2f64.sqrt()) / 2.0;
    assert_independent_and_uniform(|i| (quantile(4, 2 * i), quantile(4, 2 * i + 1)));
    assert_independent_and_uniform(|i| (quantile(4, i), uniform(4, i)));
}

/// Users rely on the same draws from every machine and version.
#[test]
fn draws_are_fixed() {
    assert_eq!([uniform(0, 0), uniform(42, -1)], [0.23286544795475594, 0.29512892729013773]);
    assert_eq!([normal(0, 0), normal(42, 7)], [-1.2603231094435208, 1.212423394859452]);
}
