//! Source text, and places in it.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

/// A line ends at either of these, or at both in this order.
pub const LINE_ENDS: [char; 2] = ['\r', '\n'];

/// What the host supplies for `mod name;`.
#[derive(Clone, Debug)]
pub struct Module {
    pub name: String,
    /// What messages call it.
    pub file: String,
    /// Or why it could not be read.
    pub text: Result<Arc<str>, String>,
}

/// The user's files: the source, which is file 0, and then each module.
#[derive(Clone, Copy)]
pub struct Files<'a> {
    /// What messages call the source.
    pub name: &'a str,
    pub source: &'a str,
    pub modules: &'a [Module],
}

impl<'a> Files<'a> {
    /// The most modules that a program may have.
    pub const MOST: usize = 4096;

    pub fn alone(name: &'a str, source: &'a str) -> Self {
        Self { name, source, modules: &[] }
    }

    /// Which file a module is.
    pub fn position(self, module: &str) -> Option<usize> {
        self.modules.iter().position(|known| known.name == module).map(|index| index + 1)
    }

    /// The name and the text of a file.
    pub fn get(self, file: u16) -> (&'a str, &'a str) {
        let module = (file as usize).checked_sub(1).map(|index| &self.modules[index]);
        module.map_or((self.name, self.source), |module| (&module.file, module.text.as_deref().unwrap_or_default()))
    }

    pub fn text(self, span: Span) -> &'a str {
        span.text(self.get(span.file).1)
    }
}

/// A range of bytes in one of the user's [`Files`] or in the prelude.
#[derive(Clone, Copy, Debug, Default, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
    /// Unless 0, the [inlined calls](crate::ir::CallSites) that this copy of the code came through.
    pub via: u32,
    pub file: u16,
    pub in_prelude: bool,
}

/// Copies of one piece of code are at one place, whichever calls they came through.
impl PartialEq for Span {
    fn eq(&self, other: &Self) -> bool {
        self.place() == other.place()
    }
}

impl Hash for Span {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.place().hash(state);
    }
}

impl Span {
    fn place(self) -> (u32, u32, u16, bool) {
        (self.start, self.end, self.file, self.in_prelude)
    }

    /// From the start of this span to the end of a later one.
    pub fn to(self, last: Span) -> Span {
        Span { end: last.end, ..self }
    }

    pub fn text(self, source: &str) -> &str {
        &source[self.start as usize..self.end as usize]
    }
}

/// A place in source text as an editor counts it: from 1, in characters, and without a byte-order mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location<'source> {
    pub line: usize,
    pub column: usize,
    /// The line up to this place.
    pub before: &'source str,
    /// The rest of the line, without its ending.
    pub after: &'source str,
}

impl<'source> Location<'source> {
    pub fn new(source: &'source str, offset: u32) -> Self {
        let (before, after) = source.split_at(source.floor_char_boundary(offset as usize));
        let line = before.matches(LINE_ENDS).count() - before.matches("\r\n").count() + 1;
        let before = before.rsplit_once(LINE_ENDS).map_or(before.trim_start_matches('\u{feff}'), |(_, last)| last);
        Self { line, column: before.chars().count() + 1, before, after: first_line(after) }
    }
}

fn first_line(text: &str) -> &str {
    text.split_once(LINE_ENDS).map_or(text, |(line, _)| line)
}

/// Puts source text in backticks for a message, cut short if it is long.
pub fn quoted(text: &str) -> String {
    let line = first_line(text);
    let kept = &line[..line.floor_char_boundary(100)];
    format!("`{kept}{}`", if kept.len() < text.len() { "..." } else { "" })
}
