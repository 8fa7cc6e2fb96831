//! Inner loops that multiply a shared array with an interleaved one, as in a matrix times each lane's vector. The
//! runtime holds all the lanes in one register, so long ones go to it.

use super::Vectorizer;
use super::forms::{Form, position};
use crate::ir::{Block, Inst, Kernel, List, Op, Ty, Value};
use crate::schedule::idioms::{Kernels, Strip, by_length};

/// From this count on, one register for all the lanes pays for the call.
const MIN_COUNT: i64 = 12;

#[derive(Clone, Copy)]
enum View {
    Shared(Value),
    Interleaved(Value),
}

impl Vectorizer<'_> {
    /// Puts the loop that was just written for `the_loop` beside kernels that do the same, if there are such.
    pub(super) fn offer_kernels(&mut self, the_loop: &Inst) -> Option<()> {
        let is_offered = self.rows.in_kernels.contains(&the_loop.as_index()?);
        let kernels = Kernels::find(the_loop).filter(|_| self.mask.is_none() && !is_offered)?;
        let count = self.lane(the_loop.count(), 0);
        // Writing the kernels may add to the open block, and they must see that.
        let written = self.b.current().insts.pop()?;
        self.b.open();
        let sums = self.call_kernels(&kernels, count);
        let by_kernels = self.b.close(sums.as_deref().unwrap_or_default());
        if sums.is_none() {
            self.b.push(written);
            return None;
        }
        let inline = Block { results: written.results.clone(), insts: vec![written], ..Block::default() };
        let sums = by_length(self.b, count, MIN_COUNT, by_kernels, inline);
        the_loop.results.iter().zip(sums).for_each(|(&total, lanes)| self.define(total, Form::Vector(lanes)));
        Some(())
    }

    fn call_kernels(&mut self, kernels: &Kernels, count: Value) -> Option<List> {
        for addition in &kernels.additions {
            let is_unfused = addition.fused != Some(true);
            let (kernel, target, source) =
                match (self.view(addition.target, count)?, self.view(addition.source, count)?) {
                    (View::Interleaved(to), View::Shared(from)) if is_unfused => {
                        (Kernel::AddToLanes { absorbing: addition.absorbing }, to, from)
                    }
                    (View::Shared(to), View::Interleaved(from)) if addition.fused.is_none() => {
                        (Kernel::AddFromLanes, to, from)
                    }
                    _ => return None,
                };
            let factor = addition.factor.filter(|_| !addition.negated)?;
            let factors = if kernel == Kernel::AddFromLanes { self.where_counted(factor) } else { self.vector(factor) };
            self.b.effect(Op::Kernel(kernel), &[target, factors, source, count]);
        }
        let mut sums = List::new();
        for dot in &kernels.dots {
            let ([View::Shared(weights), View::Interleaved(lanes)] | [View::Interleaved(lanes), View::Shared(weights)]) =
                [self.view(dot.strips[0], count)?, self.view(dot.strips[1], count)?]
            else {
                return None;
            };
            let kernel = (!dot.negated).then_some(Kernel::LaneDots { absorbing: dot.absorbing })?;
            sums.push(self.b.typed(Op::Kernel(kernel), &[weights, lanes, count], Ty::REAL_LANES));
        }
        Some(sums)
    }

    fn view(&mut self, strip: Strip, count: Value) -> Option<View> {
        strip.column.is_none().then_some(())?;
        let start = match strip.start.map(|start| self.form(start)) {
            Some(Form::Uniform(start)) => Some(start),
            Some(_) => return None,
            None => None,
        };
        let copy = self.rows.stand_ins.get(&strip.array).filter(|_| start.is_none());
        Some(match (copy.map_or(self.form(strip.array), |&copy| Form::Interleaved(copy)), start) {
            (Form::Uniform(array), None) => View::Shared(array),
            (Form::Uniform(array), Some(start)) => View::Shared(self.b.op(Op::Slice, &[array, start, count])),
            (Form::Interleaved(array), None) => View::Interleaved(array),
            (Form::Interleaved(array), Some(start)) => {
                let [start, length] = [start, count].map(|index| position(self.b, Ty::REAL_ARRAY, index));
                View::Interleaved(self.b.op(Op::Slice, &[array, start, length]))
            }
            _ => return None,
        })
    }
}
