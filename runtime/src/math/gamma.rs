//! The logarithm of the gamma function, and its first two derivatives at positive arguments.

use std::f64::consts::PI;

use super::coefficients::gamma::{
    DIGAMMA, DIGAMMA_TAIL, HALF_LN_TAU, LGAMMA, LGAMMA_TAIL, RECIPROCAL_GAMMA, TRIGAMMA, TRIGAMMA_TAIL,
};
use super::double::Double;
use super::logarithm::{log_of_double, log_unchecked};
use super::simd::{Plain, Real, Simd, polynomial};

/// The pieces cover the arguments between these.
const FIRST_PIECE: f64 = 15.0 / 32.0;
const ASYMPTOTIC: f64 = 7.5;

/// The derivative of ln Γ of order 0, 1 or 2, from the pieces.
#[inline(always)]
fn tabulated<S: Simd, const ORDER: u8>(x: Real<S>) -> Real<S> {
    let near_pole = x.less(FIRST_PIECE);
    let shift = near_pole.select(1.0, 0.0);
    let piece = (x + shift).sub_bits(FIRST_PIECE) >> 50;
    let value = match ORDER {
        0 => LGAMMA.at(piece, x - (piece.lookup(&LGAMMA.centre) - shift)),
        1 => DIGAMMA.at(piece, x - (piece.lookup(&DIGAMMA.centre) - shift)),
        _ => TRIGAMMA.at(piece, x - (piece.lookup(&TRIGAMMA.centre) - shift)),
    };
    if !near_pole.any() {
        return value.high;
    }
    // From Γ(x) = Γ(x + 1) / x.
    let pole = match ORDER {
        0 => -log_unchecked(x),
        1 => Double::from(-1.0) / x,
        _ => Double::from(1.0) / Double::product(x, x),
    };
    near_pole.select((value + pole).high, value.high)
}

/// The same by Stirling's series.
#[inline(always)]
fn asymptotic<S: Simd, const ORDER: u8>(x: Real<S>) -> Real<S> {
    let reciprocal = Double::from(1.0) / x;
    let (inverse, square) = (reciprocal.high, reciprocal.high * reciprocal.high);
    match ORDER {
        0 => {
            let log = log_unchecked(x);
            let leading = Double { high: log.high - 1.0, ..log }.times(x);
            let rest = inverse.mul_add(polynomial(square, &LGAMMA_TAIL), log.high.mul_add(-0.5, HALF_LN_TAU));
            leading.corrected(rest).high
        }
        1 => log_unchecked(x).corrected(square.mul_add(polynomial(square, &DIGAMMA_TAIL), inverse * -0.5)).high,
        _ => reciprocal.corrected(square * inverse.mul_add(polynomial(square, &TRIGAMMA_TAIL), 0.5)).high,
    }
}

#[inline(always)]
fn derivative<S: Simd, const ORDER: u8>(x: Real<S>) -> Option<Real<S>> {
    x.between(1e-100, 1e100).require()?;
    let small = x.less(ASYMPTOTIC);
    let below = if small.any() { tabulated::<S, ORDER>(x) } else { x };
    Some(if small.all() { below } else { small.select(below, asymptotic::<S, ORDER>(x)) })
}

#[inline(always)]
pub fn lgamma<S: Simd>(x: Real<S>) -> Option<Real<S>> {
    derivative::<S, 0>(x)
}

#[inline(always)]
pub fn polygamma<S: Simd>(x: Real<S>, order: i64) -> Option<Real<S>> {
    match order {
        0 => derivative::<S, 1>(x),
        1 => derivative::<S, 2>(x),
        _ => None,
    }
}

/// Negative and extreme arguments.
pub fn rare_lgamma(x: f64) -> f64 {
    if x >= 1e100 && x.is_finite() {
        // Scaled down so that only the last product can overflow.
        return f64::from((log_unchecked::<Plain>(x.into()) - 1.0).times(x / 4096.0).rounded()) * 4096.0;
    }
    let pole = libm::round(x);
    let offset = x - pole;
    if !x.is_finite() || x > -1e-100 || offset == 0.0 {
        return libm::lgamma(x);
    }
    if x < -30.0 {
        // Γ(x) Γ(-x) = -π / (x sin πx), and this far out the second logarithm cannot cancel the first.
        let reflection = log_unchecked::<Plain>((PI / (x * libm::sin(PI * offset)).abs()).into());
        return (reflection - asymptotic::<Plain, 0>((-x).into())).high.into();
    }
    // |Γ| crosses one twice between poles, so 1/Γ is formed in double length before its logarithm is taken.
    let series = RECIPROCAL_GAMMA.iter().rev().fold(Double::<Plain>::from(0.0), |sum, &term| sum.times(offset) + term);
    let reciprocal = (0..=-pole as i32).fold(series, |product, k| product.times((offset - f64::from(k)).abs()));
    (-log_of_double(Double::ordered_sum(reciprocal.high, reciprocal.low)).high).into()
}
