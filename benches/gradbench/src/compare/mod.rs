//! Stands between evals and tools, and times gradlift beside its peers on what the evals send.

pub mod agreement;
mod chart;
pub mod contest;
pub mod process;
pub mod report;

use anyhow::{Context, Result};

use self::contest::{Contest, Settings};
use self::process::{Process, words};
use self::report::Kind;
use crate::protocol::{Message, Request, Response};

#[derive(clap::Args)]
pub struct Compare {
    /// A command that sends workloads. Several run one after another, and share the tables.
    #[arg(long = "eval", value_name = "COMMAND", required = true)]
    evals: Vec<String>,
    /// Runs only the workloads named. A module that none names runs all of its own.
    #[arg(long = "workload", value_name = "MODULE:DESCRIPTION", value_parser = Choice::parse)]
    choices: Vec<Choice>,
    /// The functions that take no derivative, and are scored apart.
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = "primal,objective,cost")]
    primals: Vec<String>,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Clone)]
struct Choice {
    module: String,
    description: String,
    was_sent: bool,
}

impl Choice {
    fn parse(text: &str) -> Result<Self> {
        let (module, description) = text.split_once(':').context("write MODULE:DESCRIPTION")?;
        Ok(Self { module: module.into(), description: description.into(), was_sent: false })
    }
}

impl Compare {
    pub fn run(self) -> Result<()> {
        let Self { evals, mut choices, primals, settings } = self;
        let mut contest = Contest::new(settings, evals.len())?;
        for command in &evals {
            if let Err(error) = relay(command, &mut choices, &primals, &mut contest) {
                contest.fault(format!("`{command}`: {error:#}"));
            }
            contest.progress.inc(1);
        }
        for Choice { module, description, .. } in choices.iter().filter(|choice| !choice.was_sent) {
            contest.fault(format!("no eval sent the workload `{module}:{description}`"));
        }
        contest.finish()
    }
}

/// Answers an eval with gradlift's outputs, so that it validates them.
fn relay(command: &str, choices: &mut [Choice], primals: &[String], contest: &mut Contest) -> Result<()> {
    let mut eval = Process::spawn(&words(command)?)?;
    let mut last = String::new();
    while let Some(Message { id, request }) = eval.receive()? {
        let mut response = Response { id, success: true, ..Response::default() };
        match request {
            Request::Define { module } => response.success = contest.define(&module),
            Request::Evaluate(workload) => {
                last = format!("{} {} {}", workload.module, workload.function, workload.description);
                let kind = if primals.contains(&workload.function) { Kind::Primal } else { Kind::Derivative };
                if is_chosen(choices, &workload.module, &workload.description) {
                    response.output = contest.run(workload, kind);
                }
                response.success = response.output.is_some();
            }
            Request::Analysis { valid: false, error } => {
                contest.fault(format!("{last}: the eval rejects gradlift's output: {}", error.unwrap_or_default()));
            }
            Request::Start | Request::Analysis { .. } | Request::Other => {}
        }
        eval.send(&response)?;
    }
    Ok(())
}

fn is_chosen(choices: &mut [Choice], module: &str, description: &str) -> bool {
    let (mut is_limited, mut is_named) = (false, false);
    for choice in choices.iter_mut().filter(|choice| choice.module == module) {
        is_limited = true;
        if choice.description == description {
            (choice.was_sent, is_named) = (true, true);
        }
    }
    is_named || !is_limited
}
