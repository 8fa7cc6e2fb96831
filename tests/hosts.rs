//! Functions that the host supplies.

use std::error::Error as _;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use gradlift::jit::{HostError, Options};
use gradlift::{ErrorKind, Limits};
use serde::{Deserialize, Serialize};

/// Each way of compiling that the cases are run in, with a sine that the host computes.
fn builds() -> [Options; 4] {
    let plain = Options::new().host("wave", |x: f64| Ok(x.sin())).host_slopes("wave", |x: f64| Ok(x.cos()));
    let verified = plain.clone().verify(true).audit(true);
    [plain, verified.clone().optimize(false), verified.clone().eager(true).small_parts(true), verified]
}

fn assert_close(found: &[f64], expected: &[f64], source: &str) {
    let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-12 * b.abs().max(1.0);
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(is_close),
        "{found:?} {expected:?} {source}"
    );
}

const SLOPED: &str = "extern fn wave(x: real) -> real;";
const RULED: &str = "
    #[derivative(rule)] extern fn wave(x: real) -> real;
    fn rule(x: real, dx: real) -> real { wave(x + PI / 2) * dx }";
const BUILT_IN: &str = "fn wave(x: real) -> real { sin(x) }";

const USES: [&str; 9] = [
    "fn main(x: [real]) -> real { sum(map(x, wave)) }",
    "fn main(x: [real]) -> real { sum(map(x, |a| sum(map(x, |b| wave(a * b) * wave(x[0]))))) }",
    "fn main(x: [real]) -> real { sum(map(x, |a| if a > 1.05 { wave(a) } else { a * wave(2) })) }",
    "fn main(mut x: [real]) -> real { for i in 1..len(x) { x[i] = wave(x[i - 1]) * x[i]; } sum(x) }",
    "fn main(x: [real]) -> real { if len(x) == 0 { 1 } else { wave(x[0] + main(x[1..])) } }",
    "fn main(x: [real]) -> real { fold(x, 0.5, |y, a| checkpoint(wave, y + a)) }",
    "fn main(x: [real]) -> real { fixpoint(|y| x[1] + wave(y * x[2]) / 2, 0.0, 1e-15) }",
    "fn main(x: [real]) -> real { let mut y = x[3]; while y < 5 { y += 1.5 + wave(y); } y }",
    "fn main(x: [real]) -> real { expect(|| if flip(wave(x[0])) { wave(x[1]) } else { x[2] }) }",
];

#[test]
fn derivatives_agree_with_those_of_the_built_in_function() {
    let x = Vec::from_iter((1..20).map(|k| f64::from(k) / 9.0));
    for (options, main) in builds().iter().flat_map(|options| USES.map(|main| (options, main))) {
        let gradient = |wave: &str| {
            let mut slopes = vec![0.0; x.len()];
            let value = options.grad(&format!("{wave} {main}")).unwrap().call(&x, &mut slopes).unwrap();
            [vec![value], slopes].concat()
        };
        let product = |wave: &str| {
            let (mut slopes, mut product) = (vec![0.0; x.len()], vec![0.0; x.len()]);
            options.hvp(&format!("{wave} {main}")).unwrap().call(&x, &x, &mut slopes, &mut product).unwrap();
            product
        };
        let expected = gradient(BUILT_IN);
        [SLOPED, RULED].into_iter().for_each(|wave| assert_close(&gradient(wave), &expected, main));
        assert_close(&product(RULED), &product(BUILT_IN), main);
    }
}

#[test]
fn a_rule_serves_jets() {
    let [options, ..] = builds();
    let jet = options.function(&format!("{RULED} |x| jet(wave, x, [1.0, 0.0, 0.0]).1")).unwrap();
    assert_close(&jet.evaluate(&[1.0]).unwrap(), &[1_f64.cos(), -1_f64.sin(), -1_f64.cos()], RULED);
}

#[test]
fn check_and_the_rerun_at_a_tie_reach_the_host() {
    let ([options, ..], mut slope) = (builds(), [0.0]);
    for wave in [SLOPED, RULED] {
        assert!(options.grad(&format!("{wave} |x| wave(x)^2")).unwrap().check(&[1.0]).unwrap().is_empty());
        let f = options.grad(&format!("{wave} |x| if x == 0 {{ 0 }} else {{ x * wave(1) }}")).unwrap();
        f.call(&[0.0], &mut slope).unwrap();
        assert_eq!(slope, [1_f64.sin()]);
    }
}

#[derive(Serialize, Deserialize)]
struct Stretched {
    values: Vec<f64>,
    total: f64,
    count: i64,
}

#[test]
fn structured_arguments_results_and_slopes() {
    let source = "
        struct Stretched { values: [real], total: real, count: int }
        extern fn stretch(by: (real, bool), rows: [[real]]) -> Stretched;
        fn main(k: real, a: real, b: real) -> [real] {
            let mut s = stretch((k, true), [[a], [b]]);
            let other = stretch((1, true), [[a], [b]]);
            s.values[0] += other.values[1];
            push(s.values, s.total * real(s.count))
        }";
    let stretch = |(k, _): (f64, bool), rows: Vec<Vec<f64>>| {
        Ok(Stretched {
            values: rows.iter().map(|row| k * row[0]).collect(),
            total: rows.concat().iter().sum(),
            count: 2,
        })
    };
    let slopes = |(k, _): (f64, bool), m: Vec<Vec<f64>>| Ok([[m[0][0], k, 0.0], [m[1][0], 0.0, k], [0.0, 1.0, 1.0]]);
    for options in builds() {
        let f = options.host("stretch", stretch).host_slopes("stretch", slopes).jacobian(source).unwrap();
        let (mut y, mut jacobian) = ([0.0; 3], [0.0; 9]);
        f.call(&[2.0, 3.0, 5.0], &mut y, &mut jacobian).unwrap();
        assert_eq!((y, jacobian), ([11.0, 10.0, 16.0], [3.0, 2.0, 1.0, 5.0, 0.0, 2.0, 0.0, 2.0, 2.0]));
    }
}

#[test]
fn an_error_or_a_panic_ends_the_call_and_no_more() {
    let wave = |x: f64| match x {
        ..0.0 => Err(HostError::from(std::fmt::Error)),
        0.0 => panic!("a zero"),
        _ => Ok(x),
    };
    let f = Options::new().host("wave", wave).grad(&format!("{RULED} {}", USES[4])).unwrap();
    let error = f.value(&[1.0, -5.0]).unwrap_err();
    assert_eq!((error.kind(), error.line()), (ErrorKind::Host, Some(2)));
    assert!(error.source().unwrap().is::<std::fmt::Error>());
    assert_eq!(f.value(&[1.0, -1.0]).unwrap_err().message(), "`wave` panicked: a zero");
    assert_eq!(f.value(&[1.0, 2.0]).unwrap(), 4.0);
}

#[test]
fn what_is_missing_is_an_error_and_never_a_zero() {
    let (source, mut slope) = (format!("{SLOPED} |x, data c: real| x * wave(c)"), [0.0]);
    let bare = Options::new().host("wave", |x: f64| Ok(x + 1.0));
    bare.grad(&source).unwrap().context().bind("c", 2.0).unwrap().call(&[1.0], &mut slope).unwrap();
    assert_eq!(slope, [3.0]);

    let (source, [sloped, ..]) = (format!("{SLOPED} |x| wave(x)"), builds());
    let errors = [
        (Options::new().grad(&source).unwrap_err(), "is not supplied"),
        (Options::new().host("wave", || Ok(1.0)).grad(&source).unwrap_err(), "closure takes 0"),
        (bare.grad("extern fn wave(x: real) -> [[real]]; |x| wave(x)[0][0]").unwrap_err(), "cannot return"),
        (bare.grad("extern fn wave(f: fn(real) -> real) -> real; |x| wave(sin)").unwrap_err(), "function"),
        (bare.grad(&source).unwrap().call(&[1.0], &mut slope).unwrap_err(), "has no derivative"),
        (sloped.hessian(&source).unwrap().call(&[1.0], &mut slope, &mut [0.0]).unwrap_err(), "no second derivative"),
        (Options::new().host("wave", |_: f64| Ok([1.0])).grad(&source).unwrap().value(&[1.0]).unwrap_err(), "`real`"),
    ];
    errors.iter().for_each(|(error, words)| assert!(error.message().contains(words), "{error}"));
}

#[test]
fn it_runs_on_the_callers_thread_and_only_where_it_is_reached() {
    let (caller, calls) = (std::thread::current().id(), Arc::new(AtomicUsize::new(0)));
    let counter = calls.clone();
    let wave = move |x: f64| {
        assert!(std::thread::current().id() == caller && x > 0.0);
        counter.fetch_add(1, Relaxed);
        Ok(x)
    };
    let source = format!(
        "{SLOPED} fn outer(x: real) -> real {{ if x < -9 {{ outer(x / 2) }} else if x > 0 {{ wave(x) }} else {{ 0 }} }}
        fn main(x: [real]) -> real {{ sum(map(x, |a| outer(a) + if a > 9 {{ wave(x[0]) }} else {{ 0 }})) }}"
    );
    let options = Options::new().host("wave", wave.clone()).host_slopes("wave", wave).eager(true);
    let (f, x) = (options.grad(&source).unwrap(), [-1.0, 1.0].repeat(50_000));
    assert_eq!((f.value(&x).unwrap(), calls.load(Relaxed)), (50_000.0, 50_000));
    assert_eq!(f.call(&x, &mut x.clone()).unwrap(), 50_000.0);
    drop((f, options));
    assert_eq!(Arc::strong_count(&calls), 1);
}

#[test]
fn a_timeout_is_seen_after_each_call() {
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = calls.clone();
    let slow = move |x: f64| {
        counter.fetch_add(1, Relaxed);
        std::thread::sleep(Duration::from_millis(50));
        Ok(x)
    };
    let limits = Limits { timeout: Some(Duration::from_millis(10)), ..Limits::default() };
    let f = Options::new().host("wave", slow).limits(limits).grad(&format!("{SLOPED} {}", USES[0])).unwrap();
    assert_eq!(f.value(&[1.0; 100]).unwrap_err().kind(), ErrorKind::Limit);
    assert!(calls.load(Relaxed) < 100);
}
