//! The formulas that hold at a point of the code, and which of them a proof is offered.

use super::solver::Solver;
use super::terms::{Args, Head, Term, Terms};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::cell::Cell;

/// A proof sees only the latest facts about any one term, so that long code takes linear time.
const RECENT: usize = 16;
/// The most facts in the neighbourhood of a goal, and the most terms that one is filed under.
const NEIGHBOURS: usize = 48;
/// The constraints that one direct proof may derive, and that all proofs may for each value of their function.
const FUEL: usize = 2000;

pub struct Facts {
    /// Inequalities and disjunctions, oldest first.
    stack: Vec<Entry>,
    holding: FxHashSet<Term>,
    by_head: FxHashMap<Term, SmallVec<[Term; 4]>>,
    by_atom: FxHashMap<Term, SmallVec<[u32; 4]>>,
    /// The fuel that is left for all proofs together.
    budget: Cell<usize>,
}

struct Entry {
    fact: Term,
    head: Option<Term>,
    atoms: Args,
}

impl Facts {
    pub fn new(values: usize) -> Facts {
        let (stack, holding, by_head, by_atom) = Default::default();
        Facts { stack, holding, by_head, by_atom, budget: Cell::new(FUEL * (100 + values / 4)) }
    }

    fn refute(&self, terms: &mut Terms, formulas: &[Term], fuel: usize) -> bool {
        let fuel = fuel.min(self.budget.get());
        let mut solver = Solver { terms, facts: self, fuel };
        let is_refuted = solver.refutes(formulas);
        self.budget.update(|budget| budget - (fuel - solver.fuel));
        is_refuted
    }

    pub fn mark(&self) -> usize {
        self.stack.len()
    }

    /// Drops the facts since a mark, and gives them.
    pub fn retract(&mut self, mark: usize) -> Vec<Term> {
        let forget = |Entry { fact, head, atoms }| {
            self.holding.remove(&fact);
            head.and_then(|head| self.by_head.get_mut(&head)?.pop());
            atoms.iter().for_each(|atom| _ = self.by_atom.get_mut(atom).and_then(SmallVec::pop));
            fact
        };
        self.stack.drain(mark..).map(forget).collect()
    }

    pub fn assume(&mut self, terms: &Terms, fact: Term) {
        if terms.as_bool(fact) == Some(true) || !self.holding.insert(fact) {
            return;
        }
        let (head, atoms) = match terms.get(fact) {
            (Head::And, parts) => {
                parts.iter().for_each(|&part| self.assume(terms, part));
                (None, Args::new())
            }
            _ => (terms.rank(fact).map(|rank| rank.term), atoms(terms, fact)),
        };
        head.into_iter().for_each(|head| self.by_head.entry(head).or_default().push(fact));
        atoms.iter().for_each(|&atom| self.by_atom.entry(atom).or_default().push(self.stack.len() as u32));
        self.stack.push(Entry { fact, head, atoms });
    }

    /// Whether a formula was assumed just as it is written.
    pub fn has(&self, formula: Term) -> bool {
        self.holding.contains(&formula)
    }

    pub fn headed_by(&self, term: Term) -> impl Iterator<Item = Term> {
        self.by_head.get(&term).into_iter().flat_map(|facts| facts.iter().rev().take(RECENT).copied())
    }

    /// Tries only the facts that bound the terms of the goal, and theirs in turn.
    pub fn prove_directly(&self, terms: &mut Terms, goal: Term) -> bool {
        self.prove_each_part(terms, goal, &|terms, denial| self.refute(terms, &[denial], FUEL))
    }

    /// Tries the neighbourhood of the goal too, and some further formulas that hold.
    pub fn prove(&self, terms: &mut Terms, goal: Term, further: &[Term]) -> bool {
        self.prove_each_part(terms, goal, &|terms, denial| {
            self.refute(terms, &[&[denial], further].concat(), FUEL) || {
                let formulas = [&self.neighbourhood(terms, denial), further].concat();
                self.refute(terms, &formulas, 10 * FUEL)
            }
        })
    }

    fn prove_each_part(&self, terms: &mut Terms, goal: Term, refutes: &dyn Fn(&mut Terms, Term) -> bool) -> bool {
        match terms.get(goal) {
            _ if self.has(goal) || terms.as_bool(goal) == Some(true) => true,
            (Head::And, &[a, b]) => [a, b].into_iter().all(|part| self.prove_each_part(terms, part, refutes)),
            _ => {
                let (denial, absurd) = (terms.not(goal), terms.bool(false));
                self.has(absurd) || refutes(terms, denial)
            }
        }
    }

    /// A formula, the facts that share a term with it, those that share one with them, and so on.
    fn neighbourhood(&self, terms: &Terms, formula: Term) -> Vec<Term> {
        let (mut found, mut reached, mut next) = (vec![formula], atoms(terms, formula), 0);
        while let Some(&atom) = reached.get(next).filter(|_| found.len() < NEIGHBOURS) {
            for &position in self.by_atom.get(&atom).into_iter().flat_map(|all| all.iter().rev().take(RECENT)) {
                let entry = &self.stack[position as usize];
                if !found.contains(&entry.fact) {
                    found.push(entry.fact);
                    entry.atoms.iter().for_each(|atom| reached.extend((!reached.contains(atom)).then_some(*atom)));
                }
            }
            next += 1;
        }
        found
    }
}

/// The ints of a formula that arithmetic says no more about.
pub fn atoms(terms: &Terms, formula: Term) -> Args {
    let (mut atoms, mut pending) = (Args::new(), SmallVec::<[_; 8]>::from_elem(formula, 1));
    for next in 0..NEIGHBOURS {
        let Some(&term) = pending.get(next) else { break };
        use Head::*;
        match terms.get(term) {
            (Sum(..) | Product | Quotient(_) | Select | NotNegative | And | Or, args) => {
                args.iter().for_each(|arg| pending.extend((!pending.contains(arg)).then_some(*arg)))
            }
            _ => atoms.extend((!atoms.contains(&term)).then_some(term)),
        }
    }
    atoms
}
