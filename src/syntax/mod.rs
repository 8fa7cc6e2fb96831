//! From source text to a [syntax tree](ast).

pub mod ast;
mod attributes;
mod braces;
mod expressions;
mod habits;
mod items;
mod lexer;
mod parser;
mod patterns;
mod statements;

use std::ops::Range;

use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::limits::Limits;
use parser::Parser;

/// Parses a user's source.
pub fn parse<'source>(source: &'source str, limits: &Limits) -> Outcome<ast::Module<'source>> {
    let most = limits.source_bytes.min(u32::MAX as usize);
    if source.len() > most {
        let message = format!("the source has {} bytes, and the limit is {most}", source.len());
        return Err(Diagnostic::new(ErrorKind::Limit, message).help("pass large tables as `data` parameters"));
    }
    let start = source.len() - source.trim_start_matches('\u{feff}').len();
    let mut parser = Parser::new(source, start..source.len(), false, limits.nesting);
    parser
        .module()
        .map_err(|error| braces::unclosed(&parser).filter(|_| error.kind == ErrorKind::Syntax).unwrap_or(error))
}

/// Parses the items in one range of the prelude.
pub fn parse_prelude(source: &str, range: Range<usize>) -> Outcome<ast::Module<'_>> {
    Parser::new(source, range, true, Limits::default().nesting).module()
}

/// Splits the prelude into items without parsing them, and names those that are functions or constants.
///
/// It relies on the prelude's layout: an item, and nothing else, starts a line with its keyword or attribute.
pub fn outline(source: &str) -> Vec<(Option<&str>, Range<usize>)> {
    let mut items: Vec<(Option<&str>, Range<usize>)> = Vec::with_capacity(256);
    let mut attribute = None;
    let mut end = 0;
    for line in source.split_inclusive('\n') {
        let start = end;
        end += line.len();
        if line.starts_with("#[") {
            attribute = Some(start);
        } else if line.starts_with(|first: char| first.is_ascii_lowercase()) {
            let start = attribute.take().unwrap_or(start);
            let value = ["fn ", "intrinsic fn ", "const "].iter().find_map(|keyword| line.strip_prefix(keyword));
            if let Some((_, previous)) = items.last_mut() {
                previous.end = start;
            }
            items.push((value.and_then(|rest| rest.split(['(', '<', ':']).next()), start..source.len()));
        }
    }
    items
}
