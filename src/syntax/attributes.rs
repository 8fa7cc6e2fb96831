//! The grammar of the attributes on a parameter.

use super::ast::{Attribute, AttributeKind};
use super::lexer::Token;
use super::parser::Parser;
use crate::error::Outcome;
use crate::source::quoted;

impl<'source> Parser<'source> {
    /// Any number of `#[a]` and `#[a, b]`.
    pub fn parameter_attributes(&mut self) -> Outcome<Vec<Attribute<'source>>> {
        let mut attributes = Vec::new();
        while self.peek() == Token::Hash && self.token_at(1) == Token::OpenBracket {
            self.advance();
            self.advance();
            attributes.extend(self.list(Token::CloseBracket, Self::parameter_attribute)?);
        }
        Ok(attributes)
    }

    fn parameter_attribute(&mut self) -> Outcome<Attribute<'source>> {
        let name = self.name()?;
        let (kind, counts, usage) = match name.text {
            "lower" => (AttributeKind::Lower, 1..=1, "write `#[lower(0)]`"),
            "upper" => (AttributeKind::Upper, 1..=1, "write `#[upper(1)]`"),
            "len" => (AttributeKind::Len, 1..=usize::MAX, "write `#[len(n)]`, or for a matrix `#[len(rows, columns)]`"),
            "simplex" => (AttributeKind::Simplex, 0..=0, "write `#[simplex] #[len(n)]`"),
            "ordered" => (AttributeKind::Ordered, 0..=0, "write `#[ordered] #[len(n)]`"),
            "cholesky_corr" => (AttributeKind::CholeskyCorr, 0..=0, "write `#[cholesky_corr] #[len(n, n)]`"),
            other => {
                let help = "a parameter takes `lower`, `upper`, `len`, `simplex`, `ordered` and `cholesky_corr`";
                return Err(self.error(name.span, &format!("there is no attribute {}", quoted(other)), help));
            }
        };
        let list = |parser: &mut Self| parser.list(Token::CloseParen, Self::expression);
        let arguments = self.after(Token::OpenParen, |parser| parser.with_structs(true, list))?.unwrap_or_default();
        let span = self.since(name.span);
        if !counts.contains(&arguments.len()) {
            return Err(self.error(span, &format!("`{}` has the wrong number of arguments", name.text), usage));
        }
        Ok(Attribute { kind, arguments, span })
    }
}
