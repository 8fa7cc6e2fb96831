//! Tests of what the passes make of source code together. Each has a file of its own in `tests/passes`, and the cases in
//! `tests/cases/optimizer` test their results.

use super::Optimizer;
use crate::ir::{Block, Func, Inst, IntOp, Op, Ty};
use crate::jit::{Options, Stage};
use crate::lower::{Goal, lower};
use crate::{Limits, types};

/// The entry of a program, optimised to the end.
fn optimized(source: &str) -> Func {
    let limits = Limits::default();
    let typed = types::check(crate::source::Files::alone("", source), None, &limits)
        .unwrap_or_else(|error| panic!("{}", error.message));
    let lowered = lower(&typed, Goal::Run, &limits).unwrap_or_else(|error| panic!("{}", error.message));
    let (mut program, root) = (lowered.program, lowered.entry);
    Optimizer::new(true, true, limits).finish(&mut program, &[root]);
    println!("{}", program.show(&[root]));
    program.funcs[root].clone()
}

fn count(block: &Block, test: impl Fn(&Inst) -> bool) -> usize {
    let mut found = 0;
    block.visit(&mut |inst| found += usize::from(test(inst)));
    found
}

fn loops(func: &Func) -> Vec<&Inst> {
    let mut loops = Vec::new();
    func.body.visit(&mut |inst| loops.extend(inst.op.is_loop().then_some(inst)));
    loops
}

/// The instructions that pass the test, in the innermost loops that work on reals.
fn in_hot_loops(func: &Func, test: impl Fn(&Inst) -> bool) -> usize {
    let is_hot = |body: &&Block| {
        !body.any(&mut |inst| inst.op.is_loop())
            && body.any(&mut |inst| inst.results.iter().any(|&result| func.values.ty(result) == Ty::REAL))
    };
    let hot: Vec<_> = loops(func).into_iter().map(Inst::body).filter(is_hot).collect();
    assert!(!hot.is_empty());
    hot.into_iter().map(|body| count(body, &test)).sum()
}

fn is_check(inst: &Inst) -> bool {
    inst.op.is_check() || matches!(inst.op, Op::Checked(_) | Op::Assert(_))
}

fn makes_array(inst: &Inst) -> bool {
    inst.builds().next().is_some() || matches!(inst.op, Op::Array | Op::Set | Op::Push)
}

fn sums(func: &Func) -> usize {
    loops(func).iter().map(|inst| inst.sums().count()).sum()
}

#[test]
fn chains_of_builds_become_one_loop() {
    for (source, builds) in [
        ("fn f(a: [real], b: [real]) -> real { sum(map(zip_with(a, b, |x, y| x * y), exp)) }", 0),
        ("fn f(y: [real], a: [real], b: [real], h: real) -> [real] { y + h * (a + 2.0 * b) }", 1),
        ("fn f(a: [real]) -> real { sum(reverse(map(a, sin)) * fill(len(a), 2.0)) }", 0),
        ("fn f(a: [real]) -> (real, real) { let b = map(a, exp); (sum(b), sum(b * b)) }", 0),
    ] {
        let func = optimized(source);
        assert_eq!((loops(&func).len(), count(&func.body, makes_array)), (1, builds), "{source}");
        assert_eq!(in_hot_loops(&func, is_check), 0, "{source}");
    }
    let layer = optimized("fn f(w: [[real]], x: [real], b: [real]) -> [real] { map(matvec(w, x) + b, relu) }");
    assert_eq!((loops(&layer).len(), count(&layer.body, makes_array)), (2, 1));
}

#[test]
fn loops_of_every_style_are_counted() {
    for source in [
        "fn f(a: [real]) -> real { let (mut i, mut s) = (0, 0.0); while i < len(a) { s += a[i]; i += 2; } s }",
        "fn f(a: [real]) -> real { let (mut i, mut s) = (len(a), 0.0); while i > 0 { i -= 1; s += a[i]; } s }",
        "fn go(a: [real], i: int, s: real) -> real { if i == len(a) { s } else { go(a, i + 1, s + a[i]) } }
         fn f(a: [real]) -> real { go(a, 0, 0.0) }",
    ] {
        let func = optimized(source);
        assert_eq!((loops(&func).len(), sums(&func), in_hot_loops(&func, is_check)), (1, 1, 0), "{source}");
    }
}

#[test]
fn loops_that_fill_an_array_become_builds() {
    for source in [
        "fn f(n: int) -> [real] { let mut y = fill(n, 0.0); for i in 0..n { y[i] = real(i); } y }",
        "fn f(a: [real]) -> [real] { let mut y = []; for x in a { y = push(y, x * x); } y }",
        "fn f(a: [[real]], b: [[real]], n: int) -> [[real]] {
            let mut c = fill(n, fill(n, 0.0));
            for i in 0..n { for j in 0..n { for k in 0..n { c[i][j] += a[i][k] * b[k][j]; } } }
            c
        }",
    ] {
        let func = optimized(source);
        assert_eq!(count(&func.body, |inst| matches!(inst.op, Op::Set | Op::Push | Op::Take)), 0, "{source}");
        assert_eq!(in_hot_loops(&func, is_check), 0, "{source}");
    }
}

#[test]
fn rows_are_updated_in_place() {
    let pushed =
        optimized("fn f(mut m: [[int]], keys: [int]) -> [[int]] { for k in keys { m[k] = push(m[k], k); } m }");
    assert_eq!(count(&pushed.body, |inst| inst.op == Op::Take), 1);
    let column = optimized("fn f(mut m: [[real]]) -> [[real]] { for i in 0..len(m) { m[i][0] = 1.0; } m }");
    assert_eq!(count(&column.body, |inst| inst.op == Op::Take), 1);
}

#[test]
fn short_arrays_cost_what_tuples_do() {
    for source in [
        "fn f(mut y: [real], n: int) -> [real] { for _ in 0..n { y = y + 0.1 * [y[1], -y[0]]; } y }",
        "fn f(mut y: [real], n: int) -> [real] { for _ in 0..n { y = [y[1], y[0] * y[1]]; } y }",
        "fn f(a: real, zs: [real]) -> real {
            let (turn, mut p) = ([[1.0, a], [0.0, 1.0]], [[1.0, 0.0], [0.0, 1.0]]);
            for z in zs { p = matmul(matmul(turn, p), transpose(turn)); if z > 0.0 { p[0][0] += exp(z); } }
            p[0][1]
        }",
    ] {
        let func = optimized(source);
        let touches_array = |inst: &Inst| makes_array(inst) || inst.op == Op::Len;
        assert_eq!((loops(&func).len(), in_hot_loops(&func, touches_array)), (1, 0), "{source}");
    }
}

#[test]
fn invariant_work_leaves_the_loop() {
    let func = optimized("fn f(w: [real], xs: [real]) -> real { sum(map(xs, |x| x * exp(w[0]) / sum(w * w))) }");
    assert!(loops(&func).iter().all(|inst| !inst.body().any(&mut |inner| inner.op.is_loop() || inner.op.is_special())));
}

#[test]
fn hot_loops_have_no_checks() {
    for body in [
        "for i in 1..len(a) - 1 { s += a[i - 1] * a[i + 1]; }",
        "for i in (0..len(a)).rev() { for j in 0..i { s += a[i] * a[j]; } }",
        "for i in 0..n { for j in 0..d { s += a[i * d + j] * b[j]; } }",
        "for i in 0..len(a) { s += a[(i + 1) % len(a)] * a[(i - 1) % len(a)]; }",
        "for i in 0..len(a) { if i != 0 && i != len(a) - 1 { s += a[i - 1] * a[i + 1]; } }",
        "for i in 0..len(a) { if a[i] < 0.0 { break; } s += a[i]; }",
        "for i in 0..n { s += dot(a[i * d..(i + 1) * d], b); }",
    ] {
        let func =
            optimized(&format!("fn f(a: [real], b: [real], n: int, d: int) -> real {{ let mut s = 0.0; {body} s }}"));
        assert_eq!(in_hot_loops(&func, |inst| is_check(inst) || inst.op == Op::Int(IntOp::Rem)), 0, "{body}");
    }
}

#[test]
fn inlining_does_not_grow_exponentially() {
    let levels = (1..40).map(|k| format!("fn f{k}(x: real) -> real {{ f{0}(f{0}(x)) }}\n", k - 1));
    let source = String::from("fn f0(x: real) -> real { sin(x) }\n") + &levels.collect::<String>();
    assert!(optimized(&source).body.size() < 1000);
}

#[test]
fn a_cotangent_that_one_loop_fills_needs_no_shadow() {
    let source = "fn f(a: [real]) -> real { let b = map(a, exp); let total = sum(b); sum(map(b, |x| sin(x / total))) }";
    let text = Options::new().verify(true).emit(source, Stage::Optimized).unwrap();
    assert_eq!(text.matches("new_shadow").count(), 0, "{text}");
}
