//! Which values may differ between the iterations of a loop, in its body and in what it calls. It is needed ahead for
//! carries, arrays, boxes and the results of calls, whose form is chosen before their contents are seen. Lengths are
//! hoped to agree; vectorization fails where they do not.

use super::callees::Callees;
use crate::analysis::{Propagation, Scope, Varying};
use crate::ir::{Base, Block, BoxId, Effect, FuncId, Inst, Op, Ty, Value, Values};
use rustc_hash::FxHashSet;

/// The most instructions that one loop may run in lanes through its calls.
const MAX_CALLED_SIZE: usize = 8000;

#[derive(Default)]
pub struct Divergence {
    /// It enters the functions that need a version for lanes.
    pub varying: Varying,
    /// The types of which the lanes make one box for all, and those of their fields that differ.
    pub packed: FxHashSet<BoxId>,
    pub fields: FxHashSet<(BoxId, usize)>,
    pub called_size: usize,
}

impl Divergence {
    pub fn find(values: &Values, the_loop: &Inst, callees: &Callees) -> Divergence {
        let found = Divergence { varying: Varying::new(&the_loop.body().params), ..Divergence::default() };
        let mut walk = Walk { found, callees, values, masked: FxHashSet::default(), local: FxHashSet::default() };
        walk.solve(|walk| walk.block(the_loop.body(), false));
        walk.found
    }
}

struct Walk<'a> {
    found: Divergence,
    callees: &'a Callees,
    /// Those of the loop's function.
    values: &'a Values,
    /// The functions that only some lanes may call.
    masked: FxHashSet<FuncId>,
    /// The arrays that come from the loop's own instructions, or from those of a callee.
    local: FxHashSet<(Scope, Value)>,
}

impl Propagation for Walk<'_> {
    fn varying(&mut self) -> &mut Varying {
        &mut self.found.varying
    }

    /// A box has another type in lanes, and is dear to convert. So one that joins such boxes is made like them.
    fn flow(&mut self, (source, from): (Scope, Value), (target, to): (Scope, Value)) {
        if self.found.varying.has(source, from) {
            self.found.varying.mark(target, to);
        } else if self.found.varying.has(target, to) && self.holds_packed(self.values(source).ty(from)) {
            self.mark_in(source, from);
        }
    }
}

impl Walk<'_> {
    fn values(&self, scope: Scope) -> &Values {
        scope.map_or(self.values, |func| &self.callees.sources[&func].values)
    }

    fn ty(&self, value: Value) -> Ty {
        self.values(self.found.varying.scope).ty(value)
    }

    fn varies(&self, value: Value) -> bool {
        self.found.varying.any(&[value])
    }

    fn mark(&mut self, value: Value) {
        self.mark_in(self.found.varying.scope, value);
    }

    fn mark_in(&mut self, scope: Scope, value: Value) {
        if !self.values(scope).is_constant(value) {
            self.found.varying.mark(scope, value);
        }
    }

    fn holds_packed(&self, ty: Ty) -> bool {
        matches!(ty.base, Base::Box(id) if self.found.packed.contains(&id))
    }

    fn is_packed(&self, value: Value) -> bool {
        self.holds_packed(self.ty(value))
    }

    fn block(&mut self, block: &Block, masked: bool) {
        let scope = self.found.varying.scope;
        for inst in &block.insts {
            let from_args = self.found.varying.any(&inst.args);
            let inside = |this: &mut Self, masked| inst.blocks.iter().for_each(|block| this.block(block, masked));
            match (&inst.op, &inst.args[..]) {
                (Op::If, _) if from_args => {
                    inside(self, true);
                    self.found.varying.mark_all(&inst.results);
                }
                (Op::If | Op::For(_) | Op::While, _) => self.region(inst, |this| inside(this, masked)),
                (&Op::Call(func), _) => self.enter(func, inst, from_args, masked),
                (Op::Pack, _) if !from_args && !self.varies(inst.result()) => {}
                (Op::Pack | Op::PackShadow, _) => self.pack(inst),
                (&Op::Field(k), &[whole]) if self.is_packed(whole) => self.field(k, inst),
                (Op::IsNull, &[whole]) if self.is_packed(whole) => {}
                (Op::Store, &[array, ..]) if (from_args || masked) && self.local.contains(&(scope, array)) => {
                    self.mark(array)
                }
                (Op::Track, &[array]) => self.mark(array),
                (Op::NewShadow, _) => self.mark(inst.result()),
                (Op::Guard(_), &[passed, ..]) if !masked => self.flow((scope, passed), (scope, inst.result())),
                (Op::Own, &[array]) => self.flow((scope, array), (scope, inst.result())),
                (Op::Len | Op::SameLength, _) => {}
                _ if from_args => self.found.varying.mark_all(&inst.results),
                _ => {}
            }
            for &result in &inst.results {
                self.local.extend(self.ty(result).is_array().then_some((scope, result)));
            }
            if matches!(inst.op, Op::Array | Op::Index | Op::Slice | Op::Set | Op::Take | Op::Push | Op::Store) {
                let boxes: Vec<_> = inst.args.iter().chain(&inst.results).filter(|&&v| self.is_packed(v)).collect();
                if boxes.iter().any(|&&value| self.varies(value)) {
                    boxes.into_iter().for_each(|&value| self.mark(value));
                }
            }
        }
    }

    fn pack(&mut self, inst: &Inst) {
        let id = self.ty(inst.result()).as_box().expect("it makes a box");
        self.mark(inst.result());
        self.found.varying.changed |= self.found.packed.insert(id);
        for (k, &field) in inst.args.iter().enumerate() {
            if self.varies(field) || inst.op == Op::PackShadow && self.ty(field) == Ty::REAL {
                self.found.varying.changed |= self.found.fields.insert((id, k));
            } else if self.found.fields.contains(&(id, k)) && self.is_packed(field) {
                self.mark(field);
            }
        }
    }

    fn field(&mut self, k: usize, inst: &Inst) {
        let (whole, part) = (inst.subject(), inst.result());
        let field = (self.ty(whole).as_box().expect("it opens a box"), k);
        if self.varies(whole) && self.found.fields.contains(&field) {
            self.mark(part);
        } else if self.varies(part) && self.is_packed(part) {
            self.mark(whole);
            self.found.varying.changed |= self.found.fields.insert(field);
        }
    }

    fn enter(&mut self, func: FuncId, inst: &Inst, from_args: bool, masked: bool) {
        let gives_lanes = inst.results.iter().any(|&result| self.varies(result));
        if !from_args && !gives_lanes && self.callees.effects.of_op(&inst.op) < Effect::Memory {
            return;
        }
        let Some(source) = self.callees.sources.get(&func) else { return };
        if self.found.varying.of(Some(func)).is_none() {
            if self.found.called_size + source.size > MAX_CALLED_SIZE.min(self.callees.budget) {
                return;
            }
            self.found.called_size += source.size;
        }
        self.found.varying.changed |= masked && self.masked.insert(func);
        self.call(inst, func, source.body(), |this| this.block(source.body(), this.masked.contains(&func)));
    }
}
