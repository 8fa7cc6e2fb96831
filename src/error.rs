//! Errors as the stages raise them.

use crate::source::Span;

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
    /// A bug in gradlift.
    Internal,
}

/// An error that has not yet been rendered against its source.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub kind: ErrorKind,
    pub message: String,
    pub span: Option<Span>,
    /// How to mend the program.
    pub help: Option<String>,
}

pub type Outcome<T> = Result<T, Diagnostic>;

impl Diagnostic {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), span: None, help: None }
    }

    pub fn at(self, span: Span) -> Self {
        Self { span: Some(span), ..self }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}
