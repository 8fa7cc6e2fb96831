//! The prelude's tails and densities, with their first two derivatives, against the table that `reference.py` writes.
//!
//! `cargo test --test accuracy -- --nocapture` prints the largest errors. `REFERENCE=path` names a larger table.

use gradlift::jit::{Hessian, Options};

/// The value, the gradient, and the lower triangle of the Hessian by rows, in the first `reals` arguments.
fn derivatives(f: &Hessian, x: &[f64], reals: usize) -> Vec<f64> {
    let (mut gradient, mut hessian) = (vec![0.0; x.len()], vec![0.0; x.len() * x.len()]);
    let value = f.call(x, &mut gradient, &mut hessian).unwrap_or_else(|error| panic!("{x:?}: {error}"));
    let triangle = (0..reals).flat_map(|row| &hessian[row * x.len()..][..=row]);
    [value].iter().chain(&gradient[..reals]).chain(triangle).copied().collect()
}

/// What each error is measured against. `docs/accuracy.md` explains the three measures.
fn scales(measure: &str, f: &Hessian, x: &[f64], exact: &[f64], reals: usize) -> Vec<f64> {
    // A result this small has passed through subnormal numbers.
    let mut scales: Vec<f64> = exact.iter().map(|exact| exact.abs().max(1e-280)).collect();
    let centre = derivatives(f, x, reals);
    for k in (0..reals).filter(|_| measure != "plain") {
        let step = 1e-7;
        let mut moved = x.to_vec();
        moved[k] *= 1.0 - step;
        let changes = derivatives(f, &moved, reals).into_iter().zip(&centre).map(|(moved, centre)| moved - centre);
        scales.iter_mut().zip(changes).for_each(|(scale, change)| *scale += change.abs() / step);
    }
    if measure == "density" {
        let units = x[..reals].iter().map(|x| 1.0 / x.abs());
        let pairs = units.clone().enumerate().flat_map(|(row, a)| units.clone().take(row + 1).map(move |b| a * b));
        scales
            .iter_mut()
            .zip([1.0].into_iter().chain(units.clone()).chain(pairs))
            .for_each(|(scale, unit)| *scale += unit * exact[0].abs().max(1.0));
    }
    scales
}

/// The largest error of each order, in units of 2⁻⁵², with the arguments that gave it.
fn largest_errors<'a>(measure: &str, source: &str, lines: impl Iterator<Item = &'a str>) -> [(f64, Vec<f64>); 3] {
    let f = Options::new().verify(true).hessian(source).unwrap();
    let arguments = source.split('|').nth(1).unwrap().split(',').count();
    let reals = arguments - source.matches("int(").count();
    let mut largest: [(f64, Vec<f64>); 3] = Default::default();
    for line in lines {
        let numbers: Vec<f64> = line.split(' ').map(|number| number.parse().unwrap()).collect();
        let (x, exact) = numbers.split_at(arguments);
        let (found, scales) = (derivatives(&f, x, reals), scales(measure, &f, x, exact, reals));
        assert_eq!(found.len(), exact.len());
        for k in (0..found.len()).filter(|&k| found[k] != exact[k]) {
            let error = (found[k] - exact[k]).abs() / scales[k] / f64::EPSILON;
            let error = if error.is_nan() || scales[k].is_infinite() { f64::INFINITY } else { error };
            let worst = &mut largest[usize::from(k > 0) + usize::from(k > reals)];
            if error > worst.0 {
                *worst = (error, [x, &[k as f64, found[k], exact[k]]].concat());
            }
        }
    }
    largest
}

#[test]
fn values_and_two_derivatives_are_accurate() {
    let path = std::env::var("REFERENCE").unwrap_or("tests/accuracy/reference.txt".into());
    let (table, mut faults) = (std::fs::read_to_string(path).unwrap(), Vec::new());
    for function in table.split("= ").skip(1) {
        let mut lines = function.lines();
        let (measure, source) = lines.next().unwrap().split_once(' ').unwrap();
        let errors = largest_errors(measure, source, lines);
        let name = source.rsplit("| ").next().unwrap().split('(').next().unwrap();
        println!("| `{name}` | {:.1} | {:.1} | {:.1} |", errors[0].0, errors[1].0, errors[2].0);
        let bounds = match measure {
            "plain" => [4.0, 16.0, 64.0],
            "conditioned" => [64.0; 3],
            _ => [4096.0; 3],
        };
        let wrong = errors.iter().zip(bounds).filter(|((error, _), bound)| error > bound);
        faults.extend(wrong.map(|((error, at), _)| format!("{source} is off by {error:.1} at {at:?}")));
    }
    assert!(table.contains("= ") && faults.is_empty(), "{}", faults.join("\n"));
}
