//! Reduces code with effects to forks, weights and tests, with a branch only at the very end.
//!
//! Each other construct becomes plain code that makes a table, and a fork over its rows. Forks nest, so their costs
//! multiply; a *cut* makes a table of the values that are still needed, and so starts again from one fork.
//!
//! ```text
//!    a = choose(w); b = choose(m[a]); c = choose(m[b])
//! => t = table { a = fork; weigh; b = fork; weigh; goto b };  b = fork over t; weigh; c = fork; weigh
//! ```

use super::Method;
use super::model::Model;
use super::paths::{Table, Weight};
use super::writer::Writer;
use crate::error::Outcome;
use crate::ir::{Block, Chance, Compare, Effect, Func, Inst, List, Op, Ty, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::mem::take;

/// The most forks that nest. Then a table is made even if nothing can merge, so that its limit applies.
const MAX_FORKS: usize = 6;
/// The most tests that nest.
const MAX_TESTS: usize = 24;
/// The most instructions after a branch that are repeated on its two sides, which spares it a table.
const REPEATED: usize = 80;

/// Code in two parts: what is the same on every path, and then the rest.
#[derive(Default)]
pub struct Sequence {
    pub certain: Vec<Inst>,
    pub open: Vec<Inst>,
    /// The values that may differ between paths.
    pub random: FxHashSet<Value>,
    /// Whether every path may have been dropped, so that what follows might not run at all.
    may_drop: bool,
}

impl Sequence {
    pub fn place(&mut self, w: &Writer, inst: Inst) {
        let can_move = !self.may_drop || w.expander.effects.of(&inst) == Effect::Total;
        let is_random = |value: &Value| self.random.contains(value);
        if can_move && !w.has_effects(&inst) && !w.inputs(std::slice::from_ref(&inst)).iter().any(is_random) {
            return self.certain.push(inst);
        }
        self.may_drop |= w.may_drop(&inst);
        self.random.extend(&inst.results);
        self.open.push(inst);
    }

    /// Like [`Sequence::place`], for reduced code, in which a weight or a test can be certain too.
    fn place_all(&mut self, w: &Writer, insts: Vec<Inst>) {
        for inst in insts {
            let is_certain = !inst.args.iter().any(|arg| self.random.contains(arg));
            match inst.op {
                Op::Chance(Chance::Weigh | Chance::Observe) if is_certain => self.certain.push(inst),
                _ => self.place(w, inst),
            }
        }
    }

    /// Takes the open part out.
    pub fn close(&mut self) -> Vec<Inst> {
        (self.random, self.may_drop) = Default::default();
        take(&mut self.open)
    }

    fn count(&self, effect: Chance) -> usize {
        self.open.iter().filter(|inst| inst.op == Op::Chance(effect)).count()
    }
}

impl Writer<'_, '_> {
    pub fn table_function(mut self, model: Model) -> Outcome<Func> {
        let Model { name, root: Block { mut params, mut insts, results }, members } = model;
        params.push(self.tick);
        let table = if !members.is_empty() {
            self.solve(insts, &results, members)?
        } else {
            insts.push(self.goto(0, &results));
            let code = self.reduce(insts)?;
            if results.is_empty() {
                let (ends, weight, _) = self.total(code, &[])?;
                Table(self.call("single", &[ends, weight[0], weight[1]]))
            } else {
                self.table(code, &results)?
            }
        };
        let body = Block { params, ..self.b.close(&table.0) };
        Ok(self.finish(&format!("{name}_table"), &body))
    }

    /// Reduces code whose every path ends in a [`Chance::Goto`].
    pub fn reduce(&mut self, insts: Vec<Inst>) -> Outcome<Vec<Inst>> {
        let mut last_uses = FxHashMap::default();
        for (k, inst) in insts.iter().enumerate() {
            last_uses.extend(self.inputs(std::slice::from_ref(inst)).into_iter().map(|value| (value, k)));
        }
        let (mut sequence, mut insts, span) = (Sequence::default(), insts.into_iter(), self.b.span);
        let count = insts.len();
        while let Some(mut inst) = insts.next() {
            if !self.has_effects(&inst) {
                sequence.place(self, inst);
                continue;
            }
            self.b.span = inst.span;
            let position = count - insts.len() - 1;
            let is_live = |value: Value| last_uses.get(&value).is_some_and(|&last| last >= position);
            let is_live_after = |value: Value| last_uses.get(&value).is_some_and(|&last| last > position);
            let start = self.start_of_loop(&mut sequence, &inst, &is_live_after)?;
            if start.is_none() {
                self.cut_before(&mut sequence, &inst, &is_live)?;
            }
            if inst.op == Op::If && self.is_worth_repeating(&inst, insts.as_slice()) {
                let (rest, results): (Vec<_>, _) = (insts.by_ref().collect(), take(&mut inst.results));
                for side in &mut inst.blocks {
                    let joined =
                        vec![self.b.unwritten(Op::Chance(Chance::Alias), &take(&mut side.results), results.clone())];
                    side.insts = self.reduce([take(&mut side.insts), joined, rest.clone()].concat())?;
                }
                sequence.open.push(inst);
            } else {
                let reduced = self.aside(|this| match start {
                    Some(start) => this.counted_loop(inst, Some(start)),
                    None => this.reduce_one(inst),
                })?;
                sequence.place_all(self, reduced);
            }
        }
        self.b.span = span;
        self.expander.host.spend(sequence.certain.len() + sequence.open.len(), span)?;
        Ok([sequence.certain, sequence.open].concat())
    }

    fn is_worth_repeating(&self, branch: &Inst, rest: &[Inst]) -> bool {
        let is_simple = |inst: &Inst| !self.has_effects(inst) || inst.blocks.is_empty() && !self.may_fork(inst);
        let size = |inst: &Inst| 1 + inst.blocks.iter().map(Block::size).sum::<usize>();
        rest.len() <= 1 && rest.iter().all(is_simple)
            || self.may_fork(branch) && rest.iter().all(is_simple) && rest.iter().map(size).sum::<usize>() <= REPEATED
    }

    fn reduce_one(&mut self, mut inst: Inst) -> Outcome<()> {
        match inst.op {
            Op::Chance(Chance::Flip) => {
                let (two, zero) = (self.b.int(2), self.b.int(0));
                let side = self.b.typed(Op::Chance(Chance::Fork), &[two], Ty::INT);
                self.b.push(self.b.defining(inst.result(), Op::Compare(Compare::Ne), &[side, zero]));
                self.branch_of("side", &inst);
            }
            Op::Chance(Chance::Choose) => {
                let count = self.b.op(Op::Len, &[inst.subject()]);
                self.b.push(self.b.defining(inst.result(), Op::Chance(Chance::Fork), &[count]));
                self.branch_of("option", &inst);
            }
            Op::Chance(Chance::Tick) => {
                let weight = [self.tick, self.b.real(0.0)];
                self.effect(Chance::Weigh, &weight);
            }
            Op::Chance(_) => self.b.push(inst),
            Op::Call(_) => {
                let version = self.version_of(&inst, Method::Exact)?;
                let types: Vec<_> = self.b.values.types(&inst.results).into_iter().chain([Ty::REAL; 2]).collect();
                let types: Vec<_> = types.into_iter().map(Ty::array).collect();
                inst.args.push(self.tick);
                let table = Table(self.b.inst(Op::Call(version), &inst.args, Vec::new(), &types));
                self.draw(&table, &inst.results, true);
            }
            Op::While => {
                let results = inst.results.clone();
                let table = self.solve(vec![inst], &results, Vec::new())?;
                self.draw(&table, &results, true);
            }
            Op::For(_) => self.counted_loop(inst, None)?,
            _ => {
                let results = take(&mut inst.results);
                inst.blocks.iter_mut().for_each(|side| side.insts.push(self.goto(0, &take(&mut side.results))));
                let code = self.reduce(vec![inst])?;
                self.merge(code, &results)?;
            }
        }
        Ok(())
    }

    /// Weighs the branch that a choice has taken, unless it can be left out.
    fn branch_of(&mut self, helper: &str, choice: &Inst) {
        self.choices.insert(choice.result());
        let branch = self.call(helper, &[&choice.results[..], &choice.args].concat());
        self.effect(Chance::Skip, &branch[..1]);
        self.effect(Chance::Weigh, &branch[1..]);
    }

    /// Goes on from each state that reduced code ends in, with `state` for its values.
    fn merge(&mut self, code: Vec<Inst>, state: &[Value]) -> Outcome<()> {
        if state.is_empty() || !code.iter().any(|inst| self.may_fork(inst)) {
            let (ends, weight, values) = self.total(code, &self.b.values.types(state))?;
            self.go_on_if(ends, weight);
            self.alias(state, &values);
        } else {
            let may_drop = code.iter().any(|inst| self.may_drop(inst));
            let table = self.table(code, state)?;
            self.draw(&table, state, may_drop);
        }
        Ok(())
    }

    pub fn go_on_if(&mut self, condition: Value, weight: Weight) {
        if self.b.values.as_int(condition) != Some(1) {
            self.effect(Chance::Observe, &[condition]);
        }
        self.effect(Chance::Weigh, &weight);
    }

    pub fn has_rows(&mut self, table: &Table) -> Value {
        let (zero, count) = (self.b.int(0), self.b.op(Op::Len, &table.weights()[..1]));
        self.b.compare(Compare::Lt, zero, count)
    }

    /// Goes on from each row of a table, with `state` for its values.
    pub fn draw(&mut self, table: &Table, state: &[Value], may_be_empty: bool) {
        if may_be_empty {
            let any = self.has_rows(table);
            self.effect(Chance::Observe, &[any]);
        }
        let row = if state.is_empty() { self.b.int(0) } else { self.fork_over(table, state) };
        let weight = self.read(&table.weights(), row);
        self.effect(Chance::Weigh, &weight);
    }

    /// Gives the row, and leaves its weight out.
    pub fn fork_over(&mut self, table: &Table, state: &[Value]) -> Value {
        let count = self.b.op(Op::Len, &table.weights()[..1]);
        let row = self.b.typed(Op::Chance(Chance::Fork), &[count], Ty::INT);
        for (&value, &column) in state.iter().zip(table.columns()) {
            self.choices.insert(value);
            self.b.push(self.b.defining(value, Op::Index, &[column, row]));
        }
        row
    }

    /// Merges the paths so far if that may save `next` some work.
    fn cut_before(&mut self, sequence: &mut Sequence, next: &Inst, is_live: &dyn Fn(Value) -> bool) -> Outcome<()> {
        let (forks, is_deep) = (sequence.count(Chance::Fork), sequence.count(Chance::Observe) >= MAX_TESTS);
        if !is_deep && (forks == 0 || !self.may_fork(next) && !next.op.is_loop()) {
            return Ok(());
        }
        let (position, state) = self.narrowest(sequence, is_live);
        let mut made = sequence.open[..position].iter().flat_map(|inst| &inst.results);
        let forgets = made.any(|&value| self.choices.contains(value) && !state.contains(&value));
        let may_merge = forgets && (forks > 1 || self.is_heavy(next));
        if is_deep || forks >= MAX_FORKS || state.is_empty() || may_merge {
            let mut code = sequence.close();
            let rest = code.split_off(position);
            code.push(self.goto(0, &state));
            let merged = self.aside(|this| this.merge(code, &state))?;
            sequence.place_all(self, [merged, rest].concat());
        }
        Ok(())
    }

    /// The place after the last effect where the state is smallest, and that state.
    fn narrowest(&self, sequence: &Sequence, is_live: &dyn Fn(Value) -> bool) -> (usize, List) {
        let size = |live: &BTreeSet<Value>| -> usize {
            live.iter().map(|&value| if self.b.ty(value).is_heap() { 8 } else { 1 }).sum()
        };
        let mut live: BTreeSet<_> = sequence.random.iter().copied().filter(|&value| is_live(value)).collect();
        let mut best = (sequence.open.len(), live.clone());
        for (position, inst) in sequence.open.iter().enumerate().rev().take_while(|(_, it)| !self.has_effects(it)) {
            inst.results.iter().for_each(|result| _ = live.remove(result));
            live.extend(self.inputs(std::slice::from_ref(inst)).into_iter().filter(|it| sequence.random.contains(it)));
            if size(&live) < size(&best.1) {
                best = (position, live.clone());
            }
        }
        (best.0, best.1.into_iter().collect())
    }
}
