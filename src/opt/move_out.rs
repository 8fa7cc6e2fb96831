//! Copy elision: moves a row out of its array before the row is updated and stored back, so that it is updated in
//! place.
//!
//! ```text
//!    row = m[i]; m[i] = push(row, x);
//! => (m, row) = take(m, i); m[i] = push(row, x);
//! ```
//!
//! All that is still to happen to the array must be the write of that row, in the same block.

use crate::analysis::Defs;
use crate::ir::{Access, Block, Effects, Func, Inst, Op, Renaming, Value, Values};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

pub fn move_rows_out(func: &mut Func, _: &Effects) -> bool {
    block(&mut func.body, &mut func.values)
}

fn block(body: &mut Block, values: &mut Values) -> bool {
    let mut changed = false;
    for inner in body.insts.iter_mut().flat_map(|inst| &mut inst.blocks) {
        changed |= block(inner, values);
    }
    if !body.insts.iter().any(|inst| inst.op == Op::Set && values.ty(inst.subject()).element().is_heap()) {
        return changed;
    }
    let mut mover = Mover::new(body, values);
    let mut insts = Vec::with_capacity(body.insts.len());
    for (position, inst) in body.insts.iter().enumerate() {
        if !matches!(inst.op, Op::Index | Op::Len | Op::Slice) {
            inst.visit_uses(&mut |row| _ = mover.take(row, position, &mut insts));
        }
        if inst.op != Op::Take || !mover.claimed.contains(&position) {
            insts.push(inst.clone());
            insts.last_mut().into_iter().for_each(|inst| inst.replace_uses(&mut |value| mover.current(value)));
        }
    }
    changed |= !mover.renamed.is_empty();
    body.results = body.results.iter().map(|&result| mover.current(result)).collect();
    body.insts = insts;
    changed
}

struct Mover<'a> {
    insts: &'a [Inst],
    values: &'a mut Values,
    /// The instruction that read each row that is not taken yet.
    reads: FxHashMap<Value, &'a Inst>,
    /// The index of each access, without its checks.
    unchecked: Renaming,
    /// Where each array is used for more than its length.
    uses: FxHashMap<Value, SmallVec<[usize; 4]>>,
    renamed: Renaming,
    /// The positions of the writes whose rows are taken. One that is itself a take has moved up.
    claimed: FxHashSet<usize>,
}

impl<'a> Mover<'a> {
    fn new(body: &'a Block, values: &'a mut Values) -> Mover<'a> {
        let (defs, accesses) = (Defs::within(values, &body.insts), body.insts.iter().filter_map(Inst::as_access));
        let unchecked = accesses.map(|access| (access.index, defs.unchecked(access.index))).collect();
        let mut reads = FxHashMap::default();
        let mut uses: FxHashMap<_, SmallVec<_>> = FxHashMap::default();
        let mut record = |value, position| {
            if values.ty(value).is_heap() {
                uses.entry(value).or_default().push(position);
            }
        };
        for (position, inst) in body.insts.iter().enumerate().filter(|(_, inst)| inst.op != Op::Len) {
            inst.visit_uses(&mut |value| record(value, position));
            if inst.op == Op::Index && values.ty(inst.result()).is_heap() && !values.is_constant(inst.subject()) {
                reads.insert(inst.result(), inst);
            }
        }
        body.results.iter().for_each(|&result| record(result, body.insts.len()));
        Mover {
            insts: &body.insts,
            values,
            reads,
            unchecked,
            uses,
            renamed: Renaming::default(),
            claimed: FxHashSet::default(),
        }
    }

    fn current(&self, mut value: Value) -> Value {
        while let Some(&next) = self.renamed.get(&value) {
            value = next;
        }
        value
    }

    fn uses_from(&self, value: Value, position: usize) -> &[usize] {
        self.uses.get(&value).map_or(&[], |uses| &uses[uses.partition_point(|&used| used < position)..])
    }

    /// Takes a row here, if all that is still to happen to its array is a write of that row. Gives the value that the
    /// rest of the block knows the row as, unless it has two names.
    fn take(&mut self, row: Value, position: usize, insts: &mut Vec<Inst>) -> Option<Value> {
        let read = self.reads.remove(&row)?;
        let Access { array, index, .. } = read.access();
        let array = self.take(array, position, insts).unwrap_or(array);
        let &[written] = self.uses_from(array, position) else { return None };
        let write = self.insts.get(written).filter(|write| matches!(write.op, Op::Set | Op::Take))?;
        if written == position
            || write.subject() != array
            || self.unchecked[&write.access().index] != self.unchecked[&index]
            || !self.claimed.insert(written)
        {
            return None;
        }
        let [rest, taken] = match write.op {
            Op::Take => write.taken(),
            _ => [array, row].map(|value| self.values.fresh(self.values.ty(value))),
        };
        let (whole, results) = (self.current(array), smallvec![rest, taken]);
        insts.push(Inst { op: Op::Take, args: smallvec![whole, index], blocks: Vec::new(), results, ..*read });
        self.renamed.extend([(whole, rest), (row, taken)]);
        match write.op {
            Op::Take => self.uses_from(row, position).is_empty().then_some(taken),
            _ => Some(row),
        }
    }
}
