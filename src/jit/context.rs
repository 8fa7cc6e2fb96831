//! Binding values to a compiled program's parameters.

use std::marker::PhantomData;
use std::sync::Arc;

use gradlift_runtime::{Canceller, Counters};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::aliased::Aliased;
use super::bindings::{Binding, Bindings};
use super::compiled::Compiled;
use super::host::{Argument, Datum, Decoder, Discrete, Expected, Typed, input};
use super::runner::Runner;
use super::stack::on_large_stack;
use crate::error::{Error, Outcome};
use crate::lower::Parameter;

/// What calls of the compiled `F` run in: bound values, the shapes of structured parameters, and scratch memory.
///
/// It serves one call at a time, so make one for each thread. It keeps the code alive, and borrows for `'data` what is
/// bound by reference. Once its memory has grown to what a call needs, calls allocate nothing.
///
/// ```
/// let f = gradlift::jit::grad("fn main(w: [real], data xs: [[real]]) -> real { sum(matvec(xs, w)) }")?;
/// let batches = [vec![vec![1.0, 2.0], vec![3.0, 4.0]], vec![vec![5.0, 6.0]]];
/// let (mut context, mut gradient) = (f.context(), [0.0; 2]);
///
/// context.bind("xs", &batches[0])?.call(&[1.0, 1.0], &mut gradient)?;
/// assert_eq!(gradient, [4.0, 6.0]);
/// context.bind("xs", &batches[1])?.call(&[1.0, 1.0], &mut gradient)?;
/// assert_eq!(gradient, [5.0, 6.0]);
/// # Ok::<(), gradlift::Error>(())
/// ```
///
/// Bound data cannot change or go while the context is in use:
///
/// ```compile_fail,E0505
/// let f = gradlift::jit::grad("fn main(w: real, data xs: [real]) -> real { w * sum(xs) }")?;
/// let (xs, mut context) = (vec![1.0, 2.0], f.context());
/// context.bind("xs", &xs)?;
/// drop(xs);
/// context.value(&[1.0])?;
/// # Ok::<(), gradlift::Error>(())
/// ```
pub struct Context<'data, F> {
    /// Native callers hold its address.
    pub(super) state: Aliased<State>,
    borrows: PhantomData<&'data [f64]>,
    function: PhantomData<F>,
}

pub(super) struct State {
    pub compiled: Arc<Compiled>,
    pub runner: Runner,
}

impl<'data, F> Context<'data, F> {
    pub(super) fn new(compiled: &Arc<Compiled>) -> Self {
        let state = State { runner: Runner::new(compiled), compiled: compiled.clone() };
        Self { state: Aliased::new(state), borrows: PhantomData, function: PhantomData }
    }

    /// Binds a number, a bool, or arrays of them to the parameter `name`, in place of what it had. Slices are not
    /// copied: see [`Argument`].
    ///
    /// `data`, `int` and `bool` parameters must be bound before a call. To a differentiated parameter a value gives its
    /// shape, which is needed unless the length of `x` settles it.
    pub fn bind(&mut self, name: &str, value: impl Argument + 'data) -> Result<&mut Self, Error> {
        let owner: Arc<dyn Argument + 'data> = Arc::new(value);
        // SAFETY: only calls and conversions read what the value borrows, and they need the context to be within
        // `'data`. Dropping an argument reads nothing.
        let owner = unsafe { std::mem::transmute::<Arc<dyn Argument + 'data>, Arc<dyn Argument>>(owner) };
        let index = self.state.compiled.parameter(name)?;
        let State { compiled, runner } = &mut *self.state;
        // SAFETY: the binding keeps the owner for as long as the datum.
        match unsafe { owner.view(Expected(&compiled.layouts, compiled.parameters[index].layout)) } {
            Some(datum) => runner.bind(index, Binding::new(compiled, index, datum, Some(owner))),
            None => _ = self.bind_serde(name, &owner.serializable())?,
        }
        Ok(self)
    }

    /// Binds a copy of any serializable value. Structs and constructors are matched by name, a `Vec` serves for an
    /// array or a `List`, and Rust's `Option` for the prelude's.
    ///
    /// ```
    /// #[derive(serde::Serialize)]
    /// struct Reading { time: f64, level: Option<f64> }
    ///
    /// let f = gradlift::jit::grad("
    ///     struct Reading { time: real, level: Option<real> }
    ///     fn main(rate: real, data readings: [Reading]) -> real {
    ///         sum(map(readings, |r| match r.level { Some(level) => (level - rate * r.time)^2, None => 0 }))
    ///     }")?;
    /// let readings = [Reading { time: 1.0, level: Some(5.0) }, Reading { time: 2.0, level: None }];
    /// assert_eq!(f.context().bind_serde("readings", &readings)?.value(&[2.0])?, 9.0);
    /// # Ok::<(), gradlift::Error>(())
    /// ```
    pub fn bind_serde(&mut self, name: &str, value: &(impl Serialize + ?Sized)) -> Result<&mut Self, Error> {
        self.bind_decoded(name, |decoder, parameter| decoder.rust(parameter, value))
    }

    /// Binds a value written in JSON, as the command takes it.
    pub fn bind_json(&mut self, name: &str, json: &str) -> Result<&mut Self, Error> {
        self.bind_decoded(name, |decoder, parameter| decoder.json(parameter, json))
    }

    /// Binds each member of a JSON object to the parameter of its name, and passes over the others. An `Option` that is
    /// left out, and has no value yet, is `None`. After an error, nothing has changed.
    pub fn bind_json_object(&mut self, json: &str) -> Result<&mut Self, Error> {
        self.bind_json_object_with(json, &[])?;
        Ok(self)
    }

    /// As [`bind_json_object`](Self::bind_json_object), with `overrides`: each is a parameter's name, and JSON that
    /// takes the place of whatever the object has for it. Gives the object's keys that name no parameter.
    ///
    /// ```
    /// let mut context = gradlift::jit::program("|x, y| x * y")?.context();
    /// let spare = context.bind_json_object_with(r#"{"x": 2, "y": "to do", "unit": "m"}"#, &[("y", "3")])?;
    /// assert_eq!((context.run()?.to_string(), spare), ("6.0".into(), vec!["unit".into()]));
    /// # Ok::<(), gradlift::Error>(())
    /// ```
    pub fn bind_json_object_with(&mut self, json: &str, overrides: &[(&str, &str)]) -> Result<Vec<String>, Error> {
        let overrides = overrides.iter().map(|&(name, json)| Ok((self.state.compiled.parameter(name)?, json)));
        let (overrides, mut spare_keys) = (overrides.collect::<Outcome<Vec<_>>>()?, Vec::new());
        self.bind_all(|decoder, parameters, Bindings(bound)| {
            let members = decoder.json_object(json, &overrides)?;
            spare_keys = members.spare_keys;
            let omitted = |index: usize| decoder.omitted(&parameters[index]).filter(|_| bound[index].is_none());
            let values = members.values.into_iter().enumerate();
            Ok(values.filter_map(|(index, value)| Some((index, value.or_else(|| omitted(index))?))).collect())
        })?;
        Ok(spare_keys)
    }

    fn bind_decoded(
        &mut self,
        name: &str,
        decode: impl FnOnce(&Decoder, &Parameter) -> Outcome<Datum>,
    ) -> Result<&mut Self, Error> {
        let index = self.state.compiled.parameter(name)?;
        self.bind_all(|decoder, parameters, _| Ok(vec![(index, decode(decoder, &parameters[index])?)]))
    }

    fn bind_all(
        &mut self,
        decode: impl FnOnce(&Decoder, &[Parameter], &Bindings) -> Outcome<Vec<(usize, Datum)>>,
    ) -> Result<&mut Self, Error> {
        let State { compiled, runner } = &mut *self.state;
        let limits = &compiled.options.limits;
        on_large_stack(limits, || {
            let decoder = Decoder::new(&compiled.layouts, &compiled.parameters, limits.nesting);
            let decoded = decode(&decoder, &compiled.parameters, runner.bindings());
            let bind = |(index, datum)| runner.bind(index, Binding::new(compiled, index, datum, None));
            decoded.map(|decoded| decoded.into_iter().for_each(bind))
        })?
        .map_err(|fault| compiled.error(fault))?;
        Ok(self)
    }

    /// The flat vector `x` of the values bound to the differentiated parameters: their reals, depth first, in the order
    /// that parameters and fields are declared.
    pub fn point(&self) -> Result<Vec<f64>, Error> {
        let State { compiled, runner } = &*self.state;
        runner.bindings().point(compiled).map_err(|fault| compiled.error(fault))
    }

    /// Binds a structured parameter as [`bind_serde`](Self::bind_serde) does, and gives its reals. They are `x` if no
    /// other parameter is differentiated; if one is, bind them all and take [`point`](Self::point).
    ///
    /// ```
    /// #[derive(serde::Serialize, serde::Deserialize)]
    /// struct Line { slopes: Vec<f64>, offset: f64 }
    ///
    /// let f = gradlift::jit::grad("
    ///     struct Line { slopes: [real], offset: real }
    ///     fn main(line: Line) -> real { dot(line.slopes, [2.0, 3.0]) + line.offset }")?;
    /// let mut context = f.context();
    /// let x = context.flatten("line", &Line { slopes: vec![0.5, 0.25], offset: 1.0 })?;
    /// assert_eq!(x, [0.5, 0.25, 1.0]);
    ///
    /// let mut gradient = vec![0.0; x.len()];
    /// context.call(&x, &mut gradient)?;
    /// let gradient: Line = context.unflatten("line", &gradient)?;
    /// assert_eq!((gradient.slopes, gradient.offset), (vec![2.0, 3.0], 1.0));
    /// # Ok::<(), gradlift::Error>(())
    /// ```
    pub fn flatten(&mut self, name: &str, value: &(impl Serialize + ?Sized)) -> Result<Vec<f64>, Error> {
        let (index, mut reals) = (self.differentiated(name)?, Vec::new());
        let bindings = self.bind_serde(name, value)?.state.runner.bindings();
        bindings.0[index].iter().for_each(|binding| binding.push_reals(&mut reals));
        Ok(reals)
    }

    /// The parameter `name` out of a whole flat vector, such as `x` or a gradient. Its lengths, constructors, ints and
    /// bools are those of the value bound to it.
    pub fn unflatten<T: DeserializeOwned>(&self, name: &str, flat: &[f64]) -> Result<T, Error> {
        let (State { compiled, runner }, index) = (&*self.state, self.differentiated(name)?);
        let place = compiled.parameters[..index].iter().filter(|parameter| parameter.is_differentiated).count();
        on_large_stack(&compiled.options.limits, || {
            let values = runner.bindings().unflatten(compiled, flat, Discrete::Kept)?;
            Typed::new(&compiled.layouts, compiled.parameters[index].layout, &values[place]).to_rust()
        })?
        .map_err(|fault| compiled.error(fault))
    }

    fn differentiated(&self, name: &str) -> Outcome<usize> {
        let index = self.state.compiled.parameter(name)?;
        match self.state.compiled.parameters[index].is_differentiated {
            true => Ok(index),
            false => Err(input(format!("`{name}` is not part of `x`, since it is `data` or holds no reals"))),
        }
    }

    /// Compiles now what calls with these bindings and an `x` of this length would compile at first need, for this and
    /// every other context of the function. Only `check`, and a derivative that meets a NaN, may still compile.
    ///
    /// ```
    /// let f = gradlift::jit::grad("fn main(w: [real], data xs: [[real]]) -> real { norm(matvec(xs, w)) }")?;
    /// f.context().bind("xs", [[0.0; 3]])?.compile(&[0.0; 3])?;
    /// assert_eq!(f.context().bind("xs", [[1.0, 2.0, 0.0], [0.0, 0.0, 4.0]])?.value(&[1.0; 3])?, 5.0);
    /// # Ok::<(), gradlift::Error>(())
    /// ```
    pub fn compile(&mut self, x: &[f64]) -> Result<&mut Self, Error> {
        let State { compiled, runner } = &mut *self.state;
        runner.compile(compiled, x)?;
        Ok(self)
    }

    /// How many builds of the function have been made.
    #[doc(hidden)]
    pub fn builds(&self) -> usize {
        self.state.compiled.builds.count()
    }

    /// A handle with which another thread can stop this context's call. The call then fails with
    /// [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled), and the context can be used again.
    ///
    /// ```
    /// let f = gradlift::jit::grad("|x| { let mut y = x; while y > 0 { y = y + 1; } y }")?;
    /// let mut context = f.context();
    /// let canceller = context.canceller();
    /// std::thread::spawn(move || canceller.cancel());
    /// assert_eq!(context.value(&[1.0]).unwrap_err().kind(), gradlift::ErrorKind::Cancelled);
    /// # Ok::<(), gradlift::Error>(())
    /// ```
    pub fn canceller(&self) -> Canceller {
        self.state.runner.runtime.canceller()
    }

    #[doc(hidden)]
    pub fn counters(&self) -> Counters {
        self.state.runner.runtime.counters()
    }
}

impl<F> std::fmt::Debug for Context<'_, F> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Context").field("file", &self.state.compiled.options.file).finish_non_exhaustive()
    }
}
