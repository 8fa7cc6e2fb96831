//! Zeros, infinities, NaNs, poles, and results that must be exact.

use std::f64::consts::{E, FRAC_PI_2, FRAC_PI_4, LN_2, PI};

use gradlift_runtime::math::{Binary, Indexed, Level, MAX_ORDER, MAX_SMALL_POWER, Unary, small_power};

use crate::function::Function;

const INF: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

fn specials() -> impl Iterator<Item = f64> {
    let tiny = [0.0, 5e-324, f64::MIN_POSITIVE, 1e-200];
    let huge = [710.0, 746.0, 1e7, 9007199254740991.0, 1e200, f64::MAX, INF, NAN];
    tiny.into_iter().chain([0.5f64.next_down(), 0.5, 1.0, 2.0, 2.5, 3.0]).chain(huge).flat_map(|x| [x, -x])
}

/// The scalar result at each level, after checking it in each lane of the wide form, beside ordinary neighbours.
fn results(function: Function, x: f64, y: f64) -> impl Iterator<Item = f64> {
    Level::available().map(move |level| {
        let (mut xs, mut ys) = ([0.75; 64], [1.5; 64]);
        for lane in 0..8 {
            (xs[9 * lane], ys[9 * lane]) = (x, y);
        }
        let (mut scalar, mut wide) = ([0.0; 64], [0.0; 64]);
        function.scalar(level, &xs, &ys, &mut scalar);
        function.wide(level, &xs, &ys, &mut wide);
        assert_eq!(scalar.map(f64::to_bits), wide.map(f64::to_bits), "{function:?} at {level:?} of {x:e}, {y:e}");
        scalar[0]
    })
}

fn same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan()
}

fn assert_exact(function: Function, x: f64, y: f64, expected: f64) {
    for result in results(function, x, y) {
        assert!(same(result, expected), "{function:?} of {x:e}, {y:e} is {result:e}, not {expected:e}");
    }
}

/// Exact for zeros, infinities and NaNs, and close otherwise.
fn assert_like(function: Function, x: f64, y: f64, expected: f64) {
    if expected == 0.0 || !expected.is_finite() {
        return assert_exact(function, x, y, expected);
    }
    for result in results(function, x, y) {
        let close = result.to_bits().abs_diff(expected.to_bits()) <= 4;
        assert!(close, "{function:?} of {x:e}, {y:e} is {result:e}, not {expected:e}");
    }
}

fn conventional(function: Unary, x: f64) -> f64 {
    match function {
        Unary::Cbrt => x.cbrt(),
        Unary::Exp => x.exp(),
        Unary::Expm1 => x.exp_m1(),
        Unary::Log => x.ln(),
        Unary::Log1p => x.ln_1p(),
        Unary::Log2 => x.log2(),
        Unary::Log10 => x.log10(),
        Unary::Sin => x.sin(),
        Unary::Cos => x.cos(),
        Unary::Tan => x.tan(),
        Unary::Asin => x.asin(),
        Unary::Acos => x.acos(),
        Unary::Atan => x.atan(),
        Unary::Sinh => x.sinh(),
        Unary::Cosh => x.cosh(),
        Unary::Tanh => x.tanh(),
        Unary::Sech2 => (1.0 / x.cosh()).powi(2),
        Unary::Asinh => libm::asinh(x),
        Unary::Acosh if x < 1.0 => NAN,
        Unary::Acosh => libm::acosh(x),
        Unary::Atanh => libm::atanh(x),
        Unary::Erf => libm::erf(x),
        Unary::Erfc => libm::erfc(x),
        Unary::Lgamma if x == -2.5 => -0.05624371649767405,
        Unary::Lgamma => libm::lgamma(x),
        Unary::Sigmoid => x.min(0.0).exp() / (1.0 + (-x.abs()).exp()),
        Unary::Softplus => x.max(0.0) + (-x.abs()).exp().ln_1p(),
        Unary::Round => x.round(),
    }
}

#[test]
fn unary_functions_follow_c() {
    for &function in Unary::ALL {
        specials().for_each(|x| assert_like(Function::Unary(function), x, 0.0, conventional(function, x)));
    }
}

#[test]
fn binary_functions_follow_c() {
    for (x, y) in specials().flat_map(|x| specials().map(move |y| (x, y))) {
        assert_like(Function::Binary(Binary::Pow), x, y, x.powf(y));
        assert_like(Function::Binary(Binary::Atan2), x, y, x.atan2(y));
        assert_like(Function::Binary(Binary::Hypot), x, y, x.hypot(y));
    }
}

#[test]
fn integer_powers_follow_c() {
    for n in (-70..70).chain([1001, -1001, 1 << 53, i64::MIN]) {
        specials().for_each(|x| assert_like(Function::Indexed(Indexed::PowInt, n), x, 0.0, x.powf(n as f64)));
    }
    for (x, n, expected) in
        [(-1.0, i64::MAX, -1.0), (-2.0, i64::MAX, -INF), (-2.0, -i64::MAX, -0.0), (1e160, -2, 1e-320)]
    {
        assert_exact(Function::Indexed(Indexed::PowInt, n), x, 0.0, expected);
    }
}

#[test]
fn small_powers_have_the_bits_of_their_expansion() {
    for n in 1..=MAX_SMALL_POWER {
        for x in (1..100).map(|k| f64::from(k) / 7.0) {
            assert_exact(Function::Indexed(Indexed::PowInt, n.into()), x, 0.0, small_power(x, n, |a, b| a * b));
        }
    }
}

#[test]
fn familiar_values_are_exact() {
    let unary = |function, x, expected| assert_exact(Function::Unary(function), x, 0.0, expected);
    for function in [Unary::Exp, Unary::Cos, Unary::Cosh, Unary::Sech2, Unary::Erfc] {
        unary(function, 0.0, 1.0);
    }
    for function in [Unary::Tanh, Unary::Erf, Unary::Sigmoid] {
        unary(function, 1000.0, 1.0);
    }
    unary(Unary::Exp, 1.0, E);
    unary(Unary::Log, E, 1.0);
    unary(Unary::Sin, FRAC_PI_2, 1.0);
    unary(Unary::Cos, PI, -1.0);
    unary(Unary::Atan, 1.0, FRAC_PI_4);
    unary(Unary::Atan, INF, FRAC_PI_2);
    unary(Unary::Sigmoid, 0.0, 0.5);
    unary(Unary::Softplus, 0.0, LN_2);
    unary(Unary::Expm1, -INF, -1.0);
    assert_exact(Function::Binary(Binary::Atan2), 0.0, -1.0, PI);
    assert_exact(Function::Binary(Binary::Atan2), 1.0, -0.0, FRAC_PI_2);
    assert_exact(Function::Binary(Binary::Hypot), 3.0, -4.0, 5.0);
    for k in -1074..1024 {
        unary(Unary::Log2, libm::scalbn(1.0, k), k.into());
        assert_exact(Function::Binary(Binary::Pow), 2.0, k.into(), libm::scalbn(1.0, k));
    }
    for k in 0..=22 {
        let power = 10u128.pow(k) as f64;
        unary(Unary::Log10, power, k.into());
        assert_exact(Function::Binary(Binary::Pow), 10.0, k.into(), power);
    }
    for x in (1..1000).map(f64::from) {
        unary(Unary::Cbrt, -x * x * x, -x);
        assert_exact(Function::Binary(Binary::Pow), x * x, 1.5, x * x * x);
        assert_exact(Function::Binary(Binary::Pow), x / 7.0, 1.0, x / 7.0);
    }
}

/// Here `e^2x` passes 2^53, so that adding one or two to it rounds in every possible way.
#[test]
fn tanh_reaches_one_smoothly() {
    for x in (17_000..20_000).map(|k| f64::from(k) / 1000.0) {
        let expected = 1.0 - 2.0 * (-2.0 * x).exp();
        for result in results(Function::Unary(Unary::Tanh), x, 0.0) {
            assert!(result <= 1.0 && result.to_bits().abs_diff(expected.to_bits()) <= 1, "{x} gives {result}");
        }
    }
}

#[test]
fn polygamma_at_poles_and_limits() {
    let check = |n, x, expected| assert_exact(Function::Indexed(Indexed::Polygamma, n), x, 0.0, expected);
    for n in [0, 1, 2, 3, 500] {
        let odd = n % 2 == 1;
        check(n, 0.0, if odd { INF } else { -INF });
        check(n, -0.0, INF);
        [-1.0, -7.0, -1e300].into_iter().for_each(|pole| check(n, pole, if odd { INF } else { NAN }));
        [NAN, -INF].into_iter().for_each(|x| check(n, x, NAN));
        check(n, INF, if n == 0 { INF } else { 0f64.copysign(if odd { 1.0 } else { -1.0 }) });
    }
    assert_eq!(Indexed::Polygamma.eval(1.0, MAX_ORDER), -INF);
    [-1, MAX_ORDER + 1, i64::MAX].into_iter().for_each(|n| check(n, 1.0, NAN));
}

#[test]
fn sinc_at_zero_and_limits() {
    for n in [0, 1, 2, 3, 4, 5, 6, MAX_ORDER] {
        let function = Function::Indexed(Indexed::Sinc, n);
        let at_zero = [1.0, 0.0, -1.0, 0.0][n as usize % 4] / (n + 1) as f64;
        assert!(results(function, 0.0, 0.0).all(|result| result == at_zero), "order {n}");
        assert_exact(function, -INF, 0.0, 0.0);
        assert_exact(function, NAN, 0.0, NAN);
    }
    for n in [-1, MAX_ORDER + 1, i64::MAX] {
        assert_exact(Function::Indexed(Indexed::Sinc, n), 1.0, 0.0, NAN);
    }
}
