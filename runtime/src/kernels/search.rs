//! Searches for extremes and NaNs.
//!
//! Seeing a value twice changes nothing here, so a last partial group is read as the last eight values.

use crate::math::simd::{Mask, Real, Simd};

/// The extreme is found block by block, so that only one block has to be read again for its index.
const BLOCK: usize = 1024;

/// The last eight values, of which there must be as many.
#[inline(always)]
fn last_group<Eight: Simd>(values: &[f64]) -> Real<Eight> {
    Real::load(&values[values.len() - 8..])
}

#[inline(always)]
pub fn has_nan<Eight: Simd>(values: &[f64]) -> bool {
    if values.len() < 8 {
        return values.iter().any(|value| value.is_nan());
    }
    let (pairs, rest) = values.as_chunks::<16>();
    let last = last_group::<Eight>(values);
    let mut numbers = last.ordered(if rest.len() > 8 { Real::load(rest) } else { last });
    for pair in pairs {
        numbers = numbers & Real::load(pair).ordered(Real::load(&pair[8..]));
    }
    !numbers.all()
}

#[inline(always)]
pub fn copy_finding_nan<Eight: Simd>(source: &[f64], target: &mut [f64]) -> bool {
    if source.len() < 8 {
        let mut found = false;
        for (target, &value) in target.iter_mut().zip(source) {
            *target = value;
            found |= value.is_nan();
        }
        return found;
    }
    let last = last_group::<Eight>(source);
    let mut numbers = last.ordered(last);
    last.store(&mut target[source.len() - 8..]);
    for (target, source) in target.as_chunks_mut::<8>().0.iter_mut().zip(source.as_chunks::<8>().0) {
        let group = Real::<Eight>::load(source);
        group.store(target);
        numbers = numbers & group.ordered(group);
    }
    !numbers.all()
}

#[inline(always)]
pub fn arg_extreme<Eight: Simd>(values: &[f64], largest: bool) -> usize {
    // The minimum is the maximum after flipping signs.
    let flip = if largest { 0.0 } else { -0.0 };
    if values.len() < 8 { short_argmax(values, flip) } else { long_argmax::<Eight>(values, flip) }
}

#[inline(always)]
fn short_argmax(values: &[f64], flip: f64) -> usize {
    let (mut best, mut best_index) = (f64::NEG_INFINITY, 0);
    for (index, value) in values.iter().enumerate() {
        let value = f64::from_bits(value.to_bits() ^ flip.to_bits());
        if value.is_nan() {
            return index;
        }
        best_index = std::hint::select_unpredictable(value > best, index, best_index);
        best = if value > best { value } else { best };
    }
    best_index
}

#[inline(always)]
fn long_argmax<Eight: Simd>(values: &[f64], flip: f64) -> usize {
    let (mut best, mut best_start) = (f64::NEG_INFINITY, 0);
    let mut next = 0;
    while next < values.len() {
        let start = next.min(values.len() - 8);
        next = values.len().min(next + BLOCK);
        let (maximum, numbers) = block_maximum::<Eight>(&values[start..next], flip);
        if !numbers.all() {
            return start + values[start..].iter().take_while(|value| !value.is_nan()).count();
        }
        if maximum > best {
            (best, best_start) = (maximum, start);
        }
    }
    let wanted = Real::<Eight>::from(best).xor_bits(flip);
    let mut start = best_start;
    loop {
        let matches = Real::load(&values[start..]).equal(wanted).bits();
        if matches != 0 {
            return start + matches.trailing_zeros() as usize;
        }
        start = (start + 8).min(values.len() - 8);
    }
}

/// The maximum of eight or more values, which means something only if the mask is all true.
#[inline(always)]
fn block_maximum<Eight: Simd>(values: &[f64], flip: f64) -> (f64, Mask<Eight>) {
    let (pairs, rest) = values.as_chunks::<16>();
    let mut even = last_group::<Eight>(values).xor_bits(flip);
    let mut odd = if rest.len() > 8 { Real::load(rest).xor_bits(flip) } else { even };
    let mut numbers = even.ordered(odd);
    for pair in pairs {
        let (first, second) = (Real::<Eight>::load(pair), Real::load(&pair[8..]));
        numbers = numbers & first.ordered(second);
        even = even.max(first.xor_bits(flip));
        odd = odd.max(second.xor_bits(flip));
    }
    let mut lanes = [0.0; 8];
    even.max(odd).store(&mut lanes);
    let larger = |a: f64, b: f64| if a > b { a } else { b };
    let half = |lane: usize| larger(larger(lanes[lane], lanes[lane + 4]), larger(lanes[lane + 2], lanes[lane + 6]));
    (larger(half(0), half(1)), numbers)
}

/// For eight interleaved arrays, the index of each one's first NaN, or else of its first maximum or minimum.
#[inline(always)]
pub fn lane_extremes<Eight: Simd>(lanes: &[f64], largest: bool) -> Real<Eight> {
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
