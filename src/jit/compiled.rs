//! A compiled program: what all its contexts share, and never change.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};

use gradlift_runtime::{Entry, Native, Status, fork};
use thread_local::ThreadLocal;

use super::Options;
use super::builds::Builds;
use super::host::{count_words, unknown_name};
use super::runner::Runner;
use super::stack::on_large_stack;
use crate::error::{Diagnostic, Error, Outcome};
use crate::ir::Ty;
use crate::lower::layout::{LayoutId, Layouts};
use crate::lower::{Flat, Goal, Lowered, Parameter};

/// The functions that the host calls, by their place in [`Roots::all`](crate::lower::Roots::all).
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Root {
    Value,
    /// The gradient or the Jacobian.
    First,
    /// The Hessian, or its product with a direction.
    Second,
}

pub struct Compiled {
    pub options: Options,
    pub source: String,
    pub layouts: Arc<Layouts>,
    pub parameters: Vec<Parameter>,
    pub result: LayoutId,
    pub has_gradient: bool,
    pub input: Flat,
    pub output: Flat,
    /// One for each root.
    pub returns: Vec<Returns>,
    pub builds: Builds,
    pub direct: Option<Direct>,
    /// What prints each `dbg`, before every call.
    pub trace: Option<crate::codegen::Code>,
    pub instrumented: super::check::Builds,
    /// What serves the calls that are made without a context.
    pub runners: ThreadLocal<RefCell<Runner>>,
}

pub struct Returns {
    pub words: usize,
    /// Where the arrays and boxes start, which must be released.
    pub references: Vec<usize>,
}

impl Returns {
    fn new(leaves: &[Ty]) -> Self {
        let mut returns = Self { words: 0, references: Vec::new() };
        for &leaf in leaves {
            returns.references.extend(leaf.is_heap().then_some(returns.words));
            returns.words += leaf.words();
        }
        returns
    }
}

impl Compiled {
    /// Belongs in a run of the compiler, whose options are `fitted` to its stack.
    pub fn new(mut lowered: Lowered, goal: Goal, fitted: &Options, options: Options, source: &str) -> Outcome<Self> {
        let compile_trace = |trace| super::tracing::compile(trace, &lowered.layouts, fitted, options.files(source));
        let trace = lowered.trace.take().map(compile_trace).transpose()?;
        let returns = |root| Returns::new(&lowered.program.funcs[root].result_types());
        let compiled = Self {
            direct: Direct::new(&lowered).filter(|_| trace.is_none()),
            trace,
            returns: lowered.roots.all().into_iter().map(returns).collect(),
            builds: Builds::new(&mut lowered, goal, fitted)?,
            options,
            source: source.to_owned(),
            layouts: Arc::new(lowered.layouts),
            parameters: lowered.parameters,
            result: lowered.result,
            has_gradient: lowered.has_gradient,
            input: lowered.input,
            output: lowered.output,
            instrumented: Default::default(),
            runners: ThreadLocal::new(),
        };
        let last = compiled.roots().last().expect("there is a root");
        compiled.builds.only().map_or(Ok(()), |build| build.compile_now(&compiled, last)).map(|()| compiled)
    }

    pub fn roots(&self) -> impl Iterator<Item = Root> {
        [Root::Value, Root::First, Root::Second].into_iter().take(self.returns.len())
    }

    #[cold]
    pub fn error(&self, diagnostic: Diagnostic) -> Error {
        Error::among(diagnostic, self.options.files(&self.source))
    }

    /// The index of the parameter called `name`.
    pub fn parameter(&self, name: &str) -> Outcome<usize> {
        let names = self.parameters.iter().map(|parameter| parameter.name.as_str());
        names.clone().position(|known| known == name).ok_or_else(|| unknown_name("parameter", name, names))
    }

    /// Does `work` in this thread's own runner.
    #[inline]
    pub fn in_thread_runner<T>(&self, work: impl FnOnce(&mut Runner) -> T) -> T {
        work(&mut self.runners.get().unwrap_or_else(|| self.new_thread_runner()).borrow_mut())
    }

    /// A thread's first one takes a lock of the process.
    #[cold]
    fn new_thread_runner(&self) -> &RefCell<Runner> {
        fork::postpone(|| self.runners.get_or(|| RefCell::new(Runner::without_context(self))))
    }
}

/// Dropping the IR recurs as deep as its blocks nest.
impl Drop for Compiled {
    fn drop(&mut self) {
        let builds = std::mem::take(&mut self.builds);
        _ = on_large_stack(&self.options.limits, || drop(builds));
    }
}

/// The value and gradient of a small program of reals alone that cannot fail, which are called with no runner.
pub struct Direct {
    length: usize,
    /// The value and the gradient, once they are compiled, if they need no context.
    natives: [OnceLock<Native>; 2],
}

impl Direct {
    const MOST_REALS: usize = 32;

    fn new(lowered: &Lowered) -> Option<Self> {
        let (Flat::Scalars(length @ ..=Self::MOST_REALS), Some(_)) = (lowered.input, lowered.roots.gradient) else {
            return None;
        };
        let leaves = |parameter: &Parameter| count_words(&lowered.layouts[parameter.layout].leaves);
        let only_reals = lowered.parameters.iter().all(|parameter| parameter.is_differentiated)
            && lowered.parameters.iter().map(leaves).sum::<usize>() == length;
        only_reals.then_some(Self { length, natives: Default::default() })
    }

    pub fn offer(&self, root: Root, entry: &Entry) {
        if let Some(native) =
            self.natives.get(root as usize).filter(|_| !entry.uses_context && entry.big_stack.is_none())
        {
            _ = native.set(entry.native);
        }
    }

    /// Gives `None` if the call needs a runner after all: to refuse a length, to compile, or to run guarded.
    #[inline(always)]
    pub fn call(&self, x: &[f64], gradient: Option<&mut [f64]>) -> Option<f64> {
        if x.len() != self.length || gradient.as_ref().is_some_and(|gradient| gradient.len() != self.length) {
            return None;
        }
        // The arguments are `x` and then a template of as many reals, which are not used.
        let mut args = std::mem::MaybeUninit::<[f64; 2 * Self::MOST_REALS]>::uninit();
        let mut results = std::mem::MaybeUninit::<[f64; 1 + Self::MOST_REALS]>::uninit();
        let (args, results) = (args.as_mut_ptr().cast::<f64>(), results.as_mut_ptr().cast::<f64>());
        let native = self.natives[usize::from(gradient.is_some())].get()?;
        // SAFETY: both buffers have room, the function needs no context, and it writes every result if it succeeds.
        // Volatile copies stay word by word: `memcpy` would cost as much as the function, and stall on its stores.
        unsafe {
            x.iter().enumerate().for_each(|(index, &real)| args.add(index).write_volatile(real));
            if native(std::ptr::null_mut(), args.cast(), results.cast()) != Status::OK {
                return None;
            }
            for (index, slope) in gradient.unwrap_or_default().iter_mut().enumerate() {
                *slope = results.add(1 + index).read_volatile();
            }
            Some(results.read())
        }
    }
}
