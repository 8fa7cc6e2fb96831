//! From source text to a [syntax tree](ast).

pub mod ast;
mod attributes;
mod braces;
mod expressions;
mod habits;
mod items;
mod lexer;
mod modules;
mod parser;
mod patterns;
mod statements;

use std::ops::Range;

use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::limits::Limits;
use crate::source::{Files, Module, quoted};
use parser::Parser;

/// Parses the source and the modules that it reaches. Gives the items of each file, which are none if it is not reached.
pub fn parse<'source>(files: Files<'source>, limits: &Limits) -> Outcome<Vec<ast::Module<'source>>> {
    let mut parsed: Vec<_> = (0..=files.modules.len()).map(|_| ast::Module::default()).collect();
    let (most, mut bytes, mut reached) = (limits.source_bytes.min(u32::MAX as usize), 0, vec![0]);
    for next in 0.. {
        let Some(&file) = reached.get(next) else { break };
        let source = files.get(file).1;
        bytes += source.len();
        if bytes > most {
            let whole = if file == 0 { "the source has" } else { "the source and its modules have at least" };
            let message = format!("{whole} {bytes} bytes, and the limit is {most}");
            return Err(Diagnostic::new(ErrorKind::Limit, message).help("pass large tables as `data` parameters"));
        }
        let mut parser = Parser::new(source, without_mark(source), false, limits.nesting);
        parser.file = file;
        let module = parser.module();
        parsed[file as usize] = module
            .map_err(|error| braces::unclosed(&parser).filter(|_| error.kind == ErrorKind::Syntax).unwrap_or(error))?;
        for name in &parsed[file as usize].modules {
            let file = find_module(files, *name)?;
            reached.extend(Some(file).filter(|file| !reached.contains(file)));
        }
    }
    Ok(parsed)
}

/// All but a byte-order mark.
fn without_mark(source: &str) -> Range<usize> {
    source.len() - source.trim_start_matches('\u{feff}').len()..source.len()
}

fn find_module(files: Files, name: ast::Name) -> Outcome<u16> {
    let refuse = |kind, message| Diagnostic::new(kind, message).at(name.span);
    match files.position(name.text).map(|file| (file, &files.modules[file - 1])) {
        Some((file, _)) if file > Files::MOST => {
            Err(refuse(ErrorKind::Limit, format!("there are more than {} modules", Files::MOST)))
        }
        Some((_, Module { file, text: Err(reason), .. })) => {
            Err(refuse(ErrorKind::Input, format!("cannot read {file}: {reason}")))
        }
        Some((file, _)) => Ok(file as u16),
        None => Err(refuse(ErrorKind::Input, format!("the host has not supplied the module {}", quoted(name.text)))
            .help("a program reads no file by itself: the host passes each module, or the folder that holds them")),
    }
}

/// The name in each `mod name;` of a source, whether or not the rest parses.
pub fn declared_modules(source: &str) -> Vec<String> {
    let lexemes = if source.contains("mod") { lexer::tokenize(source, without_mark(source)) } else { Vec::new() };
    modules::declared(source, &lexemes).map(str::to_owned).collect()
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
