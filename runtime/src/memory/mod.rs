//! Counted arrays, boxes and slots. Generated code has the common cases inline and calls a [`Routine`] for the rest.

pub mod layout;
pub mod pages;
pub mod pool;
pub mod stack;

use crate::{kernels, math::Level};
use layout::{Array, BoxLayout, Buffer, Header, Kind, Slot, WORD};
use pool::{Pool, class_of};
use std::ptr::null_mut;

/// The elements that an array has room for once it is pushed to, so that a short loop grows it only once.
const FIRST_ROOM: usize = 12;
/// In a transparent pool, an array has no spare room until it is pushed past this length. Each push then copies it.
const LONGEST_EXACT: usize = 256;

#[repr(C)]
pub(crate) struct Heap {
    /// What the last routine made. The owner is null if memory ran out.
    pub made: Array,
    pub pool: Pool,
    /// Whether cells may hold the handles of series.
    pub adds_by_probe: bool,
}

/// The functions that generated code calls, in the C convention. Each takes the context and then the words shown, and
/// leaves what it makes at [`offsets::MADE`](crate::offsets::MADE).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Routine {
    /// `(bytes)`: makes a bare block.
    NewBlock,
    /// `(length, kind)`: makes an array with nothing stored in it.
    NewArray,
    /// `(owner, data, length, kind)`: consumes an array and makes a copy.
    CopyArray,
    /// `(owner, data, length, kind)`: consumes an array and makes an equal one, unshared and with room for one more.
    GrowArray,
    /// `(slot)`: makes its cells.
    NewCells,
    /// `(slot)`: adds the cells that it has to its origin's, and frees them.
    Rejoin,
    /// `(object)`: frees an object whose last reference is gone.
    Free,
    /// `(object)`: the same at the end of a call, when it may be left to the pool with all that it holds.
    Abandon,
}

impl Routine {
    pub fn address(self) -> *const u8 {
        macro_rules! making {
            (|$heap:ident $(, $argument:ident: $type:ty)*| $made:expr) => {{
                unsafe extern "C" fn routine($heap: &mut Heap $(, $argument: $type)*) {
                    // SAFETY: generated code passes live objects of this heap.
                    #[allow(unused_unsafe)]
                    let made = unsafe { $made };
                    // Word by word: a copy of the whole would load two at once, and wait for their stores.
                    let Some(Array { owner, data, length }) = made else { return $heap.made = Array::EMPTY };
                    ($heap.made.owner, $heap.made.data, $heap.made.length) = (owner, data, length);
                }
                routine as *const u8
            }};
        }
        match self {
            Routine::NewBlock => making!(|heap, bytes: usize| heap.pool.allocate(bytes).map(|(block, _)| bare(block))),
            Routine::NewArray => making!(|heap, length: usize, kind: Kind| heap.new_array(length, length, kind)),
            Routine::CopyArray => making!(|heap, owner: *mut Buffer, data: *mut u8, length: usize, kind: Kind| {
                heap.relocate(Array { owner, data, length }, length, kind)
            }),
            Routine::GrowArray => making!(|heap, owner: *mut Buffer, data: *mut u8, length: usize, kind: Kind| {
                heap.grow(Array { owner, data, length }, kind)
            }),
            Routine::NewCells => making!(|heap, slot: *mut Slot| heap.cells(slot).map(bare)),
            Routine::Rejoin => making!(|heap, slot: *mut Slot| heap.rejoin(slot).map(|()| bare(slot))),
            Routine::Free => Heap::free as *const u8,
            Routine::Abandon => Heap::abandon as *const u8,
        }
    }
}

fn bare<T>(object: *mut T) -> Array {
    Array { owner: object.cast(), ..Array::EMPTY }
}

fn elements<T>(buffer: *mut Buffer) -> *mut T {
    buffer.wrapping_add(1).cast()
}

/// Where the elements from `start` to `end` have their references.
fn references(start: *mut u8, end: *mut u8, kind: Kind) -> impl Iterator<Item = *mut *mut Header> {
    let bytes = if kind == Kind::Scalars { 0 } else { end.addr() - start.addr() };
    (0..bytes).step_by(kind.stride()).map(move |offset| start.wrapping_add(offset).cast())
}

fn box_layout<'a>(header: &Header) -> &'a BoxLayout {
    // SAFETY: callers pass a counted box, whose layout lives as long as the code that made it.
    unsafe { &*std::ptr::with_exposed_provenance(header.descriptor) }
}

fn class(header: &Header) -> usize {
    if header.kind() == Kind::Box { box_layout(header).class } else { header.descriptor >> Kind::BITS }
}

/// Visits the place of each reference in an object.
///
/// # Safety
/// The object is live and counted, and an array is full.
#[inline(always)]
pub(crate) unsafe fn visit_references(object: *mut Header, mut visit: impl FnMut(*mut *mut Header)) {
    // SAFETY: its descriptor tells its layout.
    unsafe {
        match (*object).kind() {
            Kind::Box => {
                box_layout(&*object).references.iter().for_each(|&offset| visit(object.byte_add(offset).cast()))
            }
            Kind::Slot => {
                visit((&raw mut (*object.cast::<Slot>()).cells).cast());
                visit((&raw mut (*object.cast::<Slot>()).origin).cast());
            }
            Kind::Scalars => {}
            kind => references(elements(object.cast()), (*object.cast::<Buffer>()).end, kind).for_each(visit),
        }
    }
}

/// # Safety
/// As for [`visit_references`].
pub(crate) unsafe fn count_references(object: *mut Header) -> usize {
    let mut count = 0;
    // SAFETY: the caller's promise.
    unsafe { visit_references(object, |_| count += 1) };
    count
}

/// Gives up a reference, and says whether it was the last.
///
/// # Safety
/// The object is null or live.
#[inline(always)]
unsafe fn was_last(object: *mut Header) -> bool {
    // SAFETY: the object is live, and is only written if it is not immortal.
    unsafe {
        if object.is_null() {
            return false;
        }
        let count = (*object).count();
        if count > 1 {
            (*object).set_count(count - 1);
        }
        count == 1
    }
}

/// Every `unsafe` method needs its objects to be immortal or live in this heap, and its arrays to be of the kind given.
impl Heap {
    pub fn new(limit: usize) -> Heap {
        Heap { made: Array::EMPTY, pool: Pool::new(limit), adds_by_probe: false }
    }

    #[inline]
    pub unsafe fn release(&mut self, object: *mut Header) {
        // SAFETY: the object is null or live.
        unsafe {
            if was_last(object) {
                self.free(object);
            }
        }
    }

    unsafe extern "C" fn free(&mut self, object: *mut Header) {
        // SAFETY: the object is live until it is recycled, and its descriptor tells its class.
        unsafe {
            let descriptor = (*object).descriptor;
            if descriptor % (1 << Kind::BITS) == Kind::Scalars as usize {
                self.pool.recycle(object.cast(), descriptor >> Kind::BITS);
            } else {
                self.free_with_contents(object);
            }
        }
    }

    unsafe extern "C" fn abandon(&mut self, object: *mut Header) {
        if !self.pool.is_untidy() {
            // SAFETY: the caller's promise.
            unsafe { self.free(object) }
        }
    }

    /// Takes no stack however long a list is: the objects that wait their turn are linked through their counts.
    #[inline(never)]
    unsafe fn free_with_contents(&mut self, mut object: *mut Header) {
        let mut waiting: *mut Header = null_mut();
        // SAFETY: each object is live until it is recycled, and its descriptor tells where its references are.
        unsafe {
            loop {
                visit_references(object, |place| {
                    let held = *place;
                    if !was_last(held) {
                        return;
                    }
                    if (*held).kind() == Kind::Scalars {
                        self.free_alone(held);
                    } else {
                        held.cast::<*mut Header>().write(waiting);
                        waiting = held;
                    }
                });
                self.free_alone(object);
                if waiting.is_null() {
                    return;
                }
                object = waiting;
                waiting = object.cast::<*mut Header>().read();
            }
        }
    }

    /// Frees an object without giving up its references.
    #[inline(always)]
    pub unsafe fn free_alone(&mut self, object: *mut Header) {
        // SAFETY: the object is live until it is recycled.
        unsafe { self.pool.recycle(object.cast(), class(&*object)) }
    }

    /// A copy that holds no count of what it refers to. That of a slot is a fork of all of it.
    pub unsafe fn uncounted_copy(&mut self, object: *mut Header) -> Option<*mut Header> {
        // SAFETY: both blocks are of one class, and the fields that are written belong to the kind.
        unsafe {
            let header = Header { count: 1.into(), descriptor: (*object).descriptor };
            let (block, size) = match header.kind() {
                Kind::Slot | Kind::Box => self.pool.allocate(pool::size_of_class(class(&header)))?,
                _ => self.pool.allocate_array((*object.cast::<Buffer>()).limit.addr() - object.addr())?,
            };
            if header.kind() == Kind::Slot {
                let (origin, length) = (object.cast::<Slot>(), (*object.cast::<Slot>()).length);
                let fork = Slot { header, length, cells: null_mut(), origin, origin_offset: 0, origin_length: length };
                block.cast::<Slot>().write(fork);
                return Some(block.cast());
            }
            block.copy_from_nonoverlapping(object.cast(), size);
            if header.kind() != Kind::Box {
                let end = block.add((*object.cast::<Buffer>()).end.addr() - object.addr());
                block.cast::<Buffer>().write(Buffer { header, end, limit: block.add(size) });
            }
            Some(block.cast())
        }
    }

    #[inline(always)]
    fn new_array(&mut self, length: usize, capacity: usize, kind: Kind) -> Option<Array> {
        let bytes = capacity.checked_mul(kind.stride())?.checked_add(size_of::<Buffer>())?;
        let (block, size) = self.pool.allocate_array(bytes)?;
        let (owner, data) = (block.cast::<Buffer>(), elements::<u8>(block.cast()));
        let header = Header { count: 1.into(), descriptor: kind.descriptor(class_of(size)) };
        // SAFETY: the block is new, and holds the header and the elements.
        unsafe { owner.write(Buffer { header, end: data.add(length * kind.stride()), limit: block.add(size) }) };
        Some(Array { owner, data, length })
    }

    /// Consumes an array and gives a copy with room for `capacity` elements.
    #[inline(always)]
    unsafe fn relocate(&mut self, array: Array, capacity: usize, kind: Kind) -> Option<Array> {
        let copy = self.new_array(array.length, capacity, kind)?;
        let bytes = array.length * kind.stride();
        self.pool.counters.bytes_copied += bytes;
        // SAFETY: both arrays have that many bytes of elements, and the old one is live until it is released.
        unsafe {
            if bytes > 0 {
                copy.data.copy_from_nonoverlapping(array.data, bytes);
            }
            if is_unshared(array) && array.data == elements(array.owner) && (*array.owner).end == array.data.add(bytes)
            {
                (*array.owner).end = array.data;
            } else {
                let held = references(copy.data, copy.data.add(bytes), kind).filter_map(|place| (*place).as_ref());
                held.filter(|held| held.count() != 0).for_each(|held| held.set_count(held.count() + 1));
            }
            self.release(array.owner.cast());
        }
        Some(copy)
    }

    #[inline(always)]
    unsafe fn grow(&mut self, array: Array, kind: Kind) -> Option<Array> {
        // SAFETY: the array is live, and nothing else can see the elements past its end if it is unshared.
        unsafe {
            if !is_unshared(array) {
                return self.relocate(array, self.room(array, array.length + 1), kind);
            }
            let end = array.data.add(array.length * kind.stride());
            if (*array.owner).limit.addr() - end.addr() < kind.stride() {
                return self.relocate(array, self.room(array, 2 * array.length), kind);
            }
            references(end, (*array.owner).end, kind).for_each(|place| self.release(*place));
            (*array.owner).end = end;
        }
        Some(array)
    }

    /// The capacity for an array that is pushed to.
    #[inline(always)]
    fn room(&self, array: Array, wanted: usize) -> usize {
        let is_exact = self.pool.is_transparent() && array.length < LONGEST_EXACT;
        if is_exact { array.length + 1 } else { wanted.max(FIRST_ROOM) }
    }

    pub unsafe fn cells(&mut self, slot: *mut Slot) -> Option<*mut Buffer> {
        // SAFETY: the slot is live, and the new array has `length` words.
        unsafe {
            if (*slot).cells.is_null() {
                let cells = self.new_array((*slot).length, (*slot).length, Kind::Scalars)?;
                cells.data.write_bytes(0, cells.length * WORD);
                (*slot).cells = cells.owner;
            }
            Some((*slot).cells)
        }
    }

    pub unsafe fn rejoin(&mut self, slot: *mut Slot) -> Option<()> {
        // SAFETY: a slot keeps its origin live, and both cover the cells that were forked.
        unsafe {
            let cells = std::mem::replace(&mut (*slot).cells, null_mut());
            let Slot { origin, length: own_length, .. } = *slot;
            if !origin.is_null() {
                let Slot { origin_offset: offset, origin_length: length, .. } = *slot;
                if (*origin).cells.is_null() && (*origin).length == length && own_length == length {
                    (*origin).cells = cells;
                    return Some(());
                }
                let target = std::slice::from_raw_parts_mut(elements::<f64>(self.cells(origin)?).add(offset), length);
                let source = std::slice::from_raw_parts(elements::<f64>(cells), length);
                match self.adds_by_probe {
                    true => crate::limit::add_into(target, source),
                    false => kernels::add_into(Level::detect(), target, source),
                }
            }
            self.release(cells.cast());
        }
        Some(())
    }
}

/// # Safety
/// The array is live.
unsafe fn is_unshared(array: Array) -> bool {
    // SAFETY: an owner that is not null is live.
    !array.owner.is_null() && unsafe { (*array.owner).header.count() == 1 }
}
