//! The work on data alone, which a binding does once.

use gradlift::ErrorKind;
use gradlift::jit::{Context, Dense, Grad, Options};

use super::{assert_near, evaluate, options, point};

const CENTRED: &str = "fn main(w: [real], data xs: [[real]], data ys: [real]) -> real {
    assert(w[0] < 100 && w[1] < 100);
    let mean = sum(xs) / real(len(xs));
    let centred = map(xs, |x| x - mean);
    sum(zip_with(matvec(centred, w), ys, |rate, y| (y + 1) * rate - exp(rate) - lgamma(y + 2)))
}";

fn bind<'a, F>(mut context: Context<'a, F>, rows: usize, columns: usize) -> Context<'a, F> {
    context.bind("xs", Dense::new(point(rows * columns), &[rows, columns]).unwrap()).unwrap();
    context.bind("ys", point(rows)).unwrap();
    context
}

fn both(source: &str) -> [Grad; 2] {
    [true, false].map(|keep| options().keep_data_work(keep).grad(source).unwrap())
}

/// What a warm call allocates.
fn bytes(context: &mut Context<Grad>, x: &[f64]) -> usize {
    context.value(x).unwrap();
    let before = context.counters().bytes_allocated;
    context.value(x).unwrap();
    context.counters().bytes_allocated - before
}

#[test]
fn it_gives_the_same_results_for_each_binding() {
    let [mut kept, mut redone] = both(CENTRED).map(|function| function.context());
    for (rows, columns) in [(30, 3), (7, 3), (30, 20), (9, 20)] {
        (kept, redone) = (bind(kept, rows, columns), bind(redone, rows, columns));
        assert_near(&evaluate(&mut kept, &point(columns)), &evaluate(&mut redone, &point(columns)));
    }
    assert_eq!(kept.value(&[200.0; 20]).unwrap_err().kind(), ErrorKind::Assert);
    assert_near(&evaluate(&mut kept, &point(20)), &evaluate(&mut redone, &point(20)));
}

#[test]
fn it_serves_second_derivatives_and_jacobians() {
    let x = point(3);
    let [kept, redone] = [true, false].map(|keep| {
        let (options, mut all) = (options().keep_data_work(keep), vec![0.0; 22]);
        let [hessian, product, jacobian, gradient, y] =
            all.get_disjoint_mut([0..9, 9..12, 12..15, 15..18, 18..19]).unwrap();
        bind(options.hessian(CENTRED).unwrap().context(), 20, 3).call(&x, gradient, hessian).unwrap();
        bind(options.hvp(CENTRED).unwrap().context(), 20, 3).call(&x, &x, gradient, product).unwrap();
        bind(options.jacobian(CENTRED).unwrap().context(), 20, 3).call(&x, y, jacobian).unwrap();
        all
    });
    assert_near(&kept, &redone);
}

#[test]
fn a_call_does_not_repeat_it() {
    let source = "|w: real, data ys: [real]| sum(map(filter(ys, |y| y > -2), |y| (y - w)^2))";
    let [kept, redone] = both(source).map(|f| bytes(f.context().bind("ys", point(1000)).unwrap(), &[1.0]));
    assert!(kept == 0 && redone >= 8000, "{kept} and {redone} bytes");
}

#[test]
fn what_is_too_much_to_keep_is_left_to_each_call() {
    let source = "fn main(w: real, steps: int) -> real { sum(build(steps, |t| w * sqrt(real(t)))) }";
    let mut context = Options::new().threads(1).grad(source).unwrap().context();
    for (steps, builds) in [(1000, 1), (3_000_000, 2), (30_000_000, 2), (1000, 2)] {
        let wanted: f64 = (0..steps).map(|t| f64::from(t).sqrt()).sum();
        assert!((context.bind("steps", steps).unwrap().value(&[1.0]).unwrap() / wanted - 1.0).abs() < 1e-9);
        assert!(context.builds() == builds && context.counters().peak_bytes < 70 << 20);
    }
}

#[test]
fn a_failure_in_it_is_reported_in_its_turn() {
    let source = r#"fn main(w: real, data ys: [real], picks: [int]) -> real {
        assert(w > 0, "w is positive");
        sum(map(picks, |k| w * exp(ys[k])))
    }"#;
    let mut context = options().grad(source).unwrap().context();
    context.bind("ys", [0.0, 0.0]).unwrap().bind("picks", [0, 2]).unwrap();
    assert_eq!(context.value(&[-1.0]).unwrap_err().kind(), ErrorKind::Assert);
    assert_eq!(context.value(&[1.0]).unwrap_err().kind(), ErrorKind::Runtime);
    assert_eq!(context.bind("picks", [0, 1]).unwrap().value(&[1.0]).unwrap(), 2.0);
}

#[test]
fn it_can_be_cancelled() {
    let source = "|w: real, data start: real| { let mut y = start; while y > 0 { y += 1; } w * y }";
    let mut context = options().grad(source).unwrap().context();
    context.canceller().cancel();
    assert_eq!(context.bind("start", 1.0).unwrap().value(&[1.0]).unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(context.bind("start", -2.0).unwrap().value(&[3.0]).unwrap(), -6.0);
}
