//! Which of a call's arguments goes to which parameter.

use gradlift::jit::dynamic::Kind;
use numpy::{PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use crate::bound::Value;
use crate::error::{Outcome, misuse};
use crate::function::Function;

pub struct Arguments<'py> {
    /// One for each differentiated parameter, or else the one flat vector.
    pub point: Vec<Bound<'py, PyAny>>,
    pub is_flat: bool,
    /// For the other parameters that are not bound.
    pub data: Vec<Value>,
}

impl<'py> Arguments<'py> {
    /// Positional arguments are for the differentiated parameters. If there are more, they are for every parameter that
    /// is neither bound nor named. One flat vector may stand for all that are differentiated, in the place of the first.
    pub fn new(
        py: Python<'py>,
        function: &Function,
        positional: Vec<Bound<'py, PyAny>>,
        named: Option<&Bound<'py, PyDict>>,
    ) -> Outcome<Self> {
        let (signature, differentiated) = (&function.program.signature, &function.program.differentiated);
        let parameters = signature.parameters();
        let is_flat = function.start.is_some() || is_one_vector(function, &positional, named)?;
        let wanted = if is_flat { &differentiated[..differentiated.len().min(1)] } else { differentiated };
        if named.is_none() && positional.len() == wanted.len() && function.has_all_data() {
            return Ok(Self { point: positional, is_flat, data: Vec::new() });
        }

        let is_bound = |index: usize| function.is_bound(index);
        let mut given = vec![None; parameters.len()];
        for (name, object) in named.into_iter().flatten() {
            let index = signature.parameter(&name.to_string())?;
            if is_bound(index) || is_flat && parameters[index].is_differentiated {
                return Err(signature.refusal(index, "it already has a value", "to replace one, use `bind`").into());
            }
            given[index] = Some(object);
        }
        let is_data = |index: usize| !parameters[index].is_differentiated && !is_bound(index);
        let mut open: Vec<_> = wanted.iter().copied().filter(|&index| given[index].is_none()).collect();
        if positional.len() > open.len() {
            open = (0..given.len()).filter(|&k| open.contains(&k) || is_data(k) && given[k].is_none()).collect();
        }
        if positional.len() > open.len() {
            let names: Vec<_> = open.iter().map(|&index| parameters[index].name.as_str()).collect();
            let (count, names) = (positional.len(), names.join(", "));
            return Err(misuse(format!("the call has {count} positional arguments, but the function takes ({names})")));
        }
        open.into_iter().zip(positional).for_each(|(index, object)| given[index] = Some(object));

        let or_omitted = |&index: &usize| match given[index].clone() {
            Some(object) => Ok(object),
            None => signature.omitted(index).map(|_| py.None().into_bound(py)),
        };
        let point = wanted.iter().map(or_omitted).collect::<Result<_, _>>()?;
        let data = (0..given.len()).filter(|&k| is_data(k)).map(|k| Value::read(signature, k, given[k].as_ref()));
        Ok(Self { point, is_flat, data: data.collect::<Outcome<_>>()? })
    }
}

/// Whether the only positional argument can be nothing but the flat vector `x`.
fn is_one_vector(function: &Function, positional: &[Bound<PyAny>], named: Option<&Bound<PyDict>>) -> Outcome<bool> {
    let (program, [first, others @ ..]) = (&function.program, positional) else { return Ok(false) };
    let parameter = |index: usize| &program.signature.parameters()[index];
    let is_vector = || first.cast::<PyUntypedArray>().is_ok_and(|array| array.ndim() == 1);
    let is_named = |&index: &usize| {
        named.is_some_and(|named| named.contains(PyString::new(first.py(), &parameter(index).name)).unwrap_or(false))
    };
    Ok(match program.differentiated[..] {
        [] => false,
        [only] => {
            let kind = &program.signature.layouts()[parameter(only).layout].kind;
            matches!(kind, Kind::Real | Kind::Struct(_))
                && (others.is_empty() || only == 0)
                && !is_named(&only)
                && is_vector()
        }
        ref several => {
            others.is_empty()
                && (is_vector() || first.is_instance_of::<pyo3::types::PyList>())
                && !several.iter().any(is_named)
        }
    })
}
