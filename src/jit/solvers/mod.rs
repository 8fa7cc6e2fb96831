//! Adapters for solver crates, each behind the Cargo feature of that crate's name. The feature `solvers` has them all.

#[cfg(feature = "argmin")]
mod argmin;
#[cfg(feature = "levenberg-marquardt")]
mod levenberg_marquardt;
#[cfg(feature = "nuts-rs")]
mod nuts;

#[cfg(feature = "argmin")]
pub use argmin::Objective;
#[cfg(feature = "levenberg-marquardt")]
pub use levenberg_marquardt::LeastSquares;
#[cfg(feature = "nuts-rs")]
pub use nuts::LogDensity;
