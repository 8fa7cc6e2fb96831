//! What may be typed on the command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::error::ErrorKind;
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use gradlift::drivers::{self, FitSettings, MinimizeSettings, SampleSettings};
use gradlift::{Limits, jit};

const EXAMPLES: &str = "\
Examples:
  gradlift fit 'y = a * exp(-b * t) + c' --data decay.csv --plot fit.svg
  gradlift sample schools.gl --input schools.json --output draws.csv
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
    /// Fit a formula such as 'y = a * exp(-b * t)', or a program that gives residuals, by least squares
    Fit(FitCommand),
    /// Find a minimum of the entry
    Minimize(MinimizeCommand),
    /// Draw from the posterior whose log density the entry gives
    Sample(SampleCommand),
    /// Print the entry's result
    Run(Job),
    /// Print the entry's value and gradient
    Grad(Job),
    /// Print the slope of each real of the result by each real of the parameters
    Jacobian(MatrixCommand),
    /// Print the entry's value, gradient and second derivatives
    Hessian(MatrixCommand),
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

/// What `fit`, `minimize` and `sample` share. To them a `name=JSON` of a parameter that is not `data` is its start.
#[derive(Args)]
pub struct Drive {
    /// Print an object in place of the table
    #[arg(long)]
    pub json: bool,
    /// Keep a parameter at or above a bound; may be repeated
    #[arg(long, value_name = "NAME=BOUND", value_parser = named_number)]
    pub lower: Vec<(String, f64)>,
    /// Keep a parameter at or below a bound; may be repeated
    #[arg(long, value_name = "NAME=BOUND", value_parser = named_number)]
    pub upper: Vec<(String, f64)>,
    /// Hold a parameter at a value; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = named_number)]
    pub fix: Vec<(String, f64)>,
    #[command(flatten)]
    pub job: Job,
}

#[derive(Args)]
#[command(mut_arg("words", |it| it.value_name("FORMULA | FILE | name=START").help(FIT_WORDS)))]
pub struct FitCommand {
    /// The uncertainty of each row: a column, or a formula of columns
    #[arg(long, value_name = "COLUMN")]
    sigma: Option<String>,
    /// Take the uncertainties as they are, and do not scale the errors by the scatter
    #[arg(long, requires = "sigma")]
    absolute_sigma: bool,
    /// Draw the data, the curve with its band, and the residuals
    #[arg(long, value_name = "FILE.svg", value_parser = svg)]
    pub plot: Option<PathBuf>,
    /// Write the parameters as an object for --input
    #[arg(long, value_name = "FILE.json")]
    pub output: Option<PathBuf>,
    /// The most trial points of one attempt
    #[arg(long, value_name = "N", default_value_t = FitSettings::default().max_iterations)]
    max_iterations: u64,
    #[command(flatten)]
    pub drive: Drive,
}

const FIT_WORDS: &str = "A formula or the program's FILE (unless -e is given), then start values as name=JSON";

impl FitCommand {
    pub fn settings(&self) -> FitSettings {
        FitSettings {
            sigma: self.sigma.clone(),
            absolute_sigma: self.absolute_sigma,
            max_iterations: self.max_iterations,
        }
    }
}

#[derive(Args)]
pub struct MinimizeCommand {
    /// Write the parameters as an object for --input
    #[arg(long, value_name = "FILE.json")]
    pub output: Option<PathBuf>,
    /// The most steps
    #[arg(long, value_name = "N", default_value_t = MinimizeSettings::default().max_iterations)]
    max_iterations: u64,
    /// Chooses the start of each parameter that is given none
    #[arg(long, value_name = "N", default_value_t = MinimizeSettings::default().seed)]
    seed: u64,
    #[command(flatten)]
    pub drive: Drive,
}

impl MinimizeCommand {
    pub fn settings(&self) -> MinimizeSettings {
        MinimizeSettings { max_iterations: self.max_iterations, seed: self.seed }
    }
}

#[derive(Args)]
pub struct SampleCommand {
    /// Independent chains, which run on all cores
    #[arg(long, value_name = "N", default_value_t = SampleSettings::default().chains)]
    chains: usize,
    /// Draws that each chain keeps
    #[arg(long, value_name = "N", default_value_t = SampleSettings::default().draws)]
    draws: usize,
    /// Iterations in which each chain tunes itself first
    #[arg(long, value_name = "N", default_value_t = SampleSettings::default().warmup)]
    warmup: usize,
    /// One seed gives the same draws on any number of threads
    #[arg(long, value_name = "N", default_value_t = SampleSettings::default().seed)]
    seed: u64,
    /// A higher rate takes smaller steps, and diverges less
    #[arg(long, value_name = "RATE", default_value_t = SampleSettings::default().target_accept)]
    target_accept: f64,
    /// How often a trajectory may double
    #[arg(long, value_name = "N", default_value_t = SampleSettings::default().max_depth)]
    max_depth: u64,
    /// What the warm-up learns of the posterior's shape
    #[arg(long, value_enum, default_value_t = Metric::Auto)]
    metric: Metric,
    /// Write the draws in CmdStan's columns; with {chain} in the name, a file for each chain
    #[arg(long, value_name = "FILE.csv")]
    pub output: Option<PathBuf>,
    /// Draw each chain's densities and traces
    #[arg(long, value_name = "FILE.svg", value_parser = svg)]
    pub plot: Option<PathBuf>,
    #[command(flatten)]
    pub drive: Drive,
}

#[derive(Clone, Copy, ValueEnum)]
enum Metric {
    /// Low-rank for up to 64 coordinates and a warm-up of at least 300, and otherwise diagonal
    Auto,
    /// The scale of each coordinate
    Diagonal,
    /// Those, and the strongest correlations
    LowRank,
}

impl SampleCommand {
    pub fn settings(&self) -> SampleSettings {
        let Self { chains, draws, warmup, seed, target_accept, max_depth, .. } = *self;
        let metric = match self.metric {
            Metric::Auto => drivers::Metric::Auto,
            Metric::Diagonal => drivers::Metric::Diagonal,
            Metric::LowRank => drivers::Metric::LowRank,
        };
        SampleSettings { chains, draws, warmup, seed, target_accept, max_depth, metric }
    }
}

#[derive(Args)]
pub struct MatrixCommand {
    /// Print a table for people
    #[arg(long)]
    pub table: bool,
    /// Print an object, as is the default
    #[arg(long, conflicts_with = "table")]
    json: bool,
    #[command(flatten)]
    pub job: Job,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum DecimalMark {
    Point,
    Comma,
}

impl From<DecimalMark> for drivers::DecimalMark {
    fn from(mark: DecimalMark) -> Self {
        match mark {
            DecimalMark::Point => Self::Point,
            DecimalMark::Comma => Self::Comma,
        }
    }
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
    /// A JSON object of arguments, or - for standard input; name=JSON overrides it; may be repeated
    #[arg(long, value_name = "ARGS.json")]
    pub input: Vec<PathBuf>,
    /// A table whose columns go to the data parameters of their names, or - for standard input; may be repeated
    #[arg(long, value_name = "TABLE.csv")]
    pub data: Vec<PathBuf>,
    /// The decimal mark of the tables, if a number such as 1,234 leaves it open
    #[arg(long, value_name = "MARK")]
    pub decimal: Option<DecimalMark>,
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

fn named_number(text: &str) -> Result<(String, f64), String> {
    let parts =
        text.rsplit_once('=').and_then(|(name, number)| Some((name.trim().into(), number.trim().parse().ok()?)));
    parts.ok_or("expected a name and a number, such as rate=0".into())
}

fn svg(text: &str) -> Result<PathBuf, String> {
    let is_other = PathBuf::from(text).extension().is_some_and(|extension| !extension.eq_ignore_ascii_case("svg"));
    if is_other { Err("a plot is SVG, so its name ends in .svg".into()) } else { Ok(text.into()) }
}

pub enum Source<'job> {
    File(PathBuf),
    Text(&'job str),
}

impl Job {
    pub fn source(&self) -> Source<'_> {
        self.source.as_deref().map_or_else(|| Source::File(self.words[0].clone().into()), Source::Text)
    }

    /// All that it reads.
    pub fn files(&self) -> Vec<PathBuf> {
        let source = if let Source::File(path) = self.source() { Some(path) } else { None };
        self.input.iter().chain(&self.data).cloned().chain(source).collect()
    }

    pub fn input_limit(&self) -> super::files::Limit {
        (self.limits.max_memory, "--max-memory")
    }

    /// Each `name=JSON` as its two sides. Any other word is wrong usage, and ends the process.
    pub fn arguments(&self) -> Vec<(&str, &str)> {
        let words = self.words.iter().skip(usize::from(self.source.is_none()));
        let refusal = |word: &OsString| {
            let message = format!("expected an argument as name=JSON, found '{}'", word.display());
            Usage::command().error(ErrorKind::InvalidValue, message)
        };
        words
            .map(|word| word.to_str().and_then(|word| word.split_once('=')).unwrap_or_else(|| refusal(word).exit()))
            .collect()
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
