//! The adapter for `argmin`.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use argmin::core::{self, CostFunction, Executor, Gradient, Solver, State};

use crate::Error;
use crate::jit::{Context, Grad, Hessian};

type Evaluate<'data, F> = fn(&mut Context<'data, F>, &[f64], &mut [f64]) -> Result<f64, Error>;

/// A problem for `argmin`, from the context of a [`Grad`] or, for Newton's methods, of a [`Hessian`].
///
/// The cost and the gradient at one point are computed together, once. Vectors are `Vec<f64>`. Run a solver with
/// [`minimize`](Self::minimize), which loses no failure.
///
/// ```
/// use argmin::solver::{linesearch::MoreThuenteLineSearch, quasinewton::LBFGS};
/// use gradlift::jit::{self, solvers::Objective};
///
/// let objective = Objective::from(jit::grad("|x, y| (1 - x)^2 + 100 * (y - x^2)^2")?.context());
/// let solver = LBFGS::new(MoreThuenteLineSearch::new(), 7);
/// let end = objective.minimize(solver, |run| run.configure(|state| state.param(vec![-1.2, 1.0]).max_iters(100)))?;
/// assert!(end.best_param.is_some_and(|best| best.iter().all(|x| (x - 1.0).abs() < 1e-6)));
/// # Ok::<(), argmin::core::Error>(())
/// ```
pub struct Objective<'data, F> {
    context: RefCell<Context<'data, F>>,
    evaluate: Evaluate<'data, F>,
    latest: RefCell<Latest>,
    /// Of the latest call that failed.
    error: Cell<Option<Error>>,
}

#[derive(Default)]
struct Latest {
    x: Vec<f64>,
    /// Set if `gradient` is that of `x`.
    value: Option<f64>,
    gradient: Vec<f64>,
    evaluations: u64,
}

impl<'data> From<Context<'data, Grad>> for Objective<'data, Grad> {
    fn from(context: Context<'data, Grad>) -> Self {
        Self::new(context, Context::<Grad>::call)
    }
}

impl<'data> From<Context<'data, Hessian>> for Objective<'data, Hessian> {
    fn from(context: Context<'data, Hessian>) -> Self {
        Self::new(context, Context::<Hessian>::gradient)
    }
}

impl<'data, F> Objective<'data, F> {
    fn new(context: Context<'data, F>, evaluate: Evaluate<'data, F>) -> Self {
        Self { context: context.into(), evaluate, latest: RefCell::default(), error: Cell::new(None) }
    }

    /// Runs `solver` in an executor that `set_up` has given its start, its limits and any observers. Gives the last state.
    ///
    /// A failed call gives an error that downcasts to [`Error`]. An executor run by hand does not promise that: L-BFGS
    /// turns a failure in its line search into `Ok`, and drops the problem.
    pub fn minimize<'a, S: Solver<&'a Self, I>, I: State>(
        &'a self,
        solver: S,
        set_up: impl FnOnce(Executor<&'a Self, S, I>) -> Executor<&'a Self, S, I>,
    ) -> Result<I, core::Error> {
        self.error.set(None);
        // Nelder-Mead unwraps the costs of its first simplex.
        let outcome = catch_unwind(AssertUnwindSafe(|| set_up(Executor::new(self, solver)).run()));
        match self.error.take() {
            Some(error) => Err(error.into()),
            None => outcome.unwrap_or_else(|panic| resume_unwind(panic)).map(|run| run.state),
        }
    }

    /// How many times the cost and the gradient have been computed.
    pub fn evaluations(&self) -> u64 {
        self.latest.borrow().evaluations
    }

    /// Gives the context back, to unflatten the answer or to bind other data.
    pub fn into_context(self) -> Context<'data, F> {
        self.context.into_inner()
    }

    fn keep_error(&self, outcome: Result<f64, Error>) -> Result<f64, Error> {
        outcome.inspect_err(|error| self.error.set(Some(error.clone())))
    }

    fn value(&self, x: &[f64]) -> Result<f64, Error> {
        let latest = &mut *self.latest.borrow_mut();
        // Bits, since 0 and -0 may give different results.
        let is_same = latest.x.iter().map(|real| real.to_bits()).eq(x.iter().map(|real| real.to_bits()));
        if let (true, Some(value)) = (is_same, latest.value) {
            return Ok(value);
        }
        x.clone_into(&mut latest.x);
        latest.gradient.resize(x.len(), 0.0);
        (latest.value, latest.evaluations) = (None, latest.evaluations + 1);
        let value = self.keep_error((self.evaluate)(&mut self.context.borrow_mut(), x, &mut latest.gradient))?;
        Ok(*latest.value.insert(value))
    }
}

impl<F> CostFunction for Objective<'_, F> {
    type Param = Vec<f64>;
    type Output = f64;

    fn cost(&self, x: &Vec<f64>) -> Result<f64, core::Error> {
        Ok(self.value(x)?)
    }
}

impl<F> Gradient for Objective<'_, F> {
    type Param = Vec<f64>;
    type Gradient = Vec<f64>;

    fn gradient(&self, x: &Vec<f64>) -> Result<Vec<f64>, core::Error> {
        self.value(x)?;
        Ok(self.latest.borrow().gradient.clone())
    }
}

impl core::Hessian for Objective<'_, Hessian> {
    type Param = Vec<f64>;
    type Hessian = Vec<Vec<f64>>;

    fn hessian(&self, x: &Vec<f64>) -> Result<Vec<Vec<f64>>, core::Error> {
        let (mut gradient, mut hessian) = (vec![0.0; x.len()], vec![0.0; x.len() * x.len()]);
        self.keep_error(self.context.borrow_mut().call(x, &mut gradient, &mut hessian))?;
        Ok(hessian.chunks(x.len().max(1)).map(<[f64]>::to_vec).collect())
    }
}

impl<F> CostFunction for &Objective<'_, F> {
    type Param = Vec<f64>;
    type Output = f64;

    fn cost(&self, x: &Vec<f64>) -> Result<f64, core::Error> {
        (**self).cost(x)
    }
}

impl<F> Gradient for &Objective<'_, F> {
    type Param = Vec<f64>;
    type Gradient = Vec<f64>;

    fn gradient(&self, x: &Vec<f64>) -> Result<Vec<f64>, core::Error> {
        (**self).gradient(x)
    }
}

impl core::Hessian for &Objective<'_, Hessian> {
    type Param = Vec<f64>;
    type Hessian = Vec<Vec<f64>>;

    fn hessian(&self, x: &Vec<f64>) -> Result<Vec<Vec<f64>>, core::Error> {
        (**self).hessian(x)
    }
}
