//! What the front end says about mistakes, what it accepts, and where it stops.
//!
//! `messages.txt` holds each mistake, a line of dashes and its message. Run with `UPDATE_MESSAGES=1` to rewrite the
//! messages, and read the difference.

use gradlift::types::typed::Program;
use gradlift::{Error, ErrorKind, Limits};

const NEXT_CASE: &str = "\n========\n";
const MESSAGE: &str = "\n--------\n";

/// Checks on a stack with room for the deepest nesting allowed.
fn check_with<T: Send>(source: &str, limits: Limits, read: impl FnOnce(&Program) -> T + Send) -> Result<T, Error> {
    let work = || gradlift::types::check_file("model.gl", source, None, &limits).map(|program| read(&program));
    std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(1 << 28).spawn_scoped(scope, work).unwrap().join()
    })
    .unwrap()
}

fn check(source: &str) -> Result<(), Error> {
    check_with(source, Limits::default(), |_| ())
}

fn repeat(count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).map(line).collect()
}

#[test]
fn mistakes_get_their_messages() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/messages.txt");
    let text = std::fs::read_to_string(path).unwrap();
    let cases = text.trim_end().split(NEXT_CASE).map(|case| case.split_once(MESSAGE).unwrap_or((case, "")));
    let cases: Vec<_> = cases.map(|(source, wanted)| (source, wanted, check(source).expect_err(source))).collect();
    if std::env::var_os("UPDATE_MESSAGES").is_some() {
        let cases: Vec<_> = cases.iter().map(|(source, _, error)| format!("{source}{MESSAGE}{error}")).collect();
        return std::fs::write(path, cases.join(NEXT_CASE) + "\n").unwrap();
    }
    for (source, wanted, error) in cases {
        assert!(error.to_string() == wanted, "{source}\nwanted\n{wanted}\ngot\n{error}");
    }
}

#[test]
fn later_lines_and_defaults_settle_types() {
    for (source, wanted) in [
        ("|| { let it = 2; }", "int"),
        ("|x| { let mut it = 0; it += x; it }", "real"),
        ("|| { let it = 1; let half = it / 2; }", "real"),
        ("|| { let it = max(2, 3); }", "int"),
        ("|| { let it = |x| abs(x); }", "fn(real) -> real"),
        ("|| { let it = |a, b| a * b + 1; }", "fn(real, real) -> real"),
        ("|| { let it = |a, b| a * b + 1; let n = it(len([1.0]), 2); }", "fn(int, int) -> int"),
        ("|| { let it = |a| 2 * a - 1; it([(1.0, 2.0)]) }", "fn([(real, real)]) -> [(real, real)]"),
        ("|| { let it = |p| p.1.0 + 1; it((true, (2.0, ()))) }", "fn((bool, (real, ()))) -> real"),
        ("|| { let it = [1, 2] + [3, 4]; }", "[real]"),
        ("|| { let it = sum([1, 2]); }", "int"),
        ("|| { let it = 100000000000000000000; }", "real"),
        ("|| { let it = -9223372036854775808; }", "int"),
        (
            "|| { let it = (2., .5, 1e3, 2.e3, 1.0.sin(), 2.sin(), ((1, 2.0),).0.1); }",
            "(real, real, real, real, real, real, real)",
        ),
        ("|| { let mut it = []; it = push(it, Some); let y = it[0](true); }", "[fn(bool) -> Option<bool>]"),
        ("|| { let it: List<List<_>>= Cons(Cons(1.5, Nil), Nil); }", "List<List<real>>"),
        ("|it, i| if it[i] > 0 { 1 } else { 0 }", "[real]"),
        ("|a, it| a[it]", "int"),
        ("|x, it| x^it", "real"),
        ("struct P { x: real } |it| it.x", "P"),
        ("|a: [real]| { let len = a.len(); let it = a.len() + len; }", "int"),
        ("|c| { let it = if c { return 1.0; } else { true }; loop {} }", "bool"),
        ("|c| { let it = { if c { 1 } else { 2 } * 0.5 }; }", "real"),
        ("type Pair<T> = (T, T); |data: real, data it: Pair<i64>| data", "(int, int)"),
        ("enum A { X } enum B { X } |it: B| match it { X => 1 }", "B"),
        ("|o| match o { (Some(it), _) | (_, Some(it)) => it, (None, None) => true }", "bool"),
        ("/* a /* nested */ comment */ |σ2, it| σ2 * it // end", "real"),
    ] {
        let found = check_with(source, Limits::default(), |program| {
            let local = program.function(program.entry).locals.iter().find(|local| local.name == "it");
            program.show(&local.unwrap().ty)
        });
        assert_eq!(found.unwrap(), wanted, "{source}");
    }
}

#[test]
fn a_long_cycle_in_a_type_is_refused_too() {
    let error = check(&format!("|x| [x, {}x{}]", "[".repeat(200), "]".repeat(200))).unwrap_err();
    assert_eq!(error.message(), "the type of this would have to contain itself");
}

#[test]
fn columns_count_characters() {
    for (source, line, column) in [
        ("\u{feff}|θ| θ * oops".to_owned(), 1, 9),
        ("|x| {\r\n\tlet é = x;\r\n\té + oops\r\n}".to_owned(), 3, 6),
        ("|x| {\r\t// Twice.\r\r\n\n\tx + oops\r}".to_owned(), 5, 6),
        (format!("|é| {}oops{}", "é + ".repeat(5_000), " + é".repeat(5_000)), 1, 20_005),
    ] {
        let error = check(&source).unwrap_err();
        assert_eq!((error.line(), error.column()), (Some(line), Some(column)));
        let shown = error.to_string();
        assert!(shown.contains(&format!("model.gl:{line}:{column}:")) && shown.len() < 800, "{shown}");
    }
}

#[test]
fn long_programs_are_not_nesting() {
    let count = 100_000;
    for source in [
        format!("|x| x{}", " + 2 * x".repeat(count)),
        format!("|x| x > 0{}", " && x < 1".repeat(count)),
        format!("|x0| {{ {} x0 }}", repeat(count, |i| format!("let x{} = x{i} * x0;", i + 1))),
        format!("|x| {} {{ x }}", "if x > 1 { 1 } else ".repeat(count)),
        format!("|n| match n {{ {} _ => 0 }}", repeat(count, |i| format!("{i} => 1,"))),
        format!("|x| {}x{}", "sin((".repeat(500), "))".repeat(500)),
        format!("|x| {}x{}", "if x > 0 { ".repeat(1_000), " } else { x }".repeat(1_000)),
    ] {
        check(&source).unwrap();
    }
}

#[test]
fn programs_past_a_limit_are_refused() {
    let deep =
        |open: &str, middle: &str, close: &str| format!("{}{middle}{}", open.repeat(50_000), close.repeat(50_000));
    for source in [
        format!("|x| {}", deep("(", "x", ")")),
        format!("|x| {}", deep("{", "x", "}")),
        format!("|x| {}", deep("-", "x", "")),
        format!("|x| {}", deep("x^", "x", "")),
        format!("|x| {}", deep("", "x", ".sin()")),
        format!("|x| {}", deep("|y| ", "x", "")),
        format!("|x| {}x{}", "(".repeat(100), format!("{})", ".sin()".repeat(100)).repeat(100)),
        format!("|x: {}| 1", deep("[", "real", "]")),
        format!("|{}| 1", deep("(", "x", ",)")),
        format!("|x| {{ {} 1 }}", "let x = [x];".repeat(50_000)),
        format!("|x| {{ {} 1 }}", "let x = (x, x);".repeat(100)),
        format!("type T0 = real; {} |x| x", repeat(100, |i| format!("type T{} = (T{i}, T{i});", i + 1))),
        format!("type T0<A> = (A, A); {} |x| x", repeat(100, |i| format!("type T{}<A> = T{i}<T{i}<A>>;", i + 1))),
        format!("{} type T50000 = real; |x| x", repeat(50_000, |i| format!("type T{i} = T{};", i + 1))),
    ] {
        assert_eq!(check(&source).unwrap_err().kind(), ErrorKind::Limit, "{source:.60}");
    }
    let small = Limits { source_bytes: 4, ..Limits::default() };
    assert_eq!(check_with("|x| x", small, |_| ()).unwrap_err().kind(), ErrorKind::Limit);
}
