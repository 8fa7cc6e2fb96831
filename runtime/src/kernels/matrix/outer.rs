//! Adds a multiple of one vector, or of each of eight, to the cells of each row.

use super::{Cells, Matrix};
use crate::kernels::arithmetic::add_product;
use crate::math::simd::{Real, Simd, transpose};
use std::slice::from_raw_parts_mut;

/// The rows that go by at a time.
const TILE: usize = 32;
/// The groups of eight columns of all the vectors that fit in registers.
const GROUPS: usize = 2;

#[inline(always)]
pub fn plain<Eight: Simd, Row: Cells, const GUARDED: bool>(factors: &[f64], vector: &[f64], matrix: &Matrix<Row>) {
    let (groups, last) = vector.as_chunks::<8>();
    let last_items = Real::<Eight>::load_some(last);
    for (row, &factor) in matrix.rows.iter().zip(factors) {
        if vector.is_empty() || matrix.must_stop() {
            return;
        }
        // SAFETY: the row has these cells, and no other row, which may overlap it, is borrowed.
        let cells = unsafe { from_raw_parts_mut(row.first().add(matrix.start), vector.len()) };
        let ((cells, last_cells), factor) = (cells.as_chunks_mut::<8>(), Real::<Eight>::from(factor));
        for (cells, group) in cells.iter_mut().zip(groups) {
            add_product::<Eight, true, GUARDED>(Real::load(cells), factor, Real::load(group)).store(cells);
        }
        if !last.is_empty() {
            add_product::<Eight, true, GUARDED>(Real::load_some(last_cells), factor, last_items).store_some(last_cells);
        }
    }
}

/// A few columns of the vectors stay in registers while the rows go by.
#[inline(always)]
pub fn interleaved<Eight: Simd, Row: Cells, const GUARDED: bool>(
    factors: &[f64],
    vectors: &[f64],
    matrix: &Matrix<Row>,
) {
    let vectors = vectors.as_chunks::<8>().0;
    for (tile, factors) in factors.as_chunks::<8>().0.chunks(TILE).enumerate() {
        if vectors.is_empty() || matrix.must_stop() {
            return;
        }
        let rows = &matrix.rows[TILE * tile..];
        let mut first = 0;
        while let Some(columns) = vectors.get(first..first + 8 * GROUPS) {
            let mut groups = [[Real::<Eight>::from(0.0); 8]; GROUPS];
            for k in 0..GROUPS {
                groups[k] = separate(&columns[8 * k..8 * k + 8]);
            }
            for (row, factors) in rows.iter().zip(factors) {
                // SAFETY: the row has these cells, and no other row, which may overlap it, is borrowed.
                let cells = unsafe { from_raw_parts_mut(row.first().add(matrix.start + first), 8 * GROUPS) };
                for (cells, group) in cells.chunks_exact_mut(8).zip(&groups) {
                    combine::<Eight, GUARDED>(Real::load(cells), factors, group).store(cells);
                }
            }
            first += 8 * GROUPS;
        }
        for columns in vectors[first..].chunks(8) {
            let group = separate(columns);
            for (row, factors) in rows.iter().zip(factors) {
                // SAFETY: the same.
                let cells = unsafe { from_raw_parts_mut(row.first().add(matrix.start + first), columns.len()) };
                combine::<Eight, GUARDED>(Real::load_some(cells), factors, &group).store_some(cells);
            }
            first += 8;
        }
    }
}

/// Up to eight columns of each vector.
#[inline(always)]
fn separate<Eight: Simd>(columns: &[[f64; 8]]) -> [Real<Eight>; 8] {
    let mut square = [Real::from(0.0); 8];
    for (k, lanes) in square.iter_mut().enumerate() {
        if let Some(column) = columns.get(k) {
            *lanes = Real::load(column);
        }
    }
    transpose(square)
}

#[inline(always)]
fn combine<Eight: Simd, const GUARDED: bool>(
    mut total: Real<Eight>,
    factors: &[f64; 8],
    vectors: &[Real<Eight>; 8],
) -> Real<Eight> {
    for (&factor, &vector) in factors.iter().zip(vectors) {
        total = add_product::<Eight, true, GUARDED>(total, factor.into(), vector);
    }
    total
}
