//! A host that compiles, calls and drops programs for a long time, so that its address space is full of holes.

use gradlift::jit::{self, Grad};

use crate::{ROSENBROCK, TOUCHY, WIDE, in_own_process};

/// Maps a stack of a gigabyte when it is called, and needs guarded code at 0.
const RECURSIVE: &str = "fn f(x: real, n: int) -> real { if n == 0 { x } else { sin(x + f(x, n - 1)) } }
    fn main(x: [real]) -> real { f(x[0], 9 + len(x)) + sqrt(max(x[0] - 5, 0)) + sum(map(x, sin)) }";

/// Recursive functions that call each other, and together fill several pages.
fn ring(length: usize) -> String {
    let link = |i| {
        let next = (i + 1) % length;
        format!(
            "fn f{i}(x: [real], n: int) -> real {{ if n == 0 {{ x[0] }} else {{ sin(f{next}(x * x[1], n - 1)) }} }}"
        )
    };
    (0..length).map(link).collect::<String>() + "|x: [real]| f0(x, 7 * len(x))"
}

const CALLS: usize = 6;

/// All that one of the calls gives. Some of them fail, and some compile another build.
fn outcome(f: &Grad, call: usize) -> String {
    let (x, mut gradient) = ([[0.7, 1.1], [0.0, 0.5], [-1.0, 0.9]][call / 2], [0.0; 2]);
    let value = if call.is_multiple_of(2) { f.value(&x) } else { f.call(&x, &mut gradient) };
    format!("{:?}", value.map(|value| (value, gradient)).map_err(|error| error.to_string()))
}

#[test]
fn programs_come_and_go_in_any_order() {
    in_own_process(|| {
        let sources = [ROSENBROCK, TOUCHY, WIDE, RECURSIVE, &ring(2), &ring(6)];
        let wanted = sources.map(|source| {
            let f = jit::grad(source).unwrap();
            std::array::from_fn::<_, CALLS, _>(|call| outcome(&f, call))
        });
        assert_eq!(wanted.as_flattened().iter().filter(|outcome| outcome.starts_with("Err")).count(), 2);

        let (mut random, mut slots) = (fastrand::Rng::with_seed(1), [const { None }; 12]);
        for step in 0..600 {
            let slot = &mut slots[random.usize(..12)];
            match slot {
                None => {
                    let number = random.usize(..sources.len());
                    *slot = Some((number, jit::grad(sources[number]).unwrap()));
                }
                Some(_) if random.usize(..4) == 0 => *slot = None,
                Some((number, f)) => {
                    let call = random.usize(..CALLS);
                    assert_eq!(outcome(f, call), wanted[*number][call], "step {step}");
                }
            }
        }
    });
}
