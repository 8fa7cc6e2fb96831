//! Measures what ties cost, for `docs/singular-points.md`: each program on an input that meets none, and on one that does.

use cpu_time::ThreadTime;
use gradlift::jit::Options;
use std::time::Duration;

const COUNT: usize = 4096;

/// A name, a program of one array, and its element at each position without ties and with them.
type Workload = (&'static str, &'static str, fn(usize) -> f64, fn(usize) -> f64);

fn wave(i: usize) -> f64 {
    (1.7 * i as f64 + 0.3).sin()
}

const WORKLOADS: &[Workload] = &[
    (
        "lasso with zero weights",
        "|w: [real]| sum(build(64, |i| (sum(build(len(w), |j| w[j] * real((i * j) % 7))) - 1)^2)) + sum(map(w, abs))",
        wave,
        |i| if i % 3 == 0 { wave(i) } else { 0.0 },
    ),
    (
        "max-pooling after relu",
        "|w: [real]| {
            let units = build(len(w) - 8, |i| relu(sum(build(8, |j| w[j] * w[i + j]))));
            sum(build(div(len(units), 4), |i| max(max(units[4 * i], units[4 * i + 1]), max(units[4 * i + 2], units[4 * i + 3]))^2))
        }",
        |i| 2.0 + wave(i),
        |i| if i < 8 { 1.0 } else { wave(i / 16) + 0.01 * wave(i) },
    ),
    (
        "a solver that lands on its end time",
        "|w: [real]| {
            let (mut t, mut y, mut k) = (0.0, 1.0, 1);
            while t < 1 && k < len(w) {
                let step = min(w[0] / (1 + y * y), 1 - t);
                (t, y, k) = (t + step, y + step * sin(w[k] - y), k + 1);
            }
            y
        }",
        |i| if i == 0 { 2.4e-4 } else { wave(i) },
        |i| if i == 0 { 3.9e-4 } else { wave(i) },
    ),
    (
        "a kernel with sqrt(0) on its diagonal",
        "|w: [real]| sum(build(200, |i| sum(build(200, |j| {
            let distance = sqrt((w[1 + i] - w[1 + j])^2 + (w[201 + i] - w[201 + j])^2 + stop_gradient(w[0]));
            (1 + distance) * exp(-distance)
        }))))",
        |i| if i == 0 { 1e-12 } else { wave(i) },
        |i| if i == 0 { 0.0 } else { wave(i) },
    ),
    (
        "a kink written with `if`",
        "|w: [real]| sum(map(w, |v| exp(v) + if v > 0 { v } else { -v }))",
        wave,
        |i| if i % 3 == 0 { wave(i) } else { 0.0 },
    ),
    (
        "a Box-Cox power of 0",
        "|w: [real]| sum(map(w[1..], |v| (if w[0] == 0 { log(2 + v) } else { ((2 + v)^w[0] - 1) / w[0] })^2))",
        wave,
        |i| if i == 0 { 0.0 } else { wave(i) },
    ),
];

fn main() -> Result<(), gradlift::Error> {
    println!("{:40} {:>12} {:>12} {:>8}", "gradient, us", "no tie", "ties", "ratio");
    for &(name, source, plain, tied) in WORKLOADS {
        let function = Options::new().threads(1).grad(source)?;
        let mut sides = [plain, tied].map(|at| (Vec::from_iter((0..COUNT).map(at)), function.context(), Duration::MAX));
        let mut gradient = vec![0.0; COUNT];
        // Enough calls in a row that the mean has its share of those that try the fast build again.
        for _ in 0..5 {
            for (x, context, best) in &mut sides {
                let (start, mut calls) = (ThreadTime::now(), 0);
                while calls < 130 && (calls == 0 || start.elapsed() < Duration::from_millis(100)) {
                    context.call(x, &mut gradient)?;
                    calls += 1;
                }
                *best = (*best).min(start.elapsed() / calls);
            }
        }
        let [plain, tied] = sides.map(|(_, _, best)| best.as_secs_f64() * 1e6);
        println!("{name:40} {plain:12.1} {tied:12.1} {:8.2}", tied / plain);
    }
    Ok(())
}
