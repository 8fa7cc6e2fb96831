//! Calls any function through the addresses that generated code uses.

use std::hint::black_box;
use std::mem::transmute;

use gradlift_runtime::math::{Binary, Indexed, Level, Unary};

#[cfg(target_arch = "x86_64")]
macro_rules! native {
    ($($signature:tt)*) => { extern "sysv64" fn $($signature)* };
}
#[cfg(target_arch = "aarch64")]
macro_rules! native {
    ($($signature:tt)*) => { extern "C" fn $($signature)* };
}

/// Runs the body with the address as a function pointer, so that a loop in the body pays for the call alone.
macro_rules! with_address {
    ($address:expr, $signature:ty, |$pointer:ident| $body:expr) => {{
        // SAFETY: this is the signature that the function's enum documents.
        let $pointer = unsafe { transmute::<*const u8, $signature>(black_box($address)) };
        $body
    }};
}

#[derive(Clone, Copy, Debug)]
pub enum Function {
    Unary(Unary),
    Binary(Binary),
    Indexed(Indexed, i64),
}

/// Fills the results with `call(x, y, the last result)`.
pub fn apply(xs: &[f64], ys: &[f64], results: &mut [f64], call: impl Fn(f64, f64, f64) -> f64) {
    let mut last = 0.0;
    for ((result, &x), &y) in results.iter_mut().zip(xs).zip(ys) {
        last = call(x, y, last);
        *result = last;
    }
}

impl Function {
    pub fn name(self) -> String {
        match self {
            Function::Unary(function) => function.name().into(),
            Function::Binary(function) => function.name().into(),
            Function::Indexed(function, n) => format!("{} {n}", function.name()),
        }
    }

    /// Only a binary function reads `ys`.
    pub fn scalar(self, level: Level, xs: &[f64], ys: &[f64], results: &mut [f64]) {
        self.chain(level, xs, ys, results, |x, _| x);
    }

    /// The same, with each first argument made from its own value and the last result.
    pub fn chain(self, level: Level, xs: &[f64], ys: &[f64], results: &mut [f64], link: impl Fn(f64, f64) -> f64) {
        match self {
            Function::Unary(function) => with_address!(function.address(level), native!((f64) -> f64), |call| {
                apply(xs, ys, results, |x, _, last| call(link(x, last)))
            }),
            Function::Binary(function) => with_address!(function.address(level), native!((f64, f64) -> f64), |call| {
                apply(xs, ys, results, |x, y, last| call(link(x, last), y))
            }),
            Function::Indexed(function, n) => {
                with_address!(function.address(level), native!((f64, i64) -> f64), |call| {
                    apply(xs, ys, results, |x, _, last| call(link(x, last), n))
                })
            }
        }
    }

    /// As `scalar`, eight at a time.
    pub fn wide(self, level: Level, xs: &[f64], ys: &[f64], results: &mut [f64]) {
        assert!(results.len().is_multiple_of(8));
        results.copy_from_slice(&xs[..results.len()]);
        let (rows, ys) = (results.as_chunks_mut().0.iter_mut(), ys.as_chunks().0);
        match self {
            Function::Unary(function) => {
                with_address!(function.wide_address(level), native!((&mut [f64; 8])), |call| rows
                    .for_each(|row| call(row)))
            }
            Function::Binary(function) => {
                with_address!(function.wide_address(level), native!((&mut [[f64; 8]; 2])), |call| {
                    for (row, &ys) in rows.zip(ys) {
                        let both = &mut [*row, ys];
                        call(both);
                        *row = both[0];
                    }
                })
            }
            Function::Indexed(function, n) => {
                with_address!(function.wide_address(level), native!((&mut [f64; 8], i64)), |call| {
                    rows.for_each(|row| call(row, n))
                })
            }
        }
    }
}
