//! Binds any text as the JSON arguments of a program with every kind of type, and runs it.
//!
//! What is accepted must print as JSON that reads back to the same value, and must give a gradient of its own shape.
#![no_main]

use gradlift::jit::{Grad, Options, Program};
use gradlift::{Error, ErrorKind, Limits};
use std::sync::LazyLock;

const TYPES: &str = "
    struct Point { north: real, east: [real], θ: Option<real> }
    struct Family { weight: real, children: [Family] }
    enum Tree { Empty, Leaf(real), Node(Tree, Tree), Many([Tree]) }
    enum Shape { Dot, Circle(real), Polygon([(real, real)]), Tagged(int, bool) }
    fn leaves(tree: Tree) -> real {
        match tree { Empty => 0, Leaf(x) => x * x, Node(a, b) => leaves(a) * leaves(b), Many(all) => sum(map(all, leaves)) }
    }
    fn weight(family: Family) -> real { family.weight + sum(map(family.children, weight)) }";

/// Each parameter, its type, and the value that it has unless the input gives another.
const PARAMETERS: [(&str, &str, &str); 12] = [
    ("x", "real", "1"),
    ("n", "int", "0"),
    ("flag", "bool", "false"),
    ("pair", "(real, (int, bool))", "[1, [2, true]]"),
    ("nothing", "()", "[]"),
    ("rows", "[[real]]", "[[1]]"),
    ("counts", "[int]", "[]"),
    ("points", "[Point]", "[]"),
    ("list", "List<(real, int)>", "[]"),
    ("tree", "Tree", "\"Empty\""),
    ("family", "Family", "{\"weight\": 1, \"children\": []}"),
    ("shapes", "[Shape]", "[]"),
];

const LOSS: &str = "x * sum(rows[n]) + pair.0 * real(sum(counts)) + sum(map(points, |p| p.north * norm(p.east)))
    + list_fold(list, 0.0, |(y, _), total| y + total) + leaves(tree) + weight(family)
    + sum(map(shapes, |shape| match shape { Circle(r) => r, Polygon(p) => sum(p).0, _ => 0 }))";

static COMPILED: LazyLock<(Program, Grad)> = LazyLock::new(|| {
    let typed = PARAMETERS.map(|(name, ty, _)| format!("{name}: {ty}")).join(", ");
    let names = PARAMETERS.map(|(name, ..)| name).join(", ");
    let source = format!(
        "{TYPES} struct All {{ {typed} }} fn echo({typed}) -> All {{ All {{ {names} }} }} fn main({typed}) -> real {{ {LOSS} }}"
    );
    let options = Options::new().limits(Limits { nesting: 200, stack_bytes: 1 << 20, ..Limits::default() });
    (options.clone().entry("echo").program(&source).unwrap(), options.grad(&source).unwrap())
});

fn attempt(json: &str) -> Result<(), Error> {
    static DEFAULTS: LazyLock<String> =
        LazyLock::new(|| format!("{{{}}}", PARAMETERS.map(|(name, _, json)| format!("\"{name}\": {json}")).join(", ")));
    let (mut echo, mut loss) = (COMPILED.0.context(), COMPILED.1.context());
    let printed = echo.bind_json_object(&DEFAULTS).unwrap().bind_json_object(json)?.run()?.to_string();
    assert_eq!(echo.bind_json_object(&printed).unwrap().run().unwrap().to_string(), printed);
    loss.bind_json_object(&printed).unwrap().run()?.to_string();
    Ok(())
}

libfuzzer_sys::fuzz_target!(|json: &str| {
    if let Err(error) = attempt(json) {
        assert!(!error.to_string().is_empty() && error.kind() != ErrorKind::Internal, "{error}");
    }
});
