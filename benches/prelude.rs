//! The value and the gradient of every prelude function and derivative operator, on one thread:
//! `cargo bench --bench prelude [FILTER]`.
//!
//! Vectors have 1,000 elements, so a time in microseconds is also one in nanoseconds per element.

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use gradlift::jit::Options;

const LENGTH: usize = 1000;
const ORDERS: [usize; 3] = [4, 32, 500];

const UNARY: &str = "sqrt cbrt exp expm1 log ln log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh atanh \
    erf erfc lgamma digamma sigmoid softplus sinc relu sign floor ceil round abs";
const BINARY: &str = "pow atan2 hypot logaddexp xlogy min max";

/// Of an element `t`, whose index is `i`.
const ELEMENTS: &[&str] = &[
    "acosh(1 + t)",
    "clamp(t, 0.3, 0.6)",
    "if is_nan(t) { 0.0 } else { t }",
    "if is_finite(t) { t } else { 0.0 }",
    "real(i) * t",
    "real(int(10 * t)) * t",
    "real(div(i, 3)) * t",
    "uniform(1, i) * t",
    "normal(1, i) * t",
    "deriv(|u| u * sin(u), t)",
    "root(|u| u^3 + u - t, 0.0, 1.0)",
    "fixpoint(|u| t * cos(u) / 2, 0.0, 1e-12)",
];

/// Of a vector `x`.
const VECTORS: &[&str] = &[
    "kept(build(len(x), |i| x[i] + 1))",
    "kept(fill(len(x), x[0]))",
    "kept(map(x, |t| t + 1))",
    "kept(zip_with(x, x, |t, u| t * u))",
    "fold(x, 0.0, |all, t| all / 2 + t)",
    "kept(scan(x, 0.0, |all, t| all / 2 + t))",
    "kept(filter(x, |t| t > 0.5))",
    "kept(fold(x, [], push))",
    "kept(concat(x, x))",
    "kept(reverse(x))",
    "kept(flatten(build(10, |i| x[100 * i..100 * i + 100])))",
    "kept(sort(x))",
    "sum(x)",
    "product(x + 0.5)",
    "dot(x, x)",
    "norm(x)",
    "maximum(x)",
    "minimum(x)",
    "x[argmax(x)]",
    "x[argmin(x)]",
    "logsumexp(x)",
    "kept(softmax(x))",
    "kept(to_array(to_list(x)))",
    "list_fold(to_list(x), 0.0, |t, all| all / 2 + t)",
    "kept(to_array(list_map(to_list(x), |t| t + 1)))",
    "real(list_len(to_list(x))) * x[0]",
    "chain(x)",
    "kept(grad(chain, x))",
    "value_and_grad(chain, x).1[0]",
    "jvp(chain, x, x).1",
    "kept(vjp(links, x, x[1..]).1)",
    "kept(hvp(chain, x, x))",
    "kept(jet(chain, x, [x, x, x, x]).1)",
    "chain(stop_gradient(x)) * x[0]",
    "checkpoint(chain, x)",
    "all_kept(jacobian(links, x[..32]))",
    "all_kept(value_and_jacobian(links, x[..32]).1)",
    "all_kept(hessian(chain, x[..32]))",
];

/// Of a positive definite matrix `m` and a vector `x`.
const MATRICES: &[&str] = &[
    "all_kept(transpose(m))",
    "kept(matvec(m, x))",
    "all_kept(matmul(m, m))",
    "all_kept(cholesky(m))",
    "kept(solve_lower(m, x))",
    "kept(solve(m, x))",
];

/// `kept` needs a whole array in memory, and adds little to its cost.
const LIBRARY: &str = "
    fn kept(x: [real]) -> real { x[argmax(x)] }
    fn all_kept(m: [[real]]) -> real { sum(map(m, |row| dot(row, row))) }
    fn links(x: [real]) -> [real] { build(len(x) - 1, |i| sin(x[i] * x[i + 1])) }
    fn chain(x: [real]) -> real { sum(links(x)) }";

/// Times a body in a random `x` of this length, and in `m`.
fn time(criterion: &mut Criterion, name: &str, body: &str, length: usize, m: &[Vec<f64>]) {
    let source = format!("{LIBRARY} fn main(x: [real], m: [[real]]) -> real {{ {body} }}");
    let function = Options::new().threads(1).grad(&source).unwrap();
    let mut random = fastrand::Rng::with_seed(0);
    let x: Vec<_> = (0..length).map(|_| 0.1 + 0.8 * random.f64()).collect();
    let mut context = function.context();
    let point = context.bind_serde("x", &x).unwrap().bind_serde("m", m).unwrap().point().unwrap();
    let mut gradient = vec![0.0; point.len()];
    assert!(context.call(&point, &mut gradient).unwrap().is_finite(), "{name}");

    let mut group = criterion.benchmark_group(name);
    group.bench_function("value", |b| b.iter(|| context.value(black_box(&point)).unwrap()));
    group.bench_function("gradient", |b| b.iter(|| context.call(black_box(&point), &mut gradient).unwrap()));
}

fn reals(criterion: &mut Criterion) {
    let unary = UNARY.split_whitespace().map(|name| format!("{name}(t)"));
    let binary = BINARY.split_whitespace().map(|name| format!("{name}(t, 1 - t)"));
    for element in unary.chain(binary).chain(ELEMENTS.iter().map(|element| element.to_string())) {
        time(criterion, &element, &format!("sum(build(len(x), |i| {{ let t = x[i]; {element} }}))"), LENGTH, &[]);
    }
}

fn vectors(criterion: &mut Criterion) {
    VECTORS.iter().for_each(|body| time(criterion, body, body, LENGTH, &[]));
}

fn matrices(criterion: &mut Criterion) {
    for order in ORDERS {
        let entry = |i: usize, j: usize| ((i * j + i + j) as f64).sin() + if i == j { order as f64 } else { 0.0 };
        let m: Vec<Vec<_>> = (0..order).map(|i| (0..order).map(|j| entry(i, j)).collect()).collect();
        MATRICES.iter().for_each(|body| time(criterion, &format!("{body} at {order}"), body, order, &m));
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .warm_up_time(Duration::from_millis(10))
        .measurement_time(Duration::from_millis(50))
        .sample_size(10)
        .nresamples(1001);
    targets = reals, vectors, matrices
}
criterion_main!(benches);
