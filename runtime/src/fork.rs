//! Keeps the child of a `fork` working. It has all its parent's memory, but only the thread that forked.
//!
//! So a fork [waits](postpone) while another thread holds a lock that the child may need, and the child starts new
//! threads in place of those of an earlier [`generation`]. A context that is in a call needs no care: the child has no
//! way to reach it.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{PoisonError, RwLock, mpsc};
use std::thread::JoinHandle;

/// A fork takes it for writing.
static GATE: RwLock<()> = RwLock::new(());
static GENERATION: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static HOLDS_GATE: Cell<bool> = const { Cell::new(false) };
}

/// Runs `work` with no fork meanwhile. It may nest, but must not wait for another thread to begin such work.
pub fn postpone<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            HOLDS_GATE.set(self.0);
        }
    }
    let held = Restore(HOLDS_GATE.replace(true));
    let _gate = (!held.0).then(|| GATE.read().unwrap_or_else(PoisonError::into_inner));
    work()
}

/// How many forks lie between the first process and this one.
pub(crate) fn generation() -> usize {
    GENERATION.load(Relaxed)
}

/// Returns once the thread runs, since the standard library takes a lock as a thread starts.
pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> std::io::Result<JoinHandle<()>> {
    let (starting, started) = mpsc::channel::<()>();
    let run = move || {
        drop(starting);
        work()
    };
    postpone(|| std::thread::Builder::new().name(name.into()).spawn(run).inspect(|_| _ = started.recv()))
}

#[cfg(unix)]
mod handlers {
    use super::*;
    use std::mem::ManuallyDrop;
    use std::sync::RwLockWriteGuard;

    thread_local! {
        static CLOSED: Cell<Option<ManuallyDrop<RwLockWriteGuard<'static, ()>>>> = const { Cell::new(None) };
    }

    /// Runs as the library is loaded. At first use, it could itself be cut short by a fork.
    #[used]
    #[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func"))]
    #[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
    static REGISTER: extern "C" fn() = register;

    extern "C" fn register() {
        // SAFETY: the handlers touch only this module's statics.
        unsafe { libc::pthread_atfork(Some(close), Some(open), Some(open_in_child)) };
    }

    extern "C" fn close() {
        // A panic hook or a signal handler may fork in the midst of postponing work.
        if !HOLDS_GATE.get() {
            CLOSED.set(Some(ManuallyDrop::new(GATE.write().unwrap_or_else(PoisonError::into_inner))));
        }
    }

    extern "C" fn open() {
        drop(CLOSED.take().map(ManuallyDrop::into_inner));
    }

    extern "C" fn open_in_child() {
        GENERATION.fetch_add(1, Relaxed);
        open();
    }
}
