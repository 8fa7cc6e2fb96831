//! Reads arguments from JSON text or from Rust values. The parameter's layout directs the reading, so a fault is found
//! where it is, and no other tree is built from the text.

use std::cell::RefCell;
use std::fmt;

use serde::Serialize;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::datum::{Datum, Numbers};
use super::{NON_FINITE, describe, input, unknown_name};
use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::lower::Parameter;
use crate::lower::layout::{Enum, Kind, LayoutId, Layouts};
use crate::source::Location;

/// One reading. It recurs, so it belongs on the large stack.
pub struct Decoder<'a> {
    layouts: &'a Layouts,
    parameters: &'a [Parameter],
    nesting: usize,
    /// Serde's errors hold only text, so the fault waits here while one unwinds the reading.
    fault: RefCell<Option<Diagnostic>>,
    /// The steps to the fault, innermost first.
    path: RefCell<Vec<String>>,
}

impl<'a> Decoder<'a> {
    pub fn new(layouts: &'a Layouts, parameters: &'a [Parameter], nesting: usize) -> Self {
        Self { layouts, parameters, nesting, fault: RefCell::default(), path: RefCell::default() }
    }

    pub fn json(&self, parameter: &Parameter, text: &str) -> Outcome<Datum> {
        self.within(|| parameter.name.clone(), parse(text, self.place(parameter)))
            .map_err(|e| self.explain_json(text, &e))
    }

    /// Reads an object keyed by parameter name, and gives what it holds for each parameter.
    pub fn json_object(&self, text: &str) -> Outcome<Vec<Option<Datum>>> {
        parse(text, Arguments(self)).map_err(|error| self.explain_json(text, &error))
    }

    pub fn rust(&self, parameter: &Parameter, value: &(impl Serialize + ?Sized)) -> Outcome<Datum> {
        let datum = serde_value::to_value(value)
            .map_err(|error| error.to_string())
            .and_then(|value| self.place(parameter).deserialize(value).map_err(|error| error.to_string()));
        self.within(|| parameter.name.clone(), datum).map_err(|reason| self.explain(input(reason)))
    }

    fn place(&self, parameter: &Parameter) -> Place<'_> {
        Place { decoder: self, layout: parameter.layout, depth: 0 }
    }

    #[inline(always)]
    fn within<T, E>(&self, step: impl FnOnce() -> String, outcome: Result<T, E>) -> Result<T, E> {
        outcome.inspect_err(|_| self.path.borrow_mut().push(step()))
    }

    #[cold]
    fn fail<E: de::Error>(&self, fault: Diagnostic) -> E {
        self.fault.replace(Some(fault));
        E::custom("see the decoder's fault")
    }

    fn explain_json(&self, text: &str, error: &serde_json::Error) -> Diagnostic {
        let (message, text) = (error.to_string(), text.trim_start_matches('\u{feff}'));
        let Some((reason, _)) = message.rsplit_once(" at line ") else { return self.explain(input(message)) };
        // serde_json counts line feeds and bytes, where an editor counts lines and characters.
        let start: usize = text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
        let Location { line, column, after, .. } =
            Location::new(text, (start + error.column().saturating_sub(1)) as u32);
        let kind = if error.is_data() { "" } else { "invalid JSON: " };
        let help = match reason {
            _ if error.is_syntax() && after.starts_with(['/', '#', '`']) => {
                Some("JSON has no comments or fences; remove this")
            }
            "expected value" | "invalid number" => {
                Some(r#"write numbers like 0.5, and put "NaN", "Infinity" and constructors in quotes"#)
            }
            _ => None,
        };
        self.explain(input(format!("{kind}{reason} at line {line} column {column}")).maybe_help(help))
    }

    /// The recorded fault, or else `fallback`, with its path and the place of its parameter.
    fn explain(&self, fallback: Diagnostic) -> Diagnostic {
        const ENDS: usize = 12;
        let (mut fault, mut path) = (self.fault.take().unwrap_or(fallback), self.path.take());
        path.reverse();
        if path.len() > 2 * ENDS {
            path.splice(ENDS..path.len() - ENDS, [" ... ".to_owned()]);
        }
        if let Some(name) = path.first() {
            fault.span = self.parameters.iter().find(|parameter| parameter.name == *name).map(|found| found.span);
            fault.message = format!("argument `{}`: {}", path.concat(), fault.message);
        }
        fault
    }

    /// Reads the members of an object that are called `names`, in any order.
    fn members<'de, 'name, M: MapAccess<'de>>(
        &self,
        mut map: M,
        (noun, separator): (&str, &str),
        names: impl Iterator<Item = &'name str> + Clone,
        place: impl Fn(usize) -> Place<'a>,
    ) -> Result<Vec<Option<Datum>>, M::Error> {
        let (mut members, mut expected) = (vec![None; names.clone().count()], names.clone().enumerate().cycle());
        while let Some(key) = map.next_key::<String>()? {
            // The search goes on from the last key, so members that are in order take linear time.
            let found = expected.by_ref().take(members.len()).find(|(_, name)| *name == key);
            let member = match found.map(|(index, _)| index) {
                None => Err(self.fail(unknown_name(noun, &key, names.clone()))),
                Some(index) if members[index].is_some() => Err(self.fail(input("it is given twice"))),
                Some(index) => map.next_value_seed(place(index)).map(|datum| members[index] = Some(datum)),
            };
            self.within(|| format!("{separator}{key:.60}"), member)?;
        }
        Ok(members)
    }
}

fn parse<'de, S: DeserializeSeed<'de>>(text: &'de str, seed: S) -> serde_json::Result<S::Value> {
    let mut reader = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
    reader.disable_recursion_limit();
    let value = seed.deserialize(&mut reader)?;
    reader.end().map(|()| value)
}

struct Arguments<'a>(&'a Decoder<'a>);

impl<'de> DeserializeSeed<'de> for Arguments<'_> {
    type Value = Vec<Option<Datum>>;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Self::Value, D::Error> {
        reader.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Arguments<'_> {
    type Value = Vec<Option<Datum>>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("the arguments as an object keyed by parameter name")
    }

    fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<Self::Value, M::Error> {
        let Self(decoder) = self;
        let names = decoder.parameters.iter().map(|parameter| parameter.name.as_str());
        decoder.members(map, ("parameter", ""), names, |index| decoder.place(&decoder.parameters[index]))
    }
}

/// Where a value of a known type is expected.
#[derive(Clone, Copy)]
struct Place<'a> {
    decoder: &'a Decoder<'a>,
    layout: LayoutId,
    depth: usize,
}

impl<'a> Place<'a> {
    fn kind(self) -> &'a Kind {
        &self.decoder.layouts[self.layout].kind
    }

    fn inner(self, layout: LayoutId) -> Self {
        Self { layout, depth: self.depth + 1, ..self }
    }

    #[cold]
    fn mismatch<T, E: de::Error>(self, found: impl fmt::Display) -> Result<T, E> {
        let fault = input(format!("expected `{}`, found {found}", describe(self.decoder.layouts, self.layout)));
        Err(self.decoder.fail(match self.kind() {
            Kind::Real => fault.help(r#"a real is a number, "NaN", "Infinity" or "-Infinity""#),
            Kind::Int => fault.help("an int is a whole number of at most 64 bits, with no point or exponent"),
            Kind::Struct(_) => fault.help("a struct is an object keyed by field name"),
            Kind::Enum(choice) if !choice.is_list => {
                fault.help(r#"a constructor is written like "Empty", {"Leaf": 1.0} or {"Node": [a, b]}"#)
            }
            Kind::Bool => fault,
            Kind::Tuple(_) | Kind::Array(_) | Kind::Enum(_) => fault.help("tuples, arrays and lists are arrays"),
        }))
    }

    fn elements<'de, S: SeqAccess<'de>>(
        self,
        mut sequence: S,
        layout: LayoutId,
    ) -> impl Iterator<Item = Result<Datum, S::Error>> {
        (0_usize..).map_while(move |index| {
            self.decoder.within(|| format!("[{index}]"), sequence.next_element_seed(self.inner(layout))).transpose()
        })
    }

    /// An array whose elements are read at this place.
    fn reals<'de, S: SeqAccess<'de>>(self, mut sequence: S) -> Result<Datum, S::Error> {
        let mut reals = Vec::new();
        while let Some(real) =
            self.decoder.within(|| format!("[{}]", reals.len()), sequence.next_element_seed(Real(self)))?
        {
            reals.push(real);
        }
        Ok(Datum::Reals(Numbers::Owned(reals)))
    }

    /// The tag of the constructor `name`, with the layouts of its fields.
    fn constructor<E: de::Error>(self, choice: &'a Enum, name: &str) -> Result<(u32, &'a [LayoutId]), E> {
        let names = choice.variants.iter().map(|variant| variant.name.as_str());
        let tag = names.clone().position(|known| known == name);
        let tag = tag.ok_or_else(|| self.decoder.fail(unknown_name("constructor", name, names)))?;
        Ok((tag as u32, &choice.variants[tag].fields))
    }
}

impl<'de> DeserializeSeed<'de> for Place<'_> {
    type Value = Datum;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Datum, D::Error> {
        if self.depth > self.decoder.nesting {
            let message = format!("it is nested deeper than the limit of {} levels", self.decoder.nesting);
            return Err(self.decoder.fail(Diagnostic::new(ErrorKind::Limit, message)));
        }
        reader.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Place<'_> {
    type Value = Datum;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "`{}`", describe(self.decoder.layouts, self.layout))
    }

    fn visit_bool<E: de::Error>(self, truth: bool) -> Result<Datum, E> {
        if matches!(self.kind(), Kind::Bool) { Ok(Datum::Bool(truth)) } else { self.mismatch(truth) }
    }

    fn visit_i64<E: de::Error>(self, int: i64) -> Result<Datum, E> {
        match self.kind() {
            Kind::Int => Ok(Datum::Int(int)),
            Kind::Real => Ok(Datum::Real(int as f64)),
            _ => self.mismatch(int),
        }
    }

    fn visit_u64<E: de::Error>(self, int: u64) -> Result<Datum, E> {
        match i64::try_from(int) {
            Ok(int) => self.visit_i64(int),
            Err(_) => self.visit_f64(int as f64),
        }
    }

    #[inline(always)]
    fn visit_f64<E: de::Error>(self, real: f64) -> Result<Datum, E> {
        if matches!(self.kind(), Kind::Real) { Ok(Datum::Real(real)) } else { self.mismatch(format_args!("{real:?}")) }
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Datum, E> {
        match (self.kind(), NON_FINITE.iter().find(|(name, _)| *name == text)) {
            (Kind::Real, Some(&(_, real))) => Ok(Datum::Real(real)),
            (Kind::Enum(choice), _) if !choice.is_list => match self.constructor(choice, text)? {
                (tag, []) => Ok(Datum::Variant(tag, Vec::new())),
                _ => self.mismatch(format_args!("`{text}` without its fields")),
            },
            _ => self.mismatch(format_args!("the string \"{text:.60}\"")),
        }
    }

    fn visit_unit<E: de::Error>(self) -> Result<Datum, E> {
        match self.kind() {
            Kind::Tuple(fields) if fields.is_empty() => Ok(Datum::Items(Vec::new())),
            _ => self.mismatch("null"),
        }
    }

    fn visit_none<E: de::Error>(self) -> Result<Datum, E> {
        if matches!(self.kind(), Kind::Enum(_)) { self.visit_str("None") } else { self.mismatch("`None`") }
    }

    fn visit_some<D: Deserializer<'de>>(self, reader: D) -> Result<Datum, D::Error> {
        let Kind::Enum(choice) = self.kind() else { return self.mismatch("`Some`") };
        let (tag, layouts) = self.constructor(choice, "Some")?;
        Ok(Datum::Variant(tag, Fields { place: self, layouts }.deserialize(reader)?))
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(self, reader: D) -> Result<Datum, D::Error> {
        self.deserialize(reader)
    }

    fn visit_seq<S: SeqAccess<'de>>(self, sequence: S) -> Result<Datum, S::Error> {
        Ok(match self.kind() {
            Kind::Tuple(layouts) => Datum::Items(Fields { place: self, layouts }.visit_seq(sequence)?),
            &Kind::Array(element) if matches!(self.inner(element).kind(), Kind::Real) => {
                self.inner(element).reals(sequence)?
            }
            &Kind::Array(element) => Datum::array(self.inner(element).kind(), self.elements(sequence, element))?,
            Kind::Enum(list) if list.is_list => {
                Datum::Items(self.elements(sequence, list.variants[1].fields[0]).collect::<Result<_, _>>()?)
            }
            _ => return self.mismatch("an array"),
        })
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Datum, M::Error> {
        let decoder = self.decoder;
        match self.kind() {
            Kind::Struct(record) => {
                let names = record.fields.iter().map(|(name, _)| name.as_str());
                let place = |index: usize| self.inner(record.fields[index].1);
                let members = decoder.members(map, ("field", "."), names.clone(), place)?;
                let given = |(member, name): (Option<Datum>, &str)| {
                    decoder.within(|| format!(".{name}"), member.ok_or_else(|| decoder.fail(input("it is missing"))))
                };
                members.into_iter().zip(names).map(given).collect::<Result<_, _>>().map(Datum::Items)
            }
            Kind::Enum(choice) if !choice.is_list => {
                let Some(name) = map.next_key::<String>()? else { return self.mismatch("an empty object") };
                let (tag, layouts) = self.constructor(choice, &name)?;
                let fields = map.next_value_seed(Fields { place: self, layouts });
                let fields = decoder.within(|| format!(".{name}"), fields)?;
                match map.next_key::<String>()? {
                    Some(_) => self.mismatch("an object with more than one key"),
                    None => Ok(Datum::Variant(tag, fields)),
                }
            }
            _ => self.mismatch("an object"),
        }
    }
}

/// A place for a real, which gives it bare.
struct Real<'a>(Place<'a>);

impl<'de> DeserializeSeed<'de> for Real<'_> {
    type Value = f64;

    #[inline(always)]
    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<f64, D::Error> {
        // A real has nothing to drop, and the call that would find that out costs a tenth of the reading.
        let Datum::Real(real) = *std::mem::ManuallyDrop::new(self.0.deserialize(reader)?) else {
            unreachable!("its kind is real")
        };
        Ok(real)
    }
}

/// The fields of a tuple or constructor.
struct Fields<'a> {
    place: Place<'a>,
    layouts: &'a [LayoutId],
}

/// A constructor's only field stands by itself.
impl<'de> DeserializeSeed<'de> for Fields<'_> {
    type Value = Vec<Datum>;

    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Vec<Datum>, D::Error> {
        match self.layouts {
            &[only] => Ok(vec![self.place.inner(only).deserialize(reader)?]),
            _ => reader.deserialize_seq(self),
        }
    }
}

impl<'de> Visitor<'de> for Fields<'_> {
    type Value = Vec<Datum>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "an array of {} fields", self.layouts.len())
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut sequence: S) -> Result<Vec<Datum>, S::Error> {
        let (decoder, wanted) = (self.place.decoder, self.layouts.len());
        let miscounted = |found: String| decoder.fail(input(format!("expected {wanted} fields, found {found}")));
        let mut fields = Vec::with_capacity(wanted);
        for (index, &layout) in self.layouts.iter().enumerate() {
            let field =
                decoder.within(|| format!("[{index}]"), sequence.next_element_seed(self.place.inner(layout)))?;
            fields.push(field.ok_or_else(|| miscounted(index.to_string()))?);
        }
        match sequence.next_element::<de::IgnoredAny>()? {
            Some(_) => Err(miscounted("more".into())),
            None => Ok(fields),
        }
    }
}
