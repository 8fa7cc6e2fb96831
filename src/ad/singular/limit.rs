//! The build that runs one derivative beside its point, on the series of [`gradlift_runtime::limit`].
//!
//! The derivative is expanded as usual. Then each operation on reals is followed by a probe, which replaces its result.

use super::jitter::{Amount, Jitter};
use super::{Site, rewrite};
use crate::ad::{picked, spread};
use crate::analysis::{Direction, Graph, flows};
use crate::ir::shape::{self, Walk};
use crate::ir::{Builder, Compare, Func, FuncId, Inst, List, Mode, Op, Order, Program, Ty, Value, Yields};
use cranelift_entity::EntityRef;
use gradlift_runtime::limit::Step;
use rustc_hash::FxHashMap;
use smallvec::smallvec;

/// What a probe says of its first two reals. An index past these is that of a step.
#[derive(Clone, Copy, PartialEq)]
pub enum Signal {
    /// A real of the argument, and of the direction if there is one. The answer takes its place.
    Move,
    /// A real of the function's value, and of the cotangent if there is one.
    Value,
    /// A real of the derivative.
    Slope,
    /// The word is a box of a site's number and its arguments. Its results have been shown.
    Resolve,
    /// The answer is the next real of the mended derivative.
    Take,
}

impl Signal {
    pub const ALL: [Signal; 5] = [Signal::Move, Signal::Value, Signal::Slope, Signal::Resolve, Signal::Take];
}

pub(super) fn probe(b: &mut Builder, index: Value, word: Value, reals: &[Value]) -> Value {
    let mut args: List = [index, word].iter().chain(reals).copied().collect();
    args.resize(2 + gradlift_runtime::probe::REALS, b.real(0.0));
    b.op(Op::Probe, &args)
}

/// Probes the reals of two values of one shape, and gives the first with the answers in their places.
pub(super) fn each_real(program: &mut Program, b: &mut Builder, signal: Signal, values: [Value; 2]) -> Value {
    let index = b.int(signal as i64);
    probe_each(program, b, index, values)
}

fn probe_each(program: &mut Program, b: &mut Builder, index: Value, [value, beside]: [Value; 2]) -> Value {
    struct Each;
    impl Walk for Each {
        const NAME: &'static str = "each_real";

        fn output(&self, _: &mut Program, ty: Ty) -> Option<Ty> {
            Some(ty)
        }

        fn leaf(&self, program: &mut Program, b: &mut Builder, values: &[Value]) -> Option<List> {
            match b.ty(values[0]) {
                Ty::REAL => Some(smallvec![probe(b, values[2], values[2], &values[..2])]),
                ty => (!program.boxes.holds_reals(ty)).then(|| values[..1].into()),
            }
        }
    }
    shape::walk(&Each, program, b, &[value, beside, index])[0]
}

/// Writes a root that takes the fields of a [`Signal::Resolve`], and signals its point and its results.
pub fn root(program: &mut Program, site: &Site) -> FuncId {
    let Site { derivative, span, arg_types, result_types } = site;
    let mut jitter = Jitter::default();
    for func in program.reachable(&[derivative.func]) {
        set_inner_arguments_moving(program, func, &mut jitter);
    }
    let mut b = Builder::new(*span).trusted();
    b.param(Ty::INT);
    let mut args = b.params(arg_types);
    let (point, rest) = args.split_at_mut(derivative.wrt.len());
    let directions = spread(&derivative.wrt, rest.iter().copied().filter(|_| derivative.mode == Mode::Forward));
    for (k, arg) in point.iter_mut().enumerate().filter(|&(k, _)| derivative.wrt[k]) {
        *arg = each_real(program, &mut b, Signal::Move, [*arg, directions[k].unwrap_or(*arg)]);
    }
    let results = b.inst(Op::Derive(derivative.clone()), &args, Vec::new(), result_types);
    let (values, slopes) = results.split_at(program.funcs[derivative.func].body.results.len());
    let seeds = match &derivative.mode {
        Mode::Reverse { seeded } => spread(seeded, args[derivative.wrt.len()..].iter().copied()),
        _ => vec![None; values.len()],
    };
    for (&value, seed) in values.iter().zip(seeds) {
        each_real(program, &mut b, Signal::Value, [value, seed.unwrap_or(value)]);
    }
    slopes.iter().for_each(|&slope| _ = each_real(program, &mut b, Signal::Slope, [slope; 2]));
    program.funcs.push(b.finish("limit", &[]))
}

/// Nudges the argument of each derivative, since its ties may not depend on the outermost one. Also stops at its limit
/// what `stop_gradient` makes a constant.
fn set_inner_arguments_moving(program: &mut Program, func: FuncId, jitter: &mut Jitter) {
    let is_answer = answers(program, &program.funcs[func]);
    rewrite(program, func, |program, b, mut inst| match &inst.op {
        Op::Derive(derivative) => {
            for k in picked(&Vec::from_iter(0..derivative.wrt.len()), &derivative.wrt) {
                inst.args[k] = jitter.moved(program, b, inst.args[k], Amount::Infinitesimal);
            }
            b.push(inst);
        }
        Op::StopGradient if !is_answer[inst.result().index()] => {
            let stopped = b.op(Op::StopGradient, &inst.args);
            inst.args[0] = shape::walk(&Standard, program, b, &[stopped])[0];
            b.push(inst);
        }
        _ => b.push(inst),
    });
}

struct Standard;

impl Walk for Standard {
    const NAME: &'static str = "standard";

    fn output(&self, _: &mut Program, ty: Ty) -> Option<Ty> {
        Some(ty)
    }

    fn leaf(&self, program: &mut Program, b: &mut Builder, values: &[Value]) -> Option<List> {
        match b.ty(values[0]) {
            // A probe would disturb the derivatives that are still to be taken, so a watch on nothing marks its place.
            Ty::REAL => {
                let marked = [values[0], b.bool(false)];
                Some(smallvec![b.op(Op::Screen, &marked)])
            }
            ty => (!program.boxes.holds_reals(ty)).then(|| values.into()),
        }
    }
}

/// Which values go into a function with a rule. A solver finds its answer from constants and lets a rule give the
/// derivative, so that answer does move with them.
fn answers(program: &Program, func: &Func) -> Vec<bool> {
    let (mut graph, mut given) = (Graph::new(func.values.count()), Vec::new());
    let is_ruled = |op: &Op| matches!(op, Op::Ruled(_));
    func.body.visit(&mut |inst| {
        flows(inst, |from, to| graph.add_edge(from.index(), to.index()));
        let Some(callee) = inst.op.callees().next() else { return };
        if is_ruled(&inst.op) || program.funcs[callee].body.insts.iter().any(|inst| is_ruled(&inst.op)) {
            given.extend(inst.args.iter().map(|arg| arg.index()));
        }
        let call = graph.add_node();
        inst.args.iter().for_each(|arg| graph.add_edge(arg.index(), call));
        inst.results.iter().for_each(|result| graph.add_edge(call, result.index()));
    });
    graph.reach(Direction::Backward, given, |_| true)
}

/// Rewrites what a root runs, which has no derivative left to take. Gives the steps that its probes name.
pub fn probe_reals(program: &mut Program, root: FuncId) -> Vec<Step> {
    let mut steps = Steps::default();
    for func in program.reachable(&[root]) {
        let Func { values, body, .. } = &mut program.funcs[func];
        body.visit_mut(&mut |inst| crate::ad::check::carry_sums(inst, values));
        rewrite(program, func, |_, b, inst| spell_out(b, inst));
        rewrite(program, func, |program, b, inst| match inst.op {
            Op::Host(_) => steps.host(program, b, inst),
            _ => steps.inst(b, inst),
        });
    }
    steps.all
}

/// Writes an operation that hides arithmetic as several that do not.
fn spell_out(b: &mut Builder, inst: Inst) {
    match (&inst.op, &inst.args[..]) {
        (Op::MulAdd | Op::ScaleAdd, &[x, y, addend]) => {
            let product = b.op(if inst.op == Op::MulAdd { Op::Mul } else { Op::Scale }, &[x, y]);
            b.push(b.defining(inst.result(), Op::Add, &[product, addend]));
        }
        (Op::Accumulate, &[cells, index, item]) => {
            let before = b.op(Op::Load, &[cells, index]);
            let after = b.op(Op::Add, &[before, item]);
            b.effect(Op::Store, &[cells, index, after]);
        }
        (&Op::ArgExtreme { largest }, &[array, length]) => {
            let first = [b.int(0)];
            let (index, best) = b.open_for(&first);
            let [element, extreme] = [index, best[0]].map(|index| b.op(Op::Index, &[array, index]));
            let [low, high] = if largest { [element, extreme] } else { [extreme, element] };
            let either = [b.compare(Compare::Le, low, high), b.compare(Compare::Ne, extreme, extreme)];
            let stays = b.op(Op::Or, &either);
            let carries = smallvec![b.op(Op::Select, &[stays, best[0], index])];
            b.close_for(length, &first, Order::Any, Yields { carries, ..Yields::default() });
            b.current().insts.last_mut().expect("the loop was just written").results = inst.results;
        }
        _ => b.push(inst),
    }
}

#[derive(Default)]
struct Steps {
    all: Vec<Step>,
    positions: FxHashMap<Step, usize>,
}

impl Steps {
    fn index(&mut self, b: &mut Builder, step: Step) -> Value {
        let position = *self.positions.entry(step).or_insert_with(|| {
            self.all.push(step);
            self.all.len() - 1
        });
        b.int((Signal::ALL.len() + position) as i64)
    }

    /// The host knows nothing of series.
    fn host(&mut self, program: &mut Program, b: &mut Builder, mut inst: Inst) {
        let [hide, blur] = [Step::Hide, Step::Blur].map(|step| self.index(b, step));
        inst.args.iter_mut().for_each(|arg| *arg = probe_each(program, b, hide, [*arg; 2]));
        let (results, given) = (inst.renew_results(&mut b.values), inst.results.clone());
        b.push(inst);
        let always = b.bool(true);
        b.branch(always, |b, taken| match taken {
            true => given.iter().map(|&result| probe_each(program, b, blur, [result; 2])).collect(),
            false => given.clone(),
        });
        b.current().insts.last_mut().expect("the branch was just written").results = results;
    }

    /// `native` is the answer if no operand is a series.
    fn ask(&mut self, b: &mut Builder, step: Step, operands: &[Value], native: Value) -> Value {
        let (index, zero) = (self.index(b, step), b.real(0.0));
        let (word, second) = match operands.get(1) {
            Some(&int) if b.ty(int) == Ty::INT => (int, zero),
            second => (index, second.copied().unwrap_or(zero)),
        };
        probe(b, index, word, &[operands[0], second, native])
    }

    fn inst(&mut self, b: &mut Builder, mut inst: Inst) {
        let Some(&x) = inst.args.first().filter(|&&x| b.ty(x) == Ty::REAL) else { return b.push(inst) };
        let step = match inst.op {
            Op::Add => Step::Add,
            Op::Sub => Step::Sub,
            Op::Mul => Step::Mul,
            Op::Div => Step::Div,
            Op::Neg => Step::Neg,
            Op::Scale => Step::Scale,
            Op::Sqrt => Step::Sqrt,
            Op::Abs => Step::Abs,
            Op::Floor => Step::Floor,
            Op::Ceil => Step::Ceil,
            Op::Min => Step::Min,
            Op::Max => Step::Max,
            Op::Unary(function) => Step::Unary(function),
            Op::Binary(function) => Step::Binary(function),
            Op::Indexed(function) => Step::Indexed(function),
            Op::Screen if inst.is_watch() => Step::Standard,
            Op::Flush => {
                inst.op = Op::Screen;
                return b.push(inst);
            }
            Op::ToInt => {
                inst.args[0] = self.ask(b, Step::Truncate, &[x], x);
                return b.push(inst);
            }
            Op::Compare(_) => {
                let (is_tied, zero) = (b.op(Op::Compare(Compare::Eq), &inst.args), b.real(0.0));
                let difference = b.op(Op::Sub, &inst.args);
                let native = b.op(Op::Select, &[is_tied, zero, difference]);
                inst.args = smallvec![self.ask(b, Step::Difference, &inst.args, native), zero];
                return b.push(inst);
            }
            _ => return b.push(inst),
        };
        let native = if step == Step::Standard { x } else { b.op(inst.op.clone(), &inst.args) };
        self.ask(b, step, &inst.args[..if step == Step::Standard { 1 } else { inst.args.len() }], native);
        b.current().insts.last_mut().expect("the probe was just written").results = inst.results;
    }
}
