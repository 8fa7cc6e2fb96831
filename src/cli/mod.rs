//! Reads the files that a command names, does its work and prints the outcome.

mod bench;
mod drive;
mod files;
mod matrix;
mod usage;
mod watch;

use std::cell::OnceCell;
use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use files::print;
use gradlift::drivers::{Inputs, Model, Table};
use gradlift::{ErrorKind, jit};
use usage::{Command, Job, Source, Usage};

/// Why the command does not end with status 0.
struct Failure {
    message: String,
    interrupted: bool,
}

impl Failure {
    fn new(message: String) -> Self {
        Self { message, interrupted: false }
    }
}

impl From<gradlift::Error> for Failure {
    fn from(error: gradlift::Error) -> Self {
        Self { message: error.to_string(), interrupted: error.kind() == ErrorKind::Cancelled }
    }
}

pub fn main() -> ExitCode {
    let Err(Failure { message, interrupted }) = execute(&Usage::parse().command) else { return ExitCode::SUCCESS };
    if !message.is_empty() {
        // There is nowhere left to report a failure to report.
        let _ = writeln!(io::stderr(), "{message}");
    }
    // Shells give 128 plus the number of the signal.
    ExitCode::from(if interrupted { 130 } else { 1 })
}

fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| _ = writeln!(io::stderr(), "warning: {warning}"));
}

fn execute(command: &Command) -> Result<(), Failure> {
    match command {
        Command::Fit(command) => drive::fit(command),
        Command::Minimize(command) => drive::minimize(command),
        Command::Sample(command) => drive::sample(command),
        Command::Run(job) => call(job, |arguments| {
            let result = arguments.bind(arguments.options.program(arguments.source)?.context())?.run()?;
            print(|output| result.write_json(output))
        }),
        Command::Grad(job) => call(job, |arguments| {
            let result = arguments.bind(arguments.options.grad(arguments.source)?.context())?.run()?;
            print(|output| result.write_json(output))
        }),
        Command::Jacobian(matrix) => call(&matrix.job, |arguments| matrix::jacobian(arguments, matrix.table)),
        Command::Hessian(matrix) => call(&matrix.job, |arguments| matrix::hessian(arguments, matrix.table)),
        Command::Check(job) => call(job, check),
        Command::Bench(job) => call(job, |arguments| {
            let timings = bench::measure(&arguments.options, arguments.source, arguments, job.limits().memory_bytes)?;
            print(|output| Ok(serde_json::to_writer(output, &timings)?))
        }),
        Command::Emit { job, stage } => call(job, |arguments| {
            let text = arguments.options.emit(arguments.source, (*stage).into())?;
            print(|output| output.write_all(text.trim_end().as_bytes()))
        }),
    }
}

fn check(arguments: &Arguments) -> Result<(), Failure> {
    let (options, source) = (arguments.options.clone(), arguments.source);
    let findings = match options.grad(source) {
        Ok(function) => {
            let mut context = arguments.bind(function.context())?;
            context.check(&context.point()?)?
        }
        // A result that is not one real has no gradient, but can be checked all the same.
        Err(_) => {
            let mut context = arguments.bind(options.function(source)?.context())?;
            context.check(&context.point()?)?
        }
    };
    let report: Vec<_> = findings.iter().map(jit::Finding::to_string).collect();
    if report.is_empty() { Ok(()) } else { Err(Failure::new(report.join("\n\n"))) }
}

/// Does work that calls the entry at one point.
fn call(job: &Job, work: impl FnOnce(&Arguments) -> Result<(), Failure>) -> Result<(), Failure> {
    let (words, source) = (job.arguments(), read_source(job)?);
    let given = match (&job.input[..], &job.data[..]) {
        ([], []) => Given::Object("{}".into(), words),
        ([path], []) => Given::Object(files::read_text(path, job.input_limit())?, words),
        _ => Given::Files(read_inputs(job)?),
    };
    let options = options_with_modules(job, &source);
    let model = Model::program(options.clone(), &source);
    let arguments = Arguments { job, options, source: &source, model, given, spare_keys: OnceCell::new() };
    work(&arguments).map_err(|failure| arguments.annotate(failure))
}

fn read_source(job: &Job) -> Result<String, Failure> {
    match job.source() {
        Source::Text(text) => Ok(text.to_owned()),
        Source::File(path) => files::read_text(&path, (job.limits().source_bytes, "--max-source")),
    }
}

/// Modules are beside the source's file, or else in the current folder.
fn options_with_modules(job: &Job, source: &str) -> jit::Options {
    let file = if let Source::File(path) = job.source() { path } else { Default::default() };
    job.options().read_modules(file.parent().unwrap_or(&file), source)
}

fn read_inputs(job: &Job) -> Result<Inputs<'static>, Failure> {
    let mut inputs = Inputs::new();
    job.arguments().into_iter().for_each(|(name, json)| _ = inputs.json(name, json));
    for path in &job.input {
        inputs.json_object(files::read_text(path, job.input_limit())?);
    }
    for path in &job.data {
        let table = Table::new(files::name(path), &files::read(path, job.input_limit())?);
        inputs.table(job.decimal.into_iter().fold(table, |table, mark| table.decimal_mark(mark.into())));
    }
    Ok(inputs)
}

/// A program, and a value for each of its parameters.
struct Arguments<'job> {
    job: &'job Job,
    options: jit::Options,
    source: &'job str,
    model: Model,
    given: Given<'job>,
    /// Known once they have been bound.
    spare_keys: OnceCell<Vec<String>>,
}

enum Given<'job> {
    /// With the words that override it. One object needs no merging, so it is decoded in one pass.
    Object(String, Vec<(&'job str, &'job str)>),
    Files(Inputs<'static>),
}

impl Arguments<'_> {
    fn bind<'a, F>(&'a self, mut context: jit::Context<'a, F>) -> Result<jit::Context<'a, F>, Failure> {
        let (spare_keys, remarks) = match &self.given {
            Given::Object(object, words) => (context.bind_json_object_with(object, words)?, Vec::new()),
            Given::Files(inputs) => (Vec::new(), self.model.bind(inputs, &mut context)?),
        };
        if self.spare_keys.set(spare_keys).is_ok() {
            warn(&remarks);
        }
        Ok(context)
    }

    /// Names the keys that were passed over, since one of them may have been meant for a parameter.
    fn annotate(&self, mut failure: Failure) -> Failure {
        let spare_keys = self.spare_keys.get().map_or(&[][..], Vec::as_slice);
        let shown: Vec<_> = spare_keys.iter().take(12).map(|key| format!("{:?}", format!("{key:.60}"))).collect();
        if !shown.is_empty() {
            let more = if spare_keys.len() > shown.len() { ", ..." } else { "" };
            failure.message += &format!("\nnote: no parameter takes the input's {}{more}", shown.join(", "));
        }
        failure
    }
}
