//! The elementary and special functions of a series, also at their poles and branch points.

use super::coefficient::Coefficient;
use super::series::{FAR, LOGARITHM, Precision, Series, Term, exponents, order_of};
use crate::math::{Binary, Indexed, Unary};
use std::cmp::Ordering;
use std::f64::consts::{FRAC_2_SQRT_PI, LOG2_E, LOG10_E};

fn is_negative(x: &Series) -> bool {
    x.sign() == Some(Ordering::Less)
}

pub fn abs(x: &Series) -> Series {
    if is_negative(x) { x.clone().negated() } else { x.clone() }
}

impl Precision {
    /// The Taylor series at the limit of `x`, given the derivatives of each order there.
    fn taylor(self, x: &Series, derivative: impl Fn(f64, usize) -> f64) -> Series {
        let Some(at) = x.limit().filter(|at| at.value.is_finite()) else { return Series::unknown() };
        let (mut factorial, mut next) = (1.0, derivative(at.value, 0));
        let coefficient = |k: usize| {
            factorial *= k.max(1) as f64;
            let this = std::mem::replace(&mut next, derivative(at.value, k + 1));
            at.through(this / factorial, next / factorial)
        };
        self.compose(coefficient, &x.small_part())
    }

    /// `x` as its leading term times one plus something small.
    fn factor(self, x: &Series) -> Option<(Term, Series)> {
        let lead = *x.terms.first()?;
        Some((lead, self.div(x, &Series::term(lead.order, lead.coefficient)).small_part()))
    }

    fn exp(self, x: &Series) -> Series {
        if let Some(constant) = x.as_not_finite() {
            return Series::constant(Unary::Exp.eval(constant));
        }
        let (mut finite, mut power) = (x.clone(), Series::constant(1.0));
        if let Some(&Term { order: order @ ..0, coefficient }) = x.terms.first() {
            if order < LOGARITHM {
                return if coefficient.value < 0.0 { Series::within(FAR) } else { Series::constant(f64::INFINITY) };
            }
            power = Series::term(order_of(-coefficient.value), Coefficient::exact(1.0));
            finite.terms.remove(0);
        }
        let value = finite.limit().map_or(0.0, |at| Unary::Exp.eval(at.value));
        self.mul(&power, &self.taylor(&finite, |_, _| value))
    }

    fn log(self, x: &Series) -> Series {
        if let Some(constant) = x.as_constant() {
            return Series::constant(Unary::Log.eval(constant));
        }
        let Some((Term { order, coefficient: size }, small)) = self.factor(x) else { return Series::unknown() };
        let (power, logarithms) = exponents(order);
        match () {
            _ if size.value < 0.0 => return Series::constant(f64::NAN),
            _ if logarithms != 0 => return Series::unknown(),
            _ => {}
        }
        let coefficient = |k: usize| match k {
            0 => size.through(Unary::Log.eval(size.value), 1.0 / size.value),
            _ => Coefficient::exact(if k % 2 == 1 { 1.0 } else { -1.0 } / k as f64),
        };
        self.add(&Series::term(LOGARITHM, Coefficient::exact(-power)), &self.compose(coefficient, &small))
    }

    /// `value` gives the same power of a real.
    pub fn power(self, x: &Series, exponent: f64, value: impl Fn(f64) -> f64) -> Series {
        if let Some(constant) = x.as_constant().or((exponent == 0.0).then_some(1.0)) {
            return Series::constant(value(constant));
        }
        let Some((Term { order, coefficient: size }, small)) = self.factor(x) else {
            let bound = exponents(x.rest).0 * exponent;
            return if exponent > 0.0 && bound > 0.0 { Series::within(order_of(bound)) } else { Series::unknown() };
        };
        let (lead, (power, logarithms)) = (value(size.value), exponents(order));
        let logarithms = logarithms as f64 * exponent;
        match () {
            _ if lead.is_nan() => return Series::constant(lead),
            _ if !exponent.is_finite() => return Series::constant(value(x.limit().unwrap_or_default().value)),
            _ if logarithms.fract() != 0.0 || logarithms.abs() > 1000.0 => return Series::unknown(),
            _ => {}
        }
        let mut binomial = 1.0;
        let coefficient = |k: usize| {
            binomial *= if k == 0 { 1.0 } else { (exponent - (k - 1) as f64) / k as f64 };
            Coefficient::exact(binomial)
        };
        let order = order_of(power * exponent) + LOGARITHM * logarithms as i64;
        let lead = Series::term(order, size.through(lead, exponent * lead / size.value));
        self.mul(&lead, &self.compose(coefficient, &small))
    }

    pub fn sqrt(self, x: &Series) -> Series {
        self.power(x, 0.5, f64::sqrt)
    }

    fn inverse(self, x: &Series) -> Series {
        self.div(&Series::constant(1.0), x)
    }

    /// The slope of the logistic function.
    fn bell(self, x: &Series) -> Series {
        let small = self.exp(&abs(x).negated());
        let total = self.shift(&small, 1.0);
        self.div(&small, &self.mul(&total, &total))
    }

    pub fn unary(self, function: Unary, x: &Series) -> Series {
        use Unary::*;
        if let Some(constant) = x.as_constant() {
            return Series::constant(function.eval(constant));
        }
        let Some(at) = x.limit() else { return Series::unknown() };
        let value = function.eval(at.value);
        let cycle = |derivatives: [f64; 4]| self.taylor(x, |_, k| derivatives[k % 4]);
        let (square, minus) = (|| self.mul(x, x), || x.clone().negated());
        let one_minus_square = || self.mul(&self.shift(&minus(), 1.0), &self.shift(x, 1.0));
        let beside_one = || self.sqrt(&self.mul(&self.shift(x, -1.0), &self.shift(x, 1.0)));
        let slope = match function {
            Exp => return self.exp(x),
            Log => return self.log(x),
            Log2 => return self.scale(LOG2_E, &self.log(x)),
            Log10 => return self.scale(LOG10_E, &self.log(x)),
            Cbrt => return self.power(x, 1.0 / 3.0, |x| Cbrt.eval(x)),
            Sin | Cos if at.value.is_infinite() => return Series::within(0),
            Sin => return cycle([value, Cos.eval(at.value), -value, -Cos.eval(at.value)]),
            Cos => return cycle([value, -Sin.eval(at.value), -value, Sin.eval(at.value)]),
            Tan => return self.div(&self.unary(Sin, x), &self.unary(Cos, x)),
            Sinh | Cosh if at.value.is_infinite() => {
                let falling = self.scale(if function == Sinh { -1.0 } else { 1.0 }, &self.exp(&minus()));
                return self.scale(0.5, &self.add(&self.exp(x), &falling));
            }
            Sinh => return cycle([value, Cosh.eval(at.value), value, Cosh.eval(at.value)]),
            Cosh => return cycle([value, Sinh.eval(at.value), value, Sinh.eval(at.value)]),
            Sech2 => return self.scale(4.0, &self.bell(&self.scale(2.0, x))),
            Lgamma if at.value == 0.0 => return self.sub(&self.unary(Lgamma, &self.shift(x, 1.0)), &self.log(&abs(x))),
            Lgamma => {
                let derivative = |x, k| if k == 0 { value } else { Indexed::Polygamma.eval(x, k as i64 - 1) };
                return if value.is_finite() { self.taylor(x, derivative) } else { Series::unknown() };
            }
            Round => unreachable!("a step is settled by comparisons"),

            _ if value.is_nan() => return Series::constant(value),
            Expm1 if value.is_infinite() => return self.shift(&self.exp(x), -1.0),
            Log1p if value.is_infinite() => return self.log(&self.shift(x, 1.0)),
            Softplus if value.is_infinite() => return self.add(x, &self.unary(Softplus, &minus())),
            Atanh if value.is_infinite() => {
                return self.scale(0.5, &self.sub(&self.unary(Log1p, x), &self.unary(Log1p, &minus())));
            }
            Acosh if value.is_infinite() => return self.log(&self.add(x, &beside_one())),
            Asinh if value.is_infinite() => {
                let size = self.log(&self.add(&abs(x), &self.sqrt(&self.shift(&square(), 1.0))));
                return self.scale(value.signum(), &size);
            }

            Expm1 => self.exp(x),
            Log1p => self.inverse(&self.shift(x, 1.0)),
            Asin => self.inverse(&self.sqrt(&one_minus_square())),
            Acos => self.inverse(&self.sqrt(&one_minus_square())).negated(),
            Atan => self.inverse(&self.shift(&square(), 1.0)),
            Tanh => self.unary(Sech2, x),
            Asinh => self.inverse(&self.sqrt(&self.shift(&square(), 1.0))),
            Acosh => self.inverse(&beside_one()),
            Atanh => self.inverse(&one_minus_square()),
            Erf => self.scale(FRAC_2_SQRT_PI, &self.exp(&square().negated())),
            Erfc => self.scale(-FRAC_2_SQRT_PI, &self.exp(&square().negated())),
            Sigmoid => self.bell(x),
            Softplus => self.unary(Sigmoid, x),
        };
        if let Some(outside) = slope.as_not_finite() {
            return Series::constant(outside);
        }
        let constant = at.through(value, slope.limit().unwrap_or_default().value);
        self.add(&Series::term(0, constant), &self.integrate(&slope, x))
    }

    pub fn binary(self, function: Binary, x: &Series, y: &Series) -> Series {
        let (Some(x_at), Some(y_at)) = (x.limit(), y.limit()) else { return Series::unknown() };
        match (function, y.as_constant()) {
            (Binary::Pow, Some(exponent)) => self.power(x, exponent, |x| function.eval(x, exponent)),
            _ if x.as_not_finite().or(y.as_not_finite()).is_some() => {
                Series::constant(function.eval(x_at.value, y_at.value))
            }
            (Binary::Pow, _) if x.is_zero() => y
                .terms
                .first()
                .map_or_else(Series::unknown, |y| Series::constant(function.eval(0.0, y.coefficient.value))),
            (Binary::Pow, _) => self.exp(&self.mul(y, &self.log(x))),
            (Binary::Hypot, _) => {
                let leads = [x, y].map(|side| side.terms.first().map_or(0.0, |lead| lead.coefficient.value.abs()));
                let unit = Series::constant(leads[0].max(leads[1]).max(f64::MIN_POSITIVE));
                let [x, y] = [x, y].map(|side| self.div(side, &unit));
                self.mul(&unit, &self.sqrt(&self.add(&self.mul(&x, &x), &self.mul(&y, &y))))
            }
            (Binary::Atan2, _) => self.angle(x, y),
        }
    }

    /// The angle of the leading terms, and the small turn from there.
    fn angle(self, rise: &Series, run: &Series) -> Series {
        let order = rise.order().min(run.order());
        let lead = |side: &Series| match side.terms.first() {
            Some(lead) if lead.order == order => Some(lead.coefficient.value),
            _ => (side.order() > order).then_some(if is_negative(side) { -0.0 } else { 0.0 }),
        };
        let (Some(up), Some(along)) = (lead(rise), lead(run)) else { return Series::unknown() };
        let (up, along, angle) = (up / up.hypot(along), along / up.hypot(along), Binary::Atan2.eval(up, along));
        let across = self.sub(&self.scale(along, rise), &self.scale(up, run));
        let turn = self.div(&across, &self.add(&self.scale(along, run), &self.scale(up, rise))).small_part();
        self.add(&Series::term(0, Coefficient::rounded(angle, 0.0)), &self.unary(Unary::Atan, &turn))
    }

    pub fn indexed(self, function: Indexed, x: &Series, n: i64) -> Series {
        let at = x.limit().map_or(f64::NAN, |at| at.value);
        match function {
            Indexed::PowInt => self.power(x, n as f64, |x| function.eval(x, n)),
            Indexed::Polygamma if at == 0.0 => {
                let factor = (1..=n).fold(1.0, |factor, k| -factor * k as f64);
                let pole = self.scale(factor, &self.indexed(Indexed::PowInt, x, -n - 1));
                self.sub(&self.indexed(function, &self.shift(x, 1.0), n), &pole)
            }
            _ if !function.eval(at, n).is_finite() => Series::unknown(),
            _ => self.taylor(x, |at, k| function.eval(at, n + k as i64)),
        }
    }
}
