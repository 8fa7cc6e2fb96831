//! Where each value goes.

use super::Defs;
use crate::ir::{Access, Block, Carry, Func, Inst, Op, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

#[derive(Clone, Copy)]
pub enum Use<'a> {
    /// This argument of an instruction.
    Arg(&'a Inst, usize),
    /// This result of a block of an instruction.
    Yield(&'a Inst, usize),
    Return,
}

pub struct Uses<'a>(FxHashMap<Value, SmallVec<[Use<'a>; 2]>>);

/// What an operation does with a variable that is being traced.
pub enum Step {
    /// Gives its next state.
    Updates(Value),
    Reads,
    Forbidden,
}

impl<'a> Uses<'a> {
    /// The uses of the values that pass the test.
    pub fn new(func: &'a Func, wanted: impl Fn(Value) -> bool) -> Uses<'a> {
        let mut uses = Uses(FxHashMap::default());
        uses.record(&func.body, None, &|value| !func.values.is_constant(value) && wanted(value));
        uses
    }

    fn record(&mut self, block: &'a Block, owner: Option<&'a Inst>, wanted: &impl Fn(Value) -> bool) {
        for inst in &block.insts {
            for (k, &arg) in inst.args.iter().enumerate().filter(|&(_, &arg)| wanted(arg)) {
                self.0.entry(arg).or_default().push(Use::Arg(inst, k));
            }
            inst.blocks.iter().for_each(|block| self.record(block, Some(inst), wanted));
        }
        for (k, &result) in block.results.iter().enumerate().filter(|&(_, &result)| wanted(result)) {
            self.0.entry(result).or_default().push(owner.map_or(Use::Return, |owner| Use::Yield(owner, k)));
        }
    }

    pub fn of(&self, value: Value) -> &[Use<'a>] {
        self.0.get(&value).map_or(&[], |uses| uses)
    }

    /// The way of a row that is taken out of its matrix and put back before anything else happens to that, as a carry.
    pub fn round_trip(&self, defs: &Defs, take: &Inst) -> Option<Carry> {
        let (rest, row) = (take.results[0], take.results[1]);
        let is_write = |used: &&Use| !matches!(used, Use::Arg(Inst { op: Op::Index | Op::Len, .. }, _));
        let mut writes = self.of(rest).iter().filter(is_write);
        let (Some(Use::Arg(write @ Inst { op: Op::Set, .. }, 0)), None) = (writes.next(), writes.next()) else {
            return None;
        };
        let Access { index, item: Some(next), .. } = write.access() else { return None };
        (defs.unchecked(index) == defs.unchecked(take.access().index)).then_some(Carry {
            initial: row,
            param: row,
            next,
            last: next,
        })
    }

    /// Every state of a carried variable within one iteration, through branches and inner loops. There is none if
    /// `step` forbids a use, or if the variable mixes with another value or leaks.
    pub fn trace(
        &self,
        defs: &Defs,
        carry: Carry,
        mut step: impl FnMut(&'a Inst, usize) -> Step,
    ) -> Option<FxHashSet<Value>> {
        let (mut states, mut pending) = (FxHashSet::default(), vec![carry.param]);
        let mut required = vec![carry.next];
        while let Some(state) = pending.pop() {
            if !states.insert(state) {
                continue;
            }
            for &used in self.of(state) {
                let joined = match used {
                    Use::Yield(inst, k) if inst.op == Op::If => {
                        pending.push(inst.results[k]);
                        required.extend(defs.sides(inst.results[k])?);
                        continue;
                    }
                    Use::Yield(inst, k) => inst.carry(k.checked_sub(usize::from(inst.op == Op::While))?)?,
                    Use::Arg(inst, k) if inst.op.is_loop() => {
                        inst.carry(k.checked_sub(usize::from(inst.op != Op::While))?)?
                    }
                    Use::Arg(inst, k) => {
                        match step(inst, k) {
                            Step::Updates(next) => pending.push(next),
                            Step::Reads => {}
                            Step::Forbidden => return None,
                        }
                        continue;
                    }
                    Use::Return => return None,
                };
                if defs.start(joined.param) > defs.start(carry.param) {
                    pending.extend([joined.param, joined.last]);
                    required.extend([joined.initial, joined.next]);
                } else if joined.param != carry.param {
                    return None;
                }
            }
        }
        required.iter().all(|value| states.contains(value)).then_some(states)
    }
}
