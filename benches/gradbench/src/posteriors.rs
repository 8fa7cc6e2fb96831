//! The log densities of models from posteriordb and their gradients, beside other tools.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use gradlift::drivers::{Density, Inputs, Model};
use gradlift::jit::Options;
use serde::Deserialize;
use serde_json::json;

use crate::compare::agreement::difference;
use crate::compare::contest::Entrant;
use crate::compare::process::Process;
use crate::width::random::Random;

struct Posterior {
    model: &'static str,
    data: &'static str,
    source: &'static str,
    /// Positive parameters to stay near, for a model whose cost depends on them. Otherwise coordinates are near 0.
    typical: &'static [f64],
    tolerance: f64,
}

macro_rules! posterior {
    ($model:literal, $data:literal) => {
        posterior!($model, $data, &[], 1e-8)
    };
    ($model:literal, $data:literal, $typical:expr, $tolerance:literal) => {
        Posterior {
            model: $model,
            data: $data,
            source: include_str!(concat!("../programs/posteriors/", $model, ".gl")),
            typical: $typical,
            tolerance: $tolerance,
        }
    };
}

const POSTERIORS: [Posterior; 20] = [
    posterior!("eight_schools_noncentered", "eight_schools"),
    posterior!("kidscore_interaction", "kidiq"),
    posterior!("diamonds", "diamonds"),
    posterior!("wells_dae_model", "wells_data"),
    posterior!("dugongs_model", "dugongs_data"),
    posterior!("seeds_model", "seeds_data"),
    posterior!("radon_hierarchical_intercept_noncentered", "radon_all"),
    posterior!("irt_2pl", "irt_2pl"),
    posterior!("bym2_offset_only", "traffic_accident_nyc"),
    posterior!("Mh_model", "Mh_data"),
    posterior!("low_dim_gauss_mix", "low_dim_gauss_mix"),
    posterior!("ldaK2", "three_men1"),
    posterior!("arK", "arK"),
    posterior!("arma11", "arma"),
    posterior!("garch11", "garch"),
    posterior!("hmm_example", "hmm_example"),
    posterior!("gp_regr", "gp_pois_regr"),
    posterior!("gp_pois_regr", "gp_pois_regr"),
    // Two solvers agree only as far as their tolerances go.
    posterior!("lotka_volterra", "hudson_lynx_hare", &[0.55, 0.028, 0.8, 0.024, 34.0, 5.9, 0.25, 0.25], 1e-2),
    posterior!("one_comp_mm_elim_abs", "one_comp_mm_elim_abs", &[0.76, 2.5, 1.0, 0.13], 1e-5),
];

/// A tool's line of output for a line that holds a point.
#[derive(Deserialize)]
struct Answer {
    value: f64,
    gradient: Vec<f64>,
    nanoseconds: f64,
}

#[derive(clap::Args)]
pub struct Posteriors {
    /// The folder of posteriordb's data, as unzipped JSON files.
    data: PathBuf,
    /// The models to run [default: all]
    models: Vec<String>,
    /// A tool to compare with. The name of a model and the path of its data are added to its command.
    #[arg(long = "peer", value_name = "NAME=COMMAND", value_parser = Entrant::parse)]
    peers: Vec<Entrant>,
    /// At how many points each model is timed and checked. A tool's time is the geometric mean over them.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    points: u32,
}

impl Posteriors {
    pub fn run(self) -> Result<()> {
        if let Some(name) = self.models.iter().find(|&name| POSTERIORS.iter().all(|known| known.model != name)) {
            bail!("there is no model `{name}`");
        }
        let names: String = self.peers.iter().map(|peer| format!(" {} |", peer.name)).collect();
        let is_compared = !names.is_empty();
        println!("| model | gradlift |{names}{}", if is_compared { " speedup |" } else { "" });
        println!("|{}", "---|".repeat(2 + self.peers.len() + usize::from(is_compared)));
        let mut speedups = Vec::new();
        for posterior in &POSTERIORS {
            if !self.models.is_empty() && !self.models.iter().any(|name| name == posterior.model) {
                continue;
            }
            let times = self.times(posterior).context(posterior.model)?;
            let speedup = times[1..].iter().copied().reduce(f64::min).map(|peer| peer / times[0]);
            let times: String = times.iter().map(|time| format!(" {:.2} µs |", time / 1e3)).collect();
            println!("| {} |{times}{}", posterior.model, speedup.map(|it| format!(" {it:.2}× |")).unwrap_or_default());
            speedups.extend(speedup);
        }
        if is_compared {
            println!("\nGeometric mean: {:.2}×", geometric_mean(&speedups));
        }
        Ok(())
    }

    /// Of gradlift and then each peer, in nanoseconds.
    fn times(&self, posterior: &Posterior) -> Result<Vec<f64>> {
        let path = self.data.join(format!("{}.json", posterior.data));
        let mut inputs = Inputs::new();
        inputs
            .json_object(std::fs::read_to_string(&path).with_context(|| format!("{} cannot be read", path.display()))?);
        let options = Options::new().file(posterior.model).threads(1);
        let mut density = Density::new(&Model::program(options, posterior.source), &inputs)?;
        let subject = [posterior.model.to_owned(), path.display().to_string()];
        let start = |peer: &Entrant| Process::spawn(&[&peer.command[..], &subject].concat());
        let mut processes = self.peers.iter().map(start).collect::<Result<Vec<_>>>()?;

        let (mut random, mut times) = (Random::new(), vec![Vec::new(); 1 + self.peers.len()]);
        // A tool may drop constants from the value, so only its changes from the first point are compared.
        let mut offsets = vec![None; self.peers.len()];
        for _ in 0..self.points {
            let near = |k| match posterior.typical.get(k) {
                Some(&typical) => f64::ln(typical) + random.uniform(-0.1, 0.1),
                None => random.uniform(-0.5, 0.5),
            };
            let point: Vec<_> = (0..density.dimension()).map(near).collect();
            let own = answer(&mut density, &point)?;
            times[0].push(own.nanoseconds);
            for (k, (peer, process)) in self.peers.iter().zip(&mut processes).enumerate() {
                process.send(&point)?;
                let other: Answer = process.receive()?.with_context(|| format!("{} gave no answer", peer.name))?;
                let value = other.value + *offsets[k].get_or_insert(own.value - other.value);
                let [a, b] = [(own.value, &own.gradient), (value, &other.gradient)]
                    .map(|(value, gradient)| json!({ "value": value, "gradient": gradient }));
                let place = difference(&a, &b, posterior.tolerance);
                ensure!(place.is_none(), "gradlift and {} disagree at {}", peer.name, place.unwrap_or_default());
                times[1 + k].push(other.nanoseconds);
            }
        }
        Ok(times.iter().map(|times| geometric_mean(times)).collect())
    }
}

/// The time is the least mean of a batch of calls, over 50 ms of batches that take 0.2 ms or more.
fn answer(density: &mut Density, point: &[f64]) -> Result<Answer> {
    let mut gradient = vec![0.0; point.len()];
    let value = density.call(point, &mut gradient)?;
    let (mut nanoseconds, mut total, mut calls) = (f64::INFINITY, Duration::ZERO, 1);
    while total < Duration::from_millis(50) {
        let start = Instant::now();
        (0..calls).try_for_each(|_| density.call(point, &mut gradient).map(drop))?;
        let batch = start.elapsed();
        total += batch;
        nanoseconds = nanoseconds.min(batch.as_secs_f64() * 1e9 / f64::from(calls));
        calls *= if batch < Duration::from_micros(200) { 2 } else { 1 };
    }
    Ok(Answer { value, gradient, nanoseconds })
}

fn geometric_mean(values: &[f64]) -> f64 {
    (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()
}

#[cfg(test)]
mod tests {
    use super::POSTERIORS;

    #[test]
    fn every_model_is_a_well_typed_program() {
        for posterior in &POSTERIORS {
            let options = gradlift::jit::Options::new().file(posterior.model).optimize(false);
            options.function(posterior.source).unwrap_or_else(|error| panic!("{error}"));
        }
    }
}
