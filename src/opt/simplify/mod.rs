//! Constant folding, algebraic simplification, common subexpression elimination, if-conversion and full unrolling, in
//! one forward walk.
//!
//! ```text
//!    sum(map([x, -(-x)], |y| sin(y * 1.0)))
//! => t = sin(x); t + t
//! ```
//!
//! A rule keeps every bit unless the rounding is relaxed, and leaves a check that would fail to fail. Whatever a rule
//! makes goes through the same rules, so a short loop that is unrolled here folds at once.

mod arrays;
mod control;
mod cse;
mod ints;
mod reals;
mod unroll;

use super::Growth;
use super::edit::Replacements;
use crate::analysis::SHORT;
use crate::ir::{Block, Builder, Compare, Effects, Func, Inst, Op, Ty, Value};
use crate::source::Span;
use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;

use std::mem::take;

/// Simplifies, unrolling as far as `growth` allows. Tells whether another walk would find more.
pub fn simplify(func: &mut Func, effects: &Effects, growth: &mut Growth) -> bool {
    let count = func.values.count();
    let mut simplifier = Simplifier {
        b: Builder::over(take(&mut func.values), Span::default()),
        effects,
        places: SecondaryMap::with_capacity(count),
        replaced: Replacements::default(),
        checked: Replacements::default(),
        assumed: Vec::new(),
        seen: FxHashMap::with_capacity_and_hasher(func.body.insts.len() + 16, Default::default()),
        tracked: EntitySet::new(),
        growth,
        unfinished: false,
    };
    simplifier.block(&mut func.body, None);
    func.values = simplifier.b.values;
    simplifier.unfinished
}

/// A position in the open blocks. Depth 0 is outside the function, where the constants are.
#[derive(Clone, Copy, Default)]
struct Place {
    depth: u32,
    index: u32,
}

struct Simplifier<'a> {
    b: Builder,
    effects: &'a Effects,
    places: SecondaryMap<Value, Place>,
    replaced: Replacements,
    /// For a length, the result of the latest check on it. Loops count to that, which lets their indices rely on it.
    checked: Replacements,
    /// Entries of `replaced` and `checked` that end with an open block: the value, and its entry in `checked` before.
    assumed: Vec<(Value, Option<Value>)>,
    /// Earlier instructions by their hash.
    seen: FxHashMap<u64, Place>,
    /// The arrays that must not be copied: see [`Op::Track`].
    tracked: EntitySet<Value>,
    growth: &'a mut Growth,
    unfinished: bool,
}

impl Simplifier<'_> {
    fn block(&mut self, block: &mut Block, condition: Option<(Value, bool)>) {
        let outer = self.assumed.len();
        self.b.reopen(Block { insts: Vec::with_capacity(block.insts.len()), ..Block::default() });
        let depth = self.depth();
        for &param in &block.params {
            self.places[param] = Place { depth, index: u32::MAX };
        }
        if let Some((condition, holds)) = condition {
            self.assume(condition, holds, 4);
        }
        for inst in take(&mut block.insts) {
            self.inst(inst);
        }
        block.results.iter_mut().for_each(|result| *result = self.replaced.get(*result));
        block.insts = self.b.close(&[]).insts;
        for (value, checked) in self.assumed.drain(outer..).rev() {
            self.replaced.remove(value);
            self.checked.remove(value);
            checked.into_iter().for_each(|checked| self.checked.set(value, checked));
        }
    }

    fn inst(&mut self, mut inst: Inst) {
        inst.args.iter_mut().for_each(|arg| *arg = self.replaced.get(*arg));
        self.b.inherit(&inst);
        match inst.op {
            Op::If => self.simplify_branch(inst),
            Op::For(_) | Op::While => self.simplify_loop(inst),
            Op::Take => self.take(inst),
            Op::Assert(_) => self.assert(inst),
            Op::Track => {
                self.tracked.insert(inst.subject());
                self.append(inst);
            }
            _ if inst.is_fused_term(&self.b.values) => _ = self.append(inst),
            _ => match self.fold(&mut inst) {
                Some(value) => self.replaced.set(inst.result(), value),
                None => self.keep(inst),
            },
        }
    }

    fn fold(&mut self, inst: &mut Inst) -> Option<Value> {
        let &[result] = &inst.results[..] else { return None };
        // A constant goes second.
        if inst.op.commutes() {
            inst.args.sort_by_key(|&arg| self.b.values.is_constant(arg));
        }
        let ty = self.b.ty(result);
        use Op::*;
        match inst.op {
            Add | Sub | Mul | Div | Neg | MulAdd | Scale | ScaleAdd | Sqrt | Abs | Floor | Ceil | Min | Max | Flush
            | Over | Unary(_) | Binary(_) | Indexed(_) | ToReal | Uniform | Normal => {
                self.fold_real(&inst.op, &inst.args, ty)
            }
            Int(op) => self.fold_int(op, false, inst.operands()),
            Checked(op) => self.fold_int(op, true, inst.operands()),
            ToInt | Compare(_) | And | Or | Not | Select => self.fold_logic(&inst.op, &inst.args, ty),
            Bound | SameLength | Guard(_) => self.fold_check(inst),
            _ => self.fold_aggregate(&inst.op, &inst.args, ty),
        }
    }

    fn assert(&mut self, inst: Inst) {
        let ok = inst.condition();
        if self.int(ok) == Some(1) {
            return;
        }
        self.keep(inst);
        if let Some(&[value, known]) = self.args_of(ok, &Op::Compare(Compare::Eq))
            && self.int(known).is_some()
        {
            self.assume_equal(value, known);
        }
        self.assume(ok, true, 4);
    }

    /// Records, for the rest of the open block, what a condition implies.
    fn assume(&mut self, condition: Value, holds: bool, fuel: u32) {
        let known = self.b.bool(holds);
        self.assume_equal(condition, known);
        let Some(inst) = self.def(condition).filter(|_| fuel > 0) else { return };
        match (&inst.op, &inst.args[..], holds) {
            (Op::Not, &[inner], _) => self.assume(inner, !holds, fuel - 1),
            (Op::And, &[a, b], true) | (Op::Or, &[a, b], false) => {
                self.assume(a, holds, fuel - 1);
                self.assume(b, holds, fuel - 1);
            }
            (Op::Compare(Compare::Eq), &[tag, known], true) if self.b.ty(tag) == Ty::TAG => {
                self.assume_equal(tag, known);
            }
            _ => {}
        }
    }

    fn assume_equal(&mut self, value: Value, known: Value) {
        let values = &self.b.values;
        if values.is_constant(known) && !values.is_constant(self.replaced.get(value)) {
            self.replaced.set(value, known);
            self.assumed.push((value, self.checked.next(value)));
        }
    }

    /// Simplifies a new operation, and gives its value.
    fn typed(&mut self, op: Op, args: &[Value], ty: Ty) -> Value {
        let result = self.b.values.fresh(ty);
        self.inst(self.b.defining(result, op, args));
        self.replaced.get(result)
    }

    fn op(&mut self, op: Op, args: &[Value]) -> Value {
        let ty = op.result_type(|k| self.b.ty(args[k])).expect("the arguments give the result's type");
        self.typed(op, args, ty)
    }

    fn depth(&self) -> u32 {
        self.b.blocks().len() as u32 - 1
    }

    fn at(&self, place: Place) -> Option<&Inst> {
        self.b.blocks().get(place.depth as usize)?.insts.get(place.index as usize)
    }

    /// The instruction that gives a value in scope.
    fn def(&self, value: Value) -> Option<&Inst> {
        self.at(self.places[value])
    }

    /// The arguments of the instruction that gives a value, if it is this operation.
    fn args_of(&self, value: Value, op: &Op) -> Option<&[Value]> {
        self.def(value).filter(|inst| inst.op == *op).map(|inst| &inst.args[..])
    }

    /// Whether a value that the block just closed can see comes from outside it.
    fn is_outer(&self, value: Value) -> bool {
        self.places[value].depth <= self.depth()
    }

    fn int(&self, value: Value) -> Option<i64> {
        self.b.values.as_int(value)
    }
}
