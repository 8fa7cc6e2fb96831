//! A value as the host holds it. Its layout gives it a type.

use std::ops::Deref;
use std::ptr::NonNull;

use crate::lower::layout::Kind;

#[derive(Clone)]
pub enum Datum {
    Real(f64),
    Int(i64),
    Bool(bool),
    /// Every `[real]`.
    Reals(Numbers<f64>),
    /// Every `[int]`.
    Ints(Numbers<i64>),
    /// The fields of a tuple or struct, or the elements of a `List` or of any other array.
    Items(Vec<Datum>),
    /// A tag and its fields.
    Variant(u32, Vec<Datum>),
}

/// Numbers that stay where they are when their [`Datum`] moves, so that generated code can read them in place.
#[derive(Clone)]
pub enum Numbers<T> {
    Owned(Vec<T>),
    Borrowed(Borrowed<T>),
}

/// A shared slice whose lifetime is tracked by the context that holds it.
#[derive(Clone)]
pub struct Borrowed<T>(NonNull<[T]>);

// SAFETY: it is a shared reference in all but its lifetime.
unsafe impl<T: Sync> Send for Borrowed<T> {}
// SAFETY: as for `Send`.
unsafe impl<T: Sync> Sync for Borrowed<T> {}

impl<T> Numbers<T> {
    /// # Safety
    /// Neither the result nor a clone of it may be read once the borrow of `slice` has ended.
    pub unsafe fn borrow(slice: &[T]) -> Self {
        Self::Borrowed(Borrowed(slice.into()))
    }
}

impl<T> Deref for Numbers<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match self {
            Self::Owned(numbers) => numbers,
            // SAFETY: the caller of `borrow` keeps the slice borrowed for as long as it is read.
            Self::Borrowed(Borrowed(slice)) => unsafe { slice.as_ref() },
        }
    }
}

/// What takes the place of ints and bools when a value gets new reals.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Discrete {
    Kept,
    /// 0 and `false`, as in a gradient.
    Zero,
}

impl Datum {
    /// An array of `elements`, each of which is of this kind.
    #[inline]
    pub fn array<E>(kind: &Kind, elements: impl Iterator<Item = Result<Datum, E>>) -> Result<Datum, E> {
        let real = |datum| if let Self::Real(real) = datum { real } else { unreachable!("its kind is real") };
        let int = |datum| if let Self::Int(int) = datum { int } else { unreachable!("its kind is int") };
        Ok(match kind {
            Kind::Real => Self::Reals(Numbers::Owned(elements.map(|next| next.map(real)).collect::<Result<_, E>>()?)),
            Kind::Int => Self::Ints(Numbers::Owned(elements.map(|next| next.map(int)).collect::<Result<_, E>>()?)),
            _ => Self::Items(elements.collect::<Result<_, E>>()?),
        })
    }

    /// Visits the reals depth first, in runs.
    pub fn visit_reals(&self, mut visitor: impl FnMut(&[f64])) {
        let mut pending = vec![std::slice::from_ref(self).iter()];
        while let Some(siblings) = pending.last_mut() {
            match siblings.next() {
                Some(Self::Real(real)) => visitor(&[*real]),
                Some(Self::Reals(reals)) => visitor(reals),
                Some(Self::Items(items) | Self::Variant(_, items)) => pending.push(items.iter()),
                Some(Self::Int(_) | Self::Bool(_) | Self::Ints(_)) => {}
                None => _ = pending.pop(),
            }
        }
    }

    pub fn count_reals(&self) -> usize {
        let mut count = 0;
        self.visit_reals(|reals| count += reals.len());
        count
    }

    pub fn reals(&self) -> Vec<f64> {
        let mut all = Vec::with_capacity(self.count_reals());
        self.visit_reals(|reals| all.extend_from_slice(reals));
        all
    }

    /// An equal value that borrows nothing.
    pub fn deep_copy(&self) -> Datum {
        self.with_reals(&mut &self.reals()[..], Discrete::Kept)
    }

    /// A value of this shape that borrows nothing, with reals taken from the front of `flat`, which has enough.
    pub fn with_reals(&self, flat: &mut &[f64], discrete: Discrete) -> Datum {
        let kept = discrete == Discrete::Kept;
        let mut take = |count| flat.split_off(..count).expect("the reals were counted");
        match self {
            Self::Real(_) => Self::Real(take(1)[0]),
            Self::Reals(reals) => Self::Reals(Numbers::Owned(take(reals.len()).to_vec())),
            Self::Int(int) => Self::Int(if kept { *int } else { 0 }),
            Self::Bool(truth) => Self::Bool(kept && *truth),
            Self::Ints(ints) => Self::Ints(Numbers::Owned(if kept { ints.to_vec() } else { vec![0; ints.len()] })),
            Self::Items(items) => Self::Items(items.iter().map(|item| item.with_reals(flat, discrete)).collect()),
            Self::Variant(tag, fields) => {
                Self::Variant(*tag, fields.iter().map(|field| field.with_reals(flat, discrete)).collect())
            }
        }
    }
}

/// Takes no stack, so that a deep value can be dropped on any thread.
impl Drop for Datum {
    #[inline]
    fn drop(&mut self) {
        let (Self::Items(pending) | Self::Variant(_, pending)) = self else { return };
        while let Some(mut datum) = pending.pop() {
            if let Self::Items(items) | Self::Variant(_, items) = &mut datum {
                pending.append(items);
            }
        }
    }
}
