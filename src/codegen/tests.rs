//! What programs in the language cannot aim at: exact instructions, counts and calling conventions.

use super::*;
use crate::error::ErrorKind;
use crate::ir::{Builder, Compare, IntOp, List, Op, Order, Ty, Value, Yields};
use crate::source::Span;
use gradlift_runtime::{Budget, Context};
use smallvec::smallvec;
use std::time::Duration;

struct Harness {
    code: Code,
    context: Context,
    results: usize,
}

impl Harness {
    fn new(
        mut program: Program,
        options: Options,
        params: &[Ty],
        body: impl FnOnce(&mut Builder, &[Value]) -> List,
    ) -> Self {
        let mut b = Builder::new(Span::default());
        let params = b.params(params);
        let results = body(&mut b, &params);
        let root = program.funcs.push(b.finish("test", &results));
        crate::ir::verify(&program, &[root]).unwrap();
        let budget =
            Budget { stack_bytes: 1 << 28, memory_bytes: 1 << 28, timeout: Some(Duration::from_secs(60)), threads: 1 };
        Harness {
            code: compile(&program, &[root], &Options { frees_all: true, ..options }).unwrap(),
            context: Context::new(budget),
            results: results.len(),
        }
    }

    /// For functions of scalars.
    fn call(&mut self, args: &[u64]) -> Result<Vec<u64>, Option<Diagnostic>> {
        let mut results = vec![0; self.results];
        // SAFETY: each test passes a word for each parameter.
        let outcome = unsafe { self.context.call(self.code.entry(0), args.as_ptr(), results.as_mut_ptr()) };
        assert_eq!(self.context.counters().live_bytes, 0);
        outcome.map(|()| results).map_err(|failure| self.code.diagnose(&failure))
    }
}

#[test]
fn division_rounds_down_and_never_traps() {
    let edges = [i64::MIN, i64::MIN + 1, -1000, -8, -7, -1, 0, 1, 2, 3, 7, 8, 641, 1 << 62, i64::MAX - 1, i64::MAX];
    for (op, divisor) in [IntOp::Div, IntOp::Rem].into_iter().flat_map(|op| edges.map(|divisor| (op, divisor))) {
        let mut both = Harness::new(Program::default(), Options::default(), &[Ty::INT; 2], |b, args| {
            [args[1], b.int(divisor)].map(|divisor| b.op(Op::Checked(op), &[args[0], divisor])).as_slice().into()
        });
        for dividend in edges {
            let (wide, by) = (i128::from(dividend), i128::from(divisor));
            let quotient = (wide * by.signum()).checked_div_euclid(by.abs());
            let exact = quotient.map(|quotient| if op == IntOp::Div { quotient } else { wide - quotient * by });
            let expected = exact.and_then(|exact| i64::try_from(exact).ok()).map(|exact| vec![exact as u64; 2]);
            assert_eq!(both.call(&[dividend as u64, divisor as u64]).ok(), expected, "{dividend} {op:?} {divisor}");
        }
    }
}

#[test]
fn scalars_lanes_and_constants_agree_at_every_level() {
    let edges = [f64::NAN, f64::NEG_INFINITY, -1.5, -0.0, 0.0, 2.5, f64::INFINITY];
    let reference = |op: &Op, x: f64, y: f64| match op {
        Op::Scale if (x * y).is_nan() && (x == 0.0 || y == 0.0) => 0.0,
        Op::Scale => x * y,
        _ if x.is_nan() || y.is_nan() => f64::NAN,
        Op::Min => std::cmp::min_by(x, y, f64::total_cmp),
        _ => std::cmp::max_by(x, y, f64::total_cmp),
    };
    for (level, y) in Level::available().flat_map(|level| edges.map(|y| (level, y))) {
        for op in [Op::Min, Op::Max, Op::Scale] {
            let options = Options { guarded: true, level, ..Options::default() };
            let mut forms = Harness::new(Program::default(), options, &[Ty::REAL; 2], |b, args| {
                let (constant, lanes) = (b.real(y), [args[0], args[1]].map(|arg| b.op(Op::Splat, &[arg])));
                let lanes = b.op(op.clone(), &lanes);
                smallvec![b.op(op.clone(), args), b.op(op.clone(), &[constant, args[0]]), b.op(Op::Lane(5), &[lanes])]
            });
            for x in edges {
                let expected = reference(&op, x, y);
                for bits in forms.call(&[x.to_bits(), y.to_bits()]).unwrap() {
                    let agrees =
                        if expected.is_nan() { f64::from_bits(bits).is_nan() } else { bits == expected.to_bits() };
                    assert!(agrees, "{op:?}({x}, {y}) gave {} at {level:?}", f64::from_bits(bits));
                }
            }
        }
    }
}

#[test]
fn lanes_that_overlap_in_memory_keep_their_order() {
    let mut shift = Harness::new(Program::default(), Options::default(), &[Ty::REAL; 8], |b, args| {
        let [zero, one, length] = [0, 1, 9].map(|int| b.int(int));
        let (array, lanes) = (b.typed(Op::Alloc, &[length], Ty::REAL_ARRAY), b.op(Op::Join, args));
        b.effect(Op::Store, &[array, zero, lanes]);
        let loaded = b.typed(Op::Load, &[array, zero], Ty::REAL_LANES);
        b.effect(Op::Store, &[array, one, loaded]);
        (0..9)
            .map(|index| {
                let index = b.int(index);
                b.op(Op::Index, &[array, index])
            })
            .collect()
    });
    assert_eq!(shift.call(&[1, 2, 3, 4, 5, 6, 7, 8]).unwrap(), [1, 1, 2, 3, 4, 5, 6, 7, 8]);
}

#[test]
fn own_copies_exactly_when_an_old_version_is_still_used() {
    for held in [false, true] {
        let mut copied = Harness::new(Program::default(), Options::default(), &[Ty::REAL], |b, args| {
            let (zero, one) = (b.int(0), b.int(1));
            let row = b.typed(Op::Array, &[args[0]; 2], Ty::REAL_ARRAY);
            let rows = b.typed(Op::Array, &[row], Ty::REAL_ARRAY.array());
            let row = b.op(Op::Index, &[rows, zero]);
            let tail = b.op(Op::Slice, &[row, one, one]);
            let owned = b.inst(Op::Own, &[tail], Vec::new(), &[Ty::REAL_ARRAY, Ty::BOOL]);
            if held {
                b.effect(Op::Hold, &[rows]);
            }
            smallvec![owned[1]]
        });
        assert_eq!(copied.call(&[0]).unwrap(), [u64::from(held)]);
        assert_eq!(copied.context.counters().bytes_copied, if held { 8 } else { 0 });
    }
}

#[test]
fn mutual_tail_calls_with_many_results_take_no_stack() {
    const RESULTS: [Ty; 20] = [Ty::INT; 20];
    let mut program = Program::default();
    let funcs = [program.reserve(), program.reserve()];
    let arity = [2, 30];
    for this in [0, 1] {
        let mut b = Builder::new(Span::default());
        let (params, zero) = (b.params(&vec![Ty::INT; arity[this]]), b.int(0));
        let done = b.compare(Compare::Eq, params[0], zero);
        let results = b.branch(done, |b, done| match done {
            true => (0..20).map(|k| b.offset(params[arity[this] - 1], k)).collect(),
            false => {
                let mut args = vec![b.offset(params[arity[this] - 1], 2); arity[1 - this]];
                args[0] = b.offset(params[0], -1);
                b.inst(Op::Call(funcs[1 - this]), &args, Vec::new(), &RESULTS)
            }
        });
        program.funcs[funcs[this]] = b.finish("bounce", &results);
    }
    let call = |b: &mut Builder, args: &[Value]| b.inst(Op::Call(funcs[0]), args, Vec::new(), &RESULTS);
    let mut bounce = Harness::new(program, Options::default(), &[Ty::INT; 2], call);
    assert_eq!(bounce.code.entry(0).big_stack, None);
    assert_eq!(bounce.call(&[10_000_001, 0]).unwrap(), Vec::from_iter(20_000_002..20_000_022));
}

#[test]
fn deep_lists_are_built_and_freed_and_limits_leave_the_context_usable() {
    let mut program = Program::default();
    let (cell, build) = (program.boxes.reserve(), program.reserve());
    let list = Ty::boxed(cell);
    program.boxes.define(cell, vec![Ty::INT, list]);
    let mut b = Builder::new(Span::default());
    let (length, zero) = (b.param(Ty::INT), b.int(0));
    let empty = b.compare(Compare::Eq, length, zero);
    let built = b.branch(empty, |b, empty| {
        if empty {
            return smallvec![b.blank(list)];
        }
        let shorter = b.offset(length, -1);
        let tail = b.typed(Op::Call(build), &[shorter], list);
        smallvec![b.typed(Op::Pack, &[length, tail], list)]
    });
    program.funcs[build] = b.finish("build", &built);
    let mut head = Harness::new(program, Options::default(), &[Ty::INT], |b, args| {
        let built = b.typed(Op::Call(build), args, list);
        smallvec![b.typed(Op::Field(0), &[built], Ty::INT)]
    });
    for (stack_bytes, memory_bytes, word) in [(1 << 16, 1 << 20, "stack"), (1 << 26, 1 << 20, "memory")] {
        head.context = Context::new(Budget { stack_bytes, memory_bytes, timeout: None, threads: 1 });
        assert!(head.call(&[100_000]).unwrap_err().unwrap().message.contains(word));
        assert_eq!(head.call(&[100]).unwrap(), [100]);
    }
    head.context = Context::new(Budget { stack_bytes: 1 << 28, memory_bytes: 1 << 28, timeout: None, threads: 1 });
    assert_eq!(head.call(&[1_000_000]).unwrap(), [1_000_000]);
}

#[test]
fn an_endless_loop_times_out_or_is_cancelled() {
    let mut spin = Harness::new(Program::default(), Options::default(), &[Ty::INT], |b, args| {
        b.open_for(&[]);
        b.close_for(args[0], &[], Order::Sequential, Yields::default()).carries
    });
    let budget = Budget { stack_bytes: 0, memory_bytes: 0, timeout: Some(Duration::from_millis(20)), threads: 1 };
    let canceller = spin.context.canceller();
    std::thread::spawn(move || canceller.cancel());
    assert_eq!(spin.call(&[1 << 60]).unwrap_err().unwrap().kind, ErrorKind::Cancelled);
    assert!(spin.call(&[10]).is_ok());
    spin.context = Context::new(budget);
    assert_eq!(spin.call(&[1 << 60]).unwrap_err().unwrap().kind, ErrorKind::Limit);
}
