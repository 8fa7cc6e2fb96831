//! Finds a table's separator and header from its first rows, and walks its rows.

use super::cells::Cell;
use super::names;
use crate::drivers::input;
use crate::error::Outcome;
use crate::source::quoted;

/// The header lies within this many rows of the top.
const SAMPLE_ROWS: usize = 1000;
const SAMPLE_BYTES: usize = 1 << 22;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Separator {
    Byte(u8),
    /// Any run of spaces and tabs.
    Spaces,
}

pub struct Dialect {
    pub separator: Separator,
    pub header: Vec<String>,
    /// Where the row after the header starts.
    pub body: usize,
    /// Whether each column holds numbers.
    is_numeric: Vec<bool>,
}

/// A row of the sample.
struct Sampled {
    cells: Vec<String>,
    /// For each cell, its digits if it is a number, and otherwise 0.
    digits: Vec<usize>,
    start: usize,
    end: usize,
}

impl Sampled {
    fn all_digits(&self) -> usize {
        self.digits.iter().sum()
    }
}

impl Dialect {
    /// The reading whose header has most of the `wanted` names, and then whose rows have most digits in numbers.
    pub fn detect(text: &str, wanted: &[&str]) -> Outcome<Self> {
        let text = &text[..text.floor_char_boundary(SAMPLE_BYTES)];
        if text.starts_with("PK\u{3}\u{4}") || text.contains('\0') {
            return Err(input("it is not text").help("save it as CSV, in UTF-8"));
        }
        let separators = [Separator::Spaces].into_iter().chain(b"|\t;,".map(Separator::Byte));
        let readings = separators.filter_map(|separator| Self::suppose(text, separator, wanted));
        let best = readings.max_by_key(|(merit, _)| *merit).map(|(_, dialect)| dialect);
        best.ok_or_else(|| match text.trim() {
            "" => input("it is empty"),
            _ => input("it has no header").help("name the columns in a row above the numbers"),
        })
    }

    fn suppose(text: &str, separator: Separator, wanted: &[&str]) -> Option<([usize; 3], Self)> {
        let sample = sample(text, separator);
        // The body is the longest run of rows that have numbers and one width.
        let runs = sample.chunk_by(|a, b| a.cells.len() == b.cells.len() && a.all_digits() > 0 && b.all_digits() > 0);
        let width = runs.max_by_key(|run| (run[0].all_digits() > 0, run.len()))?[0].cells.len();

        let has_words =
            |row: &Sampled| row.cells.iter().zip(&row.digits).any(|(cell, &digits)| digits == 0 && !cell.is_empty());
        let numbers = |row: &Sampled| row.digits.iter().filter(|&&digits| digits > 0).count();
        let first_of_body =
            sample.iter().position(|row| row.cells.len() == width && numbers(row) > 0).unwrap_or(sample.len());
        let candidates = sample.iter().enumerate().filter(|(_, row)| has_words(row)).filter_map(|(index, row)| {
            let header = header(text, row, separator, width);
            let spellings: Vec<String> = header.iter().flat_map(|cell| names::spellings(cell)).collect();
            let matches = wanted
                .iter()
                .filter(|name| spellings.iter().any(|spelling| names::is_same(spelling, name, true)))
                .count();
            let fits = header.len() == width || (separator != Separator::Spaces && header.len() > width);
            // Words in a title fit no row. Of two equal headers the first counts, so that no row above is lost.
            let is_plausible =
                if matches > 0 { fits || index + 1 == first_of_body } else { fits && index < first_of_body };
            let nearness = if matches > 0 { usize::MAX - index } else { index };
            is_plausible.then_some(((matches, fits, numbers(row) == 0, nearness), index, header))
        });
        let ((matches, ..), index, header) = candidates.max_by_key(|(merit, ..)| *merit)?;
        let body = &sample[index + 1..];
        let is_numeric =
            |column: usize| body.iter().any(|row| row.digits.get(column).is_some_and(|&digits| digits > 0));
        let merit = [matches, body.iter().map(Sampled::all_digits).sum(), header.len().min(width)];
        let is_numeric = (0..header.len()).map(is_numeric).collect();
        Some((merit, Self { separator, header, body: sample[index].end, is_numeric }))
    }

    /// Refuses a row whose cells may not be under their headers, or that is no observation.
    #[inline]
    pub fn check(&self, row: &Rows) -> Outcome<()> {
        let (cells, columns) = (row.len(), self.header.len());
        let is_long = (columns..cells).any(|index| !row.cell(index).is_empty());
        if is_long
            || (cells < columns && (self.separator == Separator::Spaces || self.is_numeric[cells..].contains(&true)))
        {
            let lacking = self.header.get(cells).map(|header| format!(", so column {} has none", quoted(header)));
            let message =
                format!("the row has {cells} cell{} and the header has {columns}", if cells == 1 { "" } else { "s" });
            let help = "put text in quotes if it holds the separator, and start a remark with `# `";
            return Err(input(message + &lacking.unwrap_or_default()).help(help));
        }
        for index in (0..columns).filter(|&index| !self.is_numeric[index]) {
            let cell = row.cell(index);
            if ["total", "totals", "sum", "grand total"].iter().any(|word| cell.eq_ignore_ascii_case(word.as_bytes()))
                && row.is_last()
            {
                return Err(
                    input("the last row looks like a total of the others").help("delete it, or give it another label")
                );
            }
            if let (Separator::Byte(separator), Some(at)) =
                (self.separator, cell.iter().position(|&byte| byte == b'\n'))
                && cell[at..].iter().filter(|&&byte| byte == separator).count() + 1 >= columns
                && cell[at..].iter().any(u8::is_ascii_digit)
            {
                return Err(input("a quote that opens here takes in the rows below").help("close it, or remove it"));
            }
        }
        Ok(())
    }
}

/// The first rows that are not empty, without their empty cells at the end.
fn sample(text: &str, separator: Separator) -> Vec<Sampled> {
    const ENOUGH_NUMERIC_ROWS: usize = 200;
    let (mut rows, mut sample, mut numeric) = (Rows::new(text, 0, separator), Vec::new(), 0);
    while sample.len() < SAMPLE_ROWS && numeric < ENOUGH_NUMERIC_ROWS && rows.advance() {
        let Some(last) = (0..rows.len()).rfind(|&index| !rows.cell(index).is_empty()) else { continue };
        let cells = || rows.cells().take(last + 1);
        let digits =
            |cell: &[u8]| Cell::number(cell).map_or(0, |_| cell.iter().filter(|byte| byte.is_ascii_digit()).count());
        let (start, end) = (rows.start(), rows.end());
        let texts = cells().map(|cell| String::from_utf8_lossy(cell).trim().to_owned()).collect();
        let row = Sampled { cells: texts, digits: cells().map(digits).collect(), start, end };
        numeric += usize::from(row.all_digits() > 0 && !rows.is_comment());
        sample.push(row);
    }
    sample
}

/// A row as the header of `width` columns.
fn header(text: &str, row: &Sampled, separator: Separator, width: usize) -> Vec<String> {
    let unmarked = |text: &'_ str| text.trim().trim_start_matches(['#', '%']).trim_start().to_owned();
    let mut cells = row.cells.clone();
    cells[0] = unmarked(&cells[0]);
    if separator != Separator::Spaces {
        return cells;
    }
    let has_label = cells[0].is_empty() || (cells[0].ends_with(':') && cells.len() > width);
    let mut words: Vec<String> = Vec::new();
    for word in cells.drain(usize::from(has_label)..) {
        let is_open =
            |last: &str| last.ends_with('/') || last.matches(['(', '[']).count() > last.matches([')', ']']).count();
        match words.last_mut() {
            Some(last) if word.starts_with(['(', '[', '/']) || is_open(last) => *last = format!("{last} {word}"),
            _ => words.push(word),
        }
    }
    // In a table that is laid out for the eye, one space joins the words of a name.
    let line = unmarked(&text[row.start..row.end]).replace('\t', "  ");
    let phrases: Vec<String> = line.split("  ").map(str::trim).filter(|it| !it.is_empty()).map(Into::into).collect();
    if words.len() != width && phrases.len() == width && width > 1 { phrases } else { words }
}

/// A cursor over the rows of some text.
pub struct Rows<'t> {
    text: &'t str,
    offset: usize,
    separator: Separator,
    reader: csv::Reader<&'t [u8]>,
    record: csv::ByteRecord,
    /// The words of the record, if spaces separate them.
    words: csv::ByteRecord,
}

impl<'t> Rows<'t> {
    pub fn new(text: &'t str, offset: usize, separator: Separator) -> Self {
        let delimiter = if let Separator::Byte(byte) = separator { byte } else { b' ' };
        let mut builder = csv::ReaderBuilder::new();
        let reader =
            builder.delimiter(delimiter).has_headers(false).flexible(true).from_reader(&text.as_bytes()[offset..]);
        Self { text, offset, separator, reader, record: Default::default(), words: Default::default() }
    }

    /// Goes to the next row, if there is one.
    #[inline]
    pub fn advance(&mut self) -> bool {
        let found = self.reader.read_byte_record(&mut self.record).expect("bytes in memory can be read, at any width");
        if self.separator == Separator::Spaces {
            self.words.clear();
            let words = self.record.iter().flat_map(|field| field.split(|&byte| byte == b'\t'));
            words.filter(|word| !word.is_empty()).for_each(|word| self.words.push_field(word));
        }
        found
    }

    #[inline]
    fn fields(&self) -> &csv::ByteRecord {
        if self.separator == Separator::Spaces { &self.words } else { &self.record }
    }

    #[inline]
    fn len(&self) -> usize {
        self.fields().len()
    }

    /// Empty if the row is too short.
    #[inline]
    pub fn cell(&self, index: usize) -> &[u8] {
        match self.fields().get(index).unwrap_or_default().trim_ascii() {
            // Quotes after a space are still there.
            [b'"', inside @ .., b'"'] => inside,
            cell => cell,
        }
    }

    pub fn cells(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|index| self.cell(index))
    }

    #[inline]
    pub fn is_blank(&self) -> bool {
        self.cells().all(<[u8]>::is_empty)
    }

    /// Also the fence of a table that was pasted from Markdown.
    #[inline]
    pub fn is_comment(&self) -> bool {
        matches!(self.record.as_slice().trim_ascii_start(), [b'#' | b'`', ..])
            && matches!(
                self.text.as_bytes()[self.start()..].trim_ascii_start(),
                [b'#'] | [b'`', b'`', b'`', ..] | [b'#', b' ' | b'\t' | b'\r' | b'\n', ..]
            )
    }

    fn is_last(&self) -> bool {
        !self.text[self.end()..].contains(|character: char| character.is_ascii_digit())
    }

    #[inline]
    pub fn start(&self) -> usize {
        self.offset + self.record.position().map_or(0, |position| position.byte() as usize)
    }

    fn end(&self) -> usize {
        self.offset + self.reader.position().byte() as usize
    }
}
