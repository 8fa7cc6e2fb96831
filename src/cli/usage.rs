//! What may be typed on the command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use gradlift::{Limits, jit};

const EXAMPLES: &str = "\
Examples:
  gradlift grad -e '|x, y| x * y + sin(x)' x=1 y=2
  gradlift run model.gl --entry predict --input arguments.json";

/// Compiles programs and their gradients to native code, and runs them.
#[derive(Parser)]
#[command(name = "gradlift", version, after_help = EXAMPLES)]
pub struct Usage {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Print the entry's result
    Run(Job),
    /// Print the entry's value and gradient
    Grad(Job),
    /// Report ties, kinks and the first NaN or infinity on this input; status 1 if there are any
    Check(Job),
    /// Time the compiler, the value and the gradient or Jacobian, in nanoseconds
    Bench(Job),
    /// Print a stage of compiling the entry's gradient, or the entry itself if it has none
    Emit {
        #[command(flatten)]
        job: Job,
        /// The stage to print
        #[arg(long)]
        stage: Stage,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Stage {
    /// After closures and generics are removed
    FirstOrder,
    /// After differentiation: primal and transposed blocks
    Adjoint,
    /// Which loops fill the vector lanes and go to threads, and why the others do not
    Loops,
    /// As given to the code generator
    Optimized,
    /// Cranelift IR
    Clif,
    /// Machine instructions
    Asm,
}

impl From<Stage> for jit::Stage {
    fn from(stage: Stage) -> Self {
        match stage {
            Stage::FirstOrder => Self::FirstOrder,
            Stage::Adjoint => Self::Adjoint,
            Stage::Loops => Self::Loops,
            Stage::Optimized => Self::Optimized,
            Stage::Clif => Self::Clif,
            Stage::Asm => Self::Asm,
        }
    }
}

#[derive(Args)]
pub struct Job {
    /// The program's FILE (unless -e is given), then arguments as name=JSON
    #[arg(value_name = "FILE | name=JSON", required_unless_present = "source")]
    words: Vec<OsString>,
    /// The program itself, in place of FILE
    #[arg(short = 'e', allow_hyphen_values = true)]
    source: Option<String>,
    /// The function to call [default: a trailing closure, else main, else the last function]
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,
    /// A JSON object of arguments, or - for standard input; name=JSON overrides it
    #[arg(long, value_name = "ARGS.json")]
    pub input: Option<PathBuf>,
    /// The most threads that a call may use [default: all cores]
    #[arg(long, value_name = "N")]
    threads: Option<std::num::NonZeroUsize>,
    #[command(flatten)]
    limits: LimitFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Limits")]
struct LimitFlags {
    /// Time for one call, and for compiling if over two seconds [default: none]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Heap for one call, such as 512M or 2GiB
    #[arg(long, value_name = "SIZE", value_parser = size, default_value_t = Limits::default().memory_bytes)]
    max_memory: usize,
    /// Stack for a recursive program
    #[arg(long, value_name = "SIZE", value_parser = size, default_value_t = Limits::default().stack_bytes)]
    max_stack: usize,
    /// Length of the source
    #[arg(long, value_name = "SIZE", value_parser = size, default_value_t = Limits::default().source_bytes)]
    max_source: usize,
    /// Levels of nesting in source, types and JSON
    #[arg(long, value_name = "N", default_value_t = Limits::default().nesting)]
    max_nesting: usize,
    /// Operations that the program may grow to while it is compiled
    #[arg(long, value_name = "N", default_value_t = Limits::default().operations)]
    max_operations: usize,
}

fn seconds(text: &str) -> Result<Duration, String> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a positive number of seconds, such as 2.5".into())
}

fn size(text: &str) -> Result<usize, String> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text);
    bytes.ok().and_then(|bytes| bytes.try_into().ok()).ok_or("expected a size, such as 512M or 2GiB".into())
}

pub enum Source<'job> {
    File(PathBuf),
    Text(&'job str),
}

impl Job {
    pub fn source(&self) -> Source<'_> {
        self.source.as_deref().map_or_else(|| Source::File(self.words[0].clone().into()), Source::Text)
    }

    /// Each `name=JSON` as its two sides.
    pub fn arguments(&self) -> Result<Vec<(&str, &str)>, clap::Error> {
        let words = self.words.iter().skip(usize::from(self.source.is_none()));
        let refusal = |word: &OsString| {
            let message = format!("expected an argument as name=JSON, found '{}'", word.display());
            Usage::command().error(ErrorKind::InvalidValue, message)
        };
        words.map(|word| word.to_str().and_then(|word| word.split_once('=')).ok_or_else(|| refusal(word))).collect()
    }

    pub fn limits(&self) -> Limits {
        let LimitFlags { timeout, max_memory, max_stack, max_source, max_nesting, max_operations } = self.limits;
        Limits {
            source_bytes: max_source,
            nesting: max_nesting,
            operations: max_operations,
            stack_bytes: max_stack,
            memory_bytes: max_memory,
            timeout,
        }
    }

    pub fn options(&self) -> jit::Options {
        let mut options = jit::Options::new().limits(self.limits());
        if let Source::File(path) = self.source() {
            options = options.file(path.display().to_string());
        }
        if let Some(entry) = &self.entry {
            options = options.entry(entry);
        }
        if let Some(threads) = self.threads {
            options = options.threads(threads.get());
        }
        options
    }
}
