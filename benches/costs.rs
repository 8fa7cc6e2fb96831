//! Measures the costs in `docs/costs.md` that need a clock or the process's resident memory.
//!
//! `cargo bench --bench costs -- [scaling] [checkpoint] [json] [memory]` runs the parts named, or all.

use cpu_time::ThreadTime;
use gradlift::jit::{self, Options};
use std::fs;
use std::time::Duration;

/// The shortest of many runs, in seconds of this thread's time, so that other processes do not count.
fn fastest<T>(mut run: impl FnMut() -> Result<T, gradlift::Error>) -> f64 {
    let (begun, mut best) = (ThreadTime::now(), Duration::MAX);
    for _ in (0..).take_while(|&runs| runs < 5 || begun.elapsed() < Duration::from_millis(50)) {
        let start = ThreadTime::now();
        run().unwrap();
        best = best.min(start.elapsed());
    }
    best.as_secs_f64()
}

fn scaling() {
    println!(
        "{:32} {:>12} {:>12} {:>12} {:>12}",
        "20,000 to 200,000 reals", "value, ms", "its growth", "gradient's", "grad / value"
    );
    let entries =
        ["tests/cases/scaling", "tests/costs/linear"].into_iter().flat_map(|path| fs::read_dir(path).unwrap());
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    for path in paths {
        let function = Options::new().threads(1).grad(&fs::read_to_string(&path).unwrap()).unwrap();
        let [small, large] = [20_000, 200_000].map(|length| {
            let x: Vec<_> = (0..length).map(|i| (1.7 * f64::from(i) + 0.3).sin()).collect();
            let (mut context, mut gradient) = (function.context(), x.clone());
            (fastest(|| context.value(&x)), fastest(|| context.call(&x, &mut gradient)))
        });
        let figures = [large.0 * 1e3, large.0 / small.0, large.1 / small.1, large.1 / large.0];
        println!(
            "{:32}{}",
            path.file_stem().unwrap().to_string_lossy(),
            figures.map(|x| format!(" {x:12.1}")).concat()
        );
    }
}

fn checkpoint() {
    for entry in ["stored", "checkpointed"] {
        let function = Options::new().entry(entry).grad(include_str!("../tests/costs/simulation.gl")).unwrap();
        let mut context = function.context();
        context.bind("blocks", 1000).unwrap();
        let milliseconds = 1e3 * fastest(|| context.call(&[1.0, 0.001], &mut [0.0; 2]));
        println!("a million steps, {entry}: {milliseconds:.1} ms, {} bytes at the peak", context.counters().peak_bytes);
    }
}

/// Reads a million numbers and prints as many, with a gradient in between and without.
fn json() {
    let x: Vec<_> = (0..1_000_000).map(|i| (1.7 * f64::from(i) + 0.3).sin()).collect();
    let (text, mut printed) = (serde_json::to_string(&x).unwrap(), Vec::new());
    let alone = fastest(|| {
        printed.clear();
        Ok(serde_json::to_writer(&mut printed, &serde_json::from_str::<Vec<f64>>(&text).unwrap()))
    });
    let whole = fastest(|| {
        printed.clear();
        let mut context = Options::new().threads(1).grad("|x: [real]| dot(x, x) / 2")?.context();
        Ok(context.bind_json("x", &text)?.run()?.write_json(&mut printed))
    });
    println!("a million numbers: {:.1} ms to compile, read, differentiate and print", whole * 1e3);
    println!("a million numbers: {:.1} ms for serde_json to read and print", alone * 1e3);
}

/// Runs the steps, and shows the resident memory after the first tenth and at the end. Only Linux tells it.
fn watch(what: &str, steps: u32, mut step: impl FnMut(u32)) {
    let [early, late] = [0..steps / 10, steps / 10..steps].map(|range| {
        range.for_each(&mut step);
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap_or("unknown").trim().to_owned()
    });
    println!("{steps} {what}: {early} resident after a tenth, {late} at the end");
}

fn memory() {
    watch("programs compiled, called and dropped", 100_000, |k| {
        jit::grad(&format!("|x, y| {k} * x * sin(y)")).unwrap().call(&[1.0, 2.0], &mut [0.0; 2]).unwrap();
    });
    let source = "fn main(x: [real]) -> real { list_fold(map(x, |v| to_list(x * v))[int(x[0])], 0, |v, s| v * s + v) }";
    let function = jit::grad(source).unwrap();
    watch("calls, of which a quarter fail", 10_000_000, |call| {
        assert_eq!(function.call(&[f64::from(call % 4), 1.0, 2.0], &mut [0.0; 3]).is_err(), call % 4 == 3);
    });
}

fn main() {
    let named: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    for (name, part) in [("scaling", scaling as fn()), ("checkpoint", checkpoint), ("json", json), ("memory", memory)] {
        if named.is_empty() || named.iter().any(|wanted| wanted == name) {
            part();
        }
    }
}
