//! The time from source to a callable gradient: `cargo bench --bench compile [FILTER]`.
//!
//! | group | measures |
//! |---|---|
//! | `small` | typical programs, in a process that has compiled before |
//! | `growth` | programs of one shape at 1,000 to 100,000 operations; a steady throughput means linear time |
//! | `nests` | one function of 300 statements, most of them nests of loops over matrices |

use std::time::Duration;

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput, criterion_group, criterion_main};
use gradlift::jit;

const SMALL: [(&str, &str); 4] = [
    ("rosenbrock", "|x, y| (1 - x)^2 + 100 * (y - x^2)^2"),
    (
        "logistic",
        "fn loss(w: [real], data xs: [[real]], data ys: [real]) -> real {
            sum(zip_with(xs, ys, |x, y| softplus(-y * dot(w, x))))
        }",
    ),
    (
        "pendulum",
        "fn miss(gravity: real, steps: int) -> real {
            let slope = |y: [real]| [y[1], -gravity * sin(y[0])];
            let mut y = [1.0, 0.0];
            for _ in 0..steps { y += 0.01 * slope(y + 0.005 * slope(y)); }
            dot(y, y)
        }",
    ),
    (
        "network",
        "struct Layer { w: [[real]], b: [real] }
        fn loss(net: [Layer], data xs: [[real]], data ys: [real]) -> real {
            let predict = |x| fold(net, x, |h, layer| map(matvec(layer.w, h) + layer.b, tanh));
            sum(zip_with(xs, ys, |x, y| (predict(x)[0] - y)^2))
        }",
    ),
];

/// A program made of `item` and `statement` repeated, with `#` for the number of the copy and `@` for the next one.
struct Shape {
    name: &'static str,
    /// The operations of one copy.
    operations: usize,
    item: &'static str,
    statement: &'static str,
}

const SHAPES: [Shape; 7] = [
    Shape { name: "sines", operations: 3, item: "", statement: "s += sin(x + #.5);" },
    Shape { name: "straight", operations: 4, item: "", statement: "s = s * x + sin(s) * #.5;" },
    Shape { name: "lets", operations: 4, item: "", statement: "let t# = s * x + #.5; let s = t# * t# - x;" },
    Shape { name: "branches", operations: 5, item: "", statement: "if s > #.5 { s = sin(s) * x; } else { s += x; }" },
    Shape { name: "updates", operations: 5, item: "", statement: "a[@] = a[#] * x;" },
    Shape { name: "loops", operations: 5, item: "", statement: "for e in a { s = s * e + #.5; }" },
    Shape {
        name: "functions",
        operations: 5,
        item: "fn f#(s: real, x: real) -> real { s * x + sin(s) * #.5 }",
        statement: "s = f#(s, x);",
    },
];

impl Shape {
    fn source(&self, operations: usize) -> String {
        let repeat = |text: &str| -> String {
            let copy = |k: usize| text.replace('#', &k.to_string()).replace('@', &(k + 1).to_string()) + "\n";
            (0..operations / self.operations).map(copy).collect()
        };
        let (items, statements) = (repeat(self.item), repeat(self.statement));
        format!("{items} fn main(mut a: [real], mut s: real, x: real) -> real {{ {statements} s + a[0] }}")
    }
}

/// Statements on the matrices `A`, `B` and `C` and the vectors `U` and `V`, with `#` for a constant.
const NESTS: [&str; 8] = [
    "for i in 0..n { for j in 0..n { let mut t = 0.0; for k in 0..n { t += A[i][k] * B[k][j]; } C[i][j] = # * t; } }",
    "for i in 0..n { let mut t = #; for j in 0..n { t += A[i][j] * U[j]; } V[i] = tanh(t); }",
    "for i in 1..n - 1 { for j in 1..n - 1 { C[i][j] = # * (A[i - 1][j] + A[i + 1][j] + A[i][j - 1] + A[i][j + 1]); } }",
    "for i in 0..n { for j in 0..i { V[i] -= # * A[i][j] * V[j]; } }",
    "for i in 0..n { for k in 0..n { for j in 0..n { C[i][j] += # * A[i][k] * B[k][j]; } } }",
    "for i in 0..n { for j in 0..n { s += exp(-# * A[i][j] * U[j]); } }",
    "for i in 0..n { for j in 0..n { C[i][j] += # * U[i] * V[j]; } }",
    "for i in 0..n { V[i] = # * V[i] + s * U[i]; }",
];

fn nests(criterion: &mut Criterion) {
    let statement = |k: usize| {
        let mut text = NESTS[k % NESTS.len()].replace('#', &format!("0.{k:03}1"));
        for (shift, name) in ['A', 'B', 'C'].into_iter().enumerate() {
            text = text.replace(name, ["a", "b", "c"][(k + shift) % 3]);
        }
        text.replace('U', ["u", "v", "w"][k % 3]).replace('V', ["v", "w", "u"][k % 3]) + "\n"
    };
    let source = format!(
        "fn main(mut a: [[real]], mut b: [[real]], mut c: [[real]], mut u: [real], mut v: [real], mut w: [real]) -> real {{
            let (n, mut s) = (len(u), 0.0);
            {}
            s + sum(u + v + w) + sum(map(a + b + c, sum))
        }}",
        (0..300).map(statement).collect::<String>()
    );
    let mut group = criterion.benchmark_group("nests");
    group.sampling_mode(SamplingMode::Flat).sample_size(10);
    group.warm_up_time(Duration::from_millis(100)).measurement_time(Duration::from_secs(10));
    group.bench_function("300", |bencher| bencher.iter(|| compile(&source)));
}

/// The general build, which is made at once.
fn compile(source: &str) -> jit::Grad {
    jit::Options::new().specialize(false).grad(source).unwrap()
}

fn small(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("small");
    group.warm_up_time(Duration::from_millis(300)).measurement_time(Duration::from_secs(2));
    for (name, source) in SMALL {
        group.bench_function(name, |bencher| bencher.iter(|| compile(source)));
    }
}

fn growth(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("growth");
    group.sampling_mode(SamplingMode::Flat).sample_size(10);
    group.warm_up_time(Duration::from_millis(100)).measurement_time(Duration::from_secs(1));
    for shape in &SHAPES {
        for operations in [1_000, 10_000, 100_000] {
            let (id, source) = (BenchmarkId::new(shape.name, operations), shape.source(operations));
            group.throughput(Throughput::Elements(operations as u64));
            group.bench_function(id, |bencher| bencher.iter(|| compile(&source)));
        }
    }
}

criterion_group!(benches, small, growth, nests);
criterion_main!(benches);
