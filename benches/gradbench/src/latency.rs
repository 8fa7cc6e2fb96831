//! The time from source to the first gradient, in fresh processes that take turns.

use std::io;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::compare::agreement::difference;
use crate::compare::contest::Entrant;
use crate::compare::process::Process;
use crate::protocol::write_line;
use crate::width::random::Random;

const TOLERANCE: f64 = 1e-9;

struct Program {
    name: &'static str,
    source: &'static str,
    arguments: fn() -> Value,
}

const PROGRAMS: [Program; 3] = [
    Program {
        name: "rosenbrock",
        source: include_str!("../programs/latency/rosenbrock.gl"),
        arguments: || json!({ "x": -1.2, "y": 1.0 }),
    },
    Program {
        name: "pendulum",
        source: include_str!("../programs/latency/pendulum.gl"),
        arguments: || json!({ "gravity": 9.81, "damping": 0.1 }),
    },
    Program { name: "gmm", source: include_str!("../programs/evals/gmm.gl"), arguments: mixture },
];

/// Five components and 1,000 points in the plane.
fn mixture() -> Value {
    let mut random = Random::new();
    let mut rows = |height, width| (0..height).map(|_| random.vector(width)).collect::<Vec<_>>();
    json!({
        "alpha": rows(1, 5)[0], "mu": rows(5, 2), "q": rows(5, 2), "l": rows(5, 1), "x": rows(1000, 2),
        "m": 0, "gamma": 1.0,
    })
}

/// The one line that a process reads.
#[derive(Serialize, Deserialize)]
struct Question {
    program: String,
    arguments: Value,
}

/// The one line that it prints.
#[derive(Serialize, Deserialize)]
struct Answer {
    nanoseconds: u64,
    /// The value, and then the reals of the gradient, depth first.
    output: Value,
}

/// Answers one question. The time includes reading the arguments from JSON.
pub fn first_gradient() -> Result<()> {
    let Question { program, arguments } = serde_json::from_str(&io::stdin().lines().next().context("no input")??)?;
    let program = PROGRAMS.iter().find(|known| known.name == program).context("there is no such program")?;
    let arguments = arguments.to_string();

    let start = Instant::now();
    let mut context = gradlift::jit::grad(program.source)?.context();
    let x = context.bind_json_object(&arguments)?.point()?;
    let mut output = vec![0.0; 1 + x.len()];
    output[0] = context.call(&x, &mut output[1..])?;
    let nanoseconds = start.elapsed().as_nanos().try_into()?;
    write_line(&mut io::stdout(), &Answer { nanoseconds, output: output.into() })
}

#[derive(clap::Args)]
pub struct Latency {
    /// A tool to compare with, which answers as `first-gradient` does.
    #[arg(long = "peer", value_name = "NAME=COMMAND", value_parser = Entrant::parse)]
    peers: Vec<Entrant>,
    /// How many processes each tool has for each program. Its time is their median.
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
}

impl Latency {
    pub fn run(mut self) -> Result<()> {
        self.peers.insert(0, Entrant::own("gradlift", &["first-gradient"])?);
        let names: Vec<_> = self.peers.iter().map(|tool| tool.name.as_str()).collect();
        let is_compared = names.len() > 1;
        println!("| program | {} |{}", names.join(" | "), if is_compared { " speedup |" } else { "" });
        println!("|{}", "---|".repeat(1 + names.len() + usize::from(is_compared)));
        for program in &PROGRAMS {
            let medians = self.medians(program)?;
            let times: String = medians.iter().map(|time| format!(" {:.2} ms |", time.as_secs_f64() * 1e3)).collect();
            let speedup = medians[1..].iter().min().map(|peer| format!(" {:.1}× |", peer.div_duration_f64(medians[0])));
            println!("| {} |{times}{}", program.name, speedup.unwrap_or_default());
        }
        Ok(())
    }

    fn medians(&self, program: &Program) -> Result<Vec<Duration>> {
        let question = Question { program: program.name.into(), arguments: (program.arguments)() };
        let (mut times, mut first) = (vec![Vec::new(); self.peers.len()], None);
        for _ in 0..self.rounds {
            for (tool, times) in self.peers.iter().zip(&mut times) {
                let Answer { nanoseconds, output } =
                    ask(tool, &question).with_context(|| format!("{}: {}", program.name, tool.name))?;
                if let Some(place) = difference(&output, first.get_or_insert_with(|| output.clone()), TOLERANCE) {
                    bail!("{}: {} disagrees with gradlift at output{place}", program.name, tool.name);
                }
                times.push(Duration::from_nanos(nanoseconds));
            }
        }
        Ok(times.iter_mut().map(|times| *times.select_nth_unstable(self.rounds as usize / 2).1).collect())
    }
}

fn ask(tool: &Entrant, question: &Question) -> Result<Answer> {
    let mut process = Process::spawn(&tool.command)?;
    process.send(question)?;
    process.receive()?.context("it ended without an answer")
}
