//! The error function and its complement.

use super::coefficients::erf::{ERF, SCALED_ERFC};
use super::double::Double;
use super::exponential::times_exp;
use super::simd::{Real, Simd, TO_INTEGER};

#[inline(always)]
pub fn erf<S: Simd>(x: Real<S>) -> Option<Real<S>> {
    x.require_numbers()?;
    let magnitude = x.abs().min(6.0);
    let piece = magnitude.mul_add(64.0 / 25.0, TO_INTEGER);
    Some(ERF.at(piece, magnitude - piece.lookup(&ERF.centre)).high.times_sign_of(x))
}

#[inline(always)]
pub fn erfc<S: Simd>(x: Real<S>) -> Option<Real<S>> {
    x.require_numbers()?;
    let magnitude = x.abs().min(28.0);
    let piece = (magnitude + 2.0) >> 50;
    let scaled = SCALED_ERFC.at(piece, magnitude - piece.lookup(&SCALED_ERFC.centre));
    let tail = times_exp(scaled, Double::product(magnitude, -magnitude));
    Some(x.less(0.0).select(Real::from(2.0) - tail, tail))
}
