//! Loop fusion, within one block. The first loop moves down to the second.
//!
//! ```text
//!    for i in 0..n { s += a[i]; } for j in 0..n { t += a[j] * a[j]; }
//! => for j in 0..n { s += a[j]; t += a[j] * a[j]; }
//! ```
//!
//! They must have the same count, and either read the same elements, or the second reads only what the first builds in
//! the same iteration. Nothing in between may use the first or update what it reads, and neither may cost the other its
//! lanes.

use crate::analysis::{Aliases, is_costly, is_vector_math};
use crate::ir::{Block, Effect, Effects, Func, Inst, List, Loop, Op, Order, Renaming, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::mem::take;

/// The largest body that fusion makes.
const LARGEST_BODY: usize = 300;

pub fn fuse_loops(func: &mut Func, effects: &Effects) -> bool {
    let has_siblings = |block: &Block| block.insts.iter().filter(|inst| inst.as_counted().is_some()).nth(1).is_some();
    if !has_siblings(&func.body) && !func.body.any(&mut |inst| inst.blocks.iter().any(has_siblings)) {
        return false;
    }
    let mut fuser = Fuser { effects, aliases: Aliases::new(func), checks: FxHashMap::default(), changed: false };
    fuser.block(&mut func.body);
    fuser.changed
}

struct Fuser<'a> {
    effects: &'a Effects,
    aliases: Aliases,
    /// The ints that each check shows its result to equal.
    checks: FxHashMap<Value, List>,
    changed: bool,
}

impl Fuser<'_> {
    fn block(&mut self, block: &mut Block) {
        let mut insts: Vec<Option<Inst>> = Vec::with_capacity(block.insts.len());
        // The position of the loop that gives each value, and the loops whose results nothing has used yet.
        let (mut owners, mut movable) = (FxHashMap::default(), FxHashSet::default());
        let mut last_loop = None;
        for mut inst in take(&mut block.insts) {
            inst.blocks.iter_mut().for_each(|block| self.block(block));
            if inst.op.is_check() {
                let equal = if inst.op == Op::SameLength { 2 } else { 1 };
                self.checks.insert(inst.result(), inst.args[..equal].into());
            }
            let mut used: SmallVec<[usize; 4]> = SmallVec::new();
            if !movable.is_empty() {
                inst.visit_uses(&mut |value| used.extend(owners.get(&value).copied().filter(|k| movable.remove(k))));
            }
            if inst.as_counted().is_some() {
                used.sort_unstable();
                let neighbour = last_loop.filter(|k| movable.contains(k));
                for (k, is_producer) in used.into_iter().rev().map(|k| (k, true)).chain(neighbour.map(|k| (k, false))) {
                    if let Some(first) = insts[k].take_if(|first| self.should_fuse(first, &inst, is_producer)) {
                        movable.remove(&k);
                        self.fuse(first, &mut inst);
                    }
                }
                owners.extend(inst.results.iter().map(|&result| (result, insts.len())));
                movable.insert(insts.len());
                last_loop = Some(insts.len());
            }
            insts.push(Some(inst));
        }
        block.insts = insts.into_iter().flatten().collect();
    }

    /// Whether `value` is `source`, perhaps after checks.
    fn passes(&self, source: Value, value: Value, depth: u32) -> bool {
        let inputs = self.checks.get(&value).filter(|_| depth > 0);
        value == source
            || inputs.is_some_and(|inputs| inputs.iter().any(|&input| self.passes(source, input, depth - 1)))
    }

    fn should_fuse(&self, first: &Inst, second: &Inst, is_producer: bool) -> bool {
        let (Some(a), Some(b)) = (first.as_counted(), second.as_counted()) else { return false };
        let (first_body, second_body) = (first.body(), second.body());
        let slows = |serial: Loop, other: Loop, body: &Block| {
            let needs_lanes = other.sums > 0 && other.order == Order::Lanes;
            serial.carries > 0 && other.carries == 0 && (needs_lanes || body.insts.iter().any(is_costly))
        };
        self.passes(first.count(), second.count(), 6)
            && (a.sums == 0 || b.sums == 0 || a.order == b.order)
            && (a.block == b.block || self.suits_any_blocks(first) || self.suits_any_blocks(second))
            && first_body.size() + second_body.size() <= LARGEST_BODY
            && if is_producer { self.reads_in_step(first, second) } else { self.share_reads(first, second) }
            && !slows(a, b, second_body)
            && !slows(b, a, first_body)
            && !(is_vector_math(first) && second_body.any(&mut |inst| inst.op.is_loop()))
            && !(is_vector_math(second) && first_body.any(&mut |inst| inst.op.is_loop()))
            && self.effects.of(first) <= Effect::Partial
            && !self.aliases.is_updated(first_body, self.aliases.extent(first).end..self.aliases.extent(second).end)
    }

    fn suits_any_blocks(&self, inst: &Inst) -> bool {
        inst.as_counted().is_some_and(|shape| shape.carries + shape.sums == 0) && self.effects.of(inst) < Effect::Memory
    }

    /// Whether the second loop uses only the element that the first builds in the same iteration.
    fn reads_in_step(&self, first: &Inst, second: &Inst) -> bool {
        let (mut uses, mut reads) = (0, 0);
        second.visit_uses(&mut |value| uses += usize::from(first.results.contains(&value)));
        second.visit(&mut |inst| reads += usize::from(self.element_read(first, second.index(), inst).is_some()));
        uses == reads
    }

    /// The element of the first loop that an instruction of the second reads.
    fn element_read(&self, first: &Inst, index: Value, inst: &Inst) -> Option<Value> {
        let is_in_step = inst.op == Op::Index && self.passes(index, inst.access().index, 4);
        first.builds().find(|&(_, array)| is_in_step && array == inst.subject()).map(|(element, _)| element)
    }

    /// Whether two plain loops load the same elements.
    fn share_reads(&self, first: &Inst, second: &Inst) -> bool {
        let is_plain = |inst: &Inst| {
            inst.initials().is_empty()
                && self.effects.of(inst) <= Effect::Partial
                && !inst.body().any(&mut |inner| inner.op.is_loop())
        };
        let loaded = |inst: &Inst| -> List {
            let in_step = |read: &&Inst| read.op == Op::Index && self.passes(inst.index(), read.access().index, 4);
            inst.body().insts.iter().filter(in_step).map(Inst::subject).collect()
        };
        let arrays = loaded(first);
        is_plain(first) && is_plain(second) && loaded(second).iter().any(|array| arrays.contains(array))
    }

    fn fuse(&mut self, mut first: Inst, second: &mut Inst) {
        let (Some(a), Some(b)) = (first.as_counted(), second.as_counted()) else {
            unreachable!("both are counted loops")
        };
        let block = if self.suits_any_blocks(&first) { b.block } else { a.block };
        let (old_index, index) = (first.index(), second.index());
        first.replace_uses(&mut |value| if value == old_index { index } else { value });
        let mut elements = Renaming::default();
        second.visit(&mut |inst| {
            elements.extend(self.element_read(&first, index, inst).map(|element| (inst.result(), element)))
        });
        remove(second.body_mut(), &elements);
        second.replace_uses(&mut |value| *elements.get(&value).unwrap_or(&value));

        let interleave = |ours: &[Value], theirs: &[Value]| -> List {
            let (ours_kept, theirs_kept) = (a.carries + a.sums, b.carries + b.sums);
            let sums = [&ours[a.carries..ours_kept], &theirs[b.carries..theirs_kept]].concat();
            [&ours[..a.carries], &theirs[..b.carries], &sums, &ours[ours_kept..], &theirs[theirs_kept..]]
                .concat()
                .into()
        };
        let body = second.body_mut();
        body.params.insert_from_slice(1, first.carried());
        body.results = interleave(first.yields(), &body.results);
        body.insts.splice(0..0, take(&mut first.body_mut().insts));
        second.args.insert_from_slice(1, first.initials());
        second.results = interleave(&first.results, &second.results);
        let order = if a.sums > 0 { a.order } else { b.order };
        second.op = Op::For(Loop { carries: a.carries + b.carries, sums: a.sums + b.sums, order, block });
        self.changed = true;
    }
}

/// Removes the instructions whose results are replaced.
fn remove(block: &mut Block, replaced: &Renaming) {
    block.insts.retain_mut(|inst| {
        inst.blocks.iter_mut().for_each(|block| remove(block, replaced));
        !inst.results.first().is_some_and(|result| replaced.contains_key(result))
    });
}
