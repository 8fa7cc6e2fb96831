//! The class `gradlift.Function`.

use std::sync::Arc;

use gradlift::ErrorKind;
use gradlift::jit::dynamic::{Datum, Discrete, Kind, call_at_once};
use gradlift::jit::{self, Context};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyTuple};

use crate::arguments::Arguments;
use crate::arrays::Output;
use crate::bound::Value;
use crate::caller::{Call, Callers, flat, read_point};
use crate::error::{Outcome, misuse};
use crate::form::{Builder, Form, to_python};
use crate::program::{Goal, Program, is_vector};

type Object<'py> = Bound<'py, PyAny>;
type Named<'py> = Bound<'py, PyDict>;

/// A compiled program, with the values that are bound to it. `gradlift.compile` and `gradlift.load` make one.
///
/// Calling it gives the entry's result. The positional arguments of each method are the differentiated parameters, in
/// order, and any parameter that is not bound may be given by name. It never changes, threads may share it, and it
/// pickles.
#[pyclass(module = "gradlift", frozen, weakref)]
pub struct Function {
    /// Dropped first, since its contexts borrow from the rest.
    pub callers: Callers,
    pub program: Arc<Program>,
    pub bound: Vec<Arc<Value>>,
    /// Set if it takes and gives flat vectors.
    pub start: Option<Arc<Start>>,
}

/// The arguments that give a flat vector its structure.
pub struct Start {
    values: Vec<Value>,
    pub forms: Vec<Form>,
}

#[pymethods]
impl Function {
    #[new]
    fn compile(recipe: &Bound<PyDict>) -> Outcome<Self> {
        Ok(Self::new(Arc::new(Program::new(recipe)?), Vec::new(), None))
    }

    /// A new function in which these parameters have values. It shares this one's code.
    ///
    /// `table` is a dict, dataclass or data frame, whose members go to the `data` parameters of their names. A
    /// differentiated parameter that is bound by keyword is held fixed. NumPy's arrays are read-only for as long as they
    /// are bound, and those of contiguous `float64` are not copied. All other values are.
    #[pyo3(signature = (table = None, /, **values))]
    fn bind(&self, py: Python, table: Option<&Object>, values: Option<&Named>) -> Outcome<Self> {
        let (signature, mut given) = (&self.program.signature, Vec::new());
        let parameters = signature.parameters();
        if let Some(table) = table {
            let names = parameters.iter().filter(|it| !it.is_differentiated).map(|it| &it.name).collect::<Vec<_>>();
            let members = py.import("gradlift._values")?.call_method1("members", (table, names))?;
            given.extend(members.cast_into::<PyDict>().map_err(PyErr::from)?);
        }
        given.extend(values.into_iter().flatten());
        let given = given.iter().map(|(name, object)| Ok((signature.parameter(&name.to_string())?, object)));
        let given = given.collect::<Outcome<Vec<_>>>()?;

        let is_given = |index: &usize| given.iter().any(|(given, _)| given == index);
        let fixed = self.program.differentiated.iter().copied().filter(is_given).collect::<Vec<_>>();
        if let (Some(&index), Some(_)) = (fixed.first(), &self.start) {
            return Err(signature.refusal(index, "it is part of the flat vector", "bind it before `flat`").into());
        }
        let program = self.program.fixing(py, fixed.iter().map(|&index| parameters[index].name.clone()).collect())?;
        let mut bound = self.bound.clone();
        for (index, object) in given {
            bound.retain(|value| value.index != index);
            bound.push(Arc::new(Value::keep(signature, index, object)?));
        }
        Ok(Self::new(program, bound, self.start.clone()))
    }

    #[pyo3(signature = (*arguments, **named))]
    fn __call__<'py>(&self, arguments: &Bound<'py, PyTuple>, named: Option<&Named<'py>>) -> Outcome<Object<'py>> {
        let (py, program) = (arguments.py(), &*self.program);
        if let Some((value, _)) = self.at_once(arguments, named, false) {
            return Ok(value.into_bound_py_any(py)?);
        }
        let arguments = Arguments::new(py, self, arguments.iter().collect(), named)?;
        if program.builds.grad.get().is_some() {
            let value = Call::<jit::Grad>::new(py, self, &arguments)?.run(|context, x| context.value(x))??;
            return Ok(value.into_bound_py_any(py)?);
        }
        let is_real = matches!(program.result(), Kind::Real);
        if !is_real && !arguments.is_flat && !is_vector(&program.signature, program.signature.result()) {
            return self.run(py, arguments);
        }
        let y = Call::<jit::Function>::new(py, self, &arguments)?.run(|context, x| context.evaluate(x))??;
        Ok(if is_real { y[0].into_bound_py_any(py)? } else { Output::from_vec(py, y).into_any() })
    }

    /// The gradient. It has its argument's structure, and is a tuple if there are several.
    #[pyo3(signature = (*arguments, **named))]
    fn grad<'py>(&self, arguments: &Bound<'py, PyTuple>, named: Option<&Named<'py>>) -> Outcome<Object<'py>> {
        Ok(self.value_and_grad(arguments, named)?.1)
    }

    /// The value and the gradient, for the cost of the gradient.
    #[pyo3(signature = (*arguments, **named))]
    fn value_and_grad<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        named: Option<&Named<'py>>,
    ) -> Outcome<(f64, Object<'py>)> {
        let py = arguments.py();
        if let Some((value, slopes)) = self.at_once(arguments, named, true) {
            return Ok(match slopes[..arguments.len()] {
                [only] => (value, only.into_bound_py_any(py)?),
                ref several => (value, PyTuple::new(py, several)?.into_any()),
            });
        }
        let arguments = Arguments::new(py, self, arguments.iter().collect(), named)?;
        let mut call = Call::<jit::Grad>::new(py, self, &arguments)?;
        let mut gradient = Output::vector(py, call.x().len());
        let slopes = gradient.reals();
        let value = match call_at_once(self.program.build(py)?, call.x(), Some(slopes)) {
            Some(value) => value,
            None => call.run(|context, x| context.call(x, slopes))??,
        };
        Ok((value, call.shaped(gradient)?))
    }

    /// A matrix with a row for each real of the result, and a column for each real of the arguments, both depth first.
    #[pyo3(signature = (*arguments, **named))]
    fn jacobian<'py>(&self, arguments: &Bound<'py, PyTuple>, named: Option<&Named<'py>>) -> Outcome<Object<'py>> {
        let py = arguments.py();
        let arguments = Arguments::new(py, self, arguments.iter().collect(), named)?;
        let mut call = Call::<jit::Jacobian>::new(py, self, &arguments)?;
        loop {
            let rows = call.caller().outputs;
            let (mut y, mut matrix) = (vec![0.0; rows], Output::matrix(py, rows, call.x().len())?);
            let slopes = matrix.reals();
            let Err(error) = call.run(|context, x| context.call(x, &mut y, slopes))? else {
                return Ok(matrix.into_any());
            };
            // The result may not be as long as the last one.
            if error.kind() == ErrorKind::Input {
                call.caller().outputs = call.run(|context, x| context.evaluate(x))??.len();
            }
            if call.caller().outputs == rows {
                return Err(error.into());
            }
        }
    }

    /// The matrix of second derivatives, with a row and a column for each real of the arguments, depth first.
    #[pyo3(signature = (*arguments, **named))]
    fn hessian<'py>(&self, arguments: &Bound<'py, PyTuple>, named: Option<&Named<'py>>) -> Outcome<Object<'py>> {
        let py = arguments.py();
        let arguments = Arguments::new(py, self, arguments.iter().collect(), named)?;
        let mut call = Call::<jit::Hessian>::new(py, self, &arguments)?;
        let length = call.x().len();
        let (mut gradient, mut matrix) = (vec![0.0; length], Output::matrix(py, length, length)?);
        let entries = matrix.reals();
        call.run(|context, x| context.call(x, &mut gradient, entries))??;
        Ok(matrix.into_any())
    }

    /// The Hessian times a direction, without the Hessian: `hvp(w, v)`.
    ///
    /// The direction follows the differentiated arguments. It and the product have the gradient's structure.
    #[pyo3(signature = (*arguments, **named))]
    fn hvp<'py>(&self, arguments: &Bound<'py, PyTuple>, named: Option<&Named<'py>>) -> Outcome<Object<'py>> {
        let (py, mut positional) = (arguments.py(), arguments.iter().collect::<Vec<_>>());
        let last = positional.len().checked_sub(1).ok_or_else(|| misuse("`hvp` takes a direction after the point"))?;
        let direction =
            positional.remove(last.min(if self.start.is_some() { 1 } else { self.program.differentiated.len() }));
        let arguments = Arguments::new(py, self, positional, named)?;
        let mut call = Call::<jit::Hvp>::new(py, self, &arguments)?;
        let (direction, length) = (call.direction(&direction)?, call.x().len());
        let (mut gradient, mut product) = (Output::vector(py, length), Output::vector(py, length));
        let (direction, slopes, entries) = (direction.numbers(), gradient.reals(), product.reals());
        call.run(|context, x| context.call(x, direction, slopes, entries))??;
        Ok(call.shaped(product)?)
    }

    /// A new function that takes and gives flat vectors, as SciPy's solvers do.
    ///
    /// The arguments are values of the differentiated parameters. They give the vector its structure, and are its `x0`.
    #[pyo3(signature = (*arguments, **named))]
    fn flat(&self, arguments: &Bound<PyTuple>, named: Option<&Named>) -> Outcome<Self> {
        let (program, mut positional) = (&self.program, arguments.iter());
        let names = program.differentiated.iter().map(|&index| &program.signature.parameters()[index].name);
        let point =
            names.clone().map(|name| named.and_then(|named| named.get_item(name).ok()?).or_else(|| positional.next()));
        let is_whole = arguments.len() + named.map_or(0, |named| named.len()) == names.len();
        let point = point.collect::<Option<Vec<_>>>().filter(|_| is_whole).ok_or_else(|| {
            misuse(format!("`flat` takes a value for each of ({})", names.cloned().collect::<Vec<_>>().join(", ")))
        })?;
        let (values, forms) = read_point(program, &point, &mut Vec::new())?;
        let start = Start { values: values.iter().map(Value::copy).collect(), forms };
        Ok(Self::new(program.clone(), self.bound.clone(), Some(Arc::new(start))))
    }

    /// The values that were given to `flat`, as a new flat vector.
    #[getter]
    fn x0<'py>(&self, py: Python<'py>) -> Outcome<Object<'py>> {
        Ok(Output::from_vec(py, self.started()?.values.iter().flat_map(|it| it.datum.reals()).collect()).into_any())
    }

    /// A flat vector in the structure of the values that were given to `flat`. It is a tuple if there were several.
    fn unflatten<'py>(&self, x: &Object<'py>) -> Outcome<Object<'py>> {
        let (py, forms, reals) = (x.py(), &self.started()?.forms, flat(x)?.numbers().to_vec());
        let length: usize = forms.iter().map(Form::count_reals).sum();
        if reals.len() != length {
            return Err(misuse(format!("`x` has length {}, but must have length {length}", reals.len())));
        }
        Ok(Builder::new(py, Output::from_vec(py, reals), Discrete::Kept).values(forms)?)
    }

    /// The names of the differentiated parameters, in order.
    #[getter]
    fn parameters<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.program.differentiated.iter().map(|&k| &self.program.signature.parameters()[k].name))
    }

    /// The names of all the parameters that are not bound.
    #[getter]
    fn _names(&self) -> Vec<&str> {
        let parameters = self.program.signature.parameters().iter().enumerate();
        parameters.filter(|&(index, _)| !self.is_bound(index)).map(|(_, it)| it.name.as_str()).collect()
    }

    fn __repr__(&self) -> String {
        let signature = &self.program.signature;
        let open = signature.parameters().iter().enumerate().filter(|&(index, _)| !self.is_bound(index));
        let shown = open.map(|(_, it)| {
            format!("{}{}: {}", if it.is_differentiated { "" } else { "data " }, it.name, signature.describe(it.layout))
        });
        let (flat, result) = (if self.start.is_some() { ", flat" } else { "" }, signature.describe(signature.result()));
        format!("<gradlift.Function ({}) -> {result}{flat}>", shown.collect::<Vec<_>>().join(", "))
    }

    /// Counts the bound numbers, so that a cluster knows what it costs to move them.
    fn __sizeof__(&self) -> usize {
        size_of::<Self>() + self.bound.iter().map(|value| bytes(&value.datum)).sum::<usize>()
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> Outcome<Object<'py>> {
        let (signature, bound) = (&self.program.signature, PyDict::new(py));
        for value in &self.bound {
            let parameter = &signature.parameters()[value.index];
            bound.set_item(&parameter.name, to_python(py, signature.layouts(), parameter.layout, &value.datum)?)?;
        }
        let start = self.start.as_ref().map(|_| self.unflatten(&self.x0(py)?)).transpose()?;
        let start = if self.program.differentiated.len() == 1 {
            start.map(|only| (only,).into_bound_py_any(py)).transpose()?
        } else {
            start
        };
        Ok(py.import("gradlift._stored")?.call_method1("reduce", (&self.program.recipe, bound, start))?)
    }
}

/// The most reals that a call takes straight from its arguments.
const FEW: usize = 8;

impl Function {
    fn new(program: Arc<Program>, bound: Vec<Arc<Value>>, start: Option<Arc<Start>>) -> Self {
        Self { callers: Callers::default(), program, bound, start }
    }

    pub fn is_bound(&self, index: usize) -> bool {
        self.bound.iter().any(|value| value.index == index)
    }

    pub fn has_all_data(&self) -> bool {
        self.bound.len() + self.program.differentiated.len() == self.program.signature.parameters().len()
    }

    fn started(&self) -> Outcome<&Start> {
        self.start.as_deref().ok_or_else(|| misuse("only a function that `flat` has made knows the structure of `x`"))
    }

    /// Those that are bound, and those that were given to `flat`.
    pub fn values(&self) -> impl Iterator<Item = &Value> {
        self.bound.iter().map(|value| &**value).chain(self.start.iter().flat_map(|start| &start.values))
    }

    /// A new context with the bound values. It must not be used once `self` is dropped.
    pub fn context<F: Goal>(&self, py: Python) -> Outcome<Context<'static, F>> {
        let mut context = self.program.build::<F>(py)?.new_context();
        for value in self.values() {
            // SAFETY: the value was read for this entry, and `self` keeps it.
            unsafe { value.bind(&self.program.signature, &mut context) }?;
        }
        Ok(context)
    }

    /// The value, and perhaps the gradient, of a small program on a few numbers. It keeps the GIL.
    #[inline]
    fn at_once(
        &self,
        arguments: &Bound<PyTuple>,
        named: Option<&Named>,
        with_gradient: bool,
    ) -> Option<(f64, [f64; FEW])> {
        let (grad, count) = (self.program.builds.grad.get()?, arguments.len());
        if count > FEW || named.is_some() || self.start.is_some() || self.program.count_of_reals != Some(count) {
            return None;
        }
        let (mut x, mut gradient) = ([0.0; FEW], [0.0; FEW]);
        for (real, object) in x.iter_mut().zip(arguments.iter_borrowed()) {
            *real = match object.cast::<PyFloat>() {
                Ok(given) => given.value(),
                Err(_) => object.cast_exact::<PyInt>().ok()?.extract().ok()?,
            };
        }
        Some((call_at_once(grad, &x[..count], with_gradient.then_some(&mut gradient[..count]))?, gradient))
    }

    /// A result of any type.
    fn run<'py>(&self, py: Python<'py>, mut arguments: Arguments<'py>) -> Outcome<Object<'py>> {
        let signature = &self.program.signature;
        // With no flat vector, every argument is bound as data is.
        for (&index, object) in self.program.differentiated.iter().zip(arguments.point.drain(..)) {
            arguments.data.push(Value::read(signature, index, Some(&object))?);
        }
        let value = Call::<jit::Program>::new(py, self, &arguments)?.run(|context, _| context.run())??;
        Ok(to_python(py, signature.layouts(), signature.result(), value.datum())?)
    }
}

fn bytes(datum: &Datum) -> usize {
    match datum {
        Datum::Reals(reals) => size_of_val(&reals[..]),
        Datum::Ints(ints) => size_of_val(&ints[..]),
        Datum::Items(items) | Datum::Variant(_, items) => items.iter().map(bytes).sum(),
        _ => size_of::<f64>(),
    }
}
