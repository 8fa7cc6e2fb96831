//! Scalar promotion: replaces a carried array with the one element of it that an iteration touches.
//!
//! ```text
//! for i in 0..n { a[k] += f(i); }           =>   t = a[k]; for i in 0..n { t += f(i); } a[k] = t;
//! for i in 0..len(a) { a[i] = f(a[i]); }    =>   a = build(len(a), |i| f(a[i]));
//! ```
//!
//! The index must be invariant, or the loop's own over the whole array. Nested loops that update a matrix thus become
//! nested builds, from the inside out. With an invariant index the loop may also read other elements, as when a table
//! is filled from the row above. Where such a row may alias the one that is updated, as in an elimination, the loop is
//! first versioned on that.

mod plan;

use super::edit::{Editor, rewrite};
use crate::ir::{Carry, Compare, Effects, Func, Inst, Op, Renaming, Ty, Value};
use plan::{MayAlias, Plan, Plans, plan};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

pub fn promote_elements(func: &mut Func, _: &Effects) -> bool {
    promote(func, true)
}

/// Once fusion is over, a loop that reads each element before it writes it is left in place.
pub fn promote_elements_but_sums(func: &mut Func, _: &Effects) -> bool {
    promote(func, false)
}

fn promote(func: &mut Func, may_fuse: bool) -> bool {
    let mut found = plan(func, &FxHashSet::default(), may_fuse);
    let is_versioned = !found.may_alias.is_empty();
    if is_versioned {
        let apart = version_loops(func, &found.may_alias);
        found = plan(func, &apart, may_fuse);
    }
    let Plans { plans, states, reads_elsewhere, .. } = found;
    if plans.is_empty() {
        return is_versioned;
    }
    let mut element_of = |state: Value| (state, func.values.fresh(func.values.ty(state).element()));
    let elements: FxHashMap<_, _> = states.into_iter().map(&mut element_of).collect();
    // What stands for each array until it is known without its element.
    let remainders: Renaming =
        reads_elsewhere.values().map(|&last| (last, func.values.fresh(func.values.ty(last)))).collect();
    rewrite(func, |editor, mut inst| {
        if let Some(last) = inst.results.first().and_then(|read| reads_elsewhere.get(read)) {
            inst.set_subject(remainders[last]);
        }
        let Some(&element) = inst.args.first().and_then(|array| elements.get(array)).filter(|_| inst.blocks.is_empty())
        else {
            let planned: Vec<_> = inst.carries().filter_map(|carry| Some((carry, *plans.get(&carry.last)?))).collect();
            let blocks = inst.blocks.iter_mut().flat_map(|block| block.params.iter_mut().chain(&mut block.results));
            for value in blocks.chain(&mut inst.args).chain(&mut inst.results) {
                *value = *elements.get(value).unwrap_or(value);
            }
            return convert(editor, inst, &planned, &elements, &remainders);
        };
        match (&inst.op, &inst.args[..]) {
            (Op::Index, _) => editor.replace_everywhere(inst.result(), element),
            (Op::Set, &[_, _, item]) => editor.replace_everywhere(elements[&inst.result()], item),
            (Op::Take, _) => {
                let ([rest, taken], blank) = (inst.taken(), editor.b.blank(editor.b.ty(element)));
                editor.replace_everywhere(elements[&rest], blank);
                editor.replace_everywhere(taken, element);
            }
            _ => {}
        }
    });
    true
}

/// Writes each loop for indices that differ and for equal ones. Gives the reads of the first kind.
fn version_loops(func: &mut Func, tests: &FxHashMap<Value, MayAlias>) -> FxHashSet<Value> {
    let mut apart = FxHashSet::default();
    rewrite(func, |editor, inst| {
        let Some(&MayAlias { ref reads, read, written }) = inst.carries().find_map(|carry| tests.get(&carry.last))
        else {
            return editor.b.push(inst);
        };
        let mut if_equal = inst.clone();
        if_equal.body_mut().visit_mut(&mut |access| {
            if access.op == Op::Index && reads.contains(&access.result()) {
                access.set_position(written);
            }
        });
        let differ = editor.b.compare(Compare::Ne, read, written);
        let copies = editor.version(differ, &inst, &if_equal);
        apart.extend(reads.iter().map(|read| copies[read]));
    });
    apart
}

/// Writes a loop whose body already works on elements, with what turns arrays into elements and back.
fn convert(editor: &mut Editor, mut inst: Inst, planned: &[(Carry, Plan)], elements: &Renaming, remainders: &Renaming) {
    if planned.is_empty() {
        return editor.b.push(inst);
    }
    let slots: FxHashMap<_, _> = inst.results.iter().enumerate().map(|(k, &result)| (result, k)).collect();
    let (mut built, mut stored) = (FxHashMap::default(), Vec::new());
    for &(carry, plan) in planned {
        match plan {
            Plan::Pushes(element) => _ = built.insert(carry.last, element),
            Plan::Each { .. } => {
                let index = inst.index();
                let old = editor.prepend(inst.body_mut(), |editor| editor.b.op(Op::Index, &[carry.initial, index]));
                editor.replace_everywhere(elements[&carry.param], old);
                built.insert(carry.last, elements[&carry.next]);
            }
            Plan::Only(index) | Plan::OnlyIfRun(index) => {
                let (ty, k) = (editor.b.ty(carry.initial), slots[&carry.last]);
                let runs = editor.has_iterations(&inst).filter(|_| plan != Plan::Only(index));
                let runs = runs.unwrap_or_else(|| editor.b.bool(true));
                let taken = editor.b.branch(runs, |b, runs| match runs {
                    true if ty.element().is_heap() => {
                        b.inst(Op::Take, &[carry.initial, index], Vec::new(), &[ty, ty.element()])
                    }
                    true => smallvec![carry.initial, b.op(Op::Index, &[carry.initial, index])],
                    false => smallvec![carry.initial, b.blank(ty.element())],
                });
                let [rest, element] = taken[..] else { unreachable!("each side gives both") };
                (inst.initials_mut()[k], inst.results[k]) = (element, editor.b.values.fresh(ty.element()));
                remainders
                    .get(&carry.last)
                    .into_iter()
                    .for_each(|&remainder| editor.replace_everywhere(remainder, rest));
                stored.push((carry.last, runs, [rest, index, inst.results[k]]));
            }
        }
    }
    inst.retain_outputs(|result| !built.contains_key(&result));
    for (carry, _) in planned.iter().filter(|(carry, _)| built.contains_key(&carry.last)) {
        inst.body_mut().results.push(built[&carry.last]);
        inst.results.push(carry.last);
    }
    editor.b.push(inst);
    for (carry, _) in planned.iter().filter(|&&(_, plan)| plan == Plan::Each { is_tracked: true }) {
        if editor.b.ty(carry.last) == Ty::REAL_ARRAY {
            editor.b.effect(Op::Track, &[carry.last]);
        }
    }
    for (last, runs, args @ [rest, ..]) in stored {
        let updated = editor.b.branch(runs, |b, runs| smallvec![if runs { b.op(Op::Set, &args) } else { rest }])[0];
        editor.replace_everywhere(last, updated);
    }
}
