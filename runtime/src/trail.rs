//! The calls that a failure passes through on its way out. Only failing code notes them, so they cost nothing before.

use std::cell::Cell;

use crate::Status;

/// The site of each call, from the innermost out. A call that recurs is there once.
#[derive(Clone, Copy, Debug, Default)]
pub struct Trail {
    sites: [u32; 16],
    length: usize,
}

thread_local! {
    static TRAIL: Cell<Trail> = const { Cell::new(Trail { sites: [0; 16], length: 0 }) };
}

impl Trail {
    pub fn sites(&self) -> impl DoubleEndedIterator<Item = Status> {
        self.sites[..self.length].iter().map(|&site| Status(site))
    }

    /// The address of `extern "C" fn(site, status) -> status`, which notes a call that has failed.
    pub fn address() -> *const u8 {
        extern "C" fn note(site: Status, status: Status) -> Status {
            let mut trail = TRAIL.get();
            if trail.length < trail.sites.len() && !trail.sites[..trail.length].contains(&site.0) {
                trail.sites[trail.length] = site.0;
                trail.length += 1;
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
