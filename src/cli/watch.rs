//! Shows the progress of long work on a terminal, and stops it on Ctrl-C.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use gradlift::drivers::{Monitor, Progress};
use indicatif::{ProgressBar, ProgressStyle};
use signal_hook::consts::SIGINT;
use signal_hook::flag;

use super::Failure;

const POLL: Duration = Duration::from_millis(50);
/// Shorter work shows nothing.
const QUIET: Duration = Duration::from_millis(400);

/// The first Ctrl-C stops the work, which gives what it has. A second ends the process.
pub fn watch<T>(work: impl FnOnce(&Monitor) -> Result<T, gradlift::Error>) -> Result<T, Failure> {
    let (monitor, interrupted) = (&Monitor::new(), &Arc::new(AtomicBool::new(false)));
    let failure = |error| Failure::new(format!("error: cannot watch for Ctrl-C: {error}"));
    flag::register_conditional_default(SIGINT, interrupted.clone()).map_err(failure)?;
    flag::register(SIGINT, interrupted.clone()).map_err(failure)?;
    std::thread::scope(|scope| {
        let (working, done) = mpsc::channel::<()>();
        let watcher = move || {
            let (start, mut bar) = (Instant::now(), None);
            while done.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                if interrupted.load(Relaxed) && !monitor.is_stopped() {
                    monitor.stop();
                }
                if start.elapsed() > QUIET {
                    show(bar.get_or_insert_with(|| ProgressBar::no_length().with_elapsed(QUIET)), monitor.progress());
                }
            }
            bar.iter().for_each(ProgressBar::finish_and_clear);
        };
        std::thread::Builder::new().spawn_scoped(scope, watcher).map_err(failure)?;
        let outcome = work(monitor);
        drop(working);
        Ok(outcome?)
    })
}

/// The bar hides itself where standard error is no terminal.
fn show(bar: &ProgressBar, Progress { done, total, least, .. }: Progress) {
    let template = match total {
        Some(_) => "{elapsed} {wide_bar} {pos}/{len} iterations, {eta} left",
        None => "{elapsed} {spinner} {pos} iterations{msg}",
    };
    bar.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
    total.into_iter().for_each(|total| bar.set_length(total));
    bar.set_position(done);
    bar.set_message(least.map_or(String::new(), |least| format!(", down to {least:.9e}")));
    bar.tick();
}
