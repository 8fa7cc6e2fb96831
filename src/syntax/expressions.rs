//! The grammar of operators and operands.

use super::ast::{Closure, Comparison, Expr, ExprKind, Name, Operator};
use super::lexer::Token;
use super::parser::Parser;
use crate::error::Outcome;

#[derive(Clone, Copy)]
enum Infix {
    Or,
    And,
    Compare(Comparison),
    Arithmetic(Operator),
}

/// A binary operator and how tightly it binds.
fn infix(token: Token) -> Option<(Infix, u8)> {
    Some(match token {
        Token::BarBar => (Infix::Or, 1),
        Token::AndAnd => (Infix::And, 2),
        Token::EqualEqual => (Infix::Compare(Comparison::Equal), 3),
        Token::BangEqual => (Infix::Compare(Comparison::NotEqual), 3),
        Token::Less => (Infix::Compare(Comparison::Less), 3),
        Token::LessEqual => (Infix::Compare(Comparison::LessOrEqual), 3),
        Token::Greater => (Infix::Compare(Comparison::Greater), 3),
        Token::GreaterEqual => (Infix::Compare(Comparison::GreaterOrEqual), 3),
        Token::Plus => (Infix::Arithmetic(Operator::Add), 4),
        Token::Minus => (Infix::Arithmetic(Operator::Subtract), 4),
        Token::Star => (Infix::Arithmetic(Operator::Multiply), 5),
        Token::Slash => (Infix::Arithmetic(Operator::Divide), 5),
        Token::Percent => (Infix::Arithmetic(Operator::Remainder), 5),
        _ => return None,
    })
}

impl<'source> Parser<'source> {
    pub fn expression(&mut self) -> Outcome<Expr<'source>> {
        let span = self.span();
        let at_range = |parser: &Self| matches!(parser.peek(), Token::DotDot | Token::DotDotEqual);
        let start = if at_range(self) { None } else { Some(self.tighter_than(0)?) };
        let start = match start {
            Some(whole) if !at_range(self) => return Ok(whole),
            start => start.map(Box::new),
        };
        let is_inclusive = self.advance().text == "..=";
        let has_end = is_inclusive || self.at_operand();
        let end = has_end.then(|| self.tighter_than(0)).transpose()?.map(Box::new);
        Ok(Expr { kind: ExprKind::Range { start, end, is_inclusive }, span: self.since(span) })
    }

    pub fn at_expression(&self) -> bool {
        use Token::*;
        self.at_block_like()
            || matches!(self.peek(), Name | Integer | Real | True | False | Text | Underscore | OpenParen | OpenBracket)
            || matches!(self.peek(), Minus | Bang | Bar | BarBar | Break | Continue | Return)
    }

    /// Whether an optional operand is there, as after `..` or `return`.
    fn at_operand(&self) -> bool {
        self.at_expression() && (self.allows_struct || self.peek() != Token::OpenBrace)
    }

    fn tighter_than(&mut self, level: u8) -> Outcome<Expr<'source>> {
        let first = self.nested(Self::unary)?;
        self.binary(first, level)
    }

    /// Extends `left` with the operators that bind tighter than `level`.
    pub fn binary(&mut self, mut left: Expr<'source>, level: u8) -> Outcome<Expr<'source>> {
        while let Some((operator, binding)) = infix(self.peek()).filter(|&(_, binding)| binding > level) {
            let operator_span = self.advance().span;
            let right = self.tighter_than(binding)?;
            let span = left.span.to(right.span);
            // A left operand of the same form is extended in place, which keeps chains flat.
            match (operator, &mut left.kind) {
                (Infix::Or, ExprKind::Or(operands)) | (Infix::And, ExprKind::And(operands)) => operands.push(right),
                (Infix::Arithmetic(operator), ExprKind::Arithmetic(_, steps)) => {
                    steps.push((operator, operator_span, right));
                }
                (Infix::Or, _) => left = Expr { kind: ExprKind::Or(vec![left, right]), span },
                (Infix::And, _) => left = Expr { kind: ExprKind::And(vec![left, right]), span },
                (Infix::Arithmetic(operator), _) => {
                    let kind = ExprKind::Arithmetic(Box::new(left), vec![(operator, operator_span, right)]);
                    left = Expr { kind, span };
                }
                (Infix::Compare(comparison), _) => {
                    if let Some((Infix::Compare(_), _)) = infix(self.peek()) {
                        return Err(self.error(self.span(), "comparisons do not chain", "write `a < b && b < c`"));
                    }
                    left = Expr { kind: ExprKind::Compare(comparison, Box::new(left), Box::new(right)), span };
                }
            }
            left.span = span;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Outcome<Expr<'source>> {
        let start = self.span();
        let kind = if self.eat(Token::Minus) {
            // The one int whose digits alone are out of range.
            if self.text_at(0) == "9223372036854775808" && !matches!(self.token_at(1), Token::Caret | Token::Dot) {
                self.advance();
                ExprKind::Integer(i64::MIN)
            } else {
                ExprKind::Negate(Box::new(self.nested(Self::unary)?))
            }
        } else if self.eat(Token::Bang) {
            ExprKind::Not(Box::new(self.nested(Self::unary)?))
        } else {
            let primary = self.primary()?;
            return self.power(primary);
        };
        Ok(Expr { kind, span: self.since(start) })
    }

    /// Extends a primary expression with calls, indices, fields and an exponent.
    pub fn power(&mut self, mut base: Expr<'source>) -> Outcome<Expr<'source>> {
        let start = base.span;
        while matches!(self.peek(), Token::OpenParen | Token::OpenBracket | Token::Dot) {
            self.sink()?;
            let kind = self.with_structs(true, |parser| parser.postfix(base))?;
            base = Expr { kind, span: self.since(start) };
        }
        if !self.eat(Token::Caret) {
            return Ok(base);
        }
        let exponent = self.nested(Self::unary)?;
        Ok(Expr { kind: ExprKind::Power(Box::new(base), Box::new(exponent)), span: self.since(start) })
    }

    fn postfix(&mut self, base: Expr<'source>) -> Outcome<ExprKind<'source>> {
        if self.eat(Token::OpenParen) {
            return Ok(ExprKind::Call(Box::new(base), self.list(Token::CloseParen, Self::expression)?));
        }
        if self.eat(Token::OpenBracket) {
            let index = (self.peek() != Token::Colon).then(|| self.expression()).transpose()?;
            let help = match (self.peek(), index) {
                (Token::CloseBracket, Some(index)) => {
                    self.advance();
                    return Ok(ExprKind::Index(Box::new(base), Box::new(index)));
                }
                (Token::Comma, _) => "a matrix is an array of rows: write `a[i][j]`",
                (Token::Colon, _) => "a slice is written `a[i..j]`, `a[i..]` or `a[..j]`",
                _ => return Err(self.unexpected("`]`")),
            };
            return Err(self.unexpected("`]`").help(help));
        }
        self.advance();
        if self.peek() == Token::Integer {
            return Ok(ExprKind::Field(Box::new(base), self.advance()));
        }
        let name = self.expect(Token::Name, "a field or a function")?;
        if !self.eat(Token::OpenParen) {
            return Ok(ExprKind::Field(Box::new(base), name));
        }
        let mut arguments = self.list(Token::CloseParen, Self::expression)?;
        arguments.insert(0, base);
        Ok(ExprKind::Method(name, arguments))
    }

    pub fn primary(&mut self) -> Outcome<Expr<'source>> {
        let span = self.span();
        let kind = match self.peek() {
            Token::Name => self.named()?,
            Token::Underscore => ExprKind::Name(self.advance().text),
            Token::Integer | Token::Real => number(self.advance().text),
            Token::True | Token::False => ExprKind::Bool(self.advance().text == "true"),
            Token::Text => ExprKind::Text(unescape(self.advance().text)),
            Token::Bar | Token::BarBar => ExprKind::Closure(Box::new(self.closure()?)),
            _ if self.at_block_like() => self.block_like()?,
            _ if self.eat(Token::OpenParen) => {
                let tuple = |items| Expr { kind: ExprKind::Tuple(items), span };
                self.with_structs(true, |parser| parser.group(Self::expression, tuple))?.kind
            }
            _ if self.eat(Token::OpenBracket) => self.with_structs(true, Self::array)?,
            _ if self.eat(Token::Continue) => ExprKind::Continue,
            _ if self.eat(Token::Break) => {
                if self.at_operand() && !self.starts_line(0) {
                    let help = "assign to a `mut` local before `break`, or use `return`";
                    return Err(self.error(self.span(), "`break` takes no value", help));
                }
                ExprKind::Break
            }
            _ if self.eat(Token::Return) => {
                ExprKind::Return(self.at_operand().then(|| self.expression()).transpose()?.map(Box::new))
            }
            _ => return Err(self.unexpected("an expression")),
        };
        Ok(Expr { kind, span: self.since(span) })
    }

    fn named(&mut self) -> Outcome<ExprKind<'source>> {
        if self.text_at(0) == "move" && self.token_at(1) == Token::Bar {
            return Err(self.error(self.span(), "there is no `move`", "remove it: a closure always captures by value"));
        }
        let path = self.path()?;
        if path.qualifier.is_some() {
            Ok(ExprKind::Qualified(Box::new(path)))
        } else if self.allows_struct && self.eat(Token::OpenBrace) {
            Ok(ExprKind::Struct(path.name, self.list(Token::CloseBrace, Self::field_value)?))
        } else {
            Ok(ExprKind::Name(path.name.text))
        }
    }

    fn field_value(&mut self) -> Outcome<(Name<'source>, Expr<'source>)> {
        if self.peek() == Token::DotDot {
            let help = "copy it and assign: `let mut q = p; q.x = 1.0;`";
            return Err(self.error(self.span(), "a struct cannot take its other fields from another", help));
        }
        let name = self.expect(Token::Name, "the name of a field")?;
        let value = self.after(Token::Colon, Self::expression)?;
        Ok((name, value.unwrap_or(Expr { kind: ExprKind::Name(name.text), span: name.span })))
    }

    fn array(&mut self) -> Outcome<ExprKind<'source>> {
        if self.eat(Token::CloseBracket) {
            return Ok(ExprKind::Array(Vec::new()));
        }
        let first = self.expression()?;
        if let Some(count) = self.after(Token::Semicolon, Self::expression)? {
            self.expect(Token::CloseBracket, "`]`")?;
            return Ok(ExprKind::Repeat(Box::new(first), Box::new(count)));
        }
        if self.peek() != Token::CloseBracket && !self.eat(Token::Comma) {
            let help = match self.peek() {
                Token::For => "write `map(xs, |x| ...)` or `build(n, |i| ...)`",
                _ => "separate the elements with commas: `[1, 2, 3]`",
            };
            return Err(self.unexpected_or("`,` or `]`", help));
        }
        let mut elements = self.list(Token::CloseBracket, |parser| match parser.expression()? {
            _ if parser.peek() == Token::Semicolon => {
                Err(parser.unexpected_or("`,` or `]`", "a matrix is an array of rows: `[[1, 2], [3, 4]]`"))
            }
            element => Ok(element),
        })?;
        elements.insert(0, first);
        Ok(ExprKind::Array(elements))
    }

    pub fn closure(&mut self) -> Outcome<Closure<'source>> {
        let parameters = if self.advance().text == "|" { self.list(Token::Bar, Self::parameter)? } else { Vec::new() };
        let result = self.after(Token::Arrow, Self::ty)?;
        let body = if result.is_some() { self.block()? } else { self.closure_body()? };
        Ok(Closure { parameters, result, body })
    }
}

/// Digits that are too many for an int can only be a real.
fn number(text: &str) -> ExprKind<'static> {
    let digits = text.replace('_', "");
    digits.parse().map_or_else(|_| ExprKind::Real(digits.parse().expect("a number token")), ExprKind::Integer)
}

fn unescape(literal: &str) -> String {
    let mut characters = literal[1..literal.len() - 1].chars().filter(|&character| character != '\r');
    let next = || match characters.next()? {
        '\\' => characters.next().map(|escaped| match escaped {
            'n' => '\n',
            't' => '\t',
            other => other,
        }),
        plain => Some(plain),
    };
    std::iter::from_fn(next).collect()
}
