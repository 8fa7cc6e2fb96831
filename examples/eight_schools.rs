//! Samples the posterior of Rubin's eight schools with `nuts-rs`, a chain to a thread, and checks its means.

use std::error::Error;

use gradlift::jit::{self, Grad, solvers::LogDensity};
use indicatif::ProgressBar;
use nuts_rs::rand::{SeedableRng, rngs::StdRng};
use nuts_rs::{Chain, CpuMath, DiagNutsSettings, Settings};

/// The effect of school j is `mean + spread * z[j]`.
const SOURCE: &str = r#"
    fn log_density(mean: real, log_spread: real, z: [real], data effects: [real], data errors: [real]) -> real {
        let spread = exp(log_spread);
        assert(is_finite(spread), "the spread overflows");
        let misfit = (effects - (mean + spread * z)) / errors;
        let priors = -(mean / 5)^2 / 2 - log1p((spread / 5)^2) + log_spread;
        priors - dot(z, z) / 2 - dot(misfit, misfit) / 2
    }"#;

const EFFECTS: [f64; 8] = [28.0, 8.0, -3.0, 7.0, -1.0, 1.0, 18.0, 12.0];
const ERRORS: [f64; 8] = [15.0, 10.0, 16.0, 11.0, 9.0, 11.0, 10.0, 18.0];
const CHAINS: u64 = 4;
const TUNING: u64 = 1000;
const DRAWS: u64 = 2500;

type Failure = Box<dyn Error + Send + Sync>;

/// One chain's averages of the mean and the spread.
fn sample(model: &Grad, number: u64, progress: &ProgressBar) -> Result<[f64; 2], Failure> {
    let mut context = model.context();
    context.bind("effects", EFFECTS)?.bind("errors", ERRORS)?;
    let settings = DiagNutsSettings { num_tune: TUNING, ..DiagNutsSettings::default() };
    let math = CpuMath::new(LogDensity::new(context, 10));
    let mut chain = settings.new_chain(number, math, &mut StdRng::seed_from_u64(number))?;
    chain.set_position(&[0.1; 10])?;

    let mut totals = [0.0; 2];
    for index in 0..TUNING + DRAWS {
        let (x, _) = chain.draw()?;
        if index >= TUNING {
            totals = [totals[0] + x[0], totals[1] + x[1].exp()];
        }
        progress.inc(1);
    }
    Ok(totals.map(|total| total / DRAWS as f64))
}

/// The same averages by quadrature. Given the spread, all else is normal and integrates in closed form.
fn exact_means() -> [f64; 2] {
    let (mut mass, mut totals) = (0.0, [0.0; 2]);
    for spread in (0..20_000).map(|step| (f64::from(step) + 0.5) / 100.0) {
        let precisions = ERRORS.map(|error| 1.0 / (error * error + spread * spread));
        let moment = |power| precisions.iter().zip(EFFECTS).map(|(p, effect)| p * effect.powi(power)).sum::<f64>();
        let precision = moment(0) + 1.0 / 25.0;
        let mean = moment(1) / precision;
        let evidence = (precisions.iter().product::<f64>() / precision * (mean * moment(1) - moment(2)).exp()).sqrt();
        let weight = evidence / (25.0 + spread * spread);
        (mass, totals) = (mass + weight, [totals[0] + weight * mean, totals[1] + weight * spread]);
    }
    totals.map(|total| total / mass)
}

fn main() -> Result<(), Failure> {
    let (model, progress) = (&jit::grad(SOURCE)?, &ProgressBar::new(CHAINS * (TUNING + DRAWS)));
    let chains = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..CHAINS).map(|number| scope.spawn(move || sample(model, number, progress))).collect();
        threads.into_iter().map(|thread| thread.join().expect("no chain panics")).collect::<Result<Vec<_>, _>>()
    })?;
    progress.finish_and_clear();

    for (index, (name, exact)) in ["mean", "spread"].into_iter().zip(exact_means()).enumerate() {
        let sampled = chains.iter().map(|chain| chain[index]).sum::<f64>() / CHAINS as f64;
        println!("{name:>6}: {sampled:.2} sampled, {exact:.2} exact");
        // About five standard errors.
        assert!((sampled - exact).abs() < 0.25);
    }
    Ok(())
}

#[test]
fn matches_the_exact_means() {
    main().unwrap();
}
