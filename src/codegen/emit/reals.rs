//! Reals and bools, one at a time or in lanes.
//!
//! A lane of bools is a mask of all ones or all zeros. Scalars borrow vector instructions wherever their own would
//! branch.

use super::{Emitter, Word};
use crate::ir::{Compare, Inst, Op, Ty, Value};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F64, F64X2, I8, I64};
use cranelift_codegen::ir::{Endianness, InstBuilder, InstructionData, MemFlagsData, Opcode, Type};

const SIGN: u64 = 1 << 63;
/// The bits of the least real that has six digits left.
const FAINTEST: u64 = 1 << 20;

impl Emitter<'_, '_> {
    pub(super) fn arithmetic(&mut self, inst: &Inst) -> Word {
        let guarded = self.unit.options.guarded && matches!(inst.op, Op::Scale | Op::ScaleAdd);
        let constant = |position: usize| inst.args.get(position).and_then(|&arg| self.func.values.bits(arg));
        let (mut args, mut second) = (inst.args.clone(), constant(1));
        if matches!(inst.op, Op::Add | Op::Mul | Op::Scale | Op::Min | Op::Max) && constant(0).is_some() {
            args.swap(0, 1);
            second = constant(0);
        }
        let second = second.map(f64::from_bits);
        let fuses = self.unit.target.level.has_fma();
        let args = self.all_words(&args);
        let (a, mut b, ty) = (args[0], args[args.len().min(2) - 1], self.type_of(args[0]));
        if let (Some(constant), F64, Op::Add | Op::Sub | Op::Mul | Op::Scale | Op::Div) = (second, ty, &inst.op) {
            // In this position it becomes an operand in memory.
            b = self.b.ins().f64const(constant);
        }
        let [a, b] = if guarded { self.guard_factors(a, b) } else { [a, b] };
        match inst.op {
            Op::Add => self.b.ins().fadd(a, b),
            Op::Sub => self.b.ins().fsub(a, b),
            Op::Mul | Op::Scale => self.b.ins().fmul(a, b),
            Op::Div => self.b.ins().fdiv(a, b),
            Op::ScaleAdd if !fuses => {
                let product = self.b.ins().fmul(a, b);
                self.b.ins().fadd(product, args[2])
            }
            Op::MulAdd | Op::ScaleAdd => {
                // The instruction has a form for each sign.
                let [a, b, c] =
                    [a, b, args[2]].map(|word| self.negated(word).map_or(word, |plain| self.b.ins().fneg(plain)));
                self.b.ins().fma(a, b, c)
            }
            // Cranelift's own would build its constant through an integer register.
            Op::Neg => {
                let sign = self.constant(ty, SIGN);
                self.b.ins().bxor(a, sign)
            }
            Op::Abs => {
                let magnitude = self.constant(ty, !SIGN);
                self.b.ins().band(a, magnitude)
            }
            Op::Sqrt => self.b.ins().sqrt(a),
            Op::Floor => self.b.ins().floor(a),
            Op::Ceil => self.b.ins().ceil(a),
            _ => {
                let (a, b) = (self.in_vector(a), self.in_vector(b));
                let extreme = self.extreme(inst.op == Op::Max, a, b, second);
                self.narrow(ty, extreme)
            }
        }
    }

    pub(super) fn flush(&mut self, value: Value) -> Word {
        let word = self.all_words(&[value])[0];
        let reals = self.in_vector(word);
        let [magnitude, least] = [!SIGN, FAINTEST].map(|bits| self.constant(self.type_of(reals), bits));
        let size = self.b.ins().band(reals, magnitude);
        let is_faint = self.mask(FloatCC::LessThan, size, least);
        let flushed = self.b.ins().band_not(reals, is_faint);
        self.narrow(self.type_of(word), flushed)
    }

    /// What a real is the negation of.
    pub(super) fn negated(&self, real: Word) -> Option<Word> {
        match self.definition(real)? {
            InstructionData::Binary { opcode: Opcode::Bxor, args } => Some(args[0]),
            _ => None,
        }
    }

    /// Makes both factors zero where one is zero and the product would be NaN.
    fn guard_factors(&mut self, a: Word, b: Word) -> [Word; 2] {
        let factors = [self.in_vector(a), self.in_vector(b)];
        let (ty, zero) = (self.type_of(a), self.constant(self.type_of(factors[0]), 0));
        let product = self.b.ins().fmul(factors[0], factors[1]);
        let is_nan = self.mask(FloatCC::Unordered, product, product);
        let [a_is_zero, b_is_zero] = factors.map(|factor| self.mask(FloatCC::Equal, factor, zero));
        let has_zero = self.b.ins().bor(a_is_zero, b_is_zero);
        let poisoned = self.b.ins().band(is_nan, has_zero);
        factors.map(|factor| {
            let cleared = self.b.ins().band_not(factor, poisoned);
            self.narrow(ty, cleared)
        })
    }

    /// NaN if either is, and -0 counts as less than 0. `known` is the value of `b`, if it is constant.
    fn extreme(&mut self, largest: bool, a: Word, b: Word, known: Option<f64>) -> Word {
        if !self.unit.target.is_x86() {
            return if largest { self.b.ins().fmax(a, b) } else { self.b.ins().fmin(a, b) };
        }
        let leaning_to_a = self.pick(largest, b, a);
        match known {
            Some(known) if known.abs() > 0.0 || (!largest && known.to_bits() == 0) => leaning_to_a,
            Some(known) if known.to_bits() == 0 => self.b.ins().fadd(leaning_to_a, b),
            _ => {
                let leaning_to_b = self.pick(largest, a, b);
                if !largest {
                    return self.b.ins().bor(leaning_to_a, leaning_to_b);
                }
                let common = self.b.ins().band(leaning_to_a, leaning_to_b);
                let is_nan = self.mask(FloatCC::Unordered, a, b);
                self.b.ins().bor(common, is_nan)
            }
        }
    }

    /// One instruction on x86, which gives `fallback` for a NaN or a tie.
    pub(super) fn pick(&mut self, largest: bool, preferred: Word, fallback: Word) -> Word {
        let (low, high) = if largest { (fallback, preferred) } else { (preferred, fallback) };
        let wins = self.mask(FloatCC::LessThan, low, high);
        self.b.ins().bitselect(wins, preferred, fallback)
    }

    /// A vector whose first lane is this real, or the vector itself.
    pub(super) fn in_vector(&mut self, word: Word) -> Word {
        match self.definition(word) {
            _ if self.type_of(word).is_vector() => word,
            Some(InstructionData::BinaryImm8 { opcode: Opcode::Extractlane, arg, imm: 0 }) => arg,
            Some(InstructionData::UnaryIeee64 { imm, .. }) => self.constant(F64X2, imm.bits()),
            _ => self.b.ins().splat(F64X2, word),
        }
    }

    fn narrow(&mut self, ty: Type, vector: Word) -> Word {
        if ty == F64 { self.b.ins().extractlane(vector, 0) } else { vector }
    }

    pub(super) fn reinterpret(&mut self, ty: Type, word: Word) -> Word {
        self.b.ins().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), word)
    }

    pub(super) fn mask(&mut self, relation: FloatCC, a: Word, b: Word) -> Word {
        let mask = self.b.ins().fcmp(relation, a, b);
        self.reinterpret(self.type_of(a), mask)
    }

    /// A real or a bool as a lane holds it.
    pub(super) fn lane(&mut self, word: Word) -> Word {
        if self.type_of(word) != I8 {
            return word;
        }
        let mask = self.b.ins().bmask(I64, word);
        self.reinterpret(F64, mask)
    }

    pub(super) fn logic(&mut self, inst: &Inst) -> Word {
        let operands = self.ty(inst.args[inst.args.len() - 1]);
        let args = self.all_words(&inst.args);
        match (&inst.op, operands, &args[..]) {
            (&Op::Compare(compare), Ty::REAL_LANES, &[a, b]) => self.mask(relations(compare).0, a, b),
            (&Op::Compare(compare), Ty::REAL, &[a, b]) => self.b.ins().fcmp(relations(compare).0, a, b),
            (&Op::Compare(compare), _, &[a, b]) => self.compare_ints(relations(compare).1, a, b),
            (Op::And, _, &[a, b]) => self.b.ins().band(a, b),
            (Op::Or, _, &[a, b]) => self.b.ins().bor(a, b),
            (Op::Not, Ty::BOOL, &[truth]) => self.not(truth),
            (Op::Not, _, &[mask]) => self.b.ins().bnot(mask),
            (Op::Select, Ty::REAL_LANES | Ty::BOOL_LANES, &[mask, yes, no]) => self.b.ins().bitselect(mask, yes, no),
            (Op::Select, _, &[condition, yes, no]) => self.select(condition, yes, no),
            _ => unreachable!("the operation is one of logic, with its operands"),
        }
    }

    fn select(&mut self, condition: Word, yes: Word, no: Word) -> Word {
        if self.type_of(yes) != F64 || !self.unit.target.is_x86() {
            return self.b.ins().select(condition, yes, no);
        }
        let (tested, negated) = self.without_negation(condition);
        let Some(InstructionData::FloatCompare { cond, args, .. }) = self.definition(tested) else {
            let mask = self.lane(condition);
            return self.b.ins().bitselect(mask, yes, no);
        };
        let (yes, no) = if negated { (no, yes) } else { (yes, no) };
        let [a, b] = args.map(|arg| self.in_vector(arg));
        // Where the operands are also the choices, the same vectors make it a single minimum or maximum.
        let [yes, no] = [yes, no].map(|choice| match choice {
            _ if choice == args[0] => a,
            _ if choice == args[1] => b,
            _ => self.in_vector(choice),
        });
        let mask = self.mask(cond, a, b);
        let chosen = self.b.ins().bitselect(mask, yes, no);
        self.narrow(F64, chosen)
    }
}

fn relations(compare: Compare) -> (FloatCC, IntCC) {
    match compare {
        Compare::Eq => (FloatCC::Equal, IntCC::Equal),
        Compare::Ne => (FloatCC::NotEqual, IntCC::NotEqual),
        Compare::Lt => (FloatCC::LessThan, IntCC::SignedLessThan),
        Compare::Le => (FloatCC::LessThanOrEqual, IntCC::SignedLessThanOrEqual),
    }
}
