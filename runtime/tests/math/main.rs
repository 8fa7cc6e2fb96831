//! The mathematical functions and array kernels, at every level that this CPU has.

mod accuracy;
mod arguments;
mod function;
mod kernels;
mod random;
mod reference;
mod special_values;
