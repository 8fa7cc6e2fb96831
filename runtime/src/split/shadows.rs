//! Gives each task shadows of its own to add to.

use super::{Capture, Split};
use crate::memory::layout::{Header, Kind, Slot};
use crate::memory::{Heap, count_references, visit_references};
use rustc_hash::FxHashMap;

/// The cells that an object costs as much as, to copy and to merge.
const CELLS_PER_OBJECT: usize = 32;

/// The slots that several tasks may add to, and the arrays and boxes that lead to them.
#[derive(Default)]
pub struct Shared {
    objects: Vec<*mut Header>,
    /// The place of each among the objects. A slot that only one task uses has none.
    places: FxHashMap<*mut Header, Option<usize>>,
    /// The size of one task's copy.
    pub cells: usize,
}

/// A copy of each of the [`Shared`] objects. Its slots have no cells until they are added to.
#[derive(Default)]
pub struct Private(Vec<*mut Header>);

impl Shared {
    /// Gives `None` if there is too much to copy, or no memory.
    ///
    /// # Safety
    /// `args` are the arguments of the split's body, in this heap.
    pub(super) unsafe fn find(&mut self, split: &Split, args: &[u64], heap: &mut Heap) -> Option<()> {
        self.objects.clear();
        self.places.clear();
        self.cells = 0;
        let mut room = split.most_objects();
        // SAFETY: captures are live, and so is what they hold.
        unsafe {
            for (_, column) in split.captured(args, Capture::Drained) {
                room = room.checked_sub(count_references(column))?;
                visit_references(column, |slot| _ = self.places.insert(*slot, None));
            }
            split.captured(args, Capture::Added).for_each(|(_, object)| self.add(object));
            let mut next = 0;
            while let Some(&object) = self.objects.get(next) {
                next += 1;
                if (*object).kind() != Kind::Slot {
                    room = room.checked_sub(count_references(object))?;
                    visit_references(object, |place| self.add(*place));
                }
            }
            // Two shadows of one slot are in step only if they start at the same cell, or never meet.
            let in_step = || split.captured(args, Capture::AddedInStep).map(|(word, slot)| (slot, args[word + 1]));
            for (slot, offset) in in_step() {
                let meets =
                    |(other, start)| other == slot && (1..split.count as u64).contains(&offset.wrapping_sub(start));
                if in_step().any(meets) {
                    self.add(slot);
                }
            }
            in_step()
                .filter(|(slot, _)| !self.places.contains_key(slot))
                .try_for_each(|(slot, _)| heap.cells(slot.cast()).map(drop))
        }
    }

    unsafe fn add(&mut self, object: *mut Header) {
        // SAFETY: the object is null or live, and of its kind.
        unsafe {
            if !object.is_null() && (*object).count() != 0 && !self.places.contains_key(&object) {
                self.places.insert(object, Some(self.objects.len()));
                self.objects.push(object);
                let is_slot = (*object).kind() == Kind::Slot;
                self.cells += CELLS_PER_OBJECT + if is_slot { (*object.cast::<Slot>()).length } else { 0 };
            }
        }
    }

    fn place(&self, object: *mut Header) -> Option<usize> {
        *self.places.get(&object)?
    }
}

/// Every method needs the shared objects to be live, and the same heap. `None` means that memory ran out.
impl Private {
    /// Makes the copies, and points `args` at them.
    pub(super) unsafe fn make(
        &mut self,
        shared: &Shared,
        plan: &super::Plan,
        args: &mut [u64],
        heap: &mut Heap,
    ) -> Option<()> {
        self.0.clear();
        // SAFETY: each copy has the layout of its original, and a reference to an array is followed by its data.
        unsafe {
            for &object in &shared.objects {
                self.0.push(heap.uncounted_copy(object)?);
            }
            let redirect = |place: *mut *mut Header| {
                let Some(copy) = shared.place(*place).map(|index| self.0[index]) else { return };
                if !matches!((*copy).kind(), Kind::Slot | Kind::Box) {
                    let data = place.add(1).cast::<*mut u8>();
                    *data = copy.cast::<u8>().wrapping_add((*data).addr() - (*place).addr());
                }
                *place = copy;
            };
            self.0
                .iter()
                .filter(|&&copy| (*copy).kind() != Kind::Slot)
                .for_each(|&copy| visit_references(copy, redirect));
            for &(word, _) in
                plan.captures.iter().filter(|(_, kind)| matches!(kind, Capture::Added | Capture::AddedInStep))
            {
                redirect(args.as_mut_ptr().add(word).cast());
            }
        }
        Some(())
    }

    /// Moves all that has been added to the shared slots, which nothing else may be using.
    pub(super) unsafe fn merge(&self, heap: &mut Heap) -> Option<()> {
        // SAFETY: a slot's copy is a fork of all of it.
        unsafe {
            let slots = self.0.iter().filter(|&&copy| (*copy).kind() == Kind::Slot).map(|copy| copy.cast::<Slot>());
            slots.filter(|&slot| !(*slot).cells.is_null()).try_for_each(|slot| heap.rejoin(slot))
        }
    }

    pub(super) unsafe fn free(&mut self, heap: &mut Heap) {
        // SAFETY: the copies hold no counts, and their cells have been merged.
        self.0.drain(..).for_each(|copy| unsafe { heap.free_alone(copy) });
    }
}
