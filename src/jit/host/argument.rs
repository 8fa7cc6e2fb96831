//! The plain Rust values that are bound without a copy.

use serde_value::Value;

use super::datum::{Datum, Numbers};
use crate::lower::layout::{Kind, LayoutId, Layouts};

/// A plain value that [`Context::bind`](crate::jit::Context::bind) takes.
///
/// | type | Rust |
/// |---|---|
/// | `real` | `f64`, or any integer |
/// | `int` | `i64`, `i32`, `u8`, `u32`, `u64`, `usize` |
/// | `bool` | `bool` |
/// | `[T]` | a slice, array or `Vec`, or a reference to one, nested to any depth |
/// | `[[T]]`, and deeper | also a flat slice with its dimensions, as a [`Dense`](crate::jit::Dense) |
///
/// Runs of `f64` and `i64` are read where they are, so `&[Vec<f64>]`, `&[&[f64]]` and `&[[f64; N]]` copy no row. What
/// is given by value is kept by the context.
pub trait Argument: Plain {}

impl<T: Plain> Argument for T {}

#[derive(Clone, Copy)]
pub struct Expected<'a>(pub &'a Layouts, pub LayoutId);

impl<'a> Expected<'a> {
    pub(super) fn kind(self) -> &'a Kind {
        &self.0[self.1].kind
    }
}

/// Out of users' reach. Dropping a value of any of these types reads nothing that it borrows.
pub trait Plain: Send + Sync {
    /// The value as a datum, or `None` to have it converted, or refused, as a serializable value is.
    ///
    /// # Safety
    /// The datum is read only while `self` is alive, unchanged and unmoved.
    unsafe fn view(&self, expected: Expected) -> Option<Datum>;

    /// # Safety
    /// As for [`Plain::view`].
    unsafe fn view_slice(slice: &[Self], element: Expected) -> Option<Datum>
    where
        Self: Sized,
    {
        // SAFETY: the elements live as long as the slice.
        Datum::array(element.kind(), slice.iter().map(|item| unsafe { item.view(element) }.ok_or(()))).ok()
    }

    fn serializable(&self) -> Value;

    fn is_array(&self) -> bool {
        matches!(self.serializable(), Value::Seq(_))
    }
}

impl Plain for f64 {
    unsafe fn view(&self, expected: Expected) -> Option<Datum> {
        matches!(expected.kind(), Kind::Real).then_some(Datum::Real(*self))
    }

    unsafe fn view_slice(slice: &[f64], element: Expected) -> Option<Datum> {
        // SAFETY: the caller keeps the slice.
        matches!(element.kind(), Kind::Real).then(|| Datum::Reals(unsafe { Numbers::borrow(slice) }))
    }

    fn serializable(&self) -> Value {
        Value::F64(*self)
    }
}

impl Plain for i64 {
    unsafe fn view(&self, expected: Expected) -> Option<Datum> {
        match expected.kind() {
            Kind::Int => Some(Datum::Int(*self)),
            Kind::Real => Some(Datum::Real(*self as f64)),
            _ => None,
        }
    }

    unsafe fn view_slice(slice: &[i64], element: Expected) -> Option<Datum> {
        // SAFETY: the caller keeps the slice.
        matches!(element.kind(), Kind::Int).then(|| Datum::Ints(unsafe { Numbers::borrow(slice) }))
    }

    fn serializable(&self) -> Value {
        Value::I64(*self)
    }
}

macro_rules! plain_integers {
    ($($integer:ty),*) => {$(
        impl Plain for $integer {
            unsafe fn view(&self, expected: Expected) -> Option<Datum> {
                // SAFETY: the datum of an integer borrows nothing.
                unsafe { i64::try_from(*self).ok()?.view(expected) }
            }

            fn serializable(&self) -> Value {
                i64::try_from(*self).map_or(Value::F64(*self as f64), Value::I64)
            }
        }
    )*};
}
plain_integers!(i32, u8, u32, u64, usize);

impl Plain for bool {
    unsafe fn view(&self, expected: Expected) -> Option<Datum> {
        matches!(expected.kind(), Kind::Bool).then_some(Datum::Bool(*self))
    }

    fn serializable(&self) -> Value {
        Value::Bool(*self)
    }
}

impl<T: Plain> Plain for [T] {
    unsafe fn view(&self, expected: Expected) -> Option<Datum> {
        let &Kind::Array(element) = expected.kind() else { return None };
        // SAFETY: the caller keeps the slice.
        unsafe { T::view_slice(self, Expected(expected.0, element)) }
    }

    fn serializable(&self) -> Value {
        Value::Seq(self.iter().map(T::serializable).collect())
    }

    fn is_array(&self) -> bool {
        true
    }
}

macro_rules! plain_holders {
    ($([$($generics:tt)*] $holder:ty => $held:ty;)*) => {$(
        impl<$($generics)*> Plain for $holder {
            unsafe fn view(&self, expected: Expected) -> Option<Datum> {
                // SAFETY: what is held lives as long as its holder.
                unsafe { <$held>::view(self, expected) }
            }

            fn serializable(&self) -> Value {
                <$held>::serializable(self)
            }

            fn is_array(&self) -> bool {
                <$held>::is_array(self)
            }
        }
    )*};
}
plain_holders! {
    [T: Plain] Vec<T> => [T];
    [T: Plain, const N: usize] [T; N] => [T];
    [T: Plain + ?Sized] &T => T;
}
