//! Instruction selection.
//!
//! It goes backward, so that an instruction is left out if all its users have folded it into an operand. Each value's
//! virtual register has its number. Of a bool or a status, only the low bits are defined.

mod conditions;
mod control;
mod ints;
mod operands;
mod reals;

use super::opcodes::Opcode;
use super::vcode::{Arg, BasicBlock, Inst, Kind, Size, VCode, View, class_of};
use super::{Intrinsic, fault};
use crate::error::Outcome;
use cranelift_codegen::ir::{self as clif, Function, InstructionData, StackSlot, Type, Value};
use cranelift_entity::{EntityRef, EntitySet, SecondaryMap};
use gradlift_runtime::math::Level;
use regalloc2::{RegClass, VReg};
use rustc_hash::FxHashMap;

struct Selector<'a> {
    func: &'a Function,
    code: VCode,
    uses: SecondaryMap<Value, u32>,
    /// The values that some instruction wants in a register.
    needed: EntitySet<Value>,
    /// Two instructions have the same if they are in one block, with no write to memory between them.
    epochs: SecondaryMap<clif::Inst, u32>,
    slots: SecondaryMap<StackSlot, i32>,
    pooled: FxHashMap<Vec<u8>, i32>,
    current: clif::Inst,
    /// All that is selected so far, last first, and then what stands for the current instruction, in order.
    selected: Vec<Inst>,
}

pub fn select(func: &Function, level: Level) -> Outcome<VCode> {
    let mut selector = Selector::new(func, level);
    let (mut blocks, sources) = selector.control_flow();
    let mut lengths = vec![0; blocks.len()];
    for (number, block) in blocks.iter_mut().enumerate().rev() {
        let before = selector.selected.len();
        selector.block(sources[number], block)?;
        lengths[number] = selector.selected.len() - before;
    }
    let Selector { mut code, mut selected, .. } = selector;
    for (mut block, length) in blocks.into_iter().zip(lengths) {
        block.insts = code.insts.len()..code.insts.len() + length;
        selected.drain(selected.len() - length..).rev().for_each(|inst| code.push(inst));
        code.blocks.push(block);
    }
    Ok(code)
}

impl<'a> Selector<'a> {
    fn new(func: &'a Function, level: Level) -> Self {
        let dfg = &func.dfg;
        let mut sizes = vec![Size::Int; dfg.num_values()];
        dfg.values().for_each(|value| sizes[value.index()] = Size::of(dfg.value_type(value)));
        let mut this = Selector {
            func,
            code: VCode::new(level, sizes),
            uses: SecondaryMap::with_capacity(dfg.num_values()),
            needed: EntitySet::with_capacity(dfg.num_values()),
            epochs: SecondaryMap::with_capacity(dfg.num_insts()),
            slots: SecondaryMap::new(),
            pooled: FxHashMap::default(),
            current: clif::Inst::new(0),
            selected: Vec::with_capacity(dfg.num_insts()),
        };
        let mut epoch = 0;
        for inst in func.layout.blocks().flat_map(|block| func.layout.block_insts(block)) {
            dfg.inst_values(inst).for_each(|value| this.uses[value] += 1);
            this.epochs[inst] = epoch;
            epoch += u32::from(this.has_effect(inst));
        }
        for (slot, data) in &func.sized_stack_slots {
            let start = this.code.slot_bytes.cast_unsigned().next_multiple_of(1 << data.align_shift);
            (this.slots[slot], this.code.slot_bytes) = (start.cast_signed(), (start + data.size).cast_signed());
        }
        this
    }

    fn block(&mut self, source: control::Source, block: &mut BasicBlock) -> Outcome<()> {
        let own = match source {
            control::Source::Block(own) => own,
            control::Source::Edge(call) => {
                self.jump(call, block);
                return Ok(());
            }
        };
        for inst in self.func.layout.block_insts(own).rev() {
            let results = self.func.dfg.inst_results(inst);
            if self.has_effect(inst) || results.iter().any(|&result| self.needed.contains(result)) {
                self.current = inst;
                let select = |this: &mut Self| this.control(block).or_else(|| this.operation());
                self.in_order(select).ok_or_else(|| fault(self.func.dfg.display_inst(inst)))?;
            }
        }
        if self.func.layout.entry_block() == Some(own) {
            self.in_order(|this| this.enter(own));
        }
        Ok(())
    }

    fn in_order<T>(&mut self, select: impl FnOnce(&mut Self) -> T) -> T {
        let start = self.selected.len();
        let outcome = select(self);
        self.selected[start..].reverse();
        outcome
    }

    /// Gives nothing for an instruction that `emit` is not known to write.
    fn operation(&mut self) -> Option<()> {
        let dfg = &self.func.dfg;
        let subject = dfg.inst_results(self.current).first().or(dfg.inst_args(self.current).first())?;
        if class_of(self.ty(*subject)) == RegClass::Int { self.int(*subject) } else { self.real(*subject) }
    }

    fn has_effect(&self, inst: clif::Inst) -> bool {
        let opcode = self.func.dfg.insts[inst].opcode();
        opcode.is_terminator() || opcode.can_store() || opcode.is_call() && self.intrinsic(inst).is_none()
    }

    fn intrinsic(&self, inst: clif::Inst) -> Option<Intrinsic> {
        let InstructionData::Call { func_ref, .. } = self.func.dfg.insts[inst] else { return None };
        Intrinsic::of(self.func, func_ref)
    }

    fn has_evex(&self) -> bool {
        self.code.level == Level::Avx512
    }

    fn ty(&self, value: Value) -> Type {
        self.func.dfg.value_type(value)
    }

    fn view(&self, value: Value) -> View {
        View::of(self.ty(value))
    }

    fn own_register(&self, value: Value) -> VReg {
        VReg::new(value.index(), class_of(self.ty(value)))
    }

    fn temporary(&mut self, ty: Type) -> VReg {
        self.code.sizes.push(Size::of(ty));
        VReg::new(self.code.sizes.len() - 1, class_of(ty))
    }

    fn push(&mut self, opcode: impl Into<Opcode>, args: &[Arg]) {
        self.selected.push(Inst { kind: Kind::Plain(opcode.into()), args: args.into() });
    }
}
