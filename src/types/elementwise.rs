//! Uses that take one value or many: functions of one real and `^`, which go leaf by leaf, and the arguments of densities.

use super::checker::Checker;
use super::constraints::{Constraint, Operand};
use super::typed::{Bound, FunctionId, Type};
use super::unify::{Class, Head, Ty};
use super::{advice, type_error};
use crate::error::Outcome;
use crate::source::Span;

/// No prelude function has more generics that are one value or many.
const MOST_BOUNDS: usize = 4;

impl Checker<'_, '_> {
    /// Whether this is a prelude function from one number to another.
    pub fn goes_leaf_by_leaf(&self, id: FunctionId) -> bool {
        let declaration = self.items.declaration(id);
        let Some(Type::Function(parameters, result)) = &declaration.ty else { return false };
        let is_number = match **result {
            Type::Generic(index) => declaration.generics()[index as usize].bound == Some(Bound::Number),
            _ => **result == Type::Real,
        };
        declaration.syntax.name.span.in_prelude && is_number && parameters[..] == [(**result).clone()]
    }

    /// Whether a value of this type may have several leaves.
    pub fn is_aggregate(&self, ty: Ty) -> bool {
        match self.table.head(ty) {
            Head::Array => true,
            Head::Tuple => !self.table.parts(ty).is_empty(),
            Head::Named(id) => !self.items.definition(id).fields().is_empty(),
            head @ Head::Generic(_) => !self.table.is_number(head),
            _ => false,
        }
    }

    fn is_open(&self, ty: Ty) -> bool {
        self.table.head(ty) == Head::Unknown(Class::Any)
    }

    /// Requires an operand to be `scalar`, or else built from reals. Says whether that is settled.
    pub(super) fn elementwise(&mut self, operand: Operand, scalar: Ty) -> Outcome<bool> {
        if self.is_open(operand.ty) {
            return Ok(false);
        }
        if self.is_aggregate(operand.ty) {
            self.whole(operand)?;
            self.expect(scalar, Ty::REAL, operand.span)?;
        } else {
            self.expect(scalar, operand.ty, operand.span)?;
        }
        Ok(true)
    }

    /// Draws what follows from `base ^ exponent = result`, and says whether that is all.
    pub(super) fn power_of(&mut self, base: Operand, exponent: Operand, result: Ty) -> Outcome<bool> {
        let (span, number) = (base.span.to(exponent.span), self.table.unknown(Class::Number));
        if self.table.is_number(self.table.head(result)) {
            self.expect(Ty::REAL, base.ty, base.span)?;
            self.expect(number, exponent.ty, exponent.span)?;
        }
        let is_settled = self.elementwise(base, Ty::REAL)? & self.elementwise(exponent, number)?;
        match (self.is_aggregate(base.ty), self.is_aggregate(exponent.ty)) {
            (true, true) => self.expect(base.ty, exponent.ty, exponent.span).and(self.expect(result, base.ty, span))?,
            (false, true) => self.expect(result, exponent.ty, span)?,
            (false, false) if self.is_open(exponent.ty) => {}
            _ => self.expect(result, base.ty, span)?,
        }
        Ok(is_settled)
    }

    /// Requires an operand to be `one`, or an array of those. Says whether that is settled.
    pub(super) fn one_or_many(&mut self, operand: Operand, one: Ty) -> Outcome<bool> {
        let depth = |ty| std::iter::successors(Some(ty), |&ty| self.element_if_array(ty)).take(3).enumerate().last();
        let (Some((wanted, _)), Some((found, innermost))) = (depth(one), depth(operand.ty)) else { unreachable!() };
        match self.table.head(innermost) {
            Head::Unknown(Class::Any) if found == 0 => return Ok(false),
            Head::Unknown(Class::Any) if found <= wanted => {
                let operand = Operand { ty: innermost, ..operand };
                self.defer(Constraint::OneOrMany { operand, one: Ty::REAL });
                return Ok(true);
            }
            // Lowering checks each instance.
            Head::Generic(_) if found <= wanted + 1 => return Ok(true),
            _ => {}
        }
        let many = self.table.make(Head::Array, [one]);
        let expected = if found > wanted { many } else { one };
        if self.table.unify(expected, operand.ty) {
            return Ok(true);
        }
        let help = match self.element_if_array(operand.ty) {
            _ if found > wanted + 1 => Some("join the rows with `flatten`".to_owned()),
            Some(_) if one == Ty::INT => Some("convert the elements with `map(a, int)`".to_owned()),
            _ => advice::mismatch(self, expected, operand.ty, operand.span).help,
        };
        let message = format!("expected {} or {}, found {}", self.show(one), self.show(many), self.show(operand.ty));
        Err(type_error(operand.span, message).maybe_help(help))
    }

    /// Points a bound on a parameter's type at its argument, in place of the function's name.
    pub fn blame_argument(&mut self, parameter: Ty, span: Span) {
        let bounds = self.constraints.iter_mut().rev().map_while(|constraint| match constraint {
            Constraint::OneOrMany { operand, .. } | Constraint::Elementwise { operand, .. } => Some(operand),
            _ => None,
        });
        bounds.take(MOST_BOUNDS).filter(|operand| operand.ty == parameter).for_each(|operand| operand.span = span);
    }

    fn element_if_array(&self, ty: Ty) -> Option<Ty> {
        (self.table.head(ty) == Head::Array).then(|| self.table.parts(ty)[0])
    }

    /// What could be one value or many, and nothing settles, is one.
    pub fn default_to_single(&mut self) -> Outcome<()> {
        for index in 0..self.constraints.len() {
            match self.constraints[index] {
                Constraint::Elementwise { operand, scalar: one } | Constraint::OneOrMany { operand, one } => {
                    self.expect(one, operand.ty, operand.span)?;
                }
                Constraint::Power { base, exponent, .. } => {
                    let number = self.table.unknown(Class::Number);
                    for (side, one) in [(base, Ty::REAL), (exponent, number)] {
                        if self.is_open(side.ty) {
                            self.expect(one, side.ty, side.span)?;
                        }
                    }
                }
                _ => continue,
            }
            self.solve()?;
        }
        Ok(())
    }
}
