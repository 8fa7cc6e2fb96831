//! Tests every access at run time, for the tests of the compiler itself: a check that a pass has lost then shows as an
//! internal error, whether or not the result depends on it.

use super::{Block, Builder, Compare, Fault, FuncId, Inst, IntOp, Kernel, LANES, List, Op, Program, Ty, Value};
use crate::source::Span;
use gradlift_runtime::kernels::matrix::Product;
use std::mem::take;

pub fn audit(program: &mut Program, roots: &[FuncId]) {
    for id in program.reachable(roots) {
        let func = &mut program.funcs[id];
        let mut b = Builder::over(take(&mut func.values), Span::default());
        audit_block(&mut b, &mut func.body);
        func.values = b.values;
    }
}

fn audit_block(b: &mut Builder, block: &mut Block) {
    for mut inst in b.rewrite(block) {
        inst.blocks.iter_mut().for_each(|block| audit_block(b, block));
        b.span = inst.span;
        audit_inst(b, &inst);
        b.push(inst);
    }
    *block = b.close(&block.results);
}

fn audit_inst(b: &mut Builder, inst: &Inst) {
    let zero = b.int(0);
    let interleaved = |b: &mut Builder, length| {
        let lanes = b.int(LANES as i64);
        b.int_op(IntOp::Mul, length, lanes)
    };
    match (&inst.op, &inst.args[..]) {
        (Op::Index | Op::Load | Op::Set | Op::Take | Op::Store | Op::Put | Op::Accumulate, &[array, index, ..]) => {
            let in_lanes = inst.args.iter().chain(&inst.results).any(|&value| b.ty(value).is_lanes());
            let width = b.int(if in_lanes { LANES as i64 } else { 1 });
            within(b, array, index, width);
        }
        (Op::LoadPairs | Op::StorePairs, [array, firsts @ ..]) => {
            let width = b.int(2);
            firsts[..LANES / 2].iter().for_each(|&first| within(b, *array, first, width));
        }
        (Op::Slice, &[array, start, length]) => within(b, array, start, length),
        (Op::ArgExtreme { .. }, &[array, length]) => {
            let one = b.int(1);
            [one, length].into_iter().for_each(|length| within(b, array, zero, length));
        }
        (
            &Op::Kernel(Kernel::Matrix { product, interleaved: in_lanes, .. }),
            &[per_row, per_column, rows, height, width, start],
        ) => {
            for (vector, length) in [(per_row, height), (per_column, width)] {
                let length = if in_lanes { interleaved(b, length) } else { length };
                within(b, vector, zero, length);
            }
            within(b, rows, zero, height);
            b.build(height, |b, index| {
                let row = b.op(Op::Index, &[rows, index]);
                let row = if product == (Product::Outer { shadows: true }) { b.op(Op::Cells, &[row]) } else { row };
                within(b, row, start, width);
                List::new()
            });
        }
        (Op::Kernel(kernel), [operands @ .., length]) => {
            let in_lanes = match kernel {
                Kernel::AddToLanes { .. } | Kernel::LaneExtremes { .. } => Some(0),
                Kernel::LaneDots { .. } => Some(1),
                Kernel::AddFromLanes => Some(2),
                _ => None,
            };
            for (k, &array) in operands.iter().enumerate() {
                if b.ty(array) == Ty::REAL_ARRAY {
                    let length = if in_lanes == Some(k) { interleaved(b, *length) } else { *length };
                    within(b, array, zero, length);
                }
            }
        }
        (Op::For(_), &[count, ..]) => {
            let ok = b.compare(Compare::Le, zero, count);
            b.effect(Op::Assert(Fault::Unchecked), &[ok, zero, count, zero]);
        }
        _ => {}
    }
}

fn within(b: &mut Builder, array: Value, start: Value, width: Value) {
    let (zero, length) = (b.int(0), b.op(Op::Len, &[array]));
    let last = b.int_op(IntOp::Sub, length, width);
    let tests = [(zero, width), (zero, start), (start, last)].map(|(low, high)| b.compare(Compare::Le, low, high));
    let ok = tests.into_iter().reduce(|all, one| b.op(Op::And, &[all, one])).expect("there are tests");
    b.effect(Op::Assert(Fault::Unchecked), &[ok, start, width, length]);
}
