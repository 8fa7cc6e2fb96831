//! Stops a program that grows past the limit on operations.

use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::limits::Limits;
use crate::source::Span;

pub struct Budget {
    limit: usize,
    spent: usize,
}

impl Budget {
    pub fn new(limits: &Limits) -> Budget {
        Budget { limit: limits.operations, spent: 0 }
    }

    pub fn spend(&mut self, operations: usize, span: Span) -> Outcome<()> {
        self.spent = self.spent.saturating_add(operations);
        if self.spent <= self.limit {
            return Ok(());
        }
        let message = format!("the program grows past the limit of {} operations", self.limit);
        let help = "keep large values in arrays and repeat work with loops, or raise the limit";
        Err(Diagnostic::new(ErrorKind::Limit, message).at(span).help(help))
    }
}
