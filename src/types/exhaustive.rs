//! Finds a value that no pattern matches, by splitting a matrix of patterns on the constructors of one column.

use super::budget::Budget;
use super::typed::{Definition, Pattern, PatternKind, Shape, Type};
use crate::error::Outcome;
use crate::source::Span;

/// The patterns that the remaining columns must match, the next one last. `None` matches anything.
type Row<'a> = Vec<Option<&'a Pattern>>;

/// One value for each column, spelled as a pattern, the next one last.
type Witness = Vec<String>;

pub struct Coverage<'a> {
    pub definitions: &'a [Definition],
    pub budget: &'a Budget,
    pub span: Span,
}

impl<'a> Coverage<'a> {
    /// Spells a value that none of `patterns` matches.
    pub fn missing(&self, patterns: impl IntoIterator<Item = &'a Pattern>) -> Outcome<Option<String>> {
        let rows = patterns.into_iter().map(|pattern| vec![Some(pattern)]).collect();
        Ok(self.search(rows, 1, 0)?.and_then(|mut witness| witness.pop()))
    }

    fn search(&self, rows: Vec<Row<'a>>, width: usize, depth: usize) -> Outcome<Option<Witness>> {
        // The first row often ends the search at once; it is scanned from the column that is likeliest to say no.
        match rows.first() {
            None => return Ok(Some(vec!["_".to_owned(); width])),
            Some(first) if first.iter().rev().flatten().all(|pattern| matches_all(pattern)) => return Ok(None),
            Some(_) => self.budget.spend(rows.len() * (1 + width / 8) + depth / 16, self.span)?,
        }
        let rows = self.split_first_column(rows)?;
        let Some(ty) = rows.iter().find_map(|(head, _)| Some(&(*head)?.ty)).filter(|ty| **ty != Type::Int) else {
            return self.search_others(rows, "_".to_owned(), width, depth);
        };
        let mut groups: Vec<Vec<Row>> = vec![Vec::new(); self.constructor_count(ty)];
        let mut others = Vec::new();
        self.budget.spend(groups.len(), self.span)?;
        for (head, mut row) in rows {
            let (index, fields) = match head.map(|pattern| &pattern.kind) {
                Some(PatternKind::Bool(value)) => (usize::from(*value), &[][..]),
                Some(PatternKind::Variant(index, fields)) => (*index, &fields[..]),
                Some(PatternKind::Fields(fields) | PatternKind::Array(fields)) => (0, &fields[..]),
                _ => {
                    others.push((None, row));
                    continue;
                }
            };
            row.extend(fields.iter().rev().map(Some));
            groups[index].push(row);
        }
        if let Some(absent) = groups.iter().position(Vec::is_empty) {
            let spelling = self.spell(ty, absent, Vec::new());
            return self.search_others(others, spelling, width, depth);
        }
        for (index, mut group) in groups.into_iter().enumerate() {
            let inner_width = group[0].len();
            group.extend(others.iter().map(|(_, row)| [&row[..], &vec![None; inner_width - row.len()]].concat()));
            if let Some(mut witness) = self.search(group, inner_width, depth + 1)? {
                let fields = witness.drain(width - 1..).rev().collect();
                witness.push(self.spell(ty, index, fields));
                return Ok(Some(witness));
            }
        }
        Ok(None)
    }

    /// Searches with a first value, `spelling`, that only the rows with a wildcard there can match.
    fn search_others(
        &self,
        rows: Vec<(Option<&Pattern>, Row<'a>)>,
        spelling: String,
        width: usize,
        depth: usize,
    ) -> Outcome<Option<Witness>> {
        let rows = rows.into_iter().filter(|(head, _)| head.is_none()).map(|(_, row)| row).collect();
        let mut witness = self.search(rows, width - 1, depth + 1)?;
        if let Some(witness) = &mut witness {
            witness.push(spelling);
        }
        Ok(witness)
    }

    /// Takes the next pattern off each row, and gives each of its alternatives a row of its own.
    fn split_first_column(&self, mut rows: Vec<Row<'a>>) -> Outcome<Vec<(Option<&'a Pattern>, Row<'a>)>> {
        let mut split = Vec::with_capacity(rows.len());
        rows.reverse();
        while let Some(mut row) = rows.pop() {
            match row.pop().flatten().filter(|pattern| !matches_all(pattern)) {
                Some(Pattern { kind: PatternKind::Or(alternatives), .. }) => {
                    self.budget.spend(alternatives.len() * (1 + row.len()), self.span)?;
                    rows.extend(alternatives.iter().map(|alternative| [&row[..], &[Some(alternative)]].concat()));
                }
                // An array pattern is split like a tuple; its length is checked when the program runs.
                head => split.push((head, row)),
            }
        }
        Ok(split)
    }

    fn constructor_count(&self, ty: &Type) -> usize {
        match ty {
            Type::Bool => 2,
            Type::Named(id, _) => self.definitions[id.0 as usize].variants().len().max(1),
            _ => 1,
        }
    }

    /// A constructor with these fields, or with wildcards if there are none.
    fn spell(&self, ty: &Type, index: usize, mut fields: Vec<String>) -> String {
        let definition = match ty {
            Type::Bool => return (index == 1).to_string(),
            Type::Named(id, _) => &self.definitions[id.0 as usize],
            Type::Array(_) => return format!("[{}]", fields.join(", ")),
            _ => return format!("({})", fields.join(", ")),
        };
        match &definition.shape {
            Shape::Struct(named) => {
                let fields: Vec<_> =
                    named.iter().zip(fields).map(|(field, text)| format!("{}: {text}", field.name)).collect();
                format!("{} {{ {} }}", definition.name, fields.join(", "))
            }
            Shape::Enum(variants) if variants[index].fields.is_empty() => variants[index].name.clone(),
            Shape::Enum(variants) => {
                fields.resize(variants[index].fields.len(), "_".to_owned());
                format!("{}({})", variants[index].name, fields.join(", "))
            }
        }
    }
}

/// Whether a pattern plainly matches every value of its type, given the right lengths.
pub fn matches_all(pattern: &Pattern) -> bool {
    match &pattern.kind {
        PatternKind::Wildcard | PatternKind::Bind(_) => true,
        PatternKind::Fields(parts) | PatternKind::Array(parts) => parts.iter().all(matches_all),
        PatternKind::Int(_) | PatternKind::Bool(_) | PatternKind::Variant(..) | PatternKind::Or(_) => false,
    }
}
