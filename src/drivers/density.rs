//! A real function of coordinates, with its gradient.

use std::sync::Arc;

use super::inputs::Arguments;
use super::sets::Chart;
use super::space::Space;
use super::{Inputs, Model, Variable, input};
use crate::Error;
use crate::jit::{Context, Grad};

/// A model's log density over unconstrained coordinates, as [`sample`](super::sample) sees it, for other samplers.
///
/// ```
/// use gradlift::drivers::{Density, Inputs, Model};
///
/// let model = Model::program(gradlift::jit::Options::new(), "|#[lower(0)] x| -x");
/// let (inputs, mut gradient) = (Inputs::new(), [0.0]);
/// let mut density = Density::new(&model, &inputs)?;
/// assert_eq!((density.call(&[0.0], &mut gradient)?, gradient), (-1.0, [0.0]));
/// assert_eq!(density.constrain(&[0.0])?, [1.0]);
/// # Ok::<(), gradlift::Error>(())
/// ```
pub struct Density<'a> {
    pub(super) shared: Arc<Shared<'a>>,
    pub(super) context: Context<'a, Grad>,
    x: Vec<f64>,
    by_x: Vec<f64>,
}

pub(super) struct Shared<'a> {
    function: Grad,
    pub arguments: Arguments<'a>,
    pub space: Space,
}

impl<'a> Density<'a> {
    pub fn new(model: &Model, inputs: &'a Inputs) -> Result<Self, Error> {
        Self::in_chart(model, inputs, Chart::Open)
    }

    pub(super) fn in_chart(model: &Model, inputs: &'a Inputs, chart: Chart) -> Result<Self, Error> {
        let (parameters, function) = (model.signature()?, model.options.grad(&model.source)?);
        let (mut arguments, mut context) = (Arguments::gather(inputs, model, &parameters, &[])?, function.context());
        let space = Space::new((model, &parameters), &mut arguments, &mut context, chart)?;
        Ok(Self::in_context(Arc::new(Shared { function, arguments, space }), context))
    }

    fn in_context(shared: Arc<Shared<'a>>, context: Context<'a, Grad>) -> Self {
        let x = vec![0.0; shared.space.names.len()];
        Self { shared, context, by_x: x.clone(), x }
    }

    pub(super) fn sharing(shared: &Arc<Shared<'a>>) -> Result<Self, Error> {
        let mut context = shared.function.context();
        shared.arguments.bind(&mut context, |_| true)?;
        Ok(Self::in_context(shared.clone(), context))
    }

    /// The same density for another thread. Nothing is compiled again.
    pub fn try_clone(&self) -> Result<Self, Error> {
        Self::sharing(&self.shared)
    }

    /// How many coordinates there are.
    pub fn dimension(&self) -> usize {
        self.shared.space.dimension
    }

    /// The name of each real that [`constrain`](Self::constrain) gives.
    pub fn names(&self) -> &[String] {
        &self.shared.space.names
    }

    pub fn variables(&self) -> &[Variable] {
        &self.shared.space.variables
    }

    /// The entry's value plus the log Jacobian of the change of variables. Writes the gradient by `u`.
    pub fn call(&mut self, u: &[f64], gradient: &mut [f64]) -> Result<f64, Error> {
        self.check(u).and_then(|()| self.check(gradient))?;
        let space = &self.shared.space;
        let log_jacobian = space.constrain(u, &mut self.x);
        let value = self.context.call(&self.x, &mut self.by_x)?;
        space.pull_back((u, &self.x), &self.by_x, gradient);
        Ok(value + log_jacobian)
    }

    /// The reals of the parameters, on the user's scale.
    pub fn constrain(&self, u: &[f64]) -> Result<Vec<f64>, Error> {
        self.check(u).map(|()| self.shared.space.reals(u))
    }

    fn check(&self, coordinates: &[f64]) -> Result<(), Error> {
        match (coordinates.len(), self.dimension()) {
            (given, needed) if given == needed => Ok(()),
            (given, needed) => Err(input(format!("the density has {needed} coordinates, not {given}")).into()),
        }
    }

    /// The first point from `draw` that has a finite value and gradient. Start values that were given are kept.
    pub(super) fn find_start(&mut self, mut draw: impl FnMut() -> f64) -> Result<Vec<f64>, Error> {
        const TRIES: usize = 100;
        let tries = if self.shared.space.given.iter().all(Option::is_some) { 1 } else { TRIES };
        let (mut gradient, mut first_fault) = (vec![0.0; self.dimension()], None);
        for _ in 0..tries {
            let u = self.shared.space.start(|| None, &mut draw)?;
            let fault = match self.call(&u, &mut gradient) {
                Ok(value) if value.is_finite() && gradient.iter().all(|slope| slope.is_finite()) => return Ok(u),
                Ok(value) => {
                    let what =
                        if value.is_finite() { "gradient is not finite".into() } else { format!("value is {value}") };
                    let (place, help) = match tries {
                        1 => ("the start values".into(), "`gradlift check` shows where a NaN or an infinity arises"),
                        _ => (
                            format!("each of {TRIES} random starts"),
                            "give start values, or bounds such as `#[lower(0)]`",
                        ),
                    };
                    input(format!("the {what} at {place}")).help(help).into()
                }
                Err(error) if super::rejects_point(&error) => error,
                Err(error) => return Err(error),
            };
            first_fault.get_or_insert(fault);
        }
        Err(first_fault.expect("there was a try"))
    }
}

impl std::fmt::Debug for Density<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Density").field("dimension", &self.dimension()).finish_non_exhaustive()
    }
}
