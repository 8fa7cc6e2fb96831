//! Dead code elimination, by marking and sweeping: removes instructions, outputs of branches and loops, and carries
//! that only feed themselves. A derivative loses its unused cotangents and its seeds of zero.
//!
//! ```text
//!    for i in 0..n { steps += 1; y = sin(y); } y
//! => for i in 0..n { y = sin(y); } y
//! ```
//!
//! What a result, an assertion or a write depends on stays. A check whose value is unused does not.

use crate::ir::{Block, Derivative, Effect, Effects, Func, Inst, List, Mode, Op, Ty, Value, Values};
use cranelift_entity::{EntitySet, SecondaryMap};
use std::sync::Arc;

/// Tells whether a derivative was narrowed, which can leave more dead code.
pub fn remove_dead_code(func: &mut Func, effects: &Effects) -> bool {
    let mut marker = Marker {
        nodes: Vec::with_capacity(func.values.count()),
        sources: SecondaryMap::with_capacity(func.values.count()),
        live: EntitySet::with_capacity(func.values.count()),
        pending: func.body.results.to_vec(),
    };
    marker.index(&func.body, None, effects);
    marker.propagate();
    let needed = marker.nodes.iter().map(|node| node.needed).collect::<Vec<_>>().into_iter();
    let mut sweeper = Sweeper { live: marker.live, needed, values: &func.values, narrowed: false };
    sweeper.block(&mut func.body);
    sweeper.narrowed
}

struct Node<'a> {
    inst: &'a Inst,
    parent: Option<u32>,
    needed: bool,
}

struct Marker<'a> {
    /// Every instruction, nested ones after their parent.
    nodes: Vec<Node<'a>>,
    /// The node that gives each value, and which of its results that is. A carry's parameter counts as its result.
    sources: SecondaryMap<Value, Option<(u32, u32)>>,
    live: EntitySet<Value>,
    pending: Vec<Value>,
}

impl<'a> Marker<'a> {
    fn index(&mut self, block: &'a Block, parent: Option<u32>, effects: &Effects) {
        for inst in &block.insts {
            let node = self.nodes.len() as u32;
            self.nodes.push(Node { inst, parent, needed: false });
            for (k, &result) in inst.results.iter().enumerate() {
                self.sources[result] = Some((node, k as u32));
            }
            for (k, carry) in inst.carries().enumerate() {
                self.sources[carry.param] = Some((node, k as u32));
            }
            if effects.of_op(&inst.op) >= Effect::Asserts && !inst.op.only_reads_or_makes_memory() {
                self.need(node);
            }
            for block in &inst.blocks {
                self.index(block, Some(node), effects);
            }
        }
    }

    /// Keeps an instruction and those around it.
    fn need(&mut self, node: u32) {
        let mut next = Some(node);
        while let Some(node) = next.map(|node| &mut self.nodes[node as usize]).filter(|node| !node.needed) {
            node.needed = true;
            match node.inst.op {
                Op::If | Op::While => self.pending.push(node.inst.condition()),
                Op::For(_) => self.pending.push(node.inst.count()),
                _ => self.pending.extend_from_slice(&node.inst.args),
            }
            next = node.parent;
        }
    }

    fn propagate(&mut self) {
        while let Some(value) = self.pending.pop() {
            let (true, Some((node, k))) = (self.live.insert(value), self.sources[value]) else { continue };
            self.need(node);
            let (inst, k) = (self.nodes[node as usize].inst, k as usize);
            match inst.carry(k) {
                Some(carry) => self.pending.extend([carry.last, carry.initial, carry.next]),
                None => self.pending.extend(inst.blocks.iter().map(|block| block.results[k])),
            }
        }
    }
}

struct Sweeper<'a> {
    live: EntitySet<Value>,
    needed: std::vec::IntoIter<bool>,
    values: &'a Values,
    narrowed: bool,
}

impl Sweeper<'_> {
    fn block(&mut self, block: &mut Block) {
        block.insts.retain_mut(|inst| {
            let needed = self.needed.next().expect("a flag for each instruction");
            inst.blocks.iter_mut().for_each(|block| self.block(block));
            if needed && matches!(inst.op, Op::Derive(_)) {
                self.narrow(inst);
            } else if needed && !inst.blocks.is_empty() && !inst.results.iter().all(|&v| self.live.contains(v)) {
                inst.retain_outputs(|result| self.live.contains(result));
            }
            needed
        });
    }

    /// Stops a derivative from making cotangents that nothing uses, and from following seeds that are zero.
    fn narrow(&mut self, inst: &mut Inst) {
        let Op::Derive(derivative) = &inst.op else { return };
        let Derivative { func, mut wrt, mut mode } = Derivative::clone(derivative);
        let is_seed = |seed: Value| self.values.ty(seed) != Ty::REAL || self.values.as_real(seed) != Some(0.0);
        match &mut mode {
            Mode::Forward => narrow_mask(&mut wrt, &mut inst.args, is_seed),
            Mode::Reverse { seeded } => {
                narrow_mask(seeded, &mut inst.args, is_seed);
                if inst.results[seeded.len()..].iter().any(|&cotangent| self.live.contains(cotangent)) {
                    narrow_mask(&mut wrt, &mut inst.results, |cotangent| self.live.contains(cotangent));
                } else {
                    inst.args.truncate(wrt.len());
                    inst.results.truncate(seeded.len());
                    (inst.op, self.narrowed) = (Op::Call(func), true);
                    return;
                }
            }
            Mode::Jacobian if matches!(inst.results[..], [_, rows] if !self.live.contains(rows)) => {
                inst.results.pop();
                (inst.op, self.narrowed) = (Op::Call(func), true);
                return;
            }
            Mode::Jet | Mode::Jacobian => {}
        }
        inst.op = Op::Derive(Arc::new(Derivative { func, wrt, mode }));
    }
}

/// The list ends in one value for each set flag. Drops those that fail the test, unless that is all of them.
fn narrow_mask(mask: &mut [bool], list: &mut List, keep: impl Fn(Value) -> bool) {
    let first = list.len() - mask.iter().filter(|&&flag| flag).count();
    if list[first..].iter().any(|&value| keep(value)) {
        let tail: List = list.drain(first..).collect();
        mask.iter_mut().filter(|flag| **flag).zip(&tail).for_each(|(flag, &value)| *flag = keep(value));
        list.extend(tail.into_iter().filter(|&value| keep(value)));
    }
}
