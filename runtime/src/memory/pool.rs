//! Blocks of memory in size classes, kept for reuse.
//!
//! Small blocks are cut from chunks, and generated code takes them from their free list itself. Each large block is a
//! system allocation. With `GRADLIFT_TRANSPARENT_POOL` set, every block is one, none is reused, and an array's
//! ends with its last element, so that a memory checker sees an access past it.

use super::layout::Buffer;
use super::pages::prefer_huge_pages;
use crate::{fork, lock};
use rustc_hash::FxHashMap;
use std::alloc::{Layout, alloc, dealloc};
use std::ptr::null_mut;
use std::sync::{Mutex, OnceLock};

/// The sizes of small blocks are multiples of this, and a small class is its size in these.
pub const GRANULE: usize = 16;
/// The alignment of every array's first element: a cache line, and the widest vector.
pub const LINE: usize = 64;
pub const LARGEST_SMALL: usize = 2048 + LINE;

const SMALL_CLASSES: usize = LARGEST_SMALL / GRANULE + 1;
const CLASSES_PER_DOUBLING: usize = 4;
pub const LARGEST_BLOCK: usize = 1 << 46;
const CLASSES: usize = class_of(LARGEST_BLOCK) + 1;
const CHUNK: usize = 64 << 10;
/// About how much of a chunk a class takes at a time, at least.
const RUN: usize = 2 << 10;
/// The most bytes of small blocks that a thread borrows at a time.
const LOAN: usize = 16 << 10;
/// How far into a cache line a block starts, so that elements start at the next.
const SKEW: usize = LINE - size_of::<Buffer>();

static TRANSPARENT: OnceLock<bool> = OnceLock::new();

/// The smallest class whose blocks hold this many bytes.
pub const fn class_of(bytes: usize) -> usize {
    if bytes <= LARGEST_SMALL {
        return bytes.div_ceil(GRANULE);
    }
    // A line is set aside for the header, so that a power of two of elements fills its class.
    let last = bytes - LINE - 1;
    let doublings = (last.ilog2() - LARGEST_SMALL.ilog2()) as usize;
    let step = last >> (last.ilog2() - CLASSES_PER_DOUBLING.ilog2());
    SMALL_CLASSES + doublings * CLASSES_PER_DOUBLING + step - CLASSES_PER_DOUBLING
}

pub(crate) const fn size_of_class(class: usize) -> usize {
    let Some(large) = class.checked_sub(SMALL_CLASSES) else { return class * GRANULE };
    let step = (LARGEST_SMALL - LINE) / CLASSES_PER_DOUBLING;
    ((step * (CLASSES_PER_DOUBLING + 1 + large % CLASSES_PER_DOUBLING)) << (large / CLASSES_PER_DOUBLING)) + LINE
}

/// What a context has done with memory since it was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Requests to the system, for the stack too.
    pub system_allocations: usize,
    /// Objects made. Each is counted when it is freed, so abandoned ones are not.
    pub pool_allocations: usize,
    /// The bytes of those objects.
    pub bytes_allocated: usize,
    /// Bytes copied to update a shared array or to grow a full one.
    pub bytes_copied: usize,
    /// The most bytes in use at once. Small blocks count by the run that they were cut from.
    pub peak_bytes: usize,
    /// Bytes in objects that have not been freed, abandoned ones included.
    pub live_bytes: usize,
    /// Bytes held from the system, apart from the stack.
    pub reserved_bytes: usize,
    /// How many times a helper thread took part in a loop.
    pub helpers: usize,
}

/// A free block.
#[repr(C)]
pub struct Link {
    next: *mut Link,
}

#[repr(C)]
pub struct Pool {
    pub(crate) counters: Counters,
    pub(crate) free: [*mut Link; CLASSES],
    limit: usize,
    /// The classes below this are cut from chunks: the small ones, or none if the pool is transparent.
    cut_classes: usize,
    chunks: Vec<*mut u8>,
    /// How far into the chunks, laid end to end, blocks have been cut.
    cursor: usize,
    /// The bytes of small blocks cut so far, and of the others that are in use.
    small_bytes: usize,
    large_bytes: usize,
    /// The size of each block that is a system allocation.
    large: FxHashMap<*mut u8, usize>,
    /// Where blocks come from instead of the system. The lender keeps the accounts, so `large_bytes` here may wrap.
    lender: Option<&'static Lender<'static>>,
}

/// A pool that the threads of one loop take their blocks from, so that any may free what another made.
pub(crate) struct Lender<'a>(Mutex<&'a mut Pool>);

impl<'a> Lender<'a> {
    pub fn new(pool: &'a mut Pool) -> Self {
        Lender(Mutex::new(pool))
    }
}

impl crate::Context {
    /// Does `work` with calls that may take no more memory than this, nor more than the budget.
    pub fn with_memory_limit<T>(&mut self, bytes: usize, work: impl FnOnce(&mut Self) -> T) -> T {
        let budget = self.heap().pool.limit;
        self.heap().pool.limit = bytes.min(budget);
        let outcome = work(self);
        self.heap().pool.limit = budget;
        outcome
    }
}

impl Pool {
    pub(crate) fn new(limit: usize) -> Pool {
        let look = || *TRANSPARENT.get_or_init(|| std::env::var_os("GRADLIFT_TRANSPARENT_POOL").is_some());
        let is_transparent = TRANSPARENT.get().copied().unwrap_or_else(|| fork::postpone(look));
        Pool {
            counters: Counters::default(),
            free: [null_mut(); CLASSES],
            limit,
            cut_classes: if is_transparent { 0 } else { SMALL_CLASSES },
            chunks: Vec::new(),
            cursor: 0,
            small_bytes: 0,
            large_bytes: 0,
            large: FxHashMap::default(),
            lender: None,
        }
    }

    #[inline]
    pub(crate) fn is_transparent(&self) -> bool {
        self.cut_classes == 0
    }

    /// A block of at least this many bytes and its true size, or `None` past the limit.
    #[inline]
    pub(crate) fn allocate(&mut self, bytes: usize) -> Option<(*mut u8, usize)> {
        if bytes > LARGEST_BLOCK {
            return None;
        }
        let class = class_of(bytes);
        let size = size_of_class(class);
        if self.free[class].is_null() {
            if self.is_transparent() {
                return self.allocate_exactly(size);
            }
            self.refill(class, size)?;
        }
        if class >= self.cut_classes {
            self.large_bytes = self.large_bytes.wrapping_add(size);
            self.note_peak();
        }
        Some((self.pop(class), size))
    }

    /// The same, for a [`Buffer`] and its elements, which are aligned to a [`LINE`].
    #[inline]
    pub(crate) fn allocate_array(&mut self, bytes: usize) -> Option<(*mut u8, usize)> {
        if self.is_transparent() && bytes <= LARGEST_BLOCK {
            return self.allocate_exactly(bytes);
        }
        self.allocate(bytes.checked_next_multiple_of(LINE)?)
    }

    #[cold]
    fn allocate_exactly(&mut self, bytes: usize) -> Option<(*mut u8, usize)> {
        if let Some(lender) = self.lender {
            return lock(&lender.0).allocate_exactly(bytes);
        }
        let block = self.take_from_system(bytes)?;
        self.large.insert(block, bytes);
        self.large_bytes += size_of_class(class_of(bytes));
        self.note_peak();
        Some((block, bytes))
    }

    /// # Safety
    /// The block came from this pool in this class, and nothing uses it any more.
    #[inline]
    pub(crate) unsafe fn recycle(&mut self, block: *mut u8, class: usize) {
        self.counters.pool_allocations += 1;
        if class >= self.cut_classes {
            return self.recycle_large(block, class);
        }
        self.counters.bytes_allocated += class * GRANULE;
        self.push(block, class);
    }

    #[inline(never)]
    fn recycle_large(&mut self, block: *mut u8, class: usize) {
        self.counters.bytes_allocated += size_of_class(class);
        match self.lender.filter(|_| self.is_transparent()) {
            Some(lender) => lock(&lender.0).take_back_large(block, class),
            None => self.take_back_large(block, class),
        }
    }

    fn take_back_large(&mut self, block: *mut u8, class: usize) {
        self.large_bytes = self.large_bytes.wrapping_sub(size_of_class(class));
        if self.is_transparent() { self.return_large(block) } else { self.push(block, class) }
    }

    /// # Safety
    /// The pool is empty, and [repays](Self::repay) while the lender lives.
    pub(crate) unsafe fn borrow_from(&mut self, lender: &Lender) {
        // SAFETY: the caller's promise.
        self.lender = Some(unsafe { std::mem::transmute::<&Lender, &'static Lender<'static>>(lender) });
    }

    /// Hands back every free block. Those in use are the lender's from now on.
    pub(crate) fn repay(&mut self) {
        let mut lender = lock(&self.lender.take().expect("the pool has borrowed").0);
        for class in 0..CLASSES {
            while !self.free[class].is_null() {
                let block = self.pop(class);
                if class < self.cut_classes {
                    lender.push(block, class);
                } else {
                    lender.take_back_large(block, class);
                }
            }
        }
        let own = std::mem::take(&mut self.counters);
        lender.counters.pool_allocations += own.pool_allocations;
        lender.counters.bytes_allocated += own.bytes_allocated;
        lender.counters.bytes_copied += own.bytes_copied;
        lender.counters.helpers += own.helpers;
        self.large_bytes = 0;
    }

    /// Takes a large block, or a run of small ones. Neighbours stay on one thread, since they share cache lines.
    fn borrow(&mut self, lender: &mut Pool, class: usize, size: usize) -> Option<()> {
        self.push(lender.allocate(size)?.0, class);
        for _ in 1..if class < self.cut_classes { LOAN / size } else { 0 } {
            if lender.free[class].is_null() {
                break;
            }
            self.push(lender.pop(class), class);
        }
        Some(())
    }

    /// Whether the next call will start by taking back every block.
    #[inline]
    pub(crate) fn is_untidy(&self) -> bool {
        self.cursor > CHUNK
    }

    /// Starts cutting small blocks afresh if many are about, since reuse shuffles them. No object may be in use.
    #[inline]
    pub(crate) fn tidy(&mut self) {
        if self.is_untidy() {
            self.reset();
        }
    }

    /// Takes back every block, in use or not.
    pub(crate) fn reset(&mut self) {
        self.free[..SMALL_CLASSES].fill(null_mut());
        (self.cursor, self.small_bytes) = (0, 0);
        if std::mem::take(&mut self.large_bytes) > 0 {
            self.free.fill(null_mut());
            let large = std::mem::take(&mut self.large);
            large.iter().for_each(|(&block, &size)| self.push(block, class_of(size)));
            self.large = large;
            if self.is_transparent() {
                self.trim();
            }
        }
    }

    /// Gives the system back all that is not in use, as far as it can be told apart.
    pub(crate) fn trim(&mut self) {
        for class in self.cut_classes..CLASSES {
            while !self.free[class].is_null() {
                let block = self.pop(class);
                self.return_large(block);
            }
        }
        for chunk in self.chunks.split_off(self.cursor.div_ceil(CHUNK)) {
            self.return_to_system(chunk, CHUNK);
        }
    }

    pub(crate) fn counters(&self) -> Counters {
        let mut live_bytes = self.small_bytes + self.large_bytes;
        for (class, &first) in self.free[..SMALL_CLASSES].iter().enumerate() {
            // SAFETY: free lists link free blocks.
            let blocks = unsafe { std::iter::successors(first.as_ref(), |link| link.next.as_ref()) };
            live_bytes -= blocks.count() * size_of_class(class);
        }
        Counters { live_bytes, ..self.counters }
    }

    fn pop(&mut self, class: usize) -> *mut u8 {
        let block = self.free[class];
        // SAFETY: callers have seen that the list is not empty.
        self.free[class] = unsafe { (*block).next };
        block.cast()
    }

    fn push(&mut self, block: *mut u8, class: usize) {
        let block = block.cast::<Link>();
        // SAFETY: callers pass a block of this pool that nothing uses.
        unsafe { block.write(Link { next: self.free[class] }) };
        self.free[class] = block;
    }

    #[inline(never)]
    fn refill(&mut self, class: usize, size: usize) -> Option<()> {
        if let Some(lender) = self.lender {
            return self.borrow(&mut lock(&lender.0), class, size);
        }
        if class >= self.cut_classes {
            let block = self.take_from_system(size)?;
            self.large.insert(block, size);
            self.push(block, class);
            return Some(());
        }
        let start = if self.cursor % CHUNK + size > CHUNK { self.cursor.next_multiple_of(CHUNK) } else { self.cursor };
        // Runs grow with the heap, so that the CPU can prefetch along them once it is out of cache.
        let blocks = RUN.max(self.cursor / 32).div_ceil(size).min((CHUNK - start % CHUNK) / size);
        let run = (blocks * size).next_multiple_of(LINE);
        if start / CHUNK == self.chunks.len() {
            let chunk = self.take_from_system(CHUNK)?;
            self.chunks.push(chunk);
        }
        let first = self.chunks[start / CHUNK].wrapping_add(start % CHUNK);
        (0..blocks).rev().for_each(|k| self.push(first.wrapping_add(k * size), class));
        self.cursor = start + run;
        self.small_bytes += blocks * size;
        self.note_peak();
        Some(())
    }

    fn note_peak(&mut self) {
        self.counters.peak_bytes = self.counters.peak_bytes.max(self.small_bytes.wrapping_add(self.large_bytes));
    }

    fn take_from_system(&mut self, size: usize) -> Option<*mut u8> {
        let fits = |pool: &Pool| pool.counters.reserved_bytes + size <= pool.limit;
        if !fits(self) {
            self.trim();
        }
        // SAFETY: the size is not zero.
        let start = fits(self).then(|| unsafe { alloc(system_layout(size)) }).filter(|start| !start.is_null())?;
        // SAFETY: the block is new, and at least this large.
        prefer_huge_pages::<u8>(unsafe { std::slice::from_raw_parts_mut(start.cast(), size) });
        self.counters.system_allocations += 1;
        self.counters.reserved_bytes += size;
        Some(start.wrapping_add(SKEW))
    }

    fn return_large(&mut self, block: *mut u8) {
        let size = self.large.remove(&block).expect("the block is a system allocation");
        self.return_to_system(block, size);
    }

    fn return_to_system(&mut self, block: *mut u8, size: usize) {
        self.counters.reserved_bytes -= size;
        // SAFETY: callers pass what `take_from_system` gave for this size, and forget it.
        unsafe { dealloc(block.wrapping_sub(SKEW), system_layout(size)) };
    }
}

fn system_layout(size: usize) -> Layout {
    Layout::from_size_align(size + SKEW, LINE).expect("no block is that large")
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.reset();
        self.trim();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_size_gets_the_smallest_class_that_holds_it() {
        for bytes in (1..70_000).chain((17..46).flat_map(|power| [0, LINE, LINE + 1].map(|more| (1 << power) + more))) {
            let class = class_of(bytes);
            assert!(size_of_class(class - 1) < bytes && bytes <= size_of_class(class), "{bytes}");
        }
    }

    #[test]
    fn idle_blocks_give_way_at_the_limit() {
        let mut pool = Pool::new(1 << 20);
        let (block, size) = pool.allocate(600 << 10).unwrap();
        assert_eq!((block.addr() + size_of::<Buffer>()) % LINE, 0);
        assert!(pool.allocate(700 << 10).is_none());
        // SAFETY: the block is not used again.
        unsafe { pool.recycle(block, class_of(size)) };
        assert!(pool.allocate(700 << 10).is_some());
        pool.reset();
        assert_eq!(pool.counters().live_bytes, 0);
    }
}
