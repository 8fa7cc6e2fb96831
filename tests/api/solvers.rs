//! What the adapters promise beyond the examples that use them.

use std::time::Duration;

use argmin::core::{CostFunction, Gradient};
use argmin::solver::trustregion::{Steihaug, TrustRegion};
use argmin::solver::{linesearch::MoreThuenteLineSearch, neldermead::NelderMead, quasinewton::LBFGS};
use gradlift::jit;
use gradlift::jit::solvers::{LeastSquares, LogDensity, Objective};
use gradlift::{Error, ErrorKind, Limits};
use levenberg_marquardt::LevenbergMarquardt;
use nuts_rs::rand::{SeedableRng, rngs::StdRng};
use nuts_rs::{Chain, CpuMath, DiagNutsSettings, Settings};

use crate::refused;

#[test]
fn cost_and_gradient_at_one_point_are_computed_once() {
    let objective = Objective::from(jit::grad(r#"|x| { assert(x > 0, "positive"); x^2 }"#).unwrap().context());
    assert_eq!((objective.cost(&vec![3.0]).unwrap(), objective.gradient(&vec![3.0]).unwrap()), (9.0, vec![6.0]));
    assert_eq!(objective.evaluations(), 1);
    assert_eq!((objective.gradient(&vec![4.0]).unwrap(), objective.cost(&vec![4.0]).unwrap()), (vec![8.0], 16.0));
    assert_eq!(objective.evaluations(), 2);
    for _ in 0..2 {
        let error = objective.cost(&vec![-1.0]).unwrap_err();
        assert_eq!(error.downcast_ref::<Error>().unwrap().kind(), ErrorKind::Assert);
    }
}

/// Each has its minimum at 5, and fails on the way there from 1.
const FAILING: [(&str, ErrorKind); 4] = [
    ("|x| { assert(x < 2); (x - 5)^2 }", ErrorKind::Assert),
    ("|x| [(x - 5)^2][if x < 2 { 0 } else { 1 }]", ErrorKind::Runtime),
    ("|mut x| { while x >= 2 { x += 1; } (x - 5)^2 }", ErrorKind::Limit),
    ("|x, data unbound: real| (x - 5)^2 + unbound", ErrorKind::Input),
];

fn impatient() -> jit::Options {
    jit::Options::new().limits(Limits { timeout: Some(Duration::from_millis(200)), ..Limits::default() })
}

#[test]
fn a_failed_call_ends_any_argmin_solver_with_its_error() {
    for (source, kind) in FAILING {
        let objective = Objective::from(impatient().hessian(source).unwrap().context());
        let lbfgs = LBFGS::new(MoreThuenteLineSearch::new(), 7);
        let (newton, simplex) = (TrustRegion::new(Steihaug::new()), NelderMead::new(vec![vec![1.0], vec![3.0]]));
        for error in [
            objective.minimize(lbfgs, |run| run.configure(|state| state.param(vec![1.0]).max_iters(50))).unwrap_err(),
            objective.minimize(newton, |run| run.configure(|state| state.param(vec![1.0]).max_iters(50))).unwrap_err(),
            objective.minimize(simplex, |run| run.configure(|state| state.max_iters(50))).unwrap_err(),
        ] {
            assert_eq!(error.downcast_ref::<Error>().map(Error::kind), Some(kind), "{source}: {error}");
        }
    }
}

#[test]
fn an_objective_outlives_its_failures() {
    let objective = Objective::from(jit::grad("|x| { assert(x > 0); (x - 5)^2 }").unwrap().context());
    assert!(objective.cost(&vec![-1.0]).is_err());
    let solver = LBFGS::new(MoreThuenteLineSearch::new(), 7);
    let end = objective.minimize(solver, |run| run.configure(|state| state.param(vec![1.0]).max_iters(50))).unwrap();
    let best: f64 = objective.into_context().unflatten("x", &end.best_param.unwrap()).unwrap();
    assert!((best - 5.0).abs() < 1e-9, "{best}");
}

#[test]
fn least_squares_stays_at_the_last_point_that_it_accepted() {
    // Each step takes about 1 from `x`.
    let f = jit::jacobian("|x| { assert(x > 6.5); [exp(x) - 1] }").unwrap();
    let (stopped, report) = LevenbergMarquardt::new().minimize(LeastSquares::new(f.context(), &[10.0]).unwrap());
    refused(stopped.take_error().map_or(Ok(()), Err), ErrorKind::Assert, "x > 6.5");
    assert!((stopped.x()[0] - 7.0).abs() < 0.01, "{:?}", stopped.x());
    let residual = f.evaluate(stopped.x()).unwrap()[0];
    assert!((residual * residual / 2.0 / report.objective_function - 1.0).abs() < 1e-12);

    let (before, (again, _)) = (stopped.x().to_vec(), LevenbergMarquardt::new().minimize(stopped));
    assert_eq!((again.x(), again.take_error().is_some()), (&before[..], true));
}

#[test]
fn least_squares_keeps_the_error_that_stopped_it() {
    for (source, kind) in FAILING {
        let outcome = LeastSquares::new(impatient().jacobian(source).unwrap().context(), &[1.0]).and_then(|problem| {
            let (stopped, report) = LevenbergMarquardt::new().minimize(problem);
            assert_eq!((stopped.x(), report.termination.was_successful()), (&[1.0][..], false));
            stopped.take_error().map_or(Ok(()), Err)
        });
        assert_eq!(outcome.unwrap_err().kind(), kind, "{source}");
    }
}

#[test]
fn a_chain_survives_a_failed_assert_but_not_a_bad_index() {
    let mean = |source: &str| -> Result<f64, Box<dyn std::error::Error>> {
        let math = CpuMath::new(LogDensity::new(jit::grad(source).unwrap().context(), 1));
        let mut chain = DiagNutsSettings::default().new_chain(0, math, &mut StdRng::seed_from_u64(1))?;
        chain.set_position(&[1.0])?;
        (0..20_000).map(|_| Ok(chain.draw()?.0[0] / 20_000.0)).sum()
    };
    let half_normal = mean(r#"|x| { assert(x > 0, "positive"); -x^2 / 2 }"#).unwrap();
    assert!((half_normal - std::f64::consts::FRAC_2_PI.sqrt()).abs() < 0.06, "{half_normal}");
    assert!(mean("|x| [-x^2 / 2][if x > 0 { 0 } else { 1 }]").is_err());
    let unbound = mean("|x, data spread: real| -x^2 / spread").unwrap_err();
    assert!(format!("{unbound:?}").contains("argument `spread`: it is missing"), "{unbound:?}");
}
