//! Huge pages for large blocks. Faulting in small pages takes longer than filling them.

use std::mem::MaybeUninit;

const HUGE_PAGE: usize = 2 << 20;

/// Asks the system to back a fresh block with huge pages, where it can.
pub fn prefer_huge_pages<T>(block: &mut [MaybeUninit<T>]) {
    let (start, bytes) = (block.as_mut_ptr().cast::<u8>(), size_of_val(block));
    let skipped = start.addr().wrapping_neg() % HUGE_PAGE;
    let whole = bytes.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if whole > 0 {
        // SAFETY: the range lies inside the block, and the advice changes no contents.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(start.add(skipped).cast(), whole, libc::MADV_HUGEPAGE);
        }
    }
}
