//! Where each function is sampled: its whole domain, its busy stretches, and the places where it cancels.

use std::f64::consts::{FRAC_PI_2, PI};

use gradlift_runtime::math::random::uniform;
use gradlift_runtime::math::{Binary, Indexed, Unary};

use crate::function::Function;

const SMALLEST: f64 = 5e-324;

#[derive(Clone, Copy)]
enum Region {
    Uniform(f64, f64),
    /// Uniform in the logarithm of the magnitude, between two bounds of one sign.
    Spread(f64, f64),
    /// At every scale of distance from a point, on one side or on both (0).
    Near(f64, f64),
    /// The same around the first so many multiples of a step.
    NearMultiples(f64, f64),
}
use Region::{Near, NearMultiples, Spread, Uniform};

const POSITIVE: Region = Spread(SMALLEST, f64::MAX);
const NEGATIVE: Region = Spread(-SMALLEST, -f64::MAX);

struct Draws(i64);

impl Draws {
    fn next(&mut self) -> f64 {
        self.0 += 1;
        uniform(7, self.0)
    }

    fn from(&mut self, region: Region) -> f64 {
        let x = match region {
            Uniform(low, high) => low + (high - low) * self.next(),
            Spread(low, high) => self.from(Uniform(low.abs().ln(), high.abs().ln())).exp().copysign(low),
            Near(point, side) => {
                let side = if side == 0.0 { self.next() - 0.5 } else { side };
                return point + (point * self.from(Spread(2e-16, 0.25))).copysign(side);
            }
            NearMultiples(step, count) => {
                let point = step * self.from(Spread(1.0, count)).round();
                return if self.next() < 0.2 { point } else { self.from(Near(point, 0.0)) };
            }
        };
        // Fresh low bits, since arguments with trailing zeros hide rounding errors.
        let x = f64::from_bits(x.to_bits() ^ (self.next() * 1024.0) as u64);
        if x == 0.0 { SMALLEST.copysign(x) } else { x }
    }
}

fn regions(function: Function) -> Vec<Region> {
    use Unary::*;
    let everywhere = |busy: &[Region]| {
        [&[POSITIVE, NEGATIVE, Spread(1e-18, 1.0), Spread(-1e-18, -1.0), Uniform(-1.0, 1.0)], busy].concat()
    };
    let gamma = |more: &[Region]| {
        let common = [POSITIVE, Spread(-SMALLEST, -1.0), Spread(1e-5, 1e18), Uniform(0.0, 3.0), Uniform(0.0, 12.0)];
        [&common[..], &[Uniform(-8.0, 0.0), Uniform(-50.0, 0.0), NearMultiples(-0.5, 80.0)], more].concat()
    };
    match function {
        Function::Unary(Exp | Expm1 | Sinh | Cosh | Tanh | Sech2 | Sigmoid | Softplus) => {
            everywhere(&[Uniform(-0.15, 0.15), Uniform(-5.0, 5.0), Uniform(-40.0, 40.0), Uniform(-750.0, 750.0)])
        }
        Function::Unary(Log | Log2 | Log10) => vec![POSITIVE, Uniform(0.0, 4.0), Uniform(0.9, 1.1), Near(1.0, 0.0)],
        Function::Unary(Log1p) => {
            vec![POSITIVE, Spread(-SMALLEST, -1.0), Spread(1e-18, 1e18), Uniform(-1.0, 1.0), Near(-1.0, 1.0)]
        }
        Function::Unary(Sin | Cos | Tan) => {
            everywhere(&[Uniform(-7.0, 7.0), Spread(1.0, 1e8), NearMultiples(FRAC_PI_2, 1e7)])
        }
        Function::Unary(Asin | Acos | Atanh) => {
            vec![Spread(SMALLEST, 1.0), Spread(-1e-18, -1.0), Uniform(-1.0, 1.0), Near(1.0, -1.0), Near(-1.0, 1.0)]
        }
        Function::Unary(Acosh) => vec![Spread(1.0, f64::MAX), Uniform(1.0, 4.0), Near(1.0, 1.0)],
        Function::Unary(Cbrt | Atan | Asinh | Erf | Erfc) => everywhere(&[Uniform(-6.0, 6.0), Uniform(0.0, 28.0)]),
        Function::Unary(Round) => everywhere(&[NearMultiples(0.5, 1e16), NearMultiples(-0.5, 9.0)]),
        Function::Unary(Lgamma) => gamma(&[
            Spread(-1.0, -1e15),
            Near(1.0, 0.0),
            Near(2.0, 0.0),
            Near(-2.4570247382208006, 0.0),
            Near(-2.7476826467274127, 0.0),
            Near(-3.955294284858598, 0.0),
        ]),
        Function::Indexed(Indexed::Polygamma, 0) => gamma(&[
            Spread(-1.0, -1e15),
            Near(1.4616321449683622, 0.0),
            Near(-0.5040830082644554, 0.0),
            Near(-1.5734984731623904, 0.0),
        ]),
        Function::Indexed(Indexed::Polygamma, 1) => gamma(&[Spread(-1.0, -1e15)]),
        Function::Indexed(Indexed::Polygamma, n) => gamma(&[Uniform(0.0, 2.0 * n as f64)]),
        Function::Indexed(Indexed::Sinc, n) => {
            everywhere(&[Uniform(-5.0, 5.0), Uniform(0.0, 2.0 * n as f64 + 9.0), NearMultiples(PI, 1e7)])
        }
        Function::Indexed(Indexed::PowInt, n) => {
            // The bases whose powers span all reals, and a little more.
            let bound = (760.0 / (n as f64).abs()).exp().min(f64::MAX);
            let span = |sign: f64| if bound < 1.001 { Near(sign, 0.0) } else { Spread(sign / bound, sign * bound) };
            everywhere(&[span(1.0), span(-1.0)])
        }
        Function::Binary(Binary::Pow) => vec![POSITIVE, Uniform(-4.0, 4.0), Uniform(0.9, 1.1), Near(1.0, 0.0)],
        Function::Binary(Binary::Atan2 | Binary::Hypot) => everywhere(&[]),
    }
}

/// `count` first arguments, grouped by region, and as many second ones.
pub fn sample(function: Function, count: usize) -> (Vec<f64>, Vec<f64>) {
    let (regions, mut draws) = (regions(function), Draws(0));
    let has_poles = matches!(function, Function::Unary(Unary::Lgamma) | Function::Indexed(Indexed::Polygamma, _));
    let pair = |i: usize| {
        let x = draws.from(regions[i * regions.len() / count]);
        let x = if has_poles && x <= 0.0 && x.fract() == 0.0 { x.next_down() } else { x };
        let y = match function {
            // Whole groups of lanes share an integer and a half.
            Function::Binary(Binary::Pow) if i / 8 % 4 == 3 => return (x.abs(), (i / 32 % 8) as f64 - 3.5),
            Function::Binary(Binary::Pow) => {
                let y = draws.from(if i.is_multiple_of(2) { Uniform(-750.0, 750.0) } else { Uniform(-3.0, 3.0) })
                    / x.abs().ln();
                if x < 0.0 { y.round() } else { y }
            }
            _ if i.is_multiple_of(4) => draws.from(POSITIVE).copysign(draws.next() - 0.5),
            _ => (x * draws.from(Uniform(-9.0, 9.0))).clamp(f64::MIN, f64::MAX),
        };
        (x, y)
    };
    (0..count).map(pair).unzip()
}
