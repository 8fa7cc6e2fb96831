//! What can be folded into an operand: constants, loads, and the arithmetic of an address.

use super::Selector;
use crate::codegen::x86::vcode::{Address, Arg, Base, Size, View};
use cranelift_codegen::ir::{InstructionData, Opcode, Type, Value, types};
use iced_x86::OpKind;
use regalloc2::VReg;

pub fn byte(value: i64) -> Arg {
    Arg::Immediate(OpKind::Immediate8, value)
}

impl Selector<'_> {
    pub(super) fn definition(&self, value: Value) -> Option<InstructionData> {
        self.func.dfg.value_def(value).inst().map(|inst| self.func.dfg.insts[inst])
    }

    /// The definition, if it is in the current block. To repeat another would keep its operands alive, perhaps in a loop.
    pub(super) fn local(&self, value: Value) -> Option<InstructionData> {
        let (inst, layout) = (self.func.dfg.value_def(value).inst()?, &self.func.layout);
        (layout.inst_block(inst) == layout.inst_block(self.current)).then(|| self.func.dfg.insts[inst])
    }

    /// The value whose register this one is only another view of.
    pub(super) fn original(&self, value: Value) -> Value {
        match self.definition(value) {
            Some(
                InstructionData::LoadNoOffset { opcode: Opcode::Bitcast, arg, .. }
                | InstructionData::BinaryImm8 { opcode: Opcode::Extractlane, arg, imm: 0 },
            ) if Size::of(self.ty(arg)) == Size::of(self.ty(value)) => self.original(arg),
            _ => value,
        }
    }

    pub(super) fn register(&mut self, value: Value) -> VReg {
        let original = self.original(value);
        self.needed.insert(original);
        self.own_register(original)
    }

    pub(super) fn used(&mut self, value: Value, view: View) -> Arg {
        Arg::Use(self.register(value), view)
    }

    pub(super) fn defined(&self, value: Value, view: View) -> Arg {
        Arg::Def(self.own_register(value), view)
    }

    pub(super) fn updated(&mut self, new: Value, old: Value, view: View) -> Arg {
        Arg::Update(self.own_register(new), self.register(old), view)
    }

    pub(super) fn int_constant(&self, value: Value) -> Option<i64> {
        let InstructionData::UnaryImm { opcode: Opcode::Iconst, imm } = self.definition(value)? else { return None };
        Some(imm.bits())
    }

    pub(super) fn immediate(&self, value: Value) -> Option<i32> {
        self.int_constant(value)?.try_into().ok()
    }

    /// The bits of a constant real, or of each lane of a constant vector if they are the same.
    pub(super) fn real_constant(&self, value: Value) -> Option<[u8; 8]> {
        match self.definition(self.original(value))? {
            InstructionData::UnaryIeee64 { imm, .. } => Some(imm.bits().to_le_bytes()),
            InstructionData::UnaryConst { constant_handle, .. } => {
                let (lanes, _) = self.func.dfg.constants.get(constant_handle).as_slice().as_chunks::<8>();
                lanes.iter().all(|lane| *lane == lanes[0]).then_some(lanes[0])
            }
            _ => None,
        }
    }

    pub(super) fn pool(&mut self, bytes: &[u8]) -> Address {
        let offset = self.pooled.get(bytes).copied().unwrap_or_else(|| {
            let offset = self.code.pool.len().next_multiple_of(bytes.len());
            self.code.pool.resize(offset, 0);
            self.code.pool.extend(bytes);
            self.pooled.insert(bytes.to_vec(), offset as i32);
            offset as i32
        });
        Address::at(Base::Pool, offset)
    }

    /// A constant operand of this type, with these bits in each lane.
    pub(super) fn repeated(&mut self, bits: [u8; 8], ty: Type) -> Address {
        let broadcast = self.has_evex() && ty.is_vector();
        Address { broadcast, ..self.pool(&bits.repeat(if broadcast { 1 } else { ty.lane_count() as usize })) }
    }

    pub(super) fn address(&mut self, value: Value, offset: i32) -> Address {
        let sum = match (self.definition(value), self.local(value)) {
            (Some(InstructionData::StackAddr { stack_slot, offset: within, .. }), _) => {
                return Address::at(Base::Slots, self.slots[stack_slot] + i32::from(within) + offset);
            }
            (_, Some(InstructionData::Binary { opcode: Opcode::Iadd, args })) => args,
            _ => return Address::at(Base::Reg(self.register(value)), offset),
        };
        self.sum(sum, offset)
    }

    /// The address that is the sum of two ints and an offset.
    pub(super) fn sum(&mut self, [a, b]: [Value; 2], offset: i32) -> Address {
        for (rest, constant) in [(a, b), (b, a)] {
            if let Some(offset) = self.immediate(constant).and_then(|more| offset.checked_add(more)) {
                return self.address(rest, offset);
            }
        }
        let scaled = |value| match self.local(value)? {
            InstructionData::Binary { opcode: Opcode::Ishl, args: [index, by] } => {
                self.immediate(by).filter(|by| (0..=3).contains(by)).map(|by| (index, 1 << by))
            }
            _ => None,
        };
        let (base, (index, scale)) = (scaled(b).map(|b| (a, b))).or(scaled(a).map(|a| (b, a))).unwrap_or((a, (b, 1)));
        Address { index: Some((self.register(index), scale)), ..Address::at(Base::Reg(self.register(base)), offset) }
    }

    /// Whether the current instruction may read a value where it lies in memory, and is alone in needing it.
    pub(super) fn is_loaded(&self, value: Value) -> bool {
        let dfg = &self.func.dfg;
        let is_near = |load| self.epochs[load] == self.epochs[self.current];
        self.uses[value] == 1
            && dfg.value_def(value).inst().is_some_and(|inst| dfg.insts[inst].opcode() == Opcode::Load && is_near(inst))
    }

    /// The real that a vector is the splat of, if that can be read from memory by the current instruction.
    fn loaded_splat(&self, value: Value) -> Option<Value> {
        let InstructionData::Unary { opcode: Opcode::Splat, arg } = self.definition(value)? else { return None };
        (self.has_evex() && self.uses[value] == 1 && self.is_loaded(arg)).then_some(arg)
    }

    /// Whether [`Self::operand`] has it in memory.
    pub(super) fn folds(&self, value: Value, ty: Type) -> bool {
        let is_constant = matches!(
            self.local(self.original(value)),
            Some(InstructionData::UnaryIeee64 { .. } | InstructionData::UnaryConst { .. })
        );
        is_constant
            || self.ty(value).bytes() == ty.bytes() && self.is_loaded(value)
            || self.loaded_splat(value).is_some()
    }

    /// A register or memory, for an instruction that reads this type.
    pub(super) fn operand(&mut self, value: Value, ty: Type) -> Arg {
        if !self.folds(value, ty) {
            return self.used(value, View::of(ty));
        }
        Arg::Memory(match (self.real_constant(value), self.definition(self.original(value))) {
            (Some(bits), _) => self.repeated(bits, ty),
            (_, Some(InstructionData::UnaryConst { constant_handle, .. })) => {
                self.pool(self.func.dfg.constants.get(constant_handle).as_slice())
            }
            (_, Some(InstructionData::Load { arg, offset, .. })) => self.address(arg, offset.into()),
            _ => {
                let real = self.loaded_splat(value).map(|real| self.operand(real, types::F64));
                let Some(Arg::Memory(address)) = real else { unreachable!("nothing else folds") };
                Address { broadcast: true, ..address }
            }
        })
    }

    /// Operands of a commutative instruction, with one that can be in memory last.
    pub(super) fn commuted(&self, [a, b]: [Value; 2], ty: Type) -> [Value; 2] {
        let is_free = |value| self.immediate(value).is_some() || self.folds(value, ty);
        if is_free(a) && !is_free(b) { [b, a] } else { [a, b] }
    }
}
