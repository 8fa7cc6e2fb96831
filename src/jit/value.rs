//! Results of any type.

use std::sync::Arc;
use std::{fmt, io};

use serde::de::DeserializeOwned;

use super::compiled::Compiled;
use super::context::State;
use super::host::{Datum, Discrete, Typed};
use super::stack::on_large_stack;
use super::{Context, Grad, Program};
use crate::error::Error;
use crate::limits::Limits;
use crate::lower::layout::{Kind, Layout, LayoutId, Layouts, Struct};

/// The result of [`Context::run`]. It displays as JSON.
pub struct Value {
    layouts: Arc<Layouts>,
    layout: LayoutId,
    datum: Datum,
    limits: Limits,
}

impl Value {
    /// Writes one line of JSON, whose reals read back exactly.
    pub fn write_json(&self, output: impl io::Write) -> io::Result<()> {
        on_large_stack(&self.limits, || self.typed().write_json(output))
            .map_err(|e| io::Error::other(Error::from(e)))?
    }

    /// Converts to a Rust type, as [`Context::bind_serde`] converts from one.
    pub fn deserialize<T: DeserializeOwned>(&self) -> Result<T, Error> {
        Ok(on_large_stack(&self.limits, || self.typed().to_rust())??)
    }

    #[doc(hidden)]
    pub fn datum(&self) -> &Datum {
        &self.datum
    }

    fn typed(&self) -> Typed<'_> {
        Typed::new(&self.layouts, self.layout, &self.datum)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut json = Vec::new();
        self.write_json(&mut json).map_err(|_| fmt::Error)?;
        formatter.write_str(&String::from_utf8_lossy(&json))
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl Context<'_, Program> {
    /// Runs the entry on the bound values. Every parameter must have one.
    pub fn run(&mut self) -> Result<Value, Error> {
        let x = self.state.compiled.has_gradient.then(|| self.point()).transpose()?;
        let State { compiled, runner } = &mut *self.state;
        let datum = match x {
            Some(x) => Datum::Real(runner.objective(compiled, &x, None)?),
            None => runner.run(compiled)?,
        };
        Ok(Value { layouts: compiled.layouts.clone(), layout: compiled.result, datum, limits: compiled.options.limits })
    }
}

impl Context<'_, Grad> {
    /// The value and gradient at the bound values, as a struct of `value` and `grad`. `grad` has a field for each
    /// differentiated parameter, with that parameter's shape.
    ///
    /// ```
    /// let f = gradlift::jit::grad("fn main(x: real, n: int) -> real { x^n }")?;
    /// let result = f.context().bind("x", 3.0)?.bind("n", 2)?.run()?;
    /// assert_eq!(result.to_string(), r#"{"value": 9.0, "grad": {"x": 6.0}}"#);
    /// # Ok::<(), gradlift::Error>(())
    /// ```
    pub fn run(&mut self) -> Result<Value, Error> {
        let x = self.point()?;
        let mut flat = vec![0.0; x.len()];
        let value = self.call(&x, &mut flat)?;
        let State { compiled, runner } = &*self.state;
        let limits = compiled.options.limits;
        let gradient = on_large_stack(&limits, || runner.bindings().unflatten(compiled, &flat, Discrete::Zero))??;
        let (layouts, layout) = value_and_gradient_layout(compiled);
        Ok(Value { layouts, layout, datum: Datum::Items(vec![Datum::Real(value), Datum::Items(gradient)]), limits })
    }
}

/// Generated code never holds these structs, so they need no leaves.
fn value_and_gradient_layout(compiled: &Compiled) -> (Arc<Layouts>, LayoutId) {
    let mut layouts = Layouts::clone(&compiled.layouts);
    let mut record = |fields| {
        let kind = Kind::Struct(Struct { name: String::new(), fields, boxed: None });
        layouts.push(Layout { kind, leaves: Vec::new(), holds_reals: true })
    };
    let differentiated = compiled.parameters.iter().filter(|parameter| parameter.is_differentiated);
    let gradient = record(differentiated.map(|parameter| (parameter.name.clone(), parameter.layout)).collect());
    let both = record(vec![("value".into(), compiled.result), ("grad".into(), gradient)]);
    (Arc::new(layouts), both)
}
