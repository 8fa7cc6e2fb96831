//! Tests accesses at run time, so that one which a pass has left without its check is an internal error.

use super::verify::unproved;
use super::{Block, Builder, Compare, Extent, Fault, Func, Inst, IntOp, Kernel, List, Op};
use crate::source::Span;
use gradlift_runtime::kernels::matrix::Product;
use rustc_hash::FxHashSet;
use std::mem::take;

/// For the tests of the compiler itself.
pub fn audit_all(func: &mut Func) {
    audit(func, &mut || true);
}

/// Gives a test to each access that the verifier cannot prove to be in range.
pub fn audit_unproved(func: &mut Func) {
    let unproved: FxHashSet<_> = unproved(func).into_iter().map(std::ptr::from_ref).collect();
    if !unproved.is_empty() {
        let mut chosen = Vec::new();
        func.body.visit(&mut |inst| chosen.push(unproved.contains(&std::ptr::from_ref(inst))));
        let mut chosen = chosen.into_iter();
        audit(func, &mut || chosen.next() == Some(true));
    }
}

/// `is_chosen` is asked once for each instruction, in the order of [`Block::visit`].
fn audit(func: &mut Func, is_chosen: &mut impl FnMut() -> bool) {
    let mut b = Builder::over(take(&mut func.values), Span::default()).trusted();
    audit_block(&mut b, &mut func.body, is_chosen);
    func.values = b.values;
}

fn audit_block(b: &mut Builder, block: &mut Block, is_chosen: &mut impl FnMut() -> bool) {
    for mut inst in b.rewrite(block) {
        if is_chosen() {
            b.span = inst.span;
            inst.extents(&b.values).into_iter().for_each(|extent| test(b, extent));
            test_rows(b, &inst);
        }
        inst.blocks.iter_mut().for_each(|block| audit_block(b, block, is_chosen));
        b.push(inst);
    }
    *block = b.close(&block.results);
}

fn test_rows(b: &mut Builder, inst: &Inst) {
    if let (&Op::Kernel(Kernel::Matrix { product, .. }), &[_, _, rows, height, width, start]) =
        (&inst.op, &inst.args[..])
    {
        b.build(height, |b, index| {
            let row = b.op(Op::Index, &[rows, index]);
            let row = if product == (Product::Outer { shadows: true }) { b.op(Op::Cells, &[row]) } else { row };
            test(b, Extent { array: Some(row), start: Some(start), count: Some(width), scale: 1, least: 0 });
            List::new()
        });
    }
}

fn test(b: &mut Builder, Extent { array, start, count, scale, least }: Extent) {
    let [zero, least, scale] = [0, least, scale].map(|constant| b.int(constant));
    let (start, width) = (start.unwrap_or(zero), count.map_or(scale, |count| b.int_op(IntOp::Mul, count, scale)));
    let length = array.map_or(width, |array| b.op(Op::Len, &[array]));
    let last = b.int_op(IntOp::Sub, length, width);
    let tests = [(least, width), (zero, start), (start, last)].map(|(low, high)| b.compare(Compare::Le, low, high));
    let ok = tests.into_iter().reduce(|all, one| b.op(Op::And, &[all, one])).expect("there are tests");
    b.effect(Op::Assert(Fault::Unchecked), &[ok, start, width, length]);
}
