//! Draws from a posterior, by chains of the No-U-Turn sampler on all cores.

mod chain;
pub(super) mod diagnostics;
mod draws;

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub use chain::{Chain, Transition};
use diagnostics::Summarizer;
pub use diagnostics::Summary;
use serde::{Serialize, Serializer};

use super::report::{self, Keyed, significant};
use super::{Density, Inputs, Model, Monitor, Variable, input, plot};
use crate::error::{Diagnostic, Error, ErrorKind};

#[derive(Clone, Debug)]
pub struct SampleSettings {
    pub chains: usize,
    /// Of each chain, after its warm-up.
    pub draws: usize,
    pub warmup: usize,
    /// The same seed gives the same draws, on any number of threads.
    pub seed: u64,
    /// A higher rate takes smaller steps, and diverges less.
    pub target_accept: f64,
    /// A trajectory doubles at most this often.
    pub max_depth: u64,
    pub metric: Metric,
}

/// What the warm-up learns of the posterior's shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Metric {
    /// Low-rank for up to 64 coordinates and a warm-up of at least 300, where it is cheap and has draws enough to learn
    /// from. Otherwise diagonal.
    Auto,
    /// The scale of each coordinate.
    Diagonal,
    /// Those, and the strongest correlations.
    LowRank,
}

impl Default for SampleSettings {
    fn default() -> Self {
        Self { chains: 4, draws: 1000, warmup: 1000, seed: 1, target_accept: 0.8, max_depth: 10, metric: Metric::Auto }
    }
}

/// What [`sample`] drew. It displays as a table, and serializes as the command's JSON.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Posterior {
    pub names: Vec<String>,
    pub variables: Vec<Variable>,
    /// For each name.
    pub summaries: Vec<Summary>,
    /// After an interruption these are the ones that have draws, and they may differ in length.
    pub chains: Vec<Chain>,
    pub divergences: usize,
    pub seed: u64,
    pub interrupted: bool,
    pub warnings: Vec<String>,
}

/// Samples the density whose logarithm the entry gives, within the sets that its attributes name.
pub fn sample(
    model: &Model,
    inputs: &Inputs,
    settings: &SampleSettings,
    monitor: &Monitor,
) -> Result<Posterior, Error> {
    let first = Density::new(model, inputs)?;
    let shared = first.shared.clone();
    settings.check(shared.space.names.len(), model.options.limits.memory_bytes)?;
    monitor
        .expect((settings.warmup as u64).saturating_add(settings.draws as u64).saturating_mul(settings.chains as u64));

    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(model.options.threads);
    let spare = std::sync::Mutex::new(vec![first]);
    let run = |index| {
        let taken = spare.lock().ok().and_then(|mut spare| spare.pop());
        let mut density = taken.map_or_else(|| Density::sharing(&shared), Ok)?;
        monitor.watch(&density.context);
        // Any failure ends the whole run.
        let chain = chain::run(&mut density, index, settings, monitor).inspect_err(|_| monitor.stop());
        if let Ok(mut spare) = spare.lock() {
            spare.push(density);
        }
        chain
    };
    let mut chains = in_parallel(settings.chains, threads, run).into_iter().collect::<Result<Vec<_>, _>>()?;
    let interrupted = chains.iter().any(|chain| chain.stats.len() < settings.draws);
    chains.retain(|chain| !chain.stats.is_empty());
    if chains.is_empty() {
        return Err(Diagnostic::new(
            ErrorKind::Cancelled,
            "it was interrupted during the warm-up, so there are no draws",
        )
        .into());
    }

    let mut posterior = Posterior {
        names: shared.space.names.clone(),
        variables: shared.space.variables.clone(),
        summaries: Vec::new(),
        divergences: chains.iter().flat_map(|chain| &chain.stats).filter(|stats| stats.diverging).count(),
        chains,
        seed: settings.seed,
        interrupted,
        warnings: shared.arguments.remarks.clone(),
    };
    let summarizer = Summarizer::new(&Vec::from_iter(posterior.chains.iter().map(|chain| chain.stats.len())));
    posterior.summaries =
        in_parallel(posterior.names.len(), threads, |real| summarizer.summarize(&posterior.traces(real)));
    posterior.warnings.extend(posterior.doubts(settings));
    Ok(posterior)
}

/// The result of `work` for each index, in order. The calling thread works too.
fn in_parallel<T: Send>(count: usize, threads: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let next = AtomicUsize::new(0);
    let indices = || std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&index| index < count);
    let share = || Vec::from_iter(indices().map(|index| (index, work(index))));
    let mut results = std::thread::scope(|scope| {
        let helpers =
            (1..threads.min(count)).filter_map(|_| std::thread::Builder::new().spawn_scoped(scope, share).ok());
        let (helpers, mut results) = (Vec::from_iter(helpers), share());
        helpers
            .into_iter()
            .for_each(|it| results.extend(it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))));
        results
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

impl SampleSettings {
    fn check(&self, reals: usize, memory_bytes: usize) -> Result<(), Diagnostic> {
        let bytes =
            (reals * size_of::<f64>() + size_of::<Transition>()).saturating_mul(self.draws).saturating_mul(self.chains);
        if self.chains == 0 || self.draws == 0 || self.warmup == 0 {
            Err(input("`chains`, `draws` and `warmup` must each be at least 1"))
        } else if !(self.target_accept > 0.0 && self.target_accept < 1.0) {
            Err(input("the target acceptance rate must lie between 0 and 1"))
        } else if !(1..=30).contains(&self.max_depth) {
            Err(input("the greatest depth must be from 1 to 30"))
        } else if bytes > memory_bytes {
            let message = format!("the draws would take {bytes} bytes, and the limit on memory is {memory_bytes}");
            Err(Diagnostic::new(ErrorKind::Limit, message))
        } else {
            Ok(())
        }
    }
}

impl Posterior {
    /// For each chain, the draws of the real at this place in `names`.
    pub fn traces(&self, real: usize) -> Vec<Vec<f64>> {
        self.chains
            .iter()
            .map(|chain| chain.draws[real..].iter().step_by(self.names.len()).copied().collect())
            .collect()
    }

    /// An SVG picture of each chain's density and trace, for the first reals of each parameter.
    pub fn plot(&self) -> Result<String, Error> {
        plot::draw_posterior(self)
    }

    fn draws(&self) -> usize {
        self.chains.iter().map(|chain| chain.stats.len()).sum()
    }

    fn doubts(&self, settings: &SampleSettings) -> Vec<String> {
        let named = |keep: &dyn Fn(&Summary) -> bool| {
            report::listed(self.names.iter().zip(&self.summaries).filter(|(_, it)| keep(it)).map(|(name, _)| name))
        };
        let stats = self.chains.iter().flat_map(|chain| &chain.stats);
        let (deep, draws) = (stats.filter(|stats| stats.tree_depth >= settings.max_depth).count(), self.draws());
        let rejection = self.chains.iter().find_map(|chain| chain.rejection.as_ref());
        let is_stuck = |chain: &Chain| {
            chain.stats.len() > 9 && chain.stats.iter().all(|it| it.lp == chain.stats[0].lp && it.diverging)
        };
        let least_size = (100 * self.chains.len()) as f64;
        let doubts = [
            self.interrupted
                .then(|| format!("it was interrupted after {draws} of {} draws", settings.chains * settings.draws)),
            (self.divergences > 0).then(|| {
                let advice = "Raise the target acceptance rate, or reparameterise";
                format!("{} of {draws} transitions diverged, so the draws may be biased. {advice}", self.divergences)
            }),
            rejection.map(|error| {
                format!(
                    "the program failed at some points, which count as divergences. The first:\n{}",
                    error.render("note")
                )
            }),
            self.chains.iter().position(is_stuck).map(|index| format!("chain {} never moved", index + 1)),
            named(&|it| it.rhat > 1.01).map(|names| {
                format!("the chains disagree, with R-hat above 1.01, on {names}. Take more draws, or reparameterise")
            }),
            named(&|it| it.ess.min(it.ess_tail) < least_size)
                .map(|names| format!("there are fewer than 100 effective draws for each chain of {names}. Take more")),
            (deep * 100 > draws).then(|| {
                format!("{deep} of {draws} trajectories were cut at the greatest depth. Raise that, or reparameterise")
            }),
        ];
        doubts.into_iter().flatten().collect()
    }
}

impl fmt::Display for Posterior {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let header =
            ["parameter", "mean", "sd", "5%", "50%", "95%", "R-hat", "ESS", "tail ESS"].map(String::from).to_vec();
        let row = |(name, it): (&String, &Summary)| {
            // Enough digits to show the spread.
            let digits = |value: f64| ((value / it.sd).abs().log10().clamp(1.0, 9.0) as usize + 3).max(4);
            let places = [it.mean, it.sd, it.q5, it.q50, it.q95]
                .map(|value| significant(value, if it.sd > 0.0 { digits(value) } else { 4 }));
            let diagnostic =
                |value: f64, places: usize| if value.is_nan() { "-".into() } else { format!("{value:.places$}") };
            [name.clone()]
                .into_iter()
                .chain(places)
                .chain([diagnostic(it.rhat, 3), diagnostic(it.ess, 0), diagnostic(it.ess_tail, 0)])
                .collect()
        };
        report::table(
            formatter,
            &Vec::from_iter([header].into_iter().chain(self.names.iter().zip(&self.summaries).map(row))),
        )?;
        write!(formatter, "\nchains {}, draws {}, divergences {}", self.chains.len(), self.draws(), self.divergences)
    }
}

impl Serialize for Posterior {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Object<'a, P> {
            parameters: P,
            divergences: usize,
            chains: usize,
            draws: usize,
            seed: u64,
            interrupted: bool,
            warnings: &'a [String],
        }
        let parameters = Keyed(&self.names, |real: usize| self.summaries[real]);
        let Self { divergences, seed, interrupted, ref warnings, .. } = *self;
        Object { parameters, divergences, chains: self.chains.len(), draws: self.draws(), seed, interrupted, warnings }
            .serialize(serializer)
    }
}
