//! A gradient on one thread and on all, for one caller and for a caller on each core: `cargo bench --bench threads`.

use std::time::Instant;

use criterion::{Criterion, criterion_group, criterion_main};
use gradlift::jit::Options;
use serde_json::json;

const GMM: &str = include_str!("gradbench/programs/evals/gmm.gl");
const BA: &str = include_str!("gradbench/programs/evals/ba.gl");
const MIXTURE: &str = "
    fn main(means: [real], data ys: [real]) -> real {
        sum(map(ys, |y| logsumexp(map(means, |mean| -(y - mean)^2 / 2))))
    }";

fn choices() -> [(&'static str, Options); 2] {
    [("one thread", Options::new().threads(1)), ("default", Options::new())]
}

fn threads(criterion: &mut Criterion) {
    let reals = |count: usize| (0..count).map(|i| 3.0 * (i as f64).sin()).collect::<Vec<_>>();
    let cores = std::thread::available_parallelism().unwrap().get();
    for (points, callers) in [(10, 1), (1_000, 1), (10_000, 1), (100_000, 1), (100_000, cores)] {
        let (means, ys) = (reals(16), reals(points));
        let mut group = criterion.benchmark_group(format!("{points} points, {callers} calling"));
        for (name, options) in choices() {
            let f = options.grad(MIXTURE).unwrap();
            let mut contexts: Vec<_> = (0..callers).map(|_| f.context()).collect();
            contexts.iter_mut().for_each(|context| _ = context.bind("ys", &ys).unwrap());
            let mut call_on_each = |calls| {
                let start = Instant::now();
                std::thread::scope(|scope| {
                    for context in &mut contexts {
                        let (means, mut gradient) = (&means, means.clone());
                        scope.spawn(move || (0..calls).for_each(|_| _ = context.call(means, &mut gradient).unwrap()));
                    }
                });
                start.elapsed()
            };
            group.bench_function(name, |bencher| bencher.iter_custom(&mut call_on_each));
        }
    }
}

/// GradBench's Jacobians are timed with the allocation of their results. These write to a buffer that the caller keeps.
fn jacobians(criterion: &mut Criterion) {
    let real = |i: usize| (i as f64).sin();
    let rows = |height, width| -> Vec<Vec<f64>> {
        (0..height).map(|i| (0..width).map(|j| real(i * width + j)).collect()).collect()
    };
    let mixture = json!({
        "alpha": rows(1, 50)[0], "mu": rows(50, 32), "q": rows(50, 32), "l": rows(50, 32 * 31 / 2), "x": rows(10_000, 32),
        "m": 0, "gamma": 1.0,
    });
    let camera = |c: &Vec<f64>| json!({ "rotation": c[..3], "center": c[3..6], "focal_length": c[6], "principal_point": c[7..9], "distortion": c[9..] });
    let observation =
        |i| json!({ "camera": i % 93, "point": i % 60_000, "weight": real(i), "feature": [real(i + 1), 1.0] });
    let scene = json!({
        "cameras": Vec::from_iter(rows(93, 11).iter().map(camera)),
        "points": rows(60_000, 3),
        "observations": Vec::from_iter((0..300_000).map(observation)),
    });
    for (name, options) in choices() {
        let mut gmm = options.clone().entry("objective").grad(GMM).unwrap().context();
        let x = gmm.bind_json_object(&mixture.to_string()).unwrap().point().unwrap();
        let mut result = x.clone();
        criterion.bench_function(&format!("gmm/{name}"), |bencher| bencher.iter(|| gmm.call(&x, &mut result).unwrap()));

        let mut ba = options.entry("sparse_jacobian").function(BA).unwrap().context();
        let mut result = ba.bind_json_object(&scene.to_string()).unwrap().evaluate(&[]).unwrap();
        criterion.bench_function(&format!("ba/{name}"), |bencher| bencher.iter(|| ba.call(&[], &mut result).unwrap()));
    }
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10).warm_up_time(std::time::Duration::from_millis(300)).measurement_time(std::time::Duration::from_secs(1));
    targets = threads, jacobians
}
criterion_main!(benches);
