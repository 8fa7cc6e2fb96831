//! Limits and cancellation. After each refusal the context must serve again.

use std::time::Duration;

use gradlift::ErrorKind::{Cancelled, Limit};
use gradlift::Limits;
use gradlift::jit::{self, Options};

use crate::{DEEP, SPIN, on_small_stack, refused};

fn limited(limits: Limits) -> Options {
    Options::new().limits(limits)
}

#[test]
fn a_call_that_outlasts_its_time_is_stopped() {
    let f = limited(Limits { timeout: Some(Duration::from_millis(50)), ..Limits::default() }).grad(SPIN).unwrap();
    for _ in 0..2 {
        refused(f.value(&[1.0]), Limit, "out of time");
        assert_eq!(f.value(&[-1.0]).unwrap(), -1.0);
    }
}

#[test]
fn another_thread_cancels_a_call() {
    let mut context = jit::grad(SPIN).unwrap().context();
    let canceller = context.canceller();
    for wait in [0, 30] {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(Duration::from_millis(wait));
                canceller.cancel();
            });
            refused(context.value(&[1.0]), Cancelled, "cancelled");
        });
        assert_eq!(context.value(&[-1.0]).unwrap(), -1.0);
    }
    drop(context);
    canceller.cancel();
}

#[test]
fn memory_is_bounded_and_given_back() {
    let source = "fn main(x: real, n: int) -> real { let mut a = [x]; while len(a) < n { a = push(a, x); } sum(a) }";
    let mut context = limited(Limits { memory_bytes: 1 << 20, ..Limits::default() }).grad(source).unwrap().context();
    refused(context.bind("n", 1_000_000).unwrap().value(&[1.0]), Limit, "out of memory");
    assert_eq!(context.counters().reserved_bytes, 0);
    assert_eq!(context.bind("n", 1000).unwrap().value(&[1.0]).unwrap(), 1000.0);
}

#[test]
fn recursion_is_bounded_by_the_limit_and_not_by_the_hosts_stack() {
    on_small_stack(|| {
        let (mut context, mut gradient) = (jit::grad(DEEP).unwrap().context(), [0.0]);
        assert_eq!(context.bind("n", 1_000_000).unwrap().call(&[2.0], &mut gradient).unwrap(), 2e6);
        assert_eq!(gradient, [1e6]);

        let mut context = limited(Limits { stack_bytes: 1 << 20, ..Limits::default() }).grad(DEEP).unwrap().context();
        refused(context.bind("n", 1_000_000).unwrap().call(&[2.0], &mut gradient), Limit, "stack");
        assert_eq!(context.bind("n", 100).unwrap().value(&[2.0]).unwrap(), 200.0);
    });
}

#[test]
fn deep_source_compiles_on_a_small_stack() {
    on_small_stack(|| {
        let nested = |depth| format!("|x| {}x{}", "if x > 0 { 1 + ".repeat(depth), " } else { x }".repeat(depth));
        assert_eq!(jit::grad(&nested(400)).unwrap().value(&[1.0]).unwrap(), 401.0);
        refused(jit::grad(&nested(100_000)), Limit, "nest");
    });
}

#[test]
fn limits_on_the_program_reach_the_compiler() {
    let source = format!("|x| ((((x)))){}", " + sin(x)".repeat(100));
    refused(limited(Limits { source_bytes: 100, ..Limits::default() }).grad(&source), Limit, "100");
    refused(limited(Limits { nesting: 3, ..Limits::default() }).grad(&source), Limit, "nest");
    refused(limited(Limits { operations: 50, ..Limits::default() }).grad(&source), Limit, "operations");
}

#[test]
fn the_largest_limits_crash_nothing() {
    let source = "fn main(x: real) -> real { if x < 1 { x } else { 2 * main(x - 1) } }";
    let (most, usual) = (usize::MAX, Limits::default());
    for limits in [
        Limits { source_bytes: most, operations: most, memory_bytes: most, timeout: Some(Duration::MAX), ..usual },
        Limits { nesting: most, ..usual },
        Limits { stack_bytes: most, ..usual },
    ] {
        match limited(limits).grad(source).and_then(|f| f.value(&[2.5])) {
            Ok(value) => assert_eq!(value, 2.0),
            outcome => refused(outcome, Limit, "stack"),
        }
    }
}
