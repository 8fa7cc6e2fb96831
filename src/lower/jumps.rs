//! Turns jumps into structured code.
//!
//! Every branch is a jump: an arm of an `if` or a `match` leaves for the end of the whole with its value, as `break`,
//! `continue` and `return` leave for theirs. A conditional jump is a [fork](Fork), whose one side is finished and whose
//! other side stays open and takes the code that follows. Where a label is reached, the forks that lead to it are
//! merged into `If`s. Only if they lead to other labels too does a flag say, at run time, which was meant.
//!
//! A call in `return f(x)` is a label of its own, with the arguments as its values. It is made at the very end of the
//! function, so it is a tail call however it was nested.

use super::arrange::ranked;
use super::body::Body;
use super::locals::{Changes, Mark};
use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::ir::{Block, Compare, FuncId, List, Op, Ty, Value};
use crate::source::Span;
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;

/// The forks that a flat sequence of statements or arms may nest before a flag replaces them.
pub const MAX_RUN: usize = 16;

pub type Label = usize;
pub const RETURN: Label = 0;

/// Why the code that follows is not written.
pub enum Stop {
    Jump(Box<Jump>),
    Error(Box<Diagnostic>),
}

pub type Flow<T> = Result<T, Stop>;

/// Of code that always jumps.
pub type Jumped = Flow<Infallible>;

impl From<Diagnostic> for Stop {
    fn from(error: Diagnostic) -> Stop {
        Stop::Error(Box::new(error))
    }
}

impl Stop {
    pub fn into_jump(self) -> Outcome<Jump> {
        match self {
            Stop::Jump(jump) => Ok(*jump),
            Stop::Error(error) => Err(*error),
        }
    }
}

/// How a stretch of code ends. With no labels, it never does.
pub struct Jump {
    pub labels: BTreeSet<Label>,
    /// A tag: the label that was meant.
    pub which: Value,
    /// The values that go to the label, in slots that all the labels share.
    pub slots: BTreeMap<(Ty, usize), Value>,
    /// Conditions that are known to say whether a label was meant, each with the truth that says yes.
    pub signs: Vec<(Label, Value, bool)>,
}

struct Side {
    block: Block,
    jump: Jump,
    changes: Changes,
}

struct Fork {
    condition: Value,
    /// The truth of the condition on the finished side.
    taken: bool,
    finished: Side,
    mark: Mark,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Merge {
    /// Keeps the locals that were declared before the fork.
    Scoped,
    /// Keeps every local, because the block that declares them goes on.
    Open,
    /// Nothing follows in the function, so calls that were put off are made.
    Last,
}

pub struct Jumps {
    forks: Vec<Fork>,
    labels: usize,
    tail_labels: FxHashMap<FuncId, Label>,
    tail_calls: FxHashMap<Label, (FuncId, Vec<Ty>, Span)>,
    /// The function's result types.
    pub results: Vec<Ty>,
    /// The labels of `continue` and `break`, for each loop around.
    pub loops: Vec<(Label, Label)>,
}

impl Jumps {
    pub fn new() -> Jumps {
        let (tail_labels, tail_calls) = Default::default();
        Jumps { forks: Vec::new(), labels: RETURN, tail_labels, tail_calls, results: Vec::new(), loops: Vec::new() }
    }

    pub fn label(&mut self) -> Label {
        self.labels += 1;
        self.labels
    }

    pub fn depth(&self) -> usize {
        self.forks.len()
    }
}

impl Body<'_, '_> {
    fn jump(&mut self, label: Option<Label>, values: &[Value]) -> Jump {
        let slots = ranked(self.b.values.types(values)).zip(values.iter().copied()).collect();
        Jump {
            labels: label.into_iter().collect(),
            which: self.b.tag(label.unwrap_or(RETURN)),
            slots,
            signs: Vec::new(),
        }
    }

    pub fn leave<T>(&mut self, label: Label, values: &[Value]) -> Flow<T> {
        Err(Stop::Jump(Box::new(self.jump(Some(label), values))))
    }

    pub fn dead_end<T>(&mut self) -> Flow<T> {
        Err(Stop::Jump(Box::new(self.jump(None, &[]))))
    }

    pub fn tail_call(&mut self, func: FuncId, args: &[Value]) -> Jumped {
        let fresh = self.jumps.label();
        let label = *self.jumps.tail_labels.entry(func).or_insert(fresh);
        self.jumps.tail_calls.entry(label).or_insert_with(|| (func, self.b.values.types(args), self.b.span));
        self.leave(label, args)
    }

    /// The values that a jump brings to a label that takes these types.
    pub fn brought(&mut self, jump: &Jump, types: &[Ty]) -> List {
        let value = |slot: (Ty, usize)| jump.slots.get(&slot).copied().unwrap_or_else(|| self.b.blank(slot.0));
        ranked(types.iter().copied()).map(value).collect()
    }

    /// A condition, and the truth of it that says that a jump is to this label.
    pub fn sign(&mut self, jump: &Jump, label: Label) -> (Value, bool) {
        if let Some(&(_, condition, truth)) = jump.signs.iter().find(|sign| sign.0 == label) {
            return (condition, truth);
        }
        let tag = self.b.tag(label);
        (self.b.compare(Compare::Eq, jump.which, tag), true)
    }

    /// Runs `body` if the condition has the truth `taken`. The code that follows runs otherwise.
    pub fn fork(
        &mut self,
        condition: Value,
        taken: bool,
        merge: Merge,
        body: impl FnOnce(&mut Self) -> Jumped,
    ) -> Flow<()> {
        if self.b.blocks().len() / 4 > self.lowering.nesting.max(MAX_RUN) {
            let message = "the branches and early exits here pass the limit on nesting";
            let help = "give parts of the expression names with `let`";
            return Err(Diagnostic::new(ErrorKind::Limit, message).at(self.b.span).help(help).into());
        }
        let mark = self.locals.mark();
        self.b.open();
        let jump = self.enclose(merge, body)?;
        let finished = self.finish_side(jump, mark, merge);
        self.jumps.forks.push(Fork { condition, taken, finished, mark });
        self.b.open();
        Ok(())
    }

    /// Runs `body` and merges all its forks, so that the current block is the one that it started in.
    pub fn enclose(&mut self, merge: Merge, body: impl FnOnce(&mut Self) -> Jumped) -> Flow<Jump> {
        let depth = self.jumps.depth();
        let Err(stop) = body(self);
        let mut jump = stop.into_jump()?;
        if merge == Merge::Last {
            jump = self.make_tail_calls(jump)?;
        }
        self.merge_down_to(depth, jump, merge)
    }

    /// Runs `body` with a new label, and goes on from there with values of these types.
    pub fn labelled(&mut self, types: &[Ty], body: impl FnOnce(&mut Self, Label) -> Jumped) -> Flow<List> {
        let (label, depth) = (self.jumps.label(), self.jumps.depth());
        let Err(stop) = body(self, label);
        let mut jump = stop.into_jump()?;
        if let Some(first) =
            self.jumps.forks[depth..].iter().position(|fork| fork.finished.jump.labels.contains(&label))
        {
            jump = self.merge_down_to(depth + first + 1, jump, Merge::Scoped)?;
            jump =
                if jump.labels.contains(&label) { self.merge(jump, Merge::Scoped)? } else { self.change_sides(jump) };
        }
        self.arrive(jump, label, types)
    }

    /// Goes on from a label, on the condition that the jump was to it.
    pub fn arrive(&mut self, mut jump: Jump, label: Label, types: &[Ty]) -> Flow<List> {
        if !jump.labels.remove(&label) {
            return Err(Stop::Jump(Box::new(jump)));
        }
        let values = self.brought(&jump, types);
        if let Some(&other) = jump.labels.first() {
            let (condition, arrived) = self.sign(&jump, label);
            if jump.labels.len() == 1 {
                jump.which = self.b.tag(other);
            }
            self.fork(condition, !arrived, Merge::Scoped, |_| Err(Stop::Jump(Box::new(jump))))?;
        }
        Ok(values)
    }

    /// Replaces the forks above `depth` by one, if they are many. Only locals may hold values made inside them.
    pub fn limit_run(&mut self, depth: usize) -> Flow<()> {
        if self.jumps.depth() > depth + MAX_RUN {
            let label = self.jumps.label();
            let jump = self.jump(Some(label), &[]);
            let jump = self.merge_down_to(depth, jump, Merge::Open)?;
            self.arrive(jump, label, &[])?;
        }
        Ok(())
    }

    fn finish_side(&mut self, jump: Jump, mark: Mark, merge: Merge) -> Side {
        Side { block: self.b.close(&[]), jump, changes: self.locals.undo(mark, merge == Merge::Open) }
    }

    /// Finishes the open side of the last fork, and opens the other again.
    fn change_sides(&mut self, jump: Jump) -> Jump {
        let fork = self.jumps.forks.pop().expect("a fork is open");
        let finished = self.finish_side(jump, fork.mark, Merge::Scoped);
        self.b.reopen(fork.finished.block);
        self.locals.set_all(fork.finished.changes);
        self.jumps.forks.push(Fork { taken: !fork.taken, finished, ..fork });
        fork.finished.jump
    }

    fn merge_down_to(&mut self, depth: usize, mut jump: Jump, merge: Merge) -> Flow<Jump> {
        while self.jumps.depth() > depth {
            if merge == Merge::Last {
                let other = self.change_sides(jump);
                jump = self.make_tail_calls(other)?;
            }
            jump = self.merge(jump, merge)?;
        }
        Ok(jump)
    }

    /// Ends the last fork with an `If`.
    fn merge(&mut self, jump: Jump, merge: Merge) -> Flow<Jump> {
        let Fork { condition, taken, finished, mark } = self.jumps.forks.pop().expect("a fork is open");
        let open = self.finish_side(jump, mark, merge);
        let [mut yes, mut no] = if taken { [finished, open] } else { [open, finished] };
        let mut results = List::new();
        let mut join = |this: &mut Self, if_true: Option<Value>, if_false: Option<Value>| {
            let ty = this.b.ty(if_true.or(if_false).expect("one side has the value"));
            let [if_true, if_false] = [if_true, if_false].map(|value| value.unwrap_or_else(|| this.b.blank(ty)));
            if if_true == if_false {
                return if_true;
            }
            yes.block.results.push(if_true);
            no.block.results.push(if_false);
            results.push(this.b.values.fresh(ty));
            results[results.len() - 1]
        };

        let slots: BTreeSet<_> = yes.jump.slots.keys().chain(no.jump.slots.keys()).copied().collect();
        let join_slot =
            |slot| (slot, join(self, yes.jump.slots.get(&slot).copied(), no.jump.slots.get(&slot).copied()));
        let slots: BTreeMap<_, _> = slots.into_iter().map(join_slot).collect();

        let changed = yes.changes.keys().chain(no.changes.keys()).filter(|_| merge != Merge::Last);
        let mut work = slots.len();
        for local in changed.copied().collect::<BTreeSet<_>>() {
            let [if_true, if_false] =
                [&yes.changes, &no.changes].map(|side| side.get(&local).or(self.locals.get(local)).cloned());
            let width = if_true.as_ref().or(if_false.as_ref()).map_or(0, List::len);
            let leaf = |side: &Option<List>, k: usize| side.as_ref().map(|leaves| leaves[k]);
            let leaves = (0..width).map(|k| join(self, leaf(&if_true, k), leaf(&if_false, k))).collect();
            self.locals.set(local, leaves);
            work += 1 + width / 16;
        }

        let sign = |this: &Jump, other: &Jump, truth| {
            let label = *this.labels.first()?;
            (this.labels.len() == 1 && !other.labels.contains(&label)).then_some((label, condition, truth))
        };
        let signs = [sign(&yes.jump, &no.jump, true), sign(&no.jump, &yes.jump, false)].into_iter().flatten().collect();
        let [mut fewer, mut labels] = [yes.jump.labels, no.jump.labels];
        if fewer.len() > labels.len() {
            std::mem::swap(&mut fewer, &mut labels);
        }
        labels.extend(fewer);
        let which = match labels.len() {
            0 | 1 => self.b.tag(labels.first().copied().unwrap_or(RETURN)),
            _ => join(self, Some(yes.jump.which), Some(no.jump.which)),
        };

        self.b.inst(Op::If, &[condition], vec![yes.block, no.block], &[]);
        self.b.current().insts.last_mut().expect("just written").results = results;
        self.charge(work)?;
        Ok(Jump { labels, which, slots, signs })
    }

    fn make_tail_calls(&mut self, jump: Jump) -> Flow<Jump> {
        let (labels, results): (Vec<_>, _) = (jump.labels.iter().copied().collect(), self.jumps.results.clone());
        if labels.is_empty() {
            return Ok(self.jump(None, &[]));
        }
        let values = self.switch(jump.which, &labels, &mut |this, label| {
            let Some((func, types, span)) = this.jumps.tail_calls.get(&label).cloned() else {
                return Ok(this.brought(&jump, &results));
            };
            let args = this.brought(&jump, &types);
            this.at(span);
            Ok(this.call_func(func, &args, &results))
        })?;
        Ok(self.jump(Some(RETURN), &values))
    }
}
