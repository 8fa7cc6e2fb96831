//! Index-set splitting: runs the first and last iterations of an innermost loop on their own, if it tests for them, as
//! a stencil or a ring does.
//!
//! ```text
//!    for i in 0..n { s += if i == 0 { f(i) } else { g(i) }; }
//! => if n > 0 { s += f(0); } for i in 1..n { s += g(i); }
//! ```
//!
//! The loop must have no carries, and the test must change within two iterations of an end. The others then take one
//! path, so their invariants and checks can leave the loop.

use super::edit::{Editor, counted_loops, rewrite_loops};
use crate::analysis::{Defs, Linear};
use crate::ir::{Builder, Compare, Effects, Func, Inst, IntOp, LANES, List, Op, Order, Renaming, Rounding, Value};

/// The most iterations that are taken off each end.
const MOST_PEELED: i128 = 2;
/// The largest body that is copied for them.
const LARGEST_BODY: usize = 400;

/// For loops that build nothing, while derivatives are still to be taken.
pub fn peel_boundaries(func: &mut Func, _: &Effects) -> bool {
    peel(func, false)
}

/// The arrays that a loop builds are then filled in place, which has no derivative.
pub fn peel_boundaries_of_builds(func: &mut Func, _: &Effects) -> bool {
    peel(func, true)
}

#[derive(Default)]
struct Boundaries {
    /// The iterations at the start and at the end.
    widths: [i64; 2],
    /// What each comparison gives between them.
    verdicts: Vec<(Value, bool)>,
}

fn peel(func: &mut Func, with_builds: bool) -> bool {
    let loops = counted_loops(func, |inst, shape| {
        let may_split = shape.carries == 0 && (shape.sums == 0 || shape.order == Order::Any && shape.block == 0);
        let is_long = func.values.as_int(inst.count()).is_none_or(|count| count > LANES as i64);
        // Threads take an array of references to be full when their loop ends.
        let may_fill = inst.builds().all(|(element, _)| with_builds && !func.values.ty(element).is_heap());
        let has = |test: fn(&Op) -> bool| inst.body().any(&mut |inst| test(&inst.op));
        may_split && is_long && may_fill && !has(Op::is_loop) && has(chooses) && inst.body().size() <= LARGEST_BODY
    });
    if loops.is_empty() {
        return false;
    }
    let defs = Defs::new(func);
    let plans = loops.into_iter().filter_map(|inst| Some((inst.index(), plan(inst, &defs)?))).collect();
    rewrite_loops(func, plans, write)
}

fn chooses(op: &Op) -> bool {
    matches!(op, Op::If | Op::Select)
}

fn plan(the_loop: &Inst, defs: &Defs) -> Option<Boundaries> {
    let (index, mut pending) = (the_loop.index(), Vec::new());
    // A loop that runs has not had its count raised to zero.
    let count = match defs.op(defs.unchecked(the_loop.count())) {
        Some((Op::Int(IntOp::Max), &[count, least])) if defs.values.as_int(least) == Some(0) => count,
        _ => defs.unchecked(the_loop.count()),
    };
    let last = Linear::of(defs, count).plus(&Linear::constant(1), -1)?;
    the_loop.body().visit(&mut |inst| pending.extend(chooses(&inst.op).then(|| inst.condition())));
    let mut boundaries = Boundaries::default();
    for _ in 0..LARGEST_BODY {
        let Some(condition) = pending.pop() else { break };
        match defs.op(condition) {
            Some((Op::And | Op::Or | Op::Not, args)) => pending.extend(args),
            Some((&Op::Compare(compare), &[left, right])) if defs.values.ty(left) == defs.values.ty(index) => {
                let gap = Linear::of(defs, left).plus(&Linear::of(defs, right), -1)?;
                if let Some((end, width, verdict)) = boundary(compare, gap, index, &last) {
                    boundaries.widths[end] = boundaries.widths[end].max(width);
                    boundaries.verdicts.push((condition, verdict));
                }
            }
            _ => {}
        }
    }
    (boundaries.widths != [0, 0]).then_some(boundaries)
}

/// The end near which a gap between two ints changes sign, the iterations there that compare otherwise than all the
/// rest, and how those compare.
fn boundary(compare: Compare, gap: Linear, index: Value, last: &Linear) -> Option<(usize, i64, bool)> {
    let slope = Some(gap.coefficient(index)).filter(|slope| slope.abs() == 1)?;
    let at_start = gap.plus(&Linear::value(index), -slope)?;
    let ends = [(at_start.clone(), slope), (at_start.plus(last, slope)?, -slope)];
    let is_near = |(gap, _): &(Linear, i64)| gap.terms.is_empty() && gap.constant.abs() <= MOST_PEELED;
    let end = ends.iter().position(is_near)?;
    let holds = |steps: i128| match (compare, ends[end].0.constant + steps * i128::from(ends[end].1)) {
        (Compare::Eq, gap) => gap == 0,
        (Compare::Ne, gap) => gap != 0,
        (Compare::Lt, gap) => gap < 0,
        (Compare::Le, gap) => gap <= 0,
    };
    let verdict = holds(MOST_PEELED + 1);
    let width = (0..=MOST_PEELED).rfind(|&steps| holds(steps) != verdict).map_or(0, |steps| steps + 1);
    (width <= MOST_PEELED).then_some((end, width as i64, verdict))
}

fn write(editor: &mut Editor, mut inst: Inst, boundaries: &Boundaries) {
    let b = &mut editor.b;
    inst.store_builds(b);
    let ([start, end], count, body) = (boundaries.widths, inst.count(), inst.body().clone());
    let one = |b: &mut Builder, index: Value, runs: Value| {
        b.branch(runs, |b, runs| match runs {
            true => b.inline(None, &mut Renaming::default(), &body, &[index]),
            false => body.results.iter().map(|_| b.real(0.0)).collect(),
        })
    };
    let mut parts: Vec<List> = Vec::new();
    for index in 0..start {
        let index = b.int(index);
        let runs = b.compare(Compare::Lt, index, count);
        parts.push(one(b, index, runs));
    }

    let (inside, zero, first) = (b.offset(count, -start - end), b.int(0), b.int(start));
    let inside = b.int_op(IntOp::Max, inside, zero);
    inst.restrict(b, first, inside);
    let known: Renaming =
        boundaries.verdicts.iter().map(|&(condition, verdict)| (condition, b.bool(verdict))).collect();
    inst.body_mut().replace_uses(&mut |value| known.get(&value).copied().unwrap_or(value));
    let totals = inst.renew_results(&mut b.values);
    parts.push(inst.results.clone());
    b.push(inst);

    for back in (1..=end).rev() {
        let index = b.offset(count, -back);
        let runs = b.compare(Compare::Le, first, index);
        parts.push(one(b, index, runs));
    }
    b.rounding = Rounding::Relaxed;
    let add_up = |k: usize| parts[1..].iter().fold(parts[0][k], |total, part| b.op(Op::Add, &[total, part[k]]));
    let sums: List = (0..totals.len()).map(add_up).collect();
    editor.replace_all(&totals, &sums);
}
