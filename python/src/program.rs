//! A source with its options, and what has been compiled from it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use gradlift::jit::dynamic::{Kind, LayoutId, Parameter, Signature};
use gradlift::jit::{self, Context, Options};
use gradlift::{ErrorKind, Limits};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::caller::{Callers, Pool};
use crate::error::{Outcome, misuse};
use crate::host::Callable;

/// The arguments of `gradlift.compile`. A pickle has only those of its own release.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Recipe {
    pub source: String,
    file: String,
    #[pyo3(default)]
    entry: Option<String>,
    #[pyo3(default)]
    modules: BTreeMap<String, String>,
    /// Where to read the other modules from.
    #[pyo3(default)]
    folder: Option<PathBuf>,
    #[pyo3(default)]
    host: BTreeMap<String, Callable>,
    #[pyo3(default)]
    slopes: BTreeMap<String, Callable>,
    #[pyo3(default)]
    threads: Option<usize>,
    #[pyo3(default)]
    timeout: Option<f64>,
    #[pyo3(default)]
    max_memory: Option<usize>,
    #[pyo3(default)]
    max_stack: Option<usize>,
}

impl Recipe {
    pub fn options(&self) -> Outcome<Options> {
        let (usual, seconds) = (Limits::default(), self.timeout.map(Duration::try_from_secs_f64));
        let limits = Limits {
            timeout: seconds.transpose().map_err(|_| misuse("`timeout` must be a number of seconds, or None"))?,
            memory_bytes: self.max_memory.unwrap_or(usual.memory_bytes),
            stack_bytes: self.max_stack.unwrap_or(usual.stack_bytes),
            ..usual
        };
        let options = Options::new().file(&self.file).threads(self.threads.unwrap_or(usize::MAX)).limits(limits);
        let options = self.host.iter().fold(options, |options, (name, it)| options.host(name, it.clone()));
        let options = self.slopes.iter().fold(options, |options, (name, it)| options.host_slopes(name, it.clone()));
        let options = self.modules.iter().fold(options, |options, (name, source)| options.module(name, source));
        let options = self.folder.iter().fold(options, |options, folder| options.read_modules(folder, &self.source));
        Ok(self.entry.iter().fold(options, Options::entry))
    }
}

pub struct Program {
    /// What pickles.
    pub recipe: Py<PyDict>,
    pub source: Arc<str>,
    pub options: Options,
    pub signature: Signature,
    /// The indices of the differentiated parameters.
    pub differentiated: Vec<usize>,
    /// Whether there is one of those, and it is a `[real]`.
    pub takes_vector: bool,
    /// How many parameters there are, if each is a differentiated `real`.
    pub count_of_reals: Option<usize>,
    pub builds: Builds,
    /// The same program with more parameters held fixed, by their names.
    variants: Mutex<BTreeMap<Vec<String>, Arc<Program>>>,
}

impl Program {
    pub fn new(recipe: &Bound<PyDict>) -> Outcome<Self> {
        let parsed: Recipe = recipe.extract()?;
        let (options, stored) = (parsed.options()?, recipe.copy()?);
        // Whoever unpickles it may not have the files.
        stored.set_item("folder", None::<&str>)?;
        stored.set_item("modules", BTreeMap::from_iter(options.modules()))?;
        Self::compile(&stored, options, parsed.source.into())
    }

    /// Compiles the gradient if there is one, and else the entry as it is written.
    fn compile(recipe: &Bound<PyDict>, options: Options, source: Arc<str>) -> Outcome<Self> {
        let (py, builds) = (recipe.py(), Builds::default());
        let signature = match py.detach(|| options.grad(&source)) {
            Ok(grad) => Signature::from(builds.grad.get_or_init(|| grad)),
            Err(error) if error.kind() == ErrorKind::Type => {
                let program = py.detach(|| options.program(&source))?;
                Signature::from(builds.program.get_or_init(|| program))
            }
            Err(error) => return Err(error.into()),
        };
        let parameters = signature.parameters();
        let differentiated: Vec<_> = (0..parameters.len()).filter(|&k| parameters[k].is_differentiated).collect();
        let takes_vector = matches!(differentiated[..], [only] if is_vector(&signature, parameters[only].layout));
        let is_real =
            |it: &Parameter| it.is_differentiated && matches!(signature.layouts()[it.layout].kind, Kind::Real);
        let count_of_reals = parameters.iter().all(is_real).then_some(parameters.len());
        let (recipe, variants) = (recipe.clone().unbind(), Mutex::default());
        Ok(Self { recipe, source, options, signature, differentiated, takes_vector, count_of_reals, builds, variants })
    }

    /// The program in which these parameters are `data` too.
    pub fn fixing(self: &Arc<Self>, py: Python, names: Vec<String>) -> Outcome<Arc<Self>> {
        let variants = || self.variants.lock().expect("no holder panics");
        if names.is_empty() {
            return Ok(self.clone());
        } else if let Some(known) = variants().get(&names) {
            return Ok(known.clone());
        }
        let options = names.iter().fold(self.options.clone(), Options::fix);
        let variant = Arc::new(Self::compile(self.recipe.bind(py), options, self.source.clone())?);
        Ok(variants().entry(names).or_insert(variant).clone())
    }

    /// Compiles at first need. Threads may do so side by side, since none may wait for a lock that a fork could keep.
    pub fn build<F: Goal>(&self, py: Python) -> Outcome<&F> {
        if let Some(known) = F::slot(&self.builds).get() {
            return Ok(known);
        }
        let (options, source) = (&self.options, &self.source);
        let compiled = py.detach(|| F::compile(options, source))?;
        Ok(F::slot(&self.builds).get_or_init(|| compiled))
    }

    pub fn result(&self) -> &Kind {
        &self.signature.layouts()[self.signature.result()].kind
    }
}

pub fn is_vector(signature: &Signature, layout: LayoutId) -> bool {
    let layouts = signature.layouts();
    matches!(layouts[layout].kind, Kind::Array(element) if matches!(layouts[element].kind, Kind::Real))
}

/// One of the things that the library compiles from a source.
pub trait Goal: Send + Sync + Sized + 'static {
    fn compile(options: &Options, source: &str) -> Result<Self, gradlift::Error>;
    fn new_context(&self) -> Context<'static, Self>;
    fn slot(builds: &Builds) -> &OnceLock<Self>;
    fn pool(callers: &Callers) -> &Pool<Self>;
}

macro_rules! goals {
    ($($name:ident: $goal:ident),*) => {
        #[derive(Default)]
        pub struct Builds {
            $(pub $name: OnceLock<jit::$goal>,)*
        }

        $(impl Goal for jit::$goal {
            fn compile(options: &Options, source: &str) -> Result<Self, gradlift::Error> {
                options.$name(source)
            }

            fn new_context(&self) -> Context<'static, Self> {
                self.context()
            }

            fn slot(builds: &Builds) -> &OnceLock<Self> {
                &builds.$name
            }

            fn pool(callers: &Callers) -> &Pool<Self> {
                &callers.$name
            }
        })*
    };
}
goals!(grad: Grad, function: Function, jacobian: Jacobian, hvp: Hvp, hessian: Hessian, program: Program);
