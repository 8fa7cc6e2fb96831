//! Guards the costs that `docs/costs.md` promises, by counting memory. `benches/costs.rs` has those that need a clock.

use gradlift::jit::{self, Context, Counters, Grad, Options};
use gradlift::{ErrorKind, Limits};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fmt::Debug;
use std::fs;

thread_local! {
    /// This thread's requests to the system allocator, and the bytes that it holds.
    static SYSTEM: Cell<(usize, isize)> = const { Cell::new((0, 0)) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it only passes requests on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (requests, held) = SYSTEM.get();
        SYSTEM.set((requests + 1, held + layout.size() as isize));
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let (requests, held) = SYSTEM.get();
        SYSTEM.set((requests, held - layout.size() as isize));
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

/// What the pool takes for a handful of small objects.
const LITTLE: usize = 32 << 10;

fn point(length: usize) -> Vec<f64> {
    (0..length).map(|i| (1.7 * i as f64 + 0.3).sin()).collect()
}

/// Programs of one array whose work is in proportion to its length, each with its path.
fn linear_programs(options: Options) -> impl Iterator<Item = (String, Grad)> {
    let entries =
        ["tests/cases/scaling", "tests/costs/linear"].into_iter().flat_map(|path| fs::read_dir(path).unwrap());
    entries.map(move |entry| {
        let path = entry.unwrap().path().display().to_string();
        let function = options.clone().file(&path).verify(true).grad(&fs::read_to_string(&path).unwrap()).unwrap();
        (path, function)
    })
}

fn with_int<'a>(function: &Grad, name: &str, value: i64) -> Context<'a, Grad> {
    let mut context = function.context();
    context.bind(name, value).unwrap();
    context
}

/// The counters after one call on a new context, which must leave nothing behind.
fn counted(mut context: Context<Grad>, x: &[f64], with_gradient: bool) -> Counters {
    if with_gradient { context.call(x, &mut x.to_vec()) } else { context.value(x) }.unwrap();
    assert_eq!(context.counters().live_bytes, 0);
    context.counters()
}

/// The requests to the system so far, by this thread and by the pool, after each of `N` rounds of calls.
fn requests_after_calls<const N: usize>(mut context: Context<Grad>) -> [impl PartialEq + Debug; N] {
    let (x, mut gradient) = (point(3000), point(3000));
    std::array::from_fn(|_| {
        context.value(&x).and_then(|_| context.call(&x, &mut gradient)).unwrap();
        (SYSTEM.get().0, context.counters().system_allocations)
    })
}

/// Which call first gets a helper depends on the other threads, and that call may still allocate.
#[test]
fn calls_on_threads_stop_allocating() {
    for (path, function) in linear_programs(Options::new()) {
        let requests: [_; 6] = requests_after_calls(function.context());
        assert!(requests.windows(2).any(|pair| pair[0] == pair[1]), "{path} allocates in every call: {requests:?}");
    }
}

#[test]
fn linear_programs_have_right_linear_gradients_and_allocate_nothing_when_warm() {
    let mut faults = Vec::new();
    for (path, function) in linear_programs(Options::new().threads(1)) {
        let (mut context, x) = (function.context(), point(14));
        let mut gradient = x.clone();
        context.call(&x, &mut gradient).unwrap();
        for (i, slope) in gradient.iter().enumerate() {
            let [below, above] = [-1e-6, 1e-6].map(|step| {
                let mut moved = x.clone();
                moved[i] += step;
                context.value(&moved).unwrap()
            });
            let expected = (above - below) / 2e-6;
            assert!((slope - expected).abs() < 1e-6 * (1.0 + expected.abs()), "{path}: {slope} is not {expected}");
        }

        // Sixteen times the input costs 256 times as much if anything is quadratic, and 32 with unlucky rounding.
        for with_gradient in [false, true] {
            let [small, large] = [500, 8000].map(|length| counted(function.context(), &point(length), with_gradient));
            let [small, large] = [small, large].map(|counters| counters.bytes_allocated + counters.bytes_copied);
            if large > 40 * small {
                faults.push(format!("{path}: {small} bytes grew to {large}; with the gradient: {with_gradient}"));
            }
        }

        let [first, second] = requests_after_calls(context);
        assert_eq!(first, second, "{path} allocates when warm");
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn a_long_tape_is_dropped_whole_and_its_memory_is_reused() {
    let source = "
        fn main(x: [real], steps: int) -> real {
            let mut state = x;
            for _ in 0..steps { state = map(reverse(state) * x, cos); }
            sum(state)
        }";
    let calls = |options: Options| {
        let (mut context, x) = (with_int(&options.threads(1).grad(source).unwrap(), "steps", 5000), point(20));
        std::array::from_fn(|_| {
            let (mut gradient, before) = (x.clone(), SYSTEM.get().0);
            context.call(&x, &mut gradient).unwrap();
            (SYSTEM.get().0 - before, gradient, context.counters())
        })
    };
    let [[first, .., last], [.., freeing]]: [[_; 4]; 2] = [Options::new(), Options::new().verify(true)].map(calls);
    assert_eq!((last.0, &last.1, last.2.reserved_bytes), (0, &freeing.1, first.2.reserved_bytes));
    assert!(last.2.pool_allocations + 4 * 5000 <= freeing.2.pool_allocations, "{:?}", [last.2, freeing.2]);
}

#[test]
fn an_unshared_array_is_copied_once_however_often_it_is_written() {
    let function = jit::grad(&fs::read_to_string("tests/cases/scaling/update_in_loop.gl").unwrap()).unwrap();
    for with_gradient in [false, true] {
        assert!(counted(function.context(), &point(10_000), with_gradient).bytes_copied <= 10_000 * size_of::<f64>());
    }
}

#[test]
fn temporaries_take_constant_memory_in_the_value_and_in_forward_mode() {
    let source = "
        fn relax(x: [real], steps: int) -> real {
            let mut state = x;
            for _ in 0..steps { state = reverse(state) * 0.5 + x; }
            sum(state)
        }
        fn value(x: [real], steps: int) -> real { relax(x, steps) }
        fn forward(x: [real], steps: int) -> real { jvp(|y| relax(y, steps), x, x).1 }";
    for entry in ["value", "forward"] {
        let function = Options::new().entry(entry).grad(source).unwrap();
        let [few, many] = [10, 10_000_000].map(|steps| counted(with_int(&function, "steps", steps), &point(17), false));
        assert!(many.pool_allocations >= 10_000_000, "{entry} no longer makes temporaries, so this shows nothing");
        assert_eq!(few.peak_bytes, many.peak_bytes, "{entry}");
    }
}

#[test]
fn adding_to_one_row_after_another_stores_nothing() {
    for update in ["m[i % 3][i % 2] += x[0];", "m[i % 3] += x;"] {
        let source = format!(
            "fn main(x: [real], steps: int) -> real {{
                let mut m = map(x, |e| e * x);
                for i in 0..steps {{ {update} }}
                dot(m[0], m[2])
            }}"
        );
        let counters = counted(with_int(&jit::grad(&source).unwrap(), "steps", 100_000), &point(20), true);
        assert!(counters.peak_bytes < LITTLE, "{counters:?} for {update}");
    }
}

#[test]
fn a_factorisation_by_hand_stores_its_writes_and_not_its_reads() {
    let by_rows = "for i in 0..n { for j in 0..=i {
        let mut s = a(i, j);
        for k in 0..j { s -= l[i][k] * l[j][k]; }
        l[i][j] = if i == j { sqrt(s) } else { s / l[j][j] };
    } }";
    let by_columns = "for j in 0..n { for i in j..n {
        let mut s = 0.0;
        for k in 0..j { s += l[i][k] * l[j][k]; }
        l[i][j] = if i == j { sqrt(a(i, j) - s) } else { (a(i, j) - s) / l[j][j] };
    } }";
    let in_place = "l = build(n, |i| build(n, |j| a(i, j))); for j in 0..n {
        for i in j..n { for k in 0..j { l[i][j] -= l[i][k] * l[j][k]; } }
        l[j][j] = sqrt(l[j][j]);
        for i in j + 1..n { l[i][j] /= l[j][j]; }
    }";
    for nest in [by_rows, by_columns, in_place] {
        let source = format!(
            "fn main(x: [real]) -> real {{
                let (n, a) = (len(x), |i: int, j: int| x[i] * x[j] + if i == j {{ 1.0 }} else {{ 0.0 }});
                let mut l = [[0.0; n]; n];
                {nest}
                sum(build(n, |i| log(l[i][i])))
            }}"
        );
        let function = Options::new().verify(true).grad(&source).unwrap();
        let [small, large] = [100, 200].map(|n| counted(function.context(), &point(n), true).peak_bytes);
        assert!(large < 5 * small, "{small} and {large} bytes for {nest}");
    }
}

#[test]
fn rows_that_are_never_written_stay_shared() {
    let source = "fn main(x: [real], steps: int) -> real {
        let mut m = fill(len(x), x);
        for i in 0..steps { m[i % 2][i] += x[0]; }
        m[0][0]
    }";
    let counters = counted(with_int(&jit::grad(source).unwrap(), "steps", 10), &point(2000), true);
    assert!(counters.peak_bytes < 100 * 2000 * size_of::<f64>(), "{counters:?}");
}

#[test]
fn a_sum_of_arrays_makes_none_per_term() {
    for total in [
        "sum(build(steps, |i| real(i) * x * x))",
        "{ let mut t = 0 * x; for i in 0..steps { t += real(i) * x * x; } t }",
    ] {
        let function = jit::grad(&format!("fn main(x: [real], steps: int) -> real {{ norm({total}) }}")).unwrap();
        let [few, many] = [10, 10_000].map(|steps| counted(with_int(&function, "steps", steps), &point(20), true));
        assert_eq!(few.pool_allocations, many.pool_allocations, "{total}");
    }
}

#[test]
fn the_gradient_of_a_sum_stores_nothing_per_term() {
    for body in [
        "sum(build(n, |i| sin(x[i % 3] * real(i)) * exp(x[0])))",
        "let mut total = 0.0; for i in 0..n { total += sin(x[i % 3] * real(i)); } total",
        "log(sum(build(n, |i| exp(sin(x[i % 3] * real(i))))))",
        "sum(build(n, |i| fold(x, real(i), |s, v| sin(s * v)))) / real(n)",
        "sum(build(n, |i| if i % 2 == 0 { norm(map(x, |v| cos(v * real(i)))) } else { x[0] }))^2",
    ] {
        let function = jit::grad(&format!("fn main(x: [real], n: int) -> real {{ {body} }}")).unwrap();
        let peak = counted(with_int(&function, "n", 200_000), &point(3), true).peak_bytes;
        assert!(peak < LITTLE, "{peak} bytes for {body}");
    }
}

#[test]
fn data_is_never_copied_into_residuals() {
    let (steps, width) = (200, 2000);
    let rows = vec![point(width); steps];
    for body in [
        "let mut s = 0.0; for row in rows { s = tanh(s + dot(row, x)); } s",
        "fold(rows, 0, |s, row| fold(row[..1], s, |t, v| sin(t * v)) + sum(zip_with(row, x, |a, b| a * b * s)))",
        "walk(x, rows, 0)",
    ] {
        let source = format!(
            "fn walk(x: [real], rows: [[real]], i: int) -> real {{
                if i == len(rows) {{ 0 }} else {{ sin(dot(rows[i], x) * walk(x, rows, i + 1) + 1) }}
            }}
            fn main(x: [real], data rows: [[real]]) -> real {{ {body} }}"
        );
        let function = jit::grad(&source).unwrap();
        let mut context = function.context();
        context.bind("rows", &rows).unwrap();
        let counters = counted(context, &point(width), true);
        assert!(counters.peak_bytes < steps * width * size_of::<f64>() / 20, "{counters:?} for {body}");
        assert_eq!(counters.bytes_copied, 0, "{body}");
    }
}

#[test]
fn short_arrays_and_known_closures_allocate_nothing() {
    let source = "
        fn cross(a: [real], b: [real]) -> [real] {
            [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
        }
        fn twice(f: fn([real]) -> [real]) -> fn([real]) -> [real] { |v| f(f(v)) }
        fn main(x: real, y: real, z: real, steps: int) -> real {
            let field = [x, y, z];
            let mut v = [1.0, 0.0, 0.0];
            for _ in 0..steps {
                v = twice(|u| u - 0.01 * cross(u, field))(v);
                v[2] += 0.001;
                v = v / norm(v);
            }
            dot(v, field)
        }";
    let function = jit::grad(source).unwrap();
    assert_eq!(counted(with_int(&function, "steps", 1000), &point(3), false).pool_allocations, 0);
    let [few, many] = [10, 1000].map(|steps| counted(with_int(&function, "steps", steps), &point(3), true));
    assert_eq!(few.pool_allocations, many.pool_allocations);
}

#[test]
fn checkpoints_cut_peak_memory_a_hundredfold() {
    let [stored, checkpointed] = ["stored", "checkpointed"].map(|entry| {
        let function = Options::new().entry(entry).grad(include_str!("costs/simulation.gl")).unwrap();
        let (mut context, mut gradient) = (with_int(&function, "blocks", 1000), [0.0; 2]);
        context.call(&[1.0, 0.001], &mut gradient).unwrap();
        (context.counters().peak_bytes, gradient)
    });
    assert!(stored.0 >= 100 * checkpointed.0, "{} and {} bytes", stored.0, checkpointed.0);
    assert!(stored.1.iter().zip(checkpointed.1).all(|(a, b)| (a - b).abs() < 1e-9 * a.abs()));
}

#[test]
fn tail_calls_take_no_stack() {
    let source = "
        enum Next { Stop, Go(fn(real, int) -> real) }
        fn even(a: [real], n: int) -> real { if n == 0 { a[0] } else { odd(reverse(a), n - 1, 1.0) } }
        fn odd(a: [real], n: int, step: real) -> real {
            if n == 0 { return a[1]; }
            match n % 3 { 0 => even(a + step, n - 1), _ => { return even(a, n - 1); } }
        }
        fn count(total: real, n: int) -> real {
            let next = if n > 0 { Go(|t, k| count(t + 1, k)) } else { Stop };
            match next { Stop => total, Go(f) => f(total, n - 1) }
        }
        fn main(x: [real], n: int) -> real { count(even(x, n), n) }";
    let limits = Limits { stack_bytes: 64 << 10, ..Limits::default() };
    for optimize in [true, false] {
        let function = Options::new().limits(limits).optimize(optimize).grad(source).unwrap();
        let mut context = with_int(&function, "n", 3_000_000);
        assert_eq!(context.value(&[0.0, 0.0]).unwrap(), 3_500_000.0);
        assert!(context.counters().peak_bytes < LITTLE);
    }
}

#[test]
fn recursion_its_gradient_and_freeing_go_a_million_deep_from_a_small_thread() {
    let source = "
        fn repeat(x: real, n: int) -> List<real> { if n == 0 { Nil } else { Cons(x, repeat(x, n - 1)) } }
        fn total(l: List<real>) -> real { match l { Nil => 0, Cons(v, rest) => v * v + total(rest) } }
        fn main(x: real, n: int) -> real { total(repeat(x, n)) }";
    let run = || {
        let function = Options::new().verify(true).grad(source).unwrap();
        let (mut context, mut gradient) = (with_int(&function, "n", 1_000_000), [0.0]);
        (context.call(&[3.0], &mut gradient).unwrap(), gradient[0], context.counters().live_bytes)
    };
    assert_eq!(std::thread::Builder::new().stack_size(64 << 10).spawn(run).unwrap().join().unwrap(), (9e6, 6e6, 0));
}

#[test]
fn compiling_and_dropping_programs_leaves_memory_flat() {
    let held = |k| {
        let source = format!("fn main(x: [real]) -> real {{ list_fold(to_list(x), {k}, |v, s| sin(v * s)) }}");
        jit::grad(&source).unwrap().call(&point(10), &mut point(10)).unwrap();
        SYSTEM.get().1
    };
    let held: [_; 100] = std::array::from_fn(held);
    assert_eq!(held[10], held[99]);
}

#[test]
fn failing_calls_leave_memory_flat() {
    let source = "fn main(x: [real]) -> real {
        let rows = map(x, |v| to_list(x * v));
        list_fold(rows[int(x[0])], 0, |v, s| sin(v + s))
    }";
    let function = jit::grad(source).unwrap();
    let (mut context, mut gradient) = (function.context(), [0.0; 3]);
    let mut round = |calls| {
        for call in 0..calls {
            let failure = context.call(&[f64::from(call % 4), 1.0, 2.0], &mut gradient).err().map(|error| error.kind());
            assert_eq!(failure, (call % 4 == 3).then_some(ErrorKind::Runtime));
        }
        (SYSTEM.get().1, context.counters().reserved_bytes, context.counters().live_bytes)
    };
    assert_eq!(round(4), round(100_000));
}

/// Models of `x` that each hold `costly`, whose derivative needs its result, in another construct.
const MODELS: [&str; 6] = [
    "costly(x[0], work)",
    "sum(build(3 + len(x), |i| if i % 2 == 0 { costly(x[i % len(x)], work) } else { x[0] }))",
    "fold(x, 0.5, |state, v| costly(state * v, work))",
    "{ let mut s = x[0]^2 + 0.01; while s < 20 { s = 2 * s + costly(s, work)^2; } s }",
    "list_fold(to_list(x), 0.5, |v, s| costly(v * s, work))",
    "{ let mut a = x; for i in 1..len(a) { a[i] += costly(a[i - 1], work); } dot(a, a) }",
];

#[test]
fn the_jet_of_a_fixed_point_takes_a_square_of_work() {
    let source = "fn main(x: real, order: int) -> [real] {
        jet(|t| fixpoint(|y| 0.1 * sin(y + t), 0.0, 1e-15), x, build(order, |j| if j == 0 { 0.01 } else { 0.0 })).1
    }";
    let function = Options::new().verify(true).function(source).unwrap();
    let [low, high] = [32, 256].map(|order| {
        let mut context = function.context();
        context.bind("order", order).unwrap().evaluate(&[0.5]).unwrap();
        context.counters().bytes_allocated
    });
    // A jet takes memory in proportion to its order and time to the square, so a jet for each order would show here.
    assert!(high < 16 * low, "{low} bytes grew to {high}");
}

#[test]
fn jacobians_and_hessians_run_the_primal_once() {
    fn allocations<F>(mut context: Context<F>, call: impl Fn(&mut Context<F>)) -> usize {
        let mut with = |work: i64| {
            let before = context.counters().pool_allocations;
            call(context.bind("work", work).unwrap());
            context.counters().pool_allocations - before
        };
        with(2000) - with(1000)
    }
    let (n, x) = (20, point(20));
    for model in MODELS {
        // The work of `costly` can be counted: it allocates.
        let source = format!(
            "fn chain(x: real, n: int) -> List<real> {{ if n == 0 {{ Nil }} else {{ Cons(x, chain(sin(x), n - 1)) }} }}
            fn costly(x: real, work: int) -> real {{ sin(x) * cos(list_fold(chain(stop_gradient(x), work), 0, |v, s| v - s / 2)) }}
            fn model(x: [real], work: int) -> real {{ {model} }}
            fn tall(x: [real], work: int) -> [real] {{ model(x, work) * push(x, 1) }}
            fn wide(x: [real], work: int) -> [real] {{ model(x, work) * x[1..] }}
            fn inside(x: [real], work: int) -> [real] {{ flatten(hessian(|y| model(y, work), x)) }}"
        );
        let entry = |name| Options::new().verify(true).entry(name);
        let evaluate = |context: &mut Context<jit::Function>| drop(context.evaluate(&x).unwrap());
        let once = allocations(entry("model").function(&source).unwrap().context(), evaluate);
        assert!(once >= 1000, "{model} no longer allocates, so this shows nothing");

        for (name, m) in [("tall", n + 1), ("wide", n - 1)] {
            let context = entry(name).jacobian(&source).unwrap().context();
            let call =
                |context: &mut Context<jit::Jacobian>| context.call(&x, &mut point(m), &mut point(m * n)).unwrap();
            assert_eq!(allocations(context, call), once, "the {name} Jacobian of {model}");
        }
        let context = entry("model").hessian(&source).unwrap().context();
        let call =
            |context: &mut Context<jit::Hessian>| _ = context.call(&x, &mut point(n), &mut point(n * n)).unwrap();
        assert_eq!(allocations(context, call), once, "the Hessian of {model}");
        let context = entry("inside").function(&source).unwrap().context();
        assert_eq!(allocations(context, evaluate), once, "`hessian` of {model}");
    }
}

#[test]
fn the_counter_of_a_while_loop_is_not_stored() {
    let source = "|x: [real]| {
        let (mut total, mut j) = (0.0, len(x) - 1);
        while j >= 0 && x[j] < 2 { total += real(j) * x[j]; j -= 2; }
        total
    }";
    let (mut context, x) = (jit::grad(source).unwrap().context(), point(100_000));
    let mut gradient = x.clone();
    context.call(&x, &mut gradient).unwrap();
    assert!(gradient.iter().enumerate().all(|(j, &slope)| slope == (j % 2 * j) as f64));
    assert_eq!(context.counters().bytes_copied, 0);
}
