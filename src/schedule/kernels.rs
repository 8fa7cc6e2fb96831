//! Loops that only take dot products and add multiples of strips. Long ones go to the runtime, whose vectors are wider
//! than Cranelift's.

use crate::ir::{Builder, Compare, Inst, IntOp, Kernel, List, Op, Order, Value, Values};
use rustc_hash::{FxHashMap, FxHashSet};

/// From this length on, wider vectors pay for the call.
const MIN_LENGTH: i64 = 32;

/// Consecutive reals of an array, from `start` on.
#[derive(Clone, Copy)]
struct Strip {
    array: Value,
    start: Option<Value>,
}

pub struct Kernels {
    dots: Vec<[Strip; 2]>,
    /// Each as target, factor and source.
    additions: Vec<(Strip, Option<Value>, Strip)>,
}

struct Body<'a> {
    index: Value,
    local: FxHashSet<Value>,
    definitions: FxHashMap<Value, &'a Inst>,
}

impl Body<'_> {
    fn outer(&self, value: Value) -> Option<Value> {
        (!self.local.contains(&value)).then_some(value)
    }

    /// Tries `pattern` on the two arguments of the operation that defines a value, in either order.
    fn commuted<T>(&self, value: Value, ops: &[Op], pattern: impl Fn(Value, Value) -> Option<T>) -> Option<T> {
        let args = &self.definitions.get(&value).filter(|inst| ops.contains(&inst.op))?.args;
        pattern(args[0], args[1]).or_else(|| pattern(args[1], args[0]))
    }

    fn strip(&self, array: Value, index: Value) -> Option<Strip> {
        let shifted = |step, start| self.outer(start).filter(|_| step == self.index);
        let start =
            if index == self.index { None } else { Some(self.commuted(index, &[Op::Int(IntOp::Add)], shifted)?) };
        Some(Strip { array: self.outer(array)?, start })
    }

    fn read(&self, value: Value) -> Option<Strip> {
        let args = &self.definitions.get(&value).filter(|inst| inst.op == Op::Index)?.args;
        self.strip(args[0], args[1])
    }
}

impl Kernels {
    pub fn find(values: &Values, the_loop: &Inst, order: Order) -> Option<Kernels> {
        let block = &the_loop.blocks[0];
        let is_plain = |inst: &Inst| matches!(inst.op, Op::Int(_) | Op::Index | Op::Mul | Op::Scale | Op::Accumulate);
        let too_short = values.as_int(the_loop.args[0]).is_some_and(|count| count < MIN_LENGTH);
        if too_short || order == Order::Sequential || the_loop.args.len() > 1 || !block.insts.iter().all(is_plain) {
            return None;
        }
        let definitions = block.insts.iter().filter_map(|inst| Some((*inst.results.first()?, inst))).collect();
        let body = Body { index: block.params[0], local: block.defined().collect(), definitions };
        let dot = |(term, _)| body.commuted(term, &[Op::Mul], |a, b| Some([body.read(a)?, body.read(b)?]));
        let addition = |inst: &Inst| {
            let scaled = |factor, item| Some((Some(body.outer(factor)?), body.read(item)?));
            let plain = body.read(inst.args[2]).map(|source| (None, source));
            let (factor, source) = plain.or_else(|| body.commuted(inst.args[2], &[Op::Scale], scaled))?;
            Some((body.strip(inst.args[0], inst.args[1])?, factor, source))
        };
        Some(Kernels {
            dots: the_loop.sums().map(dot).collect::<Option<_>>()?,
            additions: block
                .insts
                .iter()
                .filter(|inst| inst.op == Op::Accumulate)
                .map(addition)
                .collect::<Option<_>>()?,
        })
    }

    /// Does the first `length` iterations by kernels if they are many, else by `inline`. Gives the sums.
    pub fn write_if_long(self, b: &mut Builder, length: Value, inline: impl FnOnce(&mut Builder) -> List) -> List {
        let least = b.int(MIN_LENGTH);
        let long = b.compare(Compare::Le, least, length);
        let view = |b: &mut Builder, strip: Strip| match strip.start {
            Some(start) => b.op(Op::Slice, &[strip.array, start, length]),
            None => strip.array,
        };
        b.open();
        for (target, factor, source) in self.additions {
            let (target, source) = (view(b, target), view(b, source));
            match factor {
                Some(factor) => b.effect(Op::Kernel(Kernel::AddScaled), &[target, factor, source, length]),
                None => b.effect(Op::Kernel(Kernel::AddInto), &[target, source, length]),
            }
        }
        let dot = |strips: [Strip; 2]| {
            let [x, y] = strips.map(|strip| view(b, strip));
            b.op(Op::Kernel(Kernel::Dot), &[x, y, length])
        };
        let sums: List = self.dots.into_iter().map(dot).collect();
        let by_kernels = b.close(&sums);
        b.open();
        let sums = inline(b);
        let inlined = b.close(&sums);
        b.join(long, by_kernels, inlined)
    }
}
