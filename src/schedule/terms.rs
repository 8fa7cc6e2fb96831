//! How a term joins its sum.
//!
//! A product that is to be fused into its sum is written `a * b + -0.0`. That equals the product, and passes through
//! the optimiser and reverse mode unchanged, so the value and the gradient fuse the same terms.

use crate::ir::{Block, Builder, Inst, List, Op, Rounding, Value};
use smallvec::smallvec;

pub struct Term {
    /// Takes the parts, then the total so far.
    op: Op,
    parts: List,
}

impl Term {
    pub fn of(b: &Builder, body: &Block, term: Value) -> Term {
        let is_marked = |inst: &&Inst| {
            matches!(inst.op, Op::MulAdd | Op::ScaleAdd)
                && inst.result() == term
                && b.values.bits(inst.args[2]) == Some((-0.0f64).to_bits())
        };
        match body.insts.iter().find(is_marked) {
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
    body.insts.iter().any(|inst| inst.rounding == Rounding::Loose && inst.results.contains(&term))
}

/// Marks each term of a loop that is a product.
pub fn fuse(b: &mut Builder, the_loop: &mut Inst) {
    let first = the_loop.carries().count();
    for k in first..first + the_loop.sums().count() {
        let body = &mut the_loop.blocks[0];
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
