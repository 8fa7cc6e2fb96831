//! Operators and helpers over any [`Simd`].

use std::ops::{Add, BitAnd, Div, Mul, Neg, Shl, Shr, Sub};

use super::portable::Scalar;
use super::{SIGN_BITS, Simd, Table};

/// A real in each lane. An `f64` operand stands for itself in every lane.
#[derive(Clone, Copy)]
pub(crate) struct Real<S>(pub S);

/// A truth value in each lane.
#[derive(Clone, Copy)]
pub(crate) struct Mask<S: Simd>(S::Mask);

impl<S: Simd> From<f64> for Real<S> {
    #[inline(always)]
    fn from(value: f64) -> Self {
        Real(S::splat(value))
    }
}

impl<const FUSED: bool> From<Real<Scalar<FUSED>>> for f64 {
    #[inline(always)]
    fn from(value: Real<Scalar<FUSED>>) -> f64 {
        value.0.0
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl<S: Simd, T: Into<Real<S>>> $operator<T> for Real<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: T) -> Self {
                Real(self.0.$method(other.into().0))
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl<S: Simd> Neg for Real<S> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        self.xor_bits(-0.0)
    }
}

impl<S: Simd> Shl<i32> for Real<S> {
    type Output = Self;
    #[inline(always)]
    fn shl(self, count: i32) -> Self {
        Real(self.0.shift_left(count))
    }
}

impl<S: Simd> Shr<i32> for Real<S> {
    type Output = Self;
    #[inline(always)]
    fn shr(self, count: i32) -> Self {
        Real(self.0.shift_right(count))
    }
}

macro_rules! methods {
    ($result:ident: $($method:ident),*) => {$(
        #[inline(always)]
        pub fn $method(self, other: impl Into<Self>) -> $result<S> {
            $result(self.0.$method(other.into().0))
        }
    )*};
}

impl<S: Simd> Real<S> {
    methods!(Real: min, max, scale, xor_bits, add_bits, sub_bits);
    methods!(Mask: less, equal, ordered);

    #[inline(always)]
    pub fn load(values: &[f64]) -> Self {
        Real(S::load(values))
    }

    #[inline(always)]
    pub fn store(self, values: &mut [f64]) {
        self.0.store(values);
    }

    #[inline(always)]
    pub fn load_some(values: &[f64]) -> Self {
        Real(S::load_some(values))
    }

    #[inline(always)]
    pub fn store_some(self, values: &mut [f64]) {
        self.0.store_some(values);
    }

    #[inline(always)]
    pub fn lookup(self, table: &Table) -> Self {
        Real(self.0.lookup(table))
    }

    #[inline(always)]
    pub fn mul_add(self, factor: impl Into<Self>, addend: impl Into<Self>) -> Self {
        Real(self.0.mul_add(factor.into().0, addend.into().0))
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Real(self.0.sqrt())
    }

    #[inline(always)]
    pub fn reciprocal(self) -> Self {
        Self::from(1.0) / self
    }

    #[inline(always)]
    pub fn and(self, bits: u64) -> Self {
        Real(self.0.and_bits(S::splat(f64::from_bits(bits))))
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        self.and(!SIGN_BITS)
    }

    /// Negated where the sign bit of `other` is set.
    #[inline(always)]
    pub fn times_sign_of(self, other: Self) -> Self {
        self.xor_bits(other.and(SIGN_BITS))
    }

    /// Where `low < self < high`.
    #[inline(always)]
    pub fn between(self, low: f64, high: f64) -> Mask<S> {
        Self::from(low).less(self) & self.less(high)
    }

    /// `None` if a lane is NaN.
    #[inline(always)]
    pub fn require_numbers(self) -> Option<()> {
        self.ordered(self).require()
    }
}

impl<S: Simd> BitAnd for Mask<S> {
    type Output = Self;
    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Mask(S::both(self.0, other.0))
    }
}

impl<S: Simd> Mask<S> {
    #[inline(always)]
    pub fn bits(self) -> u32 {
        S::bitmask(self.0)
    }

    #[inline(always)]
    pub fn all(self) -> bool {
        self.bits() == (1 << S::LANES) - 1
    }

    #[inline(always)]
    pub fn any(self) -> bool {
        self.bits() != 0
    }

    /// `None` unless every lane is true.
    #[inline(always)]
    pub fn require(self) -> Option<()> {
        if S::is_usual(self.0) {
            Some(())
        } else {
            std::hint::cold_path();
            None
        }
    }

    #[inline(always)]
    pub fn select(self, chosen: impl Into<Real<S>>, otherwise: impl Into<Real<S>>) -> Real<S> {
        Real(S::select(self.0, chosen.into().0, otherwise.into().0))
    }
}

/// Turns eight rows of eight lanes into their columns.
#[inline(always)]
pub(crate) fn transpose<Eight: Simd>(mut square: [Real<Eight>; 8]) -> [Real<Eight>; 8] {
    for _ in 0..3 {
        let before = square;
        for k in 0..4 {
            let [even, odd] = before[2 * k].0.unzip(before[2 * k + 1].0);
            (square[k], square[k + 4]) = (Real(even), Real(odd));
        }
    }
    square
}

/// The polynomial with these coefficients, lowest first.
#[inline(always)]
pub(crate) fn polynomial<S: Simd, const N: usize>(x: Real<S>, coefficients: &[f64; N]) -> Real<S> {
    let mut terms = [x; N];
    for i in 0..N {
        terms[i] = coefficients[i].into();
    }
    estrin(x, terms)
}

/// Estrin's scheme, which joins neighbouring terms level by level, so that latency is logarithmic in the degree.
#[inline(always)]
pub(crate) fn estrin<S: Simd, const N: usize>(x: Real<S>, mut terms: [Real<S>; N]) -> Real<S> {
    #[inline(always)]
    fn join<S: Simd, const N: usize>(terms: &mut [Real<S>; N], distance: usize, power: Real<S>) -> Real<S> {
        let mut i = 0;
        while i + distance < N {
            terms[i] = terms[i + distance].mul_add(power, terms[i]);
            i += 2 * distance;
        }
        power * power
    }
    const { assert!(N <= 16) };
    let square = join(&mut terms, 1, x);
    let fourth = join(&mut terms, 2, square);
    let eighth = join(&mut terms, 4, fourth);
    join(&mut terms, 8, eighth);
    terms[0]
}
