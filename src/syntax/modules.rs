//! The grammar of `mod` and `use`, and of names that start with a module's.

use super::ast::{Name, Use};
use super::lexer::{Lexeme, Token};
use super::parser::Parser;
use crate::error::Outcome;

/// The name in each `mod name;`. They are needed ahead, since items come in any order.
pub fn declared<'source>(source: &'source str, lexemes: &[Lexeme]) -> impl Iterator<Item = &'source str> {
    let text = |lexeme: &Lexeme| &source[lexeme.start as usize..lexeme.end as usize];
    lexemes.windows(3).filter_map(move |three| {
        let tokens = [three[0].token, three[1].token, three[2].token];
        (tokens == [Token::Name, Token::Name, Token::Semicolon] && text(&three[0]) == "mod").then(|| text(&three[1]))
    })
}

impl<'source> Parser<'source> {
    pub fn module_declaration(&mut self) -> Outcome<Name<'source>> {
        self.advance();
        let name = self.expect(Token::Name, "the name of a module")?;
        if !self.eat(Token::Semicolon) {
            let help = format!("write `mod {0};`, and put the module's items in `{0}.gl`", name.text);
            return Err(self.unexpected("`;`").help(help));
        }
        Ok(name)
    }

    /// `use module::*;`, `use module::item;` or `use module::{item, other as name};`
    pub fn uses(&mut self) -> Outcome<Vec<Use<'source>>> {
        self.advance();
        let module = self.expect(Token::Name, "the name of a module")?;
        self.expect(Token::ColonColon, "`::`").map_err(|error| error.help(USE))?;
        let one = |parser: &mut Self| {
            if parser.eat(Token::Star) {
                return Ok(Use { module, item: None });
            }
            let name = parser.expect(Token::Name, "the name of an item, or `*`")?;
            let is_renamed = parser.text_at(0) == "as" && parser.eat(Token::Name);
            Ok(Use { module, item: Some((name, if is_renamed { parser.name()? } else { name })) })
        };
        let uses = if self.eat(Token::OpenBrace) { self.list(Token::CloseBrace, one)? } else { vec![one(self)?] };
        if self.peek() == Token::ColonColon {
            let help = "modules do not nest, an enum brings its constructors, and the prelude is always in scope";
            return Err(self.unexpected("`;`").help(help));
        }
        self.semicolon()?;
        Ok(uses)
    }

    /// A name, which takes in the next one too if it is a module's and `::` follows.
    pub fn item_name(&mut self) -> Outcome<Name<'source>> {
        let first = self.name()?;
        if !(self.peek() == Token::ColonColon && self.modules.contains(first.text) && self.eat(Token::ColonColon)) {
            return Ok(first);
        }
        let span = first.span.to(self.name()?.span);
        Ok(Name { text: span.text(self.source), span })
    }
}

const USE: &str = "write `use module::item;` or `use module::*;`";
