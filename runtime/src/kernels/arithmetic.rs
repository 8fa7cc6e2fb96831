//! Sums and products of arrays.

use crate::math::simd::{Real, Simd};

/// With `GUARDED`, zero times anything is zero.
#[inline(always)]
pub fn product<S: Simd, const GUARDED: bool>(a: Real<S>, b: Real<S>) -> Real<S> {
    guard::<S, GUARDED>(a, b, a * b, 0.0.into())
}

/// `total + a * b`. With `GUARDED`, zero times anything is zero.
#[inline(always)]
pub fn add_product<S: Simd, const FUSED: bool, const GUARDED: bool>(total: Real<S>, a: Real<S>, b: Real<S>) -> Real<S> {
    guard::<S, GUARDED>(a, b, if FUSED { a.mul_add(b, total) } else { total + a * b }, total)
}

/// Replaces a NaN that came of a product with zero.
#[inline(always)]
fn guard<S: Simd, const GUARDED: bool>(a: Real<S>, b: Real<S>, result: Real<S>, if_zero: Real<S>) -> Real<S> {
    if !GUARDED {
        return result;
    }
    result.ordered(result).select(result, a.equal(0.0).select(if_zero, b.equal(0.0).select(if_zero, result)))
}

/// `target += source`, a whole number of `S` at a time. Returns what is left of both.
#[inline(always)]
fn add_groups<'a, S: Simd>(target: &'a mut [f64], source: &'a [f64]) -> (&'a mut [f64], &'a [f64]) {
    let whole = target.len() / S::LANES * S::LANES;
    for (target, source) in target.chunks_exact_mut(S::LANES).zip(source.chunks_exact(S::LANES)) {
        (Real::<S>::load(source) + Real::load(target)).store(target);
    }
    (&mut target[whole..], &source[whole..])
}

#[inline(always)]
pub fn add_into<One: Simd, Eight: Simd>(mut target: &mut [f64], mut source: &[f64]) {
    // A store across two cache lines costs double, which a long array repays by starting on a line.
    if target.len() >= 192 {
        let ahead = target.as_ptr().addr().wrapping_neg() % 64 / 8;
        add_groups::<One>(&mut target[..ahead], &source[..ahead]);
        (target, source) = (&mut target[ahead..], &source[ahead..]);
    }
    let (target, source) = add_groups::<Eight>(target, source);
    add_groups::<One>(target, source);
}
