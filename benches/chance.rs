//! Gradients of models with random choices, beside the same summed out by hand: `cargo bench --bench chance`.

use std::hint::black_box;
use std::time::{Duration, Instant};

use gradlift::jit::Options;
use serde_json::json;

const SOURCE: &str = include_str!("chance.gl");
/// Each is short, so that some are not interrupted.
const ROUNDS: usize = 200;

fn main() {
    println!("| model | states | observations | with choices, µs | by hand, µs | ratio |\n|---|--:|--:|--:|--:|--:|");
    for model in ["markov", "mixture"] {
        let entries = [model.to_owned(), format!("{model}_by_hand")];
        let functions = entries.map(|entry| Options::new().threads(1).entry(&entry).grad(SOURCE).unwrap());
        for (states, count) in [2, 4, 10].into_iter().flat_map(|states| [(states, 100), (states, 10_000)]) {
            let reals = |count: usize, rate: f64| Vec::from_iter((0..count).map(|i| 2.0 * (rate * i as f64).sin()));
            let logits = Vec::from_iter((0..states).map(|row| reals(states, 1.0 + row as f64)));
            let arguments =
                json!({ "logits": logits, "means": reals(states, 2.3), "ys": reals(count, 0.37) }).to_string();
            let mut contexts = functions.each_ref().map(|function| function.context());
            let x = contexts.each_mut().map(|context| context.bind_json_object(&arguments).unwrap().point().unwrap());
            let (mut gradients, mut best, calls) = (x.clone(), [Duration::MAX; 2], 1 + 1_000 / count as u32);
            for side in (0..2).cycle().take(2 * ROUNDS) {
                let start = Instant::now();
                (0..calls).for_each(|_| _ = black_box(contexts[side].call(&x[side], &mut gradients[side]).unwrap()));
                best[side] = best[side].min(start.elapsed() / calls);
            }
            assert!(gradients[0].iter().zip(&gradients[1]).all(|(a, b)| (a - b).abs() <= 1e-9 * (1.0 + b.abs())));
            let [ours, by_hand] = best.map(|time| time.as_secs_f64() * 1e6);
            println!("| {model} | {states} | {count} | {ours:.1} | {by_hand:.1} | {:.1} |", ours / by_hand);
        }
    }
}
