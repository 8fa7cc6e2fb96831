//! Lets threads share objects whose counts are not atomic.
//!
//! A pinned object has a count so large that no lost update can free it, or make it look unshared. Its true count is
//! put back afterwards, with the references that the loop's results have added.

use super::{Capture, Split};
use crate::memory::layout::{Header, Kind, Slot};
use crate::memory::visit_references;
use rustc_hash::FxHashSet;

const PINNED: usize = 1 << 62;

#[derive(Default)]
pub struct Pins {
    /// Each with its true count.
    objects: Vec<(*mut Header, usize)>,
    pending: Vec<*mut Header>,
    seen: FxHashSet<*mut Header>,
}

fn is_pinned(object: &Header) -> bool {
    object.count() > PINNED / 2
}

/// Both methods need `args` to be the arguments of the split's body, and no other thread to be using them.
impl Pins {
    /// Pins all that iterations may share, unless that is too much to be worth it. Then it leaves no pin.
    pub(super) unsafe fn pin(&mut self, split: &Split, args: &[u64]) -> bool {
        let mut room = split.most_objects();
        self.objects.clear();
        // SAFETY: captures are live, and so is what they hold. The elements of a new array are not looked at.
        unsafe {
            split.captured(args, Capture::Filled).for_each(|(_, array)| self.add(array));
            let mut next = self.objects.len();
            for kind in [Capture::Read, Capture::AddedInStep, Capture::CellsInStep, Capture::Drained] {
                split.captured(args, kind).for_each(|(_, object)| self.add(object));
            }
            split
                .captured(args, Capture::AddedInStep)
                .for_each(|(_, slot)| self.add((*slot.cast::<Slot>()).cells.cast()));
            while let Some(&(object, _)) = self.objects.get(next) {
                next += 1;
                let Some(left) = room.checked_sub(crate::memory::count_references(object)) else {
                    self.restore(0);
                    return false;
                };
                room = left;
                // Cells are touched by one task at a time, and may be freed by it.
                if (*object).kind() != Kind::Slot {
                    visit_references(object, |place| self.add(*place));
                }
            }
        }
        true
    }

    /// Follows a loop that has filled its arrays.
    pub(super) unsafe fn unpin(&mut self, split: &Split, args: &[u64]) {
        self.seen.clear();
        self.pending.extend(split.captured(args, Capture::Filled).map(|(_, array)| array));
        // SAFETY: the arrays are full, and what they hold is live.
        unsafe {
            self.restore(PINNED);
            while let Some(object) = self.pending.pop() {
                visit_references(object, |place| match (*place).as_ref().filter(|held| held.count() != 0) {
                    Some(held) if is_pinned(held) => held.set_count(held.count() + 1),
                    Some(held) if held.count() == 1 || self.seen.insert(*place) => self.pending.push(*place),
                    _ => {}
                });
            }
            self.objects.iter().for_each(|&(object, _)| (*object).set_count((*object).count() - PINNED));
        }
    }

    /// Pins a live box and all that it holds, which is no shadow.
    pub(crate) unsafe fn pin_all(&mut self, whole: *mut Header) {
        self.objects.clear();
        // SAFETY: what a live object holds is live.
        unsafe {
            self.add(whole);
            let mut next = 0;
            while let Some(&(object, _)) = self.objects.get(next) {
                next += 1;
                visit_references(object, |place| self.add(*place));
            }
        }
    }

    unsafe fn add(&mut self, object: *mut Header) {
        // SAFETY: the object is null or live.
        if let Some(header) = unsafe { object.as_ref() }.filter(|header| header.count() != 0 && !is_pinned(header)) {
            self.objects.push((object, header.count()));
            header.set_count(PINNED);
        }
    }

    pub(crate) unsafe fn restore(&self, extra: usize) {
        // SAFETY: a pinned object cannot have been freed.
        self.objects.iter().for_each(|&(object, count)| unsafe { (*object).set_count(count + extra) });
    }
}
