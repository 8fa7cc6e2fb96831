//! Ctrl-C during a call. Python's handler only notes the signal for the main thread, so ours stands in front of it, and
//! cancels the call that the main thread is making.

use std::ffi::c_int;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use gradlift::jit::Canceller;
use pyo3::prelude::*;
use pyo3::types::PyDict;

static MAIN_THREAD: AtomicUsize = AtomicUsize::new(0);
/// Python's handler, which is the same function whatever handler is set in Python. Zero until it has been seen.
static NEXT: AtomicUsize = AtomicUsize::new(0);
/// Of the main thread's call, or null.
static CANCELLER: AtomicPtr<Canceller> = AtomicPtr::new(std::ptr::null_mut());
static HAS_FIRED: AtomicBool = AtomicBool::new(false);
/// How many handlers may be using the canceller. They run on any thread.
static HANDLING: AtomicUsize = AtomicUsize::new(0);

pub fn prepare(module: &Bound<PyModule>) -> PyResult<()> {
    let py = module.py();
    let main_thread = py.import("threading")?.call_method0("main_thread")?;
    MAIN_THREAD.store(main_thread.getattr("ident")?.extract()?, Relaxed);
    let hooks = PyDict::new(py);
    hooks.set_item("after_in_child", wrap_pyfunction!(become_main_thread, module)?)?;
    py.import("os")?.call_method("register_at_fork", (), Some(&hooks)).map(drop)
}

#[pyfunction]
fn become_main_thread() {
    MAIN_THREAD.store(this_thread(), Relaxed);
    HANDLING.store(0, SeqCst);
    CANCELLER.store(std::ptr::null_mut(), SeqCst);
}

fn this_thread() -> usize {
    // SAFETY: it has no conditions.
    unsafe { libc::pthread_self() as usize }
}

/// Does `work` without the GIL, and says whether a Ctrl-C came that raised nothing here. After one, or an exception, a
/// cancellation may be pending, so the canceller's context is of no more use.
pub fn interruptibly<T: Send>(
    py: Python,
    canceller: &Canceller,
    work: impl FnOnce() -> T + Send,
) -> PyResult<(T, bool)> {
    if this_thread() != MAIN_THREAD.load(Relaxed) {
        return Ok((py.detach(work), false));
    }
    stand_in_front();
    let armed = Armed::new(canceller);
    py.check_signals()?;
    let outcome = py.detach(work);
    drop(armed);
    let has_fired = HAS_FIRED.load(SeqCst) && HAS_FIRED.swap(false, SeqCst);
    if has_fired {
        py.check_signals()?;
    }
    Ok((outcome, has_fired))
}

/// Holds the canceller of the outer call, if a host function makes this one.
struct Armed(*mut Canceller);

impl Armed {
    fn new(canceller: &Canceller) -> Self {
        Self(CANCELLER.swap(std::ptr::from_ref(canceller).cast_mut(), SeqCst))
    }
}

impl Drop for Armed {
    fn drop(&mut self) {
        CANCELLER.store(self.0, SeqCst);
        while HANDLING.load(SeqCst) > 0 {
            std::thread::yield_now();
        }
    }
}

/// Each `signal.signal` puts Python's handler back, and a notebook calls that for every cell.
fn stand_in_front() {
    // SAFETY: the action is plain data, and the new handler has the type of the old.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGINT, std::ptr::null(), &mut action);
        let (found, next) = (action.sa_sigaction, NEXT.load(Relaxed));
        let is_plain = ![libc::SIG_DFL, libc::SIG_IGN].contains(&found) && action.sa_flags & libc::SA_SIGINFO == 0;
        // A third party's handler may call ours, so ours must not call it.
        if is_plain && (next == 0 || next == found) {
            NEXT.store(found, SeqCst);
            action.sa_sigaction = handle as extern "C" fn(c_int) as usize;
            libc::sigaction(libc::SIGINT, &action, std::ptr::null_mut());
        }
    }
}

extern "C" fn handle(signal: c_int) {
    HANDLING.fetch_add(1, SeqCst);
    // SAFETY: `NEXT` was the handler of this signal. A canceller and its context live until no handler is running.
    unsafe {
        std::mem::transmute::<usize, extern "C" fn(c_int)>(NEXT.load(SeqCst))(signal);
        if let Some(canceller) = CANCELLER.load(SeqCst).as_ref() {
            HAS_FIRED.store(true, SeqCst);
            canceller.cancel_in_signal_handler();
        }
    }
    HANDLING.fetch_sub(1, SeqCst);
}
