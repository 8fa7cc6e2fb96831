//! Watching and stopping a driver from another thread.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::jit::{Canceller, Context};

/// Follows one run of a driver. Its clones follow the same run.
#[derive(Clone, Default)]
pub struct Monitor(Arc<Shared>);

#[derive(Default)]
struct Shared {
    stopped: AtomicBool,
    done: AtomicU64,
    /// Zero if it is not known.
    total: AtomicU64,
    least: Mutex<Option<f64>>,
    calls: Mutex<Vec<Canceller>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// Iterations so far, over all chains.
    pub done: u64,
    /// How many there will be, if that is known.
    pub total: Option<u64>,
    /// The value or residual sum that a search has reached.
    pub least: Option<f64>,
}

impl Monitor {
    pub fn new() -> Self {
        Self::default()
    }

    /// Ends the run soon, even in the middle of a call. The driver gives what it has, marked as `interrupted`, or if it
    /// has nothing yet an error of kind [`Cancelled`](crate::ErrorKind::Cancelled).
    pub fn stop(&self) {
        let calls = lock(&self.0.calls);
        self.0.stopped.store(true, Relaxed);
        calls.iter().for_each(Canceller::cancel);
    }

    pub fn is_stopped(&self) -> bool {
        self.0.stopped.load(Relaxed)
    }

    pub fn progress(&self) -> Progress {
        let total = Some(self.0.total.load(Relaxed)).filter(|&total| total > 0);
        Progress { done: self.0.done.load(Relaxed), total, least: *lock(&self.0.least) }
    }

    /// Lets [`stop`](Self::stop) cancel the context's calls.
    pub(super) fn watch<F>(&self, context: &Context<F>) {
        let mut calls = lock(&self.0.calls);
        calls.push(context.canceller());
        if self.is_stopped() {
            context.canceller().cancel();
        }
    }

    pub(super) fn expect(&self, total: u64) {
        self.0.total.store(total, Relaxed);
    }

    pub(super) fn advance(&self, iterations: u64) {
        self.0.done.fetch_add(iterations, Relaxed);
    }

    pub(super) fn reach(&self, value: f64) {
        self.advance(1);
        *lock(&self.0.least) = Some(value);
    }
}

impl std::fmt::Debug for Monitor {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.progress().fmt(formatter)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
