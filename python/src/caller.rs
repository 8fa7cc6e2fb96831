//! Contexts that wait between calls, and the making of one call in one of them.

use std::sync::Mutex;

use gradlift::ErrorKind;
use gradlift::jit::dynamic::Discrete;
use gradlift::jit::{self, Canceller, Context};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::arguments::Arguments;
use crate::arrays::{Block, Output};
use crate::bound::Value;
use crate::error::{Outcome, misuse};
use crate::form::{Builder, Form};
use crate::function::Function;
use crate::interrupt::interruptibly;
use crate::program::{Goal, Program};

/// As many as threads have called at once.
pub type Pool<F> = Mutex<Vec<Box<Caller<F>>>>;

#[derive(Default)]
pub struct Callers {
    pub grad: Pool<jit::Grad>,
    pub function: Pool<jit::Function>,
    pub jacobian: Pool<jit::Jacobian>,
    pub hvp: Pool<jit::Hvp>,
    pub hessian: Pool<jit::Hessian>,
    pub program: Pool<jit::Program>,
}

/// A context that has the function's bound values.
pub struct Caller<F> {
    context: Context<'static, F>,
    canceller: Canceller,
    /// Of the differentiated arguments whose shapes are bound. Empty if the length of `x` settles those.
    forms: Vec<Form>,
    /// Room for `x`.
    x: Vec<f64>,
    /// How many reals the last result had.
    pub outputs: usize,
}

impl<F: Goal> Caller<F> {
    fn new(py: Python, function: &Function) -> Outcome<Box<Self>> {
        let context = function.context(py)?;
        Ok(Box::new(Self { canceller: context.canceller(), context, forms: Vec::new(), x: Vec::new(), outputs: 1 }))
    }
}

/// A call under way. It gives its caller back as it is dropped.
pub struct Call<'a, 'py, F: Goal> {
    py: Python<'py>,
    function: &'a Function,
    arguments: &'a Arguments<'py>,
    /// `None` once Ctrl-C has spoilt it.
    caller: Option<Box<Caller<F>>>,
    /// `x`, if it is one of the caller's arrays.
    lent: Option<Block<'py>>,
}

impl<'a, 'py, F: Goal> Call<'a, 'py, F> {
    pub fn new(py: Python<'py>, function: &'a Function, arguments: &'a Arguments<'py>) -> Outcome<Self> {
        let idle = F::pool(&function.callers).lock().expect("no holder panics").pop();
        // The shapes of a structured call would be forced on a flat one.
        let idle = idle.filter(|caller| !arguments.is_flat || caller.forms.is_empty());
        let caller = Some(idle.map_or_else(|| Caller::new(py, function), Ok)?);
        let mut call = Self { py, function, arguments, caller, lent: None };
        call.load()?;
        Ok(call)
    }

    pub fn caller(&mut self) -> &mut Caller<F> {
        self.caller.as_mut().expect("a spoilt caller is replaced, or the call ends")
    }

    /// Binds what is for this call alone, and finds `x`.
    fn load(&mut self) -> Outcome<()> {
        let (program, Arguments { point, is_flat, data }) = (&*self.function.program, self.arguments);
        let caller = &mut **self.caller.as_mut().expect("the call has just got it");
        for value in data {
            // SAFETY: the function has no value for this parameter, so every call binds its own.
            unsafe { value.bind(&program.signature, &mut caller.context) }?;
        }
        self.lent = match (&point[..], &caller.forms[..]) {
            ([x], _) if *is_flat => Some(flat(x)?),
            ([x], _) if program.takes_vector => Block::of(x).filter(|x| x.shape().len() == 1),
            ([x], [Form::Reals(shape)]) => Block::of(x).filter(|x| x.shape() == shape),
            _ => None,
        };
        caller.x.clear();
        if self.lent.is_some() || gather(&mut caller.forms, point, &mut caller.x) {
            return Ok(());
        }
        let (values, forms) = read_point(program, point, &mut caller.x)?;
        if program.takes_vector {
            return Ok(());
        }
        // A failure below must not leave forms that are not those of the bindings.
        let old = std::mem::take(&mut caller.forms);
        if !agree(&old, &forms) {
            for value in values {
                // SAFETY: a copy borrows nothing.
                unsafe { value.copy().bind(&program.signature, &mut caller.context) }?;
            }
        }
        caller.forms = forms;
        Ok(())
    }

    pub fn x(&self) -> &[f64] {
        self.lent.as_ref().map_or_else(|| &self.caller.as_ref().expect("the call is alive").x[..], Block::numbers)
    }

    /// Does `work` on the context and `x`, without the GIL. It starts again if a Ctrl-C stopped it but raised nothing.
    pub fn run<T: Send>(
        &mut self,
        mut work: impl FnMut(&mut Context<'static, F>, &[f64]) -> Result<T, gradlift::Error> + Send,
    ) -> Outcome<Result<T, gradlift::Error>> {
        loop {
            let mut caller = self.caller.take().expect("the call is alive");
            let Caller { context, canceller, x, outputs, .. } = &mut *caller;
            let (x, outputs) = (self.lent.as_ref().map_or(&x[..], Block::numbers), *outputs);
            let (outcome, is_spoilt) = interruptibly(self.py, canceller, || work(context, x))?;
            if !is_spoilt {
                self.caller = Some(caller);
                return Ok(outcome);
            }
            self.caller.insert(Caller::new(self.py, self.function)?).outputs = outputs;
            self.load()?;
            if !outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Cancelled) {
                return Ok(outcome);
            }
        }
    }

    /// A vector like `x`, in the structure of the arguments.
    pub fn shaped(&mut self, flat: Output<'py>) -> PyResult<Bound<'py, PyAny>> {
        if self.arguments.is_flat || self.function.program.takes_vector {
            return Ok(flat.into_any());
        }
        Builder::new(self.py, flat, Discrete::Zero).values(&self.caller().forms)
    }

    /// The reals of a value that has the structure of the arguments.
    pub fn direction(&mut self, object: &Bound<'py, PyAny>) -> Outcome<Block<'py>> {
        let (program, py) = (&*self.function.program, self.py);
        if self.arguments.is_flat || program.takes_vector {
            return flat(object);
        }
        let unlike = || misuse("the direction must have the structure and the lengths of the arguments");
        let parts = match program.differentiated.len() {
            1 => vec![object.clone()],
            count => object.extract().ok().filter(|parts: &Vec<_>| parts.len() == count).ok_or_else(unlike)?,
        };
        let mut reals = Vec::new();
        let (_, forms) = read_point(program, &parts, &mut reals)?;
        let runs = |forms: &[Form]| {
            let mut runs = Vec::new();
            forms.iter().for_each(|form| form.runs(&mut runs));
            runs
        };
        if runs(&forms) != runs(&self.caller().forms) {
            return Err(unlike());
        }
        flat(&Output::from_vec(py, reals).into_any())
    }
}

impl<F: Goal> Drop for Call<'_, '_, F> {
    fn drop(&mut self) {
        F::pool(&self.function.callers).lock().expect("no holder panics").extend(self.caller.take());
    }
}

/// Any vector of numbers.
pub fn flat<'py>(object: &Bound<'py, PyAny>) -> Outcome<Block<'py>> {
    if let Some(block) = Block::of(object).filter(|block| block.shape().len() == 1) {
        return Ok(block);
    }
    let array = object.py().import("gradlift._values")?.call_method1("array", (object,)).ok();
    let array = array.and_then(|array| array.cast_into::<PyUntypedArray>().ok());
    let array = array.filter(|array| array.ndim() == 1 && b"fiub".contains(&array.dtype().kind()));
    Ok(Block::converted(&array.ok_or_else(|| misuse("a flat vector must be numbers, in one dimension"))?)?)
}

fn gather(forms: &mut [Form], point: &[Bound<PyAny>], x: &mut Vec<f64>) -> bool {
    forms.len() == point.len() && forms.iter_mut().zip(point).all(|(form, object)| form.gather(object, x).is_some())
}

fn agree(ours: &[Form], theirs: &[Form]) -> bool {
    ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| a.agrees(b))
}

/// Reads a value for each differentiated parameter, and sets `x` to their reals.
pub fn read_point(program: &Program, point: &[Bound<PyAny>], x: &mut Vec<f64>) -> Outcome<(Vec<Value>, Vec<Form>)> {
    let (signature, mut values, mut forms) = (&program.signature, Vec::new(), Vec::new());
    x.clear();
    for (&index, object) in program.differentiated.iter().zip(point) {
        let (value, layout) = (Value::read(signature, index, Some(object))?, signature.parameters()[index].layout);
        value.datum.visit_reals(|reals| x.extend_from_slice(reals));
        forms.push(Form::new(object.py(), signature.layouts(), layout, &value.datum, Some(object)));
        values.push(value);
    }
    Ok((values, forms))
}
