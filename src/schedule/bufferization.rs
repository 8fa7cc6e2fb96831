//! Bufferization: gives loops their memory before they start.
//!
//! An array that a loop builds is allocated first and then stored into. One that it updates without sharing is owned
//! first, so the loop neither carries it nor tests its count.
//!
//! ```text
//! b = for n |i| { yield f(i) }                =>   b = alloc n; for n |i| { store b, i, f(i) }
//! b = for n, a |i, c| { yield set c, i, x }   =>   b = own a; for n |i| { store b, i, x }
//! ```

use crate::analysis::Versions;
use crate::ir::{Block, Builder, Inst, Op, Renaming, Ty, Value};
use rustc_hash::FxHashSet;

pub fn assign(b: &mut Builder, body: &mut Block) {
    Destinations { b, owners: Renaming::default(), changing: FxHashSet::default() }.block(body);
}

struct Destinations<'a> {
    b: &'a mut Builder,
    /// The owned array that each version lives in.
    owners: Renaming,
    /// The owned arrays of the loops around this point.
    changing: FxHashSet<Value>,
}

impl Destinations<'_> {
    fn owner(&self, value: Value) -> Value {
        self.owners.get(&value).copied().unwrap_or(value)
    }

    fn block(&mut self, block: &mut Block) {
        for inst in self.b.rewrite(block) {
            self.b.span = inst.span;
            self.inst(inst);
        }
        block.results.iter_mut().for_each(|result| *result = self.owner(*result));
        *block = self.b.close(&block.results);
    }

    fn inst(&mut self, mut inst: Inst) {
        let owned = self.own_carries(&inst);
        inst.args.iter_mut().for_each(|arg| *arg = self.owner(*arg));
        let in_place = inst.args.first().is_some_and(|array| self.changing.contains(array));
        match inst.op {
            Op::Index if in_place => inst.op = Op::Load,
            Op::Set if in_place => (inst.op, _) = (Op::Store, inst.results.pop()),
            _ => {}
        }
        inst.blocks.iter_mut().for_each(|block| self.block(block));
        for k in (0..inst.results.len()).rev() {
            if self.owners.contains_key(&inst.results[k]) {
                inst.remove_output(k);
            }
        }
        owned.iter().for_each(|array| _ = self.changing.remove(array));
        inst.store_builds(self.b);
        self.b.push(inst);
    }

    fn own_carries(&mut self, inst: &Inst) -> Vec<Value> {
        let mut owned = Vec::new();
        for carry in inst.carries() {
            let versions = (!self.owners.contains_key(&carry.param)).then(|| Versions::of(&self.b.values, inst, carry));
            if let Some(versions) = versions.flatten().filter(|versions| !versions.grows) {
                let types = [self.b.ty(carry.param), Ty::BOOL];
                let array = self.b.inst(Op::Own, &[self.owner(carry.initial)], Vec::new(), &types)[0];
                self.owners.extend(versions.values.into_iter().map(|version| (version, array)));
                self.changing.insert(array);
                owned.push(array);
            }
        }
        owned
    }
}
