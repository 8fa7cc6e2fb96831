//! Times the mathematical functions beside the system's C library, and the array kernels. Prints nanoseconds.
//!
//! `cargo run --release -p gradlift-runtime --example math_speed [NAME...]`

#[path = "../tests/math/function.rs"]
mod function;

use std::hint::black_box;
use std::time::Instant;

use function::{Function, apply};
use gradlift_runtime::kernels;
use gradlift_runtime::math::random::uniform;
use gradlift_runtime::math::{Binary, Indexed, Level, Unary};

const COUNT: usize = 16384;

type C1 = extern "C" fn(f64) -> f64;
type C2 = extern "C" fn(f64, f64) -> f64;

macro_rules! c_library {
    ($lookup:ident, $pointer:ty, $parameters:tt, $($name:ident)*) => {
        fn $lookup(name: &str) -> Option<$pointer> {
            unsafe extern "C" { $(safe fn $name $parameters -> f64;)* }
            [$((stringify!($name), $name as $pointer)),*].into_iter().find(|row| row.0 == name).map(|row| row.1)
        }
    };
}
c_library!(c_unary, C1, (x: f64), exp expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh
    asinh acosh atanh erf erfc lgamma);
c_library!(c_binary, C2, (x: f64, y: f64), pow atan2 hypot);

/// The fastest of many runs, per element.
fn time(elements: usize, mut run: impl FnMut()) -> f64 {
    let once = |_| {
        let start = Instant::now();
        run();
        start.elapsed().as_secs_f64()
    };
    (0..40).map(once).fold(f64::INFINITY, f64::min) * 1e9 / elements as f64
}

/// Makes an argument wait for the last result.
fn link(x: f64, last: f64) -> f64 {
    x + 0.0 * last
}

fn range(function: Function) -> (f64, f64) {
    use Unary::*;
    match function {
        Function::Unary(Asin | Acos | Atanh) => (-1.0, 1.0),
        Function::Unary(Acosh) => (1.0, 10.0),
        Function::Unary(Log | Log1p | Log2 | Log10 | Lgamma) => (0.0, 10.0),
        Function::Binary(Binary::Pow) | Function::Indexed(Indexed::Polygamma, _) => (0.0, 10.0),
        _ => (-5.0, 5.0),
    }
}

fn function_row(function: Function) {
    let (name, (low, high), best) = (function.name(), range(function), Level::detect());
    let draw = |seed| (0..COUNT as i64).map(|i| low + (high - low) * uniform(seed, i)).collect::<Vec<_>>();
    let (xs, ys, mut results) = (draw(1), draw(2), vec![0.0; COUNT]);
    let linking = time(COUNT, || apply(&xs, &ys, black_box(&mut results), |x, _, last| link(x, last)));
    macro_rules! c_times {
        ($call:expr) => {{
            let free = time(COUNT, || apply(&xs, &ys, &mut results, |x, y, _| $call(x, y)));
            let chained = time(COUNT, || apply(&xs, &ys, &mut results, |x, y, last| $call(link(x, last), y)));
            format!("{free:.1} | {:.1}", chained - linking)
        }};
    }
    let theirs = match (black_box(c_unary(&name)), black_box(c_binary(&name))) {
        (Some(call), _) => c_times!(|x, _| call(x)),
        (_, Some(call)) => c_times!(call),
        _ => "|".into(),
    };
    let ours = time(COUNT, || function.scalar(best, &xs, &ys, &mut results));
    let chained = time(COUNT, || function.chain(best, &xs, &ys, &mut results, link)) - linking;
    print!("| {name} | {theirs} | {ours:.1} | {chained:.1} |");
    for level in Level::available() {
        print!(" {:.2} |", time(COUNT, || function.wide(level, &xs, &ys, &mut results)));
    }
    println!();
}

fn kernel_rows(len: usize) {
    let (level, repeats) = (Level::detect(), 1 + 100_000 / len);
    let source: Vec<_> = (0..len as i64).map(|i| uniform(1, i)).collect();
    let mut target = source.clone();
    macro_rules! column {
        ($call:expr) => {
            print!(" {:.1} |", time(repeats, || (0..repeats).for_each(|_| _ = black_box($call))))
        };
    }
    print!("| {len} |");
    column!(kernels::arg_extreme(level, &source, true));
    column!(kernels::has_nan(level, &source));
    column!(kernels::copy_finding_nan(level, &source, &mut target));
    column!(kernels::add_into(level, &mut target, &source));
    println!();
}

fn main() {
    let names: Vec<String> = std::env::args().skip(1).collect();
    let wanted = |name: &str| names.is_empty() || names.iter().any(|wanted| wanted == name);
    let indexed = [(Indexed::PowInt, [3, 12, 100]), (Indexed::Polygamma, [0, 1, 2]), (Indexed::Sinc, [0, 1, 2])];
    let functions = (Unary::ALL.iter().copied().map(Function::Unary))
        .chain(Binary::ALL.iter().copied().map(Function::Binary))
        .chain(indexed.into_iter().flat_map(|(function, orders)| orders.map(|n| Function::Indexed(function, n))));
    let levels: String = Level::available().map(|level| format!(" wide, {level:?} |")).collect();
    println!("| function | C | C, latency | scalar | scalar, latency |{levels}");
    functions.filter(|function| wanted(&function.name())).for_each(function_row);
    if wanted("kernels") {
        println!("\n| length | arg_extreme | has_nan | copy_finding_nan | add_into |");
        [3, 16, 37, 64, 256, 1024, 1_000_000].into_iter().for_each(kernel_rows);
    }
}
