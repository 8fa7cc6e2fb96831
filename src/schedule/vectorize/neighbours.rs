//! Additions to neighbouring cells, as the transpose of a stencil makes them.
//!
//! A vector load that straddles an earlier vector store stalls. So the additions to one array are shifted into line
//! and made as one, and the few lanes that fall out are added one by one.

use super::Vectorizer;
use super::descent::in_order;
use crate::ir::{Inst, IntOp, LANES, List, Op, Value, Values};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// Beyond this many lanes that fall out, the stall is cheaper.
const MAX_SHIFT: i64 = 4;

#[derive(Default)]
pub struct Neighbours {
    /// Each int that is another plus a small constant.
    offsets: FxHashMap<Value, (Value, i64)>,
    /// The arrays and base indices that are added to at several offsets.
    crowded: FxHashSet<(Value, Value)>,
    pub waiting: Waiting,
}

/// The additions that wait for the end of the block being written, by array and base index.
pub type Waiting = BTreeMap<(Value, Value), Vec<Addition>>;

pub struct Addition {
    offset: i64,
    cells: Value,
    first: Value,
    lanes: Value,
}

impl Neighbours {
    pub fn find(values: &Values, the_loop: &Inst) -> Neighbours {
        let (mut found, mut seen) = (Neighbours::default(), FxHashMap::default());
        the_loop.visit(&mut |inst| match inst.op {
            Op::Int(IntOp::Add)
                if let [from, step] = inst.operands()
                    && let Some(step) = values.as_int(step).filter(|step| (-MAX_SHIFT..=MAX_SHIFT).contains(step)) =>
            {
                let (base, offset) = found.split(from);
                found.offsets.insert(inst.result(), (base, offset + step));
            }
            Op::Bound => _ = found.offsets.insert(inst.result(), found.split(inst.passed())),
            Op::Accumulate => {
                let (base, offset) = found.split(inst.position());
                if *seen.entry((inst.subject(), base)).or_insert(offset) != offset {
                    found.crowded.insert((inst.subject(), base));
                }
            }
            _ => {}
        });
        found
    }

    fn split(&self, index: Value) -> (Value, i64) {
        self.offsets.get(&index).copied().unwrap_or((index, 0))
    }
}

impl Vectorizer<'_> {
    /// Keeps an accumulation until the end of its block, if it has neighbours.
    pub(super) fn put_off(&mut self, inst: &Inst, cells: Value, first: Value) -> bool {
        let (base, offset) = self.neighbours.split(inst.position());
        let key = (inst.subject(), base);
        if self.mask.is_some() || !self.neighbours.crowded.contains(&key) {
            return false;
        }
        let lanes = self.vector(inst.item());
        self.neighbours.waiting.entry(key).or_default().push(Addition { offset, cells, first, lanes });
        true
    }

    /// Ends a block, and goes back to what waits in the one around it.
    pub(super) fn add_neighbours(&mut self, outer: Waiting) {
        let (b, order) = (&mut *self.b, in_order(self.descends));
        for mut additions in std::mem::replace(&mut self.neighbours.waiting, outer).into_values() {
            additions.sort_by_key(|addition| if self.descends { -addition.offset } else { addition.offset });
            let Some(mut leading) = additions.pop() else { continue };
            for Addition { offset, cells, first, lanes } in additions {
                let shift = (leading.offset.abs_diff(offset) as usize).min(LANES);
                let mut items: List = order.iter().map(|&lane| b.op(Op::Lane(lane), &[lanes])).collect();
                for &lane in &order[..shift] {
                    let index = b.offset(first, lane as i64);
                    b.effect(Op::Accumulate, &[cells, index, items.remove(0)]);
                    items.push(b.real(0.0));
                }
                let shifted = if shift == 0 { lanes } else { b.op(Op::Join, &order.map(|k| items[k])) };
                leading.lanes = b.op(Op::Add, &[leading.lanes, shifted]);
            }
            b.effect(Op::Accumulate, &[leading.cells, leading.first, leading.lanes]);
        }
    }
}
