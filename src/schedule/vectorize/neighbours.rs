//! Additions to neighbouring cells, as the transpose of a stencil makes them.
//!
//! A load that straddles an earlier store stalls. So the additions to one array are shifted into line and made as one.
//! The lanes that fall out are carried to the next group, and those of the last group are added after the loop.
//!
//! ```text
//! |i| { c[i..][..8] += a; c[i + 1..][..8] += b }   =>   |i, last| { c[i..][..8] += a + (last[7], b[0..7]); yield b }
//! ```

use super::Vectorizer;
use super::descent::in_order;
use crate::analysis::{Change, Evolution};
use crate::ir::{Builder, Compare, Inst, IntOp, LANES, List, Op, Ty, Value, Values};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// So that no two additions are more than a group apart.
const MAX_OFFSET: i64 = LANES as i64 / 2;

#[derive(Default)]
pub struct Neighbours {
    /// Each int that is another plus a small constant.
    offsets: FxHashMap<Value, (Value, i64)>,
    /// The arrays from outside the loop, and the indices that step through them, that are added to at several offsets.
    crowded: FxHashSet<(Value, Value)>,
    /// The additions that wait for the end of the group, by array and base index.
    waiting: BTreeMap<(Value, Value), Vec<Addition>>,
    pub overhangs: Vec<Overhang>,
}

struct Addition {
    offset: i64,
    first: Value,
    lanes: Value,
}

/// The lanes of an addition that reach into the next group.
pub struct Overhang {
    cells: Value,
    width: usize,
    /// The lanes, and the group's first cell, as they were in the last group and as they are in this one.
    pub params: [Value; 2],
    pub next: [Value; 2],
}

impl Neighbours {
    pub fn find(values: &Values, the_loop: &Inst) -> Neighbours {
        let (mut found, mut seen) = (Neighbours::default(), FxHashMap::default());
        let Some(mut evolution) = the_loop.as_index().map(|_| Evolution::new(the_loop)) else { return found };
        the_loop.body().visit(&mut |inst| {
            evolution.record(inst, evolution.derive(inst, values));
            match inst.op {
                Op::Int(IntOp::Add)
                    if let [from, step] = inst.operands()
                        && let (base, offset) = found.split(from)
                        && let Some(offset) = values.as_int(step).and_then(|step| step.checked_add(offset))
                        && (-MAX_OFFSET..=MAX_OFFSET).contains(&offset) =>
                {
                    found.offsets.insert(inst.result(), (base, offset));
                }
                Op::Bound => _ = found.offsets.insert(inst.result(), found.split(inst.passed())),
                Op::Accumulate if !evolution.defines(inst.subject()) => {
                    let (base, offset) = found.split(inst.position());
                    let steps = matches!(evolution.of(base), Change::Affine(Some(-1 | 1)));
                    if steps && *seen.entry((inst.subject(), base)).or_insert(offset) != offset {
                        found.crowded.insert((inst.subject(), base));
                    }
                }
                _ => {}
            }
        });
        found
    }

    fn split(&self, index: Value) -> (Value, i64) {
        self.offsets.get(&index).copied().unwrap_or((index, 0))
    }
}

impl Overhang {
    /// What is carried into the first group.
    pub fn initial(&self, b: &mut Builder) -> [Value; 2] {
        [b.blank(Ty::REAL_LANES), b.int(-1)]
    }

    /// Adds what the last group left, if there was one.
    pub fn add_last(&self, b: &mut Builder, [lanes, first]: [Value; 2], descends: bool) {
        let zero = b.int(0);
        let has_run = b.compare(Compare::Le, zero, first);
        b.branch(has_run, |b, has_run| {
            for (k, &lane) in (0..).zip(&in_order(descends)[LANES - self.width..]).filter(|_| has_run) {
                let index = b.offset(first, if descends { -1 - k } else { LANES as i64 + k });
                let item = b.op(Op::Lane(lane), &[lanes]);
                b.effect(Op::Accumulate, &[self.cells, index, item]);
            }
            List::new()
        });
    }
}

impl Vectorizer<'_> {
    /// Keeps an accumulation until the end of the group, if it has neighbours and every group makes it.
    pub(super) fn put_off(&mut self, inst: &Inst, first: Value) -> bool {
        let (base, offset) = self.neighbours.split(inst.position());
        let (key, depth) = ((inst.subject(), base), self.b.open_blocks().len());
        let is_in_body = self.head.is_some_and(|head| depth == head.block + 2);
        if self.mask.is_some() || !is_in_body || !self.neighbours.crowded.contains(&key) {
            return false;
        }
        let lanes = self.vector(inst.item());
        self.neighbours.waiting.entry(key).or_default().push(Addition { offset, first, lanes });
        true
    }

    pub(super) fn add_neighbours(&mut self) {
        let (b, order) = (&mut *self.b, in_order(self.descends));
        for ((cells, _), mut additions) in std::mem::take(&mut self.neighbours.waiting) {
            additions.sort_by_key(|addition| if self.descends { -addition.offset } else { addition.offset });
            let Addition { offset: lowest, first, lanes: mut total } = additions.remove(0);
            for Addition { offset, mut lanes, .. } in additions {
                let width = lowest.abs_diff(offset) as usize;
                if width > 0 {
                    let params = [Ty::REAL_LANES, Ty::INT].map(|ty| b.values.fresh(ty));
                    self.neighbours.overhangs.push(Overhang { cells, width, params, next: [lanes, first] });
                    let both = [params[0], lanes].into_iter().flat_map(|from| order.map(|lane| (from, lane)));
                    let shifted = both.skip(LANES - width).take(LANES);
                    let items: List = shifted.map(|(from, lane)| b.op(Op::Lane(lane), &[from])).collect();
                    lanes = b.op(Op::Join, &order.map(|k| items[k]));
                }
                total = b.op(Op::Add, &[total, lanes]);
            }
            b.effect(Op::Accumulate, &[cells, first, total]);
        }
    }
}
