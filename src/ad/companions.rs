//! What tangents and shadows share: each goes wherever its value goes, by a copy of the same operation.

use crate::error::Outcome;
use crate::ir::{Block, Builder, Certificate, Inst, List, Op, Ty, Value};

pub trait Companions {
    fn builder(&mut self) -> &mut Builder;

    fn known(&self, value: Value) -> Option<Value>;

    fn bind(&mut self, value: Value, companion: Value);

    /// Whether a value must have a companion.
    fn needs(&self, value: Value) -> bool;

    /// The type of the companion of a value of this type, if there can be one.
    fn companion_type(&mut self, ty: Ty) -> Option<Ty>;

    /// A companion that owes nothing to any other.
    fn fresh(&mut self, value: Value) -> Value;

    /// Writes an instruction, and the companions that follow from its arguments'.
    fn inst(&mut self, inst: Inst) -> Outcome<()>;

    fn companion(&mut self, value: Value) -> Value {
        if let Some(companion) = self.known(value) {
            return companion;
        }
        let ty = self.builder().ty(value);
        let ty = self.companion_type(ty).expect("the value can have a companion");
        self.builder().blank(ty)
    }

    fn lacks(&self, value: Value) -> bool {
        self.needs(value) && self.known(value).is_none()
    }

    /// A new value to stand for the companion of `value`.
    fn declare(&mut self, value: Value) -> Value {
        let ty = self.builder().ty(value);
        let ty = self.companion_type(ty).expect("the value can have a companion");
        let companion = self.builder().values.fresh(ty);
        self.bind(value, companion);
        companion
    }

    fn supply(&mut self, values: &[Value]) {
        for &value in values {
            if self.lacks(value) && self.builder().ty(value).is_heap() {
                let companion = self.fresh(value);
                self.bind(value, companion);
            }
        }
    }

    fn mirror(&mut self, inst: Inst) -> Outcome<()> {
        let results = inst.results.clone();
        self.builder().span = inst.span;
        self.inst(inst)?;
        self.supply(&results);
        Ok(())
    }

    fn mirror_block(&mut self, block: &mut Block) -> Outcome<()> {
        for inst in self.builder().rewrite(block) {
            self.mirror(inst)?;
        }
        *block = self.builder().close(&block.results);
        Ok(())
    }

    /// Writes a branch or a loop that passes companions along with its values.
    fn mirror_region(&mut self, mut inst: Inst) -> Outcome<()> {
        let carries: Vec<_> = inst.carries().filter(|carry| self.lacks(carry.param)).collect();
        carries.iter().for_each(|carry| _ = self.declare(carry.param));
        inst.blocks.iter_mut().try_for_each(|block| self.mirror_block(block))?;
        self.builder().span = inst.span;
        for carry in carries {
            let [initial, param, next] = [carry.initial, carry.param, carry.next].map(|value| self.companion(value));
            let last = inst.add_carry(&mut self.builder().values, initial, param, next);
            self.bind(carry.last, last);
        }
        let sums: Vec<_> = inst.sums().collect();
        for (position, (item, whole)) in sums.iter().copied().chain(inst.builds().collect::<Vec<_>>()).enumerate() {
            let ty = self.builder().ty(item);
            if self.lacks(whole) && self.companion_type(ty).is_some() {
                let item = self.companion(item);
                let add = if position < sums.len() { Inst::add_sum } else { Inst::add_build };
                let companion = add(&mut inst, &mut self.builder().values, item);
                self.bind(whole, companion);
            }
        }
        for k in (0..inst.results.len()).filter(|_| inst.op == Op::If).collect::<Vec<_>>() {
            if self.lacks(inst.results[k]) {
                let [if_true, if_false] = [0, 1].map(|side| self.companion(inst.blocks[side].results[k]));
                let companion = inst.add_branch_result(&mut self.builder().values, if_true, if_false);
                self.bind(inst.results[k], companion);
            }
        }
        self.builder().push(inst);
        Ok(())
    }

    /// Writes an operation that only moves values around, and the same operation on their companions.
    fn mirror_move(&mut self, inst: Inst) {
        if inst.op == Op::Index && !self.needs(inst.subject()) {
            return self.builder().push(inst);
        }
        let arg = |&arg: &Value| if self.builder().ty(arg) == Ty::INT { arg } else { self.companion(arg) };
        let args: List = inst.args.iter().map(arg).collect();
        let results = inst.results.iter().map(|&result| self.declare(result)).collect();
        let mirrored = Inst { args, results, certificate: Certificate::Trusted, ..inst.clone() };
        self.builder().push(inst);
        self.builder().push(mirrored);
    }
}
