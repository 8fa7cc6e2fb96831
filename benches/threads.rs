//! A gradient on one thread and on all, for one caller and for a caller on each core: `cargo bench --bench threads`.

use std::time::Instant;

use criterion::{Criterion, criterion_group, criterion_main};
use gradlift::jit::Options;

const MIXTURE: &str = "
    fn main(means: [real], data ys: [real]) -> real {
        sum(map(ys, |y| logsumexp(map(means, |mean| -(y - mean)^2 / 2))))
    }";

fn threads(criterion: &mut Criterion) {
    let reals = |count: usize| (0..count).map(|i| 3.0 * (i as f64).sin()).collect::<Vec<_>>();
    let cores = std::thread::available_parallelism().unwrap().get();
    for (points, callers) in [(10, 1), (1_000, 1), (10_000, 1), (100_000, 1), (100_000, cores)] {
        let (means, ys) = (reals(16), reals(points));
        let mut group = criterion.benchmark_group(format!("{points} points, {callers} calling"));
        for (name, options) in [("one thread", Options::new().threads(1)), ("default", Options::new())] {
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

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(10).warm_up_time(std::time::Duration::from_millis(300)).measurement_time(std::time::Duration::from_secs(1));
    targets = threads
}
criterion_main!(benches);
