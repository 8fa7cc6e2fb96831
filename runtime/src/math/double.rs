//! Arithmetic on unevaluated sums of two reals, which carry about 104 bits.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::simd::{Real, Simd};

/// `high + low`. The operators need `low` to be within a few ulp of `high`, and keep it so.
#[derive(Clone, Copy)]
pub struct Double<S> {
    pub high: Real<S>,
    pub low: Real<S>,
}

/// Two parts of 26 bits, whose products are exact.
#[inline(always)]
pub fn split<S: Simd>(x: Real<S>) -> (Real<S>, Real<S>) {
    let high = x.add_bits(f64::from_bits(1 << 26)).and(!0 << 27);
    (high, x - high)
}

impl<S: Simd> Double<S> {
    /// The exact sum.
    #[inline(always)]
    pub fn sum(a: Real<S>, b: Real<S>) -> Self {
        let high = a + b;
        let share_of_b = high - a;
        Double { high, low: (a - (high - share_of_b)) + (b - share_of_b) }
    }

    /// The exact sum, if `large` is a multiple of the ulp of `small`, as it is when it is the larger.
    #[inline(always)]
    pub fn ordered_sum(large: Real<S>, small: Real<S>) -> Self {
        let high = large + small;
        Double { high, low: (large - high) + small }
    }

    /// The exact product, short of underflow and overflow.
    #[inline(always)]
    pub fn product(a: Real<S>, b: Real<S>) -> Self {
        let high = a * b;
        if S::FUSED {
            return Double { high, low: a.mul_add(b, -high) };
        }
        let ((a_high, a_low), (b_high, b_low)) = (split(a), split(b));
        Double { high, low: a_high * b_high - high + a_high * b_low + a_low * b_high + a_low * b_low }
    }

    #[inline(always)]
    pub fn rounded(self) -> Real<S> {
        self.high + self.low
    }

    /// Adds a correction that is smaller than the value.
    #[inline(always)]
    pub fn corrected(self, correction: Real<S>) -> Self {
        Self::ordered_sum(self.high, self.low + correction)
    }

    /// The product with a real.
    #[inline(always)]
    pub fn times(self, factor: impl Into<Real<S>>) -> Self {
        let factor = factor.into();
        let Double { high, low } = Self::product(self.high, factor);
        Double { high, low: self.low.mul_add(factor, low) }
    }

    #[inline(always)]
    pub fn times_sign_of(self, other: Real<S>) -> Self {
        Double { high: self.high.times_sign_of(other), low: self.low.times_sign_of(other) }
    }

    /// The square root of a positive value.
    #[inline(always)]
    pub fn sqrt(self) -> Self {
        let high = self.high.sqrt();
        Double { high, low: self.minus_product(high, high) / (high + high) }
    }

    /// `self - a * b`, where the two nearly cancel.
    #[inline(always)]
    fn minus_product(self, a: Real<S>, b: Real<S>) -> Real<S> {
        if S::FUSED {
            return a.mul_add(-b, self.high) + self.low;
        }
        let product = Self::product(a, b);
        self.high - product.high - product.low + self.low
    }
}

impl<S: Simd> From<Real<S>> for Double<S> {
    #[inline(always)]
    fn from(high: Real<S>) -> Self {
        // Adding -0 changes nothing, so the compiler drops it.
        Double { high, low: (-0.0).into() }
    }
}

impl<S: Simd> From<f64> for Double<S> {
    #[inline(always)]
    fn from(value: f64) -> Self {
        Real::from(value).into()
    }
}

impl<S: Simd> From<[f64; 2]> for Double<S> {
    #[inline(always)]
    fn from([high, low]: [f64; 2]) -> Self {
        Double { high: high.into(), low: low.into() }
    }
}

impl<S: Simd> Neg for Double<S> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        Double { high: -self.high, low: -self.low }
    }
}

impl<S: Simd, T: Into<Double<S>>> Add<T> for Double<S> {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: T) -> Self {
        let other = other.into();
        Self::sum(self.high, other.high).corrected(self.low + other.low)
    }
}

impl<S: Simd, T: Into<Double<S>>> Sub<T> for Double<S> {
    type Output = Self;
    #[inline(always)]
    fn sub(self, other: T) -> Self {
        self + -other.into()
    }
}

impl<S: Simd, T: Into<Double<S>>> Mul<T> for Double<S> {
    type Output = Self;
    #[inline(always)]
    fn mul(self, other: T) -> Self {
        let other = other.into();
        let Double { high, low } = self.times(other.high);
        Double { high, low: self.high.mul_add(other.low, low) }
    }
}

impl<S: Simd, T: Into<Double<S>>> Div<T> for Double<S> {
    type Output = Self;
    #[inline(always)]
    fn div(self, other: T) -> Self {
        let other = other.into();
        let reciprocal = other.high.reciprocal();
        let high = self.high * reciprocal;
        Double { high, low: (self.minus_product(high, other.high) - high * other.low) * reciprocal }
    }
}
