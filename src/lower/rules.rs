//! Functions that have a derivative by hand. Their rules are adapted to take and give only the leaves that hold reals.

use super::body::{Body, Spread};
use super::data::leaves_of;
use super::functions::Code;
use super::instances::{Instance, InstanceId};
use super::jumps::Flow;
use super::layout::Kind;
use crate::error::Outcome;
use crate::ir::{Compare, FuncId, IntOp, List, Op, Rule, Ty, Value, shape};
use smallvec::smallvec;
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
                all.push(this.b.param(Ty::INT));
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

    /// A pullback may take a last int, with a [bit](shape::wanted_bit) for each leaf whose cotangent is wanted. This
    /// clears the other leaves of a value that starts at leaf `first`, and empties an array of which none is wanted.
    pub fn only_wanted(&mut self, value: &Spread, wanted: Value, first: usize) -> Flow<List> {
        let mut kept = List::new();
        let is_array = match &self.layout(value.layout).kind {
            Kind::Array(_) => true,
            Kind::Tuple(_) | Kind::Struct(_) if self.record_box(value.layout).is_none() => {
                for field in self.fields(value) {
                    kept.extend(self.only_wanted(&field, wanted, first + kept.len())?);
                }
                return Ok(kept);
            }
            _ => false,
        };
        let mut any = self.b.bool(false);
        for (k, &leaf) in value.leaves.iter().enumerate() {
            let [bit, two, one] = [shape::wanted_bit(first + k), 2, 1].map(|int| self.b.int(int));
            let shifted = self.b.op(Op::Checked(IntOp::Div), &[wanted, bit]);
            let odd = self.b.op(Op::Checked(IntOp::Rem), &[shifted, two]);
            let is_wanted = self.b.compare(Compare::Eq, odd, one);
            any = self.b.op(Op::Or, &[any, is_wanted]);
            kept.extend(self.branch(is_wanted, |this, is_wanted| {
                Ok(smallvec![if is_wanted || !this.holds_reals(leaf) { leaf } else { this.zero_like(leaf) }])
            })?);
        }
        if !is_array {
            return Ok(kept);
        }
        self.branch(any, |this, any| Ok(if any { kept.clone() } else { this.blanks(&this.b.values.types(&kept)) }))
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
