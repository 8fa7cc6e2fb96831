//! Jets: each active real is computed beside the array of its Taylor coefficients.
//!
//! That *series* starts with a copy of the real itself, and is computed from other series and from constants alone.
//! So the series of a function's results are a function of the series of its parameters, which reverse mode can
//! transpose. The recurrences are in the prelude, and the code that this writes is as pure as any other.

mod convert;
mod opaque;
mod scalars;

use super::activity::{Activity, Request};
use super::companions::Companions;
use super::{Expander, picked, real_mask};
use crate::error::Outcome;
use crate::ir::{Block, Builder, Derivative, Func, FuncId, Inst, List, Op, Ty, Value};
use crate::source::Span;
use convert::Conversion;
use rustc_hash::FxHashMap;

pub use convert::Converters;

/// The function that does what [`Mode::Jet`](crate::ir::Mode::Jet) says.
pub fn expand(expander: &mut Expander, derivative: &Derivative, span: Span) -> Outcome<FuncId> {
    expander.prepare(derivative.func)?;
    expander.watch(derivative);
    let source = &expander.program.funcs[derivative.func];
    let (name, param_types, result_types) =
        (format!("{}.jet", source.name), source.param_types(), source.result_types());
    let wanted = real_mask(expander.program, &result_types);
    let func = with_series(expander, Request::new(derivative.func, derivative.wrt.clone(), wanted.clone()))?;

    let mut b = Builder::new(span).trusted();
    let (params, order) = (b.params(&param_types), b.param(Ty::INT));
    let length = b.offset(order, 1);
    let mut jet = Jet::new(expander, b, Activity::default(), length);
    let weights = jet.recurrence("weights", &[length]);
    let mut args = params.clone();
    for value in picked(&params, &derivative.wrt) {
        let derivatives = jet.b.param(jet.b.ty(value).array());
        args.push(jet.series_of_derivatives(value, derivatives, weights));
    }
    args.push(length);
    let mut types = result_types.clone();
    types.extend(picked(&result_types, &wanted).map(|ty| jet.series_type(ty)));
    let all = jet.b.inst(Op::Call(func), &args, Vec::new(), &types);
    let (values, series) = all.split_at(result_types.len());
    let mut results = List::from(values);
    results.extend(picked(values, &wanted).zip(series).map(|(value, &series)| jet.derivatives(value, series, weights)));
    let id = jet.expander.program.reserve();
    jet.expander.define(id, jet.b.finish(name, &results))
}

/// `(parameters..., given series..., their length) -> (results..., wanted series...)`
fn with_series(expander: &mut Expander, request: Request) -> Outcome<FuncId> {
    if let Some(&func) = expander.jets.get(&request) {
        return Ok(func);
    }
    let id = expander.program.reserve();
    expander.jets.insert(request.clone(), id);
    let activity = Activity::new(expander.program, &request, &mut expander.demands);
    let Func { name, mut values, body, .. } = expander.program.funcs[request.func].clone();
    let length = values.fresh(Ty::INT);
    let b = Builder::over(values, body.insts.first().map_or(Span::default(), |inst| inst.span)).trusted();
    let mut jet = Jet::new(expander, b, activity, length);

    let series: List = picked(&body.params, &request.given).map(|param| jet.declare(param)).collect();
    jet.b.current().params = body.params.iter().copied().chain(series).chain([length]).collect();
    jet.supply(&body.params);
    body.insts.into_iter().try_for_each(|inst| jet.mirror(inst))?;
    let mut results = body.results.clone();
    results.extend(picked(&body.results, &request.wanted).map(|result| jet.companion(result)));
    jet.expander.define(id, jet.b.finish(format!("{name}.series"), &results))
}

struct Jet<'a, 'b> {
    expander: &'a mut Expander<'b>,
    b: Builder,
    activity: Activity,
    series: FxHashMap<Value, Value>,
    /// Of every series: one more than the order.
    length: Value,
}

impl Companions for Jet<'_, '_> {
    fn builder(&mut self) -> &mut Builder {
        &mut self.b
    }

    fn known(&self, value: Value) -> Option<Value> {
        self.series.get(&value).copied()
    }

    fn bind(&mut self, value: Value, series: Value) {
        self.series.insert(value, series);
    }

    fn needs(&self, value: Value) -> bool {
        self.activity.is_tracked(value)
    }

    fn companion_type(&mut self, ty: Ty) -> Option<Ty> {
        Some(self.series_type(ty))
    }

    fn fresh(&mut self, value: Value) -> Value {
        self.convert(Conversion::Constant, value, None, &[self.length])
    }

    /// The series of a constant is no constant, so it is made where it is asked for.
    fn companion(&mut self, value: Value) -> Value {
        self.known(value).unwrap_or_else(|| self.fresh(value))
    }

    fn inst(&mut self, inst: Inst) -> Outcome<()> {
        match &inst.op {
            _ if !inst.results.iter().any(|&result| self.needs(result)) => self.b.push(inst),
            Op::If | Op::For(_) | Op::While => self.region(inst)?,
            Op::Array | Op::Index | Op::Slice | Op::Set | Op::Take | Op::Push | Op::Field(_) => self.mirror_move(inst),
            Op::Pack => {
                let fields: List = inst.args.iter().map(|&field| self.companion(field)).collect();
                let ty = self.series_type(self.b.ty(inst.result()));
                let series = self.b.typed(Op::Pack, &fields, ty);
                self.bind(inst.result(), series);
                self.b.push(inst);
            }
            _ if !self.activity.concerns(&inst) => self.b.push(inst),
            &Op::Call(func) => self.call(inst, func, Op::Call)?,
            &Op::Checkpoint(func) => self.call(inst, func, Op::Checkpoint)?,
            Op::Ruled(rule) => self.ruled(&rule.clone(), inst),
            Op::Derive(derivative) => self.of_reverse(&derivative.clone(), inst)?,
            _ => self.scalar(inst),
        }
        Ok(())
    }
}

impl<'a, 'b> Jet<'a, 'b> {
    fn new(expander: &'a mut Expander<'b>, b: Builder, activity: Activity, length: Value) -> Self {
        Jet { expander, b, activity, series: FxHashMap::default(), length }
    }

    fn call(&mut self, mut inst: Inst, func: FuncId, call: fn(FuncId) -> Op) -> Outcome<()> {
        let request = self.activity.request(func, &inst);
        let given: List = picked(&inst.args, &request.given).map(|arg| self.companion(arg)).collect();
        let wanted: List = picked(&inst.results, &request.wanted).map(|result| self.declare(result)).collect();
        inst.op = call(with_series(self.expander, request)?);
        inst.args.extend(given.into_iter().chain([self.length]));
        inst.results.extend(wanted);
        self.b.push(inst);
        Ok(())
    }

    /// Writes a block, then whatever `last` adds to it.
    fn block<T>(&mut self, block: &mut Block, last: impl FnOnce(&mut Self) -> T) -> Outcome<T> {
        for inst in self.b.rewrite(block) {
            self.mirror(inst)?;
        }
        let added = last(self);
        *block = self.b.close(&block.results);
        Ok(added)
    }

    fn region(&mut self, mut inst: Inst) -> Outcome<()> {
        if inst.op == Op::If {
            let wanted: Vec<_> = inst.results.iter().map(|&result| self.lacks(result)).collect();
            for block in &mut inst.blocks {
                let values: List = picked(&block.results, &wanted).collect();
                let series: List =
                    self.block(block, |jet| values.iter().map(|&value| jet.companion(value)).collect())?;
                block.results.extend(series);
            }
            let series: List = picked(&inst.results, &wanted).map(|result| self.declare(result)).collect();
            inst.results.extend(series);
        } else {
            self.carry_series(&mut inst)?;
        }
        self.b.push(inst);
        Ok(())
    }

    /// A loop can sum only reals, so the series of a sum is one more carry.
    fn carry_series(&mut self, inst: &mut Inst) -> Outcome<()> {
        if let Op::For(shape) = &mut inst.op {
            shape.block = 0;
        }
        let carries: Vec<_> = inst.carries().filter(|carry| self.lacks(carry.param)).collect();
        let sums: Vec<_> = inst.sums().filter(|&(_, total)| self.lacks(total)).collect();
        let builds: Vec<_> = inst.builds().filter(|&(_, array)| self.lacks(array)).collect();
        let zero = self.b.real(0.0);
        let starts: List = carries.iter().map(|carry| carry.initial).chain(sums.iter().map(|_| zero)).collect();
        let initial: List = starts.into_iter().map(|start| self.companion(start)).collect();
        let mut params: List = carries.iter().map(|carry| self.declare(carry.param)).collect();
        params.extend(sums.iter().map(|_| self.b.values.fresh(Ty::REAL_ARRAY)));

        let (next, elements) = self.block(&mut inst.blocks[0], |jet| {
            let mut next: List = carries.iter().map(|carry| jet.companion(carry.next)).collect();
            for (&(term, _), &total) in sums.iter().zip(&params[carries.len()..]) {
                let term = jet.companion(term);
                next.push(jet.add(total, term));
            }
            (next, builds.iter().map(|&(element, _)| jet.companion(element)).collect::<List>())
        })?;

        let lasts = carries.iter().map(|carry| carry.last).chain(sums.iter().map(|&(_, total)| total));
        for (k, last) in lasts.enumerate() {
            let series = inst.add_carry(&mut self.b.values, initial[k], params[k], next[k]);
            self.bind(last, series);
        }
        for (&(_, array), element) in builds.iter().zip(elements) {
            let series = inst.add_build(&mut self.b.values, element);
            self.bind(array, series);
        }
        Ok(())
    }
}
