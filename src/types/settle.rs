//! Finishes an inferred function: placeholders become types, fields get their indices, literals become ints or
//! reals, and patterns are checked for what they miss.

use super::checker::Checker;
use super::constraints::Constraint;
use super::exhaustive::{Coverage, matches_all};
use super::prelude::prelude;
use super::type_error;
use super::typed::{
    Access, Expr, ExprKind, Function, FunctionRef, Pattern, PatternKind, Place, Sequence, Statement, Target, Type,
};
use super::unify::Ty;
use crate::error::Outcome;
use crate::source::{Span, quoted};

impl Checker<'_, '_> {
    pub fn settle(&self, function: &mut Function) -> Outcome<()> {
        let mut settler = Settler { checker: self, states: vec![State::Untouched; self.table.len()] };
        function.body.iter_mut().try_for_each(|body| settler.expr(body))?;
        for parameter in &mut function.parameters {
            settler.ty(&mut parameter.ty, parameter.span)?;
        }
        function.locals.iter_mut().try_for_each(|local| settler.ty(&mut local.ty, function.span))?;
        if let Some(rule) = &mut function.rule {
            let mut references = rule.pullback.iter_mut().chain([&mut rule.tangent]);
            references.try_for_each(|reference| settler.reference(reference, rule.span))?;
        }
        settler.ty(&mut function.result, function.span)
    }
}

/// Wraps a function of one real in `_leaf_by_leaf`, if it stands for a function of something larger.
fn spread_over_leaves(function: &mut Expr) {
    let (ExprKind::Function(reference), Type::Function(_, whole)) = (&function.kind, &function.ty) else { return };
    if **whole == *reference.type_arguments.first().unwrap_or(&Type::Real) {
        return;
    }
    let (span, scalar) = (function.span, Type::Function([Type::Real].into(), Type::Real.into()));
    let wrapper = FunctionRef {
        id: prelude().function_named("_leaf_by_leaf").expect("in the prelude"),
        type_arguments: vec![(**whole).clone()],
    };
    let ty = Type::Function([scalar.clone()].into(), function.ty.clone().into());
    let arguments = vec![Expr { kind: ExprKind::Function(reference.clone()), ty: scalar, span }];
    function.kind =
        ExprKind::Call { callee: Box::new(Expr { kind: ExprKind::Function(wrapper), ty, span }), arguments };
}

#[derive(Clone)]
enum State {
    Untouched,
    Started,
    Settled(Settled),
}

#[derive(Clone)]
struct Settled {
    ty: Type,
    parts: usize,
    height: usize,
}

struct Settler<'a> {
    checker: &'a Checker<'a, 'a>,
    states: Vec<State>,
}

impl Settler<'_> {
    fn ty(&mut self, placeholder: &mut Type, span: Span) -> Outcome<()> {
        let Settled { ty, parts, .. } = self.convert(Ty::of(placeholder), 0, span)?;
        *placeholder = ty;
        // Later stages walk the type of every expression.
        self.checker.budget.spend(parts / 16, span)
    }

    fn convert(&mut self, ty: Ty, depth: usize, span: Span) -> Outcome<Settled> {
        let Checker { table, budget, .. } = self.checker;
        let root = table.root(ty).0 as usize;
        match &self.states[root] {
            State::Settled(settled) => return Ok(settled.clone()),
            State::Untouched => budget.admit(0, depth, span)?,
            State::Started => {
                return Err(type_error(span, "the type of this would have to contain itself")
                    .help("a recursive type must be declared as an `enum` or a `struct`"));
            }
        }
        self.states[root] = State::Started;
        let (mut types, mut parts, mut height) = (Vec::new(), 1, 1);
        for &part in table.parts(ty) {
            let part = self.convert(part, depth + 1, span)?;
            (parts, height) = (parts + part.parts, height.max(part.height + 1));
            types.push(part.ty);
        }
        budget.admit(parts, height, span)?;
        let settled = Settled { ty: table.head(ty).with(types), parts, height };
        self.states[root] = State::Settled(settled.clone());
        Ok(settled)
    }

    fn reference(&mut self, reference: &mut FunctionRef, span: Span) -> Outcome<()> {
        reference.type_arguments.iter_mut().try_for_each(|ty| self.ty(ty, span))
    }

    /// During inference, a field's index is that of the constraint that finds it.
    fn field(&self, index: &mut usize) {
        let Constraint::Found(found) = self.checker.constraints[*index] else { unreachable!("every field is found") };
        *index = found;
    }

    fn all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e mut Expr>) -> Outcome<()> {
        exprs.into_iter().try_for_each(|expr| self.expr(expr))
    }

    fn expr(&mut self, expr: &mut Expr) -> Outcome<()> {
        self.children(&mut expr.kind, expr.span)?;
        self.ty(&mut expr.ty, expr.span)?;
        match &expr.kind {
            &ExprKind::Int(value) if expr.ty == Type::Real => expr.kind = ExprKind::Real(value as f64),
            ExprKind::Function(function) if self.checker.goes_leaf_by_leaf(function.id) => spread_over_leaves(expr),
            ExprKind::Compare(_, left, _)
                if self.checker.items.holds_function(&left.ty, left.span, self.checker.budget)? =>
            {
                let message = "`==` and `!=` cannot compare functions, or values that hold them";
                return Err(type_error(left.span, message).help("compare the parts that are plain data"));
            }
            ExprKind::Negate(inner) => match inner.kind {
                ExprKind::Real(value) => expr.kind = ExprKind::Real(-value),
                ExprKind::Int(value) if value > 0 => expr.kind = ExprKind::Int(-value),
                _ => {}
            },
            _ => {}
        }
        Ok(())
    }

    fn children(&mut self, kind: &mut ExprKind, span: Span) -> Outcome<()> {
        use ExprKind::*;
        match kind {
            Real(_) | Int(_) | Bool(_) | Local(_) | Constant(_) | Break | Continue | Unreachable => Ok(()),
            Function(reference) => self.reference(reference, span),
            Closure(closure) => {
                closure.parameters.iter_mut().try_for_each(|pattern| self.irrefutable(pattern))?;
                self.expr(&mut closure.body)
            }
            Call { callee, arguments } => self.all(arguments.iter_mut().chain([&mut **callee])),
            Tuple(items) | Variant(_, items) | Array(items) | And(items) | Or(items) => self.all(items),
            Struct(fields) => self.all(fields.iter_mut().map(|(_, value)| value)),
            Field(base, index) => {
                self.field(index);
                self.expr(base)
            }
            Assert { condition, shown, .. } => self.all(shown.iter_mut().chain([&mut **condition])),
            Negate(inner) | Not(inner) | Loop(inner) | Return(inner) => self.expr(inner),
            Repeat { value: first, count: second }
            | Index { array: first, index: second }
            | Power { base: first, exponent: second }
            | Compare(_, first, second)
            | While { condition: first, body: second } => self.all([&mut **first, second]),
            Slice { array, start, end, .. } => {
                self.all([array].into_iter().chain(start).chain(end).map(|boxed| &mut **boxed))
            }
            Arithmetic { first, steps } => {
                self.all([&mut **first].into_iter().chain(steps.iter_mut().map(|step| &mut step.operand)))
            }
            Block { statements, result } => {
                statements.iter_mut().try_for_each(|statement| self.statement(statement))?;
                self.expr(result)
            }
            If { branches, otherwise } => {
                self.all(branches.iter_mut().flat_map(|(condition, body)| [condition, body]).chain([&mut **otherwise]))
            }
            Match { scrutinee, arms } => {
                self.expr(scrutinee)?;
                for arm in arms.iter_mut() {
                    self.pattern(&mut arm.pattern)?;
                    self.all(arm.guard.iter_mut().chain([&mut arm.body]))?;
                }
                let unguarded = arms.iter().filter(|arm| arm.guard.is_none()).map(|arm| &arm.pattern);
                let Some(missing) = self.missing(unguarded, span)? else { return Ok(()) };
                let guards = if arms.iter().any(|arm| arm.guard.is_some()) {
                    "; an arm with a guard does not count"
                } else {
                    ""
                };
                let message = match missing.as_str() {
                    "`_`" => "this `match` does not cover every value".to_owned(),
                    _ => format!("this `match` does not cover {missing}"),
                };
                Err(type_error(span.to(scrutinee.span), message).help(format!("add an arm for {missing}{guards}")))
            }
            For { pattern, sequence, body } => {
                self.irrefutable(pattern)?;
                match &mut **sequence {
                    Sequence::Range { start, end, .. } => self.all([start, end, body]),
                    Sequence::Array(array) => self.all([array, body]),
                }
            }
        }
    }

    fn statement(&mut self, statement: &mut Statement) -> Outcome<()> {
        match statement {
            Statement::Let { pattern, value } => self.expr(value).and_then(|()| self.irrefutable(pattern)),
            Statement::Assign { target, value } => self.expr(value).and_then(|()| self.target(target)),
            Statement::Update { place, value, .. } => self.expr(value).and_then(|()| self.place(place)),
            Statement::Expr(expr) => self.expr(expr),
        }
    }

    fn target(&mut self, target: &mut Target) -> Outcome<()> {
        match target {
            Target::Place(place) => self.place(place),
            Target::Tuple(targets) => targets.iter_mut().try_for_each(|target| self.target(target)),
            Target::Ignore => Ok(()),
        }
    }

    fn place(&mut self, place: &mut Place) -> Outcome<()> {
        for access in &mut place.path {
            match access {
                Access::Field(index) => self.field(index),
                Access::Index(index) => self.expr(index)?,
            }
        }
        self.ty(&mut place.ty, place.span)
    }

    fn pattern(&mut self, pattern: &mut Pattern) -> Outcome<()> {
        if let PatternKind::Fields(parts)
        | PatternKind::Variant(_, parts)
        | PatternKind::Array(parts)
        | PatternKind::Or(parts) = &mut pattern.kind
        {
            parts.iter_mut().try_for_each(|part| self.pattern(part))?;
        }
        self.ty(&mut pattern.ty, pattern.span)
    }

    fn irrefutable(&mut self, pattern: &mut Pattern) -> Outcome<()> {
        self.pattern(pattern)?;
        if !matches_all(pattern)
            && let Some(missing) = self.missing([&*pattern], pattern.span)?
        {
            let message = format!("this pattern can fail: it does not cover {missing}");
            return Err(type_error(pattern.span, message).help("use `match`"));
        }
        Ok(())
    }

    fn missing<'p>(&'p self, patterns: impl IntoIterator<Item = &'p Pattern>, span: Span) -> Outcome<Option<String>> {
        let coverage = Coverage { definitions: &self.checker.items.definitions, budget: self.checker.budget, span };
        Ok(coverage.missing(patterns)?.map(|missing| quoted(&missing)))
    }
}
