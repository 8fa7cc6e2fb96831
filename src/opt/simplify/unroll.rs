//! Full unrolling of loops with a small constant count, so that short arrays become scalars.

use super::{SHORT, Simplifier};
use crate::ir::{Block, Inst, LANES, List, Op, Order, Renaming, Rounding};

/// The most instructions to make of a loop that is too short for lanes.
const BUDGET: usize = 2000;
/// The same for a loop that fills the lanes, or that holds loops which may stay.
const TIGHT_BUDGET: usize = 320;

impl Simplifier<'_> {
    pub(super) fn should_unroll(&mut self, inst: &Inst) -> bool {
        let (Op::For(shape), Some(count)) = (&inst.op, self.int(inst.count())) else { return false };
        let count = count as usize;
        if count <= 1 {
            return true;
        }
        if count > SHORT || self.growth.room == 0 || (shape.sums > 0 && shape.order != Order::Any) {
            return false;
        }
        let body = inst.body();
        let mut has_long_loop = false;
        let size = self.unrolled_size(body, count, &mut has_long_loop).saturating_mul(count);
        let budget = match count >= LANES || has_long_loop {
            false => BUDGET,
            true if self.handles_short_arrays(inst, count) => TIGHT_BUDGET * if count < LANES { 2 } else { 1 },
            true => 0,
        };
        let fits = size <= budget.min(self.growth.room);
        if fits {
            self.growth.room = self.growth.room.saturating_sub(count * body.size());
        }
        fits
    }

    /// An inner loop of unknown count may become short too, as in a triangle; it is taken to run half as often.
    fn unrolled_size(&self, block: &Block, outer_count: usize, has_long_loop: &mut bool) -> usize {
        let size = |inst: &Inst| {
            let count = inst.as_counted().map(|_| self.replaced.get(inst.count()));
            let copies = match count {
                Some(count) if self.is_short(count) => self.int(count).map_or(1, |count| count as usize),
                _ if inst.op.is_loop() => {
                    let may_shorten = count.is_some_and(|count| !self.b.values.is_constant(count))
                        && count.is_some_and(|count| self.places[count].depth == 0);
                    *has_long_loop |= !may_shorten;
                    if may_shorten { outer_count.div_ceil(2) } else { 1 }
                }
                _ => 1,
            };
            let inside = inst.blocks.iter().map(|block| self.unrolled_size(block, outer_count, has_long_loop));
            inside.fold(0, usize::saturating_add).saturating_mul(copies).saturating_add(1)
        };
        block.insts.iter().map(size).fold(0, usize::saturating_add)
    }

    fn handles_short_arrays(&self, inst: &Inst, count: usize) -> bool {
        let mut found = inst.builds().next().is_some() && (count < LANES || !self.growth.keeps_lanes);
        inst.visit_uses(&mut |value| found |= self.args_of(self.replaced.get(value), &Op::Array).is_some());
        found
    }

    pub(super) fn unroll(&mut self, inst: Inst) {
        let (Op::For(shape), Some(count)) = (&inst.op, self.int(inst.count())) else { unreachable!("a known count") };
        let kept = shape.carries + shape.sums;
        let mut state = List::from(inst.initials());
        state.resize(kept, self.b.real(0.0));
        let mut arrays = vec![List::new(); inst.results.len() - kept];
        let mut renaming = Renaming::default();
        for index in 0..count {
            let args = [&[self.b.int(index)], &state[..shape.carries]].concat();
            self.b.open();
            let yields = self.b.inline(None, &mut renaming, inst.body(), &args);
            let copy = self.b.close(&yields);
            let yields = self.splice(copy);
            self.b.span = inst.span;
            self.b.rounding = if shape.order == Order::Any { Rounding::Relaxed } else { Rounding::Fixed };
            state[..shape.carries].copy_from_slice(&yields[..shape.carries]);
            for k in shape.carries..kept {
                state[k] = self.op(Op::Add, &[state[k], yields[k]]);
            }
            arrays.iter_mut().zip(&yields[kept..]).for_each(|(array, &element)| array.push(element));
        }
        for (elements, &array) in arrays.iter().zip(&inst.results[kept..]) {
            state.push(self.typed(Op::Array, elements, self.b.ty(array)));
        }
        self.replaced.alias_all(&inst.results, &state);
    }
}
