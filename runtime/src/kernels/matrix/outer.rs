//! Adds a multiple of each vector to the cells of each row. A few columns of the vectors stay in registers while the
//! rows go by.

use super::{Cells, Matrix};
use crate::kernels::arithmetic::add_product;
use crate::math::simd::{Real, Simd, transpose};
use std::slice::from_raw_parts_mut;

/// The rows that go by at a time.
const TILE: usize = 32;

/// There are `VECTORS` vectors, one or eight, of which `GROUPS` groups of eight columns fit in registers.
#[inline(always)]
pub fn add_products<Eight: Simd, Row: Cells, const VECTORS: usize, const GROUPS: usize, const GUARDED: bool>(
    factors: &[f64],
    vectors: &[f64],
    matrix: &Matrix<Row>,
) {
    let vectors = vectors.as_chunks::<VECTORS>().0;
    for (tile, factors) in factors.as_chunks::<VECTORS>().0.chunks(TILE).enumerate() {
        if vectors.is_empty() || matrix.must_stop() {
            return;
        }
        let rows = &matrix.rows[TILE * tile..];
        let mut first = 0;
        while let Some(columns) = vectors.get(first..first + 8 * GROUPS) {
            let mut groups = [[Real::<Eight>::from(0.0); VECTORS]; GROUPS];
            for k in 0..GROUPS {
                groups[k] = separate(&columns[8 * k..8 * k + 8]);
            }
            for (row, factors) in rows.iter().zip(factors) {
                // SAFETY: the row has these cells, and no other row, which may overlap it, is borrowed.
                let cells = unsafe { from_raw_parts_mut(row.first().add(matrix.start + first), 8 * GROUPS) };
                for (cells, group) in cells.chunks_exact_mut(8).zip(&groups) {
                    combine::<Eight, VECTORS, GUARDED>(Real::load(cells), factors, group).store(cells);
                }
            }
            first += 8 * GROUPS;
        }
        for columns in vectors[first..].chunks(8) {
            let group = separate(columns);
            for (row, factors) in rows.iter().zip(factors) {
                // SAFETY: the same.
                let cells = unsafe { from_raw_parts_mut(row.first().add(matrix.start + first), columns.len()) };
                combine::<Eight, VECTORS, GUARDED>(Real::load_some(cells), factors, &group).store_some(cells);
            }
            first += 8;
        }
    }
}

/// Up to eight columns of each vector.
#[inline(always)]
fn separate<Eight: Simd, const VECTORS: usize>(columns: &[[f64; VECTORS]]) -> [Real<Eight>; VECTORS] {
    if VECTORS == 1 {
        return [Real::load_some(columns.as_flattened()); VECTORS];
    }
    let mut square = [Real::from(0.0); 8];
    for (k, lanes) in square.iter_mut().enumerate() {
        if let Some(column) = columns.get(k) {
            *lanes = Real::load(column);
        }
    }
    *transpose(square).first_chunk().expect("there are at most eight vectors")
}

#[inline(always)]
fn combine<Eight: Simd, const VECTORS: usize, const GUARDED: bool>(
    mut total: Real<Eight>,
    factors: &[f64; VECTORS],
    vectors: &[Real<Eight>; VECTORS],
) -> Real<Eight> {
    for (&factor, &vector) in factors.iter().zip(vectors) {
        total = add_product::<Eight, true, GUARDED>(total, factor.into(), vector);
    }
    total
}
