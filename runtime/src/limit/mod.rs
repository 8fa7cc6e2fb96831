//! Arithmetic beside a point, for the limit of a derivative that cannot be taken at the point itself.
//!
//! Code that is built for it asks a [`Machine`] after each operation on reals. A real that depends on the infinitesimal
//! `t` is a *handle*: a NaN whose payload says where its series is kept. So arrays, boxes and tapes need not know.

mod coefficient;
mod functions;
mod series;

use crate::math::{Binary, Indexed, Unary};
use coefficient::{Coefficient, EXAGGERATION};
use series::{Order, POWER, Precision, Series, Term};
use std::cmp::Ordering;

/// A quiet NaN that no arithmetic makes, with room for a position.
const MARK: u64 = 0x7ffe << 48;

/// The handle of an infinitesimal that is far smaller than `t`. It moves the arguments of inner derivatives.
pub const NUDGE: f64 = f64::from_bits(MARK);
const NUDGE_POWER: i64 = 6;

/// The probe that the runtime itself makes for a [`Step::Add`] of two cells.
pub const ADD_CELLS: i64 = -1;

pub(crate) fn add_into(target: &mut [f64], source: &[f64]) {
    for (cell, &term) in target.iter_mut().zip(source) {
        *cell = crate::probe::probe(ADD_CELLS, 0, *cell, term, *cell + term, 0.0, 0.0, 0.0, 0.0);
    }
}

/// An operation on up to two reals and an int.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Add,
    Sub,
    Mul,
    Div,
    Neg,
    /// Zero times anything is zero.
    Scale,
    Sqrt,
    Abs,
    Floor,
    Ceil,
    Truncate,
    Min,
    Max,
    Unary(Unary),
    Binary(Binary),
    Indexed(Indexed),
    /// Something that compares with zero as the first operand does with the second.
    Difference,
    /// The limit, as an ordinary real.
    Standard,
    /// The same, for an argument of the host's function.
    Hide,
    /// A result of the host's function, which is known only as far as its arguments were not hidden.
    Blur,
}

/// What a real tends to.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub value: f64,
    /// Rounding has very likely changed it by much less than this.
    pub noise: f64,
}

impl Limit {
    /// The likely size of the rounding error.
    pub fn rounding(self) -> f64 {
        self.noise / EXAGGERATION
    }
}

/// How far a run's comparisons can be trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    #[default]
    None,
    /// Two sides agreed in all their terms, and were taken to be equal.
    Equality,
    /// Too few terms were left to compare them at all, or a pole was made a constant.
    Total,
}

/// Keeps the series of one run.
pub struct Machine {
    precision: Precision,
    /// Each series as a header, which holds its rest and its length, and then its terms.
    store: Vec<Term>,
    pub doubt: Doubt,
    /// Whether a comparison or a division has turned on an infinitesimal.
    pub has_met_a_corner: bool,
    /// The order of what was hidden from the host's last call, and whether that has returned.
    hidden: (Option<Order>, bool),
}

impl Machine {
    /// With series of this many terms. The nudge has the sign of `side`.
    pub fn new(terms: usize, side: f64) -> Machine {
        let mut machine = Machine {
            precision: Precision(terms),
            store: Vec::new(),
            doubt: Doubt::None,
            has_met_a_corner: false,
            hidden: (None, false),
        };
        machine.keep(&Series::term(NUDGE_POWER * POWER, Coefficient::exact(side)));
        machine
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.store[..])
    }

    /// `value + speed * t`. Even at no speed, its rounding is followed.
    pub fn moving(&mut self, value: f64, speed: f64) -> f64 {
        if !value.is_finite() {
            return plain(value);
        }
        let mut series = Series::constant(value);
        series.include(Term { order: POWER, coefficient: Coefficient::exact(speed) });
        self.keep(&series)
    }

    /// What a real tends to, if enough terms are left to tell.
    pub fn limit(&self, real: f64) -> Option<Limit> {
        /// A pole that is this close to its noise is what is left of one that has cancelled.
        const REMNANT: f64 = 16.0;
        let mut series = self.series(real);
        series
            .terms
            .retain(|term| term.order >= 0 || term.coefficient.value.abs() > REMNANT * term.coefficient.noise.abs());
        series.limit().map(|limit| Limit { value: limit.value, noise: limit.noise.abs() })
    }

    /// Gives the result of an operation, which is `native` unless an operand is a handle.
    #[inline]
    pub fn step(&mut self, step: Step, [x, y]: [f64; 2], int: i64, native: f64) -> f64 {
        if is_handle(x) || is_handle(y) || matches!(step, Step::Hide | Step::Blur) {
            self.on_series(step, [x, y], int)
        } else {
            native
        }
    }

    fn on_series(&mut self, step: Step, reals: [f64; 2], int: i64) -> f64 {
        let (p, [x, y]) = (self.precision, &reals.map(|real| self.series(real)));
        let result = match step {
            Step::Add => p.add(x, y),
            Step::Sub => p.sub(x, y),
            Step::Scale if x.is_zero() || y.is_zero() => return 0.0,
            Step::Mul | Step::Scale => p.mul(x, y),
            Step::Div => {
                self.has_met_a_corner |= y.order() > 0;
                p.div(x, y)
            }
            Step::Neg => x.clone().negated(),
            Step::Sqrt => p.sqrt(x),
            Step::Abs => functions::abs(x),
            Step::Floor => return self.whole(x, f64::floor),
            Step::Ceil => return self.whole(x, f64::ceil),
            Step::Truncate => return self.whole(x, f64::trunc),
            Step::Unary(Unary::Round) => return self.whole(x, f64::round),
            Step::Min | Step::Max => match self.difference(x, y) {
                difference if difference.is_nan() => return f64::NAN,
                difference => (if (difference < 0.0) == (step == Step::Min) { x } else { y }).clone(),
            },
            Step::Unary(function) => p.unary(function, x),
            Step::Binary(function) => p.binary(function, x, y),
            Step::Indexed(function) => p.indexed(function, x, int),
            Step::Difference if reals[0].to_bits() == reals[1].to_bits() => return 0.0,
            Step::Difference => return self.difference(x, y),
            Step::Standard => {
                // Code that scales by such a constant, as a solver does for its cotangents, would fail or stop short.
                if series::exponents(x.order()).0 < 0.0 {
                    self.doubt = Doubt::Total;
                }
                return self.standard(x);
            }
            Step::Hide => {
                let (earlier, small) = (self.hidden.0.filter(|_| !self.hidden.1), x.small_part());
                self.hidden = (earlier.into_iter().chain((!small.is_zero()).then(|| small.order())).min(), false);
                return self.standard(x);
            }
            Step::Blur => {
                self.hidden.1 = true;
                self.hidden.0.map_or_else(|| x.clone(), |order| p.add(x, &Series::within(order)))
            }
        };
        result.as_not_finite().map_or_else(|| self.keep(&result), plain)
    }

    fn difference(&mut self, x: &Series, y: &Series) -> f64 {
        let difference = self.precision.sub(x, y);
        if let Some(infinite) = difference.as_not_finite() {
            return plain(infinite);
        }
        self.has_met_a_corner |= difference.order() > 0 && !difference.terms.is_empty();
        difference.sign().map(|sign| f64::from(sign as i8)).unwrap_or_else(|| {
            self.doubt = self.doubt.max(if difference.rest > 0 { Doubt::Equality } else { Doubt::Total });
            0.0
        })
    }

    fn standard(&mut self, x: &Series) -> f64 {
        x.limit().map(|limit| limit.value).unwrap_or_else(|| {
            self.doubt = Doubt::Total;
            f64::NAN
        })
    }

    /// A function with steps at whole numbers or at halves.
    fn whole(&mut self, x: &Series, function: fn(f64) -> f64) -> f64 {
        let nearest = (2.0 * self.standard(x)).round() / 2.0;
        if !nearest.is_finite() {
            self.doubt = Doubt::Total;
        }
        match self.difference(x, &Series::constant(nearest)).partial_cmp(&0.0) {
            Some(Ordering::Less) => function(nearest - 0.25),
            Some(Ordering::Greater) => function(nearest + 0.25),
            _ => function(nearest),
        }
    }

    fn series(&self, real: f64) -> Series {
        let position = (real.to_bits() ^ MARK) as usize;
        let stored = self.store.get(position..).filter(|_| is_handle(real)).and_then(<[Term]>::split_first);
        let series = stored.and_then(|(header, terms)| {
            Some(Series { terms: terms.get(..header.coefficient.value as usize)?.into(), rest: header.order })
        });
        series.unwrap_or_else(|| Series::constant(plain(real)))
    }

    fn keep(&mut self, series: &Series) -> f64 {
        let handle = f64::from_bits(MARK | self.store.len() as u64);
        self.store.push(Term { order: series.rest, coefficient: Coefficient::exact(series.terms.len() as f64) });
        self.store.extend_from_slice(&series.terms);
        handle
    }
}

fn is_handle(real: f64) -> bool {
    real.to_bits() >> 48 == MARK >> 48
}

fn plain(real: f64) -> f64 {
    if real.is_nan() { f64::NAN } else { real }
}
