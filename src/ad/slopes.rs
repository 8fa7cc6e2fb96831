//! The one table of scalar derivatives. A slope is its own transpose, so it serves forward and reverse mode.

use crate::ir::{Builder, Compare, Inst, Op, Rounding, Value};
use gradlift_runtime::math::{Binary, Indexed, Unary};
use std::f64::consts::{FRAC_2_SQRT_PI, LOG2_E, LOG10_E};

/// `change` times the slope of a scalar operation in its argument `k`.
pub fn scale(b: &mut Builder, inst: &Inst, k: usize, change: Value) -> Value {
    b.rounding = Rounding::Loose;
    match inst.op {
        Op::Add | Op::Screen => change,
        Op::Sub if k == 0 => change,
        Op::MulAdd | Op::ScaleAdd if k == 2 => change,
        Op::Sub | Op::Neg => b.op(Op::Neg, &[change]),
        Op::Select => {
            let mut args = [inst.args[0], b.real(0.0), b.real(0.0)];
            args[k] = change;
            b.op(Op::Select, &args)
        }
        _ => {
            b.rounding = Rounding::Written;
            let slope = Formula(b).slope(inst, k);
            b.rounding = Rounding::Loose;
            b.op(Op::Scale, &[slope, change])
        }
    }
}

/// The argument of a square. Doubling the change spares a product, and often leaves the loop.
pub fn squared(inst: &Inst) -> Option<Value> {
    (inst.op == Op::Mul && inst.args[0] == inst.args[1]).then(|| inst.args[0])
}

/// If the slope in argument `k` does not depend on that argument, the other argument that it depends on, if any.
pub fn linear_coefficient(inst: &Inst, k: usize) -> Option<Option<Value>> {
    match (&inst.op, k) {
        (Op::Add | Op::Sub | Op::Neg | Op::Screen, _) | (Op::MulAdd | Op::ScaleAdd, 2) => Some(None),
        (Op::Mul | Op::Scale | Op::MulAdd | Op::ScaleAdd, _) | (Op::Div, 0) => Some(Some(inst.args[1 - k])),
        (Op::Select, _) => Some(Some(inst.args[0])),
        _ => None,
    }
}

/// The sum of two changes, of which the first may be absent.
pub fn add(b: &mut Builder, total: Option<Value>, change: Value) -> Value {
    b.rounding = Rounding::Loose;
    total.map_or(change, |total| b.op(Op::Add, &[total, change]))
}

/// Writes formulas as expressions.
struct Formula<'a>(&'a mut Builder);

trait Operand {
    fn value(self, b: &mut Builder) -> Value;
}

impl Operand for Value {
    fn value(self, _: &mut Builder) -> Value {
        self
    }
}

impl Operand for f64 {
    fn value(self, b: &mut Builder) -> Value {
        b.real(self)
    }
}

impl<A: Operand> Operand for (Op, A) {
    fn value(self, b: &mut Builder) -> Value {
        let arg = self.1.value(b);
        b.op(self.0, &[arg])
    }
}

impl<A: Operand, B: Operand> Operand for (A, Op, B) {
    fn value(self, b: &mut Builder) -> Value {
        let args = [self.0.value(b), self.2.value(b)];
        b.op(self.1, &args)
    }
}

struct Choice<C, A, B>(C, A, B);

impl<C: Operand, A: Operand, B: Operand> Operand for Choice<C, A, B> {
    fn value(self, b: &mut Builder) -> Value {
        let args = [self.0.value(b), self.1.value(b), self.2.value(b)];
        b.op(Op::Select, &args)
    }
}

const LESS: Op = Op::Compare(Compare::Lt);
const EQUAL: Op = Op::Compare(Compare::Eq);

impl Formula<'_> {
    fn of(&mut self, formula: impl Operand) -> Value {
        formula.value(self.0)
    }

    fn slope(&mut self, inst: &Inst, k: usize) -> Value {
        use Op::{Div, Mul, Neg, Scale, Sub};
        let (x, y) = (inst.args[k], inst.result());
        let other = || inst.args[1 - k];
        let hypot = Op::Binary(Binary::Hypot);
        match inst.op {
            Mul | Scale | Op::MulAdd | Op::ScaleAdd => other(),
            Div if k == 0 => self.of((1.0, Div, other())),
            Div => self.of((Neg, (y, Scale, (1.0, Div, x)))),
            // The reciprocal is often wanted anyway.
            Op::Sqrt => self.of(((1.0, Div, y), Mul, 0.5)),
            Op::Abs => self.of(Choice((0.0, LESS, x), 1.0, Choice((x, LESS, 0.0), -1.0, 0.0))),
            Op::Min => self.of(Choice((x, LESS, other()), 1.0, Choice((x, EQUAL, other()), 0.5, 0.0))),
            Op::Max => self.of(Choice((other(), LESS, x), 1.0, Choice((x, EQUAL, other()), 0.5, 0.0))),
            Op::Unary(function) => self.unary(function, x, y),
            Op::Binary(Binary::Pow) if k == 0 => self.of((other(), Scale, (x, inst.op.clone(), (other(), Sub, 1.0)))),
            Op::Binary(Binary::Pow) => self.of((y, Scale, (Op::Unary(Unary::Log), other()))),
            Op::Binary(Binary::Hypot) => self.of(Choice((y, EQUAL, 0.0), 0.0, (x, Div, y))),
            Op::Binary(Binary::Atan2) => {
                let radius = self.of((inst.args[0], hypot, inst.args[1]));
                self.of((if k == 0 { 1.0 } else { -1.0 }, Mul, ((other(), Div, radius), Div, radius)))
            }
            Op::Indexed(Indexed::PowInt) => {
                let lower = self.0.offset(other(), -1);
                self.of(((Op::ToReal, other()), Scale, (x, inst.op.clone(), lower)))
            }
            Op::Indexed(Indexed::Polygamma | Indexed::Sinc) => {
                let higher = self.0.offset(other(), 1);
                self.of((x, inst.op.clone(), higher))
            }
            _ => unreachable!("{:?} has no slope", inst.op),
        }
    }

    /// The slope of `y = function(x)`, in a form that is accurate over the whole range.
    fn unary(&mut self, function: Unary, x: Value, y: Value) -> Value {
        use Op::{Add, Div, Mul, Neg, Sqrt, Sub};
        use Unary::*;
        let call = |function| (Op::Unary(function), x);
        let one_minus_square = ((1.0, Sub, x), Mul, (1.0, Add, x));
        let bell = (Op::Unary(Exp), (Neg, (x, Mul, x)));
        match function {
            Cbrt => self.of((1.0, Div, (3.0, Mul, (y, Mul, y)))),
            Exp => y,
            Expm1 => self.of(call(Exp)),
            Log => self.of((1.0, Div, x)),
            Log1p => self.of((1.0, Div, (1.0, Add, x))),
            Log2 => self.of((LOG2_E, Div, x)),
            Log10 => self.of((LOG10_E, Div, x)),
            Sin => self.of(call(Cos)),
            Cos => self.of((Neg, call(Sin))),
            Tan => self.of((1.0, Add, (y, Mul, y))),
            Asin => self.of((1.0, Div, (Sqrt, one_minus_square))),
            Acos => self.of((-1.0, Div, (Sqrt, one_minus_square))),
            Atan => self.of((1.0, Div, (1.0, Add, (x, Mul, x)))),
            Sinh => self.of(call(Cosh)),
            Cosh => self.of(call(Sinh)),
            Tanh => self.of(call(Sech2)),
            Sech2 => self.of((-2.0, Mul, (y, Mul, call(Tanh)))),
            Asinh => self.of((1.0, Div, (x, Op::Binary(Binary::Hypot), 1.0))),
            Acosh => self.of((1.0, Div, ((Sqrt, (x, Sub, 1.0)), Mul, (Sqrt, (x, Add, 1.0))))),
            Atanh => self.of((1.0, Div, one_minus_square)),
            Erf => self.of((FRAC_2_SQRT_PI, Mul, bell)),
            Erfc => self.of((-FRAC_2_SQRT_PI, Mul, bell)),
            Lgamma => {
                let order = self.0.int(0);
                self.of((x, Op::Indexed(Indexed::Polygamma), order))
            }
            Sigmoid => self.of((0.25, Mul, (Op::Unary(Sech2), (0.5, Mul, x)))),
            Softplus => self.of(call(Sigmoid)),
            Round => self.of(0.0),
        }
    }
}
