//! The exponential, and the logistic and hyperbolic functions built on it.

use std::f64::consts::LOG2_E;

use super::coefficients::elementary::{EXP, EXP_STEP_ERRORS, EXP_STEPS, EXPM1, LN_2_PARTS};
use super::double::Double;
use super::logarithm::log1p_of_fraction;
use super::simd::{FRACTION_BITS, Plain, Real, Simd, TO_SIXTEENTHS, estrin, polynomial};

/// Within this bound, neither e^x nor its products with small corrections leave the normal range.
const MODERATE: f64 = 600.0;

/// `x` as `exponent * ln 2 + exact + rest`, where the exponent is a multiple of 1/16.
#[derive(Clone, Copy)]
struct Reduced<S> {
    /// Has the exponent's sixteenths in its low bits.
    index: Real<S>,
    exponent: Real<S>,
    exact: Real<S>,
    /// `exact + rest`, at most ln 2 / 32.
    remainder: Real<S>,
}

impl<S: Simd> Reduced<S> {
    #[inline(always)]
    fn new(x: Real<S>) -> Self {
        let index = x.mul_add(LOG2_E, TO_SIXTEENTHS);
        let exponent = index - TO_SIXTEENTHS;
        let exact = exponent.mul_add(-LN_2_PARTS[0], x);
        Reduced { index, exponent, exact, remainder: exponent.mul_add(-LN_2_PARTS[1], exact) }
    }

    #[inline(always)]
    fn of_double(x: Double<S>) -> Self {
        let reduced = Self::new(x.high);
        Reduced { remainder: reduced.remainder + x.low, ..reduced }
    }

    /// 2^exponent, which must be normal.
    #[inline(always)]
    fn step(self) -> Real<S> {
        self.index.lookup(&EXP_STEPS).add_bits((self.index << 48).and(!FRACTION_BITS))
    }

    /// `e^x / step - 1`, to an absolute error.
    #[inline(always)]
    fn excess(self) -> Real<S> {
        let [a, b, c, d, e] = EXP;
        let error = self.index.lookup(&EXP_STEP_ERRORS);
        estrin(self.remainder, [error, 1.0.into(), a.into(), b.into(), c.into(), d.into(), e.into()])
    }

    /// `e^x / step - 1 - exact`, precisely enough to survive the cancellation of the step.
    #[inline(always)]
    fn fine_excess(self) -> Real<S> {
        let (remainder, error) = (self.remainder, self.index.lookup(&EXP_STEP_ERRORS));
        let small = self.exponent.mul_add(-LN_2_PARTS[1], error.mul_add(remainder, error));
        (remainder * remainder).mul_add(polynomial(remainder, &EXPM1), small)
    }

    /// e^x for a moderate `x`, with the bits of `scaled` but sooner.
    #[inline(always)]
    fn moderate(self) -> Real<S> {
        let step = self.step();
        step.mul_add(self.excess(), step)
    }

    /// `e^x * 2^doublings`, which may overflow or underflow.
    #[inline(always)]
    fn scaled(self, doublings: f64) -> Real<S> {
        let step = self.index.lookup(&EXP_STEPS);
        step.mul_add(self.excess(), step).scale(self.exponent - -doublings)
    }
}

#[inline(always)]
fn exp_unchecked<S: Simd>(x: Real<S>) -> Real<S> {
    // Vectors never branch here: sums of Gaussians underflow in some lanes and not in others.
    if S::LANES == 1 && x.abs().less(MODERATE).all() {
        return Reduced::new(x).moderate();
    }
    Reduced::new(x.max(-800.0).min(800.0)).scaled(-0.0)
}

#[inline(always)]
pub fn exp<S: Simd>(x: Real<S>) -> Option<Real<S>> {
    x.require_numbers()?;
    Some(exp_unchecked(x))
}

/// e^x, if `x` is within ±1000.
#[inline(always)]
pub fn exp_of_double<S: Simd>(x: Double<S>) -> Option<Real<S>> {
    let reduced = Reduced::of_double(x);
    if S::LANES == 1 && x.rounded().abs().less(MODERATE).all() {
        return Some(reduced.moderate());
    }
    x.rounded().abs().less(1000.0).require()?;
    Some(reduced.scaled(-0.0))
}

/// `factor * e^x` for `x` within ±1000 and a factor near one, rounded once unless it is subnormal.
#[inline(always)]
pub fn times_exp<S: Simd>(factor: Double<S>, x: Double<S>) -> Real<S> {
    let reduced = Reduced::of_double(x);
    let product = factor.times(reduced.index.lookup(&EXP_STEPS));
    (product.high + product.high.mul_add(reduced.excess(), product.low)).scale(reduced.exponent)
}

#[inline(always)]
pub fn expm1<S: Simd>(x: Real<S>) -> Option<Real<S>> {
    x.less(MODERATE).require()?;
    let reduced = Reduced::new(x.max(-50.0));
    let step = reduced.step();
    let base = Double::sum(step, (-1.0).into());
    let value = base.high + step.mul_add(reduced.exact, step.mul_add(reduced.fine_excess(), base.low));
    Some(value.abs().times_sign_of(x))
}

/// `1 / (1 + e^-x)`, with a denominator that is rounded only once.
#[inline(always)]
pub fn sigmoid<S: Simd>(x: Real<S>) -> Option<Real<S>> {
    Real::from(-700.0).less(x).require()?;
    let reduced = Reduced::new(-x.min(50.0));
    let step = reduced.step();
    let base = Double::ordered_sum(step.max(1.0), step.min(1.0));
    Some((base.high + step.mul_add(reduced.excess(), base.low)).reciprocal())
}

#[inline(always)]
pub fn softplus<S: Simd>(x: Real<S>) -> Option<Real<S>> {
    x.require_numbers()?;
    Some(x.max(0.0) + log1p_of_fraction(exp_unchecked(-x.abs())))
}

/// `g / (g + 2)` with `g = e^2|x| - 1`, corrected for the rounding of both.
#[inline(always)]
pub fn tanh<S: Simd>(x: Real<S>) -> Option<Real<S>> {
    x.require_numbers()?;
    let magnitude = x.abs().min(20.0);
    let reduced = Reduced::new(magnitude + magnitude);
    let (step, fine) = (reduced.step(), reduced.fine_excess());
    let base = step - 1.0;
    let growth = step.mul_add(fine, step.mul_add(reduced.exact, base));
    let growth_error = step.mul_add(fine, step.mul_add(reduced.exact, base - growth));
    let denominator = Double::ordered_sum(growth.max(2.0), growth.min(2.0));
    let denominator_error = denominator.low + growth_error;
    let quotient = growth / (growth + 2.0);
    let reciprocal = quotient.mul_add(-0.5, 0.5);
    let residual = quotient.mul_add(-denominator_error, growth_error);
    Some(residual.mul_add(reciprocal, quotient).times_sign_of(x))
}

/// `e^x + e^-x + addend`, rounded only once, for `x ≥ 0` and an addend of 0 or 2.
#[inline(always)]
fn twice_cosh_plus<S: Simd>(x: Real<S>, addend: f64) -> Real<S> {
    let (up, down) = (Reduced::new(x), Reduced::new(-x));
    let (large, small) = (up.step(), down.step());
    let steps = Double::ordered_sum(large, small);
    let base = Double::ordered_sum(steps.high, addend.into());
    base.high + large.mul_add(up.excess(), small.mul_add(down.excess(), steps.low + base.low))
}

#[inline(always)]
pub fn cosh<S: Simd>(x: Real<S>) -> Option<Real<S>> {
    x.abs().less(MODERATE).require()?;
    Some(twice_cosh_plus(x.abs(), 0.0) * 0.5)
}

#[inline(always)]
pub fn sech2<S: Simd>(x: Real<S>) -> Option<Real<S>> {
    x.abs().less(MODERATE / 2.0).require()?;
    Some(Real::from(4.0) / twice_cosh_plus(x.abs() * 2.0, 2.0))
}

#[inline(always)]
pub fn sinh<S: Simd>(x: Real<S>) -> Option<Real<S>> {
    x.abs().less(MODERATE).require()?;
    let (up, down) = (Reduced::new(x.abs()), Reduced::new(-x.abs()));
    let (large, small) = (up.step(), down.step());
    let base = Double::ordered_sum(large, -small);
    let fine = large.mul_add(up.fine_excess(), base.low - small * down.fine_excess());
    Some(((base.high + (large + small).mul_add(up.exact, fine)) * 0.5).times_sign_of(x))
}

/// `e^x * 2^doublings` for any `x`: what each function above comes to beyond its own range.
pub fn tail(x: f64, doublings: f64) -> f64 {
    if x.is_nan() { x } else { Reduced::<Plain>::new(x.clamp(-800.0, 800.0).into()).scaled(doublings).into() }
}
