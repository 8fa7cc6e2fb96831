//! JSON text as a source of arguments. It may have the bare `NaN` and `Infinity` that Python writes.

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

use super::input;
use super::source::{Fault, Reading, Source, Token};
use crate::source::Location;

#[derive(Clone)]
pub struct Json<'a> {
    text: &'a str,
    parser: Jiter<'a>,
}

impl<'a> Json<'a> {
    /// Has `read` read the one value that `text` holds.
    pub fn read<T>(text: &'a str, read: impl FnOnce(&mut Self) -> Reading<T>) -> Reading<T> {
        let text = text.trim_start_matches('\u{feff}');
        let mut json = Self { text, parser: Jiter::new(text.as_bytes()).with_allow_inf_nan() };
        let value = read(&mut json)?;
        json.parser.finish().map_err(invalid(text)).map(|()| value)
    }
}

impl<'a> Source<'a> for Json<'a> {
    const MAY_HAVE_SPARE_KEYS: bool = true;

    #[inline]
    fn token(&mut self) -> Reading<Token<'a>> {
        let Self { text, parser } = self;
        let (next, start) = (parser.peek().map_err(invalid(text))?, parser.current_index());
        match next {
            Peek::Array => Ok(Token::Array),
            Peek::Object => Ok(Token::Object),
            Peek::Null => parser.known_null().map(|()| Token::Null),
            Peek::True | Peek::False => parser.known_bool(next).map(Token::Bool),
            Peek::String => parser.known_str().map(|text| Token::Text(text.to_owned().into())),
            _ => parser.known_number_bytes(next).map(|digits| Token::Decimal(&text[start..start + digits.len()])),
        }
        .map_err(invalid(text))
    }

    #[inline(always)]
    fn real_token(&mut self) -> Reading<Token<'a>> {
        let Self { text, parser } = self;
        let (next, start) = (parser.peek().map_err(invalid(text))?, parser.current_index());
        if !next.is_num() {
            return self.token();
        }
        match parser.known_float(next).map_err(invalid(text))? {
            real if real.is_infinite() && !parser.slice_to_current(start).ends_with(b"Infinity") => {
                let error_type = JiterErrorType::JsonError(JsonErrorType::NumberOutOfRange);
                Err(invalid(text)(JiterError { error_type, index: start }))
            }
            real => Ok(Token::Real(real)),
        }
    }

    #[inline]
    fn elements(&mut self, mut read: impl FnMut(&mut Self) -> Reading<()>) -> Reading<()> {
        let mut next = self.parser.known_array();
        while next.map_err(invalid(self.text))?.is_some() {
            read(self)?;
            next = self.parser.array_step();
        }
        Ok(())
    }

    fn members(&mut self, mut read: impl FnMut(&mut Self, &str) -> Reading<()>) -> Reading<()> {
        let (text, mut key) = (self.text, String::new());
        let mut next = self.parser.known_object();
        while let Some(found) = next.map_err(invalid(text))? {
            found.clone_into(&mut key);
            read(self, &key)?;
            next = self.parser.next_key();
        }
        Ok(())
    }

    fn starts_with_key(&self, keys: &[&str]) -> bool {
        matches!(self.parser.clone().known_object(), Ok(Some(first)) if keys.contains(&first))
    }
}

#[inline(always)]
fn invalid(text: &str) -> impl Fn(JiterError) -> Box<Fault> {
    move |error| explain(text, &error)
}

#[cold]
fn explain(text: &str, JiterError { error_type, index }: &JiterError) -> Box<Fault> {
    use JsonErrorType::{ExpectedSomeIdent, ExpectedSomeValue, InvalidNumber, KeyMustBeAString};
    let Location { line, column, after, .. } = Location::new(text, *index as u32);
    let (reason, help) = match error_type {
        _ if after.starts_with(['/', '#', '`']) => {
            (error_type.to_string(), Some("JSON has no comments or fences; remove this"))
        }
        JiterErrorType::JsonError(ExpectedSomeIdent | ExpectedSomeValue | InvalidNumber) => (
            "expected a value".to_owned(),
            Some(r#"values are written like 0.5, NaN, -Infinity, true and null, and a constructor like "Empty""#),
        ),
        JiterErrorType::JsonError(KeyMustBeAString) => (error_type.to_string(), Some("put the key in double quotes")),
        _ => (error_type.to_string(), None),
    };
    input(format!("invalid JSON: {reason} at line {line} column {column}")).maybe_help(help).into()
}
