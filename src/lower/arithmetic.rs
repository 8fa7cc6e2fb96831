//! Arithmetic on ints, and leaf by leaf on anything built from reals.

use super::body::{Body, Spread};
use super::jumps::Flow;
use super::layout::{Kind, LayoutId};
use crate::error::Outcome;
use crate::ir::{Base, Compare, IntOp, List, Op, Rounding, Ty, Value, Yields, shape};
use crate::types::typed::Operator;
use gradlift_runtime::math::{Binary, Indexed};
use rustc_hash::FxHashSet;
use smallvec::smallvec;

/// An operation on reals, and the name and subject of the helper that takes it through a recursive type.
type Leafwise<'op> = (&'op Op, (&'static str, Option<LayoutId>));

impl Body<'_, '_> {
    pub fn arithmetic(&mut self, operator: Operator, left: &Spread, right: &Spread) -> Flow<Spread> {
        let (on_ints, op, name) = match operator {
            Operator::Add => (Some(IntOp::Add), Op::Add, "add"),
            Operator::Subtract => (Some(IntOp::Sub), Op::Sub, "subtract"),
            Operator::Multiply => (Some(IntOp::Mul), Op::Mul, "multiply"),
            Operator::Divide => (None, Op::Div, "divide"),
            Operator::Remainder => (Some(IntOp::Rem), Op::Div, "remainder"),
        };
        if self.is_int(left) && self.is_int(right) {
            let message = "`/` divides reals only, and here it is used on ints";
            let op = on_ints.ok_or_else(|| self.misuse(message.into(), "write `div(a, b)`, or pass `real(n)`"))?;
            let leaf = self.b.op(Op::Checked(op), &[left.leaves[0], right.leaves[0]]);
            return Ok(Spread { layout: left.layout, leaves: smallvec![leaf] });
        }
        let layout = if let Kind::Real = self.layout(left.layout).kind { right.layout } else { left.layout };
        self.combine((&op, (name, None)), layout, left, right)
    }

    pub fn power(&mut self, base: &Spread, exponent: &Spread) -> Flow<List> {
        let (op, name, layout) = match (&self.layout(base.layout).kind, self.is_int(exponent)) {
            (_, true) => (Op::Indexed(Indexed::PowInt), "whole_power", base.layout),
            (Kind::Real, _) => (Op::Binary(Binary::Pow), "power", exponent.layout),
            _ => (Op::Binary(Binary::Pow), "power", base.layout),
        };
        Ok(self.combine((&op, (name, None)), layout, base, exponent)?.leaves)
    }

    /// The prelude's `_each_leaf`. The function is a named one, so it has no leaves of its own.
    pub fn each_leaf(&mut self, function: &Spread, whole: &Spread) -> Flow<List> {
        self.require_leafwise(whole.layout)?;
        let op = Op::Call(self.func_of(function.layout));
        whole.leaves.iter().map(|&leaf| self.leafwise((&op, ("each_leaf", Some(function.layout))), &[leaf])).collect()
    }

    /// The prelude's `_sum_over`.
    pub fn sum_over(&mut self, arguments: &Spread, term: &Spread) -> Flow<List> {
        let (parameters, _) = self.lowering.all.sets.signature(self.lowering.node_of[term.layout], self.b.span)?;
        let one = self.lowering.layout(parameters[0], self.b.span)?;
        let pairs: Vec<_> = self.fields(arguments).into_iter().zip(self.field_layouts(one)).collect();
        let mut count = None;
        for (many, one) in pairs.iter().filter(|(given, one)| given.layout != *one) {
            if !matches!(self.layout(many.layout).kind, Kind::Array(element) if element == *one) {
                let (one, many) = (self.show(*one), self.show(many.layout));
                let message = format!("this density takes `{one}` or `[{one}]`, and here it is given `{many}`");
                return Err(self.misuse(message, "convert the argument").into());
            }
            let length = self.length(&many.leaves);
            count = Some(count.map_or(length, |count| self.b.op(Op::SameLength, &[count, length])));
        }
        let Some(count) = count else { return self.apply(term, &arguments.leaves) };
        let total = self.counted(count, &[], |this, index, _| {
            let pick = |(given, one): &(Spread, _)| match given.layout == *one {
                true => given.leaves.clone(),
                false => this.element(given, index).leaves,
            };
            let picked: List = pairs.iter().flat_map(pick).collect();
            Ok(Yields { terms: this.apply(term, &picked)?, ..Yields::default() })
        })?;
        Ok(total.terms)
    }

    /// An operation on two sides, each of which has this layout or is one number.
    fn combine(&mut self, op: Leafwise, layout: LayoutId, left: &Spread, right: &Spread) -> Flow<Spread> {
        self.require_leafwise(layout)?;
        let leaf = |side: &Spread, k: usize| side.leaves[if side.layout == layout { k } else { 0 }];
        let each = |k| self.leafwise(op, &[leaf(left, k), leaf(right, k)]);
        let width = if left.layout == layout { left.leaves.len() } else { right.leaves.len() };
        Ok(Spread { layout, leaves: (0..width).map(each).collect::<Flow<_>>()? })
    }

    pub fn negate(&mut self, operand: &Spread) -> Flow<List> {
        if self.is_int(operand) {
            return Ok(smallvec![self.negate_int(operand.leaves[0])]);
        }
        self.require_leafwise(operand.layout)?;
        operand.leaves.iter().map(|&leaf| self.leafwise((&Op::Neg, ("negate", None)), &[leaf])).collect()
    }

    pub fn negate_int(&mut self, value: Value) -> Value {
        let zero = self.b.int(0);
        self.b.op(Op::Checked(IntOp::Sub), &[zero, value])
    }

    pub fn is_int(&self, value: &Spread) -> bool {
        matches!(self.layout(value.layout).kind, Kind::Int)
    }

    fn require_leafwise(&mut self, whole: LayoutId) -> Outcome<()> {
        if matches!(self.layout(whole).kind, Kind::Real) || self.lowering.leafwise.contains(&whole) {
            return Ok(());
        }
        let (mut seen, mut pending) = (FxHashSet::from_iter([whole]), vec![whole]);
        while let Some(layout) = pending.pop() {
            let parts = match self.layout(layout).kind {
                Kind::Real => continue,
                Kind::Array(element) => vec![element],
                Kind::Tuple(_) | Kind::Struct(_) if !self.holds_function(layout) => self.field_layouts(layout),
                _ => {
                    let message =
                        format!("this arithmetic is used on `{}`, which is not built from reals", self.show(whole));
                    let help =
                        "it works on reals, and on tuples, structs and arrays of them; convert an int with `real(n)`";
                    return Err(self.misuse(message, help));
                }
            };
            pending.extend(parts.into_iter().filter(|&part| seen.insert(part)));
        }
        self.lowering.leafwise.extend(seen);
        Ok(())
    }

    /// An operation on leaves of one type, where a lone real stands for each real of the others.
    fn leafwise(&mut self, (op, name): Leafwise, args: &[Value]) -> Flow<Value> {
        let shaped: List = args.iter().copied().filter(|&arg| !matches!(self.b.ty(arg), Ty::REAL | Ty::INT)).collect();
        let Some(&first) = shaped.first() else { return Ok(self.b.typed(op.clone(), args, Ty::REAL)) };
        let ty = self.b.ty(first);
        self.charge(0)?;
        if ty.is_array() {
            let lengths: List = shaped.iter().map(|&array| self.length(&[array])).collect();
            let length = if lengths.len() > 1 { self.b.op(Op::SameLength, &lengths) } else { lengths[0] };
            let array = self.build(length, |this, index| {
                let element = |&arg| if shaped.contains(&arg) { this.read(arg, index) } else { arg };
                let elements: List = args.iter().map(element).collect();
                Ok(smallvec![this.leafwise((op, name), &elements)?])
            })?;
            return Ok(array[0]);
        }
        let Base::Box(id) = ty.base else { return Ok(first) };
        let packed = self.call_helper(name, args, &[ty], &|this, args| {
            let mut fields = List::new();
            for (k, field) in this.lowering.program.boxes.fields(id).to_vec().into_iter().enumerate() {
                let part = |&arg| if this.b.ty(arg) == ty { this.b.typed(Op::Field(k), &[arg], field) } else { arg };
                let parts: List = args.iter().map(part).collect();
                fields.push(this.leafwise((op, name), &parts)?);
            }
            Ok(smallvec![this.b.typed(Op::Pack, &fields, ty)])
        })?;
        Ok(packed[0])
    }

    /// An element of one leaf.
    pub fn read(&mut self, array: Value, index: Value) -> Value {
        let index = self.bound(&[array], index);
        self.b.op(Op::Index, &[array, index])
    }

    pub fn sum(&mut self, array: &Spread) -> Flow<List> {
        let (element, length) = (self.element_layout(array.layout), self.length(&array.leaves));
        if let Kind::Int = self.layout(element).kind {
            let zero = self.b.int(0);
            let total = self.counted(length, &[zero], |this, index, total| {
                let term = this.read(array.leaves[0], index);
                Ok(Yields {
                    carries: smallvec![this.b.op(Op::Checked(IntOp::Add), &[total[0], term])],
                    ..Yields::default()
                })
            })?;
            return Ok(total.carries);
        }
        self.require_leafwise(element)?;
        let leaves = &array.leaves[..self.layout(element).leaves.len()];
        let reals: List = leaves.iter().copied().filter(|&leaf| self.b.ty(leaf) == Ty::REAL_ARRAY).collect();
        let sums = self.counted(length, &[], |this, index, _| {
            Ok(Yields { terms: reals.iter().map(|&leaf| this.read(leaf, index)).collect(), ..Yields::default() })
        })?;
        let mut sums = sums.terms.into_iter();
        let total = |&leaf| match self.b.ty(leaf) {
            Ty::REAL_ARRAY => Ok(sums.next().expect("a sum for each real")),
            _ => self.sum_of_arrays(leaf, length),
        };
        leaves.iter().map(total).collect()
    }

    fn sum_of_arrays(&mut self, terms: Value, length: Value) -> Flow<Value> {
        let zero = self.b.int(0);
        let any = self.b.compare(Compare::Lt, zero, length);
        let [start, count] =
            [zero, length].map(|int| self.guard(int, any, "the sum of no arrays has no length to take", &[]));
        let first = self.read(terms, start);
        let zeros = shape::zero_like(&mut self.lowering.program, &mut self.b, first);
        let total = self.counted(count, &[zeros], |this, index, total| {
            let term = this.read(terms, index);
            let total = this.loosely(|this| this.leafwise((&Op::Add, ("sum", None)), &[total[0], term]))?;
            Ok(Yields { carries: smallvec![total], ..Yields::default() })
        })?;
        Ok(total.carries[0])
    }

    /// Writes arithmetic that may be reordered and fused.
    pub fn loosely<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let rounding = std::mem::replace(&mut self.b.rounding, Rounding::Relaxed);
        let written = write(self);
        self.b.rounding = rounding;
        written
    }
}
