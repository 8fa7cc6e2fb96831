//! Unroll-and-jam: runs two groups of lanes side by side, where one alone would wait for its own results.
//!
//! ```text
//! for n |g| { a(g); for m |j| { b(g, j) } }   =>   for n / 2 |h| { a(2h); a(2h + 1); for m |j| { b(2h, j); b(2h + 1, j) } }
//! ```
//!
//! The vectorizer has shown the iterations to be independent but for their carries, and the second group takes each of
//! those when the first has made it. So sums keep their order.

use super::cost::Costs;
use crate::analysis::computes_address;
use crate::ir::{Block, Builder, Inst, IntOp, List, Op, Order, Renaming, Ty, Value, Yields};

/// A larger body has work enough to overlap, and would take long to compile twice more.
const MAX_SIZE: usize = 80;
const MAX_SPECIAL_FUNCTIONS: usize = 2;

/// Whether a loop over groups is bound by the latency of an inner loop's carry. It must not depend on reference counts,
/// which the two groups would share.
fn gains(b: &Builder, the_loop: &Inst) -> bool {
    let (body, mut specials, mut chains) = (the_loop.body(), 0, 0);
    let is_barred = body.any(&mut |inst| {
        specials += usize::from(inst.op.is_special());
        chains += inst.carries().filter(|carry| b.ty(carry.param).is_lanes()).count();
        let counts = matches!(inst.op, Op::Own | Op::Fork | Op::Track | Op::Hold | Op::Set | Op::Take | Op::Push);
        counts || matches!(inst.op, Op::While | Op::Join | Op::Kernel(_)) || inst.op.callees().next().is_some()
    });
    let is_recurrence = the_loop.carries().any(|carry| b.ty(carry.param) == Ty::REAL);
    chains > 0 && specials <= MAX_SPECIAL_FUNCTIONS && !is_barred && !is_recurrence && body.size() <= MAX_SIZE
}

/// Rewrites the loop over groups that was just written, if it gains.
pub fn pair_groups(b: &mut Builder, costs: &mut Costs) {
    let mut the_loop = b.current().insts.pop().expect("the loop was just written");
    if gains(b, &the_loop) {
        let likely = costs.count(&b.values, the_loop.count());
        let pairs = run_pairs(b, &mut the_loop);
        costs.expect(pairs, likely / 2.0);
        costs.expect(the_loop.count(), 0.0);
    }
    b.push(the_loop);
}

/// Writes the pairs of groups and gives their number. The loop is left with the odd one.
fn run_pairs(b: &mut Builder, the_loop: &mut Inst) -> Value {
    let (count, two) = (the_loop.count(), b.int(2));
    let pairs = b.int_op(IntOp::Div, count, two);
    let initial: List = the_loop.initials().into();
    let (pair, carried) = b.open_for(&initial);
    let first = b.int_op(IntOp::Mul, pair, two);
    let mut copies = [first, b.offset(first, 1)].map(|group| Renaming::from_iter([(the_loop.index(), group)]));
    let handed_on: Vec<_> = the_loop.carries().map(|carry| (carry.param, carry.next)).collect();
    copies[0].extend(handed_on.iter().map(|carry| carry.0).zip(carried));
    Jam { b, copies: &mut copies }.block(the_loop.body(), &handed_on);
    let carries = handed_on.iter().map(|carry| b.renamed(None, &copies[1], carry.1)).collect();
    let reached = b.close_for(pairs, &initial, Order::Any, Yields { carries, ..Yields::default() }).carries;

    let (done, step) = (b.int_op(IntOp::Mul, pairs, two), b.values.fresh(Ty::INT));
    the_loop.args[1..].copy_from_slice(&reached);
    the_loop.set_count(b.int_op(IntOp::Sub, count, done));
    let group = the_loop.replace_index(step);
    the_loop.body_mut().insts.insert(0, b.defining(group, Op::Int(IntOp::Add), &[done, step]));
    pairs
}

struct Jam<'a> {
    b: &'a mut Builder,
    /// The values of each group.
    copies: &'a mut [Renaming; 2],
}

impl Jam<'_> {
    fn both(&mut self, value: Value) -> [Value; 2] {
        [0, 1].map(|group| self.b.renamed(None, &self.copies[group], value))
    }

    fn is_shared(&mut self, value: Value) -> bool {
        let [first, second] = self.both(value);
        first == second
    }

    /// The second group falls behind while it waits for one of the carries that are `handed_on`.
    fn block(&mut self, block: &Block, handed_on: &[(Value, Value)]) {
        let (mut awaited, mut behind) = (handed_on.to_vec(), 0);
        let waits = |inst: &Inst, awaited: &[(Value, Value)]| {
            let mut waits = false;
            inst.visit_uses(&mut |value| waits |= awaited.iter().any(|carry| carry.0 == value));
            waits
        };
        for (position, inst) in block.insts.iter().enumerate() {
            if behind == position && !waits(inst, &awaited) && self.fuse(block, inst) {
                behind += 1;
            } else {
                self.b.copy(None, &mut self.copies[0], inst);
            }
            let is_last = position + 1 == block.insts.len();
            for (param, next) in awaited.extract_if(.., |carry| is_last || inst.results.contains(&carry.1)) {
                let made = self.both(next)[0];
                self.copies[1].insert(param, made);
            }
            while behind <= position && !waits(&block.insts[behind], &awaited) {
                self.b.copy(None, &mut self.copies[1], &block.insts[behind]);
                behind += 1;
            }
        }
    }

    /// Writes one instruction for both groups, if there is such.
    fn fuse(&mut self, block: &Block, inst: &Inst) -> bool {
        let total_of = |real| block.insts.iter().find(|sum| sum.op == Op::SumLanes && sum.result() == real);
        match inst.op {
            Op::For(_) | Op::If if self.is_shared(inst.args[0]) => self.control(inst),
            Op::Accumulate
                if let Some(sum) = total_of(inst.item())
                    && inst.args[..2].iter().all(|&arg| self.is_shared(arg)) =>
            {
                let terms = self.both(sum.subject());
                let (terms, [cells, index]) = (self.b.op(Op::Add, &terms), [0, 1].map(|k| self.both(inst.args[k])[0]));
                let total = self.b.op(Op::SumLanes, &[terms]);
                self.b.effect(Op::Accumulate, &[cells, index, total]);
            }
            _ if (computes_address(&inst.op) || inst.op == Op::Splat)
                && inst.args.iter().all(|&arg| self.is_shared(arg)) =>
            {
                self.b.copy(None, &mut self.copies[0], inst);
                self.copies[1].insert(inst.result(), self.copies[0][&inst.result()]);
            }
            _ => return false,
        }
        true
    }

    /// A counted loop or a branch that both groups go through in the same way.
    fn control(&mut self, inst: &Inst) {
        let mut fused = Inst { blocks: Vec::new(), args: self.side_by_side(&inst.args[1..]), ..inst.clone() };
        fused.args.insert(0, self.both(inst.args[0])[0]);
        if let Op::For(shape) = &mut fused.op {
            shape.carries *= 2;
        }
        for block in &inst.blocks {
            self.b.open();
            for &index in block.params.iter().take(1) {
                let shared = self.b.param(Ty::INT);
                self.copies.iter_mut().for_each(|copies| _ = copies.insert(index, shared));
            }
            let carried = self.fresh(block.params.get(1..).unwrap_or_default());
            self.b.current().params.extend(carried);
            self.block(block, &[]);
            let results = self.side_by_side(&block.results);
            fused.blocks.push(self.b.close(&results));
        }
        fused.results = self.fresh(&inst.results);
        self.b.push(fused);
    }

    fn side_by_side(&mut self, values: &[Value]) -> List {
        values.iter().flat_map(|&value| self.both(value)).collect()
    }

    fn fresh(&mut self, values: &[Value]) -> List {
        for (&value, group) in values.iter().flat_map(|value| [(value, 0), (value, 1)]) {
            let copy = self.b.values.fresh(self.b.ty(value));
            self.copies[group].insert(value, copy);
        }
        self.side_by_side(values)
    }
}
