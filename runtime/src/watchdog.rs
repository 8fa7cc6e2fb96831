//! A thread that raises an alarm when a call outlasts its time.

use crate::lock;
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
        let thread = std::thread::Builder::new().name("gradlift timeout".into()).spawn(watch)?;
        Ok(Watchdog { start, thread: Some((sender, thread)) })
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
        if let Some((sender, thread)) = self.thread.take() {
            drop(sender);
            _ = thread.join();
        }
    }
}
