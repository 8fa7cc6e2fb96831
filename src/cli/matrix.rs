//! The commands `jacobian` and `hessian`.

use std::io::{self, Write};

use gradlift::drivers::{parameter_names, result_names};

use super::files::print;
use super::{Arguments, Failure};

/// Derivatives, with a name for each row and column.
struct Matrix {
    title: &'static str,
    rows: Vec<String>,
    columns: Vec<String>,
    entries: Vec<f64>,
}

pub fn jacobian(arguments: &Arguments, as_table: bool) -> Result<(), Failure> {
    let (options, source) = (arguments.options.clone(), arguments.source);
    let result = arguments.bind(options.program(source)?.context())?.run()?;
    let mut context = arguments.bind(options.jacobian(source)?.context())?;
    let columns = parameter_names(&arguments.model, &context)?;
    let mut matrix = Matrix::new("jacobian", result_names(&result)?, columns, arguments)?;
    context.call(&context.point()?, &mut vec![0.0; matrix.rows.len()], &mut matrix.entries)?;
    matrix.print(as_table, |output| write!(output, r#""value": {result}"#))
}

pub fn hessian(arguments: &Arguments, as_table: bool) -> Result<(), Failure> {
    let mut context = arguments.bind(arguments.options.hessian(arguments.source)?.context())?;
    let names = parameter_names(&arguments.model, &context)?;
    let (mut gradient, mut matrix) = (vec![0.0; names.len()], Matrix::new("hessian", names.clone(), names, arguments)?);
    let value = context.call(&context.point()?, &mut gradient, &mut matrix.entries)?;
    matrix.print(as_table, |output| {
        write!(output, r#""value": {}, "gradient": "#, real(value))?;
        list(output, &gradient, |output, &slope| write!(output, "{}", real(slope)))
    })
}

impl Matrix {
    fn new(
        title: &'static str,
        rows: Vec<String>,
        columns: Vec<String>,
        arguments: &Arguments,
    ) -> Result<Self, Failure> {
        let count = rows.len().saturating_mul(columns.len());
        if count > arguments.job.limits().memory_bytes / size_of::<f64>() {
            let size = format!("{} by {}", rows.len(), columns.len());
            return Err(Failure::new(format!("error: a matrix of {size} takes more memory than --max-memory allows")));
        }
        Ok(Self { title, rows, columns, entries: vec![0.0; count] })
    }

    fn row(&self, row: usize) -> &[f64] {
        &self.entries[row * self.columns.len()..][..self.columns.len()]
    }

    /// As JSON, it starts with the members that `first` writes.
    fn print(&self, as_table: bool, first: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Failure> {
        print(|output| {
            if as_table {
                return self.write_table(output);
            }
            write!(output, "{{").and_then(|()| first(output))?;
            for (key, names) in [("rows", &self.rows), ("columns", &self.columns)] {
                write!(output, r#", "{key}": "#)?;
                list(output, names, |output, name| write!(output, r#""{name}""#))?;
            }
            write!(output, r#", "{}": "#, self.title)?;
            let write_row =
                |output: &mut dyn Write, row| list(output, self.row(row), |output, &it| write!(output, "{}", real(it)));
            list(output, 0..self.rows.len(), write_row)?;
            write!(output, "}}")
        })
    }

    fn write_table(&self, output: &mut dyn Write) -> io::Result<()> {
        let longest = |names: &[String]| names.iter().map(|name| name.chars().count()).max().unwrap_or(0);
        let cells = Vec::from_iter(self.entries.iter().map(|&entry| real(entry).replace('"', "")));
        let (margin, width) = (longest(&self.rows), longest(&self.columns).max(longest(&cells)));
        write!(output, "{:margin$}", "")?;
        self.columns.iter().try_for_each(|name| write!(output, "  {name:>width$}"))?;
        for (name, cells) in self.rows.iter().zip(cells.chunks(self.columns.len().max(1))) {
            write!(output, "\n{name:margin$}")?;
            cells.iter().try_for_each(|cell| write!(output, "  {cell:>width$}"))?;
        }
        Ok(())
    }
}

/// As the other commands print it.
fn real(real: f64) -> String {
    match real {
        f64::INFINITY => r#""Infinity""#.into(),
        f64::NEG_INFINITY => r#""-Infinity""#.into(),
        _ if real.is_nan() => r#""NaN""#.into(),
        _ => format!("{real:?}"),
    }
}

fn list<T>(
    output: &mut dyn Write,
    items: impl IntoIterator<Item = T>,
    write: impl Fn(&mut dyn Write, T) -> io::Result<()>,
) -> io::Result<()> {
    write!(output, "[")?;
    for (index, item) in items.into_iter().enumerate() {
        write!(output, "{}", if index > 0 { ", " } else { "" }).and_then(|()| write(output, item))?;
    }
    write!(output, "]")
}
