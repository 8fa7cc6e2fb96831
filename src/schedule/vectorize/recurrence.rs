//! Loop distribution within a group, for loops that carry values from one iteration to the next.
//!
//! Only the instructions that lead from a carry to its next value have to run in sequence. They are written once per
//! lane, after all that they need and before all that merely reads them, which both run in lanes.

use super::descent::in_order;
use super::forms::Form;
use super::{Attempt, Obstacle, Vectorizer};
use crate::ir::{Carry, Effect, Effects, Inst, List, Op, Renaming, Ty, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// The most instructions that are written once per lane.
const MAX_SERIAL: usize = 64;

/// The operation of a carry that only keeps a running minimum or maximum. Any order gives the same, so it needs no
/// recurrence.
pub fn extreme(the_loop: &Inst, carry: Carry) -> Option<Op> {
    let body = the_loop.body();
    let step = body.insts.iter().find(|inst| matches!(inst.op, Op::Min | Op::Max) && inst.result() == carry.next)?;
    let mut uses = 0;
    body.visit_uses(&mut |value| uses += usize::from(value == carry.param || value == carry.next));
    (step.args.contains(&carry.param) && uses == 2).then(|| step.op.clone())
}

impl Vectorizer<'_> {
    /// Writes instructions for one group, given the carries before it. Gives the carries after it.
    pub(super) fn recur(&mut self, carries: &[Carry], insts: &[&Inst], carried: &[Value]) -> Attempt<List> {
        let [before, serial, after] = stages(carries, insts);
        let size: usize =
            serial.iter().map(|inst| 1 + inst.blocks.iter().map(|block| block.size()).sum::<usize>()).sum();
        // The copies are not scheduled, so nothing would turn their sums into carries.
        let is_fixed = |inst: &&Inst| {
            inst.any(&mut |inst| inst.op.callees().next().is_some() || inst.sums().next().is_some())
                || Effects::default().of(inst) > Effect::Partial
        };
        let asserts = |inst: &&Inst| inst.any(&mut |inst| self.callees.effects.of_op(&inst.op) == Effect::Asserts);
        let on_heap = carries.iter().any(|carry| self.b.ty(carry.param).is_heap());
        // Stages reorder memory operations, which only stores of results and additions to cells can bear.
        let has_memory = |inst: &Inst| match inst.op {
            Op::Call(_) => self.callees.effects.of_op(&inst.op) == Effect::Memory,
            _ => matches!(inst.op, Op::Load | Op::Alloc | Op::Own | Op::NewShadow | Op::PackShadow | Op::Collect),
        };
        let refuse =
            |obstacle: Obstacle, fault: Option<&&Inst>| fault.map_or(Ok(()), |inst| Err(obstacle.at(inst.span)));
        Obstacle::CarriedArray.unless(!on_heap)?;
        refuse(Obstacle::MemoryInRecurrence, insts.iter().find(|inst| inst.any(&mut |inst| has_memory(inst))))?;
        refuse(Obstacle::OpaqueRecurrence, serial.iter().find(|inst| is_fixed(inst)))?;
        refuse(Obstacle::LongRecurrence, serial.first().filter(|_| size > MAX_SERIAL))?;
        refuse(Obstacle::AssertionInRecurrence, after.iter().find(|inst| asserts(inst)))?;
        before.iter().try_for_each(|inst| self.inst(inst))?;

        let mut inputs: Vec<_> = carries.iter().map(|carry| carry.next).collect();
        serial.iter().for_each(|inst| inst.visit_uses(&mut |value| inputs.push(value)));
        inputs.retain(|value| self.forms.contains_key(value));
        Obstacle::MemoryInRecurrence
            .unless(!inputs.iter().any(|&input| matches!(self.form(input), Form::Interleaved(_))))?;
        let outputs: Vec<_> = carries
            .iter()
            .map(|carry| carry.param)
            .chain(serial.iter().flat_map(|inst| inst.results.clone()))
            .collect();
        let (mut carried, mut lanes) = (List::from(carried), FxHashMap::<Value, List>::default());
        let order = in_order(self.descends);
        for lane in order {
            let mut copies: Renaming = carries.iter().map(|carry| carry.param).zip(carried).collect();
            for &input in &inputs {
                copies.insert(input, self.lane(input, lane));
            }
            serial.iter().for_each(|inst| self.b.copy(None, &mut copies, inst));
            outputs.iter().for_each(|output| lanes.entry(*output).or_default().push(copies[output]));
            carried = carries.iter().map(|carry| self.b.renamed(None, &copies, carry.next)).collect();
        }
        for output in outputs {
            let each = order.map(|k| lanes[&output][k]);
            let form =
                if self.b.ty(output) == Ty::REAL { Form::Vector(self.b.op(Op::Join, &each)) } else { Form::Each(each) };
            self.define(output, form);
        }
        after.iter().try_for_each(|inst| self.inst(inst))?;
        Ok(carried)
    }
}

/// The instructions that need no carry, those on the way from one to its next value, and the rest.
fn stages<'a>(carries: &[Carry], insts: &[&'a Inst]) -> [Vec<&'a Inst>; 3] {
    let mut carried: FxHashSet<_> = carries.iter().map(|carry| carry.param).collect();
    let mut stage = vec![0; insts.len()];
    for (inst, stage) in insts.iter().zip(&mut stage) {
        inst.visit_uses(&mut |value| *stage |= 2 * usize::from(carried.contains(&value)));
        carried.extend(inst.results.iter().copied().filter(|_| *stage > 0));
    }
    let mut needed: FxHashSet<_> = carries.iter().map(|carry| carry.next).collect();
    for (inst, stage) in insts.iter().zip(&mut stage).rev() {
        if *stage > 0 && inst.results.iter().any(|result| needed.contains(result)) {
            *stage = 1;
            inst.visit_uses(&mut |value| _ = needed.insert(value));
        }
    }
    [0, 1, 2]
        .map(|wanted| insts.iter().zip(&stage).filter(|(_, stage)| **stage == wanted).map(|(&inst, _)| inst).collect())
}
