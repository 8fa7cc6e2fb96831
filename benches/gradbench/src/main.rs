//! gradlift's benchmarks against other tools.

mod call;
mod compare;
mod evals;
mod latency;
mod posteriors;
mod protocol;
mod tool;
mod width;

use anyhow::Result;
use clap::Parser;

use crate::latency::Latency;
use crate::tool::{Gradlift, Module};
use crate::width::{ByHand, Program, Size, Width};

/// Runs gradlift on GradBench and on other programs, and compares it with other tools.
#[derive(Parser)]
enum Command {
    /// Answers GradBench's protocol on standard input and output.
    Tool {
        /// The most threads that one call may use.
        #[arg(long, default_value_t = 1)]
        threads: usize,
    },
    /// Times gradlift beside other tools on the workloads of some evals, and checks that all agree.
    Compare(compare::Compare),
    /// Times gradlift beside gradients written by hand in Rust, on programs of many kinds, and checks that all agree.
    Width(Width),
    /// Answers the protocol with the gradients that `width` compares with.
    ByHand,
    /// Times source to first gradient in fresh processes, beside other tools, and checks that all agree.
    Latency(Latency),
    /// Is one of gradlift's processes for `latency`.
    FirstGradient,
    /// Times the gradients of models from posteriordb beside other tools, and checks that all agree.
    Posteriors(posteriors::Posteriors),
    /// Prints the arguments of a program of `width`, for `gradlift --input`.
    Generate { program: String, size: Size },
    /// Prints the source of an eval or of a program of `width`, for the `gradlift` command.
    Source { module: String },
    /// Reads an eval's input on standard input, and prints it as arguments for `gradlift --input`.
    Arguments { module: String },
}

fn main() -> Result<()> {
    match Command::parse() {
        Command::Tool { threads } => protocol::serve(Gradlift::new(threads))?,
        Command::Compare(compare) => compare.run()?,
        Command::Width(width) => width.run()?,
        Command::Posteriors(posteriors) => posteriors.run()?,
        Command::ByHand => protocol::serve(ByHand)?,
        Command::Latency(latency) => latency.run()?,
        Command::FirstGradient => latency::first_gradient()?,
        Command::Generate { program, size } => println!("{}", Program::named(&program)?.input(size)),
        Command::Source { module } => print!("{}", Module::named(&module)?.source),
        Command::Arguments { module } => {
            let arguments = Module::named(&module)?.arguments;
            println!("{}", arguments(&serde_json::from_reader(std::io::stdin().lock())?)?);
        }
    }
    Ok(())
}
