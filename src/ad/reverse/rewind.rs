//! Gives old versions of an array back by undoing the writes to it.
//!
//! The transpose of a rule, a checkpoint or an inner derivative runs on the arrays that the call received. Holding one
//! until then would make the next write copy it, however little was read. So the primal code keeps the elements that it
//! overwrites, and the transposed code takes the last version and puts them back one by one. The same
//! spares inner loops from storing what they read, where `rereading` finds that it pays.

use super::rereading::{self, Rereads};
use super::{Note, Sweep};
use crate::ad::activity::Activity;
use crate::ad::companions::Companions;
use crate::ir::{Block, Carry, Func, Inst, List, Op, Renaming, Value};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub struct History {
    /// Each version whose making can be undone, with the one that it was made from.
    earlier: Renaming,
    /// For the result of a write, the element that was there. There is none if the write puts back a row that was taken.
    overwritten: Renaming,
    /// The instructions that give a part of an array, or put arrays together, without copying.
    views: FxHashMap<Value, Inst>,
    /// What stands for each version in the transposed block being written.
    pub at_hand: Renaming,
    rereads: Rereads,
}

impl History {
    pub fn new(func: &Func, activity: &Activity, is_root: bool) -> History {
        History { rereads: rereading::choose(func, activity, is_root), ..History::default() }
    }

    fn rereads(&self, the_loop: &Inst) -> &[Value] {
        the_loop.body().params.first().and_then(|param| self.rereads.get(param)).map_or(&[], |arrays| arrays)
    }
}

/// A result of a primal block, and the parameter that its transposed block turns that back into.
#[derive(Clone, Copy)]
pub struct Rewound {
    pub result: usize,
    pub param: usize,
}

impl Sweep<'_, '_, '_> {
    /// Prepares a primal block for rewinding the results that come from a parameter by writes, where a transpose needs
    /// a version on the way. Gives those that `fits` accepts.
    pub(super) fn record_writes(&mut self, block: &mut Block, fits: impl Fn(Rewound) -> bool) -> Vec<Rewound> {
        let (lent, mut rewound) = (self.lent(block), Vec::new());
        for (result, &last) in block.results.iter().enumerate().filter(|_| !lent.is_empty()) {
            let mut versions = Renaming::default();
            let first = self.trace(block, last, &mut versions);
            let found = block.params.iter().position(|&param| param == first).map(|param| Rewound { result, param });
            let is_lent = versions.iter().any(|(later, earlier)| lent.contains(later) || lent.contains(earlier));
            if let Some(found) = found.filter(|&found| is_lent && fits(found)) {
                self.history.earlier.extend(versions);
                rewound.push(found);
            }
        }
        if !rewound.is_empty() {
            self.keep_overwritten(block);
        }
        rewound
    }

    /// [`Self::record_writes`] for the carries of the loop just written.
    pub(super) fn record_loop_writes(&mut self) {
        let mut the_loop = self.b.current().insts.pop().expect("the loop was just written");
        let carries: Vec<_> = the_loop.carries().collect();
        let (params, results) = (the_loop.blocks[0].params.clone(), the_loop.blocks[0].results.clone());
        let carry_of = |Rewound { result, param }| {
            carries.iter().find(|carry| (carry.param, carry.next) == (params[param], results[result]))
        };
        let rewound = self.record_writes(&mut the_loop.blocks[0], |found| carry_of(found).is_some());
        self.history.earlier.extend(rewound.into_iter().filter_map(carry_of).map(|carry| (carry.last, carry.initial)));
        self.b.push(the_loop);
    }

    /// The arrays that may be written, and that the transpose of a block needs whole or in part.
    fn lent(&mut self, block: &Block) -> FxHashSet<Value> {
        let mut lent = Vec::new();
        block.visit(&mut |inst| match (&inst.op, inst.results.first().and_then(|result| self.notes.get(result))) {
            (Op::Checkpoint(_) | Op::Ruled(_) | Op::Derive(_), _) if self.activity.concerns(inst) => {
                lent.extend(self.with_known_shadows(&inst.args));
            }
            (Op::For(_) | Op::While, _) if self.activity.concerns(inst) => {
                lent.extend(self.with_known_shadows(self.history.rereads(inst)));
            }
            (_, Some(Note::Called { args, rewound, .. })) => {
                lent.extend(args.iter().copied().chain(rewound.iter().map(|found| inst.args[found.param])));
            }
            (Op::Slice | Op::Index | Op::Array | Op::StopGradient, _) if !self.can_hold(inst.result()) => {
                self.history.views.insert(inst.result(), inst.clone());
            }
            _ => {}
        });
        let mut found = FxHashSet::default();
        while let Some(value) = lent.pop() {
            if !self.can_hold(value) && found.insert(value) {
                lent.extend(self.history.views.get(&value).into_iter().flat_map(|view| &view.args));
            }
        }
        found
    }

    fn with_known_shadows(&self, values: &[Value]) -> Vec<Value> {
        values.iter().copied().chain(values.iter().filter_map(|&value| self.known(value))).collect()
    }

    /// Follows an array back through the writes of a block, and gives the version at which they end.
    fn trace(&self, block: &Block, mut version: Value, versions: &mut Renaming) -> Value {
        for inst in block.insts.iter().rev() {
            let Some(k) = inst.results.iter().position(|&result| result == version) else { continue };
            let earlier = match (&inst.op, self.notes.get(&inst.result())) {
                (_, Some(Note::Joint | Note::Replay)) => None,
                (_, Some(Note::Called { rewound, .. })) => {
                    rewound.iter().find(|found| found.result == k).map(|found| inst.args[found.param])
                }
                (Op::Set, _) if let Some(take) = taking(block, inst.subject()) => {
                    let mut rows = Renaming::default();
                    if self.trace(block, inst.item(), &mut rows) == take.results[1] {
                        versions.extend(rows);
                    }
                    Some(inst.subject())
                }
                (Op::Set | Op::Push | Op::Take | Op::Own, _) if k == 0 => Some(inst.subject()),
                (Op::If, _) => {
                    let [if_true, if_false] =
                        [0, 1].map(|side| self.trace(&inst.blocks[side], inst.blocks[side].results[k], versions));
                    (if_true == if_false).then_some(if_true)
                }
                _ => inst
                    .carry(k)
                    .filter(|carry| self.trace(&inst.blocks[0], carry.next, versions) == carry.param)
                    .map(|carry| carry.initial),
            };
            let Some(earlier) = earlier else { break };
            versions.insert(std::mem::replace(&mut version, earlier), earlier);
        }
        version
    }

    fn keep_overwritten(&mut self, block: &mut Block) {
        let mut taken = FxHashSet::default();
        for mut inst in self.b.rewrite(block) {
            inst.blocks.iter_mut().for_each(|inner| self.keep_overwritten(inner));
            taken.extend((inst.op == Op::Take).then(|| inst.result()));
            if inst.op == Op::Set
                && self.history.earlier.contains_key(&inst.result())
                && !self.history.overwritten.contains_key(&inst.result())
                && !taken.contains(&inst.subject())
            {
                self.written.likely.insert(inst.subject());
                self.history.overwritten.insert(inst.result(), self.b.op(Op::Index, &inst.args[..2]));
            }
            self.b.push(inst);
        }
        *block = self.b.close(&block.results);
    }

    /// What the transposed code should use for a value of the primal code.
    pub(super) fn restored(&mut self, value: Value) -> Value {
        if let Some(&restored) = self.history.at_hand.get(&value) {
            return restored;
        }
        let Some(view) = self.history.views.get(&value).cloned() else { return value };
        let args: List = view.args.iter().map(|&arg| self.restored(arg)).collect();
        if args == view.args { value } else { self.b.typed(view.op, &args, self.b.ty(value)) }
    }

    /// Lets the code that `write` writes have restored versions of these arrays and of their shadows.
    pub(super) fn with_restored<T>(&mut self, values: &[Value], write: impl FnOnce(&mut Self) -> T) -> T {
        let restored: Renaming = self.with_known_shadows(values).into_iter().map(|v| (v, self.restored(v))).collect();
        let start = self.b.current().insts.len();
        let outcome = write(self);
        for inst in &mut self.b.current().insts[start..] {
            inst.replace_uses(&mut |value| *restored.get(&value).unwrap_or(&value));
        }
        outcome
    }

    /// Lets the transpose of a loop, which `write` writes, read again the arrays that are restored for it.
    pub(super) fn rereading<T>(&mut self, the_loop: &mut Inst, write: impl FnOnce(&mut Self, &mut Inst) -> T) -> T {
        let mut arrays = self.history.rereads(the_loop).to_vec();
        arrays.retain(|&array| self.is_at_hand(array));
        let mut lent = self.with_known_shadows(&arrays);
        lent.retain(|&value| self.is_at_hand(value));
        if !lent.is_empty() {
            the_loop.visit(&mut |inst| {
                let is_view = matches!(inst.op, Op::Index | Op::Slice) && lent.contains(&inst.subject());
                lent.extend(is_view.then(|| inst.result()));
            });
        }
        lent.retain(|&value| self.written.likely.remove(value));
        let outcome = self.with_restored(&arrays, |this| write(this, the_loop));
        self.written.likely.extend(lent);
        outcome
    }

    fn is_at_hand(&self, value: Value) -> bool {
        let History { at_hand, views, .. } = &self.history;
        at_hand.contains_key(&value) || views.get(&value).is_some_and(|view| self.is_at_hand(view.subject()))
    }

    /// The carries that the transpose of a loop takes back from their last version to their first.
    pub(super) fn rewound_carries(&self, the_loop: &Inst) -> Vec<Carry> {
        the_loop.carries().filter(|carry| self.history.earlier.contains_key(&carry.last)).collect()
    }

    /// The results of an instruction that are to be undone: the position of each, what stands for it, and the version
    /// before it.
    pub(super) fn rewound_results(&self, inst: &Inst) -> Vec<(usize, Value, Value)> {
        let History { at_hand, earlier, .. } = &self.history;
        let entry = |(k, result)| Some((k, *at_hand.get(result)?, *earlier.get(result)?));
        inst.results.iter().enumerate().filter_map(entry).collect()
    }

    /// Undoes an instruction, if it is a single write to a version that is at hand.
    pub(super) fn undo(&mut self, inst: &Inst) {
        let [(0, later, earlier)] = self.rewound_results(inst)[..] else { return };
        let restored = match inst.op {
            Op::Own => later,
            Op::Set if let Some(&old) = self.history.overwritten.get(&inst.result()) => {
                self.b.op(Op::Set, &[later, inst.position(), old])
            }
            Op::Set => {
                let types = self.b.values.types(&[later, inst.item()]);
                let parts = self.b.inst(Op::Take, &[later, inst.position()], Vec::new(), &types);
                self.history.at_hand.insert(inst.item(), parts[1]);
                parts[0]
            }
            Op::Take => {
                let row = self.restored(inst.results[1]);
                self.b.op(Op::Set, &[later, inst.position(), row])
            }
            Op::Push => {
                let (start, length) = (self.b.int(0), self.b.op(Op::Len, &[later]));
                let shorter = self.b.offset(length, -1);
                self.b.op(Op::Slice, &[later, start, shorter])
            }
            _ => return,
        };
        self.history.at_hand.insert(earlier, restored);
    }
}

/// The instruction of a block that took a row out of an array, and left this.
fn taking(block: &Block, rest: Value) -> Option<&Inst> {
    block.insts.iter().find(|inst| inst.op == Op::Take && inst.result() == rest)
}
