//! What the decoder reads from, and Rust values as such a source.

use std::borrow::Cow;
use std::fmt;

use serde_value::Value;

use super::{Datum, input};
use crate::error::Diagnostic;
use crate::lower::layout::{LayoutId, Layouts};

/// What is wrong with an argument, and where in it.
pub struct Fault {
    pub diagnostic: Diagnostic,
    /// The steps to it, innermost first.
    pub path: Vec<String>,
}

pub type Reading<T> = Result<T, Box<Fault>>;

impl From<Diagnostic> for Box<Fault> {
    #[cold]
    fn from(diagnostic: Diagnostic) -> Self {
        Box::new(Fault { diagnostic, path: Vec::new() })
    }
}

/// A value without parts, or the start of one with them.
pub enum Token<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Real(f64),
    /// A number as it is written, so that no digit is lost.
    Decimal(&'a str),
    Text(Cow<'a, str>),
    Array,
    Object,
    /// Rust's `None`.
    None,
    /// Rust's `Some`, whose content comes next.
    Some,
}

impl fmt::Display for Token<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => formatter.write_str("null"),
            Self::Bool(truth) => write!(formatter, "{truth}"),
            Self::Int(int) => write!(formatter, "{int}"),
            Self::Real(real) => write!(formatter, "{real:?}"),
            Self::Decimal(digits) => write!(formatter, "{digits:.60}"),
            Self::Text(text) => write!(formatter, "the string \"{text:.60}\""),
            Self::Array => formatter.write_str("an array"),
            Self::Object => formatter.write_str("an object"),
            Self::None => formatter.write_str("`None`"),
            Self::Some => formatter.write_str("`Some`"),
        }
    }
}

/// A cursor at a value. A clone reads the same value again.
pub trait Source<'a>: Clone {
    /// Whether an object may have keys that the program has no use for.
    const MAY_HAVE_SPARE_KEYS: bool;
    /// Whether a value that is of no use must still be read, to get past it.
    const IS_STREAM: bool = true;

    /// Is told the type of the value before it is read, and may give that value whole, as a block of numbers can be.
    fn whole(&mut self, _: &Layouts, _: LayoutId) -> Reading<Option<Datum>> {
        Ok(None)
    }

    fn token(&mut self) -> Reading<Token<'a>>;

    /// As [`Self::token`], where a real is wanted. It gives no [`Token::Decimal`].
    fn real_token(&mut self) -> Reading<Token<'a>> {
        self.token()
    }

    /// After [`Token::Array`], has `read` read each element.
    fn elements(&mut self, read: impl FnMut(&mut Self) -> Reading<()>) -> Reading<()>;

    /// After [`Token::Object`], has `read` read the value of each key.
    fn members(&mut self, read: impl FnMut(&mut Self, &str) -> Reading<()>) -> Reading<()>;

    /// After [`Token::Object`], whether its first key is one of `keys`.
    fn starts_with_key(&self, keys: &[&str]) -> bool;
}

impl<'a> Source<'a> for &'a Value {
    const MAY_HAVE_SPARE_KEYS: bool = false;

    fn token(&mut self) -> Reading<Token<'a>> {
        while let Value::Newtype(inner) = self {
            *self = inner;
        }
        Ok(match *self {
            &Value::Bool(truth) => Token::Bool(truth),
            &Value::U8(int) => Token::Int(int.into()),
            &Value::U16(int) => Token::Int(int.into()),
            &Value::U32(int) => Token::Int(int.into()),
            &Value::U64(int) => int.try_into().map_or(Token::Real(int as f64), Token::Int),
            &Value::I8(int) => Token::Int(int.into()),
            &Value::I16(int) => Token::Int(int.into()),
            &Value::I32(int) => Token::Int(int.into()),
            &Value::I64(int) => Token::Int(int),
            &Value::F32(real) => Token::Real(real.into()),
            &Value::F64(real) => Token::Real(real),
            Value::Char(character) => Token::Text(character.to_string().into()),
            Value::String(text) => Token::Text(text.into()),
            Value::Unit => Token::Null,
            Value::Option(None) => Token::None,
            Value::Option(Some(content)) => {
                *self = content;
                Token::Some
            }
            Value::Seq(_) => Token::Array,
            Value::Map(_) => Token::Object,
            Value::Bytes(_) => return Err(input("no type of the language holds raw bytes").into()),
            Value::Newtype(_) => unreachable!("it was unwrapped"),
        })
    }

    fn elements(&mut self, mut read: impl FnMut(&mut Self) -> Reading<()>) -> Reading<()> {
        let Value::Seq(elements) = *self else { unreachable!("its token was an array") };
        elements.iter().try_for_each(|mut element| read(&mut element))
    }

    fn members(&mut self, mut read: impl FnMut(&mut Self, &str) -> Reading<()>) -> Reading<()> {
        let Value::Map(members) = *self else { unreachable!("its token was an object") };
        members.iter().try_for_each(|(mut key, mut value)| match key.token()? {
            Token::Text(key) => read(&mut value, &key),
            other => Err(input(format!("expected a name as a key, found {other}")).into()),
        })
    }

    fn starts_with_key(&self, keys: &[&str]) -> bool {
        matches!(self, Value::Map(members)
            if matches!(members.keys().next(), Some(Value::String(first)) if keys.contains(&first.as_str())))
    }
}
