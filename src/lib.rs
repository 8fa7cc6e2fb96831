//! Native gradients of programs that are only known at run time.

pub mod error;

pub mod limits;

pub mod source;

pub use error::ErrorKind;
pub use limits::Limits;
