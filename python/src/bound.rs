//! Values that have been read for a parameter, with the arrays that they borrow.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use gradlift::jit::Context;
use gradlift::jit::dynamic::{Datum, Shared, Signature};
use numpy::npyffi::{_PyArray_GET_ITEM_DATA, NPY_ARRAY_WRITEABLE};
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyWeakrefReference;

use crate::error::Outcome;
use crate::input::{Input, Loans, NESTING};

pub struct Value {
    /// Of its parameter.
    pub index: usize,
    pub datum: Arc<Datum>,
    loans: Loans,
    frozen: Vec<Frozen>,
}

impl Value {
    /// For one call. Without an object, the parameter is left out.
    pub fn read(signature: &Signature, index: usize, object: Option<&Bound<PyAny>>) -> Outcome<Self> {
        let loans = RefCell::default();
        let datum = match object {
            Some(object) => signature.read(index, &mut Input::new(object, &loans), NESTING)?,
            None => signature.omitted(index)?,
        };
        Ok(Self { index, datum: Arc::new(datum), loans: loans.into_inner(), frozen: Vec::new() })
    }

    /// For any number of calls. The arrays that it came from are read-only until it is dropped.
    pub fn keep(signature: &Signature, index: usize, object: &Bound<PyAny>) -> Outcome<Self> {
        let (py, mut value) = (object.py(), Self::read(signature, index, Some(object))?);
        let chains = std::mem::take(&mut value.loans.given).into_iter().map(|array| with_bases(array.into_bound(py)));
        let chains = chains.collect::<PyResult<Vec<_>>>()?;
        // The owner of such a view, as pandas gives one, has kept the right to write for itself.
        let is_lent = |chain: &Vec<_>| !is_writable(&chain[0]) && chain.iter().any(is_writable);
        if chains.iter().any(is_lent) {
            return Ok(value.copy());
        }
        value.frozen = chains.into_iter().flatten().map(Frozen::new).collect::<PyResult<_>>()?;
        Ok(value)
    }

    /// An equal value that borrows nothing.
    pub fn copy(&self) -> Self {
        let datum = self.datum.deep_copy();
        Self { index: self.index, datum: Arc::new(datum), loans: Loans::default(), frozen: Vec::new() }
    }

    /// # Safety
    /// It was read for the signature's entry. If it borrows, no call is made with the result once it is dropped.
    pub unsafe fn shared(&self, signature: &Signature) -> Shared {
        // SAFETY: the caller's promise.
        unsafe { Shared::new(signature, self.index, self.datum.clone()) }
    }

    /// # Safety
    /// As for [`Self::shared`].
    pub unsafe fn bind<F>(&self, signature: &Signature, context: &mut Context<F>) -> Result<(), gradlift::Error> {
        // SAFETY: the caller's promise.
        context.bind(&signature.parameters()[self.index].name, unsafe { self.shared(signature) }).map(drop)
    }
}

/// An array, and then each that it is a view of.
fn with_bases(mut next: Bound<PyAny>) -> PyResult<Vec<Bound<PyUntypedArray>>> {
    let mut chain = Vec::new();
    while let Ok(array) = next.cast_into::<PyUntypedArray>() {
        next = array.getattr(intern!(array.py(), "base"))?;
        chain.push(array);
    }
    Ok(chain)
}

/// One of the holds that keep an array read-only.
struct Frozen {
    array: Py<PyUntypedArray>,
    /// NumPy refuses to resize an array that has a weak reference, even if it is told not to count the others.
    _pin: Py<PyWeakrefReference>,
}

/// For the address of each frozen array, how many hold it, and whether it could be written before.
static HOLDS: Mutex<BTreeMap<usize, (usize, bool)>> = Mutex::new(BTreeMap::new());

impl Frozen {
    fn new(array: Bound<PyUntypedArray>) -> PyResult<Self> {
        let pin = PyWeakrefReference::new(&array)?.unbind();
        let was_writable = is_writable(&array);
        set_writable(&array, false);
        HOLDS.lock().expect("no holder panics").entry(array.as_ptr().addr()).or_insert((0, was_writable)).0 += 1;
        Ok(Self { array: array.unbind(), _pin: pin })
    }
}

impl Drop for Frozen {
    fn drop(&mut self) {
        Python::try_attach(|py| {
            let (mut holds, address) = (HOLDS.lock().expect("no holder panics"), self.array.as_ptr().addr());
            let (count, was_writable) = holds.get_mut(&address).expect("this is one of them");
            *count -= 1;
            if *count == 0 {
                set_writable(self.array.bind(py), *was_writable);
                holds.remove(&address);
            }
        });
    }
}

fn is_writable(array: &Bound<PyUntypedArray>) -> bool {
    // SAFETY: the array is alive, and the GIL guards its flags.
    unsafe { (*_PyArray_GET_ITEM_DATA(array.as_array_ptr())).flags & NPY_ARRAY_WRITEABLE != 0 }
}

/// NumPy's own setter would refuse a view whose base another function still holds.
fn set_writable(array: &Bound<PyUntypedArray>, writable: bool) {
    // SAFETY: as for `is_writable`.
    let flags = unsafe { &mut (*_PyArray_GET_ITEM_DATA(array.as_array_ptr())).flags };
    *flags = *flags & !NPY_ARRAY_WRITEABLE | if writable { NPY_ARRAY_WRITEABLE } else { 0 };
}
