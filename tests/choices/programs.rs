//! Writes programs that make random choices. `$name` in a form stands for one of the forms of that name.
//!
//! Ints stay from 0 to 2, so states merge often. Loops and recursion that could go on for ever do so rarely, so that brute
//! force comes close. Reals that differ only in their derivatives, and weights of zero, come from the point.

use fastrand::Rng;

const LIBRARY: &str = "\
struct P { x: real, y: real, w: [real], m: [[real]], ds: [real], ks: [int] }
fn main(x: real, y: real, w: [real], m: [[real]], data ds: [real], data ks: [int]) -> real {
    model(P { x: x, y: y, w: w, m: m, ds: ds, ks: ks })
}
fn twice(f: fn(int) -> int, k: int) -> int { f(f(k)) }
fn one_if(holds: bool) -> real { if holds { 1.0 } else { 0.0 } }
";

const PROGRAM: &str = "\
fn tail(p: P, mut a: int, mut r: real) -> (int, real) { let (mut b, mut t) = (1, true); $light if flip($rare) { tail(p, $int, $real) } else { (a, r) } }
fn tree(p: P, mut a: int) -> int { let (mut b, mut t, mut r) = (0, false, p.y); $light if flip($rare) { $branches } else { $int } }
fn other(p: P, a: int) -> int { tick(); if a == 1 { 0 } else { tree(p, (a + 1) % 3) } }
fn depth(p: P, mut a: int, n: int) -> real { let (mut b, mut t, mut r) = (2, true, p.x); $light if n == 0 { r } else { $real + depth(p, $drawn, n - 1) } }
fn process(p: P) -> (int, real) {
    let (mut a, mut b, mut t, mut r) = (0, 1, false, $constant);
    $statement
    $statement
    $maybe
    ($int, $real)
}
fn model(p: P) -> real { $handler }
";

const FORMS: &[(&str, &[&str])] = &[
    (
        "handler",
        &[
            "log_mass(|| process(p))",
            "expect(|| process(p).1)",
            "expect(|| { let (k, r) = process(p); sin(r) * p.w[k] + r })",
            "expected_ticks(|| process(p))",
            "sum(map(outcomes(|| process(p)), |((k, r), weight): ((int, real), real)| weight * (real(k) + r * r)))",
            "log_mass(|| { let k = choose(p.w); factor(expect(|| process(p).1) * p.m[k][0]); })",
        ],
    ),
    ("maybe", &["", "$statement", "$light"]),
    (
        "statement",
        &[
            "$light",
            "$light $light",
            "if $test { $light $light } else { $light }",
            "if flip($chance) { $statement }",
            "for i in 0..len(p.ks) { $step $maybe_step }",
            "a = $drawn; for i in 0..len(p.ks) { $emission $transition }",
            "a = choose(p.m[1]); for i in 0..len(p.ks) { $transition $emission }",
            "for i in 0..len(p.ks) { $emission $transition $emission }",
            "let mut level = p.x; for i in 0..len(p.ks) { level = sin(level) + p.ds[i]; $transition factor(level * p.w[a]); } r += level;",
            "for i in 0..len(p.ks) { let k = choose(p.m[p.ks[i]]); factor(p.ds[i] * p.w[k] * r); }",
            "for j in 0..2 { for i in 0..=j { $step } }",
            "for i in 0..a + 1 { $step }",
            "for i in 0..3 { if $coin { break; } $step }",
            "for i in 0..2 { $step if $coin { return (b, $real); } }",
            "while flip($rare) { $light }",
            "loop { $light if !flip($rare) { break; } if a == 1 { continue; } tick(); }",
            "let mut n = 0; while n < 2 { if !flip($rare) { n += 1; } $weigh }",
            "while flip($rare) { b = (b + 1) % 3; while flip($rare) { $light } }",
            "(a, r) = tail(p, $int, $real);",
            "b = tree(p, $int);",
            "r = depth(p, $int, 2);",
            "a = twice(|k| (k + if flip($chance) { b } else { 1 }) % 3, a);",
            "let picks = build(2, |k| choose(p.m[k])); (a, b) = (picks[a % 2], picks[1]);",
            "r += sum(map(p.ds[..3], |d| if flip($chance) { d * p.x } else { p.y }));",
            "let mut cells = [0; 3]; for i in 0..3 { cells[choose(p.m[a])] += 1; } a = cells[b] % 3;",
            "let found = if $coin { Some($real) } else { None }; $light match found { Some(v) => { r = v; } None => { tick(); } }",
            "let mut seen = Nil; for i in 0..2 { if $coin { seen = Cons($real, seen); } } r = list_fold(seen, r, |v, s| v + 0.5 * s);",
            "let act = if $coin { |v: real| v * p.x } else { |v: real| v + one_if(flip(0.4)) }; $light r = act(r);",
        ],
    ),
    ("maybe_step", &["", "", "$emission"]),
    (
        "step",
        &[
            "$light",
            "$transition",
            "$emission",
            "a = choose(p.m[(a + p.ks[i]) % 3]);",
            "if flip($chance) { r += p.ds[i] * p.y; }",
        ],
    ),
    (
        "transition",
        &[
            "a = choose(p.m[a]);",
            "a = choose(p.m[a]);",
            "if flip($chance) { a = (a + 1) % 3; }",
            "if !flip(sigmoid(p.x)) { a = min(a + 1, 2); tick(); }",
            "(a, b) = (choose([p.m[b][0], p.m[a][1]]), a);",
            "if flip(0.3) { r = p.w[choose([1.0, 2.0])]; }",
            "a = if i == 0 { choose(p.w) } else { choose([p.m[a][0], 1.0]) };",
        ],
    ),
    (
        "emission",
        &[
            "factor(-(p.ds[i] - p.m[0][a])^2);",
            "factor(p.ds[i] * r * real(a + b));",
            "observe(flip(sigmoid(p.m[a][1])) == (p.ks[i] == 1));",
            "observe(choose(p.m[a]) == p.ks[i]);",
            "observe(a != p.ks[i] || i != 2);",
            "if a == p.ks[i] { tick(); }",
        ],
    ),
    (
        "light",
        &[
            "a = $drawn;",
            "b = $drawn;",
            "t = $coin;",
            "r = $real;",
            "r = if $coin { $real } else { $real };",
            "$weigh",
            "$weigh",
        ],
    ),
    (
        "weigh",
        &["tick();", "factor(0.3 * $real);", "if $test { factor(-$chance); tick(); }", "observe($test || flip(0.8));"],
    ),
    (
        "branches",
        &[
            "(tree(p, $int) + tree(p, b)) % 3",
            "tree(p, other(p, $int))",
            "let k = other(p, a); tick(); (k + b) % 3",
            "for _ in 0..a { b = tree(p, b); } b",
        ],
    ),
    (
        "drawn",
        &["choose(p.w)", "choose(p.m[b])", "choose([p.m[0][0] * real(a), 0.5])", "if $coin { $int } else { $int }"],
    ),
    ("coin", &["flip($chance)", "flip($chance)", "t && flip($chance)"]),
    ("test", &["a == b", "t", "a < 2", "r > 0.123", "b != 1"]),
    ("int", &["a", "b", "0", "2", "(a + b) % 3", "2 - a", "p.ks[b]"]),
    ("real", &["r", "$constant", "$constant", "r * p.y", "r + $constant", "p.w[a]", "real(b)", "sin(r + p.m[a][b])"]),
    ("constant", &["p.x", "p.y", "0.5"]),
    ("chance", &["0.3", "sigmoid(p.x)", "sigmoid(p.m[a][b] - 1)", "sigmoid(p.y) * real(a) / 2", "p.w[0] / 4"]),
    ("rare", &["0.002 * sigmoid(p.x)", "0.001 * p.m[a][0]", "0.001"]),
];

fn expand(form: &str, rng: &mut Rng) -> String {
    let Some((before, rest)) = form.split_once('$') else { return form.to_owned() };
    let (name, after) = rest.split_at(rest.find(|c: char| !c.is_ascii_lowercase() && c != '_').unwrap_or(rest.len()));
    let (_, forms) = FORMS.iter().find(|(known, _)| *known == name).expect(name);
    let inner = expand(forms[rng.usize(..forms.len())], rng);
    let inner = if matches!(name, "int" | "real" | "chance" | "test" | "coin") { format!("({inner})") } else { inner };
    format!("{before}{inner}{}", expand(after, rng))
}

pub fn source(rng: &mut Rng) -> String {
    expand(PROGRAM, rng) + LIBRARY
}

/// The arguments of `main`, in order.
pub fn arguments(rng: &mut Rng) -> serde_json::Value {
    let reals = |rng: &mut Rng| Vec::from_iter((0..3).map(|_| f64::from(rng.u8(1..5)) * 0.375));
    let (mut w, m, x) = (reals(rng), [reals(rng), reals(rng), reals(rng)], rng.f64() - 0.3);
    w[0] *= f64::from(rng.u8(..4) > 0);
    let (y, count) = (if rng.bool() { x } else { rng.f64() }, rng.usize(3..6));
    let ds = Vec::from_iter((0..count).map(|_| rng.f64() - 0.5));
    serde_json::json!([x, y, w, m, ds, Vec::from_iter((0..count).map(|_| rng.u8(..3)))])
}
