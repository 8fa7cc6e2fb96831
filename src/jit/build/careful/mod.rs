//! The builds for calls that meet a tie or a NaN, as [`ad::singular`](crate::ad::singular) describes them.

mod resolver;
mod verdict;

pub use verdict::Findings;

use gradlift_runtime::{Context, Failure, probe};

use crate::ad::singular::{Care, Site, has_sides};
use crate::codegen::{self, Code};
use crate::deadline;
use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::ir::{FuncId, Program};
use crate::jit::Options;
use crate::jit::compiled::Root;
use crate::jit::lazy::Lazy;
use crate::jit::stack::run_compiler;
use crate::opt::Delivery;
use crate::pipeline;
use resolver::{LimitCode, Resolver};

/// Each is compiled at first need.
pub struct Careful {
    /// As the fast build was given it.
    program: Program,
    roots: Vec<FuncId>,
    has_sides: [Lazy<bool>; 3],
    builds: [[Lazy<Outcome<Built>>; 4]; 3],
}

struct Built {
    code: Code,
    sites: Vec<(Site, Lazy<Outcome<LimitCode>>)>,
}

/// A root, how the fast build delivers its result, and the care to take.
pub type Request = (Root, Option<Delivery>, Care);

impl Careful {
    pub fn new(program: Program, roots: &[FuncId]) -> Careful {
        Careful { program, roots: roots.to_vec(), has_sides: Default::default(), builds: Default::default() }
    }

    /// Makes a call by `enter`, in code that takes the arguments of the fast build. Gives `None` if it needs more care.
    pub fn call(
        &self,
        options: &Options,
        (root, delivery, care): Request,
        runtime: &mut Context,
        enter: impl FnOnce(&mut Context, &Code) -> Result<(), Failure>,
    ) -> Outcome<Option<Findings>> {
        if care == Care::Sided && !self.has_sides[root as usize].get_or_init(|| self.finds_sides(options, root)) {
            return Ok(None);
        }
        let build = || compile(options, |options| self.build(options, root, delivery, care));
        let Built { code, sites } =
            self.builds[root as usize][care as usize - 1].get_or_init(build).as_ref().map_err(Clone::clone)?;
        let mut resolver = Resolver::new(&self.program, options, sites, runtime.leader());
        let outcome =
            probe::listen(&mut |index, word, reals| resolver.hear(index, word, reals), || enter(runtime, code));
        let findings = resolver.finish()?;
        match outcome.map_err(|failure| code.diagnose(&failure)) {
            Ok(()) => Ok(Some(findings)),
            Err(None) if care <= Care::Sided => Ok(None),
            // One side may be out of the domain.
            Err(Some(Diagnostic { kind: ErrorKind::Runtime | ErrorKind::Assert, .. })) if care == Care::Sided => {
                Ok(None)
            }
            Err(None) => Err(Diagnostic::new(ErrorKind::Internal, "exact code asked to be run again")),
            Err(Some(fault)) => Err(fault),
        }
    }

    fn finds_sides(&self, options: &Options, root: Root) -> bool {
        compile(options, |_| Ok(has_sides(&self.program, self.roots[root as usize]))).unwrap_or(false)
    }

    fn build(&self, options: &Options, root: Root, delivery: Option<Delivery>, care: Care) -> Outcome<Built> {
        let (mut program, mut roots) = (self.program.clone(), self.roots[..=root as usize].to_vec());
        let is_gradient = delivery.filter(|_| care <= Care::Sided).map(|_| root == Root::First);
        let (sites, finished) =
            pipeline::run_carefully(&mut program, &mut roots, care, is_gradient, &options.settings())?;
        if finished.delivery.is_some() && finished.delivery != delivery {
            return self.build(options, root, None, care);
        }
        let code = guarded(options, &program, roots[root as usize])?;
        Ok(Built { code, sites: sites.into_iter().map(|site| (site, Lazy::default())).collect() })
    }
}

fn compile<T>(options: &Options, stages: impl FnOnce(&Options) -> Outcome<T>) -> Outcome<T> {
    let stages = |limits| stages(&options.clone().limits(limits));
    deadline::within(options.limits.timeout, || run_compiler(&options.limits, stages))
}

fn guarded(options: &Options, program: &Program, root: FuncId) -> Outcome<Code> {
    codegen::compile(program, &[root], &codegen::Options { guarded: true, ..options.codegen() })
}
