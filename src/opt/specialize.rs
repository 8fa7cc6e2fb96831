//! Function specialization: gives a call that was not inlined a version of its function without unused parameters and
//! results, with constants built in, and with short arrays passed as their scalars.
//!
//! ```text
//!    (y, _) = g([a, b], 1);
//! => y = g1(a, b);
//! ```
//!
//! A constant must not be a real, and must stay the same down any recursion. A sealed function gets no versions.
//! Derivatives get only the scalars, so that short arrays need no tangent arrays or shadows.

use super::Optimizer;
use super::edit::{as_literal, gather, rewrite, spread};
use super::sroa::observes_sharing;
use crate::analysis::Defs;
use crate::ir::{
    Block, Builder, Certificate, Derivative, Func, FuncId, Inst, List, Mask, Mode, Op, Program, Renaming, Ty, Value,
};
use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// The most versions that are made of one function and of its versions.
const VERSIONS: usize = 6;

/// How a parameter or result is passed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Passing {
    Dropped,
    Constant(u64),
    /// As the scalars of these levels of array, or as it is if there are none.
    Spread(Vec<usize>),
    /// As an array that is known to have this length.
    Sized(usize),
}

const WHOLE: Passing = Passing::Spread(Vec::new());

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Version {
    func: FuncId,
    params: Vec<Passing>,
    results: Vec<Passing>,
}

/// What callers need to know of a function that is optimised.
#[derive(Clone)]
pub struct Summary {
    pub size: usize,
    pub depth: usize,
    pub calls_itself: bool,
    /// Whether it has no loops or calls.
    pub is_straight: bool,
    params: Vec<Param>,
    /// The shape of each result that is a short array written out.
    results: Vec<Vec<usize>>,
    may_spread: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Param {
    Unused,
    /// The same all the way down any recursion.
    Invariant,
    Varying,
}

impl Summary {
    pub fn new(func: &Func, id: FuncId, recurs: bool) -> Summary {
        let params = &func.body.params;
        let mut uses: SecondaryMap<Value, usize> = SecondaryMap::with_capacity(func.values.count());
        func.body.visit_uses(&mut |value| uses[value] += 1);
        let (mut calls_itself, mut is_straight, mut passed_on) = (0, true, vec![0; params.len()]);
        func.body.visit(&mut |inst| {
            is_straight &= !inst.op.is_loop_or_call();
            if inst.op == Op::Call(id) {
                calls_itself += 1;
                (0..params.len()).filter(|&k| inst.args[k] == params[k]).for_each(|k| passed_on[k] += 1);
            }
        });
        let param = |(&param, passed_on)| match passed_on {
            _ if uses[param] == passed_on => Param::Unused,
            _ if passed_on == calls_itself && (calls_itself > 0 || !recurs) => Param::Invariant,
            _ => Param::Varying,
        };
        let may_spread = !recurs && !observes_sharing(func);
        let mut results = vec![Vec::new(); func.body.results.len()];
        if may_spread && func.body.insts.iter().any(|inst| inst.op == Op::Array) {
            let defs = Defs::new(func);
            results = func.body.results.iter().map(|&result| defs.literal_shape(result)).collect();
        }
        Summary {
            size: func.body.size(),
            depth: super::outline::depth(&func.body),
            calls_itself: calls_itself > 0,
            is_straight,
            params: params.iter().zip(passed_on).map(param).collect(),
            results,
            may_spread,
        }
    }
}

pub fn specialize_calls(optimizer: &mut Optimizer, program: &mut Program, id: FuncId) -> bool {
    let mut chosen = FxHashMap::default();
    for (call, version) in wanted_versions(optimizer, program, &program.funcs[id]) {
        if let Some(func) = optimizer.versions.get(&version).copied().or_else(|| make(optimizer, program, &version)) {
            let real = program.funcs[version.func].result_types().into_iter().map(|ty| program.boxes.holds_reals(ty));
            chosen.insert(call, (real.collect::<Mask>(), version, func));
        }
    }
    if chosen.is_empty() {
        return false;
    }
    let mut calls = 0..;
    rewrite(&mut program.funcs[id], |editor, mut inst| {
        let call = callee(&inst.op).and_then(|_| calls.next());
        let Some((real, version, func)) = call.and_then(|call| chosen.get(&call)) else { return editor.b.push(inst) };
        let (op, arg_passings, result_passings) = version.operation(&inst.op, *func, real);
        let (mut results, mut after) = (List::new(), Block::default());
        editor.append(&mut after, |editor| {
            for (&result, passing) in inst.results.iter().zip(&result_passings) {
                let ty = editor.b.ty(result);
                let received = receive(&mut editor.b, ty, passing, &mut results);
                editor.replace(result, received);
            }
        });
        (inst.op, inst.args, inst.results) = (op, send(&mut editor.b, &inst.args, &arg_passings), results);
        editor.b.push(inst);
        editor.b.current().insts.append(&mut after.insts);
    });
    true
}

/// The function that an operation may be given another version of.
fn callee(op: &Op) -> Option<FuncId> {
    match op {
        Op::Call(func) => Some(*func),
        Op::Derive(derivative) if derivative.mode != Mode::Jet => Some(derivative.func),
        _ => None,
    }
}

impl Version {
    /// The operation on this version, and how it takes its arguments and gives its results. `real` tells which of the
    /// original's results hold reals. A tangent is passed as its value is.
    fn operation(&self, op: &Op, func: FuncId, real: &[bool]) -> (Op, Vec<Passing>, Vec<Passing>) {
        let (mut args, mut results) = (self.params.clone(), self.results.clone());
        let Op::Derive(derivative) = op else { return (Op::Call(func), args, results) };
        let picked = |passings: &[Passing], mask: &[bool]| -> Vec<Passing> {
            passings.iter().zip(mask).filter(|(_, picked)| **picked).map(|(passing, _)| passing.clone()).collect()
        };
        let per_scalar = |passings: &[Passing], mask: &[bool]| -> Mask {
            let count = |passing: &Passing| match passing {
                Passing::Spread(shape) => shape.iter().product(),
                other => usize::from(matches!(other, Passing::Sized(_))),
            };
            passings.iter().zip(mask).flat_map(|(passing, &flag)| std::iter::repeat_n(flag, count(passing))).collect()
        };
        let mode = if let Mode::Reverse { seeded } = &derivative.mode {
            args.extend(picked(&self.results, seeded));
            results.extend(picked(&self.params, &derivative.wrt));
            Mode::Reverse { seeded: per_scalar(&self.results, seeded) }
        } else if derivative.mode == Mode::Jacobian {
            results.push(WHOLE);
            Mode::Jacobian
        } else {
            args.extend(picked(&self.params, &derivative.wrt));
            results.extend(picked(&self.results, real));
            Mode::Forward
        };
        let wrt = per_scalar(&self.params, &derivative.wrt);
        (Op::Derive(Arc::new(Derivative { func, wrt, mode })), args, results)
    }

    /// For a derivative, short arrays are spread wherever their tangents can be seen to have the same shape.
    fn for_derivative(derivative: &Derivative, args: &[Value], summary: &Summary, defs: &Defs) -> Version {
        let (point, given) = args.split_at(derivative.wrt.len());
        let mut params: Vec<_> = point.iter().map(|&arg| defs.literal_shape(arg)).collect();
        if derivative.mode == Mode::Jacobian {
            let x = params.pop().and_then(|shape| shape.first().copied()).map_or(WHOLE, Passing::Sized);
            let params = params.into_iter().map(Passing::Spread).chain([x]).collect();
            return Version { func: derivative.func, params, results: vec![WHOLE] };
        }
        let mut results = summary.results.clone();
        let (shapes, mask) = match &derivative.mode {
            Mode::Reverse { seeded } => (&mut results, seeded),
            _ => (&mut params, &derivative.wrt),
        };
        for ((shape, _), &tangent) in shapes.iter_mut().zip(mask).filter(|(_, given)| **given).zip(given) {
            if *shape != defs.literal_shape(tangent) {
                shape.clear();
            }
        }
        let [params, results] = [params, results].map(|shapes| shapes.into_iter().map(Passing::Spread).collect());
        Version { func: derivative.func, params, results }
    }
}

/// The version that suits each call, by the call's number.
fn wanted_versions(optimizer: &Optimizer, program: &Program, caller: &Func) -> Vec<(usize, Version)> {
    let mut calls: Vec<(FuncId, &Inst)> = Vec::new();
    caller.body.visit(&mut |inst| calls.extend(callee(&inst.op).map(|func| (func, inst))));
    if calls.is_empty() {
        return Vec::new();
    }
    let (defs, may_spread) = (Defs::new(caller), !observes_sharing(caller));
    let mut used = EntitySet::with_capacity(caller.values.count());
    caller.body.visit_uses(&mut |value| _ = used.insert(value));
    let wanted = |(call, (func, inst)): (usize, (FuncId, &Inst))| {
        // Any change to a sealed function could change the order in which it accumulates.
        let summary = optimizer.records[func].summary.as_ref().filter(|_| !program.funcs[func].sealed)?;
        let param = |(&arg, &param)| match (param, caller.values.bits(arg)) {
            (Param::Unused, _) => Passing::Dropped,
            (Param::Invariant, Some(bits)) if caller.values.ty(arg) != Ty::REAL => Passing::Constant(bits),
            _ if may_spread && summary.may_spread => Passing::Spread(defs.literal_shape(arg)),
            _ => WHOLE,
        };
        let result = |(&result, shape): (&Value, &Vec<usize>)| match used.contains(result) {
            false => Passing::Dropped,
            true if may_spread => Passing::Spread(shape.clone()),
            true => WHOLE,
        };
        let version = match &inst.op {
            Op::Derive(_) if !(may_spread && summary.may_spread) => return None,
            Op::Derive(derivative) => Version::for_derivative(derivative, &inst.args, summary, &defs),
            _ => Version {
                func,
                params: inst.args.iter().zip(&summary.params).map(param).collect(),
                results: inst.results.iter().zip(&summary.results).map(result).collect(),
            },
        };
        // A version that is made for a length is not made for it again.
        if matches!(version.params.last(), Some(Passing::Sized(_))) && optimizer.records[func].original.is_some() {
            return None;
        }
        let differs = version.params.iter().chain(&version.results).any(|passing| *passing != WHOLE);
        differs.then_some((call, version))
    };
    calls.into_iter().enumerate().filter_map(wanted).collect()
}

fn make(optimizer: &mut Optimizer, program: &mut Program, version: &Version) -> Option<FuncId> {
    let (original, record) = (&program.funcs[version.func], &optimizer.records[version.func]);
    let (family, recurs) = (record.original.unwrap_or(version.func), record.recurs);
    if optimizer.records[family].versions == VERSIONS {
        return None;
    }
    optimizer.growth.room = optimizer.growth.room.checked_sub(record.summary.as_ref()?.size)?;
    optimizer.records[family].versions += 1;

    let mut b = Builder::new(original.body.insts.first().map(|inst| inst.span).unwrap_or_default());
    let mut params = List::new();
    let types = original.param_types().into_iter().zip(&version.params);
    let args: List = types.map(|(ty, passing)| receive(&mut b, ty, passing, &mut params)).collect();
    b.current().params = params;
    let results = b.inline(Some(&original.values), &mut Renaming::default(), &original.body, &args);
    let results = send(&mut b, &results, &version.results);
    let func = b.finish(original.name.clone(), &results);

    let id = program.funcs.push(func);
    optimizer.versions.insert(version.clone(), id);
    (optimizer.records[id].original, optimizer.records[id].recurs) = (Some(family), recurs);
    optimizer.effects.summarize(program, &[id]);
    optimizer.optimize(program, id);
    Some(id)
}

fn send(b: &mut Builder, values: &[Value], passings: &[Passing]) -> List {
    let mut sent = List::new();
    for (&value, passing) in values.iter().zip(passings) {
        match passing {
            Passing::Spread(shape) => spread(b, value, shape, &mut sent),
            Passing::Sized(_) => sent.push(value),
            _ => {}
        }
    }
    sent
}

/// Makes a value from new ones, which it appends to `received`.
fn receive(b: &mut Builder, ty: Ty, passing: &Passing, received: &mut List) -> Value {
    match passing {
        Passing::Dropped => b.blank(ty),
        Passing::Constant(bits) => b.values.constant(ty, *bits),
        Passing::Spread(shape) => gather(b, ty, shape, received),
        Passing::Sized(length) => {
            let whole = gather(b, ty, &[], received);
            b.certified(Certificate::Trusted, |b| as_literal(b, whole, *length))
        }
    }
}
