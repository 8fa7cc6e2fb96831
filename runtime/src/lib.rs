//! What generated code calls. It knows nothing of the compiler.
pub mod math;
