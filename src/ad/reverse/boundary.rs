//! Between shadows and ordinary values, where a derivative starts and ends.

use crate::ad::Expander;
use crate::ir::shape::{Walk, walk};
use crate::ir::{Base, BoxId, Builder, List, Op, Program, Rounding, Ty, Value};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

/// The type of the shadow of a value that holds reals. A box's shadow is a box with a cell for each real field, a
/// shadow for each field that holds reals, and `false` for the rest.
pub fn shadow_type(expander: &mut Expander, ty: Ty) -> Option<Ty> {
    if let Base::Box(id) = ty.base
        && !expander.shadow_boxes.contains_key(&id)
    {
        let shadow = expander.program.boxes.reserve();
        expander.shadow_boxes.insert(id, shadow);
        let fields = expander.program.boxes.fields(id).to_vec();
        let field = |field| match expander.program.boxes.holds_reals(field) {
            true => shadow_type(expander, field).unwrap_or(Ty::REAL),
            false => Ty::BOOL,
        };
        let fields = fields.into_iter().map(field).collect();
        expander.program.boxes.define(shadow, fields);
    }
    known_shadow_type(&expander.shadow_boxes, ty)
}

fn known_shadow_type(shadow_boxes: &FxHashMap<BoxId, BoxId>, ty: Ty) -> Option<Ty> {
    match ty.base {
        Base::Box(id) => Some(Ty { base: Base::Box(shadow_boxes[&id]), ..ty }),
        _ => ty.is_array().then(|| Ty { base: Base::Shadow, ..ty.element() }),
    }
}

/// A shadow with a cell of its own for every real of `value`, however much the value shares.
pub fn fresh_shadow(expander: &mut Expander, b: &mut Builder, value: Value) -> Value {
    struct Fresh<'a>(&'a FxHashMap<BoxId, BoxId>);
    impl Walk for Fresh<'_> {
        const NAME: &'static str = "fresh_shadow";

        fn output(&self, _: &mut Program, ty: Ty) -> Option<Ty> {
            known_shadow_type(self.0, ty)
        }

        fn leaf(&self, program: &mut Program, b: &mut Builder, values: &[Value]) -> Option<List> {
            Some(smallvec![match b.ty(values[0]) {
                Ty::REAL => b.real(0.0),
                Ty::REAL_ARRAY => {
                    let length = b.op(Op::Len, values);
                    b.op(Op::NewShadow, &[length])
                }
                ty if program.boxes.holds_reals(ty) => return None,
                _ => b.bool(false),
            }])
        }

        fn pack(&self) -> Op {
            Op::PackShadow
        }
    }
    shadow_type(expander, b.ty(value));
    walk(&Fresh(&expander.shadow_boxes), expander.program, b, &[value])[0]
}

/// The cotangent that has accumulated in the fresh shadow of `value`.
pub fn collect(program: &mut Program, b: &mut Builder, value: Value, shadow: Value) -> Value {
    struct Collect;
    impl Walk for Collect {
        const NAME: &'static str = "collect";
        const SHADOW: Option<usize> = Some(1);

        fn output(&self, _: &mut Program, ty: Ty) -> Option<Ty> {
            Some(ty)
        }

        fn leaf(&self, program: &mut Program, b: &mut Builder, values: &[Value]) -> Option<List> {
            let start = b.int(0);
            let cotangent = match b.ty(values[0]) {
                Ty::REAL => b.op(Op::Load, &[values[1], start]),
                Ty::REAL_ARRAY => {
                    let (cells, length) = (b.op(Op::Collect, &values[1..]), b.op(Op::Len, &values[..1]));
                    b.op(Op::Slice, &[cells, start, length])
                }
                ty if program.boxes.holds_reals(ty) => return None,
                _ => return Some(smallvec![crate::ir::shape::zero_like(program, b, values[0])]),
            };
            Some(smallvec![b.op(Op::Screen, &[cotangent])])
        }
    }
    walk(&Collect, program, b, &[value, shadow])[0]
}

/// Adds a cotangent to the shadow of a value of the same shape.
pub fn scatter(program: &mut Program, b: &mut Builder, cotangent: Value, shadow: Value) {
    struct Scatter;
    impl Walk for Scatter {
        const NAME: &'static str = "scatter";
        const SHADOW: Option<usize> = Some(1);

        fn output(&self, _: &mut Program, _: Ty) -> Option<Ty> {
            None
        }

        fn leaf(&self, program: &mut Program, b: &mut Builder, values: &[Value]) -> Option<List> {
            match b.ty(values[0]) {
                Ty::REAL => {
                    let index = b.int(0);
                    b.effect(Op::Accumulate, &[values[1], index, values[0]]);
                }
                Ty::REAL_ARRAY => {
                    let (cells, length) = (b.op(Op::Cells, &values[1..]), b.op(Op::Len, &values[..1]));
                    b.build(length, |b, index| {
                        let item = b.op(Op::Index, &[values[0], index]);
                        b.effect(Op::Accumulate, &[cells, index, item]);
                        List::new()
                    });
                }
                ty if program.boxes.holds_reals(ty) => return None,
                _ => {}
            }
            Some(List::new())
        }
    }
    b.rounding = Rounding::Relaxed;
    walk(&Scatter, program, b, &[cotangent, shadow]);
}
