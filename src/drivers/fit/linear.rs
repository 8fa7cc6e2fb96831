//! Residuals that are linear in the parameters: all the rows of a Jacobian folded into a small triangle, and what the
//! triangle says about the next step and the errors.

use nalgebra::{DMatrix, DVector};

use crate::drivers::{add_multiple, dot};

/// A singular value below this, of columns that have length 1, is rounding.
const RANK_TOLERANCE: f64 = 1e-12;

/// The factor `R` of `QR`, for a matrix that comes row by row. Householder's reflections fold one block into it at a
/// time, while that block is in the cache.
pub struct Triangle {
    factor: DMatrix<f64>,
    /// Column after column.
    block: Vec<f64>,
    rows: usize,
}

impl Triangle {
    const BLOCK: usize = 264;

    pub fn new(columns: usize) -> Self {
        Self { factor: DMatrix::zeros(columns, columns), block: vec![0.0; columns * Self::BLOCK], rows: 0 }
    }

    /// Adds the row that has `first`, and then the `others` times `weight`.
    #[inline]
    pub fn push(&mut self, first: f64, others: &[f64], weight: f64) {
        self.block[self.rows] = first;
        for (column, other) in others.iter().enumerate() {
            self.block[(column + 1) * Self::BLOCK + self.rows] = other * weight;
        }
        self.rows += 1;
        if self.rows == Self::BLOCK {
            self.fold();
        }
    }

    fn fold(&mut self) {
        let rows = std::mem::take(&mut self.rows);
        for k in 0..self.factor.ncols() {
            let (own, later) = self.block[k * Self::BLOCK..].split_at_mut(Self::BLOCK);
            let (own, top) = (&own[..rows], self.factor[(k, k)]);
            let below = dot(own, own);
            if below < f64::MIN_POSITIVE {
                continue;
            }
            let length = (top * top + below).sqrt().copysign(-top);
            let head = top - length;
            for (j, other) in (k + 1..).zip(later.chunks_exact_mut(Self::BLOCK)) {
                let share = (self.factor[(k, j)] + dot(own, &other[..rows]) / head) / length;
                self.factor[(k, j)] += share * head;
                add_multiple(other, share, own);
            }
            self.factor[(k, k)] = length;
        }
    }

    /// Its first entry is not negative.
    pub fn finish(mut self) -> DMatrix<f64> {
        self.fold();
        if self.factor[(0, 0)] < 0.0 { -self.factor } else { self.factor }
    }
}

/// The residuals and their Jacobian at a point, rotated so that only the first residual is not zero.
#[derive(Clone)]
pub struct Linear {
    pub u: Vec<f64>,
    /// The length of the residuals.
    pub norm: f64,
    /// By the coordinates.
    pub jacobian: DMatrix<f64>,
}

impl Linear {
    /// The coordinates that are not pressed against a face.
    pub fn free(&self, faces: &[(f64, f64)]) -> Vec<usize> {
        let is_free = |&k: &usize| {
            let (u, slope, (low, high)) = (self.u[k], self.jacobian[(0, k)], faces[k]);
            !((u <= low && slope > 0.0) || (u >= high && slope < 0.0))
        };
        (0..self.u.len()).filter(is_free).collect()
    }

    pub fn analyse(&self, free: &[usize]) -> Analysis {
        let mut scaled = self.jacobian.select_columns(free);
        let scales: Vec<f64> =
            scaled.column_iter().map(|it| Some(it.norm()).filter(|&it| it > 1e-140).unwrap_or(1.0)).collect();
        scaled.column_iter_mut().zip(&scales).for_each(|(mut column, &scale)| column /= scale);
        let size = free.iter().zip(&scales).map(|(&k, scale)| (self.u[k] * scale).powi(2)).sum::<f64>().sqrt();
        let mut analysis =
            Analysis { step: DVector::zeros(self.u.len()), gain: 0.0, size, axes: Vec::new(), null: Vec::new() };
        if free.is_empty() {
            return analysis;
        }
        let svd = scaled.svd_unordered(true, true);
        let (left, right) = (svd.u.expect("it was asked for"), svd.v_t.expect("it was asked for"));
        for (index, &singular) in svd.singular_values.iter().enumerate() {
            let is_null = singular < RANK_TOLERANCE;
            let mut direction = DVector::zeros(self.u.len());
            for ((&k, scale), &part) in free.iter().zip(&scales).zip(&right.row(index)) {
                direction[k] = if is_null && part.abs() < 1e-6 { 0.0 } else { part / scale };
            }
            if is_null {
                analysis.null.push(direction);
            } else {
                let reach = left[(0, index)] * self.norm;
                analysis.step -= &direction * (reach / singular);
                analysis.gain = analysis.gain.hypot(reach);
                analysis.axes.push(direction / singular);
            }
        }
        analysis
    }
}

/// The linear problem at a point, solved in some of the coordinates.
pub struct Analysis {
    /// That of Gauss and Newton.
    pub step: DVector<f64>,
    /// The length of the part of the residuals that the step would remove.
    pub gain: f64,
    /// How far the residuals move if each coordinate changes by its own size.
    pub size: f64,
    /// Directions that change the residuals by 1, and whose outer products sum to the inverse of `JᵀJ`.
    pub axes: Vec<DVector<f64>>,
    /// Directions that do not change them.
    pub null: Vec<DVector<f64>>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_triangle_has_the_products_of_the_columns() {
        for rows in [1, 3, Triangle::BLOCK, 2 * Triangle::BLOCK + 5] {
            let matrix = DMatrix::from_fn(rows, 4, |i, j| ((i * i + 7 * j * i + j) as f64).sin() * f64::from(j != 2));
            let mut triangle = Triangle::new(4);
            matrix.row_iter().for_each(|row| triangle.push(row[0], &[row[1], row[2], row[3]], 1.0));
            let factor = triangle.finish();
            assert!((factor.tr_mul(&factor) - matrix.tr_mul(&matrix)).amax() < 1e-11 && factor[(0, 0)] >= 0.0);
        }
    }
}
