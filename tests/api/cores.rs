//! Large loops on several threads.

use std::time::Duration;

use gradlift::jit::Options;
use gradlift::{ErrorKind, Limits};

/// Each way in which iterations can share something. `n` is large, and `work` makes each iteration worth a thread.
const SHARING: &str = "
    enum Tree { Leaf(int), Node(Tree, Tree) }

    fn work(y: real) -> real { sum(build(300, |k| sin(y + real(k)))) }
    fn rows(x: [real]) -> [[real]] { build(8, |r| x[8 * r..8 * r + 8] * 2) }
    fn grow(depth: int, k: int) -> Tree { if depth == 0 { Leaf(k % 64) } else { Node(grow(depth - 1, k), grow(depth - 1, k + depth)) } }
    fn weigh(t: Tree, x: [real]) -> real { match t { Leaf(k) => x[k], Node(a, b) => tanh(weigh(a, x) - weigh(b, x) / 2) } }

    fn scattered(x: [real]) -> real { sum(build(len(x), |i| work(x[i * i % 64]) * x[i % 7])) }
    fn in_step(x: [real]) -> real { sum(map(x, work)) }
    fn halves(x: [real]) -> real { let h = div(len(x), 2); sum(build(h, |i| work(x[i] * x[h + i]))) }
    fn overlapping(x: [real]) -> real { let s = div(len(x), 9); sum(build(len(x) - s, |i| work(x[i] * x[s + i]))) }
    fn neighbours(x: [real]) -> real { sum(build(len(x) - 2, |i| work(x[i] - x[i + 1] * x[i + 2]))) }
    fn shared_rows(x: [real]) -> real { let m = rows(x); sum(build(len(x), |i| work(dot(m[i % 8], m[i % 3])))) }
    fn aliased_rows(x: [real]) -> real { let m = fill(len(x), x[..9] * 2); sum(map(m, |row| work(sum(row)))) }
    fn layers(x: [real]) -> real {
        let net = to_list([rows(x), rows(x[1..])]);
        sum(build(len(x), |i| work(sum(list_fold(net, x[i % 50..i % 50 + 8], |m, h| map(matvec(m, h), tanh))))))
    }
    fn list_of_reals(x: [real]) -> real { let l = to_list(x[..5]); sum(map(x, |y| work(list_fold(l, y, |a, b| a * b)))) }
    fn replayed(x: [real]) -> real { sin(sum(map(x, |y| work(y * x[3]))) / 100) }
    fn stored(x: [real]) -> real { product(map(x, |y| 1 + work(y * x[5]) / 1000)) }
    fn new_rows(x: [real]) -> real {
        let m = map(x, |y| build(40, |j| work(y) * x[j]));
        fold(m, 0.0, |s, row| sin(s) + row[3] * row[39])
    }
    fn written_rows(x: [real]) -> real {
        let m = map(x, |y| { let mut row = [0.5; 40]; for j in 0..3 { row[j * j] = work(y * x[j]); } row });
        fold(m, 0.0, |s, row| sin(s) + row[1] * row[4])
    }
    fn picked_rows(x: [real]) -> real {
        let m = rows(x);
        let picked = map(x, |y| if work(y) > 0 { m[1] } else { m[2] * y });
        fold(picked, 0.0, |s, row| sin(s) + row[1] * row[4])
    }
    fn updated_capture(x: [real]) -> real {
        let a = x[..40] * 2;
        sum(build(len(x), |i| { let mut b = a; b[i % 40] = x[i]; work(b[i % 39] * b[7]) }))
    }
    fn recursive(x: [real]) -> real {
        let base = grow(4, 1);
        let trees = build(len(x), |i| Node(base, grow(5, i)));
        sum(map(trees, |t| work(weigh(t, x))))
    }
    fn in_steps(mut x: [real]) -> real {
        for _ in 0..3 { x = build(len(x), |i| work(x[i] + x[i % 11]) / 9); }
        dot(x, x)
    }
    fn second_order(x: [real]) -> real { sum(hvp(scattered, x, x)) }
";

fn point(length: usize) -> Vec<f64> {
    (0..length).map(|i| (1.7 * i as f64 + 0.3).sin()).collect()
}

/// The value, the value beside the gradient, and the gradient.
fn reals(options: Options, source: &str, x: &[f64]) -> Vec<f64> {
    let (mut context, mut gradient) = (options.verify(true).grad(source).unwrap().context(), x.to_vec());
    let values = [context.value(x).unwrap(), context.call(x, &mut gradient).unwrap()];
    assert_eq!(context.counters().live_bytes, 0);
    values.into_iter().chain(gradient).collect()
}

#[test]
fn any_number_of_threads_gives_the_same_bits_and_the_right_gradient() {
    let x = point(1500);
    let names = SHARING.lines().filter(|line| line.contains("x: [real]) -> real") && !line.contains("Tree"));
    for name in names.map(|line| line.trim_start()["fn ".len()..].split('(').next().unwrap()) {
        let with = |options: Options| reals(options.entry(name), SHARING, &x);
        let (alone, plain) = (with(Options::new().threads(1)), with(Options::new().optimize(false)));
        assert_eq!(alone[0].to_bits(), alone[1].to_bits(), "{name}");
        assert!(with(Options::new()) == alone, "{name}");
        let largest = plain.iter().fold(0.0, |largest, real| real.abs().max(largest));
        assert!(alone.iter().zip(&plain).all(|(got, wanted)| (got - wanted).abs() < 1e-9 * largest), "{name}");
    }
}

#[test]
fn the_error_is_that_of_the_earliest_iteration() {
    // Later iterations fail in another way, or never end.
    let source = "|x: [real]| sum(build(len(x), |i| {
        let mut y = sum(build(3000, |k| sin(x[i] * real(k))));
        while i > 900 && x[0] > 0 { y = sin(y); }
        if i >= 400 { y * x[1000 * i] } else { y }
    }))";
    let (mut context, mut x) = (gradlift::jit::grad(source).unwrap().context(), point(1000));
    for round in 0..20 {
        x[0] = if round % 2 == 0 { 1.0 } else { -1.0 };
        let error = context.call(&x, &mut x.clone()).unwrap_err().to_string();
        assert!(error.contains("index 400000 is out of bounds for an array of length 1000"), "{error}");
        assert_eq!(context.counters().live_bytes, 0);
    }
    assert!(context.call(&x[..400], &mut x[..400].to_vec()).is_ok());
}

#[test]
fn limits_reach_every_thread() {
    let limits = Limits {
        timeout: Some(Duration::from_millis(200)),
        memory_bytes: 8 << 20,
        stack_bytes: 1 << 20,
        ..Limits::default()
    };
    for (runaway, word) in [
        ("while z < INF { z = sin(z); }", "time"),
        ("z = sort(fill(int(1e7), z))[1];", "memory"),
        ("z = deep(z);", "stack"),
    ] {
        let source = format!(
            "fn deep(z: real) -> real {{ if z < INF {{ sin(deep(z)) }} else {{ z }} }}
            |x: [real]| sum(map(x, |y| {{ let mut z = sum(build(300, |k| sin(y * real(k)))); if y > 2 {{ {runaway} }} z }}))"
        );
        let (mut context, mut x) = (Options::new().limits(limits).grad(&source).unwrap().context(), point(1000));
        let before = context.value(&x).unwrap();
        x[500..].fill(3.0);
        let error = context.value(&x).unwrap_err();
        assert!(error.kind() == ErrorKind::Limit && error.to_string().contains(word), "{error}");
        assert_eq!(context.value(&point(1000)).unwrap(), before);
    }
}

#[test]
fn callers_on_many_threads_share_the_cores() {
    let (f, x) = (&Options::new().entry("shared_rows").grad(SHARING).unwrap(), &point(700));
    let wanted = &reals(Options::new().entry("shared_rows").threads(1), SHARING, x)[2..];
    let work = move || {
        let mut gradient = x.clone();
        for _ in 0..10 {
            f.call(x, &mut gradient).unwrap();
            assert!(gradient == wanted);
        }
    };
    std::thread::scope(|scope| (0..6).for_each(|_| _ = scope.spawn(work)));
}
