//! How large a program may be, and how much a call may take.

use std::time::Duration;

/// Bounds past which a program or a call is refused with [`ErrorKind::Limit`](crate::ErrorKind::Limit).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Bytes of source.
    pub source_bytes: usize,
    /// Levels of nesting in source, types and JSON. A flat chain of operators or statements is one level.
    pub nesting: usize,
    /// Operations that a program may grow to through generics, derivatives and inlining.
    pub operations: usize,
    /// Bytes of stack for a recursive program.
    pub stack_bytes: usize,
    /// Bytes of heap for one context.
    pub memory_bytes: usize,
    /// Time for one call, and for compiling, which has two seconds if this is shorter.
    pub timeout: Option<Duration>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            source_bytes: 16 << 20,
            nesting: 2_000,
            operations: 5_000_000,
            stack_bytes: 1 << 30,
            memory_bytes: 4 << 30,
            timeout: None,
        }
    }
}
