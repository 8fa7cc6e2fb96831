//! Expressions, each to the leaves of its value.

use super::body::{Body, Spread};
use super::control::Destination;
use super::instances::point;
use super::jumps::{Flow, RETURN};
use super::layout::{Kind, LayoutId};
use crate::error::Outcome;
use crate::ir::{Compare, List, Op, Ty, Value};
use crate::types::typed::{Comparison, Expr, ExprKind, LocalId, Type};
use smallvec::smallvec;
use std::ops::Range;

impl<'a> Body<'a, '_> {
    pub fn spread(&mut self, expr: &'a Expr) -> Flow<Spread> {
        Ok(Spread { leaves: self.value(expr)?, layout: self.layout_of(expr)? })
    }

    pub fn scalar(&mut self, expr: &'a Expr) -> Flow<Value> {
        Ok(self.value(expr)?[0])
    }

    fn values(&mut self, exprs: &'a [Expr]) -> Flow<List> {
        let mut leaves = List::new();
        for expr in exprs {
            leaves.extend(self.value(expr)?);
        }
        Ok(leaves)
    }

    pub fn value(&mut self, expr: &'a Expr) -> Flow<List> {
        let leaves = match &expr.kind {
            ExprKind::Local(local) => self.local(expr, *local),
            ExprKind::Constant(_) => self.call_named(expr, &[]),
            ExprKind::Function(_) | ExprKind::Closure(_) => self.closure(expr),
            ExprKind::Call { callee, arguments } => self.call(expr, callee, arguments),
            ExprKind::Tuple(items) => self.values(items),
            ExprKind::Struct(_) | ExprKind::Variant(..) | ExprKind::Array(_) | ExprKind::Repeat { .. } => {
                self.construct(expr)
            }
            ExprKind::Field(..) | ExprKind::Index { .. } | ExprKind::Slice { .. } => self.access(expr),
            ExprKind::Negate(_) | ExprKind::Arithmetic { .. } | ExprKind::Power { .. } => self.calculate(expr),
            ExprKind::Real(_)
            | ExprKind::Int(_)
            | ExprKind::Bool(_)
            | ExprKind::Not(_)
            | ExprKind::Compare(..)
            | ExprKind::And(_)
            | ExprKind::Or(_) => self.simple(expr).map(|value| smallvec![value]),
            ExprKind::Block { statements, result } => self.statements(statements).and_then(|()| self.value(result)),
            ExprKind::If { .. } | ExprKind::Match { .. } => {
                let layout = self.layout_of(expr)?;
                let types = self.layout(layout).leaves.clone();
                self.labelled(&types, |this, end| this.deliver(expr, Destination::new(end)))
            }
            _ => self.effect(expr).map(|()| List::new()),
        }?;
        self.at(expr.span);
        self.charge(leaves.len() / 16)?;
        Ok(leaves)
    }

    /// Expressions of type `()`, and those that jump.
    fn effect(&mut self, expr: &'a Expr) -> Flow<()> {
        self.at(expr.span);
        let innermost = self.jumps.loops.last().copied();
        match &expr.kind {
            ExprKind::For { pattern, sequence, body } => self.for_loop(expr, pattern, sequence, body),
            ExprKind::While { condition, body } => self.while_loop(expr, condition, body),
            ExprKind::Loop(body) => self.plain_loop(body),
            ExprKind::Continue => self.leave(innermost.expect("inside a loop").0, &[]),
            ExprKind::Break => self.break_to(innermost.expect("inside a loop").1),
            ExprKind::Return(value) => self.deliver(value, Destination::new(RETURN)).map(|never| match never {}),
            ExprKind::Assert { condition, message, shown, is_assumption } => {
                let holds = self.scalar(condition)?;
                let shown: Vec<_> = shown.iter().map(|local| self.spread(local)).collect::<Flow<_>>()?;
                self.at(expr.span);
                self.assert(holds, message, &shown, *is_assumption)
            }
            _ => self.dead_end(),
        }
    }

    /// Expressions of one scalar.
    fn simple(&mut self, expr: &'a Expr) -> Flow<Value> {
        let (op, args): (_, List) = match &expr.kind {
            ExprKind::Real(value) => return Ok(self.b.real(*value)),
            ExprKind::Bool(value) => return Ok(self.b.bool(*value)),
            ExprKind::Int(value) => {
                let layout = self.layout_of(expr)?;
                let is_real = matches!(self.layout(layout).kind, Kind::Real);
                return Ok(if is_real { self.b.real(*value as f64) } else { self.b.int(*value) });
            }
            ExprKind::And(operands) | ExprKind::Or(operands) => {
                let decisive = matches!(expr.kind, ExprKind::Or(_));
                let first = self.scalar(&operands[0])?;
                let next = |truth, operand| self.unless(truth, decisive, |this| this.scalar(operand));
                return operands[1..].iter().try_fold(first, next);
            }
            ExprKind::Not(operand) => (Op::Not, self.value(operand)?),
            ExprKind::Compare(comparison, left, right)
                if !matches!(left.ty, Type::Real | Type::Int | Type::Bool)
                    && matches!(comparison, Comparison::Equal | Comparison::NotEqual) =>
            {
                let (left, right) = (self.spread(left)?, self.spread(right)?);
                self.at(expr.span);
                let same = self.equal(&left, &right)?;
                return Ok(if *comparison == Comparison::Equal { same } else { self.b.op(Op::Not, &[same]) });
            }
            ExprKind::Compare(comparison, left, right) => {
                let (left, right) = (self.scalar(left)?, self.scalar(right)?);
                let (compare, args) = match comparison {
                    Comparison::Equal => (Compare::Eq, [left, right]),
                    Comparison::NotEqual => (Compare::Ne, [left, right]),
                    Comparison::Less => (Compare::Lt, [left, right]),
                    Comparison::LessOrEqual => (Compare::Le, [left, right]),
                    Comparison::Greater => (Compare::Lt, [right, left]),
                    Comparison::GreaterOrEqual => (Compare::Le, [right, left]),
                };
                (Op::Compare(compare), args[..].into())
            }
            _ => unreachable!("not a scalar form"),
        };
        self.at(expr.span);
        Ok(self.b.op(op, &args))
    }

    fn calculate(&mut self, expr: &'a Expr) -> Flow<List> {
        match &expr.kind {
            ExprKind::Negate(operand) => {
                let operand = self.spread(operand)?;
                self.at(expr.span);
                self.negate(&operand)
            }
            ExprKind::Arithmetic { first, steps } => {
                let mut total = self.spread(first)?;
                for step in steps {
                    let operand = self.spread(&step.operand)?;
                    self.at(step.span);
                    total = self.arithmetic(step.operator, &total, &operand)?;
                }
                Ok(total.leaves)
            }
            ExprKind::Power { base, exponent } => {
                let (base, exponent) = (self.spread(base)?, self.spread(exponent)?);
                self.at(expr.span);
                self.power(&base, &exponent)
            }
            _ => unreachable!("not arithmetic"),
        }
    }

    fn construct(&mut self, expr: &'a Expr) -> Flow<List> {
        let layout = self.layout_of(expr)?;
        match &expr.kind {
            ExprKind::Struct(fields) => {
                let mut values = vec![List::new(); fields.len()];
                for (k, field) in fields {
                    values[*k] = self.value(field)?;
                }
                self.at(expr.span);
                Ok(self.close_record(layout, values.into_iter().flatten().collect()))
            }
            ExprKind::Variant(variant, fields) => {
                let leaves = self.values(fields)?;
                self.at(expr.span);
                Ok(self.variant(layout, *variant, &leaves))
            }
            ExprKind::Array(elements) => {
                let stored = |element| self.value(element).map(|leaves| self.stored(leaves));
                let elements: Vec<_> = elements.iter().map(stored).collect::<Flow<_>>()?;
                self.at(expr.span);
                let array = |(k, &ty): (usize, &Ty)| {
                    self.b.typed(Op::Array, &elements.iter().map(|element| element[k]).collect::<List>(), ty)
                };
                Ok(self.lowering.layouts[layout].leaves.iter().enumerate().map(array).collect())
            }
            ExprKind::Repeat { value, count } => {
                let (value, count) = (self.value(value)?, self.scalar(count)?);
                self.at(expr.span);
                let count = self.checked_count(count);
                self.build(count, |_, _| Ok(value))
            }
            _ => unreachable!("not a constructor"),
        }
    }

    fn access(&mut self, expr: &'a Expr) -> Flow<List> {
        if let Some((local, _, range)) = self.part_of_local(expr)? {
            return Ok(self.locals.of(local)[range].into());
        }
        match &expr.kind {
            ExprKind::Field(record, k) => {
                let record = self.spread(record)?;
                Ok(self.open_record(&record)[self.field_range(record.layout, *k).1].into())
            }
            ExprKind::Index { array, index } => {
                let (array, index) = (self.spread(array)?, self.scalar(index)?);
                self.at(expr.span);
                Ok(self.element(&array, index).leaves)
            }
            ExprKind::Slice { array, start, end, is_inclusive } => {
                let array = self.value(array)?;
                let mut bound =
                    |bound: &'a Option<Box<Expr>>| bound.as_deref().map(|bound| self.scalar(bound)).transpose();
                let (start, end) = (bound(start)?, bound(end)?);
                self.at(expr.span);
                Ok(self.slice(&array, start, end, *is_inclusive))
            }
            _ => unreachable!("not an access"),
        }
    }

    /// Finds a field among the leaves of a local, without copying those of a wide record.
    fn part_of_local(&mut self, expr: &'a Expr) -> Outcome<Option<(LocalId, LayoutId, Range<usize>)>> {
        Ok(match &expr.kind {
            ExprKind::Local(local) => Some((*local, self.layout_of(expr)?, 0..self.locals.of(*local).len())),
            ExprKind::Field(record, k) => {
                let open = self.part_of_local(record)?.filter(|&(_, record, _)| self.record_box(record).is_none());
                open.map(|(local, record, outer)| {
                    let (field, inner) = self.field_range(record, *k);
                    (local, field, outer.start + inner.start..outer.start + inner.end)
                })
            }
            _ => None,
        })
    }

    fn local(&mut self, expr: &'a Expr, local: LocalId) -> Flow<List> {
        let leaves = self.locals.of(local).clone();
        let Some(&node) = self.lowering.all.widened.get(&point(self.instance, expr)) else { return Ok(leaves) };
        let (wider, layout) = (self.layout_of(expr)?, self.lowering.layout(node, self.b.span)?);
        if wider == layout {
            return Ok(leaves);
        }
        let types = self.layout(wider).leaves.clone();
        self.by_lambda(&Spread { layout, leaves }, &types, |this, lambda, captures| {
            this.function_value(wider, lambda, captures)
        })
    }

    fn closure(&mut self, expr: &'a Expr) -> Flow<List> {
        let (layout, lambda) = (self.layout_of(expr)?, self.lowering.all.made[&point(self.instance, expr)]);
        let captured = self.lowering.all.lambdas[lambda].closure.iter().flat_map(|closure| &closure.captures);
        let captures = captured.flat_map(|&local| self.locals.of(local)).copied().collect();
        self.at(expr.span);
        Ok(self.function_value(layout, lambda, captures))
    }
}
