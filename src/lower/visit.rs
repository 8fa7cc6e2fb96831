//! Walks over expressions.

use crate::types::typed::{Access, Expr, ExprKind, Place, Sequence, Statement, Target};

/// Visits the expressions directly inside this one, except the body of a closure.
pub fn children<'a>(expr: &'a Expr, visit: &mut impl FnMut(&'a Expr)) {
    use ExprKind::*;
    match &expr.kind {
        Real(_) | Int(_) | Bool(_) | Local(_) | Function(_) | Constant(_) | Closure(_) => {}
        Break | Continue | Unreachable => {}
        Field(inner, _) | Negate(inner) | Not(inner) | Loop(inner) | Return(inner) => visit(inner),
        Assert { condition, shown, .. } => [&**condition].into_iter().chain(shown).for_each(visit),
        Tuple(items) | Variant(_, items) | Array(items) | And(items) | Or(items) => items.iter().for_each(visit),
        Struct(fields) => fields.iter().for_each(|(_, field)| visit(field)),
        Repeat { value: first, count: second }
        | Index { array: first, index: second }
        | Power { base: first, exponent: second }
        | While { condition: first, body: second }
        | Compare(_, first, second) => [&**first, second].into_iter().for_each(visit),
        Call { callee, arguments } => [&**callee].into_iter().chain(arguments).for_each(visit),
        Slice { array, start, end, .. } => [array].into_iter().chain(start).chain(end).for_each(|part| visit(part)),
        Arithmetic { first, steps } => {
            visit(first);
            steps.iter().for_each(|step| visit(&step.operand));
        }
        Block { statements, result } => {
            for statement in statements {
                visit(value_of(statement));
                places(statement, &mut |place| indices(place).for_each(&mut *visit));
            }
            visit(result);
        }
        If { branches, otherwise } => {
            branches.iter().flat_map(|(condition, body)| [condition, body]).chain([&**otherwise]).for_each(visit);
        }
        Match { scrutinee, arms } => {
            visit(scrutinee);
            arms.iter().flat_map(|arm| arm.guard.iter().chain([&arm.body])).for_each(visit);
        }
        For { sequence, body, .. } => {
            match &**sequence {
                Sequence::Range { start, end, .. } => [start, end].into_iter().for_each(&mut *visit),
                Sequence::Array(array) => visit(array),
            }
            visit(body);
        }
    }
}

/// Visits this expression and all inside it, except in closures.
pub fn descendants<'a>(expr: &'a Expr, visit: &mut impl FnMut(&'a Expr)) {
    visit(expr);
    children(expr, &mut |child| descendants(child, visit));
}

/// Visits every place that running this expression may assign to.
pub fn assignments<'a>(expr: &'a Expr, visit: &mut impl FnMut(&'a Place)) {
    descendants(expr, &mut |inner| {
        if let ExprKind::Block { statements, .. } = &inner.kind {
            statements.iter().for_each(|statement| places(statement, visit));
        }
    });
}

pub fn value_of(statement: &Statement) -> &Expr {
    let (Statement::Let { value, .. }
    | Statement::Assign { value, .. }
    | Statement::Update { value, .. }
    | Statement::Expr(value)) = statement;
    value
}

pub fn indices(place: &Place) -> impl Iterator<Item = &Expr> {
    place.path.iter().filter_map(|access| if let Access::Index(index) = access { Some(index) } else { None })
}

fn places<'a>(statement: &'a Statement, visit: &mut impl FnMut(&'a Place)) {
    fn in_target<'a>(target: &'a Target, visit: &mut impl FnMut(&'a Place)) {
        match target {
            Target::Place(place) => visit(place),
            Target::Tuple(targets) => targets.iter().for_each(|target| in_target(target, visit)),
            Target::Ignore => {}
        }
    }
    match statement {
        Statement::Assign { target, .. } => in_target(target, visit),
        Statement::Update { place, .. } => visit(place),
        Statement::Let { .. } | Statement::Expr(_) => {}
    }
}
