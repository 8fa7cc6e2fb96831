//! Fits a formula typed on the command line to a table, with `levenberg-marquardt`, and draws the data and the fit.
//!
//! ```text
//! cargo run --release --features levenberg-marquardt --example curve_fit -- \
//!     'y = a * exp(-k * x) + c' TABLE.csv PLOT.svg a=1 k=1 c=0
//! ```
//!
//! The table's header names two columns: the formula's left side and its variable. Given a folder of NIST's nonlinear
//! regression problems instead, it fits each from both starts and counts the digits that agree with the certified ones.

#[path = "nist/model.rs"]
mod model;
#[path = "nist/problem.rs"]
mod problem;

use std::error::Error;
use std::fs;

use gradlift::jit::{Jacobian, Options, solvers::LeastSquares};
use levenberg_marquardt::{LevenbergMarquardt, TerminationReason::NoImprovementPossible};
use model::Model;
use problem::Problem;

fn compile(model: &Model) -> Result<Jacobian, Box<dyn Error>> {
    Ok(Options::new().file("formula").entry("residuals").jacobian(&model.source()?)?)
}

/// The best parameters, and the sum of squares there.
fn fit(residuals: &Jacobian, model: &Model, start: &[f64]) -> Result<(Vec<f64>, f64), Box<dyn Error>> {
    let problem = LeastSquares::new(model.bind(residuals.context())?, start)?;
    // The sum of squares is flat at its minimum, so it settles long before the parameters do.
    let (fitted, report) = LevenbergMarquardt::new().with_ftol(0.0).with_patience(1000).minimize(problem);
    let settled = report.termination.was_successful() || matches!(report.termination, NoImprovementPossible(_));
    match fitted.take_error() {
        Some(error) => Err(error.into()),
        None if settled && report.objective_function.is_finite() => {
            Ok((fitted.x().to_vec(), 2.0 * report.objective_function))
        }
        None => Err(format!("no fit: {:?}", report.termination).into()),
    }
}

fn fit_table(equation: &str, table: &str, plot: &str, starts: &[String]) -> Result<Vec<f64>, Box<dyn Error>> {
    let table = fs::read_to_string(table).map_err(|error| format!("{table}: {error}"))?;
    let (mut model, mut start) = (Model { equation: equation.into(), ..Model::from_table(&table)? }, Vec::new());
    for word in starts {
        let (name, value) = word.split_once('=').ok_or(format!("expected name=START, found `{word}`"))?;
        model.parameters.push(name.into());
        start.push(value.parse()?);
    }
    let response = equation.split('=').next().unwrap_or_default().trim();
    model.columns.sort_by_key(|(name, _)| name == response);
    if model.columns.len() != 2 || model.columns[1].0 != response {
        return Err(format!("the table must have two columns: `{response}` and the formula's variable").into());
    }

    let residuals = compile(&model)?;
    let (best, sum_of_squares) = fit(&residuals, &model, &start)?;
    model.parameters.iter().zip(&best).for_each(|(name, value)| println!("{name} = {value}"));
    println!("sum of squares = {sum_of_squares:e}");

    // Where the response is 0, the residual is the fitted curve.
    let (mut curve, (low, high)) = (model.clone(), range(&model.columns[0].1));
    curve.columns[0].1 = (0..=200).map(|step| low + (high - low) * f64::from(step) / 200.0).collect();
    curve.columns[1].1 = vec![0.0; 201];
    let heights = curve.bind(residuals.context())?.evaluate(&best)?;
    fs::write(plot, draw(&model, &curve.columns[0].1, &heights))?;
    Ok(best)
}

fn range<'a>(values: impl IntoIterator<Item = &'a f64>) -> (f64, f64) {
    values.into_iter().fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), &x| (low.min(x), high.max(x)))
}

fn draw(model: &Model, curve_xs: &[f64], curve_ys: &[f64]) -> String {
    let [(x_name, xs), (y_name, ys)] = &model.columns[..] else { unreachable!("there are two columns") };
    let (x_range, y_range) = (range(xs), range(ys.iter().chain(curve_ys).filter(|y| y.is_finite())));
    let part = |value: f64, (low, high): (f64, f64)| if high > low { (value - low) / (high - low) } else { 0.5 };
    let place = |(&x, &y)| (90.0 + 520.0 * part(x, x_range), 350.0 - 300.0 * part(y, y_range));
    let dot = |(x, y): (f64, f64)| format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="3"/>"#);
    let dots: String = xs.iter().zip(ys).map(place).map(dot).collect();
    let curve = curve_xs.iter().zip(curve_ys).filter(|(_, y)| y.is_finite());
    let line: String = curve.map(place).map(|(x, y)| format!("{x:.1},{y:.1} ")).collect();
    let title = model.equation.replace('&', "&amp;").replace('<', "&lt;");
    let ((left, right), (bottom, top)) = (x_range, y_range);
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 400" font-family="sans-serif" font-size="13">
<rect width="640" height="400" fill="white"/><path d="M80 40V360H620" fill="none" stroke="gray"/>
<g text-anchor="middle"><text x="350" y="24">{title}</text><text x="350" y="380">{x_name}</text>
<text x="90" y="380">{left:.3e}</text><text x="610" y="380">{right:.3e}</text></g>
<g text-anchor="end"><text x="74" y="54">{top:.3e}</text><text x="74" y="204">{y_name}</text>
<text x="74" y="354">{bottom:.3e}</text></g>
<g fill="steelblue">{dots}</g>
<polyline points="{line}" fill="none" stroke="firebrick" stroke-width="2"/>
</svg>
"#
    )
}

/// For each start, the digits to which the worst parameter agrees with its certified value, which has 11.
fn certified_digits(problem: &Problem) -> Result<[f64; 2], Box<dyn Error>> {
    let Problem { name, model, points: [first, second, certified], sum_of_squares } = problem;
    let residuals = compile(model)?;
    let digits = |(found, wanted): (&f64, &f64)| (-((found - wanted) / wanted).abs().log10()).clamp(0.0, 11.0);
    let [(first, _), (second, reached)] = [first, second].map(|start| match fit(&residuals, model, start) {
        Ok((best, reached)) => (best.iter().zip(certified).map(digits).fold(11.0, f64::min), reached),
        Err(_) => (0.0, f64::NAN),
    });
    println!("{name:<9} {first:>7.1} {second:>7.1} {reached:>17.10e} {sum_of_squares:>17.10e}");
    Ok([first, second])
}

fn fit_folder(folder: &str) -> Result<(), Box<dyn Error>> {
    let problems = Problem::read_folder(folder.as_ref())?;
    println!("problem   start 1 start 2    sum of squares         certified");
    let digits = problems.iter().map(certified_digits).collect::<Result<Vec<_>, _>>()?;
    let [first, second] = [0, 1].map(|start| digits.iter().filter(|digits| digits[start] >= 6.0).count());
    println!("6 digits or more, of {}: {first} from the first start, {second} from the second", problems.len());
    if second == problems.len() { Ok(()) } else { Err("a fit from the second start fell short".into()) }
}

fn main() -> Result<(), Box<dyn Error>> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [folder] => fit_folder(folder),
        [equation, table, plot, starts @ ..] => fit_table(equation, table, plot, starts).map(drop),
        _ => Err("usage: curve_fit FORMULA TABLE.csv PLOT.svg name=START..., or curve_fit FOLDER".into()),
    }
}

#[test]
fn fits_and_draws_a_decay() {
    let path = |extension| format!("{}/decay{}.{extension}", std::env::temp_dir().display(), std::process::id());
    let row = |time: i32| format!("{},{time}\r\n", 5.0 * (-0.3 * f64::from(time)).exp() + 2.0);
    fs::write(path("csv"), format!("level,t\r\n{}", (0..12).map(row).collect::<String>())).unwrap();
    let starts = ["a=1", "k=1", "c=0"].map(String::from);
    let best = fit_table("level = a * exp(-k * t) + c", &path("csv"), &path("svg"), &starts).unwrap();
    let plot = fs::read_to_string(path("svg")).unwrap();
    ["csv", "svg"].into_iter().for_each(|extension| fs::remove_file(path(extension)).unwrap());

    assert!(best.iter().zip([5.0, 0.3, 2.0]).all(|(found, wanted)| (found - wanted).abs() < 1e-9), "{best:?}");
    assert_eq!(plot.matches("<circle").count(), 12);
    assert!(plot.contains(r#"points="90.0,50.0 "#) && plot.contains(r#" 610.0,350.0 ""#), "{plot}");
}

#[test]
fn reaches_certified_digits() {
    let digits = certified_digits(&Problem::parse(problem::SAMPLE).unwrap()).unwrap();
    assert!(digits.iter().all(|&digits| digits >= 8.0), "{digits:?}");
}
