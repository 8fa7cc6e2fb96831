//! Functions that have a derivative by hand. Their rules are adapted to take and give only the leaves that hold reals.

#[allow(dead_code)]
#[path = "externs.rs"]
mod externs;

use super::body::{Body, Spread};
use super::data::leaves_of;
use super::functions::Code;
use super::instances::{Instance, InstanceId};
use super::jumps::Flow;
use crate::error::Outcome;
use crate::ir::{Builder, FuncId, List, Op, Program, Rule, Ty, Value, shape};
use std::sync::Arc;

impl<'a> Body<'a, '_> {
    /// Calls the body of the current instance, under its rule.
    pub fn ruled_call(&mut self, parameters: &[Spread]) -> Flow<List> {
        let Instance { function, tangent, pullback, jet, result, .. } = self.lowering.all.instances[self.instance];
        self.at(function.rule.as_ref().expect("a rule").span);
        let Some(tangent) = tangent else { return self.call_past_rule_depth(parameters) };
        let result = self.lowering.layout(result, self.b.span)?;
        if self.site.is_none() {
            let mut layouts = parameters.iter().map(|parameter| parameter.layout).chain([result]);
            layouts.try_for_each(|layout| self.require_no_function(layout, "#[derivative]"))?;
        }
        let func = self.func(Code::Unruled(self.instance));
        let results = self.layout(result).leaves.clone();
        let tangent = self.adaptor(tangent, |this, x| {
            let x = leaves_of(x);
            let dx = this.b.params(&this.real_types(&this.b.values.types(&x)));
            Ok(this.complete(&x, &dx))
        })?;
        // The prelude's pullbacks never read the other leaves of the cotangent.
        let cotangents = |this: &mut Body, parameters: &[Spread]| {
            let leaves = results.iter().zip(this.real_mask(&results));
            let mut all: List =
                leaves.map(|(&ty, is_real)| if is_real { this.b.param(ty) } else { this.b.blank(ty) }).collect();
            if pullback.is_some_and(|id| this.lowering.all.instances[id].parameters.len() > parameters.len() + 1) {
                all.extend(this.wanted(&parameters[0]));
            }
            Ok(all)
        };
        let pullback = pullback.map(|pullback| self.adaptor(pullback, cotangents)).transpose()?;
        let derivatives = |this: &mut Body, parameters: &[Spread]| {
            let (order, mut all) = (this.b.param(Ty::INT), List::new());
            for Spread { leaves, .. } in parameters {
                let types = this.real_types(&this.b.values.types(leaves));
                let given: List = types.into_iter().map(|ty| this.b.param(ty.array())).collect();
                all.extend(this.complete_each(leaves, order, &given)?);
            }
            Ok(all)
        };
        let jet = jet.map(|jet| self.adaptor(jet, derivatives)).transpose()?;
        if self.site.is_none() {
            self.lowering.user_rules.insert(tangent);
        }
        let rule = Rule { func, tangent, pullback, jet };
        Ok(self.b.inst(Op::Ruled(Arc::new(rule)), &leaves_of(parameters), Vec::new(), &results))
    }

    /// Calls the body of an instance whose rule was left out.
    fn call_past_rule_depth(&mut self, parameters: &[Spread]) -> Flow<List> {
        let (func, results) = (self.func(Code::Unruled(self.instance)), self.result_types()?);
        self.lowering.past_rule_depth.insert(func);
        Ok(self.call_func(func, &leaves_of(parameters), &results))
    }

    /// A pullback may take its first parameter once more, with 1 for each real whose cotangent is wanted and else 0.
    fn wanted(&mut self, first: &Spread) -> List {
        let mark = |&leaf| {
            if !self.holds_reals(leaf) {
                return leaf;
            }
            let flag = self.b.param(Ty::REAL);
            shape::walk(&Filled, &mut self.lowering.program, &mut self.b, &[leaf, flag])[0]
        };
        first.leaves.iter().map(mark).collect()
    }

    /// A function of the current parameters and of what `more` declares, which gives the reals of a rule's result.
    fn adaptor(
        &mut self,
        rule: InstanceId,
        more: impl FnOnce(&mut Body<'a, '_>, &[Spread]) -> Flow<List>,
    ) -> Outcome<FuncId> {
        let Instance { function, result, .. } = self.lowering.all.instances[rule];
        self.function(&function.name, |this| {
            let parameters = this.parameters()?;
            let args = [leaves_of(&parameters), more(this, &parameters)?].concat();
            let (func, results) = (this.func(Code::Instance(rule)), this.leaf_types(result)?);
            let all = this.call_func(func, &args, &results);
            Ok(this.real_leaves(&all))
        })
    }
}

/// Puts one real in the place of each.
struct Filled;

impl shape::Walk for Filled {
    const NAME: &'static str = "fill";

    fn output(&self, _: &mut Program, ty: Ty) -> Option<Ty> {
        Some(ty)
    }

    fn leaf(&self, program: &mut Program, b: &mut Builder, values: &[Value]) -> Option<List> {
        match b.ty(values[0]) {
            Ty::REAL => Some(values[1..].into()),
            ty => (!program.boxes.holds_reals(ty)).then(|| values[..1].into()),
        }
    }
}
