//! The compiled functions, and the calls that each offers.

use std::sync::Arc;

use super::Context;
use super::compiled::Compiled;
use super::context::State;
use super::lazy::Lazy;
use crate::codegen::Stub;
use crate::error::Error;

/// Declares the owner of some compiled code.
macro_rules! compiled {
    ($(#[$doc:meta])* $name:ident $({ $field:ident: $ty:ty })?) => {
        $(#[$doc])*
        ///
        /// It is `Send` and `Sync`. Its code is freed when it and its contexts are dropped.
        pub struct $name {
            pub(super) compiled: Arc<Compiled>,
            $(pub(super) $field: $ty,)?
        }

        impl $name {
            pub(super) fn new(compiled: Arc<Compiled>) -> Self {
                Self { compiled, $($field: Default::default(),)? }
            }

            /// A new context, with nothing bound.
            pub fn context<'data>(&self) -> Context<'data, Self> {
                Context::new(&self.compiled)
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.debug_struct(stringify!($name)).field("file", &self.compiled.options.file).finish_non_exhaustive()
            }
        }
    };
}

compiled! {
    /// A real function and its gradient, made by [`grad`](super::grad).
    Grad { stub: Lazy<Stub> }
}
compiled! {
    /// A function from and to flat vectors, made by [`function`](super::function).
    Function
}
compiled! {
    /// A function and its Jacobian, made by [`jacobian`](super::jacobian).
    Jacobian
}
compiled! {
    /// A real function, its gradient and its Hessian's product with a direction, made by [`hvp`](super::hvp).
    Hvp
}
compiled! {
    /// A real function, its gradient and its Hessian, made by [`hessian`](super::hessian).
    Hessian
}
compiled! {
    /// An entry with parameters and a result of any types, made by [`program`](super::program).
    Program
}

/// Declares a call of each owner's context, and the same call of the owner, which uses a runner of the thread's own.
/// The body names a method of the runner, and the direct call that can take its place.
macro_rules! call {
    ($first:ident, $($rest:ident),+: { $($call:tt)* }) => {
        call!($first: { $($call)* });
        call!($($rest),+: { $($call)* });
    };
    ($owner:ident: {
        $(#[$doc:meta])*
        fn $name:ident($($parameter:ident: $ty:ty),*) -> $result:ty = $method:ident($($argument:expr),*);
        $(unless direct($($direct:expr),*);)?
    }) => {
        impl $owner {
            $(#[$doc])*
            #[inline]
            pub fn $name(&self, $($parameter: $ty),*) -> Result<$result, Error> {
                let compiled = &*self.compiled;
                $(if let Some(value) = compiled.direct.as_ref().and_then(|direct| direct.call($($direct),*)) {
                    return Ok(value);
                })?
                compiled.in_thread_runner(|runner| runner.$method(compiled, $($argument),*))
            }
        }

        impl Context<'_, $owner> {
            $(#[$doc])*
            #[inline]
            pub fn $name(&mut self, $($parameter: $ty),*) -> Result<$result, Error> {
                let State { compiled, runner } = &mut *self.state;
                $(if let Some(value) = compiled.direct.as_ref().and_then(|direct| direct.call($($direct),*)) {
                    return Ok(value);
                })?
                runner.$method(compiled, $($argument),*)
            }
        }
    };
}

call!(Grad: {
    /// The value at `x`. Writes its gradient, which is as long as `x`.
    fn call(x: &[f64], gradient: &mut [f64]) -> f64 = objective(x, Some(gradient));
    unless direct(x, Some(&mut *gradient));
});

call!(Function: {
    /// Writes the reals of the result at `x`, depth first, to `y`.
    fn call(x: &[f64], y: &mut [f64]) -> () = outputs(x, y);
});

call!(Jacobian: {
    /// Writes the result at `x` to `y`, and the derivative of `y[i]` by `x[j]` to `jacobian[i * x.len() + j]`.
    fn call(x: &[f64], y: &mut [f64], jacobian: &mut [f64]) -> () = jacobian(x, y, jacobian);
});

call!(Hvp: {
    /// The value at `x`. Writes its gradient, and the product of its Hessian and `direction`. All are as long as `x`.
    fn call(x: &[f64], direction: &[f64], gradient: &mut [f64], product: &mut [f64]) -> f64 =
        hvp(x, direction, gradient, product);
});

call!(Hessian: {
    /// The value at `x`. Writes its gradient, and the derivative by `x[i]` and `x[j]` to `hessian[i * x.len() + j]`.
    fn call(x: &[f64], gradient: &mut [f64], hessian: &mut [f64]) -> f64 = hessian(x, gradient, hessian);
});

call!(Grad, Hvp, Hessian: {
    /// The value alone. It has the same bits as the value that comes with a derivative.
    fn value(x: &[f64]) -> f64 = objective(x, None);
    unless direct(x, None);
});

call!(Hvp, Hessian: {
    /// The value at `x`. Writes its gradient, and takes no second derivative.
    fn gradient(x: &[f64], gradient: &mut [f64]) -> f64 = objective(x, Some(gradient));
    unless direct(x, Some(&mut *gradient));
});

call!(Jacobian: {
    /// Writes the result at `x` to `y`, and takes no derivative.
    fn value(x: &[f64], y: &mut [f64]) -> () = outputs(x, y);
});

call!(Function, Jacobian: {
    /// The result at `x` in a new vector, whose length is the one that `y` must have.
    fn evaluate(x: &[f64]) -> Vec<f64> = new_outputs(x);
});
