//! What a call of generated code runs in: its memory, its stack and its limits.

mod assistant;

pub use assistant::{Assistant, Leader};

use crate::memory::Heap;
use crate::memory::pool::Counters;
use crate::memory::stack::{LargeStack, map_stack};
use crate::split::Team;
use crate::watchdog::Watchdog;
use crate::{fork, lock};
use corosensei::stack::Stack;
use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

/// A compiled function. It reads its arguments' words, and writes its results' words if it succeeds; see
/// [`layout`](crate::layout).
pub type Native = unsafe extern "C" fn(context: *mut c_void, args: *const u64, results: *mut u64) -> Status;

/// How a call ended. From [`Status::FIRST_SITE`] up, it is the number of the check that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Status(pub u32);

impl Status {
    pub const OK: Status = Status(0);
    /// A derivative came out NaN, so the call must be made again in guarded code.
    pub const RETRY_GUARDED: Status = Status(1);
    /// The system gave no stack, or no thread to keep the time.
    pub const NO_RESOURCES: Status = Status(2);
    /// There was no memory for the tasks of a large loop.
    pub const NO_MEMORY: Status = Status(3);
    pub const FIRST_SITE: Status = Status(4);
}

/// A compiled function and what it needs.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub native: Native,
    /// If not, and it needs no big stack, `native` may be called directly with a null context. It then allocates
    /// nothing, ends soon, and gives [`Status::OK`] or [`Status::RETRY_GUARDED`].
    pub uses_context: bool,
    /// Set if it must run on the context's stack: the bytes that it may use past its last check of the depth.
    pub big_stack: Option<usize>,
}

/// What one call may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    pub stack_bytes: usize,
    pub memory_bytes: usize,
    pub timeout: Option<Duration>,
    /// At least one.
    pub threads: usize,
}

/// Why a call gave no results.
#[derive(Clone, Copy, Debug)]
pub struct Failure {
    pub status: Status,
    /// The values that the failed check recorded.
    pub shown: [i64; 3],
    pub trail: crate::Trail,
    pub interruption: Option<Interruption>,
    pub budget: Budget,
    /// The stack that the call had, which is less than its budget if address space was short.
    pub stack_bytes: usize,
}

/// A request that the running call stop. It takes the place of the stack's floor, above any address, so that one
/// comparison checks for both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(isize)]
pub enum Interruption {
    Cancelled = -1,
    TimedOut = -2,
}

impl Interruption {
    fn of(floor: usize) -> Option<Interruption> {
        [Interruption::Cancelled, Interruption::TimedOut].into_iter().find(|&each| each as usize == floor)
    }
}

/// What generated code gets as its context.
#[repr(C)]
pub(crate) struct State {
    pub heap: UnsafeCell<Heap>,
    pub words: UnsafeCell<[i64; 5]>,
    /// The lowest address that the stack may reach, or an [`Interruption`].
    floor: AtomicUsize,
    pub budget: Budget,
    pub team: UnsafeCell<Option<Box<Team>>>,
    /// The contexts of the team, which stop when this one does.
    helpers: Mutex<Vec<Canceller>>,
}

// SAFETY: the heap's pointers lead only to memory that it owns.
unsafe impl Send for State {}
// SAFETY: other threads touch only `floor` and `helpers`, or the heap under a lock. The rest is reached through the one `Context`.
unsafe impl Sync for State {}

impl State {
    #[inline]
    pub fn as_argument(&self) -> *mut c_void {
        std::ptr::from_ref(self).cast_mut().cast()
    }

    /// A context for one thread's share of this one's loops.
    pub fn new_helper(&self) -> Context {
        let helper = Context::new(Budget { timeout: None, threads: 1, ..self.budget });
        let mut helpers = lock(&self.helpers);
        helpers.retain(|other| other.0.strong_count() > 0);
        helpers.push(helper.canceller());
        helper
    }

    /// A cancellation overrides a timeout.
    fn interrupt(&self, interruption: Interruption) {
        let helpers = lock(&self.helpers);
        self.floor.fetch_max(interruption as usize, Relaxed);
        helpers.iter().for_each(|helper| helper.interrupt(Interruption::Cancelled));
    }

    fn set_floor_unless_interrupted(&self, floor: usize) {
        _ = self.floor.fetch_update(Relaxed, Relaxed, |old| Interruption::of(old).is_none().then_some(floor));
    }
}

/// Where generated code finds things in its context.
pub mod offsets {
    use super::{Heap, State};
    use crate::memory::pool::Pool;
    use std::mem::offset_of;

    /// The owner and data that the last [`Routine`](crate::Routine) made. The owner is null if memory ran out.
    pub const MADE: usize = offset_of!(Heap, made);
    /// A list of free blocks for each small class, linked through their first words.
    pub const FREE_LISTS: usize = offset_of!(Heap, pool) + offset_of!(Pool, free);
    /// Five words for generated code to pass things in. A failed check leaves the values for its message at the start.
    pub const WORDS: usize = offset_of!(State, words);
    /// The lowest address that the stack may reach. It is negative when the call must stop.
    pub const FLOOR: usize = offset_of!(State, floor);
}

/// Serves one call at a time, of any compiled function. It keeps its memory and stack for the next call.
pub struct Context {
    state: Arc<State>,
    stack: Option<BigStack>,
    /// What the latest big stack had above its floor.
    stack_bytes: usize,
    watchdog: Option<Watchdog>,
}

/// Mapped at the first call that needs it. The system gives it pages as they are touched.
struct BigStack {
    memory: LargeStack,
    /// The bytes below the floor.
    reserve: usize,
}

/// Stops a context's call from another thread.
#[derive(Clone, Debug)]
pub struct Canceller(Weak<State>);

impl Canceller {
    /// Stops the running call. If there is none, it stops the next one that loops or recurs.
    pub fn cancel(&self) {
        // The context may be idle, and so of use to a child.
        fork::postpone(|| self.interrupt(Interruption::Cancelled));
    }

    /// As [`cancel`](Self::cancel), for a signal handler: it waits for no lock. A thread that is joining a large loop at
    /// that moment may keep it from the loop's other threads. The context must outlive this call.
    #[doc(hidden)]
    pub fn cancel_in_signal_handler(&self) {
        let Some(state) = self.0.upgrade() else { return };
        state.floor.store(Interruption::Cancelled as usize, Relaxed);
        if let Ok(helpers) = state.helpers.try_lock() {
            helpers.iter().for_each(Self::cancel_in_signal_handler);
        }
    }

    pub(crate) fn interrupt(&self, interruption: Interruption) {
        if let Some(state) = self.0.upgrade() {
            state.interrupt(interruption);
        }
    }
}

impl Context {
    pub fn new(budget: Budget) -> Context {
        let heap = UnsafeCell::new(Heap::new(budget.memory_bytes));
        let (words, floor, team, helpers) = Default::default();
        let state = Arc::new(State { heap, words, floor, budget, team, helpers });
        Context { state, stack: None, stack_bytes: budget.stack_bytes, watchdog: None }
    }

    /// Makes a helper be interrupted just if its leader is.
    pub(crate) fn follow(&mut self, leader: &State) {
        let _no_interruption_meanwhile = lock(&leader.helpers);
        let floor = Interruption::of(leader.floor.load(Relaxed)).map_or(self.floor(), |stop| stop as usize);
        self.state.floor.store(floor, Relaxed);
    }

    pub fn canceller(&self) -> Canceller {
        Canceller(Arc::downgrade(&self.state))
    }

    pub fn counters(&self) -> Counters {
        // SAFETY: only methods that take `&mut self` change the heap.
        unsafe { &*self.state.heap.get() }.pool.counters()
    }

    /// Runs a function within the budget, on the big stack if it needs that. After a failure nothing is left allocated.
    ///
    /// Read the results, then [`release`](Context::release) each array and box among them, before the next call.
    ///
    /// # Safety
    /// The function's code is alive. `args` holds immortal values of its parameter types, which outlive the results,
    /// and `results` has room for its results' words. No result of an earlier call is used again.
    #[inline(always)]
    pub unsafe fn call(&mut self, entry: &Entry, args: *const u64, results: *mut u64) -> Result<(), Failure> {
        self.heap().pool.tidy();
        let context = self.state.as_argument();
        // SAFETY: the caller vouches for all but the context and the stack.
        let run = || unsafe { (entry.native)(context, args, results) };
        let status = match (entry.big_stack, self.state.budget.timeout) {
            (None, None) => run(),
            _ => self.supervise(entry, run).unwrap_or(Status::NO_RESOURCES),
        };
        if status == Status::OK { Ok(()) } else { Err(self.recover(status)) }
    }

    /// Gives up a result, by its first word.
    ///
    /// # Safety
    /// It is an array or box that the last call gave, not one inside another, and is released once. The code is alive.
    #[inline]
    pub unsafe fn release(&mut self, reference: u64) {
        // SAFETY: each result holds one count of its reference.
        unsafe { self.heap().release(std::ptr::with_exposed_provenance_mut(reference as usize)) }
    }

    #[inline]
    pub(crate) fn heap(&mut self) -> &mut Heap {
        // SAFETY: no call is running, and other threads do not touch the heap.
        unsafe { &mut *self.state.heap.get() }
    }

    #[inline(never)]
    fn supervise(&mut self, entry: &Entry, run: impl FnOnce() -> Status) -> std::io::Result<Status> {
        if let Some(reserve) = entry.big_stack {
            self.map_stack(reserve)?;
        }
        self.watchdog.take_if(|watchdog| watchdog.is_orphaned());
        if let (Some(timeout), None) = (self.state.budget.timeout, &self.watchdog) {
            let canceller = self.canceller();
            let alarm = move || canceller.interrupt(Interruption::TimedOut);
            self.watchdog = Some(Watchdog::spawn(timeout, alarm)?);
        }
        self.watchdog.iter().for_each(Watchdog::arm);
        let status = match self.stack.as_mut().filter(|_| entry.big_stack.is_some()) {
            Some(stack) => corosensei::on_stack(&mut stack.memory, run),
            None => run(),
        };
        self.watchdog.iter().for_each(Watchdog::disarm);
        // Where address space is short, only running calls hold any for stacks.
        self.stack.take_if(|_| self.stack_bytes < self.state.budget.stack_bytes);
        if status == Status::OK && self.state.floor.load(Relaxed) == Interruption::TimedOut as usize {
            self.clear(Interruption::TimedOut);
        }
        Ok(status)
    }

    fn map_stack(&mut self, reserve: usize) -> std::io::Result<()> {
        /// For the runtime's own functions, signal handlers and the guard page.
        const MARGIN: usize = 256 << 10;
        if self.stack.as_ref().is_none_or(|stack| stack.reserve < reserve + MARGIN) {
            let reserve = (reserve + MARGIN).next_power_of_two();
            self.stack = None;
            let wanted = self.state.budget.stack_bytes.saturating_add(reserve);
            let (memory, bytes) = map_stack(wanted, wanted.min(2 * reserve))?;
            self.stack_bytes = bytes - reserve;
            self.stack = Some(BigStack { memory, reserve });
            self.heap().pool.counters.system_allocations += 1;
            self.state.set_floor_unless_interrupted(self.floor());
        }
        Ok(())
    }

    fn floor(&self) -> usize {
        self.stack.as_ref().map_or(0, |stack| stack.memory.limit().get() + stack.reserve)
    }

    fn clear(&self, interruption: Interruption) {
        _ = self.state.floor.compare_exchange(interruption as usize, self.floor(), Relaxed, Relaxed);
    }

    #[cold]
    fn recover(&mut self, status: Status) -> Failure {
        self.heap().pool.reset();
        let interruption = Interruption::of(self.state.floor.load(Relaxed));
        match interruption {
            // The guarded call is still to be cancelled.
            Some(Interruption::Cancelled) if status == Status::RETRY_GUARDED => {}
            Some(interruption) => self.clear(interruption),
            None => {}
        }
        // SAFETY: no call is running.
        let [shown @ .., _, _] = unsafe { *self.state.words.get() };
        Failure {
            status,
            shown,
            trail: crate::Trail::take(),
            interruption,
            budget: self.state.budget,
            stack_bytes: self.stack_bytes,
        }
    }

    /// Gives the system back the memory and the stack that are kept for the next call, as is wise after a call has run
    /// into a limit.
    pub fn shrink(&mut self) {
        self.stack = None;
        // SAFETY: no call is running.
        unsafe { *self.state.team.get() = None };
        lock(&self.state.helpers).clear();
        self.heap().pool.trim();
    }
}

// SAFETY: the stack is plain memory while no call is running.
unsafe impl Send for BigStack {}
