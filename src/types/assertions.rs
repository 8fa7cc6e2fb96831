//! `assert`, and the locals that its message names.

use super::checker::{Checker, node};
use super::typed::{Expr, ExprKind, HOLE};
use crate::error::Outcome;
use crate::source::Span;

impl Checker<'_, '_> {
    /// An assertion with the message as it is written, or else with its condition as the message.
    pub fn assert(&mut self, condition: Expr, text: &str, is_assumption: bool, span: Span) -> Outcome<ExprKind> {
        let (mut message, mut shown) = (String::new(), Vec::new());
        let text = text.replace(HOLE, " ");
        let mut pieces = text.split('{');
        message.extend(pieces.next());
        for piece in pieces {
            match piece.split_once('}').and_then(|(name, rest)| Some((*self.scope.get(name)?, rest))) {
                Some((local, rest)) => {
                    let (kind, ty) = self.read(local, span)?;
                    shown.push(node(kind, ty, span));
                    message += &format!("{HOLE}{rest}");
                }
                None => message += &format!("{{{piece}"),
            }
        }
        if message.is_empty() {
            message = self.excerpt(condition.span).replace(HOLE, " ");
        }
        Ok(ExprKind::Assert { condition: Box::new(condition), message, shown, is_assumption })
    }
}
