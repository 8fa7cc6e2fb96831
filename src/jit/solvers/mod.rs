//! Adapters for solvers, each behind the Cargo feature of its solver's name. The feature `solvers` has all but NLopt's.

#[cfg(feature = "argmin")]
mod argmin;
#[cfg(feature = "levenberg-marquardt")]
mod levenberg_marquardt;
#[cfg(feature = "nlopt")]
mod nlopt;
#[cfg(feature = "nuts-rs")]
mod nuts;

#[cfg(feature = "argmin")]
pub use argmin::Objective;
#[cfg(feature = "levenberg-marquardt")]
pub use levenberg_marquardt::LeastSquares;
#[cfg(feature = "nlopt")]
pub use nlopt::nlopt_minimize;
#[cfg(feature = "nuts-rs")]
pub use nuts::LogDensity;
