//! Replaces a carried array with the one element of it that an iteration touches.
//!
//! If that is the element at the loop's index, the loop becomes a build. If it is the same in every iteration, the
//! loop carries the element. Nested loops that update a matrix thus become nested builds, from the inside out. The
//! loop may also read other elements, as when a table is filled from the row above. Where one such row may turn out to
//! be the one that is updated, as in an elimination, the loop is first copied for each case.

mod plan;

use super::edit::{Editor, rewrite};
use crate::ir::{Block, Carry, Compare, Effects, Func, Inst, List, Op, Renaming, Value};
use plan::{Doubt, Plan, Plans, plan};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

pub fn promote_elements(func: &mut Func, _: &Effects) -> bool {
    carry(func, true)
}

/// Once fusion is over, a loop that reads each element before it writes it is left in place.
pub fn promote_elements_but_sums(func: &mut Func, _: &Effects) -> bool {
    carry(func, false)
}

fn carry(func: &mut Func, may_fuse: bool) -> bool {
    let mut found = plan(func, &FxHashSet::default(), may_fuse);
    let is_split = !found.doubts.is_empty();
    if is_split {
        let apart = split_cases(func, &found.doubts);
        found = plan(func, &apart, may_fuse);
    }
    let Plans { plans, states, reads_elsewhere, .. } = found;
    if plans.is_empty() {
        return is_split;
    }
    let mut element_of = |state: Value| (state, func.values.fresh(func.values.ty(state).element()));
    let elements: FxHashMap<_, _> = states.into_iter().map(&mut element_of).collect();
    // What stands for each array until it is known without its element.
    let remainders: Renaming =
        reads_elsewhere.values().map(|&last| (last, func.values.fresh(func.values.ty(last)))).collect();
    rewrite(func, |editor, mut inst| {
        if let Some(last) = inst.results.first().and_then(|read| reads_elsewhere.get(read)) {
            inst.args[0] = remainders[last];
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
        match inst.op {
            Op::Index => editor.replace_everywhere(inst.result(), element),
            Op::Set => editor.replace_everywhere(elements[&inst.result()], inst.args[2]),
            Op::Take => {
                let blank = editor.b.blank(editor.b.ty(element));
                editor.replace_everywhere(elements[&inst.results[0]], blank);
                editor.replace_everywhere(inst.results[1], element);
            }
            _ => {}
        }
    });
    true
}

/// Writes each loop for indices that differ and for equal ones. Gives the reads of the first kind.
fn split_cases(func: &mut Func, doubts: &FxHashMap<Value, Doubt>) -> FxHashSet<Value> {
    let mut apart = FxHashSet::default();
    rewrite(func, |editor, mut inst| {
        let b = &mut editor.b;
        let Some(Doubt { reads, indices }) = inst.carries().find_map(|carry| doubts.get(&carry.last)) else {
            return b.push(inst);
        };
        let (differ, mut copies) = (b.compare(Compare::Ne, indices[0], indices[1]), Renaming::default());
        b.open();
        b.copy(None, &mut copies, &inst);
        let copy = b.close(&inst.results.iter().map(|result| copies[result]).collect::<List>());
        apart.extend(reads.iter().map(|read| copies[read]));
        inst.blocks[0].visit_mut(&mut |read| {
            if read.op == Op::Index && reads.contains(&read.result()) {
                read.args[1] = indices[1];
            }
        });
        let own: List = inst.results.iter().map(|&result| b.values.fresh(b.ty(result))).collect();
        let results = std::mem::replace(&mut inst.results, own.clone());
        let blocks = vec![copy, Block { insts: vec![inst], results: own, ..Block::default() }];
        b.push(Inst { blocks, results, ..b.defining(differ, Op::If, &[differ]) });
    });
    apart
}

/// Writes a loop whose body already works on elements, with what turns arrays into elements and back.
fn convert(editor: &mut Editor, mut inst: Inst, planned: &[(Carry, Plan)], elements: &Renaming, remainders: &Renaming) {
    if planned.is_empty() {
        return editor.b.push(inst);
    }
    let slots: FxHashMap<_, _> = inst.results.iter().enumerate().map(|(k, &result)| (result, k)).collect();
    let control = usize::from(inst.op != Op::While);
    let (mut built, mut stored) = (FxHashMap::default(), Vec::new());
    for &(carry, plan) in planned {
        match plan {
            Plan::Pushes(element) => _ = built.insert(carry.last, element),
            Plan::Each => {
                let index = inst.blocks[0].params[0];
                let old = editor.prepend(&mut inst.blocks[0], |editor| editor.b.op(Op::Index, &[carry.initial, index]));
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
                (inst.args[control + k], inst.results[k]) = (taken[1], editor.b.values.fresh(ty.element()));
                remainders
                    .get(&carry.last)
                    .into_iter()
                    .for_each(|&remainder| editor.replace_everywhere(remainder, taken[0]));
                stored.push((carry.last, runs, [taken[0], index, inst.results[k]]));
            }
        }
    }
    inst.retain_outputs(|result| !built.contains_key(&result));
    for (carry, _) in planned.iter().filter(|(carry, _)| built.contains_key(&carry.last)) {
        inst.blocks[0].results.push(built[&carry.last]);
        inst.results.push(carry.last);
    }
    editor.b.push(inst);
    for (last, runs, args) in stored {
        let updated = editor.b.branch(runs, |b, runs| smallvec![if runs { b.op(Op::Set, &args) } else { args[0] }])[0];
        editor.replace_everywhere(last, updated);
    }
}
