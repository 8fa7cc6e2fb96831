//! From the typed program to the first-order IR: monomorphisation, closure conversion and defunctionalization.
//!
//! # Flat goals
//!
//! Every goal but [`Goal::Run`] works on flat vectors, and the generated code does all the marshalling of a call.
//!
//! - `x` is the reals of the differentiated parameters: in order of declaration, each depth first. It is passed as
//!   [`Lowered::input`] says, and so are directions and gradients. A vector of the wrong length is a run-time error.
//! - `bound` is the leaves of every parameter, in order. For a differentiated parameter they are a template, which gives
//!   lengths, constructors, ints and bools. Its reals are never read, so a `[real]` leaf need only have a length.
//! - `y` is the reals of the result, depth first, returned as [`Lowered::output`] says.

pub mod layout;

use crate::error::Outcome;
use crate::ir::{self, FuncId};
use crate::limits::Limits;
use crate::types::typed;
use layout::{LayoutId, Layouts};

/// What to compile. It settles which [`Roots`] exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// The entry as it is written.
    Run,
    Function,
    /// This goal and the two second derivatives need a result of type `real`.
    Gradient,
    Jacobian,
    Hvp,
    Hessian,
}

pub struct Lowered {
    pub program: ir::Program,
    pub roots: Roots,
    pub layouts: Layouts,
    pub parameters: Vec<Parameter>,
    pub result: LayoutId,
    pub input: Flat,
    pub output: Flat,
}

/// The functions that the host calls.
#[derive(Clone, Copy, Debug)]
pub struct Roots {
    /// `(x, bound) -> y`. For [`Goal::Run`], `(leaves of every parameter) -> leaves of the result`.
    pub value: FuncId,
    /// `(x, bound) -> (value, gradient)`, for [`Goal::Gradient`], [`Goal::Hvp`] and [`Goal::Hessian`].
    pub gradient: Option<FuncId>,
    /// `(x, bound) -> (y, [[real]])` with a row per output, for [`Goal::Jacobian`].
    pub jacobian: Option<FuncId>,
    /// `(x, bound, direction) -> (value, gradient, Hessian times direction)`, for [`Goal::Hvp`].
    pub hvp: Option<FuncId>,
    /// `(x, bound) -> (value, gradient, [[real]])`, for [`Goal::Hessian`].
    pub hessian: Option<FuncId>,
}

impl Roots {
    /// Those that exist, in the order of the fields.
    pub fn all(&self) -> Vec<FuncId> {
        [Some(self.value), self.gradient, self.jacobian, self.hvp, self.hessian].into_iter().flatten().collect()
    }
}

/// A parameter of the entry.
#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    pub is_data: bool,
    /// It holds reals and is not `data`.
    pub is_differentiated: bool,
    pub layout: LayoutId,
}

/// How a flat vector is passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flat {
    /// This many leaves of type `real`, because no real is inside an array or an enum.
    Scalars(usize),
    /// One `[real]`. If the only differentiated parameter is a `[real]`, its template is not used at all.
    Vector,
}

pub fn lower(typed: &typed::Program, goal: Goal, limits: &Limits) -> Outcome<Lowered> {
    todo!("{typed:?} {goal:?} {limits:?}")
}
