//! Writes well-typed programs from a seed and the rules in `grammar.txt`, and shrinks those that fail.

mod grammar;
mod kinds;
mod tree;
mod writer;

use fastrand::Rng;
use serde_json::{Value as Json, json};

pub use tree::Tree;

/// A program that defines `model`, and what to call it with.
pub struct Case {
    pub seed: u64,
    pub tree: Tree,
    /// `x`, `y`, `xs`, `ys`, `w`, `zs` and `rs`, which are differentiated. `zs` may be empty, and `rs` ragged or empty.
    pub point: Json,
    /// A tangent of the point.
    pub direction: Json,
    /// `k`, `ds` and `picks`.
    pub data: Json,
}

/// On both sides of the widths of vectors, unrolled loops and strips.
const LENGTHS: [usize; 18] = [1, 2, 3, 4, 5, 7, 8, 9, 12, 15, 16, 17, 23, 31, 32, 33, 41, 67];

impl Case {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let n = LENGTHS[rng.usize(..LENGTHS.len())];
        let choices = if rng.u8(..5) == 0 { LENGTHS.len() - 2 } else { 6 };
        let m = LENGTHS[rng.usize(..choices)];
        let picks: Vec<usize> = (0..n).map(|_| rng.usize(..m)).collect();
        let data = json!([rng.i64(0..5), reals(&mut rng, n), picks]);
        let any_length = |rng: &mut Rng| rng.choice([0, 0, 1, 2, 3, 3, 8, 9, 18]).unwrap();
        let (short, width) = (any_length(&mut rng), any_length(&mut rng));
        // Runs of equal rows let groups of lanes form between the odd ones.
        let odd = rng.u8(1..12);
        let widths: Vec<_> =
            (0..any_length(&mut rng)).map(|_| if rng.u8(..odd) == 0 { any_length(&mut rng) } else { width }).collect();
        let mut point = || {
            let w: Vec<_> = (0..n).map(|_| reals(&mut rng, m)).collect();
            let rs: Vec<_> = widths.iter().map(|&width| reals(&mut rng, width)).collect();
            let [x, y, xs, ys, zs] = [1, 1, n, m, short].map(|count| reals(&mut rng, count));
            json!([x[0], y[0], xs, ys, w, zs, rs])
        };
        Self { seed, point: point(), direction: point(), data, tree: writer::program(rng, n, m) }
    }
}

fn reals(rng: &mut Rng, count: usize) -> Vec<f64> {
    (0..count).map(|_| f64::from(rng.i32(-1_500_000..1_500_000)) / 1e6).collect()
}
