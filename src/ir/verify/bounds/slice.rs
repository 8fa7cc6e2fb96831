//! The backward slice of the accesses that are to be proved: the values that a proof can rest on.

use super::arrays::is_followed;
use crate::ir::{Block, Certificate, Func, Inst, List, Op, Ty, Value, Values};
use cranelift_entity::EntitySet;

pub struct Slice<'a> {
    values: &'a Values,
    needed: EntitySet<Value>,
}

impl<'a> Slice<'a> {
    pub fn new(func: &'a Func) -> Slice<'a> {
        let mut slice = Slice { values: &func.values, needed: EntitySet::with_capacity(func.values.count()) };
        slice.block(&func.body);
        slice
    }

    pub fn has(&self, value: Value) -> bool {
        self.needed.contains(value)
    }

    /// Whether an instruction shows something, gives a value of the slice, or has an access inside it.
    pub fn concerns(&self, inst: &Inst) -> bool {
        inst.op.is_check()
            || asserts(inst)
            || inst.results.iter().any(|&result| self.has(result))
            || inst.blocks.iter().any(|block| block.any(&mut |inner| self.is_to_prove(inner)))
    }

    pub fn is_to_prove(&self, inst: &Inst) -> bool {
        inst.certificate == Certificate::Checks && !inst.extents(self.values).is_empty()
    }

    fn block(&mut self, block: &Block) {
        for inst in block.insts.iter().rev() {
            for extent in inst.extents(self.values).into_iter().filter(|_| inst.certificate == Certificate::Checks) {
                self.needed.extend([extent.array, extent.start, extent.count].into_iter().flatten());
            }
            if self.concerns(inst) {
                self.inst(inst);
            }
        }
    }

    fn inst(&mut self, inst: &Inst) {
        match inst.op {
            Op::If => {
                for (result, sides) in inst.joins().filter(|&(result, _)| !is_real(self.values.ty(result))) {
                    self.needed.extend(sides.into_iter().filter(|_| self.has(result)).collect::<Vec<_>>());
                }
                self.needed.insert(inst.condition());
                inst.blocks.iter().for_each(|block| self.block(block));
            }
            Op::For(_) | Op::While => {
                self.needed.insert(if inst.op == Op::While { inst.condition() } else { inst.count() });
                for (element, array) in inst.builds() {
                    self.needed.extend((self.has(array) && is_followed(self.values.ty(element))).then_some(element));
                }
                self.carries(inst);
                self.block(inst.body());
                while self.carries(inst) {
                    self.block(inst.body());
                }
            }
            _ => self.needed.extend(inputs(inst, self.values).into_iter().flatten()),
        }
    }

    /// Tells whether that has added to the slice inside the loop.
    fn carries(&mut self, the_loop: &Inst) -> bool {
        let mut has_grown = false;
        for carry in the_loop.carries().filter(|carry| !is_real(self.values.ty(carry.param))) {
            if self.has(carry.param) || self.has(carry.last) {
                self.needed.extend([carry.initial, carry.param]);
                has_grown |= self.needed.insert(carry.next);
            }
        }
        has_grown
    }
}

/// Whether this is an assertion, or a branch that may reach one outside any loop.
pub fn asserts(inst: &Inst) -> bool {
    matches!(inst.op, Op::Assert(_)) || inst.op == Op::If && inst.blocks.iter().flat_map(|it| &it.insts).any(asserts)
}

/// The arguments that an operation's results are derived from, if they are. Reals are only told apart by where they
/// are read, so that a hoisted copy of a comparison has the meaning of the original.
pub fn inputs(inst: &Inst, values: &Values) -> Option<List> {
    match inst.op {
        Op::Compare(_) | Op::Select | Op::Index | Op::Field(_) => Some(inst.args.clone()),
        _ if inst.op.callees().next().is_some() || inst.results.iter().any(|&it| is_real(values.ty(it))) => None,
        _ => Some(inst.args.iter().copied().filter(|&arg| !is_real(values.ty(arg))).collect()),
    }
}

pub fn is_real(ty: Ty) -> bool {
    matches!(ty, Ty::REAL | Ty::REAL_LANES)
}
