//! Arrays as their lengths and their elements, and the choice between two values.

use super::terms::{Head, Term};
use super::{HIGHEST_TERM, Walk};
use crate::ir::{Ty, Value};

/// The levels of rows whose lengths are followed.
pub const LEVELS: u32 = 3;

/// A condition, and all that is known where it holds and where it does not.
#[derive(Clone, Copy)]
pub struct Choice {
    pub condition: Term,
    pub contexts: [Term; 2],
}

impl Walk<'_, '_> {
    /// An array of this type. Its elements are unknown unless they are ints, arrays or boxes.
    pub(super) fn array(&mut self, ty: Ty, length: Term, element: impl FnOnce(&mut Self, Term) -> Term) -> Term {
        let index = self.terms.variable(self.variables.len() + 1);
        self.variables.push(index);
        self.levels += 1;
        let body = if is_followed(ty.element()) && self.levels <= LEVELS {
            element(self, index)
        } else {
            self.terms.unknown(&self.variables)
        };
        self.levels -= 1;
        self.variables.pop();
        self.terms.apply(Head::Each, &[index, length, body])
    }

    pub(super) fn of_length(&mut self, ty: Ty, length: Term) -> Term {
        self.array(ty, length, |this, _| this.unknown(ty.element()))
    }

    pub(super) fn empty(&mut self, ty: Ty) -> Term {
        let zero = self.terms.int(0);
        self.of_length(ty, zero)
    }

    /// The element at an index of an array that is written out.
    pub(super) fn item_at(&mut self, ty: Ty, items: &[Term], index: Term) -> Term {
        let (low, high) = match items {
            [] => return self.unknown(ty),
            &[only] => return only,
            _ => items.split_at(items.len() / 2),
        };
        let (middle, later) = (self.terms.int(low.len() as i128), self.terms.offset(index, -(low.len() as i128)));
        let (is_low, sides) =
            (self.terms.below(index, middle, 1), [self.item_at(ty, low, index), self.item_at(ty, high, later)]);
        self.select(ty, is_low, sides)
    }

    pub(super) fn select(&mut self, ty: Ty, condition: Term, sides: [Term; 2]) -> Term {
        let contexts = [condition, self.terms.not(condition)];
        self.join(ty, Choice { condition, contexts }, sides)
    }

    pub(super) fn join(&mut self, ty: Ty, choice: Choice, sides @ [a, b]: [Term; 2]) -> Term {
        if a == b {
            return a;
        } else if ty == Ty::BOOL {
            return self.terms.either(choice.condition, a, b);
        } else if !ty.is_array() {
            return self.terms.apply(Head::Select, &[choice.condition, a, b]);
        }
        let lengths = sides.map(|side| self.terms.length(side));
        let length = self.join_lengths(choice, lengths);
        self.array(ty, length, |this, index| {
            let elements = sides.map(|side| this.terms.element(side, index));
            // An array that has an element is not the empty one.
            match lengths.iter().position(|&length| this.terms.as_int(length) == Some(0)) {
                Some(empty) => elements[1 - empty],
                None => this.join(ty.element(), choice, elements),
            }
        })
    }

    /// A length that serves for both sides keeps chains of branches from growing ever higher terms.
    fn join_lengths(&mut self, choice: Choice, [a, b]: [Term; 2]) -> Term {
        let chosen = self.terms.apply(Head::Select, &[choice.condition, a, b]);
        let (Head::Select, &[condition, a, b]) = self.terms.get(chosen) else { return chosen };
        let same = self.terms.equal(a, b);
        let mut serves = |&(context, _): &(Term, Term)| {
            let scope = self.facts.mark();
            self.assume(context);
            let holds = self.facts.prove_directly(&mut self.terms, same);
            self.facts.retract(scope);
            holds
        };
        let options = [(choice.contexts[1], a), (choice.contexts[0], b)];
        options.into_iter().find(|option| condition == choice.condition && serves(option)).map_or(chosen, |(_, it)| it)
    }

    /// An unknown value with the lengths of another, as far as the carry, if any, is assumed to keep them.
    pub(super) fn shaped_like(&mut self, model: Term, ty: Ty, carry: Option<Value>) -> Term {
        if !ty.is_array() {
            return self.unknown(ty);
        }
        let length = self.kept_length(model, ty, carry).unwrap_or_else(|| {
            let unknown = self.unknown(ty);
            self.terms.length(unknown)
        });
        self.array(ty, length, |this, index| {
            let row = this.terms.element(model, index);
            this.shaped_like(row, ty.element(), carry)
        })
    }

    pub(super) fn kept_length(&mut self, model: Term, ty: Ty, carry: Option<Value>) -> Option<Term> {
        let length = self.terms.length(model);
        let is_refuted = carry.is_some_and(|carry| self.refuted.contains(&(carry, ty.depth)));
        (!is_refuted && self.terms.height(length) <= HIGHEST_TERM / 2).then(|| self.decided(length))
    }
}

/// Whether an element of this type is traced to the value that was put there.
pub fn is_followed(ty: Ty) -> bool {
    ty.is_heap() || ty == Ty::INT
}
