//! The instructions that give a real or a vector.

use super::Selector;
use super::conditions::MASK;
use super::operands::byte;
use crate::codegen::x86::Intrinsic;
use crate::codegen::x86::opcodes::{self, *};
use crate::codegen::x86::vcode::View::{Qword, Xmm, Ymm, Zmm};
use crate::codegen::x86::vcode::{Arg, View};
use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::types::{F64, F64X2};
use cranelift_codegen::ir::{InstructionData, Opcode, Type, Value};
use regalloc2::VReg;

/// The truth table of a choice by the first of three operands.
const BITSELECT: i64 = 0xca;

impl Selector<'_> {
    pub(super) fn real(&mut self, result: Value) -> Option<()> {
        let (ty, view) = (self.ty(result), self.view(result));
        let defined = self.defined(result, view);
        if let Some(intrinsic) = self.intrinsic(self.current) {
            return self.expand(intrinsic, result, self.func.dfg.inst_args(self.current));
        }
        match self.func.dfg.insts[self.current] {
            InstructionData::UnaryIeee64 { .. } | InstructionData::UnaryConst { .. } => {
                match self.real_constant(result) {
                    Some([0, 0, 0, 0, 0, 0, 0, 0]) => self.clear(self.own_register(result)),
                    Some(bits) => {
                        let real = Arg::Memory(self.pool(&bits));
                        self.splat(result, real);
                    }
                    None => {
                        let constant = self.operand(result, ty);
                        self.push(LOAD.packed.at(view), &[defined, constant]);
                    }
                }
            }
            InstructionData::Load { opcode: Opcode::Load, arg, offset, .. } => {
                let address = self.address(arg, offset.into());
                self.load(result, address);
            }
            InstructionData::LoadNoOffset { opcode: Opcode::Bitcast, arg, .. } => {
                let bits = self.used(arg, Qword);
                self.push(FROM_BITS, &[defined, bits]);
            }
            InstructionData::Unary { opcode, arg } => self.unary_real(opcode, result, arg)?,
            InstructionData::Binary { opcode, args } => self.binary_real(opcode, result, args)?,
            InstructionData::Ternary { opcode: Opcode::Fma, args } => self.multiply_add(result, args),
            InstructionData::Ternary { opcode: Opcode::Bitselect, args } => self.blend(result, args),
            InstructionData::FloatCompare { cond, args, .. } if self.has_evex() => {
                self.compare_to_mask(cond, args, &[]);
                self.push(FROM_MASK.at(view), &[defined, MASK]);
            }
            InstructionData::FloatCompare { cond, args, .. } => {
                let [a, b, predicate] = self.compared(cond, args);
                self.push(COMPARE.at(view), &[defined, a, b, predicate]);
            }
            InstructionData::BinaryImm8 { opcode: Opcode::Extractlane, arg, imm: 1 } => {
                let pair = self.used(arg, Xmm);
                self.push(HIGH_LANES, &[defined, pair, pair]);
            }
            InstructionData::TernaryImm8 { opcode: Opcode::Insertlane, args: [pair, high], imm: 1 } => {
                let low = match self.definition(pair) {
                    Some(InstructionData::Unary { opcode: Opcode::Splat, arg }) => arg,
                    _ => pair,
                };
                let opcode = if self.folds(high, F64) { LOAD_HIGH_LANE } else { LOW_LANES };
                let args = [defined, self.used(low, Xmm), self.operand(high, F64)];
                self.push(opcode, &args);
            }
            _ => return None,
        }
        Some(())
    }

    /// The form of an operation for the type of a value.
    pub(super) fn form(&self, operation: Arithmetic, value: Value) -> opcodes::Opcode {
        if self.ty(value) == F64 { operation.scalar } else { operation.packed.at(self.view(value)) }
    }

    /// The type in which the bits of a value are worked on, since no instruction does that for one real.
    fn packed(&self, value: Value) -> Type {
        if self.ty(value) == F64 { F64X2 } else { self.ty(value) }
    }

    fn clear(&mut self, register: VReg) {
        self.push(XOR, &[Arg::Def(register, Xmm), Arg::Same, Arg::Same]);
    }

    fn splat(&mut self, result: Value, real: Arg) {
        let opcode = match (self.view(result), real) {
            (Zmm, _) => SPLAT_ZMM,
            (Ymm, Arg::Memory(_)) => LOAD_SPLAT_YMM,
            (Ymm, _) => SPLAT_YMM,
            _ => SPLAT_XMM,
        };
        self.push(opcode, &[self.defined(result, self.view(result)), real]);
    }

    fn unary_real(&mut self, opcode: Opcode, result: Value, arg: Value) -> Option<()> {
        let view = self.view(result);
        let (operation, mode) = match opcode {
            Opcode::Splat => {
                let real = self.operand(arg, F64);
                self.splat(result, real);
                return Some(());
            }
            Opcode::Bnot => {
                let ones = Arg::Memory(self.repeated([u8::MAX; 8], self.packed(result)));
                let args = [self.defined(result, view), self.used(arg, view), ones];
                self.push(XOR.at(view), &args);
                return Some(());
            }
            // The rest of the register comes from one that waits for nothing.
            Opcode::FcvtFromSint => {
                let zero = self.temporary(F64);
                self.clear(zero);
                let args = [self.defined(result, Xmm), Arg::Use(zero, Xmm), self.used(arg, Qword)];
                self.push(FROM_INT, &args);
                return Some(());
            }
            Opcode::Sqrt => (SQRT, None),
            Opcode::Floor => (ROUND, Some(byte(9))),
            Opcode::Ceil => (ROUND, Some(byte(10))),
            _ => return None,
        };
        let mut args = vec![self.defined(result, view), self.used(arg, view)];
        args.extend((self.ty(result) == F64).then_some(args[1]).into_iter().chain(mode));
        self.push(self.form(operation, result), &args);
        Some(())
    }

    fn binary_real(&mut self, opcode: Opcode, result: Value, args @ [a, b]: [Value; 2]) -> Option<()> {
        let (ty, packed, view) = (self.ty(result), self.packed(result), self.view(result));
        let inverted = |value| match self.definition(value)? {
            InstructionData::Unary { opcode: Opcode::Bnot, arg } => Some(arg),
            _ => None,
        };
        let (code, [a, b], ty) = match opcode {
            Opcode::Fadd => (self.form(ADD, result), self.commuted(args, ty), ty),
            Opcode::Fmul => (self.form(MUL, result), self.commuted(args, ty), ty),
            Opcode::Fsub => (self.form(SUB, result), args, ty),
            Opcode::Fdiv => (self.form(DIV, result), args, ty),
            Opcode::Band if let Some(cleared) = inverted(b) => (AND_NOT.at(view), [cleared, a], packed),
            Opcode::Band => (AND.at(view), self.commuted(args, packed), packed),
            Opcode::Bor => (OR.at(view), self.commuted(args, packed), packed),
            Opcode::Bxor => (XOR.at(view), self.commuted(args, packed), packed),
            Opcode::Iadd => (ADD_BITS.at(view), self.commuted(args, ty), ty),
            Opcode::Isub => (SUB_BITS.at(view), args, ty),
            Opcode::Ishl | Opcode::Ushr => {
                let args = [self.defined(result, view), self.used(a, view), byte(self.int_constant(b)?)];
                self.push(if opcode == Opcode::Ishl { SHIFT_LEFT } else { SHIFT_RIGHT }.at(view), &args);
                return Some(());
            }
            _ => return None,
        };
        self.apply(code, result, [a, b], ty);
        Some(())
    }

    fn apply(&mut self, opcode: opcodes::Opcode, result: Value, [a, b]: [Value; 2], ty: Type) {
        let args = [self.defined(result, View::of(ty)), self.used(a, View::of(ty)), self.operand(b, ty)];
        self.push(opcode, &args);
    }

    /// The instruction overwrites the addend or a factor, and best one that is not needed again.
    fn multiply_add(&mut self, result: Value, args: [Value; 3]) {
        let (ty, view) = (self.ty(result), self.view(result));
        let [(a, a_sign), (b, b_sign), (c, c_sign)] = args.map(|arg| match self.definition(arg) {
            Some(InstructionData::Unary { opcode: Opcode::Fneg, arg }) => (arg, true),
            _ => (arg, false),
        });
        let [over_factor, over_addend] = match (a_sign != b_sign, c_sign) {
            (false, false) => [FMADD213, FMADD231],
            (false, true) => [FMSUB213, FMSUB231],
            (true, false) => [FNMADD213, FNMADD231],
            (true, true) => [FNMSUB213, FNMSUB231],
        };
        let is_spent = |value| self.uses[value] == 1 && self.local(value).is_some();
        let keeps_addend = self.folds(c, ty) || self.uses[c] > 1 && (is_spent(a) || is_spent(b));
        let (operation, [overwritten, second, last]) = if keeps_addend {
            (over_factor, if is_spent(a) { [a, b, c] } else { [b, a, c] })
        } else {
            let [a, b] = self.commuted([a, b], ty);
            (over_addend, [c, a, b])
        };
        let args = [self.updated(result, overwritten, view), self.used(second, view), self.operand(last, ty)];
        self.push(self.form(operation, result), &args);
    }

    /// Each lane of the mask is all ones or all zeros.
    fn blend(&mut self, result: Value, [mask, yes, no]: [Value; 3]) {
        let (ty, view) = (self.packed(result), self.view(result));
        let defined = self.defined(result, view);
        let (opcode, args): (_, &[Arg]) = match self.comparison(mask) {
            Some((FloatCC::LessThan, args)) if args == [yes, no] => return self.apply(MIN.at(view), result, args, ty),
            Some((FloatCC::LessThan, args)) if args == [no, yes] => {
                return self.apply(MAX.at(view), result, [yes, no], ty);
            }
            _ if !self.has_evex() => {
                (BLEND, &[defined, self.used(no, view), self.operand(yes, ty), self.used(mask, view)])
            }
            Some(_) => {
                self.mask(mask);
                (BLEND_BY_MASK, &[defined, self.used(no, view), self.operand(yes, ty), Arg::Masked])
            }
            None => {
                let chosen = self.updated(result, mask, view);
                (TERNARY_LOGIC, &[chosen, self.used(yes, view), self.operand(no, ty), byte(BITSELECT)])
            }
        };
        self.push(opcode.at(view), args);
    }

    fn expand(&mut self, intrinsic: Intrinsic, result: Value, args: &[Value]) -> Option<()> {
        let (ty, view) = (self.ty(result), self.view(result));
        let defined = self.defined(result, view);
        let (opcode, args): (_, &[Arg]) = match (intrinsic, args) {
            (Intrinsic::Concat, &[low, high]) => {
                let high = match self.real_constant(high) {
                    Some(_) => self.used(high, self.view(high)),
                    None => self.operand(high, self.ty(high)),
                };
                (
                    if view == Zmm { INSERT_IN_ZMM } else { INSERT_IN_YMM },
                    &[defined, self.used(low, view), high, byte(1)],
                )
            }
            (Intrinsic::Part, &[whole, part]) => match (self.int_constant(part)?, self.view(whole)) {
                (0, _) => (MOVE.at(view), &[defined, self.used(whole, view)]),
                (part, Ymm) => (XMM_OF_YMM, &[defined, self.used(whole, Ymm), byte(part)]),
                (part, _) => {
                    (if view == Xmm { XMM_OF_ZMM } else { YMM_OF_ZMM }, &[defined, self.used(whole, Zmm), byte(part)])
                }
            },
            (Intrinsic::Lookup, &[indices, low, high]) => {
                (LOOKUP.at(view), &[self.updated(result, low, view), self.used(indices, view), self.operand(high, ty)])
            }
            (Intrinsic::Scale, &[x, y]) => (SCALE.at(view), &[defined, self.used(x, view), self.operand(y, ty)]),
            _ => return None,
        };
        self.push(opcode, args);
        Some(())
    }
}
