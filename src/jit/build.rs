//! A build: the program as it is optimised for one key, and its machine code.

pub mod careful;

use super::Options;

use super::compiled::{Compiled, Root};
use super::lazy::Lazy;
use super::stack::run_compiler;
use crate::codegen::{self, Code};
use crate::error::{Error, Outcome};
use crate::ir::{self, FuncId};
use crate::lower::Goal;
use crate::opt::Delivery;
use crate::pipeline;
use careful::Careful;

pub struct Build {
    program: ir::Program,
    roots: Vec<Built>,
    pub careful: Careful,
}

struct Built {
    func: FuncId,
    delivery: Option<Delivery>,
    /// Compiled at first need.
    code: Lazy<Outcome<Code>>,
}

impl Build {
    /// Belongs in a run of the compiler.
    pub fn new(mut program: ir::Program, roots: &[FuncId], goal: Goal, options: &Options) -> Outcome<Build> {
        let careful = Careful::new(program.clone(), roots);
        let destination = pipeline::Destination::of(roots, goal);
        let delivery = pipeline::run(&mut program, roots, destination, &options.settings())?.delivery;
        let built = |&func| {
            let delivery = delivery.filter(|_| destination.is_some_and(|to| to.root == func));
            Built { func, delivery, code: Default::default() }
        };
        Ok(Build { program, roots: roots.iter().map(built).collect(), careful })
    }

    /// The operations that its roots run.
    pub fn size(&self) -> usize {
        let roots: Vec<_> = self.roots.iter().map(|root| root.func).collect();
        self.program.reachable(&roots).into_iter().map(|func| self.program.funcs[func].body.size()).sum()
    }

    #[inline(always)]
    pub fn delivery(&self, root: Root) -> Option<Delivery> {
        self.roots[root as usize].delivery
    }

    #[inline(always)]
    pub fn code(&self, compiled: &Compiled, root: Root) -> Result<&Code, Error> {
        let generate = || run_compiler(&compiled.options.limits, |_| self.generate(compiled, root));
        let code = self.roots[root as usize].code.get_or_init(generate);
        code.as_ref().map_err(|fault| compiled.error(fault.clone()))
    }

    /// Compiles the code of a root, within a run of the compiler.
    pub fn compile_now(&self, compiled: &Compiled, root: Root) -> Outcome<()> {
        let code = self.generate(compiled, root)?;
        self.roots[root as usize].code.get_or_init(|| Ok(code));
        Ok(())
    }

    fn generate(&self, compiled: &Compiled, root: Root) -> Outcome<Code> {
        let code = codegen::compile(&self.program, &[self.roots[root as usize].func], &compiled.options.codegen())?;
        compiled.direct.iter().for_each(|direct| direct.offer(root, code.entry(0)));
        Ok(code)
    }
}
