//! Compiled gradients beside hand-written Rust ones, on one thread: `cargo bench --bench models [FILTER]`.
//!
//! | group | compares |
//! |---|---|
//! | `gradient` | each model, written with loops and with combinators, with the gradient written by hand |
//! | `derivatives` | the value, the gradient, a Jacobian-vector and a Hessian-vector product |
//! | `directions` | a Jacobian in each mode and a Hessian with the value, where the primal is the dear part |
//! | `jet` | orders 8 to 64 |
//! | `call` | the cost of a call, on Rosenbrock's function |
//!
//! Results are checked to agree before anything is timed.

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use gradlift::jit::{Context, CpuLevel, GradFn, Options};

const LOGISTIC: [&str; 2] = [
    "fn loss(w: [real], data xs: [[real]], data ys: [real]) -> real {
        let mut total = 0.0;
        for i in 0..len(xs) {
            let mut z = 0.0;
            for j in 0..len(w) { z += w[j] * xs[i][j]; }
            total += softplus(z) - ys[i] * z;
        }
        total
    }",
    "fn loss(w: [real], data xs: [[real]], data ys: [real]) -> real {
        sum(zip_with(xs, ys, |x, y| { let z = dot(w, x); softplus(z) - y * z }))
    }",
];

#[inline(always)]
fn logistic(w: &[f64], xs: &[Vec<f64>], ys: &[f64], gradient: &mut [f64]) -> f64 {
    gradient.fill(0.0);
    let mut total = 0.0;
    for (x, y) in xs.iter().zip(ys) {
        let z: f64 = w.iter().zip(x).map(|(w, x)| w * x).sum();
        let small = (-z.abs()).exp();
        total += z.max(0.0) + small.ln_1p() - y * z;
        let slope = if z > 0.0 { 1.0 } else { small } / (1.0 + small) - y;
        gradient.iter_mut().zip(x).for_each(|(gradient, x)| *gradient += slope * x);
    }
    total
}

/// `w` holds each peak's height, centre and width.
const GAUSSIANS: [&str; 2] = [
    "fn loss(w: [real], data ts: [real], data ys: [real]) -> real {
        let mut total = 0.0;
        for i in 0..len(ts) {
            let mut fit = 0.0;
            for k in 0..div(len(w), 3) { fit += w[3 * k] * exp(-((ts[i] - w[3 * k + 1]) / w[3 * k + 2])^2); }
            total += (fit - ys[i])^2;
        }
        total
    }",
    "fn loss(w: [real], data ts: [real], data ys: [real]) -> real {
        let fit = |t| sum(build(div(len(w), 3), |k| w[3 * k] * exp(-((t - w[3 * k + 1]) / w[3 * k + 2])^2)));
        sum(zip_with(ts, ys, |t, y| (fit(t) - y)^2))
    }",
];

#[inline(always)]
fn gaussians(w: &[f64], ts: &[f64], ys: &[f64], gradient: &mut [f64], bells: &mut [(f64, f64)]) -> f64 {
    gradient.fill(0.0);
    let (peaks, slopes, mut total) = (w.as_chunks().0, gradient.as_chunks_mut::<3>().0, 0.0);
    for (t, y) in ts.iter().zip(ys) {
        let mut residual = -y;
        for ([height, centre, width], kept) in peaks.iter().zip(&mut *bells) {
            let z = (t - centre) / width;
            *kept = (z, (-z * z).exp());
            residual += height * kept.1;
        }
        total += residual * residual;
        for (([height, _, width], (z, bell)), slopes) in peaks.iter().zip(&*bells).zip(&mut *slopes) {
            let by_height = 2.0 * residual * bell;
            let by_centre = by_height * height * 2.0 * z / width;
            *slopes = [slopes[0] + by_height, slopes[1] + by_centre, slopes[2] + by_centre * z];
        }
    }
    total
}

const LOG_SUM_EXP: [&str; 2] = [
    "fn loss(w: [real]) -> real {
        let mut top = w[0];
        for i in 1..len(w) { top = max(top, w[i]); }
        let mut total = 0.0;
        for i in 0..len(w) { total += exp(w[i] - top); }
        top + log(total)
    }",
    "fn loss(w: [real]) -> real {
        let top = maximum(w);
        top + log(sum(map(w, |x| exp(x - top))))
    }",
];

#[inline(always)]
fn log_sum_exp(w: &[f64], gradient: &mut [f64]) -> f64 {
    let top = w.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let mut total = 0.0;
    for (gradient, x) in gradient.iter_mut().zip(w) {
        *gradient = (x - top).exp();
        total += *gradient;
    }
    let scale = 1.0 / total;
    gradient.iter_mut().for_each(|gradient| *gradient *= scale);
    top + total.ln()
}

enum Data {
    Logistic { xs: Vec<Vec<f64>>, ys: Vec<f64> },
    Gaussians { ts: Vec<f64>, ys: Vec<f64> },
    LogSumExp,
}

struct Model {
    name: String,
    /// With loops, and with combinators.
    sources: [&'static str; 2],
    w: Vec<f64>,
    data: Data,
}

/// Numbers between -1 and 1 that are the same on every run.
fn numbers(seed: usize, count: usize) -> Vec<f64> {
    (0..count).map(|index| (1e4 * ((seed * 7919 + index) as f64).sin()).fract()).collect()
}

impl Model {
    fn logistic(rows: usize, features: usize) -> Model {
        let xs = (0..rows).map(|row| numbers(row + 2, features)).collect();
        let data = Data::Logistic { xs, ys: numbers(1, rows).iter().map(|&y| f64::from(y > 0.0)).collect() };
        Model { name: format!("logistic {rows}x{features}"), sources: LOGISTIC, w: numbers(0, features), data }
    }

    fn gaussians(points: usize, peaks: usize) -> Model {
        let w = numbers(0, 3 * peaks).chunks(3).flat_map(|peak| [peak[0], peak[1], 0.5 + 0.25 * peak[2]]).collect();
        let data = Data::Gaussians { ts: numbers(1, points), ys: numbers(2, points) };
        Model { name: format!("gaussians {points}x{peaks}"), sources: GAUSSIANS, w, data }
    }

    fn log_sum_exp(length: usize) -> Model {
        let w = numbers(0, length).iter().map(|x| 5.0 * x).collect();
        Model { name: format!("logsumexp {length}"), sources: LOG_SUM_EXP, w, data: Data::LogSumExp }
    }

    fn all() -> [Model; 6] {
        [
            Model::logistic(100, 8),
            Model::logistic(10_000, 64),
            Model::gaussians(100, 3),
            Model::gaussians(10_000, 16),
            Model::log_sum_exp(100),
            Model::log_sum_exp(100_000),
        ]
    }

    fn bind<'a, F>(&'a self, mut context: Context<'a, F>) -> Context<'a, F> {
        match &self.data {
            Data::Logistic { xs, ys } => _ = context.bind("xs", xs).unwrap().bind("ys", ys).unwrap(),
            Data::Gaussians { ts, ys } => _ = context.bind("ts", ts).unwrap().bind("ys", ys).unwrap(),
            Data::LogSumExp => {}
        }
        context
    }

    /// An entry with one more `data` parameter, in whose body `f` is the loss as a function of `w` alone.
    fn around_loss(&self, parameter: &str, result: &str, body: &str) -> String {
        let (parameters, arguments) = match self.data {
            Data::Logistic { .. } => ("data xs: [[real]], data ys: [real]", "xs, ys"),
            Data::Gaussians { .. } => ("data ts: [real], data ys: [real]", "ts, ys"),
            Data::LogSumExp => ("", ""),
        };
        let head = format!("fn main(w: [real], data {parameter}, {parameters}) -> {result}");
        format!("{}\n{head} {{ let f = |w| loss(w, {arguments}); {body} }}", self.sources[1])
    }

    #[inline(always)]
    fn by_hand(&self, w: &[f64], gradient: &mut [f64], scratch: &mut [(f64, f64)]) -> f64 {
        match &self.data {
            Data::Logistic { xs, ys } => logistic(w, xs, ys, gradient),
            Data::Gaussians { ts, ys } => gaussians(w, ts, ys, gradient, scratch),
            Data::LogSumExp => log_sum_exp(w, gradient),
        }
    }
}

type ByHand = unsafe fn(&Model, &[f64], &mut [f64], &mut [(f64, f64)]) -> f64;

/// [`Model::by_hand`] built for each set of instructions that this CPU has, since the widest is not always the fastest.
fn builds_by_hand() -> Vec<(&'static str, ByHand)> {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,fma,bmi1,bmi2")]
        fn avx2(model: &Model, w: &[f64], gradient: &mut [f64], scratch: &mut [(f64, f64)]) -> f64 {
            model.by_hand(w, gradient, scratch)
        }
        #[target_feature(enable = "avx512f,avx512vl,avx512dq,avx512bw,bmi1,bmi2")]
        fn avx512(model: &Model, w: &[f64], gradient: &mut [f64], scratch: &mut [(f64, f64)]) -> f64 {
            model.by_hand(w, gradient, scratch)
        }
        match CpuLevel::detect() {
            CpuLevel::Avx512 => return vec![("by hand, AVX2", avx2), ("by hand, AVX-512", avx512)],
            CpuLevel::Avx2 => return vec![("by hand, AVX2", avx2)],
            CpuLevel::Baseline => {}
        }
    }
    vec![("by hand", Model::by_hand)]
}

fn options() -> Options {
    Options::new().threads(1).keep_data_work(false)
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[track_caller]
fn assert_close(got: &[f64], wanted: &[f64], tolerance: f64) {
    let scale = wanted.iter().fold(0.0, |scale: f64, real| scale.max(real.abs()));
    assert_eq!(got.len(), wanted.len());
    got.iter().zip(wanted).for_each(|(a, b)| assert!((a - b).abs() <= tolerance * scale, "{a} is not {b}"));
}

fn reference(model: &Model, w: &[f64]) -> (f64, Vec<f64>) {
    let mut gradient = vec![0.0; model.w.len()];
    (model.by_hand(w, &mut gradient, &mut vec![(0.0, 0.0); model.w.len()]), gradient)
}

fn gradients(criterion: &mut Criterion) {
    for model in &Model::all() {
        let mut group = criterion.benchmark_group(format!("gradient/{}", model.name));
        let (value, wanted) = reference(model, &model.w);
        let (mut gradient, mut scratch) = (vec![0.0; wanted.len()], vec![(0.0, 0.0); wanted.len()]);
        for (name, by_hand) in builds_by_hand() {
            group.bench_function(name, |b| {
                // SAFETY: the CPU has the instructions of each build.
                b.iter(|| unsafe { by_hand(model, black_box(&model.w), &mut gradient, &mut scratch) })
            });
        }
        for (form, source) in ["loops", "combinators"].into_iter().zip(model.sources) {
            let mut context = model.bind(options().grad(source).unwrap().context());
            gradient.fill(f64::NAN);
            assert_close(&[context.call(&model.w, &mut gradient).unwrap()], &[value], 1e-10);
            assert_close(&gradient, &wanted, 1e-10);
            group.bench_function(form, |b| b.iter(|| context.call(black_box(&model.w), &mut gradient).unwrap()));
        }
    }
}

fn derivatives(criterion: &mut Criterion) {
    for model in &Model::all() {
        let mut group = criterion.benchmark_group(format!("derivatives/{}", model.name));
        let ((value, wanted), w, v) = (reference(model, &model.w), &model.w, numbers(3, model.w.len()));
        let (mut gradient, mut product, mut pair) = (vec![0.0; w.len()], vec![0.0; w.len()], [0.0; 2]);

        let source = model.around_loss("v: [real]", "(real, real)", "jvp(f, w, v)");
        let mut jvp = model.bind(options().function(&source).unwrap().context());
        jvp.bind("v", &v).unwrap().call(w, &mut pair).unwrap();
        assert_close(&pair, &[value, dot(&wanted, &v)], 1e-10);

        let mut hvp = model.bind(options().hvp(model.sources[1]).unwrap().context());
        hvp.call(w, &v, &mut gradient, &mut product).unwrap();
        let moved = |step: f64| Vec::from_iter(w.iter().zip(&v).map(|(w, v)| w + step * v));
        let [ahead, behind] = [1e-6, -1e-6].map(|step| reference(model, &moved(step)).1);
        assert_close(&product, &Vec::from_iter(ahead.iter().zip(behind).map(|(a, b)| (a - b) / 2e-6)), 1e-6);

        group.bench_function("value", |b| b.iter(|| hvp.value(black_box(w)).unwrap()));
        group.bench_function("jvp", |b| b.iter(|| jvp.call(black_box(w), &mut pair).unwrap()));
        group.bench_function("gradient", |b| b.iter(|| hvp.gradient(black_box(w), &mut gradient).unwrap()));
        group.bench_function("hvp", |b| b.iter(|| hvp.call(black_box(w), &v, &mut gradient, &mut product).unwrap()));
    }
}

/// Every step searches for a root, which costs far more than its derivative.
const IMPLICIT_STEPS: &str = "
    fn model(w: [real]) -> real {
        let mut y = 1.0;
        for step in 0..200 { y = root(|next| next + 0.1 * erf(next) - y - 0.01 * w[step % len(w)], -20, 20); }
        y
    }
    fn tall(w: [real]) -> [real] { model(w) * push(w, 1) }
    fn wide(w: [real]) -> [real] { model(w) * w[1..] }";

fn directions(criterion: &mut Criterion) {
    let entry = |name| options().entry(name);
    let hessian = entry("model").hessian(IMPLICIT_STEPS).unwrap();
    let [tall, wide] = ["tall", "wide"].map(|name| entry(name).jacobian(IMPLICIT_STEPS).unwrap());
    for n in [8, 64] {
        let mut group = criterion.benchmark_group(format!("directions/{n} inputs"));
        let (w, mut wanted, mut y, mut matrix) =
            (numbers(0, n), vec![0.0; n], vec![0.0; n + 1], vec![0.0; (n + 1) * n]);
        let value = hessian.gradient(&w, &mut wanted).unwrap();
        tall.call(&w, &mut y, &mut matrix).unwrap();
        assert_close(&matrix[n * n..], &wanted, 1e-10);
        wide.call(&w, &mut y[2..], &mut matrix[2 * n..]).unwrap();
        assert_close(&matrix[2 * n..][..2], &[w[1] * wanted[0], w[1] * wanted[1] + value], 1e-10);
        hessian.call(&w, &mut y[1..], &mut matrix[n..]).unwrap();
        assert_close(&y[1..], &wanted, 1e-10);

        group.bench_function("value", |b| b.iter(|| hessian.value(black_box(&w)).unwrap()));
        group.bench_function("columns", |b| b.iter(|| tall.call(black_box(&w), &mut y, &mut matrix).unwrap()));
        group.bench_function("rows", |b| {
            b.iter(|| wide.call(black_box(&w), &mut y[2..], &mut matrix[2 * n..]).unwrap())
        });
        group.bench_function("hessian", |b| {
            b.iter(|| hessian.call(black_box(&w), &mut y[1..], &mut matrix[n..]).unwrap())
        });
    }
}

fn jets(criterion: &mut Criterion) {
    for model in &[Model::logistic(100, 8), Model::gaussians(100, 3), Model::log_sum_exp(100)] {
        let mut group = criterion.benchmark_group(format!("jet/{}", model.name));
        let source = model.around_loss("curve: [[real]]", "[real]", "jet(f, w, curve).1");
        let mut jet = model.bind(options().function(&source).unwrap().context());
        for order in [8, 16, 32, 64] {
            let curve: Vec<_> = (0..order).map(|k| numbers(3 + k, model.w.len())).collect();
            let (first, mut derivatives) = (dot(&reference(model, &model.w).1, &curve[0]), vec![0.0; order]);
            jet.bind("curve", curve).unwrap().call(&model.w, &mut derivatives).unwrap();
            assert_close(&derivatives[..1], &[first], 1e-10);
            let name = format!("order {order}");
            group.bench_function(name, |b| b.iter(|| jet.call(black_box(&model.w), &mut derivatives).unwrap()));
        }
    }
}

unsafe extern "C" fn rosenbrock(_: u32, x: *const f64, gradient: *mut f64, _: *mut std::ffi::c_void) -> f64 {
    // SAFETY: callers give two reals at each address.
    let ([x, y], gradient) = unsafe { (x.cast::<[f64; 2]>().read(), &mut *gradient.cast::<[f64; 2]>()) };
    let (near, valley) = (1.0 - x, y - x * x);
    *gradient = [-2.0 * near - 400.0 * x * valley, 200.0 * valley];
    near * near + 100.0 * valley * valley
}

fn calls(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("call");
    let f = options().grad("|x, y| (1 - x)^2 + 100 * (y - x^2)^2").unwrap();
    let (x, mut gradient, mut context) = ([-1.2, 1.0], [0.0; 2], f.context());
    for (name, native) in [("by hand", rosenbrock as GradFn), ("pointer", f.as_ptr())] {
        // SAFETY: `f` is alive, and both arrays have two reals.
        let call =
            |out: &mut [f64; 2]| unsafe { black_box(native)(2, x.as_ptr(), out.as_mut_ptr(), std::ptr::null_mut()) };
        assert_close(&[call(&mut gradient), gradient[0], gradient[1]], &[24.2, -215.6, -88.0], 1e-14);
        group.bench_function(name, |b| b.iter(|| call(&mut gradient)));
    }
    group.bench_function("safe", |b| b.iter(|| f.call(black_box(&x[..]), black_box(&mut gradient[..])).unwrap()));
    group.bench_function("context", |b| {
        b.iter(|| context.call(black_box(&x[..]), black_box(&mut gradient[..])).unwrap())
    });

    let f = options().grad("|p: [real]| (1 - p[0])^2 + 100 * (p[1] - p[0]^2)^2").unwrap();
    group.bench_function("safe, an array", |b| b.iter(|| f.call(black_box(&x[..]), &mut gradient).unwrap()));
    let native = f.as_ptr();
    // SAFETY: `f` is alive, and both arrays have two reals.
    let mut call = || unsafe { black_box(native)(2, x.as_ptr(), gradient.as_mut_ptr(), std::ptr::null_mut()) };
    group.bench_function("pointer, an array", |b| b.iter(&mut call));

    let f =
        options().grad("|p: [real]| sum(build(len(p) - 1, |i| (1 - p[i])^2 + 100 * (p[i + 1] - p[i]^2)^2))").unwrap();
    group.bench_function("safe, a sum", |b| b.iter(|| f.call(black_box(&x[..]), &mut gradient).unwrap()));
}

criterion_group! {
    name = benches;
    config = Criterion::default().warm_up_time(Duration::from_millis(200)).measurement_time(Duration::from_secs(1));
    targets = gradients, derivatives, directions, jets, calls
}
criterion_main!(benches);
