//! What the adapters promise beyond the examples that use them.

use argmin::core::{CostFunction, Gradient};
use gradlift::jit;
use gradlift::jit::solvers::{LeastSquares, LogDensity, Objective};
use gradlift::{Error, ErrorKind};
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

#[test]
fn least_squares_keeps_the_error_that_stopped_it() {
    let f = jit::jacobian(r#"|x| { assert(x < 2, "too far"); [x - 5] }"#).unwrap();
    let (stopped, report) = LevenbergMarquardt::new().minimize(LeastSquares::new(f.context(), &[1.0]).unwrap());
    assert!(!report.termination.was_successful());
    refused(stopped.take_error().map_or(Ok(()), Err), ErrorKind::Assert, "too far");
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
}
