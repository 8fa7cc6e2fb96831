//! Primal and transposed code together, where the cotangents of the results are known from the start.
//!
//! If a sum, branch or call reaches those results linearly, its own cotangent is known before it runs. Then each term
//! is differentiated as it is computed: one pass over the data and no tape, even through recursion.

use super::residuals::is_cheap;
use super::{Note, Sweep};
use crate::ad::activity::Request;
use crate::ad::companions::Companions;
use crate::ad::nested::{Changes, present};
use crate::ad::slopes;
use crate::error::Outcome;
use crate::ir::{Block, Effect, FuncId, Inst, Op, Ty, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// The instructions of a block, and which of them can run jointly.
#[derive(Default)]
struct Agenda {
    insts: Vec<Inst>,
    written: Vec<bool>,
    joint: Vec<bool>,
    /// The position of each instruction that may run earlier, by its result.
    movable: FxHashMap<Value, usize>,
    /// The instructions that are linear in a value, and as which argument.
    linear_uses: FxHashMap<Value, Vec<(usize, usize)>>,
    cotangents: FxHashMap<Value, Option<Value>>,
}

impl Sweep<'_, '_, '_> {
    /// Writes instructions and then their transpose, given a cotangent for some of the values.
    pub(super) fn joint_insts(&mut self, insts: Vec<Inst>, seeds: &[(Value, Value)]) -> Outcome<()> {
        let start = self.b.current().insts.len();
        let mut agenda = self.agenda(insts);
        for position in 0..agenda.insts.len() {
            if !agenda.joint[position] {
                self.write_early(&mut agenda, position)?;
                continue;
            }
            let inst = take(&mut agenda.insts[position]);
            let known = |&result: &Value| self.early_cotangent(&mut agenda, seeds, result);
            let cotangents = inst.results.iter().map(known).collect::<Outcome<Changes>>()?;
            self.notes.insert(inst.result(), Note::Joint);
            self.joint_inst(inst, &cotangents)?;
        }
        let mut primal = self.b.current().insts.split_off(start);
        seeds.iter().for_each(|&(value, seed)| self.seed(value, seed));
        self.transpose(&mut primal)?;
        self.b.current().insts.splice(start..start, primal);
        Ok(())
    }

    /// Whether nothing but the cotangents of an instruction's real results is needed to transpose it.
    pub(super) fn can_run_jointly(&self, inst: &Inst) -> bool {
        matches!(inst.op, Op::For(_) | Op::If | Op::Call(_))
            && self.reverse.expander.passes.joins_sweeps()
            && self.activity.concerns(inst)
            && !inst.results.iter().any(|&result| self.needs(result))
            && !inst.carries().any(|carry| self.activity.is_active(carry.param))
    }

    fn agenda(&self, insts: Vec<Inst>) -> Agenda {
        let mut agenda =
            Agenda { written: vec![false; insts.len()], joint: vec![false; insts.len()], ..Agenda::default() };
        let Some(first) = insts.iter().position(|inst| self.can_run_jointly(inst)) else {
            return Agenda { insts, ..agenda };
        };
        // The first position at which each value can be computed. A read may rely on an assertion before it.
        let (mut earliest, mut assertion) = (FxHashMap::default(), 0);
        for (position, inst) in insts.iter().enumerate().skip(first) {
            let effect = self.reverse.effects.of(inst);
            let from = if is_cheap(&inst.op) || effect == Effect::Total && inst.blocks.is_empty() {
                agenda.movable.insert(inst.result(), position);
                let args = inst.args.iter().filter_map(|arg| earliest.get(arg).copied());
                args.fold(if effect == Effect::Total { 0 } else { assertion }, usize::max)
            } else {
                position + 1
            };
            earliest.extend(inst.results.iter().map(|&result| (result, from)));
            assertion = if effect >= Effect::Asserts { position + 1 } else { assertion };
        }

        // The first position at which each cotangent can be computed.
        let mut known: FxHashMap<Value, usize> = FxHashMap::default();
        for (position, inst) in insts.iter().enumerate().skip(first).rev() {
            let seeded_from = inst.results.iter().filter_map(|result| known.get(result).copied()).fold(0, usize::max);
            agenda.joint[position] = seeded_from <= position && self.can_run_jointly(inst);
            // A later write would take what has already accumulated in its cell for its own.
            if self.writes_cells(inst) {
                break;
            }
            if !self.activity.concerns(inst) {
                continue;
            }
            inst.blocks.iter().for_each(|block| block.visit_uses(&mut |value| _ = known.insert(value, usize::MAX)));
            for (k, &arg) in inst.args.iter().enumerate().filter(|&(_, &arg)| self.activity.is_active(arg)) {
                let coefficient = slopes::linear_coefficient(inst, k).filter(|_| self.b.ty(arg) == Ty::REAL);
                let from = coefficient.map_or(usize::MAX, |coefficient| {
                    agenda.linear_uses.entry(arg).or_default().push((position, k));
                    coefficient.and_then(|value| earliest.get(&value).copied()).unwrap_or(0).max(seeded_from)
                });
                known.entry(arg).and_modify(|known| *known = from.max(*known)).or_insert(from);
            }
        }
        Agenda { insts, ..agenda }
    }

    fn writes_cells(&self, inst: &Inst) -> bool {
        inst.any(&mut |inst| match inst.op {
            Op::Set | Op::Push => self.needs(inst.result()) && self.b.ty(inst.result()) == Ty::REAL_ARRAY,
            Op::Call(func) => self.activity.concerns(inst) && self.reverse.writes.writes_reals(func),
            _ => false,
        })
    }

    /// Writes an instruction, after those that it needs, unless that has been done.
    fn write_early(&mut self, agenda: &mut Agenda, position: usize) -> Outcome<()> {
        if std::mem::replace(&mut agenda.written[position], true) {
            return Ok(());
        }
        let inst = take(&mut agenda.insts[position]);
        inst.args.iter().try_for_each(|&arg| self.compute_early(agenda, arg))?;
        self.mirror(inst)
    }

    fn compute_early(&mut self, agenda: &mut Agenda, value: Value) -> Outcome<()> {
        agenda.movable.get(&value).copied().map_or(Ok(()), |position| self.write_early(agenda, position))
    }

    fn early_cotangent(
        &mut self,
        agenda: &mut Agenda,
        seeds: &[(Value, Value)],
        value: Value,
    ) -> Outcome<Option<Value>> {
        if let Some(&known) = agenda.cotangents.get(&value) {
            return Ok(known);
        }
        let mut total = None;
        for &(_, seed) in seeds.iter().filter(|&&(seeded, _)| seeded == value && self.activity.is_active(value)) {
            total = Some(slopes::add(&mut self.b, total, seed));
        }
        for (position, k) in agenda.linear_uses.remove(&value).unwrap_or_default() {
            let user = agenda.insts[position].clone();
            let Some(seed) = self.early_cotangent(agenda, seeds, user.result())? else { continue };
            slopes::linear_coefficient(&user, k)
                .flatten()
                .map_or(Ok(()), |factor| self.compute_early(agenda, factor))?;
            let change = slopes::scale(&mut self.b, &user, k, seed);
            total = Some(slopes::add(&mut self.b, total, change));
        }
        agenda.cotangents.insert(value, total);
        Ok(total)
    }

    /// Writes an instruction together with its transpose, given the cotangents of its results.
    pub(super) fn joint_inst(&mut self, mut inst: Inst, seeds: &[Option<Value>]) -> Outcome<()> {
        self.b.span = inst.span;
        match inst.op {
            Op::Call(func) => self.joint_call(func, inst, seeds)?,
            Op::If => {
                let sides = inst.blocks.iter_mut().map(|block| self.joint_block(block, seeds));
                let gathered = sides.collect::<Outcome<Vec<_>>>()?;
                self.push_branch(inst, &gathered);
            }
            _ => {
                let outside = std::mem::replace(&mut self.inside_term, true);
                let gathered = self.joint_block(&mut inst.blocks[0], seeds)?;
                self.inside_term = outside;
                let inside: FxHashSet<_> = inst.blocks[0].defined().collect();
                let total = |(value, term)| {
                    if inside.contains(&term) {
                        return (value, inst.add_sum(&mut self.b.values, term));
                    }
                    let count = self.b.op(Op::ToReal, &inst.args[..1]);
                    (value, self.b.op(Op::Scale, &[count, term]))
                };
                let totals: Vec<_> = gathered.into_iter().map(total).collect();
                self.b.push(inst);
                totals.into_iter().for_each(|(value, total)| self.give(value, total));
            }
        }
        Ok(())
    }

    fn joint_block(&mut self, block: &mut Block, seeds: &[Option<Value>]) -> Outcome<BTreeMap<Value, Value>> {
        let seeds: Vec<_> =
            block.results.iter().zip(seeds).filter_map(|(&value, &seed)| Some((value, seed?))).collect();
        let insts = self.b.rewrite(block);
        let gathered = self.scoped(|this| this.joint_insts(insts, &seeds))?;
        *block = self.b.close(&block.results);
        Ok(gathered)
    }

    pub(super) fn joint_call(&mut self, func: FuncId, mut inst: Inst, seeds: &[Option<Value>]) -> Outcome<()> {
        let request = Request { wanted: present(seeds), ..self.activity.request(func, &inst) };
        let reals = self.reals(&inst.args, &request.given);
        let cotangents: Vec<_> = reals.iter().map(|_| self.b.values.fresh(Ty::REAL)).collect();
        inst.args = self.with_shadows(&inst.args, &request);
        inst.args.extend(seeds.iter().flatten().copied());
        inst.results.extend(cotangents.iter().copied());
        inst.op = Op::Call(self.reverse.joint(request, self.inside_term)?);
        self.b.push(inst);
        reals.into_iter().zip(cotangents).for_each(|(arg, cotangent)| self.give(arg, cotangent));
        Ok(())
    }
}

/// Moves an instruction out, leaving a copy without its blocks.
fn take(inst: &mut Inst) -> Inst {
    let blocks = std::mem::take(&mut inst.blocks);
    Inst { blocks, ..inst.clone() }
}
