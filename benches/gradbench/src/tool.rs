//! gradlift as a tool of the protocol.

use std::collections::HashMap;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::call::{Call, Compiled, Goal};
use crate::protocol::{Evaluation, Tool, Workload};
use crate::{evals, width};

/// A program, and the functions that an eval may ask of it.
pub struct Module {
    pub name: &'static str,
    pub source: &'static str,
    /// Turns an input into the arguments that every entry takes, as a JSON object.
    pub arguments: fn(&Value) -> Result<String>,
    pub functions: &'static [Function],
}

pub struct Function {
    pub name: &'static str,
    pub entry: &'static str,
    pub goal: Goal,
    /// Times the call as the input asks, and gives its result the form that the eval expects.
    pub evaluate: fn(Call, &Value) -> Result<Evaluation>,
}

impl Module {
    pub fn named(name: &str) -> Result<&'static Self> {
        let mut modules = evals::ALL.iter().chain(width::modules());
        modules.find(|module| module.name == name).with_context(|| format!("there is no module `{name}`"))
    }
}

pub struct Gradlift {
    threads: usize,
    /// The code of each function of the modules that are defined.
    defined: HashMap<&'static str, (&'static Module, Vec<Compiled>)>,
}

impl Gradlift {
    pub fn new(threads: usize) -> Self {
        Self { threads, defined: HashMap::new() }
    }
}

impl Tool for Gradlift {
    const NAME: &str = "gradlift";

    fn define(&mut self, name: &str) -> Result<()> {
        let (module, file) = (Module::named(name)?, format!("{name}.gl"));
        let compile = |f: &Function| Compiled::new(&file, module.source, f.entry, f.goal, self.threads);
        let code = module.functions.iter().map(compile).collect::<Result<_>>()?;
        self.defined.insert(module.name, (module, code));
        Ok(())
    }

    fn evaluate(&mut self, Workload { module, function, input, .. }: &Workload) -> Result<Evaluation> {
        let (module, code) = self.defined.get(module.as_str()).with_context(|| format!("`{module}` is not defined"))?;
        let found = module.functions.iter().zip(code).find(|(candidate, _)| candidate.name == function);
        let (function, code) = found.with_context(|| format!("`{}` has no function `{function}`", module.name))?;
        (function.evaluate)(code.bind(&(module.arguments)(input)?)?, input)
    }
}
