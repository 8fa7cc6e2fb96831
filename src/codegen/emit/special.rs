//! Special functions: calls to the runtime or, with AVX-512, their usual paths inlined from its traces.

use super::{Emitter, Label, Place, Word, Words};
use crate::codegen::ownership::Point;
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
        if wide {
            self.call_on_lanes(&format!("wide {name}"), address, &args)
        } else {
            self.call_math(name, address, &args, &[F64])
        }
    }

    /// Translates a function of lanes, step by step together with its twin if that comes next. Each then fills the
    /// time that the other waits.
    pub(super) fn special_functions(&mut self, first: &Inst, rest: &mut &[Inst]) {
        let Some(trace) = self.trace(first) else { return self.operation(first) };
        let is_twin = |next: &&Inst| {
            let is_counted = [Point::After(first), Point::Before(*next), Point::After(*next)]
                .iter()
                .any(|at| self.plan.contains_key(at));
            next.op == first.op
                && self.ty(next.result()).is_lanes()
                && next.args[1..] == first.args[1..]
                && next.subject() != first.result()
                && !is_counted
        };
        let insts: Vec<_> = [first].into_iter().chain(rest.first().filter(is_twin)).collect();
        *rest = &rest[insts.len() - 1..];
        let args: Vec<_> = insts.iter().map(|inst| self.all_words(&inst.args)).collect();
        let (rare, done) = (self.cold_label(), self.label(&[F64X8; 2][..insts.len()]));
        let results = self.replay(&trace, &args, rare);
        self.jump(done, &results);
        self.enter(rare);
        let results: Words = insts.iter().flat_map(|inst| self.special_function(inst)).collect();
        self.jump(done, &results);
        let results = self.enter(done);
        insts.iter().zip(results).for_each(|(inst, result)| self.bind(&inst.results, &[result]));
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

    /// Gives a result for each list of arguments, or leaves for `rare` if a lane needs another path.
    fn replay(&mut self, trace: &Trace, args: &[Words], rare: Label) -> Words {
        let mut runs = vec![Vec::with_capacity(trace.steps.len()); args.len()];
        for step in &trace.steps {
            for (words, args) in runs.iter_mut().zip(args) {
                let word = self.step(step, trace, args, words);
                words.push(word);
            }
            if let Step::Require(mask) = *step {
                let all = runs.iter().map(|words| words[mask]).reduce(|all, one| self.b.ins().band(all, one));
                let is_usual = self.b.ins().vall_true(all.expect("there is a run"));
                self.proceed_if(is_usual, rare);
            }
        }
        runs.iter().map(|words| words[trace.result]).collect()
    }

    /// `words` are those of the steps before it.
    fn step(&mut self, step: &Step, trace: &Trace, args: &[Word], words: &[Word]) -> Word {
        let word = |k: usize| words[k];
        let is_zero = |k: usize| matches!(trace.steps[k], Step::Constant(value) if value.to_bits() == 0);
        match *step {
            Step::Argument(k) => args[k.min(args.len() - 1)],
            Step::Constant(value) => self.constant(F64X8, value.to_bits()),
            Step::Lookup(indices, ref table) => {
                let [low, high] = [&table[..8], &table[8..]].map(|half| self.constant_lanes(half));
                self.intrinsic(Intrinsic::Lookup, &[word(indices), low, high], F64X8)
            }
            Step::Binary(Operator::Sub, [x, y]) if is_zero(y) => word(x),
            Step::Binary(operator, operands) => self.operator(operator, operands.map(word)),
            Step::Sqrt(x) => self.b.ins().sqrt(word(x)),
            Step::MulAdd([a, b, c]) => self.b.ins().fma(word(a), word(b), word(c)),
            Step::ShiftLeft(x, count) => self.b.ins().ishl_imm_s(word(x), i64::from(count)),
            Step::ShiftRight(x, count) => self.b.ins().ushr_imm_s(word(x), i64::from(count)),
            Step::Select([mask, yes, no]) => self.b.ins().bitselect(word(mask), word(yes), word(no)),
            Step::Require(mask) => word(mask),
        }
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
