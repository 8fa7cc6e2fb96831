//! Programs that a careless user or a generator might write. Each must compile, or be refused, in good time.
//!
//! The sizes suit an unoptimised build. `SCALE=20 cargo test --release --test limits` gives chains of 100,000.

use std::time::Duration;

use gradlift::jit::Options;
use gradlift::{Error, ErrorKind, Limits};

fn length() -> usize {
    5_000 * std::env::var("SCALE").map_or(1, |scale| scale.parse().unwrap())
}

fn repeat(count: usize, part: impl Fn(usize) -> String) -> String {
    (0..count).map(part).collect()
}

fn with_body(body: &str) -> String {
    format!("fn main(x: real) -> real {{ {body} }}")
}

/// The value and the slope at 1.
fn at_one(source: &str, limits: Limits) -> Result<(f64, f64), Error> {
    let mut slope = [0.0];
    Ok((Options::new().limits(limits).grad(source)?.call(&[1.0], &mut slope)?, slope[0]))
}

#[track_caller]
fn gives(source: &str, value: usize, slope: usize) {
    assert_eq!(at_one(source, Limits::default()).unwrap(), (value as f64, slope as f64), "{source:.100}");
}

#[track_caller]
fn is_refused(source: &str, words: &str) {
    let timeout = Some(Duration::from_millis(if words == "time" { 20 } else { 60_000 }));
    let limits =
        Limits { operations: 50_000, memory_bytes: 16 << 20, stack_bytes: 1 << 20, timeout, ..Limits::default() };
    let error = at_one(source, limits).expect_err(source);
    assert!(error.kind() == ErrorKind::Limit && error.message().contains(words), "{error:.500}");
    assert!(error.line().is_some(), "{error}");
}

#[test]
fn flat_chains_are_not_nesting() {
    let n = length();
    gives(&with_body(&format!("0{}", " + x * x".repeat(n))), n, 2 * n);
    gives(
        &with_body(&format!("let v0 = x; {} v{n}", repeat(n, |i| format!("let v{} = v{i} + x;", i + 1)))),
        n + 1,
        n + 1,
    );
    let total = n * (n - 1) / 2;
    gives(&with_body(&format!("sum([{}] * x)", repeat(n, |i| format!("{i},")))), total, total);
    gives(&with_body(&format!("sum([{}])", repeat(n, |i| format!("{i} * x,")))), total, total);
}

#[test]
fn long_chains_of_branches_are_not_nesting() {
    let n = length() / 2;
    let last = format!("if x == {n} {{ 0 }} else {{ 3 * x }}");
    gives(&with_body(&(repeat(n, |i| format!("if x < -{i} {{ {i} * x }} else ")) + &last)), 3, 3);
    gives(&with_body(&(repeat(n, |i| format!("if x < -{i} {{ return {i} * x; }}")) + &last)), 3, 3);
    gives(&with_body(&format!("match int(x) + 6 {{ {} _ => 0 }}", repeat(n, |i| format!("{i} => {i} * x,")))), 7, 7);
}

#[test]
fn a_long_chain_of_functions_keeps_short_signatures() {
    let n = length() / 5;
    let chain = repeat(n, |i| format!("fn f{}(x: real) -> real {{ sqrt(f{i}(x))^2 }}", i + 1));
    gives(&format!("fn f0(x: real) -> real {{ x }} {chain}"), 1, 1);
}

#[test]
fn a_long_primal_hands_its_results_to_the_directions_in_one_box() {
    let chain = repeat(length() / 10, |_| "a = exp(log(a));".into());
    let square = format!("|p| {{ let mut a = p[0]; {chain} [a * p[0]] }}");
    gives(&with_body(&format!("jacobian({square}, [x])[0][0]")), 2, 2);
}

#[test]
fn a_thousand_levels_of_nesting_compile() {
    let nest = |open: &str, middle: &str, close: &str| format!("{}{middle}{}", open.repeat(1000), close.repeat(1000));
    gives(&with_body(&nest("(x + ", "x", ")")), 1001, 1001);
    gives(&with_body(&nest("abs(", "x", ")")), 1, 1);
    gives(&with_body(&nest("if x > 0 { ", "2 * x", " } else { x }")), 2, 2);
    gives(&with_body(&format!("let a = {}; a{}", nest("[", "x", "]"), "[0]".repeat(1000))), 1, 1);
}

#[test]
fn a_thousand_nested_loops_compile() {
    let nest = |open: &str| with_body(&format!("let mut y = x; {} y += x; {} y", open.repeat(1000), "}".repeat(1000)));
    gives(&nest("for _ in 0..int(x) { y *= x;"), 2, 1002);
    gives(&nest("while y < 2 {"), 2, 2);
}

#[test]
fn a_parameter_may_have_a_thousand_dimensions() {
    let nest = |middle: &str| format!("{}{middle}{}", "[".repeat(1000), "]".repeat(1000));
    let source = format!("fn main(a: {}) -> real {{ a{}^2 }}", nest("real"), "[0]".repeat(1000));
    let result = Options::new().grad(&source).unwrap().context().bind_json("a", &nest("3")).unwrap().run().unwrap();
    assert_eq!(result.to_string(), format!(r#"{{"value": 9.0, "grad": {{"a": {}}}}}"#, nest("6.0")));
}

/// A million turns in a stack of a megabyte, and a million updates without a copy.
#[test]
fn functions_that_are_cut_up_keep_their_costs() {
    let deep = (repeat(120, |i| format!("if n != -{} {{", i + 1)), "} else { 0 }".repeat(120));
    let long = (repeat(2_500, |i| format!("if n == -{} {{ a[{i}] *= sqrt(a[0]); }}", i + 1)), String::new());
    for ((before, after), turns) in [(deep, 1_000_000), (long, 10_000)] {
        let source = format!(
            "fn even(mut a: [real], n: int) -> real {{ {before} a[1] += 1; if n == 0 {{ a[1] }} else {{ odd(a, n - 1) }} {after} }}
             fn odd(a: [real], n: int) -> real {{ if n < 0 {{ odd(a, 0) }} else {{ even(a, n) }} }}
             |x| even([x; 3000], {turns})"
        );
        let options = Options::new().limits(Limits { stack_bytes: 64 << 10, ..Limits::default() }).verify(true);
        let mut context = options.function(&source).unwrap().context();
        assert_eq!(context.evaluate(&[1.0]).unwrap(), [f64::from(turns + 2)]);
        assert_eq!((context.counters().bytes_copied, context.counters().live_bytes), (0, 0));
    }
}

#[test]
fn a_long_function_gives_the_bits_of_a_loop() {
    let step = "if s > 0.5 { s = sin(s) * x; k += 1; } else { s += a[k % 20]; } a[k % 20] = s; t += sum(a * s);";
    let around = |steps: String| {
        with_body(&format!("let (mut s, mut t, mut k, mut a) = (x, 0.0, 0, [x; 20]); for _ in 0..2 {{ {steps} }} t"))
    };
    let at_one = |source: String| {
        let mut slope = [0.0];
        (Options::new().verify(true).grad(&source).unwrap().call(&[1.0], &mut slope).unwrap(), slope[0])
    };
    let (long, short) = (at_one(around(step.repeat(200))), at_one(around(format!("for _ in 0..200 {{ {step} }}"))));
    assert!(long.0 == short.0 && (long.1 / short.1 - 1.0).abs() < 1e-9, "{long:?} and {short:?}");
}

#[test]
fn a_loop_in_lanes_keeps_its_sums_when_it_is_cut_up() {
    let source = "|x, y, s: [real], w: [[real]]| 1.5 * sum(map(w, |row| fold([x, y], row, |h, c| (h * s + c) * y)[0]))";
    let arguments = format!(r#"{{"x": 0.5, "y": 2, "s": [1, 2], "w": {:?}}}"#, [[3, 4]; 19]);
    let [whole, cut] = [false, true].map(|cut| {
        let mut context = Options::new().small_parts(cut).verify(true).grad(source).unwrap().context();
        context.bind_json_object(&arguments).unwrap().run().unwrap().to_string()
    });
    assert!(whole == cut && cut.contains(r#""x": 114.0"#), "{whole} and {cut}");
}

#[test]
fn outlined_code_reports_where_memory_ran_out() {
    let source = "fn f(x: real, data n: int) -> real {\n let mut a = [x; n];\n a[1] = 2; a[n - 1] * a[div(n, 2)] }";
    let [inline, outlined] = [false, true].map(|outlines| {
        let limits = Limits { memory_bytes: 1 << 20, ..Limits::default() };
        let mut context = Options::new().limits(limits).small_parts(outlines).grad(source).unwrap().context();
        context.bind_json_object(r#"{"x": 1, "n": 1000000}"#).unwrap().run().unwrap_err().to_string()
    });
    assert!(inline == outlined && outlined.contains("out of memory"), "{inline} and {outlined}");
}

#[test]
fn a_timeout_bounds_compiling() {
    let source =
        with_body(&format!("let mut a = [x; 50]; {} a[0]", "for e in a { a[int(e)] *= sin(e); }".repeat(40_000)));
    let error = at_one(&source, Limits { timeout: Some(Duration::from_millis(1)), ..Limits::default() }).unwrap_err();
    assert!(error.kind() == ErrorKind::Limit && error.message().starts_with("compiling took longer"), "{error}");
}

#[test]
fn towers_of_derivatives_are_refused_before_they_are_built() {
    let tower = |operator: &str, base: &str| {
        let levels = repeat(40, |i| format!("fn g{}(x: real) -> real {{ {operator}(g{i}, x) }}", i + 1));
        format!("fn g0(x: real) -> real {{ {base} }} {levels}")
    };
    for (operator, base) in [("deriv", "sin(x) * exp(x) / x"), ("grad", "sin(x) * exp(x) / x"), ("grad", "x * x")] {
        let error = at_one(&tower(operator, base), Limits::default()).unwrap_err();
        assert!(error.kind() == ErrorKind::Limit && error.help().unwrap().contains("`jet`"), "{error}");
    }
    gives(&tower("deriv", "exp(x - 1)"), 1, 1);
}

#[test]
fn exponential_growth_is_refused() {
    is_refused(&with_body(&format!("{} 1", "let x = (x, x);".repeat(60))), "limit");
    let generic = |i| format!("fn g{}<T>(t: T) -> real {{ g{i}([t]) + g{i}(Some(t)) }}", i + 1);
    is_refused(&format!("fn g0<T>(t: T) -> real {{ 1 }} {} |x| g40(x + 1)", repeat(40, generic)), "operations");
    let tower = |body: fn(usize) -> String| {
        let levels = repeat(60, |i| format!("fn g{}(x: real) -> real {{ {} }}", i + 1, body(i)));
        format!("fn g0(x: real) -> real {{ sin(x) * exp(x) / x }} {levels}")
    };
    is_refused(&tower(|i| format!("deriv(g{i}, x)")), "operations");
    is_refused(&tower(|i| format!("grad(g{i}, x)")), "operations");
    // This one is small, but takes 2^60 steps.
    is_refused(&tower(|i| format!("g{i}(g{i}(x))")), "memory");
}

#[test]
fn huge_counts_are_left_to_run_time() {
    is_refused(&with_body("let mut a = [x; 2305843009213693953]; a[int(x)] = 2; a[int(x) + 5]"), "memory");
    is_refused(&with_body("let mut a = [x]; while x > 0 { a = concat(a, a); } a[0]"), "memory");
    let loops =
        format!("let mut y = x; {} y = sin(y); {} stop_gradient(y)", "for _ in 0..4 {".repeat(30), "}".repeat(30));
    is_refused(&with_body(&loops), "time");
    let doubled = repeat(60, |i| format!("const C{}: real = C{i} + C{i};", i + 1));
    gives(&format!("const C0: real = 1; {doubled} |x| x * C60"), 1 << 60, 1 << 60);
}

#[test]
fn what_never_ends_gives_no_value() {
    is_refused("const A: real = { let mut y = 0.0; loop { y += 1; } }; |x| x * A", "time");
    is_refused(&with_body("while true { } x"), "time");
    is_refused("fn f(x: real) -> real { f(x + 1) } |x| f(stop_gradient(x))", "time");
    is_refused("fn main(x: real) -> real { sin(main(x + 1)) }", "stack");
}

#[test]
fn a_failed_call_leaks_nothing() {
    let source = "
        fn down(list: List<[real]>, n: int) -> real {
            match list { Cons(a, _) if n == 0 => a[0], Cons(a, _) => sin(down(Cons(a * 1.0, list), n - 1)), Nil => 0 }
        }
        fn main(x: real, fault: int) -> real {
            let mut a = [x; 100];
            assert(fault != 1, \"refused\");
            if fault == 2 { a[fault * 100] = 1; }
            while fault == 3 && len(a) > 0 { a = concat(a, a); }
            if fault == 4 { loop { } }
            down(Cons(a, Nil), if fault == 5 { -1 } else { fault * 1537228672809129302 })
        }";
    let timeout = Some(Duration::from_millis(500));
    let limits = Limits { memory_bytes: 16 << 20, stack_bytes: 64 << 10, timeout, ..Limits::default() };
    let (mut context, mut slope) = (Options::new().limits(limits).grad(source).unwrap().context(), [0.0]);
    for (fault, words) in [(1, "refused"), (2, "bounds"), (3, "memory"), (4, "time"), (5, "stack"), (7, "overflow")] {
        context.bind("fault", fault).unwrap();
        for error in [context.call(&[2.0], &mut slope).unwrap_err(), context.check(&[2.0]).unwrap_err()] {
            assert!(error.message().contains(words), "{error}");
            assert_eq!(context.counters().live_bytes, 0);
        }
        assert_eq!((context.bind("fault", 0).unwrap().call(&[2.0], &mut slope).unwrap(), slope), (2.0, [1.0]));
        assert_eq!(context.counters().live_bytes, 0);
    }
}
