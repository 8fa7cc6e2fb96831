//! A Python value without its reals. It takes the reals out of values like it, and puts others back in.

use gradlift::jit::dynamic::{Datum, Discrete, Kind, LayoutId, Layouts, is_option};
use numpy::{PyArray1, PyArrayDescrMethods, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use pyo3::{IntoPyObjectExt, intern};

use crate::arrays::{Block, Output};

/// NumPy's own bound is 32 or 64.
const MOST_DIMENSIONS: usize = 32;

pub enum Form {
    Real,
    Int(i64),
    Bool(bool),
    /// An array of this shape.
    Reals(Vec<usize>),
    Ints(Vec<usize>, Vec<i64>),
    /// A constructor without fields: its name, or `None`.
    Constant(Py<PyAny>),
    Items(Container, Vec<Form>),
}

pub enum Container {
    List,
    Tuple,
    /// With its class.
    NamedTuple(Py<PyAny>),
    Dict(Vec<Py<PyString>>),
    /// The latest instance of a dataclass, and the fields that the program has.
    Instance(Py<PyAny>, Vec<Py<PyString>>),
}

impl Form {
    /// The form of a datum, with the containers of the value that it was read from, if there is one.
    pub fn new(py: Python, layouts: &Layouts, layout: LayoutId, datum: &Datum, like: Option<&Bound<PyAny>>) -> Self {
        let inner = |layout, datum, like: Option<Bound<PyAny>>| Self::new(py, layouts, layout, datum, like.as_ref());
        let sequence = like.filter(|like| like.is_instance_of::<PyList>() || like.is_instance_of::<PyTuple>());
        let element = |index: usize| sequence.and_then(|like| like.get_item(index).ok());
        let container = |usual| match sequence {
            Some(like) if like.is_instance_of::<PyList>() => Container::List,
            Some(like) if like.is_exact_instance_of::<PyTuple>() => Container::Tuple,
            Some(like) if has(like, intern!(py, "_fields")) => Container::NamedTuple(like.get_type().into()),
            _ => usual,
        };
        let items = |usual, types: &mut dyn Iterator<Item = LayoutId>, items| {
            let forms = types.zip(items).enumerate().map(|(k, (ty, item))| inner(ty, item, element(k)));
            Self::Items(container(usual), forms.collect())
        };
        let is_list_of_arrays = element(0).is_some_and(|first| first.is_instance_of::<PyUntypedArray>());
        if let Some(array) = Self::array(layouts, layout, datum, like).filter(|_| !is_list_of_arrays) {
            return array;
        }
        match (&layouts[layout].kind, datum) {
            (_, Datum::Real(_)) => Self::Real,
            (_, Datum::Int(int)) => Self::Int(*int),
            (_, Datum::Bool(truth)) => Self::Bool(*truth),
            (_, Datum::Reals(reals)) => Self::Reals(vec![reals.len()]),
            (_, Datum::Ints(ints)) => Self::Ints(vec![ints.len()], ints.to_vec()),
            (Kind::Tuple(types), Datum::Items(fields)) => items(Container::Tuple, &mut types.iter().copied(), fields),
            (Kind::Array(ty), Datum::Items(elements)) => items(Container::List, &mut std::iter::repeat(*ty), elements),
            (Kind::Enum(list), Datum::Items(elements)) => {
                items(Container::List, &mut std::iter::repeat(list.variants[1].fields[0]), elements)
            }
            (Kind::Struct(record), Datum::Items(fields)) => {
                let names = record.fields.iter().map(|(name, _)| PyString::intern(py, name).unbind()).collect();
                let is_instance = like.is_some_and(|like| is_instance_with(like, &record.fields));
                let member = |name: &str| {
                    like.and_then(|it| if is_instance { it.getattr(name) } else { it.get_item(name) }.ok())
                };
                let forms = record.fields.iter().zip(fields).map(|((name, ty), field)| inner(*ty, field, member(name)));
                let instance = like.filter(|_| is_instance).map(|like| like.clone().unbind());
                let container = match instance {
                    Some(instance) => Container::Instance(instance, names),
                    None => Container::Dict(names),
                };
                Self::Items(container, forms.collect())
            }
            (Kind::Enum(choice), Datum::Variant(tag, fields)) => {
                let variant = &choice.variants[*tag as usize];
                let name = PyString::intern(py, &variant.name);
                let content = like.and_then(|like| like.cast::<PyDict>().ok()?.get_item(&name).ok()?);
                let nests = |ty: LayoutId| matches!(&layouts[ty].kind, Kind::Enum(inner) if is_option(inner));
                let form = match (&variant.fields[..], &fields[..]) {
                    ([], _) if is_option(choice) => return Self::Constant(py.None()),
                    ([], _) => return Self::Constant(name.into_any().unbind()),
                    (&[ty], [field]) if is_option(choice) && content.is_none() && !nests(ty) => {
                        return inner(ty, field, like.cloned());
                    }
                    (&[ty], [field]) => inner(ty, field, content),
                    (types, _) => {
                        let part = |k: usize| content.as_ref().and_then(|content| content.get_item(k).ok());
                        let forms = types.iter().zip(fields).enumerate().map(|(k, (&ty, it))| inner(ty, it, part(k)));
                        let is_list = content.as_ref().is_some_and(|content| content.is_instance_of::<PyList>());
                        Self::Items(if is_list { Container::List } else { Container::Tuple }, forms.collect())
                    }
                };
                Self::Items(Container::Dict(vec![name.unbind()]), vec![form])
            }
            _ => unreachable!("a value has its layout"),
        }
    }

    /// One array for the whole, if it was given as one or is a rectangular array of numbers.
    fn array(layouts: &Layouts, layout: LayoutId, datum: &Datum, like: Option<&Bound<PyAny>>) -> Option<Self> {
        let Datum::Items(_) = datum else { return None };
        let given = like.and_then(|like| like.cast::<PyUntypedArray>().ok());
        let given = given.filter(|array| b"fiu".contains(&array.dtype().kind()) && array.ndim() <= MOST_DIMENSIONS);
        if let Some(array) = given.filter(|array| layouts[layout].holds_reals && array.len() == datum.count_reals()) {
            return Some(Self::Reals(array.shape().to_vec()));
        }
        let (mut shape, mut level, mut layout) = (Vec::new(), vec![datum], layout);
        while let Kind::Array(element) = layouts[layout].kind {
            let length = |datum: &&Datum| match datum {
                Datum::Items(items) => items.len(),
                Datum::Reals(reals) => reals.len(),
                Datum::Ints(ints) => ints.len(),
                _ => unreachable!("a value has its layout"),
            };
            let first = level.first().map_or(0, length);
            if level.iter().any(|datum| length(datum) != first) || shape.len() == MOST_DIMENSIONS {
                return None;
            }
            shape.push(first);
            layout = element;
            match layouts[element].kind {
                Kind::Real => return Some(Self::Reals(shape)),
                Kind::Int => {
                    let rows = level.iter().flat_map(|row| if let Datum::Ints(ints) = row { &ints[..] } else { &[] });
                    return Some(Self::Ints(shape, rows.copied().collect()));
                }
                _ => {
                    level = level
                        .iter()
                        .flat_map(|it| if let Datum::Items(items) = it { &items[..] } else { &[] })
                        .collect()
                }
            }
        }
        None
    }

    /// Whether two forms of one type have the same lengths, constructors, ints and bools, in the same containers.
    pub fn agrees(&self, other: &Self) -> bool {
        let same = |ours: &[Py<PyString>], theirs: &[Py<PyString>]| ours.iter().zip(theirs).all(|(a, b)| a.is(b));
        match (self, other) {
            (Self::Real, Self::Real) => true,
            (Self::Int(ours), Self::Int(theirs)) => ours == theirs,
            (Self::Bool(ours), Self::Bool(theirs)) => ours == theirs,
            (Self::Reals(ours), Self::Reals(theirs)) => ours == theirs,
            (Self::Ints(shape, ours), Self::Ints(other_shape, theirs)) => shape == other_shape && ours == theirs,
            (Self::Constant(ours), Self::Constant(theirs)) => ours.is(theirs),
            (Self::Items(container, ours), Self::Items(other_container, theirs)) => {
                same(container.names(), other_container.names())
                    && ours.len() == theirs.len()
                    && ours.iter().zip(theirs).all(|(a, b)| a.agrees(b))
            }
            _ => false,
        }
    }

    /// The lengths of its runs of reals, which a direction shares with its point whatever holds them.
    pub fn runs(&self, runs: &mut Vec<usize>) {
        match self {
            Self::Real => runs.push(1),
            Self::Reals(shape) => {
                let (&length, outer) = shape.split_last().expect("an array has a dimension");
                runs.extend(std::iter::repeat_n(length, outer.iter().product()));
            }
            Self::Items(_, forms) => forms.iter().for_each(|form| form.runs(runs)),
            Self::Int(_) | Self::Bool(_) | Self::Ints(..) | Self::Constant(_) => {}
        }
    }

    /// Appends the reals of a value that plainly has this form. Any other is for the decoder to judge.
    pub fn gather(&mut self, object: &Bound<PyAny>, x: &mut Vec<f64>) -> Option<()> {
        match self {
            Self::Real => x.push(match object.cast::<PyFloat>() {
                Ok(real) => real.value(),
                Err(_) => object.cast_exact::<PyInt>().ok()?.extract().ok()?,
            }),
            Self::Int(int) => (object.cast::<PyInt>().ok()?.extract::<i64>().ok()? == *int).then_some(())?,
            Self::Bool(truth) => (object.cast::<PyBool>().ok()?.is_true() == *truth).then_some(())?,
            Self::Reals(shape) => x.extend_from_slice(Block::of(object).filter(|it| it.shape() == *shape)?.numbers()),
            Self::Ints(shape, ints) => {
                _ = Block::<i64>::of(object).filter(|it| it.shape() == *shape && it.numbers() == *ints)?
            }
            Self::Constant(constant) => object.is(&*constant).then_some(())?,
            Self::Items(container, forms) => {
                let fits = match container {
                    Container::List => object.is_exact_instance_of::<PyList>(),
                    Container::Tuple => object.is_exact_instance_of::<PyTuple>(),
                    Container::NamedTuple(class) => object.get_type().is(&*class),
                    Container::Dict(_) => object.is_exact_instance_of::<PyDict>(),
                    Container::Instance(latest, _) => object.get_type().is(latest.bind(object.py()).get_type()),
                };
                if let (true, Container::Instance(latest, _)) = (fits, &mut *container) {
                    *latest = object.clone().unbind();
                } else if !fits || object.len().ok()? != forms.len() {
                    return None;
                }
                for (index, form) in forms.iter_mut().enumerate() {
                    let item = match container {
                        Container::Dict(names) => object.get_item(&names[index]),
                        Container::Instance(_, names) => object.getattr(&names[index]),
                        _ => object.get_item(index),
                    };
                    form.gather(&item.ok()?, x)?;
                }
            }
        }
        Some(())
    }

    pub fn count_reals(&self) -> usize {
        match self {
            Self::Real => 1,
            Self::Reals(shape) => shape.iter().product(),
            Self::Items(_, forms) => forms.iter().map(Self::count_reals).sum(),
            Self::Int(_) | Self::Bool(_) | Self::Ints(..) | Self::Constant(_) => 0,
        }
    }
}

fn has(object: &Bound<PyAny>, name: &Bound<PyString>) -> bool {
    object.hasattr(name).unwrap_or(false)
}

/// Whether it is a dataclass or a named tuple, and has all these fields.
fn is_instance_with(object: &Bound<PyAny>, fields: &[(String, LayoutId)]) -> bool {
    let py = object.py();
    (has(object, intern!(py, "__dataclass_fields__")) || has(object, intern!(py, "_fields")))
        && fields.iter().all(|(name, _)| has(object, &PyString::new(py, name)))
}

impl Container {
    fn names(&self) -> &[Py<PyString>] {
        if let Self::Dict(names) | Self::Instance(_, names) = self { names } else { &[] }
    }
}

/// Makes values out of a flat vector, from its start on. Their arrays are views of it.
pub struct Builder<'py> {
    py: Python<'py>,
    flat: Output<'py>,
    used: usize,
    is_kept: bool,
}

impl<'py> Builder<'py> {
    pub fn new(py: Python<'py>, flat: Output<'py>, discrete: Discrete) -> Self {
        Self { py, flat, used: 0, is_kept: discrete == Discrete::Kept }
    }

    /// One value, or a tuple of any other number.
    pub fn values(&mut self, forms: &[Form]) -> PyResult<Bound<'py, PyAny>> {
        match forms {
            [only] => self.value(only),
            _ => Ok(PyTuple::new(self.py, self.each(forms)?)?.into_any()),
        }
    }

    fn each(&mut self, forms: &[Form]) -> PyResult<Vec<Bound<'py, PyAny>>> {
        forms.iter().map(|form| self.value(form)).collect()
    }

    fn value(&mut self, form: &Form) -> PyResult<Bound<'py, PyAny>> {
        let (py, start) = (self.py, self.used);
        match form {
            Form::Real => {
                self.used += 1;
                self.flat.reals()[start].into_bound_py_any(py)
            }
            Form::Int(int) => (if self.is_kept { *int } else { 0 }).into_bound_py_any(py),
            Form::Bool(truth) => (self.is_kept && *truth).into_bound_py_any(py),
            Form::Reals(shape) => {
                self.used += form.count_reals();
                Ok(self.flat.part(start, shape))
            }
            Form::Ints(shape, ints) => {
                let ints = if self.is_kept { ints.clone() } else { vec![0; ints.len()] };
                Ok(PyArray1::from_vec(py, ints).reshape(&shape[..])?.into_any())
            }
            Form::Constant(constant) => Ok(constant.bind(py).clone()),
            Form::Items(container, forms) => {
                let items = self.each(forms)?;
                match container {
                    Container::List => items.into_bound_py_any(py),
                    Container::Tuple => Ok(PyTuple::new(py, items)?.into_any()),
                    Container::NamedTuple(class) => class.bind(py).call_method1(intern!(py, "_make"), (items,)),
                    Container::Dict(names) => Ok(members(py, names, items)?.into_any()),
                    Container::Instance(latest, names) => {
                        static REPLACE: pyo3::sync::PyOnceLock<Py<PyAny>> = pyo3::sync::PyOnceLock::new();
                        REPLACE.import(py, "gradlift._values", "replace")?.call1((latest, members(py, names, items)?))
                    }
                }
            }
        }
    }
}

fn members<'py>(
    py: Python<'py>,
    names: &[Py<PyString>],
    items: Vec<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyDict>> {
    let dict = PyDict::new(py);
    names.iter().zip(items).try_for_each(|(name, item)| dict.set_item(name, item))?;
    Ok(dict)
}

/// A datum as a new Python value.
pub fn to_python<'py>(
    py: Python<'py>,
    layouts: &Layouts,
    layout: LayoutId,
    datum: &Datum,
) -> PyResult<Bound<'py, PyAny>> {
    if let Datum::Real(real) = datum {
        return real.into_bound_py_any(py);
    }
    let form = Form::new(py, layouts, layout, datum, None);
    Builder::new(py, Output::from_vec(py, datum.reals()), Discrete::Kept).value(&form)
}
