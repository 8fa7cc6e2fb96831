//! Builds for short lengths, and flat matrices.

use gradlift::ErrorKind;
use gradlift::jit::{self, Dense, Grad, Options};

use super::{assert_near, evaluate, options, point};

const REGRESSION: &str = "fn main(w: [real], data xs: [[real]], data ys: [real]) -> real {
    sum(zip_with(xs, ys, |x, y| (tanh(dot(x, w)) - y)^2))
}";

/// A state of `order` reals, stepped through a series.
const FILTER: &str = "fn main(rate: real, order: int, seed: int, data ys: [real]) -> real {
    let mut state = [uniform(seed, 0); order];
    for y in ys { state = build(order, |k| rate * state[(k + 1) % order] + y); }
    dot(state, state)
}";

fn regression(function: &Grad, rows: usize, columns: usize) -> Vec<f64> {
    let mut context = function.context();
    context.bind("xs", Dense::new(point(rows * columns), &[rows, columns]).unwrap()).unwrap();
    evaluate(context.bind("ys", point(rows)).unwrap(), &point(columns))
}

#[test]
fn a_short_length_gets_a_build_and_a_series_does_not() {
    let [own, general] = [true, false].map(|on| options().specialize(on).grad(REGRESSION).unwrap());
    assert_eq!((own.context().builds(), general.context().builds()), (0, 1));
    for (columns, builds) in [(3, 1), (9, 2), (3, 2), (17, 3), (40, 3)] {
        for rows in [1, 2, 7, 16, 100] {
            assert_near(&regression(&own, rows, columns), &regression(&general, rows, columns));
        }
        assert_eq!((own.context().builds(), general.context().builds()), (builds, 1));
    }
}

#[test]
fn an_int_gets_a_build_only_if_it_counts_an_inner_loop() {
    let mut context = options().grad(FILTER).unwrap().context();
    for (order, builds) in [(2, 1), (3, 2), (2, 2)] {
        for seed in 1..4 {
            context.bind("order", order).unwrap().bind("seed", seed).unwrap().bind("ys", point(seed)).unwrap();
            evaluate(&mut context, &[0.5]);
        }
        assert_eq!(context.builds(), builds);
    }
}

#[test]
fn a_short_state_makes_no_array_for_each_step() {
    let objects = |specialize| {
        let mut context = Options::new().specialize(specialize).grad(FILTER).unwrap().context();
        context.bind("order", 3).unwrap().bind("seed", 1).unwrap().bind("ys", point(1000)).unwrap();
        context.call(&[0.5], &mut [0.0]).unwrap();
        context.counters().pool_allocations
    };
    let [own, general] = [true, false].map(objects);
    assert!(own < 10 && general >= 1000, "{own} and {general} objects");
}

#[test]
fn the_bits_of_an_input_do_not_depend_on_other_calls() {
    let [fresh, used] = [(); 2].map(|()| jit::grad(REGRESSION).unwrap());
    [(5, 2), (30, 20), (4, 6), (50, 5)].into_iter().for_each(|(rows, columns)| _ = regression(&used, rows, columns));
    assert_eq!(regression(&fresh, 21, 5), regression(&used, 21, 5));
}

#[test]
fn past_the_bound_the_general_build_serves_and_every_input_keeps_its_bits() {
    let function = jit::grad("|a: [real], b: [real]| sum(a) * sum(b)").unwrap();
    let mut context = function.context();
    let mut sweep = || -> Vec<_> {
        let sizes = (1..=7).flat_map(|a| (1..=7).map(move |b| (a, b)));
        let call = |(a, b)| evaluate(context.bind("a", point(a)).unwrap(), &point(a + b));
        sizes.map(call).collect()
    };
    let first = sweep();
    assert_eq!(first, sweep());
    assert_eq!(context.builds(), 41);
    let x = point(14);
    assert_near(&first[48][14..], &[x[..7].iter().sum::<f64>() * x[7..].iter().sum::<f64>()]);
}

#[test]
fn ragged_and_mismatched_rows_are_what_they_are() {
    let function = options().grad("|w: real, data rows: [[real]]| w * sum(map(rows, |row| row[1] * sum(row)))");
    let mut context = function.unwrap().context();
    assert_eq!(context.bind("rows", [[1.0, 2.0], [3.0, 4.0]]).unwrap().value(&[1.0]).unwrap(), 34.0);
    assert_eq!(context.bind("rows", [vec![1.0, 2.0], vec![3.0, 4.0, 5.0]]).unwrap().value(&[1.0]).unwrap(), 54.0);
    assert_eq!(context.bind("rows", [[1.0], [3.0]]).unwrap().value(&[1.0]).unwrap_err().kind(), ErrorKind::Runtime);

    let mut context = options().grad(REGRESSION).unwrap().context();
    context.bind("xs", [[1.0, 2.0]]).unwrap().bind("ys", [1.0]).unwrap();
    assert_eq!(context.value(&[1.0; 3]).unwrap_err().kind(), ErrorKind::Runtime);
}

#[test]
fn the_native_pointer_serves_every_build() {
    let function = jit::grad("|x: [real]| dot(x, x)").unwrap();
    let native = function.as_ptr();
    for n in [2, 3, 30, 2] {
        let (x, mut gradient) = (vec![3.0; n], vec![0.0; n]);
        // SAFETY: the function is alive, and each vector has `n` reals.
        let value = unsafe { native(n as u32, x.as_ptr(), gradient.as_mut_ptr(), std::ptr::null_mut()) };
        assert_eq!((value, gradient), (9.0 * n as f64, vec![6.0; n]));
    }
    assert_eq!(function.context().builds(), 3);
}

#[test]
fn a_host_can_compile_ahead() {
    let function = jit::grad(REGRESSION).unwrap();
    function.context().bind("xs", [[0.0; 4]]).unwrap().bind("ys", [0.0]).unwrap().compile(&[0.0; 4]).unwrap();
    assert_eq!(function.context().builds(), 1);
    regression(&function, 12, 4);
    assert_eq!(function.context().builds(), 1);
}

#[test]
fn a_flat_slice_binds_as_a_matrix_or_a_tensor() {
    let mut context = jit::program("|data t: [[[int]]], data m: [[real]]| (t[1][0], m)").unwrap().context();
    context.bind("t", Dense::new(Vec::from_iter(0..12_i64), &[2, 2, 3]).unwrap()).unwrap();
    context.bind("m", Dense::new(vec![1, 2, 3, 4], &[2, 2]).unwrap()).unwrap();
    assert_eq!(context.run().unwrap().to_string(), "[[6, 7, 8], [[1.0, 2.0], [3.0, 4.0]]]");
    context.bind("m", Dense::new(Vec::<f64>::new(), &[2, 0]).unwrap()).unwrap();
    assert_eq!(context.run().unwrap().to_string(), "[[6, 7, 8], [[], []]]");

    assert_eq!(context.bind("m", Dense::new([1.0; 2], &[2]).unwrap()).unwrap_err().kind(), ErrorKind::Input);
    for dimensions in [&[][..], &[3], &[usize::MAX, 2], &[usize::MAX, 0]] {
        assert_eq!(Dense::new([0.0; 0], dimensions).unwrap_err().kind(), ErrorKind::Input);
    }
}
