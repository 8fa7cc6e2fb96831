//! A thread that raises an alarm when a call outlasts its time.

use crate::{fork, lock};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// Keeps a tiny timeout from making the thread spin.
const SHORTEST_SLEEP: Duration = Duration::from_millis(1);

pub(crate) struct Watchdog {
    /// When the running call began.
    start: Arc<Mutex<Option<Instant>>>,
    /// Dropping the sender ends the thread.
    thread: Option<(Sender<()>, JoinHandle<()>)>,
    generation: usize,
}

impl Watchdog {
    pub fn spawn(timeout: Duration, alarm: impl Fn() + Send + 'static) -> std::io::Result<Watchdog> {
        let (start, (sender, receiver)) = (Arc::new(Mutex::new(None::<Instant>)), channel());
        let watched = start.clone();
        // No call is due sooner than a whole timeout after it begins, so none needs to wake the thread.
        let time_left = move || {
            let start = lock(&watched);
            let left = start.map_or(timeout, |start| timeout.saturating_sub(start.elapsed()));
            if start.is_some() && left.is_zero() {
                alarm();
            }
            left.max(SHORTEST_SLEEP)
        };
        let watch = move || while receiver.recv_timeout(time_left()) == Err(RecvTimeoutError::Timeout) {};
        let thread = fork::spawn("gradlift timeout", watch)?;
        Ok(Watchdog { start, thread: Some((sender, thread)), generation: fork::generation() })
    }

    /// If so, the thread stayed in the parent of a fork, perhaps holding a lock. All that is left to do is drop this.
    pub fn is_orphaned(&self) -> bool {
        self.generation != fork::generation()
    }

    pub fn arm(&self) {
        *lock(&self.start) = Some(Instant::now());
    }

    /// No alarm is raised after this returns.
    pub fn disarm(&self) {
        *lock(&self.start) = None;
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        match self.thread.take() {
            Some((sender, thread)) if !self.is_orphaned() => fork::postpone(|| {
                drop(sender);
                _ = thread.join();
            }),
            orphan => std::mem::forget(orphan),
        }
    }
}
