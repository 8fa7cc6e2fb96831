//! The library's errors as Python's exceptions.

use std::error::Error;

use gradlift::jit::dynamic::input;
use pyo3::prelude::*;

/// Either language's error, so that `?` takes both.
pub struct Failure(PyErr);

pub type Outcome<T> = Result<T, Failure>;

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        failure.0
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<gradlift::Error> for Failure {
    fn from(error: gradlift::Error) -> Self {
        Self(Python::attach(|py| exception(py, &error).map_or_else(|other| other, PyErr::from_value)))
    }
}

fn exception<'py>(py: Python<'py>, error: &gradlift::Error) -> PyResult<Bound<'py, PyAny>> {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<PyErr>()).map(|cause| cause.clone_ref(py));
    let (kind, text) = (format!("{:?}", error.kind()), error.to_string());
    let arguments = (kind, text, error.message(), error.line(), error.column(), cause);
    py.import("gradlift._errors")?.call_method1("exception", arguments)
}

/// An error in a call's arguments that concerns no one parameter.
pub fn misuse(message: impl Into<String>) -> Failure {
    gradlift::Error::from(input(message.into())).into()
}
