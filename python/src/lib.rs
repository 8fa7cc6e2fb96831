//! The native part of the Python package. It converts values and errors, and leaves all else to the library.

mod arguments;
mod arrays;
mod bound;
mod caller;
mod drivers;
mod error;
mod form;
mod function;
mod host;
mod input;
mod interrupt;
mod program;

use pyo3::prelude::*;

// Contexts are handed between threads under the GIL, so that no fork finds a lock held.
#[pymodule(gil_used = true)]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    interrupt::prepare(module)?;
    module.add_class::<function::Function>()?;
    module.add_function(wrap_pyfunction!(drivers::fit, module)?)?;
    module.add_function(wrap_pyfunction!(drivers::minimize, module)?)?;
    module.add_function(wrap_pyfunction!(drivers::sample, module)?)?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))
}
