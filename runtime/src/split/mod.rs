//! Runs a loop of independent iterations in pieces, on several threads if it is large.
//!
//! The bits never depend on the threads. Sums are taken *block* by block, and blocks follow from the count alone. A
//! *task* is a run of blocks with cotangents of its own, which are merged in order; tasks follow from lengths alone.

mod float_mode;
mod pins;
mod shadows;
mod tasks;
mod threads;

pub(crate) use pins::Pins;
pub(crate) use tasks::Team;

use crate::context::{Entry, State, Status};
use crate::memory::layout::Header;
use std::ops::Range;

const MOST_BLOCKS: usize = 64;
/// In cycles, as all work is.
const SMALLEST_TASK: f64 = 50_000.0;
/// Less than this would be over before another thread woke.
const SMALLEST_SHARED: f64 = 400_000.0;

/// What the compiler knows of a loop. Its body is a [`Native`](crate::Native) that takes a first index, a count and
/// the captured values, all borrowed, and gives the sums of those iterations.
pub struct Plan {
    /// The fewest iterations in a block. Blocks are multiples of it.
    pub block: usize,
    /// The words of the body's arguments.
    pub words: usize,
    pub sums: usize,
    /// The word at which each captured array, box or shadow starts.
    pub captures: Box<[(usize, Capture)]>,
    /// As in [`Entry`].
    pub big_stack: Option<usize>,
}

/// What iterations do with a captured value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Capture {
    Read,
    /// A new array, in which each stores its element.
    Filled,
    /// Holds shadows that any may add to.
    Added,
    /// A shadow that each adds to only at its own index.
    AddedInStep,
    /// The cells of such a shadow, where it has been replaced by the host's buffer.
    CellsInStep,
    /// An array of shadows, of which each has the sole use of its own.
    Drained,
}

pub fn address() -> *const u8 {
    run as *const u8
}

/// `args` has the whole count, and `results` room for twice the sums. With no `work`, all blocks run on this thread.
///
/// # Safety
/// `state` is the context of the running call, and the rest is as the plan says.
unsafe extern "C" fn run(
    state: &State,
    args: *mut u64,
    results: *mut f64,
    plan: &Plan,
    body: crate::Native,
    work: f64,
) -> Status {
    // SAFETY: the caller gives both, and nothing else uses them meanwhile.
    let (args, results) = unsafe {
        (std::slice::from_raw_parts_mut(args, plan.words), std::slice::from_raw_parts_mut(results, 2 * plan.sums))
    };
    let (count, (totals, partial)) = (args[1] as usize, results.split_at_mut(plan.sums));
    let size = plan.block * count.div_ceil(plan.block * MOST_BLOCKS);
    let entry = Entry { native: body, uses_context: true, big_stack: plan.big_stack };
    let split = Split { plan, entry, count, size, blocks: count.div_ceil(size), work };
    // The sum of nothing, in the sense that adding it changes no bit.
    totals.fill(-0.0);
    let is_large = work >= SMALLEST_SHARED;
    let _busy = is_large.then(threads::Busy::begin);
    // SAFETY: the arguments are the body's.
    if let Some(status) = is_large.then(|| unsafe { split.in_tasks(state, args, totals) }).flatten() {
        return status;
    }
    for block in 0..split.blocks {
        split.choose(block, args);
        // SAFETY: the caller's stack has room for the body, as for any function that it calls.
        match unsafe { body(state.as_argument(), args.as_ptr(), partial.as_mut_ptr().cast()) } {
            Status::OK => totals.iter_mut().zip(&*partial).for_each(|(total, sum)| *total += sum),
            failed => return failed,
        }
    }
    Status::OK
}

/// One run of a loop.
struct Split<'a> {
    plan: &'a Plan,
    entry: Entry,
    count: usize,
    /// The iterations in each block but the last.
    size: usize,
    blocks: usize,
    work: f64,
}

impl Split<'_> {
    fn choose(&self, block: usize, args: &mut [u64]) {
        let first = block * self.size;
        (args[0], args[1]) = (first as u64, self.size.min(self.count - first) as u64);
    }

    fn blocks_of(&self, task: usize, tasks: usize) -> Range<usize> {
        task * self.blocks / tasks..(task + 1) * self.blocks / tasks
    }

    /// The captures of one kind that are not the host's, each with its word.
    fn captured(&self, args: &[u64], kind: Capture) -> impl Iterator<Item = (usize, *mut Header)> {
        let words = self.plan.captures.iter().filter(move |&&(word, capture)| capture == kind && args[word] != 0);
        words.map(|&(word, _)| (word, std::ptr::with_exposed_provenance_mut(args[word] as usize)))
    }

    /// How many objects it is worth looking at before the loop starts.
    fn most_objects(&self) -> usize {
        (self.work / 256.0) as usize
    }
}
