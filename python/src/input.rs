//! Python's values as a source for the library's decoder.

use std::cell::RefCell;

use gradlift::jit::dynamic::{Datum, Kind, LayoutId, Layouts, Numbers, Reading, Source, Token, input};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use crate::arrays::Block;

/// How deep a value may nest. It is read on the calling thread's stack, since Python must not run on another.
pub const NESTING: usize = 500;

/// What reading has met, which must outlive what it read.
#[derive(Default)]
pub struct Loans {
    /// The caller's own arrays of numbers, whether they were borrowed or copied.
    pub given: Vec<Py<PyAny>>,
    /// The arrays whose reals were borrowed.
    pub borrowed: Vec<Py<PyAny>>,
}

#[derive(Clone)]
pub struct Input<'a, 'py> {
    object: Bound<'py, PyAny>,
    loans: &'a RefCell<Loans>,
}

impl<'a, 'py> Input<'a, 'py> {
    /// A datum that is read from it borrows from the loans.
    pub fn new(object: &Bound<'py, PyAny>, loans: &'a RefCell<Loans>) -> Self {
        Self { object: object.clone(), loans }
    }

    /// Puts a built-in value or an array in place of the object. `wanted` chooses for one that could be either.
    fn simplify(&mut self, wanted: &str) -> Reading<()> {
        static SIMPLIFY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let object = &self.object;
        let is_simple = object.is_instance_of::<PyFloat>()
            || object.is_instance_of::<PyInt>()
            || object.is_exact_instance_of::<PyList>()
            || object.is_exact_instance_of::<PyTuple>()
            || object.is_exact_instance_of::<PyDict>()
            || object.is_exact_instance_of::<PyString>()
            || object.is_none();
        let is_numbers = |array: &Bound<PyUntypedArray>| array.ndim() > 0 && b"fiub".contains(&array.dtype().kind());
        if !is_simple && !object.cast_exact().is_ok_and(is_numbers) {
            let simplify = read(SIMPLIFY.import(object.py(), "gradlift._values", "simplify"))?;
            self.object = read(simplify.call1((object, wanted)))?;
        }
        Ok(())
    }

    /// An array of numbers, all at once, if it has the rank and the kind of the type.
    fn block(&self, layouts: &Layouts, mut layout: LayoutId) -> PyResult<Option<Datum>> {
        let Ok(array) = self.object.cast::<PyUntypedArray>() else { return Ok(None) };
        let (dtype, loans) = (array.dtype(), &mut *self.loans.borrow_mut());
        loans.given.push(self.object.clone().unbind());
        for _ in 0..array.ndim() {
            let &Kind::Array(element) = &layouts[layout].kind else { return Ok(None) };
            layout = element;
        }
        Ok(match (&layouts[layout].kind, dtype.kind(), dtype.itemsize()) {
            (Kind::Real, b'f' | b'i' | b'u' | b'b', _) => {
                let block = Block::converted(array)?;
                // SAFETY: the loans keep the array, and outlive the datum.
                let datum = nest(block.shape(), block.numbers(), &|row| Datum::Reals(unsafe { Numbers::borrow(row) }));
                loans.borrowed.push(block.into_any().unbind());
                Some(datum)
            }
            // Ints are copied. An index that changed after its check would reach outside its array.
            (Kind::Int, b'i' | b'b', _) | (Kind::Int, b'u', ..8) => {
                let block = Block::converted(array)?;
                Some(nest(block.shape(), block.numbers(), &|row| Datum::Ints(Numbers::Owned(row.to_vec()))))
            }
            _ => None,
        })
    }
}

fn nest<T>(shape: &[usize], numbers: &[T], row: &impl Fn(&[T]) -> Datum) -> Datum {
    let [count, inner @ ..] = shape else { unreachable!("an array of no dimensions is read as its number") };
    if inner.is_empty() {
        return row(numbers);
    }
    let stride: usize = inner.iter().product();
    Datum::Items((0..*count).map(|index| nest(inner, &numbers[index * stride..][..stride], row)).collect())
}

/// An exception in reading a value is a fault of that value.
fn read<T>(result: PyResult<T>) -> Reading<T> {
    result.map_err(|error| input(Python::attach(|py| error.value(py).to_string())).into())
}

impl Source<'static> for Input<'_, '_> {
    const MAY_HAVE_SPARE_KEYS: bool = true;
    const IS_STREAM: bool = false;

    fn whole(&mut self, layouts: &Layouts, layout: LayoutId) -> Reading<Option<Datum>> {
        self.simplify(match layouts[layout].kind {
            Kind::Struct(_) => "struct",
            Kind::Array(element) if matches!(layouts[element].kind, Kind::Struct(_)) => "structs",
            Kind::Array(element) if matches!(layouts[element].kind, Kind::Tuple(_)) => "tuples",
            Kind::Enum(ref choice) if !choice.is_list => "enum",
            _ => "",
        })?;
        read(self.block(layouts, layout))
    }

    fn token(&mut self) -> Reading<Token<'static>> {
        if let Ok(real) = self.object.cast::<PyFloat>() {
            return Ok(Token::Real(real.value()));
        }
        self.simplify("")?;
        let object = &self.object;
        Ok(if let Ok(truth) = object.cast::<PyBool>() {
            Token::Int(truth.is_true().into())
        } else if object.is_instance_of::<PyInt>() || object.is_instance_of::<PyFloat>() {
            read(object.extract().map(Token::Int).or_else(|_: PyErr| object.extract().map(Token::Real)))?
        } else if let Ok(text) = object.cast::<PyString>() {
            Token::Text(text.to_string().into())
        } else if object.is_none() {
            Token::Null
        } else if object.is_instance_of::<PyDict>() {
            Token::Object
        } else {
            Token::Array
        })
    }

    fn elements(&mut self, mut each: impl FnMut(&mut Self) -> Reading<()>) -> Reading<()> {
        let is_vector = self.object.cast::<PyUntypedArray>().is_ok_and(|array| array.ndim() == 1);
        if is_vector {
            self.object = read(self.object.call_method0(intern!(self.object.py(), "tolist")))?;
        }
        read(self.object.try_iter())?.try_for_each(|object| each(&mut Self { object: read(object)?, ..*self }))
    }

    fn members(&mut self, mut each: impl FnMut(&mut Self, &str) -> Reading<()>) -> Reading<()> {
        // Of a copy, since reading a member may run code that changes the dict.
        let members = read(self.object.cast::<PyDict>().expect("its token was an object").copy())?;
        members.iter().try_for_each(|(key, object)| each(&mut Self { object, ..*self }, &key.to_string()))
    }

    fn starts_with_key(&self, keys: &[&str]) -> bool {
        let first = self.object.cast::<PyDict>().ok().and_then(|members| members.iter().next());
        first.is_some_and(|(key, _)| keys.contains(&key.to_string().as_str()))
    }
}
