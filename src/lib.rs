//! Native gradients of programs that are only known at run time. Start at [`jit::grad`].

mod ad;
mod analysis;
mod chance;
mod codegen;
mod deadline;
#[cfg(feature = "drivers")]
pub mod drivers;
mod error;
#[cfg(test)]
mod file_tests;
mod ir;
pub mod jit;
mod limits;
mod lower;
mod opt;
mod pipeline;
mod prelude;
mod schedule;
mod source;
mod specialize;
mod syntax;
// The reference interpreter in the tests runs the typed tree.
#[doc(hidden)]
pub mod types;

pub use error::{Error, ErrorKind};
pub use limits::Limits;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
