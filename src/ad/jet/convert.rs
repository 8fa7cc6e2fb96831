//! Between values, their series and their derivatives, through every array and box.
//!
//! The series of a value has its shape, with an array of coefficients for each real.

use super::Jet;
use crate::ir::{Base, BoxId, Builder, FuncId, List, Op, Order, Ty, Value, Yields, shape};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

/// Each takes a value, which gives the shape, and most take a source of that shape too.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Conversion {
    /// With no source, and given a length: the series that stays where it is.
    Constant,
    /// From an array of derivatives, given the weights: their series.
    Gather,
    /// From a series: the same with its coefficients in reverse order.
    Reverse,
    /// From a series: the value that it starts at.
    Start,
    /// From a series, given an order and its weight: that derivative.
    Derivative,
}

#[derive(Default)]
pub struct Converters {
    boxes: FxHashMap<BoxId, BoxId>,
    funcs: FxHashMap<(Conversion, BoxId), FuncId>,
}

impl Jet<'_, '_> {
    pub(super) fn series_type(&mut self, ty: Ty) -> Ty {
        match ty.base {
            Base::Real => ty.array(),
            Base::Box(id) if self.expander.program.boxes.holds_reals(ty) => {
                Ty { base: Base::Box(self.series_box(id)), ..ty }
            }
            _ => ty,
        }
    }

    fn series_box(&mut self, id: BoxId) -> BoxId {
        if let Some(&known) = self.expander.converters.boxes.get(&id) {
            return known;
        }
        let series = self.expander.program.boxes.reserve();
        self.expander.converters.boxes.insert(id, series);
        let fields = self.expander.program.boxes.fields(id).to_vec();
        let fields = fields.into_iter().map(|field| self.series_type(field)).collect();
        self.expander.program.boxes.define(series, fields);
        series
    }

    /// Checks that an array of derivatives has the shape of their value, and gives their series.
    pub(super) fn series_of_derivatives(&mut self, value: Value, derivatives: Value, weights: Value) -> Value {
        let order = self.b.op(Op::Len, &[derivatives]);
        self.b.build(order, |b, index| {
            let derivative = b.op(Op::Index, &[derivatives, index]);
            shape::assert_same_shape(self.expander.program, b, value, derivative);
            List::new()
        });
        self.convert(Conversion::Gather, value, Some(derivatives), &[weights])
    }

    /// The array of all the derivatives in a series.
    pub(super) fn derivatives(&mut self, value: Value, series: Value, weights: Value) -> Value {
        let order = self.b.offset(self.length, -1);
        self.build(order, |jet, index| {
            let order = jet.b.offset(index, 1);
            let weight = jet.b.op(Op::Index, &[weights, order]);
            jet.convert(Conversion::Derivative, value, Some(series), &[order, weight])
        })
    }

    pub(super) fn build(&mut self, count: Value, element: impl FnOnce(&mut Self, Value) -> Value) -> Value {
        let (index, _) = self.b.open_for(&[]);
        let yields = Yields { elements: smallvec![element(self, index)], ..Default::default() };
        self.b.close_for(count, &[], Order::Any, yields).elements[0]
    }

    pub(super) fn convert(&mut self, how: Conversion, value: Value, source: Option<Value>, given: &[Value]) -> Value {
        let ty = self.b.ty(value);
        if ty == Ty::REAL {
            return self.convert_real(how, value, source, given);
        } else if !self.expander.program.boxes.holds_reals(ty) {
            let is_tangent = how == Conversion::Derivative;
            return if is_tangent { shape::zero_like(self.expander.program, &mut self.b, value) } else { value };
        }
        let output = if matches!(how, Conversion::Start | Conversion::Derivative) { ty } else { self.series_type(ty) };
        if self.b.values.is_constant(value) {
            return self.b.blank(output);
        }
        let Some(id) = ty.as_box() else {
            let length = self.b.op(Op::Len, &[value]);
            return self.build(length, |jet, index| {
                let element = |b: &mut Builder, array| b.op(Op::Index, &[array, index]);
                let (value, source) = (element(&mut jet.b, value), source.map(|source| jet.part(how, source, element)));
                jet.convert(how, value, source, given)
            });
        };
        let args = [&[value], source.as_slice(), given].concat();
        let func = self.box_converter(how, id, &self.b.values.types(&args), output);
        let is_null = self.b.op(Op::IsNull, &[value]);
        self.b.branch(is_null, |b, is_null| {
            smallvec![if is_null { b.blank(output) } else { b.typed(Op::Call(func), &args, output) }]
        })[0]
    }

    fn convert_real(&mut self, how: Conversion, value: Value, source: Option<Value>, given: &[Value]) -> Value {
        let Some(source) = source else { return self.recurrence("constant", &[value, given[0]]) };
        match how {
            Conversion::Gather => self.recurrence("of_derivatives", &[value, source, given[0]]),
            Conversion::Reverse => self.recurrence("reversed", &[source]),
            Conversion::Start | Conversion::Constant => self.constant_term(source),
            Conversion::Derivative => {
                let coefficient = self.b.op(Op::Index, &[source, given[0]]);
                let derivative = self.b.op(Op::Mul, &[coefficient, given[1]]);
                self.b.op(Op::Screen, &[derivative])
            }
        }
    }

    /// An element or a field of a source, which for derivatives means that of each.
    fn part(&mut self, how: Conversion, source: Value, part: impl FnOnce(&mut Builder, Value) -> Value) -> Value {
        if how != Conversion::Gather {
            return part(&mut self.b, source);
        }
        let order = self.b.op(Op::Len, &[source]);
        self.build(order, |jet, index| {
            let derivative = jet.b.op(Op::Index, &[source, index]);
            part(&mut jet.b, derivative)
        })
    }

    fn box_converter(&mut self, how: Conversion, id: BoxId, params: &[Ty], output: Ty) -> FuncId {
        if let Some(&func) = self.expander.converters.funcs.get(&(how, id)) {
            return func;
        }
        let func = self.expander.program.reserve();
        self.expander.converters.funcs.insert((how, id), func);
        let inner = Builder::new(self.b.span).trusted();
        let outer = std::mem::replace(&mut self.b, inner);
        let params = self.b.params(params);
        let (boxes, given) = params.split_at(if how == Conversion::Constant { 1 } else { 2 });
        let mut fields = List::new();
        for k in 0..self.expander.program.boxes.fields(id).len() {
            let [own, of_source] = [boxes[0], boxes[boxes.len() - 1]].map(|boxed| match self.b.ty(boxed).base {
                Base::Box(id) => self.expander.program.boxes.fields(id)[k],
                _ => unreachable!("boxes are converted together"),
            });
            let value = self.b.typed(Op::Field(k), &boxes[..1], own);
            let source = boxes
                .get(1)
                .map(|&source| self.part(how, source, |b, boxed| b.typed(Op::Field(k), &[boxed], of_source)));
            fields.push(self.convert(how, value, source, given));
        }
        let packed = self.b.typed(Op::Pack, &fields, output);
        self.expander.program.funcs[func] = std::mem::replace(&mut self.b, outer).finish("convert_series", &[packed]);
        func
    }
}
