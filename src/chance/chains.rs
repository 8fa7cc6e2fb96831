//! Markov chains: loops in which the iteration changes the weight of a state, but not how one state leads to the next.
//!
//! Such a loop runs as any other until its states lead to just themselves, which is tested after 0, 1, 3, 7...
//! iterations. From there on it needs no tables: the transitions are listed once, each state's weights are computed for
//! all iterations together, and the prelude runs the forward algorithm on those.

use super::loops::{Parts, each};
use super::paths::{Paths, Sink, Table, Weight};
use super::writer::{Writer, definitions};
use crate::error::Outcome;
use crate::ir::{Chance, Compare, Inst, IntOp, List, Op, Ty, Value, Yields};
use rustc_hash::FxHashSet;

/// The open part of a loop's body, in order.
pub struct Chain<'p> {
    /// Weighs the state that an iteration starts from.
    before: &'p [Inst],
    /// Finds the next state, in the same way in each iteration.
    transition: &'p [Inst],
    /// Weighs the next state.
    after: &'p [Inst],
    /// What `before` and `after` take from the iteration.
    inputs: List,
}

impl Writer<'_, '_> {
    pub fn as_chain<'p>(&self, parts: &'p Parts) -> Option<Chain<'p>> {
        let (open, next) = (&parts.open[..], each(&parts.state, |carry| carry.next));
        let inputs: Vec<_> = open.iter().map(|inst| self.inputs(std::slice::from_ref(inst))).collect();
        let defines = |k: usize, values: &[Value]| open[k].results.iter().any(|result| values.contains(result));
        // The transition ends with the last use of anything random that the next state does not hold.
        let mut passing: FxHashSet<_> = each(&parts.state, |carry| carry.param).into_iter().collect();
        let mut end = 0;
        for k in 0..open.len() {
            if defines(k, &next) || inputs[k].iter().any(|value| passing.contains(value) && !next.contains(value)) {
                passing.extend(open[end..=k].iter().flat_map(|inst| &inst.results));
                end = k + 1;
            }
        }
        // It starts with the first value that it or what follows needs.
        let mut needed = [next.to_vec(), inputs[end..].concat()].concat();
        let mut start = end;
        for k in (0..end).rev() {
            if defines(k, &needed) {
                needed.extend(inputs[k..start].concat());
                start = k;
            }
        }
        let mut varying = definitions(&parts.certain);
        varying.extend(parts.plain.iter().map(|carry| carry.param).chain([parts.index]));
        let (before, transition, after) = (&open[..start], &open[start..end], &open[end..]);
        let is_homogeneous = !self.inputs(transition).iter().chain(&next).any(|value| varying.contains(value));
        // `before` must not see a state that `after` has dropped.
        let is_safe = before.is_empty() || !after.iter().any(|inst| self.may_drop(inst));
        let inputs = self.inputs(&[before, after].concat()).into_iter().filter(|it| varying.contains(it)).collect();
        (is_homogeneous && is_safe).then_some(Chain { before, transition, after, inputs })
    }

    /// Takes the plain carries and a table through all the iterations.
    pub fn chain(&mut self, parts: &Parts, chain: &Chain, count: Value, initial: &[Value]) -> Outcome<List> {
        let (zero, one, no) = (self.b.int(0), self.b.int(1), self.b.bool(false));
        let initial = [&[zero, zero, no], initial].concat();
        let carries = self.b.open_while(&initial);
        let (done, stride) = (carries[0], carries[1]);
        let left = self.b.int_op(IntOp::Sub, count, done);
        let stride = self.b.int_op(IntOp::Min, stride, left);
        let reached = self.steps(parts, done, stride, &carries[3..])?;
        let (done, table) = (self.b.int_op(IntOp::Add, done, stride), Table(reached[parts.plain.len()..].into()));
        let (is_early, has_rows) = (self.b.compare(Compare::Lt, done, count), self.has_rows(&table));
        let goes_on = self.b.op(Op::And, &[is_early, has_rows]);
        let is_steady = self.only_if(goes_on, &[no], |this| {
            this.begin_step(parts, done, &reached[..parts.plain.len()]);
            let (links, _) = this.transitions(parts, chain, &table, true)?;
            let may_drop = [chain.before, chain.after].concat().iter().any(|inst| this.may_drop(inst));
            let args = [&links[..], &[this.b.op(Op::Len, &table.weights()[..1]), this.b.bool(may_drop)]].concat();
            Ok(this.call("is_steady", &args))
        })?[0];
        let is_moving = self.b.op(Op::Not, &[is_steady]);
        let (again, stride) = (self.b.op(Op::And, &[goes_on, is_moving]), self.b.int_op(IntOp::Add, done, one));
        let last = self.b.close_while(&initial, again, &[&[done, stride, is_steady], &reached[..]].concat());
        self.only_if(last[2], &last[3..], |this| this.steady_steps(parts, chain, [last[0], count], &last[3..]))
    }

    /// The row that each transition from a table starts from, and the row that it leads to or a greater number. Then
    /// their weights. With `is_trial`, states that `before` drops have none.
    fn transitions(&mut self, parts: &Parts, chain: &Chain, table: &Table, is_trial: bool) -> Outcome<(List, Weight)> {
        let (state, next) = (each(&parts.state, |carry| carry.param), each(&parts.state, |carry| carry.next));
        let mut listing = self.listing([vec![Ty::INT], self.b.values.types(&state)].concat(), &state);
        listing.unspelled = 1;
        let (mut leaves, unit, sink) = (self.no_paths(&listing), self.unit_weight(), Sink::List(listing));
        // The table's own states come first, so that they keep their numbers.
        for moves in [false, true] {
            let code = self.aside(|this| {
                let row = this.fork_over(table, &state);
                if moves && is_trial && chain.before.iter().any(|inst| this.may_drop(inst)) {
                    let (ends, _) = this.weight_of(chain.before)?;
                    this.effect(Chance::Observe, &[ends]);
                }
                this.extend(if moves { chain.transition } else { &[] });
                this.b.push(this.goto(0, &[&[row], &if moves { &next } else { &state }[..]].concat()));
                Ok(())
            })?;
            let code = self.reduce(code)?;
            leaves = self.enumerate(code, unit, &sink, leaves)?;
        }
        let (Paths { spelling, table: paths }, count) = (Paths::of(&leaves), self.b.op(Op::Len, &table.weights()[..1]));
        let links = self.call("links", &[&spelling[..], &[paths.0[0]], &paths.weights(), &[count]].concat());
        Ok((links[..2].into(), [links[2], links[3]]))
    }

    fn steady_steps(
        &mut self,
        parts: &Parts,
        chain: &Chain,
        [first, end]: [Value; 2],
        from: &[Value],
    ) -> Outcome<List> {
        let (plain, table) = from.split_at(parts.plain.len());
        let (table, count) = (Table(table.into()), self.b.int_op(IntOp::Sub, end, first));
        let (links, weights) = self.transitions(parts, chain, &table, false)?;
        let iterations = self.counted(count, plain, |this, step, plain| {
            let index = this.b.int_op(IntOp::Add, first, step);
            Ok(Yields {
                carries: this.begin_step(parts, index, &plain),
                elements: chain.inputs.clone(),
                terms: List::new(),
            })
        })?;
        let states = self.b.op(Op::Len, &table.weights()[..1]);
        // Each state's weights in turn, so that the iterations fill the lanes.
        let emissions = |this: &mut Self, code: &[Inst], state: List| {
            let rows = this.counted(states, &[], |this, row, _| {
                let values = this.read(table.columns(), row);
                let is_random = |value: &Value| {
                    parts.state.iter().any(|it| it.param == *value) || definitions(chain.transition).contains(value)
                };
                state
                    .iter()
                    .zip(values)
                    .filter(|(it, _)| is_random(it))
                    .for_each(|(&it, held)| this.alias(&[it], &[held]));
                this.counted(count, &[], |this, step, _| {
                    let inputs = this.read(&iterations.elements, step);
                    this.alias(&chain.inputs, &inputs);
                    Ok(Yields { elements: this.weight_of(code)?.1[..].into(), ..Yields::default() })
                })
            });
            rows.map(|rows| rows.elements)
        };
        let mut weighed =
            [&table.weights()[..], &emissions(self, chain.after, each(&parts.state, |it| it.next))?].concat();
        if !chain.before.is_empty() {
            let before = emissions(self, chain.before, each(&parts.state, |carry| carry.param))?;
            weighed = self.call("weigh_earlier", &[&weighed[..], &before].concat()).to_vec();
        }
        let last = self.call("forward", &[&weighed[..], &links, &weights].concat());
        Ok([&iterations.carries[..], &self.gather(table.columns(), last[0]), &last[1..]].concat().into())
    }
}
