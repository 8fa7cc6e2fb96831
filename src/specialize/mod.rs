//! Specialization on shapes: makes the program that a call runs for the short lengths of its arguments.
//!
//! ```text
//!    fn f(a, ys) { for y in ys { for i in 0..len(a) { .. } } }      where a has length 2
//! => fn f(a, ys) { for y in ys { for i in 0..2 { .. } } }
//! ```
//!
//! [`Sites`] are the lengths and ints that are worth it, and what a call has there is its [`Key`]. An abstract
//! [`interpreter`] follows the key through the program, and [`clones`] gives each function a copy for each set of
//! [`lengths`] that reaches it. The optimiser then unrolls the short loops, and turns the short arrays into scalars.
//!
//! Whatever the key, the work on [`data`] alone is then taken out, for a binding to do once.

mod clones;
mod data;
mod interpreter;
mod lengths;
mod sites;

pub use clones::specialize;
pub use data::hoist_data;
pub use lengths::{Length, Lengths};
pub use sites::{Key, Sites};
