//! Which arrays may share memory, and where they are updated. A read that moves past an update makes it copy.

use crate::ir::{Block, Func, Inst, Op, Value, Values};
use cranelift_entity::EntityRef;
use petgraph::unionfind::UnionFind;
use rustc_hash::FxHashMap;
use std::ops::Range;

pub struct Aliases {
    classes: UnionFind<usize>,
    /// The positions of the updates of each class, in order.
    updates: FxHashMap<usize, Vec<u32>>,
    /// The positions that each instruction covers, by its first result, or by its first parameter if it is a loop.
    extents: FxHashMap<Value, Range<u32>>,
}

impl Aliases {
    pub fn new(func: &Func) -> Aliases {
        let classes = UnionFind::new(func.values.count());
        let mut sharing = Aliases { classes, updates: FxHashMap::default(), extents: FxHashMap::default() };
        let mut updates = Vec::new();
        sharing.record(&func.values, &func.body, &mut 0, &mut updates);
        for (array, position) in updates {
            sharing.updates.entry(sharing.classes.find_mut(array.index())).or_default().push(position);
        }
        sharing
    }

    fn record(&mut self, values: &Values, block: &Block, position: &mut u32, updates: &mut Vec<(Value, u32)>) {
        let is_held = |value: &Value| values.ty(*value).is_heap() && !values.is_constant(*value);
        for inst in &block.insts {
            let start = *position;
            *position += 1;
            match inst.op {
                Op::Set | Op::Take | Op::Push | Op::Own | Op::Store => updates.push((inst.subject(), start)),
                _ if inst.op.callees().next().is_some() => {
                    updates.extend(inst.args.iter().copied().filter(is_held).map(|arg| (arg, start)));
                }
                _ => {}
            }
            inst.blocks.iter().for_each(|block| self.record(values, block, position, updates));
            if inst.op.is_loop() || inst.op == Op::Index {
                self.extents.extend(key(inst).map(|key| (key, start..*position)));
            }
            let mut unite = |group: &mut dyn Iterator<Item = Value>| {
                group.filter(is_held).reduce(|a, b| if self.classes.union(a.index(), b.index()) { a } else { b });
            };
            if inst.blocks.is_empty() && inst.results.iter().any(is_held) {
                unite(&mut inst.args.iter().chain(&inst.results).copied());
            }
            for carry in inst.carries() {
                unite(&mut [carry.initial, carry.param, carry.next, carry.last].into_iter());
            }
            inst.builds().filter(|(element, _)| is_held(element)).for_each(|(a, b)| unite(&mut [a, b].into_iter()));
            for (k, &result) in inst.results.iter().enumerate().filter(|_| inst.op == Op::If) {
                unite(&mut inst.blocks.iter().map(|block| block.results[k]).chain([result]));
            }
        }
    }

    /// The positions that a loop or a read covers.
    pub fn extent(&self, inst: &Inst) -> Range<u32> {
        key(inst).and_then(|key| self.extents.get(&key).cloned()).unwrap_or(0..u32::MAX)
    }

    /// Whether anything that this block uses may be updated at these positions.
    pub fn is_updated(&self, block: &Block, positions: Range<u32>) -> bool {
        let mut found = false;
        if !self.updates.is_empty() {
            block.visit_uses(&mut |value| {
                if let Some(updates) = self.classes.try_find(value.index()).and_then(|class| self.updates.get(&class)) {
                    let next = updates.get(updates.partition_point(|&position| position < positions.start));
                    found |= next.is_some_and(|position| positions.contains(position));
                }
            });
        }
        found
    }
}

fn key(inst: &Inst) -> Option<Value> {
    inst.blocks.first().map_or(&inst.results, |body| &body.params).first().copied()
}
