//! Loops over whole arrays, at the widest SIMD of a [`Level`].
//!
//! Each kernel is a function of slices and an address for generated code, in the convention of [`crate::math`]. At an
//! address, `len` is a 64-bit count of reals, a `bool` is one byte, pointers need only the alignment of `f64` (and
//! nothing if `len` is 0), and an array that is written must not overlap another. Results never depend on alignment.

mod arithmetic;
pub mod matrix;
mod search;

use crate::math::Level;
use crate::math::simd::entry::entry_point;

/// # Safety
/// Unless `len` is 0, `start` points to `len` reals that nothing writes during `'a`.
#[inline(always)]
unsafe fn slice<'a>(start: *const f64, len: usize) -> &'a [f64] {
    // SAFETY: the caller's promise.
    if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, len) } }
}

/// # Safety
/// Unless `len` is 0, `start` points to `len` reals that nothing else uses during `'a`.
#[inline(always)]
unsafe fn slice_mut<'a>(start: *mut f64, len: usize) -> &'a mut [f64] {
    // SAFETY: the caller's promise.
    if len == 0 { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(start, len) } }
}

/// Defines a kernel's entry point, which stays private because it trusts its pointers, and its public address.
macro_rules! kernel {
    ($entry:ident, $address:ident, fn($($parameter:ident: $type:ty),*) -> $result:ty = $body:expr) => {
        #[allow(improper_ctypes_definitions)]
        fn $entry(level: Level) -> crate::math::simd::entry::native!(type fn($($type),*) -> $result) {
            // SAFETY: the pointers come from slices below, or from generated code that keeps this module's terms.
            entry_point!(level, fn($($parameter: $type),*) -> $result { unsafe { $body } })
        }

        #[doc = concat!("The address of `fn(", stringify!($($parameter: $type),*), ") -> ", stringify!($result), "`.")]
        pub fn $address(level: Level) -> *const u8 {
            $entry(level) as *const u8
        }
    };
}

kernel!(arg_extreme_entry, arg_extreme_address, fn(values: *const f64, len: usize, largest: bool) -> i64 =
    search::arg_extreme::<Eight>(slice(values, len), largest) as i64);

/// The index of the first NaN, or else of the first maximum or minimum. It is 0 if there are no values.
pub fn arg_extreme(level: Level, values: &[f64], largest: bool) -> usize {
    arg_extreme_entry(level)(values.as_ptr(), values.len(), largest) as usize
}

kernel!(has_nan_entry, has_nan_address, fn(values: *const f64, len: usize) -> bool =
    search::has_nan::<Eight>(slice(values, len)));

pub fn has_nan(level: Level, values: &[f64]) -> bool {
    has_nan_entry(level)(values.as_ptr(), values.len())
}

kernel!(copy_finding_nan_entry, copy_finding_nan_address, fn(source: *const f64, target: *mut f64, len: usize) -> bool =
    search::copy_finding_nan::<Eight>(slice(source, len), slice_mut(target, len)));

/// Copies every value, and tells whether one was NaN. Panics if the lengths differ.
pub fn copy_finding_nan(level: Level, source: &[f64], target: &mut [f64]) -> bool {
    assert_eq!(source.len(), target.len());
    copy_finding_nan_entry(level)(source.as_ptr(), target.as_mut_ptr(), source.len())
}

kernel!(add_into_entry, add_into_address, fn(target: *mut f64, source: *const f64, len: usize) -> () =
    arithmetic::add_into::<One, Eight>(slice_mut(target, len), slice(source, len)));

/// `target += source`. Panics if the lengths differ.
pub fn add_into(level: Level, target: &mut [f64], source: &[f64]) {
    assert_eq!(source.len(), target.len());
    add_into_entry(level)(target.as_mut_ptr(), source.as_ptr(), source.len());
}

kernel!(lane_extremes_entry, lane_extremes_address,
    fn(indices: *mut f64, lanes: *const f64, len: usize, largest: bool) -> () =
    search::lane_extremes::<Eight>(slice(lanes, 8 * len), largest).store(slice_mut(indices, 8)));
