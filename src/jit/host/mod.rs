//! Values on the host's side of a call, and their passage to and from JSON, Rust types and generated code.

mod argument;
mod datum;
mod decode;
mod dense;
mod encode;
mod image;
mod json;
mod results;
mod source;

pub use argument::{Argument, Expected, Plain};
pub use datum::{Datum, Discrete, Numbers};
pub use decode::{Decoder, is_option};
pub use dense::Dense;
pub use encode::Typed;
pub use image::Image;
pub use results::{Reader, elements};
pub use source::{Reading, Source, Token};

use crate::error::{Diagnostic, ErrorKind};
use crate::ir::Ty;
use crate::lower::layout::{Kind, LayoutId, Layouts};
use crate::source::quoted;
use crate::types::suggest::choose_among;

/// How JSON spells the reals that it has no numbers for.
const NON_FINITE: [(&str, f64); 3] = [("NaN", f64::NAN), ("Infinity", f64::INFINITY), ("-Infinity", f64::NEG_INFINITY)];

pub fn input(message: impl Into<String>) -> Diagnostic {
    Diagnostic::new(ErrorKind::Input, message)
}

pub fn count_words(leaves: &[Ty]) -> usize {
    leaves.iter().copied().map(Ty::words).sum()
}

/// The words of an array that the host owns.
#[inline]
pub fn array_words<T>(first: *const T, length: usize) -> [u64; 3] {
    [0, first.expose_provenance() as u64, length as u64]
}

/// Spells a type for a message, leaving out what lies deep inside it.
pub fn describe(layouts: &Layouts, layout: LayoutId) -> String {
    fn spell(layouts: &Layouts, layout: LayoutId, room: &mut usize) -> String {
        let Some(rest) = room.checked_sub(1) else { return "_".into() };
        *room = rest;
        let mut inner = |&layout: &LayoutId| spell(layouts, layout, room);
        match &layouts[layout].kind {
            Kind::Real => "real".into(),
            Kind::Int => "int".into(),
            Kind::Bool => "bool".into(),
            Kind::Tuple(fields) if fields.len() > 12 => format!("({}, ...)", inner(&fields[0])),
            Kind::Tuple(fields) => format!("({})", fields.iter().map(inner).collect::<Vec<_>>().join(", ")),
            Kind::Array(element) => format!("[{}]", inner(element)),
            Kind::Enum(list) if list.is_list => format!("List<{}>", inner(&list.variants[1].fields[0])),
            Kind::Enum(choice) => choice.name.clone(),
            Kind::Struct(record) => record.name.clone(),
        }
    }
    spell(layouts, layout, &mut 24)
}

pub fn unknown_name<'a>(noun: &str, name: &str, known: impl Iterator<Item = &'a str> + Clone) -> Diagnostic {
    Diagnostic { help: choose_among(name, known), ..input(format!("there is no {noun} named {}", quoted(name))) }
}
