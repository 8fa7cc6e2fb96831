//! `==` on values of any type. The slots that a variant leaves unused are blank, so the leaves alone decide it.

use super::body::{Body, Spread};
use super::jumps::Flow;
use crate::ir::{Compare, Op, Ty, Value, Yields};
use smallvec::smallvec;

impl Body<'_, '_> {
    pub fn equal(&mut self, left: &Spread, right: &Spread) -> Flow<Value> {
        if self.holds_function(left.layout) {
            let message = format!("this comparison is used on `{}`, which holds a function", self.show(left.layout));
            return Err(self.misuse(message, "compare the parts that are plain data").into());
        }
        self.equal_leaves(&left.leaves, &right.leaves)
    }

    fn equal_leaves(&mut self, left: &[Value], right: &[Value]) -> Flow<Value> {
        let mut all = self.b.bool(true);
        for (&left, &right) in left.iter().zip(right) {
            self.charge(0)?;
            let ty = self.b.ty(left);
            let outlines = [left, right].map(|leaf| match ty.is_heap() {
                true => self.b.op(if ty.is_array() { Op::Len } else { Op::IsNull }, &[leaf]),
                false => leaf,
            });
            let same = self.b.op(Op::Compare(Compare::Eq), &outlines);
            all = self.b.op(Op::And, &[all, same]);
            if ty.is_heap() {
                all = self.branch(all, |this, so_far| {
                    Ok(smallvec![if so_far { this.equal_contents(left, right)? } else { this.b.bool(false) }])
                })?[0];
            }
        }
        Ok(all)
    }

    /// Of arrays of one length, or of boxes of which both or neither are null.
    fn equal_contents(&mut self, left: Value, right: Value) -> Flow<Value> {
        let yes = self.b.bool(true);
        if self.b.ty(left).is_array() {
            let length = self.length(&[left]);
            let all = self.counted(length, &[yes], |this, index, all| {
                let (left, right) = (this.read(left, index), this.read(right, index));
                let same = this.equal_leaves(&[left], &[right])?;
                Ok(Yields { carries: smallvec![this.b.op(Op::And, &[all[0], same])], ..Yields::default() })
            })?;
            return Ok(all.carries[0]);
        }
        let is_null = self.b.op(Op::IsNull, &[left]);
        let same = self.branch(is_null, |this, is_null| match is_null {
            true => Ok(smallvec![yes]),
            false => Ok(this.call_helper(("equal", None), &[left, right], &[Ty::BOOL], &|this, boxes| {
                let (left, right) = (this.unpack(boxes[0]), this.unpack(boxes[1]));
                Ok(smallvec![this.equal_leaves(&left, &right)?])
            })?),
        })?;
        Ok(same[0])
    }
}
