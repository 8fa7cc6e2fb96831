//! Binding-time analysis: what differs from one run to the next, or must stay among what does.

use super::Knowledge;
use crate::analysis::{Propagation, Scope, Varying};
use crate::ir::{Block, Effect, Effects, FuncId, Inst, Op, Program, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// What becomes of an instruction that is not simply shared.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    /// It runs each time, with all that is in it.
    Stays,
    /// A call of a function that is split too.
    Enters(FuncId),
}

pub struct BindingTimes {
    /// Each function that it has entered gets one pair of halves, for all its calls.
    pub varying: Varying,
    /// Whether the code itself tracks an array, whose holders must then all be in one half.
    pub tracks: bool,
    fates: FxHashMap<(Scope, *const Inst), Fate>,
}

impl BindingTimes {
    /// `params` are those of the block that vary.
    pub fn in_block(body: &Block, params: &[Value], effects: &Effects) -> BindingTimes {
        BindingTimes::find(body, params, effects, None, true)
    }

    /// For code in which nothing relies on an assertion that stays.
    pub fn apart_from_assertions(body: &Block, params: &[Value], effects: &Effects) -> BindingTimes {
        BindingTimes::find(body, params, effects, None, false)
    }

    pub fn in_function(
        program: &Program,
        func: FuncId,
        params: &[Value],
        effects: &Effects,
        known: &Knowledge,
    ) -> BindingTimes {
        BindingTimes::find(&program.funcs[func].body, params, effects, Some(Calls { program, root: func, known }), true)
    }

    fn find(body: &Block, params: &[Value], effects: &Effects, calls: Option<Calls>, relies: bool) -> BindingTimes {
        let (varying, (fates, asserting)) = (Varying::new(params), Default::default());
        let mut walk = Walk { varying, fates, asserting, effects, calls, relies };
        walk.solve(|walk| walk.block(body, false, &mut false));
        BindingTimes { varying: walk.varying, tracks: body.any(&mut |inst| inst.op == Op::Track), fates: walk.fates }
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

struct Walk<'a> {
    varying: Varying,
    fates: FxHashMap<(Scope, *const Inst), Fate>,
    /// The entered functions that have an assertion that stays.
    asserting: FxHashSet<FuncId>,
    effects: &'a Effects,
    /// Present if calls are followed.
    calls: Option<Calls<'a>>,
    /// Whether any check may have been dropped on the strength of an assertion.
    relies: bool,
}

impl Propagation for Walk<'_> {
    fn varying(&mut self) -> &mut Varying {
        &mut self.varying
    }
}

impl Walk<'_> {
    /// With `all`, nothing in the block is shared. A read may rely on an assertion before it, and so stays with it.
    fn block(&mut self, block: &Block, all: bool, asserted: &mut bool) {
        self.varying.mark_all(if all { &block.params } else { &[] });
        for inst in &block.insts {
            let key = (self.varying.scope, std::ptr::from_ref(inst));
            if let Some(func) = self.callee(inst).filter(|_| !all) {
                self.fates.entry(key).or_insert(Fate::Enters(func));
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
            let stays =
                all || effect == Effect::Memory || *asserted && effect > Effect::Total || self.varying.any(decides);
            if stays {
                self.fates.insert(key, Fate::Stays);
                let asserts = effect == Effect::Asserts || effect == Effect::Memory && matches!(inst.op, Op::Call(_));
                *asserted |= asserts && self.may_rely_on_assertions();
            }
            match &inst.results[..] {
                results if stays => self.varying.mark_all(results),
                &[_, copied] if owns => self.varying.mark_all(&[copied]),
                _ => {}
            }
            if !inst.blocks.is_empty() {
                self.region(inst, |this| inst.blocks.iter().for_each(|block| this.block(block, stays, asserted)));
            }
        }
    }

    fn may_rely_on_assertions(&self) -> bool {
        self.relies
            && self
                .calls
                .is_none_or(|calls| !calls.known.unoptimized.contains(&self.varying.scope.unwrap_or(calls.root)))
    }

    /// The function to split, unless the call is wholly shared or wholly stays.
    fn callee(&self, inst: &Inst) -> Option<FuncId> {
        let (Op::Call(func), Calls { program, root, known }) = (&inst.op, self.calls?) else { return None };
        let is_written = |&result: &Value| known.is_written(self.varying.scope.unwrap_or(root), result);
        let is_mixed = self.varying.any(&inst.args)
            || self.effects.of_op(&inst.op) == Effect::Memory
            || inst.results.iter().any(is_written);
        (is_mixed && !program.funcs[*func].sealed).then_some(*func)
    }

    /// Follows a call, and tells whether an assertion in it stays.
    fn enter(&mut self, func: FuncId, call: &Inst) -> bool {
        let body = &self.calls.expect("calls are followed").program.funcs[func].body;
        self.call(call, func, body, |this| {
            let mut asserted = false;
            this.block(body, false, &mut asserted);
            this.varying.changed |= asserted && this.asserting.insert(func);
        });
        self.asserting.contains(&func)
    }
}
