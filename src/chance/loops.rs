//! Counted loops with effects. A carry that no choice changes stays a plain carry, and the others make the state.

use super::paths::{Table, Weight};
use super::reduce::Sequence;
use super::writer::Writer;
use crate::error::Outcome;
use crate::ir::{Carry, Chance, Compare, Inst, IntOp, List, Op, Value, Yields};
use rustc_hash::FxHashSet;

/// The states that a loop starts from, where the choices before it matter to it.
pub struct Start {
    table: Table,
    /// The values from before the loop that those choices changed, and that it or what follows needs.
    held: List,
    random: FxHashSet<Value>,
}

/// The body of a loop, in three parts that run in turn.
pub struct Parts {
    pub index: Value,
    /// The same in each iteration, and on each path.
    pub invariant: Vec<Inst>,
    /// The same on each path. It gives the next values of the `plain` carries.
    pub certain: Vec<Inst>,
    pub open: Vec<Inst>,
    pub plain: Vec<Carry>,
    pub state: Vec<Carry>,
    pub may_drop: bool,
}

pub fn each(carries: &[Carry], part: impl Fn(&Carry) -> Value) -> List {
    carries.iter().map(part).collect()
}

impl Writer<'_, '_> {
    /// Splits a loop, given the values from before it that differ between paths.
    fn parts(&self, inst: &Inst, outer: &FxHashSet<Value>) -> Parts {
        let mut random = outer.clone();
        random.extend(inst.carries().filter(|carry| outer.contains(&carry.initial)).map(|carry| carry.param));
        let sequence = loop {
            let mut sequence = Sequence::default();
            sequence.random.clone_from(&random);
            inst.body().insts.iter().for_each(|inner| sequence.place(self, inner.clone()));
            let before = random.len();
            random.extend(inst.carries().filter(|carry| sequence.random.contains(&carry.next)).map(|it| it.param));
            if random.len() == before {
                break sequence;
            }
        };
        let mut varying = Sequence::default();
        varying.random.extend(&inst.body().params);
        sequence.certain.into_iter().for_each(|inner| varying.place(self, inner));
        let (state, plain) = inst.carries().partition(|carry| random.contains(&carry.param));
        let (invariant, certain, open) = (varying.certain, varying.open, sequence.open);
        let may_drop = open.iter().any(|inner| self.may_drop(inner));
        Parts { index: inst.index(), invariant, certain, open, plain, state, may_drop }
    }

    /// If a loop's state starts from earlier choices, turns those into its first table. Else it would run once for each.
    pub fn start_of_loop(
        &mut self,
        sequence: &mut Sequence,
        inst: &Inst,
        is_live_after: &dyn Fn(Value) -> bool,
    ) -> Outcome<Option<Start>> {
        let is_random = |value: &Value| sequence.random.contains(value);
        if inst.as_counted().is_none()
            || is_random(&inst.count())
            || !self.parts(inst, &FxHashSet::default()).state.iter().any(|carry| is_random(&carry.initial))
        {
            return Ok(None);
        }
        let mut inside = inst.clone();
        inside.args.clear();
        let inside: FxHashSet<_> = self.inputs(&[inside]).into_iter().collect();
        let mut held: List =
            sequence.random.iter().copied().filter(|&it| inside.contains(&it) || is_live_after(it)).collect();
        held.sort();
        let (random, mut code) = (sequence.random.clone(), sequence.close());
        let state = self.parts(inst, &random).state;
        code.push(self.goto(0, &[each(&state, |carry| carry.initial), held.clone()].concat()));
        let mut table = Table(List::new());
        let values = [each(&state, |carry| carry.param), held.clone()].concat();
        sequence.certain.extend(self.aside(|this| this.table(code, &values).map(|made| table = made))?);
        Ok(Some(Start { table, held, random }))
    }

    pub fn counted_loop(&mut self, inst: Inst, start: Option<Start>) -> Outcome<()> {
        let mut parts = self.parts(&inst, start.as_ref().map_or(&FxHashSet::default(), |start| &start.random));
        let zero = self.b.int(0);
        let (count, plain) = (inst.count(), each(&parts.plain, |carry| carry.initial));
        let runs = self.b.compare(Compare::Lt, zero, count);
        if parts.state.is_empty() {
            let unchanged = [&plain[..], &[self.b.bool(true)], &self.unit_weight()].concat();
            let last = self.only_if(runs, &unchanged, |this| this.independent_steps(&parts, count))?;
            let (last, &[ends, digits, scale]) = last.split_last_chunk().expect("whether it ends, and a weight");
            self.alias(&each(&parts.plain, |carry| carry.last), last);
            let ends = if parts.may_drop { ends } else { self.b.bool(true) };
            self.go_on_if(ends, [digits, scale]);
            return Ok(());
        }
        let first = match start {
            Some(Start { table, held, .. }) => {
                parts.state.extend(held.into_iter().map(|it| Carry { initial: it, param: it, next: it, last: it }));
                let any = self.has_rows(&table);
                self.effect(Chance::Observe, &[any]);
                table
            }
            None => {
                let row = [&each(&parts.state, |carry| carry.initial)[..], &self.unit_weight()].concat();
                Table(row.iter().map(|&it| self.b.typed(Op::Array, &[it], self.b.ty(it).array())).collect())
            }
        };
        let initial = [plain, first.0].concat();
        let last = self.only_if(runs, &initial, |this| {
            this.extend(&parts.invariant);
            match this.as_chain(&parts) {
                Some(chain) => this.chain(&parts, &chain, count, &initial),
                None => this.steps(&parts, zero, count, &initial),
            }
        })?;
        let (plain, table) = last.split_at(parts.plain.len());
        self.alias(&each(&parts.plain, |carry| carry.last), plain);
        self.draw(&Table(table.into()), &each(&parts.state, |carry| carry.last), parts.may_drop);
        Ok(())
    }

    /// Writes what all paths of an iteration have in common, and gives the next plain carries.
    pub fn begin_step(&mut self, parts: &Parts, index: Value, plain: &[Value]) -> List {
        self.alias(&[parts.index], &[index]);
        self.alias(&each(&parts.plain, |carry| carry.param), plain);
        self.extend(&parts.certain);
        each(&parts.plain, |carry| carry.next)
    }

    /// For iterations that pass on no choice. Gives the plain carries, whether any path ends, and their weight.
    fn independent_steps(&mut self, parts: &Parts, count: Value) -> Outcome<List> {
        self.extend(&parts.invariant);
        // A plain sum needs no tape. The rare weights of zero are then found again, unless that would repeat much code.
        let keeps = parts.open.iter().any(|inst| self.is_heavy(inst));
        let all = self.weigh_steps(parts, count, |this, weight| {
            let elements = if keeps { weight[..1].into() } else { List::new() };
            Yields { terms: this.call("term", &weight), elements, carries: List::new() }
        })?;
        let (zero, one) = (self.b.real(0.0), self.b.real(1.0));
        let has_zeros = self.b.compare(Compare::Lt, zero, all.terms[1]);
        let digits = self.only_if(has_zeros, &[one], |this| {
            let keep = |_: &mut Self, weight: Weight| Yields { elements: weight[..1].into(), ..Yields::default() };
            let digits = if keeps { all.elements.clone() } else { this.weigh_steps(parts, count, keep)?.elements };
            Ok(this.call("zeros", &digits))
        })?;
        Ok([&all.carries[..], &digits, &all.terms[..1]].concat().into())
    }

    /// A loop that carries the plain carries and whether any path is left, and yields what `take` makes of each weight.
    fn weigh_steps(
        &mut self,
        parts: &Parts,
        count: Value,
        take: impl FnOnce(&mut Self, Weight) -> Yields,
    ) -> Outcome<Yields> {
        let (yes, plain) = (self.b.bool(true), parts.plain.len());
        let initial = [&each(&parts.plain, |carry| carry.initial)[..], &[yes]].concat();
        self.counted(count, &initial, |this, index, carries| {
            let (goes_on, unit) = (if parts.may_drop { carries[plain] } else { yes }, this.unit_weight());
            let next = this.only_if(goes_on, &[&carries[..], &unit].concat(), |this| {
                let next = this.begin_step(parts, index, &carries[..plain]);
                let (ends, weight) = this.weight_of(&parts.open)?;
                Ok([&next[..], &[ends], &weight].concat().into())
            })?;
            let (carries, &weight) = next.split_last_chunk().expect("a weight");
            Ok(Yields { carries: carries.into(), ..take(this, weight) })
        })
    }

    /// Whether some code that passes nothing on can end, and its weight.
    pub fn weight_of(&mut self, code: &[Inst]) -> Outcome<(Value, Weight)> {
        let code = self.reduce([code, &[self.goto(0, &[])]].concat())?;
        self.total(code, &[]).map(|(ends, weight, _)| (ends, weight))
    }

    /// Takes the plain carries and a table through `count` iterations, from `first` on.
    pub fn steps(&mut self, parts: &Parts, first: Value, count: Value, initial: &[Value]) -> Outcome<List> {
        let last = self.counted(count, initial, |this, step, carries| {
            let (plain, table) = carries.split_at(parts.plain.len());
            let table = Table(table.into());
            let goes_on = if parts.may_drop { this.has_rows(&table) } else { this.b.bool(true) };
            let carries = this.only_if(goes_on, &carries, |this| {
                let index = this.b.int_op(IntOp::Add, first, step);
                let (next, state) = (this.begin_step(parts, index, plain), each(&parts.state, |carry| carry.param));
                this.b.open();
                this.draw(&table, &state, false);
                let drawn = this.b.close(&[]).insts;
                let end = this.goto(0, &each(&parts.state, |carry| carry.next));
                let code = this.reduce([&drawn[..], &parts.open, &[end]].concat())?;
                Ok([next, this.table(code, &state)?.0].concat().into())
            })?;
            Ok(Yields { carries, ..Yields::default() })
        })?;
        Ok(last.carries)
    }
}
