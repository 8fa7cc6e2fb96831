//! Blocks, branches and loops.

use super::checks::{SWEEP, is_brief};
use super::{Emitter, Label};
use crate::codegen::ownership::Point;
use crate::ir::{Block, Inst, IntOp, LANES, List, Op, Value};
use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::condcodes::IntCC;

/// Branches are threaded only while that passes this many values, and copies an exit this many levels in.
const THREADED_VALUES: usize = 32;
const THREADED_DEPTH: usize = 8;

/// Where control goes at the end of a block. A branch hands its own exit to its sides where it can, so that a constant
/// condition becomes a plain jump.
pub(super) enum Exit<'a> {
    Return,
    Jump {
        label: Label,
        values: &'a [Value],
    },
    Fork {
        condition: Value,
        yes: Label,
        no: Label,
        values: &'a [Value],
    },
    /// Names the block's results, and goes on.
    Bind {
        results: &'a [Value],
        then: &'a Exit<'a>,
    },
    /// Goes on to the end of the block around this one.
    Leave {
        block: &'a Block,
        then: &'a Exit<'a>,
        depth: usize,
    },
}

impl Exit<'_> {
    fn depth(&self) -> usize {
        match self {
            Exit::Bind { then, .. } => then.depth(),
            Exit::Leave { depth, .. } => *depth,
            _ => 0,
        }
    }

    fn returns(&self) -> bool {
        match self {
            Exit::Bind { then, .. } | Exit::Leave { then, .. } => then.returns(),
            exit => matches!(exit, Exit::Return),
        }
    }
}

/// The labels that a branch's sides start at, which receive `values`.
struct Sides {
    labels: [Label; 2],
    values: List,
}

impl Emitter<'_, '_> {
    pub(super) fn block(&mut self, block: &Block, exit: &Exit) {
        self.count(Point::Start(block));
        let mut threaded = None;
        let mut rest = &block.insts[..];
        loop {
            self.lane_run(&mut rest);
            let Some(inst) = rest.split_off_first() else { break };
            self.span = inst.span;
            if threaded.is_none() {
                self.pace();
                self.count(Point::Before(inst));
            }
            match inst.op {
                Op::If => {
                    let sides = threaded.take().unwrap_or_else(|| self.branch_on(inst.condition()));
                    let next = rest.first();
                    if next.is_none() && self.can_share(block, inst, exit) {
                        return self.sides(inst, &sides, &Exit::Leave { block, then: exit, depth: exit.depth() + 1 });
                    }
                    threaded = self.join(inst, &sides, next);
                }
                Op::For(_) | Op::While => {
                    let outlines = self.outlines;
                    self.outlines = outlines && inst.is_nest();
                    if inst.op == Op::While {
                        self.while_loop(inst)
                    } else {
                        self.counted_loop(inst)
                    }
                    self.outlines = outlines;
                }
                Op::Call(callee) if self.unit.calls.is_tail_call(inst) => return self.tail_call(callee, inst),
                Op::Call(callee) => self.call(callee, inst),
                Op::Parallel(ref parallel) => self.parallel_loop(parallel, inst),
                _ if inst.op.is_special() && self.ty(inst.result()).is_lanes() => {
                    self.special_functions(inst, &mut rest)
                }
                _ => self.operation(inst),
            }
            self.count(Point::After(inst));
        }
        self.leave(block, exit);
    }

    fn leave(&mut self, block: &Block, exit: &Exit) {
        self.count(Point::End(block));
        self.take_exit(&block.results, exit);
    }

    fn take_exit(&mut self, yielded: &[Value], exit: &Exit) {
        match *exit {
            Exit::Return => {
                let words = self.all_words(yielded);
                self.succeed(&words);
            }
            Exit::Jump { label, values } => {
                let words = self.all_words(values);
                self.jump(label, &words);
            }
            Exit::Fork { condition, yes, no, values } => {
                let (words, condition) = (self.all_words(values), self.word(condition));
                self.branch(condition, (yes, &words), (no, &words));
            }
            Exit::Bind { results, then } => {
                let words = self.all_words(yielded);
                self.bind(results, &words);
                self.take_exit(results, then);
            }
            Exit::Leave { block, then, .. } => self.leave(block, then),
        }
    }

    /// Whether the sides of a block's last branch should each take the block's exit.
    fn can_share(&self, block: &Block, branch: &Inst, exit: &Exit) -> bool {
        let is_cheap = block.results.len() <= THREADED_VALUES && exit.depth() < THREADED_DEPTH;
        let helps = || !exit.returns() || self.unit.calls.group(self.id).recursive;
        is_cheap && !self.plan.contains_key(&Point::After(branch)) && helps()
    }

    fn branch_on(&mut self, condition: Value) -> Sides {
        let (labels, condition) = ([self.label(&[]), self.label(&[])], self.word(condition));
        self.branch(condition, (labels[0], &[]), (labels[1], &[]));
        Sides { labels, values: List::new() }
    }

    fn sides(&mut self, branch: &Inst, sides: &Sides, then: &Exit) {
        let (before, mut after) = (self.needs.work, 0);
        for (side, label) in branch.blocks.iter().zip(sides.labels) {
            self.needs.work = before;
            self.receive(label, &sides.values);
            self.block(side, &Exit::Bind { results: &branch.results, then });
            after = after.max(self.needs.work);
        }
        self.needs.work = after;
    }

    /// Ends a branch at a common label or, if it decides the condition of the next one, at the sides of that.
    fn join(&mut self, branch: &Inst, sides: &Sides, next: Option<&Inst>) -> Option<Sides> {
        let values: List = sides.values.iter().chain(&branch.results).copied().collect();
        let follows = |next: &&Inst| next.op == Op::If && branch.results.contains(&next.condition());
        let is_direct = values.len() <= THREADED_VALUES && !self.plan.contains_key(&Point::After(branch));
        let label = self.label_for(&values);
        let Some(next) = next.filter(follows).filter(|_| is_direct) else {
            self.sides(branch, sides, &Exit::Jump { label, values: &values });
            self.receive(label, &values);
            return None;
        };
        let no = self.label_for(&values);
        self.sides(branch, sides, &Exit::Fork { condition: next.condition(), yes: label, no, values: &values });
        Some(Sides { labels: [label, no], values })
    }

    fn receive(&mut self, label: Label, values: &[Value]) {
        let words = self.enter(label);
        self.bind(values, &words);
    }

    fn while_loop(&mut self, inst: &Inst) {
        let (body, work) = (inst.body(), self.needs.work);
        let (top, done) = (self.label_for(&body.params), self.label_for(&inst.results));
        let initial = self.all_words(&inst.args);
        self.jump(top, &initial);
        self.receive(top, &body.params);
        self.poll();
        self.block(body, &Exit::Fork { condition: inst.condition(), yes: top, no: done, values: &body.results[1..] });
        self.receive(done, &inst.results);
        self.needs.work = self.needs.work.max(work);
    }

    /// The first iteration of a group of lanes, if that is all that the index is used for. The loop then counts those.
    fn group_start(&self, the_loop: &Inst) -> Option<Value> {
        let (body, index) = (the_loop.body(), the_loop.index());
        let is_lanes = |factor| self.func.values.as_int(factor) == Some(LANES as i64);
        let is_start = |inst: &&Inst| {
            inst.op == Op::Int(IntOp::Mul) && matches!(inst.args[..], [group, by] if group == index && is_lanes(by))
        };
        let (start, mut uses) = (body.insts.iter().find(is_start)?, 0);
        body.visit_uses(&mut |value| uses += usize::from(value == index));
        (uses == 1).then(|| start.result())
    }

    fn counted_loop(&mut self, inst: &Inst) {
        let (body, work) = (inst.body(), self.needs.work);
        let [top, bottom, done] = [&body.params, &body.results, &inst.results].map(|values| self.label_for(values));
        let (count, mut initial) = (self.word(inst.count()), self.all_words(&inst.args[1..]));
        let start = self.group_start(inst);
        let step = if start.is_some() { LANES as i64 } else { 1 };
        let end = self.times(count, step);
        initial.insert(0, self.size(0));
        self.branch(end, (top, &initial), (done, &initial[1..]));

        self.receive(top, &body.params);
        if !is_brief(self.func, inst) {
            self.poll();
        }
        let index = self.word(inst.index());
        start.iter().for_each(|&start| self.bind(&[start], &[index]));
        self.block(body, &Exit::Jump { label: bottom, values: &body.results });
        let mut next = self.enter(bottom);

        next.insert(0, self.b.ins().iadd_imm_s(index, step));
        let again = self.b.ins().icmp(IntCC::SignedLessThan, next[0], end);
        self.branch(again, (top, &next), (done, &next[1..]));
        self.receive(done, &inst.results);
        self.needs.work = work + self.func.values.as_int(inst.count()).map_or(SWEEP, |count| SWEEP.min(count as usize));
    }
}
