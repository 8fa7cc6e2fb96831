//! What a loop takes from around it, and what threads must beware of in each.

use super::work::Touches;
use crate::ir::{Base, Boxes, Builder, Inst, List, Op, Renaming, Ty, Value};
use gradlift_runtime::split::Capture;
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Captures {
    pub values: List,
    pub kinds: Vec<Capture>,
    /// Makes the views of cells that the loop adds to. Each task has its own cells, so it needs its own views.
    pub views: Vec<Inst>,
    /// If not, the runtime could not keep the tasks' cotangents apart.
    pub suit_threads: bool,
}

/// The values that an instruction uses and does not define, each with its number of uses.
fn free_values(b: &Builder, inst: &Inst) -> Vec<(Value, usize)> {
    let mut local = FxHashSet::default();
    inst.visit(&mut |inst| local.extend(inst.blocks.iter().flat_map(|block| block.defined())));
    let (mut free, mut places) = (Vec::new(), FxHashMap::default());
    inst.body().visit_uses(&mut |value| {
        if !local.contains(&value) && !b.values.is_constant(value) {
            let place = *places.entry(value).or_insert(free.len());
            free.extend((place == free.len()).then_some((value, 0)));
            free[place].1 += 1;
        }
    });
    free
}

impl Captures {
    /// `shadows` has the shadow behind each view of cells. This may write code before the loop, and change the loop.
    pub fn new(b: &mut Builder, boxes: &Boxes, shadows: &Renaming, the_loop: &mut Inst, touches: Touches) -> Captures {
        let mut captures = Captures { values: List::new(), kinds: Vec::new(), views: Vec::new(), suit_threads: true };
        captures.add_in_step(b, shadows, the_loop);

        let (mut kinds, mut columns) = (FxHashMap::default(), FxHashMap::default());
        the_loop.visit(&mut |inst| match inst.op {
            Op::Store | Op::Put => _ = kinds.insert(inst.subject(), Capture::Filled),
            Op::Accumulate => _ = kinds.insert(inst.subject(), Capture::Added),
            Op::Index => _ = columns.insert(inst.result(), inst.subject()),
            Op::Hold if b.ty(inst.subject()) == Ty::SHADOW => {
                kinds.extend(columns.get(&inst.subject()).map(|&column| (column, Capture::Drained)));
            }
            _ => {}
        });
        let mut free = free_values(b, the_loop);
        free.retain(|(value, _)| captures.views.iter().all(|view| view.result() != *value));
        // A shadow that the loop gives must be the one that it took, so such a loop is given no copies.
        let gives_shadows = free.iter().any(|&(value, _)| {
            kinds.get(&value) == Some(&Capture::Filled) && holds_shadows(boxes, b.ty(value), &mut FxHashSet::default())
        });
        captures.suit_threads = !(gives_shadows && touches.cells);
        for (value, _) in free {
            let (ty, kind) = (b.ty(value), kinds.get(&value).copied());
            if let Some(&shadow) = shadows.get(&value) {
                captures.add_view(b, value, shadow, Capture::Added);
                continue;
            }
            let is_added = touches.cells && holds_shadows(boxes, ty, &mut FxHashSet::default());
            captures.suit_threads &=
                kind != Some(Capture::Added) && !(touches.fields && matches!(ty.base, Base::Box(_)));
            captures.values.push(value);
            captures.kinds.push(kind.unwrap_or(if is_added { Capture::Added } else { Capture::Read }));
        }
        captures
    }

    /// Captures a shadow under a name of its own, since another use of it may be of another kind.
    fn add_view(&mut self, b: &mut Builder, view: Value, shadow: Value, kind: Capture) {
        let zero = b.int(0);
        let shadow = b.op(Op::SliceShadow, &[shadow, zero]);
        self.views.push(b.defining(view, Op::Cells, &[shadow]));
        self.values.push(shadow);
        self.kinds.push(kind);
    }

    /// Gives cells that are added to only at the index plus a start a view from each start.
    fn add_in_step(&mut self, b: &mut Builder, shadows: &Renaming, the_loop: &mut Inst) {
        let (mut shifts, index) = (the_loop.shifted_indices(), the_loop.index());
        shifts.insert(index, b.int(0));
        let mut starts: FxHashMap<Value, List> = FxHashMap::default();
        the_loop.visit(&mut |inst| {
            if let (Op::Accumulate, &[view, index, _]) = (&inst.op, &inst.args[..])
                && let Some(&start) = shifts.get(&index)
            {
                starts.entry(view).or_default().push(start);
            }
        });
        let mut views = FxHashMap::default();
        for (view, uses) in free_values(b, the_loop) {
            let (Some(&shadow), Some(starts)) = (shadows.get(&view), starts.get_mut(&view)) else { continue };
            let is_all = starts.len() == uses;
            starts.sort_unstable();
            starts.dedup();
            // Constant starts are those of a stencil, whose iterations meet.
            if is_all && starts.iter().filter(|&&start| b.values.is_constant(start)).count() <= 1 {
                for &start in &*starts {
                    let (slice, own) = (b.op(Op::SliceShadow, &[shadow, start]), b.values.fresh(Ty::REAL_ARRAY));
                    self.add_view(b, own, slice, Capture::AddedInStep);
                    views.insert((view, start), own);
                }
            }
        }
        the_loop.body_mut().visit_mut(&mut |inst| {
            if let (Op::Accumulate, [view, shifted, _]) = (&inst.op, &mut inst.args[..])
                && let Some(&own) = shifts.get(shifted).and_then(|&start| views.get(&(*view, start)))
            {
                (*view, *shifted) = (own, index);
            }
        });
    }
}

fn holds_shadows(boxes: &Boxes, ty: Ty, seen: &mut FxHashSet<Base>) -> bool {
    match ty.base {
        Base::Box(id) => {
            seen.insert(ty.base) && boxes.fields(id).iter().any(|&field| holds_shadows(boxes, field, seen))
        }
        base => base == Base::Shadow,
    }
}
