//! Programs of many kinds, each timed beside a gradient written by hand.

mod by_hand;
mod host_cpu;
mod matrix;
pub mod random;

use std::hint::black_box;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use self::by_hand::PROGRAMS;
use self::random::Random;
use crate::call::{Call, Goal};
use crate::compare::contest::{Contest, Entrant, Settings};
use crate::compare::report::Kind;
use crate::protocol::{Evaluation, Runs, Tool, Workload};
use crate::tool::{Function, Module};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Size {
    Small,
    Large,
}

/// The arguments of a program, with the names and in the order of its parameters.
trait Problem: Serialize + DeserializeOwned {
    /// The name of each dimension, with its small and its large size.
    const DIMENSIONS: &[(&str, [usize; 2])];
    /// The program's entries, which all compute the same.
    const FORMS: &[Function];

    fn generate(sizes: &[usize], random: &mut Random) -> Self;

    /// The value, and the reals of the gradient, depth first. It and its loops must be `#[inline(always)]`, to be
    /// compiled for the host's CPU.
    fn gradient(&self) -> (f64, Vec<f64>);
}

const LOOPS: Function = Function { name: "loops", entry: "loops", goal: Goal::Gradient, evaluate };
const COMBINATORS: Function = Function { name: "combinators", entry: "combinators", ..LOOPS };

fn evaluate(mut call: Call, input: &Value) -> Result<Evaluation> {
    let times = call.time(Runs::of(input))?;
    Ok(Evaluation { output: output(call.value, &call.result), times })
}

fn output(value: f64, gradient: &[f64]) -> Value {
    json!({ "value": value, "gradient": gradient })
}

pub struct Program {
    module: Module,
    dimensions: &'static [(&'static str, [usize; 2])],
    generate: fn(&[usize]) -> Value,
    by_hand: fn(&Value) -> Result<Evaluation>,
}

impl Program {
    const fn new<P: Problem>(name: &'static str, source: &'static str) -> Self {
        let arguments = |input: &Value| Ok(serde_json::to_string(&P::deserialize(input)?)?);
        Self {
            module: Module { name, source, arguments, functions: P::FORMS },
            dimensions: P::DIMENSIONS,
            generate: |sizes| json!(P::generate(sizes, &mut Random::new())),
            by_hand: |input| {
                let (problem, mut result) = (P::deserialize(input)?, (0.0, Vec::new()));
                let times = Runs::of(input).time(|| {
                    result = black_box(host_cpu::gradient(black_box(&problem)));
                    Ok(())
                })?;
                Ok(Evaluation { output: output(result.0, &result.1), times })
            },
        }
    }

    pub fn named(name: &str) -> Result<&'static Self> {
        PROGRAMS.iter().find(|program| program.module.name == name).with_context(|| {
            let names: Vec<_> = modules().map(|module| module.name).collect();
            format!("there is no program `{name}`; there are {}", names.join(", "))
        })
    }

    /// The same on every run.
    pub fn input(&self, size: Size) -> Value {
        (self.generate)(&self.dimensions.iter().map(|(_, sizes)| sizes[size as usize]).collect::<Vec<_>>())
    }

    fn describe(&self, size: Size) -> String {
        let parts: Vec<_> =
            self.dimensions.iter().map(|(name, sizes)| format!("{name}={}", sizes[size as usize])).collect();
        parts.join(",")
    }
}

pub fn modules() -> impl Iterator<Item = &'static Module> {
    PROGRAMS.iter().map(|program| &program.module)
}

/// The gradients written in Rust, as a tool of the protocol.
pub struct ByHand;

impl Tool for ByHand {
    const NAME: &str = "Rust by hand";

    fn define(&mut self, module: &str) -> Result<()> {
        Program::named(module).map(|_| ())
    }

    fn evaluate(&mut self, workload: &Workload) -> Result<Evaluation> {
        (Program::named(&workload.module)?.by_hand)(&workload.input)
    }
}

#[derive(clap::Args)]
pub struct Width {
    /// The programs to run. By default, all.
    #[arg(value_name = "PROGRAM", value_parser = Program::named)]
    programs: Vec<&'static Program>,
    /// The sizes to run.
    #[arg(long = "size", value_name = "SIZE", default_values = ["small", "large"])]
    sizes: Vec<Size>,
    #[command(flatten)]
    settings: Settings,
}

impl Width {
    pub fn run(self) -> Result<()> {
        let Self { mut programs, sizes, mut settings } = self;
        if programs.is_empty() {
            programs.extend(PROGRAMS);
        }
        settings.peers.insert(0, Entrant::own(ByHand::NAME, &["by-hand"])?);
        let mut contest = Contest::new(settings, programs.len())?;
        for program in programs {
            let Module { name, functions, .. } = program.module;
            if contest.define(name) {
                for &size in &sizes {
                    for function in functions {
                        let (description, input) = (program.describe(size), program.input(size));
                        let workload =
                            Workload { module: name.into(), function: function.name.into(), description, input };
                        contest.run(workload, Kind::Derivative);
                    }
                }
            }
            contest.progress.inc(1);
        }
        contest.finish()
    }
}
