//! Machine instructions on virtual registers, in the form that the register allocator reads.

use super::opcodes::{Condition, Opcode};
use cranelift_codegen::ir::{FuncRef, Type, types};
use gradlift_runtime::math::Level;
use iced_x86::{OpKind, Register};
use regalloc2::{Block, InstRange, Operand, PReg, PRegSet, RegClass, VReg};
use smallvec::SmallVec;
use std::ops::Range;

/// The part of a register that an instruction names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum View {
    Byte,
    Dword,
    Qword,
    Xmm,
    Ymm,
    Zmm,
}

impl View {
    pub fn of(ty: Type) -> View {
        match ty {
            types::I8 => View::Byte,
            types::I32 => View::Dword,
            types::I64 => View::Qword,
            _ if ty.bytes() <= 16 => View::Xmm,
            _ if ty.bytes() == 32 => View::Ymm,
            _ => View::Zmm,
        }
    }

    pub fn bytes(self) -> usize {
        [1, 4, 8, 16, 32, 64][self as usize]
    }

    pub fn register(self, number: usize) -> Register {
        let first = [Register::AL, Register::EAX, Register::RAX, Register::XMM0, Register::YMM0, Register::ZMM0];
        // The high bytes of the first four registers are listed between their low bytes and the others'.
        first[self as usize] + (number + if self == View::Byte && number >= 4 { 4 } else { 0 }) as u32
    }
}

/// How much of its register a value takes along when it is moved or spilled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Size {
    Int,
    Narrow,
    Wide,
}

impl Size {
    pub fn of(ty: Type) -> Size {
        match View::of(ty) {
            View::Xmm => Size::Narrow,
            View::Ymm | View::Zmm => Size::Wide,
            _ => Size::Int,
        }
    }
}

pub fn class_of(ty: Type) -> RegClass {
    if Size::of(ty) == Size::Int { RegClass::Int } else { RegClass::Float }
}

#[derive(Clone, Copy)]
pub enum Base {
    Reg(VReg),
    /// The function's own stack slots.
    Slots,
    /// The arguments on the stack, of this function and of the next one that it calls.
    Incoming,
    Outgoing,
    /// The constants after the code.
    Pool,
}

#[derive(Clone, Copy)]
pub struct Address {
    pub base: Base,
    /// With its scale.
    pub index: Option<(VReg, u8)>,
    pub offset: i32,
    /// Whether one real stands for all the lanes.
    pub broadcast: bool,
}

impl Address {
    pub fn at(base: Base, offset: i32) -> Address {
        Address { base, index: None, offset, broadcast: false }
    }
}

#[derive(Clone, Copy)]
pub enum Arg {
    Use(VReg, View),
    Def(VReg, View),
    /// A register that holds the second before the instruction, and the first after it.
    Update(VReg, VReg, View),
    /// An operand that the instruction implies, and does not name.
    Implied(Operand),
    /// The register of the argument before it, whatever that holds.
    Same,
    Fixed(Register),
    Memory(Address),
    Immediate(OpKind, i64),
    /// Makes the instruction work on the lanes of `k1` alone.
    Masked,
}

pub struct Call {
    /// Unless it is the first argument.
    pub callee: Option<FuncRef>,
    pub clobbers: PRegSet,
    /// Whether those of the clobbers that are in use are saved around the call, so that the allocator need not know it.
    pub saves: bool,
    /// The registers that such a call then loads, each from this offset among the outgoing arguments.
    pub staged: Vec<(PReg, View, i32)>,
    pub popped: i32,
}

pub enum Kind {
    Plain(Opcode),
    /// Defines the arguments that come in registers.
    Enter,
    Call(Box<Call>),
    /// With the bytes of its arguments on the stack.
    TailCall(FuncRef, i32),
    AddressOf(FuncRef),
    Return,
    Jump,
    /// To the first successor if either condition holds.
    Branch(Condition, Option<Condition>),
}

pub struct Inst {
    pub kind: Kind,
    pub args: SmallVec<[Arg; 4]>,
}

#[derive(Default)]
pub struct BasicBlock {
    pub insts: Range<usize>,
    pub params: Vec<VReg>,
    pub successors: SmallVec<[Block; 2]>,
    pub predecessors: SmallVec<[Block; 2]>,
    /// What a jump passes. A branch passes nothing, and goes to blocks that only it reaches.
    pub passed: Vec<VReg>,
    pub is_cold: bool,
}

pub struct VCode {
    pub level: Level,
    /// Each comes after one of its predecessors.
    pub blocks: Vec<BasicBlock>,
    pub insts: Vec<Inst>,
    pub sizes: Vec<Size>,
    pub pool: Vec<u8>,
    pub slot_bytes: i32,
    pub outgoing_bytes: i32,
    operands: Vec<Operand>,
    /// Where the operands of each instruction start, and those of the last end.
    starts: Vec<u32>,
}

impl VCode {
    pub fn new(level: Level, sizes: Vec<Size>) -> VCode {
        let (blocks, insts, pool, operands) = Default::default();
        VCode { level, blocks, insts, sizes, pool, slot_bytes: 0, outgoing_bytes: 0, operands, starts: vec![0] }
    }

    pub fn view(&self, size: Size) -> View {
        [View::Qword, View::Xmm, if self.level == Level::Avx512 { View::Zmm } else { View::Ymm }][size as usize]
    }

    /// Its operands are in the order of its arguments.
    pub fn push(&mut self, inst: Inst) {
        let first = self.operands.len();
        for &arg in &inst.args {
            match arg {
                Arg::Use(register, _) => self.operands.push(Operand::reg_use(register)),
                Arg::Def(register, _) => self.operands.push(Operand::reg_def(register)),
                Arg::Update(new, old, _) => {
                    let reused = self.operands.len() - first;
                    self.operands.extend([Operand::reg_use(old), Operand::reg_reuse_def(new, reused)]);
                }
                Arg::Implied(operand) => self.operands.push(operand),
                Arg::Memory(Address { base, index, .. }) => {
                    let base = if let Base::Reg(base) = base { Some(base) } else { None };
                    self.operands.extend(base.into_iter().chain(index.map(|index| index.0)).map(Operand::reg_use));
                }
                Arg::Same | Arg::Fixed(_) | Arg::Immediate(..) | Arg::Masked => {}
            }
        }
        self.starts.push(self.operands.len() as u32);
        self.insts.push(inst);
    }
}

impl regalloc2::Function for VCode {
    fn num_insts(&self) -> usize {
        self.insts.len()
    }

    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }

    fn entry_block(&self) -> Block {
        Block::new(0)
    }

    fn block_insns(&self, block: Block) -> InstRange {
        let Range { start, end } = self.blocks[block.index()].insts;
        InstRange::new(regalloc2::Inst::new(start), regalloc2::Inst::new(end))
    }

    fn block_succs(&self, block: Block) -> &[Block] {
        &self.blocks[block.index()].successors
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        &self.blocks[block.index()].predecessors
    }

    fn block_params(&self, block: Block) -> &[VReg] {
        &self.blocks[block.index()].params
    }

    fn is_ret(&self, inst: regalloc2::Inst) -> bool {
        matches!(self.insts[inst.index()].kind, Kind::Return | Kind::TailCall(..))
    }

    fn is_branch(&self, inst: regalloc2::Inst) -> bool {
        matches!(self.insts[inst.index()].kind, Kind::Jump | Kind::Branch(..))
    }

    fn branch_blockparams(&self, block: Block, _: regalloc2::Inst, _: usize) -> &[VReg] {
        &self.blocks[block.index()].passed
    }

    fn inst_operands(&self, inst: regalloc2::Inst) -> &[Operand] {
        &self.operands[self.starts[inst.index()] as usize..self.starts[inst.index() + 1] as usize]
    }

    fn inst_clobbers(&self, inst: regalloc2::Inst) -> PRegSet {
        match &self.insts[inst.index()].kind {
            Kind::Call(call) if !call.saves => call.clobbers,
            _ => PRegSet::empty(),
        }
    }

    fn num_vregs(&self) -> usize {
        self.sizes.len()
    }

    /// A slot is only a name here. It gets room for each [`Size`] that is put in it.
    fn spillslot_size(&self, _: RegClass) -> usize {
        1
    }

    fn is_block_cold(&self, block: Block) -> bool {
        self.blocks[block.index()].is_cold
    }
}
