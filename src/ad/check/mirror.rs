//! Writes the instrumented copy of one function.

use super::probes::{self, Operand};
use super::{Checker, Manner};
use crate::ad::companions::Companions;
use crate::ad::slopes;
use crate::error::Outcome;
use crate::ir::{Builder, Func, FuncId, Inst, List, Op, Ty, Value, Values, shape};
use crate::source::Span;
use cranelift_entity::{EntityRef, EntitySet};
use gradlift_runtime::check::Action;
use gradlift_runtime::math::{Binary, Unary};
use rustc_hash::FxHashMap;

pub(super) fn function(checker: &mut Checker, func: FuncId, manner: Manner) -> Outcome<Func> {
    if manner.echo {
        checker.expander.prepare(func)?;
    }
    let source = if manner.echo { &checker.expander.program.funcs[func] } else { &checker.written[func] };
    let Func { name, mut values, mut body, sealed, .. } = source.clone();
    body.visit_mut(&mut |inst| carry_sums(inst, &mut values));
    let all = (0..values.count()).map(Value::new);
    let mut accompanied = EntitySet::new();
    accompanied.extend(all.filter(|&value| checker.has_companion(values.ty(value))));
    let b = Builder::over(values, body.insts.first().map_or(Span::default(), |inst| inst.span)).trusted();
    let mut mirror = Mirror { checker, b, manner, accompanied, companions: FxHashMap::default() };

    let companions: List = mirror.accompanied(&body.params).iter().map(|&param| mirror.declare(param)).collect();
    mirror.b.current().params = body.params.iter().copied().chain(companions).collect();
    body.insts.into_iter().try_for_each(|inst| mirror.mirror(inst))?;
    let results = mirror.with_companions(&body.results);
    Ok(Func { sealed, ..mirror.b.finish(format!("{name}.checked"), &results) })
}

/// Turns the sums of a loop into carries, so that each addition has a probe.
pub fn carry_sums(inst: &mut Inst, values: &mut Values) {
    let Op::For(shape) = &mut inst.op else { return };
    let sums = shape.carries..shape.carries + std::mem::take(&mut shape.sums);
    shape.carries = sums.end;
    for position in sums {
        let (body, [before, after]) = (&mut inst.blocks[0], [values.fresh(Ty::REAL), values.fresh(Ty::REAL)]);
        let (args, results) = ([before, body.results[position]][..].into(), [after][..].into());
        body.insts.push(Inst { rounding: inst.rounding, ..Inst::new(Op::Add, args, results, inst.span) });
        body.params.push(before);
        body.results[position] = after;
        inst.args.push(values.constant(Ty::REAL, 0));
    }
}

pub(super) struct Mirror<'c, 'a> {
    pub checker: &'c mut Checker<'a>,
    pub b: Builder,
    pub manner: Manner,
    accompanied: EntitySet<Value>,
    companions: FxHashMap<Value, Value>,
}

impl Companions for Mirror<'_, '_> {
    fn builder(&mut self) -> &mut Builder {
        &mut self.b
    }

    fn known(&self, value: Value) -> Option<Value> {
        self.companions.get(&value).copied()
    }

    fn bind(&mut self, value: Value, companion: Value) {
        self.companions.insert(value, companion);
    }

    fn needs(&self, value: Value) -> bool {
        self.accompanied.contains(value)
    }

    fn companion_type(&mut self, ty: Ty) -> Option<Ty> {
        Some(ty)
    }

    fn fresh(&mut self, value: Value) -> Value {
        shape::zero_like(self.checker.expander.program, &mut self.b, value)
    }

    fn inst(&mut self, mut inst: Inst) -> Outcome<()> {
        let on_reals = inst.args.first().is_some_and(|&arg| self.b.ty(arg) == Ty::REAL);
        match &inst.op {
            Op::If | Op::For(_) | Op::While => self.mirror_region(inst)?,
            &(Op::Call(func) | Op::Checkpoint(func)) => {
                let args = self.with_companions(&inst.args);
                self.call_in_place_of(inst, func, self.manner, args);
            }
            Op::Derive(derivative) => self.derivative(&derivative.clone(), inst)?,
            Op::Ruled(rule) => self.ruled(&rule.clone(), inst),
            Op::StopGradient => self.stop_gradient(inst),
            Op::ArgExtreme { .. } => self.contest(inst),
            Op::MulAdd | Op::ScaleAdd => self.fused(inst),
            Op::Over => {
                let reciprocal = slopes::split_quotient(&mut inst, &mut self.b.values);
                [reciprocal, inst].into_iter().try_for_each(|step| self.inst(step))?;
            }
            op => match action(op).filter(|_| on_reals) {
                Some(action) => {
                    self.b.push(inst.clone());
                    self.probe(action, &inst);
                }
                None => self.repeat(inst),
            },
        }
        Ok(())
    }
}

fn action(op: &Op) -> Option<Action> {
    Some(match op {
        Op::Abs | Op::Binary(Binary::Hypot) => Action::Magnitude,
        Op::Binary(Binary::Atan2) => Action::Angle,
        Op::Min | Op::Max => Action::Extreme,
        Op::Floor | Op::Ceil => Action::Step,
        Op::Unary(Unary::Round) => Action::Round,
        Op::ToInt => Action::Truncate,
        Op::Compare(_) => Action::Compare,
        Op::Neg | Op::Sqrt | Op::Unary(_) => Action::Unary,
        Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Scale | Op::Binary(_) | Op::Indexed(_) => Action::Binary,
        _ => return None,
    })
}

impl Mirror<'_, '_> {
    pub fn accompanied(&self, values: &[Value]) -> List {
        values.iter().copied().filter(|&value| self.needs(value)).collect()
    }

    pub fn companions_of(&mut self, values: &[Value]) -> List {
        self.accompanied(values).iter().map(|&value| self.companion(value)).collect()
    }

    pub fn with_companions(&mut self, values: &[Value]) -> List {
        values.iter().copied().chain(self.companions_of(values)).collect()
    }

    /// Gives the results of `inst`, and their companions, by a call to the instrumented copy of a function.
    pub fn call_in_place_of(&mut self, mut inst: Inst, func: FuncId, manner: Manner, args: List) {
        let companions: List = self.accompanied(&inst.results).iter().map(|&result| self.declare(result)).collect();
        inst.results.extend(companions);
        self.b.push(Inst { op: Op::Call(self.checker.copy(func, manner)), args, ..inst });
    }

    /// Probes an operation on reals that has been written.
    fn probe(&mut self, action: Action, inst: &Inst) {
        let (zero, one) = (self.b.real(0.0), self.b.real(1.0));
        let has_slopes = matches!(action, Action::Unary | Action::Binary | Action::Magnitude | Action::Angle);
        let operand = |(k, &arg): (usize, &Value)| match self.known(arg) {
            _ if self.b.ty(arg) == Ty::INT => [self.b.op(Op::ToReal, &[arg]), zero, zero],
            Some(companion) if has_slopes => [arg, companion, slopes::scale(&mut self.b, inst, k, one)],
            companion => [arg, companion.unwrap_or(zero), zero],
        };
        let operands: Vec<Operand> = inst.args.iter().enumerate().map(operand).collect();
        let result = Some(inst.result()).filter(|&result| self.b.ty(result) == Ty::REAL);
        let probe = self.checker.probes.add(&self.b, action, self.manner.echo, Some(inst.op.clone()));
        let companion = probes::call(&mut self.b, probe, &operands, result.unwrap_or(zero));
        self.companions.extend(result.map(|result| (result, companion)));
    }

    /// Probes a fused operation as a product and a sum.
    fn fused(&mut self, inst: Inst) {
        let op = if inst.op == Op::MulAdd { Op::Mul } else { Op::Scale };
        let product = self.b.op(op, &inst.args[..2]);
        let written = self.b.current().insts.last().expect("the product was just written").clone();
        self.probe(Action::Binary, &written);
        let sum = Inst { op: Op::Add, args: [product, inst.addend()][..].into(), ..inst.clone() };
        self.b.push(inst);
        self.probe(Action::Binary, &sum);
    }

    /// Compares the extreme of an array with every element.
    fn contest(&mut self, inst: Inst) {
        let ([array, length], best) = (inst.operands(), inst.result());
        let companions = self.companion(array);
        let probe = self.checker.probes.add(&self.b, Action::Compare, self.manner.echo, Some(inst.op.clone()));
        self.b.push(inst);
        self.b.build(length, |b, index| {
            let zero = b.real(0.0);
            let operand = |k| [b.op(Op::Index, &[array, k]), b.op(Op::Index, &[companions, k]), zero];
            let operands = [best, index].map(operand);
            probes::call(b, probe, &operands, zero);
            List::new()
        });
    }

    /// Writes an operation that only moves values or adds them in place, and the same one on their companions.
    fn repeat(&mut self, inst: Inst) {
        let is_constant = matches!(inst.op, Op::ToReal | Op::Uniform | Op::Normal);
        let touched = if inst.results.is_empty() { &inst.args } else { &inst.results };
        if is_constant || self.accompanied(touched).is_empty() {
            return self.b.push(inst);
        }
        let args = inst.args.iter().map(|&arg| if self.needs(arg) { self.companion(arg) } else { arg }).collect();
        let result = |&result: &Value| match self.needs(result) {
            true => self.declare(result),
            false => self.b.values.fresh(self.b.ty(result)),
        };
        let results = inst.results.iter().map(result).collect();
        let repeated = Inst { args, results, certificate: self.b.certificate, ..inst.clone() };
        self.b.push(inst);
        self.b.push(repeated);
    }
}
