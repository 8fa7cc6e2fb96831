//! Rules for branches and loops. They leave the results that they replace for dead code removal.

use super::Simplifier;
use crate::ir::{Block, Compare, Inst, IntOp, List, Op, Value};
use rustc_hash::FxHashMap;

/// The most operations, the selects included, that are worth running to save a branch.
const SPECULATED: usize = 8;

impl Simplifier<'_> {
    pub(super) fn branch(&mut self, mut inst: Inst) {
        if let Some(&[opposite]) = self.args_of(inst.args[0], &Op::Not) {
            inst.args[0] = self.replaced.get(opposite);
            inst.blocks.swap(0, 1);
        }
        let condition = inst.args[0];
        if let Some(known) = self.int(condition) {
            let yields = self.splice(inst.blocks.swap_remove(usize::from(known == 0)));
            return inst.results.iter().zip(yields).for_each(|(&result, value)| self.replaced.set(result, value));
        }
        self.block(&mut inst.blocks[0], Some((condition, true)));
        self.block(&mut inst.blocks[1], Some((condition, false)));
        if self.only_skips_empty_loop(&inst) {
            let yields = self.splice(inst.blocks.swap_remove(0));
            return inst.results.iter().zip(yields).for_each(|(&result, value)| self.replaced.set(result, value));
        }
        if self.is_cheaper_flat(&inst) {
            let sides: Vec<_> = inst.blocks.into_iter().map(|block| self.splice(block)).collect();
            (self.b.span, self.b.rounding) = (inst.span, inst.rounding);
            for (k, &result) in inst.results.iter().enumerate() {
                let (a, b) = (sides[0][k], sides[1][k]);
                let chosen = if a == b { a } else { self.op(Op::Select, &[condition, a, b]) };
                self.replaced.set(result, chosen);
            }
            return;
        }
        let outputs: Vec<_> = inst.results.iter().copied().zip(sides(&inst)).collect();
        self.keep(inst);
        let mut first = FxHashMap::default();
        for (result, (a, b)) in outputs {
            let same = if a == b { a } else { *first.entry((a, b)).or_insert(result) };
            self.replaced.alias(result, same);
        }
    }

    /// Simplifies a block's instructions into the open block, and gives its results.
    pub(super) fn splice(&mut self, block: Block) -> List {
        for inst in block.insts {
            self.inst(inst);
        }
        block.results.iter().map(|&result| self.replaced.get(result)).collect()
    }

    /// Whether a branch holds just a loop, and otherwise gives what that loop would with no iterations.
    fn only_skips_empty_loop(&self, inst: &Inst) -> bool {
        let ([before @ .., inner], []) = (&inst.blocks[0].insts[..], &inst.blocks[1].insts[..]) else { return false };
        let Some(&[zero, count]) = self.args_of(inst.args[0], &Op::Compare(Compare::Lt)) else { return false };
        let is_natural = self.def(count).is_some_and(|def| matches!(def.op, Op::Len | Op::SameLength));
        let clamps = self.args_of(count, &Op::Int(IntOp::Max)).is_some_and(|args| args[1] == zero);
        let agrees = |(k, &skipped): (usize, &Value)| {
            inner.carry(k).map_or(self.b.values.bits(skipped) == Some(0), |carry| carry.initial == skipped)
        };
        matches!(inner.op, Op::For(_))
            && inner.args[0] == count
            && before.iter().all(is_cheap)
            && self.int(zero) == Some(0)
            && (is_natural || clamps)
            && inst.blocks[0].results == inner.results
            && inst.blocks[1].results.iter().enumerate().all(agrees)
    }

    fn is_cheaper_flat(&self, inst: &Inst) -> bool {
        let selected = || sides(inst).filter(|(a, b)| a != b).map(|(a, _)| self.b.ty(a));
        let inside = || inst.blocks.iter().flat_map(|block| &block.insts);
        inside().all(is_cheap)
            && inside().count() + selected().count() <= SPECULATED
            && selected().all(|ty| !ty.is_heap() && !ty.is_lanes())
    }

    pub(super) fn repeat(&mut self, mut inst: Inst) {
        if inst.op != Op::While {
            inst.args[0] = self.count(inst.args[0]);
            if self.should_unroll(&inst) {
                return self.unroll(inst);
            }
        }
        for carry in inst.carries().filter(|carry| carry.next == carry.param) {
            self.replaced.set(carry.param, carry.initial);
        }
        self.block(&mut inst.blocks[0], None);
        if inst.op == Op::While && self.int(inst.blocks[0].results[0]) == Some(0) {
            let body = inst.blocks.remove(0);
            body.params.iter().zip(&inst.args).for_each(|(&param, &initial)| self.replaced.set(param, initial));
            let yields = self.splice(body);
            return inst.results.iter().zip(&yields[1..]).for_each(|(&last, &next)| self.replaced.set(last, next));
        }
        let body = &mut inst.blocks[0];
        let is_endless = inst.op == Op::While && self.int(body.results[0]) == Some(1);
        if is_endless && body.insts.iter().all(|inner| inner.op != Op::Endless) {
            self.b.reopen(std::mem::take(body));
            self.b.effect(Op::Endless, &[]);
            let results = self.b.current().results.clone();
            *body = self.b.close(&results);
        }
        let mut same = self.merge_carries(&mut inst);
        self.merge_outputs(&inst, &mut same);
        self.keep(inst);
        same.into_iter().for_each(|(result, value)| self.replaced.alias(result, value));
    }

    /// The latest form of a loop's count.
    fn count(&mut self, count: Value) -> Value {
        match self.def(count).map(|inst| (&inst.op, &inst.args[..])) {
            Some((Op::Int(IntOp::Max), &[n, zero])) if self.int(zero) == Some(0) => self.as_length(n).unwrap_or(count),
            _ => self.latest(count),
        }
    }

    /// Replaces the carries that never change or that repeat another. Gives what their last values equal.
    fn merge_carries(&mut self, inst: &mut Inst) -> Vec<(Value, Value)> {
        let (mut first, mut same, mut stale) = (FxHashMap::default(), Vec::new(), false);
        for carry in inst.carries() {
            let (param, last) = match carry.next == carry.param || carry.next == carry.initial {
                true => (carry.initial, carry.initial),
                false => *first.entry((carry.initial, carry.next)).or_insert((carry.param, carry.last)),
            };
            if param != carry.param {
                stale |= self.replaced.get(carry.param) != param;
                self.replaced.set(carry.param, param);
                same.push((carry.last, last));
            }
        }
        if stale {
            inst.blocks[0].replace_uses(&mut |value| self.replaced.get(value));
            self.unfinished = true;
        }
        same
    }

    /// Finds the sums of zeros, the builds that copy a whole array, and the outputs that repeat another.
    fn merge_outputs(&self, inst: &Inst, same: &mut Vec<(Value, Value)>) {
        let body = &inst.blocks[0];
        let mut totals = FxHashMap::default();
        for (term, total) in inst.sums() {
            let is_zero = self.b.values.bits(term) == Some(0);
            same.push((total, if is_zero { term } else { *totals.entry(term).or_insert(total) }));
        }
        let mut arrays = FxHashMap::default();
        for (element, array) in inst.builds() {
            let read = body.insts.get(self.places[element].index as usize);
            let copied = self.args_of(inst.args[0], &Op::Len).map(|args| args[0]).filter(|&whole| {
                read.is_some_and(|read| {
                    read.op == Op::Index && read.result() == element && read.args[..] == [whole, body.params[0]]
                })
            });
            same.push((array, copied.unwrap_or_else(|| *arrays.entry(element).or_insert(array))));
        }
    }
}

/// What the two blocks of a branch give for each result.
fn sides(inst: &Inst) -> impl Iterator<Item = (Value, Value)> {
    inst.blocks[0].results.iter().copied().zip(inst.blocks[1].results.iter().copied())
}

/// Division and roots stay in their branch: a NaN from the side not taken would make a derivative run twice.
fn is_cheap(inst: &Inst) -> bool {
    use Op::*;
    match inst.op {
        Int(op) => !matches!(op, IntOp::Div | IntOp::Rem),
        Add | Sub | Mul | Neg | MulAdd | Scale | ScaleAdd | Abs | Min | Max | ToReal => true,
        Compare(_) | And | Or | Not | Select => true,
        _ => false,
    }
}
