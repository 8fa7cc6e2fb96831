//! Replaces a carried array with the one element of it that an iteration touches.
//!
//! If that is the element at the loop's index, the loop becomes a build. If it is the same in every iteration, the
//! loop carries the element. Nested loops that update a matrix thus become nested builds, from the inside out. The
//! loop may also read other elements, as when a table is filled from the row above. Where one such row may turn out to
//! be the one that is updated, as in an elimination, the loop is first copied for each case.

use super::analysis::{Defs, Ranges, Shapes, Step, Use, Uses};
use super::edit::{Editor, rewrite};
use crate::ir::{Block, Carry, Compare, Effects, Func, Inst, List, Op, Renaming, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

#[derive(Clone, Copy, PartialEq)]
enum Plan {
    /// Each iteration updates the element at its index.
    Each,
    /// Each iteration pushes this element onto an array that starts empty.
    Pushes(Value),
    /// Every iteration updates the element at this index.
    Only(Value),
    /// The same, but the element is only sure to exist if the loop runs.
    OnlyIfRun(Value),
}

pub fn carry_elements(func: &mut Func, _: &Effects) -> bool {
    let mut found = plan(func, &FxHashSet::default());
    let is_split = !found.doubts.is_empty();
    if is_split {
        let apart = split_cases(func, &found.doubts);
        found = plan(func, &apart);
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

/// Carries go by their last values.
#[derive(Default)]
struct Plans {
    plans: FxHashMap<Value, Plan>,
    /// All the states of those carries.
    states: FxHashSet<Value>,
    /// Each read of an element that its loop does not update, and the carry.
    reads_elsewhere: Renaming,
    doubts: FxHashMap<Value, Doubt>,
}

/// Reads of a row that may be the one that is updated.
struct Doubt {
    reads: List,
    /// Their index, without its checks, and that of the update.
    indices: [Value; 2],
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

/// The reads in `apart` are known not to be of the element that their loop updates.
fn plan(func: &Func, apart: &FxHashSet<Value>) -> Plans {
    let is_array = |value| func.values.ty(value).is_array();
    let (mut loops, mut updates) = (Vec::new(), false);
    func.body.visit(&mut |inst| {
        updates |= matches!(inst.op, Op::Set | Op::Push);
        loops.extend(inst.carries().filter(|carry| is_array(carry.param)).map(|carry| (inst, carry)));
    });
    let mut found = Plans::default();
    if updates && !loops.is_empty() {
        let (defs, uses) = (Defs::new(func), Uses::new(func, |value| func.values.ty(value).is_heap()));
        let carried = loops.iter().map(|(_, carry)| carry.param).collect();
        let planner = Planner { defs: &defs, uses, shapes: Shapes::new(func, &defs), carried, apart };
        for (inst, carry) in loops {
            let mut elsewhere = Vec::new();
            if !found.states.contains(&carry.param)
                && let Some((plan, states)) =
                    planner.pushes(inst, carry).or_else(|| planner.updates(inst, carry, &mut elsewhere))
            {
                let doubtful: Vec<_> =
                    elsewhere.iter().filter(|&&(_, is_apart)| !is_apart).map(|&(read, _)| read).collect();
                if doubtful.is_empty() {
                    found.plans.insert(carry.last, plan);
                    found.states.extend(states);
                    found.reads_elsewhere.extend(elsewhere.into_iter().map(|(read, _)| (read.result(), carry.last)));
                } else {
                    found.doubts.extend(planner.doubt(inst, plan, &doubtful).map(|doubt| (carry.last, doubt)));
                }
            }
        }
    }
    found
}

struct Planner<'a> {
    defs: &'a Defs<'a>,
    uses: Uses<'a>,
    shapes: Shapes<'a>,
    carried: FxHashSet<Value>,
    apart: &'a FxHashSet<Value>,
}

impl<'a> Planner<'a> {
    fn pushes(&self, inst: &Inst, carry: Carry) -> Option<(Plan, FxHashSet<Value>)> {
        let (Op::Push, &[array, element]) = self.defs.op(carry.next)? else { return None };
        let states = [carry.param, carry.next];
        let fits = inst.op != Op::While
            && array == carry.param
            && self.defs.values.is_constant(carry.initial)
            && states.iter().all(|&state| self.uses.of(state).len() == 1);
        fits.then(|| (Plan::Pushes(element), states.into_iter().collect()))
    }

    /// Adds the reads at other indices to `elsewhere`, each with whether it is sure to be of another element.
    fn updates(
        &self,
        inst: &Inst,
        carry: Carry,
        elsewhere: &mut Vec<(&'a Inst, bool)>,
    ) -> Option<(Plan, FxHashSet<Value>)> {
        let mut accesses: Vec<&Inst> = Vec::new();
        let states = self.uses.trace(self.defs, carry, |access, k| {
            if k > 0 || !matches!(access.op, Op::Index | Op::Set | Op::Take) {
                return Step::Forbidden;
            }
            accesses.push(access);
            if access.op == Op::Index { Step::Reads } else { Step::Updates(access.result()) }
        })?;
        let written =
            self.defs.unchecked(accesses.iter().find(|access| access.op != Op::Index).or(accesses.first())?.args[1]);
        for other in accesses.extract_if(.., |access| self.defs.unchecked(access.args[1]) != written) {
            let (read, mut ranges) = (self.defs.unchecked(other.args[1]), Ranges::new(self.defs));
            let is_apart = self.apart.contains(&other.result())
                || ranges.is_at_most(read, written, 1, &[])
                || ranges.is_at_most(written, read, 1, &[]);
            (other.op == Op::Index).then(|| elsewhere.push((other, is_apart)))?;
        }
        let (index, first_param) = (accesses.first()?.args[1], inst.blocks[0].params[0]);
        if self.defs.unchecked(index) == first_param && inst.op != Op::While {
            // The old array holds each row until the build ends, so a row that is updated in place would be copied.
            let is_only_read = |&old: &Value| {
                let reads = |used: &Use| matches!(used, Use::Arg(inst, 0) if matches!(inst.op, Op::Index | Op::Len));
                self.uses.of(old).iter().all(reads)
            };
            let olds = accesses.iter().filter(|access| access.op != Op::Set).flat_map(|access| access.results.last());
            // An array that an outer loop keeps adding to is better left in place.
            let accumulates = self.carried.contains(&carry.initial) && accesses[0].op == Op::Index;
            let fits = self.shapes.has_length(carry.initial, inst.args[0])
                && olds.into_iter().all(is_only_read)
                && !accumulates
                && elsewhere.is_empty();
            return fits.then_some((Plan::Each, states));
        }
        let is_fixed = self.defs.order(index) < self.defs.order(first_param)
            && accesses.iter().all(|access| access.args[1] == index);
        let mut certain =
            inst.blocks[0].insts.iter().take_while(|inst| !inst.any(&mut |inst| matches!(inst.op, Op::Assert(_))));
        let plan = if self.is_in_range(index, carry.initial) {
            Plan::Only(index)
        } else {
            certain.find(|inst| std::ptr::eq(*inst, accesses[0]))?;
            Plan::OnlyIfRun(index)
        };
        is_fixed.then_some((plan, states))
    }

    /// A doubt that one test before an innermost loop settles.
    fn doubt(&self, inst: &Inst, plan: Plan, reads: &[&Inst]) -> Option<Doubt> {
        let (Plan::Only(written) | Plan::OnlyIfRun(written)) = plan else { return None };
        let (body, index) = (&inst.blocks[0], self.defs.unchecked(reads[0].args[1]));
        let is_settled = self.defs.order(index) < self.defs.order(body.params[0])
            && reads.iter().all(|read| self.defs.unchecked(read.args[1]) == index)
            && self.defs.values.ty(reads[0].result()).is_array()
            && !body.any(&mut |inst| inst.op.is_loop());
        is_settled.then(|| Doubt { reads: reads.iter().map(|read| read.result()).collect(), indices: [index, written] })
    }

    /// Whether an element exists even if the loop that uses it never runs.
    fn is_in_range(&self, index: Value, array: Value) -> bool {
        match (self.defs.op(index), self.defs.count(index), self.defs.values.as_int(index)) {
            (Some((Op::Bound, &[_, length])), ..) | (_, Some(length), _) => self.shapes.has_length(array, length),
            (.., Some(index)) => {
                self.shapes.constant(self.shapes.length(array)).is_some_and(|n| (0..n).contains(&index))
            }
            _ => false,
        }
    }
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
