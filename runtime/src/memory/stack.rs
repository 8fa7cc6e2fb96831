//! Large stacks. They take memory only as they are touched, but address space at once, and `ulimit -v` bounds that.

#[cfg(not(unix))]
pub use corosensei::stack::DefaultStack as LargeStack;
use std::io::{ErrorKind, Result};
#[cfg(unix)]
pub use unix::LargeStack;

/// Maps a stack of `wanted` bytes, or of the first of its halves that leaves as much address space for other uses.
/// Gives its size too, which is at least `least`.
pub fn map_stack(wanted: usize, least: usize) -> Result<(LargeStack, usize)> {
    let halves = std::iter::successors(Some(wanted.min(isize::MAX as usize)), |bytes| Some(bytes / 2));
    halves
        .take_while(|&bytes| bytes >= least.max(1))
        .filter(|&bytes| has_address_space(2 * bytes))
        .find_map(|bytes| Some((LargeStack::new(bytes).ok()?, bytes)))
        .ok_or(ErrorKind::OutOfMemory.into())
}

/// Whether the process's limit allows this many more bytes to be mapped.
#[cfg(target_os = "linux")]
pub(crate) fn has_address_space(bytes: usize) -> bool {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the limit is ours to write, and the mapping is new and never used.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_AS, &mut limit) == 0 && limit.rlim_cur == libc::RLIM_INFINITY {
            return true;
        }
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let probe = libc::mmap(std::ptr::null_mut(), bytes, libc::PROT_NONE, flags, -1, 0);
        probe != libc::MAP_FAILED && libc::munmap(probe, bytes) == 0
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn has_address_space(_: usize) -> bool {
    true
}

#[cfg(unix)]
mod unix {
    use corosensei::stack::valgrind::ValgrindStackRegistration;
    use corosensei::stack::{Stack, StackPointer};
    use std::io::{Error, Result};

    /// Whole pages on any system.
    const GUARD: usize = 64 << 10;

    /// Unlike `DefaultStack`, it is mapped writable at once. Valgrind takes seconds over an `mprotect` of a gigabyte.
    pub struct LargeStack {
        start: *mut libc::c_void,
        bytes: usize,
        _registration: ValgrindStackRegistration,
    }

    impl LargeStack {
        pub(super) fn new(usable: usize) -> Result<LargeStack> {
            let bytes = usable.next_multiple_of(GUARD) + GUARD;
            let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
            // SAFETY: the mapping is new, and the guard lies in it.
            unsafe {
                let start = libc::mmap(std::ptr::null_mut(), bytes, access, flags, -1, 0);
                if start == libc::MAP_FAILED {
                    return Err(Error::last_os_error());
                }
                let stack =
                    LargeStack { start, bytes, _registration: ValgrindStackRegistration::new(start.cast(), bytes) };
                if libc::mprotect(start, GUARD, libc::PROT_NONE) == 0 { Ok(stack) } else { Err(Error::last_os_error()) }
            }
        }
    }

    // SAFETY: the range is aligned to pages, and is writable but for the guard at its limit.
    unsafe impl Stack for LargeStack {
        fn base(&self) -> StackPointer {
            self.limit().saturating_add(self.bytes)
        }

        fn limit(&self) -> StackPointer {
            StackPointer::new(self.start.expose_provenance()).expect("no mapping starts at zero")
        }
    }

    impl Drop for LargeStack {
        fn drop(&mut self) {
            // SAFETY: nothing runs on a stack that is not borrowed.
            unsafe { libc::munmap(self.start, self.bytes) };
        }
    }
}
