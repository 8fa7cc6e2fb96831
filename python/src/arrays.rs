//! NumPy's arrays as slices, and slices as NumPy's arrays.

use numpy::ndarray::{ArrayViewD, IxDyn};
use numpy::{Element, PyArray1, PyArrayDyn, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

/// An array whose numbers lie row after row, in the machine's own format.
pub struct Block<'py, T = f64>(Bound<'py, PyArrayDyn<T>>);

impl<'py, T: Element> Block<'py, T> {
    /// The object itself, if it is such an array. A subclass is not: it may have a mask.
    #[inline]
    pub fn of(object: &Bound<'py, PyAny>) -> Option<Self> {
        let array = object.cast_exact::<PyArrayDyn<T>>().ok()?;
        (array.is_c_contiguous() && array.is_aligned()).then(|| Self(array.clone()))
    }

    /// The numbers of any array of numbers, which are copied only if they must be.
    pub fn converted(array: &Bound<'py, PyUntypedArray>) -> PyResult<Self> {
        static REQUIRE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let py = array.py();
        Self::of(array).map_or_else(
            || Ok(Self(REQUIRE.import(py, "numpy", "require")?.call1((array, T::get_dtype(py), "CAE"))?.cast_into()?)),
            Ok,
        )
    }

    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    /// Python may write to them meanwhile. The manual forbids that during a call, and a bound array is read-only.
    #[inline]
    pub fn numbers(&self) -> &[T] {
        // SAFETY: `self` keeps the array alive, and NumPy moves no array that has another holder.
        unsafe { self.0.as_slice() }.expect("a block is contiguous")
    }

    pub fn into_any(self) -> Bound<'py, PyAny> {
        self.0.into_any()
    }
}

/// A new array that Python has not yet seen.
pub struct Output<'py>(Bound<'py, PyArrayDyn<f64>>);

impl<'py> Output<'py> {
    /// To be filled by a call.
    #[inline]
    pub fn vector(py: Python<'py>, length: usize) -> Self {
        // SAFETY: any bits are a real.
        Self(unsafe { PyArray1::new(py, length, false) }.to_dyn().clone())
    }

    /// A matrix can be too large, so it is made where that raises `MemoryError`.
    pub fn matrix(py: Python<'py>, rows: usize, columns: usize) -> PyResult<Self> {
        static EMPTY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        Ok(Self(EMPTY.import(py, "numpy", "empty")?.call1(((rows, columns),))?.cast_into()?))
    }

    pub fn from_vec(py: Python<'py>, reals: Vec<f64>) -> Self {
        Self(PyArray1::from_vec(py, reals).to_dyn().clone())
    }

    #[inline]
    pub fn reals(&mut self) -> &mut [f64] {
        // SAFETY: nothing else reads or writes the array before it is returned.
        unsafe { self.0.as_slice_mut() }.expect("a new array is contiguous")
    }

    /// An array of this shape that shares the reals from `start` on.
    pub fn part(&mut self, start: usize, shape: &[usize]) -> Bound<'py, PyAny> {
        if start == 0 && shape == self.0.shape() {
            return self.0.clone().into_any();
        }
        let (owner, reals) = (self.0.clone().into_any(), &self.reals()[start..][..shape.iter().product()]);
        let view = ArrayViewD::from_shape(IxDyn(shape), reals).expect("the reals were counted");
        // SAFETY: the view holds its owner, which NumPy therefore does not move.
        unsafe { PyArrayDyn::borrow_from_array(&view, owner) }.into_any()
    }

    pub fn into_any(self) -> Bound<'py, PyAny> {
        self.0.into_any()
    }
}
