//! Proves accesses in range from the checks, branches and loops that dominate them, by symbolic execution.
//!
//! The proof starts from the code as it stands, so it holds no matter which passes made that. It takes the IR's word
//! for two things: that unchecked arithmetic does not overflow, and that a [trusted] access is in range.
//!
//! [trusted]: crate::ir::Certificate::Trusted

mod arrays;
mod facts;
mod lemmas;
mod loops;
mod operations;
mod slice;
mod solver;
mod sum;
mod terms;
#[cfg(test)]
mod tests;

use crate::ir::{Block, Extent, Func, Inst, Op, Ty, Value, Values};
use arrays::Choice;
use cranelift_entity::SecondaryMap;
use facts::Facts;
use rustc_hash::FxHashSet;
use slice::{Slice, asserts, is_real};
use terms::{Head, Term, Terms};

/// A higher term keeps only its lengths, which bounds every recursion over terms.
const HIGHEST_TERM: u32 = 48;

/// The instructions whose certificates do not hold.
pub fn unproved(func: &Func) -> Vec<&Inst> {
    let slice = Slice::new(func);
    if !func.body.any(&mut |inst| slice.is_to_prove(inst)) {
        return Vec::new();
    }
    // Most lengths that a loop is not seen at once to keep do change, and failing to prove otherwise is slow.
    let unproved = walk_until_stable(func, &slice, false);
    if unproved.is_empty() { unproved } else { walk_until_stable(func, &slice, true) }
}

fn walk_until_stable<'a>(func: &'a Func, slice: &Slice, is_thorough: bool) -> Vec<&'a Inst> {
    let mut refuted = FxHashSet::default();
    loop {
        let (known, (variables, controls, lemmas, assertions, unproved)) = (refuted.len(), Default::default());
        let mut walk = Walk {
            values: &func.values,
            slice,
            terms: Terms::new(func.values.count()),
            facts: Facts::new(func.values.count()),
            bindings: SecondaryMap::with_capacity(func.values.count()),
            variables,
            levels: 0,
            controls,
            lemmas,
            assertions,
            refuted,
            is_thorough,
            is_trial: false,
            unproved,
        };
        func.body.params.iter().for_each(|&param| walk.bind_unknown(param));
        walk.block(&func.body);
        if walk.refuted.len() == known {
            return walk.unproved;
        }
        refuted = walk.refuted;
    }
}

struct Walk<'a, 's> {
    values: &'a Values,
    slice: &'s Slice<'s>,
    terms: Terms,
    facts: Facts,
    bindings: SecondaryMap<Value, Binding<'a>>,
    /// The index of each loop around this point.
    variables: Vec<Term>,
    /// Those of them that index the arrays being made.
    levels: u32,
    /// The counts and conditions of the loops and branches around this point.
    controls: Vec<Value>,
    /// Those of the loops and branches that have ended in the open blocks.
    lemmas: Vec<Term>,
    /// The positions among them of those of branches that assert.
    assertions: Vec<usize>,
    /// The levels of carried arrays whose length may change. The walk assumes that the others keep theirs.
    refuted: FxHashSet<(Value, u32)>,
    /// Whether to try hard for those lengths, and for the operands of products and remainders.
    is_thorough: bool,
    /// Whether a body is being walked only to find its invariants.
    is_trial: bool,
    unproved: Vec<&'a Inst>,
}

#[derive(Clone, Copy, Default)]
struct Binding<'a> {
    term: Option<Term>,
    source: Option<&'a Inst>,
    /// What the loop or branch that gave this value has checked.
    lemma: Option<Term>,
}

impl<'a> Walk<'a, '_> {
    fn block(&mut self, block: &'a Block) {
        for inst in &block.insts {
            if !self.is_trial && self.slice.is_to_prove(inst) && !self.is_in_range(inst) {
                self.unproved.push(inst);
            }
            if self.slice.concerns(inst) {
                let binding = Binding { source: Some(inst), ..Binding::default() };
                inst.results.iter().for_each(|&result| self.bindings[result] = binding);
                match inst.op {
                    Op::If => self.branch(inst),
                    Op::For(_) | Op::While => self.repeat(inst),
                    _ => self.operation(inst),
                }
            }
        }
    }

    fn is_in_range(&mut self, inst: &Inst) -> bool {
        inst.extents(self.values).into_iter().all(|Extent { array, start, count, scale, least }| {
            let [zero, one, least] = [0, 1, least.into()].map(|constant| self.terms.int(constant));
            let (start, count) = (start.map_or(zero, |it| self.term(it)), count.map_or(one, |it| self.term(it)));
            let (end, length) = (self.terms.plus(start, count, scale), array.map(|array| self.length(array)));
            [(least, count), (zero, start), (end, length.unwrap_or(end))].into_iter().all(|(low, high)| {
                let goal = self.terms.below(low, high, 0);
                self.proves(goal, &inst.args)
            })
        })
    }

    fn branch(&mut self, inst: &'a Inst) {
        let condition = self.term(inst.condition());
        let (mut contexts, mut lemmas) = ([condition, self.terms.not(condition)], Vec::new());
        let joins: Vec<_> = inst.joins().filter(|&(result, _)| self.is_tracked(result)).collect();
        self.controls.push(inst.condition());
        let [if_true, if_false] = [0, 1].map(|side| {
            let (scope, holds) = (self.enter(), contexts[side]);
            self.assume(holds);
            self.block(&inst.blocks[side]);
            let results: Vec<_> = joins.iter().map(|(_, sides)| self.term(sides[side])).collect();
            if let Some(facts) = self.leave(scope, !joins.is_empty() || asserts(inst)) {
                lemmas.push(self.terms.apply(Head::When, &[holds, facts]));
                contexts[side] = self.terms.all([holds, facts]);
            }
            results
        });
        self.controls.pop();
        inst.results.iter().for_each(|&result| self.bind_unknown(result));
        for ((result, _), sides) in joins.into_iter().zip(if_true.into_iter().zip(if_false)) {
            let joined = self.join(self.values.ty(result), Choice { condition, contexts }, sides.into());
            self.bind(result, joined);
        }
        self.conclude(inst, &lemmas);
    }

    fn assume(&mut self, fact: Term) {
        self.facts.assume(&self.terms, fact);
    }

    fn term(&mut self, value: Value) -> Term {
        if let Some(term) = self.bindings[value].term {
            return self.decided(term);
        }
        let bits = self.values.bits(value).expect("the slice has all that a value in it is made from");

        let term = match self.values.ty(value) {
            Ty::BOOL => self.terms.bool(bits != 0),
            ty if ty.is_array() => self.empty(ty),
            _ => self.terms.int(bits.cast_signed().into()),
        };
        *self.bindings[value].term.insert(term)
    }

    /// Whether a value is followed through branches and loops. No real is.
    fn is_tracked(&self, value: Value) -> bool {
        self.slice.has(value) && !is_real(self.values.ty(value))
    }

    fn length(&mut self, array: Value) -> Term {
        let array = self.term(array);
        let length = self.terms.length(array);
        self.decided(length)
    }

    /// A term without the choices that the branches around this point have made.
    fn decided(&mut self, term: Term) -> Term {
        let (Head::Select, &[condition, a, b]) = self.terms.get(term) else { return term };
        let opposite = self.terms.not(condition);
        let taken = [(condition, a), (opposite, b)].into_iter().find(|&(condition, _)| self.facts.has(condition));
        taken.map_or(term, |(_, side)| self.decided(side))
    }

    fn bind(&mut self, value: Value, mut term: Term) {
        if self.terms.height(term) > HIGHEST_TERM {
            term = self.shaped_like(term, self.values.ty(value), None);
        }
        self.bindings[value].term = Some(term);
    }

    fn bind_unknown(&mut self, value: Value) {
        self.bindings[value].term = self.slice.has(value).then(|| self.unknown(self.values.ty(value)));
    }

    fn unknown(&mut self, ty: Ty) -> Term {
        let unknown = self.terms.unknown(&self.variables);
        self.typed(unknown, ty)
    }

    /// A bool that arithmetic says nothing about is the sign of an int.
    fn typed(&mut self, atom: Term, ty: Ty) -> Term {
        if ty == Ty::BOOL { self.terms.not_negative(atom.into()) } else { atom }
    }
}
