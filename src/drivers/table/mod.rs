//! Tables as people save them. [`dialect`] finds the separator and the header, [`names`] the columns that are wanted,
//! and [`cells`] their numbers.

mod cells;
mod dialect;
mod names;

use std::path::Path;

pub use cells::DecimalMark;
use cells::{Cell, Numbers};
use dialect::{Dialect, Rows};

use super::inputs::Source;
use super::{input, report};
use crate::error::{Diagnostic, Error, Outcome};
use crate::source::{LINE_ENDS, Location, quoted};

/// The text of a table with a header. Only the columns that a model names are read, so others may hold anything.
///
/// Cells are separated by commas, semicolons, tabs, bars or spaces. Rows above the header, empty rows and lines that
/// start with `# ` are passed over. Any other row must have a number in each column that is read.
#[derive(Clone)]
pub struct Table {
    name: String,
    text: String,
    mark: Option<DecimalMark>,
}

/// What the cells of a column must be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Element {
    Real,
    Int,
    Bool,
    OptionalReal,
}

pub(super) struct Reading {
    pub columns: Vec<(String, Source<'static>)>,
    /// The shortest name of every column.
    pub names: Vec<String>,
    pub remarks: Vec<String>,
}

struct Column<'n> {
    name: &'n str,
    index: usize,
    element: Element,
    numbers: Numbers,
}

impl Table {
    /// `bytes` are UTF-8, or UTF-16 with a byte-order mark. Messages call the table `name`.
    pub fn new(name: impl Into<String>, bytes: &[u8]) -> Self {
        Self { name: name.into(), text: encoding_rs::UTF_8.decode(bytes).0.into_owned(), mark: None }
    }

    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        let name = path.as_ref().display().to_string();
        let bytes = std::fs::read(path).map_err(|error| input(format!("cannot read {name}: {error}")))?;
        Ok(Self::new(name, &bytes))
    }

    /// Settles numbers such as `1,234`, if the rest of the table does not.
    #[must_use]
    pub fn decimal_mark(self, mark: DecimalMark) -> Self {
        Self { mark: Some(mark), ..self }
    }

    /// Reads those of the wanted columns that it has.
    pub(super) fn read_columns(&self, wanted: &[(&str, Element)]) -> Outcome<Reading> {
        let names: Vec<&str> = wanted.iter().map(|(name, _)| *name).collect();
        let dialect = Dialect::detect(&self.text, &names).map_err(|fault| self.about(fault))?;
        let ignores_case = names.iter().all(|name| matches!(names::find(&dialect.header, name, false), Ok(None)));
        let mut columns = Vec::new();
        for &(name, element) in wanted {
            let index = names::find(&dialect.header, name, ignores_case).map_err(|fault| self.about(fault))?;
            columns.extend(index.map(|index| Column { name, index, element, numbers: Numbers::default() }));
        }
        let mut remarks = Vec::new();
        if let Some(headers) =
            report::listed(columns.iter().map(|it| &dialect.header[it.index])).filter(|_| ignores_case)
        {
            remarks.push(format!("{}: no column has a name in the right case, so it reads {headers}", self.name));
        }
        match columns.is_empty() {
            true => remarks.push(format!("no column of {} is used", self.name)),
            false => self.read_rows(&dialect, &mut columns, &mut remarks)?,
        }

        let mark = cells::shown_mark(columns.iter().map(|column| &column.numbers), dialect.separator);
        let finish = |Column { name, index, element, numbers }: Column| {
            let header = dialect.header[index].clone();
            let at = |(start, fault): (usize, Diagnostic)| self.at_cell(start, &header, fault);
            let cells = numbers.settle(self.mark, mark).map_err(at)?;
            Ok((name.to_owned(), Source::Column { header, cells, element }))
        };
        let columns = columns.into_iter().map(finish).collect::<Outcome<_>>()?;
        let names = dialect.header.iter().map(|header| names::shortest(header)).filter(|name| !name.is_empty());
        Ok(Reading { columns, names: names.collect(), remarks })
    }

    fn read_rows(&self, dialect: &Dialect, columns: &mut [Column], remarks: &mut Vec<String>) -> Outcome<()> {
        let mut rows = Rows::new(&self.text, dialect.body, dialect.separator);
        let (mut count, mut may_be_units) = (0, true);
        while rows.advance() {
            if rows.is_blank() || rows.is_comment() {
                continue;
            }
            if std::mem::take(&mut may_be_units) && rows.cells().all(cells::may_be_unit) {
                remarks.push(format!("{}: this row has no numbers, and is taken as units", self.place(rows.start())));
                continue;
            }
            dialect.check(&rows).map_err(|fault| Diagnostic {
                message: format!("{}: {}", self.place(rows.start()), fault.message),
                ..fault
            })?;
            for column in &mut *columns {
                let text = rows.cell(column.index);
                let cell = Cell::read(text, column.element);
                let pushed = cell.and_then(|cell| column.numbers.push(cell, text, rows.start()));
                pushed.map_err(|fault| self.at_cell(rows.start(), &dialect.header[column.index], fault))?;
            }
            count += 1;
        }
        if count == 0 { Err(self.about(input("it has no rows below its header"))) } else { Ok(()) }
    }

    fn about(&self, fault: Diagnostic) -> Diagnostic {
        Diagnostic { message: format!("{}: {}", self.name, fault.message), ..fault }
    }

    #[cold]
    fn at_cell(&self, start: usize, header: &str, fault: Diagnostic) -> Diagnostic {
        Diagnostic { message: format!("{}, column {}: {}", self.place(start), quoted(header), fault.message), ..fault }
    }

    /// Rows are counted as the lines of the file are, which is how a spreadsheet counts them too.
    fn place(&self, start: usize) -> String {
        let start = self.text.len() - self.text[start..].trim_start_matches(LINE_ENDS).len();
        format!("{}, row {}", self.name, Location::new(&self.text, start.try_into().unwrap_or(u32::MAX)).line)
    }
}

impl std::fmt::Debug for Table {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Table").field("name", &self.name).finish_non_exhaustive()
    }
}
