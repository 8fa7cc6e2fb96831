//! The vectors of AArch64.

use std::arch::aarch64::*;

use super::{Simd, Table, intrinsics};

#[derive(Clone, Copy)]
pub(crate) struct Neon(float64x2_t);

impl Simd for Neon {
    const LANES: usize = 2;
    const FUSED: bool = true;
    type Mask = uint64x2_t;

    intrinsics! {
        fn splat(value: f64) -> Self = Self(vdupq_n_f64(value));
        fn load(values: &[f64]) -> Self = Self(vld1q_f64(values[..2].as_ptr()));
        fn store(self, values: &mut [f64]) -> () = vst1q_f64(values[..2].as_mut_ptr(), self.0);
        fn load_some(values: &[f64]) -> Self = match values {
            [] => Self::splat(0.0),
            [only] => Self::load(&[*only, 0.0]),
            _ => Self::load(values),
        };
        fn store_some(self, values: &mut [f64]) -> () = match values {
            [] => {}
            [only] => *only = vgetq_lane_f64::<0>(self.0),
            _ => self.store(values),
        };
        fn unzip(self, other: Self) -> [Self; 2] =
            [Self(vuzp1q_f64(self.0, other.0)), Self(vuzp2q_f64(self.0, other.0))];
        fn lookup(self, table: &Table) -> Self = {
            let (a, b) = (vgetq_lane_u64::<0>(self.bits()), vgetq_lane_u64::<1>(self.bits()));
            Self::load(&[table.0[a as usize & 15], table.0[b as usize & 15]])
        };
        fn add(self, other: Self) -> Self = Self(vaddq_f64(self.0, other.0));
        fn sub(self, other: Self) -> Self = Self(vsubq_f64(self.0, other.0));
        fn mul(self, other: Self) -> Self = Self(vmulq_f64(self.0, other.0));
        fn div(self, other: Self) -> Self = Self(vdivq_f64(self.0, other.0));
        fn min(self, other: Self) -> Self = Self(vminq_f64(self.0, other.0));
        fn max(self, other: Self) -> Self = Self(vmaxq_f64(self.0, other.0));
        fn sqrt(self) -> Self = Self(vsqrtq_f64(self.0));
        fn mul_add(self, factor: Self, addend: Self) -> Self = Self(vfmaq_f64(addend.0, self.0, factor.0));
        fn and_bits(self, other: Self) -> Self = Self::from_bits(vandq_u64(self.bits(), other.bits()));
        fn xor_bits(self, other: Self) -> Self = Self::from_bits(veorq_u64(self.bits(), other.bits()));
        fn add_bits(self, other: Self) -> Self = Self::from_bits(vaddq_u64(self.bits(), other.bits()));
        fn sub_bits(self, other: Self) -> Self = Self::from_bits(vsubq_u64(self.bits(), other.bits()));
        fn shift_left(self, count: i32) -> Self = Self::from_bits(vshlq_u64(self.bits(), vdupq_n_s64(count.into())));
        fn shift_right(self, count: i32) -> Self = self.shift_left(-count);
        fn less(self, other: Self) -> Self::Mask = vcltq_f64(self.0, other.0);
        fn equal(self, other: Self) -> Self::Mask = vceqq_f64(self.0, other.0);
        fn ordered(self, other: Self) -> Self::Mask = Self::both(self.equal(self), other.equal(other));
        fn both(first: Self::Mask, second: Self::Mask) -> Self::Mask = vandq_u64(first, second);
        fn select(mask: Self::Mask, chosen: Self, otherwise: Self) -> Self =
            Self(vbslq_f64(mask, chosen.0, otherwise.0));
        fn bitmask(mask: Self::Mask) -> u32 = vaddvq_u64(vandq_u64(mask, vld1q_u64([1, 2].as_ptr()))) as u32;
    }
}

impl Neon {
    intrinsics! {
        fn bits(self) -> uint64x2_t = vreinterpretq_u64_f64(self.0);
        fn from_bits(bits: uint64x2_t) -> Self = Self(vreinterpretq_f64_u64(bits));
    }
}
