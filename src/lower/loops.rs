//! Loops. One that always runs to its end is a `For`; any other is a `While` with its test at the bottom.

use super::body::{Body, Spread};
use super::control::Destination;
use super::jumps::{Flow, Jump, Jumped, Label, Merge};
use super::visit;
use crate::ir::{Compare, IntOp, List, Op, Order, Ty, Value, Yields};
use crate::types::typed::{Expr, ExprKind, LocalId, Pattern, Sequence};
use smallvec::smallvec;
use std::collections::BTreeSet;

/// A [`Sequence`] that has been evaluated.
enum Items {
    Range { start: Value, end: Value, is_inclusive: bool, is_reversed: bool },
    Array(Spread),
}

impl<'a> Body<'a, '_> {
    pub fn for_loop(&mut self, whole: &Expr, pattern: &'a Pattern, sequence: &'a Sequence, body: &'a Expr) -> Flow<()> {
        let items = match sequence {
            &Sequence::Range { ref start, ref end, is_inclusive, is_reversed } => {
                Items::Range { start: self.scalar(start)?, end: self.scalar(end)?, is_inclusive, is_reversed }
            }
            Sequence::Array(array) => Items::Array(self.spread(array)?),
        };
        self.at(whole.span);
        if exits_early(body, true) {
            self.for_with_exits(&items, pattern, body)
        } else {
            self.for_all(&items, pattern, body)
        }
    }

    fn for_all(&mut self, items: &Items, pattern: &'a Pattern, body: &'a Expr) -> Flow<()> {
        let span = self.b.span;
        let count = match *items {
            Items::Array(ref array) => self.length(&array.leaves),
            Items::Range { start, end, is_inclusive, .. } => {
                let (zero, one) = (self.b.int(0), self.b.int(1));
                let count = if start == zero { end } else { self.b.op(Op::Checked(IntOp::Sub), &[end, start]) };
                let count = if is_inclusive { self.b.op(Op::Checked(IntOp::Add), &[count, one]) } else { count };
                self.b.int_op(IntOp::Max, count, zero)
            }
        };
        let (assigned, initial) = self.assigned(&[body]);
        let mark = self.locals.mark();
        let (index, carries) = self.b.open_for(&initial);
        self.set_assigned(&assigned, &carries);
        let position = match *items {
            Items::Range { end, is_inclusive, is_reversed: true, .. } => {
                let last = if is_inclusive { end } else { self.b.offset(end, -1) };
                self.b.int_op(IntOp::Sub, last, index)
            }
            Items::Range { start, .. } if self.b.values.as_int(start) != Some(0) => {
                self.b.int_op(IntOp::Add, start, index)
            }
            _ => index,
        };
        let next = self.jumps.label();
        self.enclose(Merge::Scoped, |this| {
            this.bind_item(items, position, pattern)?;
            this.iteration(body, next, next)
        })?;
        let carries = self.leaves_of_locals(&assigned);
        self.locals.undo(mark, false);
        self.at(span);
        let last = self.b.close_for(count, &initial, Order::Any, Yields { carries, ..Yields::default() });
        self.set_assigned(&assigned, &last.carries);
        Ok(())
    }

    fn for_with_exits(&mut self, items: &Items, pattern: &'a Pattern, body: &'a Expr) -> Flow<()> {
        let (start, end, is_inclusive, is_reversed) = match *items {
            Items::Range { start, end, is_inclusive, is_reversed } => (start, end, is_inclusive, is_reversed),
            Items::Array(ref array) => (self.b.int(0), self.length(&array.leaves), false, false),
        };
        let any = self.b.compare(if is_inclusive { Compare::Le } else { Compare::Lt }, start, end);
        self.only_if(any, |this| {
            let last = if is_inclusive { end } else { this.b.offset(end, -1) };
            let (first, step) = if is_reversed { (last, -1) } else { (start, 1) };
            this.repeat(&[body], Some((first, step)), |this, position, end| {
                let position = position.expect("the loop counts");
                this.bind_item(items, position, pattern)?;
                this.iterate(body, end)?;
                let sides = if is_reversed { [start, position] } else { [position, last] };
                Ok(this.b.op(Op::Compare(Compare::Lt), &sides))
            })
        })
    }

    fn bind_item(&mut self, items: &Items, position: Value, pattern: &'a Pattern) -> Flow<()> {
        let item = match items {
            Items::Array(array) => self.element(array, position),
            Items::Range { .. } => {
                Spread { layout: self.layout_at(pattern, &pattern.ty, pattern.span)?, leaves: smallvec![position] }
            }
        };
        self.bind(pattern, &item)
    }

    pub fn while_loop(&mut self, whole: &Expr, condition: &'a Expr, body: &'a Expr) -> Flow<()> {
        let mut holds_while = false;
        visit::descendants(condition, &mut |inner| holds_while |= matches!(inner.kind, ExprKind::While { .. }));
        if holds_while {
            // Writing such a condition twice would double the code at each level.
            self.at(whole.span);
            return self.repeat(&[condition, body], None, |this, _, end| {
                let holds = this.scalar(condition)?;
                this.fork(holds, false, Merge::Scoped, |this| this.break_to(end))?;
                this.iterate(body, end)?;
                Ok(this.b.bool(true))
            });
        }
        let holds = self.scalar(condition)?;
        self.at(whole.span);
        self.only_if(holds, |this| {
            this.repeat(&[condition, body], None, |this, _, end| {
                this.iterate(body, end)?;
                this.scalar(condition)
            })
        })
    }

    pub fn plain_loop(&mut self, body: &'a Expr) -> Flow<()> {
        self.repeat(&[body], None, |this, _, end| {
            this.iterate(body, end)?;
            Ok(this.b.bool(true))
        })?;
        if breaks(body) { Ok(()) } else { self.dead_end() }
    }

    /// The label of a `break` takes whether to go round again.
    pub fn break_to<T>(&mut self, end: Label) -> Flow<T> {
        let again = self.b.bool(false);
        self.leave(end, &[again])
    }

    /// Runs the body of a loop, and goes on from its end or from a `continue`.
    fn iterate(&mut self, body: &'a Expr, end: Label) -> Flow<()> {
        self.labelled(&[], |this, next| this.iteration(body, next, end)).map(drop)
    }

    fn iteration(&mut self, body: &'a Expr, next: Label, end: Label) -> Jumped {
        self.jumps.loops.push((next, end));
        let stop = self.deliver(body, Destination::new(next));
        self.jumps.loops.pop();
        stop
    }

    fn only_if(&mut self, condition: Value, body: impl FnOnce(&mut Self) -> Flow<()>) -> Flow<()> {
        let done = self.labelled(&[], |this, done| {
            this.fork(condition, true, Merge::Scoped, |this| body(this).and_then(|()| this.leave(done, &[])))?;
            this.leave(done, &[])
        });
        done.map(drop)
    }

    /// A `While` over the locals that `code` assigns, and over a counter with its first value and step. `body` takes
    /// the counter and the label of `break`, and gives whether to go round again.
    fn repeat(
        &mut self,
        code: &[&'a Expr],
        counter: Option<(Value, i64)>,
        body: impl FnOnce(&mut Self, Option<Value>, Label) -> Flow<Value>,
    ) -> Flow<()> {
        let (span, mark, end) = (self.b.span, self.locals.mark(), self.jumps.label());
        let (assigned, mut initial) = self.assigned(code);
        initial.extend(counter.map(|(first, _)| first));
        let carries = self.b.open_while(&initial);
        self.set_assigned(&assigned, &carries);
        let position = counter.and(carries.last().copied());
        let jump = self.enclose(Merge::Scoped, |this| {
            let again = body(this, position, end)?;
            this.leave(end, &[again])
        })?;
        self.at(span);
        let mut next = self.leaves_of_locals(&assigned);
        next.extend(position.zip(counter).map(|(position, (_, step))| self.b.offset(position, step)));
        self.locals.undo(mark, false);

        // A jump further out ends the loop, and takes its label and values along as more carries.
        let mut again = self.brought(&jump, &[Ty::BOOL])[0];
        let goes_further = jump.labels.iter().any(|&label| label != end);
        let first_extra = next.len();
        if goes_further {
            let (condition, truth) = self.sign(&jump, end);
            let stays = if truth { condition } else { self.b.op(Op::Not, &[condition]) };
            again = self.b.op(Op::And, &[stays, again]);
            for &value in [&jump.which].into_iter().chain(jump.slots.values()) {
                let ty = self.b.ty(value);
                self.b.param(ty);
                initial.push(self.b.blank(ty));
                next.push(value);
            }
        }
        let last = self.b.close_while(&initial, again, &next);
        self.set_assigned(&assigned, &last);
        if !goes_further {
            return Ok(());
        }
        let slots = jump.slots.into_keys().zip(last[first_extra + 1..].iter().copied()).collect();
        let jump = Jump { labels: jump.labels, which: last[first_extra], slots, signs: Vec::new() };
        self.arrive(jump, end, &[]).map(drop)
    }

    /// The outer locals that some code assigns, and their leaves.
    fn assigned(&self, code: &[&Expr]) -> (BTreeSet<LocalId>, List) {
        let mut assigned = BTreeSet::new();
        for expr in code {
            visit::assignments(expr, &mut |place| assigned.extend(self.locals.get(place.local).and(Some(place.local))));
        }
        let leaves = self.leaves_of_locals(&assigned);
        (assigned, leaves)
    }

    fn leaves_of_locals(&self, locals: &BTreeSet<LocalId>) -> List {
        locals.iter().flat_map(|&local| self.locals.of(local)).copied().collect()
    }

    fn set_assigned(&mut self, assigned: &BTreeSet<LocalId>, mut leaves: &[Value]) {
        for &local in assigned {
            let own = leaves.split_off(..self.locals.of(local).len()).expect("a carry for each leaf");
            self.locals.set(local, own.into());
        }
    }
}

fn breaks(body: &Expr) -> bool {
    exits_early(body, false)
}

/// Whether the body of a loop holds a `break` of that loop, or a `return` if those count.
fn exits_early(body: &Expr, count_returns: bool) -> bool {
    fn search(expr: &Expr, count_breaks: bool, count_returns: bool) -> bool {
        let mut found = match expr.kind {
            ExprKind::Break => count_breaks,
            ExprKind::Return(_) => count_returns,
            _ => false,
        };
        let inner_body = match &expr.kind {
            ExprKind::For { body, .. } | ExprKind::While { body, .. } | ExprKind::Loop(body) => Some(&**body),
            _ => None,
        };
        visit::children(expr, &mut |child| {
            let is_inner_body = inner_body.is_some_and(|body| std::ptr::eq(body, child));
            found = found || search(child, count_breaks && !is_inner_body, count_returns);
        });
        found
    }
    search(body, true, count_returns)
}
