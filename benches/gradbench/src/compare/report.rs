//! The times of a run, its scores, and their tables.

use std::fmt;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Primal,
    Derivative,
}

pub struct Row {
    /// The module, whose rows share a score.
    pub group: String,
    pub label: String,
    pub kind: Kind,
    /// One for each tool.
    pub times: Vec<Option<Duration>>,
}

impl Row {
    /// The fastest peer's time over gradlift's.
    pub fn speedup(&self) -> Option<f64> {
        Some(self.times[1..].iter().flatten().min()?.div_duration_f64(self.times[0]?))
    }
}

pub struct Report {
    /// gradlift, and then its peers.
    tools: Vec<String>,
    pub rows: Vec<Row>,
    pub faults: Vec<String>,
}

impl Report {
    pub fn new(tools: Vec<String>) -> Self {
        Self { tools, rows: Vec::new(), faults: Vec::new() }
    }

    pub fn groups(&self) -> impl Iterator<Item = &[Row]> {
        self.rows.chunk_by(|a, b| a.group == b.group)
    }

    /// The geometric mean of the groups' scores.
    pub fn overall(&self, kind: Kind) -> Option<f64> {
        geometric_mean(self.groups().filter_map(|rows| score(rows, kind)))
    }

    fn write_times(&self, output: &mut fmt::Formatter) -> fmt::Result {
        let mut table = vec![[&["program".into(), "workload".into()], &self.tools[..], &["speedup".into()]].concat()];
        for row in &self.rows {
            let times = row.times.iter().map(|time| time.map_or_else(String::new, show_time));
            let names = [row.group.clone(), row.label.clone()];
            table.push(names.into_iter().chain(times).chain([show_ratio(row.speedup())]).collect());
        }
        write_table(output, &table, 2)
    }

    fn write_scores(&self, output: &mut fmt::Formatter) -> fmt::Result {
        let mut kinds = vec![(Kind::Derivative, "derivative"), (Kind::Primal, "primal")];
        kinds.retain(|&(kind, _)| self.rows.iter().any(|row| row.kind == kind));
        let line = |name: &str, cell: &dyn Fn(Kind, &str) -> String| {
            [name.to_owned()].into_iter().chain(kinds.iter().map(|&(kind, title)| cell(kind, title))).collect()
        };
        let mut table = vec![line("program", &|_, title| title.into())];
        table.extend(self.groups().map(|rows| line(&rows[0].group, &|kind, _| show_ratio(score(rows, kind)))));
        table.push(line("geometric mean", &|kind, _| show_ratio(self.overall(kind))));
        write_table(output, &table, 1)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, output: &mut fmt::Formatter) -> fmt::Result {
        self.write_times(output)?;
        writeln!(output, "\nA speedup is the fastest peer's time over gradlift's. Their geometric means:\n")?;
        self.write_scores(output)?;
        if !self.faults.is_empty() {
            writeln!(output, "\nThe means leave out the times of what failed:\n")?;
        }
        self.faults.iter().try_for_each(|fault| writeln!(output, "- {}", fault.lines().next().unwrap_or_default()))
    }
}

/// The geometric mean of the speedups of one kind.
pub fn score(rows: &[Row], kind: Kind) -> Option<f64> {
    geometric_mean(rows.iter().filter(|row| row.kind == kind).filter_map(Row::speedup))
}

fn geometric_mean(ratios: impl Iterator<Item = f64>) -> Option<f64> {
    let (count, sum) = ratios.fold((0.0, 0.0), |(count, sum), ratio| (count + 1.0, sum + ratio.ln()));
    (count > 0.0).then(|| f64::exp(sum / count))
}

fn three_figures(number: f64) -> String {
    let decimals = (2.0 - number.log10().floor()).clamp(0.0, 4.0) as usize;
    format!("{number:.decimals$}")
}

fn show_time(time: Duration) -> String {
    let seconds = time.as_secs_f64();
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let (size, unit) = units.into_iter().find(|&(size, _)| seconds >= size).unwrap_or((1e-9, "ns"));
    format!("{} {unit}", three_figures(seconds / size))
}

pub fn show_ratio(ratio: Option<f64>) -> String {
    ratio.map_or_else(String::new, |ratio| three_figures(ratio) + "×")
}

/// Writes Markdown that also reads well as text. The first row is the heading, and `names` columns are set to the left.
fn write_table(output: &mut fmt::Formatter, table: &[Vec<String>], names: usize) -> fmt::Result {
    let width = |column: usize| table.iter().map(|row| row[column].chars().count()).fold(3, usize::max);
    let widths: Vec<usize> = (0..table[0].len()).map(width).collect();
    let rule = |(column, &width): (usize, &usize)| "-".repeat(width - 1) + if column < names { "-" } else { ":" };
    let rules: Vec<String> = widths.iter().enumerate().map(rule).collect();
    for row in [&table[0], &rules].into_iter().chain(&table[1..]) {
        for (column, (cell, &width)) in row.iter().zip(&widths).enumerate() {
            if column < names { write!(output, "| {cell:<width$} ")? } else { write!(output, "| {cell:>width$} ")? }
        }
        writeln!(output, "|")?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_take_the_fastest_peer_and_weigh_groups_equally() {
        let row = |group: &str, kind, times: [Option<u64>; 3]| Row {
            group: group.into(),
            label: "w".into(),
            kind,
            times: times.map(|time| time.map(Duration::from_micros)).into(),
        };
        let mut report = Report::new(["gradlift", "a", "b"].map(String::from).into());
        report.rows = vec![
            row("one", Kind::Derivative, [Some(10), Some(20), Some(90)]),
            row("one", Kind::Derivative, [Some(1000), None, Some(8000)]),
            row("one", Kind::Primal, [Some(10), Some(5), None]),
            row("two", Kind::Derivative, [Some(10), Some(10), Some(30)]),
            row("two", Kind::Primal, [Some(10), None, None]),
        ];
        let expected = "\
| program | workload | gradlift |       a |       b | speedup |
| ------- | -------- | -------: | ------: | ------: | ------: |
| one     | w        |  10.0 µs | 20.0 µs | 90.0 µs |   2.00× |
| one     | w        |  1.00 ms |         | 8.00 ms |   8.00× |
| one     | w        |  10.0 µs | 5.00 µs |         |  0.500× |
| two     | w        |  10.0 µs | 10.0 µs | 30.0 µs |   1.00× |
| two     | w        |  10.0 µs |         |         |         |

A speedup is the fastest peer's time over gradlift's. Their geometric means:

| program        | derivative | primal |
| -------------- | ---------: | -----: |
| one            |      4.00× | 0.500× |
| two            |      1.00× |        |
| geometric mean |      2.00× | 0.500× |
";
        assert_eq!(report.to_string(), expected);
    }
}
