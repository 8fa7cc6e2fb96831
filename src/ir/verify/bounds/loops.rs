//! Loop invariants: the lengths that a carried array keeps, the ints that move one way, and the test that let a `while`
//! loop go round again.

use super::Walk;
use super::arrays::{LEVELS, is_followed};
use super::terms::{Args, Head, Term};
use crate::ir::{Carry, Inst, Op, Ty, Value};

/// One iteration, from any state that has the lengths of the first.
struct Iteration {
    index: Term,
    /// What its body gives for each result of the loop.
    yields: Vec<Option<Term>>,
    /// Of a `while` loop, the condition to go round again.
    again: Option<Term>,
    /// For each carry, whether it is an int that never falls, and that never rises.
    trends: Vec<[bool; 2]>,
    /// What it has checked.
    facts: Option<Term>,
}

impl<'a> Walk<'a, '_> {
    pub(super) fn repeat(&mut self, inst: &'a Inst) {
        let is_counter = |&param: &Value| self.values.ty(param) == Ty::INT && self.slice.has(param);
        let has_invariants = inst.op == Op::While || inst.carried().iter().any(is_counter);
        let trial = (has_invariants && !self.is_trial).then(|| {
            self.is_trial = true;
            let trial = self.iterate(inst, None);
            self.is_trial = false;
            trial
        });
        let Iteration { index, yields, again, trends, facts } = self.iterate(inst, trial.as_ref());

        for (carry, trend) in inst.carries().zip(trial.map_or(trends, |trial| trial.trends)) {
            self.bind_state(carry.last, carry, Some(trend));
        }
        inst.sums().for_each(|(_, total)| self.bind_unknown(total));
        if let Some(again) = again {
            let facts = [self.terms.not(again), self.is_in_state(inst, &inst.results, &yields)];
            facts.into_iter().for_each(|fact| self.assume(fact));
        } else {
            let count = self.term(inst.count());
            let built = inst.results.iter().zip(&yields).skip(inst.results.len() - inst.builds().count());
            for (&array, element) in built.filter(|&(&array, _)| self.slice.has(array)) {
                let built = match element.filter(|_| is_followed(self.values.ty(array).element())) {
                    Some(element) => self.terms.apply(Head::Each, &[index, count, element]),
                    None => self.of_length(self.values.ty(array), count),
                };
                self.bind(array, built);
            }
            let lemma = facts.map(|facts| self.terms.apply(Head::Each, &[index, count, facts]));
            self.conclude(inst, lemma.as_slice());
        }
    }

    /// The invariants come from a `trial` of the same body.
    fn iterate(&mut self, inst: &'a Inst, trial: Option<&Iteration>) -> Iteration {
        let (outside, index) = (self.enter(), self.terms.variable(self.variables.len() + 1));
        self.variables.push(index);
        if let Some(param) = inst.as_index() {
            let (zero, count) = (self.terms.int(0), self.term(inst.count()));
            self.controls.push(inst.count());
            self.bind(param, index);
            let runs = [self.terms.below(zero, count, 1), self.terms.within(index, count)];
            runs.into_iter().for_each(|fact| self.assume(fact));
        }
        for (k, carry) in inst.carries().enumerate() {
            self.bindings[carry.param].source = Some(inst);
            self.bind_state(carry.param, carry, trial.map(|trial| trial.trends[k]));
        }
        if let Some(Iteration { again: Some(again), yields, .. }) = trial {
            let initials: Vec<_> =
                inst.carries().map(|it| self.is_tracked(it.param).then(|| self.term(it.initial))).collect();
            let [is_first, is_next] = [&initials, yields].map(|state| self.is_in_state(inst, inst.carried(), state));
            let cases = [is_first, self.terms.all([*again, is_next])];
            let fact = self.terms.apply(Head::Or, &cases);
            self.assume(fact);
        }

        let inside = self.enter();
        self.block(inst.body());
        let trends = inst.carries().map(|carry| self.study(carry)).collect();
        let yields = inst.yields().iter().map(|&value| self.is_tracked(value).then(|| self.term(value))).collect();
        let again = (inst.op == Op::While).then(|| self.term(inst.condition()));
        let may_rest_on_it = |&result: &Value| {
            self.slice.has(result) && (self.values.ty(result) == Ty::INT || self.values.ty(result).depth > 1)
        };
        let facts = self.leave(inside, inst.results.iter().any(may_rest_on_it));
        self.leave(outside, false);
        self.controls.truncate(self.controls.len() - usize::from(inst.op != Op::While));
        self.variables.pop();
        Iteration { index, yields, again, trends, facts }
    }

    /// Binds a carry to some state that the loop may reach.
    fn bind_state(&mut self, value: Value, carry: Carry, trend: Option<[bool; 2]>) {
        if !self.is_tracked(carry.param) {
            return self.bind_unknown(value);
        }
        let (ty, initial) = (self.values.ty(value), self.term(carry.initial));
        if trend == Some([true, true]) {
            return self.bind(value, initial);
        }
        let state = self.shaped_like(initial, ty, Some(carry.param));
        self.bind(value, state);
        for (holds, (low, high)) in trend.into_iter().flatten().zip([(initial, state), (state, initial)]) {
            holds.then(|| self.terms.below(low, high, 0)).into_iter().for_each(|fact| self.assume(fact));
        }
    }

    /// That the ints and the changing lengths among a loop's parameters or results are those of a state.
    fn is_in_state(&mut self, the_loop: &Inst, carries: &[Value], state: &[Option<Term>]) -> Term {
        let mut equalities = Args::new();
        for ((&value, &param), &other) in carries.iter().zip(the_loop.carried()).zip(state) {
            let (own, other) = match (self.values.ty(value), other) {
                _ if !self.is_tracked(param) => continue,
                (Ty::INT, Some(other)) => (self.term(value), other),
                (ty, Some(other)) if self.refuted.contains(&(param, ty.depth)) => {
                    (self.length(value), self.terms.length(other))
                }
                _ => continue,
            };
            equalities.push(self.terms.equal(own, other));
        }
        self.terms.all(equalities)
    }

    /// At the end of a body, tests the lengths that were assumed of an array, or gives the trend of an int.
    fn study(&mut self, carry: Carry) -> [bool; 2] {
        let ty = if self.is_tracked(carry.param) { self.values.ty(carry.param) } else { Ty::REAL };
        if ty.is_array() && !self.is_trial {
            let [initial, next] = [carry.initial, carry.next].map(|value| self.term(value));
            self.test_lengths(initial, next, ty, carry);
        }
        if ty != Ty::INT || !self.is_trial {
            return [false; 2];
        }
        let [param, next] = [carry.param, carry.next].map(|value| self.term(value));
        [(param, next), (next, param)].map(|(low, high)| {
            let goal = self.terms.below(low, high, 0);
            self.facts.prove_directly(&mut self.terms, goal)
        })
    }

    fn test_lengths(&mut self, initial: Term, next: Term, ty: Ty, carry: Carry) {
        let length = self.terms.length(next);
        if let Some(assumed) = self.kept_length(initial, ty, Some(carry.param)) {
            let goal = self.terms.equal(assumed, length);
            let holds = match self.is_thorough {
                true => self.proves(goal, &[carry.next, carry.initial]),
                false => self.facts.prove_directly(&mut self.terms, goal),
            };
            if !holds {
                self.refuted.insert((carry.param, ty.depth));
            }
        }
        if ty.element().is_array() && self.values.ty(carry.param).depth - ty.depth < LEVELS {
            let (scope, index) = (self.facts.mark(), self.terms.variable(self.variables.len() + 1));
            let is_row = self.terms.within(index, length);
            self.assume(is_row);
            let [initial, next] = [initial, next].map(|array| self.terms.element(array, index));
            self.variables.push(index);
            self.test_lengths(initial, next, ty.element(), carry);
            self.variables.pop();
            self.facts.retract(scope);
        }
    }
}
