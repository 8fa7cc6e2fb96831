//! Lets a cotangent that fades reach zero.
//!
//! Any factor above a half rounds the least real back to itself, so such a cotangent would stay subnormal for the rest
//! of the sweep, and many CPUs multiply those a hundred times as slowly. Flushing it in the CPU's own way would change
//! the primal values that the sweep computes again.

use super::Sweep;
use crate::ad::companions::Companions;
use crate::ir::{Block, Builder, FLUSH_PERIOD, FuncId, Inst, List, Op, Ty, Value, Values};
use rustc_hash::FxHashMap;

impl Sweep<'_, '_, '_> {
    pub(super) fn flush_in_recursion(&mut self, func: FuncId, seed: Value) -> Value {
        let fades = self.reverse.recursive.contains(&func) && self.b.ty(seed) == Ty::REAL;
        if fades { self.b.op(Op::Flush, &[seed]) } else { seed }
    }

    /// At the end of a transposed loop's body, for each `next` that is a multiple of what was `carried`.
    pub(super) fn flush_carries(&mut self, count: Value, carried: &[Value], next: &mut [Value]) {
        // The values that depend on a carry, each with whether it is scaled on the way.
        let mut scaled: FxHashMap<_, _> = carried.iter().map(|&carry| (carry, false)).collect();
        for inst in &self.b.current().insts {
            let mut found = None;
            inst.visit_uses(&mut |value| found = found.max(scaled.get(&value).copied()));
            let adds = |inst: &Inst| !inst.blocks.is_empty() || matches!(inst.op, Op::Add | Op::Sub | Op::Neg);
            let is_scaled = found.map(|is_scaled| is_scaled || inst.any(&mut |inst| !adds(inst)));
            scaled.extend(inst.results.iter().filter_map(|&result| Some((result, is_scaled?))));
        }
        if may_be_long(&self.b.values, count) {
            let fading = next.iter_mut().filter(|next| scaled.get(next) == Some(&true));
            fading.for_each(|next| *next = self.b.op(Op::Flush, &[*next]));
        }
    }

    /// At the start of a transposed loop's body, for the arrays of which each iteration makes a new version.
    pub(super) fn flush_rebuilt_arrays(&mut self, the_loop: &Inst, step: Value) {
        let is_fading = |&next: &Value| {
            self.activity.is_active(next)
                && self.b.ty(next).base == Ty::REAL.base
                && is_built(&self.b.values, &the_loop.blocks[0], next)
        };
        let arrays: List = the_loop.carries().map(|carry| carry.next).filter(is_fading).collect();
        if !arrays.is_empty() && (the_loop.op == Op::While || may_be_long(&self.b.values, the_loop.count())) {
            let shadows: List = arrays.into_iter().map(|array| self.companion(array)).collect();
            let is_due = self.b.is_flush_due(step);
            self.b.branch(is_due, |b, is_due| {
                shadows.iter().filter(|_| is_due).for_each(|&shadow| flush_cells(b, shadow));
                List::new()
            });
        }
    }
}

fn may_be_long(values: &Values, count: Value) -> bool {
    values.as_int(count).is_none_or(|count| count > FLUSH_PERIOD)
}

/// Whether a block builds an array with all its rows, so that a pass over them adds only a constant factor.
fn is_built(values: &Values, block: &Block, array: Value) -> bool {
    let Some(inst) = block.insts.iter().find(|inst| inst.results.contains(&array)) else { return false };
    if inst.op == Op::If {
        let place = inst.results.iter().position(|&result| result == array).expect("the branch gives it");
        let mut sides = inst.blocks.iter().filter(|side| !values.is_constant(side.results[place])).peekable();
        return sides.peek().is_some() && sides.all(|side| is_built(values, side, side.results[place]));
    }
    let has_new = |element| !values.ty(element).is_array() || is_built(values, &inst.blocks[0], element);
    inst.builds().any(|(element, built)| built == array && has_new(element))
}

fn flush_cells(b: &mut Builder, shadow: Value) {
    let items = if b.ty(shadow) == Ty::SHADOW { b.op(Op::Cells, &[shadow]) } else { shadow };
    let length = b.op(Op::Len, &[items]);
    b.build(length, |b, index| {
        if items == shadow {
            let row = b.op(Op::Index, &[items, index]);
            flush_cells(b, row);
        } else {
            let cell = b.op(Op::Load, &[items, index]);
            let flushed = b.op(Op::Flush, &[cell]);
            b.effect(Op::Store, &[items, index, flushed]);
        }
        List::new()
    });
}
