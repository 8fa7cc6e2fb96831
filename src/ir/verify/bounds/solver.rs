//! Refutes a set of formulas by Fourier-Motzkin elimination, splitting on disjunctions with backjumping.

use super::facts::Facts;
use super::sum::Sum;
use super::terms::{Args, Head, Rank, Term, Terms};

/// The splits that a constraint rests on, a bit for each level.
type Splits = u64;

#[derive(Clone)]
enum Claim {
    NotNegative(Sum),
    Either(Term, Term),
}

#[derive(Clone)]
struct Constraint {
    claim: Claim,
    /// That of the term whose elimination it waits for.
    rank: Rank,
    splits: Splits,
    /// Whether it is in the set of support. Two that are not are never combined.
    is_support: bool,
}

/// `Err` is a contradiction.
type Search = Result<(), Splits>;

pub struct Solver<'a> {
    pub terms: &'a mut Terms,
    /// Each is called on when its highest term is eliminated.
    pub facts: &'a Facts,
    /// The constraints that may still be derived.
    pub fuel: usize,
}

impl Solver<'_> {
    pub fn refutes(&mut self, formulas: &[Term]) -> bool {
        let mut pending = Vec::new();
        let added = formulas.iter().try_for_each(|&formula| self.add(&mut pending, formula, 0, true));
        added.and_then(|()| self.search(pending, None, 0)).is_err()
    }

    /// Terms from the rank `reached` up have had their facts added.
    fn search(&mut self, mut pending: Vec<Constraint>, mut reached: Option<Rank>, level: u32) -> Search {
        while let Some(rank) = pending.iter().map(|it| it.rank).max().filter(|_| self.fuel > 0) {
            if reached.is_none_or(|reached| rank < reached) {
                reached = Some(rank);
                self.facts.headed_by(rank.term).try_for_each(|fact| self.add(&mut pending, fact, 0, false))?;
                self.definition(rank.term).into_iter().try_for_each(|fact| self.add(&mut pending, fact, 0, true))?;
            }
            let is_clause = |it: &Constraint| it.rank == rank && matches!(it.claim, Claim::Either(..));
            let clause = pending.iter().position(is_clause).map(|position| pending.remove(position));
            let Some(Constraint { claim: Claim::Either(a, b), splits, .. }) = clause else {
                self.eliminate(&mut pending, rank)?;
                continue;
            };
            let Some(split) = Splits::checked_shl(1, level) else { continue };
            let mut needed = 0;
            for case in [a, b] {
                let mut assumed = pending.clone();
                let added = self.add(&mut assumed, case, splits | split, true);
                match added.and_then(|()| self.search(assumed, reached, level + 1)) {
                    Err(used) if used & split != 0 => needed |= used & !split,
                    outcome => return outcome,
                }
            }
            return Err(needed);
        }
        Ok(())
    }

    fn definition(&mut self, term: Term) -> Option<Term> {
        let terms = &mut *self.terms;
        Some(match terms.get(term) {
            (Head::Length, _) => terms.not_negative(term.into()),
            (Head::Select, &[condition, a, b]) => {
                let [if_true, if_false] = [a, b].map(|side| terms.equal(term, side));
                terms.either(condition, if_true, if_false)
            }
            (&Head::Quotient(divisor), &[dividend]) => {
                let (remainder, divisor) = (terms.plus(dividend, term, -divisor), terms.int(divisor.into()));
                terms.within(remainder, divisor)
            }
            _ => return None,
        })
    }

    fn add(&mut self, pending: &mut Vec<Constraint>, formula: Term, splits: Splits, is_support: bool) -> Search {
        self.fuel = self.fuel.saturating_sub(1);
        match (self.terms.get(formula), self.terms.rank(formula)) {
            _ if self.fuel == 0 => {}
            ((Head::NotNegative, &[sum]), _) => self.bound(pending, self.terms.sum(sum), splits, is_support)?,
            ((Head::And, &[a, b]), _) => {
                [a, b].into_iter().try_for_each(|it| self.add(pending, it, splits, is_support))?
            }
            ((Head::Or, &[a, b]), Some(rank)) => {
                pending.push(Constraint { claim: Claim::Either(a, b), rank, splits, is_support });
            }
            _ => {}
        }
        Ok(())
    }

    fn bound(&mut self, pending: &mut Vec<Constraint>, sum: Sum, splits: Splits, is_support: bool) -> Search {
        let Some(rank) = self.terms.highest(&sum) else { return if sum.constant < 0 { Err(splits) } else { Ok(()) } };
        for other in pending.iter_mut().filter(|other| other.rank == rank) {
            match &mut other.claim {
                Claim::NotNegative(known) if known.parts == sum.parts => {
                    if sum.constant < known.constant {
                        (known.constant, other.splits) = (sum.constant, splits);
                    }
                    other.is_support |= is_support;
                    return Ok(());
                }
                _ => {}
            }
        }
        pending.push(Constraint { claim: Claim::NotNegative(sum), rank, splits, is_support });
        Ok(())
    }

    /// Replaces the bounds on a term by what each lower and each upper one imply together.
    fn eliminate(&mut self, pending: &mut Vec<Constraint>, rank: Rank) -> Search {
        let bound = |it: Constraint| match it.claim {
            Claim::NotNegative(sum) => (sum, it.splits, it.is_support),
            Claim::Either(..) => unreachable!("the clauses have been split"),
        };
        let bounds: Vec<_> = pending.extract_if(.., |it| it.rank == rank).map(bound).collect();
        let (nonlinear, linear): (Vec<_>, _) =
            bounds.into_iter().partition(|it| self.terms.highest(&it.0) != Some(rank));
        for (low, low_splits, low_supports) in linear.iter().filter(|it| it.0.weight_of(rank.term) > 0) {
            for (high, high_splits, high_supports) in linear.iter().filter(|it| it.0.weight_of(rank.term) < 0) {
                let weighted = [(low, -high.weight_of(rank.term)), (high, low.weight_of(rank.term))];
                if let Some(sum) = (*low_supports || *high_supports).then(|| Sum::combine(weighted)).flatten() {
                    self.fuel = self.fuel.saturating_sub(1);
                    self.bound(pending, sum.tightened(), low_splits | high_splits, true)?;
                }
            }
        }
        for (sum, splits, _) in nonlinear {
            let splits = linear.iter().fold(splits, |all, it| all | it.1);
            let clause = self.at_bounds(&sum, rank.term, linear.iter().map(|it| &it.0));
            clause.into_iter().try_for_each(|clause| self.add(pending, clause, splits, true))?;
        }
        // A product may also be bounded through its highest factor.
        if let Some(rank) = self.terms.rank(rank.factor).filter(|_| rank.factor != rank.term) {
            for (sum, splits, is_support) in linear.into_iter().filter(|it| it.2) {
                pending.push(Constraint { claim: Claim::NotNegative(sum), rank, splits, is_support });
            }
        }
        Ok(())
    }

    /// If `slope * x + rest` is not negative, nor is it at the upper bounds of `x`, or for a negative slope the lower.
    fn at_bounds<'s>(&mut self, sum: &Sum, x: Term, bounds: impl Iterator<Item = &'s Sum>) -> Option<Term> {
        let (terms, mut slope) = (&mut *self.terms, Sum::default());
        for &(monomial, coefficient) in &sum.parts {
            let mut factors = terms.factors(monomial);
            let Some(position) = factors.iter().position(|&factor| factor == x) else { continue };
            factors.remove(position);
            (!factors.contains(&x)).then_some(())?;
            let others = factors.into_iter().try_fold(Sum::from(1), |all, it| terms.product(&all, &it.into()))?;
            slope = Sum::combine([(&slope, 1), (&others, coefficient)])?;
        }
        let (mut if_rising, mut if_falling) = (Args::new(), Args::new());
        for bound in bounds {
            let weight = bound.weight_of(x);
            let moved = terms
                .product(&slope, bound)
                .and_then(|by| Sum::combine([(sum, weight.abs()), (&by, -weight.signum())]));
            if weight < 0 { &mut if_rising } else { &mut if_falling }.extend(moved.map(|it| terms.not_negative(it)));
        }
        let (rises, if_rising, if_falling) = (terms.not_negative(slope), terms.all(if_rising), terms.all(if_falling));
        Some(terms.either(rises, if_rising, if_falling))
    }
}
