//! Data and start values from any source, to be bound in as many contexts as a driver needs.

use std::borrow::Cow;

use jiter::{Jiter, JiterError};
use serde::Serialize;
use serde_value::Value;

use super::input;
use super::model::{Model, Parameter};
use super::table::{Element, Table};
use crate::Error;
use crate::error::Diagnostic;
use crate::jit::{Argument, Context};
use crate::source::quoted;
use crate::types::suggest;

/// The data of a model, and start values for any of its parameters.
///
/// A value that is given by name goes before a column, and a column before a member of a JSON object. Of two values or
/// two objects, the later counts. Only a value that is given by name must have a use.
#[derive(Default)]
pub struct Inputs<'a> {
    values: Vec<(String, Given<'a>)>,
    columns: Vec<(String, Given<'a>)>,
    tables: Vec<Table>,
    objects: Vec<Cow<'a, str>>,
}

enum Given<'a> {
    Plain(Box<dyn Argument + 'a>),
    Serde(Value),
    Json(String),
}

impl<'a> Inputs<'a> {
    pub fn new() -> Self {
        Self::default()
    }

    /// As [`Context::bind`]. Slices are not copied.
    pub fn value(&mut self, name: &str, value: impl Argument + 'a) -> &mut Self {
        self.values.push((name.into(), Given::Plain(Box::new(value))));
        self
    }

    /// As [`Context::bind_serde`].
    pub fn serde(&mut self, name: &str, value: &(impl Serialize + ?Sized)) -> Result<&mut Self, Error> {
        let value = serde_value::to_value(value).map_err(|error| input(format!("argument `{name}`: {error}")))?;
        self.values.push((name.into(), Given::Serde(value)));
        Ok(self)
    }

    /// As [`Context::bind_json`].
    pub fn json(&mut self, name: &str, json: impl Into<String>) -> &mut Self {
        self.values.push((name.into(), Given::Json(json.into())));
        self
    }

    /// As [`value`](Self::value), for what the model may have no use for, such as a column of a data frame.
    pub fn column(&mut self, name: &str, value: impl Argument + 'a) -> &mut Self {
        self.columns.push((name.into(), Given::Plain(Box::new(value))));
        self
    }

    /// Gives each column to the `data` parameter of its name.
    pub fn table(&mut self, table: Table) -> &mut Self {
        self.tables.push(table);
        self
    }

    /// As [`Context::bind_json_object`].
    pub fn json_object(&mut self, json: impl Into<Cow<'a, str>>) -> &mut Self {
        self.objects.push(json.into());
        self
    }
}

impl std::fmt::Debug for Inputs<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Inputs").finish_non_exhaustive()
    }
}

/// Where one name gets its value.
#[derive(Clone)]
pub(super) enum Source<'a> {
    Plain(&'a dyn Argument),
    Serde(Cow<'a, Value>),
    Json(&'a str),
    /// A missing cell is NaN.
    Column {
        header: String,
        cells: Vec<f64>,
        element: Element,
    },
}

impl<'a> Source<'a> {
    fn of(given: &'a Given) -> Self {
        match given {
            Given::Plain(value) => Self::Plain(&**value),
            Given::Serde(value) => Self::Serde(Cow::Borrowed(value)),
            Given::Json(json) => Self::Json(json),
        }
    }

    pub fn is_array(&self) -> bool {
        match self {
            Self::Plain(value) => value.is_array(),
            Self::Serde(value) => matches!(**value, Value::Seq(_)),
            Self::Json(json) => json.trim_start().starts_with('['),
            Self::Column { .. } => true,
        }
    }

    pub fn bind<F>(&self, name: &str, context: &mut Context<'a, F>) -> Result<(), Error> {
        match self {
            Self::Plain(value) => context.bind(name, *value),
            Self::Serde(value) => context.bind_serde(name, value),
            Self::Json(json) => context.bind_json(name, json),
            Self::Column { cells, element, .. } => match element {
                Element::Real => context.bind(name, cells.clone()),
                Element::Int => context.bind(name, Vec::from_iter(cells.iter().map(|&cell| cell as i64))),
                Element::Bool => context.bind(name, Vec::from_iter(cells.iter().map(|&cell| cell == 1.0))),
                Element::OptionalReal => {
                    context.bind_serde(name, &Vec::from_iter(cells.iter().map(|cell| (!cell.is_nan()).then_some(cell))))
                }
            },
        }
        .map(drop)
    }
}

/// What the inputs have for some names.
#[derive(Default)]
pub(super) struct Arguments<'a> {
    pub found: Vec<(String, Source<'a>)>,
    /// The names of all columns, and the keys that have no use.
    pub offered: Vec<String>,
    pub remarks: Vec<String>,
}

impl<'a> Arguments<'a> {
    /// Looks for each name, and in the tables for those that have an element.
    pub fn find(inputs: &'a Inputs, wanted: &[(&str, Option<Element>)]) -> Result<Self, Error> {
        let (mut this, names) = (Self::default(), wanted.iter().map(|(name, _)| *name));
        for (name, given) in inputs.values.iter().rev() {
            if !this.offer(wanted, name, Source::of(given)) {
                let fault = input(format!("there is no parameter named {}", quoted(name)));
                return Err(fault.maybe_help(suggest::choose_among(name, names)).into());
            }
        }
        for (name, given) in inputs.columns.iter().rev() {
            this.offer(wanted, name, Source::of(given));
            this.offered.push(name.clone());
        }
        let in_tables = wanted.iter().filter_map(|&(name, element)| Some((name, element?)));
        let in_tables: Vec<_> = in_tables.filter(|(name, _)| this.get(name).is_none()).collect();
        for table in &inputs.tables {
            let reading = table.read_columns(&in_tables)?;
            for (name, source) in reading.columns {
                if this.get(&name).is_some() {
                    let fault = input(format!("two tables have a column {}", quoted(&name)));
                    return Err(fault.help("rename one, or put the rows of both in one file").into());
                }
                this.found.push((name, source));
            }
            this.offered.extend(reading.names);
            this.remarks.extend(reading.remarks);
        }
        for object in inputs.objects.iter().rev() {
            for (key, json) in members(object)? {
                if !this.offer(wanted, &key, Source::Json(json)) {
                    this.offered.push(key);
                }
            }
        }
        Ok(this)
    }

    /// Takes the source if the name has none yet. Says whether the name is wanted at all.
    fn offer(&mut self, wanted: &[(&str, Option<Element>)], name: &str, source: Source<'a>) -> bool {
        let is_wanted = wanted.iter().any(|(wanted, _)| *wanted == name);
        if is_wanted && self.get(name).is_none() {
            self.found.push((name.to_owned(), source));
        }
        is_wanted
    }

    /// Finds the arguments of an entry, and some further `columns`.
    pub fn gather(
        inputs: &'a Inputs,
        model: &Model,
        parameters: &[Parameter],
        columns: &[&str],
    ) -> Result<Self, Error> {
        let mut wanted: Vec<_> =
            parameters.iter().map(|parameter| (parameter.name.as_str(), parameter.element)).collect();
        let further = columns.iter().filter(|&name| parameters.iter().all(|parameter| parameter.name != *name));
        wanted.extend(further.map(|&name| (name, Some(Element::Real))));
        let this = Self::find(inputs, &wanted)?;
        for Parameter { name, span, element, .. } in parameters.iter().filter(|it| !it.is_differentiated) {
            // To pass over a misspelled key would leave `None` in place of what it holds.
            let is_misspelled = this.offered.iter().any(|key| suggest::may_be_meant(name, key));
            if this.get(name).is_none() && (is_misspelled || element.is_some()) {
                return Err(model.error(this.missing(name, format!("argument `{name}`: it is missing")).at(*span)));
            }
        }
        Ok(this)
    }

    /// The fault of a name that the inputs have nothing for, with what they do have.
    pub fn missing(&self, name: &str, message: String) -> Diagnostic {
        let offered = self.offered.iter().map(String::as_str);
        let listed: Vec<_> = offered.clone().take(12).map(quoted).collect();
        let more = if self.offered.len() > listed.len() { ", ..." } else { "" };
        let help = match suggest::nearest(name, offered) {
            Some(guess) => guess,
            None if listed.is_empty() => "give it in a table or as JSON".into(),
            None => format!("the data has {}{more}", listed.join(", ")),
        };
        input(message).help(help)
    }

    pub fn get(&self, name: &str) -> Option<&Source<'a>> {
        self.found.iter().find(|(found, _)| found == name).map(|(_, source)| source)
    }

    /// Binds those whose names the context `takes`. An `Option` that has no value is `None`.
    pub fn bind<F>(&self, context: &mut Context<'a, F>, takes: impl Fn(&str) -> bool) -> Result<(), Error> {
        let mut taken = self.found.iter().filter(|(name, _)| takes(name));
        taken.try_for_each(|(name, source)| source.bind(name, context))?;
        context.bind_json_object("{}").map(drop)
    }
}

/// Each key of a JSON object, with the text of its value.
fn members(object: &str) -> Result<Vec<(String, &str)>, Diagnostic> {
    let text = object.trim_start_matches('\u{feff}');
    let mut json = Jiter::new(text.as_bytes()).with_allow_inf_nan();
    let mut members = Vec::new();
    let mut split = || {
        let mut next = json.next_object()?.map(str::to_owned);
        while let Some(key) = next {
            let start = json.current_index();
            json.next_skip()?;
            members.push((key, &text[start..json.current_index()]));
            next = json.next_key()?.map(str::to_owned);
        }
        json.finish()
    };
    split().map_err(|error: JiterError| {
        let place = crate::source::Location::new(text, error.index as u32);
        input(format!("invalid JSON: {} at line {} column {}", error.error_type, place.line, place.column))
            .help("the input is one object, keyed by parameter name")
    })?;
    let mut keys = rustc_hash::FxHashSet::default();
    match members.iter().find(|(key, _)| !keys.insert(key)) {
        Some((key, _)) => Err(input(format!("argument {}: it is given twice", quoted(key)))),
        None => Ok(members),
    }
}
