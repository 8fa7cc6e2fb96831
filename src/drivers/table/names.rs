//! The names that a header answers to: `Body mass (kg)` to itself, to `Body_mass_kg` and to `Body_mass`.

use unicode_ident::is_xid_continue;

use crate::drivers::input;
use crate::error::Outcome;
use crate::source::quoted;

/// Joins the words with underscores.
fn identifier(text: &str) -> String {
    text.split(|character| !is_xid_continue(character)).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

/// Without the unit of `t (s)`, `t [s]`, `t / s` or `t, s`.
pub fn shortest(header: &str) -> String {
    let bare = header.split(['(', '[', '/', ',', '（', '［']).next().map(identifier).filter(|bare| !bare.is_empty());
    bare.unwrap_or_else(|| identifier(header))
}

/// From the most exact.
pub fn spellings(header: &str) -> [String; 3] {
    [header.to_owned(), identifier(header), shortest(header)]
}

pub fn is_same(a: &str, b: &str, ignores_case: bool) -> bool {
    a == b || (ignores_case && a.eq_ignore_ascii_case(b))
}

/// The column that answers to `name` most exactly.
pub fn find(header: &[String], name: &str, ignores_case: bool) -> Outcome<Option<usize>> {
    let answering = header.iter().enumerate();
    let answering = answering.filter_map(|(index, header)| {
        Some((spellings(header).iter().position(|it| is_same(it, name, ignores_case))?, index))
    });
    let mut answering: Vec<_> = answering.collect();
    answering.sort_unstable();
    match answering[..] {
        [(exactness, first), (next, second), ..] if exactness == next => {
            let message = format!("columns {} and {} are both called {}", first + 1, second + 1, quoted(name));
            let whole = quoted(&identifier(&header[first]));
            Err(input(message).help(if header[first] == header[second] {
                "rename one".into()
            } else {
                format!("write the whole name, as in {whole}")
            }))
        }
        _ => Ok(answering.first().map(|&(_, index)| index)),
    }
}
