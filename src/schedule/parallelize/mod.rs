//! Parallelization: outlines the outermost loops of independent iterations into functions, which the runtime runs block
//! by block, on several threads if they are large.
//!
//! ```text
//! s = for[sums: 1] n |i| { yield f(x, i) }   =>   s = parallel[block: 64] part work, n, x
//!                                                 fn part(first, count, x) { for[sums: 1] count |i| { yield f(x, first + i) } }
//! ```
//!
//! Blocks change the rounding of a sum, so the loops are chosen when rounding is fixed. Reverse mode hands the choice
//! on to a loop's transpose, if that is independent too.

mod captures;
mod outline;
mod work;

use crate::ir::{Block, Effect, Effects, FuncId, Inst, LANES, Op, Order, Program, Values};
use cranelift_entity::SecondaryMap;
use work::Calls;

/// The cycles that make the cost of starting a block a small part of it.
const BLOCK_WORK: f64 = 8192.0;
/// The inner loops of a nest may turn out to be long, so its blocks are short.
const LARGEST_NEST_BLOCK: usize = 64;
const EAGER_BLOCK: usize = 2;
/// Lighter iterations than this, inside a recurrence, are seldom enough for threads and often too few to pay for a call.
const LIGHTEST_REPEATED: f64 = 40.0;

/// What is around some code, in all that calls it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Around {
    #[default]
    Nothing,
    /// A loop that must run in sequence.
    Recurrence,
    /// A parallel loop, a loop over directions, or recursion.
    Parallel,
}

/// Must see callers before their callees.
#[derive(Default)]
pub struct Parallelizer {
    /// Whether to give threads every loop that could have them, however small, as tests do.
    eager: bool,
    around: SecondaryMap<FuncId, Around>,
    unmarked: Vec<(FuncId, Around)>,
    calls: Calls,
}

impl Parallelizer {
    pub fn new(eager: bool) -> Parallelizer {
        Parallelizer { eager, ..Parallelizer::default() }
    }

    /// Gives blocks to the loops of a function that should have them, unless it is `nested` in a way that its callers do
    /// not show.
    pub fn choose(&mut self, program: &mut Program, effects: &Effects, id: FuncId, nested: bool) {
        if program.funcs[id].body.any(&mut |inst| matches!(inst.op, Op::For(_))) {
            self.calls.study_callees(program, id);
        }
        let (func, around) = (&mut program.funcs[id], if nested { Around::Parallel } else { self.around[id] });
        self.choose_in(&mut func.body, &func.values, effects, around);
        // What a derivative calls may have its rounding fixed before the derivative is.
        while let Some((callee, around)) = self.unmarked.pop() {
            if self.around[callee] < around {
                self.around[callee] = around;
                program.funcs[callee].body.visit(&mut |inst| self.note_calls(inst, around));
            }
        }
    }

    fn note_calls(&mut self, inst: &Inst, around: Around) {
        self.unmarked.extend(inst.op.callees().map(|callee| (callee, around)));
    }

    fn choose_in(&mut self, block: &mut Block, values: &Values, effects: &Effects, around: Around) {
        for inst in &mut block.insts {
            let chosen = self.block_size(inst, values, effects, around);
            if let (Op::For(shape), Some(size)) = (&mut inst.op, chosen) {
                shape.block = size;
            }
            self.note_calls(inst, around);
            let inside = match inst.op {
                Op::For(shape) if shape.block > 0 => Around::Parallel,
                Op::For(_) | Op::While => around.max(Around::Recurrence),
                _ => around,
            };
            inst.blocks.iter_mut().for_each(|block| self.choose_in(block, values, effects, inside));
        }
    }

    fn block_size(&self, inst: &Inst, values: &Values, effects: &Effects, around: Around) -> Option<usize> {
        let Op::For(shape) = inst.op else { return None };
        let is_open = shape.block == 0 && shape.carries == 0 && (shape.sums == 0 || shape.order == Order::Any);
        (around != Around::Parallel && is_open && effects.of(inst) < Effect::Memory).then_some(())?;
        if self.eager {
            return Some(EAGER_BLOCK);
        }
        let is_nest = inst.is_nest();
        let work = self.calls.work(inst.body()).typical(values).max(2.0);
        let size = ((BLOCK_WORK / work) as usize).next_power_of_two().max(LANES);
        let size = if is_nest { size.min(LARGEST_NEST_BLOCK) } else { size };
        let may_be_long = values.as_int(inst.count()).is_none_or(|count| count > size as i64);
        (may_be_long && (around == Around::Nothing || is_nest && work >= LIGHTEST_REPEATED)).then_some(size)
    }
}

/// Outlines each loop that has blocks in these functions, whose loops have their memory. Gives the new functions.
pub fn outline_all(program: &mut Program, funcs: &[FuncId]) -> Vec<FuncId> {
    let (mut calls, mut pending, first) = (Calls::default(), funcs.to_vec(), program.funcs.len());
    while let Some(id) = pending.pop() {
        if program.funcs[id].body.any(&mut |inst| matches!(inst.op, Op::For(shape) if shape.block > 0)) {
            calls.study_callees(program, id);
            pending.extend(outline::outline(program, &calls, id));
        }
    }
    program.funcs.keys().skip(first).collect()
}
