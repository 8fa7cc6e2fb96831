//! Which SIMD instructions the runtime may use.

/// An instruction set. A level that the CPU lacks stands for the best one that it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Level {
    /// What every CPU of the architecture has: SSE2 on x86-64, NEON on AArch64.
    Baseline,
    /// x86-64 with AVX2 and fused multiply-add.
    Avx2,
    /// x86-64 with AVX-512.
    Avx512,
}

impl Level {
    /// The best level of this CPU.
    pub fn detect() -> Level {
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::is_x86_feature_detected as has;
            if has!("avx2") && has!("fma") {
                let has_avx512 = has!("avx512f") && has!("avx512dq") && has!("avx512vl");
                return if has_avx512 { Level::Avx512 } else { Level::Avx2 };
            }
        }
        Level::Baseline
    }

    /// Every level of this CPU, lowest first.
    pub fn available() -> impl Iterator<Item = Level> {
        [Level::Baseline, Level::Avx2, Level::Avx512].into_iter().filter(|&level| level <= Level::detect())
    }

    /// Whether multiply-add is one instruction with one rounding.
    pub fn has_fma(self) -> bool {
        cfg!(target_arch = "aarch64") || self.min(Level::detect()) >= Level::Avx2
    }
}
