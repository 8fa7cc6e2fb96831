//! The vectors of x86-64.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::{Simd, Table, intrinsics};

#[derive(Clone, Copy)]
pub(crate) struct Sse2(__m128d);

impl Simd for Sse2 {
    const LANES: usize = 2;
    const FUSED: bool = false;
    type Mask = __m128d;

    intrinsics! {
        fn splat(value: f64) -> Self = Self(_mm_set1_pd(value));
        fn load(values: &[f64]) -> Self = Self(_mm_loadu_pd(values[..2].as_ptr()));
        fn store(self, values: &mut [f64]) -> () = _mm_storeu_pd(values[..2].as_mut_ptr(), self.0);
        fn load_some(values: &[f64]) -> Self = match values {
            [] => Self::splat(0.0),
            [only] => Self(_mm_set_sd(*only)),
            _ => Self::load(values),
        };
        fn store_some(self, values: &mut [f64]) -> () = match values {
            [] => {}
            [only] => *only = _mm_cvtsd_f64(self.0),
            _ => self.store(values),
        };
        fn unzip(self, other: Self) -> [Self; 2] =
            [Self(_mm_unpacklo_pd(self.0, other.0)), Self(_mm_unpackhi_pd(self.0, other.0))];
        fn lookup(self, table: &Table) -> Self = {
            let [a, b]: [usize; 2] = transmute(self.0);
            Self(_mm_setr_pd(table.0[a & 15], table.0[b & 15]))
        };
        fn add(self, other: Self) -> Self = Self(_mm_add_pd(self.0, other.0));
        fn sub(self, other: Self) -> Self = Self(_mm_sub_pd(self.0, other.0));
        fn mul(self, other: Self) -> Self = Self(_mm_mul_pd(self.0, other.0));
        fn div(self, other: Self) -> Self = Self(_mm_div_pd(self.0, other.0));
        fn min(self, other: Self) -> Self = Self(_mm_min_pd(self.0, other.0));
        fn max(self, other: Self) -> Self = Self(_mm_max_pd(self.0, other.0));
        fn sqrt(self) -> Self = Self(_mm_sqrt_pd(self.0));
        fn mul_add(self, factor: Self, addend: Self) -> Self = self.mul(factor).add(addend);
        fn and_bits(self, other: Self) -> Self = Self(_mm_and_pd(self.0, other.0));
        fn xor_bits(self, other: Self) -> Self = Self(_mm_xor_pd(self.0, other.0));
        fn add_bits(self, other: Self) -> Self = Self::from_bits(_mm_add_epi64(self.bits(), other.bits()));
        fn sub_bits(self, other: Self) -> Self = Self::from_bits(_mm_sub_epi64(self.bits(), other.bits()));
        fn shift_left(self, count: i32) -> Self = Self::from_bits(_mm_sll_epi64(self.bits(), _mm_cvtsi32_si128(count)));
        fn shift_right(self, count: i32) -> Self =
            Self::from_bits(_mm_srl_epi64(self.bits(), _mm_cvtsi32_si128(count)));
        fn less(self, other: Self) -> Self::Mask = _mm_cmplt_pd(self.0, other.0);
        fn equal(self, other: Self) -> Self::Mask = _mm_cmpeq_pd(self.0, other.0);
        fn ordered(self, other: Self) -> Self::Mask = _mm_cmpord_pd(self.0, other.0);
        fn both(first: Self::Mask, second: Self::Mask) -> Self::Mask = _mm_and_pd(first, second);
        fn select(mask: Self::Mask, chosen: Self, otherwise: Self) -> Self =
            Self(_mm_or_pd(_mm_and_pd(mask, chosen.0), _mm_andnot_pd(mask, otherwise.0)));
        fn bitmask(mask: Self::Mask) -> u32 = _mm_movemask_pd(mask) as u32;
    }
}

impl Sse2 {
    intrinsics! {
        fn bits(self) -> __m128i = _mm_castpd_si128(self.0);
        fn from_bits(bits: __m128i) -> Self = Self(_mm_castsi128_pd(bits));
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Avx2(__m256d);

impl Simd for Avx2 {
    const LANES: usize = 4;
    const FUSED: bool = true;
    type Mask = __m256d;

    intrinsics! {
        fn splat(value: f64) -> Self = Self(_mm256_set1_pd(value));
        fn load(values: &[f64]) -> Self = Self(_mm256_loadu_pd(values[..4].as_ptr()));
        fn store(self, values: &mut [f64]) -> () = _mm256_storeu_pd(values[..4].as_mut_ptr(), self.0);
        fn load_some(values: &[f64]) -> Self = Self(_mm256_maskload_pd(values.as_ptr(), Self::below(values.len())));
        fn store_some(self, values: &mut [f64]) -> () =
            _mm256_maskstore_pd(values.as_mut_ptr(), Self::below(values.len()), self.0);
        fn unzip(self, other: Self) -> [Self; 2] = [
            Self(_mm256_permute4x64_pd::<0b11_01_10_00>(_mm256_unpacklo_pd(self.0, other.0))),
            Self(_mm256_permute4x64_pd::<0b11_01_10_00>(_mm256_unpackhi_pd(self.0, other.0))),
        ];
        fn lookup(self, table: &Table) -> Self = {
            // Gathers are slower than four loads on most CPUs that stop at AVX2.
            let [a, b, c, d]: [usize; 4] = transmute(self.0);
            Self(_mm256_setr_pd(table.0[a & 15], table.0[b & 15], table.0[c & 15], table.0[d & 15]))
        };
        fn add(self, other: Self) -> Self = Self(_mm256_add_pd(self.0, other.0));
        fn sub(self, other: Self) -> Self = Self(_mm256_sub_pd(self.0, other.0));
        fn mul(self, other: Self) -> Self = Self(_mm256_mul_pd(self.0, other.0));
        fn div(self, other: Self) -> Self = Self(_mm256_div_pd(self.0, other.0));
        fn min(self, other: Self) -> Self = Self(_mm256_min_pd(self.0, other.0));
        fn max(self, other: Self) -> Self = Self(_mm256_max_pd(self.0, other.0));
        fn sqrt(self) -> Self = Self(_mm256_sqrt_pd(self.0));
        fn mul_add(self, factor: Self, addend: Self) -> Self = Self(_mm256_fmadd_pd(self.0, factor.0, addend.0));
        fn and_bits(self, other: Self) -> Self = Self(_mm256_and_pd(self.0, other.0));
        fn xor_bits(self, other: Self) -> Self = Self(_mm256_xor_pd(self.0, other.0));
        fn add_bits(self, other: Self) -> Self = Self::from_bits(_mm256_add_epi64(self.bits(), other.bits()));
        fn sub_bits(self, other: Self) -> Self = Self::from_bits(_mm256_sub_epi64(self.bits(), other.bits()));
        fn shift_left(self, count: i32) -> Self =
            Self::from_bits(_mm256_sll_epi64(self.bits(), _mm_cvtsi32_si128(count)));
        fn shift_right(self, count: i32) -> Self =
            Self::from_bits(_mm256_srl_epi64(self.bits(), _mm_cvtsi32_si128(count)));
        fn less(self, other: Self) -> Self::Mask = _mm256_cmp_pd::<_CMP_LT_OQ>(self.0, other.0);
        fn equal(self, other: Self) -> Self::Mask = _mm256_cmp_pd::<_CMP_EQ_OQ>(self.0, other.0);
        fn ordered(self, other: Self) -> Self::Mask = _mm256_cmp_pd::<_CMP_ORD_Q>(self.0, other.0);
        fn both(first: Self::Mask, second: Self::Mask) -> Self::Mask = _mm256_and_pd(first, second);
        fn select(mask: Self::Mask, chosen: Self, otherwise: Self) -> Self =
            Self(_mm256_blendv_pd(otherwise.0, chosen.0, mask));
        fn bitmask(mask: Self::Mask) -> u32 = _mm256_movemask_pd(mask) as u32;
    }
}

impl Avx2 {
    intrinsics! {
        fn bits(self) -> __m256i = _mm256_castpd_si256(self.0);
        fn from_bits(bits: __m256i) -> Self = Self(_mm256_castsi256_pd(bits));
        fn below(count: usize) -> __m256i =
            _mm256_cmpgt_epi64(_mm256_set1_epi64x(count as i64), _mm256_setr_epi64x(0, 1, 2, 3));
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Avx512(__m512d);

impl Simd for Avx512 {
    const LANES: usize = 8;
    const FUSED: bool = true;
    type Mask = __mmask8;

    intrinsics! {
        fn splat(value: f64) -> Self = Self(_mm512_set1_pd(value));
        fn load(values: &[f64]) -> Self = Self(_mm512_loadu_pd(values[..8].as_ptr()));
        fn store(self, values: &mut [f64]) -> () = _mm512_storeu_pd(values[..8].as_mut_ptr(), self.0);
        fn load_some(values: &[f64]) -> Self = Self(_mm512_maskz_loadu_pd(Self::below(values.len()), values.as_ptr()));
        fn store_some(self, values: &mut [f64]) -> () =
            _mm512_mask_storeu_pd(values.as_mut_ptr(), Self::below(values.len()), self.0);
        fn unzip(self, other: Self) -> [Self; 2] = [
            Self(_mm512_permutex2var_pd(self.0, _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14), other.0)),
            Self(_mm512_permutex2var_pd(self.0, _mm512_setr_epi64(1, 3, 5, 7, 9, 11, 13, 15), other.0)),
        ];
        fn lookup(self, table: &Table) -> Self =
            Self(_mm512_permutex2var_pd(Self::load(&table.0).0, self.bits(), Self::load(&table.0[8..]).0));
        fn add(self, other: Self) -> Self = Self(_mm512_add_pd(self.0, other.0));
        fn sub(self, other: Self) -> Self = Self(_mm512_sub_pd(self.0, other.0));
        fn mul(self, other: Self) -> Self = Self(_mm512_mul_pd(self.0, other.0));
        fn div(self, other: Self) -> Self = Self(_mm512_div_pd(self.0, other.0));
        fn min(self, other: Self) -> Self = Self(_mm512_min_pd(self.0, other.0));
        fn max(self, other: Self) -> Self = Self(_mm512_max_pd(self.0, other.0));
        fn sqrt(self) -> Self = Self(_mm512_sqrt_pd(self.0));
        fn mul_add(self, factor: Self, addend: Self) -> Self = Self(_mm512_fmadd_pd(self.0, factor.0, addend.0));
        fn and_bits(self, other: Self) -> Self = Self(_mm512_and_pd(self.0, other.0));
        fn xor_bits(self, other: Self) -> Self = Self(_mm512_xor_pd(self.0, other.0));
        fn add_bits(self, other: Self) -> Self = Self::from_bits(_mm512_add_epi64(self.bits(), other.bits()));
        fn sub_bits(self, other: Self) -> Self = Self::from_bits(_mm512_sub_epi64(self.bits(), other.bits()));
        fn shift_left(self, count: i32) -> Self =
            Self::from_bits(_mm512_sll_epi64(self.bits(), _mm_cvtsi32_si128(count)));
        fn shift_right(self, count: i32) -> Self =
            Self::from_bits(_mm512_srl_epi64(self.bits(), _mm_cvtsi32_si128(count)));
        fn less(self, other: Self) -> Self::Mask = _mm512_cmp_pd_mask::<_CMP_LT_OQ>(self.0, other.0);
        fn equal(self, other: Self) -> Self::Mask = _mm512_cmp_pd_mask::<_CMP_EQ_OQ>(self.0, other.0);
        fn ordered(self, other: Self) -> Self::Mask = _mm512_cmp_pd_mask::<_CMP_ORD_Q>(self.0, other.0);
        fn both(first: Self::Mask, second: Self::Mask) -> Self::Mask = first & second;
        fn select(mask: Self::Mask, chosen: Self, otherwise: Self) -> Self =
            Self(_mm512_mask_blend_pd(mask, otherwise.0, chosen.0));
        fn bitmask(mask: Self::Mask) -> u32 = mask as u32;
        fn scale(self, exponent: Self) -> Self = Self(_mm512_scalef_pd(self.0, exponent.0));
    }
}

impl Avx512 {
    intrinsics! {
        fn bits(self) -> __m512i = _mm512_castpd_si512(self.0);
        fn from_bits(bits: __m512i) -> Self = Self(_mm512_castsi512_pd(bits));
        fn below(count: usize) -> __mmask8 = ((1u32 << count.min(8)) - 1) as u8;
    }
}
