//! Compiles source text to native functions, and calls them.
//!
//! | to get | compile with |
//! |---|---|
//! | a real value and its gradient | [`grad`] |
//! | a vector of values | [`function`] |
//! | a vector of values and its Jacobian | [`jacobian`] |
//! | second derivatives | [`hvp`], [`hessian`] |
//! | a result of any type | [`program`] |
//!
//! All but the last work on the flat vector `x`: the reals of the entry's differentiated parameters, in order, each
//! depth first. They write to the caller's buffers.
//!
//! A function can be called directly if it has no `data`, `int` or `bool` to bind and the length of `x` settles the
//! shapes of its parameters: reals, tuples and structs of them, and at most one `[real]`. Any other is called through a
//! [`Context`]. [`Options`] name the entry and the limits.

mod aliased;
mod bindings;
mod buffer;
mod build;
mod builds;
mod check;
mod compiled;
mod context;
#[doc(hidden)]
pub mod dynamic;
mod externs;
mod finding;
mod functions;
mod host;
mod lazy;
mod modules;
mod native;
mod options;
mod runner;
#[cfg(any(feature = "argmin", feature = "levenberg-marquardt", feature = "nlopt", feature = "nuts-rs"))]
pub mod solvers;
mod stack;
mod tracing;
mod value;

pub use context::Context;
pub use externs::{HostError, HostFunction};
pub use finding::{Finding, FindingKind};
pub use functions::{Function, Grad, Hessian, Hvp, Jacobian, Program};
pub use gradlift_runtime::Canceller;
#[doc(hidden)]
pub use gradlift_runtime::{Counters, math::Level as CpuLevel};
pub use host::{Argument, Dense};
pub use native::GradFn;
pub use options::{Options, Stage};
pub use value::Value;

use crate::error::Error;

/// Compiles an entry that gives a real, and its gradient.
///
/// ```
/// let f = gradlift::jit::grad("|x, y| (1 - x)^2 + 100 * (y - x^2)^2")?;
/// let mut gradient = [0.0; 2];
/// assert_eq!(f.call(&[-1.0, 2.0], &mut gradient)?, 104.0);
/// assert_eq!(gradient, [396.0, 200.0]);
/// # Ok::<(), gradlift::Error>(())
/// ```
pub fn grad(source: &str) -> Result<Grad, Error> {
    Options::new().grad(source)
}

/// Compiles an entry, with no derivative.
///
/// ```
/// let lotka_volterra = gradlift::jit::function("|prey, hunters| [prey * (2 - hunters), hunters * (prey - 1)]")?;
/// let mut rates = [0.0; 2];
/// lotka_volterra.call(&[3.0, 1.0], &mut rates)?;
/// assert_eq!(rates, [3.0, 2.0]);
/// # Ok::<(), gradlift::Error>(())
/// ```
pub fn function(source: &str) -> Result<Function, Error> {
    Options::new().function(source)
}

/// Compiles an entry and its Jacobian, which has a row for each real of the result.
///
/// ```
/// let f = gradlift::jit::jacobian("|x, y| [x * y, x + y, y^2]")?;
/// let (mut y, mut jacobian) = ([0.0; 3], [0.0; 6]);
/// f.call(&[2.0, 5.0], &mut y, &mut jacobian)?;
/// assert_eq!(y, [10.0, 7.0, 25.0]);
/// assert_eq!(jacobian, [5.0, 2.0, 1.0, 1.0, 0.0, 10.0]);
/// # Ok::<(), gradlift::Error>(())
/// ```
pub fn jacobian(source: &str) -> Result<Jacobian, Error> {
    Options::new().jacobian(source)
}

/// Compiles an entry that gives a real, its gradient, and the product of its Hessian and a direction. The Hessian is
/// never formed, so the product costs a small multiple of the gradient.
///
/// ```
/// let f = gradlift::jit::hvp("|x, y| x^2 * y")?;
/// let (mut gradient, mut product) = ([0.0; 2], [0.0; 2]);
/// f.call(&[3.0, 2.0], &[1.0, 0.0], &mut gradient, &mut product)?;
/// assert_eq!((gradient, product), ([12.0, 9.0], [4.0, 6.0]));
/// # Ok::<(), gradlift::Error>(())
/// ```
pub fn hvp(source: &str) -> Result<Hvp, Error> {
    Options::new().hvp(source)
}

/// Compiles an entry that gives a real, its gradient and its Hessian.
///
/// ```
/// let f = gradlift::jit::hessian("|x, y| x^2 * y")?;
/// let (mut gradient, mut hessian) = ([0.0; 2], [0.0; 4]);
/// f.call(&[3.0, 2.0], &mut gradient, &mut hessian)?;
/// assert_eq!(hessian, [4.0, 6.0, 6.0, 0.0]);
/// # Ok::<(), gradlift::Error>(())
/// ```
pub fn hessian(source: &str) -> Result<Hessian, Error> {
    Options::new().hessian(source)
}

/// Compiles an entry as it is written, to run on bound values and give a [`Value`] of any type.
///
/// ```
/// let program = gradlift::jit::program("fn main(a: [real]) -> (int, [real]) { (argmax(a), sort(a)) }")?;
/// let result = program.context().bind("a", &[2.0, 7.0, 1.0])?.run()?;
/// assert_eq!(result.to_string(), "[1, [1.0, 2.0, 7.0]]");
/// assert_eq!(result.deserialize::<(usize, Vec<f64>)>()?, (1, vec![1.0, 2.0, 7.0]));
/// # Ok::<(), gradlift::Error>(())
/// ```
pub fn program(source: &str) -> Result<Program, Error> {
    Options::new().program(source)
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/embedding.md")]
struct EmbeddingPage;

#[cfg(all(doctest, feature = "solvers"))]
#[doc = include_str!("../../docs/solvers.md")]
struct SolversPage;
