//! Adds a multiple of each row to a vector. Several rows go in between a load of the vector and its store.

use super::Matrix;
use crate::kernels::arithmetic::add_product;
use crate::layout::Array;
use crate::math::simd::{Real, Simd};

#[inline(always)]
pub fn from_zero<Eight: Simd, const VECTORS: usize, const GUARDED: bool>(
    factors: &[f64],
    target: &mut [f64],
    matrix: &Matrix<Array>,
) {
    if VECTORS == 1 && matrix.width <= 8 {
        return add_narrow_rows::<Eight, false, GUARDED>(0.0.into(), factors, matrix).store_some(target);
    }
    target.fill(0.0);
    add_rows::<Eight, VECTORS, false, GUARDED>(factors, target, matrix);
}

/// There are `VECTORS` targets, one or eight, each with its own factors.
#[inline(always)]
pub fn add_rows<Eight: Simd, const VECTORS: usize, const FUSED: bool, const GUARDED: bool>(
    factors: &[f64],
    target: &mut [f64],
    matrix: &Matrix<Array>,
) {
    if VECTORS == 1 && matrix.width <= 8 {
        return add_narrow_rows::<Eight, FUSED, GUARDED>(Real::load_some(target), factors, matrix).store_some(target);
    }
    let mut first = 0;
    while first < matrix.rows.len() && !matrix.must_stop() {
        let factors = &factors[VECTORS * first..];
        first += match matrix.rows.len() - first {
            8.. => add_block::<Eight, 8, VECTORS, FUSED, GUARDED>(factors, target, matrix.block(first)),
            4.. => add_block::<Eight, 4, VECTORS, FUSED, GUARDED>(factors, target, matrix.block(first)),
            2.. => add_block::<Eight, 2, VECTORS, FUSED, GUARDED>(factors, target, matrix.block(first)),
            _ => add_block::<Eight, 1, VECTORS, FUSED, GUARDED>(factors, target, matrix.block(first)),
        };
    }
}

/// The total stays in a register.
#[inline(always)]
fn add_narrow_rows<Eight: Simd, const FUSED: bool, const GUARDED: bool>(
    mut total: Real<Eight>,
    factors: &[f64],
    matrix: &Matrix<Array>,
) -> Real<Eight> {
    for (row, &factor) in matrix.rows.iter().zip(factors) {
        total = add_product::<Eight, FUSED, GUARDED>(total, factor.into(), Real::load_some(matrix.reals(row)));
    }
    total
}

/// Gives the number of rows.
#[inline(always)]
fn add_block<Eight: Simd, const ROWS: usize, const VECTORS: usize, const FUSED: bool, const GUARDED: bool>(
    factors: &[f64],
    target: &mut [f64],
    rows: [&[f64]; ROWS],
) -> usize {
    let (mut scales, factors) = ([Real::<Eight>::from(0.0); ROWS], &factors[..VECTORS * ROWS]);
    for row in 0..ROWS {
        scales[row] = if VECTORS == 1 { factors[row].into() } else { Real::load(&factors[8 * row..]) };
    }
    let width = rows[0].len();
    let count = if VECTORS == 1 { width / 8 } else { width };
    let (groups, last) = target.as_chunks_mut::<8>();
    let groups = &mut groups[..count];
    for k in 0..count {
        let mut total = Real::load(&groups[k]);
        for row in 0..ROWS {
            let items = if VECTORS == 1 { Real::load(&rows[row].as_chunks::<8>().0[k]) } else { rows[row][k].into() };
            total = add_product::<Eight, FUSED, GUARDED>(total, scales[row], items);
        }
        total.store(&mut groups[k]);
    }
    if VECTORS == 1 && !last.is_empty() {
        let mut total = Real::load_some(last);
        for row in 0..ROWS {
            let items = Real::load_some(rows[row].as_chunks::<8>().1);
            total = add_product::<Eight, FUSED, GUARDED>(total, scales[row], items);
        }
        total.store_some(last);
    }
    ROWS
}
