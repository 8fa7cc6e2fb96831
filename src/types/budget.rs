//! Bounds the work of checking, which short programs can make exponential.

use std::cell::Cell;

use super::typed::Type;
use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::limits::Limits;
use crate::source::Span;

pub struct Budget {
    pub nesting: usize,
    steps: Cell<usize>,
}

impl Budget {
    pub fn new(limits: &Limits) -> Self {
        Self { nesting: limits.nesting, steps: Cell::new(limits.operations.max(1 << 16).saturating_mul(4)) }
    }

    pub fn spend(&self, steps: usize, span: Span) -> Outcome<()> {
        let left = self.steps.get().checked_sub(steps).ok_or_else(|| {
            Diagnostic::new(
                ErrorKind::Limit,
                "checking this program takes more work than the limit on operations allows",
            )
            .at(span)
            .help("use arrays in place of very large tuples, and split very large matches")
        })?;
        self.steps.set(left);
        Ok(())
    }

    /// Refuses a type of this size.
    pub fn admit(&self, parts: usize, depth: usize, span: Span) -> Outcome<()> {
        let message = if depth > self.nesting {
            format!("the nesting of this type is deeper than the limit of {} levels", self.nesting)
        } else if parts > Type::MAX_PARTS {
            format!("written out in full, this type is larger than the limit of {} parts", Type::MAX_PARTS)
        } else {
            return Ok(());
        };
        Err(Diagnostic::new(ErrorKind::Limit, message).at(span).help("use an array or a recursive enum"))
    }

    /// Refuses a type that is too large, without walking further than the limit.
    pub fn admit_type(&self, ty: &Type, span: Span) -> Outcome<()> {
        let (mut parts, mut pending) = (0, vec![(ty, 1)]);
        while let Some((ty, depth)) = pending.pop() {
            parts += 1;
            self.admit(parts, depth, span)?;
            pending.extend(ty.parts().map(|part| (part, depth + 1)));
        }
        self.spend(parts, span)
    }
}
