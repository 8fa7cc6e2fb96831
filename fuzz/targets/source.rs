//! Compiles any text to native code with the IR verified after every pass, and runs it under tight limits.
//!
//! A panic, a crash, a hang or an internal error is a finding. So is a value that changes when its gradient is asked for.
#![no_main]

mod mutate;

use gradlift::jit::{Context, Options};
use gradlift::{Error, ErrorKind, Limits};
use std::time::Duration;

const LIMITS: Limits = Limits {
    source_bytes: 1 << 16,
    nesting: 100,
    operations: 30_000,
    stack_bytes: 1 << 20,
    memory_bytes: 8 << 20,
    timeout: Some(Duration::from_millis(10)),
};

/// Each parameter gets the first of these that fits its type.
const ARGUMENTS: [&str; 9] = [
    "true",
    "0.75",
    "3",
    "[0.5, 0, -2]",
    "[2, 0, 1]",
    "[[2, 0.5, 0], [0.5, 3, 1], [0, 1, 4]]",
    "[1.5, 2]",
    "[]",
    r#"{"Node": [{"Leaf": 1}, {"Leaf": 2}]}"#,
];

fn bound<F>(mut context: Context<'static, F>, source: &str) -> Context<'static, F> {
    let mut names: Vec<_> = source.split(|letter: char| !letter.is_alphanumeric() && letter != '_').collect();
    names.sort_unstable();
    names.dedup();
    for name in names {
        for json in ARGUMENTS {
            match context.bind_json(name, json) {
                Err(error) if error.message().starts_with("argument") => {}
                _ => break,
            }
        }
    }
    context
}

fn attempt(source: &str) -> Result<(), Error> {
    let options = Options::new().limits(LIMITS).verify(true).optimize(!source.len().is_multiple_of(4));
    let function = match options.grad(source) {
        Err(error) if error.message().starts_with("a gradient needs") => {
            return bound(options.program(source)?.context(), source).run().map(|value| drop(value.to_string()));
        }
        compiled => compiled?,
    };
    let mut context = bound(function.context(), source);
    let x = context.point()?;
    let alone = context.value(&x);
    let with_gradient = context.call(&x, &mut vec![0.0; x.len()])?;
    let alone = alone?;
    assert!(alone.to_bits() == with_gradient.to_bits() || alone.is_nan() && with_gradient.is_nan());
    if source.len().is_multiple_of(3) {
        context.check(&x)?.iter().for_each(|finding| drop(finding.to_string()));
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|source: &str| {
    if let Err(error) = attempt(source) {
        assert!(!error.to_string().is_empty() && error.kind() != ErrorKind::Internal, "{error}");
    }
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let source = str::from_utf8(&data[..size]).ok().filter(|_| !seed.is_multiple_of(3));
    match source.and_then(|source| mutate::mutate(source, seed)).filter(|changed| changed.len() <= most) {
        Some(changed) => {
            data[..changed.len()].copy_from_slice(changed.as_bytes());
            changed.len()
        }
        None => libfuzzer_sys::fuzzer_mutate(data, size, most),
    }
});
