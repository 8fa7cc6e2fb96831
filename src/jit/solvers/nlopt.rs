//! The adapter for NLopt's C library. The caller links that library, as it must to make a solver. All here is
//! `#[inline]`, so that a program that does not call it needs no such library.

use std::ffi::{c_int, c_uint, c_void};
use std::slice;

use crate::Error;
use crate::jit::host::input;
use crate::jit::{Context, Grad, GradFn};

unsafe extern "C" {
    fn nlopt_get_dimension(solver: *mut c_void) -> c_uint;
    fn nlopt_set_min_objective(solver: *mut c_void, objective: Option<GradFn>, data: *mut c_void) -> c_int;
    fn nlopt_optimize(solver: *mut c_void, x: *mut f64, value: *mut f64) -> c_int;
    fn nlopt_force_stop(solver: *mut c_void) -> c_int;
}

struct Run<'a, 'data> {
    solver: *mut c_void,
    context: &'a mut Context<'data, Grad>,
    error: Option<Error>,
}

/// Has NLopt minimize the context's function, from `x`. Leaves the answer in `x`, and gives NLopt's status and the
/// value there.
///
/// A failed call stops the solver, and its error is returned. With the bare [`GradFn`] NLopt would see only a NaN, which
/// it takes as no reason to stop.
///
/// # Safety
/// `solver` is a live `nlopt_opt` that nothing else uses during the call, and its constraints are safe to call.
#[inline]
pub unsafe fn nlopt_minimize(
    solver: *mut c_void,
    context: &mut Context<'_, Grad>,
    x: &mut [f64],
) -> Result<(c_int, f64), Error> {
    // SAFETY: the solver is live.
    let dimension = unsafe { nlopt_get_dimension(solver) } as usize;
    if x.len() != dimension {
        return Err(input(format!("`x` has length {}, but the solver has {dimension} dimensions", x.len())).into());
    }
    let (mut run, mut value) = (Run { solver, context, error: None }, f64::NAN);
    // SAFETY: `x` has the solver's length, and the solver forgets `run` before that goes.
    let status = unsafe {
        nlopt_set_min_objective(solver, Some(objective), (&raw mut run).cast());
        let status = nlopt_optimize(solver, x.as_mut_ptr(), &mut value);
        nlopt_set_min_objective(solver, None, std::ptr::null_mut());
        status
    };
    run.error.map_or(Ok((status, value)), Err)
}

/// # Safety
/// `run` leads to a [`Run`] that nothing else uses. `x` has `n` reals, and so has `gradient` unless it is null.
#[inline]
unsafe extern "C" fn objective(n: u32, x: *const f64, gradient: *mut f64, run: *mut c_void) -> f64 {
    // SAFETY: as the caller promises.
    let (run, x, mut gradient) = unsafe {
        (
            &mut *run.cast::<Run>(),
            slice::from_raw_parts(x, n as usize),
            (!gradient.is_null()).then(|| slice::from_raw_parts_mut(gradient, n as usize)),
        )
    };
    // Some algorithms ask for more points before they stop.
    if run.error.is_none() {
        let outcome = match &mut gradient {
            Some(gradient) => run.context.call(x, gradient),
            None => run.context.value(x),
        };
        match outcome {
            Ok(value) => return value,
            Err(error) => run.error = Some(error),
        }
    }
    // SAFETY: the solver is live, and allows this of its objective.
    unsafe { nlopt_force_stop(run.solver) };
    gradient.unwrap_or_default().fill(f64::NAN);
    f64::NAN
}
