//! Runs each workload on every tool in turn, several times over, so that a machine's drift falls on all of them.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;

use super::agreement::difference;
use super::chart;
use super::process::{Process, words};
use super::report::{Kind, Report, Row};
use crate::protocol::{EVALUATE, Message, Request, Response, Runs, Workload};

#[derive(clap::Args)]
pub struct Settings {
    /// A tool to compare with. It may decline a module or a function.
    #[arg(long = "peer", value_name = "NAME=COMMAND", value_parser = Entrant::parse)]
    pub peers: Vec<Entrant>,
    /// How many turns each tool has at each workload. Its time is the lowest median of a turn.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// The least time of a turn.
    #[arg(long, default_value_t = 0.1)]
    seconds: f64,
    /// The relative difference allowed between outputs.
    #[arg(long, default_value_t = 1e-6)]
    tolerance: f64,
    /// The most threads that gradlift may use.
    #[arg(long, default_value_t = 1)]
    threads: usize,
    /// Writes the tables, in Markdown, to this file as well as to standard output.
    #[arg(long, value_name = "FILE")]
    table: Option<PathBuf>,
    /// Writes a chart, in SVG.
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Entrant {
    pub name: String,
    pub command: Vec<String>,
}

impl Entrant {
    pub fn parse(text: &str) -> Result<Self> {
        let (name, command) = text.split_once('=').context("write NAME=COMMAND")?;
        Ok(Self { name: name.into(), command: words(command)? })
    }

    /// This program, with other arguments.
    pub fn own(name: &str, arguments: &[&str]) -> Result<Self> {
        let program = std::env::current_exe()?.display().to_string();
        let command = [program.as_str()].iter().chain(arguments).map(|&word| word.into()).collect();
        Ok(Self { name: name.into(), command })
    }

    fn start(&self, module: &str) -> Result<Option<Process>> {
        let mut process = Process::spawn(&self.command)?;
        ask(&mut process, &Message { id: 0, request: Request::Start })?;
        let response = ask(&mut process, &Message { id: 1, request: Request::Define { module: module.into() } })?;
        Ok(accepted(response)?.map(|_| process))
    }
}

fn ask(process: &mut Process, message: &Message) -> Result<Response> {
    process.send(message)?;
    let response: Response = process.receive()?.context("it ended without an answer")?;
    ensure!(response.id == message.id, "it answered message {} in place of {}", response.id, message.id);
    Ok(response)
}

/// A tool that gives no reason for a failure has declined.
fn accepted(response: Response) -> Result<Option<Response>> {
    match (response.success, &response.error) {
        (true, _) => Ok(Some(response)),
        (false, None) => Ok(None),
        (false, Some(error)) => Err(anyhow!("{error}")),
    }
}

fn median(response: &Response) -> Option<Duration> {
    let runs = response.timings.iter().flatten().filter(|timing| timing.name == EVALUATE);
    let mut nanoseconds: Vec<u64> = runs.map(|timing| timing.nanoseconds).collect();
    nanoseconds.sort_unstable();
    nanoseconds.get(nanoseconds.len() / 2).copied().map(Duration::from_nanos)
}

pub struct Contest {
    settings: Settings,
    /// gradlift, and then its peers.
    entrants: Vec<Entrant>,
    /// For each entrant, its process if it has the current module.
    processes: Vec<Option<Process>>,
    next_id: u64,
    report: Report,
    pub progress: ProgressBar,
}

impl Contest {
    /// The progress bar is `steps` long, and the caller moves it.
    pub fn new(settings: Settings, steps: usize) -> Result<Self> {
        let mut entrants = vec![Entrant::own("gradlift", &["tool", "--threads", &settings.threads.to_string()])?];
        entrants.extend(settings.peers.iter().cloned());
        let report = Report::new(entrants.iter().map(|entrant| entrant.name.clone()).collect());
        let style = ProgressStyle::with_template("{elapsed:>4} {bar:30} {pos}/{len} {wide_msg}")?;
        let progress = ProgressBar::new(steps as u64).with_style(style);
        progress.enable_steady_tick(Duration::from_secs(1));
        Ok(Self { settings, entrants, processes: Vec::new(), next_id: 2, report, progress })
    }

    /// Starts every tool afresh on `module`. False if gradlift cannot run it.
    pub fn define(&mut self, module: &str) -> bool {
        self.processes.clear();
        for index in 0..self.entrants.len() {
            self.progress.set_message(format!("{module}: starting {}", self.entrants[index].name));
            let started = self.entrants[index].start(module);
            let process = started.unwrap_or_else(|error| self.fail(index, module, &error));
            self.processes.push(process);
        }
        self.processes[0].is_some()
    }

    /// Adds a row to the report, and gives gradlift's output. An input that cannot ask for repeated runs is checked, but
    /// not timed.
    pub fn run(&mut self, mut workload: Workload, kind: Kind) -> Option<Value> {
        let Settings { rounds, seconds, tolerance, .. } = self.settings;
        let is_timed = Runs { count: 1, seconds }.ask(&mut workload.input);
        let label = format!("{} {}", workload.function, workload.description).trim_end().to_owned();
        let mut row = Row { group: workload.module.clone(), label, kind, times: vec![None; self.entrants.len()] };
        let place = format!("{} {}", row.group, row.label);
        let mut message = Message { id: 0, request: Request::Evaluate(workload) };
        let mut running: Vec<usize> = (0..self.entrants.len()).filter(|&i| self.processes[i].is_some()).collect();
        let mut expected = None;
        for round in 1..=if is_timed { rounds } else { 1 } {
            running.retain(|&index| {
                self.progress.set_message(format!("{place}: {}, round {round}", self.entrants[index].name));
                let turn = self.turn(index, &mut message).and_then(|response| {
                    let Some(response) = response else { return Ok(None) };
                    let time = median(&response).context("it gave no timing")?;
                    let output = response.output.context("it gave no output")?;
                    match &expected {
                        None if index == 0 => expected = Some(output),
                        None => {}
                        Some(expected) => {
                            if let Some(difference) = difference(&output, expected, tolerance) {
                                return Err(anyhow!("it disagrees with gradlift at output{difference}"));
                            }
                        }
                    }
                    Ok(Some(time))
                });
                let time = turn.unwrap_or_else(|error| self.fail(index, &place, &error));
                row.times[index] = time.map(|time| row.times[index].map_or(time, |best| best.min(time)));
                time.is_some()
            });
        }
        if is_timed {
            self.report.rows.push(row);
        }
        expected
    }

    fn turn(&mut self, index: usize, message: &mut Message) -> Result<Option<Response>> {
        let Some(mut process) = self.processes[index].take() else { return Ok(None) };
        message.id = self.next_id;
        self.next_id += 1;
        let response = ask(&mut process, message)?;
        self.processes[index] = Some(process);
        accepted(response)
    }

    fn fail<T>(&mut self, index: usize, place: &str, error: &anyhow::Error) -> Option<T> {
        self.fault(format!("{place}: {}: {error:#}", self.entrants[index].name));
        None
    }

    /// Records something that makes the run fail in the end.
    pub fn fault(&mut self, fault: String) {
        self.progress.suspend(|| eprintln!("{fault}"));
        self.report.faults.push(fault);
    }

    pub fn finish(self) -> Result<()> {
        self.progress.finish_and_clear();
        let tables = self.report.to_string();
        print!("{tables}");
        if let Some(path) = &self.settings.table {
            std::fs::write(path, tables).with_context(|| format!("{} cannot be written", path.display()))?;
        }
        if let Some(path) = &self.settings.chart {
            svg::save(path, &chart::draw(&self.report))
                .with_context(|| format!("{} cannot be written", path.display()))?;
        }
        ensure!(self.report.faults.is_empty(), "the run had faults: {}", self.report.faults.len());
        Ok(())
    }
}
