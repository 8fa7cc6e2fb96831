//! Inputs from a fixed seed.

use std::f64::consts::TAU;

use super::matrix::Matrix;

pub struct Random(fastrand::Rng);

impl Random {
    pub fn new() -> Self {
        Self(fastrand::Rng::with_seed(1))
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.0.u32(..end as u32) as usize
    }

    pub fn uniform(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.0.f64()
    }

    pub fn normal(&mut self) -> f64 {
        (-2.0 * (1.0 - self.0.f64()).ln()).sqrt() * (TAU * self.0.f64()).cos()
    }

    pub fn vector(&mut self, length: usize) -> Vec<f64> {
        (0..length).map(|_| self.normal()).collect()
    }

    pub fn matrix(&mut self, height: usize, width: usize) -> Matrix {
        Matrix::from_fn(height, width, |_, _| self.normal())
    }

    /// A matrix that keeps the size of a vector's entries about the same.
    pub fn weights(&mut self, height: usize, width: usize) -> Matrix {
        Matrix::from_fn(height, width, |_, _| self.normal() / (width as f64).sqrt())
    }
}
