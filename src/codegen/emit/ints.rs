//! Ints and conditions.

use super::{Emitter, Word};
use crate::codegen::failure::Cause;
use crate::ir::{Inst, IntOp, Op, Ty};
use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use cranelift_codegen::ir::types::{F64, I64};
use cranelift_codegen::ir::{InstBuilder, InstructionData, MemFlagsData};

impl Emitter<'_, '_> {
    pub(super) fn integer(&mut self, inst: &Inst) -> Word {
        let args = self.all_words(&inst.args);
        match (&inst.op, &args[..]) {
            (&Op::Int(op), &[a, b]) => self.unchecked(op, a, b),
            (&Op::Checked(op), &[a, b]) => self.checked(op, a, b),
            (Op::ToReal, &[int]) => self.b.ins().fcvt_from_sint(F64, int),
            (Op::Bits, &[word]) => match self.ty(inst.subject()) {
                Ty::REAL => self.b.ins().bitcast(I64, MemFlagsData::new(), word),
                Ty::BOOL => self.b.ins().uextend(I64, word),
                _ => word,
            },
            (Op::ToInt, &[real]) => {
                let [lowest, beyond] = [i64::MIN as f64, -(i64::MIN as f64)].map(f64::to_bits);
                for (relation, bound) in [(FloatCC::GreaterThanOrEqual, lowest), (FloatCC::LessThan, beyond)] {
                    let bound = self.constant(F64, bound);
                    let fits = self.b.ins().fcmp(relation, real, bound);
                    self.fail_unless(fits, Cause::Conversion, &args);
                }
                self.b.ins().fcvt_to_sint_sat(I64, real)
            }
            _ => unreachable!("the operation is one on ints, with its operands"),
        }
    }

    fn unchecked(&mut self, op: IntOp, left: Word, right: Word) -> Word {
        match (op, self.known(left), self.known(right)) {
            (IntOp::Add, ..) => self.b.ins().iadd(left, right),
            (IntOp::Sub, _, Some(known)) => self.b.ins().iadd_imm_s(left, known.wrapping_neg()),
            (IntOp::Sub, ..) => self.b.ins().isub(left, right),
            (IntOp::Mul, _, Some(factor)) => self.times(left, factor),
            (IntOp::Mul, Some(factor), _) => self.times(right, factor),
            (IntOp::Mul, ..) => self.b.ins().imul(left, right),
            (IntOp::Min, ..) => self.b.ins().smin(left, right),
            (IntOp::Max, ..) => self.b.ins().smax(left, right),
            (IntOp::Rem, _, Some(divisor @ 1..)) if divisor.count_ones() == 1 => {
                self.b.ins().band_imm_s(left, divisor - 1)
            }
            (IntOp::Div, _, Some(divisor @ 1..)) => self.divide_by_constant(left, divisor),
            (IntOp::Rem, _, Some(divisor @ 1..)) => {
                let quotient = self.divide_by_constant(left, divisor);
                let whole = self.times(quotient, divisor);
                self.b.ins().isub(left, whole)
            }
            // Flipping the bits of a negative number, before and after, turns rounding toward zero into rounding down.
            (IntOp::Div, ..) => {
                let sign = self.b.ins().sshr_imm_s(left, 63);
                let flipped = self.b.ins().bxor(left, sign);
                let quotient = self.b.ins().udiv(flipped, right);
                self.b.ins().bxor(quotient, sign)
            }
            (IntOp::Rem, ..) => {
                let remainder = self.b.ins().srem(left, right);
                let sign = self.b.ins().sshr_imm_s(remainder, 63);
                let correction = self.b.ins().band(sign, right);
                self.b.ins().iadd(remainder, correction)
            }
        }
    }

    fn checked(&mut self, op: IntOp, left: Word, right: Word) -> Word {
        // With a constant, one comparison is cheaper than reading the overflow flag.
        let step = match (op, self.known(left), self.known(right)) {
            (IntOp::Add, _, Some(step)) => Some((left, step)),
            (IntOp::Add, Some(step), _) => Some((right, step)),
            (IntOp::Sub, _, Some(step)) => step.checked_neg().map(|step| (left, step)),
            _ => None,
        };
        if let Some((start, step)) = step {
            let fits = match step {
                0.. => self.b.ins().icmp_imm_s(IntCC::SignedLessThanOrEqual, start, i64::MAX - step),
                _ => self.b.ins().icmp_imm_s(IntCC::SignedGreaterThanOrEqual, start, i64::MIN - step),
            };
            self.fail_unless(fits, Cause::Arithmetic(op), &[left, right]);
            return self.b.ins().iadd_imm_s(start, step);
        }
        let (result, overflowed) = match op {
            IntOp::Add => self.b.ins().sadd_overflow(left, right),
            IntOp::Sub => self.b.ins().ssub_overflow(left, right),
            IntOp::Mul => self.b.ins().smul_overflow(left, right),
            IntOp::Div | IntOp::Rem if self.known(right).is_none_or(|divisor| divisor <= 0) => {
                return self.divide_by_any(op, left, right);
            }
            _ => return self.unchecked(op, left, right),
        };
        let fits = self.not(overflowed);
        self.fail_unless(fits, Cause::Arithmetic(op), &[left, right]);
        result
    }

    fn divide_by_any(&mut self, op: IntOp, left: Word, right: Word) -> Word {
        let (unusual, done) = (self.cold_label(), self.label(&[I64]));
        let is_positive = self.b.ins().icmp_imm_s(IntCC::SignedGreaterThan, right, 0);
        self.proceed_if(is_positive, unusual);
        let result = self.unchecked(op, left, right);
        self.jump(done, &[result]);

        self.enter(unusual);
        self.fail_unless(right, Cause::Arithmetic(op), &[left, right]);
        let remainder = self.b.ins().srem(left, right);
        let rounded_up = self.b.ins().icmp_imm_s(IntCC::SignedGreaterThan, remainder, 0);
        let correction = self.b.ins().bmask(I64, rounded_up);
        let result = if op == IntOp::Div {
            let differences = [self.b.ins().bxor_imm_s(left, i64::MIN), self.b.ins().bnot(right)];
            let fits = self.b.ins().bor(differences[0], differences[1]);
            self.fail_unless(fits, Cause::Arithmetic(op), &[left, right]);
            let quotient = self.b.ins().sdiv(left, right);
            self.b.ins().iadd(quotient, correction)
        } else {
            let correction = self.b.ins().band(correction, right);
            self.b.ins().iadd(remainder, correction)
        };
        self.jump(done, &[result]);
        self.enter(done)[0]
    }

    /// Multiplies by the reciprocal, rounded up to 64 bits, which is exact for a dividend of 63.
    fn divide_by_constant(&mut self, dividend: Word, divisor: i64) -> Word {
        let bits = i64::from(divisor.ilog2());
        if divisor.count_ones() == 1 {
            return self.b.ins().sshr_imm_s(dividend, bits);
        }
        let reciprocal = self.constant(I64, (1u128 << (64 + bits)).div_ceil(divisor as u128) as u64);
        let sign = self.b.ins().sshr_imm_s(dividend, 63);
        let flipped = self.b.ins().bxor(dividend, sign);
        let high = self.b.ins().umulhi(flipped, reciprocal);
        let quotient = self.b.ins().ushr_imm_s(high, bits);
        self.b.ins().bxor(quotient, sign)
    }

    /// In the forms that addressing modes can take in.
    pub(super) fn times(&mut self, word: Word, factor: i64) -> Word {
        if let Some(known) = self.known(word) {
            return self.b.ins().iconst(I64, known.wrapping_mul(factor));
        }
        let shift = factor.trailing_zeros() % i64::BITS;
        let odd = match factor >> shift {
            1 => word,
            odd @ (3 | 5 | 9) => {
                let even = self.b.ins().ishl_imm_s(word, i64::from(odd.ilog2()));
                self.b.ins().iadd(word, even)
            }
            _ => return self.b.ins().imul_imm_s(word, factor),
        };
        if shift == 0 { odd } else { self.b.ins().ishl_imm_s(odd, i64::from(shift)) }
    }

    /// Only the second operand can be an immediate.
    pub(super) fn compare_ints(&mut self, relation: IntCC, left: Word, right: Word) -> Word {
        match self.known(left) {
            Some(_) => self.b.ins().icmp(relation.swap_args(), right, left),
            None => self.b.ins().icmp(relation, left, right),
        }
    }

    pub(super) fn not(&mut self, condition: Word) -> Word {
        self.b.ins().icmp_imm_s(IntCC::Equal, condition, 0)
    }

    /// A negation that costs nothing as the condition of a branch.
    pub(super) fn opposite(&mut self, condition: Word) -> Word {
        let (plain, negated) = self.without_negation(condition);
        match self.definition(plain) {
            _ if negated => plain,
            Some(InstructionData::IntCompare { cond, args, .. }) => {
                self.b.ins().icmp(cond.complement(), args[0], args[1])
            }
            _ => self.not(plain),
        }
    }

    /// What a condition negates, and whether it does, so that a branch can swap its sides instead.
    pub(super) fn without_negation(&self, mut condition: Word) -> (Word, bool) {
        let mut negated = false;
        while let Some(InstructionData::IntCompare { cond: IntCC::Equal, args, .. }) = self.definition(condition)
            && self.known(args[1]) == Some(0)
        {
            (condition, negated) = (args[0], !negated);
        }
        (condition, negated)
    }
}
