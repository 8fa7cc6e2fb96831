//! Reals that may be perturbed by any number of enclosing derivatives.

use std::cell::{Cell, RefCell};
use std::ops::{Add, Div, Mul, Neg, Sub};
use std::rc::Rc;

#[derive(Clone)]
pub enum Number {
    Plain(f64),
    Perturbed(Rc<Perturbed>),
}

/// A number inside the derivative `tag`. Its parts belong only to derivatives further out, whose tags are smaller.
pub struct Perturbed {
    tag: u64,
    primal: Number,
    companion: Companion,
}

enum Companion {
    Tangent(Number),
    /// An index into the backpropagators of one reverse derivative.
    Backpropagator(Rc<Backpropagators>, usize),
}

/// The linear map `z ↦ Σ callee(z * slope)`, whose callees were all made before it.
type Backpropagator = Vec<(usize, Number)>;
type Backpropagators = RefCell<Vec<Backpropagator>>;

thread_local! {
    static LAST_TAG: Cell<u64> = const { Cell::new(0) };
    static NOISE: RefCell<Option<fastrand::Rng>> = const { RefCell::new(None) };
}

fn fresh_tag() -> u64 {
    LAST_TAG.replace(LAST_TAG.get() + 1) + 1
}

/// Runs `compute` with every result moved by a few roundings, which shows how much the order of arithmetic matters.
pub fn with_rounding_noise<T>(seed: u64, compute: impl FnOnce() -> T) -> T {
    NOISE.set(Some(fastrand::Rng::with_seed(seed)));
    let result = compute();
    NOISE.set(None);
    result
}

fn rounded(value: f64) -> Number {
    let error = NOISE.with_borrow_mut(|noise| noise.as_mut().map_or(0.0, |noise| 2e-15 * (noise.f64() - 0.5)));
    Number::Plain(value * (1.0 + error))
}

/// One forward derivative.
pub struct Forward(u64);

impl Forward {
    pub fn begin() -> Self {
        Self(fresh_tag())
    }

    pub fn dual(&self, primal: Number, tangent: Number) -> Number {
        Number::perturbed(self.0, primal, Companion::Tangent(tangent))
    }

    pub fn primal(&self, number: &Number) -> Number {
        number.split(self.0).0.clone()
    }

    pub fn tangent(&self, number: &Number) -> Number {
        match number.split(self.0).1 {
            Some(Companion::Tangent(tangent)) => tangent.clone(),
            _ => 0.0.into(),
        }
    }
}

/// One reverse derivative.
pub struct Reverse(u64, Rc<Backpropagators>);

impl Reverse {
    pub fn begin() -> Self {
        Self(fresh_tag(), Rc::default())
    }

    pub fn input(&self, primal: Number) -> Number {
        Number::with_backpropagator(self.0, primal, &self.1, Vec::new())
    }

    pub fn primal(&self, number: &Number) -> Number {
        number.split(self.0).0.clone()
    }

    /// Calls the backpropagator of each output on its cotangent, and returns what reaches each of `inputs`.
    ///
    /// By linearity `b(x) + b(y)` is `b(x + y)`, so calls wait until every later backpropagator has run, and each runs once.
    pub fn backpropagate(&self, outputs: impl Iterator<Item = (Number, Number)>, inputs: &[Number]) -> Vec<Number> {
        let backpropagators = self.1.borrow();
        let mut arguments: Vec<Option<Number>> = vec![None; backpropagators.len()];
        let call = |argument: &mut Option<Number>, cotangent: Number| {
            *argument = Some(argument.take().into_iter().fold(cotangent, Number::add));
        };
        for (output, cotangent) in outputs {
            if let Some(index) = self.index(&output) {
                call(&mut arguments[index], cotangent);
            }
        }
        for (index, callees) in backpropagators.iter().enumerate().rev() {
            let Some(cotangent) = arguments[index].clone() else { continue };
            for (callee, slope) in callees {
                call(&mut arguments[*callee], cotangent.clone() * slope.clone());
            }
        }
        let reached = |input| arguments[self.index(input).expect("an input")].clone();
        inputs.iter().map(|input| reached(input).unwrap_or(0.0.into())).collect()
    }

    fn index(&self, number: &Number) -> Option<usize> {
        match number.split(self.0).1? {
            Companion::Backpropagator(_, index) => Some(*index),
            Companion::Tangent(_) => None,
        }
    }
}

impl From<f64> for Number {
    fn from(value: f64) -> Self {
        Number::Plain(value)
    }
}

impl Number {
    fn perturbed(tag: u64, primal: Number, companion: Companion) -> Self {
        Number::Perturbed(Rc::new(Perturbed { tag, primal, companion }))
    }

    fn with_backpropagator(tag: u64, primal: Number, all: &Rc<Backpropagators>, new: Backpropagator) -> Self {
        all.borrow_mut().push(new);
        Number::perturbed(tag, primal, Companion::Backpropagator(all.clone(), all.borrow().len() - 1))
    }

    pub fn value(&self) -> f64 {
        match self {
            Number::Plain(value) => *value,
            Number::Perturbed(number) => number.primal.value(),
        }
    }

    fn tag(&self) -> u64 {
        if let Number::Perturbed(number) = self { number.tag } else { 0 }
    }

    fn split(&self, tag: u64) -> (&Number, Option<&Companion>) {
        match self {
            Number::Perturbed(number) if number.tag == tag => (&number.primal, Some(&number.companion)),
            _ => (self, None),
        }
    }

    /// Lifts a function of two reals, given its slope in operand `i` in terms of both operands and the result.
    pub fn binary(
        &self,
        other: &Number,
        plain: fn(f64, f64) -> f64,
        slope: &dyn Fn(usize, Number, Number, Number) -> Number,
    ) -> Number {
        let tag = self.tag().max(other.tag());
        if tag == 0 {
            return rounded(plain(self.value(), other.value()));
        }
        let ((left, one), (right, two)) = (self.split(tag), other.split(tag));
        let result = left.binary(right, plain, slope);
        let (mut tangent, mut callees, mut owner) = (None, Vec::new(), None);
        for (operand, companion) in [one, two].into_iter().enumerate() {
            let slope = || slope(operand, left.clone(), right.clone(), result.clone());
            match companion {
                Some(Companion::Tangent(own)) => {
                    tangent = Some(tangent.into_iter().fold(own.clone() * slope(), Number::add));
                }
                Some(Companion::Backpropagator(all, index)) => {
                    callees.push((*index, slope()));
                    owner = Some(all);
                }
                None => {}
            }
        }
        match owner {
            Some(all) => Number::with_backpropagator(tag, result, all, callees),
            None => Number::perturbed(tag, result, Companion::Tangent(tangent.expect("a perturbed operand"))),
        }
    }

    /// Applies the elementary function of this name, if there is one.
    pub fn elementary(&self, name: &str) -> Option<Number> {
        type Entry = (fn(f64, f64) -> f64, fn(Number, Number) -> Number);
        let (plain, slope): Entry = match name {
            "exp" => (|x, _| x.exp(), |_, y| y),
            "expm1" => (|x, _| x.exp_m1(), |x, _| x.apply("exp")),
            "log" | "ln" => (|x, _| x.ln(), |x, _| x.powi(-1)),
            "log1p" => (|x, _| x.ln_1p(), |x, _| (x + 1.0).powi(-1)),
            "sqrt" => (|x, _| x.sqrt(), |_, y| y.powi(-1) * 0.5),
            "cbrt" => (|x, _| x.cbrt(), |_, y| y.powi(-2) / 3.0),
            "sin" => (|x, _| x.sin(), |x, _| x.apply("cos")),
            "cos" => (|x, _| x.cos(), |x, _| -x.apply("sin")),
            "tan" => (|x, _| x.tan(), |_, y| y.powi(2) + 1.0),
            "atan" => (|x, _| x.atan(), |x, _| (x.powi(2) + 1.0).powi(-1)),
            "sinh" => (|x, _| x.sinh(), |x, _| x.apply("cosh")),
            "cosh" => (|x, _| x.cosh(), |x, _| x.apply("sinh")),
            "tanh" => (|x, _| x.tanh(), |x, y| (y + 1.0) * (x * -2.0).apply("sigmoid") * 2.0),
            "asinh" => (|x, _| x.asinh(), |x, _| (x.powi(2) + 1.0).apply("sqrt").powi(-1)),
            "sigmoid" => (|x, _| 1.0 / (1.0 + (-x).exp()), |x, y| y * (-x).apply("sigmoid")),
            "softplus" => (|x, _| x.max(0.0) + (-x.abs()).exp().ln_1p(), |x, _| x.apply("sigmoid")),
            "abs" => (|x, _| x.abs(), |x, _| x.apply("sign")),
            "relu" => (|x, _| x.max(0.0), |x, _| f64::from(x.value() > 0.0).into()),
            "sign" => return Some((f64::from(self.value() > 0.0) - f64::from(self.value() < 0.0)).into()),
            "floor" => return Some(self.value().floor().into()),
            _ => return None,
        };
        Some(self.binary(&0.0.into(), plain, &|_, x, _, y| slope(x, y)))
    }

    pub fn apply(&self, name: &str) -> Number {
        self.elementary(name).expect("an elementary function")
    }

    pub fn powi(&self, exponent: i64) -> Number {
        let slope =
            |_, x: Number, _, _| if exponent == 0 { 0.0.into() } else { x.powi(exponent - 1) * exponent as f64 };
        self.binary(&(exponent as f64).into(), f64::powf, &slope)
    }

    pub fn pow(&self, exponent: &Number) -> Number {
        self.binary(exponent, f64::powf, &|operand, x, y, power| match operand {
            0 => x.pow(&(y.clone() - 1.0)) * y,
            _ => power * x.apply("log"),
        })
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $slope:expr;)*) => {$(
        impl<Other: Into<Number>> $operator<Other> for Number {
            type Output = Number;

            fn $method(self, other: Other) -> Number {
                self.binary(&other.into(), f64::$method, &$slope)
            }
        }
    )*};
}

operators! {
    Add add |_, _, _, _| 1.0.into();
    Sub sub |operand, _, _, _| if operand == 0 { 1.0.into() } else { (-1.0).into() };
    Mul mul |operand, x, y, _| if operand == 0 { y } else { x };
    Div div |operand, _, y: Number, quotient: Number| if operand == 0 { y.powi(-1) } else { -quotient / y };
}

impl Neg for Number {
    type Output = Number;

    fn neg(self) -> Number {
        self * -1.0
    }
}
