//! Powers, roots and rounding.

use super::coefficients::elementary::THIRD;
use super::double::Double;
use super::exponential::exp_of_double;
use super::logarithm::{log_unchecked, precise_log, require_normal};
use super::simd::{Mask, Real, Simd, TO_INTEGER};

/// The largest exponent for which [`small_power`] stays within about 2 ulp, since each product rounds.
pub const MAX_SMALL_POWER: u32 = 4;

/// Up to this exponent, squaring in double length is faster than a logarithm and an exponential.
const MAX_SQUARED_POWER: u64 = 64;

/// `x` to the power `n ≥ 1`, multiplied in the order that `Indexed::PowInt` uses up to [`MAX_SMALL_POWER`].
#[inline(always)]
pub fn small_power<T: Copy>(x: T, n: u32, mut multiply: impl FnMut(T, T) -> T) -> T {
    let mut power = x;
    for bit in (0..n.ilog2()).rev() {
        power = multiply(power, power);
        if n >> bit & 1 == 1 {
            power = multiply(power, x);
        }
    }
    power
}

/// [`small_power`] by the type's own product.
#[inline(always)]
pub fn repeated_product<T: Copy + std::ops::Mul<Output = T>>(x: T, n: u32) -> T {
    small_power(
        x,
        n,
        #[inline(always)]
        |a, b| a * b,
    )
}

/// Where an exponent is a small integer and a half.
#[inline(always)]
pub fn is_half<S: Simd>(y: Real<S>) -> Mask<S> {
    (y - (y + TO_INTEGER - TO_INTEGER)).abs().equal(0.5) & y.abs().less(4.0)
}

/// `x` to such a power, by its square root.
#[inline(always)]
pub fn half_power<S: Simd>(x: Real<S>, y: f64) -> Option<Real<S>> {
    x.between(if y > 0.0 { -f64::from_bits(1) } else { 1e-70 }, 1e70).require()?;
    let x = x.abs();
    if y == 0.5 {
        return Some(x.sqrt());
    }
    // What the root misses of `x^1.5` needs no division.
    let (root, whole) = (x.sqrt(), y.abs() as u32);
    let square = Double::product(root, root);
    let mut power = Double::product(x, root);
    power.low = ((x - square.high) - square.low).mul_add(root * 0.5, power.low);
    for _ in 1..whole {
        power = power.times(x);
    }
    Some(if y > 0.0 { power } else { Double::from(if whole == 0 { x } else { 1.0.into() }) / power }.rounded())
}

#[inline(always)]
pub fn pow<S: Simd>(x: Real<S>, y: Real<S>) -> Option<Real<S>> {
    if is_half(y).any() {
        let mut exponents = [0.0; 8];
        y.store(&mut exponents);
        y.equal(exponents[0]).require()?;
        return half_power(x, exponents[0]);
    }
    require_normal(x.abs())?;
    let magnitude = exp_of_double(precise_log(x.abs()).times(y))?;
    let negative = x.less(0.0);
    if !negative.any() {
        return Some(magnitude);
    }
    let exponent = negative.select(y, 0.0);
    let integer = exponent + TO_INTEGER;
    ((integer - TO_INTEGER).equal(exponent) & exponent.abs().less(1e15)).require()?;
    Some(magnitude.xor_bits(integer << 63))
}

#[inline(always)]
pub fn pow_int<S: Simd>(x: Real<S>, n: i64) -> Option<Real<S>> {
    let count = n.unsigned_abs();
    if n == 0 {
        return Some(1.0.into());
    }
    if (1..=MAX_SMALL_POWER.into()).contains(&n) {
        x.require_numbers()?;
        return Some(repeated_product(x, count as u32));
    }
    // The reciprocal of a rounded cube would already pass 2 ulp.
    if count <= 2 {
        let power = repeated_product(x, count as u32);
        require_normal(power.abs())?;
        return Some(power.reciprocal());
    }
    if count <= MAX_SQUARED_POWER {
        let power = repeated_product(Double::from(x), count as u32);
        power.high.abs().between(1e-280, 1e280).require()?;
        return Some(if n > 0 { power } else { Double::from(1.0) / power }.rounded());
    }
    require_normal(x.abs())?;
    let exponent = Double::ordered_sum(((n & !0xfff) as f64).into(), ((n & 0xfff) as f64).into());
    let magnitude = exp_of_double(precise_log(x.abs()) * exponent)?;
    Some(if n & 1 == 1 { magnitude.times_sign_of(x) } else { magnitude })
}

/// For what [`pow_int`] leaves. Where `n` is too large to be a real, the result is then zero or infinite anyway.
pub fn rare_pow_int(x: f64, n: i64) -> f64 {
    let magnitude = libm::pow(x.abs(), n as f64);
    if n & 1 == 1 { magnitude.copysign(x) } else { magnitude }
}

#[inline(always)]
pub fn cbrt<S: Simd>(x: Real<S>) -> Option<Real<S>> {
    require_normal(x.abs())?;
    Some(exp_of_double(log_unchecked(x.abs()) * THIRD)?.times_sign_of(x))
}

#[inline(always)]
pub fn hypot<S: Simd>(x: Real<S>, y: Real<S>) -> Option<Real<S>> {
    // Ordered, so that the result is symmetric although only one square is rounded.
    let (large, small) = (x.abs().max(y.abs()), x.abs().min(y.abs()));
    (large.between(1e-140, 1e150) & x.ordered(y)).require()?;
    Some(large.mul_add(large, small * small).sqrt())
}

/// The nearest integer, with halves going away from zero.
#[inline(always)]
pub fn round<S: Simd>(x: Real<S>) -> Option<Real<S>> {
    const ALL_INTEGERS: f64 = (1u64 << 52) as f64;
    let magnitude = x.abs();
    magnitude.less(ALL_INTEGERS).require()?;
    let even = magnitude + ALL_INTEGERS - ALL_INTEGERS;
    Some((even + (magnitude - even).equal(0.5).select(1.0, 0.0)).times_sign_of(x))
}
