//! Fits each of NIST's nonlinear regression problems from both its starts, and counts the digits that agree with the
//! certified values and standard errors.
//!
//! ```text
//! cargo run --release --example nist -- FOLDER
//! ```
//!
//! FOLDER holds `.dat` files of NIST's Statistical Reference Datasets. Each is read as a table just as it is.

mod problem;

use std::error::Error;

use gradlift::drivers::{self, FitSettings, Inputs, Model, Monitor};
use gradlift::jit::Options;
use problem::Problem;

/// Of the worst parameter and the worst error. The certified ones have 11.
fn digits(problem: &Problem, start: usize) -> Result<[f64; 2], gradlift::Error> {
    let mut inputs = Inputs::new();
    inputs.table(problem.table.clone());
    problem.parameters.iter().for_each(|parameter| _ = inputs.value(&parameter.name, parameter.starts[start]));
    let model = Model::formula(Options::new(), &problem.equation);
    let fit = drivers::fit(&model, &inputs, &FitSettings::default(), &Monitor::new())?;

    let agreement = |found: f64, wanted: f64| 0.0_f64.max(-(found / wanted - 1.0).abs().log10());
    let mut least = [11.0_f64; 2];
    for ((name, &value), &error) in fit.names.iter().zip(&fit.values).zip(&fit.errors) {
        let certified = problem.parameters.iter().find(|parameter| parameter.name == *name);
        let [values, errors] =
            certified.map_or([0.0; 2], |it| [agreement(value, it.value), agreement(error, it.error)]);
        least = [least[0].min(values), least[1].min(errors)];
    }
    Ok(least)
}

fn main() -> Result<(), Box<dyn Error>> {
    let folder = std::env::args_os().nth(1).ok_or("usage: nist FOLDER")?;
    let (problems, mut passed) = (Problem::read_folder(folder.as_ref())?, [0; 2]);
    println!("problem   start 1: values errors  start 2: values errors");
    for problem in &problems {
        let [first, second] = [digits(problem, 0)?, digits(problem, 1)?];
        println!("{:<9} {:>15.1} {:>6.1} {:>16.1} {:>6.1}", problem.name, first[0], first[1], second[0], second[1]);
        passed[0] += usize::from(first[0].min(second[0]) >= 6.0);
        passed[1] += usize::from(first[1].min(second[1]) >= 4.0);
    }
    println!(
        "of {}, {} reach 6 digits of the values and {} reach 4 of the errors",
        problems.len(),
        passed[0],
        passed[1]
    );
    if passed[0] == problems.len() { Ok(()) } else { Err("some values fall short".into()) }
}

#[test]
fn tells_the_certified_values_from_others() {
    let mut sample = Problem::parse(problem::SAMPLE).unwrap();
    assert!([0, 1].iter().flat_map(|&start| digits(&sample, start).unwrap()).all(|digits| digits > 9.0));
    sample.parameters[1].value *= 1.001;
    assert!(digits(&sample, 0).unwrap()[0] < 3.1);
}
