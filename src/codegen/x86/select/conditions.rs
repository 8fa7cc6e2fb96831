//! Comparisons, which go to the flags or to `k1` right before each instruction that tests them.

use super::Selector;
use super::operands::byte;
use crate::codegen::x86::opcodes::{
    COMPARE_TO_FLAGS, COMPARE_TO_MASK, Condition, SIGNS_OF_XMM, SIGNS_OF_YMM, SIGNS_TO_MASK,
};
use crate::codegen::x86::vcode::{Arg, View};
use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use cranelift_codegen::ir::{InstructionData, Opcode, Value, types};
use iced_x86::{Code, OpKind, Register};
use regalloc2::VReg;

pub const MASK: Arg = Arg::Fixed(Register::K1);

/// That one of up to two conditions holds or, if it is negated, that none does.
#[derive(Clone, Copy)]
pub struct Test {
    pub first: Condition,
    pub second: Option<Condition>,
    pub is_negated: bool,
}

impl From<Condition> for Test {
    fn from(first: Condition) -> Test {
        Test { first, second: None, is_negated: false }
    }
}

pub fn predicate(relation: FloatCC) -> Arg {
    byte(match relation {
        FloatCC::Equal => 0x00,
        FloatCC::Unordered => 0x03,
        FloatCC::NotEqual => 0x04,
        FloatCC::Ordered => 0x07,
        FloatCC::UnorderedOrEqual => 0x08,
        FloatCC::OrderedNotEqual => 0x0c,
        FloatCC::LessThan => 0x11,
        FloatCC::LessThanOrEqual => 0x12,
        FloatCC::UnorderedOrGreaterThanOrEqual => 0x15,
        FloatCC::UnorderedOrGreaterThan => 0x16,
        FloatCC::UnorderedOrLessThan => 0x19,
        FloatCC::UnorderedOrLessThanOrEqual => 0x1a,
        FloatCC::GreaterThanOrEqual => 0x1d,
        FloatCC::GreaterThan => 0x1e,
    })
}

impl Selector<'_> {
    /// Tests that an int is not zero.
    pub(super) fn test(&mut self, value: Value) -> Test {
        self.local(value).and_then(|definition| self.compare(definition)).unwrap_or_else(|| {
            let (view, register) = (self.view(value), self.register(value));
            self.test_register(register, view).into()
        })
    }

    fn test_register(&mut self, register: VReg, view: View) -> Condition {
        let code = [Code::Test_rm8_r8, Code::Test_rm32_r32, Code::Test_rm64_r64][view as usize];
        self.push(code, &[Arg::Use(register, view); 2]);
        Condition::NotEqual
    }

    /// The same, as a single condition.
    pub(super) fn condition(&mut self, value: Value) -> Condition {
        match self.test(value) {
            Test { first, second: None, is_negated } => {
                if is_negated {
                    first.opposite()
                } else {
                    first
                }
            }
            test => {
                let truth = self.temporary(types::I8);
                self.set(truth, test);
                self.test_register(truth, View::Byte)
            }
        }
    }

    /// Makes a bool.
    pub(super) fn set(&mut self, truth: VReg, Test { first, second, is_negated }: Test) {
        let code = |condition: Condition| if is_negated { condition.opposite() } else { condition }.set();
        let Some(second) = second else { return self.push(code(first), &[Arg::Def(truth, View::Byte)]) };
        let [one, other] = [first, second].map(|condition| {
            let part = self.temporary(types::I8);
            self.push(code(condition), &[Arg::Def(part, View::Byte)]);
            part
        });
        let join = if is_negated { Code::And_r8_rm8 } else { Code::Or_r8_rm8 };
        self.push(join, &[Arg::Update(truth, one, View::Byte), Arg::Use(other, View::Byte)]);
    }

    /// Sets the flags, if this is an instruction that makes a bool by comparing.
    pub(super) fn compare(&mut self, comparison: InstructionData) -> Option<Test> {
        match comparison {
            InstructionData::IntCompare { cond: IntCC::Equal, args: [value, zero], .. }
                if self.int_constant(zero) == Some(0) =>
            {
                let test = self.test(value);
                Some(Test { is_negated: !test.is_negated, ..test })
            }
            InstructionData::IntCompare { cond, args, .. } => Some(self.compare_ints(cond, args).into()),
            InstructionData::FloatCompare { cond, args, .. } => self.compare_reals(cond, args),
            InstructionData::Unary { opcode: opcode @ (Opcode::VanyTrue | Opcode::VallTrue), arg } => {
                Some(self.across_lanes(arg, opcode == Opcode::VallTrue).into())
            }
            _ => None,
        }
    }

    pub(super) fn compare_ints(&mut self, relation: IntCC, [a, b]: [Value; 2]) -> Condition {
        let (ty, view) = (self.ty(a), self.view(a));
        let (code, args) = match self.immediate(b).filter(|_| view == View::Qword) {
            Some(b) => (Code::Cmp_rm64_imm32, [self.operand(a, ty), Arg::Immediate(OpKind::Immediate32to64, b.into())]),
            None => {
                let code = [Code::Cmp_r8_rm8, Code::Cmp_r32_rm32, Code::Cmp_r64_rm64][view as usize];
                (code, [self.used(a, view), self.operand(b, ty)])
            }
        };
        self.push(code, &args);
        match relation {
            IntCC::Equal => Condition::Equal,
            IntCC::NotEqual => Condition::NotEqual,
            IntCC::SignedLessThan => Condition::Less,
            IntCC::SignedLessThanOrEqual => Condition::LessOrEqual,
            IntCC::SignedGreaterThan => Condition::Greater,
            IntCC::SignedGreaterThanOrEqual => Condition::GreaterOrEqual,
            IntCC::UnsignedLessThan => Condition::Below,
            IntCC::UnsignedLessThanOrEqual => Condition::BelowOrEqual,
            IntCC::UnsignedGreaterThan => Condition::Above,
            IntCC::UnsignedGreaterThanOrEqual => Condition::AboveOrEqual,
        }
    }

    /// A NaN looks as if it were both below and equal, so every order is tested from above.
    fn compare_reals(&mut self, relation: FloatCC, [a, b]: [Value; 2]) -> Option<Test> {
        let differ = Test { first: Condition::NotEqual, second: Some(Condition::Unordered), is_negated: false };
        let (test, [a, b]) = match relation {
            FloatCC::Equal => (Test { is_negated: true, ..differ }, [a, b]),
            FloatCC::NotEqual => (differ, [a, b]),
            FloatCC::Ordered => (Condition::Ordered.into(), [a, b]),
            FloatCC::Unordered => (Condition::Unordered.into(), [a, b]),
            FloatCC::GreaterThan => (Condition::Above.into(), [a, b]),
            FloatCC::GreaterThanOrEqual => (Condition::AboveOrEqual.into(), [a, b]),
            FloatCC::LessThan => (Condition::Above.into(), [b, a]),
            FloatCC::LessThanOrEqual => (Condition::AboveOrEqual.into(), [b, a]),
            _ => return None,
        };
        let args = [self.used(a, View::Xmm), self.operand(b, types::F64)];
        self.push(COMPARE_TO_FLAGS, &args);
        Some(test)
    }

    /// Tests whether any lane of a mask is on, or all are.
    fn across_lanes(&mut self, mask: Value, all: bool) -> Condition {
        let (bits, lanes) = (self.temporary(types::I32), self.ty(mask).lane_count());
        if self.has_evex() {
            self.mask(mask);
            if lanes == 8 {
                self.push(Code::VEX_Kortestb_kr_kr, &[MASK, MASK]);
                return if all { Condition::Below } else { Condition::NotEqual };
            }
            self.push(Code::VEX_Kmovb_r32_kr, &[Arg::Def(bits, View::Dword), MASK]);
        } else {
            let args = [Arg::Def(bits, View::Dword), self.used(mask, self.view(mask))];
            self.push(if lanes == 2 { SIGNS_OF_XMM } else { SIGNS_OF_YMM }, &args);
        }
        let expected = Arg::Immediate(OpKind::Immediate8to32, if all { (1 << lanes) - 1 } else { 0 });
        self.push(Code::Cmp_rm32_imm8, &[Arg::Use(bits, View::Dword), expected]);
        if all { Condition::Equal } else { Condition::NotEqual }
    }

    /// The comparison of vectors that gives a mask, if it is near.
    pub(super) fn comparison(&self, mask: Value) -> Option<(FloatCC, [Value; 2])> {
        match self.local(self.original(mask))? {
            InstructionData::FloatCompare { cond, args, .. } => Some((cond, args)),
            _ => None,
        }
    }

    /// Puts a mask in `k1`. Of two that must both hold, a comparison is made under the other.
    pub(super) fn mask(&mut self, mask: Value) {
        if let Some(InstructionData::Binary { opcode: Opcode::Band, args: [first, second] }) =
            self.local(self.original(mask))
            && self.uses[mask] == 1
            && let Some((relation, args)) = self.comparison(second)
        {
            self.mask(first);
            return self.compare_to_mask(relation, args, &[Arg::Masked]);
        }
        match self.comparison(mask) {
            Some((relation, args)) => self.compare_to_mask(relation, args, &[]),
            None => {
                let args = [MASK, self.used(mask, self.view(mask))];
                self.push(SIGNS_TO_MASK.at(self.view(mask)), &args);
            }
        }
    }

    pub(super) fn compare_to_mask(&mut self, relation: FloatCC, args: [Value; 2], masked: &[Arg]) {
        let compared = self.compared(relation, args);
        self.push(COMPARE_TO_MASK.at(self.view(args[0])), &[&[MASK], &compared[..], masked].concat());
    }

    /// The operands and the predicate of a comparison of vectors.
    pub(super) fn compared(&mut self, relation: FloatCC, args: [Value; 2]) -> [Arg; 3] {
        let ty = self.ty(args[0]);
        let [a, b] = self.commuted(args, ty);
        let relation = if a == args[0] { relation } else { relation.swap_args() };
        [self.used(a, View::of(ty)), self.operand(b, ty), predicate(relation)]
    }
}
