//! One chain of the No-U-Turn sampler, from `nuts-rs`.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use nuts_rs::rand::rngs::ChaCha8Rng;
use nuts_rs::rand::{Rng, RngExt, SeedableRng};
use nuts_rs::{
    Chain as _, CpuLogpFunc, CpuMath, CpuMathError, DiagNutsSettings, HasDims, LogpError, LowRankNutsSettings, Settings,
};

use super::{Metric, SampleSettings};
use crate::drivers::{Density, Monitor, input, rejects_point};
use crate::{Error, ErrorKind};

/// The draws of one chain, without its warm-up.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Chain {
    /// Draw after draw, each with a real for each of the posterior's names.
    pub draws: Vec<f64>,
    /// How each draw was reached.
    pub stats: Vec<Transition>,
    /// The first failure of the program that cut a trajectory short, after the warm-up.
    pub(super) rejection: Option<Error>,
}

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Transition {
    /// The log density of the unconstrained coordinates.
    pub lp: f64,
    pub acceptance_rate: f64,
    pub step_size: f64,
    pub tree_depth: u64,
    pub n_steps: u64,
    pub diverging: bool,
    pub energy: f64,
}

/// Runs chain `index` to its end, or until the monitor is stopped. Its draws depend only on that and the settings.
pub fn run(density: &mut Density, index: usize, settings: &SampleSettings, monitor: &Monitor) -> Result<Chain, Error> {
    let mut random = ChaCha8Rng::seed_from_u64(settings.seed);
    random.set_stream(index as u64);
    let start = match density.find_start(|| random.random_range(-2.0..2.0)) {
        Err(error) if error.kind() == ErrorKind::Cancelled => return Ok(Chain::default()),
        start => start?,
    };
    let (faults, mut chain) = (RefCell::default(), Chain::default());
    let shared = density.shared.clone();
    let in_place_of_zero = Cell::new(1.0);
    let math = CpuMath::new(Target { density, faults: &faults, in_place_of_zero: &in_place_of_zero });

    // The two kinds of chain have statistics of types that share no trait.
    macro_rules! run_with {
        ($defaults:expr) => {{
            let mut tuning = $defaults;
            (tuning.num_tune, tuning.num_draws, tuning.maxdepth) =
                (settings.warmup as u64, settings.draws as u64, settings.max_depth);
            tuning.adapt_options.step_size_settings.target_accept = settings.target_accept;
            tuning.new_chain(index as u64, math, &mut random).and_then(|mut sampler| {
                sampler.set_position(&start)?;
                in_place_of_zero.set(1e-100);
                for _ in (0..settings.warmup).take_while(|_| !monitor.is_stopped()) {
                    sampler.draw().map(|_| monitor.advance(1))?;
                }
                in_place_of_zero.set(0.0);
                faults.take();
                for _ in (0..settings.draws).take_while(|_| !monitor.is_stopped()) {
                    let (u, _, stats, progress) = sampler.expanded_draw()?;
                    chain.draws.extend(shared.space.reals(&u));
                    chain.stats.push(Transition {
                        lp: stats.point.logp,
                        acceptance_rate: stats.adapt.step_size.mean_tree_accept,
                        step_size: progress.step_size,
                        tree_depth: stats.depth,
                        n_steps: progress.num_steps,
                        diverging: progress.diverging,
                        energy: stats.point.energy,
                    });
                    monitor.advance(1);
                }
                Ok(())
            })
        }};
    }
    let is_low_rank = match settings.metric {
        Metric::Auto => start.len() <= 64 && settings.warmup >= 300,
        metric => metric == Metric::LowRank,
    };
    let outcome = match is_low_rank {
        true => run_with!(LowRankNutsSettings::default()),
        false => run_with!(DiagNutsSettings::default()),
    };
    let Faults { rejection, fatal } = faults.take();
    match (outcome, fatal) {
        (_, Some(error)) if error.kind() != ErrorKind::Cancelled => Err(error),
        (Err(error), None) => Err(input(format!("chain {} failed: {error}", index + 1)).into()),
        _ => Ok(Chain { rejection, ..chain }),
    }
}

struct Target<'t, 'a> {
    density: &'t mut Density<'a>,
    faults: &'t RefCell<Faults>,
    /// The sampler refuses a slope of zero, as on a plateau, wherever its warm-up seeks a step size anew. From the slopes
    /// at the start it also takes its first scales.
    in_place_of_zero: &'t Cell<f64>,
}

#[derive(Default)]
struct Faults {
    rejection: Option<Error>,
    fatal: Option<Error>,
}

/// Tells the sampler of a failure, which itself is kept in [`Faults`].
#[derive(Debug)]
struct Failed {
    rejects_point: bool,
}

impl std::fmt::Display for Failed {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("the log density failed")
    }
}

impl std::error::Error for Failed {}

impl LogpError for Failed {
    fn is_recoverable(&self) -> bool {
        self.rejects_point
    }
}

impl HasDims for Target<'_, '_> {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        [("unconstrained_parameter".into(), self.dim() as u64), ("dim".into(), 0)].into()
    }
}

impl CpuLogpFunc for Target<'_, '_> {
    type LogpError = Failed;
    type FlowParameters = ();
    type ExpandedVector = Vec<f64>;

    fn dim(&self) -> usize {
        self.density.dimension()
    }

    fn logp(&mut self, u: &[f64], gradient: &mut [f64]) -> Result<f64, Failed> {
        let value = self.density.call(u, gradient);
        if self.in_place_of_zero.get() != 0.0 {
            gradient.iter_mut().filter(|slope| **slope == 0.0).for_each(|slope| *slope = self.in_place_of_zero.get());
        }
        value.map_err(|error| {
            let (faults, rejects_point) = (&mut *self.faults.borrow_mut(), rejects_point(&error));
            if rejects_point { &mut faults.rejection } else { &mut faults.fatal }.get_or_insert(error);
            Failed { rejects_point }
        })
    }

    fn expand_vector<R: Rng + ?Sized>(&mut self, _: &mut R, _: &[f64]) -> Result<Vec<f64>, CpuMathError> {
        Ok(Vec::new())
    }
}
