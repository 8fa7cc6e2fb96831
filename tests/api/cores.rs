//! Large loops on several threads.

use std::time::Duration;

use gradlift::jit::{Context, Grad, Options};
use gradlift::{ErrorKind, Limits};

use crate::{in_own_process, point, with_a_helper};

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
    fn aliased_rows(x: [real]) -> real {
        let mut m = fill(len(x), x[..9] * 2);
        m[7] = x[9..18];
        sum(map(m, |row| work(sum(row))))
    }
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

fn context(options: Options, name: &str) -> Context<'static, Grad> {
    options.entry(name).verify(true).grad(SHARING).unwrap().context()
}

fn value(context: &mut Context<Grad>, x: &[f64]) -> f64 {
    let value = context.value(x).unwrap();
    assert_eq!(context.counters().live_bytes, 0);
    value
}

/// The value, and then the gradient.
fn reals(context: &mut Context<Grad>, x: &[f64]) -> Vec<f64> {
    let mut gradient = x.to_vec();
    let value = context.call(x, &mut gradient).unwrap();
    assert_eq!(context.counters().live_bytes, 0);
    [value].into_iter().chain(gradient).collect()
}

#[test]
fn any_number_of_threads_gives_the_same_bits_and_the_right_gradient() {
    in_own_process(|| {
        let x = &point(1500);
        let names = SHARING.lines().filter(|line| line.contains("x: [real]) -> real") && !line.contains("Tree"));
        for name in names.map(|line| line.trim_start()["fn ".len()..].split('(').next().unwrap()) {
            println!("{name}");
            let [one, all, plain] = &mut [Options::new().threads(1), Options::new(), Options::new().optimize(false)]
                .map(|options| context(options, name));
            let (alone, plain) = (reals(one, x), reals(plain, x));
            assert_eq!((value(one, x).to_bits(), one.counters().helpers), (alone[0].to_bits(), 0));
            assert_eq!(with_a_helper(all, |all| value(all, x)).to_bits(), alone[0].to_bits());
            assert!(with_a_helper(all, |all| reals(all, x)) == alone);
            let largest = plain.iter().fold(0.0, |largest, real| real.abs().max(largest));
            assert!(alone.iter().zip(&plain).all(|(got, wanted)| (got - wanted).abs() < 1e-9 * largest));
        }
    });
}

fn flush_subnormals_to_zero(flush: bool) {
    // SAFETY: the test does no arithmetic of its own on subnormals.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("ldmxcsr [{}]", in(reg) &if flush { 0x9fc0_u32 } else { 0x1f80 });
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("msr fpcr, {}", in(reg) u64::from(flush) << 24);
    }
}

#[test]
fn helpers_take_the_callers_floating_point_mode() {
    in_own_process(|| {
        // The terms are not subnormal, or the caller would flush them as it adds them up.
        let source = "|x: [real]| sum(map(x, |y| sum(build(1000, |k| sin(y * real(k) * 1e300)))))";
        let [one, all] = &mut [1, 4].map(|threads| Options::new().threads(threads).grad(source).unwrap().context());
        let x = [1e-315; 200];
        for flush in [false, true, false] {
            flush_subnormals_to_zero(flush);
            let alone = value(one, &x).to_bits();
            assert_eq!(alone == 0, flush);
            assert_eq!(with_a_helper(all, |all| value(all, &x)).to_bits(), alone);
        }
    });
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
    let wanted = &reals(&mut context(Options::new().threads(1), "shared_rows"), x)[1..];
    let work = move || {
        let mut gradient = x.clone();
        for _ in 0..10 {
            f.call(x, &mut gradient).unwrap();
            assert!(gradient == wanted);
        }
    };
    std::thread::scope(|scope| (0..6).for_each(|_| _ = scope.spawn(work)));
}
