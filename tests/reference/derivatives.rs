//! The derivative operators, each written from its definition.

use super::interpreter::{Flow, Interpreter};
use super::number::{Forward, Number, Reverse};
use super::value::Value;

type Map<'p, 'a> = &'a dyn Fn(Value<'p>) -> Flow<'p>;

/// `(f(x), J dx)`, by dual numbers.
pub fn jvp<'p>(f: Map<'p, '_>, x: &Value<'p>, dx: &Value<'p>) -> Flow<'p, (Value<'p>, Value<'p>)> {
    let forward = Forward::begin();
    let y = f(x.zip_reals(dx, |primal, tangent| forward.dual(primal, tangent)))?;
    Ok((y.map_reals(|y| forward.primal(&y)), y.tangent(y.reals().iter().map(|y| forward.tangent(y)))))
}

/// `(f(x), Jᵀ dy)`, by backpropagators.
pub fn vjp<'p>(f: Map<'p, '_>, x: &Value<'p>, dy: &Value<'p>) -> Flow<'p, (Value<'p>, Value<'p>)> {
    let reverse = Reverse::begin();
    let x = x.map_reals(|primal| reverse.input(primal));
    let y = f(x.clone())?;
    let cotangents = reverse.backpropagate(y.reals().into_iter().zip(dy.reals()), &x.reals());
    Ok((y.map_reals(|y| reverse.primal(&y)), x.tangent(cotangents)))
}

fn one<'p>() -> Value<'p> {
    Value::Real(1.0.into())
}

fn grad<'p>(f: Map<'p, '_>, x: &Value<'p>) -> Flow<'p> {
    Ok(vjp(f, x, &one())?.1)
}

fn jacobian<'p>(f: Map<'p, '_>, x: &Value<'p>) -> Flow<'p> {
    let outputs = f(x.clone())?.items().len();
    (0..outputs).map(|row| grad(&|x| Ok(f(x)?.items()[row].clone()), x)).collect()
}

/// The derivative of this order of a function of one real.
fn repeated<'p>(f: Map<'p, '_>, order: usize, t: Value<'p>) -> Flow<'p> {
    if order == 0 { f(t) } else { Ok(jvp(&|t| repeated(f, order - 1, t), &t, &one())?.1) }
}

/// Differentiates `f` along the polynomial curve that has the derivatives `dxs` at `x`.
fn jet<'p>(f: Map<'p, '_>, x: &Value<'p>, dxs: &[Value<'p>]) -> Flow<'p> {
    let along = |t: Value<'p>| {
        let (mut point, mut monomial) = (x.clone(), Number::from(1.0));
        for (order, dx) in dxs.iter().enumerate() {
            monomial = monomial * t.real() / (order + 1) as f64;
            point = point.zip_reals(dx, |sum, dx| sum + dx * monomial.clone());
        }
        f(point)
    };
    let dys = (1..=dxs.len()).map(|order| repeated(&along, order, Value::Real(0.0.into())));
    Ok(Value::pair(f(x.clone())?, dys.collect::<Flow>()?))
}

/// Differentiates the iteration itself, which runs twice as long as the value needs so that the derivatives settle too.
fn fixpoint<'p>(f: Map<'p, '_>, start: &Value<'p>, tolerance: f64) -> Flow<'p> {
    let (mut x, mut steps, mut moves) = (start.clone(), 0, true);
    while moves {
        let next = f(x.clone())?;
        moves = next.floats().iter().zip(x.floats()).any(|(next, last)| (next - last).abs() > tolerance);
        (x, steps) = (next, steps + 1);
    }
    (0..steps.max(30)).try_fold(x, |x, _| f(x))
}

/// Bisects for the value. Each Newton step from there doubles the number of derivatives that are right.
fn root<'p>(f: Map<'p, '_>, mut low: f64, mut high: f64) -> Flow<'p> {
    let is_negative = |x: f64| Ok(f(Value::Real(x.into()))?.real().value() < 0.0);
    let starts_negative = is_negative(low)?;
    for _ in 0..30 {
        let middle = low.midpoint(high);
        *(if is_negative(middle)? == starts_negative { &mut low } else { &mut high }) = middle;
    }
    (0..4).try_fold(Value::Real(low.into()), |x, _| {
        let (y, slope) = jvp(f, &x, &one())?;
        Ok(Value::Real(x.real() - y.real() / slope.real()))
    })
}

impl<'p> Interpreter<'p> {
    pub(super) fn derivative(&self, name: &str, arguments: &[Value<'p>]) -> Flow<'p> {
        let f: Map = &|x| self.call(&arguments[0], vec![x]);
        let both = |(value, derivative)| Value::pair(value, derivative);
        match (name, &arguments[1..]) {
            ("stop_gradient", []) => Ok(arguments[0].map_reals(|number| number.value().into())),
            ("checkpoint", [x]) => f(x.clone()),
            ("grad", [x]) => grad(f, x),
            ("value_and_grad", [x]) => vjp(f, x, &one()).map(both),
            ("deriv", [x]) => repeated(f, 1, x.clone()),
            ("jvp", [x, dx]) => jvp(f, x, dx).map(both),
            ("vjp", [x, dy]) => vjp(f, x, dy).map(both),
            ("hvp", [x, v]) => Ok(jvp(&|x| grad(f, &x), x, v)?.1),
            ("jacobian", [x]) => jacobian(f, x),
            ("value_and_jacobian", [x]) => Ok(Value::pair(f(x.clone())?, jacobian(f, x)?)),
            ("hessian", [x]) => jacobian(&|x| grad(f, &x), x),
            ("jet", [x, dxs]) => jet(f, x, dxs.items()),
            ("fixpoint", [start, tolerance]) => fixpoint(f, start, tolerance.real().value()),
            ("root", [low, high]) => root(f, low.real().value(), high.real().value()),
            _ => panic!("the reference has no `{name}`"),
        }
    }
}
