//! From scheduled IR to machine code.
//!
//! To call a root: lay its arguments' words side by side as [`gradlift_runtime::layout`] says, pass
//! [`Code::entry`] to [`gradlift_runtime::Context::call`], read the results' words, and release those that are arrays
//! or boxes. [`Code::diagnose`] explains a failure.

mod assemble;
mod calls;
mod emit;
mod failure;
mod link;
mod ownership;
mod stubs;
mod target;
#[cfg(test)]
mod tests;
mod tune;
mod unit;
mod x86;

pub use stubs::Stub;

use crate::error::{Diagnostic, Outcome};
use crate::ir::{FuncId, Program};
use gradlift_runtime::math::Level;
use gradlift_runtime::{Entry, Failure};

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Whether zero times anything is zero in derivative code. If not, a call that meets a NaN there asks to be run
    /// again guarded.
    pub guarded: bool,
    /// Whether a root frees all that it made, object by object, so that a leak would show.
    pub frees_all: bool,
    /// Whether even a small program is compiled in the way of a large one, as tests do.
    pub small_parts: bool,
    /// The instructions that the code and the runtime's kernels may use.
    pub level: Level,
    /// Whether vectors stop at 128 bits whatever the level, so that Cranelift compiles it all.
    pub narrow: bool,
    pub listing: Option<Listing>,
    /// The most that compiling may use, which is at least one.
    pub threads: usize,
}

impl Default for Options {
    fn default() -> Options {
        Options {
            guarded: false,
            frees_all: false,
            small_parts: false,
            level: Level::detect(),
            narrow: false,
            listing: None,
            threads: 1,
        }
    }
}

/// A readable form of the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    Clif,
    Asm,
}

/// Machine code. It is `Send` and `Sync`, and dropping it frees it.
pub struct Code {
    entries: Vec<Entry>,
    sites: failure::Sites,
    listing: String,
    _image: link::Image,
    _tables: unit::Tables,
}

impl Code {
    /// The function for the root at this place in the list given to [`compile`].
    #[inline]
    pub fn entry(&self, root: usize) -> &Entry {
        &self.entries[root]
    }

    /// Explains a failed call of this code, or gives `None` if the call must be made again in guarded code.
    pub fn diagnose(&self, failure: &Failure) -> Option<Diagnostic> {
        self.sites.diagnose(failure)
    }

    /// The text that [`Options::listing`] asked for.
    pub fn listing(&self) -> &str {
        &self.listing
    }
}

/// Compiles what the roots reach, which has no derivative operations left and whose counted loops have only carries.
pub fn compile(program: &Program, roots: &[FuncId], options: &Options) -> Outcome<Code> {
    unit::compile(program, roots, options)
}
