//! The dot product of each row with a vector. Eight rows at a time share its loads and hide each other's latency.

use super::Matrix;
use crate::kernels::arithmetic::product;
use crate::layout::Array;
use crate::math::simd::{Real, Simd, transpose};

#[inline(always)]
pub fn plain<Eight: Simd, const SEQUENTIAL: bool, const GUARDED: bool>(
    results: &mut [f64],
    vector: &[f64],
    matrix: &Matrix<Array>,
) {
    let zero = Real::<Eight>::from(0.0);
    let (groups, last) = vector[..matrix.width].as_chunks::<8>();
    for (block, results) in results.chunks_mut(8).enumerate() {
        let rows = matrix.block::<8>(8 * block);
        // The totals have a lane per row, and the partial sums a lane per column.
        let (mut totals, mut partial, mut terms) = (zero, [zero; 8], [zero; 8]);
        for (k, group) in groups.iter().enumerate() {
            let items = Real::load(group);
            for row in 0..8 {
                terms[row] = product::<Eight, GUARDED>(Real::load(&rows[row].as_chunks::<8>().0[k]), items);
                partial[row] = partial[row] + terms[row];
            }
            if SEQUENTIAL {
                totals = add_in_sequence(totals, terms);
            }
        }
        if !last.is_empty() {
            let items = Real::load_some(last);
            for row in 0..8 {
                terms[row] = product::<Eight, GUARDED>(Real::load_some(rows[row].as_chunks::<8>().1), items);
            }
            totals = add_in_sequence(totals, terms);
        }
        if !SEQUENTIAL {
            let [a, b, c, d, e, f, g, h] = transpose(partial);
            totals = totals + (((a + e) + (c + g)) + ((b + f) + (d + h)));
        }
        if results.len() == 8 {
            totals.store(results)
        } else {
            totals.store_some(results)
        }
        if matrix.must_stop() {
            return;
        }
    }
}

/// Adds the lanes of each row's terms to that row's lane.
#[inline(always)]
fn add_in_sequence<Eight: Simd>(mut totals: Real<Eight>, terms: [Real<Eight>; 8]) -> Real<Eight> {
    for column in transpose(terms) {
        totals = totals + column;
    }
    totals
}

#[inline(always)]
pub fn interleaved<Eight: Simd, const GUARDED: bool>(results: &mut [f64], vectors: &[f64], matrix: &Matrix<Array>) {
    let vectors = &vectors.as_chunks::<8>().0[..matrix.width];
    for (block, results) in results.as_chunks_mut::<8>().0.chunks_mut(8).enumerate() {
        if results.len() > 4 {
            interleaved_block::<Eight, 8, GUARDED>(results, vectors, matrix.block(8 * block));
        } else {
            interleaved_block::<Eight, 4, GUARDED>(results, vectors, matrix.block(8 * block));
        }
        if matrix.must_stop() {
            return;
        }
    }
}

#[inline(always)]
fn interleaved_block<Eight: Simd, const ROWS: usize, const GUARDED: bool>(
    results: &mut [[f64; 8]],
    vectors: &[[f64; 8]],
    rows: [&[f64]; ROWS],
) {
    let mut totals = [Real::<Eight>::from(0.0); ROWS];
    for k in 0..vectors.len() {
        let items = Real::load(&vectors[k]);
        for row in 0..ROWS {
            totals[row] = totals[row] + product::<Eight, GUARDED>(rows[row][k].into(), items);
        }
    }
    for (row, total) in totals.into_iter().enumerate() {
        if let Some(result) = results.get_mut(row) {
            total.store(result);
        }
    }
}
