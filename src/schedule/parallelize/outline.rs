//! Replaces a loop with an [`Op::Parallel`] of a function that runs some of its iterations.

use super::captures::Captures;
use super::work::{Calls, Touches};
use crate::ir::{Block, Builder, Func, FuncId, Inst, IntOp, Op, ParallelLoop, Program, Renaming, Rounding, Ty, Value};
use crate::schedule::rewrite;
use std::sync::Arc;

/// Outlines the outermost loops that have blocks, and gives their functions.
pub fn outline(program: &mut Program, calls: &Calls, id: FuncId) -> Vec<FuncId> {
    let mut func = std::mem::take(&mut program.funcs[id]);
    let mut shadows = Renaming::default();
    func.body.visit(&mut |inst| shadows.extend((inst.op == Op::Cells).then(|| (inst.result(), inst.subject()))));
    let mut outliner = Outliner { name: format!("{}.loop", func.name), program, calls, shadows, made: Vec::new() };
    rewrite(&mut func, |b, body| outliner.block(b, body));
    outliner.program.funcs[id] = func;
    outliner.made
}

struct Outliner<'a> {
    name: String,
    program: &'a mut Program,
    calls: &'a Calls,
    /// The shadow behind each view of cells.
    shadows: Renaming,
    made: Vec<FuncId>,
}

impl Outliner<'_> {
    fn block(&mut self, b: &mut Builder, block: &mut Block) {
        for mut inst in b.rewrite(block) {
            match &mut inst.op {
                Op::For(shape) if shape.block > 0 => {
                    let block = std::mem::take(&mut shape.block);
                    self.outline(b, inst, block);
                }
                _ => {
                    inst.blocks.iter_mut().for_each(|block| self.block(b, block));
                    b.push(inst);
                }
            }
        }
        *block = b.close(&block.results);
    }

    fn outline(&mut self, b: &mut Builder, mut the_loop: Inst, block: usize) {
        b.span = the_loop.span;
        let touches = self.calls.touches(the_loop.body(), Touches::default());
        let captures = Captures::new(b, &self.program.boxes, &self.shadows, &mut the_loop, touches);
        // Fusion may have brought a call of the host into a loop that has blocks.
        let work = match captures.suit_threads && !self.calls.calls_host(the_loop.body()) {
            true if block == super::EAGER_BLOCK => b.real(f64::MAX),
            true => self.calls.work(the_loop.body()).write(b, &the_loop),
            false => b.real(0.0),
        };
        let func = self.program.funcs.push(self.body(b, &the_loop, &captures));
        self.made.push(func);
        let args = [&[work, the_loop.count()], &captures.values[..]].concat().into();
        let op = Op::Parallel(Arc::new(ParallelLoop { func, block, captures: captures.kinds }));
        b.push(Inst { op, args, blocks: Vec::new(), ..the_loop });
    }

    fn body(&self, outer: &Builder, the_loop: &Inst, captures: &Captures) -> Func {
        let (mut b, from) = (Builder::new(the_loop.span), Some(&outer.values));
        b.rounding = Rounding::Fixed;
        let (first, count) = (b.param(Ty::INT), b.param(Ty::INT));
        let mut renaming: Renaming = captures.values.iter().map(|&value| (value, b.param(outer.ty(value)))).collect();
        captures.views.iter().for_each(|view| b.copy(from, &mut renaming, view));
        // The whole count is captured only if the body uses it.
        if !outer.values.is_constant(the_loop.count()) {
            renaming.entry(the_loop.count()).or_insert(count);
        }
        b.copy(from, &mut renaming, the_loop);
        let mut part = b.current().insts.pop().expect("the loop was just copied");
        part.set_count(count);
        start_at(&mut b, &mut part, first);
        let sums = part.results.clone();
        b.push(part);
        b.finish(self.name.clone(), &sums)
    }
}

/// Makes a loop's index start at `first`. What was one step from the index stays so, for the patterns of later passes.
fn start_at(b: &mut Builder, the_loop: &mut Inst, first: Value) {
    let (shifts, step) = (the_loop.shifted_indices(), b.values.fresh(Ty::INT));
    // Neighbouring cells are found by their constant distances.
    let keeps_constants = the_loop.body().insts.iter().filter(|inst| inst.op == Op::Accumulate).count() > 1;
    let index = the_loop.replace_index(step);
    let mut insts = vec![b.defining(index, Op::Int(IntOp::Add), &[step, first])];
    for mut inst in std::mem::take(&mut the_loop.body_mut().insts) {
        match inst.results.first().and_then(|result| shifts.get(result)) {
            Some(&start) if !(keeps_constants && b.values.is_constant(start)) => {
                inst.args = [step, b.int_op(IntOp::Add, first, start)][..].into();
            }
            _ if inst.op == Op::ToReal && inst.subject() == index => {
                let (near, far) = (b.values.fresh(Ty::REAL), b.op(Op::ToReal, &[first]));
                insts.push(b.defining(near, Op::ToReal, &[step]));
                inst = b.defining(inst.result(), Op::Add, &[near, far]);
            }
            _ => {}
        }
        insts.push(inst);
    }
    the_loop.body_mut().insts = insts;
}
