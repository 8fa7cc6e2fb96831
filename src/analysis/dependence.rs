//! Dependence analysis: what a loop does to memory that changes in place, for deciding which of its parts may run in
//! another order or side by side.
//!
//! An array or slot that is loaded or stored is owned, so no other name reaches it. Additions may come in any order.

use crate::ir::{Inst, Op, Value};
use crate::source::Span;
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub struct Accesses {
    /// Each view that the body takes.
    views: FxHashMap<Value, View>,
    wholes: FxHashMap<Value, Whole>,
    /// Whether the body may also load or store where no name from outside it tells.
    pub is_opaque: bool,
}

#[derive(Clone, Copy)]
struct View {
    whole: Value,
    /// The whole, or the slice of it, from whose first element the view counts.
    origin: Value,
}

/// What is done to one array or slot.
struct Whole {
    counts: Counts,
    /// The origin and index of the one element that is touched, if each iteration has its own.
    element: Option<(Value, Value)>,
    last_write: Option<Span>,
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

    pub fn only_adds(self) -> bool {
        self.loads + self.stores == 0
    }

    fn commute(self) -> bool {
        self.writes() == 0 || self.only_adds()
    }
}

impl Accesses {
    /// `is_own` tells the indices that no two iterations share.
    pub fn of(the_loop: &Inst, is_own: impl Fn(Value) -> bool) -> Accesses {
        let (mut found, mut made) = (Accesses::with_views(the_loop), FxHashSet::default());
        let mut local: FxHashSet<_> = the_loop.body().params.iter().copied().collect();
        the_loop.body().visit(&mut |inst| {
            let params = inst.blocks.iter().flat_map(|block| &block.params);
            local.extend(inst.results.iter().chain(params).copied());
            let own_index = || Some(inst.access().index).filter(|&index| is_own(index));
            match (&inst.op, inst.args.first().map(|&first| found.view(first).whole)) {
                (Op::Alloc | Op::NewShadow | Op::Own, _) => _ = made.insert(inst.result()),
                (_, Some(whole)) if made.contains(&whole) && !matches!(inst.op, Op::Call(_)) => {}
                (Op::Accumulate, _) => found.record(inst.subject(), inst, own_index()),
                (Op::Load | Op::Store, Some(whole)) if !local.contains(&whole) => {
                    found.record(inst.subject(), inst, own_index())
                }
                (Op::Load | Op::Store | Op::Collect | Op::Rejoin | Op::Extend | Op::Probe | Op::Kernel(_), _) => {
                    found.is_opaque = true;
                }
                (op, _) => found.is_opaque |= op.callees().next().is_some(),
            }
        });
        found
    }

    /// No accesses yet, for a pass that knows better which of them are to shared memory.
    pub fn with_views(region: &Inst) -> Accesses {
        let mut found = Accesses::default();
        region.visit(&mut |inst| {
            let view = match inst.op {
                Op::Cells | Op::FieldCell(_) => found.view(inst.subject()),
                Op::Slice | Op::SliceShadow => View { origin: inst.result(), ..found.view(inst.subject()) },
                _ => return,
            };
            found.views.insert(inst.result(), view);
        });
        found
    }

    /// Records a load, a store, or an addition by itself or in a call. No other iteration has the `own_index`.
    pub fn record(&mut self, array: Value, inst: &Inst, own_index: Option<Value>) {
        let view = self.view(array);
        let element = own_index.map(|index| (view.origin, index));
        let whole =
            self.wholes.entry(view.whole).or_insert(Whole { counts: Counts::default(), element, last_write: None });
        whole.element = element.filter(|_| whole.element == element);
        match inst.op {
            Op::Load => return whole.counts.loads += 1,
            Op::Store => whole.counts.stores += 1,
            _ => whole.counts.additions += 1,
        }
        whole.last_write = Some(inst.span);
    }

    fn view(&self, array: Value) -> View {
        self.views.get(&array).copied().unwrap_or(View { whole: array, origin: array })
    }

    pub fn to(&self, array: Value) -> Counts {
        self.wholes.get(&self.view(array).whole).map_or_else(Counts::default, |whole| whole.counts)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Value, Counts)> {
        self.wholes.iter().map(|(&array, whole)| (array, whole.counts))
    }

    /// A recorded write that another iteration may see or undo.
    pub fn dependence(&self) -> Option<Span> {
        let carried = self.wholes.values().filter(|whole| !whole.counts.commute() && whole.element.is_none());
        carried.filter_map(|whole| whole.last_write).min_by_key(|span| span.start)
    }

    /// Whether the loop adds to cells, and no iteration sees what another does.
    pub fn only_accumulate(&self) -> bool {
        !self.is_opaque && self.dependence().is_none() && self.iter().any(|(_, counts)| counts.additions > 0)
    }
}
