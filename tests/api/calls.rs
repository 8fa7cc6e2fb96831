//! Each kind of compiled function: its results, its buffers and its errors.

use gradlift::ErrorKind::{Assert, Input, Runtime, Syntax, Type};
use gradlift::jit::{self, Options, Stage};

use crate::{ROSENBROCK, TOUCHY, bytes_allocated, refused};

#[test]
fn the_length_of_x_settles_one_array_among_scalars() {
    let f = jit::grad(
        "struct P { weights: [real], scale: real }
         fn main(a: (real, real), p: P, b: real) -> real { a.0 + 2 * a.1 + p.scale * sum(p.weights) + 3 * b }",
    )
    .unwrap();
    for weights in [&[][..], &[5.0], &[5.0, 6.0, 7.0], &[5.0]] {
        let (x, total) = ([&[1.0, 1.0], weights, &[10.0, 1.0]].concat(), weights.iter().sum::<f64>());
        let mut gradient = vec![f64::NAN; x.len()];
        assert_eq!(f.call(&x, &mut gradient).unwrap(), 6.0 + 10.0 * total);
        assert_eq!(gradient, [vec![1.0, 2.0], vec![10.0; weights.len()], vec![total, 3.0]].concat());
    }
    refused(f.value(&[1.0; 3]), Input, "at least 4 reals");
}

#[test]
fn many_scalars_keep_their_order() {
    for count in [1, 31, 32, 33, 200] {
        let names: Vec<_> = (0..count).map(|index| format!("x{index}")).collect();
        let terms: Vec<_> = (0..count).map(|index| format!("{index} * x{index}^2")).collect();
        let f = jit::grad(&format!("|{}| {}", names.join(", "), terms.join(" + "))).unwrap();
        let (x, mut gradient) = (Vec::from_iter((0..count).map(f64::from)), vec![f64::NAN; names.len()]);
        assert_eq!(f.call(&x, &mut gradient).unwrap(), x.iter().map(|x| x * x * x).sum::<f64>());
        assert_eq!(gradient, Vec::from_iter(x.iter().map(|x| 2.0 * x * x)));
    }
}

#[test]
fn wide_and_tall_jacobians_have_a_row_for_each_output() {
    let f = jit::jacobian("fn main(x: [real], data m: [[real]]) -> [real] { matvec(m, x) }").unwrap();
    let mut context = f.context();
    for (rows, columns) in [(2, 11), (11, 2), (3, 3), (0, 2), (2, 0)] {
        let row = |i| Vec::from_iter((0..columns).map(|j| (100 * i + j) as f64));
        let matrix: Vec<_> = (0..rows).map(row).collect();
        let (x, mut y, mut jacobian) = (vec![1.0; columns], vec![f64::NAN; rows], vec![f64::NAN; rows * columns]);
        context.bind("m", matrix.clone()).unwrap().call(&x, &mut y, &mut jacobian).unwrap();
        assert_eq!(jacobian, matrix.concat());
        assert_eq!(y, Vec::from_iter(matrix.iter().map(|row| row.iter().sum::<f64>())));
        assert_eq!(context.evaluate(&x).unwrap(), y);
    }
}

#[test]
fn a_structured_result_is_flattened_depth_first() {
    let f = jit::function("|x, y| ([(x, 1), (y, 2)], Some(x * y), true, [[x], [], [y, y]])").unwrap();
    assert_eq!(f.evaluate(&[2.0, 3.0]).unwrap(), [2.0, 3.0, 6.0, 2.0, 3.0, 3.0]);
}

#[test]
fn second_derivatives_agree_for_scalars_and_arrays() {
    for source in [ROSENBROCK, "|p: [real]| (1 - p[0])^2 + 100 * (p[1] - p[0]^2)^2"] {
        let (x, mut gradient, mut product, mut matrix) = ([-1.0, 2.0], [0.0; 2], [0.0; 2], [0.0; 4]);
        let (hvp, hessian) = (jit::hvp(source).unwrap(), jit::hessian(source).unwrap());
        assert_eq!(hvp.call(&x, &[1.0, 10.0], &mut gradient, &mut product).unwrap(), 104.0);
        assert_eq!((std::mem::take(&mut gradient), product), ([396.0, 200.0], [4402.0, 2400.0]));
        assert_eq!(hessian.call(&x, &mut gradient, &mut matrix).unwrap(), 104.0);
        assert_eq!((std::mem::take(&mut gradient), matrix), ([396.0, 200.0], [402.0, 400.0, 400.0, 200.0]));
        assert_eq!((hessian.gradient(&x, &mut gradient).unwrap(), gradient), (104.0, [396.0, 200.0]));
        assert_eq!(hvp.value(&x).unwrap(), 104.0);

        refused(hvp.call(&x, &[1.0], &mut gradient, &mut product), Input, "`direction` has length 1");
        refused(hvp.call(&x, &x, &mut gradient, &mut matrix), Input, "`product` has length 4");
        refused(hessian.call(&x, &mut gradient, &mut product), Input, "must have length 4");
    }
}

#[test]
fn buffers_of_the_wrong_length_are_refused() {
    let f = jit::grad(ROSENBROCK).unwrap();
    refused(f.call(&[1.0], &mut [0.0]), Input, "hold 2 reals");
    refused(f.call(&[1.0; 3], &mut [0.0; 3]), Input, "hold 2 reals");
    refused(f.call(&[1.0; 2], &mut [0.0]), Input, "`gradient` has length 1");
    let f = jit::jacobian("|x: [real]| 2 * x").unwrap();
    refused(f.call(&[1.0; 2], &mut [0.0; 3], &mut [0.0; 4]), Input, "`y` has length 3");
    refused(f.call(&[1.0; 2], &mut [0.0; 2], &mut [0.0; 3]), Input, "`jacobian` has length 3");
}

#[test]
fn errors_have_a_kind_and_a_place_and_leave_the_context_usable() {
    refused(jit::grad("|x| x +"), Syntax, "<source>:1:");
    refused(jit::grad("|x| [x]"), Type, "real");

    let mut context = Options::new().file("touchy.gl").grad(TOUCHY).unwrap().context();
    let (mut first, mut again) = ([0.0; 2], [0.0; 2]);
    let value = context.call(&[1.5, 2.0], &mut first).unwrap();
    for _ in 0..3 {
        refused(context.call(&[-1.0, 2.0], &mut again), Assert, "touchy.gl:2:5");
        refused(context.call(&[7.0, 2.0], &mut again), Runtime, "touchy.gl:4:");
        assert_eq!((context.call(&[1.5, 2.0], &mut again).unwrap(), again), (value, first));
        assert_eq!(context.counters().live_bytes, 0);
    }
}

#[test]
fn an_unused_infinite_slope_does_not_poison_the_gradient() {
    let f = jit::grad("|x, y| y + x * sqrt(x)").unwrap();
    for _ in 0..100 {
        for (x, wanted) in [([0.0, 1.0], [0.0, 1.0]), ([4.0, 1.0], [3.0, 1.0])] {
            let mut gradient = [f64::NAN; 2];
            f.call(&x, &mut gradient).unwrap();
            assert_eq!(gradient, wanted);
        }
    }
}

#[test]
fn warm_calls_allocate_nothing() {
    let source = "fn total(l: List<real>) -> real { match l { Nil => 0, Cons(x, rest) => sin(x) * total(rest) + x } }
                  fn main(x: [real]) -> real { total(to_list(x)) + sum(softmax(x) * x) }";
    let (grad, hessian) = (jit::grad(source).unwrap(), jit::hessian(source).unwrap());
    let (x, mut gradient, mut matrix) = (vec![0.5; 300], vec![0.0; 300], vec![0.0; 300 * 300]);
    let (native, mut context) = (grad.as_ptr(), grad.context());
    let mut every_call = || {
        grad.call(&x, &mut gradient).unwrap();
        context.value(&x).unwrap();
        hessian.call(&x, &mut gradient, &mut matrix).unwrap();
        // SAFETY: the function and the context are alive, and both vectors have 300 reals.
        assert!(unsafe { native(300, x.as_ptr(), gradient.as_mut_ptr(), context.as_ptr()) }.is_finite());
    };
    assert!(bytes_allocated(&mut every_call) > 0);
    assert_eq!(bytes_allocated(|| (0..3).for_each(|_| every_call())), 0);
}

#[cfg(target_os = "linux")]
#[test]
fn dropping_frees_the_code() {
    let executable_bytes = || {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        let ranges = maps.lines().filter_map(|line| line.split_once(" r-xp")?.0.split_once('-'));
        let address = |hex| usize::from_str_radix(hex, 16).unwrap();
        ranges.map(|(start, end)| address(end) - address(start)).sum::<usize>()
    };
    let before = executable_bytes();
    for _ in 0..500 {
        let f = jit::grad("|x| x").unwrap();
        // SAFETY: `f` is alive, and there is one real.
        assert_eq!(unsafe { f.as_ptr()(1, &2.0, std::ptr::null_mut(), std::ptr::null_mut()) }, 2.0);
    }
    // Other tests compile meanwhile, but hold far less than a page for each round.
    assert!(executable_bytes() < before + 400 * 4096);
}

#[test]
fn stages_show_the_gradient_if_there_is_one() {
    let emit = |source, stage| Options::new().emit(source, stage).unwrap();
    assert!(!emit("|x| sin(x)", Stage::FirstOrder).contains("cos"));
    assert!(emit("|x| sin(x)", Stage::Optimized).contains("cos"));
    assert!(!emit("|x| [sin(x)]", Stage::Optimized).contains("cos"));
    assert!(emit("|x, y| x / y", Stage::Clif).contains("fdiv"));
    assert!(emit("|x, y| x / y", Stage::Asm).contains("div"));
}
