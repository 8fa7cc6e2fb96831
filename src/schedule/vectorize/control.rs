//! Branches and inner loops, for all lanes at once.

use super::forms::{Form, Layout};
use super::skip::skip_where_zero;
use super::{Attempt, Obstacle, Vectorizer};
use crate::ir::{Block, Effect, Effects, Inst, LANES, List, Op, Order, Ty, Value, Yields};
use crate::schedule::terms::Term;

/// The lanes that have taken the branches around some code.
#[derive(Clone, Copy)]
pub struct Mask {
    pub lanes: Value,
    /// The same as scalars, where that is how they came.
    each: Option<[Value; LANES]>,
    /// Whether an index that is valid in a lane that is on is valid in all, because no check was removed on the
    /// strength of the condition.
    pub spares_indices: bool,
}

impl Mask {
    pub fn new(lanes: Value, spares_indices: bool) -> Mask {
        Mask { lanes, each: None, spares_indices }
    }
}

impl Vectorizer<'_> {
    /// Runs `write` with the lanes that are copies masked off.
    pub(super) fn without_copies<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.mask;
        if let Some(originals) = self.originals {
            let lanes = outer.map_or(originals, |mask| self.b.op(Op::And, &[mask.lanes, originals]));
            self.mask = Some(Mask::new(lanes, false));
        }
        let written = write(self);
        self.mask = outer;
        written
    }

    pub(super) fn lane_is_on(&mut self, lane: usize) -> Option<Value> {
        let mask = self.mask?;
        Some(mask.each.map_or_else(|| self.b.op(Op::Lane(lane), &[mask.lanes]), |each| each[lane]))
    }

    pub(super) fn proves_nothing(&self, condition: Value) -> bool {
        self.of_reals.contains(&condition) || matches!(self.form(condition), Form::Uniform(_))
    }

    pub(super) fn branch(&mut self, inst: &Inst) -> Attempt<()> {
        let Form::Uniform(condition) = self.form(inst.condition()) else { return self.masked_branch(inst) };
        if let Some(taken) = self.b.values.as_int(condition) {
            let block = &inst.blocks[usize::from(taken == 0)];
            block.insts.iter().try_for_each(|inst| self.inst(inst))?;
            for (&result, &yielded) in inst.results.iter().zip(&block.results) {
                self.forms.insert(result, (self.form(yielded), self.place(yielded)));
            }
            return Ok(());
        }
        let mut blocks = Vec::new();
        for block in &inst.blocks {
            self.b.open();
            self.insts(block)?;
            blocks.push(self.b.close(&[]));
        }
        let layout = |k: usize| match [0, 1].map(|side| self.form(inst.blocks[side].results[k])) {
            _ if self.is_packed(inst.results[k]) => Layout::Interleaved,
            [Form::Uniform(_), Form::Uniform(_)] => Layout::Uniform,
            [Form::Interleaved(_), _] | [_, Form::Interleaved(_)] => Layout::Interleaved,
            _ => Layout::varying(self.b.ty(inst.results[k])),
        };
        let layouts: Vec<_> = (0..inst.results.len()).map(layout).collect();
        for (written, block) in blocks.iter_mut().zip(&inst.blocks) {
            self.b.reopen(std::mem::take(written));
            let results = self.all_laid_out(block.results.iter().copied(), &layouts)?;
            *written = self.b.close(&results);
        }
        let types = self.b.values.types(&blocks[0].results);
        let results = self.b.inst(Op::If, &[condition], blocks, &types);
        self.define_all(inst.results.iter().copied(), &layouts, results);
        Ok(())
    }

    /// Runs both sides, each with the lanes that take it, and selects between their results.
    fn masked_branch(&mut self, inst: &Inst) -> Attempt<()> {
        let types = self.b.values.types(&inst.results);
        Obstacle::BranchGivesArray.unless(types.iter().all(|ty| !ty.is_heap()))?;
        let layouts: Vec<_> = types.into_iter().map(Layout::varying).collect();
        let (condition, outer) = (inst.condition(), self.mask);
        let mut sides = Vec::new();
        for (block, taken) in inst.blocks.iter().zip([true, false]) {
            let mask = self.narrowed(outer, condition, taken);
            sides.push(self.masked_block(block, mask, &layouts)?);
        }
        self.mask = outer;
        let mut results = List::new();
        for layout in &layouts {
            let conditions =
                if *layout == Layout::Vector { vec![self.vector(condition)] } else { self.each(condition)?.into() };
            for condition in conditions {
                results.push(self.b.op(Op::Select, &[condition, sides[0][results.len()], sides[1][results.len()]]));
            }
        }
        self.define_all(inst.results.iter().copied(), &layouts, results);
        Ok(())
    }

    fn narrowed(&mut self, outer: Option<Mask>, condition: Value, taken: bool) -> Mask {
        let lanes = self.vector(condition);
        let form = self.form(condition);
        let mut narrow = |condition, outer: Option<Value>| {
            let side = if taken { condition } else { self.b.op(Op::Not, &[condition]) };
            outer.map_or(side, |outer| self.b.op(Op::And, &[outer, side]))
        };
        let each = match (form, outer.map(|mask| mask.each)) {
            (Form::Each(each), None) => Some(each.map(|lane| narrow(lane, None))),
            (Form::Each(each), Some(Some(outer))) => Some(std::array::from_fn(|l| narrow(each[l], Some(outer[l])))),
            _ => None,
        };
        let lanes = narrow(lanes, outer.map(|mask| mask.lanes));
        Mask {
            lanes,
            each,
            spares_indices: self.proves_nothing(condition) && outer.is_none_or(|mask| mask.spares_indices),
        }
    }

    /// Unless it is plain arithmetic, a block runs only if some lane is on. So what is uniform in it needs no mask.
    fn masked_block(&mut self, block: &Block, mask: Mask, layouts: &[Layout]) -> Attempt<List> {
        self.mask = Some(mask);
        let skippable =
            Effects::default().of_block(block) > Effect::Total || block.any(&mut |inst| inst.op.is_special());
        skippable.then(|| self.b.open());
        self.insts(block)?;
        let results = self.all_laid_out(block.results.iter().copied(), layouts)?;
        if !skippable {
            return Ok(results);
        }
        let some = self.b.close(&results);
        let blanks = results.iter().map(|&result| self.b.blank(self.b.ty(result))).collect();
        let any = self.b.op(Op::AnyLane, &[mask.lanes]);
        Ok(self.b.join(any, some, Block { results: blanks, ..Block::default() }))
    }

    pub(super) fn inner_loop(&mut self, inst: &Inst) -> Attempt<()> {
        let products = self.shared_products(inst);
        self.plain_inner_loop(inst)?;
        if products {
            self.offer_matrix_kernels(inst);
        }
        Ok(())
    }

    fn plain_inner_loop(&mut self, inst: &Inst) -> Attempt<()> {
        let body = inst.body();
        let count = match (&inst.op, inst.args.first().map(|&count| self.form(count))) {
            (Op::While, _) => None,
            (Op::For(shape), _) if shape.sums > 0 && shape.order == Order::Lanes => {
                return Err(Obstacle::InnerLoopInLanes.into());
            }
            (_, Some(Form::Uniform(count))) => Some(count),
            _ => return Err(Obstacle::UnevenLoop.into()),
        };
        let layout = |value| Layout::of(self.b.ty(value), self.varying.contains(&value));
        let mut layouts: Vec<_> = inst.carries().map(|carry| layout(carry.param)).collect();
        layouts.extend(inst.sums().map(|(term, _)| layout(term)));
        let (carry_layouts, sum_layouts) = layouts.split_at(inst.carries().count());
        let mut initial = self.all_laid_out(inst.carries().map(|carry| carry.initial), carry_layouts)?;
        let first_sum = initial.len();
        initial.extend(
            sum_layouts.iter().map(|&sum| self.b.blank(if sum == Layout::Vector { Ty::REAL_LANES } else { Ty::REAL })),
        );

        self.loops += 1;
        let carried = if count.is_some() {
            let (index, carried) = self.b.open_for(&initial);
            self.define(inst.index(), Form::Uniform(index));
            self.rows.counts.insert(inst.index(), inst.count());
            carried
        } else {
            self.b.open_while(&initial)
        };
        self.define_all(inst.carries().map(|carry| carry.param), carry_layouts, carried.clone());
        self.insts(body)?;
        let mut next = self.all_laid_out(inst.carries().map(|carry| carry.next), carry_layouts)?;
        for ((term, _), &total) in inst.sums().zip(&carried[first_sum..]) {
            let layout = if self.b.ty(total).is_lanes() { Layout::Vector } else { Layout::Uniform };
            self.laid_out(term, layout)?;
            let term =
                Term::of(self.b, body, term).map(|part| self.laid_out(part, layout).expect("the term has it")[0]);
            next.push(term.add_to(self.b, total));
        }
        if count.is_some() {
            skip_where_zero(self.b, &next);
        }
        let results = match count {
            Some(count) => {
                self.b.close_for(count, &initial, Order::Any, Yields { carries: next, ..Yields::default() }).carries
            }
            None => {
                let Form::Uniform(again) = self.form(inst.condition()) else { return Err(Obstacle::UnevenLoop.into()) };
                self.b.close_while(&initial, again, &next)
            }
        };
        self.loops -= 1;
        self.define_all(inst.results.iter().copied(), &layouts, results);
        Ok(())
    }

    pub(super) fn all_laid_out(&mut self, values: impl Iterator<Item = Value>, layouts: &[Layout]) -> Attempt<List> {
        let mut all = List::new();
        for (value, &layout) in values.zip(layouts) {
            all.extend(self.laid_out(value, layout)?);
        }
        Ok(all)
    }

    pub(super) fn define_all(&mut self, values: impl Iterator<Item = Value>, layouts: &[Layout], held: List) {
        let mut held = held.into_iter();
        values.zip(layouts).for_each(|(value, layout)| self.define(value, layout.form(&mut held)));
    }
}
