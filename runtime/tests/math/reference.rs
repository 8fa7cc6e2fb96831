//! Each function in 256-bit arithmetic, from its definition or a textbook series.

use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Neg, Sub};
use std::sync::LazyLock;

use astro_float_num::{BigFloat, Consts, RoundingMode};
use gradlift_runtime::math::{Binary, Indexed, Unary};

use crate::function::Function;

const BITS: usize = 256;
const ROUNDING: RoundingMode = RoundingMode::None;

thread_local!(static CONSTANTS: RefCell<Consts> = RefCell::new(Consts::new().unwrap()));

#[derive(Clone, PartialEq, PartialOrd)]
pub struct Big(BigFloat);

impl From<f64> for Big {
    fn from(x: f64) -> Big {
        // The library misreads subnormals.
        if x.is_subnormal() { big(x * 2f64.powi(100)) / 2f64.powi(100) } else { Big(BigFloat::from_f64(x, BITS)) }
    }
}

impl From<&Big> for Big {
    fn from(x: &Big) -> Big {
        x.clone()
    }
}

fn big(x: impl Into<Big>) -> Big {
    x.into()
}

macro_rules! operators {
    ($($operator:ident $method:ident),*) => {$(
        impl<T: Into<Big>> $operator<T> for &Big {
            type Output = Big;
            fn $method(self, other: T) -> Big {
                Big(BigFloat::$method(&self.0, &other.into().0, BITS, ROUNDING))
            }
        }
        impl<T: Into<Big>> $operator<T> for Big {
            type Output = Big;
            fn $method(self, other: T) -> Big {
                (&self).$method(other)
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl Neg for Big {
    type Output = Big;
    fn neg(self) -> Big {
        Big(self.0.neg())
    }
}

macro_rules! functions {
    ($($name:ident),*) => {$(
        fn $name(&self) -> Big {
            Big(CONSTANTS.with_borrow_mut(|constants| self.0.$name(BITS, ROUNDING, constants)))
        }
    )*};
}

impl Big {
    functions!(exp, ln, sin, cos, atan);

    fn sqrt(&self) -> Big {
        Big(self.0.sqrt(BITS, ROUNDING))
    }

    fn abs(&self) -> Big {
        Big(self.0.abs())
    }

    fn power(&self, n: u64) -> Big {
        Big(self.0.powi(n as usize, BITS, ROUNDING))
    }

    /// The least `e` with `|self| < 2^e`.
    fn exponent(&self) -> i32 {
        if self.0.is_zero() { i32::MIN } else { self.0.exponent().expect("the reference is finite") }
    }

    /// How far `value` is from this, in units of the last place of this or of `floor`, whichever is larger.
    pub fn ulps_from(&self, value: f64, floor: f64) -> f64 {
        if value.is_nan() {
            return f64::INFINITY;
        }
        // Infinity counts as the real after the largest.
        let limit = big(f64::MAX) + 2f64.powi(971);
        let clamp = |x: Big| Big(x.0.clamp(&-&limit.0, &limit.0));
        let exact = clamp(self.clone());
        let place = exact.exponent().max(big(floor).exponent()).clamp(-1021, 1024) - 53;
        let error = ((clamp(big(value)) - exact) / libm::scalbn(1.0, place)).abs();
        let leading_word = error.0.mantissa_digits().and_then(|words| words.last()).map_or(0.0, |&word| word as f64);
        libm::scalbn(leading_word, error.exponent().max(-999) - 64)
    }
}

fn pi() -> Big {
    Big(CONSTANTS.with_borrow_mut(|constants| constants.pi(BITS, ROUNDING)))
}

fn factorial(n: u64) -> Big {
    (1..=n).fold(big(1.0), |product, k| product * k as f64)
}

/// Saturates far outside the range of reals.
fn exp(x: Big) -> Big {
    Big(x.0.clamp(&big(-3000.0).0, &big(3000.0).0)).exp()
}

fn expm1(x: Big) -> Big {
    if x.exponent() < -100 { x } else { exp(x) - 1.0 }
}

fn log1p(x: Big) -> Big {
    if x.exponent() < -100 { x } else { (x + 1.0).ln() }
}

fn atan2(y: Big, x: Big) -> Big {
    let angle = if x.0.is_zero() { pi() / 2.0 } else { (&y / &x).abs().atan() };
    let angle = if x < big(0.0) { pi() - angle } else { angle };
    if y < big(0.0) { -angle } else { angle }
}

/// For `|x| ≤ 6`.
fn erf_series(x: Big) -> Big {
    let (mut sum, mut term, twice_square) = (big(0.0), x.clone(), &x * &x * 2.0);
    for k in 1..240 {
        sum = sum + &term;
        term = term * &twice_square / f64::from(2 * k + 1);
    }
    sum * exp(-(&x * &x)) * 2.0 / pi().sqrt()
}

fn erfc(x: f64) -> Big {
    if x.abs() <= 6.0 {
        return big(1.0) - erf_series(big(x));
    }
    let fraction = (1..60).rev().fold(big(x.abs()), |tail, k| big(f64::from(k) / 2.0) / tail + x.abs());
    let tail = exp(-(big(x) * x)) / fraction / pi().sqrt();
    if x < 0.0 { big(2.0) - tail } else { tail }
}

/// `B(k) / k!`, from `t = (e^t - 1) Σ B(k) t^k / k!`.
static BERNOULLI: LazyLock<Vec<Big>> = LazyLock::new(|| {
    let mut weights = vec![big(1.0)];
    for n in 1..=40 {
        let sum = (0..n).fold(big(0.0), |sum, k| sum + &weights[k] / factorial((n - k + 1) as u64));
        weights.push(-sum);
    }
    weights
});

/// `Σ B(k) (k + order - 2)! / (k! x^(k + order - 1))` over even `k ≥ 2`: Stirling's series, differentiated.
fn stirling_tail(x: &Big, order: u64) -> Big {
    let (mut sum, mut term) = (big(0.0), factorial(order) / x.power(order + 1));
    for k in (2..=40).step_by(2) {
        sum = sum + &term * &BERNOULLI[k as usize];
        term = term * ((k + order - 1) * (k + order)) as f64 / (x * x);
    }
    sum
}

fn lgamma(mut x: Big) -> Big {
    if x < big(-100.0) {
        return (pi() / (pi() * &x).sin().abs()).ln() - lgamma(big(1.0) - x);
    }
    let mut product = big(1.0);
    while x < big(40.0) {
        (product, x) = (product * &x, x + 1.0);
    }
    (&x - 0.5) * x.ln() - &x + (pi() * 2.0 / (&product * &product)).ln() / 2.0 + stirling_tail(&x, 0)
}

fn polygamma(mut x: Big, n: u64) -> Big {
    if x < big(-100.0) && n < 2 {
        let (sine, mirrored) = ((pi() * &x).sin(), polygamma(big(1.0) - &x, n));
        return if n == 0 { mirrored - pi() * (pi() * &x).cos() / sine } else { (pi() / sine).power(2) - mirrored };
    }
    let mut sum = big(0.0);
    while x < big(40.0 + n as f64) {
        (sum, x) = (sum + big(1.0) / x.power(n + 1), x + 1.0);
    }
    let integral = if n == 0 { -x.ln() } else { factorial(n - 1) / x.power(n) };
    let magnitude = (sum + big(0.5) / x.power(n + 1)) * factorial(n) + integral + stirling_tail(&x, n + 1);
    if n % 2 == 1 { magnitude } else { -magnitude }
}

/// Taylor's series near zero, and Leibniz's rule further out.
fn sinc(x: f64, n: u64) -> Big {
    let (mut sum, mut term) = (big(0.0), big(1.0));
    if x.abs() < 8.0 {
        for k in 0..80 {
            sum = sum + &term * [1.0, 0.0, -1.0, 0.0][(n + k) as usize % 4] / (n + k + 1) as f64;
            term = term * x / (k + 1) as f64;
        }
        return sum;
    }
    let (sine, cosine) = (big(x).sin(), big(x).cos());
    let derivatives = [sine.clone(), cosine.clone(), -sine, -cosine];
    for k in (0..=n).rev() {
        term = term / x;
        sum = sum + &term * &derivatives[k as usize % 4];
        term = term * -(k as f64);
    }
    sum
}

fn pow(x: f64, y: Big, odd: bool) -> Big {
    exp(big(x.abs()).ln() * y) * if odd { x.signum() } else { 1.0 }
}

fn unary(function: Unary, real: f64) -> Big {
    let (x, one) = (big(real), big(1.0));
    let sign = real.signum();
    match function {
        Unary::Cbrt => pow(real, one / 3.0, true),
        Unary::Exp => exp(x),
        Unary::Expm1 => expm1(x),
        Unary::Log => x.ln(),
        Unary::Log1p => log1p(x),
        Unary::Log2 => x.ln() / big(2.0).ln(),
        Unary::Log10 => x.ln() / big(10.0).ln(),
        Unary::Sin => x.sin(),
        Unary::Cos => x.cos(),
        Unary::Tan => x.sin() / x.cos(),
        Unary::Asin => atan2(x.clone(), (one - &x * &x).sqrt()),
        Unary::Acos => atan2((one - &x * &x).sqrt(), x),
        Unary::Atan => x.atan(),
        Unary::Sinh => (expm1(x.clone()) - expm1(-x)) / 2.0,
        Unary::Cosh => (exp(x.clone()) + exp(-x)) / 2.0,
        Unary::Tanh => expm1(&x * 2.0) / (exp(x * 2.0) + 1.0),
        Unary::Sech2 => big(4.0) / (exp(x.clone()) + exp(-x)).power(2),
        Unary::Asinh => log1p(x.abs() + &x * &x / ((&x * &x + 1.0).sqrt() + 1.0)) * sign,
        Unary::Acosh => ((&x * &x - 1.0).sqrt() + x).ln(),
        Unary::Atanh => (log1p(x.clone()) - log1p(-x)) / 2.0,
        Unary::Erf if real.abs() <= 6.0 => erf_series(x),
        Unary::Erf => one - erfc(real),
        Unary::Erfc => erfc(real),
        Unary::Lgamma if real == 1.0 || real == 2.0 => big(0.0),
        Unary::Lgamma => lgamma(x),
        Unary::Sigmoid => one / (exp(-x) + 1.0),
        Unary::Softplus => log1p(exp(-x.abs())) + real.max(0.0),
        Unary::Round => big(real.round()),
    }
}

pub fn value(function: Function, x: f64, y: f64) -> Big {
    match function {
        Function::Unary(function) => unary(function, x),
        Function::Binary(Binary::Pow) => pow(x, big(y), y % 2.0 != 0.0),
        Function::Binary(Binary::Atan2) => atan2(big(x), big(y)),
        Function::Binary(Binary::Hypot) => (big(x) * x + big(y) * y).sqrt(),
        Function::Indexed(Indexed::PowInt, n) => pow(x, Big(BigFloat::from_i64(n, BITS)), n % 2 != 0),
        // Halfway between poles, the terms on both sides of zero cancel exactly, which 256 bits cannot always follow.
        Function::Indexed(Indexed::Polygamma, n) if n % 2 == 0 && x.fract() == -0.5 => {
            polygamma(big(1.0) - x, n as u64)
        }
        Function::Indexed(Indexed::Polygamma, n) => polygamma(big(x), n as u64),
        Function::Indexed(Indexed::Sinc, n) => sinc(x, n as u64),
    }
}
