//! Loop interchange, so that a nest finishes a matrix row by row, and neither goes down its columns nor sweeps it again
//! and again.
//!
//! ```text
//! for j in 0..m { for i in 0..n { c[i][j] = f(i, j); } }   =>   for i in 0..n { for j in 0..m { c[i][j] = f(i, j); } }
//! ```
//!
//! The nest carries only matrices, and touches each only at the row of the inner index. Rows are then independent, and
//! each still sees its updates in the same order. The inner count is the same for all outer iterations.

use crate::analysis::{Defs, Step, Uses, is_costly, shares_its_rows};
use crate::ir::{Carry, Effect, Effects, Func, Inst, Op, Value};
use rustc_hash::FxHashSet;

pub fn interchange_loops(func: &mut Func, effects: &Effects) -> bool {
    let mut nests = Vec::new();
    let is_matrix = |carry: Carry| func.values.ty(carry.param).depth > 1;
    func.body.visit(&mut |outer| {
        nests.extend(inner_loop(outer).filter(|inner| inner.carries().all(is_matrix)).map(|inner| (outer, inner)));
    });
    if nests.is_empty() {
        return false;
    }
    let (defs, uses) = (Defs::new(func), Uses::new(func, |value| func.values.ty(value).is_array()));
    let mut chosen = FxHashSet::default();
    for (outer, inner) in nests {
        let is_free = !chosen.contains(&outer.index())
            && defs.order(inner.count()) < defs.order(outer.index())
            && effects.of(outer) <= Effect::Partial;
        if is_free
            && keeps_to_its_rows(&defs, &uses, outer, inner)
            && (shares_its_rows(inner, &func.values) || walks_a_column(&defs, inner))
        {
            chosen.insert(inner.index());
        }
    }
    drop(uses);
    let changed = !chosen.is_empty();
    func.body.visit_mut(&mut |outer| {
        if inner_loop(outer).is_some_and(|inner| chosen.remove(&inner.index())) {
            interchange(outer);
        }
    });
    changed
}

/// The counted loop that takes all of another's carries and gives them back, after nothing but cheap steps.
fn inner_loop(outer: &Inst) -> Option<&Inst> {
    let is_plain = |inst: &Inst| matches!(inst.op, Op::For(it) if it.carries > 0 && it.carries == inst.results.len());
    let body = Some(outer).filter(|outer| is_plain(outer))?.body();
    let (inner, before) = body.insts.split_last().filter(|(inner, _)| is_plain(inner))?;
    let is_cheap = |inst: &Inst| {
        inst.blocks.is_empty() && !is_costly(inst) && !inst.args.iter().any(|arg| outer.carried().contains(arg))
    };
    let is_perfect = inner.initials() == outer.carried() && inner.results == body.results;
    (is_perfect && before.iter().all(is_cheap)).then_some(inner)
}

fn keeps_to_its_rows(defs: &Defs, uses: &Uses, outer: &Inst, inner: &Inst) -> bool {
    let step = |inst: &Inst, k| match inst.as_access() {
        Some(access) if k == 0 && defs.unchecked(access.index) == inner.index() => {
            if inst.op == Op::Index {
                Step::Reads
            } else {
                Step::Updates(inst.result())
            }
        }
        _ => Step::Forbidden,
    };
    outer.carries().all(|carry| uses.of(carry.param).len() == 1)
        && inner.carries().all(|carry| uses.trace(defs, carry, step).is_some())
}

/// Whether a loop writes elements at the index of a loop around it.
fn walks_a_column(defs: &Defs, the_loop: &Inst) -> bool {
    the_loop.any(&mut |inst| {
        let column = (inst.op == Op::Set).then(|| defs.unchecked(inst.access().index));
        column.is_some_and(|it| defs.count(it).is_some() && defs.order(it) < defs.order(the_loop.index()))
    })
}

fn interchange(outer: &mut Inst) {
    let mut before = std::mem::take(&mut outer.body_mut().insts);
    let mut inner = before.pop().expect("the body ends in a loop");
    let counts: [Value; 2] = [outer.count(), inner.count()];
    inner.set_count(counts[0]);
    outer.set_count(counts[1]);
    outer.replace_index(inner.replace_index(outer.index()));
    inner.body_mut().insts.splice(0..0, before);
    outer.body_mut().insts.push(inner);
}
