//! Logarithms, and the inverse hyperbolic functions built on them.

use super::coefficients::elementary::{
    LN_2_PARTS, LOG, LOG_PRECISE, LOG_RECIPROCALS, LOG_STEP_ERRORS, LOG_STEPS, LOG2_E, LOG10_E, UNIT_LOG,
    UNIT_RECIPROCALS, UNIT_STEPS,
};
use super::double::{Double, split};
use super::simd::{FRACTION_BITS, ONE_BITS, Real, Simd, TO_INTEGER, polynomial};

/// Mantissas run from here to twice this, so that arguments on both sides of one have the exponent zero.
const LOWEST_MANTISSA: f64 = 45.0 / 64.0;

/// A positive normal `x` as `(1 + remainder) / factor`, with a small and exact remainder.
struct Reduced<S> {
    remainder: Real<S>,
    /// Meaningful below 2^1022.
    factor: Real<S>,
    /// `remainder - ln factor`, whose low part may reach 2^-27.
    linear: Double<S>,
}

impl<S: Simd> Reduced<S> {
    #[inline(always)]
    fn new(x: Real<S>) -> Self {
        let shifted = x.add_bits(f64::from_bits(ONE_BITS - LOWEST_MANTISSA.to_bits()));
        let exponent = (shifted >> 52).xor_bits(TO_INTEGER) - (TO_INTEGER + 1023.0);
        let mantissa = shifted.and(FRACTION_BITS).add_bits(LOWEST_MANTISSA);
        let index = shifted >> 48;
        let reciprocal = index.lookup(&LOG_RECIPROCALS);
        let remainder = if S::FUSED {
            mantissa.mul_add(reciprocal, -1.0)
        } else {
            let (high, low) = split(mantissa);
            high * reciprocal - 1.0 + low * reciprocal
        };
        let linear = Double::ordered_sum(exponent.mul_add(LN_2_PARTS[0], index.lookup(&LOG_STEPS)), remainder);
        let low = linear.low + exponent.mul_add(LN_2_PARTS[1], index.lookup(&LOG_STEP_ERRORS));
        Reduced { remainder, factor: reciprocal.add_bits(mantissa).sub_bits(x), linear: Double { low, ..linear } }
    }

    #[inline(always)]
    fn finish(self, low: Real<S>) -> Double<S> {
        let remainder = self.remainder;
        Double::ordered_sum(self.linear.high, (remainder * remainder).mul_add(polynomial(remainder, &LOG), low))
    }
}

/// `None` unless every lane is positive, normal and finite.
#[inline(always)]
pub fn require_normal<S: Simd>(x: Real<S>) -> Option<()> {
    x.between(f64::MIN_POSITIVE, f64::INFINITY).require()
}

/// The logarithm of a positive normal real, to about 55 bits.
#[inline(always)]
pub fn log_unchecked<S: Simd>(x: Real<S>) -> Double<S> {
    let reduced = Reduced::new(x);
    let low = reduced.linear.low;
    reduced.finish(low)
}

/// The same to about 64 bits, which a power needs since its exponent multiplies the error.
#[inline(always)]
pub fn precise_log<S: Simd>(x: Real<S>) -> Double<S> {
    let Reduced { remainder, linear, .. } = Reduced::new(x);
    let square = Double::product(remainder, remainder);
    let quadratic = Double::ordered_sum(linear.high, square.high * -0.5);
    let [third, higher @ ..] = LOG_PRECISE;
    let series = polynomial(remainder, &higher).mul_add(remainder, third);
    let low = square.low.mul_add(-0.5, linear.low) + quadratic.low;
    Double::ordered_sum(quadratic.high, (square.high * remainder).mul_add(series, low))
}

/// The logarithm of a normal value below 2^1022.
#[inline(always)]
pub fn log_of_double<S: Simd>(x: Double<S>) -> Double<S> {
    let reduced = Reduced::new(x.high);
    // `low / high`, to first order in the remainder.
    let low = (x.low * reduced.factor).mul_add(Real::from(1.0) - reduced.remainder, reduced.linear.low);
    reduced.finish(low)
}

/// `ln(1 + x)` for `x` from 0 to 1, where there is no exponent to take out.
#[inline(always)]
pub fn log1p_of_fraction<S: Simd>(x: Real<S>) -> Real<S> {
    // Rounds mostly down: below a step, the remainder's error would weigh more in the sum.
    let index = x.mul_add(15.0, -0.25) + TO_INTEGER;
    let reciprocal = index.lookup(&UNIT_RECIPROCALS);
    let remainder = x.mul_add(reciprocal, reciprocal - 1.0);
    index.lookup(&UNIT_STEPS) + (remainder * remainder).mul_add(polynomial(remainder, &UNIT_LOG), remainder)
}

#[inline(always)]
pub fn log<S: Simd>(x: Real<S>) -> Option<Real<S>> {
    require_normal(x)?;
    Some(log_unchecked(x).high)
}

#[inline(always)]
pub fn log2<S: Simd>(x: Real<S>) -> Option<Real<S>> {
    require_normal(x)?;
    Some((log_unchecked(x) * LOG2_E).rounded())
}

#[inline(always)]
pub fn log10<S: Simd>(x: Real<S>) -> Option<Real<S>> {
    require_normal(x)?;
    Some((log_unchecked(x) * LOG10_E).rounded())
}

#[inline(always)]
pub fn log1p<S: Simd>(x: Real<S>) -> Option<Real<S>> {
    x.between(-1.0, 1e300).require()?;
    // The sum is inexact only from 2^53, where its low part no longer counts.
    Some(log_of_double(Double::ordered_sum(1.0.into(), x)).high.abs().times_sign_of(x))
}

/// `ln(x + sqrt(x² + offset))`.
#[inline(always)]
fn log_of_root_sum<S: Simd>(x: Real<S>, offset: f64) -> Real<S> {
    log_of_double((Double::product(x, x) + offset).sqrt() + x).high
}

#[inline(always)]
pub fn asinh<S: Simd>(x: Real<S>) -> Option<Real<S>> {
    x.abs().less(1e150).require()?;
    Some(x.abs().less(1e-9).select(x, log_of_root_sum(x.abs(), 1.0).times_sign_of(x)))
}

#[inline(always)]
pub fn acosh<S: Simd>(x: Real<S>) -> Option<Real<S>> {
    x.between(1.0, 1e150).require()?;
    Some(log_of_root_sum(x, -1.0))
}

#[inline(always)]
pub fn atanh<S: Simd>(x: Real<S>) -> Option<Real<S>> {
    let magnitude = x.abs();
    magnitude.less(1.0).require()?;
    let ratio = Double::ordered_sum(1.0.into(), magnitude) / Double::ordered_sum(1.0.into(), -magnitude);
    Some(magnitude.less(1e-9).select(x, (log_of_double(ratio).high * 0.5).times_sign_of(x)))
}
