//! Elementary and special functions, of one real or of eight at a time.
//!
//! Every address here and in [`kernels`](crate::kernels) follows the System V convention on x86-64, whatever the
//! operating system, and the C convention on AArch64.
//!
//! Each function is written once, over any number of lanes, and gives `None` if a lane holds an argument that it
//! leaves to a slower scalar function. The wide entry then calls the scalar entry on each lane, so the two always
//! agree to the bit.

mod coefficients;
mod double;
mod erf;
mod exponential;
mod functions;
mod gamma;
mod level;
mod logarithm;
mod piecewise;
mod polygamma;
mod power;
pub mod random;
pub(crate) mod simd;
mod sinc;
mod trigonometric;

pub use functions::{Binary, Indexed, Unary};
pub use level::Level;
pub use power::{MAX_SMALL_POWER, small_power};
pub use simd::trace::{Operator, Step, Trace};

/// The highest order of [`Indexed::Polygamma`] and [`Indexed::Sinc`], whose cost grows with it. Others give NaN.
pub const MAX_ORDER: i64 = 100_000;
