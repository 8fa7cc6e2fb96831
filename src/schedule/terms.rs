//! How a term joins its sum.
//!
//! A product that is to be fused into its sum is written `a * b + -0.0`. That equals the product, and passes through
//! the optimiser and reverse mode unchanged, so the value and the gradient fuse the same terms.

use super::idioms::Kernels;
use crate::ir::{Block, Builder, Inst, List, Op, Order, Rounding, Ty, Value};
use smallvec::smallvec;

pub struct Term {
    /// Takes the parts, then the total so far.
    op: Op,
    parts: List,
}

impl Term {
    pub fn of(b: &Builder, body: &Block, term: Value) -> Term {
        match body.insts.iter().find(|inst| inst.is_fused_term(&b.values) && inst.result() == term) {
            Some(product) => Term { op: product.op.clone(), parts: product.args[..2].into() },
            None => Term { op: Op::Add, parts: smallvec![term] },
        }
    }

    /// The same with each part changed, for another copy of the body or for lanes. Zero parts add nothing.
    pub fn map(&self, change: impl FnMut(Value) -> Value) -> Term {
        Term { op: self.op.clone(), parts: self.parts.iter().copied().map(change).collect() }
    }

    pub fn add_to(&self, b: &mut Builder, total: Value) -> Value {
        b.op(self.op.clone(), &[&self.parts[..], &[total]].concat())
    }
}

/// Whether a term is one of cotangents, which may be added in any order whatever its loop says.
pub fn is_free(body: &Block, term: Value) -> bool {
    body.insts.iter().any(|inst| inst.rounding == Rounding::Relaxed && inst.results.contains(&term))
}

/// Marks each term of a loop that is a product.
pub fn fuse(b: &mut Builder, the_loop: &mut Inst) {
    let first = the_loop.carries().count();
    for k in first..first + the_loop.sums().count() {
        let body = the_loop.body_mut();
        let is_product = |inst: &&Inst| matches!(inst.op, Op::Mul | Op::Scale) && inst.result() == body.results[k];
        if let Some(mut product) = body.insts.iter().find(is_product).cloned() {
            product.op = if product.op == Op::Mul { Op::MulAdd } else { Op::ScaleAdd };
            product.args.push(b.real(-0.0));
            body.results[k] = b.values.fresh(b.ty(body.results[k]));
            product.results[0] = body.results[k];
            body.insts.push(product);
        }
    }
}

/// The tangent of a dot product has two products in each term. Inside another loop it becomes two dot products, which
/// kernels can take.
pub fn separate_dots(b: &mut Builder, block: &mut Block, in_loop: bool) {
    for mut inst in b.rewrite(block) {
        let inside = in_loop || inst.op.is_loop();
        inst.blocks.iter_mut().for_each(|block| separate_dots(b, block, inside));
        let is_open = matches!(inst.op, Op::For(shape) if shape.sums > 0 && shape.order == Order::Any);
        let is_innermost = || inst.body().insts.iter().all(|inner| inner.blocks.is_empty());
        let separated = (in_loop && is_open && is_innermost()).then(|| separate(b, &inst));
        b.current().insts.extend(separated.flatten().unwrap_or(vec![inst]));
    }
    *block = b.close(&block.results);
}

/// The loop with a sum for each side of a relaxed addition, and then the additions of their totals.
fn separate(b: &mut Builder, the_loop: &Inst) -> Option<Vec<Inst>> {
    let (body, first) = (the_loop.body(), the_loop.carries().count());
    let is_relaxed_sum = |inst: &&Inst| inst.op == Op::Add && inst.rounding == Rounding::Relaxed;
    let sides = |term| body.insts.iter().filter(is_relaxed_sum).find(|inst| inst.result() == term);
    the_loop.sums().find_map(|(term, _)| sides(term))?;
    let (mut separated, mut additions) = (the_loop.clone(), Vec::new());
    for (k, (term, total)) in (first..).zip(the_loop.sums()) {
        if let Some(sum) = sides(term)
            && let [left, right] = sum.args[..]
        {
            let totals = [b.values.fresh(Ty::REAL), separated.add_sum(&mut b.values, right)];
            (separated.body_mut().results[k], separated.results[k]) = (left, totals[0]);
            additions.push(Inst { args: totals[..].into(), results: smallvec![total], ..sum.clone() });
        }
    }
    Kernels::find(&separated).map(|_| std::iter::once(separated).chain(additions).collect())
}
