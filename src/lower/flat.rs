//! Moves reals between structured values and flat vectors, depth first.

use super::body::{Body, Spread};
use super::data::leaves_of;
use super::jumps::Flow;
use super::layout::{Kind, LayoutId};
use super::{Flat, Lowering};
use crate::ir::{Compare, Fault, IntOp, List, Op, Ty, Value, Yields};
use smallvec::smallvec;

/// A place in a flat vector.
#[derive(Clone, Copy)]
struct Cursor {
    /// The vector being read, if one is.
    source: Option<Value>,
    /// The offset in the source, or else the vector being written.
    state: Value,
}

impl Lowering<'_> {
    /// How the reals of these values are passed.
    pub(super) fn flat(&self, layouts: &[LayoutId]) -> Flat {
        let counts = layouts.iter().map(|&layout| self.fixed_reals(layout));
        counts.sum::<Option<usize>>().map_or(Flat::Vector, Flat::Scalars)
    }

    /// The number of reals, if none is inside an array or an enum.
    pub(super) fn fixed_reals(&self, layout: LayoutId) -> Option<usize> {
        match &self.layouts[layout].kind {
            _ if !self.layouts[layout].holds_reals => Some(0),
            Kind::Real => Some(1),
            Kind::Tuple(items) => items.iter().map(|&item| self.fixed_reals(item)).sum(),
            Kind::Struct(record) => record.fields.iter().map(|&(_, field)| self.fixed_reals(field)).sum(),
            _ => None,
        }
    }
}

impl Body<'_, '_> {
    pub fn flat_parameters(&mut self, flat: Flat) -> List {
        match flat {
            Flat::Scalars(count) => self.b.params(&vec![Ty::REAL; count]),
            Flat::Vector => self.b.params(&[Ty::REAL_ARRAY]),
        }
    }

    pub(super) fn is_vector(&self, layout: LayoutId) -> bool {
        matches!(self.layout(layout).kind, Kind::Array(element) if matches!(self.layout(element).kind, Kind::Real))
    }

    /// Replaces the reals of the templates by those of `x`.
    pub fn unflatten(&mut self, flat: Flat, x: &[Value], mut templates: Vec<&mut Spread>) -> Flow<()> {
        if let Flat::Scalars(_) = flat {
            self.replace_reals(templates.iter_mut().flat_map(|template| &mut template.leaves), x);
        } else if let [only] = &mut templates[..]
            && self.is_vector(only.layout)
        {
            only.leaves = x.into();
        } else {
            let mut cursor = Cursor { source: Some(x[0]), state: self.b.int(0) };
            for template in templates {
                template.leaves = self.traverse(template, &mut cursor)?;
            }
            let length = self.length(x);
            let all_used = self.b.compare(Compare::Eq, length, cursor.state);
            let fault = Fault::message("the vector has {} reals, but the parameters take {}");
            self.b.effect(Op::Assert(fault), &[all_used, length, cursor.state]);
        }
        Ok(())
    }

    fn replace_reals<'v>(&self, leaves: impl Iterator<Item = &'v mut Value>, reals: &[Value]) {
        leaves.filter(|leaf| self.b.ty(**leaf) == Ty::REAL).zip(reals).for_each(|(leaf, &real)| *leaf = real);
    }

    pub fn flatten(&mut self, flat: Flat, value: &Spread) -> Flow<List> {
        if flat != Flat::Vector {
            return Ok(value.leaves.iter().copied().filter(|&leaf| self.b.ty(leaf) == Ty::REAL).collect());
        } else if self.is_vector(value.layout) {
            return Ok(value.leaves.clone());
        }
        let mut cursor = Cursor { source: None, state: self.b.blank(Ty::REAL_ARRAY) };
        self.traverse(value, &mut cursor)?;
        Ok(smallvec![cursor.state])
    }

    /// Moves past `count` reals of the source, and gives where they start.
    fn advance(&mut self, source: Value, cursor: &mut Cursor, count: Value) -> Value {
        let (length, end) = (self.length(&[source]), self.b.op(Op::Checked(IntOp::Add), &[cursor.state, count]));
        let (zero, start) = (self.b.int(0), std::mem::replace(&mut cursor.state, end));
        let both = [self.b.compare(Compare::Le, zero, start), self.b.compare(Compare::Le, end, length)];
        let fits = self.b.op(Op::And, &both);
        self.guard(start, fits, "the vector has {} reals, but the parameters take at least {}", &[length, end])
    }

    /// Gives the value with its reals read from the source, or writes them out.
    fn traverse(&mut self, value: &Spread, cursor: &mut Cursor) -> Flow<List> {
        self.charge(1)?;
        match (&self.layout(value.layout).kind, cursor.source) {
            _ if !self.layout(value.layout).holds_reals => Ok(value.leaves.clone()),
            (Kind::Real, Some(source)) => {
                let one = self.b.int(1);
                let index = self.advance(source, cursor, one);
                Ok(smallvec![self.b.op(Op::Index, &[source, index])])
            }
            (Kind::Real, None) => {
                cursor.state = self.b.op(Op::Push, &[cursor.state, value.leaves[0]]);
                Ok(value.leaves.clone())
            }
            (Kind::Array(_), _) => self.traverse_array(value, cursor),
            (Kind::Enum(_), _) => self.traverse_apart(value, cursor),
            _ if self.record_box(value.layout).is_some() => self.traverse_apart(value, cursor),
            _ => {
                let fields = self.fields(value);
                self.traverse_all(fields, cursor)
            }
        }
    }

    fn traverse_all(&mut self, mut values: Vec<Spread>, cursor: &mut Cursor) -> Flow<List> {
        for value in &mut values {
            value.leaves = self.traverse(value, cursor)?;
        }
        Ok(leaves_of(&values))
    }

    fn traverse_array(&mut self, array: &Spread, cursor: &mut Cursor) -> Flow<List> {
        let length = self.length(&array.leaves);
        if let Some(source) = cursor.source
            && let Some(stride) = self.lowering.fixed_reals(self.element_layout(array.layout))
        {
            let step = self.b.int(stride as i64);
            let count = if stride == 1 { length } else { self.b.op(Op::Checked(IntOp::Mul), &[length, step]) };
            let start = self.advance(source, cursor, count);
            let mut leaves = array.leaves.clone();
            let reals = leaves.iter_mut().filter(|leaf| self.b.ty(**leaf) == Ty::REAL_ARRAY).collect::<Vec<_>>();
            for (leaf, offset) in reals.into_iter().zip(0..) {
                let first = self.b.offset(start, offset);
                *leaf = match stride {
                    1 => self.b.op(Op::Slice, &[source, start, length]),
                    _ => self.b.build(length, |b, index| {
                        let skipped = b.int_op(IntOp::Mul, index, step);
                        let index = b.int_op(IntOp::Add, first, skipped);
                        smallvec![b.op(Op::Index, &[source, index])]
                    })[0],
                };
            }
            return Ok(leaves);
        }
        let built = self.counted(length, &[cursor.state], |this, index, state| {
            let (element, mut cursor) = (this.element(array, index), Cursor { state: state[0], ..*cursor });
            let elements = this.traverse(&element, &mut cursor)?;
            Ok(Yields { carries: smallvec![cursor.state], terms: List::new(), elements })
        })?;
        cursor.state = built.carries[0];
        Ok(built.elements)
    }

    /// Traverses a type that may recur, in a function of its own.
    fn traverse_apart(&mut self, value: &Spread, cursor: &mut Cursor) -> Flow<List> {
        let (layout, width) = (value.layout, value.leaves.len());
        let args = [&value.leaves[..], &[cursor.state], cursor.source.as_slice()].concat();
        let name = if cursor.source.is_some() { "unflatten" } else { "flatten" };
        let results = self.b.values.types(&args[..=width]);
        let mut leaves = self.call_helper((name, Some(layout)), &args, &results, &|this, args| {
            let value = Spread { layout, leaves: args[..width].into() };
            let rebuild = |this: &mut Body, variant: Option<usize>, fields| {
                let mut cursor = Cursor { state: args[width], source: args.get(width + 1).copied() };
                let leaves = this.traverse_all(fields, &mut cursor)?;
                let mut leaves = match variant {
                    _ if cursor.source.is_none() => value.leaves.clone(),
                    Some(variant) => this.variant(layout, variant, &leaves),
                    None => this.close_record(layout, leaves),
                };
                leaves.push(cursor.state);
                Ok(leaves)
            };
            if this.record_box(layout).is_none() {
                return this.by_variant(&value, &mut |this, variant, fields| rebuild(this, Some(variant), fields));
            }
            let fields = this.fields(&value);
            rebuild(this, None, fields)
        })?;
        cursor.state = leaves.pop().expect("the state comes last");
        Ok(leaves)
    }
}
