//! The calls that a failure passes through on its way out. Only failing code notes them, so they cost nothing before.

use std::cell::Cell;

use crate::Status;

/// The site of each call, from the innermost out. A call that recurs is there once, and 0 fills the rest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Trail([u32; 8]);

thread_local! {
    static TRAIL: Cell<Trail> = const { Cell::new(Trail([0; 8])) };
}

impl Trail {
    pub fn sites(&self) -> impl DoubleEndedIterator<Item = Status> {
        self.0.into_iter().filter(|&site| site != 0).map(Status)
    }

    /// The address of `extern "C" fn(site, status) -> status`, which notes a call that has failed.
    pub fn address() -> *const u8 {
        extern "C" fn note(site: Status, status: Status) -> Status {
            let mut trail = TRAIL.get();
            if let Some(slot) = trail.0.iter_mut().find(|slot| **slot == 0 || **slot == site.0) {
                *slot = site.0;
                TRAIL.set(trail);
            }
            status
        }
        note as *const u8
    }

    /// That of the failure which has just ended a call on this thread.
    pub(crate) fn take() -> Trail {
        TRAIL.take()
    }

    /// Lets a failure from another thread go on from here.
    pub(crate) fn resume(self) {
        TRAIL.set(self);
    }
}
