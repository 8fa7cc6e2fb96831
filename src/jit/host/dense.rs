//! A matrix or tensor whose numbers lie in one flat slice.

use std::marker::PhantomData;

use serde_value::Value;

use super::argument::{Expected, Plain};
use super::datum::Datum;
use super::input;
use crate::error::Error;
use crate::lower::layout::Kind;

/// Numbers in one run, row after row, that [bind](crate::jit::Context::bind) as nested arrays. No `f64` or `i64` is
/// copied.
///
/// ```
/// use gradlift::jit::Dense;
///
/// let f = gradlift::jit::grad("fn main(w: [real], data xs: [[real]]) -> real { sum(matvec(xs, w)) }")?;
/// let (flat, mut gradient) = ([1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [0.0; 2]);
/// f.context().bind("xs", Dense::new(&flat[..], &[3, 2])?)?.call(&[1.0, 1.0], &mut gradient)?;
/// assert_eq!(gradient, [9.0, 12.0]);
/// # Ok::<(), gradlift::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Dense<S, T = f64> {
    numbers: S,
    dimensions: Vec<usize>,
    number: PhantomData<T>,
}

/// Rows that hold nothing take memory all the same, so there may be only this many.
const MOST_EMPTY_ROWS: usize = 1 << 24;
const MOST_DIMENSIONS: usize = 64;

impl<S: AsRef<[T]>, T> Dense<S, T> {
    /// `numbers` is a slice or a `Vec`, and the outermost dimension comes first. Their product must be its length.
    pub fn new(numbers: S, dimensions: &[usize]) -> Result<Self, Error> {
        let product = |all: &[usize]| all.iter().try_fold(1_usize, |product, &next| product.checked_mul(next));
        let (length, filled) = (numbers.as_ref().len(), dimensions.iter().take_while(|&&size| size > 0).count());
        let refusal = if !(1..=MOST_DIMENSIONS).contains(&dimensions.len()) {
            format!("an array must have 1 to {MOST_DIMENSIONS} dimensions, but has {}", dimensions.len())
        } else if product(dimensions) != Some(length) {
            format!("the dimensions {dimensions:?} do not fit {length} numbers")
        } else if length == 0 && product(&dimensions[..filled]).is_none_or(|rows| rows > MOST_EMPTY_ROWS) {
            format!("the dimensions {dimensions:?} make more than {MOST_EMPTY_ROWS} empty rows")
        } else {
            return Ok(Self { numbers, dimensions: dimensions.into(), number: PhantomData });
        };
        Err(input(refusal).into())
    }
}

/// The numbers of each row.
fn rows<T>(numbers: &[T], height: usize) -> impl Iterator<Item = &[T]> {
    let width = numbers.len().checked_div(height).unwrap_or(0);
    (0..height).map(move |row| &numbers[row * width..][..width])
}

/// # Safety
/// As for [`Plain::view`].
unsafe fn view<T: Plain>(numbers: &[T], dimensions: &[usize], expected: Expected) -> Option<Datum> {
    // SAFETY: the caller keeps the numbers.
    unsafe {
        match (dimensions, expected.kind()) {
            ([_], _) => numbers.view(expected),
            ([height, inner @ ..], &Kind::Array(row)) => {
                let row = Expected(expected.0, row);
                Datum::array(row.kind(), rows(numbers, *height).map(|numbers| view(numbers, inner, row).ok_or(()))).ok()
            }
            _ => None,
        }
    }
}

fn serializable<T: Plain>(numbers: &[T], dimensions: &[usize]) -> Value {
    match dimensions {
        [height, inner @ ..] if !inner.is_empty() => {
            Value::Seq(rows(numbers, *height).map(|row| serializable(row, inner)).collect())
        }
        _ => numbers.serializable(),
    }
}

impl<S: Plain + AsRef<[T]>, T: Plain> Plain for Dense<S, T> {
    unsafe fn view(&self, expected: Expected) -> Option<Datum> {
        // SAFETY: the numbers live as long as `self`.
        unsafe { view(self.numbers.as_ref(), &self.dimensions, expected) }
    }

    fn serializable(&self) -> Value {
        serializable(self.numbers.as_ref(), &self.dimensions)
    }
}
