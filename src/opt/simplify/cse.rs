//! Common subexpression elimination: finds instructions, whole loops included, that repeat an earlier one.

use super::{Place, Simplifier};
use crate::ir::{Block, Effect, Inst, Op, Renaming, Rounding, Value};
use rustc_hash::FxHasher;
use std::hash::{Hash, Hasher};

impl Simplifier<'_> {
    /// Appends an instruction, unless an earlier one gives the same results.
    pub(super) fn keep(&mut self, inst: Inst) {
        let hash = (self.effects.of_op(&inst.op) < Effect::Memory).then(|| self.hash(&inst));
        // An entry may outlive its block, but whatever is at its place now is in scope.
        let earlier = hash.and_then(|hash| self.at(*self.seen.get(&hash)?));
        if let Some(earlier) = earlier.filter(|earlier| self.repeats(earlier, &inst)) {
            let same = earlier.results.clone();
            return self.replaced.alias_all(&inst.results, &same);
        }
        let place = self.append(inst);
        self.seen.extend(hash.map(|hash| (hash, place)));
    }

    pub(super) fn append(&mut self, inst: Inst) -> Place {
        let place = Place { depth: self.depth(), index: self.b.current().insts.len() as u32 };
        for &result in &inst.results {
            self.places[result] = place;
        }
        self.note_length_check(&inst);
        self.b.push(inst);
        place
    }

    fn hash(&self, inst: &Inst) -> u64 {
        let mut hasher = FxHasher::default();
        inst.op.hash(&mut hasher);
        match inst.args[..] {
            [a, b] if inst.op.commutes() => (a.min(b), a.max(b)).hash(&mut hasher),
            [array, index] if inst.op == Op::Index => (array, self.unbounded(index)).hash(&mut hasher),
            _ => inst.args.hash(&mut hasher),
        }
        for inner in inst.blocks.iter().flat_map(|block| &block.insts) {
            inner.op.hash(&mut hasher);
            inner.args.iter().filter(|&&arg| self.is_outer(arg)).for_each(|arg| arg.hash(&mut hasher));
        }
        hasher.finish()
    }

    fn unbounded(&self, index: Value) -> Value {
        self.def(index).filter(|check| check.op == Op::Bound).map_or(index, Inst::passed)
    }

    fn repeats(&self, earlier: &Inst, later: &Inst) -> bool {
        if let (Op::Index, Op::Index, &[array, index]) = (&earlier.op, &later.op, &earlier.args[..])
            && later.args[..] == [array, self.unbounded(index)]
        {
            return self.b.ty(earlier.result()) == self.b.ty(later.result());
        }
        self.matches(earlier, later, &mut Renaming::default()) && self.effects.of(later) < Effect::Memory
    }

    fn matches(&self, earlier: &Inst, later: &Inst, renaming: &mut Renaming) -> bool {
        let swapped = || later.op.commutes() && same(earlier.args.iter().rev(), &later.args, renaming);
        let may_differ = earlier.rounding == Rounding::Relaxed
            && later.rounding != Rounding::Relaxed
            && matches!(later.op, Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Neg | Op::MulAdd);
        let ty = |&value: &Value| self.b.ty(value);
        earlier.op == later.op
            && !may_differ
            && (same(earlier.args.iter(), &later.args, renaming) || swapped())
            && earlier.results.iter().map(ty).eq(later.results.iter().map(ty))
            && earlier.blocks.iter().zip(&later.blocks).all(|(a, b)| self.blocks_match(a, b, renaming))
    }

    fn blocks_match(&self, earlier: &Block, later: &Block, renaming: &mut Renaming) -> bool {
        renaming.extend(earlier.params.iter().copied().zip(later.params.iter().copied()));
        earlier.insts.len() == later.insts.len()
            && earlier.insts.iter().zip(&later.insts).all(|(a, b)| {
                renaming.extend(a.results.iter().copied().zip(b.results.iter().copied()));
                self.matches(a, b, renaming)
            })
            && same(earlier.results.iter(), &later.results, renaming)
    }
}

fn same<'a>(earlier: impl Iterator<Item = &'a Value>, later: &[Value], renaming: &Renaming) -> bool {
    earlier.map(|value| *renaming.get(value).unwrap_or(value)).eq(later.iter().copied())
}
