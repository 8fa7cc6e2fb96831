//! A call of a function that the host supplies.

use std::cell::Cell;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::OnceLock;

use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::lower::layout::LayoutId;

/// Reads the words of the arguments, and then writes those of the results over them. An array among the results is the
/// host's own, and lives until the thread's next such call.
pub type Linked = Box<dyn Fn(&HostCall, *mut u64) -> Outcome<()> + Send + Sync>;

/// Two are equal only if they are one.
pub struct HostCall {
    pub name: String,
    /// 0 for the function and 1 for its slopes, as a `[real]`. No host has a higher one.
    pub order: usize,
    pub parameters: Vec<LayoutId>,
    pub result: LayoutId,
    /// Set after lowering, if the host has it.
    pub linked: OnceLock<Linked>,
}

thread_local! {
    /// Such a call stays on the caller's thread, and its failure ends the whole call.
    static FAULT: Cell<Option<Diagnostic>> = const { Cell::new(None) };
}

impl HostCall {
    /// What generated code calls. Gives 1 if it succeeds, and else 0.
    pub extern "C" fn run(&self, words: *mut u64) -> u64 {
        let outcome = self.linked.get().map_or_else(|| Err(self.missing()), |linked| linked(self, words));
        outcome.map_err(|fault| FAULT.set(Some(fault))).is_ok().into()
    }

    /// Why the call that has just failed on this thread did so.
    pub fn take_fault(&self) -> Diagnostic {
        FAULT.take().unwrap_or_else(|| Diagnostic::new(ErrorKind::Host, format!("`{}` failed", self.name)))
    }

    pub fn missing(&self) -> Diagnostic {
        let (lack, help) = match self.order {
            0 => ("is not supplied by the host", "give it with `Options::host` in Rust, or `host=` in Python"),
            1 => ("has no derivative", "give it a `#[derivative(rule)]`, or have the host supply its slopes"),
            _ => {
                ("has no second derivative", "a host's slopes are of the first order: give it a `#[derivative(rule)]`")
            }
        };
        Diagnostic::new(ErrorKind::Type, format!("`{}` {lack}", self.name)).help(help)
    }
}

impl PartialEq for HostCall {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for HostCall {}

impl Hash for HostCall {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.name, self.order).hash(state);
    }
}

impl fmt::Debug for HostCall {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.name, "'".repeat(self.order))
    }
}
