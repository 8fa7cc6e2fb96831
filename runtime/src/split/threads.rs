//! Lends idle cores to a loop.
//!
//! The calling thread always works, and never waits for a helper that has not begun. So a loop is no slower for want of
//! helpers, and callers that already keep every core busy get none.

use crate::lock;
use rayon_core::{ThreadPool, ThreadPoolBuilder};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, LazyLock, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

/// How long a thread looks out for another before it sleeps. Waking it takes a good part of that.
const ALERT: Duration = Duration::from_micros(200);
/// How long a helper waits for the next loop before it goes back to the pool, which allocates to call it again.
const PATIENCE: Duration = Duration::from_secs(10);

/// Not the global pool, which the host may still want to configure. Without threads, every loop runs on its caller's.
static POOL: LazyLock<Option<ThreadPool>> =
    LazyLock::new(|| ThreadPoolBuilder::new().thread_name(|index| format!("gradlift {index}")).build().ok());

/// The threads of the process that are in a large loop.
static BUSY: AtomicUsize = AtomicUsize::new(0);

fn cores() -> usize {
    POOL.as_ref().map_or(1, ThreadPool::current_num_threads)
}

pub fn are_too_many() -> bool {
    BUSY.load(Relaxed) > cores()
}

pub fn idle_cores() -> usize {
    cores().saturating_sub(BUSY.load(Relaxed))
}

/// Counts its thread as busy for as long as it lives.
pub struct Busy;

thread_local! {
    static IS_BUSY: Cell<bool> = const { Cell::new(false) };
}

impl Busy {
    /// Gives `None` if the thread is counted already.
    pub fn begin() -> Option<Busy> {
        (!IS_BUSY.replace(true)).then(|| {
            BUSY.fetch_add(1, Relaxed);
            Busy
        })
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        IS_BUSY.set(false);
        BUSY.fetch_sub(1, Relaxed);
    }
}

/// The work that one context has for helpers.
#[derive(Default)]
pub struct Offer(RwLock<Option<&'static (dyn Fn() + Sync)>>);

struct Board {
    /// An offer for each helper that is wanted.
    offers: Vec<Arc<Offer>>,
    helpers: usize,
}

static BOARD: Mutex<Board> = Mutex::new(Board { offers: Vec::new(), helpers: 0 });
static POSTED: Condvar = Condvar::new();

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

impl Offer {
    /// Runs `own`, while up to `helpers` other threads run `job`.
    pub fn share(self: &Arc<Self>, helpers: usize, job: &(dyn Fn() + Sync), own: impl FnOnce()) {
        // SAFETY: helpers run the job under the read lock, and it is withdrawn under the write lock before this
        // returns. A panic meanwhile aborts, since generated code is the caller.
        self.set(Some(unsafe { std::mem::transmute::<&(dyn Fn() + Sync), &'static (dyn Fn() + Sync)>(job) }));
        let mut board = lock(&BOARD);
        board.offers.extend(std::iter::repeat_n(self.clone(), helpers));
        for _ in std::mem::replace(&mut board.helpers, cores() - 1)..cores() - 1 {
            POOL.as_ref().expect("there are several cores").spawn(help);
        }
        drop(board);
        (0..helpers).for_each(|_| POSTED.notify_one());
        own();
        lock(&BOARD).offers.retain(|offer| !Arc::ptr_eq(offer, self));
        self.set(None);
    }

    fn set(&self, job: Option<&'static (dyn Fn() + Sync)>) {
        let asleep = || self.0.write().unwrap_or_else(PoisonError::into_inner);
        *alertly(|| self.0.try_write().ok()).unwrap_or_else(asleep) = job;
    }
}

fn help() {
    let asleep = || {
        let woken = POSTED.wait_timeout_while(lock(&BOARD), PATIENCE, |board| board.offers.is_empty());
        let mut board = woken.unwrap_or_else(PoisonError::into_inner).0;
        board.helpers -= usize::from(board.offers.is_empty());
        board.offers.pop()
    };
    while let Some(offer) = alertly(|| BOARD.try_lock().ok()?.offers.pop()).or_else(asleep) {
        let _busy = Busy::begin();
        offer.0.read().unwrap_or_else(PoisonError::into_inner).filter(|_| !are_too_many()).inspect(|job| job());
    }
}
