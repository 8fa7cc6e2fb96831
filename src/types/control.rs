//! Infers blocks, assignments, branches and loops.

use super::checker::{Checker, node, unit};
use super::constraints::{Constraint, Operand};
use super::expressions::operand;
use super::patterns::Site;
use super::typed::{self, Access, Arm, Expr, ExprKind, Operator, Place, Sequence, Statement, Target};
use super::unify::{Head, Parts, Ty};
use super::{advice, suggest, type_error};
use crate::error::Outcome;
use crate::source::{Span, quoted};
use crate::syntax::ast::{self, ExprKind as Written};

impl<'source> Checker<'_, 'source> {
    pub fn block(
        &mut self,
        written: &[ast::Statement<'source>],
        result: Option<&ast::Expr<'source>>,
        expected: Ty,
        span: Span,
    ) -> Outcome<(ExprKind, Ty)> {
        let diverged = std::mem::take(&mut self.diverges);
        let mut statements = Vec::with_capacity(written.len());
        for (index, statement) in written.iter().enumerate() {
            let could_be_result = result.is_none() && index + 1 == written.len();
            statements.push(self.statement(statement, could_be_result.then_some(expected))?);
        }
        let end = Span { start: span.end - 1, ..span };
        let result = match result {
            Some(result) => self.check(result, expected)?,
            None if self.diverges => node(ExprKind::Unreachable, expected, end),
            None if self.table.unify(expected, Ty::UNIT) => unit(end),
            None => {
                return Err(type_error(
                    end,
                    format!("expected {}, but the block ends without a value", self.show(expected)),
                )
                .help("end the block with an expression that has no `;` after it"));
            }
        };
        self.diverges |= diverged;
        Ok((ExprKind::Block { statements, result: Box::new(result) }, expected))
    }

    /// `block_type` is given for a statement that stands where the block's result could.
    fn statement(&mut self, statement: &ast::Statement<'source>, block_type: Option<Ty>) -> Outcome<Statement> {
        Ok(match statement {
            ast::Statement::Let { pattern, ty, value } => {
                let ty = self.annotation(ty.as_deref())?;
                let value = self.check(value, ty)?;
                Statement::Let { pattern: self.pattern(pattern, ty, Site::Let)?, value }
            }
            ast::Statement::Assign { target, operator: None, value } => {
                let (target, ty) = self.target(target)?;
                Statement::Assign { target, value: self.check(value, ty)? }
            }
            &ast::Statement::Assign { ref target, operator: Some((operator, span)), ref value } => {
                self.update(target, operator, span, value)?
            }
            ast::Statement::Expr(expr) if self.is_dbg(expr) => {
                let value = self.infer(expr)?;
                let pattern =
                    typed::Pattern { kind: typed::PatternKind::Wildcard, ty: value.ty.clone(), span: value.span };
                Statement::Let { pattern, value }
            }
            ast::Statement::Expr(expr) => Statement::Expr(self.discard(expr, block_type)?),
        })
    }

    /// Its value may be discarded.
    fn is_dbg(&self, expr: &ast::Expr) -> bool {
        matches!(&expr.kind, ast::ExprKind::Call(callee, _) if matches!(callee.kind, ast::ExprKind::Name("dbg")))
            && !self.scope.contains_key("dbg")
            && !self.globals().is_users("dbg")
    }

    fn discard(&mut self, expr: &ast::Expr<'source>, block_type: Option<Ty>) -> Outcome<Expr> {
        let checked = self.infer(expr)?;
        let ty = operand(&checked).ty;
        if self.table.unify(ty, Ty::UNIT) { Ok(checked) } else { Err(advice::discarded(self, expr, ty, block_type)) }
    }

    fn update(
        &mut self,
        target: &ast::Expr<'source>,
        operator: Operator,
        span: Span,
        value: &ast::Expr<'source>,
    ) -> Outcome<Statement> {
        let (place, value) = (self.place(target)?, self.infer(value)?);
        let left = Operand { ty: Ty::of(&place.ty), span: place.span };
        self.require(Constraint::Arithmetic { operator, left, right: operand(&value), result: left.ty })?;
        Ok(Statement::Update { place, operator, value, span })
    }

    fn target(&mut self, target: &ast::Expr<'source>) -> Outcome<(Target, Ty)> {
        Ok(match &target.kind {
            Written::Name("_") => (Target::Ignore, self.table.fresh()),
            Written::Tuple(items) => {
                let (targets, parts): (_, Parts) =
                    items.iter().map(|item| self.target(item)).collect::<Outcome<_>>()?;
                (Target::Tuple(targets), self.table.make(Head::Tuple, parts))
            }
            _ => {
                let place = self.place(target)?;
                let ty = Ty::of(&place.ty);
                (Target::Place(place), ty)
            }
        })
    }

    fn place(&mut self, target: &ast::Expr<'source>) -> Outcome<Place> {
        let span = target.span;
        let (Written::Field(base, _) | Written::Index(base, _)) = &target.kind else { return self.variable(target) };
        let mut place = self.place(base)?;
        let base = Operand { ty: Ty::of(&place.ty), span: place.span };
        let (access, ty) = match &target.kind {
            Written::Index(_, index) if matches!(index.kind, Written::Range { .. }) => {
                return Err(type_error(span, "a slice cannot be assigned to").help("assign to its elements in a loop"));
            }
            Written::Index(_, index) => {
                let element = self.element(base)?;
                (Access::Index(self.check(index, Ty::INT)?), element)
            }
            &Written::Field(_, name) => {
                let result = self.table.fresh();
                (Access::Field(self.require(Constraint::Field { base, name, result })?), result)
            }
            _ => unreachable!("a field or an index"),
        };
        place.path.push(access);
        Ok(Place { ty: ty.placeholder(), span, ..place })
    }

    fn variable(&mut self, target: &ast::Expr<'source>) -> Outcome<Place> {
        let span = target.span;
        let Written::Name(text) = target.kind else {
            let help = match target.kind {
                Written::Call(..) => "an element of an array is `a[i]`, counted from 0",
                _ => "the target is a `mut` local or a path in one, such as `m[i][j]` or `s.field`",
            };
            return Err(type_error(span, "this cannot be assigned to").help(help));
        };
        let name = quoted(text);
        let Some(&binding) = self.scope.get(text) else {
            let help = suggest::nearest(text, self.scope.keys().copied());
            return Err(type_error(span, format!("there is no local {name} to assign to"))
                .help(help.unwrap_or_else(|| format!("declare it with `let mut {text} = ...;`"))));
        };
        let local = &self.locals[binding.local.0 as usize];
        if self.is_captured(binding) {
            return Err(type_error(span, format!("a closure cannot assign to {name}, which it captures by value"))
                .help("return the new value from the closure, or use `fold` or a `for` loop"));
        }
        if !local.is_mutable {
            return Err(type_error(span, format!("{name} is not mutable")).help(format!("declare it as `mut {text}`")));
        }
        Ok(Place { local: binding.local, path: Vec::new(), ty: local.ty.clone(), span })
    }

    /// Runs a branch that may not be taken, and says whether it diverges.
    fn branch<T>(&mut self, inside: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<(T, bool)> {
        let outer = std::mem::take(&mut self.diverges);
        let checked = self.scoped(inside)?;
        Ok((checked, std::mem::replace(&mut self.diverges, outer)))
    }

    pub fn branches(
        &mut self,
        written: &[(ast::Expr<'source>, ast::Expr<'source>)],
        otherwise: Option<&ast::Expr<'source>>,
        expected: Ty,
        span: Span,
    ) -> Outcome<(ExprKind, Ty)> {
        let ty = if otherwise.is_some() { expected } else { self.table.fresh() };
        let mut all_diverge = true;
        let mut branches = Vec::with_capacity(written.len());
        for (condition, body) in written {
            let (branch, diverges) = self.branch(|checker| {
                let condition = checker.check(condition, Ty::BOOL)?;
                Ok((condition, checker.check(body, ty)?))
            })?;
            branches.push(branch);
            all_diverge &= diverges;
        }
        let (otherwise, diverges) = match otherwise {
            Some(otherwise) => self.branch(|checker| checker.check(otherwise, expected))?,
            None if self.table.unify(ty, Ty::UNIT) && self.table.unify(expected, Ty::UNIT) => (unit(span), false),
            None => return Err(advice::missing_else(self, &written[0].1, ty, expected, span)),
        };
        self.diverges |= all_diverge && diverges;
        Ok((ExprKind::If { branches, otherwise: Box::new(otherwise) }, expected))
    }

    pub fn arms(
        &mut self,
        scrutinee: &ast::Expr<'source>,
        written: &[ast::Arm<'source>],
        expected: Ty,
    ) -> Outcome<(ExprKind, Ty)> {
        let scrutinee = Box::new(self.infer(scrutinee)?);
        let mut all_diverge = true;
        let mut arms = Vec::with_capacity(written.len());
        for arm in written {
            let (arm, diverges) = self.branch(|checker| {
                let pattern = checker.pattern(&arm.pattern, operand(&scrutinee).ty, Site::Arm)?;
                let guard = arm.guard.as_ref().map(|guard| checker.check(guard, Ty::BOOL)).transpose()?;
                Ok(Arm { pattern, guard, body: checker.check(&arm.body, expected)? })
            })?;
            arms.push(arm);
            all_diverge &= diverges;
        }
        self.diverges |= all_diverge;
        Ok((ExprKind::Match { scrutinee, arms }, expected))
    }

    pub fn for_loop(
        &mut self,
        pattern: &ast::Pattern<'source>,
        sequence: &ast::Expr<'source>,
        body: &ast::Expr<'source>,
    ) -> Outcome<(ExprKind, Ty)> {
        let (sequence, element) = self.sequence(sequence)?;
        self.scoped(|checker| {
            let pattern = Box::new(checker.pattern(pattern, element, Site::Parameter)?);
            Ok((ExprKind::For { pattern, sequence: Box::new(sequence), body: checker.loop_body(body)?.0 }, Ty::UNIT))
        })
    }

    fn sequence(&mut self, written: &ast::Expr<'source>) -> Outcome<(Sequence, Ty)> {
        let (inner, method) = match &written.kind {
            Written::Method(name, arguments) => (&arguments[0], Some((name, arguments.len()))),
            _ => (written, None),
        };
        let Written::Range { start, end, is_inclusive } = &inner.kind else {
            let array = self.infer(written)?;
            let element = self.element(operand(&array)).map_err(|error| match self.table.head(operand(&array).ty) {
                head if self.table.is_number(head) => error.help("to count, write `for i in 0..n`"),
                _ => error,
            })?;
            return Ok((Sequence::Array(array), element));
        };
        if let Some((name, _)) = method.filter(|&(name, count)| (name.text, count) != ("rev", 1)) {
            return Err(type_error(name.span, "the only method of a range is `.rev()`")
                .help("compute the value from a plain counter, as in `for k in 0..n { let i = 2 * k; ... }`"));
        }
        let (Some(start), Some(end)) = (start, end) else {
            return Err(
                type_error(inner.span, "the range of a `for` needs both ends").help("to go on for ever, use `loop`")
            );
        };
        let (start, end) = (self.check(start, Ty::INT)?, self.check(end, Ty::INT)?);
        Ok((Sequence::Range { start, end, is_inclusive: *is_inclusive, is_reversed: method.is_some() }, Ty::INT))
    }

    pub fn while_loop(&mut self, condition: &ast::Expr<'source>, body: &ast::Expr<'source>) -> Outcome<(ExprKind, Ty)> {
        let outer = self.frame().breaks.take();
        let condition = self.boxed(condition, Ty::BOOL)?;
        self.frame().breaks = outer;
        Ok((ExprKind::While { condition, body: self.loop_body(body)?.0 }, Ty::UNIT))
    }

    /// Also says whether a `break` leaves the loop.
    pub fn loop_body(&mut self, body: &ast::Expr<'source>) -> Outcome<(Box<Expr>, bool)> {
        let outer = self.frame().breaks.replace(false);
        let (body, _) = self.branch(|checker| checker.discard(body, None))?;
        Ok((Box::new(body), std::mem::replace(&mut self.frame().breaks, outer) == Some(true)))
    }

    /// Checks a `break` or a `continue`.
    pub fn jump(&mut self, jump: ExprKind, span: Span) -> Outcome<ExprKind> {
        let Some(breaks) = &mut self.frame().breaks else {
            return Err(type_error(span, format!("{} is outside the body of a loop", self.excerpt(span)))
                .help("it cannot leave a closure; `return` does that"));
        };
        *breaks |= matches!(jump, ExprKind::Break);
        self.diverges = true;
        Ok(jump)
    }
}
