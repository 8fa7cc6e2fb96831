//! The one table of scalar derivatives. A slope is its own transpose, so it serves forward and reverse mode.
//!
//! A value may be so large or small that its square is out of range. So a change is divided by such a value, and never
//! multiplied by its reciprocal or by a power of that, whose own slope would be the square.

use crate::ir::{Block, Builder, Compare, Func, Inst, Op, Rounding, Value, Values};
use gradlift_runtime::math::{Binary, Indexed, Unary};
use smallvec::smallvec;
use std::f64::consts::{FRAC_2_SQRT_PI, LOG2_E, LOG10_E};

/// `change` times the slope of a scalar operation in its argument `k`.
pub fn scale(b: &mut Builder, inst: &Inst, k: usize, change: Value) -> Value {
    b.rounding = Rounding::Relaxed;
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
            b.rounding = Rounding::Strict;
            let scaled = Formula { b, change }.scaled(inst, k);
            b.rounding = Rounding::Relaxed;
            scaled
        }
    }
}

/// Writes out each [`Op::Over`] of a function that is not differentiated again. Says whether there was any.
pub fn expand_quotients(func: &mut Func) -> bool {
    fn expand(block: &mut Block, values: &mut Values) {
        for mut inst in std::mem::take(&mut block.insts) {
            inst.blocks.iter_mut().for_each(|inner| expand(inner, values));
            if inst.op == Op::Over {
                block.insts.push(split_quotient(&mut inst, values));
            }
            block.insts.push(inst);
        }
    }
    let found = func.body.any(&mut |inst| inst.op == Op::Over);
    if found {
        expand(&mut func.body, &mut func.values);
    }
    found
}

/// Turns an [`Op::Over`] into a product, and gives the reciprocal that must come before it.
pub fn split_quotient(inst: &mut Inst, values: &mut Values) -> Inst {
    let ty = values.ty(inst.result());
    let (one, reciprocal) = (values.constant(ty, 1f64.to_bits()), values.fresh(ty));
    let args = smallvec![one, std::mem::replace(&mut inst.args[1], reciprocal)];
    inst.op = Op::Scale;
    let rounding = Rounding::Strict;
    Inst { op: Op::Div, args, blocks: Vec::new(), results: smallvec![reciprocal], rounding, ..*inst }
}

/// The argument of a square. Doubling the change spares a product, and often leaves the loop.
pub fn squared(inst: &Inst) -> Option<Value> {
    (inst.op == Op::Mul && inst.args[0] == inst.args[1]).then(|| inst.args[0])
}

/// If the slope in argument `k` does not depend on that argument, the other argument that it depends on, if any.
pub fn linear_coefficient(inst: &Inst, k: usize) -> Option<Option<Value>> {
    match (&inst.op, k) {
        (Op::Add | Op::Sub | Op::Neg | Op::Screen, _) | (Op::MulAdd | Op::ScaleAdd, 2) => Some(None),
        (Op::Mul | Op::Scale | Op::MulAdd | Op::ScaleAdd, _) | (Op::Div | Op::Over, 0) => Some(Some(inst.args[1 - k])),
        (Op::Select, _) => Some(Some(inst.condition())),
        _ => None,
    }
}

/// The sum of two changes, of which the first may be absent.
pub fn add(b: &mut Builder, total: Option<Value>, change: Value) -> Value {
    b.rounding = Rounding::Relaxed;
    total.map_or(change, |total| b.op(Op::Add, &[total, change]))
}

/// Writes formulas as expressions.
struct Formula<'a> {
    b: &'a mut Builder,
    change: Value,
}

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

/// A slope times a change.
struct Times<S, C>(S, C);

impl<S: Operand, C: Operand> Operand for Times<S, C> {
    fn value(self, b: &mut Builder) -> Value {
        let args = [self.0.value(b), self.1.value(b)];
        loosely(b, Op::Scale, args)
    }
}

/// A change over a divisor.
struct Per<C, D>(C, D);

impl<C: Operand, D: Operand> Operand for Per<C, D> {
    fn value(self, b: &mut Builder) -> Value {
        let args = [self.0.value(b), self.1.value(b)];
        loosely(b, Op::Over, args)
    }
}

fn loosely(b: &mut Builder, op: Op, args: [Value; 2]) -> Value {
    let outer = std::mem::replace(&mut b.rounding, Rounding::Relaxed);
    let result = b.op(op, &args);
    b.rounding = outer;
    result
}

const LESS: Op = Op::Compare(Compare::Lt);
const EQUAL: Op = Op::Compare(Compare::Eq);

/// Beside this, 1 counts for nothing.
const VAST: f64 = 1e20;

impl Formula<'_> {
    fn of(&mut self, formula: impl Operand) -> Value {
        formula.value(self.b)
    }

    fn times(&mut self, slope: impl Operand) -> Value {
        self.of(Times(slope, self.change))
    }

    fn per(&mut self, divisor: impl Operand) -> Value {
        self.of(Per(self.change, divisor))
    }

    fn scaled(&mut self, inst: &Inst, k: usize) -> Value {
        use Op::{Div, Mul, Neg, Over, Scale, Sub};
        let (x, y, change) = (inst.args[k], inst.result(), self.change);
        let other = || inst.args[1 - k];
        match inst.op {
            Mul | Scale | Op::MulAdd | Op::ScaleAdd => self.times(other()),
            Div | Over if k == 0 => self.per(other()),
            Div | Over => self.of(Times((Neg, y), Per(change, x))),
            // The reciprocal is often wanted anyway.
            Op::Sqrt => self.of(Per(Times(0.5, change), y)),
            Op::Abs => self.times(Choice((0.0, LESS, x), 1.0, Choice((x, LESS, 0.0), -1.0, 0.0))),
            Op::Min => self.times(Choice((x, LESS, other()), 1.0, Choice((x, EQUAL, other()), 0.5, 0.0))),
            Op::Max => self.times(Choice((other(), LESS, x), 1.0, Choice((x, EQUAL, other()), 0.5, 0.0))),
            Op::Unary(function) => self.unary(function, x, y),
            Op::Binary(Binary::Pow) if k == 0 => {
                let (is_negative, lower) = (self.of((other(), LESS, 0.0)), self.of((other(), Sub, 1.0)));
                self.power(inst, other(), is_negative, lower)
            }
            Op::Binary(Binary::Pow) => self.times((y, Scale, (Op::Unary(Unary::Log), other()))),
            Op::Binary(Binary::Hypot) => self.hypot(inst, k),
            Op::Binary(Binary::Atan2) => {
                let radius = self.of((inst.args[0], Op::Binary(Binary::Hypot), inst.args[1]));
                self.of(Times((if k == 0 { 1.0 } else { -1.0 }, Mul, (other(), Div, radius)), Per(change, radius)))
            }
            Op::Indexed(Indexed::PowInt) => {
                let (zero, exponent) = (self.b.int(0), self.of((Op::ToReal, other())));
                let (is_negative, lower) = (self.of((other(), LESS, zero)), self.b.offset(other(), -1));
                self.power(inst, exponent, is_negative, lower)
            }
            Op::Indexed(Indexed::Polygamma) => self.polygamma(x, other(), y),
            Op::Indexed(Indexed::Sinc) => {
                let higher = self.b.offset(other(), 1);
                self.times((x, inst.op.clone(), higher))
            }
            _ => unreachable!("{:?} has no slope", inst.op),
        }
    }

    /// The next lower power is further from 1 than a negative power is, so it may be out of range alone.
    fn power(&mut self, inst: &Inst, exponent: Value, is_negative: Value, lower: Value) -> Value {
        let (x, y) = (inst.args[0], inst.result());
        let factor = (exponent, Op::Scale, Choice(is_negative, y, (x, inst.op.clone(), lower)));
        self.of(Times(factor, Per(self.change, Choice(is_negative, x, 1.0))))
    }

    /// The larger of the two slopes comes from the smaller, since as a quotient its own slope would cancel.
    fn hypot(&mut self, inst: &Inst, k: usize) -> Value {
        use Op::{Abs, Div, Mul, Neg, Sqrt, Sub};
        let ([first, second], length) = (inst.operands(), inst.result());
        let first_leads = self.of(((Abs, second), LESS, (Abs, first)));
        let minor = self.of((Choice(first_leads, second, first), Div, length));
        let size = self.of((Sqrt, (1.0, Sub, (minor, Mul, minor))));
        let slopes = [self.of(Choice((inst.args[k], LESS, 0.0), (Neg, size), size)), minor];
        self.times(Choice((length, EQUAL, 0.0), 0.0, Choice(first_leads, slopes[k], slopes[1 - k])))
    }

    /// Near 0 and far from it, this is a power of `x` or its logarithm.
    fn polygamma(&mut self, x: Value, order: Value, y: Value) -> Value {
        use Op::{Abs, Mul, Neg, Or, ToReal};
        let (zero, higher) = (self.b.int(0), self.b.offset(order, 1));
        let (is_near, is_far) = (self.of(((Abs, x), LESS, 1.0 / VAST)), self.of((VAST, LESS, x)));
        let like_power = |exponent| (Neg, ((ToReal, exponent), Mul, y));
        let far = Choice((order, EQUAL, zero), 1.0, like_power(order));
        let between = (x, Op::Indexed(Indexed::Polygamma), higher);
        let factor = Choice(is_near, like_power(higher), Choice(is_far, far, between));
        self.of(Times(factor, Per(self.change, Choice((is_near, Or, is_far), x, 1.0))))
    }

    /// `factor / x`. A subnormal `x` has no reciprocal, so both it and the change are raised first.
    fn logarithm(&mut self, factor: f64, x: Value) -> Value {
        let raise = self.of(Choice((x, LESS, f64::MIN_POSITIVE), 1.0 / f64::EPSILON, 1.0));
        self.of(Per(Times(raise, Times(factor, self.change)), (x, Op::Mul, raise)))
    }

    /// For `y = function(x)`, in a form that is accurate over the whole range, as is its own derivative.
    fn unary(&mut self, function: Unary, x: Value, y: Value) -> Value {
        use Op::{Abs, Add, Mul, Neg, Sqrt, Sub};
        use Unary::*;
        let call = |function| (Op::Unary(function), x);
        // The first form cancels near 1, and the slope of the second near 0.
        let one_minus_square =
            Choice(((Abs, x), LESS, 0.5), (1.0, Sub, (x, Mul, x)), ((1.0, Sub, x), Mul, (1.0, Add, x)));
        let bell = (Op::Unary(Exp), (Neg, (x, Mul, x)));
        match function {
            Cbrt => self.per((3.0, Mul, (y, Mul, y))),
            Exp => self.times(y),
            Expm1 => self.times(call(Exp)),
            Log => self.logarithm(1.0, x),
            Log1p => self.per((1.0, Add, x)),
            Log2 => self.logarithm(LOG2_E, x),
            Log10 => self.logarithm(LOG10_E, x),
            Sin => self.times(call(Cos)),
            Cos => self.times((Neg, call(Sin))),
            Tan => self.times((1.0, Add, (y, Mul, y))),
            Asin => self.per((Sqrt, one_minus_square)),
            Acos => self.of(Per(Times(-1.0, self.change), (Sqrt, one_minus_square))),
            Atan => {
                let is_vast = self.of((VAST, LESS, (Abs, x)));
                let divisor = self.of(Choice(is_vast, x, (1.0, Add, (x, Mul, x))));
                let once = self.per(divisor);
                self.of(Choice(is_vast, Per(once, divisor), once))
            }
            Sinh => self.times(call(Cosh)),
            Cosh => self.times(call(Sinh)),
            Tanh => self.times(call(Sech2)),
            Sech2 => self.times((-2.0, Mul, (y, Mul, call(Tanh)))),
            Asinh => self.per((x, Op::Binary(Binary::Hypot), 1.0)),
            Acosh => self.per(((Sqrt, (x, Sub, 1.0)), Mul, (Sqrt, (x, Add, 1.0)))),
            Atanh => self.per(one_minus_square),
            Erf => self.times((FRAC_2_SQRT_PI, Mul, bell)),
            Erfc => self.times((-FRAC_2_SQRT_PI, Mul, bell)),
            Lgamma => {
                let order = self.b.int(0);
                self.times((x, Op::Indexed(Indexed::Polygamma), order))
            }
            Sigmoid => self.times((0.25, Mul, (Op::Unary(Sech2), (0.5, Mul, x)))),
            Softplus => self.times(call(Sigmoid)),
            Round => self.times(0.0),
        }
    }
}
