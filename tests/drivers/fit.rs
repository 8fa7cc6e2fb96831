use gradlift::drivers::{self, Fit, FitSettings, Inputs, Model, Monitor, Table};
use gradlift::jit::Options;

use super::{assert_close, assert_refused, json, program};

const LINE: &str = r#"{"x": [0, 1, 2, 3], "y": [1, 3, 2, 6], "s": [1, 1, 2, 2]}"#;

fn formula(text: &str) -> Model {
    Model::formula(Options::new(), text)
}

fn fit(model: &Model, inputs: &Inputs) -> Result<Fit, gradlift::Error> {
    drivers::fit(model, inputs, &FitSettings::default(), &Monitor::new())
}

fn curve(count: u32, end: f64, height: impl Fn(f64) -> f64) -> Inputs<'static> {
    let xs = Vec::from_iter((1..=count).map(|index| end * f64::from(index) / f64::from(count)));
    let mut inputs = Inputs::new();
    inputs.value("y", Vec::from_iter(xs.iter().map(|&x| height(x)))).value("x", xs);
    inputs
}

#[test]
fn a_line_has_the_textbook_errors() {
    let source = "fn main(line: (real, real), data x: [real], data y: [real]) -> [real] { y - line.0 - line.1 * x }";
    for model in [formula("y = a + b * x"), program(source)] {
        let fit = fit(&model, &json(LINE)).unwrap();
        // Sxx = 5, Sxy = 7 and Syy = 14.
        assert_close(&fit.values, &[0.9, 1.4], 1e-12);
        assert_close(&fit.errors, &[(2.1_f64 * 0.7).sqrt(), (2.1_f64 / 5.0).sqrt()], 1e-12);
        assert_close(&[fit.rss, fit.correlation(0, 1)], &[4.2, -1.5 / 3.5_f64.sqrt()], 1e-12);
        assert_close(&fit.residuals, &[0.1, 0.7, -1.7, 0.9], 1e-11);
        assert!(fit.converged && fit.warnings.is_empty() && fit.degrees_of_freedom == 2);
    }
    assert_close(&[fit(&formula("y = a + b * x"), &json(LINE)).unwrap().r_squared.unwrap()], &[0.7], 1e-12);
}

#[test]
fn uncertainties_weigh_the_rows_and_may_set_the_errors() {
    let mean = |sigma: &str, absolute_sigma| {
        let settings = FitSettings { sigma: Some(sigma.into()), absolute_sigma, ..FitSettings::default() };
        drivers::fit(&formula("y = m"), &json(LINE), &settings, &Monitor::new())
            .map(|it| [it.values[0], it.errors[0], it.rss])
    };
    assert_close(&mean("s", true).unwrap(), &[2.4, 0.4_f64.sqrt(), 5.6], 1e-12);
    assert_close(&mean("2 * s", false).unwrap(), &[2.4, (0.4 * 5.6 / 3.0_f64).sqrt(), 1.4], 1e-12);
    assert_close(&mean("2", true).unwrap(), &[3.0, 1.0, 3.5], 1e-12);
    assert_refused(mean("x", false), "sigma must be positive, but is 0 for point 1");
    assert_refused(mean("err", false), "there is no column `err`");
}

#[test]
fn a_parameter_ends_on_its_bound_or_is_held() {
    for model in [formula("y = a + b * x").upper("b", 0.5), formula("y = a + b * x").lower("b", 0.5).upper("b", 0.5)] {
        let fit = fit(&model, &json(LINE)).unwrap();
        assert_close(&[fit.values[0], fit.errors[0]], &[2.25, (8.25_f64 / 12.0).sqrt()], 1e-12);
        assert!(fit.converged && fit.values[1] == 0.5 && fit.on_bound == [false, true] && fit.errors[1].is_nan());
    }
    let mut on_bound = json(LINE);
    let left = fit(&formula("y = a + b * x").lower("b", 0.0).lower("a", 0.0), on_bound.value("b", 0).value("a", 9));
    assert_close(&left.unwrap().values, &[0.9, 1.4], 1e-10);
    assert_refused(fit(&formula("y = a + b * x").lower("b", 1.0), &on_bound), "`b` must lie in [1, inf]");
    assert_refused(fit(&formula("y = a + b * x").lower("c", 1.0), &json(LINE)), "no parameter `c` to bound");
}

#[test]
fn shares_sum_to_one() {
    let fit = fit(&program("|#[simplex, len(3)] w: [real]| w - [0.7, 0.5, -0.4]"), &Inputs::new()).unwrap();
    assert_close(&fit.values, &[0.6, 0.4, 0.0], 1e-9);
    assert!(fit.converged && fit.degrees_of_freedom == 2 && fit.on_bound[2], "{fit:?}");
    assert_close(&fit.errors[..2], &[0.045_f64.sqrt(); 2], 1e-8);
}

#[test]
fn it_says_what_is_not_determined_or_has_not_converged() {
    let product = fit(&formula("y = a + b * c * x"), &json(LINE)).unwrap();
    assert_close(&product.errors[..1], &[1.47_f64.sqrt()], 1e-9);
    assert!(product.errors[1..] == [f64::INFINITY; 2] && product.warnings[0].contains("`b` and `c`"));

    let (settings, decay) =
        (FitSettings { max_iterations: 1, ..FitSettings::default() }, curve(20, 5.0, |x| 9.0 * (-3.0 * x).exp()));
    let cut = drivers::fit(&formula("y = a * exp(-b * x)"), &decay, &settings, &Monitor::new()).unwrap();
    assert!(!cut.converged && cut.warnings[0].contains("not converged") && cut.to_string().contains("not converged"));
}

#[test]
fn it_steps_back_from_failures_and_leaves_plateaus() {
    let mut far = curve(12, 3.0, |x| (x + 0.01).ln());
    assert_close(&fit(&formula("y = log(x + c)"), far.value("c", 50)).unwrap().values, &[0.01], 1e-9);
    let guarded = program("|r| { assert(r > 0); [log(r) + 5] }");
    assert_close(&fit(&guarded, &json(r#"{"r": 3}"#)).unwrap().values, &[(-5.0_f64).exp()], 1e-9);

    let peak = fit(
        &formula("y = h * exp(-((x - m) / w)^2)"),
        &curve(60, 200.0, |x| 7.0 * (-((x - 120.0) / 15.0).powi(2)).exp()),
    );
    assert_close(&Vec::from_iter(peak.unwrap().values.iter().map(|it| it.abs())), &[7.0, 120.0, 15.0], 1e-9);
    let overflowing = fit(&formula("y = a * exp(k * x)"), &curve(30, 2000.0, |x| 3.0 * (0.001 * x).exp()));
    assert_close(&overflowing.unwrap().values, &[3.0, 0.001], 1e-9);
}

#[test]
fn every_row_of_a_long_table_counts() {
    let wobble = |x: f64| (x * x).sin();
    let fit = fit(&formula("y = m + 0 * x"), &curve(5003, 5003.0, wobble)).unwrap();
    assert_close(&fit.values, &[(1..=5003).map(|x| wobble(f64::from(x))).sum::<f64>() / 5003.0], 1e-10);
    assert!(fit.plot().unwrap().contains("of 5003 points"));
}

#[test]
fn formulas_are_written_as_people_write_them() {
    let inputs = || curve(9, 2.0, |x| 3.0 * x * x);
    for (text, wanted) in [
        ("log(y) = log(len) + 2 * log(x)", 3.0),
        ("y = beta * x**2 + 1e-30", 3.0),
        ("y = pi * θ * x^2", 3.0 / std::f64::consts::PI),
        ("`y` = if x >= 0 { a * x^2 } else { 0 }", 3.0),
        ("y = { let square = x * x; sum(map([1.0, 2.0], |k| k * a * square)) }", 1.0),
    ] {
        assert_close(&fit(&formula(text), &inputs()).unwrap().values, &[wanted], 1e-10);
    }
    for (text, words) in [
        ("a * x", "has no `=`"),
        ("y = a * exq(x)", "formula:1:9: error: `exq` is not defined"),
        ("y = a * (x", "found the end"),
        ("y + b = a * x", "formula:1:5: error: there is no column `b`"),
        ("y = x", "no parameter that can move"),
        ("log(y - 1) = a * x", "`log(y - 1)` is NaN for point 1"),
        ("y = a * sqrt(-x)", "the model gives NaN for point 1"),
    ] {
        assert_refused(fit(&formula(text), &inputs()), words);
    }
    assert_refused(fit(&formula("y = a * exp(b * X)"), &json(LINE)), "did you mean `x`?");
    assert_refused(fit(&formula("y = a * x"), &json(r#"{"x": [1, 2], "y": [1]}"#)), "1 rows and the right side has 2");
}

#[test]
fn the_plot_has_each_point_twice_and_keeps_text_as_text() {
    let mut inputs = Inputs::new();
    inputs.table(Table::new("t.csv", b"a<b>&,y\n1,2\n2,4.1\n3,5.9\n"));
    let svg = fit(&formula("y = k * `a<b>&`"), &inputs).unwrap().plot().unwrap();
    assert_eq!((svg.matches("<circle").count(), svg.matches("<polygon").count()), (6, 1));
    assert!(svg.contains("a&lt;b&gt;&amp;") && !svg.contains("<b>"));
}
