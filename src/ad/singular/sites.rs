//! The careful builds. Each outermost derivative gets a test of its ties, and in the exact build a way to be mended.
//!
//! ```text
//!    (y, dy) = derive f(x)
//! => (y, dy) = derive f(x);  if alarms(f, x) > 0 { show y, dy;  resolve x;  dy = take }
//! ```

use super::jitter::Amount;
use super::limit::{Signal, each_real, probe};
use super::sides::{can_take_sides, count_doubts};
use super::twin::Twins;
use super::{Care, differentiating, rewrite};
use crate::ad::Passes;
use crate::error::Outcome;
use crate::ir::{Builder, Compare, Derivative, Fault, FuncId, Inst, List, Op, Program, Rule, Ty, Value};
use crate::source::Span;
use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// A derivative of the program as it was lowered, that no other is taken of.
#[derive(Clone)]
pub struct Site {
    pub derivative: Arc<Derivative>,
    pub span: Span,
    pub arg_types: Vec<Ty>,
    pub result_types: Vec<Ty>,
}

/// Gives a careful copy of a root of a program that is as it was lowered, and the sites that the copy may resolve.
pub fn take_care(
    program: &mut Program,
    root: FuncId,
    care: Care,
    passes: &mut dyn Passes,
) -> Outcome<(FuncId, Vec<Site>)> {
    let differentiating = differentiating(program, &[root]);
    // Twins are made of optimised code. It is a copy, so that the rest is optimised just as in the fast build.
    let rehearsed = duplicate(program, root);
    let mut derivatives = Vec::new();
    for func in program.reachable(&[root]) {
        program.funcs[func].body.visit(&mut |inst| {
            if let Op::Derive(derivative) = &inst.op {
                derivatives.push(renamed(derivative, &rehearsed));
            }
        });
    }
    derivatives.iter().for_each(|derivative| passes.optimize(program, derivative.func, &[]));
    let [twins, sided] = [false, true].map(|sided| Twins::new(program, &Vec::from_iter(&derivatives), sided));
    let (copies, pending, sites) = Default::default();
    let mut carer = Carer { care, differentiating, rehearsed, twins, sided, copies, pending, sites };
    let mut root = carer.copy(program, root);
    while let Some(copy) = carer.pending.pop() {
        rewrite(program, copy, |program, b, inst| carer.inst(program, b, inst));
    }
    carer.twins.finish(program)?;
    carer.sided.finish(program)?;
    if care == Care::Thorough {
        let mut silent = program.funcs[root].clone();
        silent.body.results.clear();
        root = program.funcs.push(silent);
    }
    Ok((root, carer.sites))
}

/// Whether the sided build of a root can do more than the wary one.
pub fn has_sides(program: &Program, root: FuncId) -> bool {
    let mut is_sided = |inst: &Inst| matches!(&inst.op, Op::Derive(derivative) if can_take_sides(program, derivative));
    let funcs = program.reachable_through(&[root], |op| !matches!(op, Op::Derive(_)));
    funcs.into_iter().any(|func| program.funcs[func].body.any(&mut is_sided))
}

fn renamed(derivative: &Derivative, names: &FxHashMap<FuncId, FuncId>) -> Derivative {
    Derivative { func: names[&derivative.func], ..derivative.clone() }
}

/// Copies all that a root reaches.
fn duplicate(program: &mut Program, root: FuncId) -> FxHashMap<FuncId, FuncId> {
    let funcs = program.reachable(&[root]);
    let copy = |func| (func, program.funcs.push(program.funcs[func].clone()));
    let copies: FxHashMap<_, _> = funcs.into_iter().map(copy).collect();
    let copy = |func| copies[&func];
    for &func in copies.values() {
        program.funcs[func].body.visit_mut(&mut |inst| match &mut inst.op {
            Op::Call(func) | Op::Checkpoint(func) => *func = copy(*func),
            Op::Derive(derivative) => *derivative = Arc::new(renamed(derivative, &copies)),
            Op::Ruled(rule) => {
                let (pullback, jet) = (rule.pullback.map(copy), rule.jet.map(copy));
                *rule = Arc::new(Rule { func: copy(rule.func), tangent: copy(rule.tangent), pullback, jet });
            }
            _ => {}
        });
    }
    copies
}

struct Carer {
    care: Care,
    differentiating: EntitySet<FuncId>,
    rehearsed: FxHashMap<FuncId, FuncId>,
    twins: Twins,
    sided: Twins,
    copies: FxHashMap<FuncId, FuncId>,
    pending: Vec<FuncId>,
    sites: Vec<Site>,
}

impl Carer {
    fn copy(&mut self, program: &mut Program, func: FuncId) -> FuncId {
        if !self.differentiating.contains(func) {
            return func;
        }
        *self.copies.entry(func).or_insert_with(|| {
            let copy = program.funcs.push(program.funcs[func].clone());
            self.pending.push(copy);
            copy
        })
    }

    fn inst(&mut self, program: &mut Program, b: &mut Builder, mut inst: Inst) {
        match &inst.op {
            Op::Derive(derivative) => return self.site(program, b, &derivative.clone(), inst),
            op if let Some(func) = op.callees().next().filter(|&func| self.differentiating.contains(func)) => {
                inst.op = Op::Call(self.copy(program, func));
            }
            _ => {}
        }
        b.push(inst);
    }

    fn sided_site(&mut self, program: &mut Program, b: &mut Builder, of: &Derivative, alarms: Value, inst: Inst) {
        let (is_soft, zero) = (b.compare(Compare::Eq, alarms, alarms), b.real(0.0));
        b.effect(Op::Assert(Fault::Tie), &[is_soft]);
        b.push(inst.clone());
        let has_ties = b.compare(Compare::Lt, zero, alarms);
        b.branch(has_ties, |b, has_ties| {
            if has_ties {
                let [above, below] = [Amount::Finite, Amount::Opposite].map(|side| {
                    let sided = Derivative { func: self.sided.sided(program, of, side, inst.span), ..of.clone() };
                    b.inst(Op::Derive(Arc::new(sided)), &inst.args, Vec::new(), &b.values.types(&inst.results))
                });
                let doubts =
                    count_doubts(b, [&inst.results, &above, &below], program.funcs[of.func].body.results.len());
                let stands = b.compare(Compare::Eq, doubts, zero);
                b.effect(Op::Assert(Fault::Tie), &[stands]);
            }
            List::new()
        });
    }

    fn site(&mut self, program: &mut Program, b: &mut Builder, derivative: &Arc<Derivative>, mut inst: Inst) {
        let rehearsed = renamed(derivative, &self.rehearsed);
        let none = b.int(0);
        let alarms = self.twins.alarms(program, b, &rehearsed, [&inst.args, &inst.args], none);
        let zero = b.real(0.0);
        let is_quiet = if self.care == Care::Thorough { b.bool(false) } else { b.compare(Compare::Eq, alarms, zero) };
        if self.care == Care::Sided && can_take_sides(program, &rehearsed) {
            return self.sided_site(program, b, &rehearsed, alarms, inst);
        }
        if self.care <= Care::Sided {
            b.effect(Op::Assert(Fault::Tie), &[is_quiet]);
            return b.push(inst);
        }
        let results = inst.renew_results(&mut b.values);
        let (args, usual) = (inst.args.clone(), inst.results.clone());
        let [arg_types, result_types] = [&args, &usual].map(|values| b.values.types(values));
        let (site, packed) = (b.int(self.sites.len() as i64), program.boxes.reserve());
        program.boxes.define(packed, [&[Ty::INT], &arg_types[..]].concat());
        self.sites.push(Site { derivative: derivative.clone(), span: inst.span, arg_types, result_types });
        b.push(inst);
        b.branch(is_quiet, |b, is_quiet| {
            if is_quiet {
                return usual.clone();
            }
            let (values, slopes) = usual.split_at(program.funcs[derivative.func].body.results.len());
            let mut values = List::from(values);
            if self.differentiating.contains(derivative.func) {
                // The derivatives inside the function may have to be mended too.
                let (func, types) = (self.copy(program, derivative.func), b.values.types(&values));
                values = b.inst(Op::Call(func), &args[..derivative.wrt.len()], Vec::new(), &types);
            }
            values.iter().for_each(|&value| _ = each_real(program, b, Signal::Value, [value; 2]));
            slopes.iter().for_each(|&slope| _ = each_real(program, b, Signal::Slope, [slope; 2]));
            let packed = b.typed(Op::Pack, &[&[site], &args[..]].concat(), Ty::boxed(packed));
            let signal = b.int(Signal::Resolve as i64);
            let faults = probe(b, signal, packed, &[]);
            let is_resolved = b.compare(Compare::Eq, faults, zero);
            b.effect(Op::Assert(Fault::Tie), &[is_resolved]);
            values.extend(slopes.iter().map(|&slope| each_real(program, b, Signal::Take, [slope; 2])));
            values
        });
        b.current().insts.last_mut().expect("the branch was just written").results = results;
    }
}
