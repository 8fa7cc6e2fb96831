//! Loop vectorization: chooses the loops that fill the lanes, and turns sums into carries.
//!
//! Each counted loop is vectorized on trial, and the vector body is kept if it is cheaper than the best that its inner
//! loops can do by themselves. The last iterations, fewer than the lanes, run in a scalar epilogue.
//!
//! ```text
//! s = for[sums: 1] n |i| { yield x[i] }   =>   v = for n / 8, 0 |g, t| { yield t + x[8 * g..][..8] }
//!                                              s = sum_lanes(v) + for n % 8, 0 |i, t| { yield t + x[n / 8 * 8 + i] }
//! ```

use super::cost::Costs;
use super::products::Products;
use super::terms::Term;
use super::vectorize::{self, Attempt, Callees, Obstacle, Refusal, VectorLoop};
use crate::ir::{Block, Builder, Compare, Inst, IntOp, LANES, List, Op, Order, Renaming, Ty, Value};
use rustc_hash::FxHashSet;
use smallvec::smallvec;

/// A longer body gains little, since it spills, and takes long to compile.
const MAX_VECTORIZED_SIZE: usize = 8000;

/// A special function costs about this many times as much on all the lanes as on one.
const MAX_SCALAR_CALLS: i64 = 2;

/// A loop runs wholly in groups if one costs less than this many scalar iterations.
const MIN_PADDED: f64 = 5.0;

/// Vectorization multiplies the code, so it must cut the cost to this share.
const WORTHWHILE: f64 = 0.7;

/// From this length of its rows on, a matrix goes to kernels.
const MIN_ROW_LENGTH: i64 = 5;
const _: () = assert!(MIN_ROW_LENGTH <= LANES as i64);

/// The loops that may be vectorized.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    None,
    Innermost,
    Any,
}

/// What became of a counted loop.
#[derive(Clone, Copy)]
pub enum Verdict {
    Vectorized,
    /// Its last group is filled up with copies.
    Padded,
    /// A kernel on the whole matrix does its work, adding in [`Order::Lanes`] or else in sequence.
    MatrixKernel {
        in_lane_order: bool,
    },
    Scalar(Refusal),
}

pub struct Scheduler<'a> {
    b: &'a mut Builder,
    callees: &'a mut Callees,
    reach: Reach,
    pub costs: Costs,
    /// By its index, each counted loop that is not inside a vectorized one. A later verdict overrides an earlier one.
    pub verdicts: Vec<(Value, Verdict)>,
    /// The index of each loop that is known to have fewer iterations than the lanes.
    short: FxHashSet<Value>,
    /// Whether only the verdicts are wanted.
    is_trial: bool,
}

impl<'a> Scheduler<'a> {
    pub fn new(b: &'a mut Builder, callees: &'a mut Callees, reach: Reach) -> Self {
        let costs = callees.costs.for_another_function();
        Scheduler { b, reach, costs, callees, verdicts: Vec::new(), short: FxHashSet::default(), is_trial: false }
    }

    /// Schedules a block, and gives the index of each loop whose sums are best taken in [`Order::Lanes`].
    pub fn vector_loops(mut self, block: &mut Block) -> Vec<Value> {
        self.is_trial = true;
        self.block(block);
        let adds_in_lanes =
            |verdict| matches!(verdict, Verdict::Vectorized | Verdict::MatrixKernel { in_lane_order: true });
        self.verdicts.into_iter().filter(|&(_, verdict)| adds_in_lanes(verdict)).map(|(index, _)| index).collect()
    }

    pub fn block(&mut self, block: &mut Block) {
        for inst in self.b.rewrite(block) {
            let may_have_kernels = matches!(inst.op, Op::For(_)) && self.reach != Reach::None;
            match may_have_kernels.then(|| Products::find(&self.b.values, &inst)).flatten() {
                Some(products) => self.loop_over_rows(inst, &products),
                None => self.inst(inst),
            }
        }
        *block = self.b.close(&block.results);
    }

    fn inst(&mut self, mut inst: Inst) {
        match inst.op {
            Op::For(_) if self.short.contains(&inst.index()) => self.scalar_loop_from_zero(inst),
            Op::For(shape) => self.counted_loop(inst, if shape.sums == 0 { Order::Any } else { shape.order }),
            _ => {
                inst.blocks.iter_mut().for_each(|block| self.block(block));
                self.b.push(inst);
            }
        }
    }

    /// Chooses at run time between kernels and, for rows shorter than the lanes, the loop as it is. In such rows every
    /// [`Order`] is the same.
    fn loop_over_rows(&mut self, mut inst: Inst, products: &Products) {
        self.b.span = inst.span;
        let (width, least) = (products.width(self.b, &inst), self.b.int(MIN_ROW_LENGTH));
        let (is_long, mut copies) = (self.b.compare(Compare::Le, least, width), Renaming::default());
        let branch = Inst { results: inst.results.clone(), ..self.b.defining(is_long, Op::If, &[is_long]) };

        self.b.open();
        self.b.copy(None, &mut copies, &inst);
        let mut copy = self.b.current().insts.pop().expect("the copy was just written");
        self.short.extend(products.replaced().filter(|_| products.is_width_exact()).map(|index| copies[&index]));
        let is_short = |inst: &Inst| inst.as_index().is_some_and(|index| self.short.contains(&index));
        copy.body_mut().visit_mut(&mut |inner| {
            if let (true, Op::For(shape)) = (is_short(inner), &mut inner.op) {
                shape.order = Order::Sequential;
            }
        });
        // Gathering short rows into lanes pays only if there is more to do.
        let is_more = |inst: &Inst| {
            inst.op.is_loop() && !is_short(inst) || inst.op.is_special() || matches!(inst.op, Op::Call(_))
        };
        let is_plain = !copy.body().any(&mut |inst| is_more(inst)) && copy.sums().next().is_none();
        let (outer, results) = (self.reach, copy.results.clone());
        self.reach = if is_plain { Reach::None } else { outer };
        self.inst(copy);
        self.reach = outer;
        let short = self.b.close(&results);

        inst.results.iter_mut().for_each(|result| *result = self.b.values.fresh(self.b.ty(*result)));
        let results = inst.results.clone();
        self.b.open();
        self.b.span = inst.span;
        products.write(self.b, inst);
        std::mem::take(&mut self.b.current().insts).into_iter().for_each(|inst| self.inst(inst));
        let by_kernel = |index| Verdict::MatrixKernel { in_lane_order: products.in_lane_order().any(|it| it == index) };
        self.verdicts.extend(products.replaced().map(|index| (index, by_kernel(index))));
        let long = self.b.close(&results);
        self.b.push(Inst { blocks: vec![long, short], ..branch });
    }

    /// A copy of a loop, with its body scheduled within a smaller reach.
    fn within(&mut self, reach: Reach, original: &Inst) -> Inst {
        let (mut inst, known) = (original.clone(), self.verdicts.len());
        let outer = std::mem::replace(&mut self.reach, reach);
        self.block(inst.body_mut());
        self.reach = outer;
        self.verdicts.truncate(known);
        inst
    }

    /// Whether a loop is worth a trial, however many iterations it has.
    fn screen(&self, inst: &Inst) -> Attempt<()> {
        let in_reach = self.reach == Reach::Any || self.reach == Reach::Innermost && !inst.is_nest();
        Obstacle::Unprofitable.unless(in_reach)?;
        let is_real = |&value: &Value| self.b.ty(value) == Ty::REAL;
        let mut computes =
            |inst: &Inst| matches!(inst.op, Op::Call(_)) || inst.args.iter().chain(&inst.results).any(is_real);
        Obstacle::NoReals.unless(inst.body().any(&mut computes))?;
        Obstacle::LongBody.unless(inst.body().size() <= MAX_VECTORIZED_SIZE)
    }

    fn counted_loop(&mut self, mut inst: Inst, order: Order) {
        let (count, screened) = (self.costs.count(&self.b.values, inst.count()), self.screen(&inst));
        let is_few = count < LANES as f64;
        let vector = screened.and(Obstacle::FewIterations.unless(!is_few));
        let vector = vector.and_then(|()| vectorize::vectorize(self.b, self.callees, &inst, order));
        let may_pad = screened.is_ok() && inst.is_nest() && inst.results.is_empty() && (vector.is_ok() || is_few);
        let padded = may_pad.then(|| vectorize::padded(self.b, self.callees, &inst)).flatten();
        let vector = vector.map(|vector| (vector, inst.clone()));
        let outer = self.verdicts.len();
        self.block(inst.body_mut());
        self.b.span = inst.span;

        let values = &self.b.values;
        let scalar_cost = LANES as f64 * self.costs.iteration(values, inst.body());
        let vector = vector.and_then(|(vector, original)| {
            let mut cost = || self.costs.group(values, &inst, &vector.head, &vector.body);
            Obstacle::Unprofitable.unless(order == Order::Lanes || cost() < WORTHWHILE * scalar_cost)?;
            Ok((vector, original))
        });
        // Where most of the work is shared, as the primal is between directions, even a few lanes are worth a group.
        let group_cost = |whole: &Block| self.costs.iteration(values, whole.insts[whole.insts.len() - 1].body());
        if let Some(whole) =
            padded.filter(|whole| group_cost(whole) < count.min(MIN_PADDED) * scalar_cost / LANES as f64)
        {
            self.verdicts.truncate(outer);
            self.verdicts.push((inst.index(), Verdict::Padded));
            return self.b.current().insts.extend(whole.insts);
        }
        match vector {
            Ok((vector, original)) => {
                self.verdicts.truncate(outer);
                self.verdicts.push((inst.index(), Verdict::Vectorized));
                self.vector_loop(&original, order, vector);
            }
            Err(refusal) => {
                self.verdicts.push((inst.index(), Verdict::Scalar(refusal)));
                if order == Order::Lanes {
                    self.scalar_loop_in_lane_order(inst)
                } else {
                    self.scalar_loop_from_zero(inst)
                }
            }
        }
    }

    fn scalar_loop_from_zero(&mut self, inst: Inst) {
        let zeros: List = inst.sums().map(|_| self.b.real(0.0)).collect();
        self.scalar_loop(inst, &zeros);
    }

    /// Writes a loop whose sums go on from `partial`.
    fn scalar_loop(&mut self, mut inst: Inst, partial: &[Value]) {
        let Op::For(shape) = &mut inst.op else { unreachable!("only a counted loop has sums") };
        let first = shape.carries;
        (shape.carries, shape.sums) = (first + shape.sums, 0);
        inst.args.extend_from_slice(partial);
        let mut results = inst.body().results.clone();
        let terms: Vec<_> = results[first..].iter().map(|&term| Term::of(self.b, inst.body(), term)).collect();
        self.b.reopen(inst.blocks.remove(0));
        for (next, term) in results[first..].iter_mut().zip(terms) {
            let total = self.b.param(Ty::REAL);
            *next = term.add_to(self.b, total);
        }
        inst.blocks.push(self.b.close(&results));
        self.b.push(inst);
    }

    /// The iterations that fill whole groups of lanes.
    fn whole_groups(&mut self, count: Value) -> Value {
        let lanes = self.b.int(LANES as i64);
        let groups = self.b.int_op(IntOp::Div, count, lanes);
        self.b.int_op(IntOp::Mul, groups, lanes)
    }

    fn vector_loop(&mut self, original: &Inst, order: Order, vector: VectorLoop) {
        // The scalar copies of the body run seldom, so they are kept small.
        let mut inst = self.within(Reach::Innermost, original);
        self.b.span = inst.span;
        let count = inst.count();
        // A scalar loop runs the last iterations faster than the fallback does, but a nest is too large to have both.
        let is_whole = vector.has_fallback() && (order != Order::Lanes || original.is_nest());
        let apart = (is_whole && order == Order::Lanes).then(|| self.whole_groups(count));
        let covered = if is_whole { count } else { self.whole_groups(count) };
        let rest = self.b.int_op(IntOp::Sub, count, covered);
        let likely = self.costs.count(&self.b.values, count);
        self.costs.expect(covered, likely);
        self.costs.expect(rest, if self.b.values.is_constant(count) { likely % LANES as f64 } else { 2.0 });

        let zero = self.b.int(0);
        let any_group = self.b.compare(Compare::Lt, zero, covered);
        self.b.open();
        let in_pairs = self.reach == Reach::Any && !self.is_trial && likely >= 2.0 * LANES as f64;
        let results = vector.write(self.b, &mut self.costs, covered, apart, (&inst, in_pairs));
        let in_lanes = self.b.close(&results);
        let untouched =
            inst.carries().map(|carry| carry.initial).chain(inst.sums().map(|_| self.b.real(0.0))).collect();
        let partial = self.b.join(any_group, in_lanes, Block { results: untouched, ..Block::default() });
        let (carries, sums) = partial.split_at(inst.args.len() - 1);

        if is_whole {
            let joined = self.b.current().insts.last_mut().expect("the branch was just written");
            return joined.results = inst.results;
        }
        inst.args[1..].copy_from_slice(carries);
        if order == Order::Sequential {
            return self.last_iterations(inst, covered, rest, sums);
        }
        let fresh = |total: &mut Value| (std::mem::replace(total, self.b.values.fresh(Ty::REAL)), *total);
        let totals: Vec<_> = inst.results[carries.len()..].iter_mut().map(fresh).collect();
        let zeros: List = smallvec![self.b.real(0.0); totals.len()];
        self.last_iterations(inst, covered, rest, &zeros);
        for ((total, last_terms), &in_lanes) in totals.into_iter().zip(sums) {
            let sum = self.b.defining(total, Op::Add, &[last_terms, in_lanes]);
            self.b.push(sum);
        }
    }

    /// Runs the `rest` of a loop. If it calls functions, several iterations are cheaper as one more group.
    fn last_iterations(&mut self, mut inst: Inst, covered: Value, rest: Value, partial: &[Value]) {
        let body = inst.body();
        let is_dear = body.any(&mut |inst| inst.op.is_special() || matches!(inst.op, Op::Call(_)))
            && !body.any(&mut |inst| inst.op.is_loop());
        let group = is_dear.then(|| vectorize::last_group(self.b, self.callees, &inst, rest, partial)).flatten();
        let cost = |block: &Block| self.costs.iteration(&self.b.values, block);
        let group = group.filter(|group| cost(group) < (LANES / 2 + 1) as f64 * cost(body));

        let step = self.b.values.fresh(self.b.ty(rest));
        let index = inst.replace_index(step);
        inst.body_mut().insts.insert(0, self.b.defining(index, Op::Int(IntOp::Add), &[covered, step]));
        inst.set_count(rest);
        let Some(group) = group else { return self.scalar_loop(inst, partial) };

        let totals: List = inst.results.iter().map(|&total| self.b.values.fresh(self.b.ty(total))).collect();
        let results = std::mem::replace(&mut inst.results, totals.clone());
        self.b.open();
        self.scalar_loop(inst, partial);
        let blocks = vec![group, self.b.close(&totals)];
        let few = self.b.int(MAX_SCALAR_CALLS);
        let as_group = self.b.compare(Compare::Lt, few, rest);
        self.b.push(Inst { blocks, results, ..self.b.defining(as_group, Op::If, &[as_group]) });
    }

    /// Gives [`Order::Lanes`] without vectors. The partial sums rotate, which [`Op::SumLanes`] does not notice.
    fn scalar_loop_in_lane_order(&mut self, mut inst: Inst) {
        let covered = self.whole_groups(inst.count());
        let (first, zero) = (inst.args.len() - 1, self.b.real(0.0));
        let results = inst.body().results.clone();
        let index = inst.index();
        let terms: Vec<_> = inst.sums().map(|(term, _)| Term::of(self.b, inst.body(), term)).collect();
        self.b.reopen(inst.blocks.remove(0));
        let in_group = self.b.compare(Compare::Lt, index, covered);
        let mut rotations = Vec::new();
        for term in terms {
            // The last terms have a carry of their own, after those of the lanes.
            let partial: List = (0..=LANES).map(|_| self.b.values.fresh(Ty::REAL)).collect();
            let grouped = term.map(|part| self.b.op(Op::Select, &[in_group, part, zero])).add_to(self.b, partial[0]);
            let last = term.map(|part| self.b.op(Op::Select, &[in_group, zero, part])).add_to(self.b, partial[LANES]);
            rotations.extend(partial.iter().copied().zip(partial[1..LANES].iter().copied().chain([grouped, last])));
        }
        inst.blocks.push(self.b.close(&results));
        let totals: List = inst.results[first..].into();
        totals.iter().for_each(|_| inst.remove_output(first));
        let carry = |(param, next)| inst.add_carry(&mut self.b.values, zero, param, next);
        let partial: Vec<_> = rotations.into_iter().map(carry).collect();
        self.b.push(inst);
        for (total, partial) in totals.into_iter().zip(partial.chunks(LANES + 1)) {
            let lanes = self.b.op(Op::Join, &partial[..LANES]);
            let in_lanes = self.b.op(Op::SumLanes, &[lanes]);
            let sum = self.b.defining(total, Op::Add, &[partial[LANES], in_lanes]);
            self.b.push(sum);
        }
    }
}
