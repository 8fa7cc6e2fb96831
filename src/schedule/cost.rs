//! The cost model: a rough count of cycles, good enough to choose which loop of a nest fills the lanes.

use crate::ir::{Block, FuncId, Inst, IntOp, Kernel, Op, Ty, Value, Values};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::rc::Rc;

/// The iterations assumed of a loop whose count is not known.
pub const TYPICAL_COUNT: f64 = 32.0;

/// Starting a loop, and mispredicting its end now and then.
const LOOP_OVERHEAD: f64 = 4.0;

/// The latency of a real operation, which bounds a loop that carries one.
const LATENCY: f64 = 4.0;

/// The transpose of a gather is a scatter. An inner loop that gathers is charged for that, since it could do better
/// by itself.
const SCATTER: f64 = 8.0;

const CALL: f64 = 12.0;

#[derive(Default)]
pub struct Costs {
    /// The likely value of counts that the scheduler has derived from others. A while loop's is under its condition.
    counts: FxHashMap<Value, f64>,
    scatter: f64,
    /// The cost of calling each function, which all the functions of a program share.
    calls: Rc<RefCell<FxHashMap<FuncId, f64>>>,
}

impl Costs {
    pub fn for_another_function(&self) -> Costs {
        Costs { calls: self.calls.clone(), ..Costs::default() }
    }

    /// A recursion counts as a loop over the body.
    pub fn learn_call(&self, func: FuncId, values: &Values, body: &Block, recurs: bool) {
        self.calls.borrow_mut().remove(&func);
        let cost = CALL + self.block(values, body) * if recurs { TYPICAL_COUNT } else { 1.0 };
        self.calls.borrow_mut().insert(func, cost);
    }

    pub fn expect(&mut self, count: Value, likely: f64) {
        self.counts.insert(count, likely);
    }

    pub fn count(&self, values: &Values, count: Value) -> f64 {
        values.as_int(count).map_or_else(|| self.counts.get(&count).copied().unwrap_or(TYPICAL_COUNT), |n| n as f64)
    }

    /// The cost of one group of a vectorized loop.
    pub fn group(&mut self, values: &Values, the_loop: &Inst, head: &Block, body: &Block) -> f64 {
        // The rows that a loss sums over are data, which have no transpose.
        let is_loss = the_loop.sums().next().is_some() && the_loop.body().insts.iter().any(|inst| inst.op.is_special());
        self.scatter = if is_loss { 0.0 } else { SCATTER };
        self.block(values, head) + self.iteration(values, body)
    }

    pub fn iteration(&self, values: &Values, body: &Block) -> f64 {
        let reals =
            body.results.iter().filter(|&&result| matches!(values.ty(result), Ty::REAL | Ty::REAL_LANES)).count();
        // No real stays in a register across a call.
        let spills = if body.insts.iter().any(|inst| inst.op.is_special()) { reals as f64 } else { 0.0 };
        self.block(values, body).max(if reals > 0 { LATENCY } else { 0.0 }) + spills + 0.5
    }

    fn block(&self, values: &Values, block: &Block) -> f64 {
        block.insts.iter().map(|inst| self.inst(values, inst)).sum()
    }

    fn inst(&self, values: &Values, inst: &Inst) -> f64 {
        let lanes = inst.args.iter().chain(&inst.results).any(|&value| values.ty(value).is_lanes());
        let (scalar, vector) = match inst.op {
            Op::For(_) => {
                let gathers = inst.body().insts.iter().filter(|inst| inst.op == Op::Join).count() as f64;
                return LOOP_OVERHEAD
                    + self.count(values, inst.count())
                        * (self.iteration(values, inst.body()) + self.scatter * gathers);
            }
            Op::While => {
                return LOOP_OVERHEAD + self.count(values, inst.condition()) * self.iteration(values, inst.body());
            }
            // Kernels are chosen over the loop beside them when it is long.
            Op::If
                if let [long, _] = &inst.blocks[..]
                    && long.insts.iter().any(|inst| matches!(inst.op, Op::Kernel(_))) =>
            {
                return self.block(values, long);
            }
            Op::Kernel(Kernel::Matrix { interleaved, .. }) => {
                return 20.0 + TYPICAL_COUNT * TYPICAL_COUNT * if interleaved { 0.6 } else { 0.25 };
            }
            Op::Kernel(Kernel::Normals) => (0.0, 100.0),
            Op::Kernel(_) => (12.0 + TYPICAL_COUNT / 4.0, 12.0 + TYPICAL_COUNT),
            Op::If => return 1.0 + inst.blocks.iter().map(|block| self.block(values, block)).fold(0.0, f64::max),
            _ if inst.op.is_special() => (24.0, 12.0),
            Op::Call(func) => return self.calls.borrow().get(&func).copied().unwrap_or(CALL),
            Op::Normal => (50.0, 0.0),
            Op::Uniform | Op::Int(IntOp::Div | IntOp::Rem) => (12.0, 0.0),
            Op::Alloc | Op::NewShadow | Op::Collect | Op::Own => (20.0, 0.0),
            Op::ArgExtreme { .. } => (TYPICAL_COUNT, 0.0),
            Op::Div | Op::Sqrt => (4.0, 8.0),
            Op::Accumulate | Op::Min | Op::Max | Op::Select => (1.2, 1.6),
            Op::Join => (0.0, 3.0),
            Op::SumLanes => (0.0, 3.0),
            Op::Splat => (0.0, 0.3),
            Op::Lane(_) => (0.0, 0.6),
            Op::Flush | Op::Hold | Op::Track | Op::Len => (0.0, 0.0),
            // It goes into an address.
            Op::Int(IntOp::Add) if matches!(inst.args[..], [_, step] if values.is_constant(step)) => (0.0, 0.0),
            Op::Int(_) => (0.2, 0.0),
            _ => (0.5, 0.7),
        };
        if lanes { vector } else { scalar }
    }
}
