//! Work on eight arrays that are interleaved: element `j` of lane `l` is at `8 * j + l`.
//!
//! Nothing here is fused. With `GUARDED`, zero times anything is zero.

use super::arithmetic::product;
use crate::math::simd::{Real, Simd};

/// The dot product of `weights` with each lane, added in order.
#[inline(always)]
pub fn dots<Eight: Simd, const GUARDED: bool>(weights: &[f64], lanes: &[f64]) -> Real<Eight> {
    let mut sums = Real::from(0.0);
    for (&weight, group) in weights.iter().zip(lanes.as_chunks::<8>().0) {
        sums = sums + product::<Eight, GUARDED>(weight.into(), Real::load(group));
    }
    sums
}

/// The index of each lane's first NaN, or else of its first maximum or minimum.
#[inline(always)]
pub fn extremes<Eight: Simd>(lanes: &[f64], largest: bool) -> Real<Eight> {
    let sign = if largest { -0.0 } else { 0.0 };
    let (mut least, mut found, mut index) = (Real::<Eight>::from(f64::INFINITY), Real::from(0.0), 0.0);
    let mut first_nan = least;
    for group in lanes.as_chunks::<8>().0 {
        let item = Real::load(group).xor_bits(sign);
        let is_less = item.less(least);
        (least, found) = (is_less.select(item, least), is_less.select(index, found));
        first_nan = item.ordered(item).select(first_nan, first_nan.min(index));
        index += 1.0;
    }
    first_nan.less(index).select(first_nan, found)
}

/// Adds to each lane of `target` its own multiple of `source`.
#[inline(always)]
pub fn add_multiples<Eight: Simd, const GUARDED: bool>(target: &mut [f64], scales: Real<Eight>, source: &[f64]) {
    for (group, &item) in target.as_chunks_mut::<8>().0.iter_mut().zip(source) {
        (Real::load(group) + product::<Eight, GUARDED>(scales, item.into())).store(group);
    }
}

/// Adds to `target` a multiple of each lane of `source`.
#[inline(always)]
pub fn add_combination<Eight: Simd, const GUARDED: bool>(target: &mut [f64], scales: Real<Eight>, source: &[f64]) {
    let (groups, rest) = target.as_chunks_mut::<8>();
    let (squares, last) = source.as_chunks::<64>();
    for (group, square) in groups.iter_mut().zip(squares) {
        (Real::load(group) + combinations::<Eight, GUARDED>(scales, square)).store(group);
    }
    if !rest.is_empty() {
        let mut sums = [0.0; 8];
        combinations::<Eight, GUARDED>(scales, last).store(&mut sums);
        for (item, sum) in rest.iter_mut().zip(sums) {
            *item += sum;
        }
    }
}

/// For each of up to eight elements, the sum of its scaled lanes.
#[inline(always)]
fn combinations<Eight: Simd, const GUARDED: bool>(scales: Real<Eight>, source: &[f64]) -> Real<Eight> {
    let mut terms = [Real::from(0.0); 8];
    for (k, term) in terms.iter_mut().enumerate() {
        if let Some(group) = source.get(8 * k..8 * k + 8) {
            *term = product::<Eight, GUARDED>(scales, Real::load(group));
        }
    }
    let [a, b, c, d, e, f, g, h] = terms;
    a.add_pairs(b).add_pairs(c.add_pairs(d)).add_pairs(e.add_pairs(f).add_pairs(g.add_pairs(h)))
}
