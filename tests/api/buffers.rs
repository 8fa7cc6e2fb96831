//! Results that generated code writes straight to the caller's buffer.

use gradlift::jit::{self, Options};
use gradlift::{ErrorKind, Limits};

#[test]
fn a_gradient_ignores_what_its_buffer_held() {
    let f = Options::new().verify(true).grad("|s, p: [real]| s * p[0] * p[len(p) - 1]").unwrap();
    let mut context = f.context();
    for length in [3, 9, 40] {
        let (x, mut gradient) = ((2..).take(length).map(f64::from).collect::<Vec<_>>(), vec![f64::NAN; length]);
        let (last, mut wanted) = (x[length - 1], vec![0.0; length]);
        (wanted[0], wanted[1], wanted[length - 1]) = (3.0 * last, 2.0 * last, 6.0);
        assert_eq!((context.call(&x, &mut gradient).unwrap(), &gradient), (6.0 * last, &wanted));
        assert_eq!(context.call(&x, &mut gradient[1..]).unwrap_err().kind(), ErrorKind::Input);
    }
    assert_eq!(context.counters().pool_allocations, 0);
}

#[test]
fn a_gradient_that_runs_again_guarded_starts_from_zeros() {
    let f = jit::grad("|p: [real]| 3 * p[0] + p[2] * sqrt(p[1])").unwrap();
    for length in [3, 40] {
        let (mut context, mut gradient) = (f.context(), vec![1.0; length]);
        for _ in 0..2 {
            context.call(&vec![0.0; length], &mut gradient).unwrap();
            assert_eq!((gradient[0], &gradient[1..]), (3.0, &vec![0.0; length - 1][..]));
        }
    }
}

#[test]
fn repeated_calls_see_new_points_data_and_failures() {
    for total in ["k * p[0] * sqrt(p[1])", "k * sum(build(len(p) - 1, |i| p[i] * sqrt(p[i + 1])))"] {
        let source = format!("fn main(p: [real], data k: real) -> real {{ assert(p[0] >= 0, \"no\"); {total} }}");
        let (mut context, mut gradient) = (jit::grad(&source).unwrap().context(), [7.0; 2]);
        for k in [1.0, 3.0] {
            context.bind("k", k).unwrap();
            let points = [([2.0, 4.0], [2.0, 0.5]), ([6.0, 1.0], [1.0, 3.0]), ([0.0, 0.0], [0.0, 0.0])];
            for (turn, (x, slopes)) in [0; 70].into_iter().chain([1, 0, 2, 1]).map(|point| points[point]).enumerate() {
                assert_eq!(context.call(&x, &mut gradient).unwrap(), k * x[0] * x[1].sqrt());
                assert_eq!((gradient, context.counters().live_bytes), (slopes.map(|slope| k * slope), 0));
                if turn % 3 == 0 {
                    assert_eq!(context.call(&[-1.0, 1.0], &mut gradient).unwrap_err().kind(), ErrorKind::Assert);
                }
            }
        }
    }
}

#[test]
fn records_and_ragged_rows_come_out_depth_first() {
    let source = "
        struct Row { id: int, head: real, tail: [(real, bool, real)] }
        |x: [real]| (x[0], build(len(x), |i| Row { id: i, head: -x[i], tail: map(x[..i], |v| (v, true, sqrt(v))) }), x)";
    for options in [Options::new(), Options::new().eager(true), Options::new().optimize(false)] {
        let mut context = options.verify(true).function(source).unwrap().context();
        for length in [1, 30, 30, 20, 20, 31] {
            let x: Vec<_> = (1..=length).map(f64::from).collect();
            let row = |i: usize| [-x[i]].into_iter().chain(x[..i].iter().flat_map(|&v| [v, v.sqrt()]));
            let wanted: Vec<_> = [x[0]].into_iter().chain((0..x.len()).flat_map(row)).chain(x.clone()).collect();
            assert_eq!(context.evaluate(&x).unwrap(), wanted);
            let mut y = vec![f64::NAN; wanted.len()];
            assert_eq!(context.call(&x, &mut y[1..]).unwrap_err().kind(), ErrorKind::Input);
            context.call(&x, &mut y).unwrap();
            assert_eq!((y, context.counters().live_bytes), (wanted, 0));
        }
    }
}

#[test]
fn an_array_of_records_takes_no_memory_of_its_own() {
    let mut context = jit::function("|x: [real]| map(x, |v| (v, 2 * v, sqrt(v)))").unwrap().context();
    let mut y = vec![0.0; 3000];
    context.call(&[4.0; 1000], &mut y).unwrap();
    assert_eq!((y, context.counters().peak_bytes), ([4.0, 8.0, 2.0].repeat(1000), 0));
}

#[test]
fn a_result_too_large_for_memory_is_refused_however_it_is_shared() {
    let options = Options::new().limits(Limits { memory_bytes: 16 << 20, ..Limits::default() });
    for source in ["|x| [[[[x; 50000]; 50000]; 50000]; 50000]", "|x| [(x, x, x, x); 4611686018427387904]"] {
        assert_eq!(options.function(source).unwrap().evaluate(&[1.0]).unwrap_err().kind(), ErrorKind::Limit);
    }
}
