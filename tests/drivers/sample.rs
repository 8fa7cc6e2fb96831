use gradlift::drivers::{self, Inputs, Metric, Model, Monitor, Posterior, SampleSettings};
use gradlift::jit::Options;

use super::{assert_refused, json, program};

fn brief() -> SampleSettings {
    SampleSettings { chains: 2, warmup: 300, draws: 1500, ..SampleSettings::default() }
}

fn sample(model: &Model, inputs: &Inputs, settings: &SampleSettings) -> Result<Posterior, gradlift::Error> {
    drivers::sample(model, inputs, settings, &Monitor::new())
}

/// Each mean is within 4.5 of its own standard errors, and each deviation within 15%.
#[track_caller]
fn assert_moments(posterior: &Posterior, wanted: &[(&str, f64, f64)]) {
    for &(name, mean, variance) in wanted {
        let found = posterior.summaries[posterior.names.iter().position(|it| it == name).unwrap()];
        let is_near = (found.mean - mean).abs() < 4.5 * (variance / found.ess).sqrt();
        assert!(is_near && (found.sd / variance.sqrt() - 1.0).abs() < 0.15 && found.ess > 200.0, "{name}: {found:?}");
    }
}

#[test]
fn the_change_of_variables_is_added_for_every_set() {
    let source = "fn density(
        #[lower(2)] above: real, #[upper(-1)] below: real, #[lower(1), upper(4)] between: real,
        #[ordered, lower(0), upper(1), len(3)] sorted: [real], #[simplex, len(2, 3)] shares: [[real]],
        #[cholesky_corr, len(3, 3)] l: [[real]],
    ) -> real { 3 * log(above - 2) - above + 3 * log(-1 - below) + below + 2 * log(shares[1][0]) + log(l[1][1]) }";
    let posterior = sample(&program(source), &Inputs::new(), &brief()).unwrap();
    // Gammas, a uniform, uniforms in order, Dirichlets, and a uniform correlation matrix.
    let wanted = [
        ("above", 6.0, 4.0),
        ("below", -5.0, 4.0),
        ("between", 2.5, 0.75),
        ("sorted[0]", 0.25, 0.0375),
        ("sorted[1]", 0.5, 0.05),
        ("shares[0][2]", 1.0 / 3.0, 1.0 / 18.0),
        ("shares[1][0]", 0.6, 0.04),
        ("l[1][0]", 0.0, 0.25),
        ("l[2][0]", 0.0, 0.25),
    ];
    assert_moments(&posterior, &wanted);
    assert_eq!(posterior.plot().unwrap().matches("sorted[").count(), 3);
}

#[test]
fn each_metric_samples_a_correlated_normal() {
    for metric in [Metric::Diagonal, Metric::LowRank] {
        let (model, at_mode) = (program("|x, y| -(x - 50)^2 / 200 - (y - x)^2 / 18"), json(r#"{"x": 50, "y": 50}"#));
        let posterior = sample(&model, &at_mode, &SampleSettings { metric, ..brief() }).unwrap();
        assert_moments(&posterior, &[("x", 50.0, 100.0), ("y", 50.0, 109.0)]);
    }
}

#[test]
fn a_chain_may_start_on_a_plateau() {
    let posterior = sample(&program("|x| -relu(abs(x) - 2)^2 / 2"), &Inputs::new(), &brief()).unwrap();
    // Uniform from -2 to 2, with half of a normal on each side.
    let root = std::f64::consts::TAU.sqrt();
    assert_moments(&posterior, &[("x", 0.0, (16.0 / 3.0 + 5.0 * root + 8.0) / (4.0 + root))]);
}

#[test]
fn a_seed_gives_the_same_draws_on_any_number_of_threads() {
    let draws = |threads, seed| {
        let model = Model::program(Options::new().threads(threads), "|#[len(2)] x: [real]| -dot(x, x)");
        let settings = SampleSettings { chains: 3, warmup: 30, draws: 20, seed, ..brief() };
        let mut csv = Vec::new();
        sample(&model, &Inputs::new(), &settings).unwrap().write_csv(&mut csv).unwrap();
        String::from_utf8(csv).unwrap()
    };
    let csv = draws(1, 5);
    assert!(csv == draws(3, 5) && csv != draws(1, 6));
    assert!(csv.lines().count() == 61 && csv.lines().next().unwrap().ends_with(",chain__,draw__,x.1,x.2"));
}

#[test]
fn trouble_is_reported() {
    let warnings = |source| {
        sample(&program(source), &Inputs::new(), &SampleSettings { chains: 8, warmup: 100, draws: 100, ..brief() })
            .unwrap()
            .warnings
            .concat()
    };
    assert!(warnings("|x| -50 * (x^2 - 2)^2").contains("chains disagree"));
    let rejected = warnings(r#"|x| { assert(x > 0, "x is positive"); -x }"#);
    assert!(rejected.contains("diverged") && rejected.contains("x is positive"), "{rejected}");

    let refused = |source, settings, words| assert_refused(sample(&program(source), &Inputs::new(), &settings), words);
    refused("|x| log(x - 9)", brief(), "NaN at each of 100 random starts");
    refused("|#[len(2)] x: [real]| x[2]", brief(), "out of bounds");
    refused("|x| -x^2", SampleSettings { chains: 0, ..brief() }, "at least 1");
    refused("|x| -x^2", SampleSettings { draws: usize::MAX, ..brief() }, "limit on memory");
}

#[test]
fn data_may_have_keys_that_resemble_parameters() {
    let model = program("fn f(#[lower(0)] sigma: real, data n: real) -> real { n * log(sigma) - sigma }");
    let posterior = sample(&model, &json(r#"{"Sigma": [[1]], "sigma0": 2, "n": 3}"#), &brief()).unwrap();
    assert_moments(&posterior, &[("sigma", 4.0, 4.0)]);
}

#[test]
fn a_stopped_run_keeps_its_draws() {
    let (monitor, settings) = (Monitor::new(), SampleSettings { chains: 1, warmup: 50, draws: 10_000_000, ..brief() });
    let posterior = std::thread::scope(|scope| {
        let run = scope.spawn(|| drivers::sample(&program("|x| -x^2"), &Inputs::new(), &settings, &monitor));
        while monitor.progress().done < 150 && !run.is_finished() {
            std::thread::yield_now();
        }
        monitor.stop();
        run.join().unwrap().unwrap()
    });
    assert!(posterior.interrupted && (100..10_000_000).contains(&posterior.chains[0].stats.len()));
}
