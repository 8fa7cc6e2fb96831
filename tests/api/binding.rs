//! Binding Rust values, and converting structured parameters to and from the flat vector.

use gradlift::ErrorKind::Input;
use gradlift::jit::{self, Argument};
use serde::{Deserialize, Serialize};

use crate::{bytes_allocated, refused};

const WEIGHTED: &str = "fn main(w: [real], data rows: [[real]]) -> real { sum(matvec(rows, w)) }";

#[test]
fn every_kind_of_rows_binds_alike() {
    fn check(rows: impl Argument) {
        let mut gradient = [0.0; 2];
        let f = jit::grad(WEIGHTED).unwrap();
        assert_eq!(f.context().bind("rows", rows).unwrap().call(&[1.0, 10.0], &mut gradient).unwrap(), 64.0);
        assert_eq!(gradient, [4.0, 6.0]);
    }
    let (arrays, flat) = ([[1.0, 2.0], [3.0, 4.0]], [1.0, 2.0, 3.0, 4.0]);
    let (vectors, slices) = (arrays.map(Vec::from).to_vec(), Vec::from_iter(flat.chunks(2)));
    check(arrays);
    check(&arrays[..]);
    check(&vectors[..]);
    check(&slices[..]);
    check(vectors);
    check(slices);
    check([[1, 2], [3, 4]]);
    check([[1_i64, 2], [3, 4]]);
}

#[test]
fn slices_and_rows_are_not_copied() {
    let source = "fn main(w: real, data rows: [[real]], picks: [int]) -> real { w * rows[picks[7]][9] }";
    let (rows, picks) = (vec![vec![2.0; 100_000]; 4], vec![3_i64; 100_000]);
    let mut context = jit::grad(source).unwrap().context();
    let binding = bytes_allocated(|| _ = context.bind("rows", &rows).unwrap().bind("picks", &picks).unwrap());
    assert!(binding < 4096, "{binding}");
    assert_eq!(context.value(&[3.0]).unwrap(), 6.0);
    assert_eq!(context.counters().bytes_copied, 0);
}

#[test]
fn a_program_cannot_change_the_hosts_data() {
    let source = "fn main(mut x: [real], data rows: [[real]]) -> real {
        let mut rows = rows;
        rows[0][0] += x[0];
        x[0] = rows[0][0];
        x[0]
    }";
    let (x, rows) = ([1.0], [[2.0]]);
    let mut context = jit::grad(source).unwrap().context();
    context.bind("rows", &rows[..]).unwrap();
    assert_eq!([0; 2].map(|_| context.call(&x, &mut [0.0]).unwrap()), [3.0; 2]);
    assert_eq!(std::hint::black_box((&x, &rows)), (&[1.0], &[[2.0]]));
}

#[test]
fn ints_and_bools_are_bound_again_without_compiling() {
    let source = "fn main(x: real, n: int, flip: bool, keep: [bool], l: List<int>) -> real {
        real(len(filter(keep, |k| k)) + list_len(l)) + if flip { -x^n } else { x^n }
    }";
    let mut context = jit::grad(source).unwrap().context();
    context.bind("n", 3_usize).unwrap().bind("flip", false).unwrap().bind("keep", [true, false, true]).unwrap();
    refused(context.value(&[2.0]), Input, "argument `l`: it is missing");
    assert_eq!(context.bind("l", [7]).unwrap().value(&[2.0]).unwrap(), 11.0);
    assert_eq!(context.bind("n", 4).unwrap().bind("flip", true).unwrap().value(&[2.0]).unwrap(), -13.0);

    assert_eq!(context.bind("n", 4.0).unwrap().bind("flip", 1).unwrap().value(&[2.0]).unwrap(), -13.0);

    refused(context.bind("n", 1e19), Input, "expected `int`");
    refused(context.bind("n", 2.5), Input, "argument `n`: expected `int`, found 2.5");
    refused(context.bind("n", u64::MAX), Input, "expected `int`");
    refused(context.bind("keep", [[true]]), Input, "argument `keep[0]`: expected `bool`");
    refused(context.bind("flop", true), Input, "did you mean `flip`?");
    assert_eq!(context.value(&[2.0]).unwrap(), -13.0, "a refused value changes nothing");
}

#[test]
fn a_shape_is_needed_where_the_length_does_not_settle_it() {
    let f = jit::grad("fn main(a: [real], b: [real]) -> real { sum(a) + 2 * sum(b) }").unwrap();
    refused(f.value(&[1.0; 3]), Input, "make a context");
    refused(f.context().value(&[1.0; 3]), Input, "does not settle its shape");
    refused(f.context().bind("b", [0.0; 9]).unwrap().value(&[1.0; 3]), Input, "not marked `data`");
    let (mut context, mut gradient) = (f.context(), [0.0; 3]);
    context.bind("a", [0.0; 2]).unwrap().call(&[1.0; 3], &mut gradient).unwrap();
    assert_eq!(gradient, [1.0, 1.0, 2.0]);
    assert_eq!(context.unflatten::<Vec<f64>>("b", &[4.0, 5.0, 6.0, 7.0]).unwrap(), [6.0, 7.0]);
    refused(context.point(), Input, "argument `b`");

    context.bind("a", [8.0]).unwrap().bind("b", [9.0, 10.0]).unwrap().call(&[1.0; 3], &mut gradient).unwrap();
    assert_eq!((gradient, context.point().unwrap()), ([1.0, 2.0, 2.0], vec![8.0, 9.0, 10.0]));
    refused(context.value(&[1.0; 4]), Input, "hold 3 reals");
    refused(context.unflatten::<Vec<f64>>("b", &[1.0; 2]), Input, "hold 3 reals");
}

const SCENE: &str = "
    enum Shape { Dot, Disc(real), Pair(Shape, int, Shape) }
    struct Group { weight: real, members: [Group] }
    struct Scene { rows: [[real]], shapes: List<Shape>, gain: Option<real>, tag: (int, bool, ()), group: Group }
    fn area(shape: Shape) -> real {
        match shape { Dot => 0, Disc(r) => r^2, Pair(a, copies, b) => area(a) + real(copies) * area(b) }
    }
    fn weight(group: Group) -> real { group.weight^2 + sum(map(group.members, weight)) }
    fn same(scene: Scene) -> Scene { scene }
    fn main(shift: real, scene: Scene) -> real {
        let gain = match scene.gain { Some(gain) => gain^2, None => 0 };
        shift + sum(flatten(scene.rows * scene.rows)) + sum(map(to_array(scene.shapes), area)) + gain + weight(scene.group)
    }";

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Shape {
    Dot,
    Disc(f64),
    Pair(Box<Shape>, u8, Box<Shape>),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Kilograms(f64);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Group {
    members: Vec<Group>,
    weight: Kilograms,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Scene {
    tag: (i32, bool, ()),
    shapes: Vec<Shape>,
    rows: Vec<Vec<f64>>,
    gain: Option<f64>,
    group: Group,
}

/// The reals are in the order of the program's fields, which is not that of Rust's.
fn scene([a, b, c, d, e, gain, f, g]: [f64; 8]) -> Scene {
    Scene {
        tag: (-4, true, ()),
        shapes: vec![Shape::Disc(d), Shape::Pair(Shape::Dot.into(), 3, Shape::Disc(e).into())],
        rows: vec![vec![a, b], vec![], vec![c]],
        gain: Some(gain),
        group: Group { weight: Kilograms(f), members: vec![Group { weight: Kilograms(g), members: vec![] }] },
    }
}

#[test]
fn serde_types_go_to_and_from_the_flat_vector() {
    let reals = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0];
    let mut context = jit::grad(SCENE).unwrap().context();
    assert_eq!(context.flatten("scene", &scene(reals)).unwrap(), reals);
    let (x, mut gradient) = (context.bind("shift", 0.5).unwrap().point().unwrap(), [0.0; 9]);
    assert_eq!(context.unflatten::<Scene>("scene", &x).unwrap(), scene(reals));
    assert_eq!(context.call(&x, &mut gradient).unwrap(), 254.5);
    let slopes = [2.0, 4.0, 6.0, 8.0, 30.0, 12.0, 14.0, 16.0];
    assert_eq!(context.unflatten::<Scene>("scene", &gradient).unwrap(), scene(slopes));
    assert_eq!(context.unflatten::<f64>("shift", &gradient).unwrap(), 1.0);

    refused(context.unflatten::<Group>("scene", &x), Input, "field members");
    refused(context.flatten("scene", &scene(reals).group), Input, "`scene.members`: there is no field");
}

#[test]
fn serde_types_pass_through_a_program_unchanged() {
    let odd = Scene { gain: None, ..scene([f64::INFINITY, -0.0, 5e-324, f64::MAX, f64::NEG_INFINITY, 0.0, 0.1, 1e-7]) };
    let mut context = jit::Options::new().entry("same").program(SCENE).unwrap().context();
    let result = context.bind_serde("scene", &odd).unwrap().run().unwrap();
    assert_eq!(format!("{:?}", result.deserialize::<Scene>().unwrap()), format!("{odd:?}"));

    let mut context = jit::program("|x| x").unwrap().context();
    assert!(context.bind_serde("x", &f64::NAN).unwrap().run().unwrap().deserialize::<f64>().unwrap().is_nan());
}

#[test]
fn data_is_not_part_of_the_flat_vector() {
    refused(jit::grad(WEIGHTED).unwrap().context().flatten("rows", &[[1.0]]), Input, "`rows` is not part of `x`");
}
