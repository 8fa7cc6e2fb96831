//! What a driver works on, and what its entry takes.

use std::collections::BTreeMap;

use serde_value::Value;

use super::inputs::Arguments;
use super::table::Element;
use super::{Inputs, input};
use crate::Error;
use crate::error::Diagnostic;
use crate::jit::{Context, Options};
use crate::source::Span;
use crate::types::typed::{self, Type};

/// A program or a formula, and any bounds besides those of its attributes.
#[derive(Clone, Debug)]
#[must_use]
pub struct Model {
    pub(super) options: Options,
    pub(super) source: String,
    pub(super) is_formula: bool,
    /// A name, with its lower and upper bound.
    pub(super) bounds: Vec<(String, f64, f64)>,
}

/// A parameter of the entry.
pub(super) struct Parameter {
    pub name: String,
    pub span: Span,
    pub is_differentiated: bool,
    /// Whether the arguments of attributes are computed from it.
    pub serves_attributes: bool,
    /// What it holds, if a column of a table can be its value.
    pub element: Option<Element>,
    /// The levels of arrays.
    pub rank: usize,
    /// A value of what lies inside them, if its type settles its shape.
    pub template: Option<Value>,
}

impl Model {
    /// The entry gives the residuals for [`fit`](super::fit), the value for [`minimize`](super::minimize), and the log
    /// density for [`sample`](super::sample).
    pub fn program(options: Options, source: impl Into<String>) -> Self {
        Self { options, source: source.into(), is_formula: false, bounds: Vec::new() }
    }

    /// An equation for [`fit`](super::fit), such as `y = a * exp(-b * t)`. A name that the inputs have a column or an
    /// array for is data, and any other is a parameter.
    pub fn formula(options: Options, equation: impl Into<String>) -> Self {
        Self { is_formula: true, ..Self::program(options, equation) }
    }

    /// Bounds each real of a parameter such as `z`, or of a part such as `z[0]`, as `#[lower]` does.
    pub fn lower(mut self, name: impl Into<String>, bound: f64) -> Self {
        self.bounds.push((name.into(), bound, f64::INFINITY));
        self
    }

    /// As [`lower`](Self::lower). A real whose two bounds are equal is held there.
    pub fn upper(mut self, name: impl Into<String>, bound: f64) -> Self {
        self.bounds.push((name.into(), f64::NEG_INFINITY, bound));
        self
    }

    /// Binds the inputs in a context of this program. Gives remarks on how they were read.
    pub fn bind<'a, F>(&self, inputs: &'a Inputs, context: &mut Context<'a, F>) -> Result<Vec<String>, Error> {
        let arguments = Arguments::gather(inputs, self, &self.signature()?, &[])?;
        arguments.bind(context, |_| true)?;
        Ok(arguments.remarks)
    }

    pub(super) fn signature(&self) -> Result<Vec<Parameter>, Error> {
        if self.is_formula {
            return Err(input("only `fit` takes a formula").help("write a function, such as `|x| (x - 1)^2`").into());
        }
        self.options.run(&self.source, |_, program| {
            Ok(program.function(program.entry).parameters.iter().map(|it| Parameter::new(program, it)).collect())
        })
    }

    /// Shows a fault at its place in the program.
    pub(super) fn error(&self, fault: Diagnostic) -> Error {
        let Err(error) = self.options.run(&self.source, |_, _| Err::<std::convert::Infallible, _>(fault));
        error
    }
}

impl Parameter {
    fn new(program: &typed::Program, parameter: &typed::Parameter) -> Self {
        let (mut inner, mut rank) = (&parameter.ty, 0);
        while let Type::Array(element) = inner {
            (inner, rank) = (element, rank + 1);
        }
        let is_differentiated = !parameter.is_data && holds_reals(program, inner, &mut Vec::new());
        let element = match inner {
            _ if rank != 1 || is_differentiated => None,
            Type::Real => Some(Element::Real),
            Type::Int => Some(Element::Int),
            Type::Bool => Some(Element::Bool),
            Type::Named(id, arguments) if program.prelude_definition("Option") == Some(*id) => {
                (arguments[0] == Type::Real).then_some(Element::OptionalReal)
            }
            _ => None,
        };
        let template = is_differentiated.then(|| template(program, inner)).flatten();
        let mut serving = program.attribute_arguments.iter().flat_map(|&id| &program.function(id).parameters);
        let serves_attributes = serving.any(|it| it.name == parameter.name);
        Self {
            name: parameter.name.clone(),
            span: parameter.span,
            is_differentiated,
            serves_attributes,
            element,
            rank,
            template,
        }
    }
}

fn holds_reals(program: &typed::Program, ty: &Type, seen: &mut Vec<Type>) -> bool {
    match ty {
        Type::Named(..) if seen.contains(ty) => false,
        Type::Named(id, arguments) => {
            seen.push(ty.clone());
            program.definition(*id).field_types().any(|field| holds_reals(program, &field.substitute(arguments), seen))
        }
        _ => *ty == Type::Real || ty.parts().any(|part| holds_reals(program, part, seen)),
    }
}

fn template(program: &typed::Program, ty: &Type) -> Option<Value> {
    match ty {
        Type::Real => Some(Value::F64(0.0)),
        Type::Tuple(parts) => parts.iter().map(|part| template(program, part)).collect::<Option<_>>().map(Value::Seq),
        Type::Named(id, arguments) if program.definition(*id).variants().is_empty() => {
            let field = |field: &typed::Field| {
                Some((Value::String(field.name.clone()), template(program, &field.ty.substitute(arguments))?))
            };
            program.definition(*id).fields().iter().map(field).collect::<Option<BTreeMap<_, _>>>().map(Value::Map)
        }
        _ => None,
    }
}
