//! GradBench's protocol: an eval sends one line of JSON, and a tool answers with one.

use std::io::{self, BufRead, Write};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Serialize, Deserialize)]
pub struct Message {
    pub id: u64,
    #[serde(flatten)]
    pub request: Request,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Request {
    Start,
    Define {
        module: String,
    },
    Evaluate(Workload),
    /// The eval's verdict on the last output.
    Analysis {
        valid: bool,
        error: Option<String>,
    },
    #[serde(other)]
    Other,
}

#[derive(Serialize, Deserialize)]
pub struct Workload {
    pub module: String,
    pub function: String,
    #[serde(default)]
    pub description: String,
    pub input: Value,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Response {
    pub id: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    pub success: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timings: Option<Vec<Timing>>,
}

#[derive(Serialize, Deserialize)]
pub struct Timing {
    pub name: String,
    pub nanoseconds: u64,
}

/// The name of a timing that covers one run of a function.
pub const EVALUATE: &str = "evaluate";

/// How often a function is to be run: until both minimums are met.
#[derive(Clone, Copy)]
pub struct Runs {
    pub count: usize,
    pub seconds: f64,
}

impl Runs {
    pub fn of(input: &Value) -> Self {
        Self {
            count: input["min_runs"].as_u64().map_or(1, |count| count.max(1) as usize),
            seconds: input["min_seconds"].as_f64().unwrap_or(0.0),
        }
    }

    /// Asks for these runs in `input`. False if it is not an object, and so cannot ask.
    pub fn ask(self, input: &mut Value) -> bool {
        let Some(members) = input.as_object_mut() else { return false };
        members.insert("min_runs".into(), self.count.into());
        members.insert("min_seconds".into(), self.seconds.into());
        true
    }

    pub fn time(self, mut run: impl FnMut() -> Result<()>) -> Result<Vec<Duration>> {
        let (mut times, mut total) = (Vec::new(), Duration::ZERO);
        while times.len() < self.count || total.as_secs_f64() < self.seconds {
            let start = Instant::now();
            run()?;
            let time = start.elapsed();
            times.push(time);
            total += time;
        }
        Ok(times)
    }
}

/// A function's output, and the time of each run.
pub struct Evaluation {
    pub output: Value,
    pub times: Vec<Duration>,
}

pub trait Tool {
    const NAME: &str;

    fn define(&mut self, module: &str) -> Result<()>;

    fn evaluate(&mut self, workload: &Workload) -> Result<Evaluation>;
}

/// Answers the messages on standard input until it ends.
pub fn serve<T: Tool>(mut tool: T) -> Result<()> {
    for line in io::stdin().lock().lines() {
        let Message { id, request } = serde_json::from_str(&line?).context("the message is not of the protocol")?;
        let done = Response { id, success: true, ..Response::default() };
        let response = match request {
            Request::Start => Ok(Response { tool: Some(T::NAME.into()), ..done }),
            Request::Define { module } => tool.define(&module).map(|()| done),
            Request::Evaluate(workload) => tool.evaluate(&workload).map(|Evaluation { output, times }| {
                let timing = |time: Duration| Timing { name: EVALUATE.into(), nanoseconds: time.as_nanos() as u64 };
                Response { output: Some(output), timings: Some(times.into_iter().map(timing).collect()), ..done }
            }),
            Request::Analysis { .. } | Request::Other => Ok(done),
        };
        let failure = |error: anyhow::Error| Response { id, error: Some(format!("{error:#}")), ..Response::default() };
        write_line(io::stdout().lock(), &response.unwrap_or_else(failure))?;
    }
    Ok(())
}

pub fn write_line(mut output: impl Write, value: &impl Serialize) -> Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    output.write_all(&line)?;
    Ok(output.flush()?)
}
