//! Testing a value against a pattern, and binding its parts.

use super::body::{Body, Spread};
use super::jumps::Flow;
use super::locals::Changes;
use crate::ir::{Compare, Fault, List, Op, Value};
use crate::types::typed::{Pattern, PatternKind};
use smallvec::smallvec;

impl Body<'_, '_> {
    /// Whether the value fits.
    pub fn test(&mut self, pattern: &Pattern, value: &Spread) -> Flow<Value> {
        self.charge(1)?;
        let equals = |this: &mut Self, wanted| this.b.compare(Compare::Eq, value.leaves[0], wanted);
        Ok(match &pattern.kind {
            PatternKind::Wildcard | PatternKind::Bind(_) | PatternKind::Array(_) => self.b.bool(true),
            PatternKind::Bool(true) => value.leaves[0],
            PatternKind::Bool(false) => self.b.op(Op::Not, &value.leaves),
            PatternKind::Int(wanted) => {
                let wanted = self.b.int(*wanted);
                equals(self, wanted)
            }
            PatternKind::Fields(patterns) => {
                let fields = self.fields(value);
                self.test_each(Op::And, patterns.iter().zip(&fields))?
            }
            PatternKind::Or(alternatives) => self.test_each(Op::Or, alternatives.iter().map(|each| (each, value)))?,
            PatternKind::Variant(variant, patterns) => {
                let tag = self.b.tag(*variant);
                let is_variant = equals(self, tag);
                if patterns.iter().all(|field| matches!(field.kind, PatternKind::Wildcard | PatternKind::Bind(_))) {
                    return Ok(is_variant);
                }
                self.branch(is_variant, |this, is_variant| {
                    if !is_variant {
                        return Ok(smallvec![this.b.bool(false)]);
                    }
                    let fields = this.variant_fields(value, *variant);
                    Ok(smallvec![this.test_each(Op::And, patterns.iter().zip(&fields))?])
                })?[0]
            }
        })
    }

    fn test_each<'p>(&mut self, join: Op, pairs: impl Iterator<Item = (&'p Pattern, &'p Spread)>) -> Flow<Value> {
        let neutral = self.b.bool(join == Op::And);
        let mut all = neutral;
        for (pattern, value) in pairs {
            let fits = self.test(pattern, value)?;
            if fits != neutral {
                all = if all == neutral { fits } else { self.b.op(join.clone(), &[all, fits]) };
            }
        }
        Ok(all)
    }

    /// Sets the locals of a pattern that is known to fit.
    pub fn bind(&mut self, pattern: &Pattern, value: &Spread) -> Flow<()> {
        let mut bound = Changes::new();
        self.take_apart(pattern, value, &mut bound)?;
        self.locals.set_all(bound);
        Ok(())
    }

    fn take_apart(&mut self, pattern: &Pattern, value: &Spread, bound: &mut Changes) -> Flow<()> {
        self.at(pattern.span);
        let (patterns, parts) = match &pattern.kind {
            PatternKind::Wildcard | PatternKind::Int(_) | PatternKind::Bool(_) => return Ok(()),
            PatternKind::Bind(local) => {
                bound.insert(*local, value.leaves.clone());
                return Ok(());
            }
            PatternKind::Or(alternatives) => return self.take_apart_first(alternatives, value, bound),
            PatternKind::Fields(patterns) => (patterns, self.fields(value)),
            PatternKind::Variant(variant, patterns) => (patterns, self.variant_fields(value, *variant)),
            PatternKind::Array(patterns) => (patterns, self.exactly(patterns.len(), value)?),
        };
        patterns.iter().zip(&parts).try_for_each(|(pattern, part)| self.take_apart(pattern, part, bound))
    }

    fn exactly(&mut self, count: usize, array: &Spread) -> Flow<Vec<Spread>> {
        let (wanted, length) = (self.b.int(count as i64), self.length(&array.leaves));
        let fits = self.b.compare(Compare::Eq, length, wanted);
        let fault = Fault::message("this pattern needs an array of length {}, but the array has length {}");
        self.b.effect(Op::Assert(fault), &[fits, wanted, length]);
        self.lowering.budget.spend(count * array.leaves.len(), self.b.span)?;
        let element = |index| {
            let index = self.b.int(index as i64);
            self.element(array, index)
        };
        Ok((0..count).map(element).collect())
    }

    /// Each alternative is read only where it fits, and overrides those after it.
    fn take_apart_first(&mut self, alternatives: &[Pattern], value: &Spread, bound: &mut Changes) -> Flow<()> {
        let (mut own, mut chosen) = (Changes::new(), None::<List>);
        for alternative in alternatives.iter().rev() {
            let fits = self.test(alternative, value)?;
            self.b.open();
            self.take_apart(alternative, value, &mut own)?;
            let leaves: List = own.values().flatten().copied().collect();
            let if_fits = self.b.close(&leaves);
            let later = chosen.unwrap_or_else(|| self.blanks(&self.b.values.types(&leaves)));
            self.b.open();
            let otherwise = self.b.close(&later);
            chosen = Some(self.b.join(fits, if_fits, otherwise));
        }
        own.values_mut().flatten().zip(chosen.unwrap_or_default()).for_each(|(leaf, joined)| *leaf = joined);
        bound.append(&mut own);
        Ok(())
    }
}
