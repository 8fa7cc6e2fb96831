//! Where values go across the whole program, and what is written in place.

use crate::ir::{FuncId, Inst, Kernel, Op, Program, Value};
use gradlift_runtime::kernels::matrix::Product;
use rustc_hash::{FxHashMap, FxHashSet};

pub type Node = (FuncId, Value);

pub struct Flow<'a> {
    pub program: &'a Program,
    /// Callees come first, where recursion allows.
    pub funcs: &'a [FuncId],
    pub insts: Vec<(FuncId, &'a Inst)>,
    /// Each pair of a value and another name for it, or for a slice of it. Constants are left out.
    pub copies: Vec<(Node, Node)>,
}

impl<'a> Flow<'a> {
    pub fn new(program: &'a Program, funcs: &'a [FuncId]) -> Flow<'a> {
        let (mut insts, mut copies) = (Vec::new(), Vec::new());
        funcs.iter().for_each(|&id| program.funcs[id].body.visit(&mut |inst| insts.push((id, inst))));
        for &(id, inst) in &insts {
            let mut copy = |source: FuncId, from: &[Value], target: FuncId, to: &[Value]| {
                let pairs = from.iter().zip(to).filter(|&(&from, _)| !program.funcs[source].values.is_constant(from));
                copies.extend(pairs.map(|(&from, &to)| ((source, from), (target, to))));
            };
            match &inst.op {
                Op::If => inst.blocks.iter().for_each(|side| copy(id, &side.results, id, &inst.results)),
                Op::For(_) | Op::While => inst.carries().for_each(|carry| {
                    copy(id, &[carry.initial, carry.next, carry.param], id, &[carry.param, carry.param, carry.last]);
                }),
                Op::Slice | Op::SliceShadow | Op::Screen => copy(id, &inst.args, id, &inst.results),
                op if let Some(callee) = op.callees().next() => {
                    let body = &program.funcs[callee].body;
                    copy(id, &inst.args, callee, &body.params);
                    copy(callee, &body.results, id, &inst.results);
                }
                _ => {}
            }
        }
        Flow { program, funcs, insts, copies }
    }

    /// The copies of arrays, boxes and shadows.
    pub fn references(&self) -> Graph {
        let mut graph = Graph::default();
        let on_heap = self.copies.iter().filter(|&&((id, from), _)| self.program.funcs[id].values.ty(from).is_heap());
        on_heap.for_each(|&(from, to)| graph.link(from, to));
        graph
    }
}

#[derive(Default)]
pub struct Graph(FxHashMap<Node, Vec<Node>>);

impl Graph {
    pub fn link(&mut self, from: Node, to: Node) {
        self.0.entry(from).or_default().push(to);
    }

    /// The seeds, and all that they reach through nodes that are open.
    pub fn reach(&self, mut pending: Vec<Node>, is_open: impl Fn(Node) -> bool) -> FxHashSet<Node> {
        let mut reached = FxHashSet::default();
        while let Some(node) = pending.pop() {
            if is_open(node) && reached.insert(node) {
                pending.extend(self.0.get(&node).into_iter().flatten());
            }
        }
        reached
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Write {
    Stores,
    Adds,
    /// Stores what may be a sum with what was there.
    StoresOrAdds,
    AddsToRows,
}

/// The array that an instruction changes in place, whoever else holds it.
pub fn written(inst: &Inst) -> Option<(Value, Write)> {
    Some(match (&inst.op, &inst.args[..]) {
        (Op::Store | Op::Put, &[array, ..]) => (array, Write::Stores),
        (Op::Accumulate, &[array, ..]) => (array, Write::Adds),
        (Op::StorePairs, &[array, ..]) => (array, Write::StoresOrAdds),
        (Op::Kernel(Kernel::Matrix { product, .. }), &[per_row, per_column, rows, ..]) => match product {
            Product::Dots { .. } => (per_row, Write::Stores),
            Product::ColumnDots => (per_column, Write::Stores),
            Product::Combination { .. } => (per_column, Write::Adds),
            Product::Outer { .. } => (rows, Write::AddsToRows),
        },

        _ => return None,
    })
}
