//! A second opinion: an interpreter of the typed, still higher-order program, which shares no code with lowering,
//! differentiation, the prelude or the runtime.
//!
//! It differentiates in the two classic ways. Forward, every real becomes a dual number, and all other structure stays
//! as it is. In reverse, every real carries a backpropagator, and the calls to each backpropagator are gathered into
//! one by linear factoring. Each derivative has a tag of its own, so they nest.

mod chance;
mod derivatives;
mod interpreter;
mod number;
mod prelude;
mod value;

pub use chance::take_given_up;
pub use derivatives::{jvp, vjp};
pub use interpreter::{BAD_INDEX, Interpreter, Stop};
pub use number::with_rounding_noise;
pub use value::Value;
