//! The gradient as a C function pointer.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;

use cranelift_codegen::ir::types::{F64, I32, I64};

use super::compiled::Compiled;
use super::context::State;
use super::host::input;
use super::runner::Runner;
use super::{Context, Grad};
use crate::codegen::Stub;
use crate::error::{Diagnostic, Error, ErrorKind};

/// A compiled gradient as a C function, with the type of NLopt's objectives.
///
/// It returns the value at the `n` reals of `x`, and writes as many to `grad` unless that is null. If the call fails,
/// the value and the gradient are NaN, and the context keeps the error for [`Context::take_error`].
///
/// `context` comes from [`Context::as_ptr`]. It may be null if nothing needs binding; the error then waits for
/// [`Grad::take_error`] on the same thread.
///
/// # Safety
/// The [`Grad`] is alive or was leaked. `x` and `grad` each have `n` reals and do not overlap, nor does `grad` overlap bound data. The context and what it
/// borrows are alive, and nothing else uses the context during the call.
pub type GradFn = unsafe extern "C" fn(n: u32, x: *const f64, grad: *mut f64, context: *mut c_void) -> f64;

impl Grad {
    /// The native function. It is valid for as long as `self` is alive.
    ///
    /// ```
    /// let f = gradlift::jit::grad("|x, y| x * y")?;
    /// let (native, mut gradient) = (f.as_ptr(), [0.0; 2]);
    /// // SAFETY: `f` is alive, and both arrays have two reals.
    /// let value = unsafe { native(2, [3.0, 4.0].as_ptr(), gradient.as_mut_ptr(), std::ptr::null_mut()) };
    /// assert_eq!((value, gradient), (12.0, [4.0, 3.0]));
    /// # Ok::<(), gradlift::Error>(())
    /// ```
    ///
    /// # Panics
    /// If the system gives no memory for a few instructions.
    pub fn as_ptr(&self) -> GradFn {
        // A C function pointer has no other way to know its program when the context is null.
        let partial =
            || Stub::partial(enter as *const (), &[I32, I64, I64, I64], Arc::as_ptr(&self.compiled).cast(), F64);
        let stub = self.stub.get_or_init(|| partial().expect("no memory for the native function"));
        // SAFETY: the stub has this signature, in the host's C convention.
        unsafe { std::mem::transmute::<*const u8, GradFn>(stub.address()) }
    }

    /// The native function, valid for ever.
    pub fn leak(self) -> GradFn {
        Box::leak(Box::new(self)).as_ptr()
    }

    /// Takes the error of this thread's latest failed call through the native pointer with a null context.
    pub fn take_error(&self) -> Option<Error> {
        // A new thread inherits the runner of one that has ended.
        let (error, owner) = self.compiled.in_thread_runner(|runner| runner.error.take())?;
        (owner == thread::current().id()).then_some(error)
    }
}

impl Context<'_, Grad> {
    /// The last argument of a [`GradFn`]. It is valid for as long as the context is alive, even if that moves.
    pub fn as_ptr(&mut self) -> *mut c_void {
        self.state.as_ptr().cast()
    }

    /// Takes the error of the latest failed call through the native pointer.
    pub fn take_error(&mut self) -> Option<Error> {
        self.state.runner.error.take().map(|(error, _)| error)
    }
}

/// # Safety
/// As for [`GradFn`].
unsafe extern "C" fn enter(n: u32, x: *const f64, grad: *mut f64, context: *mut State, compiled: &Compiled) -> f64 {
    // SAFETY: the caller gives `n` reals at each address that is not null, and the sole use of the context.
    let (x, mut gradient, context) = unsafe {
        (
            if x.is_null() { &[] } else { std::slice::from_raw_parts(x, n as usize) },
            (!grad.is_null()).then(|| std::slice::from_raw_parts_mut(grad, n as usize)),
            context.as_mut(),
        )
    };
    let is_own = context.as_ref().is_none_or(|state| std::ptr::eq(&*state.compiled, compiled));
    let direct = compiled.direct.as_ref().filter(|_| is_own).and_then(|direct| direct.call(x, gradient.as_deref_mut()));
    direct.unwrap_or_else(|| match context {
        Some(state) => serve(compiled, &mut state.runner, is_own, x, gradient),
        None => compiled.in_thread_runner(|runner| serve(compiled, runner, true, x, gradient)),
    })
}

#[inline(never)]
fn serve(compiled: &Compiled, runner: &mut Runner, is_own: bool, x: &[f64], mut gradient: Option<&mut [f64]>) -> f64 {
    let outcome = catch_unwind(AssertUnwindSafe(|| match is_own {
        true => runner.objective(compiled, x, gradient.as_deref_mut()),
        false => Err(input("the context belongs to another compiled function").into()),
    }));
    let outcome = outcome.unwrap_or_else(|_| Err(Diagnostic::new(ErrorKind::Internal, "the call panicked").into()));
    outcome.unwrap_or_else(|error| {
        runner.error = Some((error, thread::current().id()));
        gradient.unwrap_or_default().fill(f64::NAN);
        f64::NAN
    })
}
