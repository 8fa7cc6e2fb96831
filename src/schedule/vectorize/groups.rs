//! Strip mining: the loop over groups of iterations, and the last group.
//!
//! A group may rest on assumptions that are tested at its start: that no iteration is at an edge, as in `if i == 0`,
//! that the rows of its iterations are equally long, and that those which lie in one array do not overlap. Where one
//! fails, the scalar body runs one iteration.

use super::descent::{descends, in_order};
use super::forms::{Form, Place};
use super::neighbours::Overhang;
use super::recurrence::extreme;
use super::{Attempt, Callees, Obstacle, Vectorizer};
use crate::analysis::{Stride, Window, windows};
use crate::ir::{Block, Builder, Compare, Inst, IntOp, LANES, List, Op, Order, Renaming, Ty, Value, Values, Yields};
use crate::schedule::cost::Costs;
use crate::schedule::interleave;
use crate::schedule::terms::{Term, is_free};
use rustc_hash::FxHashSet;
use smallvec::smallvec;

/// The part of a loop that runs in lanes, ready to be written.
pub struct VectorLoop {
    before: Vec<Inst>,
    initial: List,
    /// The start of the body, which takes the first index and the carries, and tests the assumptions.
    pub head: Block,
    assumptions: Vec<Value>,
    pub body: Block,
    /// How to combine the lanes of each carry and each sum, unless it has none.
    combine: Vec<Option<Op>>,
    overhangs: Vec<Overhang>,
    descends: bool,
}

/// The vector form of a counted loop that builds no arrays, if its iterations can run side by side.
pub fn vectorize(b: &mut Builder, callees: &mut Callees, the_loop: &Inst, order: Order) -> Attempt<VectorLoop> {
    let extremes: Option<Vec<_>> = the_loop.carries().map(|carry| extreme(the_loop, carry)).collect();
    let in_lanes = |term| order != Order::Sequential || is_free(the_loop.body(), term);
    Vectorizer::attempt(b, callees, the_loop, |this| {
        let mut initial: List = the_loop
            .carries()
            .map(|carry| if extremes.is_some() { this.vector(carry.initial) } else { carry.initial })
            .collect();
        initial.extend(
            the_loop.sums().map(|(term, _)| this.b.blank(if in_lanes(term) { Ty::REAL_LANES } else { Ty::REAL })),
        );
        let (first, carried) = this.b.open_for(&initial);
        this.descends = descends(the_loop, &this.b.values);
        let index = if this.descends {
            Form::Strided(this.b.offset(first, LANES as i64 - 1), -1)
        } else {
            Form::Strided(first, 1)
        };
        this.define(this.index, index);
        this.head = Some(this.place(this.index));
        windows(&this.b.values, the_loop).into_iter().for_each(|(array, window)| this.assume_apart(array, &window));

        let (early, rest) = split_head(the_loop.body(), this.b);
        early.into_iter().try_for_each(|inst| this.inst(inst))?;
        this.b.open();
        let next = this.iterate(the_loop, rest, &carried)?;
        let (body, head) = (this.b.close(&next), this.b.close(&[]));
        let sums = the_loop.sums().map(|(term, _)| in_lanes(term).then_some(Op::SumLanes));
        let carries = (0..the_loop.carries().count()).map(|k| extremes.as_ref().map(|ops| ops[k].clone()));
        let combine = carries.chain(sums).collect();
        let assumptions = std::mem::take(&mut this.assumptions);
        Ok(VectorLoop {
            before: this.b.close(&[]).insts,
            initial,
            head,
            assumptions,
            body,
            combine,
            overhangs: std::mem::take(&mut this.neighbours.overhangs),
            descends: this.descends,
        })
    })
}

/// The last `rest` iterations of a loop, at least two, as one group. Pairs of lanes that would pass the end move back
/// over the last two. Its sums go on in sequence from `partial`.
pub fn last_group(
    b: &mut Builder,
    callees: &mut Callees,
    the_loop: &Inst,
    rest: Value,
    partial: &[Value],
) -> Option<Block> {
    the_loop.carries().next().is_none().then_some(())?;
    Vectorizer::attempt(b, callees, the_loop, |this| {
        let (first, last) = (this.b.int_op(IntOp::Sub, the_loop.count(), rest), this.b.offset(the_loop.count(), -2));
        let firsts = std::array::from_fn(|pair| {
            let wanted = this.b.offset(first, 2 * pair as i64);
            this.b.int_op(IntOp::Min, wanted, last)
        });
        this.define(this.index, Form::Pairs(firsts));
        // The last of an odd number is in the second lane of its pair.
        this.originals = Some(this.lanes_below(rest, |lane| lane ^ 1));
        let totals = this.iterate(the_loop, the_loop.body().insts.iter().collect(), partial)?;
        Ok(this.b.close(&totals))
    })
    .ok()
}

/// A whole loop that has no results, in groups. Spare lanes of the last one are copies of the last iteration.
pub fn padded(b: &mut Builder, callees: &mut Callees, the_loop: &Inst) -> Option<Block> {
    Vectorizer::attempt(b, callees, the_loop, |this| {
        let (last, lanes) = (this.b.offset(the_loop.count(), -1), this.b.int(LANES as i64));
        let last_group = this.b.int_op(IntOp::Div, last, lanes);
        let groups = this.b.offset(last_group, 1);
        let (group, _) = this.b.open_for(&[]);
        let first = this.b.int_op(IntOp::Mul, group, lanes);
        let indices = std::array::from_fn(|lane| {
            let wanted = this.b.offset(first, lane as i64);
            this.b.int_op(IntOp::Min, wanted, last)
        });
        this.define(this.index, Form::Each(indices));
        let rest = this.b.int_op(IntOp::Sub, the_loop.count(), first);
        this.originals = Some(this.lanes_below(rest, |lane| lane));
        this.iterate(the_loop, the_loop.body().insts.iter().collect(), &[])?;
        this.b.close_for(groups, &[], Order::Any, Yields::default());
        Ok(this.b.close(&[]))
    })
    .ok()
}

impl VectorLoop {
    /// Whether it runs some iterations by the scalar body, and so can run any number.
    pub fn has_fallback(&self) -> bool {
        !self.assumptions.is_empty()
    }

    /// Writes the first `count` iterations, at least one, which are whole groups unless there is a fallback. The terms
    /// from `apart` on are summed by themselves. Gives the carries and sums so far of the `scalar` loop.
    pub fn write(
        mut self,
        b: &mut Builder,
        costs: &mut Costs,
        count: Value,
        apart: Option<Value>,
        (scalar, may_pair): (&Inst, bool),
    ) -> List {
        b.current().insts.append(&mut self.before);
        let (combine, lanes) = (std::mem::take(&mut self.combine), b.int(LANES as i64));
        let likely_groups = (costs.count(&b.values, count) / LANES as f64).floor();
        let last = if self.has_fallback() {
            self.write_runs(b, costs, (count, likely_groups), apart, scalar)
        } else {
            let groups = b.int_op(IntOp::Div, count, lanes);
            costs.expect(groups, likely_groups);
            let initial = self.carry_overhangs(b, self.initial.clone());
            let group = b.values.fresh(Ty::INT);
            let first = std::mem::replace(&mut self.head.params[0], group);
            self.head.insts.insert(0, b.defining(first, Op::Int(IntOp::Mul), &[group, lanes]));
            b.reopen(self.head);
            b.current().insts.extend(self.body.insts);
            let yields = Yields { carries: self.body.results, ..Yields::default() };
            let last = b.close_for(groups, &initial, Order::Any, yields).carries;
            if may_pair {
                interleave::pair_groups(b, costs);
            }
            add_overhangs(b, &self.overhangs, last, self.descends)
        };
        let combined = |(lanes, combine)| match combine {
            None => lanes,
            Some(Op::SumLanes) => b.op(Op::SumLanes, &[lanes]),
            Some(op) => {
                let lanes: List = (0..LANES).map(|lane| b.op(Op::Lane(lane), &[lanes])).collect();
                lanes.into_iter().reduce(|all, lane| b.op(op.clone(), &[all, lane])).expect("there are lanes")
            }
        };
        let (carried, last_terms) = last.split_at(combine.len());
        let mut totals: List = carried.iter().copied().zip(combine).map(combined).collect();
        for (total, &rest) in totals[scalar.carries().count()..].iter_mut().zip(last_terms) {
            *total = b.op(Op::Add, &[rest, *total]);
        }
        totals
    }

    /// Gives the loop more carries, after those that start from `initial`.
    fn carry_overhangs(&mut self, b: &mut Builder, mut initial: List) -> List {
        for overhang in &self.overhangs {
            initial.extend(overhang.initial(b));
            self.head.params.extend(overhang.params);
            self.body.results.extend(overhang.next);
        }
        initial
    }

    /// Alternates between a run of groups in which the assumptions hold and one scalar iteration. The run is a loop of
    /// its own, to have the registers to itself. Each state is the next index, the carries, and the sums kept apart.
    fn write_runs(
        mut self,
        b: &mut Builder,
        costs: &mut Costs,
        (count, likely_groups): (Value, f64),
        apart: Option<Value>,
        scalar: &Inst,
    ) -> List {
        let stopped = |b: &mut Builder, state: &[Value]| Block {
            results: [&[b.bool(false)], state].concat().into(),
            ..Block::default()
        };
        let room = b.offset(apart.unwrap_or(count), 1 - LANES as i64);
        let zeros: List = apart.iter().flat_map(|_| scalar.sums()).map(|_| b.real(0.0)).collect();
        let initial = [&[b.int(0)], &self.initial[..], &zeros].concat();
        let mut start = b.open_while(&initial);
        let last_terms: List = start.drain(1 + self.initial.len()..).collect();

        b.open();
        let entering = self.carry_overhangs(b, start.clone());
        let state = self.head.params.clone();
        b.reopen(self.head);
        let assumed = self.assumptions.into_iter().reduce(|all, one| b.op(Op::And, &[all, one]));
        let sides = (advanced(b, self.body, state[0], LANES as i64, room), stopped(b, &state));
        let next = b.join(assumed.expect("there are some"), sides.0, sides.1);
        costs.expect(next[0], likely_groups);
        let last = b.close_while(&entering, next[0], &next[1..]);
        let reached = add_overhangs(b, &self.overhangs, last, self.descends);
        let (run, fits) = (b.close(&reached), b.compare(Compare::Lt, start[0], room));
        let reached = b.join(fits, run, Block { results: start, ..Block::default() });

        b.open();
        let apart = apart.map(|from| (b.compare(Compare::Le, from, reached[0]), &last_terms[..]));
        let next = one_iteration(b, scalar, &reached, apart, in_order(self.descends));
        let single = b.close(&next);
        let sides = (advanced(b, single, reached[0], 1, count), stopped(b, &[&reached[..], &last_terms].concat()));
        let remains = b.compare(Compare::Lt, reached[0], count);
        let next = b.join(remains, sides.0, sides.1);
        costs.expect(next[0], 1.0);
        b.close_while(&initial, next[0], &next[1..])[1..].into()
    }
}

/// Gives the other results of a loop that has carried overhangs.
fn add_overhangs(b: &mut Builder, overhangs: &[Overhang], mut results: List, descends: bool) -> List {
    let carried: List = results.drain(results.len() - 2 * overhangs.len()..).collect();
    overhangs.iter().zip(carried.as_chunks().0).for_each(|(overhang, &last)| overhang.add_last(b, last, descends));
    results
}

/// A block that runs `step` iterations, made to give first whether the next index is below `end`, and that index.
fn advanced(b: &mut Builder, block: Block, index: Value, step: i64, end: Value) -> Block {
    let carries = block.results.clone();
    b.reopen(block);
    let next = b.offset(index, step);
    let again = b.compare(Compare::Lt, next, end);
    b.close(&[&[again, next], &carries[..]].concat())
}

/// Runs the scalar body once. It takes the first lane of a carry in `order` and puts it back last, so that the first is
/// always that of the next iteration. If the condition in `apart` holds, the terms go to the sums there instead.
fn one_iteration(
    b: &mut Builder,
    scalar: &Inst,
    state: &[Value],
    apart: Option<(Value, &[Value])>,
    order: [usize; LANES],
) -> List {
    let own: List =
        state.iter().map(|&all| if b.ty(all).is_lanes() { b.op(Op::Lane(order[0]), &[all]) } else { all }).collect();
    let (mut copies, first, carried) = (Renaming::default(), scalar.carries().count(), &state[1..]);
    let mut next = b.inline(None, &mut copies, scalar.body(), &own);
    for (k, (term, _)) in (first..).zip(scalar.sums()) {
        let term = Term::of(b, scalar.body(), term).map(|part| copies.get(&part).copied().unwrap_or(part));
        next[k] = term.add_to(b, own[k + 1]);
        if let Some((is_apart, sums)) = apart {
            let added = term.add_to(b, sums[k - first]);
            next.push(b.op(Op::Select, &[is_apart, added, sums[k - first]]));
            next[k] = b.op(Op::Select, &[is_apart, own[k + 1], next[k]]);
        }
    }
    for (next, &all) in next.iter_mut().zip(carried) {
        if b.ty(all).is_lanes() {
            let lanes: List = order[1..].iter().map(|&lane| b.op(Op::Lane(lane), &[all])).chain([*next]).collect();
            *next = b.op(Op::Join, &order.map(|k| lanes[k]));
        }
    }
    next
}

/// Moves the last instruction up to its arguments, so that they need not be kept over what comes between.
fn move_up(b: &mut Builder) {
    let insts = &mut b.current().insts;
    let Some(last) = insts.pop() else { return };
    let source = insts.iter().rposition(|inst| inst.results.iter().any(|result| last.args.contains(result)));
    insts.insert(source.map_or(0, |source| source + 1), last);
}

/// The instructions that lead to a length or to a comparison of ints and may run first, and the others.
fn split_head<'a>(body: &'a Block, b: &Builder) -> (Vec<&'a Inst>, Vec<&'a Inst>) {
    let mut late: FxHashSet<_> = body.params[1..].iter().copied().collect();
    let mut asserted = false;
    for inst in &body.insts {
        asserted |= inst.any(&mut |inst| matches!(inst.op, Op::Assert(_) | Op::Call(_)));
        let finds = matches!(inst.op, Op::Len | Op::Index | Op::Slice | Op::Bound | Op::Int(_) | Op::Checked(_));
        if asserted || !finds || inst.args.iter().any(|arg| late.contains(arg)) {
            late.extend(inst.results.iter().copied());
        }
    }
    let mut wanted = FxHashSet::default();
    body.visit(&mut |inst| match inst.op {
        Op::Len => _ = wanted.insert(inst.result()),
        Op::For(_) | Op::Call(_) => wanted.extend(inst.args.iter().copied().filter(|&arg| b.ty(arg) == Ty::REAL_ARRAY)),
        Op::Compare(_) if b.ty(inst.subject()) == Ty::INT => wanted.extend(inst.args.iter().copied()),
        _ => {}
    });
    let mut early = vec![false; body.insts.len()];
    for (inst, early) in body.insts.iter().zip(&mut early).rev() {
        *early = inst.results.first().is_some_and(|result| wanted.contains(result) && !late.contains(result));
        wanted.extend(inst.args.iter().copied().filter(|_| *early));
    }
    let side =
        |first| body.insts.iter().zip(&early).filter(|(_, early)| **early == first).map(|(inst, _)| inst).collect();
    (side(true), side(false))
}

/// In a body with loops or special functions, the conditions that do nothing but choose between reals.
pub fn choices_of_reals(values: &Values, body: &Block) -> FxHashSet<Value> {
    let (mut choices, mut others, mut is_dear) = (FxHashSet::default(), Vec::new(), false);
    body.visit(&mut |inst| {
        is_dear |= inst.op.is_loop() || inst.op.is_special();
        match inst.op {
            Op::Select if values.ty(inst.result()) == Ty::REAL => _ = choices.insert(inst.condition()),
            _ => others.extend(inst.args.iter().filter(|&&arg| values.ty(arg) == Ty::BOOL)),
        }
    });
    others.iter().for_each(|other| _ = choices.remove(other));
    if is_dear { choices } else { FxHashSet::default() }
}

impl Vectorizer<'_> {
    /// Writes the body for one group, and gives its next carries and totals. A scalar total is added to in sequence.
    fn iterate(&mut self, the_loop: &Inst, insts: Vec<&Inst>, carried: &[Value]) -> Attempt<List> {
        let carries: Vec<_> = the_loop.carries().collect();
        let mut next = if carried[..carries.len()].iter().all(|&carry| self.b.ty(carry).is_lanes()) {
            carries.iter().zip(carried).for_each(|(carry, &lanes)| self.define(carry.param, Form::Vector(lanes)));
            insts.into_iter().try_for_each(|inst| self.inst(inst))?;
            carries.iter().map(|carry| self.vector(carry.next)).collect()
        } else {
            self.recur(&carries, &insts, &carried[..carries.len()])?
        };
        self.add_neighbours();
        if let Some(write) = self.shared.dependence() {
            return Err(Obstacle::Dependence.at(write));
        }
        for ((term, _), &total) in the_loop.sums().zip(&carried[next.len()..]) {
            let terms = Term::of(self.b, the_loop.body(), term).map(|part| self.where_counted(part));
            next.push(if self.b.ty(total).is_lanes() {
                let total = terms.add_to(self.b, total);
                move_up(self.b);
                total
            } else {
                in_order(self.descends).into_iter().fold(total, |total, lane| {
                    terms.map(|part| self.b.op(Op::Lane(lane), &[part])).add_to(self.b, total)
                })
            });
        }
        Ok(next)
    }

    /// The lanes whose rank is less than a count.
    fn lanes_below(&mut self, count: Value, rank: impl Fn(usize) -> usize) -> Value {
        let count = self.b.op(Op::ToReal, &[count]);
        let (ranks, counts) = (self.constants(rank), self.b.op(Op::Splat, &[count]));
        self.b.compare(Compare::Lt, ranks, counts)
    }

    /// The head of the group, if all these values are known there.
    fn head_with(&self, values: &[Value]) -> Option<Place> {
        self.head.filter(|head| values.iter().all(|&value| self.place(value).block <= head.block))
    }

    /// Assumes that the lanes' arrays are equally long, and gives that length.
    pub(super) fn assume_same_length(&mut self, array: Value) -> Option<Form> {
        let (head, Form::Each(arrays)) = (self.head_with(&[array])?, self.form(array)) else { return None };
        let mut values = self.at(head, |b| {
            let [first, others @ ..] = arrays.map(|array| b.op(Op::Len, &[array]));
            others.into_iter().map(|length| b.compare(Compare::Eq, first, length)).chain([first]).collect()
        });
        let length = values.pop()?;
        self.assumptions.extend(values);
        Some(Form::Uniform(length))
    }

    /// Assumes that the lanes' windows in an array do not overlap.
    fn assume_apart(&mut self, array: Value, window: &Window) {
        let assumed = self.at(self.before, |b| {
            let stride = match window.stride {
                Stride::Constant(stride) => b.int(stride),
                Stride::Value(stride) => stride,
            };
            let zero = b.int(0);
            let opposite = b.int_op(IntOp::Sub, zero, stride);
            let distance = b.int_op(IntOp::Max, stride, opposite);
            smallvec![b.compare(Compare::Le, window.width, distance)]
        });
        self.assumptions.extend(assumed);
        self.windowed.insert(array);
    }

    /// Assumes that the lanes' arrays are no longer than a bound, and equally long.
    pub(super) fn assume_short(&mut self, array: Value, longest: i64) -> Option<()> {
        let (head, Form::Uniform(length)) = (self.head?, self.assume_same_length(array)?) else { return None };
        let longest = self.b.int(longest);
        let assumed = self.at(head, |b| smallvec![b.compare(Compare::Le, length, longest)]);
        self.assumptions.extend(assumed);
        Some(())
    }

    /// Assumes that all lanes lie on one side of a bound that the index is compared with. For a small constant, that side
    /// is above it.
    pub(super) fn assume_inside(&mut self, compare: Compare, inst: &Inst) -> Option<Form> {
        let [left, right] = inst.args[..] else { return None };
        let head = self.head_with(&inst.args).filter(|_| !self.masked.contains(&inst.result()))?;
        let (first, stride, bound, index_first) = match (self.form(left), self.form(right)) {
            (Form::Strided(first, stride), Form::Uniform(bound)) => (first, stride, bound, true),
            (Form::Uniform(bound), Form::Strided(first, stride)) => (first, stride, bound, false),
            _ => return None,
        };
        let span = stride.checked_mul(LANES as i64 - 1)?;
        let near_start = stride > 0 && self.b.values.as_int(bound).is_some_and(|bound| bound < LANES as i64);
        let assumed = self.at(head, |b| {
            let [low, high] = [span.min(0), span.max(0)].map(|offset| b.offset(first, offset));
            let sides = [b.compare(Compare::Lt, bound, low), b.compare(Compare::Lt, high, bound)];
            smallvec![if near_start { sides[0] } else { b.op(Op::Or, &sides) }]
        });
        self.assumptions.extend(assumed);
        Some(Form::Uniform(match compare {
            Compare::Eq | Compare::Ne => self.b.bool(compare == Compare::Ne),
            _ if near_start => self.b.bool(!index_first),
            _ if index_first => self.b.compare(compare, first, bound),
            _ => self.b.compare(compare, bound, first),
        }))
    }
}
