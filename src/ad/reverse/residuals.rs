//! Store or recompute: how a transposed block gets each value that it uses from its primal block.
//!
//! Cheap operations are redone, with the same bits, and array elements are read again, as long as that needs at most
//! one stored value. Only a block's own instructions are ever redone, so the cost does not compound with nesting.
//! A long block, such as an unrolled product of matrices, stores what takes more than a few operations.

use super::Sweep;
use crate::ir::{Block, Builder, Certificate, Inst, Op, Renaming, Ty, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// The instructions of a block whose transpose, with the block redone, would outgrow the CPU's caches for code.
const LONG_BLOCK: usize = 256;
/// The most operations that such a block redoes for the sake of one real.
const LONGEST_CHAIN: usize = 3;

/// Whether doing an operation again costs less than a store and a load.
pub fn is_cheap(op: &Op) -> bool {
    use Op::*;
    matches!(op, Add | Sub | Mul | Div | Neg | MulAdd | Scale | ScaleAdd | Abs | Floor | Ceil | Min | Max | Select)
        || matches!(op, Over | Screen | Int(_) | Checked(_) | ToReal | ToInt | Compare(_) | And | Or | Not)
        || matches!(op, Bound | SameLength | Guard(_) | Len | Index | Slice | Field(_) | IsNull | SliceShadow)
}

/// What must be stored to have a value again.
#[derive(Clone, Copy, PartialEq)]
enum Cost {
    Nothing,
    One(Value),
    TooMuch,
}

#[derive(Default)]
pub struct Plan {
    stored: FxHashSet<Value>,
    redone: FxHashMap<Value, Inst>,
    provided: Renaming,
}

impl Sweep<'_, '_, '_> {
    /// Values from around `primal`, and its `free` parameters, count as being at hand. With `sparing`, special
    /// functions are redone too, unless the block gives their result anyway.
    pub(super) fn plan_residuals(&self, primal: &Block, backward: &Block, free: &[Value], sparing: bool) -> Plan {
        let (mut needed, mut plan) = (FxHashSet::default(), Plan::default());
        backward.visit_uses(&mut |value| _ = needed.insert(value));
        // A slot that the primal code never touches may as well be made when it is first needed.
        let mut untouched: FxHashSet<_> =
            primal.insts.iter().filter(|inst| inst.op == Op::NewShadow).map(Inst::result).collect();
        if !untouched.is_empty() {
            primal.visit_uses(&mut |value| _ = untouched.remove(&value));
        }
        let can_redo = |inst: &Inst| {
            is_cheap(&inst.op)
                || inst.op == Op::NewShadow && untouched.contains(&inst.result())
                || sparing && matches!(inst.op, Op::Unary(_)) && !primal.results.contains(&inst.result())
        };

        let (mut costs, mut chains) = (FxHashMap::default(), FxHashMap::<Value, usize>::default());
        let longest = if primal.insts.len() > LONG_BLOCK { LONGEST_CHAIN } else { usize::MAX };
        let dear = primal.insts.iter().filter(|inst| !can_redo(inst)).flat_map(|inst| &inst.results);
        for &value in primal.params.iter().filter(|param| !free.contains(param)).chain(dear) {
            costs.insert(value, Cost::One(value));
            plan.stored.extend(needed.contains(&value).then_some(value));
        }
        for inst in primal.insts.iter().filter(|inst| can_redo(inst)) {
            let result = inst.result();
            let cost_of = |arg: &Value| match costs.get(arg) {
                _ if !self.can_hold(*arg) => Cost::TooMuch,
                Some(Cost::One(source)) if plan.stored.contains(source) => Cost::Nothing,
                cost => cost.copied().unwrap_or(Cost::Nothing),
            };
            let cost = inst.args.iter().map(cost_of).fold(Cost::Nothing, |all, cost| match (all, cost) {
                (Cost::Nothing, other) | (other, Cost::Nothing) => other,
                _ if all == cost => all,
                _ => Cost::TooMuch,
            });
            let holds_more = matches!(cost, Cost::One(source) if self.b.ty(source).is_heap());
            let chain = inst.args.iter().filter_map(|arg| chains.get(arg)).fold(1, |all, &own| own.saturating_add(all));
            let is_dear = chain > longest && needed.contains(&result) && self.b.ty(result) == Ty::REAL;
            let cost = if cost == Cost::TooMuch || is_dear || holds_more && !self.b.ty(result).is_heap() {
                Cost::One(result)
            } else {
                let is_own_work = self.b.ty(result) == Ty::REAL && inst.op != Op::Index && !needed.contains(&result);
                chains.extend(is_own_work.then_some((result, chain)));
                plan.redone.insert(result, inst.clone());
                cost
            };
            if let Cost::One(source) = cost
                && needed.contains(&result)
            {
                plan.stored.insert(source);
            }
            costs.insert(result, cost);
        }
        plan
    }
}

impl Plan {
    pub fn stored(&self) -> impl ExactSizeIterator<Item = Value> {
        self.stored.iter().copied()
    }

    pub fn provide_as(&mut self, value: Value, stand_in: Value) {
        self.provided.insert(value, stand_in);
    }

    /// Supplies each value just before its first use. `load` stores a value, and gives it back in `backward`.
    pub fn apply(mut self, b: &mut Builder, backward: &mut Block, mut load: impl FnMut(&mut Builder, Value) -> Value) {
        for mut inst in b.rewrite(backward) {
            inst.replace_uses(&mut |value| self.provide(b, value, &mut load));
            b.push(inst);
        }
        *backward = b.close(&backward.results);
    }

    fn provide(&mut self, b: &mut Builder, value: Value, load: &mut impl FnMut(&mut Builder, Value) -> Value) -> Value {
        if let Some(&provided) = self.provided.get(&value) {
            return provided;
        }
        let provided = if self.stored.contains(&value) {
            load(b, value)
        } else if let Some(mut inst) = self.redone.remove(&value) {
            inst.replace_uses(&mut |arg| self.provide(b, arg, load));
            (inst.results[0], inst.certificate) = (b.values.fresh(b.ty(value)), Certificate::Trusted);
            let again = inst.result();
            b.push(inst);
            again
        } else {
            return value;
        };
        self.provided.insert(value, provided);
        provided
    }
}
