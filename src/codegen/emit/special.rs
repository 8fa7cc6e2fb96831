//! Special functions: calls to the runtime or, with AVX-512, their usual paths inlined from its traces.

use super::{Emitter, Place, Word, Words};
use crate::codegen::x86::Intrinsic;
use crate::ir::{Inst, Op};
use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::types::{F64, F64X8};
use gradlift_runtime::math::{Operator, Step, Trace, random};

impl Emitter<'_, '_> {
    pub(super) fn special_function(&mut self, inst: &Inst) -> Words {
        let (level, wide) = (self.unit.target.level, self.ty(inst.result()).is_lanes());
        let (name, address) = match inst.op {
            Op::Unary(function) if wide => (function.name(), function.wide_address(level)),
            Op::Binary(function) if wide => (function.name(), function.wide_address(level)),
            Op::Indexed(function) if wide => (function.name(), function.wide_address(level)),
            Op::Unary(function) => (function.name(), function.address(level)),
            Op::Binary(function) => (function.name(), function.address(level)),
            Op::Indexed(function) => (function.name(), function.address(level)),
            Op::Uniform => ("uniform", random::uniform_address()),
            _ => ("normal", random::normal_address()),
        };
        let args = self.all_words(&inst.args);
        if !wide {
            return self.call_math(name, address, &args, &[F64]);
        }
        let name = &format!("wide {name}");
        let Some(trace) = self.trace(inst) else { return self.call_on_lanes(name, address, &args) };
        let (rare, done) = (self.cold_label(), self.label(&[F64X8]));
        let result = self.replay(&trace, &args, rare);
        self.jump(done, &[result]);
        self.enter(rare);
        let results = self.call_on_lanes(name, address, &args);
        self.jump(done, &results);
        self.enter(done)
    }

    fn trace(&self, inst: &Inst) -> Option<Trace> {
        (self.vectors() == [F64X8] && !self.outlines).then_some(())?;
        match inst.op {
            Op::Unary(function) => function.trace(),
            Op::Binary(function) => match self.func.values.bits(inst.args[1]) {
                Some(known) => function.trace_with(f64::from_bits(known)),
                None => function.trace(),
            },
            Op::Indexed(function) => function.trace(self.func.values.as_int(inst.args[1])?),
            _ => None,
        }
    }

    /// Leaves for `rare` if a lane needs another path.
    fn replay(&mut self, trace: &Trace, args: &[Word], rare: super::Label) -> Word {
        let mut words = Vec::with_capacity(trace.steps.len());
        for step in &trace.steps {
            let word = |k: usize| words[k];
            words.push(match *step {
                Step::Argument(k) => args[k.min(args.len() - 1)],
                Step::Constant(value) => self.constant(F64X8, value.to_bits()),
                Step::Lookup(indices, ref table) => {
                    let [low, high] = [&table[..8], &table[8..]].map(|half| self.constant_lanes(half));
                    self.intrinsic(Intrinsic::Lookup, &[word(indices), low, high], F64X8)
                }
                Step::Binary(Operator::Sub, [x, y]) if matches!(trace.steps[y], Step::Constant(y) if y.to_bits() == 0) => word(x),
                Step::Binary(operator, operands) => self.operator(operator, operands.map(word)),
                Step::Sqrt(x) => self.b.ins().sqrt(word(x)),
                Step::MulAdd([a, b, c]) => self.b.ins().fma(word(a), word(b), word(c)),
                Step::ShiftLeft(x, count) => self.b.ins().ishl_imm_s(word(x), i64::from(count)),
                Step::ShiftRight(x, count) => self.b.ins().ushr_imm_s(word(x), i64::from(count)),
                Step::Select([mask, yes, no]) => self.b.ins().bitselect(word(mask), word(yes), word(no)),
                Step::Require(mask) => {
                    let is_usual = self.b.ins().vall_true(word(mask));
                    self.proceed_if(is_usual, rare);
                    is_usual
                }
            });
        }
        words[trace.result]
    }

    fn operator(&mut self, operator: Operator, [a, b]: [Word; 2]) -> Word {
        match operator {
            Operator::Add => self.b.ins().fadd(a, b),
            Operator::Sub => self.b.ins().fsub(a, b),
            Operator::Mul => self.b.ins().fmul(a, b),
            Operator::Div => self.b.ins().fdiv(a, b),
            Operator::Min => self.pick(false, a, b),
            Operator::Max => self.pick(true, a, b),
            Operator::Scale => self.intrinsic(Intrinsic::Scale, &[a, b], F64X8),
            Operator::And => self.b.ins().band(a, b),
            Operator::Xor => self.b.ins().bxor(a, b),
            Operator::AddBits => self.b.ins().iadd(a, b),
            Operator::SubBits => self.b.ins().isub(a, b),
            Operator::Less => self.mask(FloatCC::LessThan, a, b),
            Operator::Equal => self.mask(FloatCC::Equal, a, b),
            Operator::Ordered => self.mask(FloatCC::Ordered, a, b),
        }
    }

    /// Calls a function whose first argument is the address of all its lanes, side by side. It leaves its result there.
    pub(super) fn call_on_lanes(&mut self, name: &str, address: *const u8, args: &[Word]) -> Words {
        let (lanes, others): (Words, Words) = args.iter().copied().partition(|&arg| self.type_of(arg).is_vector());
        let room = self.scratch(&[self.vectors(); 2].concat());
        self.store(&lanes, Place(room, 0));
        self.call_math(name, address, &[&[room], &others[..]].concat(), &[]);
        self.read_scratch(self.vectors())
    }
}
