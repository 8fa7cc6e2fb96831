//! The functions that loops call, as they were before scheduling.

use crate::ir::{Block, Effects, Func, FuncId, Inst, List, Op, Program, Values};
use crate::schedule::cost::Costs;
use crate::source::Span;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// The instructions of callees that all the trials in a program may go through, which keeps scheduling linear.
const BUDGET: usize = 200_000;

#[derive(Default)]
pub struct Callees {
    /// Held here while it is scheduled, to be given versions of functions and boxes for lanes.
    pub program: Program,
    /// Those functions, including some from trials that were turned down.
    pub versions: Vec<FuncId>,
    pub costs: Costs,
    pub(super) sources: FxHashMap<FuncId, Rc<Source>>,
    pub(super) effects: Effects,
    pub(super) budget: usize,
}

pub struct Source {
    pub name: String,
    pub values: Values,
    /// A call that has the function's body as its block, so that it can be searched as a loop is.
    pub region: Inst,
    pub size: usize,
    pub recurs: bool,
}

impl Source {
    pub fn body(&self) -> &Block {
        self.region.body()
    }
}

impl Callees {
    /// For the loops of these functions.
    pub fn new(program: Program, funcs: &[FuncId], effects: Effects) -> Callees {
        let mut called = Vec::new();
        funcs.iter().for_each(|&func| called_in_loops(&program.funcs[func].body, false, &mut called));
        let mut callees = Callees { effects, budget: BUDGET, ..Callees::default() };
        for (group, recurs) in program.call_groups(&called) {
            // A sealed function must accumulate in one order wherever it is called.
            for id in group.into_iter().filter(|&id| !program.funcs[id].sealed) {
                let Func { name, values, body, .. } = program.funcs[id].clone();
                callees.costs.learn_call(id, &values, &body, recurs);
                let (size, call) = (body.size(), Inst::new(Op::Call(id), List::new(), List::new(), Span::default()));
                let region = Inst { blocks: vec![body], ..call };
                callees.sources.insert(id, Rc::new(Source { name, values, region, size, recurs }));
            }
        }
        Callees { program, ..callees }
    }

    /// Notes what a call costs now that the function has its own loops in lanes.
    pub fn note_scheduled(&self, id: FuncId, costs: &Costs, values: &Values, body: &Block) {
        if let Some(source) = self.sources.get(&id) {
            costs.learn_call(id, values, body, source.recurs);
        }
    }
}

fn called_in_loops(block: &Block, in_loop: bool, called: &mut Vec<FuncId>) {
    for inst in &block.insts {
        called.extend(inst.op.callees().filter(|_| in_loop));
        inst.blocks.iter().for_each(|block| called_in_loops(block, in_loop || matches!(inst.op, Op::For(_)), called));
    }
}
