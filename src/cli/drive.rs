//! The commands `fit`, `minimize` and `sample`.

use std::fmt::Display;
use std::io::Write;
use std::path::{Path, PathBuf};

use gradlift::drivers::{self, Model};
use serde::Serialize;

use super::files::{Output, print};
use super::usage::{Drive, FitCommand, MinimizeCommand, SampleCommand, Source};
use super::watch::watch;
use super::{Failure, options_with_modules, read_inputs, read_source, warn};

/// In the name of the output, it asks for a file for each chain.
const CHAIN: &str = "{chain}";

pub fn fit(command: &FitCommand) -> Result<(), Failure> {
    let FitCommand { drive, plot, output, .. } = command;
    let model = match drive.job.source() {
        Source::File(word)
            if !word.exists() && (word.to_string_lossy().contains('=') || word.extension().is_none()) =>
        {
            bounded(Model::formula(drive.job.options(), word.to_string_lossy()), drive)
        }
        _ => program(drive)?,
    };
    let (inputs, plot, output) = (read_inputs(&drive.job)?, open(plot, drive)?, open(output, drive)?);
    let fit = watch(|monitor| drivers::fit(&model, &inputs, &command.settings(), monitor))?;
    report(drive, &fit, &fit.warnings)?;
    output.iter().try_for_each(|output| output.write(|file| writeln!(file, "{}", fit.arguments())))?;
    draw(plot, || fit.plot())?;
    verdict(fit.converged, fit.interrupted)
}

pub fn minimize(command: &MinimizeCommand) -> Result<(), Failure> {
    let MinimizeCommand { drive, output, .. } = command;
    let (model, inputs, output) = (program(drive)?, read_inputs(&drive.job)?, open(output, drive)?);
    let minimum = watch(|monitor| drivers::minimize(&model, &inputs, &command.settings(), monitor))?;
    report(drive, &minimum, &minimum.warnings)?;
    output.iter().try_for_each(|output| output.write(|file| writeln!(file, "{}", minimum.arguments())))?;
    verdict(minimum.converged, minimum.interrupted)
}

pub fn sample(command: &SampleCommand) -> Result<(), Failure> {
    let SampleCommand { drive, plot, output, .. } = command;
    let (model, inputs, plot) = (program(drive)?, read_inputs(&drive.job)?, open(plot, drive)?);
    let pattern = output.as_deref().and_then(Path::to_str).filter(|name| name.contains(CHAIN));
    let of_chain = |pattern: &str, chain: usize| {
        Output::new(Path::new(&pattern.replace(CHAIN, &(chain + 1).to_string())), drive.job.files().iter())
    };
    let output = pattern.map_or_else(|| open(output, drive), |pattern| of_chain(pattern, 0).map(|_| None))?;
    let posterior = watch(|monitor| drivers::sample(&model, &inputs, &command.settings(), monitor))?;
    report(drive, &posterior, &posterior.warnings)?;
    output.iter().try_for_each(|output| output.write(|file| posterior.write_csv(file)))?;
    if let Some(pattern) = pattern {
        for chain in 0..posterior.chains.len() {
            of_chain(pattern, chain)?.write(|file| posterior.write_chain_csv(chain, file))?;
        }
    }
    draw(plot, || posterior.plot())?;
    verdict(true, posterior.interrupted)
}

fn program(drive: &Drive) -> Result<Model, Failure> {
    let source = read_source(&drive.job)?;
    Ok(bounded(Model::program(options_with_modules(&drive.job, &source), source), drive))
}

fn bounded(model: Model, Drive { lower, upper, fix, .. }: &Drive) -> Model {
    let model = lower.iter().chain(fix).fold(model, |model, (name, bound)| model.lower(name, *bound));
    upper.iter().chain(fix).fold(model, |model, (name, bound)| model.upper(name, *bound))
}

fn open(path: &Option<PathBuf>, drive: &Drive) -> Result<Option<Output>, Failure> {
    path.as_ref().map(|path| Output::new(path, drive.job.files().iter())).transpose()
}

fn report(drive: &Drive, result: &(impl Display + Serialize), warnings: &[String]) -> Result<(), Failure> {
    print(|output| if drive.json { Ok(serde_json::to_writer(output, result)?) } else { write!(output, "{result}") })?;
    warn(warnings);
    Ok(())
}

fn draw(output: Option<Output>, plot: impl FnOnce() -> Result<String, gradlift::Error>) -> Result<(), Failure> {
    let Some(output) = output else { return Ok(()) };
    let svg = plot()?;
    output.write(|file| file.write_all(svg.as_bytes()))
}

/// The warnings have said why it is not a success.
fn verdict(converged: bool, interrupted: bool) -> Result<(), Failure> {
    if converged && !interrupted { Ok(()) } else { Err(Failure { message: String::new(), interrupted }) }
}
