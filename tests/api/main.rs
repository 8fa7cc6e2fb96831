//! The Rust interface, used as a host would use it.

mod binding;
mod buffers;
mod calls;
mod cores;
mod json;
mod limits;
mod native;
#[cfg(feature = "solvers")]
mod solvers;
mod threads;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use gradlift::{Error, ErrorKind};

const ROSENBROCK: &str = "|x, y| (1 - x)^2 + 100 * (y - x^2)^2";

/// Fails an `assert` for a negative `x[0]`, indexes out of bounds for a large one, and needs guarded code at 0.
const TOUCHY: &str = r#"fn main(x: [real]) -> real {
    assert(x[0] >= 0, "x[0] is not negative");
    let root = sqrt(x[0]);
    let tail = x[int(x[0])] * sum(map(x, sin));
    if x[0] > 0 { root + tail } else { tail }
}"#;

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
