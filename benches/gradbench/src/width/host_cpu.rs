//! Compiles a hand-written gradient for the widest vectors of the host, as `-C target-cpu=native` would.

use super::Problem;

pub fn gradient(problem: &impl Problem) -> (f64, Vec<f64>) {
    macro_rules! if_supported {
        ($($feature:tt),+) => {
            #[cfg(target_arch = "x86_64")]
            if $(is_x86_feature_detected!($feature))&&+ {
                $(#[target_feature(enable = $feature)])+
                fn wide(problem: &impl Problem) -> (f64, Vec<f64>) {
                    problem.gradient()
                }
                // SAFETY: the CPU has each of the features.
                return unsafe { wide(problem) };
            }
        };
    }
    if_supported!("avx512f", "avx512dq", "avx512vl", "fma");
    if_supported!("avx2", "fma");
    problem.gradient()
}
