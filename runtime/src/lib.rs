//! What generated code calls. It knows nothing of the compiler.

pub mod check;
mod context;
pub mod kernels;
pub mod math;
mod memory;
mod watchdog;

pub use context::{Budget, Canceller, Context, Entry, Failure, Interruption, Native, Status, offsets};
pub use memory::pages::prefer_huge_pages;
pub use memory::pool::{self, Counters};
pub use memory::{Routine, layout};
