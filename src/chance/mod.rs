//! Random choices, from IR to IR. Each handler becomes a call to plain code, which is optimised and differentiated as
//! any other.
//!
//! [`model`] gathers the code under a handler and drops what its result does not need, and [`names`] gives each real
//! that has a derivative an identity, so that states can be compared. Then [`sample`] threads a generator through it, or
//! it is summed exactly:
//!
//! | file | construct | method |
//! |---|---|---|
//! | [`reduce`] | a sequence | nested loops over the choices, with a table of states wherever some choice is forgotten |
//! | [`loops`] | a counted loop | a product if the iterations are independent, else a table from one to the next |
//! | [`chains`] | a counted loop whose transitions repeat | their matrix, found once, and the forward algorithm |
//! | [`equations`] | any other loop, and recursion | an equation for each state, solved by the prelude |

mod activity;
mod chains;
mod equations;
mod loops;
mod model;
mod names;
mod paths;
mod reduce;
mod sample;
mod writer;

use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::ir::{Chance, Effects, FuncId, Inst, Mask, Op, Program, Ty, Value};
use crate::source::Span;
use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;
use std::rc::Rc;
use writer::Writer;

/// The source's name for each value that a variable holds.
pub type Labels = FxHashMap<Value, Rc<str>>;

/// What lowering provides.
pub trait Host {
    fn program(&mut self) -> &mut Program;

    /// A prelude function that has no generics, with the span that its errors point at.
    fn prelude(&mut self, name: &str, site: Span) -> Outcome<FuncId>;

    /// Counts operations against the limit.
    fn spend(&mut self, operations: usize, span: Span) -> Outcome<()>;
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Method {
    Exact,
    Sampled,
}

/// A function with effects, as plain code that gives some of its results.
///
/// Its parameters are followed by a [name](names) for each that is active, and then by the factor of a tick or by the
/// sampler's run. Its results are followed by a name for each that holds reals, and then by the weight or the run.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Version {
    func: FuncId,
    wanted: Mask,
    method: Method,
}

/// Removes every handler and effect from what `entry` reaches. Derivatives may be taken in its `differentiated` leaves.
pub fn expand(
    host: &mut dyn Host,
    (entry, differentiated): (FuncId, Mask),
    labels: FxHashMap<FuncId, Labels>,
) -> Outcome<()> {
    let program = host.program();
    let funcs = program.reachable(&[entry]);
    let calls = model::Calls::new(program, &funcs);
    calls.reject_unhandled(program, entry, &funcs)?;
    let (effects, active) = (Effects::new(program, &[entry]), activity::of_parameters(program, entry, differentiated));
    let (versions, helpers, spellers, unhandled, serial) = Default::default();
    let mut expander =
        Expander { host, calls, effects, active, labels, versions, helpers, spellers, unhandled, serial };
    let mut pending: Vec<_> = funcs.into_iter().filter(|&func| !expander.calls.effectful.contains(func)).collect();
    // Versions are made from the functions as they were written, so those change last.
    let mut handled = Vec::new();
    while let Some(func) = pending.pop() {
        handled.extend(expander.handle(func)?.map(|new| (func, new)));
        pending.append(&mut expander.unhandled);
    }
    handled.into_iter().for_each(|(func, new)| expander.host.program().funcs[func] = new);
    Ok(())
}

struct Expander<'a> {
    host: &'a mut dyn Host,
    calls: model::Calls,
    effects: Effects,
    /// The parameters of each function that some derivative may follow.
    active: FxHashMap<FuncId, Mask>,
    labels: FxHashMap<FuncId, Labels>,
    versions: FxHashMap<Version, FuncId>,
    helpers: FxHashMap<&'static str, FuncId>,
    /// The function that spells each type of box.
    spellers: FxHashMap<crate::ir::BoxId, FuncId>,
    /// New functions, which may hold handlers themselves.
    unhandled: Vec<FuncId>,
    /// The last number that was taken to tell names apart.
    serial: i64,
}

impl Expander<'_> {
    /// The function with a call in place of each handler, if it has any.
    fn handle(&mut self, id: FuncId) -> Outcome<Option<crate::ir::Func>> {
        let mut handlers = Vec::new();
        let func = &self.host.program().funcs[id];
        func.body.visit(&mut |inst| handlers.extend(handler(inst).map(|handler| (handler, inst.span))));
        if handlers.is_empty() {
            return Ok(None);
        }
        let (mut func, mut versions) = (func.clone(), Vec::new());
        for ((callee, method), span) in handlers {
            let results = self.host.program().funcs[callee].result_types();
            let version = self.version(Version { func: callee, wanted: vec![true; results.len()], method }, span)?;
            let names = results.iter().filter(|&&ty| self.host.program().boxes.holds_reals(ty)).count();
            versions.push((version, self.active[&callee].clone(), results.len(), names, method));
        }
        let mut versions = versions.into_iter();
        func.body.visit_mut(&mut |inst| {
            let Some((version, active, results, names, method)) = handler(inst).and_then(|_| versions.next()) else {
                return;
            };
            // What the closure captures is all distinct, for all that is known.
            let captured = (0..active.len()).filter(|&k| active[k]).map(names::of_capture);
            inst.args.insert_many(active.len(), captured.map(|name| func.values.constant(Ty::INT, name)));
            let ty = if method == Method::Exact { Ty::INT.array() } else { Ty::INT };
            inst.results.insert_many(results, (0..names).map(|_| func.values.fresh(ty)));
            inst.op = Op::Call(version);
        });
        Ok(Some(func))
    }

    fn version(&mut self, version: Version, span: Span) -> Outcome<FuncId> {
        if let Some(&id) = self.versions.get(&version) {
            return Ok(id);
        }
        if self.helpers.is_empty() {
            for (name, key) in crate::prelude::family("_chance_") {
                self.helpers.insert(key.trim_end_matches("_apart"), self.host.prelude(name, span)?);
            }
        }
        let id = self.host.program().reserve();
        self.versions.insert(version.clone(), id);
        let (mut writer, mut model) = model::gather(self, &version, span)?;
        names::name_reals(&mut writer, &mut model);
        let funcs = match version.method {
            Method::Exact => vec![(id, writer.table_function(model)?)],
            Method::Sampled => writer.samplers(model, id)?,
        };
        for (id, func) in funcs {
            self.host.spend(func.body.size(), span)?;
            self.host.program().funcs[id] = func;
            self.unhandled.push(id);
        }
        crate::deadline::check().map(|()| id)
    }
}

fn handler(inst: &Inst) -> Option<(FuncId, Method)> {
    match inst.op {
        Op::Chance(Chance::Table(func)) => Some((func, Method::Exact)),
        Op::Chance(Chance::Sample(func)) => Some((func, Method::Sampled)),
        _ => None,
    }
}

/// Whether an operation is an effect, or calls one of these functions.
fn is_effect(op: &Op, effectful: &EntitySet<FuncId>) -> bool {
    match *op {
        Op::Chance(chance) => chance.is_effect(),
        Op::Call(func) | Op::Checkpoint(func) => effectful.contains(func),
        _ => false,
    }
}

fn misuse(message: &str, span: Span, help: &str) -> Diagnostic {
    Diagnostic::new(ErrorKind::Type, message).at(span).help(help)
}

impl Writer<'_, '_> {
    /// The version of a call's function that gives all its results, since a call has lost those that nothing uses.
    fn version_of(&mut self, call: &Inst, method: Method) -> Outcome<FuncId> {
        let Op::Call(func) = call.op else { unreachable!("only a call has a function") };
        let wanted = self.wanted[&(func, call.results.first().copied())].clone();
        self.expander.version(Version { func, wanted, method }, call.span)
    }
}
