//! The caller's room for a result, which generated code may write to.

/// Up to this many reals are cleared and copied one by one. A call would cost more, and a wide load or store would have
/// to wait for the narrow ones beside it.
const FEW: usize = 8;

/// It is borrowed for the length of one call.
#[derive(Clone, Copy)]
pub struct Buffer {
    pub start: *mut f64,
    pub length: usize,
}

impl Buffer {
    #[inline(always)]
    pub fn new(reals: &mut [f64]) -> Self {
        Self { start: reals.as_mut_ptr(), length: reals.len() }
    }

    #[inline(always)]
    pub fn clear(self) {
        // SAFETY: the buffer is borrowed, and has this length.
        unsafe {
            match self.length {
                ..=FEW => (0..self.length).for_each(|index| self.start.add(index).write_volatile(0.0)),
                _ => self.start.write_bytes(0, self.length),
            }
        }
    }

    /// Copies a result, unless it is here already.
    ///
    /// # Safety
    /// The result has the buffer's length, and either starts where the buffer does or lies outside it.
    #[inline(always)]
    pub unsafe fn receive(self, result: *const f64) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.length {
                _ if result == self.start => {}
                0 => {}
                1..=FEW => (0..self.length).for_each(|index| self.start.add(index).write_volatile(*result.add(index))),
                _ => self.start.copy_from_nonoverlapping(result, self.length),
            }
        }
    }
}
