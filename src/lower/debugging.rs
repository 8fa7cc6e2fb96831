//! `assert` with values in its message, and `dbg`.
//!
//! Derivatives run code twice and the optimiser drops or moves it, so no `dbg` prints in the program itself. A program
//! that has one also gets a [trace](Trace), which runs first and as it is written.

use super::body::{Body, Spread};
use super::jumps::Flow;
use super::layout::Kind;
use crate::ir::{Builder, Fault, FuncId, HostCall, Inst, List, Op, Program, Ty, Value};
use crate::types::typed::HOLE;
use cranelift_entity::EntityRef;
use std::sync::Arc;

/// The numbers that a failed check can record.
const MOST_SHOWN: usize = 3;

/// A copy of the program that prints. Its root takes the arguments of the value root, and gives nothing.
pub struct Trace {
    pub program: Program,
    pub root: FuncId,
}

impl Body<'_, '_> {
    /// `message` has a [`HOLE`] for each of the values.
    pub fn assert(&mut self, holds: Value, message: &str, values: &[Spread], is_assumption: bool) -> Flow<()> {
        let (mut pieces, mut shown) = (message.split(HOLE), Vec::new());
        let mut text = pieces.next().unwrap_or_default().to_owned();
        let mut fits_in_words = true;
        for (value, rest) in values.iter().zip(pieces) {
            let kind = match self.layout(value.layout).kind {
                Kind::Real => 'r',
                Kind::Int => 'i',
                Kind::Bool => 'b',
                _ => '*',
            };
            let fits = kind != '*' && shown.len() < MOST_SHOWN;
            // To show an array, the prelude would have to make it whole.
            if self.holds_function(value.layout) || !fits && self.site.is_some() {
                text += &format!("_{rest}");
            } else {
                text += &format!("{HOLE}{kind}{rest}");
                fits_in_words &= fits;
                shown.push(value.clone());
            }
        }
        let fault = if is_assumption { Fault::Asserted(text[..].into()) } else { Fault::message(&text) };
        if shown.is_empty() {
            self.b.effect(Op::Assert(fault), &[holds]);
            return Ok(());
        }
        // Under a branch, lanes look at their values only if one of them fails.
        self.branch(holds, |this, passes| {
            if !passes && fits_in_words {
                let (never, one, zero) = (this.b.bool(false), this.b.int(1), this.b.int(0));
                let word = |leaf| {
                    if this.b.ty(leaf) == Ty::BOOL {
                        this.b.op(Op::Select, &[leaf, one, zero])
                    } else {
                        this.constant_leaf(leaf)
                    }
                };
                let args: List =
                    [never].into_iter().chain(shown.iter().map(|value| value.leaves[0]).map(word)).collect();
                this.b.effect(Op::Assert(fault.clone()), &args);
            } else if !passes {
                this.show_to_host(&text, &shown);
            }
            Ok(List::new())
        })?;
        Ok(())
    }

    pub fn dbg(&mut self, value: &Spread) -> Flow<List> {
        self.require_no_function(value.layout, "dbg")?;
        self.lowering.prints = true;
        self.show_to_host(Trace::PRINT, std::slice::from_ref(value));
        Ok(value.leaves.clone())
    }

    fn constant_leaf(&mut self, leaf: Value) -> Value {
        if self.holds_reals(leaf) { self.b.op(Op::StopGradient, &[leaf]) } else { leaf }
    }

    /// The host answers `true` or fails. Asserting its answer keeps the call.
    fn show_to_host(&mut self, name: &str, values: &[Spread]) {
        let leaves: List =
            values.iter().flat_map(|value| &value.leaves).map(|&leaf| self.constant_leaf(leaf)).collect();
        let parameters = values.iter().map(|value| value.layout).collect();
        let call =
            HostCall { name: name.into(), order: 0, parameters, result: values[0].layout, linked: Default::default() };
        let answer = self.b.inst(Op::Host(Arc::new(call)), &leaves, Vec::new(), &[Ty::BOOL]);
        self.b.effect(Op::Assert(Fault::message("a value could not be shown")), &answer);
    }
}

impl Fault {
    /// Fills the holes of a message. Each is followed by a letter for its type: `r`, `i`, `b`, or `*` for any other.
    pub fn fill(message: &str, mut value: impl FnMut(usize, char) -> String) -> String {
        let mut pieces = message.split(HOLE);
        let start = pieces.next().unwrap_or_default().to_owned();
        pieces
            .enumerate()
            .fold(start, |text, (index, piece)| text + &value(index, piece.as_bytes()[0].into()) + &piece[1..])
    }
}

impl Trace {
    /// The name of the host call of a `dbg`, which no `extern fn` can have.
    pub const PRINT: &str = "<dbg>";

    /// Takes the printing out of a program.
    pub(super) fn split_off(program: &mut Program, value: FuncId) -> Trace {
        let mut traced = program.clone();
        for func in program.funcs.values_mut() {
            let no = func.values.constant(Ty::BOOL, 0);
            func.body.visit_mut(&mut |inst| {
                if matches!(&inst.op, Op::Host(call) if call.name == Trace::PRINT) {
                    (inst.op, inst.args) = (Op::Not, smallvec::smallvec![no]);
                }
            });
        }
        // The silent functions follow those that print, and derivatives are taken of them.
        let count = program.funcs.len();
        let silent = |op: &mut Op| shift_callees(op, count);
        for func in traced.funcs.values_mut() {
            let mut body = std::mem::take(&mut func.body.insts);
            run_derivatives_aloud(&mut body, &mut |inst| {
                let primal = inst.op.callees().next().expect("a derivative has a function");
                let callee = &program.funcs[primal];
                let results = callee.result_types().into_iter().map(|ty| func.values.fresh(ty)).collect();
                let args = inst.args[..callee.body.params.len()].into();
                silent(&mut inst.op);
                Inst::new(Op::Call(primal), args, results, inst.span)
            });
            func.body.insts = body;
        }
        for mut func in program.funcs.values().cloned() {
            func.body.visit_mut(&mut |inst| silent(&mut inst.op));
            traced.funcs.push(func);
        }
        let (value_root, mut b) = (&program.funcs[value], Builder::new(Default::default()));
        let args = b.params(&value_root.values.types(&value_root.body.params));
        b.inst(Op::Call(value), &args, Vec::new(), &value_root.result_types());
        Trace { root: traced.funcs.push(b.finish("trace", &[])), program: traced }
    }
}

/// Puts a plain call of its function before each derivative, and in place of each rule and checkpoint.
fn run_derivatives_aloud(insts: &mut Vec<Inst>, primal: &mut impl FnMut(&mut Inst) -> Inst) {
    for mut inst in std::mem::take(insts) {
        inst.blocks.iter_mut().for_each(|block| run_derivatives_aloud(&mut block.insts, primal));
        match &inst.op {
            Op::Derive(_) => insts.push(primal(&mut inst)),
            Op::Ruled(rule) => inst.op = Op::Call(rule.func),
            Op::Checkpoint(func) => inst.op = Op::Call(*func),
            _ => {}
        }
        insts.push(inst);
    }
}

fn shift_callees(op: &mut Op, by: usize) {
    let shift = |func: &mut FuncId| *func = FuncId::new(func.index() + by);
    match op {
        Op::Call(func) | Op::Checkpoint(func) => shift(func),
        Op::Derive(derivative) => shift(&mut Arc::make_mut(derivative).func),
        Op::Ruled(rule) => {
            let rule = Arc::make_mut(rule);
            [&mut rule.func, &mut rule.tangent]
                .into_iter()
                .chain(&mut rule.pullback)
                .chain(&mut rule.jet)
                .for_each(shift);
        }
        _ => {}
    }
}
