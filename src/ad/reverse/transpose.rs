//! The transposed block: the instructions in reverse, each passing cotangents from its results to its arguments.

use super::residuals::Plan;
use super::{Note, Sweep, boundary};
use crate::ad::activity::extend_to_copies;
use crate::ad::companions::Companions;
use crate::ad::nested::{self, Changes};
use crate::ad::{picked, real_mask, slopes, spread};
use crate::error::Outcome;
use crate::ir::{
    Base, Builder, Derivative, Func, Inst, IntOp, List, Loop, Mask, Mode, Op, Order, Renaming, Rounding, Rule, Ty,
    Value, Yields, shape,
};
use gradlift_runtime::math::Unary;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

impl Sweep<'_, '_, '_> {
    /// Writes the transpose of primal instructions, and adds to their outputs the residuals that it needs.
    pub(super) fn transpose(&mut self, insts: &mut [Inst]) -> Outcome<()> {
        for inst in insts.iter_mut().rev() {
            self.b.span = inst.span;
            self.b.rounding = Rounding::Relaxed;
            if inst.op == Op::Own {
                let shadow = self.companion(inst.result());
                self.b.branch(inst.results[1], |b, copied| {
                    copied.then(|| b.effect(Op::Rejoin, &[shadow]));
                    List::new()
                });
            } else if self.activity.concerns(inst) || !inst.blocks.is_empty() && !self.rewound_results(inst).is_empty()
            {
                self.transpose_inst(inst)?;
            }
            self.undo(inst);
        }
        Ok(())
    }

    fn transpose_inst(&mut self, inst: &mut Inst) -> Outcome<()> {
        let result = inst.result();
        let seeds: Changes = inst.results.iter().map(|result| self.cotangents.remove(result)).collect();
        match (&inst.op, self.notes.remove(&result)) {
            (_, Some(Note::Joint)) => {}
            (_, Some(Note::Replay)) => self.replay(inst, &seeds)?,
            (_, Some(Note::PushedAt(index))) => self.overwritten(result, index, inst.item()),
            (_, Some(Note::Added { term, negated })) => {
                let cells = self.of_shadow(Op::Cells, result);
                let cell = self.b.op(Op::Load, &[cells, inst.position()]);
                let cotangent = if negated { self.b.op(Op::Neg, &[cell]) } else { cell };
                self.give(term, cotangent);
            }
            (_, Some(Note::Called { request, transposed, args, rewound })) => {
                let lent = args.into_iter().chain(rewound.iter().map(|found| inst.results[found.result]));
                let mut args: List = lent.map(|value| self.restored(value)).collect();
                let wanted = picked(&inst.results, &request.wanted).zip(picked(&seeds, &request.wanted));
                for (result, seed) in wanted {
                    args.extend((self.b.ty(result) == Ty::REAL).then(|| seed.unwrap_or_else(|| self.b.real(0.0))));
                }
                let reals = self.reals(&inst.args, &request.given);
                let arrays: List = rewound.iter().map(|found| inst.args[found.param]).collect();
                let types = self.b.values.types(&[&reals[..], &arrays].concat());
                let mut results = self.b.inst(Op::Call(transposed), &args, Vec::new(), &types).into_iter();
                reals.into_iter().zip(&mut results).for_each(|(arg, cotangent)| self.give(arg, cotangent));
                self.history.at_hand.extend(arrays.into_iter().zip(results));
            }
            (Op::If, _) => self.transpose_branch(inst, &seeds)?,
            (Op::For(_) | Op::While, _) => self.rereading(inst, |this, inst| this.transpose_loop(inst, &seeds))?,
            (Op::Checkpoint(_) | Op::Ruled(_) | Op::Derive(_), _) => {
                self.with_restored(&inst.args, |this| this.transpose_opaque(inst, seeds))?;
            }
            (Op::Set, _) if self.b.ty(result) == Ty::REAL_ARRAY => {
                self.overwritten(result, inst.position(), inst.item())
            }
            (Op::Array, _) if self.b.ty(result) == Ty::REAL_ARRAY => {
                let cells = self.of_shadow(Op::Collect, result);
                for (index, &element) in (0..).zip(&inst.args) {
                    let index = self.b.int(index);
                    let cotangent = self.b.op(Op::Index, &[cells, index]);
                    self.give(element, cotangent);
                }
            }
            (Op::Pack, _) => {
                for (k, &field) in inst.args.iter().enumerate() {
                    if self.b.ty(field) == Ty::REAL {
                        let args = [self.of_shadow(Op::FieldCell(k), result), self.b.int(0)];
                        let cotangent = self.b.op(Op::Load, &args);
                        self.give(field, cotangent);
                    }
                }
            }
            _ => seeds[0].into_iter().for_each(|seed| self.transpose_scalar(inst, seed)),
        }
        Ok(())
    }

    fn of_shadow(&mut self, op: Op, value: Value) -> Value {
        let shadow = self.companion(value);
        self.b.op(op, &[shadow])
    }

    fn transpose_scalar(&mut self, inst: &Inst, seed: Value) {
        let (cells, index) = match inst.op {
            Op::Index => (self.of_shadow(Op::Cells, inst.subject()), inst.position()),
            Op::Field(k) => (self.of_shadow(Op::FieldCell(k), inst.subject()), self.b.int(0)),
            Op::Unary(Unary::Log) if self.divisors.contains(inst.subject()) => {
                let cotangent = self.b.op(Op::Over, &[seed, inst.subject()]);
                return self.give(inst.subject(), cotangent);
            }
            _ if let Some(base) = slopes::squared(inst) => {
                let doubled = slopes::add(&mut self.b, Some(seed), seed);
                let cotangent = slopes::scale(&mut self.b, inst, 0, doubled);
                return self.give(base, cotangent);
            }
            _ => {
                for (k, &arg) in inst.args.iter().enumerate() {
                    if self.activity.is_active(arg) {
                        let cotangent = slopes::scale(&mut self.b, inst, k, seed);
                        self.give(arg, cotangent);
                    }
                }
                return;
            }
        };
        self.b.effect(Op::Accumulate, &[cells, index, seed]);
    }

    /// What has reached a cell since a write belongs to the element written, and not to the one before it.
    fn overwritten(&mut self, array: Value, index: Value, element: Value) {
        let (cells, zero) = (self.of_shadow(Op::Cells, array), self.b.real(0.0));
        let cotangent = self.b.op(Op::Load, &[cells, index]);
        self.b.effect(Op::Store, &[cells, index, zero]);
        self.give(element, cotangent);
    }

    fn give_seeds(&mut self, values: &[Value], seeds: &[Option<Value>]) {
        for (&value, &seed) in values.iter().zip(seeds) {
            seed.into_iter().for_each(|seed| self.give(value, seed));
        }
    }

    fn transpose_branch(&mut self, inst: &mut Inst, seeds: &[Option<Value>]) -> Outcome<()> {
        let (mut blocks, mut gathered) = (Vec::new(), Vec::new());
        let rewound = self.rewound_results(inst);
        for primal in &mut inst.blocks {
            self.b.open();
            let mut restored = List::new();
            gathered.push(self.scoped(|this| {
                this.give_seeds(&primal.results, seeds);
                this.history.at_hand.extend(rewound.iter().map(|&(k, later, _)| (primal.results[k], later)));
                this.transpose(&mut primal.insts)?;
                restored.extend(rewound.iter().map(|&(_, _, earlier)| this.restored(earlier)));
                Ok(())
            })?);
            blocks.push(self.b.close(&restored));
        }
        let exported = inst.results.len();
        for (side, backward) in blocks.iter_mut().enumerate() {
            let plan = self.plan_residuals(&inst.blocks[side], backward, &[], false);
            // Only one side runs, so the second may use the places that the first has added.
            let mut spare: Vec<_> = (exported..inst.results.len()).collect();
            plan.apply(&mut self.b, backward, |b, value| {
                let (ty, blank) = (b.ty(value), b.blank(b.ty(value)));
                let place = spare.iter().position(|&k| b.ty(inst.results[k]) == ty).map(|k| spare.swap_remove(k));
                let place = place.unwrap_or_else(|| {
                    inst.add_branch_result(&mut b.values, blank, blank);
                    inst.results.len() - 1
                });
                inst.blocks[side].results[place] = value;
                inst.results[place]
            });
        }
        let results: List = rewound.iter().map(|&(_, later, _)| self.b.values.fresh(self.b.ty(later))).collect();
        self.history.at_hand.extend(rewound.iter().map(|&(_, _, earlier)| earlier).zip(results.clone()));
        let branch = Inst { op: Op::If, args: inst.args.clone(), blocks, results, ..*inst };
        self.push_branch(branch, &gathered);
        Ok(())
    }

    /// Writes a branch, and passes on the cotangents that its two sides gathered.
    pub(super) fn push_branch(&mut self, mut branch: Inst, gathered: &[BTreeMap<Value, Value>]) {
        let zero = self.b.real(0.0);
        let output = |&value: &Value| {
            let [if_true, if_false] = [0, 1].map(|side| gathered[side].get(&value).copied().unwrap_or(zero));
            (value, branch.add_branch_result(&mut self.b.values, if_true, if_false))
        };
        let values: BTreeSet<_> = gathered.iter().flat_map(BTreeMap::keys).collect();
        let outputs: Vec<_> = values.into_iter().map(output).collect();
        self.b.push(branch);
        outputs.into_iter().for_each(|(value, cotangent)| self.give(value, cotangent));
    }

    /// Each loop stores the columns of all the loops inside it, which is quadratic in a deep nest. So every few levels
    /// one column of boxes takes their place. Gives that column, and the fields of its boxes.
    fn store_record(&mut self, the_loop: &mut Inst, plan: &Plan) -> Option<(Value, List)> {
        const DEEPEST_COLUMN: u32 = 6;
        plan.stored().find(|&value| self.b.ty(value).depth >= DEEPEST_COLUMN)?;
        let mut fields: List = plan.stored().collect();
        fields.sort_unstable();
        let boxes = &mut self.reverse.expander.program.boxes;
        let id = boxes.reserve();
        boxes.define(id, self.b.values.types(&fields));
        self.b.open();
        let record = self.b.typed(Op::Pack, &fields, Ty::boxed(id));
        the_loop.blocks[0].insts.extend(self.b.close(&[]).insts);
        Some((the_loop.add_column(&mut self.b.values, record), fields))
    }

    fn transpose_loop(&mut self, inst: &mut Inst, seeds: &[Option<Value>]) -> Outcome<()> {
        let count = if inst.op == Op::While { inst.count_iterations(&mut self.b.values) } else { inst.count() };
        let rewound = self.rewound_carries(inst);
        let serial = !rewound.is_empty() || inst.carries().any(|carry| self.activity.is_active(carry.param));
        let is_active_real = |this: &Self, value| this.activity.is_active(value) && this.b.ty(value) == Ty::REAL;
        let seed_of: BTreeMap<_, _> =
            inst.results.iter().zip(seeds).filter_map(|(&result, &seed)| Some((result, seed?))).collect();
        let carries: Vec<_> = inst.carries().filter(|carry| is_active_real(self, carry.param)).collect();
        let mut initial: List =
            carries.iter().map(|c| seed_of.get(&c.last).copied().unwrap_or(self.b.real(0.0))).collect();
        initial.extend(rewound.iter().map(|carry| self.restored(carry.last)));
        let builds: Vec<_> =
            inst.builds().filter(|&(e, a)| is_active_real(self, e) && self.activity.is_active(a)).collect();
        let builds: Vec<_> = builds.into_iter().map(|(e, array)| (e, self.of_shadow(Op::Collect, array))).collect();
        let last = self.b.offset(count, -1);

        // The tape of a long recurrence leaves the cache, and then vector code recomputes faster than it loads.
        let is_flat =
            inst.op != Op::While && inst.args.len() == 1 && !inst.blocks[0].any(&mut |inst| inst.op.is_loop());
        let sparing = is_flat && self.recurrences > 0 && !self.inside_term;
        self.recurrences += usize::from(serial);
        let (step, carried) = self.b.open_for(&initial);
        let index = if serial { self.b.int_op(IntOp::Sub, last, step) } else { step };
        let counters = counters_at(&mut self.b, inst, index);
        let mut next = List::new();
        let gathered = self.scoped(|this| {
            this.flush_rebuilt_arrays(inst, step);
            let (carried, versions) = carried.split_at(carries.len());
            this.history.at_hand.extend(rewound.iter().map(|carry| carry.next).zip(versions.iter().copied()));
            carries.iter().zip(carried).for_each(|(carry, &cotangent)| this.give(carry.next, cotangent));
            for (term, total) in inst.sums() {
                seed_of.get(&total).into_iter().for_each(|&seed| this.give(term, seed));
            }
            for (element, cells) in builds {
                let cotangent = this.b.op(Op::Index, &[cells, index]);
                this.give(element, cotangent);
            }
            this.transpose(&mut inst.blocks[0].insts)?;
            next.extend(carries.iter().map(|carry| this.take_or_zero(carry.param)));
            this.flush_carries(count, carried, &mut next);
            next.extend(rewound.iter().map(|carry| this.restored(carry.param)));
            Ok(())
        })?;

        self.recurrences -= usize::from(serial);
        let mut backward = self.b.close(&[]);
        let free: List = counters.iter().map(|&(counter, _)| counter).collect();
        let mut plan = self.plan_residuals(&inst.blocks[0], &backward, &free, sparing);
        counters.into_iter().for_each(|(counter, value)| plan.provide_as(counter, value));
        let record = self.store_record(inst, &plan);
        plan.apply(&mut self.b, &mut backward, |b, value| match &record {
            Some((column, fields)) => {
                let (record, field) = (b.op(Op::Index, &[*column, index]), fields.binary_search(&value));
                b.typed(Op::Field(field.expect("the record holds all that is stored")), &[record], b.ty(value))
            }
            None => {
                let column = inst.add_column(&mut b.values, value);
                b.op(Op::Index, &[column, index])
            }
        });
        self.b.reopen(backward);
        self.b.span = inst.span;
        let yields = Yields { carries: next, terms: gathered.values().copied().collect(), elements: List::new() };
        let outputs = self.b.close_for(count, &initial, Order::Any, yields);
        self.inherit_blocks(inst);
        let mut lasts = outputs.carries.into_iter();
        carries.iter().zip(&mut lasts).for_each(|(carry, cotangent)| self.give(carry.initial, cotangent));
        self.history.at_hand.extend(rewound.iter().map(|carry| carry.initial).zip(lasts));
        gathered.into_keys().zip(outputs.terms).for_each(|(value, total)| self.give(value, total));
        Ok(())
    }

    /// Lets the loop just written run in the blocks of its primal. Threads must tell the slots of one iteration from those
    /// that all share. So the primal may give no shadow but a new one, and its iteration holds that to mark it.
    fn inherit_blocks(&mut self, primal: &Inst) {
        let Op::For(Loop { block: block @ 1.., .. }) = primal.op else { return };
        let is_new =
            |value| primal.blocks[0].insts.iter().any(|inst| inst.op == Op::NewShadow && inst.result() == value);
        let may_hold_slots =
            |&(element, _): &(Value, Value)| matches!(self.b.ty(element).base, Base::Shadow | Base::Box(_));
        let columns: Vec<_> = primal.builds().filter(may_hold_slots).collect();
        if !columns.iter().all(|&(element, _)| is_new(element)) {
            return;
        }
        let mut own = self.b.current().insts.pop().expect("the loop was just written");
        self.b.open();
        for (_, column) in columns {
            let shadow = self.b.op(Op::Index, &[column, own.blocks[0].params[0]]);
            self.b.effect(Op::Hold, &[shadow]);
        }
        own.blocks[0].insts.extend(self.b.close(&[]).insts);
        if let Op::For(shape) = &mut own.op {
            shape.block = block;
        }
        self.b.push(own);
    }

    fn replay(&mut self, inst: &Inst, seeds: &[Option<Value>]) -> Outcome<()> {
        let mut copies = Renaming::default();
        self.b.copy(None, &mut copies, inst);
        self.activity.extend_to(&copies);
        extend_to_copies(&mut self.written.likely, &copies);
        extend_to_copies(&mut self.written.possible, &copies);
        let mut copy = self.b.current().insts.pop().expect("the copy was just written");
        copy.certificate = self.b.certificate;
        copy.body_mut().trust();
        self.joint_inst(copy, seeds)
    }

    /// Transposes a call that is not looked into. Its results have fresh shadows, so its cotangents are plain values.
    fn transpose_opaque(&mut self, inst: &Inst, mut seeds: Changes) -> Outcome<()> {
        for (seed, &result) in seeds.iter_mut().zip(&inst.results) {
            if self.activity.is_active(result) && self.b.ty(result).is_heap() {
                let shadow = self.companion(result);
                *seed = Some(boundary::collect(self.reverse.expander.program, &mut self.b, result, shadow));
            }
        }
        if seeds.iter().all(Option::is_none) {
            return Ok(());
        }
        let active: Mask = inst.args.iter().map(|&arg| self.activity.is_active(arg)).collect();
        let start = self.b.current().insts.len();
        let mut cotangents = match &inst.op {
            &Op::Checkpoint(func) => {
                let results =
                    self.b.values.types(&inst.results).into_iter().map(|ty| self.b.values.fresh(ty)).collect();
                self.reverse.evidently_linear = false;
                self.joint_call(func, Inst { results, ..inst.clone() }, &seeds)?;
                Vec::new()
            }
            Op::Ruled(rule) => self.transpose_rule(rule, inst, &active, &seeds)?,
            Op::Derive(what) => nested::pull_back(self.reverse.expander, &mut self.b, what, inst, &active, &seeds)?,
            _ => unreachable!("no other operation is opaque"),
        };
        self.accumulate_directly(start, &inst.args, &mut cotangents)?;
        for (&arg, cotangent) in inst.args.iter().zip(cotangents) {
            cotangent.into_iter().for_each(|cotangent| self.give_whole(arg, cotangent));
        }
        // Cells now hold what was read later, so no write that ran above may have taken an argument for its own.
        for &arg in inst.args.iter().filter(|&&arg| self.shadows.contains_key(&arg)) {
            self.b.effect(Op::Hold, &[arg]);
        }
        Ok(())
    }

    /// A rule is linear in its tangents, so its transpose is its reverse derivative in them, at any point.
    fn transpose_rule(
        &mut self,
        rule: &Rule,
        inst: &Inst,
        active: &[bool],
        seeds: &[Option<Value>],
    ) -> Outcome<Changes> {
        rule.pullback.iter().try_for_each(|&pullback| self.reverse.expander.prepare(pullback).map(drop))?;
        let (program, b) = (&mut *self.reverse.expander.program, &mut self.b);
        let [inputs, outputs] = [&inst.args, &inst.results].map(|values| real_mask(program, &b.values.types(values)));
        let mut args = inst.args.clone();
        if let Some(pullback) = rule.pullback {
            for (result, seed) in picked(&inst.results, &outputs).zip(picked(seeds, &outputs)) {
                args.push(seed.unwrap_or_else(|| shape::zero_like(program, b, result)));
            }
            let (Func { values, body, .. }, seeds) = (&program.funcs[pullback], inst.args.len()..args.len());
            if body.params.len() > args.len() {
                let bits = active.iter().enumerate().filter(|(_, is)| **is).map(|(k, _)| shape::wanted_bit(k));
                args.push(b.int(bits.fold(0, |all, bit| all | bit)));
            }
            if inst.args.iter().any(|&arg| b.ty(arg).is_heap()) {
                self.reverse.evidently_linear = false;
                return Ok(spread(&inputs, b.inline(Some(values), &mut Renaming::default(), body, &args)));
            }
            let types = values.types(&body.results);
            program.funcs[pullback].linear = (0..args.len()).map(|k| seeds.contains(&k)).collect();
            return Ok(spread(&inputs, b.inst(Op::Call(pullback), &args, Vec::new(), &types)));
        }
        // An array of reals is a point that costs nothing to make.
        let point = |arg| {
            if b.ty(arg).base == Ty::REAL.base && b.ty(arg).is_array() {
                arg
            } else {
                shape::zero_like(program, b, arg)
            }
        };
        args.extend(picked(&inst.args, &inputs).map(point));
        args.extend(seeds.iter().flatten().copied());
        let wrt = inst.args.iter().map(|_| false).chain(picked(active, &inputs)).collect();
        let seeded = picked(seeds, &outputs).map(|seed| seed.is_some()).collect();
        let mut types: Vec<_> = picked(&inst.results, &outputs).map(|result| b.ty(result)).collect();
        let tangents = types.len();
        types.extend(picked(&inst.args, active).map(|arg| b.ty(arg)));
        let transpose = Derivative { func: rule.tangent, wrt, mode: Mode::Reverse { seeded } };
        Ok(spread(
            active,
            b.inst(Op::Derive(Arc::new(transpose)), &args, Vec::new(), &types).into_iter().skip(tangents),
        ))
    }
}

/// The parameters of a loop that need no storing, each with its value in one iteration: the index of a counted loop, and
/// the ints that a while loop steps by a constant.
fn counters_at(b: &mut Builder, the_loop: &Inst, index: Value) -> Vec<(Value, Value)> {
    let body = &the_loop.blocks[0];
    if the_loop.op != Op::While {
        return vec![(body.params[0], index)];
    }
    let starts: BTreeMap<_, _> = the_loop.carries().map(|carry| ((carry.param, carry.next), carry.initial)).collect();
    let counter = |inst: &Inst| {
        let (Op::Int(IntOp::Add) | Op::Checked(IntOp::Add), &[param, step]) = (&inst.op, &inst.args[..]) else {
            return None;
        };
        let initial = *starts.get(&(param, inst.result())).filter(|_| b.values.is_constant(step))?;
        let moved = b.int_op(IntOp::Mul, index, step);
        Some((param, b.int_op(IntOp::Add, initial, moved)))
    };
    body.insts.iter().filter_map(counter).collect()
}
