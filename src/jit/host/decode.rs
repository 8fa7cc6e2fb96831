//! Reads arguments from JSON text or from Rust values. The parameter's layout directs the reading, so a fault is found
//! where it is, and no other tree is built from the text.

use std::fmt;

use serde::Serialize;

use super::datum::{Datum, Numbers};
use super::json::Json;
use super::source::{Fault, Reading, Source, Token};
use super::{NON_FINITE, describe, input, unknown_name};
use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::lower::Parameter;
use crate::lower::layout::{Enum, Kind, LayoutId, Layouts, Struct};
use crate::source::quoted;
use crate::types::suggest;

/// Its readings recur, so they belong on the large stack.
pub struct Decoder<'a> {
    layouts: &'a Layouts,
    parameters: &'a [Parameter],
    nesting: usize,
}

/// What an object holds.
pub struct Members {
    /// For each name that was looked for.
    pub values: Vec<Option<Datum>>,
    pub spare_keys: Vec<String>,
}

impl<'a> Decoder<'a> {
    pub fn new(layouts: &'a Layouts, parameters: &'a [Parameter], nesting: usize) -> Self {
        Self { layouts, parameters, nesting }
    }

    pub fn json(&self, parameter: &Parameter, text: &str) -> Outcome<Datum> {
        let datum = Json::read(text, |json| self.place(parameter).read(json));
        within(|| parameter.name.clone(), datum).map_err(|fault| self.explain(*fault))
    }

    /// Reads an object keyed by parameter name. Its values for the parameters that have `overrides` are passed over.
    pub fn json_object(&self, text: &str, overrides: &[(usize, &str)]) -> Outcome<Members> {
        let mut given = vec![None; self.parameters.len()];
        for &(index, text) in overrides {
            given[index] = Some(self.json(&self.parameters[index], text)?);
        }
        let wanted = self.parameters.iter().map(|parameter| (parameter.name.as_str(), self.place(parameter)));
        let members = Json::read(text, |json| match json.token()? {
            Token::Object => self.members(json, ("parameter", ""), wanted, given, 0),
            other => Err(input(format!("expected an object keyed by parameter name, found {other}")).into()),
        });
        members.map_err(|fault| self.explain(*fault))
    }

    pub fn rust(&self, parameter: &Parameter, value: &(impl Serialize + ?Sized)) -> Outcome<Datum> {
        let value = serde_value::to_value(value).map_err(|error| input(error.to_string()).into());
        let datum = value.and_then(|value| self.place(parameter).read(&mut &value));
        within(|| parameter.name.clone(), datum).map_err(|fault| self.explain(*fault))
    }

    pub fn source<'s>(&self, parameter: &Parameter, source: &mut impl Source<'s>) -> Outcome<Datum> {
        within(|| parameter.name.clone(), self.place(parameter).read(source)).map_err(|fault| self.explain(*fault))
    }

    /// What it means to leave out this parameter, if it may be left out.
    pub fn omitted(&self, parameter: &Parameter) -> Option<Datum> {
        self.place(parameter).omitted()
    }

    fn place(&self, parameter: &Parameter) -> Place<'_> {
        Place { decoder: self, layout: parameter.layout, depth: 0 }
    }

    /// The fault with its path and the place of its parameter.
    fn explain(&self, Fault { mut diagnostic, mut path }: Fault) -> Diagnostic {
        const ENDS: usize = 12;
        path.reverse();
        if path.len() > 2 * ENDS {
            path.splice(ENDS..path.len() - ENDS, [" ... ".to_owned()]);
        }
        if let Some(name) = path.first() {
            diagnostic.span = self.parameters.iter().find(|parameter| parameter.name == *name).map(|found| found.span);
            diagnostic.message = format!("argument `{}`: {}", path.concat(), diagnostic.message);
        }
        diagnostic
    }

    #[inline(always)]
    fn admit(&self, depth: usize) -> Reading<()> {
        #[cold]
        fn refusal(nesting: usize) -> Box<Fault> {
            Diagnostic::new(ErrorKind::Limit, format!("it is nested deeper than the limit of {nesting} levels")).into()
        }
        if depth > self.nesting { Err(refusal(self.nesting)) } else { Ok(()) }
    }

    /// Passes over a value of any type.
    fn skip<'s, S: Source<'s>>(&self, source: &mut S, depth: usize) -> Reading<()> {
        if !S::IS_STREAM {
            return Ok(());
        }
        // A constructor's fields are an array in an object, and count as one level.
        self.admit(depth / 2)?;
        match source.token()? {
            Token::Array => source.elements(|source| self.skip(source, depth + 1)),
            Token::Object => source.members(|source, _| self.skip(source, depth + 1)),
            _ => Ok(()),
        }
    }

    /// Reads the `wanted` members of an object, in any order, except those whose values are `given`.
    fn members<'s, S: Source<'s>>(
        &self,
        source: &mut S,
        (noun, separator): (&str, &str),
        wanted: impl Iterator<Item = (&'a str, Place<'a>)> + Clone,
        given: Vec<Option<Datum>>,
        depth: usize,
    ) -> Reading<Members> {
        let (names, step) = (wanted.clone().map(|(name, _)| name), |key: &str| format!("{separator}{key:.60}"));
        let (mut values, mut spare_keys) = (vec![None; names.clone().count()], Vec::new());
        let mut expected = wanted.enumerate().cycle();
        source.members(|source, key| {
            // The search goes on from the last key, so members that are in order take linear time.
            let member = match expected.by_ref().take(values.len()).find(|(_, (name, _))| *name == key) {
                None if !S::MAY_HAVE_SPARE_KEYS => Err(unknown_name(noun, key, names.clone()).into()),
                None => self.skip(source, 2 * depth).map(|()| spare_keys.push(key.to_owned())),
                Some((index, _)) if matches!(given.get(index), Some(Some(_))) => self.skip(source, 2 * depth),
                Some((index, _)) if values[index].is_some() => Err(input("it is given twice").into()),
                Some((index, (_, place))) => place.read(source).map(|datum| values[index] = Some(datum)),
            };
            within(|| step(key), member)
        })?;
        values.iter_mut().zip(given).filter(|(_, given)| given.is_some()).for_each(|(value, given)| *value = given);

        // To pass over a misspelled key would leave `None`, or an old value, in place of what it holds.
        for (name, _) in names.zip(&values).filter(|(_, value)| value.is_none()) {
            if let Some(key) = spare_keys.iter().find(|key| suggest::may_be_meant(name, key)) {
                let (message, name) = (format!("there is no {noun} named {}", quoted(key)), quoted(name));
                let help = format!("did you mean {name}? If not, give {name} as well");
                return within(|| step(key), Err(input(message).help(help).into()));
            }
        }
        Ok(Members { values, spare_keys })
    }
}

#[inline(always)]
fn within<T>(step: impl FnOnce() -> String, mut reading: Reading<T>) -> Reading<T> {
    if let Err(fault) = &mut reading {
        fault.path.push(step());
    }
    reading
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

    fn read<'s, S: Source<'s>>(self, source: &mut S) -> Reading<Datum> {
        self.decoder.admit(self.depth)?;
        if let Some(datum) = source.whole(self.decoder.layouts, self.layout)? {
            return Ok(datum);
        }
        let kind = self.kind();
        match kind {
            Kind::Real => return self.real(source).map(Datum::Real),
            Kind::Int => return self.int(source).map(Datum::Int),
            Kind::Enum(choice) if !choice.is_list => return self.variant(source, choice),
            _ => {}
        }
        Ok(match (kind, source.token()?) {
            (Kind::Bool, Token::Bool(truth)) => Datum::Bool(truth),
            (Kind::Bool, number) if let Some(bit @ (0 | 1)) = whole_number(&number) => Datum::Bool(bit == 1),
            (Kind::Tuple(fields), Token::Null) if fields.is_empty() => Datum::Items(Vec::new()),
            (Kind::Tuple(fields), Token::Array) => Datum::Items(self.fields(source, fields)?),
            (&Kind::Array(element), Token::Array) => match self.inner(element).kind() {
                Kind::Real => Datum::Reals(Numbers::Owned(self.inner(element).each(source, Self::real)?)),
                Kind::Int => Datum::Ints(Numbers::Owned(self.inner(element).each(source, Self::int)?)),
                _ => Datum::Items(self.inner(element).each(source, Self::read)?),
            },
            (Kind::Enum(list), Token::Array) => {
                Datum::Items(self.inner(list.variants[1].fields[0]).each(source, Self::read)?)
            }
            (Kind::Struct(record), Token::Object) => Datum::Items(self.record(source, record)?),
            (_, found) => return Err(self.mismatch(found)),
        })
    }

    #[inline(always)]
    fn real<'s>(self, source: &mut impl Source<'s>) -> Reading<f64> {
        match source.real_token()? {
            Token::Real(real) => Ok(real),
            Token::Int(int) => Ok(int as f64),
            Token::Text(text) if let Some(&(_, real)) = NON_FINITE.iter().find(|(name, _)| *name == text) => Ok(real),
            found => Err(self.mismatch(found)),
        }
    }

    #[inline(always)]
    fn int<'s>(self, source: &mut impl Source<'s>) -> Reading<i64> {
        let token = source.token()?;
        whole_number(&token).ok_or_else(|| self.mismatch(token))
    }

    /// Reads each element of an array at this place.
    #[inline(always)]
    fn each<'s, S: Source<'s>, T>(self, source: &mut S, read: impl Fn(Self, &mut S) -> Reading<T>) -> Reading<Vec<T>> {
        let mut elements = Vec::new();
        let reading = source.elements(|source| {
            let element = self.decoder.admit(self.depth).and_then(|()| read(self, source));
            elements.push(within(|| format!("[{}]", elements.len()), element)?);
            Ok(())
        });
        reading.map(|()| elements)
    }

    /// Reads the array that holds the fields of a tuple or constructor.
    fn fields<'s>(self, source: &mut impl Source<'s>, layouts: &[LayoutId]) -> Reading<Vec<Datum>> {
        let miscounted = |found: &dyn fmt::Display| input(format!("expected {} fields, found {found}", layouts.len()));
        let mut fields = Vec::with_capacity(layouts.len());
        source.elements(|source| {
            let &layout = layouts.get(fields.len()).ok_or_else(|| miscounted(&"more"))?;
            fields.push(within(|| format!("[{}]", fields.len()), self.inner(layout).read(source))?);
            Ok(())
        })?;
        if fields.len() == layouts.len() { Ok(fields) } else { Err(miscounted(&fields.len()).into()) }
    }

    fn record<'s>(self, source: &mut impl Source<'s>, record: &'a Struct) -> Reading<Vec<Datum>> {
        let wanted = record.fields.iter().map(|(name, layout)| (name.as_str(), self.inner(*layout)));
        let members = self.decoder.members(source, ("field", "."), wanted.clone(), Vec::new(), self.depth + 1)?;
        let field = |(value, (name, place)): (Option<Datum>, (&str, Self))| {
            let value = value.or_else(|| place.omitted()).ok_or_else(|| input("it is missing").into());
            within(|| format!(".{name}"), value)
        };
        members.values.into_iter().zip(wanted).map(field).collect()
    }

    /// The spelling of a constructor goes before a bare value, so that what is printed reads back as itself.
    fn variant<'s, S: Source<'s>>(self, source: &mut S, choice: &'a Enum) -> Reading<Datum> {
        let (start, is_option) = (source.clone(), is_option(choice));
        match source.token()? {
            Token::None => self.without_fields(choice, "None"),
            Token::Some => self.with_fields(source, choice, "Some"),
            Token::Null if is_option => self.without_fields(choice, "None"),
            Token::Text(name) if !is_option || name == "None" => self.without_fields(choice, &name),
            Token::Object if !is_option || source.starts_with_key(&["None", "Some"]) => {
                let mut variant = None;
                source.members(|source, name| match variant {
                    Some(_) => Err(self.mismatch("an object with more than one key")),
                    None => within(|| format!(".{name:.60}"), self.with_fields(source, choice, name))
                        .map(|datum| variant = Some(datum)),
                })?;
                variant.ok_or_else(|| self.mismatch("an empty object"))
            }
            _ if is_option => {
                *source = start;
                self.with_fields(source, choice, "Some")
            }
            found => Err(self.mismatch(found)),
        }
    }

    fn without_fields(self, choice: &Enum, name: &str) -> Reading<Datum> {
        match constructor(choice, name)? {
            (tag, []) => Ok(Datum::Variant(tag, Vec::new())),
            _ => Err(self.mismatch(format_args!("`{name}` without its fields"))),
        }
    }

    /// A constructor's only field stands by itself.
    fn with_fields<'s>(self, source: &mut impl Source<'s>, choice: &Enum, name: &str) -> Reading<Datum> {
        let (tag, layouts) = constructor(choice, name)?;
        let fields = match layouts {
            &[only] => vec![self.inner(only).read(source)?],
            _ => match source.token()? {
                Token::Array => self.fields(source, layouts)?,
                found => Err(input(format!("expected an array of {} fields, found {found}", layouts.len())))?,
            },
        };
        Ok(Datum::Variant(tag, fields))
    }

    fn omitted(self) -> Option<Datum> {
        match self.kind() {
            Kind::Enum(choice) if is_option(choice) => self.without_fields(choice, "None").ok(),
            _ => None,
        }
    }

    #[cold]
    fn mismatch(self, found: impl fmt::Display) -> Box<Fault> {
        let help = match self.kind() {
            Kind::Real => "a real is a number, NaN, Infinity or -Infinity; only an `Option<real>` may be null",
            Kind::Int => "an int is a whole number of at most 64 bits",
            Kind::Bool => "a bool is true, false, 1 or 0",
            Kind::Struct(_) => "a struct is an object keyed by field name",
            Kind::Enum(choice) if !choice.is_list => {
                r#"a constructor is written like "Empty", {"Leaf": 1.0} or {"Node": [a, b]}"#
            }
            Kind::Tuple(_) | Kind::Array(_) | Kind::Enum(_) => "tuples, arrays and lists are arrays",
        };
        input(format!("expected `{}`, found {found}", describe(self.decoder.layouts, self.layout))).help(help).into()
    }
}

/// Whether it is the prelude's `Option`, or a program's own copy of that.
pub fn is_option(choice: &Enum) -> bool {
    let constructors = || choice.variants.iter().map(|variant| (variant.name.as_str(), variant.fields.len()));
    choice.name == "Option"
        && (constructors().eq([("None", 0), ("Some", 1)]) || constructors().eq([("Some", 1), ("None", 0)]))
}

/// The tag of the constructor `name`, with the layouts of its fields.
fn constructor<'a>(choice: &'a Enum, name: &str) -> Reading<(u32, &'a [LayoutId])> {
    let names = choice.variants.iter().map(|variant| variant.name.as_str());
    let tag = names.clone().position(|known| known == name).ok_or_else(|| unknown_name("constructor", name, names))?;
    Ok((tag as u32, &choice.variants[tag].fields))
}

/// The int that a token equals exactly, if there is one.
#[inline(always)]
fn whole_number(token: &Token) -> Option<i64> {
    match *token {
        Token::Int(int) => Some(int),
        Token::Real(real) if real.fract() == 0.0 => (real as i128).try_into().ok(),
        Token::Decimal(text) => text.parse().ok().or_else(|| whole_decimal(text)),
        _ => None,
    }
}

/// Works on the digits, since a real would round those of `9007199254740993.0` and `1.00000000000000001`.
fn whole_decimal(text: &str) -> Option<i64> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let significant = digits.trim_end_matches('0');
    if matches!(significant, "" | "-") {
        return Some(0);
    }
    let zeros = exponent.parse::<i64>().ok()?.checked_add(whole.len() as i64 - significant.len() as i64)?;
    significant.parse::<i64>().ok()?.checked_mul(10_i64.checked_pow(zeros.try_into().ok()?)?)
}
