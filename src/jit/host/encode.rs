//! Writes values as JSON text or as Rust values.

use serde::de::DeserializeOwned;
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::NON_FINITE;
use super::datum::Datum;
use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::lower::layout::{Kind, LayoutId, Layouts};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    /// Reals that are not finite are strings, and `Option` and `()` are like any enum and tuple.
    Json,
    Rust,
}

/// A value with its type. Writing it recurs, so that belongs on the large stack.
#[derive(Clone, Copy)]
pub struct Typed<'a> {
    layouts: &'a Layouts,
    layout: LayoutId,
    datum: &'a Datum,
    dialect: Dialect,
}

impl<'a> Typed<'a> {
    pub fn new(layouts: &'a Layouts, layout: LayoutId, datum: &'a Datum) -> Self {
        Self { layouts, layout, datum, dialect: Dialect::Json }
    }

    pub fn write_json(self, output: impl std::io::Write) -> std::io::Result<()> {
        Ok(self.serialize(&mut serde_json::Serializer::with_formatter(output, Spaced))?)
    }

    pub fn to_rust<T: DeserializeOwned>(self) -> Outcome<T> {
        let value = serde_value::to_value(Self { dialect: Dialect::Rust, ..self }).map_err(|error| error.to_string());
        value.and_then(|value| value.deserialize_into().map_err(|error| error.to_string())).map_err(|reason| {
            Diagnostic::new(ErrorKind::Input, format!("the value is not a `{}`: {reason}", std::any::type_name::<T>()))
        })
    }

    fn inner(self, (&layout, datum): (&LayoutId, &'a Datum)) -> Self {
        Self { layout, datum, ..self }
    }
}

impl Serialize for Typed<'_> {
    fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        let (rust, inner) = (self.dialect == Dialect::Rust, |item| self.inner(item));
        match (&self.layouts[self.layout].kind, self.datum) {
            (_, Datum::Real(real)) => Real(*real, self.dialect).serialize(writer),
            (_, Datum::Int(int)) => writer.serialize_i64(*int),
            (_, Datum::Bool(truth)) => writer.serialize_bool(*truth),
            (_, Datum::Reals(reals)) => writer.collect_seq(reals.iter().map(|&real| Real(real, self.dialect))),
            (_, Datum::Ints(ints)) => writer.collect_seq(ints.iter()),
            (Kind::Tuple(layouts), _) if rust && layouts.is_empty() => writer.serialize_unit(),
            (Kind::Tuple(layouts), Datum::Items(fields)) => writer.collect_seq(layouts.iter().zip(fields).map(inner)),
            (Kind::Array(layout), Datum::Items(items)) => writer.collect_seq(items.iter().map(|x| inner((layout, x)))),
            (Kind::Enum(list), Datum::Items(items)) => {
                writer.collect_seq(items.iter().map(|item| inner((&list.variants[1].fields[0], item))))
            }
            (Kind::Struct(record), Datum::Items(fields)) => {
                writer.collect_map(record.fields.iter().zip(fields).map(|((name, ty), x)| (name, inner((ty, x)))))
            }
            (Kind::Enum(choice), Datum::Variant(tag, fields)) => {
                let variant = &choice.variants[*tag as usize];
                let fields: Vec<_> = variant.fields.iter().zip(fields).map(inner).collect();
                match (rust && choice.name == "Option", variant.name.as_str(), &fields[..]) {
                    (true, "None", []) => writer.serialize_none(),
                    (true, "Some", [only]) => writer.serialize_some(only),
                    (_, name, []) => writer.serialize_str(name),
                    (_, name, fields) => {
                        let mut map = writer.serialize_map(Some(1))?;
                        match fields {
                            [only] => map.serialize_entry(name, only)?,
                            several => map.serialize_entry(name, several)?,
                        }
                        map.end()
                    }
                }
            }
            _ => unreachable!("a value has its layout"),
        }
    }
}

struct Real(f64, Dialect);

impl Serialize for Real {
    #[inline(always)]
    fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        let Real(real, dialect) = *self;
        if real.is_finite() || dialect == Dialect::Rust {
            return writer.serialize_f64(real);
        }
        let (name, _) = NON_FINITE.iter().find(|(_, named)| *named == real).unwrap_or(&NON_FINITE[0]);
        writer.serialize_str(name)
    }
}

/// One line, with a space after each comma and colon.
struct Spaced;

impl serde_json::ser::Formatter for Spaced {
    #[inline(always)]
    fn begin_array_value<W: std::io::Write + ?Sized>(&mut self, output: &mut W, first: bool) -> std::io::Result<()> {
        if first { Ok(()) } else { output.write_all(b", ") }
    }

    fn begin_object_key<W: std::io::Write + ?Sized>(&mut self, output: &mut W, first: bool) -> std::io::Result<()> {
        self.begin_array_value(output, first)
    }

    fn begin_object_value<W: std::io::Write + ?Sized>(&mut self, output: &mut W) -> std::io::Result<()> {
        output.write_all(b": ")
    }
}
