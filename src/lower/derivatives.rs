//! The derivative operators. The IR differentiates the leaves that hold reals; the others are checked and filled here.

mod nudging;

use super::body::{Body, Spread};
use super::data::leaves_of;
use super::functions::Code;
use super::instances::Use;
use super::jumps::Flow;
use super::layout::LayoutId;
use super::mono::TypeId;
use crate::error::Outcome;
use crate::ir::{Certificate, Derivative, FuncId, List, Mask, Mode, Op, Ty, Value, shape};
use crate::prelude;
use smallvec::smallvec;
use std::sync::Arc;

impl Body<'_, '_> {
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
            ("nudged_fields", [x, dx, amount]) => self.nudge_fields([x, dx, amount]),
            ("jvp", [function, x, dx]) => self.jvp(function, &x.leaves, &dx.leaves),
            ("vjp", [function, x, dy]) => self.vjp(function, &x.leaves, &dy.leaves),
            ("jet", [function, x, dxs]) => self.jet(function, &x.leaves, &dxs.leaves),
            ("value_and_jacobian", [function, x]) => {
                let (y, rows) = self.derive(function, &x.leaves, Mode::Jacobian, &[], &[Ty::REAL_ARRAY.array()])?;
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
            _ => self.chance(name, arguments),
        }
    }

    pub fn require_no_function(&self, layout: LayoutId, name: &str) -> Outcome<()> {
        if !self.holds_function(layout) {
            return Ok(());
        }
        let message = format!("`{name}` cannot be used on `{}`, which holds a function", self.show(layout));
        Err(self.misuse(message, "pass the reals, and make the function from them where it is called"))
    }

    fn require_differentiable(&self, argument: LayoutId, result: LayoutId) -> Outcome<()> {
        let (message, help) = if self.holds_function(argument) {
            let help = "differentiate with respect to the reals that the function is made from, or use `jvp`";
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

    pub fn callee(&mut self, function: &Spread) -> Outcome<(FuncId, Vec<Ty>)> {
        let result = self.result_of(function.layout)?;
        Ok((self.func_of(function.layout), self.layout(result).leaves.clone()))
    }

    pub fn real_mask(&self, types: &[Ty]) -> Mask {
        types.iter().map(|&ty| self.lowering.program.boxes.holds_reals(ty)).collect()
    }

    pub fn real_types(&self, types: &[Ty]) -> Vec<Ty> {
        types.iter().copied().filter(|&ty| self.lowering.program.boxes.holds_reals(ty)).collect()
    }

    pub fn real_leaves(&self, leaves: &[Value]) -> List {
        leaves.iter().copied().filter(|&leaf| self.holds_reals(leaf)).collect()
    }

    /// The whole tangent of a value, given that of its leaves that hold reals.
    pub fn complete(&mut self, value: &[Value], tangents: &[Value]) -> List {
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
                    let tangent = b.certified(Certificate::Trusted, |b| b.op(Op::Index, &[tangents, index]));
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
    pub fn complete_each(&mut self, value: &[Value], order: Value, tangents: &[Value]) -> Flow<List> {
        let (mut tangents, leaves) = (tangents.iter(), self.stored(value.into()));
        let leaf = |leaf| match self.holds_reals(leaf).then(|| tangents.next()).flatten() {
            Some(&given) => Ok(given),
            None => Ok(self.tabulate(order, |this, _| Ok(smallvec![this.zero_like(leaf)]))?[0]),
        };
        leaves.into_iter().map(leaf).collect()
    }

    /// Gives the IR its recurrences on series. Their code has the span of the first jet.
    fn provide_series(&mut self) -> Outcome<()> {
        if self.lowering.program.series.is_empty() {
            for (name, key) in prelude::family("_series_") {
                let id = self.lowering.typed.prelude_function(name).expect("in the prelude");
                let instance = self.lowering.all.root(Use { id, generics: TypeId::UNIT, site: Some(self.b.span) })?;
                let func = self.func(Code::Instance(instance));
                self.lowering.program.series.insert(key, func);
            }
        }
        Ok(())
    }
}
