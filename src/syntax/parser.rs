//! The cursor that the grammar rules share.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::ast::Name;
use super::lexer::{Lexeme, Token, tokenize};
use super::{habits, modules};
use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::source::{LINE_ENDS, Span, quoted};

pub struct Parser<'source> {
    pub source: &'source str,
    pub in_prelude: bool,
    /// False in the head of `if`, `while`, `for` and `match`, where `name {` starts the body.
    pub allows_struct: bool,
    pub file: u16,
    /// Those that this file declares.
    pub modules: FxHashSet<&'source str>,
    lexemes: Vec<Lexeme>,
    position: usize,
    nesting_limit: usize,
    depth: usize,
    /// The depth of the lowest leaf of the operand being parsed.
    lowest: usize,
}

impl<'source> Parser<'source> {
    pub fn new(source: &'source str, range: Range<usize>, in_prelude: bool, nesting_limit: usize) -> Self {
        let lexemes = tokenize(source, range);
        let modules = modules::declared(source, &lexemes).collect();
        Self {
            source,
            in_prelude,
            allows_struct: true,
            file: 0,
            modules,
            lexemes,
            position: 0,
            nesting_limit,
            depth: 0,
            lowest: 0,
        }
    }

    pub fn lexemes(&self) -> &[Lexeme] {
        &self.lexemes
    }

    fn lexeme(&self, offset: isize) -> Lexeme {
        self.lexemes[self.position.saturating_add_signed(offset).min(self.lexemes.len() - 1)]
    }

    pub fn token_at(&self, offset: isize) -> Token {
        self.lexeme(offset).token
    }

    pub fn span_at(&self, offset: isize) -> Span {
        let Lexeme { start, end, .. } = self.lexeme(offset);
        Span { start, end, via: 0, file: self.file, in_prelude: self.in_prelude }
    }

    pub fn text_at(&self, offset: isize) -> &'source str {
        self.span_at(offset).text(self.source)
    }

    pub fn peek(&self) -> Token {
        self.token_at(0)
    }

    pub fn span(&self) -> Span {
        self.span_at(0)
    }

    /// From `start` to the last token taken.
    pub fn since(&self, start: Span) -> Span {
        start.to(self.span_at(-1))
    }

    /// Takes the next token, whatever it is.
    pub fn advance(&mut self) -> Name<'source> {
        let taken = Name { text: self.text_at(0), span: self.span() };
        self.position += 1;
        taken
    }

    pub fn eat(&mut self, token: Token) -> bool {
        let found = self.peek() == token;
        self.position += usize::from(found);
        found
    }

    /// Takes the `>` that closes generics, even the one in `let x: List<real>= ...`.
    fn eat_closing(&mut self, token: Token) -> bool {
        if token == Token::Greater && self.peek() == Token::GreaterEqual {
            let lexeme = &mut self.lexemes[self.position];
            *lexeme = Lexeme { token: Token::Equal, start: lexeme.start + 1, end: lexeme.end };
            return true;
        }
        self.eat(token)
    }

    pub fn expect(&mut self, token: Token, expected: &str) -> Outcome<Name<'source>> {
        if self.peek() == token { Ok(self.advance()) } else { Err(self.unexpected(expected)) }
    }

    pub fn name(&mut self) -> Outcome<Name<'source>> {
        self.expect(Token::Name, "a name")
    }

    /// Parses `rule` if the next token is `token`.
    pub fn after<T>(&mut self, token: Token, rule: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<Option<T>> {
        self.eat(token).then(|| rule(self)).transpose()
    }

    /// Parses items separated by commas, and the token that closes them.
    pub fn list<T>(&mut self, close: Token, mut item: impl FnMut(&mut Self) -> Outcome<T>) -> Outcome<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat_closing(close) {
            items.push(item(self)?);
            if self.eat_closing(close) {
                break;
            }
            let expected = match close {
                Token::CloseParen => "`,` or `)`",
                Token::CloseBracket => "`,` or `]`",
                Token::CloseBrace => "`,` or `}`",
                Token::Greater => "`,` or `>`",
                _ => "`,` or `|`",
            };
            self.expect(Token::Comma, expected)?;
        }
        Ok(items)
    }

    /// Parses what follows `(`: one item without a comma is itself, and anything else is a tuple.
    pub fn group<T>(
        &mut self,
        item: impl FnMut(&mut Self) -> Outcome<T>,
        tuple: impl FnOnce(Vec<T>) -> T,
    ) -> Outcome<T> {
        let mut items = self.list(Token::CloseParen, item)?;
        Ok(if items.len() == 1 && self.token_at(-2) != Token::Comma { items.remove(0) } else { tuple(items) })
    }

    pub fn with_structs<T>(&mut self, allowed: bool, rule: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.allows_struct, allowed);
        let result = rule(self);
        self.allows_struct = outer;
        result
    }

    /// Parses `rule` one level deeper.
    pub fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        let outer = std::mem::replace(&mut self.lowest, self.depth);
        self.depth += 1;
        self.sink()?;
        let result = rule(self)?;
        self.depth -= 1;
        self.lowest = self.lowest.max(outer);
        Ok(result)
    }

    /// Notes that the operand parsed so far is pushed one level down, as a call, an index or a field does.
    pub fn sink(&mut self) -> Outcome<()> {
        self.lowest += 1;
        if self.lowest <= self.nesting_limit {
            return Ok(());
        }
        let message = format!("the nesting here is deeper than the limit of {} levels", self.nesting_limit);
        Err(Diagnostic::new(ErrorKind::Limit, message).at(self.span()).help("name the inner parts with `let`"))
    }

    pub fn error(&self, span: Span, message: &str, help: &str) -> Diagnostic {
        Diagnostic::new(ErrorKind::Syntax, message).at(span).help(help)
    }

    pub fn unexpected(&self, expected: &str) -> Diagnostic {
        let message = match self.peek() {
            Token::End => format!("expected {expected}, found the end of the source"),
            Token::UnclosedComment => "this comment is never closed".to_owned(),
            Token::UnclosedText => "this string is never closed".to_owned(),
            Token::MalformedNumber => format!("{} is not a number", quoted(self.text_at(0))),
            _ => format!("expected {expected}, found {}", quoted(self.text_at(0))),
        };
        Diagnostic::new(ErrorKind::Syntax, message).at(self.span()).maybe_help(habits::advice(self))
    }

    /// As [`Self::unexpected`], with a mend for when no habit of another language explains the token.
    pub fn unexpected_or(&self, expected: &str, help: &str) -> Diagnostic {
        let error = self.unexpected(expected);
        if error.help.is_some() { error } else { error.help(help) }
    }

    /// Whether the token at `offset` is the first of its line.
    pub fn starts_line(&self, offset: isize) -> bool {
        self.position.saturating_add_signed(offset) == 0
            || self.source[self.lexeme(offset - 1).end as usize..self.lexeme(offset).end as usize].contains(LINE_ENDS)
    }
}
