//! A second context, for code that runs on series while the call that asked for it waits.

use super::{Canceller, Context, Entry, Failure, Interruption, State};
use crate::memory::layout::{BOX_HEADER_WORDS, Header};
use crate::split::Pins;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// A hold on a context that lasts through its call.
pub struct Leader(Arc<State>);

/// Has the budget of its leader, and stops when that does. A failure in it leaves the leader's call as it was.
pub struct Assistant {
    leader: Arc<State>,
    context: Context,
    pins: Pins,
}

impl Context {
    pub fn leader(&self) -> Leader {
        Leader(self.state.clone())
    }
}

impl Leader {
    pub fn assistant(&self) -> Assistant {
        let mut context = self.0.new_helper();
        context.heap().adds_by_probe = true;
        Assistant { leader: self.0.clone(), context, pins: Pins::default() }
    }
}

impl Assistant {
    /// The words of the fields of a box.
    pub fn fields(packed: u64) -> *const u64 {
        std::ptr::with_exposed_provenance::<u64>(packed as usize).wrapping_add(BOX_HEADER_WORDS)
    }

    pub fn canceller(&self) -> Canceller {
        self.context.canceller()
    }

    /// Runs a function on the fields of a box.
    ///
    /// # Safety
    /// The function's code is alive, takes those fields and gives nothing. The box is live, and no other thread uses it.
    pub unsafe fn call(&mut self, entry: &Entry, packed: u64) -> Result<(), Failure> {
        self.context.follow(&self.leader);
        // SAFETY: what is pinned is as good as immortal, and gets its true count back however the call ends.
        let outcome = unsafe {
            self.pins.pin_all(std::ptr::with_exposed_provenance_mut::<Header>(packed as usize));
            let outcome = self.context.call(entry, Self::fields(packed), [0].as_mut_ptr());
            self.pins.restore(0);
            outcome
        };
        let interruption = Interruption::of(self.leader.floor.load(Relaxed));
        outcome.map_err(|failure| Failure {
            interruption: interruption.or(failure.interruption),
            budget: self.leader.budget,
            ..failure
        })
    }
}
