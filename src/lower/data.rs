//! Making and reading records, enums and arrays, as their layouts say.

use super::body::{Body, Spread};
use super::jumps::Flow;
use super::layout::{Enum, Kind, LayoutId};
use crate::ir::{BoxId, Certificate, Compare, Fault, IntOp, List, Op, Ty, Value, Yields};
use smallvec::smallvec;
use std::ops::Range;

impl Body<'_, '_> {
    /// The fields of a tuple or a struct.
    pub fn field_layouts(&self, record: LayoutId) -> Vec<LayoutId> {
        match &self.layout(record).kind {
            Kind::Tuple(items) => items.clone(),
            Kind::Struct(record) => record.fields.iter().map(|&(_, field)| field).collect(),
            _ => unreachable!("only tuples and structs have fields"),
        }
    }

    /// A field's layout, and its place among the leaves of the opened record.
    pub fn field_range(&self, record: LayoutId, k: usize) -> (LayoutId, Range<usize>) {
        let fields = self.field_layouts(record);
        let start = fields[..k].iter().map(|&field| self.layout(field).leaves.len()).sum();
        (fields[k], start..start + self.layout(fields[k]).leaves.len())
    }

    pub fn record_box(&self, record: LayoutId) -> Option<BoxId> {
        if let Kind::Struct(record) = &self.layout(record).kind { record.boxed } else { None }
    }

    /// The leaves of all the fields of a record.
    pub fn open_record(&mut self, record: &Spread) -> List {
        match self.record_box(record.layout) {
            Some(_) => self.unpack(record.leaves[0]),
            None => record.leaves.clone(),
        }
    }

    pub fn close_record(&mut self, layout: LayoutId, leaves: List) -> List {
        match self.record_box(layout) {
            Some(id) => smallvec![self.b.typed(Op::Pack, &leaves, Ty::boxed(id))],
            None => leaves,
        }
    }

    pub fn fields(&mut self, record: &Spread) -> Vec<Spread> {
        let leaves = self.open_record(record);
        self.split(&self.field_layouts(record.layout), &leaves)
    }

    pub fn split(&self, layouts: &[LayoutId], mut leaves: &[Value]) -> Vec<Spread> {
        let take = |&layout| {
            let own = leaves.split_off(..self.layout(layout).leaves.len()).expect("leaves for each layout");
            Spread { layout, leaves: own.into() }
        };
        layouts.iter().map(take).collect()
    }

    /// Every field of a box that is not null.
    pub fn unpack(&mut self, boxed: Value) -> List {
        let fields = self.lowering.program.boxes.fields(self.b.ty(boxed).as_box().expect("a box"));
        fields.iter().enumerate().map(|(k, &ty)| self.b.typed(Op::Field(k), &[boxed], ty)).collect()
    }

    pub fn variant(&mut self, layout: LayoutId, variant: usize, leaves: &[Value]) -> List {
        let Enum { variants, slots, boxed, .. } = as_enum(&self.lowering.layouts[layout].kind);
        let mut filled: List = slots.iter().map(|&ty| self.b.blank(ty)).collect();
        variants[variant].slots.iter().zip(leaves).for_each(|(&slot, &leaf)| filled[slot] = leaf);
        if let Some(ty) = boxed.map(Ty::boxed) {
            filled = smallvec![if leaves.is_empty() { self.b.blank(ty) } else { self.b.typed(Op::Pack, &filled, ty) }];
        }
        filled.insert(0, self.b.tag(variant));
        filled
    }

    /// The fields of an enum that is known to be this variant.
    pub fn variant_fields(&mut self, value: &Spread, variant: usize) -> Vec<Spread> {
        let Enum { variants, slots, boxed, .. } = as_enum(&self.lowering.layouts[value.layout].kind);
        let read = |&slot| match boxed {
            Some(_) => self.b.typed(Op::Field(slot), &value.leaves[1..], slots[slot]),
            None => value.leaves[1 + slot],
        };
        let leaves: List = variants[variant].slots.iter().map(read).collect();
        self.split(&variants[variant].fields, &leaves)
    }

    /// Runs `case` with the variant of an enum and its fields.
    pub fn by_variant(
        &mut self,
        value: &Spread,
        case: &mut impl FnMut(&mut Self, usize, Vec<Spread>) -> Flow<List>,
    ) -> Flow<List> {
        let variants: Vec<_> = (0..as_enum(&self.layout(value.layout).kind).variants.len()).collect();
        self.switch(value.leaves[0], &variants, &mut |this, variant| {
            let fields = this.variant_fields(value, variant);
            case(this, variant, fields)
        })
    }

    pub fn length(&mut self, array: &[Value]) -> Value {
        self.b.op(Op::Len, &array[..1])
    }

    pub fn element_layout(&self, array: LayoutId) -> LayoutId {
        let Kind::Array(element) = self.layout(array).kind else { unreachable!("only arrays have elements") };
        element
    }

    /// An index, checked against the length of an array.
    pub fn bound(&mut self, array: &[Value], index: Value) -> Value {
        let length = self.length(array);
        self.b.op(Op::Bound, &[index, length])
    }

    /// For an element with no leaves, such as a function that captures nothing: no read or write would keep its check.
    pub fn assert_bound(&mut self, array: Value, index: Value) {
        let (zero, length) = (self.b.int(0), self.length(&[array]));
        let both = [self.b.compare(Compare::Le, zero, index), self.b.compare(Compare::Lt, index, length)];
        let ok = self.b.op(Op::And, &both);
        self.b.effect(Op::Assert(Fault::OutOfBounds), &[ok, index, length]);
    }

    pub fn element(&mut self, array: &Spread, index: Value) -> Spread {
        let layout = self.element_layout(array.layout);
        let width = self.layout(layout).leaves.len();
        if width == 0 {
            self.assert_bound(array.leaves[0], index);
        }
        let index = self.bound(&array.leaves, index);
        Spread { layout, leaves: self.b.in_step(&array.leaves[..width], |b, _, leaf| b.op(Op::Index, &[leaf, index])) }
    }

    /// What an array stores for an element.
    pub fn stored(&mut self, element: List) -> List {
        if element.is_empty() { smallvec![self.b.bool(false)] } else { element }
    }

    /// The array of what `element` gives for each index below a count that is not negative.
    pub fn build(&mut self, count: Value, element: impl FnOnce(&mut Self, Value) -> Flow<List>) -> Flow<List> {
        let built = self.counted(count, &[], |this, index, _| {
            let element = element(this, index)?;
            Ok(Yields { elements: this.stored(element), ..Yields::default() })
        })?;
        Ok(built.elements)
    }

    /// The same where no check shows that.
    pub fn tabulate(&mut self, count: Value, element: impl FnOnce(&mut Self, Value) -> Flow<List>) -> Flow<List> {
        let array = self.build(count, element)?;
        self.b.current().insts.last_mut().expect("the loop was just written").certificate = Certificate::Trusted;
        Ok(array)
    }

    /// A length that the user gave.
    pub fn checked_count(&mut self, count: Value) -> Value {
        let zero = self.b.int(0);
        let ok = self.b.compare(Compare::Le, zero, count);
        self.guard(count, ok, "an array cannot have the negative length {}", &[count])
    }

    pub fn slice(&mut self, array: &[Value], start: Option<Value>, end: Option<Value>, is_inclusive: bool) -> List {
        let (zero, length) = (self.b.int(0), self.length(array));
        let (start, end) = (start.unwrap_or(zero), end.unwrap_or(length));
        // This may wrap around, so it is `end` that is tested against the length.
        let after = if is_inclusive { self.b.offset(end, 1) } else { end };
        let [first, second] = [[zero, start], [start, after]].map(|[low, high]| self.b.compare(Compare::Le, low, high));
        let third = self.b.compare(if is_inclusive { Compare::Lt } else { Compare::Le }, end, length);
        let ordered = self.b.op(Op::And, &[first, second]);
        let ok = self.b.op(Op::And, &[ordered, third]);
        let message = match is_inclusive {
            true => "the slice {}..={} is out of range for an array of length {}",
            false => "the slice {}..{} is out of range for an array of length {}",
        };
        let start = self.guard(start, ok, message, &[start, end, length]);
        let count = self.b.int_op(IntOp::Sub, after, start);
        self.b.in_step(array, |b, _, leaf| b.op(Op::Slice, &[leaf, start, count]))
    }
}

fn as_enum(kind: &Kind) -> &Enum {
    let Kind::Enum(layout) = kind else { unreachable!("only enums have variants") };
    layout
}

pub fn leaves_of(values: &[Spread]) -> List {
    values.iter().flat_map(|value| &value.leaves).copied().collect()
}
