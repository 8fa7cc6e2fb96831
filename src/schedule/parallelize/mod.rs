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

use super::vectorize::Obstacle;
use crate::ir::{Block, Effect, Effects, FuncId, Inst, LANES, Loop, Op, Order, Program, Values};
use crate::source::Span;
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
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

/// Why a loop does not go to threads.
#[derive(Clone, Copy, PartialEq)]
pub enum Serial {
    While,
    Carried,
    Recursive,
    Nested,
    FewIterations,
    Light,
    SharedMemory,
    SharedBoxes,
    Host,
}

impl Serial {
    pub fn explanation(self) -> &'static str {
        match self {
            Self::While => Obstacle::While.explanation(),
            Self::Carried => "each iteration needs a value or an array that the one before has changed",
            Self::Recursive => "it runs inside a recursion",
            Self::Nested => {
                "it also runs inside a parallel loop, a recursion, or each direction of a Jacobian or Hessian"
            }
            Self::FewIterations => "its iterations are too few to share out",
            Self::Light => "it is inside a sequential loop, and does too little for each step of that to start threads",
            Self::SharedMemory => "its iterations keep or update arrays that the reverse sweep needs in order",
            Self::Host => "it calls a function of the host's, which stays on the caller's thread",
            Self::SharedBoxes => {
                "threads could not keep apart what they add to the gradient of a list, tree or shared row"
            }
        }
    }
}

/// Must see callers before their callees.
#[derive(Default)]
pub struct Parallelizer {
    /// Whether to give threads every loop that could have them, however small, as tests do.
    eager: bool,
    around: SecondaryMap<FuncId, Around>,
    unmarked: Vec<(FuncId, Around)>,
    calls: Calls,
    /// The first reason found against each loop without carries. Its copies are known by their place in the source and
    /// by whether they are nests, since all the loops of a call to the prelude have one place.
    refusals: FxHashMap<(Span, bool), Serial>,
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

    /// Why a counted loop without carries was given no blocks. One with no record had carries when loops were chosen.
    pub fn refusal(&self, the_loop: &Inst) -> Serial {
        self.refusals.get(&(the_loop.span, the_loop.is_nest())).copied().unwrap_or(Serial::Carried)
    }

    fn note_calls(&mut self, inst: &Inst, around: Around) {
        self.unmarked.extend(inst.op.callees().map(|callee| (callee, around)));
    }

    fn choose_in(&mut self, block: &mut Block, values: &Values, effects: &Effects, around: Around) {
        for inst in &mut block.insts {
            if let Op::For(shape @ Loop { block: 0, carries: 0, .. }) = inst.op
                && (shape.sums == 0 || shape.order == Order::Any)
            {
                match self.block_size(inst, values, effects, around) {
                    Ok(block) => inst.op = Op::For(Loop { block, ..shape }),
                    Err(reason) => _ = self.refusals.entry((inst.span, inst.is_nest())).or_insert(reason),
                }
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

    fn block_size(&self, inst: &Inst, values: &Values, effects: &Effects, around: Around) -> Result<usize, Serial> {
        if around == Around::Parallel {
            return Err(Serial::Nested);
        } else if effects.of(inst) == Effect::Memory {
            return Err(Serial::SharedMemory);
        } else if self.calls.calls_host(inst.body()) {
            return Err(Serial::Host);
        } else if self.eager {
            return Ok(EAGER_BLOCK);
        }
        let is_nest = inst.is_nest();
        let work = self.calls.work(inst.body()).typical(values).max(2.0);
        let size = ((BLOCK_WORK / work) as usize).next_power_of_two().max(LANES);
        let size = if is_nest { size.min(LARGEST_NEST_BLOCK) } else { size };
        if values.as_int(inst.count()).is_some_and(|count| count <= size as i64) {
            Err(Serial::FewIterations)
        } else if around == Around::Nothing || is_nest && work >= LIGHTEST_REPEATED {
            Ok(size)
        } else {
            Err(Serial::Light)
        }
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
