//! Finds the `{` whose `}` is missing.

use super::lexer::Token;
use super::parser::Parser;
use crate::error::Diagnostic;
use crate::source::{LINE_ENDS, Location, Span, quoted};

/// The error to give if the parser has stopped at the next item, or at the end, for want of a `}`.
pub fn unclosed(parser: &Parser) -> Option<Diagnostic> {
    let is_at_item = match parser.peek() {
        Token::Fn | Token::Struct | Token::Enum | Token::Const | Token::Type | Token::End => true,
        Token::Hash => parser.token_at(1) == Token::OpenBracket,
        Token::Bar | Token::BarBar => parser.starts_line(0),
        _ => false,
    };
    let count = |token| parser.lexemes().iter().filter(|lexeme| lexeme.token == token).count();
    if !is_at_item || count(Token::OpenBrace) <= count(Token::CloseBrace) {
        return None;
    }
    let help = match parser.peek() {
        Token::End => "add the missing `}`".to_owned(),
        _ => {
            let line = Location::new(parser.source, parser.span().start).line;
            format!("add the missing `}}`, somewhere before the {} on line {line}", quoted(parser.text_at(0)))
        }
    };
    Some(parser.error(culprit(parser)?, "this `{` is never closed", &help))
}

/// The innermost open bracket, if that is a brace. But a brace that was closed by a `}` indented less than its own line
/// has taken the `}` of the block around it, and is the one to blame.
fn culprit(parser: &Parser) -> Option<Span> {
    let (mut open, mut thief) = (Vec::new(), None);
    let (mut indent, mut end) = (0, 0);
    for &lexeme in parser.lexemes().iter().take_while(|lexeme| lexeme.start < parser.span().start) {
        let margin = parser.source[end..lexeme.start as usize].rsplit_once(LINE_ENDS).map(|(_, margin)| margin.len());
        (indent, end) = (margin.unwrap_or(indent), lexeme.end as usize);
        match lexeme.token {
            Token::OpenBrace | Token::OpenParen | Token::OpenBracket => open.push((lexeme, indent)),
            Token::CloseBrace | Token::CloseParen | Token::CloseBracket => {
                let (opening, its_indent) = open.pop()?;
                let has_taken = lexeme.token == Token::CloseBrace && indent < its_indent;
                thief = thief.or(has_taken.then_some(opening)).filter(|_| !open.is_empty());
            }
            _ => {}
        }
    }
    let (innermost, _) = open.pop().filter(|(opening, _)| opening.token == Token::OpenBrace)?;
    let brace = thief.unwrap_or(innermost);
    Some(Span { start: brace.start, end: brace.end, ..parser.span() })
}
