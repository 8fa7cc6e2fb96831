//! Plain linear algebra for the hand-written gradients. Inner loops run along rows, so that they can be vectorised.

use std::ops::{Index, IndexMut};

use serde::{Deserialize, Serialize};

/// Stored flat, row by row. In JSON it is an array of rows.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Vec<Vec<f64>>", into = "Vec<Vec<f64>>")]
pub struct Matrix {
    pub height: usize,
    pub width: usize,
    pub reals: Vec<f64>,
}

impl Matrix {
    pub fn zeros(height: usize, width: usize) -> Self {
        Self { height, width, reals: vec![0.0; height * width] }
    }

    pub fn zeros_like(other: &Self) -> Self {
        Self::zeros(other.height, other.width)
    }

    #[inline(always)]
    pub fn from_fn(height: usize, width: usize, mut entry: impl FnMut(usize, usize) -> f64) -> Self {
        let mut matrix = Self::zeros(height, width);
        for i in 0..height {
            for (j, real) in matrix[i].iter_mut().enumerate() {
                *real = entry(i, j);
            }
        }
        matrix
    }

    #[inline(always)]
    pub fn transposed(&self) -> Self {
        Self::from_fn(self.width, self.height, |i, j| self[j][i])
    }

    #[inline(always)]
    pub fn times(&self, other: &Self) -> Self {
        let mut product = Self::zeros(self.height, other.width);
        for i in 0..self.height {
            other.add_rows(&self[i], &mut product[i]);
        }
        product
    }

    /// Adds the rows, each times its weight, to `sum`.
    #[inline(always)]
    pub fn add_rows(&self, weights: &[f64], sum: &mut [f64]) {
        for (i, &weight) in weights.iter().enumerate() {
            add_scaled(sum, weight, &self[i]);
        }
    }

    /// Adds `column` times `row`.
    #[inline(always)]
    pub fn add_outer(&mut self, column: &[f64], row: &[f64]) {
        for (i, &weight) in column.iter().enumerate() {
            add_scaled(&mut self[i], weight, row);
        }
    }

    /// The transpose of this matrix, times `other`.
    #[inline(always)]
    pub fn transposed_times(&self, other: &Self) -> Self {
        let mut product = Self::zeros(self.width, other.width);
        for i in 0..self.height {
            product.add_outer(&self[i], &other[i]);
        }
        product
    }
}

impl Index<usize> for Matrix {
    type Output = [f64];

    #[inline(always)]
    fn index(&self, row: usize) -> &[f64] {
        &self.reals[row * self.width..][..self.width]
    }
}

impl IndexMut<usize> for Matrix {
    #[inline(always)]
    fn index_mut(&mut self, row: usize) -> &mut [f64] {
        &mut self.reals[row * self.width..][..self.width]
    }
}

impl From<Vec<Vec<f64>>> for Matrix {
    fn from(rows: Vec<Vec<f64>>) -> Self {
        Self { height: rows.len(), width: rows.first().map_or(0, Vec::len), reals: rows.concat() }
    }
}

impl From<Matrix> for Vec<Vec<f64>> {
    fn from(matrix: Matrix) -> Self {
        (0..matrix.height).map(|i| matrix[i].to_vec()).collect()
    }
}

#[inline(always)]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[inline(always)]
pub fn add_scaled(sum: &mut [f64], scale: f64, v: &[f64]) {
    for (sum, v) in sum.iter_mut().zip(v) {
        *sum += scale * v;
    }
}

/// Turns logits into probabilities, and gives the logarithm of their normaliser.
#[inline(always)]
pub fn softmax(row: &mut [f64]) -> f64 {
    let largest = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let mut total = 0.0;
    for x in row.iter_mut() {
        *x = (*x - largest).exp();
        total += *x;
    }
    for x in row {
        *x /= total;
    }
    largest + total.ln()
}

/// Turns the gradient by probabilities into the gradient by their logits.
#[inline(always)]
pub fn pull_back_softmax(gradient: &mut [f64], probabilities: &[f64]) {
    let mean = dot(gradient, probabilities);
    for (gradient, probability) in gradient.iter_mut().zip(probabilities) {
        *gradient = probability * (*gradient - mean);
    }
}
