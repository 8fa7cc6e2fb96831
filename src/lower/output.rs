//! Writes the reals of a result to a flat vector that is measured first. An array of fixed records then takes one loop
//! with no carry, which can fuse with the loop that makes it, fill the lanes and run on threads.
//!
//! Such code cannot be differentiated, so it is only for [`Goal::Function`](super::Goal::Function).

use super::body::{Body, Spread};
use super::jumps::Flow;
use super::layout::{Kind, LayoutId};
use crate::ir::{Certificate, Compare, IntOp, List, Op, Ty, Value, Yields};
use smallvec::smallvec;

impl Body<'_, '_> {
    /// Whether a value's reals lie only in tuples, arrays and structs that do not recur.
    pub fn is_measurable(&self, layout: LayoutId) -> bool {
        match &self.layout(layout).kind {
            _ if !self.layout(layout).holds_reals => true,
            Kind::Enum(_) => false,
            Kind::Array(element) => self.is_measurable(*element),
            Kind::Tuple(items) => items.iter().all(|&item| self.is_measurable(item)),
            Kind::Struct(record) => {
                record.boxed.is_none() && record.fields.iter().all(|&(_, field)| self.is_measurable(field))
            }
            _ => true,
        }
    }

    pub fn write_out(&mut self, value: &Spread) -> Flow<Value> {
        let zero = self.b.int(0);
        let length = self.put(value, zero, None)?;
        let target = self.b.typed(Op::Alloc, &[length], Ty::REAL_ARRAY);
        self.put(value, zero, Some(target))?;
        Ok(target)
    }

    /// Gives where the reals of a value end if they begin at `start`, and writes them if there is a target.
    fn put(&mut self, value: &Spread, start: Value, target: Option<Value>) -> Flow<Value> {
        self.charge(1)?;
        if let Some(count) = self.lowering.fixed_reals(value.layout) {
            let reals: List = value.leaves.iter().copied().filter(|&leaf| self.b.ty(leaf) == Ty::REAL).collect();
            for (target, (real, offset)) in target.into_iter().cycle().zip(reals.into_iter().zip(0..)) {
                let index = self.b.offset(start, offset);
                self.b.certified(Certificate::Trusted, |b| b.effect(Op::Put, &[target, index, real]));
            }
            return Ok(self.b.offset(start, count as i64));
        }
        let Kind::Array(element) = self.layout(value.layout).kind else {
            return self.fields(value).iter().try_fold(start, |start, field| self.put(field, start, target));
        };
        let length = self.length(&value.leaves);
        let Some(stride) = self.lowering.fixed_reals(element) else {
            let rows = if target.is_some() { length } else { self.unless_too_long(start, length) };
            let ends = self.counted(rows, &[start], |this, index, start| {
                let row = this.element(value, index);
                Ok(Yields { carries: smallvec![this.put(&row, start[0], target)?], ..Yields::default() })
            })?;
            return Ok(ends.carries[0]);
        };
        let stride = self.b.int(stride as i64);
        let position = |this: &mut Self, index| {
            let skipped = this.b.int_op(IntOp::Mul, index, stride);
            this.b.int_op(IntOp::Add, start, skipped)
        };
        if target.is_some() {
            self.counted(length, &[], |this, index, _| {
                let (record, start) = (this.element(value, index), position(this, index));
                this.put(&record, start, target).map(|_| Yields::default())
            })?;
            return Ok(position(self, length));
        }
        // The length of an array that is never made can be anything.
        let most = self.b.int(self.lowering.longest_result + 1);
        let length = self.b.int_op(IntOp::Min, length, most);
        let end = position(self, length);
        Ok(self.b.int_op(IntOp::Min, end, most))
    }

    /// Rows may be shared many times over, so measuring stops once the result is known not to fit in memory.
    fn unless_too_long(&mut self, measured: Value, rows: Value) -> Value {
        let (most, none) = (self.b.int(self.lowering.longest_result), self.b.int(0));
        let fits = self.b.compare(Compare::Le, measured, most);
        self.b.op(Op::Select, &[fits, rows, none])
    }
}
