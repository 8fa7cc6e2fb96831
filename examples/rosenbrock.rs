//! Gradient descent on Rosenbrock's function, through the native pointer.

use gradlift::jit::{self, GradFn};

fn descend(native: GradFn, mut x: [f64; 2]) -> [f64; 2] {
    let mut gradient = [0.0; 2];
    for step in 0..=50_000 {
        // SAFETY: the code was leaked, both arrays have two reals, and nothing needs a context.
        let value = unsafe { native(2, x.as_ptr(), gradient.as_mut_ptr(), std::ptr::null_mut()) };
        if step % 10_000 == 0 {
            println!("step {step:>5}: f({:.8}, {:.8}) = {value:.3e}", x[0], x[1]);
        }
        x = [x[0] - 1e-3 * gradient[0], x[1] - 1e-3 * gradient[1]];
    }
    x
}

fn main() -> Result<(), gradlift::Error> {
    let native = jit::grad("|x, y| (1 - x)^2 + 100 * (y - x^2)^2")?.leak();
    let minimum = descend(native, [-1.2, 1.0]);
    assert!(minimum.iter().all(|x| (x - 1.0).abs() < 1e-7), "the minimum is at (1, 1), not {minimum:?}");
    Ok(())
}

#[test]
fn reaches_the_minimum() {
    main().unwrap();
}
