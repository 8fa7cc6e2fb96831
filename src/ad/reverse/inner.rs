//! Reverse derivatives whose gradients are only added to the cotangents of the derivative around them.
//!
//! The transpose of a rule or of an inner derivative ends in one. A gradient is as large as its argument, however
//! little of that was read, so each such call would cost as much as the arrays that it captures. It is given the outer
//! shadows to accumulate in instead.

use super::Sweep;
use crate::ad::companions::Companions;
use crate::ad::nested::{Changes, present};
use crate::ad::{picked, spread};
use crate::error::Outcome;
use crate::ir::{Derivative, Inst, List, Mode, Op, Value};
use rustc_hash::FxHashSet;
use std::sync::Arc;

impl Sweep<'_, '_, '_> {
    /// Looks at the code written since `start`, which gives `cotangents` for `args`. Those that it now accumulates by
    /// itself become `None`.
    pub(super) fn accumulate_directly(
        &mut self,
        start: usize,
        args: &[Value],
        cotangents: &mut Changes,
    ) -> Outcome<()> {
        let written = &self.b.current().insts[start..];
        let Some(position) = written.iter().rposition(|inst| matches!(inst.op, Op::Derive(_))) else { return Ok(()) };
        let (inst, mut used) = (written[position].clone(), FxHashSet::default());
        written[position..].iter().for_each(|later| later.visit_uses(&mut |value| _ = used.insert(value)));
        let Op::Derive(derivative) = &inst.op else { unreachable!("the operation was just found") };
        let Mode::Reverse { seeded } = &derivative.mode else { return Ok(()) };
        let (results, gradients) = inst.results.split_at(seeded.len());

        // For each gradient that is an array or box, the active argument that it goes to.
        let mut targets = Changes::new();
        for &gradient in gradients {
            let mut takers = args.iter().zip(&*cotangents).filter(|(_, taken)| **taken == Some(gradient));
            let (target, on_heap) = (takers.next().map(|(&arg, _)| arg), self.b.ty(gradient).is_heap());
            if on_heap && (takers.next().is_some() || used.contains(&gradient)) {
                return Ok(());
            }
            targets.push(if on_heap { target.filter(|&arg| self.activity.is_active(arg)) } else { Some(gradient) });
        }
        let (on_heap, reals): (List, List) =
            gradients.iter().copied().partition(|&gradient| self.b.ty(gradient).is_heap());
        if on_heap.is_empty() {
            return Ok(());
        }
        let wrt = present(&spread(&derivative.wrt, &targets).into_iter().map(|target| *target?).collect::<Changes>());
        let (point, seeds) = inst.args.split_at(wrt.len());
        let held: List = picked(point, &wrt).filter(|&arg| self.b.ty(arg).is_heap()).collect();
        let narrowed = Arc::new(Derivative { wrt, ..Derivative::clone(derivative) });
        let sweep = self.reverse.expander.sweep(&narrowed, inst.span)?;

        self.reverse.evidently_linear = false;
        let rest = self.b.current().insts.split_off(start + position + 1);
        self.b.current().insts.pop();
        let shadowed: List = targets.into_iter().flatten().filter(|&target| self.b.ty(target).is_heap()).collect();
        let shadows: List = shadowed.into_iter().map(|target| self.companion(target)).collect();
        let (args, results) = ([point, &shadows, seeds].concat().into(), [results, &reals].concat().into());
        self.b.push(Inst { op: Op::Call(sweep), args, results, blocks: Vec::new(), ..inst });
        // The cells are not the inner derivative's own, so a write there must copy.
        held.into_iter().for_each(|arg| self.b.effect(Op::Hold, &[arg]));
        self.b.current().insts.extend(rest);
        cotangents.iter_mut().for_each(|cotangent| _ = cotangent.take_if(|taken| on_heap.contains(taken)));
        Ok(())
    }
}
