//! Proves inequalities between ints, by replacing the latest value in the goal with one of its bounds.
//!
//! # Facts from checks
//!
//! An unused check is dropped, so a proof may learn from a check only if the proved code still depends on it: through
//! the value that is passed on, the count of a loop around it, a condition, or an assertion. Those are its anchors.

use super::{Defs, Linear};
use crate::ir::{Carry, Compare, IntOp, Op, Ty, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

const MAX_LENGTH: i64 = 1 << 56;

/// The most steps that one proof takes.
const FUEL: u32 = 48;

/// Sums that are not negative.
type Facts = SmallVec<[Linear; 4]>;

type Test = (Compare, Value, Value);

pub struct Ranges<'a> {
    defs: &'a Defs<'a>,
    /// What the conditions and assertions in force say, filed under the latest value of each fact.
    known: FxHashMap<Value, Vec<Linear>>,
    filed: Vec<Value>,
    anchors: Vec<Value>,
    fuel: u32,
}

impl<'a> Ranges<'a> {
    pub fn new(defs: &'a Defs<'a>) -> Ranges<'a> {
        Ranges { defs, known: FxHashMap::default(), filed: Vec::new(), anchors: Vec::new(), fuel: 0 }
    }

    /// Marks the assumptions made so far, for [`Self::forget_since`].
    pub fn mark(&self) -> usize {
        self.filed.len()
    }

    pub fn forget_since(&mut self, mark: usize) {
        for value in self.filed.drain(mark..) {
            self.known.entry(value).or_default().pop();
        }
    }

    pub fn assume(&mut self, condition: Value, holds: bool) {
        self.implications(condition, holds).into_iter().for_each(|fact| self.file(fact));
        // An int that differs from a bound of its own is strictly inside it.
        for (test, holds) in self.tests(condition, holds) {
            if let (compare @ (Compare::Eq | Compare::Ne), a, b) = test
                && holds == (compare == Compare::Ne)
                && let Some((low, high)) =
                    [(a, b), (b, a)].into_iter().find(|&(a, b)| self.is_at_most(a, b, 0, &[a, b]))
            {
                self.gap(low, high, 1).into_iter().for_each(|fact| self.file(fact));
            }
        }
    }

    /// Assumes that the loops run whose indices this value depends on. That holds wherever the value exists.
    pub fn assume_iterations(&mut self, value: Value) {
        for count in Linear::of(self.defs, value).values().filter_map(|index| self.defs.count(index)) {
            let count = self.unclamped(count).unwrap_or(count);
            Linear::of(self.defs, count).plus(&Linear::constant(1), -1).into_iter().for_each(|fact| self.file(fact));
        }
    }

    fn file(&mut self, fact: Linear) {
        if let Some(latest) = self.latest(&fact) {
            self.known.entry(latest).or_default().push(fact);
            self.filed.push(latest);
        }
    }

    /// What a count equals if its loop runs.
    fn unclamped(&self, count: Value) -> Option<Value> {
        let (Op::Int(IntOp::Max), &[count, zero]) = self.defs.op(self.defs.unchecked(count))? else { return None };
        (self.defs.values.as_int(zero) == Some(0)).then_some(count)
    }

    /// Whether a condition is sure to have this truth value, in code that goes on using `kept`.
    pub fn decides(&mut self, condition: Value, holds: bool, kept: &[Value]) -> bool {
        self.decides_within(condition, holds, kept, 4)
    }

    fn decides_within(&mut self, condition: Value, holds: bool, kept: &[Value], depth: u32) -> bool {
        if let Some((compare, a, b)) = self.int_test(condition) {
            return match (compare, holds) {
                (Compare::Lt | Compare::Le, true) => self.is_at_most(a, b, (compare == Compare::Lt).into(), kept),
                (Compare::Lt | Compare::Le, false) => self.is_at_most(b, a, (compare == Compare::Le).into(), kept),
                _ if holds == (compare == Compare::Eq) => self.are_equal(a, b, kept),
                _ => self.is_at_most(a, b, 1, kept) || self.is_at_most(b, a, 1, kept),
            };
        }
        let def = self.defs.op(condition);
        let mut decides = |part, holds| depth > 0 && self.decides_within(part, holds, kept, depth - 1);
        match (def, holds) {
            (Some((Op::Not, &[opposite])), _) => decides(opposite, !holds),
            (Some((Op::And, &[a, b])), true) | (Some((Op::Or, &[a, b])), false) => {
                decides(a, holds) && decides(b, holds)
            }
            (Some((Op::And | Op::Or, &[a, b])), _) => decides(a, holds) || decides(b, holds),
            _ => false,
        }
    }

    pub fn are_equal(&mut self, a: Value, b: Value, kept: &[Value]) -> bool {
        self.is_at_most(a, b, 0, kept) && self.is_at_most(b, a, 0, kept)
    }

    /// Whether `a + margin <= b`.
    pub fn is_at_most(&mut self, a: Value, b: Value, margin: i64, kept: &[Value]) -> bool {
        self.proves(self.gap(a, b, margin), kept)
    }

    /// Whether `low <= value <= high`.
    pub fn is_within(&mut self, value: Value, low: i64, high: i64) -> bool {
        self.fits(&Linear::of(self.defs, value), low, high, &[value])
    }

    /// Whether a sum, a difference or a product with a constant fits an int.
    pub fn cannot_overflow(&mut self, op: IntOp, a: Value, b: Value) -> bool {
        let (first, second) = (Linear::of(self.defs, a), Linear::of(self.defs, b));
        let exact = match op {
            IntOp::Add => first.plus(&second, 1),
            IntOp::Sub => first.plus(&second, -1),
            _ => self.defs.values.as_int(b).and_then(|factor| first.times(factor)),
        };
        exact.is_some_and(|exact| self.fits(&exact, i64::MIN, i64::MAX, &[a, b]))
    }

    fn fits(&mut self, sum: &Linear, low: i64, high: i64, kept: &[Value]) -> bool {
        self.proves(Linear::constant(high).plus(sum, -1), kept)
            && self.proves(sum.clone().plus(&Linear::constant(low), -1), kept)
    }

    /// Whether `low * unit <= value < (low + 2) * unit`.
    pub fn spans_two(&mut self, value: Value, low: i64, unit: Value) -> bool {
        let (sum, step) = (Linear::of(self.defs, value), Linear::of(self.defs, unit));
        let room = Linear::constant(-1).plus(&step, low + 2).and_then(|top| top.plus(&sum, -1));
        self.proves(room, &[value, unit]) && self.proves(sum.plus(&step, -low), &[value, unit])
    }

    pub fn is_at_least(&mut self, value: Value, low: i64) -> bool {
        self.proves(Linear::of(self.defs, value).plus(&Linear::constant(low), -1), &[value])
    }

    fn proves(&mut self, goal: Option<Linear>, kept: &[Value]) -> bool {
        self.anchors.clear();
        for &value in kept {
            self.anchors.extend(Linear::of(self.defs, value).values());
        }
        self.fuel = FUEL;
        goal.is_some_and(|goal| self.search(&goal))
    }

    fn search(&mut self, goal: &Linear) -> bool {
        let Some(value) = self.latest(goal) else { return goal.constant >= 0 };
        if self.fuel == 0 {
            return false;
        }
        self.fuel -= 1;
        let is_lower = goal.coefficient(value) > 0;
        let is_anchored = self.anchors.contains(&value);
        let known = self.known.get(&value).map_or(&[][..], |facts| &facts[facts.len().saturating_sub(6)..]);
        let known: Facts = known.iter().rev().cloned().collect();
        let anchors_own = is_anchored || self.defs.count(value).is_some();
        let own = self.facts(value, is_lower, is_anchored);
        known.iter().any(|fact| self.applies(goal, value, fact, true))
            || own.iter().any(|fact| self.applies(goal, value, fact, anchors_own))
            || self.cases(value, is_lower).is_some_and(|cases| {
                cases.into_iter().all(|case| {
                    let fact = if is_lower { self.above(value, case, 0) } else { self.below(value, case, 0) };
                    fact.is_some_and(|fact| self.applies(goal, value, &fact, is_anchored))
                })
            })
            || self.extreme(value, is_lower).is_some_and(|fact| self.applies(goal, value, &fact, false))
    }

    /// Whether the goal follows once the fact has removed a value from it.
    fn applies(&mut self, goal: &Linear, value: Value, fact: &Linear, anchors: bool) -> bool {
        let (wanted, given) = (goal.coefficient(value), fact.coefficient(value));
        if wanted.signum() != given.signum() {
            return false;
        }
        let rest = || goal.times(given.checked_abs()?)?.plus(fact, -wanted.checked_abs()?);
        let mark = self.anchors.len();
        self.anchors.extend(fact.values().filter(|_| anchors));
        let follows = rest().is_some_and(|rest| self.search(&rest));
        self.anchors.truncate(mark);
        follows
    }

    /// The lower or upper bounds that a value has by its definition.
    fn facts(&mut self, value: Value, is_lower: bool, is_anchored: bool) -> Facts {
        let bound =
            |this: &Self, other| if is_lower { this.above(value, other, 0) } else { this.below(value, other, 0) };
        let index_below =
            |this: &Self, end| if is_lower { Some(Linear::value(value)) } else { this.below(value, end, 1) };
        let mut facts = Facts::new();
        if let Some(count) = self.defs.count(value) {
            let ends = self.unclamped(count).filter(|_| !is_lower).into_iter().chain([count]);
            facts.extend(ends.filter_map(|end| index_below(self, end)));
        } else if let Some(carry) = self.defs.carry(value) {
            if self.moves_away(carry.next, carry.param, is_lower, &mut 16) {
                facts.extend(bound(self, carry.initial));
            } else if let Some(again) = self.defs.again(value) {
                facts = self.kept_by(again, carry);
            }
        }
        match self.defs.op(value) {
            Some((Op::Len, _)) => facts.extend(self.limit(value, is_lower, 0, MAX_LENGTH)),
            Some((Op::ArgExtreme { .. }, &[_, length])) => facts.extend(index_below(self, length)),
            Some((Op::Int(IntOp::Max), args)) if is_lower => {
                facts.extend(args.iter().flat_map(|&arg| bound(self, arg)))
            }
            Some((Op::Int(IntOp::Min), args)) if !is_lower => {
                facts.extend(args.iter().flat_map(|&arg| bound(self, arg)))
            }
            Some((Op::Int(IntOp::Rem), &[_, divisor])) => facts.extend(index_below(self, divisor)),
            Some((Op::Checked(IntOp::Rem), &[_, divisor])) if is_anchored && self.is_natural(divisor, true) => {
                facts.extend(index_below(self, divisor));
            }
            Some((Op::Int(IntOp::Div), &[dividend, divisor])) => {
                if let Some(divisor @ 1..) = self.defs.values.as_int(divisor) {
                    let rest = Linear::of(self.defs, dividend).plus(&Linear::value(value), -divisor);
                    facts.extend(if is_lower {
                        rest.and_then(|rest| Linear::constant(divisor - 1).plus(&rest, -1))
                    } else {
                        rest
                    });
                }
            }
            Some((Op::Int(IntOp::Mul) | Op::Checked(IntOp::Mul), &[a, b])) if is_lower => {
                let is_natural = [a, b].into_iter().all(|factor| self.is_natural(factor, is_anchored));
                facts.extend(is_natural.then(|| Linear::value(value)));
            }
            Some((Op::Bound, &[index, length])) if is_anchored => {
                facts.extend([index_below(self, length), bound(self, index)].into_iter().flatten());
            }
            Some((Op::SameLength, args)) if is_anchored => facts.extend(args.iter().flat_map(|&arg| bound(self, arg))),
            Some((Op::Guard(_), &[passed, ok, ..])) if is_anchored => {
                let Some(same) = bound(self, passed) else { return facts };
                facts = self.implications(ok, true).into_iter().filter_map(|fact| fact.plus(&same, 1)).collect();
                facts.insert(0, same);
            }
            _ => {}
        }
        facts
    }

    /// The bounds on a carry that hold at first, and that its loop tests before it goes round again.
    fn kept_by(&mut self, again: Value, carry: Carry) -> Facts {
        let tested = self.implications(again, true);
        let [param, initial, next] = [carry.param, carry.initial, carry.next].map(|value| Linear::of(self.defs, value));
        let start = self.defs.start(carry.param);
        let mut keeps = |fact: Linear| {
            let weight = [1, -1].into_iter().find(|&weight| {
                let rest = fact.clone().plus(&next, -weight);
                rest.is_some_and(|rest| rest.terms.iter().all(|&(value, _)| self.defs.order(value) < start))
            })?;
            let rest = fact.plus(&next, -weight)?;
            self.search(&rest.clone().plus(&initial, weight)?).then(|| rest.plus(&param, weight))?
        };
        tested.into_iter().filter_map(&mut keeps).collect()
    }

    /// Whether a value is not negative, as a step of the proof under way.
    fn is_natural(&mut self, value: Value, is_anchored: bool) -> bool {
        let mark = self.anchors.len();
        let sum = Linear::of(self.defs, value);
        self.anchors.extend(sum.values().filter(|_| is_anchored));
        let holds = self.search(&sum);
        self.anchors.truncate(mark);
        holds
    }

    /// Whether a counter's next value is never below its last one, or never above.
    fn moves_away(&self, next: Value, param: Value, upward: bool, fuel: &mut u32) -> bool {
        if next == param || *fuel == 0 {
            return next == param;
        }
        *fuel -= 1;
        match (self.defs.op(next), self.defs.sides(next)) {
            (Some((Op::Int(IntOp::Add) | Op::Checked(IntOp::Add), &[from, step])), _) => {
                self.defs.values.as_int(step).is_some_and(|step| (step > 0) == upward)
                    && self.moves_away(from, param, upward, fuel)
            }
            (Some((Op::Select, &[_, a, b])), _) | (_, Some([a, b])) => {
                self.moves_away(a, param, upward, fuel) && self.moves_away(b, param, upward, fuel)
            }
            _ => false,
        }
    }

    /// The two values that this one is chosen from, where a bound must hold for both.
    fn cases(&self, value: Value, is_lower: bool) -> Option<[Value; 2]> {
        match (self.defs.op(value)?, is_lower) {
            ((Op::Select, &[_, a, b]), _) | ((Op::Int(IntOp::Min), &[a, b]), true) => Some([a, b]),
            ((Op::Int(IntOp::Max), &[a, b]), false) => Some([a, b]),
            _ => None,
        }
    }

    fn extreme(&self, value: Value, is_lower: bool) -> Option<Linear> {
        self.limit(value, is_lower, i64::MIN, i64::MAX - i64::from(self.defs.count(value).is_some()))
    }

    fn limit(&self, value: Value, is_lower: bool, low: i64, high: i64) -> Option<Linear> {
        match is_lower {
            true => Linear::value(value).plus(&Linear::constant(low), -1),
            false => Linear::constant(high).plus(&Linear::value(value), -1),
        }
    }

    fn implications(&self, condition: Value, holds: bool) -> Facts {
        let mut facts = Facts::new();
        for ((compare, a, b), holds) in self.tests(condition, holds) {
            match (compare, holds) {
                (Compare::Lt | Compare::Le, true) => facts.extend(self.gap(a, b, (compare == Compare::Lt).into())),
                (Compare::Lt | Compare::Le, false) => facts.extend(self.gap(b, a, (compare == Compare::Le).into())),
                _ if holds == (compare == Compare::Eq) => {
                    facts.extend(self.gap(a, b, 0).into_iter().chain(self.gap(b, a, 0)))
                }
                _ => {}
            }
        }
        facts
    }

    /// The comparisons of ints that a condition settles, each with its truth value.
    fn tests(&self, condition: Value, holds: bool) -> SmallVec<[(Test, bool); 4]> {
        let (mut tests, mut pending) = (SmallVec::new(), SmallVec::<[_; 8]>::from_elem((condition, holds), 1));
        for _ in 0..16 {
            let Some((condition, holds)) = pending.pop() else { break };
            let is_ruled_out = |side: Value| self.defs.values.as_int(side) == Some((!holds).into());
            match (self.defs.op(condition), self.defs.sides(condition), holds) {
                (Some((Op::Not, &[opposite])), ..) => pending.push((opposite, !holds)),
                (Some((Op::And, &[a, b])), _, true) | (Some((Op::Or, &[a, b])), _, false) => {
                    pending.extend([(b, holds), (a, holds)]);
                }
                (_, Some([other, taken] | [taken, other]), _) if is_ruled_out(other) => {
                    let branch = self.defs.inst(condition).map(|branch| branch.condition());
                    let took_first = self.defs.sides(condition) == Some([taken, other]);
                    pending.extend([(taken, holds)].into_iter().chain(branch.map(|test| (test, took_first))));
                }
                _ => tests.extend(self.int_test(condition).map(|test| (test, holds))),
            }
        }
        tests
    }

    fn int_test(&self, condition: Value) -> Option<Test> {
        let (&Op::Compare(compare), &[a, b]) = self.defs.op(condition)? else { return None };
        (self.defs.values.ty(a) == Ty::INT).then_some((compare, a, b))
    }

    /// The fact `a + margin <= b`.
    fn gap(&self, a: Value, b: Value, margin: i64) -> Option<Linear> {
        Linear::of(self.defs, b).plus(&Linear::of(self.defs, a), -1)?.plus(&Linear::constant(margin), -1)
    }

    /// The fact `value >= other + margin`, with `value` left as it is.
    fn above(&self, value: Value, other: Value, margin: i64) -> Option<Linear> {
        Linear::value(value).plus(&Linear::of(self.defs, other), -1)?.plus(&Linear::constant(margin), -1)
    }

    fn below(&self, value: Value, other: Value, margin: i64) -> Option<Linear> {
        self.above(value, other, -margin)?.times(-1)
    }

    fn latest(&self, sum: &Linear) -> Option<Value> {
        sum.values().max_by_key(|&value| self.defs.order(value))
    }
}
