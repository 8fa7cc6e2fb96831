//! Which values may differ between the iterations of a loop, in its body and in what it calls. It is needed ahead for
//! carries, arrays, boxes and the results of calls, whose form is chosen before their contents are seen. Lengths are
//! hoped to agree; vectorization fails where they do not.

use super::callees::Callees;
use crate::ir::{Base, Block, BoxId, Effect, FuncId, Inst, Op, Ty, Value, Values};
use rustc_hash::{FxHashMap, FxHashSet};

/// The most instructions that one loop may run in lanes through its calls.
const MAX_CALLED_SIZE: usize = 8000;

/// A function that the loop calls, or `None` for the loop itself.
type Scope = Option<FuncId>;

#[derive(Default)]
pub struct Varying {
    values: FxHashMap<Scope, FxHashSet<Value>>,
    /// The types of which the lanes make one box for all, and those of their fields that differ.
    pub packed: FxHashSet<BoxId>,
    pub fields: FxHashSet<(BoxId, usize)>,
    /// The functions that need a version for lanes.
    entered: Vec<FuncId>,
    /// Those of them that only some lanes may call.
    masked: FxHashSet<FuncId>,
    pub called_size: usize,
    changed: bool,
}

impl Varying {
    pub fn find(values: &Values, the_loop: &Inst, callees: &Callees) -> Varying {
        let body = the_loop.body();
        let mut found = Varying { changed: true, ..Varying::default() };
        found.values.insert(None, body.params.iter().copied().collect());
        while std::mem::take(&mut found.changed) {
            Spreader::run(&mut found, callees, None, values, body);
            // Down the calls and then back up, so that a chain of them takes few rounds.
            let mut next = 0;
            while let Some(&func) = found.entered.get(next) {
                found.spread_in(func, callees);
                next += 1;
            }
            (0..next.saturating_sub(1)).rev().for_each(|place| found.spread_in(found.entered[place], callees));
        }
        found
    }

    fn spread_in(&mut self, func: FuncId, callees: &Callees) {
        let source = &callees.sources[&func];
        Spreader::run(self, callees, Some(func), &source.values, source.body());
    }

    /// Nothing for a function that is the same in all lanes, or cannot run in them.
    pub fn of(&self, scope: Scope) -> Option<&FxHashSet<Value>> {
        self.values.get(&scope)
    }

    fn has(&self, scope: Scope, value: Value) -> bool {
        self.values[&scope].contains(&value)
    }

    fn mark(&mut self, scope: Scope, value: Value) {
        self.changed |= self.values.entry(scope).or_default().insert(value);
    }
}

struct Spreader<'a> {
    found: &'a mut Varying,
    callees: &'a Callees,
    scope: Scope,
    values: &'a Values,
    local: FxHashSet<Value>,
}

impl Spreader<'_> {
    fn run(found: &mut Varying, callees: &Callees, scope: Scope, values: &Values, body: &Block) {
        let mut local = FxHashSet::default();
        body.visit(&mut |inst| local.extend(inst.results.iter().copied()));
        let masked = scope.is_some_and(|func| found.masked.contains(&func));
        Spreader { found, callees, scope, values, local }.block(body, masked);
    }

    fn varies(&self, value: Value) -> bool {
        self.found.has(self.scope, value)
    }

    fn mark(&mut self, value: Value) {
        if !self.values.is_constant(value) {
            self.found.mark(self.scope, value);
        }
    }

    /// A box has another type in lanes, and is dear to convert. So one that joins such boxes is made like them.
    fn is_packed(&self, value: Value) -> bool {
        matches!(self.values.ty(value).base, Base::Box(id) if self.found.packed.contains(&id))
    }

    fn flow(&mut self, from: Value, to: Value) {
        if self.varies(from) {
            self.mark(to);
        } else if self.varies(to) && self.is_packed(from) {
            self.mark(from);
        }
    }

    fn block(&mut self, block: &Block, masked: bool) {
        for inst in &block.insts {
            let from_args = inst.args.iter().any(|&arg| self.varies(arg));
            // Before the body, so that a nest does not take a round for each level.
            inst.carries().for_each(|carry| self.flow(carry.initial, carry.param));
            inst.blocks.iter().for_each(|block| self.block(block, masked || inst.op == Op::If && from_args));
            match inst.op {
                Op::For(_) | Op::While => {
                    for carry in inst.carries() {
                        self.flow(carry.next, carry.param);
                        self.flow(carry.param, carry.last);
                    }
                    inst.sums().for_each(|(term, total)| self.flow(term, total));
                }
                Op::If if !from_args => {
                    let yields = inst.blocks.iter().flat_map(|block| block.results.iter().zip(&inst.results));
                    yields.for_each(|(&from, &to)| self.flow(from, to));
                }
                Op::Call(func) => self.call(func, inst, from_args, masked),
                Op::Pack if !from_args && !self.varies(inst.result()) => {}
                Op::Pack | Op::PackShadow => self.pack(inst),
                Op::Field(k) if self.is_packed(inst.subject()) => self.field(k, inst),
                Op::IsNull if self.is_packed(inst.subject()) => {}
                Op::Store if (from_args || masked) && self.local.contains(&inst.subject()) => self.mark(inst.subject()),
                Op::Track => self.mark(inst.subject()),
                Op::NewShadow => self.mark(inst.result()),
                Op::Guard(_) if !masked => self.flow(inst.subject(), inst.result()),
                Op::Own => self.flow(inst.subject(), inst.result()),
                Op::Len | Op::SameLength => {}
                _ if from_args => inst.results.iter().for_each(|&result| self.mark(result)),
                _ => {}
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
        let id = self.values.ty(inst.result()).as_box().expect("it makes a box");
        self.mark(inst.result());
        self.found.changed |= self.found.packed.insert(id);
        for (k, &field) in inst.args.iter().enumerate() {
            if self.varies(field) || inst.op == Op::PackShadow && self.values.ty(field) == Ty::REAL {
                self.found.changed |= self.found.fields.insert((id, k));
            } else if self.found.fields.contains(&(id, k)) && self.is_packed(field) {
                self.mark(field);
            }
        }
    }

    fn field(&mut self, k: usize, inst: &Inst) {
        let (whole, part) = (inst.subject(), inst.result());
        let field = (self.values.ty(whole).as_box().expect("it opens a box"), k);
        if self.varies(whole) && self.found.fields.contains(&field) {
            self.mark(part);
        } else if self.varies(part) && self.is_packed(part) {
            self.mark(whole);
            self.found.changed |= self.found.fields.insert(field);
        }
    }

    fn call(&mut self, func: FuncId, inst: &Inst, from_args: bool, masked: bool) {
        let gives_lanes = inst.results.iter().any(|&result| self.varies(result));
        if !from_args && !gives_lanes && self.callees.effects.of_op(&inst.op) < Effect::Memory {
            return;
        }
        let (Some(source), callee) = (self.callees.sources.get(&func), Some(func)) else { return };
        if self.found.of(callee).is_none() {
            if self.found.called_size + source.size > MAX_CALLED_SIZE.min(self.callees.budget) {
                return;
            }
            self.found.called_size += source.size;
            self.found.entered.push(func);
            self.found.values.insert(callee, FxHashSet::default());
            self.found.changed = true;
        }
        self.found.changed |= masked && self.found.masked.insert(func);
        for (&arg, &param) in inst.args.iter().zip(&source.body().params) {
            if self.varies(arg) {
                self.found.mark(callee, param);
            } else if self.found.has(callee, param) && self.is_packed(arg) {
                self.mark(arg);
            }
        }
        for (&given, &result) in source.body().results.iter().zip(&inst.results) {
            if self.found.has(callee, given) {
                self.mark(result);
            } else if self.varies(result) && self.is_packed(result) && !source.values.is_constant(given) {
                self.found.mark(callee, given);
            }
        }
    }
}
