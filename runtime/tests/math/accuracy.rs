//! Measures every function against the reference, and prints the table of docs/accuracy.md.

use gradlift_runtime::math::{Binary, Indexed, Level, MAX_SMALL_POWER, Unary};

use crate::function::Function;
use crate::{arguments, reference};

/// The error allowed, in ulp.
fn bound(function: Function) -> f64 {
    match function {
        Function::Unary(Unary::Round) => 0.0,
        _ => 2.0,
    }
}

/// The magnitude below which an error counts as absolute: a derivative of sinc is a difference of sines and cosines
/// near its zeros, so there it is only accurate beside the height of its waves.
fn floor(function: Function, x: f64) -> f64 {
    match function {
        Function::Indexed(Indexed::Sinc, n @ 1..) if x.abs() > 1.0 => 0.25 / (x.abs() + n as f64),
        _ => 0.0,
    }
}

/// The largest error at a level and its arguments, after checking that the wide form gives the same bits.
fn worst(function: Function, level: Level, xs: &[f64], ys: &[f64], exact: &[reference::Big]) -> (f64, f64, f64) {
    let (mut scalar, mut wide) = (vec![0.0; xs.len()], vec![0.0; xs.len()]);
    function.scalar(level, xs, ys, &mut scalar);
    function.wide(level, xs, ys, &mut wide);
    let errors = (0..xs.len()).map(|i| {
        assert_eq!(scalar[i].to_bits(), wide[i].to_bits(), "{function:?} at {level:?} of {:e}, {:e}", xs[i], ys[i]);
        (exact[i].ulps_from(scalar[i], floor(function, xs[i])), xs[i], ys[i])
    });
    errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap()
}

fn measure(functions: impl IntoIterator<Item = Function>) {
    let count = std::env::var("GRADLIFT_SAMPLES").map_or(600, |count| count.parse::<usize>().unwrap());
    let mut misses = Vec::new();
    for function in functions {
        let (xs, ys) = arguments::sample(function, count.next_multiple_of(8));
        let exact: Vec<_> = xs.iter().zip(&ys).map(|(&x, &y)| reference::value(function, x, y)).collect();
        let mut row = format!("| {} |", function.name());
        for level in Level::available() {
            let (error, x, y) = worst(function, level, &xs, &ys, &exact);
            row += &format!(" {error:.2} |");
            if error > bound(function) {
                misses.push(format!("{function:?} at {level:?} of {x:e}, {y:e} is off by {error:.3} ulp"));
            }
        }
        println!("{row}");
    }
    assert!(misses.is_empty(), "{}", misses.join("\n"));
}

#[test]
fn errors_are_counted_in_last_places() {
    for x in [1.0, -1.9, 1e300, 1e-310] {
        let exact = reference::Big::from(x);
        assert_eq!(exact.ulps_from(x, 0.0), 0.0);
        assert_eq!(exact.ulps_from(x.next_up().next_up().next_up(), 0.0), 3.0);
    }
}

#[test]
fn unary_functions() {
    measure(Unary::ALL.iter().copied().map(Function::Unary));
}

#[test]
fn binary_functions() {
    measure(Binary::ALL.iter().copied().map(Function::Binary));
}

#[test]
fn integer_powers() {
    let small = i64::from(MAX_SMALL_POWER);
    let exponents = [2, 3, small, small + 1, 64, 65, 1001, (1 << 53) + 1, i64::MAX];
    measure(exponents.into_iter().flat_map(|n| [n, -n]).map(|n| Function::Indexed(Indexed::PowInt, n)));
}

#[test]
fn polygamma() {
    measure([0, 1, 2, 3, 10, 200].map(|n| Function::Indexed(Indexed::Polygamma, n)));
}

#[test]
fn sinc() {
    measure([0, 1, 2, 3, 4, 11, 40].map(|n| Function::Indexed(Indexed::Sinc, n)));
}
