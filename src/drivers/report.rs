//! Numbers and tables for people, and the parts of JSON that the results share.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::source::quoted;

/// A number to this many significant digits, with an exponent only if it is very large or small.
pub fn significant(number: f64, digits: usize) -> String {
    let scientific = format!("{number:.*e}", digits - 1);
    match scientific.split_once('e').and_then(|(_, exponent)| exponent.parse::<i32>().ok()) {
        _ if number == 0.0 => "0".into(),
        Some(exponent @ -4..=6) => format!("{number:.*}", (digits as i32 - 1 - exponent).max(0) as usize),
        _ => scientific,
    }
}

/// Writes columns: the first flush left, and the others flush right.
pub fn table(formatter: &mut fmt::Formatter, rows: &[Vec<String>]) -> fmt::Result {
    let mut widths = vec![0; rows.iter().map(Vec::len).max().unwrap_or(0)];
    for row in rows {
        widths.iter_mut().zip(row).for_each(|(width, cell)| *width = cell.chars().count().max(*width));
    }
    rows.iter().try_for_each(|row| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, &width))| match column {
            0 => format!("{cell:<width$}"),
            _ => format!("  {cell:>width$}"),
        });
        writeln!(formatter, "{}", cells.collect::<String>().trim_end())
    })
}

/// The first few names, for a message.
pub fn listed<'n>(names: impl IntoIterator<Item = &'n String>) -> Option<String> {
    let mut names = names.into_iter();
    let shown: Vec<String> = names.by_ref().take(6).map(|name| quoted(name)).collect();
    match (shown.split_last()?, names.count()) {
        ((only, []), _) => Some(only.clone()),
        ((last, others), 0) => Some(format!("{} and {last}", others.join(", "))),
        (_, more) => Some(format!("{} and {more} more", shown.join(", "))),
    }
}

/// Serializes as an object with these keys in order, each with what the function gives for its position.
pub struct Keyed<'a, F>(pub &'a [String], pub F);

impl<T: Serialize, F: Fn(usize) -> T> Serialize for Keyed<'_, F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().enumerate().map(|(position, key)| (key, self.1(position))))
    }
}
