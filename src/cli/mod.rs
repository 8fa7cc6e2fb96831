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
    let words = job.arguments().unwrap_or_else(|wrong_usage| wrong_usage.exit());
    let (source, mut arguments) = (read_source(job)?, Arguments { job, words, spare_keys: Vec::new() });
    perform(command, &job.options(), &source, &mut arguments).map_err(|failure| arguments.annotate(failure))
}

fn perform(command: &Command, options: &jit::Options, source: &str, arguments: &mut Arguments) -> Result<(), Failure> {
    match command {
        Command::Run(_) => {
            let result = arguments.bind(options.program(source)?.context())?.run()?;
            print(|output| result.write_json(output))
        }
        Command::Grad(_) => {
            let result = arguments.bind(options.grad(source)?.context())?.run()?;
            print(|output| result.write_json(output))
        }
        Command::Check(_) => {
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
            if report.is_empty() { Ok(()) } else { Err(Failure(report.join("\n\n"))) }
        }
        Command::Bench(job) => {
            let timings = bench::measure(options, source, arguments, job.limits().memory_bytes)?;
            print(|output| Ok(serde_json::to_writer(output, &timings)?))
        }
        Command::Emit { stage, .. } => {
            let text = options.emit(source, (*stage).into())?;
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

/// Those of `--input`, and those on the command line, which override them.
struct Arguments<'job> {
    job: &'job Job,
    words: Vec<(&'job str, &'job str)>,
    spare_keys: Vec<String>,
}

impl Arguments<'_> {
    fn bind<F>(&mut self, mut context: jit::Context<'static, F>) -> Result<jit::Context<'static, F>, Failure> {
        let (limit, flag) = (self.job.limits().memory_bytes, "--max-memory");
        let object = match &self.job.input {
            Some(path) if path == Path::new("-") => read(Ok(io::stdin()), Path::new("standard input"), limit, flag)?,
            Some(path) => read(File::open(path), path, limit, flag)?,
            None => "{}".to_owned(),
        };
        self.spare_keys = context.bind_json_object_with(&object, &self.words)?;
        Ok(context)
    }

    /// Names the keys that were passed over, since one of them may have been meant for a parameter.
    fn annotate(&self, Failure(mut message): Failure) -> Failure {
        let shown: Vec<_> = self.spare_keys.iter().take(12).map(|key| format!("{:?}", format!("{key:.60}"))).collect();
        if !shown.is_empty() {
            let more = if self.spare_keys.len() > shown.len() { ", ..." } else { "" };
            message += &format!("\nnote: no parameter takes the input's {}{more}", shown.join(", "));
        }
        Failure(message)
    }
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
