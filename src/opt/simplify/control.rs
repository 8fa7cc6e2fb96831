//! Rules for branches and loops. They leave the results that they replace for dead code removal.

use super::Simplifier;
use crate::ir::{Block, Compare, Inst, IntOp, List, Op, Value};
use rustc_hash::FxHashMap;

/// The most operations, the selects included, that are worth running to save a branch.
const SPECULATED: usize = 8;

impl Simplifier<'_> {
    pub(super) fn simplify_branch(&mut self, mut inst: Inst) {
        if let Some(&[opposite]) = self.args_of(inst.condition(), &Op::Not) {
            inst.set_subject(self.replaced.get(opposite));
            inst.blocks.reverse();
        }
        let condition = inst.condition();
        if let Some(known) = self.int(condition) {
            return self.take_side(inst, known != 0);
        }
        for (side, holds) in inst.blocks.iter_mut().zip([true, false]) {
            self.block(side, Some((condition, holds)));
        }
        if self.only_skips_empty_loop(&inst) {
            return self.take_side(inst, true);
        }
        if self.is_worth_speculating(&inst) {
            let mut sides = inst.blocks.into_iter().map(|block| self.splice(block));
            let (if_true, if_false) = sides.next().zip(sides.next()).expect("a branch has two sides");
            (self.b.span, self.b.rounding) = (inst.span, inst.rounding);
            for (&result, (a, b)) in inst.results.iter().zip(if_true.into_iter().zip(if_false)) {
                let chosen = if a == b { a } else { self.op(Op::Select, &[condition, a, b]) };
                self.replaced.set(result, chosen);
            }
            return;
        }
        let joins: Vec<_> = inst.joins().collect();
        self.keep(inst);
        let mut first = FxHashMap::default();
        for (result, [a, b]) in joins {
            let same = if a == b { a } else { *first.entry((a, b)).or_insert(result) };
            self.replaced.alias(result, same);
        }
    }

    /// Replaces a branch by one of its sides.
    fn take_side(&mut self, mut inst: Inst, holds: bool) {
        let yields = self.splice(inst.blocks.swap_remove(usize::from(!holds)));
        self.replaced.alias_all(&inst.results, &yields);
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
        let [if_true, if_false] = inst.sides();
        let ([before @ .., inner], []) = (&if_true.insts[..], &if_false.insts[..]) else { return false };
        let Some(&[zero, count]) = self.args_of(inst.condition(), &Op::Compare(Compare::Lt)) else { return false };
        let is_natural = self.def(count).is_some_and(|def| matches!(def.op, Op::Len | Op::SameLength));
        let clamps = matches!(self.args_of(count, &Op::Int(IntOp::Max)), Some(&[_, least]) if least == zero);
        let agrees = |(k, &skipped): (usize, &Value)| {
            inner.carry(k).map_or(self.b.values.bits(skipped) == Some(0), |carry| carry.initial == skipped)
        };
        matches!(inner.op, Op::For(_))
            && inner.count() == count
            && before.iter().all(is_cheap)
            && self.int(zero) == Some(0)
            && (is_natural || clamps)
            && if_true.results == inner.results
            && if_false.results.iter().enumerate().all(agrees)
    }

    fn is_worth_speculating(&self, inst: &Inst) -> bool {
        let selected = || inst.joins().filter(|(_, [a, b])| a != b).map(|(result, _)| self.b.ty(result));
        let inside = || inst.blocks.iter().flat_map(|block| &block.insts);
        inside().all(is_cheap)
            && inside().count() + selected().count() <= SPECULATED
            && selected().all(|ty| !ty.is_heap() && !ty.is_lanes())
    }

    pub(super) fn simplify_loop(&mut self, mut inst: Inst) {
        if inst.op != Op::While {
            inst.set_count(self.count(inst.count()));
            if self.should_unroll(&inst) {
                return self.unroll(inst);
            }
        }
        for carry in inst.carries().filter(|carry| carry.next == carry.param) {
            self.replaced.set(carry.param, carry.initial);
        }
        self.block(inst.body_mut(), None);
        let again = (inst.op == Op::While).then(|| self.int(inst.condition())).flatten();
        if again == Some(0) {
            let body = inst.blocks.remove(0);
            body.params.iter().zip(&inst.args).for_each(|(&param, &initial)| self.replaced.set(param, initial));
            let yields = self.splice(body);
            return self.replaced.alias_all(&inst.results, &yields[1..]);
        }
        let body = inst.body_mut();
        if again == Some(1) && body.insts.iter().all(|inner| inner.op != Op::Endless) {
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
            inst.body_mut().replace_uses(&mut |value| self.replaced.get(value));
            self.unfinished = true;
        }
        same
    }

    /// Finds the sums of zeros, the builds that copy a whole array, and the outputs that repeat another.
    fn merge_outputs(&self, inst: &Inst, same: &mut Vec<(Value, Value)>) {
        let body = inst.body();
        let mut totals = FxHashMap::default();
        for (term, total) in inst.sums() {
            let is_zero = self.b.values.bits(term) == Some(0);
            same.push((total, if is_zero { term } else { *totals.entry(term).or_insert(total) }));
        }
        let mut arrays = FxHashMap::default();
        for (element, array) in inst.builds() {
            let read = body.insts.get(self.places[element].index as usize);
            let copied =
                self.def(inst.count()).filter(|length| length.op == Op::Len).map(Inst::subject).filter(|&whole| {
                    read.is_some_and(|read| {
                        read.op == Op::Index && read.result() == element && read.args[..] == [whole, inst.index()]
                    })
                });
            same.push((array, copied.unwrap_or_else(|| *arrays.entry(element).or_insert(array))));
        }
    }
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
