//! A box that others may point into.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

/// Owns a value on the heap. Moving a `Box` asserts that nothing else points to its value, and moving this does not.
pub struct Aliased<T>(NonNull<T>);

// SAFETY: it owns its value, as a `Box` does.
unsafe impl<T: Send> Send for Aliased<T> {}
// SAFETY: the same.
unsafe impl<T: Sync> Sync for Aliased<T> {}

impl<T> Aliased<T> {
    pub fn new(value: T) -> Self {
        Self(NonNull::from(Box::leak(Box::new(value))))
    }

    /// Valid until `self` is dropped, whenever `self` is not borrowed.
    pub fn as_ptr(&self) -> *mut T {
        self.0.as_ptr()
    }
}

impl<T> Deref for Aliased<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the value is live, and those who use the pointer vouch that it is not borrowed meanwhile.
        unsafe { self.0.as_ref() }
    }
}

impl<T> DerefMut for Aliased<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as for `deref`.
        unsafe { self.0.as_mut() }
    }
}

impl<T> Drop for Aliased<T> {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a box, and is not used again.
        drop(unsafe { Box::from_raw(self.as_ptr()) });
    }
}
