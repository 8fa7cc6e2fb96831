use gradlift::drivers::{self, MinimizeSettings, Minimum, Monitor};

use super::{assert_close, assert_refused, json, program};

fn minimize(source: &str, object: &str) -> Result<Minimum, gradlift::Error> {
    drivers::minimize(&program(source), &json(object), &MinimizeSettings::default(), &Monitor::new())
}

#[track_caller]
fn reaches(source: &str, object: &str, wanted: &[f64]) -> Minimum {
    let minimum = minimize(source, object).unwrap();
    assert_close(&minimum.values, wanted, 1e-6);
    assert!(minimum.converged && minimum.warnings.is_empty(), "{minimum:?}");
    minimum
}

#[test]
fn scales_do_not_matter() {
    for factor in ["1", "1e-20", "1e20"] {
        reaches(&format!("|x, y| {factor} * ((1 - x)^2 + 100 * (y - x^2)^2)"), r#"{"x": -1.2, "y": 1}"#, &[1.0, 1.0]);
    }
    reaches("|x, y| (x / 1e7 - 3)^2 + (y * 100 - 2)^2 + 1000", "{}", &[3e7, 0.02]);
    let chain = "|#[len(60)] x: [real]| sum(build(59, |i| 100 * (x[i + 1] - x[i]^2)^2 + (1 - x[i])^2))";
    reaches(chain, &format!(r#"{{"x": {:?}}}"#, [0.5; 60]), &[1.0; 60]);
}

#[test]
fn an_optimum_on_the_edge_of_a_set_is_reached_exactly() {
    let corner = reaches("|#[upper(0.5)] x, y| (1 - x)^2 + 100 * (y - x^2)^2", "{}", &[0.5, 0.25]);
    assert!(corner.values[0] == 0.5 && corner.on_bound == [true, false]);
    reaches("|#[lower(0)] x| sqrt(x) + x", "{}", &[0.0]);
    let source = "fn f(#[len(n), lower(low), upper(n)] x: [real], n: int, data low: [real]) -> real {
        let d = x - [-5, 1.5, 9]; dot(d, d) }";
    reaches(source, r#"{"n": 3, "low": [-1, 0, 1]}"#, &[-1.0, 1.5, 3.0]);
    reaches("|#[simplex, len(3)] w: [real]| dot(w, w) - dot(w, [2, 1.5, 0])", "{}", &[0.625, 0.375, 0.0]);
    reaches("|#[ordered, len(3)] x: [real]| { let d = x - [1, 5, 3]; dot(d, d) }", "{}", &[1.0, 4.0, 4.0]);
    reaches("|#[cholesky_corr, len(2, 2)] l: [[real]]| (l[1][0] - 0.6)^2", "{}", &[1.0, 0.0, 0.6, 0.8]);
}

#[test]
fn it_steps_back_from_an_assert_and_from_nan() {
    for start in [r#"{"x": 300}"#, r#"{"x": 1e-9}"#, "{}"] {
        reaches("|x| { assert(x > 0); 100 * x - log(x) }", start, &[0.01]);
        reaches("|x| 100 * x - log(x)", start, &[0.01]);
    }
    assert_refused(minimize(r#"|x| { assert(x > 0, "x is positive"); x }"#, r#"{"x": -1}"#), "x is positive");
}

#[test]
fn a_start_on_a_ridge_is_left() {
    let minimum = minimize("|x, y| (x^2 - 1)^2 + y^2", r#"{"x": 0, "y": 3}"#).unwrap();
    assert!(minimum.converged && minimum.value < 1e-15, "{minimum:?}");
}

#[test]
fn it_says_when_it_has_no_minimum() {
    for (source, words) in [("|x| x", "without bound"), ("|x| { assert(x > -2); x }", "gradient is not zero")] {
        let minimum = minimize(source, "{}").unwrap();
        assert!(!minimum.converged && minimum.warnings[0].contains(words), "{minimum:?}");
    }
}

#[test]
fn reals_have_the_names_of_their_places() {
    let source = "struct Line { slope: real, offset: real }
        fn f(#[len(1)] lines: [Line], p: (int, real)) -> real { (lines[0].slope - 1)^2 + (lines[0].offset - 2)^2 + (p.1 - 3)^2 }";
    let minimum = reaches(source, r#"{"p": [7, 0]}"#, &[1.0, 2.0, 3.0]);
    assert_eq!(minimum.names, ["lines[0].slope", "lines[0].offset", "p[1]"]);
    assert_eq!(reaches(source, minimum.arguments(), &[1.0, 2.0, 3.0]).arguments().matches("[7,").count(), 1);
}

#[test]
fn attributes_that_cannot_hold_are_refused() {
    for (parameters, object, words) in [
        ("x: [real]", "{}", "the shape of `x` is not known"),
        ("#[len(2)] x: [real]", r#"{"x": [1]}"#, "does not have the lengths [2]"),
        ("#[len(2, 2)] x: [real]", "{}", "a length for each level"),
        ("#[len(n)] x: [real], n: int", r#"{"n": -1}"#, "cannot be negative"),
        ("#[len(n)] x: [real], n: int", r#"{"n": 1e15}"#, "the limit is"),
        ("#[len(1.5)] x: [real]", "{}", "int"),
        ("#[lower(2), upper(1)] x: real", "{}", "cannot be at least 2 and at most 1"),
        ("#[lower(y)] x: real, y: real", "{}", "may use only `data`, and `y` is not"),
        ("#[lower(true)] x: real", "{}", "a bound must be a number"),
        ("#[lower([1, 2]), len(3)] x: [real]", "{}", "holds 3 reals, but has 2 bounds"),
        ("#[lower(0)] data x: real", "{}", "takes no attribute"),
        ("#[lower(0), lower(1)] x: real", "{}", "twice"),
        ("#[lower] x: real", "{}", "write `#[lower(0)]`"),
        ("#[positive] x: real", "{}", "no attribute `positive`"),
        ("#[simplex] x: real", "{}", "must be a `[real]`"),
        ("#[simplex, ordered] x: [real]", "{}", "does not go with"),
        ("#[simplex] x: [real]", r#"{"x": [1, 1]}"#, "sum to 1"),
        ("#[ordered] x: [real]", r#"{"x": [2, 1]}"#, "must ascend"),
        ("#[cholesky_corr, len(2, 3)] x: [[real]]", "{}", "must be square"),
    ] {
        assert_refused(minimize(&format!("fn f({parameters}) -> real {{ 0 }}"), object), words);
    }
}
