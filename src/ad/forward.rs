//! Forward mode: each active value is computed beside its tangent, and nothing is stored.

use super::activity::{Activity, Request};
use super::companions::Companions;
use super::{Expander, nested, picked, real_mask, slopes};
use crate::error::Outcome;
use crate::ir::shape::{self, Walk};
use crate::ir::{Builder, Derivative, Func, FuncId, Inst, List, Op, Program, Rule, Ty, Value};
use crate::source::Span;
use rustc_hash::FxHashMap;
use smallvec::smallvec;

/// The function that does what [`Mode::Forward`](crate::ir::Mode::Forward) says.
pub fn expand(expander: &mut Expander, derivative: &Derivative, span: Span) -> Outcome<FuncId> {
    expander.prepare(derivative.func)?;
    expander.watch(derivative);
    let source = &expander.program.funcs[derivative.func];
    let (name, param_types, result_types) =
        (format!("{}.jvp", source.name), source.param_types(), source.result_types());
    let wanted = real_mask(expander.program, &result_types);
    let types: Vec<_> = result_types.iter().copied().chain(picked(&result_types, &wanted)).collect();
    let func = with_tangents(expander, Request::new(derivative.func, derivative.wrt.clone(), wanted))?;

    let mut b = Builder::new(span).trusted();
    let params = b.params(&param_types);
    for value in picked(&params, &derivative.wrt) {
        let tangent = b.param(b.ty(value));
        shape::assert_same_shape(expander.program, &mut b, value, tangent);
    }
    let args = b.current().params.clone();
    let mut results = b.inst(Op::Call(func), &args, Vec::new(), &types);
    for tangent in &mut results[result_types.len()..] {
        *tangent = shape::walk(&Screen, expander.program, &mut b, &[*tangent])[0];
    }
    let id = expander.program.reserve();
    expander.define(id, b.finish(name, &results))
}

struct Screen;

impl Walk for Screen {
    const NAME: &'static str = "screen";

    fn output(&self, _: &mut Program, ty: Ty) -> Option<Ty> {
        Some(ty)
    }

    fn leaf(&self, program: &mut Program, b: &mut Builder, values: &[Value]) -> Option<List> {
        match b.ty(values[0]) {
            Ty::REAL | Ty::REAL_ARRAY => Some(smallvec![b.op(Op::Screen, values)]),
            ty => (!program.boxes.holds_reals(ty)).then(|| values.into()),
        }
    }
}

/// `(parameters..., given tangents...) -> (results..., wanted tangents...)`
pub fn with_tangents(expander: &mut Expander, request: Request) -> Outcome<FuncId> {
    if let Some(&func) = expander.tangents.get(&request) {
        return Ok(func);
    }
    let id = expander.program.reserve();
    expander.tangents.insert(request.clone(), id);
    let activity = Activity::new(expander.program, &request, &mut expander.demands);
    let Func { name, values, body, .. } = expander.program.funcs[request.func].clone();
    let b = Builder::over(values, body.insts.first().map_or(Span::default(), |inst| inst.span)).trusted();
    let mut forward = Forward { expander, b, activity, tangents: FxHashMap::default() };

    let tangents: List = picked(&body.params, &request.given).map(|param| forward.declare(param)).collect();
    forward.b.current().params = body.params.iter().copied().chain(tangents).collect();
    forward.supply(&body.params);
    body.insts.into_iter().try_for_each(|inst| forward.mirror(inst))?;
    let mut results = body.results.clone();
    results.extend(picked(&body.results, &request.wanted).map(|result| forward.companion(result)));
    forward.expander.define(id, forward.b.finish(format!("{name}.tangent"), &results))
}

struct Forward<'a, 'b> {
    expander: &'a mut Expander<'b>,
    b: Builder,
    activity: Activity,
    tangents: FxHashMap<Value, Value>,
}

impl Companions for Forward<'_, '_> {
    fn builder(&mut self) -> &mut Builder {
        &mut self.b
    }

    fn known(&self, value: Value) -> Option<Value> {
        self.tangents.get(&value).copied()
    }

    fn bind(&mut self, value: Value, tangent: Value) {
        self.tangents.insert(value, tangent);
    }

    fn needs(&self, value: Value) -> bool {
        self.activity.is_tracked(value)
    }

    fn companion_type(&mut self, ty: Ty) -> Option<Ty> {
        Some(ty)
    }

    fn fresh(&mut self, value: Value) -> Value {
        shape::zero_like(self.expander.program, &mut self.b, value)
    }

    fn inst(&mut self, inst: Inst) -> Outcome<()> {
        match &inst.op {
            _ if !inst.results.iter().any(|&result| self.needs(result)) => self.b.push(inst),
            Op::If | Op::For(_) | Op::While => self.mirror_region(inst)?,
            Op::Array | Op::Index | Op::Slice | Op::Set | Op::Take | Op::Push | Op::Field(_) => self.mirror_move(inst),
            Op::Pack => {
                let fields: List = inst.args.iter().map(|&field| self.tangent_or_zero(field)).collect();
                let tangent = self.b.typed(Op::Pack, &fields, self.b.ty(inst.result()));
                self.tangents.insert(inst.result(), tangent);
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

impl Forward<'_, '_> {
    fn tangent_or_zero(&mut self, value: Value) -> Value {
        self.tangents.get(&value).copied().unwrap_or_else(|| self.fresh(value))
    }

    fn scalar(&mut self, inst: Inst) {
        self.b.push(inst.clone());
        let mut total = None;
        for (k, arg) in inst.args.iter().enumerate() {
            if let Some(&tangent) = self.tangents.get(arg) {
                let change = slopes::scale(&mut self.b, &inst, k, tangent);
                total = Some(slopes::add(&mut self.b, total, change));
            }
        }
        self.tangents.extend(total.map(|tangent| (inst.result(), tangent)));
    }

    fn call(&mut self, mut inst: Inst, func: FuncId, call: fn(FuncId) -> Op) -> Outcome<()> {
        let request = self.activity.request(func, &inst);
        let given: List = picked(&inst.args, &request.given).map(|arg| self.companion(arg)).collect();
        let wanted: List = picked(&inst.results, &request.wanted).map(|result| self.declare(result)).collect();
        inst.op = call(with_tangents(self.expander, request)?);
        inst.args.extend(given);
        inst.results.extend(wanted);
        self.b.push(inst);
        Ok(())
    }

    fn ruled(&mut self, rule: &Rule, inst: Inst) {
        let [inputs, outputs] =
            [&inst.args, &inst.results].map(|values| real_mask(self.expander.program, &self.b.values.types(values)));
        let mut args = inst.args.clone();
        args.extend(picked(&inst.args, &inputs).map(|arg| self.tangent_or_zero(arg)));
        let results = picked(&inst.results, &outputs).map(|result| self.declare(result)).collect();
        let tangents = Inst { op: Op::Call(rule.tangent), args, results, blocks: Vec::new(), ..inst };
        let pairs: Vec<_> = picked(&inst.results, &outputs).zip(tangents.results.clone()).collect();
        self.b.push(inst);
        self.b.push(tangents);
        for (result, tangent) in pairs {
            shape::assert_same_shape(self.expander.program, &mut self.b, result, tangent);
        }
    }

    fn of_reverse(&mut self, derivative: &Derivative, inst: Inst) -> Outcome<()> {
        let active = |&arg: &Value| self.tangents.get(&arg).copied().filter(|_| self.activity.is_active(arg));
        let given: Vec<_> = inst.args.iter().map(active).collect();
        let tangents = nested::push_forward(self.expander, &mut self.b, derivative, &inst, &given)?;
        self.tangents
            .extend(inst.results.iter().zip(tangents).filter_map(|(&result, tangent)| Some((result, tangent?))));
        Ok(())
    }
}
