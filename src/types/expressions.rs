//! Infers operators, literals and data.

use super::checker::{Checker, node, unit};
use super::constraints::{Constraint, Operand};
use super::typed::{Comparison, Expr, ExprKind, Operator, Step};
use super::unify::{Class, Head, Parts, Ty};
use super::{suggest, type_error};
use crate::error::Outcome;
use crate::source::{Span, quoted};
use crate::syntax::ast::{self, ExprKind as Written};

pub fn operand(expr: &Expr) -> Operand {
    Operand { ty: Ty::of(&expr.ty), span: expr.span }
}

impl<'source> Checker<'_, 'source> {
    pub fn infer(&mut self, expr: &ast::Expr<'source>) -> Outcome<Expr> {
        let ty = self.table.fresh();
        self.check(expr, ty)
    }

    pub fn check(&mut self, expr: &ast::Expr<'source>, expected: Ty) -> Outcome<Expr> {
        self.budget.spend(2, expr.span)?;
        let (kind, found) = self.form(expr, expected)?;
        self.expect(expected, found, expr.span)?;
        self.solve()?;
        Ok(node(kind, expected, expr.span))
    }

    pub fn boxed(&mut self, expr: &ast::Expr<'source>, expected: Ty) -> Outcome<Box<Expr>> {
        self.check(expr, expected).map(Box::new)
    }

    /// A form with branches or parts hands `expected` down, so that an error lands on the part at fault.
    fn form(&mut self, expr: &ast::Expr<'source>, expected: Ty) -> Outcome<(ExprKind, Ty)> {
        let span = expr.span;
        match &expr.kind {
            &Written::Integer(value) => Ok((ExprKind::Int(value), self.table.unknown(Class::Literal))),
            &Written::Real(value) => Ok((ExprKind::Real(value), Ty::REAL)),
            &Written::Bool(value) => Ok((ExprKind::Bool(value), Ty::BOOL)),
            Written::Text(_) => Err(type_error(span, "a string can only be the message of `assert`")
                .help("to choose among named cases, use an `enum`")),
            &Written::Name(text) => self.value(ast::Path { qualifier: None, name: ast::Name { text, span } }, expected),
            Written::Qualified(path) => self.value(**path, expected),
            Written::Closure(closure) => Ok((self.closure(closure, expected, span)?, expected)),
            Written::Call(callee, arguments) => self.call(callee, arguments, expected, span),
            Written::Method(name, arguments) => self.method(*name, arguments, expected, span),
            Written::Tuple(items) => self.tuple(items, expected),
            Written::Struct(name, fields) => self.structure(*name, fields, expected),
            Written::Array(elements) => self.array(elements, None, expected),
            Written::Repeat(value, count) => self.array(std::slice::from_ref(value), Some(count), expected),
            Written::Field(base, name) => {
                let (base, result) = (self.infer(base)?, self.table.fresh());
                let pending = self.require(Constraint::Field { base: operand(&base), name: *name, result })?;
                Ok((ExprKind::Field(Box::new(base), pending), result))
            }
            Written::Index(array, index) => self.index(array, index),
            Written::Range { .. } => Err(type_error(span, "a range can only follow `for ... in` or slice an array")
                .help("for an array with an element for each `i` in `0..n`, write `build(n, |i| ...)`")),
            Written::Negate(inner) => {
                let inner = self.infer(inner)?;
                let operand = operand(&inner);
                self.require(Constraint::Summable(operand))?;
                Ok((ExprKind::Negate(Box::new(inner)), operand.ty))
            }
            Written::Not(inner) => Ok((ExprKind::Not(self.boxed(inner, Ty::BOOL)?), Ty::BOOL)),
            Written::Arithmetic(first, steps) => self.chain(first, steps),
            Written::Power(base, exponent) => self.power(base, exponent),
            Written::Compare(comparison, left, right) => self.compare(*comparison, left, right),
            Written::And(operands) => Ok((ExprKind::And(self.conditions(operands)?), Ty::BOOL)),
            Written::Or(operands) => Ok((ExprKind::Or(self.conditions(operands)?), Ty::BOOL)),
            Written::Block(statements, result) => {
                self.scoped(|checker| checker.block(statements, result.as_deref(), expected, span))
            }
            Written::If(branches, otherwise) => self.branches(branches, otherwise.as_deref(), expected, span),
            Written::Match(scrutinee, arms) => self.arms(scrutinee, arms, expected),
            Written::For(pattern, sequence, body) => self.for_loop(pattern, sequence, body),
            Written::While(condition, body) => self.while_loop(condition, body),
            Written::Loop(body) => {
                let (body, breaks) = self.loop_body(body)?;
                self.diverges |= !breaks;
                Ok((ExprKind::Loop(body), if breaks { Ty::UNIT } else { expected }))
            }
            Written::Break => Ok((self.jump(ExprKind::Break, span)?, expected)),
            Written::Continue => Ok((self.jump(ExprKind::Continue, span)?, expected)),
            Written::Return(value) => {
                let result = self.frame().result;
                let value = match value {
                    Some(value) => self.check(value, result)?,
                    None => self.expect(result, Ty::UNIT, span).map(|()| unit(span))?,
                };
                self.diverges = true;
                Ok((ExprKind::Return(Box::new(value)), expected))
            }
        }
    }

    /// The parts of `ty` if it has this head and that many parts, and otherwise unknowns.
    pub fn parts_or_unknowns(&mut self, ty: Ty, head: Head, count: usize) -> Parts {
        if self.table.head(ty) == head && self.table.parts(ty).len() == count {
            self.table.parts(ty).into()
        } else {
            (0..count).map(|_| self.table.fresh()).collect()
        }
    }

    fn tuple(&mut self, items: &[ast::Expr<'source>], expected: Ty) -> Outcome<(ExprKind, Ty)> {
        let parts = self.parts_or_unknowns(expected, Head::Tuple, items.len());
        let items = items.iter().zip(&parts).map(|(item, &ty)| self.check(item, ty)).collect::<Outcome<_>>()?;
        Ok((ExprKind::Tuple(items), self.table.make(Head::Tuple, parts)))
    }

    fn array(
        &mut self,
        elements: &[ast::Expr<'source>],
        count: Option<&ast::Expr<'source>>,
        expected: Ty,
    ) -> Outcome<(ExprKind, Ty)> {
        let element = self.parts_or_unknowns(expected, Head::Array, 1)[0];
        let mut elements = elements.iter().map(|expr| self.check(expr, element)).collect::<Outcome<Vec<_>>>()?;
        let kind = match count {
            Some(count) => ExprKind::Repeat { value: Box::new(elements.remove(0)), count: self.boxed(count, Ty::INT)? },
            None => ExprKind::Array(elements),
        };
        Ok((kind, self.table.make(Head::Array, [element])))
    }

    fn structure(
        &mut self,
        name: ast::Name,
        written: &[(ast::Name<'source>, ast::Expr<'source>)],
        expected: Ty,
    ) -> Outcome<(ExprKind, Ty)> {
        let (ty, fields) = self.struct_fields(name, written.iter().map(|(name, _)| *name), false, expected)?;
        let values =
            fields.into_iter().zip(written).map(|((index, ty), (_, value))| Ok((index, self.check(value, ty)?)));
        Ok((ExprKind::Struct(values.collect::<Outcome<_>>()?), ty))
    }

    /// The type of a struct that is built or matched, and the index and type of each field that is written.
    pub fn struct_fields(
        &mut self,
        name: ast::Name,
        written: impl Iterator<Item = ast::Name<'source>>,
        has_rest: bool,
        expected: Ty,
    ) -> Outcome<(Ty, Vec<(usize, Ty)>)> {
        let (id, ty) = self.named_type(name, expected)?;
        let definition = self.items.definition(id);
        if let Some(variant) = definition.variants().first() {
            return Err(type_error(name.span, format!("{} is an enum, not a struct", quoted(name.text)))
                .help(format!("use one of its constructors, such as {}", quoted(&variant.name))));
        }
        let (fields, arguments) = (definition.fields(), Parts::from(self.table.parts(ty)));
        self.budget.spend(fields.len(), name.span)?;
        let mut is_given = vec![false; fields.len()];
        let mut given = Vec::new();
        for field in written {
            let Some(&index) = self.items.members.get(&(id, field.text)) else {
                let error =
                    type_error(field.span, format!("{} has no field {}", quoted(name.text), quoted(field.text)));
                let names = fields.iter().map(|field| field.name.as_str());
                return Err(error.maybe_help(suggest::choose_among(field.text, names)));
            };
            if std::mem::replace(&mut is_given[index], true) {
                return Err(type_error(field.span, format!("the field {} is given twice", quoted(field.text))));
            }
            given.push((index, self.import(&fields[index].ty, &arguments, field.span)?));
        }
        match is_given.iter().position(|is_given| !is_given && !has_rest) {
            Some(index) => Err(type_error(name.span, format!("the field {} is missing", quoted(&fields[index].name)))),
            None => Ok((ty, given)),
        }
    }

    /// The type of the elements of something that must be an array.
    pub fn element(&mut self, array: Operand) -> Outcome<Ty> {
        let element = self.parts_or_unknowns(array.ty, Head::Array, 1)[0];
        if self.table.head(array.ty) != Head::Array {
            let wanted = self.table.make(Head::Array, [element]);
            self.expect(wanted, array.ty, array.span)?;
        }
        Ok(element)
    }

    fn index(&mut self, array: &ast::Expr<'source>, index: &ast::Expr<'source>) -> Outcome<(ExprKind, Ty)> {
        let array = Box::new(self.infer(array)?);
        let whole = operand(&array);
        let element = self.element(whole)?;
        let Written::Range { start, end, is_inclusive } = &index.kind else {
            return Ok((ExprKind::Index { array, index: self.boxed(index, Ty::INT)? }, element));
        };
        let mut bound = |bound: Option<&ast::Expr<'source>>| bound.map(|bound| self.boxed(bound, Ty::INT)).transpose();
        let (start, end) = (bound(start.as_deref())?, bound(end.as_deref())?);
        Ok((ExprKind::Slice { array, start, end, is_inclusive: *is_inclusive }, whole.ty))
    }

    fn chain(
        &mut self,
        first: &ast::Expr<'source>,
        written: &[(Operator, Span, ast::Expr<'source>)],
    ) -> Outcome<(ExprKind, Ty)> {
        let first = Box::new(self.infer(first)?);
        let mut left = operand(&first);
        let mut steps = Vec::with_capacity(written.len());
        for &(operator, span, ref right) in written {
            let (right, result) = (self.infer(right)?, self.table.fresh());
            self.require(Constraint::Arithmetic { operator, left, right: operand(&right), result })?;
            left = Operand { ty: result, span: left.span.to(right.span) };
            steps.push(Step { operator, operand: right, span });
        }
        Ok((ExprKind::Arithmetic { first, steps }, left.ty))
    }

    fn power(&mut self, base: &ast::Expr<'source>, exponent: &ast::Expr<'source>) -> Outcome<(ExprKind, Ty)> {
        let (base, exponent, result) = (self.infer(base)?, self.infer(exponent)?, self.table.fresh());
        self.require(Constraint::Power { base: operand(&base), exponent: operand(&exponent), result })?;
        Ok((ExprKind::Power { base: Box::new(base), exponent: Box::new(exponent) }, result))
    }

    fn compare(
        &mut self,
        comparison: Comparison,
        left: &ast::Expr<'source>,
        right: &ast::Expr<'source>,
    ) -> Outcome<(ExprKind, Ty)> {
        let (left, right) = (self.infer(left)?, self.infer(right)?);
        let (one, other) = (operand(&left), operand(&right));
        if let Comparison::Equal | Comparison::NotEqual = comparison {
            self.require(Constraint::Equatable(one))?;
        } else {
            let number = self.table.unknown(Class::Number);
            self.expect(number, one.ty, one.span)?;
        }
        // Between an int and a real, the int is the one to convert.
        let (wanted, found) = if self.table.head(other.ty) == Head::Real { (other, one) } else { (one, other) };
        self.expect(wanted.ty, found.ty, found.span)?;
        Ok((ExprKind::Compare(comparison, Box::new(left), Box::new(right)), Ty::BOOL))
    }

    fn conditions(&mut self, operands: &[ast::Expr<'source>]) -> Outcome<Vec<Expr>> {
        let diverges = self.diverges;
        let operands = operands.iter().map(|operand| self.check(operand, Ty::BOOL)).collect();
        self.diverges = diverges;
        operands
    }
}
