//! `Stage::Loops` tells what became of each loop, and why.

use gradlift::jit::{Options, Stage};

fn remarks(source: &str) -> String {
    Options::new().verify(true).emit(source, Stage::Loops).unwrap()
}

/// The lines below each heading that starts so.
fn under(text: &str, heading: &str) -> String {
    let mut is_under = false;
    let mut keeps = |line: &&str| {
        is_under = if line.starts_with(' ') { is_under } else { line.starts_with(heading) };
        is_under
    };
    text.lines().filter(&mut keeps).collect::<Vec<_>>().join("\n")
}

#[track_caller]
fn assert_says(source: &str, heading: &str, wanted: &[&str]) {
    let text = remarks(source);
    for wanted in wanted {
        assert!(under(&text, heading).contains(wanted), "no {wanted:?} under {heading:?} in\n{text}");
    }
}

#[test]
fn a_plain_loop_has_both_and_the_compilers_own_are_left_out() {
    assert_eq!(
        remarks("fn f(w: [[real]], data xs: [real]) -> real {\nsum(map(xs, |x| exp(w[0][0] * x))) }"),
        "2:1 `sum`, derivative\n  lanes: yes\n  threads: yes, if it has enough work\n"
    );
    assert_eq!(remarks("|x| x * x"), "");
}

#[test]
fn an_inner_loop_names_the_outer_one_even_through_a_call() {
    let source = "fn wave(t: real, c: [real], n: int) -> real { if n == 0 { t } else {
fold(c, wave(t, c, n - 1), |p, k| sin(p * t + k)) } }
fn f(c: [real], ts: [real], n: int) -> [real] {
map(ts, |t| wave(t, c, n)) }";
    assert_says(source, "2:1", &["lanes: yes, through the loop at 4:1", "threads: yes, through the loop at 4:1"]);
}

#[test]
fn kernels_are_named() {
    assert_says(
        "fn f(m: [[real]], v: [real]) -> [real] {\nmatvec(m, v) }",
        "2:1 `matvec`, inner",
        &["by a matrix kernel"],
    );
}

#[test]
fn a_refusal_points_at_the_operation_at_fault() {
    let shift = "fn f(mut a: [real]) -> [real] {\nfor i in 0..len(a) - 3 {\n  a[i + 3] = exp(a[i]);\n}\na }";
    let both = ["another one writes\n    at 3:3 `a[i + 3]", "the one before has changed\n    at 3:3 `a[i + 3]"];
    assert_says(shift, "2:1", &both);

    let triangle = "fn f(x: [real]) -> [real] {\nbuild(len(x), |i|\n  fold(x[..i], 0.0, |a, v| exp(a - v))) }";
    assert_says(triangle, "2:1", &["the count of an inner loop differs between iterations\n    at 3:3 `fold`"]);

    let called = "fn deep(x: real) -> real { if x < 1.0 { x } else {\n  sin(deep(x / 2.0)) } }
fn f(xs: [real]) -> [real] {\nmap(xs, deep) }";
    assert_says(called, "4:1", &["recurs under a condition that differs between iterations\n    at 2:7"]);
}

#[test]
fn each_kind_of_loop_that_stays_scalar_has_its_reason() {
    for (body, reason) in [
        ("let mut y = x[0];\nwhile y > 1.0 { y = sqrt(y) - 0.1; } [y]", "its count is not known"),
        ("let mut k = 1;\nfor i in 0..n { k = (k * k + i) % 1000; } [x[k]]", "does not compute with reals"),
        ("let mut y = x;\nfor i in 0..n { y = map(y, |v| sin(v + y[0])); } y", "takes an array, list or tree"),
        ("\nbuild(n, |i| { let y = if x[i] > 0.0 { x } else { m[0] }; exp(y[0] * y[n]) })", "gives an array"),
        ("\nbuild(n, |i| { let mut y = x[i]; while y > 1.0 { y = sqrt(y) - 0.1; } y })", "count of an inner loop"),
    ] {
        assert_says(&format!("fn f(x: [real], m: [[real]], n: int) -> [real] {{ {body} }}"), "2:1", &[reason]);
    }
}

#[test]
fn each_kind_of_loop_that_stays_on_one_thread_has_its_reason() {
    let light = "fn f(mut y: [real], n: int) -> [real] { for _ in 0..n { y =\nmap(y, |v| sin(v + y[0])); } y }";
    assert_says(light, "2:1", &["lanes: yes", "inside a sequential loop"]);
    assert_says("fn f(seed: int) -> [real] {\nbuild(100, |i| normal(seed, i)) }", "2:1", &["too few"]);

    let recursive = "fn f(x: [real], n: int) -> [real] { if n == 0 { x } else {\nmap(f(x, n - 1), sin) } }";
    assert_says(recursive, "2:1", &["inside a recursion"]);

    let list = "enum Chain { End, Link(real, Chain) }
fn at(c: Chain, x: real) -> real { match c { End => x, Link(k, rest) => sin(k * at(rest, x)) } }
fn f(c: Chain, data xs: [real]) -> real {\nsum(map(xs, |x| at(c, x))) }";
    assert_says(list, "4:1", &["threads: no, threads could not keep apart"]);
}
