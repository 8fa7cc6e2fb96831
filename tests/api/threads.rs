//! One compiled function, called from many threads.

use std::sync::Barrier;

use gradlift::jit::{self, Context, Function, Grad, Hessian, Hvp, Jacobian, Program, Value};
use gradlift::{Error, ErrorKind};

use crate::TOUCHY;

const _: () = {
    const fn shared<T: Send + Sync>() {}
    const fn sent<T: Send>() {}
    shared::<(Grad, Function, Jacobian, Hvp, Hessian, Program, Value, Error, jit::Canceller, jit::Options)>();
    sent::<Context<Grad>>();
};

/// The bits of the value and the gradient at the point of this number. One in four fails, and one in eight needs
/// careful code.
fn outcome(number: usize, call: impl FnOnce(&[f64], &mut [f64]) -> Result<f64, Error>) -> Result<Vec<u64>, ErrorKind> {
    let mut x: Vec<_> = (0..20 + number % 37).map(|index| ((number * 61 + index) as f64).cos()).collect();
    x[0] = [0.0, -1.0, 1e3, 1.5, 2.5, 3.5, 4.5, 5.5][number % 8];
    let mut gradient = vec![0.0; x.len()];
    let value = call(&x, &mut gradient).map_err(|error| error.kind())?;
    // At 0 the domain ends, and the slope from inside is that of the square root.
    assert_eq!(gradient[0] == f64::INFINITY, x[0] == 0.0);
    assert!(gradient[usize::from(x[0] == 0.0)..].iter().all(|slope| slope.is_finite()));
    Ok(gradient.into_iter().chain([value]).map(f64::to_bits).collect())
}

#[test]
fn eight_threads_give_the_bits_of_one() {
    // A fresh context for each point starts unguarded, whatever came before.
    let alone = jit::grad(TOUCHY).unwrap();
    let wanted: Vec<_> = (0..400).map(|number| outcome(number, |x, g| alone.context().call(x, g))).collect();
    assert_eq!(wanted.iter().filter(|outcome| outcome.is_err()).count(), 100);

    // The threads race to compile the guarded code and the native pointer.
    let (f, start, wanted) = (&jit::grad(TOUCHY).unwrap(), &Barrier::new(8), &wanted);
    let work = move |thread: usize| {
        let mut context = f.context();
        start.wait();
        for number in (0..2000).map(|step| (step + 56 * thread) % 400) {
            let got = outcome(number, |x, gradient| match thread % 3 {
                0 => f.call(x, gradient),
                1 => context.call(x, gradient),
                _ => {
                    let (native, n) = (f.as_ptr(), x.len() as u32);
                    // SAFETY: `f` is alive, and both slices have `n` reals.
                    let value = unsafe { native(n, x.as_ptr(), gradient.as_mut_ptr(), std::ptr::null_mut()) };
                    f.take_error().map_or(Ok(value), Err)
                }
            });
            assert_eq!(got, wanted[number], "thread {thread}, point {number}");
        }
    };
    std::thread::scope(|scope| (0..8).for_each(|thread| _ = scope.spawn(move || work(thread))));
}

#[test]
fn threads_compile_at_once() {
    let work = |power: i32| {
        let f = jit::grad(&format!("|x: [real]| logsumexp(x) + maximum(x)^{power}")).unwrap();
        assert_eq!(f.value(&[2.0]).unwrap(), 2.0 + 2_f64.powi(power));
    };
    std::thread::scope(|scope| (0..8).for_each(|power| _ = scope.spawn(move || work(power))));
}
