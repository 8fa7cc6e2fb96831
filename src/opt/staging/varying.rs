//! What differs from one run to the next, or must stay among what does.

use super::Knowledge;
use crate::ir::{Block, Effect, Effects, FuncId, Inst, Op, Program, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::hash_map::Entry;

/// A function that is split along with the code that calls it, or `None` for that code.
pub type Scope = Option<FuncId>;

/// What becomes of an instruction that is not simply shared.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    /// It runs each time, with all that is in it.
    Stays,
    /// A call of a function that is split too.
    Enters(FuncId),
}

#[derive(Default)]
pub struct Varying {
    values: FxHashSet<(Scope, Value)>,
    fates: FxHashMap<(Scope, *const Inst), Fate>,
    /// Each function has one pair of halves, for all its calls.
    pub entered: Vec<FuncId>,
    /// Whether each of them has an assertion that stays.
    asserts: FxHashMap<FuncId, bool>,
}

impl Varying {
    pub fn in_loop(body: &Block, effects: &Effects) -> Varying {
        Varying::find(body, &body.params, effects, None)
    }

    pub fn in_function(
        program: &Program,
        func: FuncId,
        params: &[Value],
        effects: &Effects,
        known: &Knowledge,
    ) -> Varying {
        Varying::find(&program.funcs[func].body, params, effects, Some(Calls { program, root: func, known }))
    }

    fn find(body: &Block, params: &[Value], effects: &Effects, calls: Option<Calls>) -> Varying {
        let found = Varying { values: params.iter().map(|&param| (None, param)).collect(), ..Varying::default() };
        let mut spreader =
            Spreader { found, effects, calls, scope: None, visited: FxHashSet::default(), changed: true };
        while std::mem::take(&mut spreader.changed) {
            spreader.visited.clear();
            spreader.block(body, false, &mut false);
        }
        spreader.found
    }

    pub fn has(&self, scope: Scope, value: Value) -> bool {
        self.values.contains(&(scope, value))
    }

    pub fn fate(&self, scope: Scope, inst: &Inst) -> Option<Fate> {
        self.fates.get(&(scope, std::ptr::from_ref(inst))).copied()
    }
}

#[derive(Clone, Copy)]
struct Calls<'a> {
    program: &'a Program,
    root: FuncId,
    known: &'a Knowledge,
}

struct Spreader<'a> {
    found: Varying,
    effects: &'a Effects,
    /// Present if calls are followed.
    calls: Option<Calls<'a>>,
    scope: Scope,
    /// The functions that this round has been through.
    visited: FxHashSet<FuncId>,
    changed: bool,
}

impl Spreader<'_> {
    fn varies(&self, values: &[Value]) -> bool {
        values.iter().any(|&value| self.found.has(self.scope, value))
    }

    fn mark(&mut self, values: &[Value]) {
        values.iter().for_each(|&value| self.changed |= self.found.values.insert((self.scope, value)));
    }

    fn flow(&mut self, from: Value, to: Value) {
        if self.varies(&[from]) {
            self.mark(&[to]);
        }
    }

    /// With `all`, nothing in the block is shared. A read may rely on an assertion before it, and so stays with it.
    fn block(&mut self, block: &Block, all: bool, asserted: &mut bool) {
        self.mark(if all { &block.params } else { &[] });
        for inst in &block.insts {
            let key = (self.scope, std::ptr::from_ref(inst));
            if let Some(func) = self.callee(inst).filter(|_| !all) {
                self.found.fates.entry(key).or_insert(Fate::Enters(func));
                *asserted |= self.enter(func, inst) && self.may_rely_on_assertions();
                continue;
            }
            // Each half owns its own array, and only the rest asks whether that took a copy.
            let owns = inst.op == Op::Own && self.calls.is_some();
            let effect = if owns { Effect::Partial } else { self.effects.of_op(&inst.op) };
            let decides = match inst.op {
                Op::While => &inst.body().results[..1],
                _ => &inst.args[..if inst.blocks.is_empty() { inst.args.len() } else { 1 }],
            };
            let stays = all || effect == Effect::Memory || *asserted && effect > Effect::Total || self.varies(decides);
            if stays {
                self.found.fates.insert(key, Fate::Stays);
                let asserts = effect == Effect::Asserts || effect == Effect::Memory && matches!(inst.op, Op::Call(_));
                *asserted |= asserts && self.may_rely_on_assertions();
            }
            self.mark(
                &inst.results[if stays {
                    0
                } else if owns {
                    1
                } else {
                    inst.results.len()
                }..],
            );
            for block in &inst.blocks {
                self.block(block, stays, asserted);
                let yields = &block.results[usize::from(inst.op == Op::While)..];
                yields.iter().zip(&inst.results).for_each(|(&from, &to)| self.flow(from, to));
            }
            for carry in inst.carries() {
                self.flow(carry.initial, carry.last);
                self.flow(carry.last, carry.param);
            }
        }
    }

    fn may_rely_on_assertions(&self) -> bool {
        self.calls.is_none_or(|calls| !calls.known.unoptimized.contains(&self.scope.unwrap_or(calls.root)))
    }

    /// The function to split, unless the call is wholly shared or wholly stays.
    fn callee(&self, inst: &Inst) -> Option<FuncId> {
        let (Op::Call(func), Calls { program, root, known }) = (&inst.op, self.calls?) else { return None };
        let is_written = |&result: &Value| known.is_written(self.scope.unwrap_or(root), result);
        let is_mixed = self.varies(&inst.args)
            || self.effects.of_op(&inst.op) == Effect::Memory
            || inst.results.iter().any(is_written);
        (is_mixed && !program.funcs[*func].sealed).then_some(*func)
    }

    /// Follows a call, and tells whether an assertion in it stays.
    fn enter(&mut self, func: FuncId, call: &Inst) -> bool {
        let body = &self.calls.expect("calls are followed").program.funcs[func].body;
        for (&arg, &param) in call.args.iter().zip(&body.params) {
            self.changed |= self.varies(&[arg]) && self.found.values.insert((Some(func), param));
        }
        if self.visited.insert(func) {
            if let Entry::Vacant(asserts) = self.found.asserts.entry(func) {
                asserts.insert(false);
                self.found.entered.push(func);
            }
            let (caller, mut asserted) = (self.scope.replace(func), false);
            self.block(body, false, &mut asserted);
            self.scope = caller;
            self.changed |= asserted && self.found.asserts.insert(func, true) == Some(false);
        }
        for (&given, &result) in body.results.iter().zip(&call.results) {
            if self.found.has(Some(func), given) {
                self.mark(&[result]);
            }
        }
        self.found.asserts[&func]
    }
}
