//! The root functions of each goal.

use super::body::{Body, Spread};
use super::functions::Code;
use super::instances::Use;
use super::jumps::Flow;
use super::layout::{Kind, LayoutId};
use super::mono::Head;
use super::{Flat, Goal, Parameter, Roots};
use crate::ir::{Derivative, FuncId, List, Mode, Op, Ty, Value};
use smallvec::smallvec;
use std::sync::Arc;

/// What the host sees of the entry.
pub struct Entry {
    pub parameters: Vec<Parameter>,
    pub result: LayoutId,
    pub input: Flat,
    pub output: Flat,
}

/// These run in a [`Body`] of the entry's instance.
impl Body<'_, '_> {
    pub fn has_gradient(&self, entry: &Entry) -> bool {
        matches!(self.layout(entry.result).kind, Kind::Real) && entry.parameters.iter().any(|it| it.is_differentiated)
    }

    pub fn roots(&mut self, entry: &Entry, goal: Goal) -> Flow<Roots> {
        let value = match goal {
            Goal::Run if !self.has_gradient(entry) => self.func(Code::Instance(self.instance)),
            _ => self.function("value", |this| this.value_root(entry, goal))?,
        };
        let mut roots = Roots { value, gradient: None, jacobian: None, hvp: None, hessian: None };
        match goal {
            Goal::Run | Goal::Function => {}
            Goal::Jacobian => {
                roots.jacobian = Some(self.function("jacobian", |this| this.jacobian_root(entry, value))?)
            }
            Goal::Gradient | Goal::Hvp | Goal::Hessian => {
                if !matches!(self.layout(entry.result).kind, Kind::Real) {
                    let name = &self.lowering.all.instances[self.instance].function.name;
                    let message =
                        format!("a gradient needs a real result, but `{name}` returns `{}`", self.show(entry.result));
                    return Err(self.misuse(message, "reduce the result to one real, or ask for a Jacobian").into());
                }
                let gradient = self.function("gradient", |this| this.gradient_root(entry, value))?;
                roots.gradient = Some(gradient);
                if goal == Goal::Hvp {
                    roots.hvp = Some(self.function("hvp", |this| this.hvp_root(entry, gradient))?);
                } else if goal == Goal::Hessian {
                    roots.hessian = Some(self.function("hessian", |this| this.hessian_root(entry, gradient))?);
                }
            }
        }
        Ok(roots)
    }

    /// Declares `x` and `bound`, and gives the length of `x` among them.
    fn root_parameters(&mut self, entry: &Entry) -> Flow<(List, usize)> {
        let width = self.flat_parameters(entry.input).len();
        self.parameters()?;
        Ok((self.b.current().params.clone(), width))
    }

    fn value_root(&mut self, entry: &Entry, goal: Goal) -> Flow<List> {
        let x = self.flat_parameters(entry.input);
        let mut arguments = self.parameters()?;
        let chosen = arguments.iter_mut().zip(&entry.parameters).filter(|(_, parameter)| parameter.is_differentiated);
        self.unflatten(entry.input, &x, chosen.map(|(template, _)| template).collect())?;
        let leaves = self.call_instance(self.instance, &arguments)?;
        let result = Spread { layout: entry.result, leaves };
        let is_flat = entry.output != Flat::Vector || self.is_vector(result.layout);
        if goal == Goal::Function && !is_flat && self.is_measurable(result.layout) {
            return Ok(smallvec![self.write_out(&result)?]);
        }
        self.flatten(entry.output, &result)
    }

    /// A derivative of a root in its first `width` parameters, or a plain call if there are none.
    fn derive_root(
        &mut self,
        func: FuncId,
        (params, width): (&[Value], usize),
        mode: Mode,
        extra: &[Value],
        further: &[Ty],
    ) -> List {
        let results = self.lowering.program.funcs[func].result_types();
        if width == 0 {
            return self.call_func(func, params, &results);
        }
        let op = Op::Derive(Arc::new(Derivative { func, wrt: (0..params.len()).map(|k| k < width).collect(), mode }));
        self.b.inst(op, &[params, extra].concat(), Vec::new(), &[&results, further].concat())
    }

    fn gradient_root(&mut self, entry: &Entry, value: FuncId) -> Flow<List> {
        let (params, width) = self.root_parameters(entry)?;
        let (seed, gradient) = (self.b.real(1.0), self.b.values.types(&params[..width]));
        Ok(self.derive_root(value, (&params, width), Mode::Reverse { seeded: vec![true] }, &[seed], &gradient))
    }

    fn hvp_root(&mut self, entry: &Entry, gradient: FuncId) -> Flow<List> {
        let (params, width) = self.root_parameters(entry)?;
        let direction = self.flat_parameters(entry.input);
        let tangents = self.lowering.program.funcs[gradient].result_types();
        let mut results = self.derive_root(gradient, (&params, width), Mode::Forward, &direction, &tangents);
        if width > 0 {
            results.remove(1 + width);
        }
        Ok(results)
    }

    fn jacobian_root(&mut self, entry: &Entry, value: FuncId) -> Flow<List> {
        let (params, width) = self.root_parameters(entry)?;
        let both =
            self.differentiate_in_prelude("_flat_jacobian", entry, (value, 0, entry.output), params.split_at(width))?;
        let mut results = self.as_flat(entry.output, both[0]);
        results.push(both[1]);
        Ok(results)
    }

    fn hessian_root(&mut self, entry: &Entry, gradient: FuncId) -> Flow<List> {
        let (params, width) = self.root_parameters(entry)?;
        let all =
            self.differentiate_in_prelude("_flat_hessian", entry, (gradient, 1, entry.input), params.split_at(width))?;
        Ok([&all[..1], &self.as_flat(entry.input, all[1]), &all[2..]].concat().into())
    }

    /// Calls a prelude function of `x` and `bound`, for which `_flat_function` is a root: its one skipped result, or
    /// else zero, and the others.
    fn differentiate_in_prelude(
        &mut self,
        name: &str,
        entry: &Entry,
        (root, skipped, output): (FuncId, usize, Flat),
        (x, bound): (&[Value], &[Value]),
    ) -> Flow<List> {
        let function = self.function("flat", |this| {
            let vector = this.b.param(Ty::REAL_ARRAY);
            let mut args = this.as_flat(entry.input, vector);
            this.parameters()?;
            args.extend_from_slice(&this.b.current().params[1..]);
            let results = this.call_func(root, &args, &this.lowering.program.funcs[root].result_types());
            let first = if skipped > 0 { results[0] } else { this.b.real(0.0) };
            Ok(smallvec![first, this.as_vector(output, &results[skipped..])])
        })?;
        self.lowering.flat_function = Some(function);

        let (all, span) = (&mut self.lowering.all, self.b.span);
        let types = all.instances[self.instance].parameters.iter().map(|&node| all.sets.ty(node)).collect();
        let parameters = all.sets.types.make(Head::Tuple, types, span)?;
        let generics = all.sets.types.make(Head::Tuple, [parameters].into(), span)?;
        let id = self.lowering.typed.prelude_function(name).expect("in the prelude");
        let instance = all.root(Use { id, generics, site: Some(span) })?;
        let results = all.instances[instance].result;
        let (func, results) = (self.func(Code::Instance(instance)), self.leaf_types(results)?);
        let x = self.as_vector(entry.input, x);
        Ok(self.call_func(func, &[&[x], bound].concat(), &results))
    }

    pub fn as_vector(&mut self, flat: Flat, reals: &[Value]) -> Value {
        if flat == Flat::Vector { reals[0] } else { self.b.typed(Op::Array, reals, Ty::REAL_ARRAY) }
    }

    pub fn as_flat(&mut self, flat: Flat, vector: Value) -> List {
        let Flat::Scalars(count) = flat else { return smallvec![vector] };
        let real = |index| {
            let index = self.b.int(index as i64);
            self.read(vector, index)
        };
        (0..count).map(real).collect()
    }
}
