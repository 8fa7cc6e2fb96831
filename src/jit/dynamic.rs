//! For a host that learns a program's types at run time, as the Python package does. It is not a stable interface.

use std::sync::Arc;

use serde_value::Value;

use super::compiled::Compiled;
use super::host::{Decoder, Expected, Plain, Typed};
use super::{Grad, Options, Program};
use crate::error::{Diagnostic, Error, ErrorKind};

pub use super::externs::{Answer, Request};
pub use super::host::{Datum, Discrete, Numbers, Reading, Source, Token, is_option};
pub use crate::lower::Parameter;
pub use crate::lower::layout::{Kind, LayoutId, Layouts};

/// The parameters and the result of a compiled entry.
pub struct Signature(Arc<Compiled>);

impl From<&Grad> for Signature {
    fn from(function: &Grad) -> Self {
        Self(function.compiled.clone())
    }
}

impl From<&Program> for Signature {
    fn from(function: &Program) -> Self {
        Self(function.compiled.clone())
    }
}

impl Signature {
    pub fn layouts(&self) -> &Layouts {
        &self.0.layouts
    }

    pub fn parameters(&self) -> &[Parameter] {
        &self.0.parameters
    }

    pub fn result(&self) -> LayoutId {
        self.0.result
    }

    /// The index of the parameter called `name`.
    pub fn parameter(&self, name: &str) -> Result<usize, Error> {
        Ok(self.0.parameter(name)?)
    }

    /// Spells a type.
    pub fn describe(&self, layout: LayoutId) -> String {
        super::host::describe(self.layouts(), layout)
    }

    /// Reads a value for a parameter. It recurs on the caller's stack, for at most `nesting` levels.
    pub fn read<'a>(&self, index: usize, source: &mut impl Source<'a>, nesting: usize) -> Result<Datum, Error> {
        let decoder = Decoder::new(self.layouts(), self.parameters(), nesting.min(self.0.options.limits.nesting));
        decoder.source(&self.parameters()[index], source).map_err(|fault| self.0.error(fault))
    }

    /// What it means to leave out a parameter, or else the error that it is missing.
    pub fn omitted(&self, index: usize) -> Result<Datum, Error> {
        let parameter = &self.parameters()[index];
        Decoder::new(self.layouts(), self.parameters(), 0).omitted(parameter).ok_or_else(|| {
            let help = format!("give `{}` a value of type `{}`", parameter.name, self.describe(parameter.layout));
            self.refusal(index, "it is missing", &help)
        })
    }

    /// An error in an argument, which shows its parameter.
    pub fn refusal(&self, index: usize, reason: &str, help: &str) -> Error {
        let Parameter { name, span, .. } = &self.parameters()[index];
        self.0.error(Diagnostic::new(ErrorKind::Input, format!("argument `{name}`: {reason}")).at(*span).help(help))
    }
}

impl Options {
    /// Compiles the entry as if this parameter were marked `data`.
    #[doc(hidden)]
    pub fn fix(mut self, name: impl Into<String>) -> Self {
        self.fixed.push(name.into());
        self
    }
}

/// An error in what the host was given.
pub fn input(message: String) -> Diagnostic {
    Diagnostic::new(ErrorKind::Input, message)
}

/// The value and gradient of a small program of reals, which is sure to end soon. `None` if the call needs a context.
#[inline]
pub fn call_at_once(function: &Grad, x: &[f64], gradient: Option<&mut [f64]>) -> Option<f64> {
    function.compiled.direct.as_ref()?.call(x, gradient)
}

/// An argument that any number of contexts bind with no copy of its numbers.
pub struct Shared {
    layouts: Arc<Layouts>,
    layout: LayoutId,
    datum: Arc<Datum>,
}

impl Shared {
    /// # Safety
    /// The datum was read for this parameter. What it borrows outlives each call that is made while it is bound.
    pub unsafe fn new(signature: &Signature, index: usize, datum: Arc<Datum>) -> Self {
        Self { layouts: signature.0.layouts.clone(), layout: signature.parameters()[index].layout, datum }
    }
}

impl Plain for Shared {
    unsafe fn view(&self, expected: Expected) -> Option<Datum> {
        // SAFETY: the caller keeps `self`.
        unsafe { borrow(&self.datum, expected) }
    }

    fn serializable(&self) -> Value {
        Typed::new(&self.layouts, self.layout, &self.datum).to_rust().expect("it holds a value of any type")
    }
}

/// The datum, if it has the expected type.
///
/// # Safety
/// The result is read only while `datum` is alive.
unsafe fn borrow(datum: &Datum, Expected(layouts, layout): Expected) -> Option<Datum> {
    // SAFETY: the caller's promise.
    let part = |(&layout, datum): (&LayoutId, &Datum)| unsafe { borrow(datum, Expected(layouts, layout)) };
    let elements =
        |element: &LayoutId, items: &[Datum]| items.iter().map(|item| part((element, item))).collect::<Option<_>>();
    let fields = |types: &[LayoutId], items: &[Datum]| {
        (types.len() == items.len()).then(|| types.iter().zip(items).map(part).collect::<Option<_>>())?
    };
    Some(match (&layouts[layout].kind, datum) {
        (Kind::Real, Datum::Real(_)) | (Kind::Int, Datum::Int(_)) | (Kind::Bool, Datum::Bool(_)) => datum.clone(),
        (Kind::Array(element), _) => match (&layouts[*element].kind, datum) {
            // SAFETY: the caller's promise.
            (Kind::Real, Datum::Reals(reals)) => Datum::Reals(unsafe { Numbers::borrow(reals) }),
            // SAFETY: the same.
            (Kind::Int, Datum::Ints(ints)) => Datum::Ints(unsafe { Numbers::borrow(ints) }),
            (Kind::Real | Kind::Int, _) => return None,
            (_, Datum::Items(items)) => Datum::Items(elements(element, items)?),
            _ => return None,
        },
        (Kind::Tuple(types), Datum::Items(items)) => Datum::Items(fields(types, items)?),
        (Kind::Struct(record), Datum::Items(items)) => {
            Datum::Items(fields(&Vec::from_iter(record.fields.iter().map(|&(_, ty)| ty)), items)?)
        }
        (Kind::Enum(list), Datum::Items(items)) if list.is_list => {
            Datum::Items(elements(&list.variants[1].fields[0], items)?)
        }
        (Kind::Enum(choice), Datum::Variant(tag, items)) if !choice.is_list => {
            Datum::Variant(*tag, fields(&choice.variants.get(*tag as usize)?.fields, items)?)
        }
        _ => return None,
    })
}
