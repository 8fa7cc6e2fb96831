//! What a loop does to memory that changes in place, for deciding which of its parts may run in another order.
//!
//! An array or slot that is loaded or stored is owned, so no other name reaches it. Additions may come in any order.

use crate::ir::{Inst, Op, Value};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub struct Accesses {
    /// What each view that the body takes is a view of.
    wholes: FxHashMap<Value, Value>,
    counts: FxHashMap<Value, Counts>,
    /// Whether the body may also load or store where no name from outside it tells.
    pub is_opaque: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Counts {
    pub loads: usize,
    pub stores: usize,
    pub additions: usize,
}

impl Counts {
    pub fn writes(self) -> usize {
        self.stores + self.additions
    }
}

impl Accesses {
    pub fn of(the_loop: &Inst) -> Accesses {
        let (mut found, mut local, mut made) = (Accesses::default(), FxHashSet::default(), FxHashSet::default());
        local.extend(the_loop.body().params.iter().copied());
        the_loop.body().visit(&mut |inst| {
            let params = inst.blocks.iter().flat_map(|block| &block.params);
            local.extend(inst.results.iter().chain(params).copied());
            let whole = inst.args.first().map(|&first| found.whole(first));
            match (&inst.op, whole) {
                (Op::Alloc | Op::NewShadow | Op::Own, _) => _ = made.insert(inst.result()),
                (Op::Cells | Op::FieldCell(_) | Op::Slice | Op::SliceShadow, Some(whole)) => {
                    found.wholes.insert(inst.result(), whole);
                }
                (_, Some(whole)) if made.contains(&whole) && !matches!(inst.op, Op::Call(_)) => {}
                (Op::Accumulate, Some(whole)) => found.counts.entry(whole).or_default().additions += 1,
                (Op::Load, Some(whole)) if !local.contains(&whole) => found.counts.entry(whole).or_default().loads += 1,
                (Op::Store, Some(whole)) if !local.contains(&whole) => {
                    found.counts.entry(whole).or_default().stores += 1;
                }
                (Op::Load | Op::Store | Op::Collect | Op::Rejoin | Op::Extend | Op::Probe | Op::Kernel(_), _) => {
                    found.is_opaque = true;
                }
                (op, _) => found.is_opaque |= op.callees().next().is_some(),
            }
        });
        found
    }

    fn whole(&self, view: Value) -> Value {
        self.wholes.get(&view).copied().unwrap_or(view)
    }

    pub fn to(&self, array: Value) -> Counts {
        self.counts.get(&self.whole(array)).copied().unwrap_or_default()
    }

    /// Whether the loop adds to cells, and no iteration sees what another does.
    pub fn only_accumulate(&self) -> bool {
        let is_free = |counts: &Counts| counts.stores == 0 && (counts.loads == 0 || counts.additions == 0);
        !self.is_opaque && self.counts.values().all(is_free) && self.counts.values().any(|counts| counts.additions > 0)
    }
}
