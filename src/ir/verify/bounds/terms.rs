//! Symbolic values, hash-consed: two that are computed alike are one term, wherever the code computes them.
//!
//! Ints are polynomials, bools are formulas in negation normal form, and arrays are functions of their index.

use super::sum::Sum;
use crate::ir::Op;
use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Its operands have lower numbers.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Term(u32);
entity_impl!(Term);

pub type Args = SmallVec<[Term; 4]>;

/// Larger polynomials are left unexpanded.
const MOST_PARTS: usize = 24;
const HIGHEST_DEGREE: usize = 3;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Head {
    /// The index of a loop or array, with its number and how many are in scope with it.
    Variable(u32, u16),
    /// A Skolem function of the variables in scope.
    Unknown(u32),
    /// An operation of which only its purity is known.
    Pure(Op),

    /// The coefficient of each operand, and a constant.
    Sum(SmallVec<[i64; 4]>, i128),
    Product,
    /// Rounds down. The divisor is positive.
    Quotient(i64),
    /// `(condition, if_true, if_false)`
    Select,
    Length,

    NotNegative,
    Not,
    And,
    Or,
    /// `(condition, fact)`: an implication that is only used where its condition can be shown.
    When,

    /// `(variable, count, body)`: an array of the body at each index, or the fact that it holds at each.
    Each,
    Element,
}

/// The order in which the solver eliminates terms, from the highest down: those of inner loops, and those with a
/// definition, come before what they are bounded by. A product comes just before its highest factor.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    depth: u16,
    is_defined: bool,
    pub factor: Term,
    degree: u8,
    pub term: Term,
}

struct Node {
    head: Head,
    args: Args,
    height: u32,
    depth: u16,
    /// Of an atom, its own. Of a sum or a formula, that of its highest atom.
    rank: Option<Rank>,
}

pub struct Terms {
    nodes: PrimaryMap<Term, Node>,
    /// What each application reduces to.
    known: FxHashMap<(Head, Args), Term>,
    /// Past this many nodes nothing is instantiated, which alone could multiply them.
    budget: usize,
}

impl Terms {
    /// For a function with this many values.
    pub fn new(values: usize) -> Terms {
        Terms { nodes: PrimaryMap::new(), known: FxHashMap::default(), budget: 100_000 + 100 * values }
    }

    pub fn get(&self, term: Term) -> (&Head, &[Term]) {
        (&self.nodes[term].head, &self.nodes[term].args)
    }

    pub fn height(&self, term: Term) -> u32 {
        self.nodes[term].height
    }

    pub fn rank(&self, term: Term) -> Option<Rank> {
        self.nodes[term].rank
    }

    pub fn highest(&self, sum: &Sum) -> Option<Rank> {
        sum.parts.iter().filter_map(|part| self.rank(part.0)).max()
    }

    pub fn variable(&mut self, depth: usize) -> Term {
        self.add(Head::Variable(self.nodes.len() as u32, depth as u16), Args::new())
    }

    pub fn unknown(&mut self, variables: &[Term]) -> Term {
        self.add(Head::Unknown(self.nodes.len() as u32), variables.into())
    }

    fn add(&mut self, head: Head, args: Args) -> Term {
        let (term, operands) = (self.nodes.next_key(), || args.iter().map(|&arg| &self.nodes[arg]));
        let height = 1 + operands().map(|node| node.height).max().unwrap_or(0);
        let depth = match head {
            Head::Variable(_, depth) => depth,
            Head::Each => operands().map(|node| node.depth).max().unwrap_or(0).min(self.nodes[args[0]].depth - 1),
            _ => operands().map(|node| node.depth).max().unwrap_or(0),
        };
        let highest = operands().filter_map(|node| node.rank).max();
        let rank = match head {
            Head::Sum(..) | Head::NotNegative | Head::And | Head::Or => highest,
            Head::Product => highest.map(|rank| Rank { degree: args.len() as u8, term, ..rank }),
            _ => {
                let is_defined = matches!(head, Head::Select | Head::Quotient(_));
                Some(Rank { depth, is_defined, factor: term, degree: 1, term })
            }
        };
        self.nodes.push(Node { head, args, height, depth, rank })
    }

    pub fn apply(&mut self, head: Head, args: &[Term]) -> Term {
        let key = (head, Args::from(args));
        if let Some(&term) = self.known.get(&key) {
            return term;
        }
        let term = self.reduce(&key.0, args).unwrap_or_else(|| self.add(key.0.clone(), key.1.clone()));
        self.known.insert(key, term);
        term
    }

    fn reduce(&mut self, head: &Head, args: &[Term]) -> Option<Term> {
        Some(match (head, args) {
            (&Head::Quotient(divisor), &[a]) => self.int(self.as_int(a)?.div_euclid(divisor.into())),
            (Head::Not, &[formula]) => match self.get(formula) {
                (Head::NotNegative, &[a]) => {
                    let zero = self.int(0);
                    self.below(a, zero, 1)
                }
                (head, &[a, b]) => {
                    let dual = if *head == Head::And { Head::Or } else { Head::And };
                    let negated = [a, b].map(|part| self.not(part));
                    self.apply(dual, &negated)
                }
                _ => unreachable!("only a formula is negated"),
            },
            (Head::And | Head::Or, &[a, b]) => match (self.as_bool(a), self.as_bool(b)) {
                (Some(known), _) => [a, b][usize::from(known == (*head == Head::And))],
                (_, Some(known)) => [b, a][usize::from(known == (*head == Head::And))],
                _ => (a == b).then_some(a)?,
            },
            (Head::Select, &[_, a, b]) if a == b => a,
            (Head::Select, &[condition, a, b]) if let Some(known) = self.as_bool(condition) => {
                [b, a][usize::from(known)]
            }
            (Head::Select, &[condition, a, b]) => {
                let side = |term, k: usize| match self.get(term) {
                    (Head::Select, inner) if inner[0] == condition => inner[k],
                    _ => term,
                };
                let args = Some([condition, side(a, 1), side(b, 2)]).filter(|sides| sides != args)?;
                self.apply(Head::Select, &args)
            }
            (Head::Element, &[array, index]) if let (Head::Each, &[variable, _, body]) = self.get(array) => {
                self.substitute(body, variable, index)?
            }
            _ => return None,
        })
    }

    /// A term with a value in place of a variable.
    pub fn substitute(&mut self, term: Term, variable: Term, value: Term) -> Option<Term> {
        (self.nodes.len() < self.budget)
            .then(|| self.replace(term, variable, &mut FxHashMap::from_iter([(variable, value)])))
    }

    fn replace(&mut self, term: Term, variable: Term, done: &mut FxHashMap<Term, Term>) -> Term {
        if let Some(&known) = done.get(&term).or((term < variable).then_some(&term)) {
            return known;
        }
        let old = self.nodes[term].args.clone();
        let args: Args = old.iter().map(|&arg| self.replace(arg, variable, done)).collect();
        let replaced = match self.nodes[term].head.clone() {
            _ if args == old => term,
            Head::Sum(coefficients, constant) => {
                let constant = self.int(constant);
                args.into_iter().zip(coefficients).fold(constant, |total, (part, by)| self.plus(total, part, by))
            }
            Head::Product => args[1..].iter().fold(args[0], |all, &factor| self.times(all, factor)),
            Head::NotNegative => self.not_negative(self.sum(args[0])),
            head => self.apply(head, &args),
        };
        done.insert(term, replaced);
        replaced
    }
}

// Ints.
impl Terms {
    pub fn int(&mut self, constant: i128) -> Term {
        self.of_sum(&constant.into())
    }

    pub fn as_int(&self, term: Term) -> Option<i128> {
        if let (&Head::Sum(_, constant), []) = self.get(term) { Some(constant) } else { None }
    }

    pub fn sum(&self, term: Term) -> Sum {
        let (Head::Sum(coefficients, constant), args) = self.get(term) else { return term.into() };
        Sum { parts: args.iter().copied().zip(coefficients.iter().copied()).collect(), constant: *constant }
    }

    pub fn of_sum(&mut self, sum: &Sum) -> Term {
        if let ([(term, 1)], 0) = (&sum.parts[..], sum.constant) {
            return *term;
        }
        let (args, coefficients): (Args, _) = sum.parts.iter().copied().unzip();
        self.apply(Head::Sum(coefficients, sum.constant), &args)
    }

    /// `a + weight * b`
    pub fn plus(&mut self, a: Term, b: Term, weight: i64) -> Term {
        match Sum::combine([(&self.sum(a), 1), (&self.sum(b), weight)]) {
            Some(sum) if sum.parts.len() <= MOST_PARTS => self.of_sum(&sum),
            _ => {
                let weight = self.int(weight.into());
                self.apply(Head::Pure(Op::MulAdd), &[weight, b, a])
            }
        }
    }

    pub fn offset(&mut self, term: Term, by: i128) -> Term {
        let by = self.int(by);
        self.plus(term, by, 1)
    }

    pub fn times(&mut self, a: Term, b: Term) -> Term {
        match self.product(&self.sum(a), &self.sum(b)) {
            Some(sum) => self.of_sum(&sum),
            None => self.apply(Head::Pure(Op::Mul), &[a, b]),
        }
    }

    pub fn product(&mut self, a: &Sum, b: &Sum) -> Option<Sum> {
        (a.parts.len() * b.parts.len() <= MOST_PARTS).then_some(())?;
        let rest = Sum { constant: 0, ..b.clone() };
        let mut total = Sum::combine([(a, b.constant.try_into().ok()?), (&rest, a.constant.try_into().ok()?)])?;
        for (&(one, first), &(other, second)) in a.parts.iter().flat_map(|it| b.parts.iter().map(move |by| (it, by))) {
            let mut factors: Args = self.factors(one).into_iter().chain(self.factors(other)).collect();
            factors.sort_unstable();
            let monomial = (factors.len() <= HIGHEST_DEGREE).then(|| self.apply(Head::Product, &factors))?;
            total = Sum::combine([(&total, 1), (&monomial.into(), first.checked_mul(second)?)])?;
        }
        Some(total)
    }

    pub fn factors(&self, monomial: Term) -> Args {
        if let (Head::Product, factors) = self.get(monomial) { factors.into() } else { [monomial][..].into() }
    }
}

// Formulas.
impl Terms {
    pub fn bool(&mut self, truth: bool) -> Term {
        self.not_negative((i128::from(truth) - 1).into())
    }

    pub fn as_bool(&self, formula: Term) -> Option<bool> {
        let (Head::NotNegative, &[a]) = self.get(formula) else { return None };
        self.as_int(a).map(|constant| constant >= 0)
    }

    pub fn not_negative(&mut self, sum: Sum) -> Term {
        let tightened = self.of_sum(&sum.tightened());
        self.apply(Head::NotNegative, &[tightened])
    }

    /// `a + margin <= b`
    pub fn below(&mut self, a: Term, b: Term, margin: i128) -> Term {
        let gap = self.plus(b, a, -1);
        let mut gap = self.sum(gap);
        gap.constant = gap.constant.saturating_sub(margin);
        self.not_negative(gap)
    }

    pub fn equal(&mut self, a: Term, b: Term) -> Term {
        let both = [self.below(a, b, 0), self.below(b, a, 0)];
        self.all(both)
    }

    /// `0 <= index < count`
    pub fn within(&mut self, index: Term, count: Term) -> Term {
        let both = [self.not_negative(self.sum(index)), self.below(index, count, 1)];
        self.all(both)
    }

    pub fn not(&mut self, formula: Term) -> Term {
        self.apply(Head::Not, &[formula])
    }

    /// A balanced tree, so that a long list does not make a high term.
    pub fn all(&mut self, formulas: impl AsRef<[Term]>) -> Term {
        match formulas.as_ref() {
            [] => self.bool(true),
            &[only] => only,
            formulas => {
                let (left, right) = formulas.split_at(formulas.len() / 2);
                let halves = [self.all(left), self.all(right)];
                self.apply(Head::And, &halves)
            }
        }
    }

    /// The formula that is `if_true` where the condition holds, and else `if_false`.
    pub fn either(&mut self, condition: Term, if_true: Term, if_false: Term) -> Term {
        let opposite = self.not(condition);
        let cases = [self.all([condition, if_true]), self.all([opposite, if_false])];
        self.apply(Head::Or, &cases)
    }
}

// Arrays.
impl Terms {
    pub fn length(&mut self, array: Term) -> Term {
        if let (Head::Each, &[_, length, _]) = self.get(array) { length } else { self.apply(Head::Length, &[array]) }
    }

    pub fn element(&mut self, array: Term, index: Term) -> Term {
        self.apply(Head::Element, &[array, index])
    }
}
