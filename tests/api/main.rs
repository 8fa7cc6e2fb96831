//! The Rust interface, used as a host would use it.

mod binding;
mod buffers;
mod calls;
mod cores;
mod debugging;
mod json;
mod limits;
mod long_lived;
mod modules;
mod native;
#[cfg(target_os = "linux")]
mod process;
#[cfg(feature = "solvers")]
mod solvers;
mod threads;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::process::Command;
use std::time::{Duration, Instant};

use gradlift::jit::{Context, Grad};
use gradlift::{Error, ErrorKind};

const ROSENBROCK: &str = "|x, y| (1 - x)^2 + 100 * (y - x^2)^2";

/// Fails an `assert` for a negative `x[0]`, indexes out of bounds for a large one, and needs guarded code at 0.
const TOUCHY: &str = r#"fn main(x: [real]) -> real {
    assert(x[0] >= 0, "x[0] is not negative");
    let root = sqrt(x[0]);
    let tail = x[int(x[0])] * sum(map(x, sin));
    if x[0] > 0 { root + tail } else { tail }
}"#;

/// Never ends for a positive `x`.
const SPIN: &str = "|x| { let mut y = x; while y > 0 { y = y + 1; } y }";

/// Recurs `n` deep.
const DEEP: &str = "fn main(x: real, n: int) -> real { if n == 0 { 0 } else { abs(x + main(x, n - 1)) } }";

/// Worth several threads for some hundreds of reals.
const WIDE: &str = "|x: [real]| sum(map(x, |y| sum(build(1000, |k| sin(y * real(k))))))";

fn point(length: usize) -> Vec<f64> {
    (0..length).map(|i| (1.7 * i as f64 + 0.3).sin()).collect()
}

/// Runs the calling test in a process of its own, which has a pool of four threads on any machine.
fn in_own_process(test: impl FnOnce()) {
    const MARK: &str = "GRADLIFT_TEST_IS_ALONE";
    if std::env::var_os(MARK).is_some() {
        return test();
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "--nocapture", std::thread::current().name().unwrap()]);
    let output = command.env(MARK, "1").env("RAYON_NUM_THREADS", "4").output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && text.contains("1 passed"), "{}: {text}", output.status);
}

/// Repeats a call until a helper takes part in it. A caller does not wait for one, so it may finish alone.
#[track_caller]
fn with_a_helper<T>(context: &mut Context<Grad>, mut call: impl FnMut(&mut Context<Grad>) -> T) -> T {
    let (before, start) = (context.counters().helpers, Instant::now());
    loop {
        let outcome = call(context);
        if context.counters().helpers > before {
            return outcome;
        }
        assert!(start.elapsed() < Duration::from_secs(20), "no helper ran");
    }
}

#[track_caller]
fn refused<T>(outcome: Result<T, Error>, kind: ErrorKind, words: &str) {
    let Err(error) = outcome else { panic!("wanted an error with `{words}`") };
    assert!(error.kind() == kind && error.to_string().contains(words), "{:?}: {error}", error.kind());
}

thread_local! {
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// What this thread asks of the allocator during `work`.
fn bytes_allocated(work: impl FnOnce()) -> usize {
    let before = ALLOCATED.get();
    work();
    ALLOCATED.get() - before
}

fn on_small_stack(work: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(128 << 10).spawn(work).unwrap().join().unwrap();
}
