//! Compiles the functions of a program, callees first, into one image.

use super::assemble::{Assembled, MOST_THREADS, Written, assemble_all};
use super::calls::CallGraph;
use super::emit::{self, Convention, Sequence};
use super::failure::Sites;
use super::link::{Image, Symbol};
use super::ownership::Flow;
use super::stubs::{Stub, Stubs};
use super::target::Target;
use super::x86::Intrinsic;
use super::{Code, Options};
use crate::error::Outcome;
use crate::ir::{BoxId, FuncId, Op, ParallelLoop, Program};
use cranelift_codegen::ir::{ExternalName, Function};
use cranelift_entity::SecondaryMap;
use cranelift_frontend::FunctionBuilderContext;
use gradlift_runtime::layout::{BOX_HEADER_WORDS, BoxLayout, WORD};
use gradlift_runtime::pool::class_of;
use gradlift_runtime::split::Plan;
use gradlift_runtime::{Entry, Native};
use rustc_hash::FxHashMap;
use std::fmt::Write;
use std::num::NonZero;
use std::sync::Arc;

/// The most stack that a call takes from its caller's thread.
const SMALL_STACK: usize = 16 << 10;
/// The stack that the runtime takes between a function and the body of its loop.
const RUNTIME_STACK: usize = 4 << 10;
/// The instructions, outside the largest function, that pay for starting a thread.
const SHARED_WORK: usize = 300;
/// The instructions of a program that is worth making smaller.
const LARGE_PROGRAM: usize = 6000;

/// What a function needs, with all that it calls.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    pub fails: bool,
    pub context: bool,
    pub unbounded_stack: bool,
    /// About how many operations it runs without looking for an interruption.
    pub work: usize,
}

impl Needs {
    pub fn include(&mut self, other: Needs) {
        self.fails |= other.fails;
        self.context |= other.context;
        self.unbounded_stack |= other.unbounded_stack;
    }
}

/// Where the fields of a type of box lie.
pub struct BoxShape {
    /// In bytes from the header.
    pub offsets: Vec<usize>,
    pub size: usize,
    pub layout: BoxLayout,
}

/// The data that generated code points into.
#[derive(Default)]
pub struct Tables {
    boxes: FxHashMap<BoxId, Arc<BoxShape>>,
    /// Each with the body of its loop.
    plans: Vec<(FuncId, Arc<Plan>)>,
    /// Each with whether it can fail.
    pub sequences: FxHashMap<Sequence, (Stub, bool)>,
}

/// What the functions being compiled share.
pub struct Unit<'a> {
    pub program: &'a Program,
    pub options: &'a Options,
    pub target: &'static Target,
    pub calls: &'a CallGraph,
    pub flow: &'a Flow,
    pub stubs: &'static Stubs,
    pub tables: Tables,
    /// The instructions of all functions, and of the largest.
    size: usize,
    largest: usize,
    pub sites: Sites,
    pub needs: SecondaryMap<FuncId, Needs>,
    pub symbols: FxHashMap<FuncId, (Symbol, Convention)>,
    /// What the code calls by address, for listings.
    pub names: FxHashMap<usize, String>,
    listing: String,
}

pub fn compile(program: &Program, roots: &[FuncId], options: &Options) -> Outcome<Code> {
    let target = Target::get(options.level, options.narrow);
    let calls = &CallGraph::new(program, roots);
    let sizes: Vec<_> = calls.funcs().map(|func| program.funcs[func].body.size()).collect();
    let mut unit = Unit {
        program,
        options,
        target,
        calls,
        flow: &Flow::new(program, calls),
        stubs: target.stubs()?,
        tables: Tables::default(),
        size: sizes.iter().sum(),
        largest: sizes.into_iter().max().unwrap_or(0),
        sites: Sites::new(program.call_sites.clone()),
        needs: SecondaryMap::new(),
        symbols: FxHashMap::default(),
        names: FxHashMap::default(),
        listing: String::new(),
    };
    let (image, entries) = unit.define_all(roots)?;
    Ok(Code { entries, sites: unit.sites, listing: unit.listing, _image: image, _tables: unit.tables })
}

impl Unit<'_> {
    pub fn box_shape(&mut self, id: BoxId) -> Arc<BoxShape> {
        let measure = || {
            let (mut size, mut offsets, mut references) = (BOX_HEADER_WORDS * WORD, Vec::new(), Vec::new());
            for &field in self.program.boxes.fields(id) {
                offsets.push(size);
                references.extend(field.is_heap().then_some(size));
                size += field.words() * WORD;
            }
            Arc::new(BoxShape {
                offsets,
                size,
                layout: BoxLayout { class: class_of(size), references: references.into() },
            })
        };
        self.tables.boxes.entry(id).or_insert_with(measure).clone()
    }

    /// Whether a function calls the code that manages memory, outside its innermost loops. A leaf or a recursion may do
    /// little else, and would be slowed.
    pub fn outlines(&self, func: FuncId) -> bool {
        let is_large = self.size > LARGE_PROGRAM && !self.calls.group(func).recursive;
        self.options.small_parts || is_large && self.program.funcs[func].body.any(&mut |inst| inst.op.is_loop_or_call())
    }

    /// The address of the plan for a loop.
    pub fn plan(&mut self, parallel: &ParallelLoop) -> usize {
        let (body, mut captures, mut word) = (&self.program.funcs[parallel.func], Vec::new(), 2);
        for (&ty, &capture) in body.param_types()[2..].iter().zip(&parallel.captures) {
            captures.extend(ty.is_heap().then_some((word, capture)));
            word += ty.words();
        }
        let (sums, big_stack) = (body.body.results.len(), None);
        let plan = Arc::new(Plan { block: parallel.block, words: word, sums, captures: captures.into(), big_stack });
        self.tables.plans.push((parallel.func, plan.clone()));
        Arc::as_ptr(&plan).expose_provenance()
    }

    fn define_all(&mut self, roots: &[FuncId]) -> Outcome<(Image, Vec<Entry>)> {
        let machine = (self.target, self.options.listing);
        let (root_needs, all) = assemble_all(machine, self.helpers(), |assemble| self.write_all(roots, assemble))?;
        let (mut stacks, mut entries) = (SecondaryMap::new(), Vec::new());
        for Assembled { func, symbol, listed, .. } in &all {
            listed.iter().for_each(|(function, text)| self.list(*func, *symbol, function, text));
        }
        let image = Image::link(&self.target.isa, all.iter().map(|assembled| &assembled.object))?;

        let (inner, outer) = all.split_at(all.len() - roots.len());
        for group in inner.chunk_by(|one, other| self.calls.recurs(one.func, other.func)) {
            let most = group.iter().map(|assembled| self.stack(assembled, &stacks)).max().unwrap_or(0);
            group.iter().for_each(|assembled| stacks[assembled.func] = most);
        }
        let big_stack = |needs: Needs, stack: usize| (needs.unbounded_stack || stack > SMALL_STACK).then_some(stack);
        for (body, plan) in &mut self.tables.plans {
            Arc::get_mut(plan).expect("no code has run").big_stack = big_stack(self.needs[*body], stacks[*body]);
        }
        for (root, needs) in outer.iter().zip(root_needs) {
            entries.push(Entry {
                // SAFETY: the function was compiled with this signature.
                native: unsafe { std::mem::transmute::<*const u8, Native>(image.address(root.symbol)) },
                uses_context: needs.context,
                // A root that is also called only passes its arguments on to itself.
                big_stack: big_stack(needs, self.stack(root, &stacks).max(root.frame + stacks[root.func])),
            });
        }
        Ok((image, entries))
    }

    /// The bytes of stack that a function uses past a check of the depth, given those of its callees.
    fn stack(&self, assembled: &Assembled, stacks: &SecondaryMap<FuncId, usize>) -> usize {
        let mut deepest = 0;
        self.program.funcs[assembled.func].body.visit(&mut |inst| match &inst.op {
            Op::Call(callee) => deepest = stacks[*callee].max(deepest),
            Op::Parallel(parallel) => deepest = (stacks[parallel.func] + RUNTIME_STACK).max(deepest),
            _ => {}
        });
        assembled.frame + deepest
    }

    fn helpers(&self) -> usize {
        let shared = self.size - self.largest;
        match (shared / SHARED_WORK).min(self.options.threads.min(MOST_THREADS) - 1) {
            0 => 0,
            wanted => wanted.min(std::thread::available_parallelism().map_or(1, NonZero::get) - 1),
        }
    }

    /// Writes the functions that are called, group by group, and then the roots. Gives what the roots need.
    fn write_all(&mut self, roots: &[FuncId], assemble: &mut dyn FnMut(Written)) -> Outcome<Vec<Needs>> {
        let (calls, scratch) = (self.calls, &mut FunctionBuilderContext::new());
        let mut write = |this: &mut Self, func, convention: Convention, symbol| {
            let mut function = Function::new();
            function.signature = convention.signature(this.target, &this.program.funcs[func]);
            let needs = emit::function(this, func, convention, &mut function, scratch);
            assemble(Written { func, symbol, function });
            crate::deadline::check().map(|()| needs)
        };
        for group in &calls.groups {
            let convention = match group.funcs[0] {
                func if calls.is_called(func) => Convention::Internal,
                func if calls.parallel_loop_of(func).is_some() => Convention::Body,
                _ => continue,
            };
            let mut needs = Needs { fails: group.recursive, unbounded_stack: group.deep, ..Needs::default() };
            for &func in &group.funcs {
                self.symbols.insert(func, (Symbol::from_u32(self.symbols.len() as u32), convention));
                self.needs[func] = needs;
            }
            for &func in &group.funcs {
                let own = write(self, func, convention, self.symbols[&func].0)?;
                needs.include(own);
                needs.work = needs.work.max(own.work);
            }
            group.funcs.iter().for_each(|&func| self.needs[func] = needs);
        }
        let symbols = (self.symbols.len() as u32..).map(Symbol::from_u32);
        roots.iter().zip(symbols).map(|(&root, symbol)| write(self, root, Convention::Entry, symbol)).collect()
    }

    /// Adds a function's text to the listing, with a name beside each address and symbol that it calls.
    fn list(&mut self, func: FuncId, symbol: Symbol, function: &Function, text: &str) {
        let title = |func: FuncId| format!("{} ({func})", self.program.funcs[func].name);
        let mut names = FxHashMap::default();
        for (&address, name) in &self.names {
            let grouped = cranelift_codegen::ir::immediates::Imm64::new(address as i64).to_string();
            names.extend([grouped, format!("0x{address:x}"), address.to_string()].map(|word| (word, name.clone())));
        }
        let callees: FxHashMap<_, _> = self.symbols.iter().map(|(&func, own)| (own.0.as_u32(), func)).collect();
        for (reference, callee) in &function.dfg.ext_funcs {
            if let ExternalName::User(user) = callee.name {
                let name = match Intrinsic::of(function, reference) {
                    Some(intrinsic) => format!("{intrinsic:?}"),
                    None => title(callees[&function.params.user_named_funcs()[user].index]),
                };
                names.extend([reference.to_string(), user.to_string()].map(|word| (word, name.clone())));
            }
        }
        let kind = if self.symbols.get(&func).is_some_and(|own| own.0 == symbol) { "function" } else { "entry" };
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
