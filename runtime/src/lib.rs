//! What generated code calls. It knows nothing of the compiler.

pub mod check;
mod context;
pub mod fork;
pub mod kernels;
pub mod limit;
pub mod math;
mod memory;
pub mod probe;
pub mod split;
mod trail;
mod watchdog;

pub use context::{
    Assistant, Budget, Canceller, Context, Entry, Failure, Interruption, Leader, Native, Status, offsets,
};
pub use memory::pages::prefer_huge_pages;
pub use memory::pool::{self, Counters};
pub use memory::stack::{LargeStack, map_stack};
pub use memory::{Routine, layout};
pub use trail::Trail;

/// No lock here guards anything that a panic could leave half done.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
