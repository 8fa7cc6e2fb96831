//! The derivatives of `sin(x) / x`.
//!
//! Differentiating `x f(x) = sin x` gives `x f⁽ⁿ⁾ + n f⁽ⁿ⁻¹⁾ = sin⁽ⁿ⁾ x`. Solved upward it is stable where `|x| > n`,
//! and solved downward elsewhere.

use super::MAX_ORDER;
use super::double::Double;
use super::simd::{Plain, Real, Simd, polynomial};
use super::trigonometric::Angle;

/// The Taylor series of the orders 0 to 2 in powers of x², after taking a factor `x` out of the odd one.
const SERIES: [[f64; 8]; 3] = {
    let mut series = [[0.0; 8]; 3];
    let (mut power, mut factorial) = (0, 1.0);
    while power < 16 {
        let mut order = power % 2;
        while order < 3 {
            let sign = if (order + power) % 4 == 0 { 1.0 } else { -1.0 };
            series[order][power / 2] = sign / (factorial * (order + power + 1) as f64);
            order += 2;
        }
        power += 1;
        factorial *= power as f64;
    }
    series
};

#[inline(always)]
fn derivative_of_sin<S: Simd>(sine: Double<S>, cosine: Double<S>, order: i64) -> Double<S> {
    let value = if order & 1 == 0 { sine } else { cosine };
    if order & 2 == 0 { value } else { -value }
}

#[inline(always)]
fn upward<S: Simd>(x: Real<S>, order: i64, sine: Double<S>, cosine: Double<S>) -> Real<S> {
    let mut value = sine / x;
    for k in 1..order + 1 {
        value = (derivative_of_sin(sine, cosine, k) - value.times(k as f64)) / x;
    }
    value.rounded()
}

#[inline(always)]
pub fn sinc<S: Simd>(x: Real<S>, order: i64) -> Option<Real<S>> {
    let &[constant, ref higher @ ..] = SERIES.get(usize::try_from(order).ok()?)?;
    let small = x.abs().less(0.5);
    let square = x * x;
    let even = polynomial(square, higher).mul_add(square, constant);
    let series = if order == 1 { even * x } else { even };
    if small.all() {
        return Some(series);
    }
    let angle = Angle::new(x)?;
    Some(small.select(series, upward(x, order, angle.precise_sin(), angle.plus_right_angle().precise_sin())))
}

/// High orders and huge arguments.
pub fn rare_sinc(x: f64, order: i64) -> f64 {
    if x.is_nan() || !(0..=MAX_ORDER).contains(&order) {
        return f64::NAN;
    }
    if x.is_infinite() {
        return 0.0;
    }
    let (sine, cosine) = match Angle::<Plain>::new(x.into()) {
        Some(angle) => (angle.precise_sin(), angle.plus_right_angle().precise_sin()),
        None => (libm::sin(x).into(), libm::cos(x).into()),
    };
    if x.abs() > 1e200 {
        return f64::from(derivative_of_sin(sine, cosine, order).high) / x;
    }
    if x.abs() > order as f64 {
        return upward(x.into(), order, sine, cosine).into();
    }
    let (mut sum, mut weight) = (Double::from(0.0), Double::<Plain>::from(1.0));
    let mut k = order + 1;
    while f64::from(weight.high).abs() > 1e-22 * x.abs().min(1.0) {
        weight = weight / k as f64;
        sum = sum + weight * derivative_of_sin(sine, cosine, k);
        weight = weight.times(-x);
        k += 1;
    }
    sum.rounded().into()
}
