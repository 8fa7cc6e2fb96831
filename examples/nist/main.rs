//! Compiles the sum of squares of each NIST nonlinear regression problem from the formula in its file, and checks it
//! against the certified value at the certified parameters.
//!
//! ```text
//! cargo run --release --example nist -- FOLDER
//! ```
//!
//! FOLDER holds `.dat` files of NIST's Statistical Reference Datasets.

mod model;
mod problem;

use std::error::Error;
use std::time::Instant;

use gradlift::jit::Options;
use problem::Problem;

fn reproduces(problem: &Problem) -> Result<bool, Box<dyn Error>> {
    let Problem { name, model, points: [_, _, certified], sum_of_squares } = problem;
    let start = Instant::now();
    let f = Options::new().file(name).entry("sum_of_squares").grad(&model.source()?)?;
    let compiling = start.elapsed();
    let computed = model.bind(f.context())?.call(certified, &mut vec![0.0; certified.len()])?;

    // Parameters are certified to 11 digits, which leaves each residual uncertain by some 1e-10 of its response. That
    // matters only where the fit is exact to rounding.
    let floor: f64 = model.columns[0].1.iter().map(|response| (1e-10 * response).powi(2)).sum();
    let error = (computed - sum_of_squares).abs();
    let verdict = match error / sum_of_squares {
        relative if relative <= 1e-9 => Some(format!("relative error {relative:.1e}")),
        _ if error <= floor => Some(format!("within the {floor:.1e} that rounded parameters allow")),
        _ => None,
    };
    let remark = verdict.as_deref().unwrap_or("WRONG");
    println!("{name:<9} {computed:>17.10e} {sum_of_squares:>17.10e} {compiling:>10.1?}  {remark}");
    Ok(verdict.is_some())
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = std::env::args_os().nth(1).ok_or("usage: nist FOLDER")?;
    let problems = Problem::read_folder(folder.as_ref())?;
    println!("{:<9} {:>17} {:>17} {:>10}", "problem", "computed", "certified", "compiling");
    let mut passed = 0;
    for problem in &problems {
        passed += usize::from(reproduces(problem)?);
    }
    println!("{passed} of {} reproduce the certified sum of squares", problems.len());
    if passed == problems.len() { Ok(()) } else { Err("some sums of squares are wrong".into()) }
}

#[test]
fn tells_the_certified_sum_from_another() {
    let sample = Problem::parse(problem::SAMPLE).unwrap();
    assert!(reproduces(&sample).unwrap());
    assert!(!reproduces(&Problem { sum_of_squares: 0.060_000_001, ..sample }).unwrap());
}
