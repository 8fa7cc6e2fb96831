//! Functions that the host supplies. One that has no rule is given one, which applies the host's slopes.

use super::Flat;
use super::body::{Body, Spread};
use super::data::leaves_of;
use super::jumps::Flow;
use super::layout::LayoutId;
use crate::ir::{Base, Compare, Fault, FuncId, HostCall, IntOp, List, Op, Rule, Ty, Value, Yields};
use smallvec::smallvec;
use std::sync::Arc;

impl Body<'_, '_> {
    /// The body of the current instance, which is an `extern fn`.
    pub fn external(&mut self, parameters: &[Spread]) -> Flow<List> {
        let instance = &self.lowering.all.instances[self.instance];
        let (has_rule, result) = (instance.function.rule.is_some(), instance.result);
        let result = self.lowering.layout(result, self.b.span)?;
        for layout in parameters.iter().map(|parameter| parameter.layout).chain([result]) {
            self.require_no_function(layout, "extern fn")?;
        }
        let types = self.layout(result).leaves.clone();
        if types.iter().any(|leaf| leaf.depth > 1 || matches!(leaf.base, Base::Box(_))) {
            let message = format!("an `extern fn` cannot return `{}`", self.show(result));
            return Err(self.misuse(message, "its result holds no nested array or recursive type").into());
        }
        if has_rule {
            return Ok(self.call_host(0, parameters, result));
        }
        // Each derivative of the slopes asks for the same missing function, so that the rules have an end.
        let beyond = self.lowering.program.reserve();
        let slopes = self.function("slopes", |this| {
            let x = this.parameters()?;
            this.ruled_host(1, &x, result, beyond)
        })?;
        self.lowering.define(beyond, "slopes", (self.instance, self.b.span), |this| {
            let x = this.parameters()?;
            this.ruled_host(2, &x, result, beyond)
        })?;
        self.ruled_host(0, parameters, result, slopes)
    }

    fn call_host(&mut self, order: usize, x: &[Spread], result: LayoutId) -> List {
        let name = self.lowering.all.instances[self.instance].function.name.clone();
        let parameters = x.iter().map(|parameter| parameter.layout).collect();
        let call = HostCall { name, order, parameters, result, linked: Default::default() };
        self.b.inst(Op::Host(Arc::new(call)), &leaves_of(x), Vec::new(), &self.host_types(order, result))
    }

    fn host_types(&self, order: usize, result: LayoutId) -> Vec<Ty> {
        if order == 0 { self.layout(result).leaves.clone() } else { vec![Ty::REAL_ARRAY] }
    }

    /// Calls the host's function of this order, whose derivative is the matrix that `slopes` gives.
    fn ruled_host(&mut self, order: usize, x: &[Spread], result: LayoutId, slopes: FuncId) -> Flow<List> {
        let func = self.function("host", |this| {
            let x = this.parameters()?;
            Ok(this.call_host(order, &x, result))
        })?;
        let (tangent, types) = (self.lowering.program.reserve(), self.host_types(order, result));
        let op = Op::Ruled(Arc::new(Rule { func, tangent, pullback: None, jet: None }));
        self.lowering.define(tangent, "tangent", (self.instance, self.b.span), |this| {
            let x = this.parameters()?;
            let dx = this.flat_tangents(&x)?;
            // Only the shape of the result is used, and a result of scalars has none.
            let mut y = Spread { layout: result, leaves: this.b.inst(op.clone(), &leaves_of(&x), Vec::new(), &types) };
            let matrix = this.call_func(slopes, &leaves_of(&x), &[Ty::REAL_ARRAY])[0];
            if order > 0 {
                let rows = this.length(&y.leaves);
                return Ok(smallvec![this.apply_slopes(matrix, rows, &dx)?]);
            }
            let flat = this.lowering.flat(&[result]);
            let rows = match flat {
                Flat::Scalars(count) => this.b.int(count as i64),
                Flat::Vector => {
                    let reals = this.flatten(flat, &y)?;
                    this.length(&reals)
                }
            };
            let dy = this.apply_slopes(matrix, rows, &dx)?;
            let dy = this.as_flat(flat, dy);
            this.unflatten(flat, &dy, vec![&mut y])?;
            Ok(this.real_leaves(&y.leaves))
        })?;
        Ok(self.b.inst(op, &leaves_of(x), Vec::new(), &types))
    }

    /// Declares a tangent for each parameter that holds reals, and gives the reals of each as an array.
    fn flat_tangents(&mut self, x: &[Spread]) -> Flow<List> {
        let declare = |it: &Spread| self.b.params(&self.real_types(&self.b.values.types(&it.leaves)));
        let declared: Vec<_> = x.iter().map(declare).collect();
        let mut arrays = List::new();
        for (parameter, tangents) in x.iter().zip(declared).filter(|(_, tangents)| !tangents.is_empty()) {
            let tangent = Spread { leaves: self.complete(&parameter.leaves, &tangents), ..*parameter };
            let flat = self.lowering.flat(&[tangent.layout]);
            let reals = self.flatten(flat, &tangent)?;
            arrays.push(self.as_vector(flat, &reals));
        }
        Ok(arrays)
    }

    /// The product of a matrix, row after row, with the arrays end to end.
    fn apply_slopes(&mut self, matrix: Value, rows: Value, arrays: &[Value]) -> Flow<Value> {
        let lengths: List = arrays.iter().map(|&array| self.length(&[array])).collect();
        let zero = self.b.int(0);
        let columns = lengths.iter().fold(zero, |sum, &length| self.b.op(Op::Checked(IntOp::Add), &[sum, length]));
        let (given, wanted) = (self.length(&[matrix]), self.b.op(Op::Checked(IntOp::Mul), &[rows, columns]));
        let fits = self.b.compare(Compare::Eq, given, wanted);
        let fault = Fault::message("the host gave {} slopes, but the result has {} reals and the arguments {}");
        self.b.effect(Op::Assert(fault), &[fits, given, rows, columns]);
        let product = self.counted(rows, &[], |this, row, _| {
            let (mut start, mut total) = (this.b.int_op(IntOp::Mul, row, columns), this.b.real(0.0));
            for (&array, &length) in arrays.iter().zip(&lengths) {
                let part = this.counted(length, &[], |this, column, _| {
                    let index = this.b.int_op(IntOp::Add, start, column);
                    let index = this.b.op(Op::Bound, &[index, given]);
                    let factors = [this.b.op(Op::Index, &[matrix, index]), this.b.op(Op::Index, &[array, column])];
                    Ok(Yields { terms: smallvec![this.b.op(Op::Scale, &factors)], ..Yields::default() })
                })?;
                total = this.b.op(Op::Add, &[total, part.terms[0]]);
                start = this.b.int_op(IntOp::Add, start, length);
            }
            Ok(Yields { elements: smallvec![total], ..Yields::default() })
        })?;
        Ok(product.elements[0])
    }
}
