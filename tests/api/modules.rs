//! Modules that the host supplies.

use gradlift::jit::Options;
use gradlift::{Error, ErrorKind};

const SHAPES: &str = "mod units;
    struct Point { x: real, y: real }
    enum Shape { Dot, Disc(real) }
    type Pair<T> = (T, T);
    fn area(shape: Shape) -> real { match shape { Dot => 0, Disc(r) => _square(r) * units::SCALE } }
    fn _square(x: real) -> real { x * x }
    fn slope(x: real, dx: real) -> real { 7 * dx }
    fn exp(x: real) -> real { 100 }
    fn pick(xs: [real], i: int) -> real { xs[i] }
    |r| area(Disc(r))";

const UNITS: &str = "mod shapes;
    const SCALE: real = 3;
    fn area(side: real) -> real { exp(0) * shapes::area(shapes::Disc(side)) / SCALE }";

fn options() -> Options {
    Options::new().file("main.gl").module("shapes", SHAPES).module("units", UNITS).module("broken", "\nfn f() { g }")
}

fn value(source: &str) -> Result<f64, Error> {
    options().grad(source)?.value(&[2.0])
}

#[test]
fn items_are_reached_by_path_and_by_use() {
    for (source, wanted) in [
        ("mod shapes; |x| shapes::area(shapes::Shape::Disc(x)) + shapes :: area(shapes::Dot)", 12.0),
        ("fn main(x: real) -> real { units::area(x) + exp(0) } mod units;", 5.0),
        ("mod shapes; use shapes::{area, Shape}; |x| Disc(x).area()", 12.0),
        ("mod shapes; use shapes::{Disc, area as size}; fn area(x: real) -> real { x } |x| size(Disc(area(x)))", 12.0),
        ("mod shapes; use shapes::*; |x| exp(x) + area(Disc(x))", 112.0),
        ("mod shapes; use shapes::*; fn exp(x: real) -> real { 1 } |x| exp(x) + x", 3.0),
        ("mod shapes; mod units; use shapes::*; use units::*; use units::area; |x| area(x) * SCALE", 12.0),
        ("mod shapes; |x| { let shapes::Point { x, y } = shapes::Point { x, y: 5 }; x * y }", 10.0),
        ("mod shapes; |x| match shapes::Disc(x) { shapes::Dot => 0, shapes::Shape::Disc(r) => r }", 2.0),
        (
            "mod shapes; struct Point { z: real } |x| { let p: shapes::Pair<real> = (x, Point { z: 1 }.z); p.0 + p.1 }",
            3.0,
        ),
        ("mod shapes; #[derivative(shapes::slope)] fn f(x: real) -> real { x } |x| x + deriv(f, x)", 9.0),
        ("fn use(mod: real) -> real { mod } |x| { let shapes = use(x); shapes }", 2.0),
    ] {
        assert_eq!(value(source).unwrap(), wanted, "{source}");
    }
}

#[test]
fn errors_name_the_right_file() {
    for (source, file, line, words) in [
        ("mod broken; |x| x", "broken.gl", 2, "`g` is not defined"),
        ("mod shapes; |x| shapes::pick([x], int(x))", "shapes.gl", 9, "index 2 is out of bounds"),
        ("mod shapes; |x| shapes::_square(x)", "main.gl", 1, "private"),
        ("mod shapes; use shapes::*; |x| _square(x)", "main.gl", 1, "not defined"),
        ("mod shapes; |x| shapes::are(x)", "main.gl", 1, "`area`"),
        ("mod shapes; |x| shapes::sin(x)", "main.gl", 1, "has no item `sin`"),
        ("mod shapes; |x| pick([x], 0)", "main.gl", 1, "use shapes::pick;"),
        ("mod shapes; |x| units::area(x)", "main.gl", 1, "`mod units;`"),
        ("use shapes::area; |x| x", "main.gl", 1, "`mod shapes;`"),
        ("mod shapes; mod units; use shapes::*; use units::*; |x| area(x)", "main.gl", 1, "several modules"),
        ("mod shapes; use shapes::area; fn area() {} |x| x", "main.gl", 1, "defined twice"),
    ] {
        let error = value(source).unwrap_err();
        assert!(
            (error.file(), error.line()) == (Some(file), Some(line)) && error.to_string().contains(words),
            "{error}"
        );
    }
    let findings = options().module("kink", "\n\nfn f(x: real) -> real { abs(x) }").grad("mod kink; |x| kink::f(x)");
    assert!(findings.unwrap().check(&[0.0]).unwrap()[0].to_string().starts_with("kink.gl:3:25"));
}

#[test]
fn only_the_host_gives_a_program_a_module() {
    let source = "mod network; |x| x";
    let error = Options::new().file("examples/main.gl").grad(source).unwrap_err();
    assert!(error.kind() == ErrorKind::Input && error.message().contains("has not supplied"), "{error}");
    let options = Options::new().read_modules("examples", source);
    assert_eq!(options.modules().map(|(name, _)| name).collect::<Vec<_>>(), ["network"]);
    options.grad(source).unwrap();
}
