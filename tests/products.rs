//! Products with matrices, at sizes around those of the kernels' blocks, against the same programs unoptimised.

use gradlift::jit::{CpuLevel, Grad, Options, Stage};
use gradlift::{Error, ErrorKind, Limits};
use std::time::Duration;

const SOURCE: &str = include_str!("products.gl");

/// Height, depth and width.
const SIZES: [[usize; 3]; 10] = [
    [1, 1, 1],
    [3, 5, 2],
    [2, 9, 17],
    [8, 8, 8],
    [9, 7, 12],
    [13, 16, 3],
    [16, 2, 4],
    [16, 21, 33],
    [23, 43, 18],
    [42, 12, 41],
];

struct Input {
    a: Vec<Vec<f64>>,
    b: Vec<Vec<f64>>,
    v: Vec<f64>,
}

impl Input {
    fn new([height, depth, width]: [usize; 3]) -> Input {
        let mut random = fastrand::Rng::with_seed(1);
        let mut matrix = |rows, columns| -> Vec<Vec<f64>> {
            (0..rows).map(|_| (0..columns).map(|_| random.f64() - 0.5).collect()).collect()
        };
        Input { a: matrix(height, depth), b: matrix(depth, width), v: matrix(1, depth).remove(0) }
    }

    /// The gradient, and then the value.
    fn evaluate(&self, function: &Grad) -> Result<Vec<f64>, Error> {
        let mut context = function.context();
        let x = context.bind_serde("a", &self.a)?.bind_serde("b", &self.b)?.bind_serde("v", &self.v)?.point()?;
        let mut results = vec![0.0; x.len()];
        let value = context.call(&x, &mut results)?;
        assert_eq!(value.to_bits(), context.value(&x)?.to_bits());
        assert_eq!(context.counters().live_bytes, 0);
        results.push(value);
        Ok(results)
    }
}

fn options(entry: &str) -> Options {
    Options::new().entry(entry).verify(true)
}

fn assert_agrees(entry: &str, reference: &str) {
    let plain = options(reference).optimize(false).grad(SOURCE).unwrap();
    let general = options(entry).specialize(false);
    let levels = CpuLevel::available().map(|level| general.clone().cpu_level(level));
    let builds = levels.chain([general.clone().eager(true)]).map(|options| (options, &SIZES[..]));
    // A specialised build is compiled for each size.
    for (options, sizes) in builds.chain([(options(entry), &SIZES[1..4])]) {
        let function = options.grad(SOURCE).unwrap();
        for &size in sizes {
            let [got, wanted] = [&function, &plain].map(|function| Input::new(size).evaluate(function).unwrap());
            for (got, wanted) in got.iter().zip(wanted) {
                assert!((got - wanted).abs() <= 1e-9 * (1.0 + wanted.abs()), "{size:?}: {got} is not {wanted}");
            }
        }
    }
}

/// A test of each entry, which must also use these kernels.
macro_rules! entries {
    ($($entry:ident: $kernels:expr;)*) => {$(
        #[test]
        fn $entry() {
            let code = options(stringify!($entry)).emit(SOURCE, Stage::Optimized).unwrap();
            let kernels: &[&str] = &$kernels;
            kernels.iter().for_each(|kernel| assert!(code.contains(kernel), "no `{kernel}` in\n{code}"));
            assert_agrees(stringify!($entry), stringify!($entry));
        }
    )*};
}

entries! {
    rows: ["product: dots", "product: combination", "product: outer"];
    rows_in_loops: ["product: dots", "product: combination", "product: outer"];
    rows_by_their_own_length: ["product: dots", "product: outer"];
    ragged_rows: ["product: dots"];
    flat_rows: ["outer { shadows: false }, interleaved: false", "outer { shadows: false }, interleaved: true"];
    flat_columns: ["column_dots, interleaved: true", "outer { shadows: false }, interleaved: true"];
    flat_stores: ["column_dots, interleaved: true", "outer { shadows: false }, interleaved: true"];
    flat_updates: ["column_dots, interleaved: true", "outer { shadows: false }, interleaved: true"];
    flat_updates_by_rows: ["combination { fused: false }, interleaved: true"];
    chosen_rows: ["product: dots", "outer { shadows: false }"];
    slices: ["product: dots", "product: outer"];
    two_widths: ["product: dots"];
    repeated_rows: ["outer { shadows: true }, interleaved: false"];
    added_rows: ["combination { fused: false }", "product: dots", "product: outer"];
    columns: ["product: column_dots", "product: dots", "product: outer"];
    product: ["column_dots, interleaved: true", "outer { shadows: true }, interleaved: true"];
    product_by_dots: ["dots { sequential: true }, interleaved: true", "outer { shadows: true }, interleaved: true"];
    product_in_loops: ["product: column_dots", "product: outer"];
    product_by_rows: ["combination { fused: false }, interleaved: true", "outer { shadows: true }, interleaved: true"];
    product_in_place: ["combination { fused: false }, interleaved: true"];
    product_by_layers: ["combination { fused: false }, interleaved: true"];
    product_by_columns_of_layers: ["combination { fused: false }, interleaved: true"];
    rows_as_vectors: ["interleaved: true"];
    layers: ["interleaved: true"];
    directions: ["kernel.matrix"];
    tangents: ["interleaved: false, absorbing: true", "interleaved: true, absorbing: true"];
    unused_rows: ["product: outer"];
    relaxation: [];
}

#[test]
fn cholesky_in_blocks_is_the_plain_factorisation() {
    assert_agrees("factored", "factored_plainly");
}

#[test]
fn solve_undoes_a_product() {
    assert_agrees("solved", "rows");
}

#[test]
fn a_short_row_is_an_error_wherever_it_is() {
    let (in_a, in_b) = (true, false);
    for (entry, is_first) in [
        ("rows", in_a),
        ("rows_in_loops", in_a),
        ("slices", in_a),
        ("product", in_a),
        ("layers", in_a),
        ("added_rows", in_b),
        ("columns", in_b),
        ("product_in_loops", in_b),
        ("product_by_rows", in_b),
        ("product_in_place", in_b),
        ("product_by_layers", in_a),
    ] {
        let function = options(entry).grad(SOURCE).unwrap();
        for row in [1, 8, 18] {
            let mut input = Input::new([19, 19, 19]);
            let matrix = if is_first { &mut input.a } else { &mut input.b };
            matrix[row].pop();
            let message = input.evaluate(&function).unwrap_err().to_string();
            assert!(message.contains("18"), "{entry}: {message}");
        }
    }
}

#[test]
fn a_kernel_on_endless_rows_times_out() {
    let source = "fn f(x: real, n: int) -> real {
        let row = build(n, |i| sin(x + real(i)));
        let rows = fold(row, [], |all, _| push(all, row));
        sum(fold(rows[..div(n, 1000)], row, |v, _| matvec(rows, v)))
    }";
    let limits = Limits { timeout: Some(Duration::from_millis(300)), ..Limits::default() };
    let program = Options::new().limits(limits).program(source).unwrap();
    let error = program.context().bind_json_object(r#"{"x": 1, "n": 3000000}"#).unwrap().run().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Limit);
}
