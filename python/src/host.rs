//! Python's callables as the host's functions.

use std::cell::RefCell;
use std::sync::Arc;

use gradlift::jit::dynamic::{Answer, Request};
use gradlift::jit::{HostError, HostFunction};
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyTuple};

use crate::arrays::Block;
use crate::form::to_python;
use crate::input::Input;

#[derive(Clone, FromPyObject)]
pub struct Callable(#[pyo3(from_py_with = share)] Arc<Py<PyAny>>);

fn share(object: &Bound<PyAny>) -> PyResult<Arc<Py<PyAny>>> {
    Ok(Arc::new(object.clone().unbind()))
}

impl HostFunction<Callable> for Callable {
    const ARITY: Option<usize> = None;

    fn answer(&self, request: &Request) -> Result<Answer, HostError> {
        Python::attach(|py| {
            let arguments = request.arguments().map(|(layout, datum)| to_python(py, request.layouts, layout, datum));
            let result = self.0.bind(py).call1(PyTuple::new(py, arguments.collect::<PyResult<Vec<_>>>()?)?)?;
            if !request.is_for_slopes() {
                return request.read(&mut Input::new(&result, &RefCell::default()));
            } else if let Ok(slope) = result.cast::<PyFloat>() {
                return Ok(request.slopes(vec![slope.value()]));
            }
            let slopes = py.import("gradlift._values")?.call_method1("reals", (result,))?;
            Ok(request.slopes(Block::of(&slopes).expect("`reals` gives such an array").numbers().to_vec()))
        })
    }
}
