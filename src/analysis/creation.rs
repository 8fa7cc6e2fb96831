//! Where a variable's array was made, which tells whether a copy of it adds only a constant factor.

use super::Defs;
use crate::ir::{Op, Value};

/// The most updates, branches and loops that are looked through.
const FUEL: u32 = 8;

impl Defs<'_> {
    /// The array, built after the order `since`, of which this one is a later version.
    pub fn creation(&self, array: Value, since: u32) -> Option<Value> {
        self.origin(array, since).filter(|&first| self.inst(first).is_some())
    }

    /// The same, or else a parameter if `since` is the start of the function.
    pub fn origin(&self, array: Value, since: u32) -> Option<Value> {
        self.origin_within(array, since, FUEL)
    }

    fn origin_within(&self, array: Value, since: u32, fuel: u32) -> Option<Value> {
        let Some(inst) = self.inst(array) else { return (since == 0).then_some(array) };
        (fuel > 0 && self.order(array) > since).then_some(())?;
        let of = |source| self.origin_within(source, since, fuel - 1);
        match (&inst.op, self.carry(array), self.sides(array)) {
            (_, Some(carry), _) => of(carry.initial),
            (_, _, Some([side, blank] | [blank, side])) if self.values.is_constant(blank) => of(side),
            (_, _, Some([one, other])) => of(one).filter(|&made| of(other) == Some(made)),
            (Op::Set | Op::Take, ..) if inst.result() == array => of(inst.access().array),
            _ => inst.builds().any(|(_, built)| built == array).then_some(array),
        }
    }
}
