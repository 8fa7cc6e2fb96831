//! Adds in place to an array that a loop only adds to, as in `total += v`, `m[i] += v` or a `sum` of arrays.
//!
//! No iteration then makes an array, and all of them read one cotangent.

use super::analysis::{Defs, Shapes, Step, Use, Uses};
use super::edit::rewrite;
use crate::ir::{Effects, Func, Inst, Op, Ty, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// An array that is built by adding to each element of another.
#[derive(Clone, Copy)]
struct Increment {
    before: Value,
    after: Value,
    /// The element of `before`.
    old: Value,
}

pub fn add_in_place(func: &mut Func, _: &Effects) -> bool {
    let chosen = choose(func);
    if chosen.is_empty() {
        return false;
    }
    rewrite(func, |editor, mut inst| {
        let built: Vec<_> =
            inst.builds().filter_map(|(element, array)| Some((element, *chosen.get(&array)?))).collect();
        for (element, Increment { after, old, .. }) in built {
            inst.retain_outputs(|result| result != after);
            let (total, body) = (editor.b.values.fresh(Ty::VECTOR), &mut inst.blocks[0]);
            let read = body.insts.iter_mut().find(|read| read.results[..] == [old]).expect("the body reads it");
            let (before, index) = (std::mem::replace(&mut read.args[0], total), read.args[1]);
            let next = editor.append(body, |editor| editor.b.op(Op::Set, &[total, index, element]));
            let last = inst.add_carry(&mut editor.b.values, before, total, next);
            editor.replace(after, last);
        }
        editor.b.push(inst);
    });
    true
}

/// The increments to do in place, by the array that each builds.
fn choose(func: &Func) -> FxHashMap<Value, Increment> {
    let is_vector = |value| func.values.ty(value) == Ty::VECTOR;
    let (mut carries, mut increments) = (Vec::new(), FxHashMap::default());
    func.body.visit(&mut |inst| {
        let carried: Vec<_> = inst.carries().filter(|carry| is_vector(carry.param)).collect();
        if !carried.is_empty() || inst.carries().any(|carry| func.values.ty(carry.param) == Ty::VECTOR.array()) {
            inst.blocks[0].visit(&mut |inner| {
                let built = inner.builds().filter_map(|(element, array)| increment(inner, element, array));
                increments.extend(built.map(|increment| (increment.old, (increment, inner.args[0]))));
            });
        }
        carries.extend(carried);
    });
    if increments.is_empty() {
        return FxHashMap::default();
    }
    let defs = Defs::new(func);
    let (uses, shapes) = (Uses::new(func, is_vector), Shapes::new(func, &defs));
    let covers = |Increment { before, after, .. }, count| {
        defs.order(before) < defs.start(after) && shapes.has_length(before, count)
    };
    let rows = increments
        .values()
        .filter(|&&(increment, count)| covers(increment, count) && is_of_row(&defs, &uses, increment));
    let mut chosen: FxHashMap<_, _> = rows.map(|&(increment, _)| (increment.after, increment)).collect();
    for carry in carries {
        let mut reads = FxHashSet::default();
        let states =
            uses.trace(&defs, carry, |inst, _| match inst.results.first().and_then(|old| increments.get(old)) {
                _ if inst.op == Op::Len => Step::Reads,
                Some(&(increment, count)) if covers(increment, count) => {
                    reads.insert(increment.old);
                    Step::Updates(increment.after)
                }
                _ => Step::Forbidden,
            });
        let traced = reads.iter().filter(|_| states.is_some()).map(|old| increments[old].0);
        chosen.extend(traced.map(|increment| (increment.after, increment)));
    }
    chosen
}

/// Whether a row is read only to be added to, and goes back to its matrix.
fn is_of_row(defs: &Defs, uses: &Uses, Increment { before, after, .. }: Increment) -> bool {
    let contents = |row| uses.of(row).iter().filter(|used| !matches!(used, Use::Arg(Inst { op: Op::Len, .. }, _)));
    let goes_back = |used: &Use| matches!(used, Use::Arg(Inst { op: Op::Set, .. }, 2));
    matches!(defs.op(before), Some((Op::Index | Op::Take, _)))
        && contents(before).count() == 1
        && contents(after).all(goes_back)
}

fn increment(build: &Inst, element: Value, after: Value) -> Option<Increment> {
    let body = &build.blocks[0];
    let def = |value| body.insts.iter().rfind(|inst| inst.results[..] == [value]);
    let sum = def(element)?;
    let addends = match sum.op {
        Op::Add => &sum.args[..],
        Op::Sub => &sum.args[..1],
        _ => &[],
    };
    addends.iter().find_map(|&old| {
        let read = def(old).filter(|read| read.op == Op::Index && read.args[1] == body.params[0])?;
        Some(Increment { before: read.args[0], after, old })
    })
}
