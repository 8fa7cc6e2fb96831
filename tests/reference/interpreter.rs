//! Evaluates the typed program by walking it.

use std::cell::Cell;
use std::rc::Rc;

use gradlift::types::typed::{
    Access, Comparison, Expr, ExprKind, Function, Operator, Pattern, PatternKind, Place, Program, Sequence, Statement,
    Target, Type,
};

use super::value::Value;

/// Why an evaluation ended early.
pub enum Stop<'p> {
    Break,
    Continue,
    Return(Value<'p>),
    /// A run-time error of the language.
    Failed(&'static str),
    OutOfFuel,
}

pub type Flow<'p, T = Value<'p>> = Result<T, Stop<'p>>;

pub struct Interpreter<'p> {
    program: &'p Program,
    fuel: Cell<usize>,
    stand_in: Option<f64>,
}

struct Frame<'p, 'i> {
    interpreter: &'i Interpreter<'p>,
    function: &'p Function,
    locals: Vec<Value<'p>>,
}

impl<'p> Interpreter<'p> {
    /// `fuel` bounds the number of steps. With a `stand_in`, reading a real at a bad index gives that, and writing one
    /// fills its array with that, and neither fails.
    pub fn new(program: &'p Program, fuel: usize, stand_in: Option<f64>) -> Self {
        Self { program, fuel: Cell::new(fuel), stand_in }
    }

    pub fn entry(&self, arguments: Vec<Value<'p>>) -> Flow<'p> {
        self.run(self.program.function(self.program.entry), arguments)
    }

    pub(super) fn burn(&self, steps: usize) -> Flow<'p, ()> {
        self.fuel.set(self.fuel.get().checked_sub(steps).ok_or(Stop::OutOfFuel)?);
        Ok(())
    }

    fn frame(&self, function: &'p Function, mut locals: Vec<Value<'p>>) -> Frame<'p, '_> {
        locals.resize(function.locals.len(), Value::Bool(false));
        Frame { interpreter: self, function, locals }
    }

    fn run(&self, function: &'p Function, arguments: Vec<Value<'p>>) -> Flow<'p> {
        self.frame(function, arguments).body(function.body.as_ref().expect("a user's function"))
    }

    pub(super) fn call(&self, callee: &Value<'p>, arguments: Vec<Value<'p>>) -> Flow<'p> {
        match callee {
            Value::Function(reference) => match self.program.function(reference.id) {
                function if function.span.in_prelude => {
                    self.prelude(&function.name, &reference.type_arguments, &arguments)
                }
                function => self.run(function, arguments),
            },
            Value::Closure(closure, function, captured) => {
                let mut frame = self.frame(function, Vec::new());
                for (local, value) in closure.captures.iter().zip(captured.iter()) {
                    frame.locals[local.0 as usize] = value.clone();
                }
                for (pattern, argument) in closure.parameters.iter().zip(&arguments) {
                    frame.bind(pattern, argument);
                }
                frame.body(&closure.body)
            }
            _ => panic!("not a function"),
        }
    }

    pub(super) fn arithmetic(&self, operator: Operator, left: &Value<'p>, right: &Value<'p>) -> Flow<'p> {
        self.burn(1)?;
        match (left, right) {
            (Value::Real(left), Value::Real(right)) => Ok(Value::Real(match operator {
                Operator::Add => left.clone() + right.clone(),
                Operator::Subtract => left.clone() - right.clone(),
                Operator::Multiply => left.clone() * right.clone(),
                Operator::Divide | Operator::Remainder => left.clone() / right.clone(),
            })),
            (&Value::Int(left), &Value::Int(right)) => {
                let exact = match operator {
                    Operator::Add => left.checked_add(right),
                    Operator::Subtract => left.checked_sub(right),
                    Operator::Multiply => left.checked_mul(right),
                    Operator::Divide => floor_divide(left, right),
                    Operator::Remainder => floor_divide(left, right).map(|quotient| left - quotient * right),
                };
                exact.map(Value::Int).ok_or(Stop::Failed("overflow or a zero divisor"))
            }
            (Value::Real(_), _) => right.items().iter().map(|item| self.arithmetic(operator, left, item)).collect(),
            (_, Value::Real(_)) => left.items().iter().map(|item| self.arithmetic(operator, item, right)).collect(),
            _ if left.items().len() != right.items().len() => Err(Stop::Failed("different lengths")),
            _ => left
                .items()
                .iter()
                .zip(right.items())
                .map(|(one, other)| self.arithmetic(operator, one, other))
                .collect(),
        }
    }
}

fn floor_divide(left: i64, right: i64) -> Option<i64> {
    Some(left.checked_div(right)? - i64::from(left % right != 0 && (left < 0) != (right < 0)))
}

fn compare(comparison: Comparison, left: &Value, right: &Value) -> bool {
    let order = match (left, right) {
        (Value::Real(left), Value::Real(right)) => left.value().partial_cmp(&right.value()),
        (Value::Int(left), Value::Int(right)) => Some(left.cmp(right)),
        _ => Some(left.is_true().cmp(&right.is_true())),
    };
    order.map_or(comparison == Comparison::NotEqual, |order| match comparison {
        Comparison::Equal => order.is_eq(),
        Comparison::NotEqual => order.is_ne(),
        Comparison::Less => order.is_lt(),
        Comparison::LessOrEqual => order.is_le(),
        Comparison::Greater => order.is_gt(),
        Comparison::GreaterOrEqual => order.is_ge(),
    })
}

pub const BAD_INDEX: &str = "a bad index";

impl<'p> Frame<'p, '_> {
    fn body(&mut self, body: &'p Expr) -> Flow<'p> {
        match self.eval(body) {
            Err(Stop::Return(value)) => Ok(value),
            other => other,
        }
    }

    fn all(&mut self, exprs: &'p [Expr]) -> Flow<'p, Vec<Value<'p>>> {
        exprs.iter().map(|expr| self.eval(expr)).collect()
    }

    fn natural(&mut self, expr: &'p Expr) -> Flow<'p, usize> {
        self.eval(expr)?.int().try_into().map_err(|_| Stop::Failed(BAD_INDEX))
    }

    fn eval(&mut self, expr: &'p Expr) -> Flow<'p> {
        let interpreter = self.interpreter;
        interpreter.burn(1)?;
        Ok(match &expr.kind {
            ExprKind::Real(value) => Value::Real((*value).into()),
            ExprKind::Int(value) => Value::Int(*value),
            ExprKind::Bool(value) => Value::Bool(*value),
            ExprKind::Local(local) => self.locals[local.0 as usize].clone(),
            ExprKind::Function(reference) => Value::Function(reference),
            ExprKind::Constant(id) => match interpreter.program.function(*id) {
                constant if constant.span.in_prelude => interpreter.prelude(&constant.name, &[], &[])?,
                constant => interpreter.run(constant, Vec::new())?,
            },
            ExprKind::Closure(closure) => {
                let captured = closure.captures.iter().map(|local| self.locals[local.0 as usize].clone());
                Value::Closure(closure, self.function, Rc::new(captured.collect()))
            }
            ExprKind::Call { callee, arguments } => interpreter.call(&self.eval(callee)?, self.all(arguments)?)?,
            ExprKind::Tuple(items) | ExprKind::Array(items) => Value::Data(0, self.all(items)?.into()),
            ExprKind::Variant(index, fields) => Value::Data(*index, self.all(fields)?.into()),
            ExprKind::Struct(written) => {
                let mut fields = vec![Value::unit(); written.len()];
                for (index, value) in written {
                    fields[*index] = self.eval(value)?;
                }
                Value::Data(0, fields.into())
            }
            ExprKind::Repeat { value, count } => std::iter::repeat_n(self.eval(value)?, self.natural(count)?).collect(),
            ExprKind::Field(base, index) => self.eval(base)?.items()[*index].clone(),
            ExprKind::Index { array, index } => {
                let (array, index) = (self.eval(array)?, self.eval(index)?.int());
                let element = usize::try_from(index).ok().and_then(|index| array.items().get(index));
                let stand_in = interpreter.stand_in.filter(|_| expr.ty == Type::Real);
                element.cloned().or(stand_in.map(|real| Value::Real(real.into()))).ok_or(Stop::Failed(BAD_INDEX))?
            }
            ExprKind::Slice { array, start, end, is_inclusive } => {
                let array = self.eval(array)?;
                let start = start.as_ref().map_or(Ok(0), |start| self.natural(start))?;
                let end = end.as_ref().map_or(Ok(array.items().len()), |end| self.natural(end))?;
                array
                    .items()
                    .get(start..end + usize::from(*is_inclusive))
                    .ok_or(Stop::Failed(BAD_INDEX))?
                    .iter()
                    .cloned()
                    .collect()
            }
            ExprKind::Negate(inner) => match self.eval(inner)? {
                int @ Value::Int(_) => interpreter.arithmetic(Operator::Subtract, &Value::Int(0), &int)?,
                reals => reals.map_reals(|number| -number),
            },
            ExprKind::Not(inner) => Value::Bool(!self.eval(inner)?.is_true()),
            ExprKind::Arithmetic { first, steps } => {
                let first = self.eval(first)?;
                steps.iter().try_fold(first, |left, step| {
                    interpreter.arithmetic(step.operator, &left, &self.eval(&step.operand)?)
                })?
            }
            ExprKind::Power { base, exponent } => Value::Real(match (self.eval(base)?.real(), self.eval(exponent)?) {
                (base, Value::Int(exponent)) => base.powi(exponent),
                (base, exponent) => base.pow(&exponent.real()),
            }),
            ExprKind::Compare(comparison, left, right) => {
                Value::Bool(compare(*comparison, &self.eval(left)?, &self.eval(right)?))
            }
            ExprKind::And(operands) => Value::Bool(!self.any_is(false, operands)?),
            ExprKind::Or(operands) => Value::Bool(self.any_is(true, operands)?),
            _ => return self.control(expr),
        })
    }

    fn any_is(&mut self, wanted: bool, operands: &'p [Expr]) -> Flow<'p, bool> {
        for operand in operands {
            if self.eval(operand)?.is_true() == wanted {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn control(&mut self, expr: &'p Expr) -> Flow<'p> {
        match &expr.kind {
            ExprKind::Block { statements, result } => {
                statements.iter().try_for_each(|statement| self.execute(statement))?;
                return self.eval(result);
            }
            ExprKind::If { branches, otherwise } => {
                for (condition, body) in branches {
                    if self.eval(condition)?.is_true() {
                        return self.eval(body);
                    }
                }
                return self.eval(otherwise);
            }
            ExprKind::Match { scrutinee, arms } => {
                let value = self.eval(scrutinee)?;
                for arm in arms {
                    if self.bind(&arm.pattern, &value) && !self.any_is(false, arm.guard.as_slice())? {
                        return self.eval(&arm.body);
                    }
                }
                panic!("no arm matches");
            }
            ExprKind::For { pattern, sequence, body } => {
                for element in self.sequence(sequence)?.items() {
                    self.bind(pattern, element);
                    if !self.iterate(body)? {
                        break;
                    }
                }
            }
            ExprKind::While { condition, body } => while self.eval(condition)?.is_true() && self.iterate(body)? {},
            ExprKind::Loop(body) => while self.iterate(body)? {},
            ExprKind::Break => return Err(Stop::Break),
            ExprKind::Continue => return Err(Stop::Continue),
            ExprKind::Return(value) => return Err(Stop::Return(self.eval(value)?)),
            ExprKind::Assert { condition, .. } if self.eval(condition)?.is_true() => {}
            ExprKind::Assert { .. } => return Err(Stop::Failed("an assertion")),
            _ => panic!("control reached an unreachable expression"),
        }
        Ok(Value::unit())
    }

    fn sequence(&mut self, sequence: &'p Sequence) -> Flow<'p> {
        match sequence {
            Sequence::Array(array) => self.eval(array),
            Sequence::Range { start, end, is_inclusive, is_reversed } => {
                let range = self.eval(start)?.int()..self.eval(end)?.int() + i64::from(*is_inclusive);
                self.interpreter.burn(range.size_hint().0)?;
                let counters = range.map(Value::Int);
                Ok(if *is_reversed { counters.rev().collect() } else { counters.collect() })
            }
        }
    }

    /// Runs the body of a loop, and says whether the loop goes on.
    fn iterate(&mut self, body: &'p Expr) -> Flow<'p, bool> {
        match self.eval(body) {
            Ok(_) | Err(Stop::Continue) => Ok(true),
            Err(Stop::Break) => Ok(false),
            Err(stop) => Err(stop),
        }
    }

    fn execute(&mut self, statement: &'p Statement) -> Flow<'p, ()> {
        match statement {
            Statement::Expr(expr) => self.eval(expr).map(drop),
            Statement::Let { pattern, value } => {
                let value = self.eval(value)?;
                self.bind(pattern, &value).then_some(()).ok_or(Stop::Failed("an array of another length"))
            }
            Statement::Assign { target, value } => self.eval(value).and_then(|value| self.assign(target, value)),
            Statement::Update { place, operator, value, .. } => {
                let (interpreter, value) = (self.interpreter, self.eval(value)?);
                let slot = self.place(place)?;
                *slot = interpreter.arithmetic(*operator, slot, &value)?;
                Ok(())
            }
        }
    }

    fn assign(&mut self, target: &'p Target, value: Value<'p>) -> Flow<'p, ()> {
        match target {
            Target::Place(place) => *self.place(place)? = value,
            Target::Tuple(targets) => {
                targets.iter().zip(value.items()).try_for_each(|(target, item)| self.assign(target, item.clone()))?;
            }
            Target::Ignore => {}
        }
        Ok(())
    }

    fn place(&mut self, place: &'p Place) -> Flow<'p, &mut Value<'p>> {
        let indices = place.path.iter().map(|access| match access {
            Access::Field(index) => Ok(*index),
            Access::Index(index) => Ok(self.eval(index)?.int() as usize),
        });
        let (indices, stand_in) = (indices.collect::<Flow<Vec<_>>>()?, self.interpreter.stand_in);
        indices.into_iter().try_fold(&mut self.locals[place.local.0 as usize], |whole, index| {
            let items = whole.items_mut();
            match (stand_in, items.first()) {
                (Some(real), Some(Value::Real(_))) if index >= items.len() => {
                    items.fill(Value::Real(real.into()));
                    Ok(&mut items[0])
                }
                _ => items.get_mut(index).ok_or(Stop::Failed(BAD_INDEX)),
            }
        })
    }

    /// Says whether the pattern fits.
    fn bind(&mut self, pattern: &Pattern, value: &Value<'p>) -> bool {
        match &pattern.kind {
            PatternKind::Wildcard => true,
            PatternKind::Bind(local) => {
                self.locals[local.0 as usize] = value.clone();
                true
            }
            PatternKind::Int(wanted) => value.int() == *wanted,
            PatternKind::Bool(wanted) => value.is_true() == *wanted,
            PatternKind::Or(alternatives) => alternatives.iter().any(|alternative| self.bind(alternative, value)),
            PatternKind::Variant(index, _) if !matches!(value, Value::Data(tag, _) if tag == index) => false,
            PatternKind::Variant(_, parts) | PatternKind::Fields(parts) | PatternKind::Array(parts) => {
                parts.len() == value.items().len()
                    && parts.iter().zip(value.items()).all(|(part, item)| self.bind(part, item))
            }
        }
    }
}
