//! Arguments and results as JSON.

use gradlift::ErrorKind::{Input, Limit};
use gradlift::{Error, jit};

use crate::{on_small_stack, refused};

const TYPES: &str = "
    struct Point { east: real, north: real }
    struct Rose { label: int, children: [Rose] }
    struct Reading { time: real, level: Option<real> }
    enum Filter { None, Mean(int) }
    enum Tree { Empty, Leaf(real), Node(Tree, Tree) }
    enum Mixed { Unit(()), Pair((int, real)), Three(bool, [real], int), Far(Point) }";

fn echo(ty: &str, json: &str) -> Result<String, Error> {
    let program = jit::program(&format!("{TYPES} fn main(value: {ty}) -> {ty} {{ value }}"))?;
    Ok(program.context().bind_json("value", json)?.run()?.to_string())
}

#[test]
fn what_is_printed_reads_back_exactly() {
    for (ty, json) in [
        ("[real]", r#"[0.1, -0.0, 5e-324, 1.7976931348623157e+308, 0.30000000000000004, "NaN", "-Infinity"]"#),
        ("[int]", "[9223372036854775807, -9223372036854775808, 0]"),
        ("(bool, (), [bool], [()], [[()]])", "[true, [], [false, true], [[], []], [[], [[]]]]"),
        ("[(int, [[real]], Point)]", r#"[[1, [[], [2.0]], {"east": 3.0, "north": 4.0}]]"#),
        ("[Tree]", r#"["Empty", {"Node": [{"Leaf": 1.0}, {"Node": ["Empty", {"Leaf": 2.0}]}]}]"#),
        ("[Mixed]", r#"[{"Unit": []}, {"Pair": [1, 2.0]}, {"Three": [true, [3.0], 4]}]"#),
        ("List<List<Option<[int]>>>", r#"[[], ["None", {"Some": [1, 2]}], [{"Some": []}]]"#),
        ("[Option<Option<()>>]", r#"["None", {"Some": "None"}, {"Some": {"Some": []}}]"#),
        ("[Option<Filter>]", r#"["None", {"Some": "None"}, {"Some": {"Mean": 2}}]"#),
        ("List<()>", "[[], []]"),
        ("Rose", r#"{"label": 1, "children": [{"label": 2, "children": []}]}"#),
    ] {
        assert_eq!(echo(ty, json).unwrap(), json);
    }
}

#[test]
fn other_spellings_are_accepted() {
    let json = "\u{feff}{\r\n\t\"north\": 18446744073709551615,\r\n\t\"east\": 3\r\n}\r\n";
    assert_eq!(echo("Point", json).unwrap(), r#"{"east": 3.0, "north": 1.8446744073709552e+19}"#);
    for (ty, json, read) in [
        (
            "[real]",
            "[NaN, Infinity, -Infinity, -0, 1E2, 1e-999]",
            r#"["NaN", "Infinity", "-Infinity", -0.0, 100.0, 0.0]"#,
        ),
        ("real", "100000000000000000000000000000000000000000", "1e+41"),
        ("[int]", "[3.0, 1e3, -2.50E+1, 1200e-2, 0.07e2, -0.0, 0e99999999999999999999]", "[3, 1000, -25, 12, 7, 0, 0]"),
        ("[int]", "[9007199254740993.0, -9.223372036854775808e18]", "[9007199254740993, -9223372036854775808]"),
        ("[bool]", "[0, 1, 1.0, false]", "[false, true, true, false]"),
        (
            "[Option<real>]",
            r#"[null, 2, NaN, "Infinity"]"#,
            r#"["None", {"Some": 2.0}, {"Some": "NaN"}, {"Some": "Infinity"}]"#,
        ),
        ("[Option<[int]>]", "[[], null, [1]]", r#"[{"Some": []}, "None", {"Some": [1]}]"#),
        ("[Option<()>]", "[[], null]", r#"[{"Some": []}, "None"]"#),
        ("[Option<Tree>]", r#"["Empty", {"Leaf": 1}]"#, r#"[{"Some": "Empty"}, {"Some": {"Leaf": 1.0}}]"#),
        ("Option<Point>", r#"{"north": 1, "east": 2}"#, r#"{"Some": {"east": 2.0, "north": 1.0}}"#),
        (
            "[Option<Option<int>>]",
            r#"[null, {"Some": null}, {"Some": 1}, 2]"#,
            r#"["None", {"Some": "None"}, {"Some": {"Some": 1}}, {"Some": {"Some": 2}}]"#,
        ),
        ("Reading", r#"{"time": 1}"#, r#"{"time": 1.0, "level": "None"}"#),
        (
            "Reading",
            r#"{"id": "a", "time": 1, "tags": [{"b": [NaN, null]}], "level": 2, "levels": 3}"#,
            r#"{"time": 1.0, "level": {"Some": 2.0}}"#,
        ),
    ] {
        assert_eq!(echo(ty, json).unwrap(), read, "{json}");
    }
}

#[test]
fn any_real_reads_back_to_its_bits() {
    let mut random = fastrand::Rng::with_seed(1);
    let reals: Vec<_> = (0..20_000).map(|_| f64::from_bits(random.u64(..))).filter(|real| !real.is_nan()).collect();
    let mut context = jit::program("|x: [real]| x").unwrap().context();
    let printed = context.bind("x", reals.clone()).unwrap().run().unwrap().to_string();
    let in_full = format!("[{}]", reals.iter().map(f64::to_string).collect::<Vec<_>>().join(","));
    for json in [printed, in_full] {
        assert!(context.bind_json("x", &json).unwrap().point().unwrap() == reals);
    }
}

#[test]
fn a_fault_names_its_path() {
    for (ty, json, words) in [
        ("[Point]", r#"[{"east": 1, "north": 2}, {"east": 1, "north": "far"}]"#, "`value[1].north`: expected `real`"),
        ("[Point]", r#"[{"east": 1}]"#, "`value[0].north`: it is missing"),
        ("Point", r#"{"east": 1, "nort": 2}"#, "did you mean `north`?"),
        ("Point", r#"{"east": 1, "east": 2}"#, "`value.east`: it is given twice"),
        ("Point", "[1, 2]", "expected `Point`, found an array"),
        ("Tree", r#"{"Node": ["Empty", {"Leaf": null}]}"#, "`value.Node[1].Leaf`: expected `real`, found null"),
        ("Tree", r#"{"Laef": 1}"#, "did you mean `Leaf`?"),
        ("Tree", r#""Leaf""#, "without its fields"),
        ("Tree", r#"{"Node": ["Empty"]}"#, "expected 2 fields, found 1"),
        ("Tree", r#"{"Node": 1}"#, "`value.Node`"),
        ("Tree", r#"{"Leaf": 1, "Empty": []}"#, "more than one key"),
        ("(int, int)", "[1, 2, 3]", "expected 2 fields, found more"),
        ("List<int>", "[1, 2.5]", "`value[1]`: expected `int`, found 2.5"),
        ("int", "9223372036854775808", "at most 64 bits"),
        ("[real]", "[1,\r2,\r\n3 4]", "at line 3 column 3"),
        ("[real]", "[1, // first\n2]", "no comments"),
        ("[real]", "[1,\r\r2,\r", "at line 4 column 1"),
        ("bool", "2", "expected `bool`, found 2"),
        ("int", "1.00000000000000001", "expected `int`, found 1.00000000000000001"),
        ("int", "4503599627370496.5", "expected `int`"),
        ("int", "1e-400", "expected `int`"),
        ("int", "1e19", "at most 64 bits"),
        ("int", "1e9223372036854775807", "at most 64 bits"),
        ("int", "-Infinity", "expected `int`"),
        ("real", "1e999", "out of range"),
        ("[real]", "[1, nan]", "written like 0.5, NaN"),
        ("Option<real>", r#""none""#, "expected `real`"),
        ("Filter", "null", "expected `Filter`"),
        ("Reading", r#"{"time": 1, "Level": 2}"#, "did you mean `level`?"),
        ("Reading", r#"{"time": 1, "levl": 2}"#, "did you mean `level`?"),
        ("Reading", r#"{"time": 1, "notes": [1 2]}"#, "`value.notes`: invalid JSON"),
        ("[real]", "[1,\n2", "line 2"),
        ("real", "1 2", "trailing characters"),
    ] {
        refused(echo(ty, json), Input, words);
    }
}

#[test]
fn an_object_of_arguments_binds_all_or_nothing() {
    let mut context = jit::program("|speed, time| speed * time").unwrap().context();
    context.bind_json_object(r#"{"time": 2, "speed": 3}"#).unwrap();
    refused(context.bind_json_object(r#"{"time": 5, "sped": 3}"#), Input, "did you mean `speed`?");
    refused(context.bind_json_object("[1, 2]"), Input, "an object keyed by parameter name");
    assert_eq!(context.run().unwrap().to_string(), "6.0");
}

#[test]
fn an_object_may_hold_more_or_less_than_the_parameters() {
    let mut context = jit::program("|rate: Option<real>, n: int| (rate, n)").unwrap().context();
    let mut read = |object, overrides| {
        let spare_keys = context.bind_json_object_with(object, overrides)?;
        Ok::<_, Error>(format!("{} {spare_keys:?}", context.run()?))
    };
    assert_eq!(read(r#"{"date": "May", "n": 1}"#, &[]).unwrap(), r#"["None", 1] ["date"]"#);
    assert_eq!(
        read(r#"{"n": [0.5], "rates": 1}"#, &[("n", "2"), ("rate", "3")]).unwrap(),
        r#"[{"Some": 3.0}, 2] ["rates"]"#
    );
    assert_eq!(read(r#"{"n": 4}"#, &[]).unwrap(), r#"[{"Some": 3.0}, 4] []"#, "what is bound stays");
    refused(read("{}", &[("date", "1")]), Input, "there is no parameter named `date`");
}

#[test]
fn a_value_that_is_passed_over_nests_no_deeper_than_one_that_is_read() {
    on_small_stack(|| {
        let tree = |depth| r#"{"Node": ["Empty", "#.repeat(depth) + r#"{"Leaf": 1.5}"# + &"]}".repeat(depth);
        let mut context = jit::program("|x| x").unwrap().context();
        context.bind_json_object(&format!(r#"{{"spare": {}}}"#, tree(1999))).unwrap();
        refused(context.bind_json_object(&format!(r#"{{"spare": {}}}"#, tree(1_000_000))), Limit, "2000 levels");
    });
}

#[test]
fn nesting_goes_up_to_the_limit_on_a_small_stack() {
    on_small_stack(|| {
        let tree = |depth| r#"{"Node": ["Empty", "#.repeat(depth) + r#"{"Leaf": 1.5}"# + &"]}".repeat(depth);
        assert_eq!(echo("Tree", &tree(1999)).unwrap(), tree(1999));
        refused(echo("Tree", &tree(2000)), Limit, "2000 levels");
        refused(echo("Tree", &tree(1_000_000)), Limit, "2000 levels");

        let last = "fn main(t: Tree) -> real { match t { Node(_, right) => main(right), Leaf(x) => 1.5 * x, _ => 0 } }";
        let mut context = jit::grad(&format!("{TYPES} {last}")).unwrap().context();
        let result = context.bind_json("t", &tree(1999)).unwrap().run().unwrap();
        assert_eq!(result.to_string(), format!(r#"{{"value": 2.25, "grad": {{"t": {}}}}}"#, tree(1999)));
    });
}

#[test]
fn a_list_of_a_million_is_one_level() {
    on_small_stack(|| {
        let json = format!("[{}2]", "1, ".repeat(999_999));
        assert!(echo("List<int>", &json).unwrap() == json);
        let f = jit::grad("|l: List<real>| list_fold(l, 0.0, |x, total| total + x^2)").unwrap();
        let result = f.context().bind_json("l", &json).unwrap().run().unwrap().to_string();
        assert!(result == format!(r#"{{"value": 1000003.0, "grad": {{"l": [{}4.0]}}}}"#, "2.0, ".repeat(999_999)));
    });
}

#[test]
fn a_result_too_deep_or_too_shared_to_write_is_refused() {
    let run = |result: &str, body: &str| {
        jit::program(&format!("{TYPES} fn main(n: int) -> {result} {{ {body} }}"))?.context().bind("n", 300_000)?.run()
    };
    refused(run("Tree", "let mut t = Empty; for _ in 0..n { t = Node(t, Empty); } t"), Limit, "nested deeper");
    refused(run("Tree", "let mut t = Empty; for _ in 0..100 { t = Node(t, t); } t"), Limit, "too large");
    refused(run("[[[real]]]", "[[[1.0; n]; n]; n]"), Limit, "too large");
    refused(run("[[[bool]]]", "[[[true; n]; n]; n]"), Limit, "too large");
}
