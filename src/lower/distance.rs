//! How far one step of a `fixpoint` moves a value of any type.

use super::body::Body;
use super::jumps::Flow;
use crate::ir::{Compare, Op, Ty, Value, Yields};
use smallvec::smallvec;

impl Body<'_, '_> {
    /// The most that any real moves: infinite if anything else differs, NaN if a real becomes NaN or infinite.
    pub fn distance(&mut self, from: &[Value], to: &[Value]) -> Flow<Value> {
        let mut most = self.b.real(0.0);
        for (&from, &to) in from.iter().zip(to) {
            let moved = self.leaf_distance(from, to)?;
            most = self.b.op(Op::Max, &[most, moved]);
        }
        Ok(most)
    }

    fn leaf_distance(&mut self, from: Value, to: Value) -> Flow<Value> {
        let (ty, zero, far) = (self.b.ty(from), self.b.real(0.0), self.b.real(f64::INFINITY));
        let outline = |this: &mut Self, leaf| match ty.is_heap() {
            true => this.b.op(if ty.is_array() { Op::Len } else { Op::IsNull }, &[leaf]),
            false => leaf,
        };
        let outlines = [outline(self, from), outline(self, to)];
        let same = self.b.op(Op::Compare(Compare::Eq), &outlines);
        if ty == Ty::REAL {
            let (step, nan_unless_finite) = (self.b.op(Op::Sub, &[to, from]), self.b.op(Op::Sub, &[to, to]));
            let step = self.b.op(Op::Abs, &[step]);
            let step = self.b.op(Op::Add, &[step, nan_unless_finite]);
            return Ok(self.b.op(Op::Select, &[same, zero, step]));
        }
        let moved = self.branch(same, |this, same| match same {
            false => Ok(smallvec![far]),
            true if !ty.is_heap() => Ok(smallvec![zero]),
            true if ty.is_array() => {
                let most = this.counted(outlines[0], &[zero], |this, index, most| {
                    let (from, to) = (this.read(from, index), this.read(to, index));
                    let moved = this.leaf_distance(from, to)?;
                    Ok(Yields { carries: smallvec![this.b.op(Op::Max, &[most[0], moved])], ..Yields::default() })
                })?;
                Ok(most.carries)
            }
            true => this.branch(outlines[0], |this, is_null| match is_null {
                true => Ok(smallvec![zero]),
                false => Ok(this.call_helper(("distance", None), &[from, to], &[Ty::REAL], &|this, boxes| {
                    let (from, to) = (this.unpack(boxes[0]), this.unpack(boxes[1]));
                    Ok(smallvec![this.distance(&from, &to)?])
                })?),
            }),
        })?;
        Ok(moved[0])
    }
}
