//! Floating-point contraction and the order of reductions: takes every liberty with rounding that will ever be taken.
//!
//! A value must have the same bits alone and beside its gradient. So the order of each sum, and each fused multiply,
//! is fixed before reverse mode copies the code, and later passes keep to it.
//!
//! ```text
//! ~add (~mul a, b), c   =>   mul_add a, b, c
//! for[sums: 1]          =>   for[sums: 1, lanes] if it would be vectorized, else for[sums: 1, sequential]
//! ```

use super::idioms::Kernels;
use super::vectorize::Callees;
use super::{bufferization, indices, loops, reassociation, rewrite, terms};
use crate::ir::{Block, Boxes, Builder, Func, Inst, Op, Order, Rounding, Value};
use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

pub fn fix_rounding(func: &mut Func, boxes: &mut Boxes, vectorize: bool, fuse: bool) {
    let mut in_lanes = Vec::new();
    if vectorize && func.body.any(&mut |inst| inst.op.is_loop()) {
        indices::normalize(func);
        rewrite(func, |b, body| terms::separate_dots(b, body, false));
    }
    if vectorize && func.body.any(&mut |inst| is_open(inst)) {
        // A loop that is later vectorized through its calls has time to add in sequence.
        let mut callees = Callees::default();
        std::mem::swap(boxes, &mut callees.program.boxes);
        // What becomes of one nest does not depend on the others.
        let insts = func.body.insts.iter().filter(|inst| inst.any(&mut is_open)).cloned().collect();
        let mut nests =
            Func { values: func.values.clone(), body: Block { insts, ..Block::default() }, ..Func::default() };
        in_lanes = rewrite(&mut nests, |b, body| {
            bufferization::assign(b, body);
            loops::Scheduler::new(b, &mut callees, loops::Reach::Any).vector_loops(body)
        });
        *boxes = callees.program.boxes;
        in_lanes.sort();
    }
    let is_vectorized = |inst: &Inst| inst.as_index().is_some_and(|index| in_lanes.binary_search(&index).is_ok());
    if fuse {
        let mut uses = SecondaryMap::new();
        func.body.visit_uses(&mut |value| uses[value] += 1);
        rewrite(func, |b, body| {
            body.visit_mut(&mut |inst| reassociation::add_carries_last(inst, &uses));
            fuse_products(b, body, &uses);
            body.visit_mut(&mut |inst| {
                if is_vectorized(inst) {
                    fuse_terms(b, inst);
                }
            });
        });
    }
    // Nothing copies what reverse mode has written, so its own sums may still take the order that suits the lanes.
    let (is_final, mut free) = (func.sealed || !func.linear.is_empty(), FxHashSet::default());
    func.body.visit_mut(&mut |inst| {
        free.extend(inst.sums().map(|(term, _)| term).filter(|_| is_final));
        if inst.rounding != Rounding::Relaxed || !inst.results.first().is_some_and(|result| free.contains(result)) {
            inst.rounding = Rounding::Fixed;
        }
        if let (true, vector, Op::For(shape)) = (is_open(inst), is_vectorized(inst), &mut inst.op) {
            shape.order = if vector { Order::Lanes } else { Order::Sequential };
        }
    });
}

/// Fuses products into the sums of a nest that runs in lanes, where throughput counts for more than latency. The
/// runtime's dot products are not fused.
fn fuse_terms(b: &mut Builder, inst: &mut Inst) {
    if is_open(inst) && Kernels::find(inst).is_none() {
        terms::fuse(b, inst);
    }
    inst.blocks.iter_mut().flat_map(|block| &mut block.insts).for_each(|inst| fuse_terms(b, inst));
}

fn is_open(inst: &Inst) -> bool {
    matches!(inst.op, Op::For(shape) if shape.sums > 0 && shape.order == Order::Any)
}

/// Fuses each relaxed product that has one use into the relaxed addition that uses it.
fn fuse_products(b: &mut Builder, block: &mut Block, uses: &SecondaryMap<Value, u32>) {
    let mut products = FxHashMap::default();
    for mut inst in b.rewrite(block) {
        inst.blocks.iter_mut().for_each(|block| fuse_products(b, block, uses));
        match (&inst.op, &inst.args[..]) {
            _ if inst.rounding != Rounding::Relaxed => {}
            (Op::Mul | Op::Scale, &[x, y]) if uses[inst.result()] == 1 => {
                let fused = if inst.op == Op::Mul { Op::MulAdd } else { Op::ScaleAdd };
                products.insert(inst.result(), (fused, x, y));
            }
            (Op::Add, &([other, product] | [product, other]))
                if let Some((fused, x, y)) = products.remove(&product) =>
            {
                (inst.op, inst.args) = (fused, smallvec![x, y, other]);
            }
            _ => {}
        }
        b.push(inst);
    }
    *block = b.close(&block.results);
}
