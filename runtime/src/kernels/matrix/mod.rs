//! Products of a matrix and a vector, or of a matrix and eight interleaved vectors.
//!
//! Each kernel takes a real for every row, a real for every column, and the matrix. Rows lie anywhere in memory, and
//! may be the same row.

mod combination;
mod dots;
mod outer;

use super::{slice, slice_mut};
use crate::layout::{Array, Buffer, Slot};
use crate::math::Level;
use crate::math::simd::entry::{entry_point, native};
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Product {
    /// `per_row = matrix × per_column`, unfused. Each sum is in sequence, or else whole groups of eight terms go to
    /// lanes, and `((l0 + l4) + (l2 + l6)) + ((l1 + l5) + (l3 + l7))` is added to the last terms.
    Dots { sequential: bool },
    /// `per_column = per_row × matrix`, unfused and in sequence.
    ColumnDots,
    /// `per_column += per_row × matrix`, one row after another.
    Combination { fused: bool },
    /// `matrix += per_row ⊗ per_column`, fused. Its rows are the cells of shadows, or else views of cells.
    Outer { shadows: bool },
}

/// The words of a shadow.
#[repr(C)]
struct Shadow {
    slot: *mut Slot,
    offset: usize,
}

/// `(per_row, per_column, matrix, height, width, start, stop)`. It works on `width` reals from `start` on in each of
/// the first `height` rows, and gives up early once `stop` is negative.
type Entry = native!(type fn(*mut f64, *mut f64, *const u8, usize, usize, usize, *const AtomicIsize) -> ());

/// The address of a kernel. With `interleaved`, both vectors have eight lanes, and dots are sequential. With `guarded`,
/// zero times anything is zero.
///
/// The caller has checked all lengths, and given each shadow its cells.
pub fn address(level: Level, product: Product, interleaved: bool, guarded: bool) -> *const u8 {
    macro_rules! entry {
        ($function:expr, $lanes:literal, $per_row:ident, $per_column:ident) => {
            entry_point!(level, fn(
                per_row: *mut f64, per_column: *mut f64, rows: *const u8, height: usize, width: usize, start: usize,
                stop: *const AtomicIsize
            ) -> () {
                // SAFETY: generated code keeps the terms above, and those of the parent module.
                unsafe {
                    let rows = if height == 0 { &[] } else { std::slice::from_raw_parts(rows.cast(), height) };
                    let matrix = Matrix { rows, start, width, stop: &*stop };
                    $function($per_row(per_row, $lanes * height), $per_column(per_column, $lanes * width), &matrix)
                }
            })
        };
    }
    /// The guarded or the plain form of a function, whose last parameter tells which it is.
    macro_rules! either {
        ($module:ident::$function:ident $([$($flag:tt),*])?, $($rest:tt)*) => {
            match guarded {
                true => entry!($module::$function::<Eight, $($($flag,)*)? true>, $($rest)*),
                false => entry!($module::$function::<Eight, $($($flag,)*)? false>, $($rest)*),
            }
        };
    }
    let entry: Entry = match (product, interleaved) {
        (Product::Dots { sequential: false }, false) => either!(dots::plain[false], 1, slice_mut, slice),
        (Product::Dots { sequential: true }, false) => either!(dots::plain[true], 1, slice_mut, slice),
        (Product::Dots { .. }, true) => either!(dots::interleaved, 8, slice_mut, slice),
        (Product::ColumnDots, false) => either!(combination::from_zero[1], 1, slice, slice_mut),
        (Product::ColumnDots, true) => either!(combination::from_zero[8], 8, slice, slice_mut),
        (Product::Combination { fused: false }, false) => either!(combination::add_rows[1, false], 1, slice, slice_mut),
        (Product::Combination { fused: false }, true) => either!(combination::add_rows[8, false], 8, slice, slice_mut),
        (Product::Combination { fused: true }, false) => either!(combination::add_rows[1, true], 1, slice, slice_mut),
        (Product::Combination { fused: true }, true) => either!(combination::add_rows[8, true], 8, slice, slice_mut),
        (Product::Outer { shadows: true }, false) => either!(outer::plain[Shadow], 1, slice, slice),
        (Product::Outer { shadows: true }, true) => either!(outer::interleaved[Shadow], 8, slice, slice),
        (Product::Outer { shadows: false }, false) => either!(outer::plain[Array], 1, slice, slice),
        (Product::Outer { shadows: false }, true) => either!(outer::interleaved[Array], 8, slice, slice),
    };
    entry as *const u8
}

/// Some columns of live rows that are long enough for them.
struct Matrix<'a, Row> {
    rows: &'a [Row],
    start: usize,
    width: usize,
    /// Rows that are all the same can make any amount of work.
    stop: &'a AtomicIsize,
}

impl<Row> Matrix<'_, Row> {
    #[inline(always)]
    fn must_stop(&self) -> bool {
        self.stop.load(Relaxed) < 0
    }
}

impl Matrix<'_, Array> {
    #[inline(always)]
    fn reals(&self, row: &Array) -> &[f64] {
        // SAFETY: the row has these columns, and nothing writes them.
        unsafe { slice(row.data.cast::<f64>().wrapping_add(self.start), self.width) }
    }

    /// The rows from `first` on. The last row stands for any beyond it.
    #[inline(always)]
    fn block<const ROWS: usize>(&self, first: usize) -> [&[f64]; ROWS] {
        let mut block = [&[][..]; ROWS];
        for (k, row) in block.iter_mut().enumerate() {
            *row = self.reals(&self.rows[(first + k).min(self.rows.len() - 1)]);
        }
        block
    }
}

/// A row that can be added to.
trait Cells {
    fn first(&self) -> *mut f64;
}

impl Cells for Array {
    #[inline(always)]
    fn first(&self) -> *mut f64 {
        self.data.cast()
    }
}

impl Cells for Shadow {
    #[inline(always)]
    fn first(&self) -> *mut f64 {
        // SAFETY: the slot is live, and its cells follow their header.
        unsafe { (*self.slot).cells.byte_add(size_of::<Buffer>()).cast::<f64>().add(self.offset) }
    }
}
