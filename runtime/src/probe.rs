//! How instrumented code calls back into Rust.

use std::cell::Cell;

/// The reals that each probe passes.
pub const REALS: usize = 7;

/// `(index of the probe, an int or a box, reals) -> answer`
type Listener<'a> = dyn FnMut(i64, u64, &[f64; REALS]) -> f64 + 'a;

thread_local! {
    static LISTENER: Cell<Option<*mut Listener<'static>>> = const { Cell::new(None) };
}

/// Sends the probes of this thread to `listener` while `run` runs. The listener must not panic. It may run other code,
/// under a listener of its own.
pub fn listen<T>(listener: &mut Listener, run: impl FnOnce() -> T) -> T {
    struct Restore(Option<*mut Listener<'static>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            LISTENER.set(self.0);
        }
    }
    // SAFETY: only the lifetime changes, and the pointer is withdrawn before that ends.
    let listener = unsafe { std::mem::transmute::<*mut Listener, *mut Listener<'static>>(listener) };
    let _restore = Restore(LISTENER.replace(Some(listener)));
    run()
}

pub(crate) extern "C" fn probe(index: i64, word: u64, a: f64, b: f64, c: f64, d: f64, e: f64, f: f64, g: f64) -> f64 {
    let Some(listener) = LISTENER.take() else { return f64::NAN };
    // SAFETY: `listen` has the listener borrowed, and it is out of reach while it runs.
    let answer = unsafe { (*listener)(index, word, &[a, b, c, d, e, f, g]) };
    LISTENER.set(Some(listener));
    answer
}

/// The function that every probe calls, in the platform's C convention.
pub fn address() -> *const u8 {
    probe as *const u8
}
