//! The derivative operators. The IR differentiates the leaves that hold reals; the others are checked and filled here.

use super::Lowering;
use super::body::{Body, Spread};
use super::data::leaves_of;
use super::functions::Code;
use super::instances::{Instance, InstanceId, Use};
use super::jumps::Flow;
use super::layout::LayoutId;
use super::mono::TypeId;
use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::ir::{Derivative, FuncId, List, Mask, Mode, Op, Rule, Ty, Value, shape};
use crate::prelude;
use cranelift_entity::SecondaryMap;
use petgraph::graph::{Graph, NodeIndex};
use smallvec::smallvec;
use std::sync::Arc;

impl<'a> Body<'a, '_> {
    /// With a leading underscore an operator takes closures too, as the leaves that they capture.
    pub fn derivative(&mut self, name: &str, arguments: &[Spread]) -> Flow<List> {
        match (name, arguments) {
            ("jvp" | "vjp" | "jet", [function, x, _]) | ("_differentiable", [function, x]) => {
                let result = self.result_of(function.layout)?;
                self.require_differentiable(x.layout, result)?;
            }
            ("checkpoint", [function, x]) => {
                let result = self.result_of(function.layout)?;
                [x.layout, result].into_iter().try_for_each(|layout| self.require_no_function(layout, name))?;
            }
            ("stop_gradient", [x]) => self.require_no_function(x.layout, name)?,
            _ => {}
        }
        match (name.trim_start_matches('_'), arguments) {
            ("differentiable", _) => Ok(List::new()),
            ("jvp", [function, x, dx]) => self.jvp(function, &x.leaves, &dx.leaves),
            ("vjp", [function, x, dy]) => self.vjp(function, &x.leaves, &dy.leaves),
            ("jet", [function, x, dxs]) => self.jet(function, &x.leaves, &dxs.leaves),
            ("value_and_jacobian", [function, x]) => {
                let (y, rows) = self.derive(function, &x.leaves, Mode::Jacobian, &[], &[Ty::VECTOR.array()])?;
                Ok(y.into_iter().chain(rows).collect())
            }
            ("stop_gradient", [x]) => {
                let stop = |&leaf| if self.holds_reals(leaf) { self.b.op(Op::StopGradient, &[leaf]) } else { leaf };
                Ok(x.leaves.iter().map(stop).collect())
            }
            ("checkpoint", [function, _]) => {
                let (func, results) = self.callee(function)?;
                Ok(self.b.inst(Op::Checkpoint(func), &leaves_of(arguments), Vec::new(), &results))
            }
            _ => unreachable!("`{name}` is not an intrinsic"),
        }
    }

    pub fn holds_function(&self, layout: LayoutId) -> bool {
        let sets = &self.lowering.all.sets;
        sets.types.holds_function(sets.ty(self.lowering.node_of[layout]))
    }

    fn require_no_function(&self, layout: LayoutId, name: &str) -> Outcome<()> {
        if !self.holds_function(layout) {
            return Ok(());
        }
        let message = format!("`{name}` cannot be used on `{}`, which holds a function", self.show(layout));
        Err(self.misuse(message, "pass the reals, and make the function from them where it is called"))
    }

    fn require_differentiable(&self, argument: LayoutId, result: LayoutId) -> Outcome<()> {
        let (message, help) = if self.holds_function(argument) {
            let help = "differentiate with respect to the reals that the function is made from";
            (format!("cannot differentiate with respect to `{}`, which holds a function", self.show(argument)), help)
        } else if self.holds_function(result) {
            let help = "call that function inside the one that is differentiated";
            (format!("cannot differentiate a result of type `{}`, which holds a function", self.show(result)), help)
        } else if !self.layout(argument).holds_reals {
            let help = "write a real such as `2.0`, or convert an int with `real(n)`";
            (format!("cannot differentiate with respect to `{}`, which holds no real", self.show(argument)), help)
        } else {
            return Ok(());
        };
        Err(self.misuse(message, help))
    }

    fn callee(&mut self, function: &Spread) -> Outcome<(FuncId, Vec<Ty>)> {
        let result = self.result_of(function.layout)?;
        Ok((self.func_of(function.layout), self.layout(result).leaves.clone()))
    }

    fn real_mask(&self, types: &[Ty]) -> Mask {
        types.iter().map(|&ty| self.lowering.program.boxes.holds_reals(ty)).collect()
    }

    fn real_types(&self, types: &[Ty]) -> Vec<Ty> {
        types.iter().copied().filter(|&ty| self.lowering.program.boxes.holds_reals(ty)).collect()
    }

    fn real_leaves(&self, leaves: &[Value]) -> List {
        leaves.iter().copied().filter(|&leaf| self.holds_reals(leaf)).collect()
    }

    /// The whole tangent of a value, given that of its leaves that hold reals.
    fn complete(&mut self, value: &[Value], tangents: &[Value]) -> List {
        let mut tangents = tangents.iter().copied();
        let leaf =
            |&leaf| self.holds_reals(leaf).then(|| tangents.next()).flatten().unwrap_or_else(|| self.zero_like(leaf));
        value.iter().map(leaf).collect()
    }

    fn check_other_leaves(&mut self, value: &[Value], tangent: &[Value]) {
        for (&value, &tangent) in value.iter().zip(tangent) {
            if !self.holds_reals(value) {
                shape::assert_same_shape(&mut self.lowering.program, &mut self.b, value, tangent);
            }
        }
    }

    /// Gives the function's results, then the further results of the mode: none if `x` holds no reals.
    fn derive(
        &mut self,
        function: &Spread,
        x: &[Value],
        mode: Mode,
        extra: &[Value],
        further: &[Ty],
    ) -> Flow<(List, List)> {
        let (func, results) = self.callee(function)?;
        let wrt = [vec![false; function.leaves.len()], self.real_mask(&self.b.values.types(x))].concat();
        if !wrt.contains(&true) {
            return Ok((self.apply(function, x)?, List::new()));
        }
        self.lowering.has_derivatives = true;
        let op = Op::Derive(Arc::new(Derivative { func, wrt, mode }));
        let all = self.b.inst(op, &[&function.leaves, x, extra].concat(), Vec::new(), &[&results, further].concat());
        Ok((all[..results.len()].into(), all[results.len()..].into()))
    }

    fn jvp(&mut self, function: &Spread, x: &[Value], dx: &[Value]) -> Flow<List> {
        self.check_other_leaves(x, dx);
        let (_, results) = self.callee(function)?;
        let (y, dy) = self.derive(function, x, Mode::Forward, &self.real_leaves(dx), &self.real_types(&results))?;
        let dy = self.complete(&y, &dy);
        Ok(y.into_iter().chain(dy).collect())
    }

    fn vjp(&mut self, function: &Spread, x: &[Value], dy: &[Value]) -> Flow<List> {
        let mode = Mode::Reverse { seeded: self.real_mask(&self.b.values.types(dy)) };
        let (y, dx) =
            self.derive(function, x, mode, &self.real_leaves(dy), &self.real_types(&self.b.values.types(x)))?;
        self.check_other_leaves(&y, dy);
        let dx = self.complete(x, &dx);
        Ok(y.into_iter().chain(dx).collect())
    }

    fn jet(&mut self, function: &Spread, x: &[Value], dxs: &[Value]) -> Flow<List> {
        self.provide_series()?;
        let order = self.length(dxs);
        self.b.build(order, |b, index| {
            for (&value, &tangents) in x.iter().zip(dxs) {
                if !self.lowering.program.boxes.holds_reals(b.ty(value)) {
                    let tangent = b.op(Op::Index, &[tangents, index]);
                    shape::assert_same_shape(&mut self.lowering.program, b, value, tangent);
                }
            }
            List::new()
        });
        let (_, results) = self.callee(function)?;
        let further: Vec<_> = self.real_types(&results).into_iter().map(Ty::array).collect();
        let extra = [&[order], &self.real_leaves(dxs)[..]].concat();
        let (y, dys) = self.derive(function, x, Mode::Jet, &extra, &further)?;
        let dys = self.complete_each(&y, order, &dys)?;
        Ok(y.into_iter().chain(dys).collect())
    }

    /// Like [`Body::complete`], for an array of `order` tangents.
    fn complete_each(&mut self, value: &[Value], order: Value, tangents: &[Value]) -> Flow<List> {
        let (mut tangents, leaves) = (tangents.iter(), self.stored(value.into()));
        let leaf = |leaf| match self.holds_reals(leaf).then(|| tangents.next()).flatten() {
            Some(&given) => Ok(given),
            None => Ok(self.build(order, |this, _| Ok(smallvec![this.zero_like(leaf)]))?[0]),
        };
        leaves.into_iter().map(leaf).collect()
    }

    /// Gives the IR its recurrences on series. Their code has the span of the first jet.
    fn provide_series(&mut self) -> Outcome<()> {
        if self.lowering.program.series.is_empty() {
            for (name, key) in prelude::series() {
                let id = self.lowering.typed.prelude_function(name).expect("in the prelude");
                let instance = self.lowering.all.root(Use { id, generics: TypeId::UNIT, site: Some(self.b.span) })?;
                let func = self.func(Code::Instance(instance));
                self.lowering.program.series.insert(key, func);
            }
        }
        Ok(())
    }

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

impl Lowering<'_> {
    /// Rejects a cycle of calls through a derivative, each turn of which would need a derivative of a higher order.
    ///
    /// The prelude's rules are left out: they take the one derivative that they stand for.
    pub(super) fn reject_endless_nesting(&self) -> Outcome<()> {
        if !self.has_derivatives {
            return Ok(());
        }
        let node = |func: FuncId| NodeIndex::<u32>::new(func.as_u32() as usize);
        let (mut calls, mut derivatives) = (Vec::new(), Vec::new());
        for (caller, func) in &self.program.funcs {
            func.body.visit(&mut |inst| {
                let callees =
                    inst.op.callees().enumerate().filter(|(k, func)| *k == 0 || self.user_rules.contains(func));
                calls.extend(callees.map(|(_, callee)| (node(caller), node(callee))));
                if let Op::Derive(derivative) = &inst.op {
                    derivatives.push((caller, derivative.func, inst.span));
                }
            });
        }
        let mut group_of = SecondaryMap::<FuncId, usize>::new();
        for (group, members) in
            petgraph::algo::kosaraju_scc(&Graph::<(), ()>::from_edges(calls)).into_iter().enumerate()
        {
            members.into_iter().for_each(|member| group_of[FuncId::from_u32(member.index() as u32)] = group);
        }
        match derivatives.into_iter().find(|&(caller, callee, _)| group_of[caller] == group_of[callee]) {
            None => Ok(()),
            Some((_, _, span)) => {
                let message = "this derivative is reached from inside itself, so it would nest without end";
                let help = "for derivatives of an order that is known only at run time, use `jet`";
                Err(Diagnostic::new(ErrorKind::Type, message).at(span).help(help))
            }
        }
    }
}
