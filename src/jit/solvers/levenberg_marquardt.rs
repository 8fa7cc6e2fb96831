//! The adapter for `levenberg-marquardt`.

use std::cell::{Cell, RefCell};

use levenberg_marquardt::LeastSquaresProblem;
use nalgebra::storage::Owned;
use nalgebra::{DMatrix, DVector, Dyn};

use crate::Error;
use crate::jit::{Context, Jacobian};

/// A problem for `levenberg-marquardt`, from an entry that gives the residuals.
///
/// ```
/// use gradlift::jit::{self, solvers::LeastSquares};
/// use levenberg_marquardt::LevenbergMarquardt;
///
/// let f = jit::jacobian("fn main(a: real, k: real, data ys: [real]) -> [real] {
///     build(len(ys), |i| a * k^i - ys[i])
/// }")?;
/// let mut context = f.context();
/// context.bind("ys", &[8.0, 4.0, 2.0, 1.0])?;
/// let (fit, report) = LevenbergMarquardt::new().minimize(LeastSquares::new(context, &[1.0, 1.0])?);
/// fit.take_error().map_or(Ok(()), Err)?;
/// assert!(report.termination.was_successful());
/// assert!((fit.x()[0] - 8.0).abs() < 1e-9 && (fit.x()[1] - 0.5).abs() < 1e-9);
/// # Ok::<(), gradlift::Error>(())
/// ```
pub struct LeastSquares<'data> {
    context: RefCell<Context<'data, Jacobian>>,
    /// The point that the solver gave last.
    latest: DVector<f64>,
    standing: Cell<Standing>,
    /// The last point before that one which the solver accepted.
    accepted: DVector<f64>,
    residuals: usize,
    error: Cell<Option<Error>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    OnTrial,
    /// The solver shows this by asking for the Jacobian.
    Accepted,
    /// The residuals failed, after which the solver does not step back.
    Failed,
}

impl<'data> LeastSquares<'data> {
    /// Runs the entry once at `start`, to count the residuals.
    pub fn new(mut context: Context<'data, Jacobian>, start: &[f64]) -> Result<Self, Error> {
        let residuals = context.evaluate(start)?.len();
        let (latest, standing) = (DVector::from_column_slice(start), Cell::new(Standing::Accepted));
        Ok(Self {
            context: context.into(),
            accepted: latest.clone(),
            latest,
            standing,
            residuals,
            error: Cell::new(None),
        })
    }

    /// Where the solver is: after a run, its answer. After a failed call it is the last point that the solver accepted,
    /// whose residuals the report gives.
    pub fn x(&self) -> &[f64] {
        if self.standing.get() == Standing::Failed { self.accepted.as_slice() } else { self.latest.as_slice() }
    }

    /// Takes the error of the call that stopped the solver with `TerminationReason::User`.
    pub fn take_error(&self) -> Option<Error> {
        self.error.take()
    }

    /// Gives the context back, to unflatten the answer or to bind other data.
    pub fn into_context(self) -> Context<'data, Jacobian> {
        self.context.into_inner()
    }

    fn end_trial(&self, verdict: Standing) {
        if self.standing.get() == Standing::OnTrial {
            self.standing.set(verdict);
        }
    }

    fn keep_error(&self, outcome: Result<(), Error>) -> Option<()> {
        outcome.map_err(|error| self.error.set(Some(error))).ok()
    }
}

impl LeastSquaresProblem<f64, Dyn, Dyn> for LeastSquares<'_> {
    type ResidualStorage = Owned<f64, Dyn>;
    type JacobianStorage = Owned<f64, Dyn, Dyn>;
    type ParameterStorage = Owned<f64, Dyn>;

    fn set_params(&mut self, x: &DVector<f64>) {
        if self.standing.replace(Standing::OnTrial) == Standing::Accepted {
            std::mem::swap(&mut self.accepted, &mut self.latest);
        }
        self.latest.clone_from(x);
    }

    fn params(&self) -> DVector<f64> {
        DVector::from_column_slice(self.x())
    }

    fn residuals(&self) -> Option<DVector<f64>> {
        let mut y = DVector::zeros(self.residuals);
        let outcome = self.context.borrow_mut().value(self.x(), y.as_mut_slice());
        self.keep_error(outcome.inspect_err(|_| self.end_trial(Standing::Failed)))?;
        Some(y)
    }

    fn jacobian(&self) -> Option<DMatrix<f64>> {
        self.end_trial(Standing::Accepted);
        let (mut y, mut rows) = (vec![0.0; self.residuals], vec![0.0; self.residuals * self.x().len()]);
        self.keep_error(self.context.borrow_mut().call(self.x(), &mut y, &mut rows))?;
        Some(DMatrix::from_row_slice(self.residuals, self.x().len(), &rows))
    }
}
