//! What may be chosen before compiling, and the run of the compiler's stages.

use std::sync::Arc;

use gradlift_runtime::math::Level;

use super::compiled::Compiled;
use super::stack::run_compiler;
use super::{Function, Grad, Hessian, Hvp, Jacobian, Program};
use crate::codegen::{self, Listing};
use crate::error::{Error, Outcome};
use crate::limits::Limits;
use crate::lower::{Goal, Lowered, lower};
use crate::{deadline, pipeline, types};

/// Names the entry, the threads and the limits, and then compiles.
///
/// ```
/// use gradlift::{Limits, jit::Options};
///
/// let source = "fn square(x: real) -> real { x^2 }  fn cube(x: real) -> real { x^3 }";
/// let limits = Limits { timeout: Some(std::time::Duration::from_secs(1)), ..Limits::default() };
/// let f = Options::new().entry("square").file("powers.gl").limits(limits).grad(source)?;
/// assert_eq!(f.value(&[3.0])?, 9.0);
/// # Ok::<(), gradlift::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    entry: Option<String>,
    pub(super) file: String,
    pub(super) modules: Vec<crate::source::Module>,
    pub(crate) threads: usize,
    pub(crate) limits: Limits,
    specialize: bool,
    keep_data_work: bool,
    gathers_attributes: bool,
    pub(super) hosts: super::externs::Hosts,
    /// The entry's parameters that count as `data`, though they are not marked so.
    pub(super) fixed: Vec<String>,
    optimize: bool,
    verify: bool,
    audit: bool,
    eager: bool,
    small_parts: bool,
    narrow: bool,
    level: Level,
}

/// A form that a program takes on its way to machine code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// With closures and generics removed.
    FirstOrder,
    /// With each derivative expanded into primal and transposed blocks.
    Adjoint,
    /// Which loops of the source fill the vector lanes and go to threads, and why the others do not.
    Loops,
    /// As it is given to the code generator.
    Optimized,
    /// Cranelift's IR.
    Clif,
    /// Machine instructions.
    Asm,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            entry: None,
            file: "<source>".into(),
            modules: Vec::new(),
            threads: usize::MAX,
            limits: Limits::default(),
            specialize: true,
            keep_data_work: true,
            gathers_attributes: false,
            hosts: Default::default(),
            fixed: Vec::new(),
            optimize: true,
            verify: false,
            audit: false,
            eager: false,
            small_parts: false,
            narrow: false,
            level: Level::detect(),
        }
    }
}

impl Options {
    /// The options of [`grad`](super::grad) and its siblings.
    pub fn new() -> Self {
        Self::default()
    }

    /// The function to compile. By default it is a trailing closure, else `main`, else the last function.
    pub fn entry(self, name: impl Into<String>) -> Self {
        Self { entry: Some(name.into()), ..self }
    }

    /// What messages call the source.
    pub fn file(self, name: impl Into<String>) -> Self {
        Self { file: name.into(), ..self }
    }

    /// The most threads that one call, or compiling, may use. By default a large loop uses every idle core. The results have the same
    /// bits for any number.
    pub fn threads(self, most: usize) -> Self {
        Self { threads: most.max(1), ..self }
    }

    /// Bounds on the program, and on each call.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Whether a call uses code that is built for the short lengths of its arguments, as it does by default. That code is
    /// compiled by the first call that needs it. Without it, one build is made at once and serves every call.
    pub fn specialize(self, specialize: bool) -> Self {
        Self { specialize, ..self }
    }

    /// Whether what the entry computes from its data alone is kept from call to call, until the next binding. By default
    /// it is, unless [`specialize`](Self::specialize) is off.
    pub fn keep_data_work(self, keep_data_work: bool) -> Self {
        Self { keep_data_work, ..self }
    }

    #[doc(hidden)]
    pub fn optimize(self, optimize: bool) -> Self {
        Self { optimize, ..self }
    }

    /// Checks the IR after every pass, and frees every object by its count, so that a leak shows.
    #[doc(hidden)]
    pub fn verify(self, verify: bool) -> Self {
        Self { verify, ..self }
    }

    /// Tests every access at run time, and gives an internal error for one that is out of range.
    #[doc(hidden)]
    pub fn audit(self, audit: bool) -> Self {
        Self { audit, ..self }
    }

    /// Gives even the smallest loops to threads.
    #[doc(hidden)]
    pub fn eager(self, eager: bool) -> Self {
        Self { eager, ..self }
    }

    /// Cuts up even short functions, and outlines from them.
    #[doc(hidden)]
    pub fn small_parts(self, small_parts: bool) -> Self {
        Self { small_parts, ..self }
    }

    /// Leaves all code to Cranelift, in vectors of 128 bits. The results must have the same bits.
    #[doc(hidden)]
    pub fn narrow(self, narrow: bool) -> Self {
        Self { narrow, ..self }
    }

    #[doc(hidden)]
    pub fn cpu_level(self, level: Level) -> Self {
        Self { level, ..self }
    }

    /// [`jit::grad`](super::grad) with these options.
    pub fn grad(&self, source: &str) -> Result<Grad, Error> {
        self.compile(source, Goal::Gradient).map(Grad::new)
    }

    /// [`jit::function`](super::function) with these options.
    pub fn function(&self, source: &str) -> Result<Function, Error> {
        self.compile(source, Goal::Function).map(Function::new)
    }

    /// [`jit::jacobian`](super::jacobian) with these options.
    pub fn jacobian(&self, source: &str) -> Result<Jacobian, Error> {
        self.compile(source, Goal::Jacobian).map(Jacobian::new)
    }

    /// [`jit::hvp`](super::hvp) with these options.
    pub fn hvp(&self, source: &str) -> Result<Hvp, Error> {
        self.compile(source, Goal::Hvp).map(Hvp::new)
    }

    /// [`jit::hessian`](super::hessian) with these options.
    pub fn hessian(&self, source: &str) -> Result<Hessian, Error> {
        self.compile(source, Goal::Hessian).map(Hessian::new)
    }

    /// [`jit::program`](super::program) with these options.
    pub fn program(&self, source: &str) -> Result<Program, Error> {
        self.compile(source, Goal::Run).map(Program::new)
    }

    /// A stage of compiling, as text for people. From [`Stage::Adjoint`] on it shows the entry's gradient, if the entry
    /// has one.
    ///
    /// ```
    /// use gradlift::jit::{Options, Stage};
    ///
    /// let adjoint = Options::new().emit("|x| sin(x)", Stage::Adjoint)?;
    /// assert!(adjoint.contains("cos"));
    /// # Ok::<(), gradlift::Error>(())
    /// ```
    pub fn emit(&self, source: &str, stage: Stage) -> Result<String, Error> {
        self.run(source, |options, typed| {
            let mut lowered = lower(typed, Goal::Run, &options.limits)?;
            let goal = if lowered.has_gradient && stage != Stage::FirstOrder { Goal::Gradient } else { Goal::Run };
            if goal != Goal::Run {
                lowered = lower(typed, goal, &options.limits)?;
            }
            let shown = [lowered.roots.gradient.unwrap_or(lowered.entry)];
            match stage {
                Stage::FirstOrder => {}
                Stage::Adjoint => {
                    let roots = lowered.roots.all();
                    pipeline::split(&mut lowered.program, &roots, &options.settings())?
                }
                Stage::Loops => {
                    let remarks =
                        pipeline::explain_loops(lowered.program, &lowered.roots.all(), shown[0], &options.settings())?;
                    return Ok(remarks.show(self.files(source), typed.function(typed.entry).span));
                }
                _ => _ = options.finish(&mut lowered, goal)?,
            }
            let listing = match stage {
                Stage::Clif => Some(Listing::Clif),
                Stage::Asm => Some(Listing::Asm),
                _ => return Ok(lowered.program.show(&shown)),
            };
            let code = codegen::compile(&lowered.program, &shown, &codegen::Options { listing, ..options.codegen() })?;
            Ok(code.listing().to_owned())
        })
    }

    /// The passes that change nothing in the entry's gradient, so that tests can show which ones they reach.
    #[doc(hidden)]
    pub fn idle_passes(&self, source: &str) -> Result<Vec<&'static str>, Error> {
        self.run(source, |options, typed| {
            Ok(options.finish(&mut lower(typed, Goal::Gradient, &options.limits)?, Goal::Gradient)?.idle_passes)
        })
    }

    /// The attributes on the parameters of the entry, and a program of its data that gives their arguments.
    #[doc(hidden)]
    pub fn attributes(&self, source: &str) -> Result<Option<(Vec<types::typed::Attribute>, Program)>, Error> {
        let attributes = self.run(source, |_, typed| Ok(typed.attributes.clone()))?;
        if attributes.is_empty() {
            return Ok(None);
        }
        Ok(Some((attributes, Self { gathers_attributes: true, ..self.clone() }.program(source)?)))
    }

    /// The result is large, so it goes to the heap before it leaves the compiler's stack.
    fn compile(&self, source: &str, goal: Goal) -> Result<Arc<Compiled>, Error> {
        self.run(source, |options, typed| {
            let lowered = lower(typed, goal, &options.limits)?;
            self.hosts.link(&lowered, &options.limits)?;
            Compiled::new(lowered, goal, options, self.clone(), source).map(Arc::new)
        })
    }

    /// Checks the source, and hands it to the later stages with the options that hold for them.
    pub(crate) fn run<T>(
        &self,
        source: &str,
        stages: impl FnOnce(&Options, &types::typed::Program) -> Outcome<T>,
    ) -> Result<T, Error> {
        let compile = |limits| {
            let mut typed = types::check(self.files(source), self.entry.as_deref(), &limits)?;
            let parameters = typed.entry_mut().into_iter().flat_map(|entry| &mut entry.parameters);
            parameters.for_each(|parameter| parameter.is_data |= self.fixed.contains(&parameter.name));
            if self.gathers_attributes {
                typed.entry = typed.attribute_arguments.unwrap_or(typed.entry);
            }
            stages(&self.clone().limits(limits), &typed)
        };
        deadline::within(self.limits.timeout, || run_compiler(&self.limits, compile))
            .map_err(|diagnostic| Error::among(diagnostic, self.files(source)))
    }

    /// Readies a program for the code generator.
    fn finish(&self, lowered: &mut Lowered, goal: Goal) -> Outcome<pipeline::Finished> {
        let roots = lowered.roots.all();
        pipeline::run(&mut lowered.program, &roots, pipeline::Destination::of(&roots, goal), &self.settings())
    }

    pub(super) fn keeps_data_work(&self) -> bool {
        self.keep_data_work && self.specializes()
    }

    pub(super) fn specializes(&self) -> bool {
        self.specialize && self.optimize
    }

    pub(super) fn settings(&self) -> pipeline::Settings {
        let Self { optimize, verify, audit, eager, small_parts, limits, .. } = *self;
        pipeline::Settings { optimize, verify, audit, eager, small_parts, fma: self.level.has_fma(), limits }
    }

    pub(super) fn codegen(&self) -> codegen::Options {
        let Self { level, threads, small_parts, narrow, verify: frees_all, .. } = *self;
        codegen::Options { level, threads, frees_all, small_parts, narrow, ..codegen::Options::default() }
    }
}
