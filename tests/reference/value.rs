//! Run-time values.

use std::rc::Rc;

use gradlift::types::typed::{Closure, Function, FunctionRef};

use super::number::Number;

#[derive(Clone)]
pub enum Value<'p> {
    Real(Number),
    Int(i64),
    Bool(bool),
    /// An array, a tuple or a struct, with tag 0; or a constructor, with its index.
    Data(usize, Rc<Vec<Value<'p>>>),
    Function(&'p FunctionRef),
    /// With the function that it is written in, and what it captured.
    Closure(&'p Closure, &'p Function, Rc<Vec<Value<'p>>>),
}

impl<'p> FromIterator<Value<'p>> for Value<'p> {
    fn from_iter<Items: IntoIterator<Item = Value<'p>>>(items: Items) -> Self {
        Value::Data(0, Rc::new(items.into_iter().collect()))
    }
}

impl<'p> FromIterator<Number> for Value<'p> {
    fn from_iter<Items: IntoIterator<Item = Number>>(items: Items) -> Self {
        items.into_iter().map(Value::Real).collect()
    }
}

impl<'p> Value<'p> {
    pub fn unit() -> Self {
        Value::Data(0, Rc::default())
    }

    pub fn pair(first: Self, second: Self) -> Self {
        [first, second].into_iter().collect()
    }

    pub fn real(&self) -> Number {
        let Value::Real(number) = self else { panic!("not a real") };
        number.clone()
    }

    pub fn int(&self) -> i64 {
        let Value::Int(value) = self else { panic!("not an int") };
        *value
    }

    pub fn is_true(&self) -> bool {
        matches!(self, Value::Bool(true))
    }

    pub fn items(&self) -> &[Value<'p>] {
        let Value::Data(_, items) = self else { panic!("not data") };
        items
    }

    pub fn items_mut(&mut self) -> &mut Vec<Value<'p>> {
        let Value::Data(_, items) = self else { panic!("not data") };
        Rc::make_mut(items)
    }

    /// Every real inside, in order.
    pub fn reals(&self) -> Vec<Number> {
        match self {
            Value::Real(number) => vec![number.clone()],
            Value::Data(_, items) => items.iter().flat_map(Value::reals).collect(),
            _ => Vec::new(),
        }
    }

    pub fn floats(&self) -> Vec<f64> {
        self.reals().iter().map(Number::value).collect()
    }

    fn map_leaves(&self, change: &mut dyn FnMut(&Self) -> Self) -> Self {
        match self {
            Value::Data(tag, items) => {
                Value::Data(*tag, Rc::new(items.iter().map(|item| item.map_leaves(change)).collect()))
            }
            leaf => change(leaf),
        }
    }

    pub fn map_reals(&self, mut change: impl FnMut(Number) -> Number) -> Self {
        self.map_leaves(&mut |leaf| match leaf {
            Value::Real(number) => Value::Real(change(number.clone())),
            other => other.clone(),
        })
    }

    /// Combines the reals of two values of one shape.
    pub fn zip_reals(&self, other: &Self, combine: impl Fn(Number, Number) -> Number) -> Self {
        let mut others = other.reals().into_iter();
        self.map_reals(|number| combine(number, others.next().expect("the same shape")))
    }

    /// A tangent of this value's shape: these reals, and 0 and `false` at the other leaves.
    pub fn tangent(&self, reals: impl IntoIterator<Item = Number>) -> Self {
        let mut reals = reals.into_iter();
        self.map_leaves(&mut |leaf| match leaf {
            Value::Real(_) => Value::Real(reals.next().expect("a real for each leaf")),
            Value::Int(_) => Value::Int(0),
            _ => Value::Bool(false),
        })
    }
}
