//! The circular functions and their inverses.

use std::f64::consts::FRAC_1_PI;

use super::coefficients::elementary::{
    ASIN, ATAN, ATAN_STEP_ERRORS, ATAN_STEPS, COS, COSINE_ERRORS, COSINES, PI, PI_16_PARTS, SIN, SINE_ERRORS, SINES,
};
use super::double::Double;
use super::simd::{Mask, Real, Simd, TO_INTEGER, polynomial};

/// An angle as a multiple of π/16 and a remainder.
#[derive(Clone, Copy)]
pub struct Angle<S> {
    /// Has the multiple in its low bits.
    index: Real<S>,
    remainder: Double<S>,
}

impl<S: Simd> Angle<S> {
    /// `None` where the multiple would pass 26 bits, so that its products with the parts of π/16 would round.
    #[inline(always)]
    pub fn new(x: Real<S>) -> Option<Self> {
        x.abs().less(1e7).require()?;
        let [first, second, third, fourth] = PI_16_PARTS;
        let index = x.mul_add(16.0 * FRAC_1_PI, TO_INTEGER);
        let multiple = index - TO_INTEGER;
        let exact = multiple.mul_add(-second, multiple.mul_add(-first, x));
        let high = multiple.mul_add(-third, exact);
        let low = multiple.mul_add(-fourth, multiple.mul_add(-third, exact - high));
        Some(Angle { index, remainder: Double { high, low } })
    }

    /// The angle whose sine is this one's cosine.
    #[inline(always)]
    pub fn plus_right_angle(self) -> Self {
        Angle { index: self.index.add_bits(f64::from_bits(8)), ..self }
    }

    /// The sine up to its sign, as `(a, b, c)` for `a + b * remainder.high + c`.
    #[inline(always)]
    fn expansion(self) -> (Real<S>, Real<S>, Real<S>) {
        let (sine, cosine) = (self.index.lookup(&SINES), self.index.lookup(&COSINES));
        let Double { high, low } = self.remainder;
        let square = high * high;
        let curvature = (cosine * high).mul_add(polynomial(square, &SIN), sine * polynomial(square, &COS));
        let errors = self.index.lookup(&COSINE_ERRORS).mul_add(high, self.index.lookup(&SINE_ERRORS));
        (sine, cosine, square.mul_add(curvature, cosine.mul_add(low, errors)))
    }

    #[inline(always)]
    fn sin(self) -> Real<S> {
        let (sine, cosine, rest) = self.expansion();
        (sine + cosine.mul_add(self.remainder.high, rest)).times_sign_of(self.index << 59)
    }

    /// The sine to about 59 bits.
    #[inline(always)]
    pub fn precise_sin(self) -> Double<S> {
        let (sine, cosine, rest) = self.expansion();
        let linear = Double::product(cosine, self.remainder.high);
        Double::ordered_sum(sine, linear.high).corrected(linear.low + rest).times_sign_of(self.index << 59)
    }
}

#[inline(always)]
pub fn sin<S: Simd>(x: Real<S>) -> Option<Real<S>> {
    Some(Angle::new(x.abs())?.sin().times_sign_of(x))
}

#[inline(always)]
pub fn cos<S: Simd>(x: Real<S>) -> Option<Real<S>> {
    Some(Angle::new(x)?.plus_right_angle().sin())
}

#[inline(always)]
pub fn tan<S: Simd>(x: Real<S>) -> Option<Real<S>> {
    let angle = Angle::new(x.abs())?;
    Some((angle.precise_sin() / angle.plus_right_angle().precise_sin()).rounded().times_sign_of(x))
}

/// `asin x` where `|x| ≤ 1/2`, and `acos |x|` with the sign of `x` in the other lanes, which the mask marks.
#[inline(always)]
fn small_arc<S: Simd>(x: Real<S>) -> Option<(Mask<S>, Double<S>)> {
    x.abs().less(1.0).require()?;
    // acos x = 2 asin sqrt((1 - x) / 2), which brings the steep end into the range of the polynomial.
    let steep = Real::from(0.5).less(x.abs());
    let half_gap = x.abs().mul_add(-0.5, 0.5);
    let chord = Double::from(half_gap * 4.0).sqrt();
    let (high, square) = (steep.select(chord.high, x.abs()), steep.select(half_gap, x * x));
    let rest = (high * square).mul_add(polynomial(square, &ASIN), steep.select(chord.low, 0.0));
    Some((steep, Double { high, low: rest }.times_sign_of(x)))
}

/// `turns * π + arc`, where the first term is zero or the larger.
#[inline(always)]
fn half_turns_plus<S: Simd>(turns: Real<S>, arc: Double<S>) -> Real<S> {
    let base = Double::ordered_sum(turns * PI[0], arc.high);
    base.high + (turns.mul_add(PI[1], base.low) + arc.low)
}

#[inline(always)]
pub fn asin<S: Simd>(x: Real<S>) -> Option<Real<S>> {
    let (steep, arc) = small_arc(x.abs())?;
    Some(half_turns_plus(steep.select(0.5, 0.0), arc.times_sign_of(steep.select(-0.0, 0.0))).times_sign_of(x))
}

#[inline(always)]
pub fn acos<S: Simd>(x: Real<S>) -> Option<Real<S>> {
    let (steep, arc) = small_arc(x)?;
    let turns = steep.select(-0.5, 0.0).times_sign_of(x) + 0.5;
    Some(half_turns_plus(turns, arc.times_sign_of(steep.select(0.0, -0.0))))
}

/// `atan c + atan((x - c) / (1 + x c))` for `x ≥ 0` and a nearby `c`, as a step from the table and the rest.
#[inline(always)]
fn atan_parts<S: Simd>(x: Real<S>) -> Double<S> {
    let x = x.min(1e18);
    // Rounds `x + 1` to three bits, mostly down: below a step, the quotient's error would weigh more in the sum.
    let rounded = (x.min(13.0) + 1.0).add_bits(f64::from_bits(1 << 48));
    let (near, index) = (rounded.and(!0 << 50) - 1.0, rounded.sub_bits(1.0) >> 50);
    let quotient = (x - near) / x.mul_add(near, 1.0);
    let square = quotient * quotient;
    let rest = (square * quotient).mul_add(polynomial(square, &ATAN), index.lookup(&ATAN_STEP_ERRORS));
    Double { high: index.lookup(&ATAN_STEPS), low: quotient + rest }
}

#[inline(always)]
pub fn atan<S: Simd>(x: Real<S>) -> Option<Real<S>> {
    x.require_numbers()?;
    Some(atan_parts(x.abs()).rounded().times_sign_of(x))
}

#[inline(always)]
pub fn atan2<S: Simd>(y: Real<S>, x: Real<S>) -> Option<Real<S>> {
    let slope = (y / x).abs();
    slope.require_numbers()?;
    let turns = Real::from(-0.5).times_sign_of(x) + 0.5;
    Some(half_turns_plus(turns, atan_parts(slope).times_sign_of(x)).times_sign_of(y))
}
