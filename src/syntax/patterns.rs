//! The grammar of patterns.

use super::ast::{Name, Path, Pattern, PatternKind, split_module};
use super::lexer::Token;
use super::parser::Parser;
use crate::error::Outcome;

impl<'source> Parser<'source> {
    pub fn pattern(&mut self) -> Outcome<Pattern<'source>> {
        self.eat(Token::Bar);
        let first = self.single_pattern()?;
        if self.peek() != Token::Bar {
            return Ok(first);
        }
        let start = first.span;
        let mut alternatives = vec![first];
        while self.eat(Token::Bar) {
            alternatives.push(self.single_pattern()?);
        }
        Ok(Pattern { kind: PatternKind::Or(alternatives), span: self.since(start) })
    }

    /// A pattern with no `|` at its top, as between the bars of a closure.
    pub fn single_pattern(&mut self) -> Outcome<Pattern<'source>> {
        let start = self.span();
        let kind = self.nested(Self::pattern_kind)?;
        Ok(Pattern { kind, span: self.since(start) })
    }

    fn pattern_kind(&mut self) -> Outcome<PatternKind<'source>> {
        let span = self.span();
        Ok(match self.peek() {
            Token::Name => self.named_pattern()?,
            Token::True | Token::False => PatternKind::Bool(self.advance().text == "true"),
            Token::Integer | Token::Minus | Token::Real => self.int_pattern()?,
            Token::DotDot => {
                let help = "write `_` for each field or element to skip, or slice the array with `a[1..]`";
                return Err(self.error(span, "`..` can only skip the fields of a struct", help));
            }
            _ if self.eat(Token::Underscore) => PatternKind::Wildcard,
            _ if self.eat(Token::Mut) => PatternKind::Name { text: self.name()?.text, is_mutable: true },
            _ if self.eat(Token::OpenBracket) => PatternKind::Array(self.list(Token::CloseBracket, Self::pattern)?),
            _ if self.eat(Token::OpenParen) => {
                self.group(Self::pattern, |items| Pattern { kind: PatternKind::Tuple(items), span })?.kind
            }
            _ => return Err(self.unexpected("a name or a pattern")),
        })
    }

    fn int_pattern(&mut self) -> Outcome<PatternKind<'source>> {
        let sign = if self.eat(Token::Minus) { "-" } else { "" };
        if self.peek() == Token::Real {
            return Err(self.error(self.span(), "a real cannot be a pattern", "use a guard: `x if x == 1.5 => ...`"));
        }
        let digits = self.expect(Token::Integer, "an int")?;
        if matches!(self.peek(), Token::DotDot | Token::DotDotEqual) {
            let help = "use a guard: `n if 1 <= n && n <= 5 => ...`";
            return Err(self.error(self.span(), "a range cannot be a pattern", help));
        }
        let value = format!("{sign}{}", digits.text.replace('_', "")).parse();
        value.map(PatternKind::Int).map_err(|_| self.error(digits.span, "this int is too large", "an int has 64 bits"))
    }

    fn named_pattern(&mut self) -> Outcome<PatternKind<'source>> {
        let path = self.path()?;
        if self.eat(Token::OpenParen) {
            Ok(PatternKind::Variant(Box::new(path), self.list(Token::CloseParen, Self::pattern)?))
        } else if path.qualifier.is_some()
            || split_module(path.name.text).0.is_some() && self.peek() != Token::OpenBrace
        {
            Ok(PatternKind::Variant(Box::new(path), Vec::new()))
        } else if self.eat(Token::OpenBrace) {
            let fields = self.list(Token::CloseBrace, Self::field_pattern)?;
            let has_rest = fields.iter().any(Option::is_none);
            Ok(PatternKind::Struct { name: path.name, fields: fields.into_iter().flatten().collect(), has_rest })
        } else {
            Ok(PatternKind::Name { text: path.name.text, is_mutable: false })
        }
    }

    /// `None` for `..`
    fn field_pattern(&mut self) -> Outcome<Option<(Name<'source>, Pattern<'source>)>> {
        if self.eat(Token::DotDot) {
            return Ok(None);
        }
        let is_mutable = self.eat(Token::Mut);
        let name = self.name()?;
        let written = if is_mutable { None } else { self.after(Token::Colon, Self::pattern)? };
        let shorthand = Pattern { kind: PatternKind::Name { text: name.text, is_mutable }, span: name.span };
        Ok(Some((name, written.unwrap_or(shorthand))))
    }

    pub fn path(&mut self) -> Outcome<Path<'source>> {
        let first = self.item_name()?;
        Ok(match self.after(Token::ColonColon, Self::name)? {
            Some(name) => Path { qualifier: Some(first), name },
            None => Path { qualifier: None, name: first },
        })
    }
}
