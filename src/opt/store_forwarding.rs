//! Store-to-load forwarding and dead store elimination, in a run of updates to one array.
//!
//! ```text
//! d[2] += r; d[5] -= r; d[2] += s;   =>   t = d[2] + r + s; u = d[5] - r; d[2] = t; d[5] = u;
//! ```
//!
//! The indices of a run differ by constants, and nothing else sees the versions between its writes. A value is forwarded
//! only to the next update, so the check of its index stays for as long as it does.

use super::edit::rewrite;
use crate::analysis::{Defs, Linear, Use, Uses, transient_versions};
use crate::ir::{Access, Block, Effects, Func, Inst, Op, Value};
use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};

/// Reads and writes of consecutive versions of an array, each as its result and the constant part of its index.
#[derive(Default)]
struct Run {
    accesses: Vec<(Value, i128)>,
    /// The rest of their indices.
    base: Linear,
    written: BTreeSet<i128>,
    overwrites: bool,
    last: Option<Value>,
}

pub fn forward_stores(func: &mut Func, _: &Effects) -> bool {
    let runs = runs_that_overwrite(func);
    if runs.is_empty() {
        return false;
    }
    let places: FxHashMap<_, _> =
        runs.iter().enumerate().flat_map(|(k, run)| run.accesses.iter().map(move |&(it, at)| (it, (k, at)))).collect();
    // For each run, the version that it starts from and the writes that wait for its end.
    let mut waiting: FxHashMap<usize, (Value, BTreeMap<i128, Inst>)> = FxHashMap::default();
    rewrite(func, |editor, mut inst| {
        let Some(&(k, offset)) = inst.results.first().and_then(|result| places.get(result)) else {
            return editor.b.push(inst);
        };
        let (result, (array, writes)) = (inst.result(), waiting.entry(k).or_insert((inst.subject(), BTreeMap::new())));
        match (&inst.op, writes.get(&offset).and_then(|write| write.access().item)) {
            (Op::Index, Some(item)) => editor.replace(result, item),
            (Op::Index, None) => {
                inst.set_subject(*array);
                editor.b.push(inst);
            }
            _ => _ = writes.insert(offset, inst),
        }
        if runs[k].last == Some(result) {
            for mut write in std::mem::take(writes).into_values() {
                write.set_subject(*array);
                write.renew_results(&mut editor.b.values);
                *array = write.result();
                editor.b.push(write);
            }
            editor.replace(result, *array);
        }
    });
    true
}

fn runs_that_overwrite(func: &Func) -> Vec<Run> {
    let transient = transient_versions(func);
    if transient.is_empty() {
        return Vec::new();
    }
    let (defs, uses) = (Defs::new(func), Uses::new(func, |value| !func.values.ty(value).is_heap()));
    let mut finder = Finder { defs: &defs, uses, transient, runs: Vec::new() };
    finder.block(&func.body);
    finder.runs.into_iter().filter(|run| run.overwrites).collect()
}

struct Finder<'a> {
    defs: &'a Defs<'a>,
    uses: Uses<'a>,
    transient: EntitySet<Value>,
    runs: Vec<Run>,
}

impl Finder<'_> {
    fn block(&mut self, block: &Block) {
        // The run that each version ends so far.
        let mut open: FxHashMap<Value, usize> = FxHashMap::default();
        for inst in &block.insts {
            inst.blocks.iter().for_each(|inner| self.block(inner));
            let Some(Access { array, index, item }) = inst.as_access() else { continue };
            let may_start = inst.op == Op::Set && self.transient.contains(inst.result());
            if !may_start && !open.contains_key(&array) {
                continue;
            }
            let mut base = Linear::of(self.defs, self.defs.unchecked(index));
            let offset = std::mem::take(&mut base.constant);
            let goes_on = |&k: &usize| {
                let is_forwarded = item.is_none() && self.runs[k].written.contains(&offset);
                self.runs[k].base == base && (!is_forwarded || self.is_updated(inst.result(), array))
            };
            match open.remove(&array).filter(goes_on) {
                Some(k) if item.is_none() => {
                    self.runs[k].accesses.push((inst.result(), offset));
                    open.insert(array, k);
                }
                None if item.is_none() => {}
                known => {
                    let k = known.unwrap_or(self.runs.len());
                    self.runs.extend(known.is_none().then(|| Run { base, ..Run::default() }));
                    self.runs[k].add_write(inst.result(), offset);
                    open.extend(self.transient.contains(inst.result()).then_some((inst.result(), k)));
                }
            }
        }
    }

    /// Whether an element goes through one operation, and only back to this version of its array.
    fn is_updated(&self, element: Value, array: Value) -> bool {
        let &[Use::Arg(step, _)] = self.uses.of(element) else { return false };
        let stores = |used: &Use| matches!(used, Use::Arg(write, _) if write.op == Op::Set && write.subject() == array);
        step.blocks.is_empty() && step.results.iter().flat_map(|&result| self.uses.of(result)).all(stores)
    }
}

impl Run {
    fn add_write(&mut self, version: Value, offset: i128) {
        self.accesses.push((version, offset));
        self.overwrites |= !self.written.insert(offset);
        self.last = Some(version);
    }
}
