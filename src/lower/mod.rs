//! From the typed program to the first-order IR: monomorphisation, closure conversion and defunctionalization.
//!
//! It goes in two steps. [`instances`] and [`flow`] find every instance of a function that the entry reaches, and
//! which closures can flow to each function type ([`sets`]). Then each instance is written as an IR function by a
//! [`Body`](body::Body), with every value spread over leaves as its [`layout`] says.
//!
//! # Flat goals
//!
//! Every goal but [`Goal::Run`] works on flat vectors, and the generated code does all the marshalling of a call.
//!
//! - `x` is the reals of the differentiated parameters: in order of declaration, each depth first. It is passed as
//!   [`Lowered::input`] says, and so are directions and gradients. A vector of the wrong length is a run-time error.
//! - `bound` is the leaves of every parameter, in order. For a differentiated parameter they are a template, which
//!   gives lengths, constructors, ints and bools. Its reals are never read, so a `[real]` leaf need only have a length.
//! - `y` is the reals of the result, depth first, returned as [`Lowered::output`] says.

mod arithmetic;
mod arrange;
mod body;
mod budget;
mod chance;
mod control;
mod data;
mod debugging;
mod derivatives;
mod distance;
mod equality;
mod expressions;
mod externs;
mod flat;
mod flow;
mod functions;
mod goals;
mod instances;
mod intrinsics;
mod jumps;
pub mod layout;
mod locals;
mod loops;
mod mono;
mod nesting;
mod output;
mod patterns;
mod places;
mod rules;
mod sets;
#[cfg(test)]
mod tests;
mod visit;

use crate::error::Outcome;
use crate::ir::{self, FuncId, List};
use crate::limits::Limits;
use crate::source::Span;
use crate::types::typed;
use budget::Budget;
use cranelift_entity::PrimaryMap;
pub use debugging::Trace;
use functions::{Code, Queued};
use goals::Entry;
use gradlift_runtime::pool::LARGEST_BLOCK;
use instances::{InstanceId, Instances, Use};
use layout::{LayoutId, Layouts};
use mono::TypeId;
use rustc_hash::{FxHashMap, FxHashSet};
use sets::Node;

/// What to compile. It settles which [`Roots`] exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    /// The entry as it is written. One that has a gradient gets the value root of that goal, so both round alike.
    Run,
    /// Its root cannot be differentiated.
    Function,
    /// This goal and the two second derivatives need a result of type `real`.
    Gradient,
    Jacobian,
    Hvp,
    Hessian,
}

pub struct Lowered {
    pub program: ir::Program,
    pub roots: Roots,
    /// `(leaves of every parameter) -> leaves of the result`
    pub entry: FuncId,
    /// Whether it takes a real that is differentiated, and gives one real.
    pub has_gradient: bool,
    /// If the entry reaches a `dbg`.
    pub trace: Option<Trace>,
    pub layouts: Layouts,
    pub parameters: Vec<Parameter>,
    pub result: LayoutId,
    pub input: Flat,
    pub output: Flat,
}

/// The functions that the host calls.
#[derive(Clone, Copy, Debug)]
pub struct Roots {
    /// `(x, bound) -> y`. For [`Goal::Run`], the entry itself unless it has a gradient.
    pub value: FuncId,
    /// `(x, bound) -> (value, gradient)`, for [`Goal::Gradient`], [`Goal::Hvp`] and [`Goal::Hessian`].
    pub gradient: Option<FuncId>,
    /// `(x, bound) -> (y, [[real]])` with a row per output, for [`Goal::Jacobian`].
    pub jacobian: Option<FuncId>,
    /// `(x, bound, direction) -> (value, gradient, Hessian times direction)`, for [`Goal::Hvp`].
    pub hvp: Option<FuncId>,
    /// `(x, bound) -> (value, gradient, [[real]])`, for [`Goal::Hessian`].
    pub hessian: Option<FuncId>,
}

impl Roots {
    /// Those that exist, in the order of the fields.
    pub fn all(&self) -> Vec<FuncId> {
        [Some(self.value), self.gradient, self.jacobian, self.hvp, self.hessian].into_iter().flatten().collect()
    }
}

/// A parameter of the entry.
#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    /// It holds reals and is not `data`.
    pub is_differentiated: bool,
    pub layout: LayoutId,
    pub span: Span,
}

/// How a flat vector is passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flat {
    /// This many leaves of type `real`, because no real is inside an array or an enum.
    Scalars(usize),
    /// One `[real]`. If the only differentiated parameter is a `[real]`, its template is not used at all.
    Vector,
}

pub fn lower(typed: &typed::Program, goal: Goal, limits: &Limits) -> Outcome<Lowered> {
    lower_with_rules(typed, goal, limits, 1)
}

/// Starts again with deeper rules for as long as derivatives reach past them.
fn lower_with_rules(typed: &typed::Program, goal: Goal, limits: &Limits, rule_depth: usize) -> Outcome<Lowered> {
    let infer = |with_jets| -> Outcome<_> {
        let mut all = Instances::new(typed, limits, with_jets, rule_depth)?;
        Ok((all.root(Use { id: typed.entry, generics: TypeId::UNIT, site: None })?, all))
    };
    // What jets need is left out of programs that take none.
    let (mut instance, mut all) = infer(false)?;
    let jet = typed.prelude_function("jet");
    if all.instances.values().any(|instance| Some(instance.of.id) == jet) {
        (instance, all) = infer(true)?;
    }
    let mut lowering = Lowering::new(all, limits);
    lowering.labels = lowering.makes_choices().then(FxHashMap::default);
    let entry = lowering.entry(instance)?;
    let (scratch, mut roots) = (lowering.program.reserve(), None);
    lowering.define(scratch, "roots", (instance, typed.function(typed.entry).span), |body| {
        roots = Some((body.roots(&entry, goal)?, body.func(Code::Instance(instance)), body.has_gradient(&entry)));
        Ok(List::new())
    })?;
    lowering.write_queued()?;
    lowering.reject_endless_nesting()?;
    let Entry { parameters, result, input, output } = entry;
    let (roots, entry, has_gradient) = roots.expect("just written");
    if rule_depth < nesting::DEEPEST_RULE && lowering.needs_deeper_rules(&roots.all()) {
        return lower_with_rules(typed, goal, limits, rule_depth + 1);
    }
    lowering.handle_choices(entry, &parameters)?;
    let Lowering { mut program, layouts, prints, .. } = lowering;
    let trace = prints.then(|| Trace::split_off(&mut program, roots.value));
    Ok(Lowered { program, trace, roots, entry, has_gradient, layouts, parameters, result, input, output })
}

/// What all the functions being written share.
struct Lowering<'a> {
    typed: &'a typed::Program,
    all: Instances<'a>,
    program: ir::Program,
    budget: Budget,
    nesting: usize,
    /// An array of more reals than this cannot be allocated.
    longest_result: i64,

    layouts: Layouts,
    layout_of: FxHashMap<Node, LayoutId>,
    node_of: PrimaryMap<LayoutId, Node>,
    /// Those known to be built from reals.
    leafwise: FxHashSet<LayoutId>,

    funcs: FxHashMap<Code, FuncId>,
    queue: Vec<Queued>,
    helpers: FxHashMap<body::Helper, FuncId>,
    /// What the prelude's `_flat_function` calls.
    flat_function: Option<FuncId>,
    has_derivatives: bool,
    /// Whether there is a `dbg`.
    prints: bool,
    /// The names of each function's values, if the program makes random choices.
    labels: Option<FxHashMap<FuncId, crate::chance::Labels>>,
    user_rules: FxHashSet<FuncId>,
    /// The bodies of the instances whose rules were left out.
    past_rule_depth: FxHashSet<FuncId>,
}

impl<'a> Lowering<'a> {
    fn new(all: Instances<'a>, limits: &Limits) -> Self {
        Lowering {
            typed: all.sets.types.typed,
            all,
            program: ir::Program::default(),
            budget: Budget::new(limits),
            nesting: limits.nesting,
            longest_result: (limits.memory_bytes.min(LARGEST_BLOCK) / size_of::<f64>()) as i64,
            layouts: Layouts::new(),
            layout_of: FxHashMap::default(),
            node_of: PrimaryMap::new(),
            leafwise: FxHashSet::default(),
            funcs: FxHashMap::default(),
            queue: Vec::new(),
            helpers: FxHashMap::default(),
            flat_function: None,
            has_derivatives: false,
            prints: false,
            labels: None,
            user_rules: FxHashSet::default(),
            past_rule_depth: FxHashSet::default(),
        }
    }

    fn entry(&mut self, instance: InstanceId) -> Outcome<Entry> {
        let instance = &self.all.instances[instance];
        let (function, nodes, result) = (instance.function, instance.parameters.clone(), instance.result);
        let describe = |(parameter, node): (&typed::Parameter, Node)| {
            let (layout, is_data) = (self.layout(node, parameter.span)?, parameter.is_data);
            let is_differentiated = !is_data && self.layouts[layout].holds_reals;
            Ok(Parameter { name: parameter.name.clone(), is_differentiated, layout, span: parameter.span })
        };
        let parameters: Vec<_> = function.parameters.iter().zip(nodes).map(describe).collect::<Outcome<_>>()?;
        let result = self.layout(result, function.span)?;
        let differentiated = parameters.iter().filter(|parameter| parameter.is_differentiated);
        let input = self.flat(&differentiated.map(|parameter| parameter.layout).collect::<Vec<_>>());
        Ok(Entry { parameters, result, input, output: self.flat(&[result]) })
    }
}
