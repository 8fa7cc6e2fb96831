//! Lanes that need no particular CPU: a single real, two narrower vectors side by side, and any without fusing.

use super::{Simd, Table};

macro_rules! inlined {
    ($(fn $name:ident $parameters:tt -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name $parameters -> $result {
            $body
        }
    )*};
}

#[derive(Clone, Copy)]
pub(crate) struct Scalar<const FUSED: bool>(pub f64);

impl<const FUSED: bool> Scalar<FUSED> {
    inlined! {
        fn bits(self) -> u64 = self.0.to_bits();
        fn from_bits(bits: u64) -> Self = Self(f64::from_bits(bits));
    }
}

impl<const FUSED: bool> Simd for Scalar<FUSED> {
    const LANES: usize = 1;
    const FUSED: bool = FUSED;
    type Mask = bool;

    inlined! {
        fn splat(value: f64) -> Self = Self(value);
        fn load(values: &[f64]) -> Self = Self(values[0]);
        fn store(self, values: &mut [f64]) -> () = values[0] = self.0;
        fn load_some(values: &[f64]) -> Self = Self(values.first().copied().unwrap_or(0.0));
        fn store_some(self, values: &mut [f64]) -> () = if !values.is_empty() { self.store(values) };
        fn unzip(self, other: Self) -> [Self; 2] = [self, other];
        fn lookup(self, table: &Table) -> Self = Self(table.0[self.bits() as usize & 15]);
        fn add(self, other: Self) -> Self = Self(self.0 + other.0);
        fn sub(self, other: Self) -> Self = Self(self.0 - other.0);
        fn mul(self, other: Self) -> Self = Self(self.0 * other.0);
        fn div(self, other: Self) -> Self = Self(self.0 / other.0);
        fn sqrt(self) -> Self = Self(self.0.sqrt());
        fn mul_add(self, factor: Self, addend: Self) -> Self =
            Self(if FUSED { self.0.mul_add(factor.0, addend.0) } else { self.0 * factor.0 + addend.0 });
        fn min(self, other: Self) -> Self = if self.0 < other.0 { self } else { other };
        fn max(self, other: Self) -> Self = if self.0 > other.0 { self } else { other };
        fn and_bits(self, other: Self) -> Self = Self::from_bits(self.bits() & other.bits());
        fn xor_bits(self, other: Self) -> Self = Self::from_bits(self.bits() ^ other.bits());
        fn add_bits(self, other: Self) -> Self = Self::from_bits(self.bits().wrapping_add(other.bits()));
        fn sub_bits(self, other: Self) -> Self = Self::from_bits(self.bits().wrapping_sub(other.bits()));
        fn shift_left(self, count: i32) -> Self = Self::from_bits(self.bits() << count);
        fn shift_right(self, count: i32) -> Self = Self::from_bits(self.bits() >> count);
        fn less(self, other: Self) -> bool = self.0 < other.0;
        fn equal(self, other: Self) -> bool = self.0 == other.0;
        fn ordered(self, other: Self) -> bool = !self.0.is_nan() & !other.0.is_nan();
        fn both(first: bool, second: bool) -> bool = first & second;
        fn select(mask: bool, chosen: Self, otherwise: Self) -> Self = if mask { chosen } else { otherwise };
        fn bitmask(mask: bool) -> u32 = mask as u32;
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Pair<S>(S, S);

macro_rules! on_both_halves {
    ($result:ty: $($name:ident),*) => {
        inlined! { $(fn $name(self, other: Self) -> $result = Pair(self.0.$name(other.0), self.1.$name(other.1));)* }
    };
}

impl<S: Simd> Simd for Pair<S> {
    const LANES: usize = 2 * S::LANES;
    const FUSED: bool = S::FUSED;
    type Mask = Pair<S::Mask>;

    on_both_halves!(Self: add, sub, mul, div, min, max, and_bits, xor_bits, add_bits, sub_bits);
    on_both_halves!(Self::Mask: less, equal, ordered);

    inlined! {
        fn splat(value: f64) -> Self = Pair(S::splat(value), S::splat(value));
        fn load(values: &[f64]) -> Self = Pair(S::load(values), S::load(&values[S::LANES..]));
        fn store(self, values: &mut [f64]) -> () = {
            self.0.store(values);
            self.1.store(&mut values[S::LANES..]);
        };
        fn lookup(self, table: &Table) -> Self = Pair(self.0.lookup(table), self.1.lookup(table));
        fn load_some(values: &[f64]) -> Self =
            Pair(S::load_some(values), S::load_some(&values[S::LANES.min(values.len())..]));
        fn store_some(self, values: &mut [f64]) -> () = {
            let half = S::LANES.min(values.len());
            self.0.store_some(values);
            self.1.store_some(&mut values[half..]);
        };
        fn unzip(self, other: Self) -> [Self; 2] = {
            let (first, second) = (self.0.unzip(self.1), other.0.unzip(other.1));
            [Pair(first[0], second[0]), Pair(first[1], second[1])]
        };
        fn sqrt(self) -> Self = Pair(self.0.sqrt(), self.1.sqrt());
        fn mul_add(self, factor: Self, addend: Self) -> Self =
            Pair(self.0.mul_add(factor.0, addend.0), self.1.mul_add(factor.1, addend.1));
        fn shift_left(self, count: i32) -> Self = Pair(self.0.shift_left(count), self.1.shift_left(count));
        fn shift_right(self, count: i32) -> Self = Pair(self.0.shift_right(count), self.1.shift_right(count));
        fn both(first: Self::Mask, second: Self::Mask) -> Self::Mask =
            Pair(S::both(first.0, second.0), S::both(first.1, second.1));
        fn select(mask: Self::Mask, chosen: Self, otherwise: Self) -> Self =
            Pair(S::select(mask.0, chosen.0, otherwise.0), S::select(mask.1, chosen.1, otherwise.1));
        fn bitmask(mask: Self::Mask) -> u32 = S::bitmask(mask.0) | S::bitmask(mask.1) << S::LANES;
    }
}

/// The same lanes without fused multiply-add, and so with the same bits on every machine.
#[derive(Clone, Copy)]
pub(crate) struct Unfused<S>(S);

macro_rules! passed_on {
    ($($name:ident),*) => {
        inlined! { $(fn $name(self, other: Self) -> Self = Unfused(self.0.$name(other.0));)* }
    };
}

impl<S: Simd> Simd for Unfused<S> {
    const LANES: usize = S::LANES;
    const FUSED: bool = false;
    type Mask = S::Mask;

    passed_on!(add, sub, mul, div, min, max, and_bits, xor_bits, add_bits, sub_bits);

    inlined! {
        fn mul_add(self, factor: Self, addend: Self) -> Self = self.mul(factor).add(addend);
        fn splat(value: f64) -> Self = Unfused(S::splat(value));
        fn load(values: &[f64]) -> Self = Unfused(S::load(values));
        fn store(self, values: &mut [f64]) -> () = self.0.store(values);
        fn load_some(values: &[f64]) -> Self = Unfused(S::load_some(values));
        fn store_some(self, values: &mut [f64]) -> () = self.0.store_some(values);
        fn unzip(self, other: Self) -> [Self; 2] = self.0.unzip(other.0).map(Unfused);
        fn lookup(self, table: &Table) -> Self = Unfused(self.0.lookup(table));
        fn sqrt(self) -> Self = Unfused(self.0.sqrt());
        fn shift_left(self, count: i32) -> Self = Unfused(self.0.shift_left(count));
        fn shift_right(self, count: i32) -> Self = Unfused(self.0.shift_right(count));
        fn less(self, other: Self) -> S::Mask = self.0.less(other.0);
        fn equal(self, other: Self) -> S::Mask = self.0.equal(other.0);
        fn ordered(self, other: Self) -> S::Mask = self.0.ordered(other.0);
        fn both(first: S::Mask, second: S::Mask) -> S::Mask = S::both(first, second);
        fn select(mask: S::Mask, chosen: Self, otherwise: Self) -> Self = Unfused(S::select(mask, chosen.0, otherwise.0));
        fn bitmask(mask: S::Mask) -> u32 = S::bitmask(mask);
    }
}
