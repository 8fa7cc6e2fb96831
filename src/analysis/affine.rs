//! Ints as sums of multiples of other ints.

use super::Defs;
use crate::ir::{IntOp, Op, Value};
use smallvec::{SmallVec, smallvec};

/// A constant plus multiples of values. The terms are sorted by value, and none is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Linear {
    pub constant: i128,
    pub terms: SmallVec<[(Value, i64); 3]>,
}

/// An int in a counted loop, as `base + stride * index`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Affine {
    /// Made only of values from outside the loop.
    pub base: Linear,
    pub stride: i64,
}

impl Affine {
    /// Sees through checks. `defs` covers at least the loop that has this index.
    pub fn of(defs: &Defs, index: Value, value: Value) -> Option<Affine> {
        let is_inside = |value| defs.order(value) >= defs.order(index);
        let mut base = Linear::expand(defs, value, &is_inside, &mut 64);
        let stride = base.coefficient(index);
        base.terms.retain(|(value, _)| *value != index);
        base.terms.iter().all(|&(value, _)| !is_inside(value)).then_some(Affine { base, stride })
    }
}

impl Linear {
    pub fn constant(constant: impl Into<i128>) -> Linear {
        Linear { constant: constant.into(), terms: SmallVec::new() }
    }

    pub fn value(value: Value) -> Linear {
        Linear { constant: 0, terms: smallvec![(value, 1)] }
    }

    /// Sees through arithmetic, but not through checks.
    pub fn of(defs: &Defs, value: Value) -> Linear {
        Linear::expand(defs, value, &|_| false, &mut 32)
    }

    /// Sees through checks too.
    pub fn unchecked(defs: &Defs, value: Value) -> Linear {
        Linear::expand(defs, value, &|_| true, &mut 32)
    }

    fn expand(defs: &Defs, value: Value, skips_check: &impl Fn(Value) -> bool, fuel: &mut u32) -> Linear {
        if let Some(constant) = defs.values.as_int(value) {
            return Linear::constant(constant);
        }
        let mut expanded = || {
            *fuel = fuel.checked_sub(1)?;
            let mut expand = |value| Linear::expand(defs, value, skips_check, fuel);
            match defs.op(value)? {
                (Op::Int(op) | Op::Checked(op), &[a, b]) => match op {
                    IntOp::Add => expand(a).plus(&expand(b), 1),
                    IntOp::Sub => expand(a).plus(&expand(b), -1),
                    IntOp::Mul => [(a, b), (b, a)]
                        .into_iter()
                        .find_map(|(value, factor)| defs.values.as_int(factor).and_then(|n| expand(value).times(n))),
                    _ => None,
                },
                (op, args) if op.is_check() && skips_check(value) => Some(expand(args[0])),
                _ => None,
            }
        };
        expanded().unwrap_or_else(|| Linear::value(value))
    }

    pub fn values(&self) -> impl Iterator<Item = Value> + '_ {
        self.terms.iter().map(|&(value, _)| value)
    }

    pub fn coefficient(&self, value: Value) -> i64 {
        self.terms.iter().find(|term| term.0 == value).map_or(0, |term| term.1)
    }

    /// `self + factor * other`, unless a coefficient overflows.
    pub fn plus(mut self, other: &Linear, factor: i64) -> Option<Linear> {
        self.constant = self.constant.checked_add(other.constant.checked_mul(factor.into())?)?;
        for &(value, coefficient) in &other.terms {
            let added = coefficient.checked_mul(factor)?;
            match self.terms.binary_search_by_key(&value, |term| term.0) {
                Ok(k) => self.terms[k].1 = self.terms[k].1.checked_add(added)?,
                Err(k) => self.terms.insert(k, (value, added)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        Some(self)
    }

    pub fn times(&self, factor: i64) -> Option<Linear> {
        Linear::default().plus(self, factor)
    }
}
