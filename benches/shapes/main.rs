//! Times gradients of programs with short run-time lengths: specialised, general, and with the lengths spelled out.
//!
//! The second line of each program gives the dimensions of its parameters. Arguments choose lengths for `n`, and programs.

use std::hint::black_box;
use std::time::Instant;

use gradlift::Error;
use gradlift::jit::{Context, Dense, Grad, Options};

macro_rules! programs {
    ($($name:literal),*) => { [$(($name, include_str!(concat!($name, ".gl")))),*] };
}

const PROGRAMS: [(&str, &str); 10] = programs!(
    "autoregression",
    "choice",
    "ecosystem",
    "filter",
    "gaussian",
    "mixture",
    "recurrent",
    "regulator",
    "series",
    "springs"
);

/// The longest dimension that is spelled out.
const SHORT: usize = 16;

enum Shape {
    Int(usize),
    Reals(Vec<usize>),
}

fn parameters(source: &str, n: usize) -> Vec<(&str, Shape)> {
    let line = source.lines().nth(1).and_then(|line| line.strip_prefix("// ")).expect("a line of dimensions");
    let shape = |words: &str| match words {
        "int" => Shape::Int(n),
        "real" => Shape::Reals(Vec::new()),
        _ => Shape::Reals(words.split(' ').map(|word| word.parse().unwrap_or(n)).collect()),
    };
    line.split(", ").filter_map(|part| part.split_once(": ")).map(|(name, words)| (name, shape(words))).collect()
}

/// An array as literals of its elements.
fn spell(array: &str, dimensions: &[usize]) -> String {
    match *dimensions {
        [length, ref rows @ ..] if length <= SHORT => {
            let elements: Vec<_> = (0..length).map(|k| spell(&format!("{array}[{k}]"), rows)).collect();
            format!("[{}]", elements.join(", "))
        }
        [_, _, ..] => format!("map({array}, |row| {})", spell("row", &dimensions[1..])),
        _ => array.into(),
    }
}

/// The source with an entry that calls its own on literals.
fn spelled(source: &str, parameters: &[(&str, Shape)]) -> String {
    let signature = source.lines().find_map(|line| line.strip_prefix("fn model")).expect("an entry");
    let argument = |(name, shape): &(&str, Shape)| match shape {
        Shape::Int(int) => int.to_string(),
        Shape::Reals(dimensions) => spell(name, dimensions),
    };
    let arguments: Vec<_> = parameters.iter().map(argument).collect();
    format!("{}\nfn main{signature} model({}) }}", source.replace("data ", ""), arguments.join(", "))
}

struct Call {
    context: Context<'static, Grad>,
    x: Vec<f64>,
    gradient: Vec<f64>,
    first_ms: f64,
    best_ns: f64,
}

impl Call {
    fn new(source: &str, parameters: &[(&str, Shape)], specialize: bool) -> Result<Call, Error> {
        let start = Instant::now();
        let mut context = Options::new().threads(1).specialize(specialize).grad(source)?.context();
        let mut reals = (1..).map(|k| 0.1 + 0.09 * f64::from(k * k).sin());
        for (name, shape) in parameters {
            match shape {
                Shape::Int(int) => context.bind(name, *int)?,
                Shape::Reals(sizes) if sizes.is_empty() => context.bind(name, 0.7)?,
                Shape::Reals(sizes) => context
                    .bind(name, Dense::new(Vec::from_iter(reals.by_ref().take(sizes.iter().product())), sizes)?)?,
            };
        }
        let x = context.point()?;
        let mut gradient = vec![0.0; x.len()];
        context.call(&x, &mut gradient)?;
        Ok(Call { context, x, gradient, first_ms: start.elapsed().as_secs_f64() * 1e3, best_ns: f64::INFINITY })
    }

    fn sample(&mut self) -> Result<(), Error> {
        const CALLS: u32 = 10;
        let start = Instant::now();
        (0..CALLS).try_for_each(|_| self.context.call(black_box(&self.x), &mut self.gradient).map(drop))?;
        self.best_ns = self.best_ns.min(start.elapsed().as_secs_f64() * 1e9 / f64::from(CALLS));
        Ok(())
    }
}

fn main() -> Result<(), Error> {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let lengths: Vec<usize> = words.iter().filter_map(|word| word.parse().ok()).collect();
    let is_chosen = |name: &str| words.len() == lengths.len() || words.iter().any(|word| word == name);
    println!("| program | n | specialised | general | spelled out | first gradient | general |");
    println!("|---|---:|---:|---:|---:|---:|---:|");
    for (name, source) in PROGRAMS.into_iter().filter(|(name, _)| is_chosen(name)) {
        for &n in if lengths.is_empty() { &[3, 6][..] } else { &lengths } {
            let shapes = parameters(source, n);
            let mut calls = [
                Call::new(source, &shapes, true)?,
                Call::new(source, &shapes, false)?,
                Call::new(&spelled(source, &shapes), &shapes, false)?,
            ];
            (0..40).try_for_each(|_| calls.iter_mut().try_for_each(Call::sample))?;
            let [own, general, spelled] = &calls;
            for other in [general, spelled] {
                let agree = |(a, b): (&f64, &f64)| (a - b).abs() <= 1e-9 * (1.0 + a.abs());
                assert!(own.gradient.iter().zip(&other.gradient).all(agree), "the gradients of {name} differ");
            }
            let [own_us, general_us, spelled_us] = [own, general, spelled].map(|call| call.best_ns / 1e3);
            println!(
                "| {name} | {n} | {own_us:.2} µs | {general_us:.2} µs | {spelled_us:.2} µs | {:.1} ms | {:.1} ms |",
                own.first_ms, general.first_ms
            );
        }
    }
    Ok(())
}
