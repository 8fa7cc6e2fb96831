//! Compiles an entry, binds its arguments, and times calls of it.

use std::time::Duration;

use anyhow::{Result, bail};
use gradlift::Limits;
use gradlift::jit::{self, Context, Options};

use crate::protocol::Runs;

/// What is computed of an entry.
#[derive(Clone, Copy)]
pub enum Goal {
    Value,
    Gradient,
}

pub enum Compiled {
    Value(jit::Function),
    Gradient(Box<jit::Grad>),
}

impl Compiled {
    pub fn new(file: &str, source: &str, entry: &str, goal: Goal, threads: usize) -> Result<Self> {
        // The largest workloads keep more for the reverse sweep than the default limit allows.
        let limits = Limits { memory_bytes: 16 << 30, ..Limits::default() };
        // The peers redo all their work in each timed call.
        let options = Options::new().file(file).entry(entry).threads(threads).limits(limits).keep_data_work(false);
        Ok(match goal {
            Goal::Value => Self::Value(options.function(source)?),
            Goal::Gradient => Self::Gradient(options.grad(source)?.into()),
        })
    }

    /// `arguments` is a JSON object with a member for each parameter.
    pub fn bind(&self, arguments: &str) -> Result<Call> {
        Ok(match self {
            Self::Value(function) => {
                let mut context = function.context();
                let x = context.bind_json_object(arguments)?.point()?;
                Call { result: context.evaluate(&x)?, x, value: 0.0, context: Bound::Value(context) }
            }
            Self::Gradient(gradient) => {
                let mut context = gradient.context();
                let x = context.bind_json_object(arguments)?.point()?;
                Call { result: vec![0.0; x.len()], x, value: 0.0, context: Bound::Gradient(context) }
            }
        })
    }
}

enum Bound {
    Value(Context<'static, jit::Function>),
    Gradient(Context<'static, jit::Grad>),
}

/// A call whose arguments are converted already.
pub struct Call {
    context: Bound,
    x: Vec<f64>,
    /// The reals of the last call's value or gradient, depth first.
    pub result: Vec<f64>,
    /// The value that came with the last gradient.
    pub value: f64,
}

impl Call {
    pub fn run(&mut self) -> Result<()> {
        match &mut self.context {
            Bound::Value(context) => context.call(&self.x, &mut self.result)?,
            Bound::Gradient(context) => self.value = context.call(&self.x, &mut self.result)?,
        }
        Ok(())
    }

    /// Like [`Self::run`], but frees the last result and allocates the next.
    pub fn run_afresh(&mut self) -> Result<()> {
        let Bound::Value(context) = &mut self.context else { bail!("only a value is returned in a new vector") };
        self.result = Vec::new();
        self.result = context.evaluate(&self.x)?;
        Ok(())
    }

    pub fn time(&mut self, runs: Runs) -> Result<Vec<Duration>> {
        runs.time(|| self.run())
    }
}
