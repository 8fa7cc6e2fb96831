//! Lends idle cores to a loop.
//!
//! The calling thread always works, and never waits for a helper that has not begun. So a loop is no slower for want of
//! helpers, and callers that already keep every core busy get none.

use super::float_mode::FloatMode;
use crate::memory::stack::has_address_space;
use crate::{fork, lock};
use std::cell::Cell;
use std::num::NonZero;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// How long a thread looks out for another before it sleeps. Waking it takes a good part of that.
const ALERT: Duration = Duration::from_micros(200);
/// The address space that must be free for a helper to start. The allocator may reserve a quarter of it for the thread.
const ROOM_FOR_HELPER: usize = 256 << 20;

/// The helpers of one process. They start as loops ask for them, and never end.
pub struct ThreadPool {
    generation: usize,
    cores: usize,
    helpers: AtomicUsize,
    /// The threads that are in a large loop.
    busy: AtomicUsize,
    /// An offer for each helper that is wanted.
    offers: Mutex<Vec<&'static Offer<'static>>>,
    posted: Condvar,
    finished: Condvar,
}

/// The work that one loop has for helpers.
struct Offer<'a> {
    job: &'a (dyn Fn() + Sync),
    /// The caller's, so that the bits do not depend on which thread takes a task.
    mode: FloatMode,
    /// The helpers that have taken it and are not done.
    takers: AtomicUsize,
}

/// The variable is the one by which hosts size their other pools.
fn cores() -> usize {
    let chosen = std::env::var("RAYON_NUM_THREADS").ok().and_then(|count| count.parse().ok());
    chosen.or_else(|| std::thread::available_parallelism().ok()).map_or(1, NonZero::get)
}

impl ThreadPool {
    /// The child of a fork gets a new one, and never touches its parent's locks.
    pub fn get() -> &'static ThreadPool {
        static POOL: AtomicPtr<ThreadPool> = AtomicPtr::new(std::ptr::null_mut());
        let (known, generation) = (POOL.load(Acquire), fork::generation());
        // SAFETY: a pool is never freed once it has been stored.
        if let Some(pool) = unsafe { known.as_ref() }.filter(|pool| pool.generation == generation) {
            return pool;
        }
        let (helpers, busy, offers, posted, finished) = Default::default();
        let new = ThreadPool { generation, cores: cores(), helpers, busy, offers, posted, finished };
        let new = Box::into_raw(Box::new(new));
        if POOL.compare_exchange(known, new, AcqRel, Acquire).is_err() {
            // SAFETY: no other thread has seen it.
            drop(unsafe { Box::from_raw(new) });
        }
        ThreadPool::get()
    }

    pub fn is_overloaded(&self) -> bool {
        self.busy.load(Relaxed) > self.cores
    }

    pub fn idle_cores(&self) -> usize {
        self.cores.saturating_sub(self.busy.load(Relaxed))
    }

    /// Runs `own`, while up to `helpers` other threads run `job`.
    pub fn share(&'static self, helpers: usize, job: &(dyn Fn() + Sync), own: impl FnOnce()) {
        self.grow();
        let offer = Offer { job, mode: FloatMode::current(), takers: 0.into() };
        // SAFETY: the offer is withdrawn, and its takers are done, before this returns. A panic meanwhile aborts, since
        // generated code is the caller.
        let posted = unsafe { std::mem::transmute::<&Offer, &'static Offer<'static>>(&offer) };
        lock(&self.offers).extend(std::iter::repeat_n(posted, helpers));
        (0..helpers).for_each(|_| self.posted.notify_one());
        own();
        lock(&self.offers).retain(|&other| !std::ptr::eq(other, posted));
        let is_done = || offer.takers.load(Acquire) == 0;
        if alertly(|| is_done().then_some(())).is_none() {
            drop(self.finished.wait_while(lock(&self.offers), |_| !is_done()));
        }
    }

    /// Starts a helper if there are too few, which does the same in turn. What the system refuses is done without.
    fn grow(&'static self) {
        let one_more = |helpers| (helpers + 1 < self.cores && has_address_space(ROOM_FOR_HELPER)).then(|| helpers + 1);
        if self.helpers.fetch_update(Relaxed, Relaxed, one_more).is_ok() {
            _ = fork::spawn("gradlift helper", || self.help());
        }
    }

    fn help(&'static self) {
        self.grow();
        let take = |mut offers: MutexGuard<Vec<&'static Offer>>| {
            offers.pop().inspect(|offer| _ = offer.takers.fetch_add(1, Relaxed))
        };
        let asleep = || {
            let woken = self.posted.wait_while(lock(&self.offers), |offers| offers.is_empty());
            take(woken.unwrap_or_else(PoisonError::into_inner))
        };
        while let Some(offer) = alertly(|| take(self.offers.try_lock().ok()?)).or_else(asleep) {
            let busy = Busy::begin();
            if !self.is_overloaded() {
                offer.mode.adopt();
                (offer.job)();
            }
            drop(busy);
            if offer.takers.fetch_sub(1, Release) == 1 {
                // The caller may be between its last look and its sleep.
                drop(lock(&self.offers));
                self.finished.notify_all();
            }
        }
    }
}

/// Counts its thread as busy for as long as it lives.
pub struct Busy(&'static ThreadPool);

thread_local! {
    static IS_BUSY: Cell<bool> = const { Cell::new(false) };
}

impl Busy {
    /// Gives `None` if the thread is counted already.
    pub fn begin() -> Option<Busy> {
        (!IS_BUSY.replace(true)).then(|| {
            let pool = ThreadPool::get();
            pool.busy.fetch_add(1, Relaxed);
            Busy(pool)
        })
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        IS_BUSY.set(false);
        self.0.busy.fetch_sub(1, Relaxed);
    }
}

/// Tries something again and again, for as long as sleeping would not pay.
fn alertly<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    while start.elapsed() < ALERT {
        if let Some(outcome) = attempt() {
            return Some(outcome);
        }
        std::thread::yield_now();
    }
    None
}
