//! Calls through the C function pointer.

use std::ffi::c_void;
use std::ptr::{null, null_mut};

use gradlift::Error;
use gradlift::ErrorKind::{Assert, Input};
use gradlift::jit::{self, GradFn};

use crate::{ROSENBROCK, TOUCHY, in_own_process, refused};

/// The tests keep the function and the context alive.
fn call(native: GradFn, x: &[f64], context: *mut c_void) -> (f64, Vec<f64>) {
    let mut gradient = vec![0.0; x.len()];
    // SAFETY: both vectors have that many reals.
    (unsafe { native(x.len() as u32, x.as_ptr(), gradient.as_mut_ptr(), context) }, gradient)
}

#[track_caller]
fn failed((value, gradient): (f64, Vec<f64>), error: Option<Error>, kind: gradlift::ErrorKind, words: &str) {
    assert!(value.is_nan() && gradient.iter().all(|slope| slope.is_nan()));
    refused(error.map_or(Ok(()), Err), kind, words);
}

#[test]
fn each_pointer_knows_its_program() {
    let (rosenbrock, squares) = (jit::grad(ROSENBROCK).unwrap().leak(), jit::grad("|x: [real]| dot(x, x)").unwrap());
    for _ in 0..2 {
        assert_eq!(call(rosenbrock, &[-1.0, 2.0], null_mut()), (104.0, vec![396.0, 200.0]));
        assert_eq!(call(squares.as_ptr(), &[-1.0, 2.0, 3.0], null_mut()), (14.0, vec![-2.0, 4.0, 6.0]));
    }
    // SAFETY: there are as many reals as each call says, and a null gradient asks for the value alone.
    unsafe {
        assert_eq!(rosenbrock(2, [-1.0, 2.0].as_ptr(), null_mut(), null_mut()), 104.0);
        assert_eq!(squares.as_ptr()(0, null(), null_mut(), null_mut()), 0.0);
    }
    assert!(squares.take_error().is_none());
}

#[test]
fn a_failure_is_nan_and_leaves_its_error() {
    let f = jit::grad(TOUCHY).unwrap();
    let mut context = f.context();
    failed(call(f.as_ptr(), &[-1.0], null_mut()), f.take_error(), Assert, "x[0] is not negative");
    let failure = call(f.as_ptr(), &[-1.0], context.as_ptr());
    assert!(call(f.as_ptr(), &[0.5], context.as_ptr()).0.is_finite());
    failed(failure, context.take_error(), Assert, ":2:5");
    assert!(f.take_error().is_none() && context.take_error().is_none());
}

#[test]
fn a_thread_never_takes_the_error_of_one_that_has_ended() {
    in_own_process(|| {
        let f = &jit::grad(TOUCHY).unwrap();
        let on_new_thread = |x| {
            let work = move || (call(f.as_ptr(), &[x], null_mut()).0.is_nan(), x > 0.0 && f.take_error().is_some());
            std::thread::scope(|scope| scope.spawn(work).join().unwrap())
        };
        assert_eq!([-1.0, 0.5, 9.0].map(on_new_thread), [(true, false), (false, false), (true, true)]);
    });
}

#[test]
fn misuse_is_a_failure_too() {
    let (f, other) = (jit::grad(ROSENBROCK).unwrap(), jit::grad("|x, n: int| x^n").unwrap());
    let mut context = other.context();
    for x in [&[][..], &[1.0], &[1.0; 100]] {
        failed(call(f.as_ptr(), x, null_mut()), f.take_error(), Input, "hold 2 reals");
    }
    failed(call(other.as_ptr(), &[1.0], null_mut()), other.take_error(), Input, "argument `n`");
    failed(call(other.as_ptr(), &[1.0], context.as_ptr()), context.take_error(), Input, "argument `n`");
    failed(call(f.as_ptr(), &[1.0; 2], context.as_ptr()), context.take_error(), Input, "another compiled function");
}

#[test]
fn pointers_survive_moves_and_binding_again() {
    let f = jit::grad("|x, n: int| x^n").unwrap();
    let mut context = f.context();
    let (native, pointer) = (f.as_ptr(), context.as_ptr());
    let mut moved = Box::new((f, context));
    for (n, wanted) in [(2, (9.0, vec![6.0])), (3, (27.0, vec![27.0]))] {
        moved.1.bind("n", n).unwrap();
        assert_eq!(call(native, &[3.0], pointer), wanted);
    }
}
