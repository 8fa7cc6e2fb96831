//! The instructions that give an int or a bool.

use super::Selector;
use super::operands::byte;
use crate::codegen::x86::abi::{RAX, RDX};
use crate::codegen::x86::opcodes::{Condition, HIGH_LANES, TO_BITS, TO_INT};
use crate::codegen::x86::vcode::View::{Byte, Dword, Qword, Xmm};
use crate::codegen::x86::vcode::{Arg, Inst, Kind};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I64};
use cranelift_codegen::ir::{InstructionData, Opcode, Value};
use iced_x86::{Code, OpKind, Register};
use regalloc2::{Operand, VReg};
use smallvec::smallvec;

impl Selector<'_> {
    pub(super) fn int(&mut self, result: Value) -> Option<()> {
        let (data, own) = (self.func.dfg.insts[self.current], self.own_register(result));
        let defined = Arg::Def(own, Qword);
        if let Some(test) = self.compare(data) {
            self.set(own, test);
            return Some(());
        }
        match data {
            InstructionData::UnaryImm { imm, .. } => self.constant(own, imm.bits()),
            InstructionData::Load { opcode: Opcode::Load, arg, offset, .. } => {
                let address = self.address(arg, offset.into());
                self.load(result, address);
            }
            InstructionData::StackAddr { .. } => {
                let address = self.address(result, 0);
                self.push(Code::Lea_r64_m, &[defined, Arg::Memory(address)]);
            }
            InstructionData::FuncAddr { func_ref, .. } => {
                self.selected.push(Inst { kind: Kind::AddressOf(func_ref), args: smallvec![defined] })
            }
            InstructionData::NullAry { opcode: Opcode::GetStackPointer } => {
                self.push(Code::Mov_r64_rm64, &[defined, Arg::Fixed(Register::RSP)])
            }
            InstructionData::LoadNoOffset { opcode: Opcode::Bitcast, arg, .. } => {
                let real = self.used(arg, Xmm);
                self.push(TO_BITS, &[defined, real]);
            }
            InstructionData::Unary { opcode, arg } => self.unary(opcode, result, arg)?,
            InstructionData::Binary { opcode, args } => self.binary(opcode, result, args)?,
            InstructionData::Ternary { opcode: Opcode::Select, args: [condition, yes, no] } => {
                let condition = self.condition(condition);
                self.choose(result, condition, [yes, no]);
            }
            InstructionData::BinaryImm8 { opcode: Opcode::Extractlane, arg, imm } => {
                let mut vector = self.register(arg);
                if imm == 1 {
                    let high = self.temporary(F64);
                    self.push(HIGH_LANES, &[Arg::Def(high, Xmm), Arg::Use(vector, Xmm), Arg::Use(vector, Xmm)]);
                    vector = high;
                }
                self.push(TO_BITS, &[defined, Arg::Use(vector, Xmm)]);
            }
            _ => return None,
        }
        Some(())
    }

    /// Leaves the flags as they are.
    fn constant(&mut self, register: VReg, value: i64) {
        let (code, view, kind) = match (u32::try_from(value), i32::try_from(value)) {
            (Ok(_), _) => (Code::Mov_r32_imm32, Dword, OpKind::Immediate32),
            (_, Ok(_)) => (Code::Mov_rm64_imm32, Qword, OpKind::Immediate32to64),
            _ => (Code::Mov_r64_imm64, Qword, OpKind::Immediate64),
        };
        self.push(code, &[Arg::Def(register, view), Arg::Immediate(kind, value)]);
    }

    fn choose(&mut self, result: Value, condition: Condition, [yes, no]: [Value; 2]) {
        let args = [self.updated(result, no, Qword), self.used(yes, Qword)];
        self.push(condition.choose(), &args);
    }

    fn unary(&mut self, opcode: Opcode, result: Value, arg: Value) -> Option<()> {
        let own = self.own_register(result);
        let (code, args): (_, &[Arg]) = match (opcode, self.view(arg)) {
            (Opcode::Bnot, Qword) => (Code::Not_rm64.into(), &[self.updated(result, arg, Qword)]),
            (Opcode::Uextend, Byte) => (Code::Movzx_r32_rm8.into(), &[Arg::Def(own, Dword), self.used(arg, Byte)]),
            (Opcode::Uextend, Dword) => (Code::Mov_r32_rm32.into(), &[Arg::Def(own, Dword), self.used(arg, Dword)]),
            (Opcode::Bmask, Byte) => {
                let bit = self.temporary(I64);
                let args = [Arg::Def(bit, Dword), self.used(arg, Byte)];
                self.push(Code::Movzx_r32_rm8, &args);
                (Code::Neg_rm64.into(), &[Arg::Update(own, bit, Qword)])
            }
            // `emit` has checked the range.
            (Opcode::FcvtToSintSat, _) => (TO_INT, &[Arg::Def(own, Qword), self.used(arg, Xmm)]),
            _ => return None,
        };
        self.push(code, args);
        Some(())
    }

    fn binary(&mut self, opcode: Opcode, result: Value, args @ [a, b]: [Value; 2]) -> Option<()> {
        let defined = self.defined(result, Qword);
        match opcode {
            Opcode::Iadd if !self.is_loaded(a) && !self.is_loaded(b) => {
                let sum = self.sum(args, 0);
                self.push(Code::Lea_r64_m, &[defined, Arg::Memory(sum)]);
            }
            // A copy that the allocator must not undo.
            Opcode::Bor if a == b => {
                let copied = self.used(a, Qword);
                self.push(Code::Mov_r64_rm64, &[defined, copied]);
            }
            Opcode::Iadd | Opcode::SaddOverflow => self.update(result, args, Code::Add_r64_rm64, Code::Add_rm64_imm32),
            Opcode::Isub | Opcode::SsubOverflow => self.update(result, args, Code::Sub_r64_rm64, Code::Sub_rm64_imm32),
            Opcode::Band => self.update(result, args, Code::And_r64_rm64, Code::And_rm64_imm32),
            Opcode::Bor => self.update(result, args, Code::Or_r64_rm64, Code::Or_rm64_imm32),
            Opcode::Bxor => self.update(result, args, Code::Xor_r64_rm64, Code::Xor_rm64_imm32),
            Opcode::Imul | Opcode::SmulOverflow => {
                let [a, b] = self.commuted(args, I64);
                if let Some(factor) = self.immediate(b) {
                    let args = [defined, self.operand(a, I64), Arg::Immediate(OpKind::Immediate32to64, factor.into())];
                    self.push(Code::Imul_r64_rm64_imm32, &args);
                } else {
                    let args = [self.updated(result, a, Qword), self.operand(b, I64)];
                    self.push(Code::Imul_r64_rm64, &args);
                }
            }
            Opcode::Ishl | Opcode::Ushr | Opcode::Sshr if self.ty(a) == I64 => {
                let code = match opcode {
                    Opcode::Ishl => Code::Shl_rm64_imm8,
                    Opcode::Ushr => Code::Shr_rm64_imm8,
                    _ => Code::Sar_rm64_imm8,
                };
                let args = [self.updated(result, a, Qword), byte(self.int_constant(b)? & 63)];
                self.push(code, &args);
            }
            Opcode::Smin | Opcode::Smax => {
                let relation = if opcode == Opcode::Smin { IntCC::SignedLessThan } else { IntCC::SignedGreaterThan };
                let condition = self.compare_ints(relation, args);
                self.choose(result, condition, args);
            }
            Opcode::Umulhi | Opcode::Udiv | Opcode::Sdiv | Opcode::Srem => self.double_length(opcode, result, args),
            _ => return None,
        }
        if let &[_, overflowed] = self.func.dfg.inst_results(self.current) {
            self.set(self.own_register(overflowed), Condition::Overflow.into());
        }
        Some(())
    }

    fn update(&mut self, result: Value, args: [Value; 2], general: Code, with_constant: Code) {
        let [a, b] = if general == Code::Sub_r64_rm64 { args } else { self.commuted(args, I64) };
        let (code, second) = match self.immediate(b) {
            Some(constant) => (with_constant, Arg::Immediate(OpKind::Immediate32to64, constant.into())),
            None => (general, self.operand(b, I64)),
        };
        let updated = self.updated(result, a, Qword);
        self.push(code, &[updated, second]);
    }

    /// The instructions that work on `rdx` and `rax` together. `emit` has made sure that no division traps.
    fn double_length(&mut self, opcode: Opcode, result: Value, [a, b]: [Value; 2]) {
        let (own, other, low) = (self.own_register(result), self.temporary(I64), self.register(a));
        let results = if matches!(opcode, Opcode::Umulhi | Opcode::Srem) { [other, own] } else { [own, other] };
        let mut args = vec![self.used(b, Qword), Arg::Implied(Operand::reg_fixed_use(low, RAX))];
        if opcode != Opcode::Umulhi {
            let high = self.temporary(I64);
            match opcode {
                Opcode::Udiv => self.constant(high, 0),
                _ => self.push(Code::Sar_rm64_imm8, &[Arg::Update(high, low, Qword), byte(63)]),
            }
            args.push(Arg::Implied(Operand::reg_fixed_use(high, RDX)));
        }
        args.extend(
            results.into_iter().zip([RAX, RDX]).map(|(half, at)| Arg::Implied(Operand::reg_fixed_def(half, at))),
        );
        let code = match opcode {
            Opcode::Umulhi => Code::Mul_rm64,
            Opcode::Udiv => Code::Div_rm64,
            _ => Code::Idiv_rm64,
        };
        self.push(code, &args);
    }
}
