//! Native gradients of programs that are only known at run time.

pub mod ad;

pub mod codegen;

pub mod error;

pub mod ir;

pub mod jit;

pub mod limits;

pub mod lower;

pub mod pipeline;

pub mod prelude;

pub mod opt;

pub mod schedule;

pub mod source;

pub mod syntax;

pub mod types;

pub use error::{Error, ErrorKind};
pub use limits::Limits;
