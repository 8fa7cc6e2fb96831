//! The prelude's functions that have no body.

use super::Flat;
use super::body::{Body, Spread};
use super::data::leaves_of;
use super::jumps::Flow;
use crate::ir::{Builder, Compare, IntOp, List, Op, Program, Ty, Value, Yields, shape};
use gradlift_runtime::math::{Binary, Indexed, Unary};
use smallvec::smallvec;

impl Body<'_, '_> {
    pub fn intrinsic(&mut self, name: &str, arguments: &[Spread]) -> Flow<List> {
        let mut args = leaves_of(arguments);
        let on_ints = arguments.first().is_some_and(|first| self.is_int(first));
        let op = match name {
            "abs" if on_ints => {
                args.push(self.negate_int(args[0]));
                Op::Int(IntOp::Max)
            }
            "min" if on_ints => Op::Int(IntOp::Min),
            "max" if on_ints => Op::Int(IntOp::Max),
            "abs" => Op::Abs,
            "min" => Op::Min,
            "max" => Op::Max,
            "sqrt" => Op::Sqrt,
            "floor" => Op::Floor,
            "ceil" => Op::Ceil,
            "ln" => Op::Unary(Unary::Log),
            "pow" if self.b.ty(args[1]) == Ty::INT => Op::Indexed(Indexed::PowInt),
            "_polygamma" => Op::Indexed(Indexed::Polygamma),
            "_sinc" => Op::Indexed(Indexed::Sinc),
            "real" => Op::ToReal,
            "int" => Op::ToInt,
            "div" => Op::Checked(IntOp::Div),
            "uniform" => Op::Uniform,
            "normal" => Op::Normal,
            "_scale" => Op::Scale,
            "_over" => Op::Over,
            "_select" => Op::Select,
            "_same_length" => Op::SameLength,
            "_multiply_add" => {
                let product = self.loosely(|this| this.b.op(Op::Mul, &args[..2]));
                return Ok(smallvec![self.loosely(|this| this.b.op(Op::Add, &[args[2], product]))]);
            }
            _ => {
                let unary = Unary::ALL.iter().find(|function| function.name() == name).copied().map(Op::Unary);
                let binary = || Binary::ALL.iter().find(|function| function.name() == name).copied().map(Op::Binary);
                let Some(op) = unary.or_else(binary) else { return self.on_values(name, arguments) };
                op
            }
        };
        Ok(smallvec![self.b.op(op, &args)])
    }

    fn on_values(&mut self, name: &str, arguments: &[Spread]) -> Flow<List> {
        match (name, arguments) {
            ("len", [array]) => Ok(smallvec![self.length(&array.leaves)]),
            ("_each_leaf", [function, whole]) => self.each_leaf(function, whole),
            ("_sum_over", [arguments, term]) => self.sum_over(arguments, term),
            ("dbg", [value]) => self.dbg(value),
            ("sum", [array]) => self.sum(array),
            ("argmax" | "argmin", [array]) => self.extreme(array.leaves[0], name == "argmax"),
            ("push", [array, element]) => {
                let pairs = array.leaves.iter().zip(self.stored(element.leaves.clone()));
                Ok(pairs.map(|(&array, item)| self.b.op(Op::Push, &[array, item])).collect())
            }
            ("build", [count, function]) => {
                let count = self.checked_count(count.leaves[0]);
                self.build(count, |this, index| this.apply(function, &[index]))
            }
            ("_tabulate", [count, function]) => {
                self.tabulate(count.leaves[0], |this, index| this.apply(function, &[index]))
            }
            ("scan", [array, initial, function]) => {
                let length = self.length(&array.leaves);
                let states = self.counted(length, &initial.leaves, |this, index, state| {
                    let element = this.element(array, index);
                    let carries = this.apply(function, &[state, element.leaves].concat())?;
                    Ok(Yields { elements: this.stored(carries.clone()), carries, terms: List::new() })
                })?;
                Ok(states.elements)
            }
            ("_zero_like", [value]) => Ok(value.leaves.iter().map(|&leaf| self.zero_like(leaf)).collect()),
            ("_add", [a, b]) => {
                let add = |(&a, &b)| shape::walk(&OnReals::<false>, &mut self.lowering.program, &mut self.b, &[a, b]);
                Ok(a.leaves.iter().zip(&b.leaves).flat_map(add).collect())
            }
            ("_scaled", [factor, a]) => {
                let scale =
                    |&a| shape::walk(&OnReals::<true>, &mut self.lowering.program, &mut self.b, &[a, factor.leaves[0]]);
                Ok(a.leaves.iter().flat_map(scale).collect())
            }
            ("_magnitudes", [a]) => {
                let magnitudes = |&a| shape::walk(&Magnitudes, &mut self.lowering.program, &mut self.b, &[a]);
                Ok(a.leaves.iter().flat_map(magnitudes).collect())
            }
            ("_distance", [a, b]) => Ok(smallvec![self.distance(&a.leaves, &b.leaves)?]),
            ("_reals", [a]) => {
                let flat = self.lowering.flat(&[a.layout]);
                let reals = self.flatten(flat, a)?;
                Ok(if flat == Flat::Vector {
                    reals
                } else {
                    smallvec![self.b.typed(Op::Array, &reals, Ty::REAL_ARRAY)]
                })
            }
            ("_with_reals", [a, reals]) => {
                let mut a = a.clone();
                self.unflatten(Flat::Vector, &reals.leaves, vec![&mut a])?;
                Ok(a.leaves)
            }
            ("_only_wanted", [a, wanted]) => self.only_wanted(a, wanted.leaves[0], 0),
            ("_is_vector", [a]) => Ok(smallvec![self.b.bool(self.is_vector(a.layout))]),
            ("_flat_function", [x, bound]) => {
                let func = self.lowering.flat_function.expect("a flat goal");
                Ok(self.call_func(func, &[&x.leaves[..], &bound.leaves].concat(), &[Ty::REAL, Ty::REAL_ARRAY]))
            }
            _ => self.derivative(name, arguments),
        }
    }

    pub fn zero_like(&mut self, leaf: Value) -> Value {
        shape::zero_like(&mut self.lowering.program, &mut self.b, leaf)
    }

    fn extreme(&mut self, array: Value, largest: bool) -> Flow<List> {
        let (zero, length) = (self.b.int(0), self.length(&[array]));
        let any = self.b.compare(Compare::Lt, zero, length);
        let message = if largest { "an empty array has no maximum" } else { "an empty array has no minimum" };
        let length = self.guard(length, any, message, &[]);
        if self.b.ty(array) == Ty::REAL_ARRAY {
            return Ok(smallvec![self.b.op(Op::ArgExtreme { largest }, &[array, length])]);
        }
        let found = self.counted(length, &[zero], |this, index, best| {
            let (old, new) = (this.read(array, best[0]), this.read(array, index));
            let is_better = this.b.op(Op::Compare(Compare::Lt), &if largest { [old, new] } else { [new, old] });
            Ok(Yields { carries: smallvec![this.b.op(Op::Select, &[is_better, index, best[0]])], ..Yields::default() })
        })?;
        Ok(found.carries)
    }
}

/// Adds the reals of two values of one shape, or multiplies those of one by a real. All else comes from the first.
struct OnReals<const SCALES: bool>;

impl<const SCALES: bool> shape::Walk for OnReals<SCALES> {
    const NAME: &'static str = if SCALES { "scale" } else { "add" };

    fn output(&self, _: &mut Program, ty: Ty) -> Option<Ty> {
        Some(ty)
    }

    fn leaf(&self, program: &mut Program, b: &mut Builder, values: &[Value]) -> Option<List> {
        match b.ty(values[0]) {
            Ty::REAL => Some(smallvec![b.op(if SCALES { Op::Scale } else { Op::Add }, values)]),
            ty => (!program.boxes.holds_reals(ty)).then(|| values[..1].into()),
        }
    }
}

/// The absolute value of each real, and infinity for NaN.
struct Magnitudes;

impl shape::Walk for Magnitudes {
    const NAME: &'static str = "magnitudes";

    fn output(&self, _: &mut Program, ty: Ty) -> Option<Ty> {
        Some(ty)
    }

    fn leaf(&self, program: &mut Program, b: &mut Builder, values: &[Value]) -> Option<List> {
        if b.ty(values[0]) != Ty::REAL {
            return (!program.boxes.holds_reals(b.ty(values[0]))).then(|| values.into());
        }
        let (size, infinity) = (b.op(Op::Abs, values), b.real(f64::INFINITY));
        let is_finite = b.compare(Compare::Lt, size, infinity);
        Some(smallvec![b.op(Op::Select, &[is_finite, size, infinity])])
    }
}
