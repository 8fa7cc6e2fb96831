//! Compiles the functions of a program, callees first, into one module.

use super::calls::CallGraph;
use super::emit::{self, Convention};
use super::failure::Sites;
use super::ownership::Flow;
use super::target::Target;
use super::{Code, Listing, Options, tune::tune, words};
use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::ir::{BoxId, FuncId, Program, Split};
use cranelift_codegen::Context;
use cranelift_codegen::ir::ExternalName;
use cranelift_entity::SecondaryMap;
use cranelift_frontend::FunctionBuilderContext;
use cranelift_jit::JITModule;
use cranelift_module::{Module, ModuleError};
use gradlift_runtime::layout::{BOX_HEADER_WORDS, BoxLayout, WORD};
use gradlift_runtime::pool::class_of;
use gradlift_runtime::split::Plan;
use gradlift_runtime::{Entry, Native};
use rustc_hash::FxHashMap;
use std::fmt::Write;
use std::mem::ManuallyDrop;
use std::sync::{Arc, Mutex};

/// The most stack that a call takes from its caller's thread.
const SMALL_STACK: usize = 16 << 10;

/// What a function needs, with all that it calls.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    pub fails: bool,
    pub context: bool,
    pub unbounded_stack: bool,
    /// The bytes of stack that it uses past a check of the depth.
    pub stack: usize,
    /// About how many operations it runs without looking for an interruption.
    pub work: usize,
}

impl Needs {
    fn big_stack(self) -> Option<usize> {
        (self.unbounded_stack || self.stack > SMALL_STACK).then_some(self.stack)
    }

    pub fn include(&mut self, other: Needs) {
        self.fails |= other.fails;
        self.context |= other.context;
        self.unbounded_stack |= other.unbounded_stack;
        self.stack = self.stack.max(other.stack);
    }
}

/// Where the fields of a type of box lie.
pub struct BoxShape {
    /// In bytes from the header.
    pub offsets: Vec<usize>,
    pub size: usize,
    pub layout: BoxLayout,
}

/// All that generated code points into.
pub struct Memory {
    /// The lock is never contended: it only makes the module `Sync`.
    module: ManuallyDrop<Mutex<JITModule>>,
    boxes: FxHashMap<BoxId, Arc<BoxShape>>,
    plans: Vec<Arc<Plan>>,
}

impl Memory {
    pub fn module(&mut self) -> &mut JITModule {
        self.module.get_mut().expect("the lock is never taken")
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: the module is not used again, and callers of an entry vouch that its code is alive.
        unsafe { ManuallyDrop::take(&mut self.module).into_inner().expect("the lock is never taken").free_memory() }
    }
}

/// What the functions being compiled share.
pub struct Unit<'a> {
    pub program: &'a Program,
    pub options: &'a Options,
    pub target: &'static Target,
    pub calls: &'a CallGraph,
    pub flow: &'a Flow,
    pub memory: Memory,
    pub sites: Sites,
    pub needs: SecondaryMap<FuncId, Needs>,
    pub symbols: FxHashMap<FuncId, cranelift_module::FuncId>,
    /// What the code calls by address, for listings.
    pub names: FxHashMap<usize, String>,
    listing: String,
}

pub fn compile(program: &Program, roots: &[FuncId], options: &Options) -> Outcome<Code> {
    let target = Target::get(options.level);
    let calls = &CallGraph::new(program, roots);
    let mut unit = Unit {
        program,
        options,
        target,
        calls,
        flow: &Flow::new(program, calls),
        memory: Memory {
            module: ManuallyDrop::new(Mutex::new(target.module())),
            boxes: FxHashMap::default(),
            plans: Vec::new(),
        },
        sites: Sites::default(),
        needs: SecondaryMap::new(),
        symbols: FxHashMap::default(),
        names: FxHashMap::default(),
        listing: String::new(),
    };
    let entries = unit.define_all(roots)?;
    Ok(Code { entries, sites: unit.sites, listing: unit.listing, _memory: unit.memory })
}

fn explain(error: ModuleError) -> Diagnostic {
    match error {
        ModuleError::Allocation { err } => Diagnostic::new(ErrorKind::Limit, format!("no memory for code: {err}")),
        error => Diagnostic::new(ErrorKind::Internal, format!("code generation failed: {error:?}")),
    }
}

impl Unit<'_> {
    pub fn box_shape(&mut self, id: BoxId) -> Arc<BoxShape> {
        let measure = || {
            let (mut size, mut offsets, mut references) = (BOX_HEADER_WORDS * WORD, Vec::new(), Vec::new());
            for &field in self.program.boxes.fields(id) {
                offsets.push(size);
                references.extend(field.is_heap().then_some(size));
                size += words(field) * WORD;
            }
            Arc::new(BoxShape {
                offsets,
                size,
                layout: BoxLayout { class: class_of(size), references: references.into() },
            })
        };
        self.memory.boxes.entry(id).or_insert_with(measure).clone()
    }

    /// The address of the plan for a loop whose body is compiled.
    pub fn plan(&mut self, split: &Split) -> usize {
        let (body, mut captures, mut word) = (&self.program.funcs[split.func], Vec::new(), 2);
        for (&ty, &capture) in body.param_types()[2..].iter().zip(&split.captures) {
            captures.extend(ty.is_heap().then_some((word, capture)));
            word += words(ty);
        }
        let (sums, big_stack) = (body.body.results.len(), self.needs[split.func].big_stack());
        let plan = Arc::new(Plan { block: split.block, words: word, sums, captures: captures.into(), big_stack });
        self.memory.plans.push(plan.clone());
        Arc::as_ptr(&plan).expose_provenance()
    }

    fn define_all(&mut self, roots: &[FuncId]) -> Outcome<Vec<Entry>> {
        let calls = self.calls;
        let scratch = &mut (Context::new(), FunctionBuilderContext::new());
        for group in &calls.groups {
            let convention = match group.funcs[0] {
                func if calls.is_called(func) => Convention::Internal,
                func if calls.split_of(func).is_some() => Convention::Body,
                _ => continue,
            };
            let mut needs = Needs { fails: group.recursive, unbounded_stack: group.deep, ..Needs::default() };
            for &func in &group.funcs {
                let symbol = self.declare(func, convention)?;
                self.symbols.insert(func, symbol);
                self.needs[func] = needs;
            }
            for &func in &group.funcs {
                let own = self.define(func, convention, self.symbols[&func], scratch)?;
                needs.include(own);
                needs.work = needs.work.max(own.work);
            }
            group.funcs.iter().for_each(|&func| self.needs[func] = needs);
        }
        let mut defined = Vec::new();
        for &root in roots {
            let symbol = self.declare(root, Convention::Entry)?;
            defined.push((symbol, self.define(root, Convention::Entry, symbol, scratch)?));
        }
        let module = self.memory.module();
        module.finalize_definitions().map_err(explain)?;
        let entry = |(symbol, needs): (_, Needs)| Entry {
            // SAFETY: the function was compiled with this signature.
            native: unsafe { std::mem::transmute::<*const u8, Native>(module.get_finalized_function(symbol)) },
            uses_context: needs.context,
            big_stack: needs.big_stack(),
        };
        Ok(defined.into_iter().map(entry).collect())
    }

    fn declare(&mut self, func: FuncId, convention: Convention) -> Outcome<cranelift_module::FuncId> {
        let signature = convention.signature(self.target, &self.program.funcs[func]);
        self.memory.module().declare_anonymous_function(&signature).map_err(explain)
    }

    fn define(
        &mut self,
        func: FuncId,
        convention: Convention,
        symbol: cranelift_module::FuncId,
        (context, builder): &mut (Context, FunctionBuilderContext),
    ) -> Outcome<Needs> {
        crate::deadline::check()?;
        context.clear();
        context.func.signature = self.memory.module().declarations().get_function_decl(symbol).signature.clone();
        let mut needs = emit::function(self, func, convention, &mut context.func, builder);
        tune(&mut context.func);
        context.set_disasm(self.options.listing == Some(Listing::Asm));
        self.memory.module().define_function(symbol, context).map_err(explain)?;

        let compiled = context.compiled_code().expect("the function was just compiled");
        let frame = compiled.buffer.frame_layout().map_or(0, |frame| frame.frame_to_fp_offset as usize);
        // A tail call may move the frame down to make room for its arguments.
        let arguments = context.func.dfg.signatures.values().map(|signature| signature.params.len()).max();
        needs.stack += frame + 2 * WORD * (2 + arguments.unwrap_or(0));
        match self.options.listing {
            Some(Listing::Clif) => self.list(func, convention, context, &context.func.to_string()),
            Some(Listing::Asm) => self.list(func, convention, context, compiled.vcode.as_deref().unwrap_or_default()),
            None => {}
        }
        Ok(needs)
    }

    /// Adds a function's text to the listing, with a name beside each address and symbol that it calls.
    fn list(&mut self, func: FuncId, convention: Convention, context: &Context, text: &str) {
        let title = |func: FuncId| format!("{} ({func})", self.program.funcs[func].name);
        let mut names = FxHashMap::default();
        for (&address, name) in &self.names {
            let grouped = cranelift_codegen::ir::immediates::Imm64::new(address as i64).to_string();
            names.extend([grouped, format!("0x{address:x}"), address.to_string()].map(|word| (word, name.clone())));
        }
        let callees: FxHashMap<_, _> = self.symbols.iter().map(|(&func, symbol)| (symbol.as_u32(), func)).collect();
        for (reference, callee) in &context.func.dfg.ext_funcs {
            if let ExternalName::User(user) = callee.name {
                let name = title(callees[&context.func.params.user_named_funcs()[user].index]);
                names.extend([reference.to_string(), user.to_string()].map(|word| (word, name.clone())));
            }
        }
        let kind = if convention == Convention::Entry { "entry" } else { "function" };
        _ = writeln!(self.listing, "; {kind} {}", title(func));
        for line in text.lines().filter(|line| !line.trim_start().starts_with("unwind")) {
            // Calls are followed by a dump of their registers.
            let line = line.split_once(", CallInfo").map_or(line, |(call, _)| call);
            _ = match line.split(|c: char| !c.is_alphanumeric() && c != '_').find_map(|word| names.get(word)) {
                Some(name) => writeln!(self.listing, "{line}  ; {name}"),
                None => writeln!(self.listing, "{line}"),
            };
        }
        self.listing.push('\n');
    }
}
