//! Checks that a function is linear in some of its parameters: hand-written rules, and transposed blocks.

use super::{Block, Func, FuncId, Inst, Mode, Op, Program, Ty, Value};
use crate::source::Span;
use rustc_hash::FxHashMap;

/// How a value depends on the linear parameters.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Degree {
    Zero,
    Constant,
    Linear,
    /// Made nonlinear by the operation with this span.
    Nonlinear(Span),
}
use Degree::{Constant, Linear, Nonlinear, Zero};

/// Where `func` stops being linear in the parameters that `linear` picks; `whole` if its results ignore them.
pub fn find_nonlinearity(program: &Program, func: FuncId, linear: &[bool], whole: Span) -> Option<Span> {
    let params = linear.iter().map(|&linear| if linear { Linear } else { Constant }).collect();
    let is_transposed = !program.funcs[func].linear.is_empty();
    let mut checker = Checker { program, is_transposed, calls: FxHashMap::default(), fault: None };
    let results = checker.call(func, params);
    let types = program.funcs[func].result_types();
    let mut reals = results.iter().zip(types).filter(|(_, ty)| program.boxes.holds_reals(*ty));
    checker.fault.or(reals.find_map(|(degree, _)| match degree {
        Constant => Some(whole),
        Nonlinear(span) => Some(*span),
        Zero | Linear => None,
    }))
}

struct Checker<'a> {
    program: &'a Program,
    /// Whether the function being checked is a transposed block, rather than a rule.
    is_transposed: bool,
    calls: FxHashMap<(FuncId, Vec<Degree>), Vec<Degree>>,
    fault: Option<Span>,
}

struct Frame<'a> {
    func: &'a Func,
    degrees: FxHashMap<Value, Degree>,
    /// Whether a carry or a recursive call rose, so that the function must be gone through again.
    rose: bool,
}

/// The degree of a sum or of a choice.
fn either(a: Degree, b: Degree, span: Span) -> Degree {
    match (a, b) {
        (Nonlinear(_), _) | (_, Zero) => a,
        (_, Nonlinear(_)) | (Zero, _) => b,
        _ if a == b => a,
        _ => Nonlinear(span),
    }
}

fn times(a: Degree, b: Degree, span: Span) -> Degree {
    match (a, b) {
        (Zero, _) | (_, Zero) => Zero,
        (Nonlinear(_), _) | (_, Constant) => a,
        (_, Nonlinear(_)) | (Constant, _) => b,
        (Linear, Linear) => Nonlinear(span),
    }
}

/// The degree of any function that is not known to be linear.
fn curved(args: &[Degree], span: Span) -> Degree {
    let bent = |&degree| match degree {
        Linear => Some(Nonlinear(span)),
        Nonlinear(_) => Some(degree),
        Zero | Constant => None,
    };
    args.iter().find_map(bent).unwrap_or(Constant)
}

impl Checker<'_> {
    fn call(&mut self, id: FuncId, params: Vec<Degree>) -> Vec<Degree> {
        let key = (id, params);
        if let Some(results) = self.calls.get(&key) {
            return results.clone();
        }
        let func = &self.program.funcs[id];
        let degrees = func.body.params.iter().copied().zip(key.1.iter().copied()).collect();
        let mut frame = Frame { func, degrees, rose: false };
        self.calls.insert(key.clone(), vec![Zero; func.body.results.len()]);
        loop {
            self.block(&mut frame, &func.body);
            let results = self.degrees(&frame, &func.body.results);
            let same = self.calls.insert(key.clone(), results.clone()).as_ref() == Some(&results);
            if same & !std::mem::take(&mut frame.rose) {
                return results;
            }
        }
    }

    fn degrees(&self, frame: &Frame, values: &[Value]) -> Vec<Degree> {
        let degree = |&value| match frame.func.values.bits(value) {
            _ if !self.program.boxes.holds_reals(frame.func.values.ty(value)) => Zero,
            Some(bits) if f64::from_bits(bits) != 0.0 => Constant,
            _ => frame.degrees.get(&value).copied().unwrap_or(Zero),
        };
        values.iter().map(degree).collect()
    }

    fn flow(&self, frame: &mut Frame, from: Degree, to: Value, span: Span) -> bool {
        let known = frame.degrees.entry(to).or_insert(Zero);
        std::mem::replace(known, either(*known, from, span)) != *known
    }

    fn block(&mut self, frame: &mut Frame, block: &Block) {
        for inst in &block.insts {
            if inst.blocks.is_empty() {
                let results = self.inst(frame, inst);
                for (&result, degree) in inst.results.iter().zip(results) {
                    frame.degrees.insert(result, degree);
                }
                continue;
            }
            let flow = |this: &Self, frame: &mut Frame, from, to| {
                this.flow(frame, this.degrees(frame, &[from])[0], to, inst.span)
            };
            inst.carries().for_each(|carry| _ = flow(self, frame, carry.initial, carry.param));
            for block in &inst.blocks {
                self.block(frame, block);
                let yields = &block.results[usize::from(inst.op == Op::While)..];
                yields.iter().zip(&inst.results).for_each(|(&from, &to)| _ = flow(self, frame, from, to));
            }
            for carry in inst.carries() {
                frame.rose |= flow(self, frame, carry.next, carry.param);
                flow(self, frame, carry.param, carry.last);
            }
        }
    }

    fn inst(&mut self, frame: &Frame, inst: &Inst) -> Vec<Degree> {
        let (args, span) = (self.degrees(frame, &inst.args), inst.span);
        let joined = |args: &[Degree]| args.iter().fold(Zero, |all, &arg| either(all, arg, span));
        let is_real = |value| self.program.boxes.holds_reals(frame.func.values.ty(value));
        let may_be_seeded =
            || inst.args.iter().zip(&args).any(|(&arg, &degree)| degree == Linear || degree == Zero && is_real(arg));
        let degree = match &inst.op {
            Op::Call(func) if !self.program.funcs[*func].linear.is_empty() => {
                let linear = &self.program.funcs[*func].linear;
                let side = |side| {
                    args.iter().zip(linear).filter(|(_, is)| **is == side).map(|(&arg, _)| arg).collect::<Vec<_>>()
                };
                times(curved(&side(false), span), either(joined(&side(true)), Linear, span), span)
            }
            Op::Call(func) | Op::Checkpoint(func) => return self.call(*func, args),
            Op::Ruled(rule) if rule.pullback.is_none() && args.contains(&Linear) => return self.call(rule.func, args),
            // Only the prelude's linear solvers come with a pullback.
            Op::Ruled(rule) if rule.pullback.is_some() => {
                args.iter().copied().find(|&arg| arg == Linear).unwrap_or(Constant)
            }
            // The transpose of a reverse derivative also takes cotangents as directions, which are among its parameters.
            Op::Derive(_) if self.is_transposed && may_be_seeded() => {
                args.iter().copied().find(|arg| matches!(arg, Nonlinear(_))).unwrap_or(Linear)
            }
            Op::Derive(derivative) if !matches!(derivative.mode, Mode::Jet | Mode::Jacobian) => {
                let func = &self.program.funcs[derivative.func];
                let (point, directions) = args.split_at(func.body.params.len());
                let mut results = vec![curved(point, span); func.body.results.len()];
                let direction =
                    directions.iter().copied().find(|&arg| arg != Zero).map_or(Zero, |_| joined(directions));
                results.resize(inst.results.len(), times(curved(point, span), direction, span));
                return results;
            }
            Op::Mul | Op::Scale => times(args[0], args[1], span),
            Op::MulAdd | Op::ScaleAdd => either(times(args[0], args[1], span), args[2], span),
            Op::Div | Op::Over => times(args[0], curved(&args[1..], span), span),
            Op::Add | Op::Sub | Op::Neg | Op::Flush | Op::Select | Op::Screen | Op::StopGradient => joined(&args),
            Op::Array | Op::Index | Op::Slice | Op::Set | Op::Take | Op::Push | Op::Own => joined(&args),
            Op::Pack | Op::Field(_) => joined(&args),
            Op::Collect | Op::Load => Linear,
            Op::Accumulate | Op::Store => {
                self.fault = self.fault.or((either(args[2], Linear, span) != Linear).then_some(span));
                Zero
            }
            // A branch on a linear value makes the whole function nonlinear.
            Op::Compare(_) | Op::ToInt | Op::ArgExtreme { .. } if frame.func.values.ty(inst.args[0]) != Ty::INT => {
                if let Nonlinear(span) = curved(&args, span) {
                    self.fault.get_or_insert(span);
                }
                Zero
            }
            _ => curved(&args, span),
        };
        vec![degree; inst.results.len()]
    }
}
