//! Deals a loop's tasks out to threads, and puts their outcomes together in order.

use super::pins::Pins;
use super::shadows::{Private, Shared};
use super::threads::ThreadPool;
use super::{SMALLEST_TASK, Split};
use crate::Trail;
use crate::context::{Canceller, Context, Failure, Interruption::Cancelled, State, Status};
use crate::lock;
use crate::memory::pool::Lender;
use crate::memory::stack::has_address_space;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The work that a task must do for each cell of its own shadows, so that clearing and merging them is a twentieth.
const WORK_PER_CELL: f64 = 40.0;
/// What merging a cell takes when it comes from another core's cache.
const MERGE_PER_CELL: f64 = 8.0;

/// What a context keeps from one large loop to the next.
#[derive(Default)]
pub struct Team {
    seats: Vec<Mutex<Seat>>,
    progress: Mutex<Progress>,
    shared: Shared,
    pins: Pins,
}

/// What one thread works in.
struct Seat {
    context: Context,
    args: Vec<u64>,
    sums: Vec<u64>,
    private: Private,
}

#[derive(Default)]
struct Progress {
    next: usize,
    /// For each seat, its latest task and the way to stop it.
    running: Vec<(usize, Canceller)>,
    /// The sums of each block.
    sums: Vec<u64>,
    /// The earliest, as one thread would have met it.
    failure: Option<(usize, Status, ([i64; 3], Trail))>,
}

struct Job<'a> {
    split: &'a Split<'a>,
    args: &'a [u64],
    team: &'a Team,
    lender: Lender<'a>,
    tasks: usize,
    merged: AtomicUsize,
}

// SAFETY: what tasks share is pinned, and they write only their own elements and cells, or merge in turn.
unsafe impl Sync for Job<'_> {}

impl Split<'_> {
    /// Adds the sums to `totals`. Gives `None`, having done nothing, if plain blocks give the same bits and are no slower.
    ///
    /// # Safety
    /// `state` is the context of the running call, and `args` are the body's.
    pub(super) unsafe fn in_tasks(&self, state: &State, args: &[u64], totals: &mut [f64]) -> Option<Status> {
        // SAFETY: only this thread uses its context, and the team is gone from it while loops run.
        unsafe {
            let mut team = std::mem::take(&mut *state.team.get()).unwrap_or_default();
            let status = self.with_team(&mut team, state, args, totals);
            *state.team.get() = Some(team);
            status
        }
    }

    unsafe fn with_team(&self, team: &mut Team, state: &State, args: &[u64], totals: &mut [f64]) -> Option<Status> {
        // SAFETY: the code that uses this heap is waiting for the loop.
        let heap = unsafe { &mut *state.heap.get() };
        // SAFETY: the arguments are the body's.
        unsafe { team.shared.find(self, args, heap) }?;
        let cells = team.shared.cells as f64;
        // Tasks merge one at a time, so more than this would be slower on any number of cores.
        let useful = (self.work / (MERGE_PER_CELL * cells)).sqrt();
        let affordable = useful.min(self.work / SMALLEST_TASK.max(WORK_PER_CELL * cells));
        // Few tasks divide evenly among cores only as a power of two.
        let tasks = self.blocks.min(1 << (affordable as usize).checked_ilog2()?);

        let most = tasks.min(state.budget.threads) - 1;
        let stacks = |seats: usize| state.budget.stack_bytes.saturating_mul(2 * seats);
        let has_room = |&helpers: &usize| self.plan.big_stack.is_none() || has_address_space(stacks(helpers + 1));
        let helpers = (1..=most.min(ThreadPool::get().idle_cores())).rfind(has_room).unwrap_or(0);
        // SAFETY: no helper has begun.
        let helpers = if helpers > 0 && unsafe { team.pins.pin(self, args) } { helpers } else { 0 };
        if helpers == 0 && (tasks == 1 || team.shared.cells == 0) {
            return None;
        }
        team.prepare(state, helpers + 1, self.blocks * self.plan.sums);

        let job = Job { split: self, args, team, lender: Lender::new(&mut heap.pool), tasks, merged: 0.into() };
        let seated = AtomicUsize::new(1);
        let help = || match seated.fetch_add(1, Ordering::Relaxed) {
            seat if seat <= helpers => job.work(seat),
            _ => {}
        };
        if helpers == 0 {
            job.work(0)
        } else {
            ThreadPool::get().share(helpers, &help, || job.work(0))
        }

        let progress = lock(&team.progress);
        if let Some((_, status, (shown, trail))) = progress.failure {
            trail.resume();
            // SAFETY: every helper has finished. Pins may stay, since a failure drops all memory.
            unsafe { (&mut *state.words.get())[..3].copy_from_slice(&shown) };
            return Some(status);
        }
        for (index, &sum) in progress.sums.iter().enumerate() {
            totals[index % totals.len()] += f64::from_bits(sum);
        }
        if helpers > 0 {
            // SAFETY: every helper has finished.
            unsafe { team.pins.unpin(self, args) };
        }
        Some(Status::OK)
    }
}

impl Team {
    fn prepare(&mut self, state: &State, seats: usize, sums: usize) {
        let mut progress = lock(&self.progress);
        while self.seats.len() < seats {
            let context = state.new_helper();
            progress.running.push((0, context.canceller()));
            let (args, sums, private) = Default::default();
            self.seats.push(Mutex::new(Seat { context, args, sums, private }));
        }
        self.seats.iter().for_each(|seat| lock(seat).context.follow(state));
        progress.running.iter_mut().for_each(|(task, _)| *task = 0);
        progress.sums.resize(sums, 0);
        (progress.next, progress.failure) = (0, None);
    }
}

impl Job<'_> {
    fn work(&self, number: usize) {
        let mut seat = lock(&self.team.seats[number]);
        let Some(mut task) = self.claim(number) else { return };
        let Seat { context, args, sums, private } = &mut *seat;
        args.clear();
        args.extend_from_slice(self.args);
        sums.resize(self.split.plan.sums, 0);
        // SAFETY: the seat's heap repays the lender before the job ends. The shared objects are live throughout, and
        // only the task whose turn it is merges.
        unsafe {
            context.heap().pool.borrow_from(&self.lender);
            let out_of_memory = (Status::NO_MEMORY, Default::default());
            let mut work = || {
                private.make(&self.team.shared, self.split.plan, args, context.heap()).ok_or(out_of_memory)?;
                loop {
                    self.run(task, context, args, sums)
                        .map_err(|failure| (failure.status, (failure.shown, failure.trail)))?;
                    if self.team.shared.cells > 0 && self.await_turn(task) {
                        private.merge(context.heap()).ok_or(out_of_memory)?;
                        self.merged.store(task + 1, Ordering::Release);
                    }
                    let is_spare = number > 0 && ThreadPool::get().is_overloaded();
                    let Some(next) = (!is_spare).then(|| self.claim(number)).flatten() else { return Ok(()) };
                    task = next;
                }
            };
            match work() {
                Ok(()) => private.free(context.heap()),
                Err((status, shown)) => self.fail(task, status, shown),
            }
            context.heap().pool.counters.helpers = usize::from(number > 0);
            context.heap().pool.repay();
        }
    }

    fn claim(&self, seat: usize) -> Option<usize> {
        let mut progress = lock(&self.team.progress);
        let task = Some(progress.next).filter(|&task| task < self.tasks && progress.failure.is_none())?;
        (progress.next, progress.running[seat].0) = (task + 1, task);
        Some(task)
    }

    /// # Safety
    /// `args` are the body's, and `sums` has room for its results.
    unsafe fn run(
        &self,
        task: usize,
        context: &mut Context,
        args: &mut [u64],
        sums: &mut [u64],
    ) -> Result<(), Failure> {
        for block in self.split.blocks_of(task, self.tasks) {
            self.split.choose(block, args);
            // SAFETY: the body only borrows its arguments, and its results are reals.
            unsafe { context.call(&self.split.entry, args.as_ptr(), sums.as_mut_ptr()) }?;
            lock(&self.team.progress).sums[block * sums.len()..][..sums.len()].copy_from_slice(sums);
        }
        Ok(())
    }

    /// Gives false if the turn will never come.
    fn await_turn(&self, task: usize) -> bool {
        while self.merged.load(Ordering::Acquire) != task {
            if lock(&self.team.progress).failure.is_some() {
                return false;
            }
            std::thread::yield_now();
        }
        true
    }

    /// One thread would never have begun the later tasks, which may not even end.
    fn fail(&self, task: usize, status: Status, shown: ([i64; 3], Trail)) {
        let mut progress = lock(&self.team.progress);
        if progress.failure.is_none_or(|(earliest, ..)| task < earliest) {
            progress.failure = Some((task, status, shown));
        }
        progress.running.iter().filter(|(other, _)| *other > task).for_each(|(_, seat)| seat.interrupt(Cancelled));
    }
}
