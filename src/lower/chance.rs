//! Effects and handlers. They are written as they stand, and [`crate::chance`] removes them once the program is whole.

use super::body::{Body, Spread};
use super::data::leaves_of;
use super::functions::Code;
use super::instances::Use;
use super::jumps::Flow;
use super::mono::TypeId;
use super::{Lowering, Parameter};
use crate::chance::{self, Host};
use crate::error::Outcome;
use crate::ir::{Chance, FuncId, List, Op, Program, Ty};
use crate::source::Span;

impl Body<'_, '_> {
    pub fn chance(&mut self, name: &str, arguments: &[Spread]) -> Flow<List> {
        let (chance, results) = match (name, arguments) {
            ("_flip", _) => (Chance::Flip, vec![Ty::BOOL]),
            ("_choose", _) => (Chance::Choose, vec![Ty::INT]),
            ("_weigh_run", _) => (Chance::Weigh, Vec::new()),
            ("observe", _) => (Chance::Observe, Vec::new()),
            ("tick", _) => (Chance::Tick, Vec::new()),
            ("_table", [function, _]) => {
                let (func, results) = self.callee(function)?;
                (Chance::Table(func), results.into_iter().chain([Ty::REAL; 2]).map(Ty::array).collect())
            }
            ("_sample", [function, run]) => {
                let (func, results) = self.callee(function)?;
                (Chance::Sample(func), [results, self.b.values.types(&run.leaves)].concat())
            }
            _ => unreachable!("`{name}` is not an intrinsic"),
        };
        Ok(self.b.inst(Op::Chance(chance), &leaves_of(arguments), Vec::new(), &results))
    }

    /// Notes the variable that first held each value, for the errors of a handler.
    pub fn keep_labels(&mut self, func: FuncId) {
        let Some(labels) = self.lowering.labels.as_mut().filter(|_| self.site.is_none()) else { return };
        let locals = &self.lowering.all.instances[self.instance].function.locals;
        let held = self.locals.history.iter().rev();
        labels.insert(func, held.map(|&(leaf, local)| (leaf, locals[local.0 as usize].name[..].into())).collect());
    }
}

impl Lowering<'_> {
    pub(super) fn makes_choices(&self) -> bool {
        let names = ["_flip", "_choose", "_weigh_run", "observe", "tick", "_table", "_sample"];
        let ids = names.map(|name| self.typed.prelude_function(name));
        self.all.instances.values().any(|instance| ids.contains(&Some(instance.of.id)))
    }

    pub(super) fn handle_choices(&mut self, entry: FuncId, parameters: &[Parameter]) -> Outcome<()> {
        let Some(labels) = self.labels.take() else { return Ok(()) };
        let leaves =
            |it: &Parameter| self.layouts[it.layout].leaves.iter().map(|_| it.is_differentiated).collect::<Vec<_>>();
        let differentiated = parameters.iter().flat_map(leaves).collect();
        chance::expand(self, (entry, differentiated), labels)
    }
}

impl Host for Lowering<'_> {
    fn program(&mut self) -> &mut Program {
        &mut self.program
    }

    fn prelude(&mut self, name: &str, site: Span) -> Outcome<FuncId> {
        let id = self.typed.prelude_function(name).expect("in the prelude");
        let instance = self.all.root(Use { id, generics: TypeId::UNIT, site: Some(site) })?;
        let (scratch, mut func) = (self.program.reserve(), None);
        self.define(scratch, name, (instance, site), |body| {
            func = Some(body.func(Code::Instance(instance)));
            Ok(List::new())
        })?;
        self.write_queued().map(|()| func.expect("just asked for"))
    }

    fn spend(&mut self, operations: usize, span: Span) -> Outcome<()> {
        self.budget.spend(operations, span)
    }
}
