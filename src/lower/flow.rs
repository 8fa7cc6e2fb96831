//! Unifies the lambda sets of one instance, following its values from where they are made to where they are used.

use super::instances::{Instance, InstanceId, Instances, Lambda, Use, point};
use super::mono::Head;
use super::sets::Node;
use super::visit;
use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::source::Span;
use crate::types::typed::{
    Access, Closure, Expr, ExprKind, FunctionId, LocalId, Pattern, PatternKind, Place, Sequence, Statement, Target,
    Type,
};
use rustc_hash::FxHashMap;

pub fn infer_body<'a>(all: &mut Instances<'a>, instance: InstanceId, body: &'a Expr) -> Outcome<()> {
    let Instance { of, result, ref parameters, .. } = all.instances[instance];
    let locals = (0..).map(LocalId).zip(parameters.iter().copied()).collect();
    Walker { all, instance, of, locals, result }.join(body, result)
}

struct Walker<'a, 'i> {
    all: &'i mut Instances<'a>,
    instance: InstanceId,
    of: Use,
    locals: FxHashMap<LocalId, Node>,
    /// Of the innermost closure or function.
    result: Node,
}

impl<'a> Walker<'a, '_> {
    fn span(&self, span: Span) -> Span {
        self.of.site.unwrap_or(span)
    }

    fn part(&mut self, node: Node, k: usize, span: Span) -> Outcome<Node> {
        self.all.sets.part(node, k, self.span(span))
    }

    /// For a value that meets others. A function in a local keeps its own set: calls to it stay direct, and in
    /// `[f, |x| deriv(f, x)]` the derivative does not seem to reach itself.
    fn joining(&mut self, expr: &'a Expr) -> Outcome<Node> {
        let node = self.expr(expr)?;
        let blocks = std::iter::successors(Some(expr), |expr| match &expr.kind {
            ExprKind::Block { result, .. } => Some(result),
            _ => None,
        });
        let read = blocks.clone().last().filter(|last| matches!(last.kind, ExprKind::Local(_)));
        let Some(read) = read.filter(|_| self.all.sets.types.head(self.all.sets.ty(node)) == Head::Function) else {
            return Ok(node);
        };
        self.all.widened.insert(point(self.instance, read), node);
        let wider = self.all.sets.superset(node, self.span(expr.span))?;
        blocks.for_each(|expr| self.record(expr, wider));
        Ok(wider)
    }

    fn join(&mut self, expr: &'a Expr, into: Node) -> Outcome<()> {
        let node = self.joining(expr)?;
        self.all.sets.unify(node, into);
        Ok(())
    }

    fn expr(&mut self, expr: &'a Expr) -> Outcome<Node> {
        let span = self.span(expr.span);
        self.all.sets.budget.spend(1, span)?;
        if self.all.depth_left == 0 {
            let message = "functions that take or return functions call each other past the limit on nesting";
            return Err(Diagnostic::new(ErrorKind::Limit, message).at(span));
        }
        self.all.depth_left -= 1;
        let node = self.derived(expr, span)?;
        self.all.depth_left += 1;
        self.record(expr, node);
        Ok(node)
    }

    fn record<T>(&mut self, syntax: &T, node: Node) {
        if let Node::Cell(_) = node {
            self.all.nodes.insert(point(self.instance, syntax), node);
        }
    }

    /// Expressions that take their node from another.
    fn derived(&mut self, expr: &'a Expr, span: Span) -> Outcome<Node> {
        match &expr.kind {
            ExprKind::Local(local) => Ok(self.locals[local]),
            ExprKind::Constant(id) => self.call(expr, (*id, &[]), Vec::new(), span),
            ExprKind::Call { callee, arguments } => {
                if let ExprKind::Function(function) = &callee.kind {
                    let arguments = arguments.iter().map(|argument| self.expr(argument)).collect::<Outcome<_>>()?;
                    return self.call(callee, (function.id, &function.type_arguments), arguments, callee.span);
                }
                let function = self.expr(callee)?;
                self.fill(function, arguments.iter().enumerate())?;
                self.part(function, arguments.len(), span)
            }
            ExprKind::Field(record, k) => {
                let record = self.expr(record)?;
                self.part(record, *k, span)
            }
            ExprKind::Index { array, index } => {
                let array = self.expr(array)?;
                self.expr(index)?;
                self.part(array, 0, span)
            }
            ExprKind::Slice { array, start, end, .. } => {
                let array = self.expr(array)?;
                start.iter().chain(end).try_for_each(|bound| self.expr(bound).map(drop))?;
                Ok(array)
            }
            ExprKind::Block { statements, result } => {
                statements.iter().try_for_each(|statement| self.statement(statement))?;
                self.expr(result)
            }
            _ => {
                let node = self.all.fresh(&expr.ty, self.of.generics, span)?;
                self.construct(expr, node, span)?;
                Ok(node)
            }
        }
    }

    /// Expressions that have a node of their own.
    fn construct(&mut self, expr: &'a Expr, node: Node, span: Span) -> Outcome<()> {
        match &expr.kind {
            ExprKind::Function(function) => {
                let (parameters, result) = self.all.sets.signature(node, span)?;
                let instance =
                    self.all.callee(self.instance, (function.id, &function.type_arguments), parameters, span)?;
                self.all.sets.unify(result, self.all.instances[instance].result);
                self.make(expr, Lambda { instance, closure: None, node, captures: Vec::new() });
                Ok(())
            }
            ExprKind::Closure(closure) => self.closure(expr, closure, node),
            ExprKind::Tuple(items) => self.fill(node, items.iter().enumerate()),
            ExprKind::Struct(fields) => self.fill(node, fields.iter().map(|(k, field)| (*k, field))),
            ExprKind::Variant(variant, fields) => {
                self.fill(node, (self.all.sets.first_field(node, *variant)..).zip(fields))
            }
            ExprKind::Array(elements) => self.fill(node, elements.iter().map(|element| (0, element))),
            ExprKind::Repeat { value, count } => {
                self.fill(node, [(0, &**value)].into_iter())?;
                self.expr(count).map(drop)
            }
            ExprKind::If { branches, otherwise } => {
                for (condition, body) in branches {
                    self.expr(condition)?;
                    self.join(body, node)?;
                }
                self.join(otherwise, node)
            }
            ExprKind::Match { scrutinee, arms } => {
                let scrutinee = self.expr(scrutinee)?;
                arms.iter().try_for_each(|arm| {
                    self.bind(&arm.pattern, scrutinee)?;
                    arm.guard.iter().try_for_each(|guard| self.expr(guard).map(drop))?;
                    self.join(&arm.body, node)
                })
            }
            ExprKind::For { pattern, sequence, body } => {
                let item = match &**sequence {
                    Sequence::Range { start, end, .. } => self.expr(start).and_then(|_| self.expr(end))?,
                    Sequence::Array(array) => self.expr(array).and_then(|array| self.part(array, 0, span))?,
                };
                self.bind(pattern, item)?;
                self.expr(body).map(drop)
            }
            ExprKind::Return(value) => self.join(value, self.result),
            _ => {
                let mut children = Vec::new();
                visit::children(expr, &mut |child| children.push(child));
                children.into_iter().try_for_each(|child| self.expr(child).map(drop))
            }
        }
    }

    fn fill(&mut self, node: Node, mut parts: impl Iterator<Item = (usize, &'a Expr)>) -> Outcome<()> {
        parts.try_for_each(|(k, expr)| {
            let part = self.part(node, k, expr.span)?;
            self.join(expr, part)
        })
    }

    fn call(
        &mut self,
        name: &Expr,
        function: (FunctionId, &'a [Type]),
        arguments: Vec<Node>,
        span: Span,
    ) -> Outcome<Node> {
        let callee = self.all.callee(self.instance, function, arguments, self.span(span))?;
        self.all.callees.insert(point(self.instance, name), callee);
        Ok(self.all.instances[callee].result)
    }

    fn closure(&mut self, expr: &Expr, closure: &'a Closure, node: Node) -> Outcome<()> {
        let captures = closure.captures.iter().map(|local| self.locals[local]).collect();
        self.make(expr, Lambda { instance: self.instance, closure: Some(closure), node, captures });
        let (parameters, result) = self.all.sets.signature(node, self.span(expr.span))?;
        closure.parameters.iter().zip(parameters).try_for_each(|(pattern, node)| self.bind(pattern, node))?;
        let outer = std::mem::replace(&mut self.result, result);
        self.join(&closure.body, result)?;
        self.result = outer;
        Ok(())
    }

    fn make(&mut self, expr: &Expr, lambda: Lambda<'a>) {
        let node = lambda.node;
        let lambda = self.all.lambdas.push(lambda);
        self.all.sets.lambdas(node).push(lambda);
        self.all.made.insert(point(self.instance, expr), lambda);
    }

    fn statement(&mut self, statement: &'a Statement) -> Outcome<()> {
        let value = visit::value_of(statement);
        let node = self.joining(value)?;
        match statement {
            Statement::Let { pattern, .. } => self.bind(pattern, node),
            Statement::Assign { target, .. } => self.assign(target, node, value.span),
            Statement::Update { place, .. } => self.place(place).map(drop),
            Statement::Expr(_) => Ok(()),
        }
    }

    fn assign(&mut self, target: &'a Target, node: Node, span: Span) -> Outcome<()> {
        match target {
            Target::Place(place) => self.place(place).map(|place| self.all.sets.unify(place, node)),
            Target::Tuple(targets) => targets.iter().enumerate().try_for_each(|(k, target)| {
                let item = self.part(node, k, span)?;
                self.assign(target, item, span)
            }),
            Target::Ignore => Ok(()),
        }
    }

    fn place(&mut self, place: &'a Place) -> Outcome<Node> {
        let local = self.locals[&place.local];
        self.record(place, local);
        place.path.iter().try_fold(local, |node, access| match access {
            Access::Field(k) => self.part(node, *k, place.span),
            Access::Index(index) => self.expr(index).and_then(|_| self.part(node, 0, place.span)),
        })
    }

    fn bind(&mut self, pattern: &Pattern, node: Node) -> Outcome<()> {
        let (first, step, parts) = match &pattern.kind {
            PatternKind::Wildcard | PatternKind::Int(_) | PatternKind::Bool(_) => return Ok(()),
            PatternKind::Bind(local) => {
                self.all.sets.unify(node, *self.locals.entry(*local).or_insert(node));
                return Ok(());
            }
            PatternKind::Or(alternatives) => return alternatives.iter().try_for_each(|each| self.bind(each, node)),
            PatternKind::Fields(fields) => (0, 1, fields),
            PatternKind::Variant(variant, fields) => (self.all.sets.first_field(node, *variant), 1, fields),
            PatternKind::Array(elements) => (0, 0, elements),
        };
        parts.iter().enumerate().try_for_each(|(k, inner)| {
            let part = self.part(node, first + k * step, pattern.span)?;
            self.bind(inner, part)
        })
    }
}
