//! The state of one version while it is written, and the small forms that its parts are made from.
//!
//! Code here may define a value again, as when a table gives it back, and a use means the definition that was written
//! last. So code is moved and repeated without renaming, and [`Writer::finish`] restores single assignment.

use super::{Expander, Labels, is_effect};
use crate::error::Outcome;
use crate::ir::{
    Block, Builder, Chance, Func, FuncId, Inst, List, Mask, Op, Order, Renaming, Ty, Value, Values, Yields,
};
use crate::source::Span;
use cranelift_entity::EntitySet;
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Writer<'a, 'h> {
    pub expander: &'a mut Expander<'h>,
    pub b: Builder,
    pub labels: Labels,
    pub active: EntitySet<Value>,
    /// The name of each active value.
    pub names: Renaming,
    /// The results that each call with effects has kept, by its function and the first of them.
    pub wanted: FxHashMap<(FuncId, Option<Value>), Mask>,
    /// The values that a fork gives, so that paths can merge once one is forgotten.
    pub choices: EntitySet<Value>,
    /// What each tick multiplies the weight by.
    pub tick: Value,
}

impl<'a, 'h> Writer<'a, 'h> {
    pub fn new(expander: &'a mut Expander<'h>, mut values: Values, labels: Labels, span: Span) -> Self {
        let (tick, (active, names, wanted, choices)) = (values.fresh(Ty::REAL), Default::default());
        Writer { expander, b: Builder::over(values, span), labels, active, names, wanted, choices, tick }
    }

    /// Calls the prelude function `_chance_{name}`.
    pub fn call(&mut self, name: &str, args: &[Value]) -> List {
        self.call_func(self.expander.helpers[name], args)
    }

    pub fn call_func(&mut self, func: FuncId, args: &[Value]) -> List {
        let results = self.expander.host.program().funcs[func].result_types();
        self.b.inst(Op::Call(func), args, Vec::new(), &results)
    }

    pub fn effect(&mut self, effect: Chance, args: &[Value]) {
        self.b.effect(Op::Chance(effect), args);
    }

    pub fn goto(&self, target: usize, state: &[Value]) -> Inst {
        self.b.unwritten(Op::Chance(Chance::Goto(target)), state, List::new())
    }

    /// Defines each of `values` as its `meaning`.
    pub fn alias(&mut self, values: &[Value], meanings: &[Value]) {
        if !values.is_empty() {
            self.b.push(self.b.unwritten(Op::Chance(Chance::Alias), meanings, values.into()));
        }
    }

    pub fn extend(&mut self, insts: &[Inst]) {
        self.b.current().insts.extend_from_slice(insts);
    }

    /// Gives what `write` writes, in place of adding it to the current block.
    pub fn aside(&mut self, write: impl FnOnce(&mut Self) -> Outcome<()>) -> Outcome<Vec<Inst>> {
        self.b.open();
        write(self)?;
        Ok(self.b.close(&[]).insts)
    }

    /// Runs `write` if the condition holds, and else gives `otherwise`.
    pub fn only_if(
        &mut self,
        condition: Value,
        otherwise: &[Value],
        write: impl FnOnce(&mut Self) -> Outcome<List>,
    ) -> Outcome<List> {
        if self.b.values.as_int(condition) == Some(1) {
            return write(self);
        }
        self.b.open();
        let results = write(self)?;
        let taken = self.b.close(&results);
        Ok(self.b.join(condition, taken, Block { results: otherwise.into(), ..Block::default() }))
    }

    pub fn counted(
        &mut self,
        count: Value,
        initial: &[Value],
        body: impl FnOnce(&mut Self, Value, List) -> Outcome<Yields>,
    ) -> Outcome<Yields> {
        let (index, carries) = self.b.open_for(initial);
        let yields = body(self, index, carries)?;
        Ok(self.b.close_for(count, initial, Order::Any, yields))
    }

    pub fn read(&mut self, arrays: &[Value], index: Value) -> List {
        arrays.iter().map(|&array| self.b.op(Op::Index, &[array, index])).collect()
    }

    /// The elements of each array at these positions.
    pub fn gather(&mut self, arrays: &[Value], positions: Value) -> List {
        let count = self.b.op(Op::Len, &[positions]);
        self.b.build(count, |b, k| {
            let position = b.op(Op::Index, &[positions, k]);
            arrays.iter().map(|&array| b.op(Op::Index, &[array, position])).collect()
        })
    }

    pub fn has_effects(&self, inst: &Inst) -> bool {
        inst.any(&mut |inner| is_effect(&inner.op, &self.expander.calls.effectful))
    }

    /// Whether an instruction holds a call with effects, or a while loop with them.
    fn has_equations(&self, inst: &Inst) -> bool {
        inst.any(&mut |inner| matches!(inner.op, Op::While | Op::Call(_)) && self.has_effects(inner))
    }

    /// Whether an instruction holds any loop or call with effects.
    pub fn is_heavy(&self, inst: &Inst) -> bool {
        inst.any(&mut |inner| inner.op.is_loop_or_call() && self.has_effects(inner))
    }

    /// Whether an instruction can go on in more than one way.
    pub fn may_fork(&self, inst: &Inst) -> bool {
        let forks = |op: &Op| matches!(op, Op::Chance(Chance::Flip | Chance::Choose | Chance::Fork));
        inst.any(&mut |inner| forks(&inner.op)) || self.has_equations(inst)
    }

    /// Whether there may be no way on from an instruction.
    pub fn may_drop(&self, inst: &Inst) -> bool {
        inst.any(&mut |inner| inner.op == Op::Chance(Chance::Observe)) || self.has_equations(inst)
    }

    /// What some code takes from before it, in order of use. A value that is needed keeps its name alive.
    pub fn inputs(&self, insts: &[Inst]) -> Vec<Value> {
        let (mut seen, mut inputs) = (definitions(insts), Vec::new());
        for inst in insts {
            inst.visit_uses(&mut |value| {
                let both = [value].into_iter().chain(self.names.get(&value).copied());
                inputs.extend(both.filter(|&value| !self.b.values.is_constant(value) && seen.insert(value)));
            });
        }
        inputs
    }

    /// Makes a function of a block.
    pub fn finish(&self, name: &str, block: &Block) -> Func {
        let mut b = Builder::new(self.b.span);
        let params = b.params(&self.b.values.types(&block.params));
        let results = b.inline(Some(&self.b.values), &mut Renaming::default(), block, &params);
        let (mut func, mut aliases) = (b.finish(name, &results), Renaming::default());
        remove_aliases(&mut func.body, &mut aliases);
        func.body.replace_uses(&mut |value| aliases.get(&value).copied().unwrap_or(value));
        // An index that has been through a table is still checked, but the check no longer dominates its use.
        func.body.trust();
        func
    }
}

/// Every value that some code defines, in nested blocks too.
pub fn definitions(insts: &[Inst]) -> FxHashSet<Value> {
    let mut defined = FxHashSet::default();
    for inst in insts {
        inst.visit(&mut |inner| defined.extend(inner.blocks.iter().flat_map(|it| &it.params).chain(&inner.results)));
    }
    defined
}

fn remove_aliases(block: &mut Block, aliases: &mut Renaming) {
    block.insts.retain_mut(|inst| {
        inst.blocks.iter_mut().for_each(|inner| remove_aliases(inner, aliases));
        let is_alias = inst.op == Op::Chance(Chance::Alias);
        for (&alias, meaning) in inst.results.iter().zip(&inst.args).filter(|_| is_alias) {
            aliases.insert(alias, *aliases.get(meaning).unwrap_or(meaning));
        }
        !is_alias
    });
}
