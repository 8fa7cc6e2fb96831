//! Plants ties and removable singularities in random formulas, and compares their derivatives at those very points with
//! difference quotients in 768-bit arithmetic. `GENERATED_COUNT` and `GENERATED_SEED` choose the formulas.

use std::fmt;
use std::rc::Rc;

use astro_float_num::{BigFloat, Consts, RoundingMode};
use fastrand::Rng;
use gradlift::jit::Options;

const BITS: usize = 768;
const NEAREST: RoundingMode = RoundingMode::ToEven;
/// Where the ties are.
const POINT: [f64; 3] = [0.0, 0.75, 0.75];
/// The formula is summed over this many points, so that it fills the lanes. Only one of them is on the ties.
const COPIES: usize = 11;

#[derive(Clone)]
enum Formula {
    Input(usize),
    Constant(f64),
    Call(&'static str, Rc<[Formula]>),
    Infix(&'static str, Rc<[Formula; 2]>),
    /// Compares the first with zero.
    If(&'static str, Rc<[Formula; 3]>),
}

use Formula::*;

impl fmt::Display for Formula {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Input(k) => write!(out, "x[{k}]"),
            Constant(real) => write!(out, "({real:?})"),
            Call(name, args) => {
                write!(out, "{name}({})", args.iter().map(Formula::to_string).collect::<Vec<_>>().join(", "))
            }
            Infix(symbol, sides) => write!(out, "({} {symbol} {})", sides[0], sides[1]),
            If(symbol, parts) => {
                write!(out, "(if {} {symbol} 0.0 {{ {} }} else {{ {} }})", parts[0], parts[1], parts[2])
            }
        }
    }
}

fn big(real: f64) -> BigFloat {
    BigFloat::from_f64(real, BITS)
}

impl Formula {
    fn at(&self, x: &[BigFloat], constants: &mut Consts) -> BigFloat {
        match self {
            Input(k) => x[*k].clone(),
            Constant(real) => big(*real),
            Call(name, args) => {
                let args: Vec<_> = args.iter().map(|arg| arg.at(x, constants)).collect();
                match (*name, &args[..]) {
                    ("sin", [a]) => a.sin(BITS, NEAREST, constants),
                    ("cos", [a]) => a.cos(BITS, NEAREST, constants),
                    ("exp", [a]) => a.exp(BITS, NEAREST, constants),
                    ("atan", [a]) => a.atan(BITS, NEAREST, constants),
                    ("tanh", [a]) => a.tanh(BITS, NEAREST, constants),
                    ("log", [a]) => a.ln(BITS, NEAREST, constants),
                    ("sqrt", [a]) => a.sqrt(BITS, NEAREST),
                    ("abs", [a]) => a.abs(),
                    ("relu", [a]) => a.max(&big(0.0)),
                    ("sign", [a]) => big(if a.is_zero() {
                        0.0
                    } else if a.is_negative() {
                        -1.0
                    } else {
                        1.0
                    }),
                    ("max", [a, b]) => a.max(b),
                    ("min", [a, b]) => a.min(b),
                    _ => unreachable!("{name}"),
                }
            }
            Infix(symbol, sides) => {
                let [a, b] = sides.each_ref().map(|side| side.at(x, constants));
                let operation = match *symbol {
                    "+" => BigFloat::add,
                    "-" => BigFloat::sub,
                    "*" => BigFloat::mul,
                    _ => BigFloat::div,
                };
                operation(&a, &b, BITS, NEAREST)
            }
            If(symbol, parts) => {
                let tested = parts[0].at(x, constants);
                let holds = if tested.is_zero() {
                    *symbol == "=="
                } else {
                    *symbol == if tested.is_negative() { "<" } else { ">" }
                };
                parts[if holds { 1 } else { 2 }].at(x, constants)
            }
        }
    }
}

fn call(name: &'static str, arg: &Formula) -> Formula {
    Call(name, [arg.clone()].into())
}

fn infix(a: &Formula, symbol: &'static str, b: &Formula) -> Formula {
    Infix(symbol, [a.clone(), b.clone()].into())
}

fn branch(tested: &Formula, symbol: &'static str, then: &Formula, otherwise: &Formula) -> Formula {
    If(symbol, [tested.clone(), then.clone(), otherwise.clone()].into())
}

/// A smooth formula that is exactly zero at the point.
fn zero(rng: &mut Rng, depth: usize) -> Formula {
    match rng.u8(..if depth == 0 { 3 } else { 5 }) {
        0 => Input(0),
        1 => infix(&Input(1), "-", &Input(2)),
        2 => infix(&Input(1), "-", &Constant(POINT[1])),
        3 => call("sin", &zero(rng, depth - 1)),
        _ => infix(&zero(rng, depth - 1), "*", &call("exp", &call("tanh", &smooth(rng, depth - 1)))),
    }
}

fn smooth(rng: &mut Rng, depth: usize) -> Formula {
    match rng.u8(..if depth == 0 { 2 } else { 8 }) {
        0 => Input(rng.usize(..POINT.len())),
        1 => infix(&Input(rng.usize(..POINT.len())), "+", &Constant(f64::from(rng.i32(1..9)) / 4.0)),
        2 => call(rng.choice(["sin", "cos", "atan", "tanh"]).unwrap(), &smooth(rng, depth - 1)),
        3 | 4 => infix(&smooth(rng, depth - 1), rng.choice(["+", "-", "*"]).unwrap(), &smooth(rng, depth - 1)),
        _ => planted(rng, depth - 1),
    }
}

/// A smooth function whose formula is not smooth at the point.
fn planted(rng: &mut Rng, depth: usize) -> Formula {
    let (z, w, g) = (&zero(rng, depth), &zero(rng, depth), &smooth(rng, depth));
    let (nought, one, square) = (&Constant(0.0), &Constant(1.0), &infix(z, "*", z));
    let squares = &infix(square, "+", &infix(w, "*", w));
    let both = |name| Call(name, [z.clone(), w.clone()].into());
    match rng.u8(..11) {
        0 => branch(z, "==", one, &infix(&call("sin", z), "/", z)),
        1 => branch(z, "==", g, &infix(&infix(&call("exp", &infix(g, "*", z)), "-", one), "/", z)),
        2 => branch(z, "==", &Constant(0.5), &infix(&infix(one, "-", &call("cos", z)), "/", square)),
        3 => infix(&call("relu", z), "-", &call("relu", &infix(nought, "-", z))),
        4 => branch(z, ">", &infix(z, "*", g), &branch(z, "<", &infix(g, "*", z), nought)),
        5 => infix(g, "*", &call("cos", &call("sqrt", squares))),
        6 => infix(&infix(&both("max"), "+", &both("min")), "*", g),
        7 => infix(&call("sign", z), "*", &call("atan", &infix(&call("abs", z), "*", g))),
        8 => branch(squares, "==", nought, &infix(&infix(z, "*", g), "+", w)),
        9 => infix(&infix(&call("abs", z), "*", &call("abs", z)), "+", g),
        _ => branch(square, ">", &infix(&call("log", &infix(one, "+", square)), "/", z), nought),
    }
}

/// The gradient and the Hessian at the point, by central differences.
fn differences(formula: &Formula) -> (Vec<f64>, Vec<f64>) {
    let (step, mut constants) = (2f64.powi(-40), Consts::new().unwrap());
    let mut quotient = |moves: &[usize]| {
        let mut total = big(0.0);
        for signs in 0..1usize << moves.len() {
            let mut x = POINT;
            // Unequal steps keep the points off the ties.
            for (k, &input) in moves.iter().enumerate() {
                x[input] += if signs >> k & 1 == 0 { step } else { -step } * (1 + 2 * k) as f64;
            }
            let value = formula.at(&x.map(big), &mut constants);
            total = if signs.count_ones() % 2 == 0 {
                total.add(&value, BITS, NEAREST)
            } else {
                total.sub(&value, BITS, NEAREST)
            };
        }
        let widths: f64 = (0..moves.len()).map(|k| 2.0 * step * (1 + 2 * k) as f64).product();
        total.to_string().parse::<f64>().unwrap() / widths
    };
    let n = POINT.len();
    ((0..n).map(|i| quotient(&[i])).collect(), (0..n * n).map(|k| quotient(&[k / n, k % n])).collect())
}

fn assert_close(what: &str, found: &[f64], wanted: &[f64], context: &str) {
    let is_close = |(found, wanted): (&f64, &f64)| (found - wanted).abs() <= 1e-8 * (1.0 + wanted.abs());
    assert!(found.iter().zip(wanted).all(is_close), "{what}: found {found:?}, wanted {wanted:?}\n{context}");
}

#[test]
fn derivatives_at_planted_ties_match_differences() -> Result<(), gradlift::Error> {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse::<u64>().unwrap());
    let (first, n) = (setting("GENERATED_SEED", 0), POINT.len());
    for seed in first..first + setting("GENERATED_COUNT", 60) {
        let mut rng = Rng::with_seed(seed);
        let formula = infix(&planted(&mut rng, seed as usize % 3), "*", &smooth(&mut rng, 1));
        let source = format!(
            "fn one(x: [real]) -> real {{ {formula} }}
            fn row(x: [real]) -> [real] {{ [one(x)] }}
            fn main(xs: [real]) -> real {{ sum(build(div(len(xs), {n}), |i| one(xs[{n} * i..{n} * i + {n}]))) }}"
        );
        let (context, (gradient, hessian)) = (format!("seed {seed}\n{source}"), differences(&formula));
        let options = Options::new().verify(true).optimize(seed % 5 != 4);

        let mut xs: Vec<_> = (0..n * COPIES).map(|_| 1.0 + rng.f64()).collect();
        let tied = n * rng.usize(..COPIES);
        xs[tied..][..n].copy_from_slice(&POINT);
        let (summed, mut found) = (options.grad(&source)?, vec![0.0; xs.len()]);
        assert_eq!(summed.call(&xs, &mut found)?.to_bits(), summed.value(&xs)?.to_bits(), "{context}");
        assert_close("gradient", &found[tied..][..n], &gradient, &context);

        let mut second = vec![0.0; n * n];
        if seed % 2 == 0 {
            options.entry("one").hessian(&source)?.call(&POINT, &mut found[..n], &mut second)?;
            assert_close("Hessian", &second, &hessian, &context);
        } else {
            options.entry("row").jacobian(&source)?.call(&POINT, &mut [0.0], &mut found[..n])?;
        }
        assert_close("first derivative", &found[..n], &gradient, &context);
    }
    Ok(())
}
