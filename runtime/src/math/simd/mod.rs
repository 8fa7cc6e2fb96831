//! The few operations that each algorithm is written over, for one real or for eight.
//!
//! Every operation rounds alike in every implementation, so results depend on [`Simd::FUSED`] alone. Code that is
//! generic over [`Simd`] is `#[inline(always)]` and uses no closures, because it gets its instruction set from the
//! entry point that it is inlined into.

pub(crate) mod entry;
#[cfg(target_arch = "aarch64")]
pub(crate) mod neon;
pub(crate) mod portable;
mod real;
pub(crate) mod trace;
#[cfg(target_arch = "x86_64")]
pub(crate) mod x86;

pub(crate) use real::{Mask, Real, estrin, polynomial, transpose};

/// One real without fused multiply-add: runs anywhere, with the same bits everywhere.
pub(crate) type Plain = portable::Scalar<false>;

pub(crate) const SIGN_BITS: u64 = 1 << 63;
pub(crate) const FRACTION_BITS: u64 = (1 << 52) - 1;
pub(crate) const ONE_BITS: u64 = 1f64.to_bits();

/// Adding this rounds a real to an integer, which the sum then has in its low bits.
pub(crate) const TO_INTEGER: f64 = (3u64 << 51) as f64;
/// The same for sixteenths.
pub(crate) const TO_SIXTEENTHS: f64 = TO_INTEGER / 16.0;

/// Sixteen reals, which is what one AVX-512 instruction can choose among.
#[repr(align(64))]
pub(crate) struct Table(pub [f64; 16]);

/// Some lanes of reals. The `_bits` operations and shifts treat each lane as a `u64`.
pub(crate) trait Simd: Copy {
    const LANES: usize;
    /// Whether `mul_add` rounds once.
    const FUSED: bool;
    type Mask: Copy;

    fn splat(value: f64) -> Self;
    /// The first `LANES` values.
    fn load(values: &[f64]) -> Self;
    fn store(self, values: &mut [f64]);
    /// As many values as there are, and zeros in the other lanes.
    fn load_some(values: &[f64]) -> Self;
    /// As many lanes as there is room for.
    fn store_some(self, values: &mut [f64]);
    /// The even lanes of `self` and then of `other`, and likewise the odd ones.
    fn unzip(self, other: Self) -> [Self; 2];
    /// The entries that the low four bits of each lane select.
    fn lookup(self, table: &Table) -> Self;

    fn add(self, other: Self) -> Self;
    fn sub(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    fn div(self, other: Self) -> Self;
    fn sqrt(self) -> Self;
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// Either operand if they are equal or unordered; so too `max`.
    fn min(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;

    fn and_bits(self, other: Self) -> Self;
    fn xor_bits(self, other: Self) -> Self;
    fn add_bits(self, other: Self) -> Self;
    fn sub_bits(self, other: Self) -> Self;
    fn shift_left(self, count: i32) -> Self;
    fn shift_right(self, count: i32) -> Self;

    fn less(self, other: Self) -> Self::Mask;
    fn equal(self, other: Self) -> Self::Mask;
    /// Where neither operand is NaN.
    fn ordered(self, other: Self) -> Self::Mask;
    fn both(first: Self::Mask, second: Self::Mask) -> Self::Mask;
    fn select(mask: Self::Mask, chosen: Self, otherwise: Self) -> Self;
    /// A bit per lane, the first lane lowest.
    fn bitmask(mask: Self::Mask) -> u32;

    /// Whether every lane is on, as it is but for rare arguments.
    #[inline(always)]
    fn is_usual(mask: Self::Mask) -> bool {
        Self::bitmask(mask) == (1 << Self::LANES) - 1
    }

    /// `self * 2^floor(exponent)`, rounded once. The exponent is a multiple of 1/16 within ±1700, and `self` is
    /// within a factor 2^100 of one.
    #[inline(always)]
    fn scale(self, exponent: Self) -> Self {
        // Two halves, since the whole power of two may not be a real.
        let sixteenths = Real(exponent) + TO_SIXTEENTHS;
        let whole = (sixteenths << 48).and(!FRACTION_BITS);
        let half = (sixteenths << 47).and(!FRACTION_BITS);
        (Real(self).add_bits(half) * whole.sub_bits(half).add_bits(1.0)).0
    }
}

/// Implements methods of [`Simd`] by intrinsics.
macro_rules! intrinsics {
    ($(fn $name:ident $parameters:tt -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        #[allow(unused_unsafe)]
        fn $name $parameters -> $result {
            // SAFETY: only `entry_point!` names these types, in functions that enable their instructions and that it
            // hands out only if the CPU has them. Each pointer comes from a slice cut to the size of the access.
            unsafe { $body }
        }
    )*};
}
use intrinsics;
