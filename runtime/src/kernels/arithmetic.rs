//! Sums and products of arrays.

use crate::math::simd::{Real, Simd};

#[inline(always)]
pub fn dot<Eight: Simd>(a: &[f64], b: &[f64]) -> f64 {
    let mut sums = Real::<Eight>::from(-0.0);
    for (a, b) in a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0) {
        sums = sums + Real::load(a) * Real::load(b);
    }
    let mut lanes = [0.0; 8];
    sums.store(&mut lanes);
    ((lanes[0] + lanes[4]) + (lanes[2] + lanes[6])) + ((lanes[1] + lanes[5]) + (lanes[3] + lanes[7]))
}

/// `target += scale * source` on the first lanes of both.
#[inline(always)]
fn add_lanes<S: Simd>(target: &mut [f64], scale: f64, source: &[f64]) {
    Real::<S>::load(source).mul_add(scale, Real::load(target)).store(target);
}

#[inline(always)]
fn add_scaled<One: Simd, Eight: Simd>(target: &mut [f64], scale: f64, source: &[f64]) {
    let (target_groups, target_rest) = target.as_chunks_mut::<8>();
    let (source_groups, source_rest) = source.as_chunks::<8>();
    for (target, source) in target_groups.iter_mut().zip(source_groups) {
        add_lanes::<Eight>(target, scale, source);
    }
    for (target, source) in target_rest.chunks_exact_mut(1).zip(source_rest.chunks_exact(1)) {
        add_lanes::<One>(target, scale, source);
    }
}

#[inline(always)]
pub fn add_into<One: Simd, Eight: Simd>(target: &mut [f64], source: &[f64]) {
    add_scaled::<One, Eight>(target, 1.0, source);
}

#[inline(always)]
pub fn axpy<One: Simd, Eight: Simd>(target: &mut [f64], scale: f64, source: &[f64]) {
    if !scale.is_finite() {
        add_unbounded(target, scale, source);
    } else if scale != 0.0 {
        add_scaled::<One, Eight>(target, scale, source);
    }
}

#[cold]
#[inline(never)]
fn add_unbounded(target: &mut [f64], scale: f64, source: &[f64]) {
    for (target, source) in target.iter_mut().zip(source).filter(|(_, source)| **source != 0.0) {
        *target += scale * source;
    }
}
