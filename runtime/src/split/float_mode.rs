//! A thread's floating-point environment: the direction of rounding, and whether subnormals are flushed to zero.

use std::arch::asm;

#[derive(Clone, Copy)]
pub struct FloatMode(u64);

impl FloatMode {
    pub fn current() -> FloatMode {
        let mut bits = 0;
        // SAFETY: it only copies the control register to `bits`.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!("stmxcsr [{}]", in(reg) &raw mut bits, options(nostack, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            asm!("mrs {0}, fpcr", "str {0}, [{1}]", out(reg) _, in(reg) &raw mut bits, options(nostack));
        }
        FloatMode(bits)
    }

    /// Gives this thread the mode.
    pub fn adopt(self) {
        // SAFETY: another thread runs the same code in this mode.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            asm!("ldmxcsr [{}]", in(reg) &raw const self.0, options(nostack, readonly));
            #[cfg(target_arch = "aarch64")]
            asm!("msr fpcr, {}", in(reg) self.0, options(nostack, preserves_flags));
        }
    }
}
