//! Takes a row out of its array before the row is updated and stored back, so that it is updated in place.

use crate::ir::{Block, Effects, Func, Inst, Op, Renaming, Value, Values};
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
    if !body.insts.iter().any(|inst| inst.op == Op::Set && values.ty(inst.args[2]).is_heap()) {
        return changed;
    }
    let mut taker = Taker::new(body, values);
    let mut insts = Vec::with_capacity(body.insts.len());
    for (position, inst) in body.insts.iter().enumerate() {
        if !matches!(inst.op, Op::Index | Op::Len | Op::Slice) {
            inst.visit_uses(&mut |row| _ = taker.take(row, position, &mut insts));
        }
        if inst.op != Op::Take || !taker.served.contains(&position) {
            insts.push(inst.clone());
            insts.last_mut().into_iter().for_each(|inst| inst.replace_uses(&mut |value| taker.current(value)));
        }
    }
    changed |= !taker.renamed.is_empty();
    body.results = body.results.iter().map(|&result| taker.current(result)).collect();
    body.insts = insts;
    changed
}

struct Taker<'a> {
    insts: &'a [Inst],
    values: &'a mut Values,
    /// The instruction that read each row that is not taken yet.
    reads: FxHashMap<Value, &'a Inst>,
    /// What each check passes through.
    checks: Renaming,
    /// Where each array is used for more than its length.
    uses: FxHashMap<Value, SmallVec<[usize; 4]>>,
    renamed: Renaming,
    /// The positions of the writes whose rows are taken. One that is itself a take has moved up.
    served: FxHashSet<usize>,
}

impl<'a> Taker<'a> {
    fn new(body: &'a Block, values: &'a mut Values) -> Taker<'a> {
        let (mut reads, mut checks) = (FxHashMap::default(), Renaming::default());
        let mut uses: FxHashMap<_, SmallVec<_>> = FxHashMap::default();
        let mut record = |value, position| {
            if values.ty(value).is_heap() {
                uses.entry(value).or_default().push(position);
            }
        };
        for (position, inst) in body.insts.iter().enumerate().filter(|(_, inst)| inst.op != Op::Len) {
            inst.visit_uses(&mut |value| record(value, position));
            if inst.op == Op::Index && values.ty(inst.result()).is_heap() && !values.is_constant(inst.args[0]) {
                reads.insert(inst.result(), inst);
            } else if inst.op.is_check() {
                checks.insert(inst.result(), *checks.get(&inst.args[0]).unwrap_or(&inst.args[0]));
            }
        }
        body.results.iter().for_each(|&result| record(result, body.insts.len()));
        Taker {
            insts: &body.insts,
            values,
            reads,
            checks,
            uses,
            renamed: Renaming::default(),
            served: FxHashSet::default(),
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
        let (array, index) = (read.args[0], read.args[1]);
        let array = self.take(array, position, insts).unwrap_or(array);
        let &[written] = self.uses_from(array, position) else { return None };
        let write = self.insts.get(written).filter(|write| matches!(write.op, Op::Set | Op::Take))?;
        let unchecked = |index| *self.checks.get(&index).unwrap_or(&index);
        if written == position
            || write.args[0] != array
            || unchecked(write.args[1]) != unchecked(index)
            || !self.served.insert(written)
        {
            return None;
        }
        let results = match write.op {
            Op::Take => write.results.clone(),
            _ => [array, row].iter().map(|&value| self.values.fresh(self.values.ty(value))).collect(),
        };
        let (whole, rest, taken) = (self.current(array), results[0], results[1]);
        insts.push(Inst { op: Op::Take, args: smallvec![whole, index], blocks: Vec::new(), results, ..*read });
        self.renamed.extend([(whole, rest), (row, taken)]);
        match write.op {
            Op::Take => self.uses_from(row, position).is_empty().then_some(taken),
            _ => Some(row),
        }
    }
}
