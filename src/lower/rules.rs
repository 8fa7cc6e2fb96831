//! Functions that have a derivative by hand. Their rules are adapted to take and give only the leaves that hold reals.

use super::body::{Body, Spread};
use super::data::leaves_of;
use super::functions::Code;
use super::instances::{Instance, InstanceId};
use super::jumps::Flow;
use crate::error::Outcome;
use crate::ir::{FuncId, List, Op, Rule, Ty};
use std::sync::Arc;

impl<'a> Body<'a, '_> {
    /// Calls the body of the current instance, under its rule.
    pub fn ruled_call(&mut self, parameters: &[Spread]) -> Flow<List> {
        let Instance { function, tangent, pullback, jet, result, .. } = self.lowering.all.instances[self.instance];
        self.at(function.rule.as_ref().expect("a rule").span);
        let result = self.lowering.layout(result, self.b.span)?;
        if self.site.is_none() {
            let mut layouts = parameters.iter().map(|parameter| parameter.layout).chain([result]);
            layouts.try_for_each(|layout| self.require_no_function(layout, "#[derivative]"))?;
        }
        let func = self.func(Code::Unruled(self.instance));
        let results = self.layout(result).leaves.clone();
        let tangent = self.adaptor(tangent.expect("a rule"), |this, x| {
            let x = leaves_of(x);
            let dx = this.b.params(&this.real_types(&this.b.values.types(&x)));
            Ok(this.complete(&x, &dx))
        })?;
        // The prelude's pullbacks never read the other leaves of the cotangent.
        let cotangents = |this: &mut Body, _: &[Spread]| {
            let leaves = results.iter().zip(this.real_mask(&results));
            Ok(leaves.map(|(&ty, is_real)| if is_real { this.b.param(ty) } else { this.b.blank(ty) }).collect())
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
