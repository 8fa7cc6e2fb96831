//! What is compiled at first need.

use std::sync::OnceLock;

use gradlift_runtime::fork;

/// A `OnceLock` that the child of a fork never finds half set.
pub struct Lazy<T>(OnceLock<T>);

impl<T> Default for Lazy<T> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<T> Lazy<T> {
    #[inline(always)]
    pub fn get(&self) -> Option<&T> {
        self.0.get()
    }

    #[inline(always)]
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        self.0.get().unwrap_or_else(|| self.init(make))
    }

    #[cold]
    fn init(&self, make: impl FnOnce() -> T) -> &T {
        fork::postpone(|| self.0.get_or_init(make))
    }
}
