//! Splits text into tokens. It never fails: bad text becomes a token that the parser will not expect.

use std::ops::Range;

use logos::{FilterResult, Lexer, Logos};
use unicode_ident::{is_xid_continue, is_xid_start};

use crate::source::LINE_ENDS;

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n\x0c]+")]
#[rustfmt::skip]
pub enum Token {
    #[regex(r"[a-zA-Z_]|[^\x00-\x7f]", word)] Name,
    #[regex("[0-9]+")] Integer,
    #[token("\"", text)] Text,
    #[token("//", line_comment)] #[token("/*", block_comment)] UnclosedComment,
    Real, MalformedNumber, UnclosedText, Stray, End,

    Break, Const, Continue, Else, Enum, False, Fn, For, If, In, Let, Loop, Match, Mut, Return, Struct, True, Type,
    While, Underscore,

    #[token("(")] OpenParen, #[token(")")] CloseParen,
    #[token("[")] OpenBracket, #[token("]")] CloseBracket,
    #[token("{")] OpenBrace, #[token("}")] CloseBrace,
    #[token(",")] Comma, #[token(";")] Semicolon, #[token(":")] Colon, #[token("::")] ColonColon,
    #[token(".")] Dot, #[token("..")] DotDot, #[token("..=")] DotDotEqual,
    #[token("->")] Arrow, #[token("=>")] FatArrow, #[token("#")] Hash,
    #[token("+")] Plus, #[token("-")] Minus, #[token("*")] Star, #[token("/")] Slash, #[token("%")] Percent,
    #[token("^")] Caret, #[token("!")] Bang, #[token("|")] Bar, #[token("||")] BarBar, #[token("&&")] AndAnd,
    #[token("=")] Equal, #[token("+=")] PlusEqual, #[token("-=")] MinusEqual, #[token("*=")] StarEqual,
    #[token("/=")] SlashEqual, #[token("%=")] PercentEqual,
    #[token("==")] EqualEqual, #[token("!=")] BangEqual,
    #[token("<")] Less, #[token("<=")] LessEqual, #[token(">")] Greater, #[token(">=")] GreaterEqual,
    /// An operator of another language, kept whole for the sake of the message.
    #[token("**")] #[token(".*")] #[token("./")] #[token(".^")] #[token("~=")] #[token("++")] #[token("^=")]
    #[token(":=")] #[token("===")] Foreign,
}

#[derive(Clone, Copy, Debug)]
pub struct Lexeme {
    pub token: Token,
    pub start: u32,
    pub end: u32,
}

/// The tokens of a range of `source`, the last of which is [`Token::End`].
pub fn tokenize(source: &str, range: Range<usize>) -> Vec<Lexeme> {
    let mut lexemes: Vec<Lexeme> = Vec::with_capacity(range.len() / 3 + 1);
    let mut lexer = Token::lexer(&source[..range.end]);
    lexer.bump(range.start);
    while let Some(token) = lexer.next() {
        let previous = lexemes.last().map(|lexeme| lexeme.token);
        let token = match token.unwrap_or(Token::Stray) {
            // The digits in `t.0.1` are fields, not a real.
            Token::Integer if previous != Some(Token::Dot) => number(&mut lexer),
            Token::Dot if starts_with_digit(lexer.remainder()) && !previous.is_some_and(may_have_fields) => {
                number(&mut lexer)
            }
            token => token,
        };
        lexemes.push(Lexeme { token, start: lexer.span().start as u32, end: lexer.span().end as u32 });
    }
    let end = lexemes.last().map_or(range.start as u32, |last| last.end);
    lexemes.push(Lexeme { token: Token::End, start: end, end });
    lexemes
}

fn may_have_fields(token: Token) -> bool {
    matches!(token, Token::Name | Token::Integer | Token::CloseParen | Token::CloseBracket | Token::CloseBrace)
}

fn starts_with_digit(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_digit())
}

/// Takes characters while `keep` holds, and says whether there were any.
fn take_while(lexer: &mut Lexer<Token>, keep: impl Fn(char) -> bool) -> bool {
    let rest = lexer.remainder();
    let length = rest.find(|next| !keep(next)).unwrap_or(rest.len());
    lexer.bump(length);
    length > 0
}

/// The length of the `e` and sign of an exponent at the start of `text`.
fn exponent_mark(text: &str) -> Option<usize> {
    let signed = text.strip_prefix(['e', 'E'])?;
    let digits = signed.strip_prefix(['+', '-']).unwrap_or(signed);
    starts_with_digit(digits).then_some(text.len() - digits.len())
}

/// Finishes a number whose first digits, or leading point, have been taken.
fn number(lexer: &mut Lexer<Token>) -> Token {
    let digits = |lexer: &mut Lexer<Token>| take_while(lexer, |next| next.is_ascii_digit() || next == '_');
    let mut token = if lexer.slice() == "." { Token::Real } else { Token::Integer };
    digits(lexer);
    // The point belongs to the number in `2.` and `2.e3`, but not in `0..n` or `2.sin()`.
    if token == Token::Integer
        && let Some(rest) = lexer.remainder().strip_prefix('.')
        && (!rest.starts_with(|next| next == '.' || next == '_' || is_xid_start(next)) || exponent_mark(rest).is_some())
    {
        lexer.bump(1);
        digits(lexer);
        token = Token::Real;
    }
    if let Some(length) = exponent_mark(lexer.remainder()) {
        lexer.bump(length);
        digits(lexer);
        token = Token::Real;
    }
    if take_while(lexer, is_xid_continue) { Token::MalformedNumber } else { token }
}

fn word(lexer: &mut Lexer<Token>) -> Token {
    if !lexer.slice().starts_with(|first| first == '_' || is_xid_start(first)) {
        return Token::Stray;
    }
    take_while(lexer, is_xid_continue);
    match lexer.slice() {
        "break" => Token::Break,
        "const" => Token::Const,
        "continue" => Token::Continue,
        "else" => Token::Else,
        "enum" => Token::Enum,
        "false" => Token::False,
        "fn" => Token::Fn,
        "for" => Token::For,
        "if" => Token::If,
        "in" => Token::In,
        "let" => Token::Let,
        "loop" => Token::Loop,
        "match" => Token::Match,
        "mut" => Token::Mut,
        "return" => Token::Return,
        "struct" => Token::Struct,
        "true" => Token::True,
        "type" => Token::Type,
        "while" => Token::While,
        "_" => Token::Underscore,
        _ => Token::Name,
    }
}

fn text(lexer: &mut Lexer<Token>) -> Token {
    let mut characters = lexer.remainder().char_indices();
    while let Some((offset, character)) = characters.next() {
        if character == '\\' {
            characters.next();
        } else if character == '"' {
            lexer.bump(offset + 1);
            return Token::Text;
        }
    }
    lexer.bump(lexer.remainder().len());
    Token::UnclosedText
}

fn line_comment(lexer: &mut Lexer<Token>) -> logos::Skip {
    let rest = lexer.remainder();
    lexer.bump(rest.find(LINE_ENDS).unwrap_or(rest.len()));
    logos::Skip
}

/// Block comments nest. One that is closed is skipped.
fn block_comment(lexer: &mut Lexer<Token>) -> FilterResult<(), ()> {
    let rest = lexer.remainder().as_bytes();
    let (mut depth, mut length) = (1, 0);
    while depth > 0 && length < rest.len() {
        (depth, length) = match rest[length..] {
            [b'/', b'*', ..] => (depth + 1, length + 2),
            [b'*', b'/', ..] => (depth - 1, length + 2),
            _ => (depth, length + 1),
        };
    }
    lexer.bump(length);
    if depth == 0 { FilterResult::Skip } else { FilterResult::Emit(()) }
}
