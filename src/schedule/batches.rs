//! Superword parallelism for special functions: takes independent calls of one function, as an unrolled loop leaves
//! them, in the lanes of a single call. Scalar and vector functions agree to the bit.
//!
//! ```text
//! a = tanh x; b = tanh y; c = tanh z   =>   all = tanh (join x, y, z, x, ..); a = lane.0 all; ..
//! ```

use crate::ir::{Block, Builder, Inst, LANES, List, Op, Ty, Value};
use rustc_hash::FxHashSet;

/// Fewer calls than this are faster one by one.
const FEWEST: usize = 3;

/// Calls that wait for more of their kind, and what must wait with them.
#[derive(Default)]
struct Waiting {
    calls: Vec<Inst>,
    others: Vec<Inst>,
    results: FxHashSet<Value>,
    /// Whether one of the others may write to an array.
    writes: bool,
}

pub fn batch(b: &mut Builder, block: &mut Block) {
    let mut waiting = Waiting::default();
    for mut inst in b.rewrite(block) {
        inst.blocks.iter_mut().for_each(|block| batch(b, block));
        let depends = inst.args.iter().any(|arg| waiting.results.contains(arg));
        if matches!(inst.op, Op::Unary(_)) && b.ty(inst.result()) == Ty::REAL {
            if depends {
                waiting.release(b);
            }
            waiting.results.insert(inst.result());
            waiting.calls.push(inst);
        } else if !inst.blocks.is_empty() || inst.op.is_loop_or_call() {
            waiting.release(b);
            b.push(inst);
        } else if waiting.calls.is_empty()
            || !depends && (is_arithmetic(&inst.op) || inst.op == Op::Index && !waiting.writes)
        {
            b.push(inst);
        } else {
            waiting.writes |= !is_arithmetic(&inst.op) && !matches!(inst.op, Op::Index | Op::Cells | Op::Accumulate);
            waiting.results.extend(&inst.results);
            waiting.others.push(inst);
        }
    }
    waiting.release(b);
    *block = b.close(&block.results);
}

fn is_arithmetic(op: &Op) -> bool {
    use Op::*;
    matches!(op, Add | Sub | Mul | Div | Neg | MulAdd | Scale | ScaleAdd | Sqrt | Abs | Min | Max | Select | Compare(_))
}

impl Waiting {
    fn release(&mut self, b: &mut Builder) {
        while let Some(op) = self.calls.first().map(|call| call.op.clone()) {
            let same: Vec<_> = self.calls.extract_if(.., |call| call.op == op).collect();
            same.chunks(LANES).for_each(|calls| write(b, calls));
        }
        b.current().insts.append(&mut self.others);
        *self = Waiting::default();
    }
}

fn write(b: &mut Builder, calls: &[Inst]) {
    if calls.len() < FEWEST {
        return b.current().insts.extend_from_slice(calls);
    }
    b.span = calls[0].span;
    let args: List = calls.iter().cycle().take(LANES).map(Inst::subject).collect();
    let joined = b.op(Op::Join, &args);
    let all = b.op(calls[0].op.clone(), &[joined]);
    for (lane, call) in calls.iter().enumerate() {
        b.push(b.defining(call.result(), Op::Lane(lane), &[all]));
    }
}
