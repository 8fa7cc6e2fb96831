//! Blocks and branches.

use super::body::Body;
use super::jumps::{Flow, Jumped, Label, MAX_RUN, Merge, RETURN};
use crate::ir::{List, Ty, Value};
use crate::types::typed::{Arm, Expr, ExprKind, Statement};

/// Where the value of an expression goes.
#[derive(Clone, Copy)]
pub struct Destination {
    label: Label,
    merge: Merge,
}

impl Destination {
    pub fn new(label: Label) -> Destination {
        Destination { label, merge: Merge::Scoped }
    }

    /// For the arms of one chain. A long chain is merged in runs, so none of its arms is last in the function.
    fn among(self, arms: usize) -> Destination {
        if arms > MAX_RUN { Destination::new(self.label) } else { self }
    }
}

impl<'a> Body<'a, '_> {
    /// The body of a function or a closure.
    pub fn whole(&mut self, body: &'a Expr, results: Vec<Ty>) -> Flow<List> {
        self.jumps.results.clone_from(&results);
        let end = Destination { label: RETURN, merge: Merge::Last };
        let jump = self.enclose(Merge::Last, |this| this.deliver(body, end))?;
        Ok(self.brought(&jump, &results))
    }

    /// Evaluates an expression and jumps with its value.
    pub fn deliver(&mut self, expr: &'a Expr, to: Destination) -> Jumped {
        match &expr.kind {
            ExprKind::Block { statements, result } => {
                self.statements(statements)?;
                self.deliver(result, to)
            }
            ExprKind::If { branches, otherwise } => {
                let (depth, to_end) = (self.jumps.depth(), to.among(branches.len()));
                for (condition, body) in branches {
                    let holds = self.scalar(condition)?;
                    self.at(condition.span);
                    self.fork(holds, true, to_end.merge, |this| this.deliver(body, to_end))?;
                    if branches.len() > MAX_RUN {
                        self.limit_run(depth)?;
                    }
                }
                self.deliver(otherwise, to)
            }
            ExprKind::Match { scrutinee, arms } => self.deliver_match(scrutinee, arms, to),
            ExprKind::Call { callee, arguments } if to.label == RETURN && to.merge != Merge::Last => {
                match self.prepare_call(callee, arguments)? {
                    Ok((func, args)) => self.tail_call(func, &args),
                    Err(values) => self.leave(RETURN, &values),
                }
            }
            _ => {
                let values = self.value(expr)?;
                self.leave(to.label, &values)
            }
        }
    }

    fn deliver_match(&mut self, scrutinee: &'a Expr, arms: &'a [Arm], to: Destination) -> Jumped {
        let subject = self.spread(scrutinee)?;
        let Some(last) = arms.iter().rposition(|arm| arm.guard.is_none()) else { return self.dead_end() };
        let (depth, to_end) = (self.jumps.depth(), to.among(last));
        for arm in &arms[..last] {
            self.at(arm.pattern.span);
            let mut fits = self.test(&arm.pattern, &subject)?;
            if let Some(guard) = &arm.guard {
                fits = self.unless(fits, false, |this| {
                    this.bind(&arm.pattern, &subject)?;
                    this.scalar(guard)
                })?;
            }
            self.fork(fits, true, to_end.merge, |this| {
                this.bind(&arm.pattern, &subject)?;
                this.deliver(&arm.body, to_end)
            })?;
            if last > MAX_RUN {
                self.limit_run(depth)?;
            }
        }
        self.bind(&arms[last].pattern, &subject)?;
        self.deliver(&arms[last].body, to)
    }

    /// `decisive` if the condition has that truth, and otherwise the truth that `rest` finds.
    pub fn unless(
        &mut self,
        condition: Value,
        decisive: bool,
        rest: impl FnOnce(&mut Self) -> Flow<Value>,
    ) -> Flow<Value> {
        let decided = self.b.bool(decisive);
        let truth = self.labelled(&[Ty::BOOL], |this, end| {
            this.fork(condition, !decisive, Merge::Scoped, |this| {
                let truth = rest(this)?;
                this.leave(end, &[truth])
            })?;
            this.leave(end, &[decided])
        })?;
        Ok(truth[0])
    }

    pub fn statements(&mut self, statements: &'a [Statement]) -> Flow<()> {
        let depth = self.jumps.depth();
        for statement in statements {
            match statement {
                Statement::Let { pattern, value } => {
                    let value = self.spread(value)?;
                    self.bind(pattern, &value)?;
                }
                Statement::Assign { target, value } => self.assign(target, value)?,
                Statement::Update { place, operator, value, span } => self.update(place, *operator, value, *span)?,
                Statement::Expr(expr) => drop(self.value(expr)?),
            }
            self.limit_run(depth)?;
        }
        Ok(())
    }
}
