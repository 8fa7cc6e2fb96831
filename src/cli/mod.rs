//! Reads the files that a command names, does its work and prints the outcome.

mod bench;
mod usage;

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::Parser;
use gradlift::jit;
use usage::{Command, Job, Source, Usage};

/// Why the command ends with status 1.
struct Failure(String);

impl From<gradlift::Error> for Failure {
    fn from(error: gradlift::Error) -> Self {
        Self(error.to_string())
    }
}

pub fn main() -> ExitCode {
    match execute(&Usage::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(Failure(message)) => {
            // There is nowhere left to report a failure to report.
            let _ = writeln!(io::stderr(), "{message}");
            ExitCode::FAILURE
        }
    }
}

fn execute(command: &Command) -> Result<(), Failure> {
    let (Command::Run(job)
    | Command::Grad(job)
    | Command::Check(job)
    | Command::Bench(job)
    | Command::Emit { job, .. }) = command;
    let arguments = job.arguments().unwrap_or_else(|wrong_usage| wrong_usage.exit());
    let (source, options) = (read_source(job)?, job.options());
    match command {
        Command::Run(_) => {
            let result = bound(options.program(&source)?.context(), job, &arguments)?.run()?;
            print(|output| result.write_json(output))
        }
        Command::Grad(_) => {
            let result = bound(options.grad(&source)?.context(), job, &arguments)?.run()?;
            print(|output| result.write_json(output))
        }
        Command::Check(_) => {
            let findings = match options.grad(&source) {
                Ok(function) => {
                    let mut context = bound(function.context(), job, &arguments)?;
                    context.check(&context.point()?)?
                }
                // A result that is not one real has no gradient, but can be checked all the same.
                Err(_) => {
                    let mut context = bound(options.function(&source)?.context(), job, &arguments)?;
                    context.check(&context.point()?)?
                }
            };
            let report: Vec<_> = findings.iter().map(jit::Finding::to_string).collect();
            if report.is_empty() { Ok(()) } else { Err(Failure(report.join("\n\n"))) }
        }
        Command::Bench(_) => {
            let timings = bench::measure(&options, &source, |context| bound(context, job, &arguments))?;
            print(|output| Ok(serde_json::to_writer(output, &timings)?))
        }
        Command::Emit { stage, .. } => {
            let text = options.emit(&source, (*stage).into())?;
            print(|output| output.write_all(text.trim_end().as_bytes()))
        }
    }
}

fn read_source(job: &Job) -> Result<String, Failure> {
    match job.source() {
        Source::Text(text) => Ok(text.to_owned()),
        Source::File(path) => read(File::open(&path), &path, job.limits().source_bytes, "--max-source"),
    }
}

/// Binds the arguments of `--input`, then those on the command line.
fn bound<F>(
    mut context: jit::Context<'static, F>,
    job: &Job,
    arguments: &[(&str, &str)],
) -> Result<jit::Context<'static, F>, Failure> {
    if let Some(path) = &job.input {
        let (limit, flag) = (job.limits().memory_bytes, "--max-memory");
        context.bind_json_object(&match path == Path::new("-") {
            true => read(Ok(io::stdin()), Path::new("standard input"), limit, flag)?,
            false => read(File::open(path), path, limit, flag)?,
        })?;
    }
    for (name, json) in arguments {
        context.bind_json(name, json)?;
    }
    Ok(context)
}

/// Reads text of at most `limit` bytes, so that an endless stream is refused too.
fn read(stream: io::Result<impl Read>, name: &Path, limit: usize, flag: &str) -> Result<String, Failure> {
    let failure = |reason: String| Failure(format!("error: cannot read {}: {reason}", name.display()));
    let mut bytes = Vec::new();
    let length = stream.and_then(|stream| stream.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes));
    if length.map_err(|error| failure(error.to_string()))? > limit {
        return Err(failure(format!("it is longer than the limit of {limit} bytes, which {flag} sets")));
    }
    String::from_utf8(bytes).map_err(|_| failure("it is not UTF-8 text; save it as UTF-8".into()))
}

fn print(write: impl FnOnce(&mut BufWriter<io::StdoutLock>) -> io::Result<()>) -> Result<(), Failure> {
    let mut output = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut output).and_then(|()| writeln!(output)).and_then(|()| output.flush()) {
        // A reader that closes its pipe, as `head` does, has all that it wants.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure(format!("error: cannot write the result: {error}")))
        }
        _ => Ok(()),
    }
}
