//! Tables and polynomials. Coefficients come lowest first.
//!
//! Each polynomial is a near-minimax fit (Lawson's reweighted least squares at Chebyshev nodes, in 70 digits) of the
//! function that its comment states, weighted by its share in the error of the final result.

#![allow(clippy::approx_constant)]

#[rustfmt::skip]
pub mod elementary;
#[rustfmt::skip]
pub mod erf;
#[rustfmt::skip]
pub mod gamma;
