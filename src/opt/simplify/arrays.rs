//! Rules for arrays, boxes, shadows and lanes.
//!
//! None reads the array that an update started from: that would keep it alive, and make the update copy it.

use super::{SHORT, Simplifier};
use crate::ir::{Inst, IntOp, List, Op, Ty, Value};

impl Simplifier<'_> {
    pub(super) fn fold_aggregate(&mut self, op: &Op, args: &[Value], ty: Ty) -> Option<Value> {
        let bits = args.first().and_then(|&first| self.b.values.bits(first));
        Some(match (op, args) {
            (Op::Array, []) => self.b.blank(ty),
            (Op::Len, &[array]) => self.length(array)?,
            (Op::Index, &[array, index]) => self.element(array, index, ty)?,
            (Op::Slice, &[array, start, length]) => self.slice(array, start, length, ty)?,
            (Op::Set, &[array, index, element]) => {
                let mut elements = self.short_elements(array)?;
                *elements.get_mut(self.position(index)?)? = element;
                self.typed(Op::Array, &elements, ty)
            }
            (Op::Push, &[array, element]) => {
                let mut elements = self.short_elements(array)?;
                elements.push(element);
                self.typed(Op::Array, &elements, ty)
            }
            (&Op::Field(k), &[boxed]) => self.args_of(boxed, &Op::Pack)?[k],
            (Op::IsNull, _) if bits.is_some() => self.b.bool(true),
            (Op::IsNull, &[boxed]) if matches!(self.def(boxed)?.op, Op::Pack | Op::PackShadow) => self.b.bool(false),
            (Op::StopGradient, &[value]) if bits.is_some() => value,
            (Op::Screen, &[value]) => match bits {
                Some(bits) if !f64::from_bits(bits).is_nan() => value,
                _ if self.args_of(value, &Op::Screen).is_some() => value,
                _ if self.tracked.contains(value) => return None,
                _ => {
                    let screened: List =
                        self.short_elements(value)?.iter().map(|&x| self.op(Op::Screen, &[x])).collect();
                    self.typed(Op::Array, &screened, ty)
                }
            },
            (Op::SliceShadow, &[shadow, start]) if self.int(start) == Some(0) => shadow,
            (Op::Splat, _) => self.b.values.constant(ty, bits?),
            (Op::Join, &[first, ..]) if args.iter().all(|&lane| lane == first) => self.op(Op::Splat, &[first]),
            (Op::Lane(_) | Op::AnyLane, _) if let Some(bits) = bits => self.b.values.constant(ty, bits),
            (Op::Lane(_) | Op::AnyLane, &[lanes]) if let Some(&[one]) = self.args_of(lanes, &Op::Splat) => one,
            (&Op::Lane(k), &[lanes]) => self.args_of(lanes, &Op::Join)?[k],
            _ => return None,
        })
    }

    pub(super) fn take(&mut self, inst: Inst) {
        let ([array, index], [rest, taken]) = (inst.operands(), inst.taken());
        let found = self.short_elements(array).zip(self.position(index));
        let Some((mut elements, k)) = found.filter(|(elements, k)| *k < elements.len()) else { return self.keep(inst) };
        self.replaced.alias(taken, elements[k]);
        elements[k] = self.b.blank(self.b.ty(taken));
        let literal = self.typed(Op::Array, &elements, self.b.ty(rest));
        self.replaced.set(rest, literal);
    }

    fn is_checked(&self, value: Value) -> bool {
        self.def(value).is_some_and(|inst| inst.op.is_check())
    }

    fn position(&self, index: Value) -> Option<usize> {
        self.int(index)?.try_into().ok()
    }

    fn short_elements(&self, array: Value) -> Option<List> {
        if self.b.values.is_constant(array) {
            return self.b.ty(array).is_array().then(List::new);
        }
        self.args_of(array, &Op::Array).filter(|elements| elements.len() <= SHORT).map(List::from)
    }

    fn length(&mut self, array: Value) -> Option<Value> {
        if self.b.values.is_constant(array) {
            return Some(self.b.int(0));
        }
        let inst = self.def(array)?;
        let length = match (&inst.op, &inst.args[..]) {
            (Op::Array, elements) => self.b.int(elements.len() as i64),
            (Op::Slice, &[_, _, length]) | (Op::Alloc, &[length, ..]) => length,
            (Op::For(shape), _) if !inst.results[..shape.carries].contains(&array) => inst.count(),
            _ => return None,
        };
        Some(self.replaced.get(length))
    }

    fn element(&mut self, array: Value, index: Value, ty: Ty) -> Option<Value> {
        let inst = self.def(array)?;
        match (&inst.op, &inst.args[..]) {
            (Op::Slice, &[whole, start, length]) => {
                self.b.certificate = self.b.certificate.max(inst.certificate);
                // The length may carry the check of the range, which must outlive the slice.
                let index = if self.is_checked(length) { self.op(Op::Bound, &[index, length]) } else { index };
                let index = self.op(Op::Int(IntOp::Add), &[start, index]);
                Some(self.typed(Op::Index, &[whole, index], ty))
            }
            _ if ty.is_lanes() => None,
            (Op::Array, elements) => elements.get(self.position(index)?).copied(),
            // If this is the only read, the write would go, and the check of its index with it.
            (Op::Set, &[_, written, element]) if written == index && !self.is_checked(index) => Some(element),
            _ => None,
        }
    }

    fn slice(&mut self, array: Value, start: Value, length: Value, ty: Ty) -> Option<Value> {
        let is_whole = self.args_of(length, &Op::Len) == Some(&[array]) || self.length(array) == Some(length);
        if self.int(start) == Some(0) && is_whole {
            return Some(array);
        }
        let inst = self.def(array)?;
        match (&inst.op, &inst.args[..]) {
            (Op::Array, elements) if !self.tracked.contains(array) => {
                let (start, length) = (self.position(start)?, self.position(length).filter(|&n| n <= SHORT)?);
                let elements = List::from(elements.get(start..start + length)?);
                Some(self.typed(Op::Array, &elements, ty))
            }
            (Op::Slice, &[whole, outer_start, outer_length]) if !self.is_checked(outer_length) => {
                self.b.certificate = self.b.certificate.max(inst.certificate);
                let start = self.op(Op::Int(IntOp::Add), &[outer_start, start]);
                Some(self.op(Op::Slice, &[whole, start, length]))
            }
            _ => None,
        }
    }
}
