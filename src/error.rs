//! Errors: as the stages raise them, and as users see them.

use std::fmt;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::source::{Files, Location, Span, quoted};

const MOST_CALLERS: usize = 32;

/// What went wrong, so that a caller can tell a failed `assert` from a bug.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The source does not parse.
    Syntax,
    /// The program is ill-typed, or misuses a derivative.
    Type,
    /// An argument, binding or buffer does not fit the entry.
    Input,
    /// An `assert` failed.
    Assert,
    /// A bad index or length, integer overflow, or a solver that found no answer.
    Runtime,
    /// The program passed a limit on size, nesting, stack, memory or time.
    Limit,
    /// Another thread cancelled the call.
    Cancelled,
    /// A function that the host supplied gave an error, which is the `source`, or panicked.
    Host,
    /// A bug in gradlift.
    Internal,
}

/// An error that has not yet been rendered against its source.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub kind: ErrorKind,
    pub message: String,
    pub span: Option<Span>,
    /// The callee of each call that led to the span, from the innermost out.
    pub callers: Vec<Span>,
    /// How to mend the program.
    pub help: Option<String>,
    pub cause: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

pub type Outcome<T> = Result<T, Diagnostic>;

impl Diagnostic {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), span: None, callers: Vec::new(), help: None, cause: None }
    }

    pub fn at(self, span: Span) -> Self {
        Self { span: Some(span), ..self }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub fn caused_by(self, cause: Box<dyn std::error::Error + Send + Sync>) -> Self {
        Self { cause: Some(cause.into()), ..self }
    }

    pub fn maybe_help(self, help: Option<impl Into<String>>) -> Self {
        Self { help: help.map(Into::into), ..self }
    }
}

/// An error in a program, its input or a call. It displays with `FILE:LINE:COLUMN`, the source line and the mend.
#[derive(Clone)]
pub struct Error(Box<Report>);

#[derive(Clone)]
struct Report {
    diagnostic: Diagnostic,
    file: String,
    excerpt: Option<Excerpt>,
    notes: Vec<String>,
}

/// The source line of an error, cut short on both sides if it is long.
#[derive(Clone)]
struct Excerpt {
    line: usize,
    column: usize,
    text: String,
    marked: std::ops::Range<usize>,
}

impl Excerpt {
    /// Characters kept on each side of the error's start.
    const REACH: usize = 100;

    fn new(source: &str, span: Span) -> Self {
        let Location { line, column, before, after } = Location::new(source, span.start);
        let mut text = match before.char_indices().nth_back(Self::REACH) {
            Some((cut, _)) => format!("...{}", &before[cut..]),
            None => before.to_owned(),
        };
        let kept = after.char_indices().nth(Self::REACH).map_or(after, |(cut, _)| &after[..cut]);
        let marked = text.len()..text.len() + kept.floor_char_boundary(span.end.saturating_sub(span.start) as usize);
        text += kept;
        if kept.len() < after.len() {
            text += "...";
        }
        Self { line, column, text, marked }
    }
}

impl Error {
    /// Places a diagnostic in a `source` that has no modules, which messages call `file`.
    pub(crate) fn new(diagnostic: Diagnostic, file: &str, source: &str) -> Self {
        Self::among(diagnostic, Files::alone(file, source))
    }

    /// Places a diagnostic in the user's files. A span in the prelude is not shown.
    pub(crate) fn among(diagnostic: Diagnostic, files: Files) -> Self {
        let span = diagnostic.span.filter(|span| !span.in_prelude);
        let (file, source) = files.get(span.map_or(0, |span| span.file));
        let excerpt = span.map(|span| Excerpt::new(source, span));
        let note = |&call: &Span| {
            let (file, source) = files.get(call.file);
            let Location { line, column, .. } = Location::new(source, call.start);
            format!("in {}, called at {file}:{line}:{column}", quoted(call.text(source)))
        };
        let notes = diagnostic.callers.iter().take(MOST_CALLERS).map(note).collect();
        Self(Box::new(Report { diagnostic, file: file.to_owned(), excerpt, notes }))
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.diagnostic.kind
    }

    /// What went wrong, without the place or the mend.
    pub fn message(&self) -> &str {
        &self.0.diagnostic.message
    }

    /// How to mend it.
    pub fn help(&self) -> Option<&str> {
        self.0.diagnostic.help.as_deref()
    }

    /// The source or module that it is in, by the name that messages use.
    pub fn file(&self) -> Option<&str> {
        self.0.excerpt.as_ref().map(|_| self.0.file.as_str())
    }

    /// Counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.0.excerpt.as_ref().map(|excerpt| excerpt.line)
    }

    /// Counted from 1, in characters.
    pub fn column(&self) -> Option<usize> {
        self.0.excerpt.as_ref().map(|excerpt| excerpt.column)
    }
}

/// For an error that has no place in the source.
impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::new(Diagnostic { span: None, ..diagnostic }, "", "")
    }
}

impl Error {
    /// The whole message, with `severity` after its place.
    pub(crate) fn render(&self, severity: &str) -> String {
        let group = match &self.0.excerpt {
            None => Group::with_title(Level::ERROR.primary_title(self.message())),
            // The place goes in the title, because the snippet would count columns in the shortened line.
            Some(Excerpt { line, column, text, marked }) => {
                let level = Level::ERROR.with_name(format!("{}:{line}:{column}: {severity}", self.0.file));
                let snippet = Snippet::source(text).line_start(*line);
                Group::with_title(level.primary_title(self.message()))
                    .element(snippet.annotation(AnnotationKind::Primary.span(marked.clone())))
            }
        };
        let group = group.elements(self.0.notes.iter().map(|note| Level::NOTE.message(note)));
        let group = group.elements(self.help().map(|help| Level::HELP.message(help)));
        Renderer::plain().render(&[group])
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.render("error"))
    }
}

/// The same as `Display`, so that `unwrap` and `?` in `main` show the source line.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.diagnostic.cause.as_deref().map(|cause| cause as _)
    }
}
