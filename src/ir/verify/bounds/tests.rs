use super::unproved;
use crate::ir::{audit_unproved, parse, verify};

fn count_unproved(text: &str) -> usize {
    let parsed = parse(text).unwrap_or_else(|fault| panic!("{fault}\n{text}"));
    verify(&parsed.program, &[parsed.root()]).unwrap_or_else(|fault| panic!("{fault}"));
    unproved(&parsed.program.funcs[parsed.root()]).len()
}

/// The text is proved, and is not after any one of the changes.
#[track_caller]
fn assert_needs(text: &str, changes: &[(&str, &str)]) {
    assert_eq!(count_unproved(text), 0);
    for (good, bad) in changes {
        assert_ne!(count_unproved(&text.replace(good, bad)), 0, "{good} => {bad}");
    }
}

#[test]
fn every_kind_of_access_needs_its_check() {
    for access in [
        "y: real = index a, i",
        "b: [real] = set a, i, 1.0",
        "y: real = load mine, i",
        "store mine, i, 1.0",
        "put mine, i, 1.0",
        "accumulate mine, i, 1.0",
        "b: [real] = slice a, i, 1",
        "b: [real] = slice a, 0, i",
    ] {
        let text = format!(
            "fn f(a: [real], other: [real], k: int) -> () {{
                mine: [real], copied: bool = own a
                n: int = len a
                i: int = bound k, n
                {access}
            }}"
        );
        assert_needs(&text, &[("bound k, n", "int.min k, n"), ("len a", "len other")]);
    }
}

#[test]
fn lanes_and_searches_need_all_their_elements() {
    let text = "fn f(a: [real], k: int) -> () {
        n: int = len a
        room: int = int.sub n, 7
        i: int = bound k, room
        y: reals = index a, i
        top: int = argmax a, room
        z: real = index a, top
    }";
    assert_needs(text, &[("n, 7", "n, 6"), ("argmax a, room", "argmax a, i"), ("argmax a, room", "argmax a, k")]);
}

#[test]
fn a_trusted_access_is_not_proved_and_proves_nothing() {
    let text = "fn f(a: [real], i: int) -> () {
        y: real = trusted index a, i
    }";
    assert_needs(text, &[("trusted ", ""), ("a, i\n", "a, i\nz: real = index a, i\n")]);
}

#[test]
fn a_branch_shows_its_condition_only_inside_it() {
    let text = "fn f(a: [real]) -> () {
        n: int = len a
        for n |i: int| {
            inner: bool = ne i, 0
            before: int = int.sub i, 1
            if inner {
                y: real = index a, before
            }
        }
    }";
    let after = ("y: real = index a, before\n            }", "}\ny: real = index a, before");
    assert_needs(text, &[("ne i, 0", "ne i, 1"), ("if inner {", "if inner {\n} else {"), ("i, 1", "i, 2"), after]);
}

#[test]
fn a_count_is_not_negative() {
    let text = "fn f(k: int) -> () {
        n: int = int.max k, 0
        for n |i: int| {
        }
    }";
    assert_needs(text, &[("k, 0", "k, -1")]);
}

#[test]
fn a_remainder_needs_a_divisor_that_is_not_zero() {
    let text = "fn f(a: [real], k: int) -> () {
        n: int = len a
        i: int = checked.rem k, n
        y: real = index a, i
    }";
    assert_needs(text, &[("checked.rem", "int.rem"), ("k, n", "n, k")]);
}

#[test]
fn tests_at_both_ends_cover_a_stride_of_either_sign() {
    let text = "fn f(a: [real], n: int, start: int, stride: int) -> () {
        runs: bool = lt 0, n
        if runs {
            size: int = len a
            last: int = int.sub n, 1
            reach: int = int.mul last, stride
            end: int = int.add start, reach
            first: int = bound start, size
            final: int = bound end, size
            for n |i: int| {
                step: int = int.mul i, stride
                at: int = int.add start, step
                y: real = index a, at
            }
        }
    }";
    let square = ("step: int = int.mul i, stride", "twice: int = int.mul i, i\nstep: int = int.mul twice, stride");
    assert_needs(text, &[("bound start", "bound end"), ("bound end", "bound start"), ("n, 1", "n, 2"), square]);
}

#[test]
fn a_loop_of_tests_covers_only_its_own_rows_under_its_own_condition() {
    let text = "fn f(m: [[real]], other: [[real]], j: int, c: bool, d: bool) -> () {
        n: int = len m
        tested: int = if c {
            token: int = for n, 0 |k: int, passed: int| {
                tried: [real] = trusted index m, k
                width: int = len tried
                column: int = bound j, width
                next: int = guard[never] passed, true, column
                yield next
            }
            yield token
        } else {
            yield 0
        }
        count: int = guard[never] n, true, tested
        for count |i: int| {
            if c {
                row: [real] = index m, i
                y: real = index row, j
            }
        }
    }";
    let changes =
        [("= if c", "= if d"), ("trusted index m", "trusted index other"), ("m, k", "m, 0"), ("for n", "for 1")];
    assert_needs(text, &changes);
}

#[test]
fn a_carried_array_keeps_only_the_lengths_that_its_loop_keeps() {
    let text = "fn f(x: [real]) -> () {
        n: int = len x
        m: [[real]] = for n |r: int| {
            yield x
        }
        last: [[real]] = for n, m |i: int, state: [[real]]| {
            rest: [[real]], row: [real] = take state, i
            changed: [real] = set row, i, 1.0
            next: [[real]] = set rest, i, changed
            yield next
        }
    }";
    let changes = [
        ("next: [[real]] = set rest, i, changed", "short: [real] = slice x, 0, i\nnext: [[real]] = set rest, i, short"),
        ("yield next", "yield rest"),
        ("set rest, i, changed", "array x"),
    ];
    assert_needs(text, &changes);
}

#[test]
fn a_counter_is_bounded_by_its_start_and_by_the_test_of_its_loop() {
    let text = "fn f(a: [real]) -> () {
        n: int = len a
        any: bool = lt 0, n
        if any {
            last: int = while 0 |i: int| {
                y: real = index a, i
                next: int = int.add i, 2
                again: bool = lt next, n
                yield again, next
            }
        }
    }";
    assert_needs(
        text,
        &[("lt next", "le next"), ("lt next", "lt i"), ("i, 2", "i, -2"), ("lt 0", "le 0"), ("while 0", "while 1")],
    );
}

#[test]
fn an_array_from_a_branch_has_the_length_of_the_side_taken() {
    let text = "fn f(a: [real], b: [real], c: bool) -> () {
        n: int = len a
        either: [real] = if c {
            m: int = len b
            same: int = same_length m, n
            yield b
        } else {
            yield a
        }
        for n |i: int| {
            y: real = index either, i
        }
    }";
    assert_needs(text, &[("same_length m, n", "int.min m, n"), ("yield a", "yield []:[real]")]);
}

#[test]
fn what_one_element_was_built_from_says_nothing_of_another() {
    let text = "fn g() -> ([real]) {
        return []:[real]
    }
    fn f(k: int) -> () {
        m: [[real]] = for 2 |i: int| {
            row: [real] = call g
            yield row
        }
        first: [real] = index m, 0
        same: [real] = index m, 0
        n: int = len first
        j: int = bound k, n
        y: real = index same, j
    }";
    assert_needs(text, &[("same: [real] = index m, 0", "same: [real] = index m, 1")]);
}

#[test]
fn only_an_access_that_is_not_proved_is_given_a_test() {
    let text = "fn f(a: [real], i: int, j: int) -> () {
        n: int = len a
        checked: int = bound i, n
        x: real = index a, checked
        y: real = index a, j
        z: real = trusted index a, n
    }";
    let mut parsed = parse(text).unwrap();
    let root = parsed.root();
    audit_unproved(&mut parsed.program.funcs[root]);
    assert!(unproved(&parsed.program.funcs[root]).is_empty());
    assert_eq!(parsed.show().matches("assert[unchecked]").count(), 1);
}
