use super::verify;
use crate::ir::parse;

fn outcome(text: &str) -> Result<(), String> {
    let parsed = parse(text).unwrap_or_else(|fault| panic!("{fault}\n{text}"));
    verify(&parsed.program, &[parsed.root()])
}

/// The text is accepted, and is refused for this reason after each one of the changes.
#[track_caller]
fn assert_rule(text: &str, reason: &str, changes: &[(&str, &str)]) {
    outcome(text).unwrap_or_else(|fault| panic!("{fault}"));
    for (good, bad) in changes {
        let fault = outcome(&text.replace(good, bad)).expect_err(bad);
        assert!(fault.contains(reason), "{bad}: {fault}");
    }
}

const NOT_OWNED: &str = "not owned";
const UNDECLARED: &str = "than it declares";

#[test]
fn values_are_in_scope_and_of_their_types() {
    let text = "fn f(x: real, c: bool) -> (real) {
        y: real = if c {
            z: real = neg x
            yield z
        } else {
            yield x
        }
        return y
    }";
    assert_rule(text, "not in scope", &[("return y", "return z")]);
    assert_rule(text, "ill-typed", &[("neg x", "neg c"), ("if c", "if x")]);
    assert_rule(text, "defined twice", &[("z: real = neg x\n            yield z", "x: real = neg 1.0\nyield x")]);
}

#[test]
fn every_kind_of_write_needs_an_owned_buffer() {
    for write in [
        "store mine, 0, 1.0",
        "put mine, 0, 1.0",
        "accumulate mine, 0, 1.0",
        "store_pairs mine, 0, 0, 0, 0, lanes",
        "kernel.matrix { product: column_dots, interleaved: false, absorbing: false } x, mine, m, 1, 1, 0",
    ] {
        let text = format!(
            "fn f(x: [real], m: [[real]], lanes: reals) -> () {{
                mine: [real], copied: bool = own x
                {write}
            }}"
        );
        let borrowed = ["mine: [real] = slice x, 0, 1", "mine: [real] = index m, 0", "mine: [real] = array 1.0"];
        assert_rule(&text, NOT_OWNED, &borrowed.map(|bad| ("mine: [real], copied: bool = own x", bad)));
    }
}

#[test]
fn a_buffer_is_owned_on_every_path_and_in_every_call() {
    let text = "fn fill(target: [real]) -> ([real]) {
        store target, 0, 1.0
        return target
    }
    fn f(x: [real], s: shadow, c: bool) -> () {
        new: [real] = alloc 1
        view: [real] = cells s
        either: [real] = if c {
            yield new
        } else {
            yield view
        }
        last: [real] = for 3, either |i: int, carried: [real]| {
            next: [real] = call fill carried
            yield next
        }
    }";
    let changes =
        [("yield view", "yield x"), ("yield next", "yield x"), ("3, either", "3, x"), ("fill carried", "fill x")];
    assert_rule(text, NOT_OWNED, &changes);
}

#[test]
fn a_parallel_loop_keeps_to_its_captures() {
    let text = "fn add_to(s: shadow, i: int, term: real) -> () {
        view: [real] = cells s
        accumulate view, i, term
    }
    fn part(first: int, count: int, x: [real], out: [real], rows: [shadow], slots: [shadow]) -> () {
        for count |i: int| {
            item: real = index x, i
            store out, i, item
            row: shadow = index rows, 0
            call add_to row, i, item
            slot: shadow = index slots, i
            taken: [real] = collect slot
        }
    }
    fn f(x: [real], rows: [shadow], slots: [shadow]) -> () {
        out: [real] = alloc 9
        parallel[block: 2, captures: (read, filled, added, drained)] part 1000000.0, 9, x, out, rows, slots
    }";
    let changes = [
        ("read, filled", "read, read"),
        ("read, filled", "read, added"),
        ("filled, added", "filled, read"),
        ("added, drained", "added, added"),
        ("accumulate view, i, term", "store view, i, term"),
        ("accumulate view, i, term", "old: real = load view, i"),
        ("store out", "accumulate out"),
    ];
    assert_rule(text, UNDECLARED, &changes);
    assert_rule(text, "ill-typed", &[(", drained)", ")")]);
    outcome(&text.replace("filled, added", "filled, read").replace("1000000.0", "0.0")).unwrap();
}

#[test]
fn a_branch_gives_a_capture_only_on_its_own_side() {
    let text = "fn part(first: int, count: int, shared: shadow, c: bool, other: bool) -> () {
        either: shadow = if c {
            fresh: shadow = new_shadow 1
            yield fresh
        } else {
            yield shared
        }
        if c {
            taken: [real] = collect either
        }
    }
    fn f(s: shadow, c: bool, other: bool) -> () {
        parallel[block: 2, captures: (added, read, read)] part 1000000.0, 9, s, c, other
    }";
    let changes = [("= if c", "= if other"), ("yield fresh", "yield shared"), ("taken:", "} else {\ntaken:")];
    assert_rule(text, UNDECLARED, &changes);
}

#[test]
fn a_shadow_forks_and_rejoins_under_the_flag_of_its_own() {
    let text = "fn f(x: [real], s: shadow, other: bool) -> () {
        flags: [bool], shadows: [shadow] = for 3 |i: int| {
            mine: [real], copied: bool = own x
            kept: shadow = if copied {
                forked: shadow = fork s, 1
                yield forked
            } else {
                yield s
            }
            yield copied, kept
        }
        another: [real], second: bool = own x
        unrelated: shadow = new_shadow 1
        for 3 |j: int| {
            flag: bool = index flags, j
            stored: shadow = index shadows, j
            if flag {
                rejoin stored
            }
        }
    }";
    let unconditional = [
        ("if copied", "if true"),
        ("if copied", "if other"),
        ("yield copied, kept", "yield true, kept"),
        ("if flag {", "if flag {\n} else {"),
        ("unrelated: shadow = new_shadow 1", "early: shadow = fork s, 1"),
    ];
    assert_rule(text, "whether or not its array was copied", &unconditional);
    assert_rule(text, "did not fork it", &[("if flag", "if second"), ("rejoin stored", "rejoin unrelated")]);
}

#[test]
fn no_copy_stands_in_for_a_tracked_array() {
    let text = "fn f(s: shadow) -> () {
        row: [real] = alloc 1
        copy: [real] = alloc 8
        track row
        rows: [[real]] = array row, row
        first: [real] = index rows, 0
        mine: [real], copied: bool = own first
        if copied {
            forked: shadow = fork s, 1
        }
    }";
    assert_rule(text, "not tracked", &[("array row, row", "array copy, copy"), ("own first", "own copy")]);
}
