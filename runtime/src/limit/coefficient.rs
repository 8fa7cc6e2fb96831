//! A real that knows how much of it may be rounding.

use std::ops::{Add, Div, Mul, Neg};

/// Each result is given a pseudo-random error of up to this size, which later operations pass on to first order. Errors
/// so keep their signs, and do not pile up along a stable recurrence as bounds would.
const NOISE: f64 = 1.0 / (1u64 << 40) as f64;

/// How much larger the noise is than the rounding that it stands for.
pub const EXAGGERATION: f64 = NOISE / (0.5 * f64::EPSILON);

#[derive(Clone, Copy, Debug, Default)]
pub struct Coefficient {
    pub value: f64,
    pub noise: f64,
}

impl Coefficient {
    pub const fn exact(value: f64) -> Coefficient {
        Coefficient { value, noise: 0.0 }
    }

    /// The error comes from the bits, so that equal computations cancel exactly.
    pub fn rounded(value: f64, inherited: f64) -> Coefficient {
        let hash = (value.abs().to_bits() ^ 0x5851_f42d_4c95_7f2d).wrapping_mul(0x9e37_79b9_7f4a_7c15).cast_signed();
        let own = value * (hash as f64 * (NOISE / i64::MAX as f64));
        Coefficient { value, noise: if inherited.is_finite() { inherited + own } else { own } }
    }

    /// A function of this, given its value and its slope.
    pub fn through(self, value: f64, slope: f64) -> Coefficient {
        Coefficient::rounded(value, slope * self.noise)
    }

    /// The sum, unless nothing but rounding is left of it. A `strict` sum is one that the program itself computes, and
    /// whose last few bits may be all that it wants.
    pub fn plus(self, other: Coefficient, strict: bool) -> Option<Coefficient> {
        let (value, noise) = (self.value + other.value, self.noise + other.noise);
        let share = if strict { 1.0 / 64.0 } else { 1.0 };
        // The two errors may happen to cancel.
        let least = if self.noise == 0.0 && other.noise == 0.0 { 0.0 } else { NOISE / 16.0 * self.value.abs() };
        let is_lost = value.is_finite() && value.abs() <= share * noise.abs().max(least);
        (!is_lost).then(|| Coefficient::rounded(value, noise))
    }
}

impl Add for Coefficient {
    type Output = Coefficient;

    fn add(self, other: Coefficient) -> Coefficient {
        self.plus(other, false).unwrap_or_default()
    }
}

impl Neg for Coefficient {
    type Output = Coefficient;

    fn neg(self) -> Coefficient {
        Coefficient { value: -self.value, noise: -self.noise }
    }
}

impl Mul for Coefficient {
    type Output = Coefficient;

    fn mul(self, other: Coefficient) -> Coefficient {
        Coefficient::rounded(self.value * other.value, self.noise * other.value + self.value * other.noise)
    }
}

impl Div for Coefficient {
    type Output = Coefficient;

    fn div(self, other: Coefficient) -> Coefficient {
        let value = self.value / other.value;
        Coefficient::rounded(value, (self.noise - value * other.noise) / other.value)
    }
}
