//! Alias analysis by origin: which two accesses of scheduled code may touch the same memory.

use crate::ir::{Block, Func, Inst, Op, ParallelLoop, Value};
use gradlift_runtime::split::Capture;
use rustc_hash::FxHashMap;

/// Where an array's memory comes from. The numbers follow the order of the code.
#[derive(Clone, Copy)]
enum Origin {
    /// It is made, or made unshared, at this point.
    New(usize),
    /// Anything that there is by this point.
    Old(usize),
    Cells,
}

pub struct Overlaps {
    origins: FxHashMap<Value, Origin>,
}

impl Overlaps {
    pub fn new(func: &Func, parallel: Option<&ParallelLoop>) -> Overlaps {
        let mut overlaps = Overlaps { origins: FxHashMap::default() };
        overlaps.note(func, &func.body.params, Origin::Old(0));
        // Nothing else reaches the arrays that a parallel loop fills.
        for (k, &capture) in parallel.iter().flat_map(|parallel| &parallel.captures).enumerate() {
            if capture == Capture::Filled {
                overlaps.origins.insert(func.body.params[2 + k], Origin::New(usize::MAX - k));
            }
        }
        overlaps.trace(func, &func.body);
        overlaps
    }

    fn trace(&mut self, func: &Func, block: &Block) {
        for inst in &block.insts {
            for inner in &inst.blocks {
                self.note(func, &inner.params, Origin::Old(self.origins.len()));
                self.trace(func, inner);
            }
            let now = self.origins.len();
            let origin = match (&inst.op, inst.args.first().and_then(|parent| self.origins.get(parent))) {
                (Op::Alloc | Op::Own, _) => Origin::New(now),
                (Op::Cells, _) => Origin::Cells,
                (Op::Slice, Some(&origin)) | (Op::Index | Op::Field(_), Some(&origin @ Origin::Old(_))) => origin,
                _ => Origin::Old(now),
            };
            self.note(func, &inst.results, origin);
        }
    }

    fn note(&mut self, func: &Func, values: &[Value], origin: Origin) {
        self.origins
            .extend(values.iter().filter(|&&value| func.values.ty(value).is_heap()).map(|&value| (value, origin)));
    }

    /// Whether the order of two accesses may matter, other than to rounding.
    pub fn conflict(&self, first: &Inst, second: &Inst) -> bool {
        let reads = |inst: &Inst| matches!(inst.op, Op::Index | Op::Load);
        if (reads(first) && reads(second)) || (first.op == Op::Accumulate && second.op == Op::Accumulate) {
            return false;
        }
        match [first, second].map(|inst| self.origins.get(&inst.subject()).copied()) {
            [Some(Origin::New(one)), Some(Origin::New(other))] => one == other,
            [Some(Origin::New(new)), Some(Origin::Old(old))] | [Some(Origin::Old(old)), Some(Origin::New(new))] => {
                old > new
            }
            [Some(Origin::New(_)), _] | [_, Some(Origin::New(_))] => false,
            // Cells are read with `Load`.
            [Some(Origin::Cells), _] | [_, Some(Origin::Cells)] => first.op != Op::Index && second.op != Op::Index,
            _ => true,
        }
    }
}
