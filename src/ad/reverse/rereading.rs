//! Chooses the inner loops whose transposes read a rewound array again, so that their reads need no storing.
//!
//! A factorisation reads its matrix n³ times and writes it n² times, so undoing the writes takes far less memory.
//! Rewinding holds the last version, which may cost a copy. So it is kept to arrays that were just made, and to the inputs of
//! the derivative, which their first write copies anyway.

use crate::ad::activity::Activity;
use crate::analysis::{Defs, Step, Uses};
use crate::ir::{Block, Carry, Func, Inst, List, Op, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// The arrays from outside that each such loop reads, by the first parameter of its body.
pub type Rereads = FxHashMap<Value, List>;

pub fn choose(func: &Func, activity: &Activity, is_root: bool) -> Rereads {
    let mut nests = Vec::new();
    func.body.visit(&mut |inst| {
        let arrays = inst.carries().filter(|it| func.values.ty(it.param).is_array() && activity.is_active(it.param));
        nests.extend(arrays.filter(|_| inst.is_nest()));
    });
    if nests.is_empty() {
        return Rereads::default();
    }
    let (defs, uses) = (Defs::new(func), Uses::new(func, |value| func.values.ty(value).is_array()));
    let mut chooser = Chooser { defs: &defs, uses, activity, is_root, chosen: Rereads::default() };
    chooser.block(&func.body, 0);
    chooser.chosen
}

struct Chooser<'a> {
    defs: &'a Defs<'a>,
    uses: Uses<'a>,
    activity: &'a Activity,
    is_root: bool,
    chosen: Rereads,
}

impl Chooser<'_> {
    /// `since` is the order at which the innermost loop around the block starts.
    fn block(&mut self, block: &Block, since: u32) {
        for inst in &block.insts {
            for carry in inst.carries().filter(|carry| self.activity.is_active(carry.param)) {
                let origin = if self.is_root { Defs::origin } else { Defs::creation };
                if self.is_array(carry.param) && origin(self.defs, carry.initial, since).is_some() {
                    self.nest(inst, carry);
                }
            }
            let since = inst.results.first().filter(|_| inst.op.is_loop()).map_or(since, |&last| self.defs.start(last));
            inst.blocks.iter().for_each(|block| self.block(block, since));
        }
    }

    fn nest(&mut self, the_loop: &Inst, carry: Carry) -> Option<()> {
        let (mut parts, mut writes) = (FxHashSet::default(), FxHashSet::default());
        self.trace(carry, &mut parts, &mut writes)?;
        let mut deepest = 0;
        visit_with_depth(the_loop.body(), 0, &mut |inst, depth| {
            match inst.op {
                Op::Set if writes.contains(&inst.result()) => deepest = deepest.max(depth),
                Op::Index | Op::Slice if parts.contains(&inst.subject()) && self.is_array(inst.result()) => {
                    parts.insert(inst.result());
                }
                _ => {}
            }
            true
        });
        visit_with_depth(the_loop.body(), 0, &mut |inst, depth| {
            if !inst.op.is_loop() || inst.carries().any(|carry| parts.contains(&carry.param)) {
                return true;
            }
            let (start, mut read, mut is_deeper) = (self.defs.order(inst.body().params[0]), List::new(), false);
            inst.visit_uses(&mut |value| {
                let is_outer = parts.contains(&value) && self.defs.order(value) < start;
                read.extend((is_outer && !read.contains(&value)).then_some(value));
            });
            visit_with_depth(inst.body(), depth + 1, &mut |inner, depth| {
                is_deeper |= depth > deepest && inner.op == Op::Index && parts.contains(&inner.access().array);
                true
            });
            if is_deeper {
                self.chosen.entry(inst.body().params[0]).or_default().extend(read);
            }
            false
        });
        Some(())
    }

    fn is_array(&self, value: Value) -> bool {
        self.defs.values.ty(value).is_array()
    }

    /// Adds the versions of an array and of the rows that are taken out of it, if each is only read and written.
    fn trace(&self, carry: Carry, versions: &mut FxHashSet<Value>, writes: &mut FxHashSet<Value>) -> Option<()> {
        let mut takes = Vec::new();
        versions.extend(self.uses.trace(self.defs, carry, |inst, k| match (&inst.op, k) {
            (Op::Set | Op::Take, 0) => {
                writes.insert(inst.result());
                takes.extend((inst.op == Op::Take).then_some(inst));
                Step::Updates(inst.result())
            }
            (Op::Set, _) if inst.item() == carry.next => Step::Reads,
            (Op::Index | Op::Len | Op::Slice, _) => Step::Reads,
            _ => Step::Forbidden,
        })?);
        takes.into_iter().try_for_each(|take| self.trace(self.uses.round_trip(self.defs, take)?, versions, writes))
    }
}

/// Visits instructions with the number of loops around each, and goes inside those for which the visitor says so.
fn visit_with_depth(block: &Block, depth: usize, visitor: &mut impl FnMut(&Inst, usize) -> bool) {
    for inst in &block.insts {
        if visitor(inst, depth) {
            inst.blocks.iter().for_each(|it| visit_with_depth(it, depth + usize::from(inst.op.is_loop()), visitor));
        }
    }
}
