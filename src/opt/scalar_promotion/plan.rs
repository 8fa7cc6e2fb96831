//! Finds the carried arrays of which an iteration updates one element.

use crate::analysis::{Defs, Ranges, Shapes, Step, Use, Uses};
use crate::ir::{Carry, Func, Inst, List, Op, Renaming, Value};
use crate::opt::sroa::observes_sharing;
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Copy, PartialEq)]
pub enum Plan {
    /// Each iteration updates the element at its index. The array that is built instead may have to be tracked as the
    /// old one was, which nothing else held.
    Each { is_tracked: bool },
    /// Each iteration pushes this element onto an array that starts empty.
    Pushes(Value),
    /// Every iteration updates the element at this index.
    Only(Value),
    /// The same, but the element is only sure to exist if the loop runs.
    OnlyIfRun(Value),
}

/// Carries go by their last values.
#[derive(Default)]
pub struct Plans {
    pub plans: FxHashMap<Value, Plan>,
    /// All the states of those carries.
    pub states: FxHashSet<Value>,
    /// Each read of an element that its loop does not update, and the carry.
    pub reads_elsewhere: Renaming,
    pub may_alias: FxHashMap<Value, MayAlias>,
}

/// Reads of a row that may be the one that is updated.
pub struct MayAlias {
    pub reads: List,
    /// Their index, without its checks.
    pub read: Value,
    pub written: Value,
}

/// The reads in `apart` are known not to be of the element that their loop updates.
pub fn plan(func: &Func, apart: &FxHashSet<Value>, may_fuse: bool) -> Plans {
    let is_array = |value| func.values.ty(value).is_array();
    let (mut loops, mut updates) = (Vec::new(), false);
    func.body.visit(&mut |inst| {
        updates |= matches!(inst.op, Op::Set | Op::Push);
        loops.extend(inst.carries().filter(|carry| is_array(carry.param)).map(|carry| (inst, carry)));
    });
    let mut found = Plans::default();
    if updates && !loops.is_empty() {
        let (defs, uses) = (Defs::new(func), Uses::new(func, |value| func.values.ty(value).is_heap()));
        let carried = loops.iter().map(|(_, carry)| carry.param).collect();
        let (shapes, observes_sharing) = (Shapes::new(func, &defs), observes_sharing(func));
        let planner = Planner { defs: &defs, uses, shapes, carried, apart, may_fuse, observes_sharing };
        for (inst, carry) in loops {
            let mut elsewhere = Vec::new();
            if !found.states.contains(&carry.param)
                && let Some((plan, states)) =
                    planner.pushes(inst, carry).or_else(|| planner.updates(inst, carry, &mut elsewhere))
            {
                let unproved: Vec<_> =
                    elsewhere.iter().filter(|&&(_, is_apart)| !is_apart).map(|&(read, _)| read).collect();
                if unproved.is_empty() {
                    found.plans.insert(carry.last, plan);
                    found.states.extend(states);
                    found.reads_elsewhere.extend(elsewhere.into_iter().map(|(read, _)| (read.result(), carry.last)));
                } else {
                    found.may_alias.extend(planner.alias_test(inst, plan, &unproved).map(|test| (carry.last, test)));
                }
            }
        }
    }
    found
}

struct Planner<'a> {
    defs: &'a Defs<'a>,
    uses: Uses<'a>,
    shapes: Shapes<'a>,
    carried: FxHashSet<Value>,
    apart: &'a FxHashSet<Value>,
    may_fuse: bool,
    observes_sharing: bool,
}

impl<'a> Planner<'a> {
    fn pushes(&self, inst: &Inst, carry: Carry) -> Option<(Plan, FxHashSet<Value>)> {
        let (Op::Push, &[array, element]) = self.defs.op(carry.next)? else { return None };
        let states = [carry.param, carry.next];
        let fits = inst.op != Op::While
            && array == carry.param
            && self.defs.values.is_constant(carry.initial)
            && states.iter().all(|&state| self.uses.of(state).len() == 1);
        fits.then(|| (Plan::Pushes(element), states.into_iter().collect()))
    }

    /// Adds the reads at other indices to `elsewhere`, each with whether it is sure to be of another element.
    fn updates(
        &self,
        inst: &Inst,
        carry: Carry,
        elsewhere: &mut Vec<(&'a Inst, bool)>,
    ) -> Option<(Plan, FxHashSet<Value>)> {
        let mut accesses: Vec<&Inst> = Vec::new();
        let states = self.uses.trace(self.defs, carry, |access, k| {
            if k > 0 || !matches!(access.op, Op::Index | Op::Set | Op::Take) {
                return Step::Forbidden;
            }
            accesses.push(access);
            if access.op == Op::Index { Step::Reads } else { Step::Updates(access.result()) }
        })?;
        let written = self
            .defs
            .unchecked(accesses.iter().find(|access| access.op != Op::Index).or(accesses.first())?.access().index);
        for other in accesses.extract_if(.., |access| self.defs.unchecked(access.access().index) != written) {
            let (read, mut ranges) = (self.defs.unchecked(other.access().index), Ranges::new(self.defs));
            let is_apart = self.apart.contains(&other.result())
                || ranges.is_at_most(read, written, 1, &[])
                || ranges.is_at_most(written, read, 1, &[]);
            (other.op == Op::Index).then(|| elsewhere.push((other, is_apart)))?;
        }
        let first = *accesses.first()?;
        let index = first.access().index;
        if Some(self.defs.unchecked(index)) == inst.as_index() {
            // The old array holds each row until the build ends, so a row that is updated in place would be copied.
            let is_only_read = |&old: &Value| {
                let reads = |used: &Use| matches!(used, Use::Arg(inst, 0) if matches!(inst.op, Op::Index | Op::Len));
                self.uses.of(old).iter().all(reads)
            };
            let olds = accesses.iter().filter(|access| access.op != Op::Set).flat_map(|access| access.results.last());
            // An array that an outer loop keeps adding to is better left in place.
            let accumulates = match first.op {
                Op::Index => self.carried.contains(&carry.initial) || !self.may_fuse,
                Op::Take => !self.may_fuse,
                _ => false,
            };
            let fits = self.shapes.has_length(carry.initial, inst.count())
                && olds.into_iter().all(is_only_read)
                && !accumulates
                && elsewhere.is_empty();
            let is_read = |used: &Use| matches!(used, Use::Arg(inst, _) if matches!(inst.op, Op::Index | Op::Len));
            let is_tracked = self.observes_sharing && !self.uses.of(carry.last).iter().all(is_read);
            return fits.then_some((Plan::Each { is_tracked }, states));
        }
        let is_invariant = self.defs.order(index) < self.defs.start(carry.param)
            && accesses.iter().all(|access| access.access().index == index);
        let mut certain =
            inst.body().insts.iter().take_while(|inst| !inst.any(&mut |inst| matches!(inst.op, Op::Assert(_))));
        let plan = if self.is_in_range(index, carry.initial) {
            Plan::Only(index)
        } else {
            certain.find(|inst| std::ptr::eq(*inst, first))?;
            Plan::OnlyIfRun(index)
        };
        is_invariant.then_some((plan, states))
    }

    /// Reads that one test before an innermost loop can tell from the update.
    fn alias_test(&self, inst: &Inst, plan: Plan, reads: &[&Inst]) -> Option<MayAlias> {
        let (Plan::Only(written) | Plan::OnlyIfRun(written)) = plan else { return None };
        let first = reads.first()?;
        let index = self.defs.unchecked(first.access().index);
        let is_testable = self.defs.order(index) < self.defs.start(inst.result())
            && reads.iter().all(|read| self.defs.unchecked(read.access().index) == index)
            && self.defs.values.ty(first.result()).is_array()
            && !inst.body().any(&mut |inst| inst.op.is_loop());
        is_testable.then(|| MayAlias { reads: reads.iter().map(|read| read.result()).collect(), read: index, written })
    }

    /// Whether an element exists even if the loop that uses it never runs.
    fn is_in_range(&self, index: Value, array: Value) -> bool {
        match (self.defs.op(index), self.defs.count(index), self.defs.values.as_int(index)) {
            (Some((Op::Bound, &[_, length])), ..) | (_, Some(length), _) => self.shapes.has_length(array, length),
            (.., Some(index)) => {
                self.shapes.constant(self.shapes.length(array)).is_some_and(|n| (0..n).contains(&index))
            }
            _ => self.shapes.named_length(array).is_some_and(|length| {
                let mut ranges = Ranges::new(self.defs);
                ranges.is_at_least(index, 0) && ranges.is_at_most(index, length, 1, &[])
            }),
        }
    }
}
