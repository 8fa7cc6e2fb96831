//! Divergence analysis: which values may differ from one run of some code to the next, in it and in what it calls.
//!
//! The runs are the lanes of a vectorized loop, or the directions of a staged function. Each pass says what an
//! operation does. The walk through regions and calls, up to a fixed point, is the same for both.

use super::flows;
use crate::ir::{Block, FuncId, Inst, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// A function that the code calls, or `None` for the code itself. All the calls of a function are taken together.
pub type Scope = Option<FuncId>;

#[derive(Default)]
pub struct Varying {
    values: FxHashMap<Scope, FxHashSet<Value>>,
    /// The functions whose calls were followed.
    pub entered: Vec<FuncId>,
    /// Where the walk is, and the functions that this round has been through.
    pub scope: Scope,
    visited: FxHashSet<FuncId>,
    /// Whether this round has found anything new.
    pub changed: bool,
}

impl Varying {
    pub fn new(params: &[Value]) -> Varying {
        Varying { values: FxHashMap::from_iter([(None, params.iter().copied().collect())]), ..Varying::default() }
    }

    /// Nothing for a function that was not entered.
    pub fn of(&self, scope: Scope) -> Option<&FxHashSet<Value>> {
        self.values.get(&scope)
    }

    pub fn has(&self, scope: Scope, value: Value) -> bool {
        self.of(scope).is_some_and(|values| values.contains(&value))
    }

    pub fn mark(&mut self, scope: Scope, value: Value) {
        self.changed |= self.values.entry(scope).or_default().insert(value);
    }

    /// Whether any of these values varies, where the walk is.
    pub fn any(&self, values: &[Value]) -> bool {
        values.iter().any(|&value| self.has(self.scope, value))
    }

    pub fn mark_all(&mut self, values: &[Value]) {
        values.iter().for_each(|&value| self.mark(self.scope, value));
    }
}

/// A pass's walk over the code.
pub trait Propagation: Sized {
    fn varying(&mut self) -> &mut Varying;

    /// One value becomes another.
    fn flow(&mut self, (source, from): (Scope, Value), (target, to): (Scope, Value)) {
        if self.varying().has(source, from) {
            self.varying().mark(target, to);
        }
    }

    fn solve(&mut self, mut round: impl FnMut(&mut Self)) {
        self.varying().changed = true;
        while std::mem::take(&mut self.varying().changed) {
            self.varying().visited.clear();
            round(self);
        }
    }

    /// Follows values into and out of a branch or loop that takes the same path in every run. `inside` walks its blocks.
    fn region(&mut self, inst: &Inst, inside: impl FnOnce(&mut Self)) {
        let scope = self.varying().scope;
        // Before the body, so that a nest does not take a round for each level.
        inst.carries().for_each(|carry| self.flow((scope, carry.initial), (scope, carry.param)));
        inside(self);
        flows(inst, |from, to| self.flow((scope, from), (scope, to)));
    }

    /// Follows values through a call. `inside` walks the callee's body, once in each round.
    fn call(&mut self, call: &Inst, func: FuncId, body: &Block, inside: impl FnOnce(&mut Self)) {
        let (varying, callee) = (self.varying(), Some(func));
        let caller = varying.scope;
        if varying.of(callee).is_none() {
            varying.values.insert(callee, FxHashSet::default());
            varying.entered.push(func);
        }
        call.args.iter().zip(&body.params).for_each(|(&arg, &param)| self.flow((caller, arg), (callee, param)));
        if self.varying().visited.insert(func) {
            self.varying().scope = callee;
            inside(self);
            self.varying().scope = caller;
        }
        body.results.iter().zip(&call.results).for_each(|(&from, &to)| self.flow((callee, from), (caller, to)));
    }
}
