//! Gradient descent walks uphill on a parabola that is written with branches, and `check` names the line to blame.

const SOURCE: &str = "\
// Equal to x^2 / (2 rate) everywhere.
fn parabola(x: real, n: real, rate: real) -> real {
    if x > 0 { (x - n)^2 / (2 * rate) }
    else if x == 0 { x / rate + n^2 / (2 * rate) }
    else { parabola(x + 1, n + 1, rate) }
}
fn main(x: real) -> real { parabola(x, 0, 0.125) }";

fn main() -> Result<(), gradlift::Error> {
    let f = gradlift::jit::Options::new().file("parabola.gl").grad(SOURCE)?;
    let (mut x, mut gradient) = ([0.0], [0.0]);
    for step in 0..5 {
        let value = f.call(&x, &mut gradient)?;
        println!("step {step}: x = {:>2}, value = {value:>2}, slope = {}", x[0], gradient[0]);
        x[0] -= 0.125 * gradient[0];
    }

    println!("\nIt started at the minimum, and every step climbs. At x = {}:", x[0]);
    for finding in f.check(&x)? {
        println!("\n{finding}");
    }
    Ok(())
}

#[test]
fn every_step_climbs_and_check_names_the_branch() -> Result<(), gradlift::Error> {
    let (f, mut gradient) = (gradlift::jit::grad(SOURCE)?, [0.0]);
    assert!(f.call(&[-1.0], &mut gradient)? < f.value(&[-1.0 - 0.125 * gradient[0]])?);
    assert!(f.check(&[-1.0])?.iter().any(|finding| finding.line() == 4));
    main()
}
