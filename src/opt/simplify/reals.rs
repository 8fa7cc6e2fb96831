//! Rules for reals, which also hold lane by lane. They keep every bit unless the rounding is relaxed.

use super::Simplifier;
use crate::ir::{Base, Inst, Op, Rounding, Ty, Value};
use gradlift_runtime::math::{Binary, Indexed, MAX_SMALL_POWER, random, small_power};

impl Simplifier<'_> {
    pub(super) fn real(&self, value: Value) -> Option<f64> {
        let bits = self.b.values.bits(value)?;
        matches!(self.b.ty(value), Ty { base: Base::Real | Base::RealLanes, depth: 0 }).then(|| f64::from_bits(bits))
    }

    fn real_constant(&mut self, ty: Ty, value: f64) -> Value {
        self.b.values.constant(ty, value.to_bits())
    }

    fn negated(&self, value: Value) -> Option<Value> {
        self.def(value).filter(|inst| inst.op == Op::Neg).map(Inst::subject)
    }

    pub(super) fn fold_real(&mut self, op: &Op, args: &[Value], ty: Ty) -> Option<Value> {
        if let Some(value) = self.evaluate(op, args) {
            return Some(self.real_constant(ty, value));
        }
        let relaxed = self.b.rounding == Rounding::Relaxed;
        let is = |value: Value, wanted: f64| {
            self.real(value).is_some_and(|x| x.to_bits() == wanted.to_bits() || (relaxed && x == wanted))
        };
        let is_zero = |value: Value| self.real(value) == Some(0.0);
        let is_factor = |value: Value| self.real(value).is_some_and(|x| x.is_finite() && x != 0.0);
        Some(match (op, args) {
            (Op::Add, &[x, zero]) if is(zero, -0.0) => x,
            (Op::Sub, &[x, zero]) if is(zero, 0.0) => x,
            (Op::Sub, &[zero, x]) if is(zero, -0.0) => self.op(Op::Neg, &[x]),
            (Op::Add, &[x, y]) if let Some(y) = self.negated(y) => self.op(Op::Sub, &[x, y]),
            (Op::Add, &[x, y]) if let Some(x) = self.negated(x) => self.op(Op::Sub, &[y, x]),
            (Op::Sub, &[x, y]) if let Some(y) = self.negated(y) => self.op(Op::Add, &[x, y]),
            (Op::Flush, &[x]) if self.real(x).is_some() => x,
            (Op::Neg, &[x]) => self.negated(x)?,
            (Op::Abs, &[x]) if let Some(x) = self.negated(x) => self.op(Op::Abs, &[x]),
            (Op::Mul | Op::Div, &[x, one]) if is(one, 1.0) => x,
            (Op::Mul | Op::Div, &[x, minus_one]) if is(minus_one, -1.0) => self.op(Op::Neg, &[x]),
            (Op::Mul, &[x, y]) if let Some(factor) = self.real(y) => self.fold_factor(x, factor, ty)?,
            (Op::Div, &[x, y]) if let Some(divisor) = self.real(y) => {
                let is_power_of_two = divisor.to_bits() << 12 == 0;
                let usable = divisor.is_normal() && divisor.recip().is_normal() && (is_power_of_two || relaxed);
                let factor = usable.then(|| self.real_constant(ty, divisor.recip()))?;
                self.op(Op::Mul, &[x, factor])
            }
            (Op::Over, &[x, _]) if is_zero(x) => self.real_constant(ty, 0.0),
            (Op::Over, &[x, y]) if let Some(divisor) = self.real(y) => {
                let factor = self.real_constant(ty, divisor.recip());
                self.op(Op::Scale, &[x, factor])
            }
            (Op::Scale, &[x, y]) if is_zero(x) || is_zero(y) => self.real_constant(ty, 0.0),
            (Op::Scale, &[x, y]) if is_factor(x) || is_factor(y) || x == y => self.op(Op::Mul, args),
            (Op::Mul | Op::Div | Op::Scale, &[x, y]) => self.op(op.clone(), &[self.negated(x)?, self.negated(y)?]),
            (Op::ScaleAdd, &[x, y, z]) if is_zero(x) || is_zero(y) => z,
            (Op::ScaleAdd, &[x, y, _]) if is_factor(x) || is_factor(y) => self.op(Op::MulAdd, args),
            (Op::MulAdd, &[x, one, z] | &[one, x, z]) if is(one, 1.0) => self.op(Op::Add, &[x, z]),
            (Op::Indexed(Indexed::PowInt), &[x, n]) => self.power(x, self.int(n)?, ty)?,
            (Op::Binary(Binary::Pow), &[x, y]) if self.b.rounding != Rounding::Fixed => {
                self.power(x, self.real(y).filter(|y| y.fract() == 0.0)? as i64, ty)?
            }
            _ => return None,
        })
    }

    /// Moves a negation, or under relaxed rounding another constant factor, into the factor.
    fn fold_factor(&mut self, x: Value, factor: f64, ty: Ty) -> Option<Value> {
        let inner = self.def(x)?;
        let relaxed = inner.rounding == Rounding::Relaxed && self.b.rounding == Rounding::Relaxed;
        let (x, factor) = match (&inner.op, &inner.args[..]) {
            (Op::Neg, &[x]) => (x, -factor),
            (Op::Mul, &[x, y]) if relaxed => (x, Some(self.real(y)? * factor).filter(|product| product.is_normal())?),
            _ => return None,
        };
        let factor = self.real_constant(ty, factor);
        Some(self.op(Op::Mul, &[x, factor]))
    }

    fn power(&mut self, x: Value, exponent: i64, ty: Ty) -> Option<Value> {
        match u32::try_from(exponent).ok()? {
            0 => Some(self.real_constant(ty, 1.0)),
            n @ ..=MAX_SMALL_POWER => Some(small_power(x, n, |a, b| self.op(Op::Mul, &[a, b]))),
            _ => None,
        }
    }

    fn evaluate(&self, op: &Op, args: &[Value]) -> Option<f64> {
        self.b.values.bits(*args.first()?)?;
        let (real, int) = (|k: usize| self.real(args[k]), |k: usize| self.int(args[k]));
        Some(match op {
            Op::Add => real(0)? + real(1)?,
            Op::Sub => real(0)? - real(1)?,
            Op::Mul => real(0)? * real(1)?,
            Op::Div => real(0)? / real(1)?,
            Op::Neg => -real(0)?,
            Op::MulAdd => real(0)?.mul_add(real(1)?, real(2)?),
            Op::Sqrt => real(0)?.sqrt(),
            Op::Abs => real(0)?.abs(),
            Op::Floor => real(0)?.floor(),
            Op::Ceil => real(0)?.ceil(),
            Op::Min | Op::Max => match (real(0)?, real(1)?) {
                (x, y) if x.is_nan() || y.is_nan() => f64::NAN,
                (x, y) if x.total_cmp(&y).is_lt() == (*op == Op::Min) => x,
                (_, y) => y,
            },
            Op::Unary(function) => function.eval(real(0)?),
            Op::Binary(function) => function.eval(real(0)?, real(1)?),
            Op::Indexed(function) => function.eval(real(0)?, int(1)?),
            Op::ToReal => int(0)? as f64,
            Op::Uniform => random::uniform(int(0)?, int(1)?),
            Op::Normal => random::normal(int(0)?, int(1)?),
            _ => return None,
        })
    }
}
