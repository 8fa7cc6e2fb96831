//! The number in a cell, and the decimal mark that a column shows.

use super::Element;
use super::dialect::Separator;
use crate::drivers::input;
use crate::error::{Diagnostic, Outcome};
use crate::source::quoted;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
}

use DecimalMark::{Comma, Point};

/// What spreadsheets, R and people write for no value.
const MISSING: [&str; 14] =
    ["", "na", "n/a", "#n/a", "nan", "-nan", "null", "none", "missing", "-", "--", "\u{2014}", "?", "."];

#[derive(Clone, Copy)]
pub struct Cell {
    /// With a doubtful mark taken as decimal. NaN if the cell is missing.
    value: f64,
    shows: Shows,
}

#[derive(Clone, Copy, PartialEq)]
enum Shows {
    Nothing,
    Decimal(DecimalMark),
    /// As in `1,234`, where it may also separate thousands.
    Doubtful(DecimalMark),
}

impl Cell {
    #[inline]
    pub fn read(text: &[u8], element: Element) -> Outcome<Self> {
        let is_fit = |Self { value, shows }: &Self| match element {
            Element::Real | Element::OptionalReal => true,
            Element::Int => {
                value.abs() < (1_u64 << 53) as f64 && value.fract() == 0.0 && !matches!(shows, Shows::Doubtful(_))
            }
            Element::Bool => *value == 0.0 || *value == 1.0,
        };
        Self::number(text).filter(is_fit).map_or_else(|| Self::word(&String::from_utf8_lossy(text), element), Ok)
    }

    #[inline]
    pub fn number(text: &[u8]) -> Option<Self> {
        match fast_float2::parse::<f64, _>(text) {
            Ok(value) => value.is_finite().then(|| Self { value, shows: shown(text, b'.', Point) }),
            Err(_) => Self::with_other_marks(text),
        }
    }

    /// With a decimal comma, groups of thousands, a typeset minus or Fortran's exponent.
    fn with_other_marks(text: &[u8]) -> Option<Self> {
        let mut plain = smallvec::SmallVec::<[u8; 32]>::new();
        for character in str::from_utf8(text).ok()?.trim().chars() {
            plain.push(match character {
                '\u{2212}' | '\u{2013}' => b'-',
                'D' | 'd' => b'e',
                '\'' | '\u{2019}' | '\u{a0}' | '\u{2009}' | '\u{202f}' => b' ',
                other => other.try_into().ok()?,
            });
        }
        // The last point or comma is the decimal mark, unless it has come before.
        let last = plain.iter().rposition(|byte| b".,".contains(byte));
        let mark = last.filter(|&at| !plain[..at].contains(&plain[at]));
        let (whole, rest) = plain.split_at(mark.unwrap_or(plain.len()));
        let shows = match (whole.iter().find(|byte| b"., ".contains(byte)), rest.first()) {
            (Some(&grouping), _) if !is_grouped(whole, grouping) => return None,
            (None, Some(b',')) => shown(&plain, b',', Comma),
            (None, Some(_)) => shown(&plain, b'.', Point),
            (Some(b'.'), _) | (_, Some(b',')) => Shows::Decimal(Comma),
            (Some(b','), _) | (_, Some(_)) => Shows::Decimal(Point),
            _ => Shows::Nothing,
        };
        let digits = whole.iter().filter(|byte| !b"., ".contains(byte)).copied();
        let digits = digits.chain(rest.iter().map(|&byte| if byte == b',' { b'.' } else { byte }));
        let value: f64 = fast_float2::parse(digits.collect::<smallvec::SmallVec<[u8; 32]>>()).ok()?;
        value.is_finite().then_some(Self { value, shows })
    }

    #[cold]
    fn word(text: &str, element: Element) -> Outcome<Self> {
        let value = match (text.trim().to_lowercase().as_str(), element) {
            (word, Element::OptionalReal) if MISSING.contains(&word) => f64::NAN,
            (word, _) if MISSING.contains(&word) => {
                let message = if word.is_empty() {
                    "the cell is empty".into()
                } else {
                    format!("{} is a missing value", quoted(text))
                };
                return Err(input(message)
                    .help("fill it in or delete its row. A program can also take the column as `[Option<real>]`"));
            }
            ("true" | "yes", _) => 1.0,
            ("false" | "no", _) => 0.0,
            ("inf" | "+inf" | "infinity", Element::Real | Element::OptionalReal) => f64::INFINITY,
            ("-inf" | "-infinity", Element::Real | Element::OptionalReal) => f64::NEG_INFINITY,
            (_, Element::Int) => return Err(input(format!("{} is not a plain whole number below 2^53", quoted(text)))),
            (_, Element::Bool) => return Err(input(format!("{} is not true, false, 1 or 0", quoted(text)))),
            _ => return Err(input(format!("{} is not a number", quoted(text)))),
        };
        Ok(Self { value, shows: Shows::Nothing })
    }
}

/// What a number that has no other mark than `byte` shows.
#[inline]
fn shown(text: &[u8], byte: u8, mark: DecimalMark) -> Shows {
    match text.iter().position(|&it| it == byte) {
        None => Shows::Nothing,
        Some(at) if at + 4 == text.len() && is_grouped(text, byte) => Shows::Doubtful(mark),
        Some(_) => Shows::Decimal(mark),
    }
}

/// Whether it is a whole number in groups of three digits.
fn is_grouped(text: &[u8], grouping: u8) -> bool {
    let unsigned = text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text);
    let is_group = |(index, group): (usize, &[u8])| {
        let fits = if index == 0 { matches!(group, [b'1'..=b'9', ..]) && group.len() <= 3 } else { group.len() == 3 };
        fits && group.iter().all(u8::is_ascii_digit)
    };
    unsigned.split(|&byte| byte == grouping).enumerate().all(is_group)
}

/// Whether it fits in a row of units: it is empty, or neither a value nor the sign of a missing one.
pub fn may_be_unit(text: &[u8]) -> bool {
    let word = String::from_utf8_lossy(text).to_lowercase();
    word.is_empty()
        || word == "-"
        || !(Cell::read(text, Element::OptionalReal).is_ok() || word.starts_with(|first: char| first.is_ascii_digit()))
}

/// The cells of a column so far. Both arrays are indexed by [`DecimalMark`].
#[derive(Default)]
pub struct Numbers {
    values: Vec<f64>,
    decimal: [Option<Witness>; 2],
    /// The first such cell, and the positions of all.
    doubtful: [(Option<Witness>, Vec<usize>); 2],
}

/// Where a cell's row starts, and its text.
type Witness = (usize, String);

impl Numbers {
    #[inline]
    pub fn push(&mut self, Cell { value, shows }: Cell, text: &[u8], start: usize) -> Outcome<()> {
        let witness = || (start, quoted(&String::from_utf8_lossy(text)));
        match shows {
            Shows::Nothing => {}
            Shows::Decimal(mark) => {
                if let Some((_, other)) = &self.decimal[1 - mark as usize] {
                    return Err(input(format!("{} has another decimal mark than {other} above it", witness().1)));
                }
                self.decimal[mark as usize].get_or_insert_with(witness);
            }
            Shows::Doubtful(mark) => {
                let (first, positions) = &mut self.doubtful[mark as usize];
                first.get_or_insert_with(witness);
                positions.push(self.values.len());
            }
        }
        self.values.push(value);
        Ok(())
    }

    fn mark(&self) -> Option<DecimalMark> {
        [Point, Comma].into_iter().find(|&mark| self.decimal[mark as usize].is_some())
    }

    /// Decides the doubtful cells: by the mark that the user `stated`, or else by what the column and the table show.
    /// A fault comes with the start of its row.
    pub fn settle(
        mut self,
        stated: Option<DecimalMark>,
        of_table: Option<DecimalMark>,
    ) -> Result<Vec<f64>, (usize, Diagnostic)> {
        if let Some((start, text)) = stated.and_then(|mark| self.decimal[1 - mark as usize].take()) {
            return Err((start, input(format!("{text} does not have the decimal mark that was stated"))));
        }
        let decimal = stated.or(self.mark()).or(of_table);
        for (mark, (first, positions)) in [Point, Comma].into_iter().zip(self.doubtful) {
            let Some((start, text)) = first.filter(|_| decimal != Some(mark)) else { continue };
            // Thousands are marked on every number that has them.
            let mut large =
                self.values.iter().filter(|value| value.abs() >= 1000.0 && value.abs() < 1e6 && value.fract() == 0.0);
            if stated.is_none() && (decimal.is_none() || mark == Point || large.next().is_some()) {
                let help =
                    "say which with `--decimal point` or `--decimal comma`, or save it without thousands separators";
                return Err((
                    start,
                    input(format!("the mark in {text} may be decimal, or may separate thousands")).help(help),
                ));
            }
            positions.iter().for_each(|&at| self.values[at] = (self.values[at] * 1000.0).round());
        }
        Ok(self.values)
    }
}

/// The one decimal mark that the columns show. If they show none, semicolons go with commas, and the rest with points.
pub fn shown_mark<'a>(columns: impl Iterator<Item = &'a Numbers> + Clone, separator: Separator) -> Option<DecimalMark> {
    let is_shown = |mark| columns.clone().any(|column| column.mark() == Some(mark));
    let is_doubtful = |mark: DecimalMark| columns.clone().any(|column| column.doubtful[mark as usize].0.is_some());
    match (is_shown(Point), is_shown(Comma)) {
        (true, false) => Some(Point),
        (false, true) => Some(Comma),
        (true, true) => None,
        _ if !is_doubtful(Comma) => Some(Point),
        _ => (separator == Separator::Byte(b';')).then_some(Comma),
    }
}
