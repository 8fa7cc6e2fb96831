//! `dbg`, values in the messages of assertions, and the calls that led to an error.

use gradlift::jit::Options;
use gradlift::{Error, ErrorKind};

fn failures(source: &str, x: &[f64]) -> Vec<Error> {
    let builds = [Options::new(), Options::new().optimize(false), Options::new().eager(true)];
    let fail = |options: Options| {
        let f = options.verify(true).file("f.gl").grad(source).unwrap();
        [f.value(x).unwrap_err(), f.call(x, &mut x.to_vec()).unwrap_err()]
    };
    builds.into_iter().flat_map(fail).collect()
}

#[test]
fn messages_show_the_locals_that_they_name() {
    let xs: Vec<f64> = (0..40).map(|k| if k == 21 { -2.5 } else { 1.0 }).collect();
    for (source, x, wanted) in [
        (
            r#"|x| { let (n, b) = (3, x > 0); assert(b, "{x} {n} {b} {y} {} {{n}}"); x }"#,
            &[-1e-9][..],
            "-1e-9 3 false {y} {} {3}",
        ),
        (r#"|xs: [real]| sum(map(xs, |x| { assert(x > 0, "{x} is negative"); log(x) }))"#, &xs, "-2.5 is negative"),
        (
            r#"|xs: [real]| { let (p, f) = ((xs * 2, 1), sin); assert(xs[0] > 1, "{p} {f}"); xs[0] }"#,
            &[1.0],
            "[[2.0], 1] _",
        ),
        (r#"|x| { assert(x > 1, "{x} {x} {x} {x}"); x }"#, &[1.0], "1.0 1.0 1.0 1.0"),
        ("|s| normal_lpdf([1, 2], 0, s)", &[-1.0], "`normal_lpdf(_, 0.0, -1.0)` needs"),
    ] {
        for error in failures(source, x) {
            assert!(error.kind() == ErrorKind::Assert && error.message().contains(wanted), "{source}\n{error}");
        }
    }
}

#[test]
fn an_error_names_the_calls_that_led_to_it() {
    let source = "fn pick(xs: [real], i: int) -> real { xs[i] }
fn pair(xs: [real], i: int) -> real {
    pick(xs, 0) *
    pick(xs, i)
}
fn down(xs: [real], n: int, i: int) -> real { if n == 0 { 2 * pair(xs, i) } else {
    sin(down(xs, n - 1, i)) } }
fn main(xs: [real]) -> real { pair(xs, 1) + sum(build(64, |i|
    3 * down(xs, int(xs[0]), i))) }";
    for error in failures(source, &[50.0; 40]) {
        let text = error.to_string();
        let notes: Vec<_> = text.lines().filter_map(|line| Some(line.split_once("note: in ")?.1)).collect();
        let wanted = [
            "`pick`, called at f.gl:4:5",
            "`pair`, called at f.gl:6:63",
            "`down`, called at f.gl:7:9",
            "`down`, called at f.gl:9:9",
        ];
        assert!(error.line() == Some(1) && notes.starts_with(&wanted), "{text}");
    }
}

#[cfg(feature = "cli")]
#[test]
fn dbg_prints_once_each_time_that_it_is_reached() {
    for (command, body, wanted) in [
        ("grad", "{ dbg((x, [1])); dbg(x) * dbg(x) }", "7] [2.0, [1]]|22] 2.0|31] 2.0"),
        ("grad", "{ let mut y = x; for _ in 0..2 { y = checkpoint(|z| dbg(z * z), y); } y }", "57] 4.0|57] 16.0"),
        ("grad", "sum(build(3, |i| dbg(x) * real(i)))", "22] 2.0|22] 2.0|22] 2.0"),
        ("grad", "dbg(grad(|y| dbg(y)^3, x))", "18] 2.0|5] 12.0"),
        ("grad", "0 * sqrt(dbg(x - 2))", "14] 0.0"),
        ("grad", "expect(|| dbg(x) * if flip(0.5) { 1 } else { 3 })", "15] 2.0"),
        ("run", "{ dbg(x); [x][int(x)] }", "7] 2.0"),
    ] {
        let mut process = std::process::Command::new(env!("CARGO_BIN_EXE_gradlift"));
        let output = process.args([command, "-e", &format!("|x| {body}"), "x=2"]).output().unwrap();
        let messages = String::from_utf8(output.stderr).unwrap();
        let lines: Vec<_> = messages.lines().filter_map(|line| line.strip_prefix("[<source>:1:")).collect();
        assert_eq!(lines.join("|"), wanted, "{body}\n{messages}");
    }
}
