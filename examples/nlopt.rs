//! Hands the compiled function and its context straight to NLopt's C library, for a problem with bounds.
//!
//! It links the system's NLopt (`libnlopt-dev` on Debian): `cargo run --features nlopt --example nlopt`.

use std::ffi::{c_char, c_int, c_uint, c_void};

use gradlift::jit::{self, GradFn};

#[link(name = "nlopt")]
unsafe extern "C" {
    fn nlopt_algorithm_from_string(name: *const c_char) -> c_int;
    fn nlopt_create(algorithm: c_int, n: c_uint) -> *mut c_void;
    fn nlopt_set_min_objective(solver: *mut c_void, objective: GradFn, context: *mut c_void) -> c_int;
    fn nlopt_set_lower_bounds1(solver: *mut c_void, bound: f64) -> c_int;
    fn nlopt_set_upper_bounds1(solver: *mut c_void, bound: f64) -> c_int;
    fn nlopt_set_xtol_rel(solver: *mut c_void, tolerance: f64) -> c_int;
    fn nlopt_optimize(solver: *mut c_void, x: *mut f64, value: *mut f64) -> c_int;
    fn nlopt_destroy(solver: *mut c_void);
}

/// A smooth signal near the readings.
const SOURCE: &str = "
    fn main(x: [real], data readings: [real]) -> real {
        let (misfit, steps) = (x - readings, x[1..] - x[..len(x) - 1]);
        dot(misfit, misfit) + dot(steps, steps)
    }";

fn main() -> Result<(), gradlift::Error> {
    let readings = [-2.0, 0.25, 0.5, 0.75, 3.0];
    let f = jit::grad(SOURCE)?;
    let mut context = f.context();
    context.bind("readings", &readings[..])?;

    let (mut x, mut value) = ([0.5; 5], 0.0);
    // SAFETY: `f`, the context and the readings outlive the solver, and `x` has the length that it is told.
    let status = unsafe {
        let solver = nlopt_create(nlopt_algorithm_from_string(c"LD_SLSQP".as_ptr()), x.len() as c_uint);
        assert!(!solver.is_null());
        nlopt_set_min_objective(solver, f.as_ptr(), context.as_ptr());
        nlopt_set_lower_bounds1(solver, 0.0);
        nlopt_set_upper_bounds1(solver, 1.0);
        nlopt_set_xtol_rel(solver, 1e-10);
        let status = nlopt_optimize(solver, x.as_mut_ptr(), &mut value);
        nlopt_destroy(solver);
        status
    };
    context.take_error().map_or(Ok(()), Err)?;

    println!("NLopt's status {status}: {value:.6} at {x:.6?}");
    // Both ends rest on their bounds, and the straight line between them meets the other readings.
    assert!(status > 0 && x.iter().zip([0.0, 0.25, 0.5, 0.75, 1.0]).all(|(found, best)| (found - best).abs() < 1e-7));
    Ok(())
}

#[test]
fn stops_at_the_bounds() {
    main().unwrap();
}
