//! What a branch or a loop that has ended has checked: its facts under its condition, or for each of its indices.
//!
//! Checks that were hoisted pass an int on, to the count of the loop that needs them. So a proof is offered the lemmas
//! of the ints that its access, and the loops and branches around that, are computed from.

use super::Walk;
use super::facts::atoms;
use super::slice::asserts;
use super::terms::{Args, Head, Term};
use crate::ir::{Inst, Op, Ty, Value};
use rustc_hash::FxHashSet;
use std::collections::VecDeque;

/// The most values that are searched for lemmas, and the most lemmas that are applied for one goal.
const SEARCHED: usize = 400;
const APPLIED: u32 = 2000;
/// The most indices at which a lemma about every index is tried.
const INDICES: usize = 16;
/// The most lemmas of branches whose conditions a proof splits on.
const CLAUSES: usize = 8;

/// The lemmas that are being applied for one goal.
struct Instances {
    /// Where a lemma about every index is tried.
    indices: Args,
    fuel: u32,
    /// The implications whose conditions could not be shown.
    clauses: Args,
}

/// How many facts and lemmas there were when a block was entered.
pub struct Scope(usize, usize);

impl Walk<'_, '_> {
    pub(super) fn enter(&self) -> Scope {
        Scope(self.facts.mark(), self.lemmas.len())
    }

    /// Forgets what a block has shown, and gives that if it is wanted.
    pub(super) fn leave(&mut self, Scope(facts, lemmas): Scope, is_wanted: bool) -> Option<Term> {
        let mut shown = self.facts.retract(facts);
        self.assertions.truncate(self.assertions.partition_point(|&position| position < lemmas));
        shown.extend(self.lemmas.drain(lemmas..));
        (is_wanted && !shown.is_empty()).then(|| self.terms.all(shown))
    }

    pub(super) fn conclude(&mut self, inst: &Inst, lemmas: &[Term]) {
        if !lemmas.is_empty() {
            let lemma = self.terms.all(lemmas);
            self.assertions.extend(asserts(inst).then_some(self.lemmas.len()));
            self.lemmas.push(lemma);
            inst.results.iter().for_each(|&result| self.bindings[result].lemma = Some(lemma));
        }
    }

    /// Whether a goal holds here, for an instruction with these operands.
    pub(super) fn proves(&mut self, goal: Term, operands: &[Value]) -> bool {
        if self.facts.prove_directly(&mut self.terms, goal) {
            return true;
        }

        let scope = self.facts.mark();
        let mut trial = Instances { indices: self.variables[..].into(), fuel: APPLIED, clauses: Args::new() };
        self.find_indices(goal, &mut trial.indices);
        for condition in self.controls.iter().rev().filter_map(|&control| self.bindings[control].term) {
            self.find_indices(condition, &mut trial.indices);
        }
        self.premises(operands).into_iter().for_each(|lemma| self.apply(lemma, &mut trial));
        let holds = self.facts.prove(&mut self.terms, goal, &[])
            || (1..=trial.clauses.len().min(CLAUSES))
                .any(|count| self.facts.prove(&mut self.terms, goal, &trial.clauses[..count]));
        self.facts.retract(scope);
        holds
    }

    fn premises(&self, operands: &[Value]) -> Args {
        let mut pending: VecDeque<_> = operands.iter().chain(self.controls.iter().rev()).copied().collect();
        let (mut lemmas, mut seen) = (Args::new(), FxHashSet::default());
        while let Some(value) = pending.pop_front().filter(|_| seen.len() < SEARCHED) {
            let ty = self.values.ty(value);
            if (matches!(ty, Ty::INT | Ty::BOOL) || ty.is_array()) && seen.insert(value) {
                let binding = self.bindings[value];
                lemmas.extend(binding.lemma.filter(|lemma| !lemmas.contains(lemma)));
                let Some(source) = binding.source else { continue };
                pending.extend(&source.args);
                source.blocks.iter().for_each(|block| pending.extend(&block.results));
            }
        }
        lemmas.retain(|lemma| self.lemmas.contains(lemma));
        // An assertion passes nothing on.
        self.assertions.iter().rev().take(CLAUSES).for_each(|&position| lemmas.push(self.lemmas[position]));
        lemmas
    }

    /// Adds the index of each element that a formula mentions. A lemma about every index is tried at those.
    fn find_indices(&self, formula: Term, indices: &mut Args) {
        let mut pending = atoms(&self.terms, formula);
        while let Some(atom) = pending.pop().filter(|_| indices.len() < INDICES) {
            let (found, inside) = match self.terms.get(atom) {
                (Head::Element | Head::Pure(Op::Index), args) => (&args[1..], &args[..1]),
                (Head::Unknown(_), args) => (args, &[][..]),
                (Head::Length | Head::Pure(_), args) => (&[][..], args),
                _ => continue,
            };
            pending.extend_from_slice(inside);
            for &index in found {
                if !indices.contains(&index) {
                    indices.push(index);
                    pending.extend(atoms(&self.terms, index));
                }
            }
        }
    }

    fn apply(&mut self, lemma: Term, trial: &mut Instances) {
        match self.terms.get(lemma) {
            (Head::And, &[a, b]) => [a, b].into_iter().for_each(|part| self.apply(part, trial)),
            (Head::When | Head::Each, _) if trial.fuel == 0 => {}
            (Head::When, &[condition, facts]) => {
                if !self.apply_if(condition, facts, trial) {
                    let (scope, known) = (self.facts.mark(), trial.clauses.len());
                    self.assume(condition);
                    self.apply(facts, trial);
                    let mut shown = self.facts.retract(scope);
                    shown.extend(trial.clauses.drain(known..));
                    let cases = [self.terms.not(condition), self.terms.all(shown)];
                    trial.clauses.push(self.terms.apply(Head::Or, &cases));
                }
            }
            (Head::Each, &[variable, count, facts]) => {
                let ends = [self.terms.int(0), self.terms.offset(count, -1)];
                for index in trial.indices.clone().into_iter().chain(ends) {
                    let Some(facts) = self.terms.substitute(facts, variable, index).filter(|_| trial.fuel > 0) else {
                        return;
                    };
                    let condition = self.terms.within(index, count);
                    self.apply_if(condition, facts, trial);
                }
            }
            _ => self.assume(lemma),
        }
    }

    fn apply_if(&mut self, condition: Term, facts: Term, trial: &mut Instances) -> bool {
        trial.fuel = trial.fuel.saturating_sub(1);
        self.facts.prove(&mut self.terms, condition, &[]).then(|| self.apply(facts, trial)).is_some()
    }
}
