//! Following the branches of this parabola gives a slope that points uphill at 0, -1, -2 and so on. The true derivative
//! takes gradient descent down through those very points.

const SOURCE: &str = "\
// Equal to x^2 / (2 rate) everywhere.
fn parabola(x: real, n: real, rate: real) -> real {
    if x > 0 { (x - n)^2 / (2 * rate) }
    else if x == 0 { x / rate + n^2 / (2 * rate) }
    else { parabola(x + 1, n + 1, rate) }
}
fn main(x: real) -> real { parabola(x, 0, 0.125) }";

fn main() -> Result<(), gradlift::Error> {
    let f = gradlift::jit::grad(SOURCE)?;
    let (mut x, mut gradient) = ([-8.0], [0.0]);
    for step in 0..5 {
        let value = f.call(&x, &mut gradient)?;
        println!(
            "step {step}: x = {:>4}, value = {value:>3}, slope = {:>3} (the branch taken has 8)",
            x[0], gradient[0]
        );
        x[0] = (x[0] - gradient[0] / 16.0).ceil();
    }
    Ok(())
}

#[test]
fn every_tie_has_the_slope_of_the_parabola() -> Result<(), gradlift::Error> {
    let (f, mut gradient) = (gradlift::jit::grad(SOURCE)?, [0.0]);
    for x in [-8.0, -4.0, -2.0, -1.0, 0.0] {
        assert_eq!((f.call(&[x], &mut gradient)?, gradient), (4.0 * x * x, [8.0 * x]));
        assert!(f.check(&[x])?.is_empty());
    }
    main()
}
