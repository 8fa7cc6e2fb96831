//! Derivatives of the digamma function of any order at any argument, in double length.
//!
//! The n-th is `(-1)ⁿ⁺¹ n! ζ(n + 1, x)`, where Hurwitz's `ζ(s, x)` is the sum of `(x + k)⁻ˢ` and `ζ(1, x)` stands for
//! `-ψ(x)`. Sums are taken in units of their largest term, so only the final scaling can overflow.

use super::MAX_ORDER;
use super::coefficients::elementary::LN_2;
use super::coefficients::gamma::BERNOULLI_WEIGHTS;
use super::power::repeated_product;
use super::simd::Plain;

type Double = super::double::Double<Plain>;

/// Where the Euler-Maclaurin formula takes over beyond `s`, and the relative size of the last term that counts.
#[derive(Clone, Copy)]
struct Precision {
    start: f64,
    tolerance: f64,
}

const SINGLE: Precision = Precision { start: 8.0, tolerance: 1e-19 };
/// At negative arguments the even orders have a zero between any two poles, where three sums cancel.
const DOUBLE: Precision = Precision { start: 24.0, tolerance: 1e-34 };

fn leading(x: Double) -> f64 {
    x.high.into()
}

/// The logarithm to full double length, by the series of `2 atanh((m - 1) / (m + 1))`.
fn log(x: Double) -> Double {
    let exponent = libm::ilogb(leading(x) * std::f64::consts::SQRT_2);
    let mantissa = x.times(libm::scalbn(1.0, -exponent));
    let ratio = (mantissa - 1.0) / (mantissa + 1.0);
    let square = ratio * ratio;
    let series =
        (0..22).rev().fold(Double::from(0.0), |sum, k| sum * square + Double::from(2.0) / f64::from(2 * k + 1));
    Double::from(LN_2).times(f64::from(exponent)) + series * ratio
}

/// `unitˢ ζ(s, x)` for `x ≥ unit > 0`.
fn zeta(s: u32, mut x: Double, unit: f64, precision: Precision) -> Double {
    let power = |x: Double| repeated_product(Double::from(unit) / x, s);
    let mut sum = Double::from(0.0);
    while leading(x) < precision.start + f64::from(s) {
        sum = sum + power(x);
        x = x + 1.0;
    }
    let first = power(x);
    let integral = if s == 1 { log(x).times(-unit) } else { first * x / f64::from(s - 1) };
    sum = sum + integral + first.times(0.5);
    let inverse_square = Double::from(1.0) / (x * x);
    let mut rising = f64::from(s);
    let mut slope = first.times(rising) / x;
    for weight in BERNOULLI_WEIGHTS {
        let term = slope * weight;
        sum = sum + term;
        if leading(term).abs() <= precision.tolerance * leading(sum).abs() {
            break;
        }
        slope = slope.times((rising + 1.0) * (rising + 2.0)) * inverse_square;
        rising += 2.0;
    }
    sum
}

/// `factor * n! / unitⁿ⁺¹`, with the exponent kept apart until the end.
fn rescale(factor: Double, n: u32, unit: f64) -> f64 {
    let (mantissa, unit_exponent) = libm::frexp(unit);
    let inverse = Double::from(1.0) / mantissa;
    let (mut product, mut exponent) = (factor * inverse, -unit_exponent);
    for k in 1..=n {
        product = product * inverse.times(f64::from(k));
        exponent -= unit_exponent;
        if leading(product).abs() > 1e200 {
            product = product.times(libm::scalbn(1.0, -600));
            exponent += 600;
        }
    }
    libm::scalbn(product.rounded().into(), exponent)
}

pub fn rare_polygamma(x: f64, order: i64) -> f64 {
    if x.is_nan() || x == f64::NEG_INFINITY || !(0..=MAX_ORDER).contains(&order) {
        return f64::NAN;
    }
    let (n, s) = (order as u32, order as u32 + 1);
    // (-1)ˢ, which is also the sign of the terms left of zero.
    let sign = if s % 2 == 0 { 1.0 } else { -1.0 };
    if x >= 1e100 {
        return match n {
            0 => libm::log(x),
            _ if x.is_infinite() => sign * 0.0,
            _ => sign * rescale(1.0.into(), n - 1, x),
        };
    }
    if x.abs() < 1e-100 {
        let side = if x.is_sign_negative() { 1.0 } else { sign };
        return side * if x == 0.0 { f64::INFINITY } else { rescale(1.0.into(), n, x.abs()) };
    }
    if x > 0.0 {
        return sign * rescale(zeta(s, x.into(), x, SINGLE), n, x);
    }
    let offset = x - libm::round(x);
    let distance = offset.abs();
    if distance == 0.0 {
        return if sign > 0.0 { f64::INFINITY } else { f64::NAN };
    }
    // The sum over all integers, less the terms left of x.
    let beyond = Double::from(1.0) - x;
    if distance == 0.5 && sign < 0.0 {
        return -rescale(zeta(s, beyond, leading(beyond), DOUBLE), n, leading(beyond));
    }
    let near = zeta(s, distance.into(), distance, DOUBLE);
    let far = zeta(s, Double::from(1.0) - distance, distance, DOUBLE);
    let (right, left) = if offset > 0.0 { (near, far) } else { (far, near) };
    rescale(right.times(sign) + left - zeta(s, beyond, distance, DOUBLE), n, distance)
}
