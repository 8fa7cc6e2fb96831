//! Operators and fields whose types a later line may settle.

use super::checker::Checker;
use super::typed::{Operator, Shape, Type};
use super::unify::{Class, Head, Parts, Ty};
use super::{suggest, type_error};
use crate::error::{Diagnostic, Outcome};
use crate::source::{Span, quoted};
use crate::syntax::ast::Name;

/// A type and the expression that has it.
#[derive(Clone, Copy)]
pub struct Operand {
    pub ty: Ty,
    pub span: Span,
}

#[derive(Clone, Copy)]
pub enum Constraint<'source> {
    Arithmetic {
        operator: Operator,
        left: Operand,
        right: Operand,
        result: Ty,
    },
    /// An int, or built from reals.
    Summable(Operand),
    /// `leaf` is a part of `whole`, which must be built from reals.
    Leafwise {
        leaf: Ty,
        whole: Operand,
    },
    /// Any type, which is real if nothing settles it.
    Equatable(Operand),
    /// `scalar`, or built from reals.
    Elementwise {
        operand: Operand,
        scalar: Ty,
    },
    Power {
        base: Operand,
        exponent: Operand,
        result: Ty,
    },
    /// `one`, or an array of those.
    OneOrMany {
        operand: Operand,
        one: Ty,
    },
    Field {
        base: Operand,
        name: Name<'source>,
        result: Ty,
    },
    /// A field that was found, and its index.
    Found(usize),
    Solved,
}

/// How a type behaves under an operator.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Open,
    /// A real, or a number that may still become one.
    Scalar,
    /// Combines only with itself.
    Int,
    /// Must be built from reals.
    Whole,
}

impl<'source> Checker<'_, 'source> {
    /// Adds a constraint, and returns its index.
    pub fn require(&mut self, constraint: Constraint<'source>) -> Outcome<usize> {
        let index = self.defer(constraint);
        self.solve()?;
        Ok(index)
    }

    pub(super) fn defer(&mut self, constraint: Constraint<'source>) -> usize {
        let index = self.constraints.len();
        self.constraints.push(constraint);
        for ty in constraint.inputs() {
            self.table.wait(ty, index as u32);
        }
        self.table.woken.push_back(index as u32);
        index
    }

    /// Runs the woken constraints until none can make progress.
    pub fn solve(&mut self) -> Outcome<()> {
        while let Some(index) = self.table.woken.pop_front() {
            let constraint = self.constraints[index as usize];
            let is_solved = match constraint {
                Constraint::Arithmetic { operator, left, right, result } => {
                    self.arithmetic(operator, left, right, result)?
                }
                Constraint::Summable(operand) => match self.role(operand.ty) {
                    Role::Whole => self.whole(operand).map(|()| true)?,
                    role => role != Role::Open,
                },
                Constraint::Leafwise { leaf, whole } => self.leafwise(leaf, whole)?,
                Constraint::Equatable(operand) => self.role(operand.ty) != Role::Open,
                Constraint::Elementwise { operand, scalar } => self.elementwise(operand, scalar)?,
                Constraint::Power { base, exponent, result } => self.power_of(base, exponent, result)?,
                Constraint::OneOrMany { operand, one } => self.one_or_many(operand, one)?,
                Constraint::Field { base, name, result } if self.role(base.ty) != Role::Open => {
                    let (field, ty) = self.field(base, name)?;
                    self.constraints[index as usize] = Constraint::Found(field);
                    self.expect(result, ty, base.span.to(name.span))?;
                    continue;
                }
                Constraint::Field { .. } | Constraint::Found(_) | Constraint::Solved => false,
            };
            if is_solved {
                self.constraints[index as usize] = Constraint::Solved;
            }
        }
        Ok(())
    }

    /// A value of which only a field is known is the struct that has that field, if just one has.
    pub fn default_fields(&mut self) -> Outcome<()> {
        for index in 0..self.constraints.len() {
            if let Constraint::Field { base, name, .. } = self.constraints[index] {
                self.budget.spend(self.items.members.len(), name.span)?;
                let owners = self.items.members.keys().filter(|(id, member)| {
                    let definition = self.items.definition(*id);
                    *member == name.text && !definition.fields().is_empty() && !definition.span.in_prelude
                });
                if let [&(id, _)] = owners.collect::<Vec<_>>()[..] {
                    let owner = self.instance(id);
                    self.expect(owner, base.ty, base.span)?;
                    self.solve()?;
                }
            }
        }
        match self.constraints.iter().find(|constraint| matches!(constraint, Constraint::Field { .. })) {
            Some(Constraint::Field { base, name, .. }) => {
                Err(type_error(base.span, format!("nothing says which type has this field {}", quoted(name.text)))
                    .help("write the type of the parameter or local, as in `|p: (real, real)| p.0`"))
            }
            _ => Ok(()),
        }
    }

    /// An operand that nothing settles is real.
    pub fn default_operands(&mut self) -> Outcome<()> {
        let mut index = 0;
        while let Some(constraint) = self.constraints.get(index) {
            match constraint.inputs().into_iter().find(|&ty| self.role(ty) == Role::Open) {
                Some(open) => self.default_to_real(open)?,
                None => index += 1,
            }
        }
        Ok(())
    }

    pub fn default_to_real(&mut self, ty: Ty) -> Outcome<()> {
        if matches!(self.table.head(ty), Head::Unknown(_)) && self.table.unify(ty, Ty::REAL) {
            self.solve()?;
        }
        Ok(())
    }

    fn role(&self, ty: Ty) -> Role {
        match self.table.head(ty) {
            Head::Unknown(Class::Any) => Role::Open,
            Head::Unknown(_) | Head::Real => Role::Scalar,
            head if self.table.is_number(head) => Role::Int,
            _ => Role::Whole,
        }
    }

    /// Draws what follows from `left operator right = result`, and says whether that is all.
    fn arithmetic(&mut self, operator: Operator, left: Operand, right: Operand, result: Ty) -> Outcome<bool> {
        let span = left.span.to(right.span);
        for side in [left, right] {
            match (operator, self.role(side.ty)) {
                (Operator::Remainder, _) if !self.table.unify(side.ty, Ty::INT) => {
                    return Err(type_error(side.span, format!("`%` is for ints, and this is {}", self.show(side.ty)))
                        .help("for reals, write `x - y * floor(x / y)`"));
                }
                (Operator::Divide, Role::Int) => {
                    let mut help = format!("convert it with {}", self.converted("real", side.span));
                    if self.role(left.ty) == self.role(right.ty) || side.span == left.span {
                        help += ", or divide ints with `div(a, b)`";
                    }
                    return Err(type_error(side.span, "`/` divides reals, and this is an `int`").help(help));
                }
                (Operator::Divide, Role::Scalar) => self.expect(Ty::REAL, side.ty, side.span)?,
                _ => {}
            }
        }
        let (ty, is_solved) = match (self.role(left.ty), self.role(right.ty)) {
            (Role::Int, _) => (self.mix_with_int(left, right)?, true),
            (_, Role::Int) => (self.mix_with_int(right, left)?, true),
            (Role::Scalar, Role::Scalar) => (self.expect(left.ty, right.ty, right.span).map(|()| left.ty)?, true),
            (Role::Whole, _) => self.mix_with_whole(left, right)?,
            (_, Role::Whole) => self.mix_with_whole(right, left)?,
            (Role::Scalar, Role::Open) => (right.ty, false),
            (Role::Open, Role::Scalar) => (left.ty, false),
            (Role::Open, Role::Open) => {
                if matches!(self.role(result), Role::Scalar | Role::Int) {
                    self.expect(result, left.ty, left.span)?;
                    self.expect(result, right.ty, right.span)?;
                }
                return Ok(false);
            }
        };
        self.expect(result, ty, span)?;
        Ok(is_solved)
    }

    fn mix_with_int(&mut self, int: Operand, other: Operand) -> Outcome<Ty> {
        if self.table.unify(int.ty, other.ty) {
            return Ok(int.ty);
        }
        if self.role(other.ty) == Role::Whole {
            self.whole(other)?;
        }
        let message = format!("this {} cannot be combined with {}", self.show(int.ty), self.show(other.ty));
        Err(type_error(int.span, message).help(format!("convert it with {}", self.converted("real", int.span))))
    }

    fn mix_with_whole(&mut self, whole: Operand, other: Operand) -> Outcome<(Ty, bool)> {
        self.whole(whole)?;
        match self.role(other.ty) {
            Role::Open => return Ok((whole.ty, false)),
            Role::Whole => {
                self.whole(other)?;
                if !self.table.unify(whole.ty, other.ty) {
                    // A leaf that is not real is the likelier mistake.
                    self.solve()?;
                    let message = format!("{} cannot be combined with {}", self.show(whole.ty), self.show(other.ty));
                    let help = "both sides have one type, or one is a real; a matrix times a vector is `matvec(m, v)`";
                    return Err(type_error(whole.span.to(other.span), message).help(help));
                }
            }
            _ => self.expect(Ty::REAL, other.ty, other.span)?,
        }
        Ok((whole.ty, true))
    }

    pub(super) fn whole(&mut self, whole: Operand) -> Outcome<()> {
        if self.table.head(whole.ty) == Head::Tuple && self.table.parts(whole.ty).is_empty() {
            return Err(self.not_leafwise(whole, Head::Tuple));
        }
        self.leafwise(whole.ty, whole).map(drop)
    }

    fn leafwise(&mut self, leaf: Ty, whole: Operand) -> Outcome<bool> {
        let head = self.table.head(leaf);
        match head {
            Head::Unknown(Class::Any) => return Ok(false),
            Head::Unknown(_) => return self.expect(Ty::REAL, leaf, whole.span).map(|()| true),
            Head::Real | Head::Generic(_) => return Ok(true),
            Head::Int | Head::Bool | Head::Function => return Err(self.not_leafwise(whole, head)),
            _ if !self.leafwise.insert(self.table.root(leaf)) => return Ok(true),
            Head::Named(id) if self.leafwise_definitions.insert(id) => {
                let is_enum = |id| matches!(self.items.definition(id).shape, Shape::Enum(_));
                let is_foreign = |ty: &Type| match *ty {
                    Type::Named(id, _) => is_enum(id),
                    _ => matches!(ty, Type::Int | Type::Bool | Type::Function(..)),
                };
                if self.items.find_inside(&Type::Named(id, [].into()), is_foreign, whole.span, self.budget)?.is_some() {
                    return Err(self.not_leafwise(whole, head));
                }
            }
            Head::Tuple | Head::Array | Head::Named(_) => {}
        }
        for leaf in Parts::from(self.table.parts(leaf)) {
            self.defer(Constraint::Leafwise { leaf, whole });
        }
        Ok(true)
    }

    fn not_leafwise(&self, whole: Operand, leaf: Head) -> Diagnostic {
        let help = match (self.table.head(whole.ty), leaf) {
            (Head::Function, _) => "call the function first",
            (Head::Bool, _) => "write `if c { 1 } else { 0 }`",
            (Head::Array, Head::Int) => "convert the elements with `map(a, real)`, or work on them with `map`",
            (Head::Named(id), _) if self.items.definition(id).fields().is_empty() => "take it apart with `match`",
            _ => "arithmetic works leaf by leaf only on tuples, structs and arrays built from reals",
        };
        type_error(whole.span, format!("there is no arithmetic on {}", self.show(whole.ty))).help(help)
    }

    /// Whether a value of this type may yet turn out to be a function.
    pub fn may_be_function(&self, ty: Ty) -> bool {
        let is_operand = |constraint: &Constraint| {
            let mut inputs = constraint.inputs().into_iter();
            inputs.any(|input| self.table.root(input) == self.table.root(ty))
        };
        match self.table.head(ty) {
            Head::Unknown(Class::Any) => !self.constraints.iter().any(is_operand),
            head => head == Head::Function,
        }
    }

    fn field(&mut self, base: Operand, name: Name) -> Outcome<(usize, Ty)> {
        let mut help = None;
        match self.table.head(base.ty) {
            Head::Tuple => {
                let parts = self.table.parts(base.ty);
                match name.text.parse::<usize>() {
                    Ok(index) if index < parts.len() => return Ok((index, parts[index])),
                    _ => help = parts.len().checked_sub(1).map(|last| format!("its fields are `.0` to `.{last}`")),
                }
            }
            Head::Named(id) if let Shape::Struct(fields) = &self.items.definition(id).shape => {
                if let Some(&index) = self.items.members.get(&(id, name.text)) {
                    let arguments = Parts::from(self.table.parts(base.ty));
                    return Ok((index, self.import(&fields[index].ty, &arguments, name.span)?));
                }
                help = suggest::choose_among(name.text, fields.iter().map(|field| field.name.as_str()));
            }
            Head::Named(_) => help = Some("take an enum apart with `match`".to_owned()),
            Head::Array if name.text.parse::<usize>().is_ok() => help = Some(format!("write `a[{}]`", name.text)),
            _ => {}
        }
        let call =
            || self.globals().global(name.text).map(|_| format!("to call the function, write `.{}()`", name.text));
        let help = help.or_else(call).or_else(|| suggest::foreign_name(name.text).map(str::to_owned));
        let message = format!("{} has no field {}", self.show(base.ty), quoted(name.text));
        Err(type_error(name.span, message).maybe_help(help))
    }
}

impl Constraint<'_> {
    /// The types whose progress may advance this constraint.
    fn inputs(&self) -> Parts {
        match *self {
            Constraint::Arithmetic { left, right, result, .. }
            | Constraint::Power { base: left, exponent: right, result } => {
                smallvec::smallvec![left.ty, right.ty, result]
            }
            Constraint::Summable(Operand { ty, .. })
            | Constraint::Equatable(Operand { ty, .. })
            | Constraint::Elementwise { operand: Operand { ty, .. }, .. }
            | Constraint::OneOrMany { operand: Operand { ty, .. }, .. }
            | Constraint::Leafwise { leaf: ty, .. }
            | Constraint::Field { base: Operand { ty, .. }, .. } => smallvec::smallvec![ty],
            Constraint::Found(_) | Constraint::Solved => Parts::new(),
        }
    }
}
