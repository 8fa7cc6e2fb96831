//! Formulas: the names in them, and the programs that compute them for each row.

use std::ops::Range;

use unicode_ident::{is_xid_continue, is_xid_start};

use crate::drivers::inputs::{Arguments, Source};
use crate::drivers::{Model, input};
use crate::error::{Diagnostic, Error};
use crate::jit::Options;
use crate::source::{LINE_ENDS, Span, quoted};

const RESERVED: [&str; 15] = [
    "if", "else", "let", "mut", "for", "in", "while", "loop", "match", "break", "return", "true", "false", "PI", "INF",
];

/// An expression that is computed row by row, as a part of what the user typed.
#[derive(Clone)]
pub struct Formula<'t> {
    /// What messages call the text.
    title: &'static str,
    text: &'t str,
    part: Range<usize>,
    /// Each use of a column or parameter, with its place.
    uses: Vec<(&'t str, Range<usize>)>,
}

impl<'t> Formula<'t> {
    /// The entry of [`Self::model`] that gives values with their slopes.
    pub const SLOPES: &'static str = "slopes_";

    pub fn new(title: &'static str, text: &'t str) -> Self {
        Self::part_of(title, text, 0..text.len())
    }

    /// The left and the right side.
    pub fn equation(text: &'t str) -> Result<[Self; 2], Error> {
        let is_alone = |&at: &usize| !text[..at].ends_with(['<', '>', '!', '=']) && !text[at + 1..].starts_with('=');
        let is_outside_name = |&at: &usize| text[..at].matches('`').count().is_multiple_of(2);
        let sign = text.match_indices('=').map(|(at, _)| at).filter(is_alone).find(is_outside_name);
        let help = "write the observed column on the left, as in `y = a * exp(-b * t)`";
        let sign = sign.ok_or_else(|| input("the formula has no `=`").help(help))?;
        let sides = [0..sign, sign + 1..text.len()].map(|part| Self::part_of("formula", text, part));
        match sides.iter().any(|side| side.text().is_empty()) || sides[0].uses.is_empty() {
            true => Err(input("the formula needs a column left of its `=`, and a model right of it").help(help).into()),
            false => Ok(sides),
        }
    }

    fn part_of(title: &'static str, text: &'t str, part: Range<usize>) -> Self {
        let (mut uses, mut locals, mut at, mut previous, mut in_bars) = (Vec::new(), Vec::new(), part.start, "", false);
        while let Some(first) = text[at..part.end].chars().next() {
            let rest = &text[at..part.end];
            let run = |keep: fn(char) -> bool| rest.find(|character| !keep(character)).unwrap_or(rest.len());
            let length = match first {
                '`' => rest[1..].find('`').map_or(1, |inside| inside + 2),
                '0'..='9' => run(|character| character == '.' || is_xid_continue(character)),
                _ if first == '_' || is_xid_start(first) => run(is_xid_continue),
                _ => first.len_utf8(),
            };
            let (word, after) = rest.split_at(length);
            if first == '`' && length > 2 {
                uses.push((&word[1..length - 1], at..at + length));
            } else if first == '_' || is_xid_start(first) {
                if in_bars || matches!(previous, "let" | "mut" | "for") {
                    locals.push(word);
                } else if !(RESERVED.contains(&word) || locals.contains(&word) || after.trim_start().starts_with('(')) {
                    uses.push((word, at..at + length));
                }
            }
            in_bars ^= first == '|';
            (at, previous) = (at + length, if first.is_whitespace() { previous } else { word });
        }
        Self { title, text, part, uses }
    }

    pub fn text(&self) -> &'t str {
        self.text[self.part.clone()].trim()
    }

    /// Each once, in the order of first use.
    pub fn names(&self) -> Vec<&'t str> {
        let mut seen = rustc_hash::FxHashSet::default();
        self.uses.iter().map(|(name, _)| *name).filter(|name| seen.insert(*name)).collect()
    }

    pub fn columns(&self, arguments: &Arguments) -> Vec<&'t str> {
        self.names().into_iter().filter(|name| arguments.get(name).is_some_and(Source::is_array)).collect()
    }

    /// The other names. `pi` is the constant, unless it is given.
    pub fn parameters(&self, arguments: &Arguments) -> Vec<&'t str> {
        let is_parameter = |name: &&str| arguments.get(name).map_or(*name != "pi", |source| !source.is_array());
        self.names().into_iter().filter(is_parameter).collect()
    }

    /// Shows the fault at the first use of `name`.
    pub fn blame(&self, name: &str, fault: Diagnostic) -> Error {
        let place = self.uses.iter().find(|(used, _)| *used == name).map_or(self.part.clone(), |(_, it)| it.clone());
        self.at(place, fault)
    }

    fn at(&self, place: Range<usize>, fault: Diagnostic) -> Error {
        let span = Span { start: place.start as u32, end: place.end as u32, ..Span::default() };
        Error::new(fault.at(span), self.title, self.text)
    }

    /// The program that gives its value in each row of `columns`. The formula is its second line, at the same columns.
    pub fn model(&self, options: &Options, parameters: &[&str], columns: &[&str]) -> Model {
        let mut line = " ".repeat(self.text[..self.part.start].chars().count());
        let mut at = self.part.start;
        for (name, place) in self.uses.iter().filter(|(name, place)| place.len() > name.len()) {
            line += &format!(
                "{}{:width$}",
                &self.text[at..place.start],
                identifier(name),
                width = name.chars().count() + 2
            );
            at = place.end;
        }
        line += &self.text[at..self.part.end];
        let line = line.replace("**", "^ ").replace(LINE_ENDS, " ");
        let each = |names: &[&str], form: &dyn Fn(&str) -> String| {
            String::from_iter(names.iter().map(|it| form(&identifier(it))))
        };
        let (unknowns, reals) =
            (each(parameters, &|it| format!("{it}, ")), each(parameters, &|it| format!("{it}: real, ")));
        let (cells, data) =
            (each(columns, &|it| format!("{it}: real, ")), each(columns, &|it| format!("data {it}: [real], ")));
        let (first, picks) = (identifier(columns[0]), each(columns, &|it| format!("{it}[row_], ")));
        let matches = each(&columns[1..], &|it| format!("match_({first}, {it}); "));
        let slices = each(columns, &|it| format!("let {it} = part_({it}, first_, count_); "));
        // A name of the user's may hide any of the prelude's, so those are used only where the user's are not in scope.
        let source = format!(
            "fn cell_({reals}{cells}) -> real {{\n{line}\n}}
            const pi: real = PI;
            fn match_(a: [real], b: [real]) {{ assert(len(a) == len(b), \"the columns differ in length\"); }}
            fn part_(column: [real], first: real, count: real) -> [real] {{ column[int(first)..][..int(count)] }}
            fn rows_<T>(column: [real], cell: fn(int) -> T) -> [T] {{ build(len(column), cell) }}
            fn sloped_<A>(f: fn(A) -> real, x: A) -> (real, A) {{ value_and_grad(f, x) }}
            fn formula_({reals}{data}) -> [real] {{ {matches} rows_({first}, |row_| cell_({unknowns}{picks})) }}
            fn {}({reals}first_: real, count_: real, {data}) -> [(real, ({}))] {{
                {slices} rows_({first}, |row_| sloped_(|({unknowns})| cell_({unknowns}{picks}), ({unknowns})))
            }}",
            Self::SLOPES,
            "real, ".repeat(parameters.len()),
        );
        Model::program(options.clone().entry("formula_"), source)
    }

    /// Moves an error of its program to the text that the user typed.
    pub fn relocate(&self, error: Error) -> Error {
        let fault = Diagnostic::new(error.kind(), error.message()).maybe_help(error.help());
        match (error.line(), error.column()) {
            (Some(2), Some(column)) => {
                let start = self.text.char_indices().nth(column - 1).map_or(self.part.end, |(at, _)| at);
                let word = self.text[start..].find(|character| !is_xid_continue(character));
                self.at(start..word.map_or(self.text.len(), |length| start + length), fault)
            }
            (Some(3), _) => {
                let message = fault.message.replace("`}`", "the end");
                self.at(self.part.end..self.part.end, Diagnostic { message, help: None, ..fault })
            }
            _ => fault.into(),
        }
    }

    /// Its value in each row. It may name only columns, and has `rows` if it names none.
    pub fn evaluate(&self, options: &Options, arguments: &Arguments, rows: usize) -> Result<Vec<f64>, Error> {
        if let Some(name) = self.parameters(arguments).first() {
            return Err(self.blame(name, arguments.missing(name, format!("there is no column {}", quoted(name)))));
        }
        if let Some(Source::Column { cells, .. }) = arguments.get(self.text().trim_matches('`')) {
            return Ok(cells.clone());
        }
        let columns = self.columns(arguments);
        let evaluate = || {
            let model = self.model(options, &[], if columns.is_empty() { &["zeros_"] } else { &columns });
            let mut context = model.options.function(&model.source)?.context();
            if columns.is_empty() {
                context.bind("zeros_", vec![0.0; rows])?;
            }
            for name in columns.iter() {
                arguments.get(name).into_iter().try_for_each(|source| source.bind(&identifier(name), &mut context))?;
            }
            context.evaluate(&[])
        };
        evaluate().map_err(|error| self.relocate(error))
    }
}

/// What the program calls a name that may have been written in backticks. It has at most two more characters.
pub fn identifier(name: &str) -> String {
    let is_plain = name.starts_with(|first| first == '_' || is_xid_start(first)) && name.chars().all(is_xid_continue);
    if is_plain
        && !RESERVED.contains(&name)
        && !matches!(name, "type" | "fn" | "const" | "struct" | "enum" | "continue")
    {
        return name.to_owned();
    }
    // Each other character becomes a letter of its own, so that `a+b` and `a-b` stay apart.
    let letter = |other: char| char::from_u32(0x4e00 + other as u32 % 0x5000).unwrap_or('_');
    ['_'].into_iter().chain(name.chars().map(|it| if is_xid_continue(it) { it } else { letter(it) })).collect()
}
