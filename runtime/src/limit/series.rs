//! Truncated series in a positive infinitesimal `t`, with any real powers of it and whole powers of `log(1 / t)`.

use super::coefficient::Coefficient;
use smallvec::{SmallVec, smallvec};
use std::cmp::Ordering;

/// The size of `t^p log(1 / t)^k`, as `p * POWER - k`. Orders add in a product, and a higher one is a smaller size.
pub type Order = i64;

/// The step between two powers of `t`, which leaves room for the logarithms.
const GRAIN: Order = 1 << 12;
/// The order of `t`. Small fractions of it are whole grains.
pub const POWER: Order = (720_720 << 6) * GRAIN;
/// The order of `log(1 / t)`.
pub const LOGARITHM: Order = -1;
/// Stands for every order beyond it.
pub const FAR: Order = 100_000 * POWER;
/// The order of the rest of a series that has none.
const EXACT: Order = 4 * FAR;

/// The powers of `t` and of the logarithm.
pub fn exponents(order: Order) -> (f64, i64) {
    let grains = (order + GRAIN / 2).div_euclid(GRAIN);
    ((grains * GRAIN) as f64 / POWER as f64, grains * GRAIN - order)
}

/// The order of a power of `t`. One that is a simple fraction but for rounding becomes that fraction.
pub fn order_of(power: f64) -> Order {
    let simple = (power * 720.0).round() / 720.0;
    let power = if (power - simple).abs() < 1e-6 && simple != 0.0 { simple } else { power };
    let grains = (power * (POWER / GRAIN) as f64).round().clamp((-FAR / GRAIN) as f64, (FAR / GRAIN) as f64);
    GRAIN * if grains == 0.0 && power != 0.0 { power.signum() as Order } else { grains as Order }
}

fn product_order(a: Order, b: Order) -> Order {
    match () {
        _ if a == EXACT || b == EXACT => EXACT,
        _ if a == -FAR || b == -FAR => -FAR,
        _ => (a + b).clamp(-FAR, FAR),
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Term {
    pub order: Order,
    pub coefficient: Coefficient,
}

/// An infinity or NaN is a series of that one constant.
#[derive(Clone, Debug)]
pub struct Series {
    /// By rising order. None is zero.
    pub terms: SmallVec<[Term; 4]>,
    /// The order of all that is left out.
    pub rest: Order,
}

impl Series {
    /// Of which nothing is known.
    pub fn unknown() -> Series {
        Series::within(-FAR)
    }

    /// Of which only a bound is known.
    pub fn within(rest: Order) -> Series {
        Series { terms: SmallVec::new(), rest }
    }

    pub fn constant(value: f64) -> Series {
        Series::term(0, Coefficient::exact(value))
    }

    pub fn term(order: Order, coefficient: Coefficient) -> Series {
        let terms = if coefficient.value == 0.0 { SmallVec::new() } else { smallvec![Term { order, coefficient }] };
        Series { terms, rest: EXACT }
    }

    /// The real that this is, if it does not depend on `t`.
    pub fn as_constant(&self) -> Option<f64> {
        match self.terms[..] {
            _ if self.rest != EXACT => None,
            [] => Some(0.0),
            [Term { order: 0, coefficient }] => Some(coefficient.value),
            _ => None,
        }
    }

    pub fn as_not_finite(&self) -> Option<f64> {
        self.as_constant().filter(|constant| !constant.is_finite())
    }

    pub fn is_zero(&self) -> bool {
        self.terms.is_empty() && self.rest == EXACT
    }

    /// The order of its size.
    pub fn order(&self) -> Order {
        self.terms.first().map_or(self.rest, |term| term.order)
    }

    /// How it compares with zero, if its terms tell.
    pub fn sign(&self) -> Option<Ordering> {
        match self.terms.first() {
            Some(lead) => lead.coefficient.value.partial_cmp(&0.0),
            None => self.is_zero().then_some(Ordering::Equal),
        }
    }

    /// What it tends to, if its terms tell.
    pub fn limit(&self) -> Option<Coefficient> {
        match self.terms.first() {
            Some(lead) if lead.order < 0 => Some(Coefficient::exact(lead.coefficient.value * f64::INFINITY)),
            Some(lead) if lead.order == 0 => Some(lead.coefficient),
            _ => (self.order() > 0).then(Coefficient::default),
        }
    }

    /// The part that tends to zero.
    pub fn small_part(&self) -> Series {
        Series { terms: self.terms.iter().copied().filter(|term| term.order > 0).collect(), rest: self.rest }
    }

    pub fn negated(mut self) -> Series {
        self.terms.iter_mut().for_each(|term| term.coefficient = -term.coefficient);
        self
    }

    pub fn forget_from(&mut self, order: Order) {
        self.rest = self.rest.min(order);
        self.terms.truncate(self.terms.partition_point(|term| term.order < self.rest));
    }

    /// Adds a term in its place.
    pub fn include(&mut self, term: Term) {
        if term.coefficient.value == 0.0 || term.order >= self.rest {
            return;
        }
        let place = self.terms.iter().rposition(|known| known.order < term.order).map_or(0, |before| before + 1);
        match self.terms.get_mut(place).filter(|known| known.order == term.order) {
            None => self.terms.insert(place, term),
            Some(known) => match known.coefficient.plus(term.coefficient, term.order == 0) {
                Some(sum) => known.coefficient = sum,
                None => _ = self.terms.remove(place),
            },
        }
    }
}

/// Arithmetic that keeps this many terms.
#[derive(Clone, Copy)]
pub struct Precision(pub usize);

impl Precision {
    /// A coefficient that has overflowed says nothing, nor do those after it.
    pub fn truncated(self, mut series: Series) -> Series {
        let is_lost = |term: &Term| !term.coefficient.value.is_finite() || term.order.abs() >= FAR;
        let end = series.terms.iter().position(is_lost).unwrap_or(usize::MAX).min(self.0);
        match series.terms.get(end).copied() {
            Some(Term { order: 0, coefficient }) if end == 0 => return Series::constant(coefficient.value),
            Some(first) => series.forget_from(first.order),
            None => {}
        }
        series
    }

    pub fn add(self, a: &Series, b: &Series) -> Series {
        match (a.as_not_finite(), b.as_not_finite()) {
            (None, None) => {}
            (a, b) => return Series::constant(a.unwrap_or(0.0) + b.unwrap_or(0.0)),
        }
        let mut sum = a.clone();
        sum.forget_from(b.rest);
        b.terms.iter().for_each(|&term| sum.include(term));
        self.truncated(sum)
    }

    pub fn sub(self, a: &Series, b: &Series) -> Series {
        self.add(a, &b.clone().negated())
    }

    pub fn shift(self, a: &Series, constant: f64) -> Series {
        self.add(a, &Series::constant(constant))
    }

    pub fn scale(self, factor: f64, a: &Series) -> Series {
        self.mul(a, &Series::constant(factor))
    }

    pub fn mul(self, a: &Series, b: &Series) -> Series {
        if a.as_not_finite().is_some() || b.as_not_finite().is_some() {
            return by_leading_coefficients(a, b, |a, b| a * b);
        }
        let mut product = Series::within(product_order(a.order(), b.rest).min(product_order(b.order(), a.rest)));
        for x in &a.terms {
            for y in &b.terms {
                let order = product_order(x.order, y.order);
                if order >= product.rest {
                    break;
                }
                product.include(Term { order, coefficient: x.coefficient * y.coefficient });
            }
        }
        self.truncated(product)
    }

    /// Long division.
    pub fn div(self, a: &Series, b: &Series) -> Series {
        if a.as_not_finite().is_some() || b.as_not_finite().is_some() || b.is_zero() {
            return by_leading_coefficients(a, b, |a, b| a / b);
        }
        let Some((lead, others)) = b.terms.split_first() else {
            return if a.is_zero() { a.clone() } else { Series::unknown() };
        };
        let mut remainder = a.clone();
        remainder.forget_from(product_order(product_order(a.order(), -lead.order), b.rest));
        let mut quotient = Series::within(product_order(remainder.rest, -lead.order));
        while !remainder.terms.is_empty() && quotient.terms.len() <= self.0 {
            let first = remainder.terms.remove(0);
            let (order, coefficient) = (product_order(first.order, -lead.order), first.coefficient / lead.coefficient);
            quotient.include(Term { order, coefficient });
            for other in others {
                let order = product_order(order, other.order);
                remainder.include(Term { order, coefficient: -(coefficient * other.coefficient) });
            }
        }
        self.truncated(quotient)
    }

    /// The power series with these coefficients, at a series that tends to zero.
    pub fn compose(self, coefficient: impl FnMut(usize) -> Coefficient, small: &Series) -> Series {
        let coefficients: SmallVec<[Coefficient; 8]> = (0..=self.0).map(coefficient).collect();
        let horner = |total: Series, &coefficient: &Coefficient| {
            let mut total = self.mul(&total, small);
            total.include(Term { order: 0, coefficient });
            self.truncated(total)
        };
        coefficients.iter().rev().fold(Series::within(0), horner)
    }

    /// The integral of `slope` by `x`, with no constant term.
    pub fn integrate(self, slope: &Series, x: &Series) -> Series {
        // Both steps are by `log(t)`, which keeps the powers of `t`.
        let mut rate = Series::within(x.rest);
        for &Term { order, coefficient } in &x.terms {
            let (power, logarithms) = exponents(order);
            rate.include(Term { order, coefficient: coefficient * Coefficient::exact(power) });
            let coefficient = coefficient * Coefficient::exact(-logarithms as f64);
            rate.include(Term { order: order - LOGARITHM, coefficient });
        }
        let mut integrand = self.mul(slope, &rate);
        let is_logarithmic = exponents(integrand.rest).0 == 0.0;
        let mut integral = Series::within(integrand.rest + if is_logarithmic { LOGARITHM } else { 0 });
        while !integrand.terms.is_empty() && integral.terms.len() <= self.0 {
            let Term { order, coefficient } = integrand.terms.remove(0);
            match exponents(order) {
                (0.0, -1) => return Series::unknown(),
                (0.0, logarithms) => {
                    let coefficient = coefficient / Coefficient::exact(-1.0 - logarithms as f64);
                    integral.include(Term { order: order + LOGARITHM, coefficient });
                }
                (power, logarithms) => {
                    let coefficient = coefficient / Coefficient::exact(power);
                    integral.include(Term { order, coefficient });
                    let coefficient = coefficient * Coefficient::exact(logarithms as f64);
                    integrand.include(Term { order: order - LOGARITHM, coefficient });
                }
            }
        }
        self.truncated(integral)
    }
}

/// For an operation whose result is zero, infinite or NaN, and so takes only a sign from a series.
fn by_leading_coefficients(a: &Series, b: &Series, operation: impl Fn(f64, f64) -> f64) -> Series {
    let lead = |x: &Series| x.terms.first().map(|term| term.coefficient.value).or(x.as_constant());
    match (lead(a), lead(b)) {
        (Some(a), Some(b)) => Series::constant(operation(a, b)),
        (a, b) => match operation(a.unwrap_or(1.0), b.unwrap_or(1.0)) {
            result if result.is_infinite() => Series::unknown(),
            result => Series::constant(result),
        },
    }
}
