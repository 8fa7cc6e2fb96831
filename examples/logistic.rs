//! Logistic regression with `argmin`, by L-BFGS and by a trust-region Newton method, on data bound without a copy.

use argmin::core::Error;
use argmin::solver::linesearch::MoreThuenteLineSearch;
use argmin::solver::quasinewton::LBFGS;
use argmin::solver::trustregion::{Steihaug, TrustRegion};
use gradlift::jit::{self, solvers::Objective};

const SOURCE: &str = "
    fn loss(w: [real], data xs: [[real]], data ys: [real]) -> real {
        sum(zip_with(matvec(xs, w), ys, |z, y| softplus(z) - y * z)) / real(len(xs))
    }";

const TRUE_WEIGHTS: [f64; 4] = [0.5, -2.0, 1.0, 3.0];

fn main() -> Result<(), Error> {
    // Each label is its own probability, so the best weights are exactly the true ones.
    let xs: Vec<_> = (0..1000).map(f64::from).map(|i| vec![1.0, i.sin(), (2.3 * i).cos(), (0.7 * i).sin()]).collect();
    let score = |x: &Vec<f64>| x.iter().zip(TRUE_WEIGHTS).map(|(x, w)| x * w).sum::<f64>();
    let ys: Vec<_> = xs.iter().map(|x| 1.0 / (1.0 + (-score(x)).exp())).collect();

    let mut context = jit::grad(SOURCE)?.context();
    context.bind("xs", &xs)?.bind("ys", &ys)?;
    let lbfgs = Objective::from(context).minimize(LBFGS::new(MoreThuenteLineSearch::new(), 7), |run| {
        run.configure(|state| state.param(vec![0.0; 4]).max_iters(100))
    })?;
    report("L-BFGS", lbfgs.iter, lbfgs.best_param)?;

    let mut context = jit::hessian(SOURCE)?.context();
    context.bind("xs", &xs)?.bind("ys", &ys)?;
    let newton = Objective::from(context).minimize(TrustRegion::new(Steihaug::new()), |run| {
        run.configure(|state| state.param(vec![0.0; 4]).max_iters(9))
    })?;
    report("Newton", newton.iter, newton.best_param)
}

fn report(solver: &str, iterations: u64, weights: Option<Vec<f64>>) -> Result<(), Error> {
    let weights = weights.ok_or_else(|| Error::msg("the loss is NaN at the start"))?;
    println!("{solver}: {weights:.6?} after {iterations} iterations");
    assert!(weights.iter().zip(TRUE_WEIGHTS).all(|(found, wanted)| (found - wanted).abs() < 1e-5));
    Ok(())
}

#[test]
fn both_solvers_find_the_true_weights() {
    main().unwrap();
}
