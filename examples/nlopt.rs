//! Minimizes with NLopt's C library, within bounds.
//!
//! It links the system's NLopt (`libnlopt-dev` on Debian): `cargo run --features nlopt --example nlopt`.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

use gradlift::Error;
use gradlift::jit::{self, Context, Grad, solvers::nlopt_minimize};

#[link(name = "nlopt")]
unsafe extern "C" {
    fn nlopt_algorithm_from_string(name: *const c_char) -> c_int;
    fn nlopt_create(algorithm: c_int, n: c_uint) -> *mut c_void;
    fn nlopt_set_lower_bounds1(solver: *mut c_void, bound: f64) -> c_int;
    fn nlopt_set_upper_bounds1(solver: *mut c_void, bound: f64) -> c_int;
    fn nlopt_set_xtol_rel(solver: *mut c_void, tolerance: f64) -> c_int;
    fn nlopt_set_maxeval(solver: *mut c_void, calls: c_int) -> c_int;
    fn nlopt_destroy(solver: *mut c_void);
}

/// A smooth signal near the readings.
const SOURCE: &str = "
    fn main(x: [real], data readings: [real]) -> real {
        let (misfit, steps) = (x - readings, x[1..] - x[..len(x) - 1]);
        dot(misfit, misfit) + dot(steps, steps)
    }";

/// NLopt's status and the least value, with each of `x` between 0 and 1.
fn minimize(algorithm: &CStr, context: &mut Context<Grad>, x: &mut [f64]) -> Result<(c_int, f64), Error> {
    // SAFETY: the solver is live until it is destroyed, and has no constraints.
    unsafe {
        let solver = nlopt_create(nlopt_algorithm_from_string(algorithm.as_ptr()), x.len() as c_uint);
        assert!(!solver.is_null());
        nlopt_set_lower_bounds1(solver, 0.0);
        nlopt_set_upper_bounds1(solver, 1.0);
        nlopt_set_xtol_rel(solver, 1e-10);
        // A value of NaN is no failure, and never meets a tolerance.
        nlopt_set_maxeval(solver, 100_000);
        let outcome = nlopt_minimize(solver, context, x);
        nlopt_destroy(solver);
        outcome
    }
}

fn main() -> Result<(), Error> {
    let mut context = jit::grad(SOURCE)?.context();
    context.bind("readings", [-2.0, 0.25, 0.5, 0.75, 3.0])?;
    let mut x = [0.5; 5];
    let (status, value) = minimize(c"LD_SLSQP", &mut context, &mut x)?;

    println!("NLopt's status {status}: {value:.6} at {x:.6?}");
    // Both ends rest on their bounds, and the straight line between them meets the other readings.
    assert!(status > 0 && x.iter().zip([0.0, 0.25, 0.5, 0.75, 1.0]).all(|(found, best)| (found - best).abs() < 1e-7));
    Ok(())
}

#[test]
fn stops_at_the_bounds() {
    main().unwrap();
}

#[test]
fn a_failed_call_stops_each_algorithm_at_once() {
    use gradlift::{ErrorKind, Limits};

    // To go on after a timeout would take hours.
    let limits = Limits { timeout: Some(std::time::Duration::from_millis(100)), ..Limits::default() };
    for (source, kind) in [
        (SOURCE, ErrorKind::Input),
        ("|x: [real]| { assert(x[0] < 0.6); -sum(x) }", ErrorKind::Assert),
        ("|mut x: [real]| { while x[0] > 0.6 { x[0] += 1; } -sum(x) }", ErrorKind::Limit),
    ] {
        let mut context = jit::Options::new().limits(limits).grad(source).unwrap().context();
        for algorithm in [c"LD_SLSQP", c"LD_MMA", c"LN_COBYLA", c"LN_NELDERMEAD", c"GN_DIRECT"] {
            let outcome = minimize(algorithm, &mut context, &mut [0.5; 2]);
            assert_eq!(outcome.map_err(|error| error.kind()), Err(kind), "{algorithm:?}");
        }
    }
}
