//! Which arrays and boxes may be updated in place after they are read.

use super::{Direction, Graph, Versions, flows};
use crate::ir::{Base, Carry, FuncId, Inst, Op, Program, Ty, Value, Values};
use cranelift_entity::{EntityRef, EntitySet};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

/// The values of one function that may be written.
#[derive(Default)]
pub struct Written {
    /// Holding one of these for the transposed block would probably force a copy.
    pub likely: EntitySet<Value>,
    /// Every value that can share an array with the target of a write.
    pub possible: EntitySet<Value>,
}

pub struct Writes {
    /// Each function's values, as nodes of one graph.
    nodes: FxHashMap<FuncId, std::ops::Range<usize>>,
    likely: Vec<bool>,
    possible: Vec<bool>,
    writers_of_reals: FxHashSet<FuncId>,
}

impl Writes {
    /// `funcs` are closed under calls, and come callees first.
    pub fn new(program: &Program, funcs: &[FuncId]) -> Writes {
        let mut types = Vec::new();
        let mut nodes = FxHashMap::default();
        for &func in funcs {
            let (values, start) = (&program.funcs[func].values, types.len());
            let counted = |value| Some(values.ty(value)).filter(|ty| ty.is_heap() && !values.is_constant(value));
            types.extend((0..values.count()).map(Value::new).map(counted));
            nodes.insert(func, start..types.len());
        }

        let (mut graph, mut targets, mut writers) = (Graph::new(types.len()), Vec::new(), Vec::new());
        // What a write gives is no alias of what it was given, which is either dead or was copied. Their rows may be.
        let mut renewed = FxHashMap::default();
        let mut callers = Graph::new(program.funcs.len());
        for &id in funcs {
            let func = &program.funcs[id];
            let node = |value: Value| nodes[&id].start + value.index();
            let mut renew = |value| _ = renewed.insert(node(value), !func.values.ty(value).element().is_heap());
            func.body.visit(&mut |inst| {
                flows(inst, |from, to| graph.add_edge(node(from), node(to)));
                match inst.op {
                    Op::Set | Op::Push | Op::Take => {
                        targets.push(node(inst.subject()));
                        renew(inst.result());
                        writers.extend((func.values.ty(inst.result()) == Ty::REAL_ARRAY).then_some(id.index()));
                    }
                    Op::Call(callee) | Op::Checkpoint(callee) => {
                        let (body, start) = (&program.funcs[callee].body, nodes[&callee].start);
                        inst.args
                            .iter()
                            .zip(&body.params)
                            .for_each(|(&a, p)| graph.add_edge(node(a), start + p.index()));
                        body.results
                            .iter()
                            .zip(&inst.results)
                            .for_each(|(r, &to)| graph.add_edge(start + r.index(), node(to)));
                        callers.add_edge(callee.index(), id.index());
                    }
                    Op::StopGradient => graph.add_edge(node(inst.subject()), node(inst.result())),
                    Op::For(_) | Op::While => {
                        inst.carries().filter(|&c| updates(&func.values, inst, c)).for_each(|c| renew(c.last));
                    }
                    _ => {}
                }
            });
        }

        // A write to a matrix does not touch its rows, so each depth of target is followed by itself.
        let (mut likely, mut possible) = (vec![false; types.len()], vec![false; types.len()]);
        let depth_of = |node: usize| types[node].map_or(0, |ty: Ty| ty.depth);
        for depth in targets.iter().map(|&node| depth_of(node)).collect::<BTreeSet<_>>() {
            let holds =
                |node: usize| types[node].is_some_and(|ty| ty.depth >= depth || matches!(ty.base, Base::Box(_)));
            let targets = targets.iter().copied().filter(|&node| depth_of(node) == depth);
            let reaches_write = graph.reach(Direction::Backward, targets, holds);
            for (found, sure) in [(&mut likely, false), (&mut possible, true)] {
                let sources = (0..types.len()).filter(|&node| reaches_write[node]);
                let is_renewed = |node| renewed.get(&node).is_some_and(|&wholly| wholly || !sure);
                let open = |node: usize| reaches_write[node] || holds(node) && !is_renewed(node);
                found.iter_mut().zip(graph.reach(Direction::Forward, sources, open)).for_each(|(all, one)| *all |= one);
            }
        }
        let writers = callers.reach(Direction::Forward, writers, |_| true);
        let writers_of_reals = funcs.iter().copied().filter(|func| writers[func.index()]).collect();
        Writes { nodes, likely, possible, writers_of_reals }
    }

    pub fn written(&self, func: FuncId) -> Written {
        let [likely, possible] = [&self.likely, &self.possible].map(|flags| {
            let flags = flags[self.nodes[&func].clone()].iter().enumerate();
            let mut values = EntitySet::new();
            values.extend(flags.filter(|(_, written)| **written).map(|(index, _)| Value::new(index)));
            values
        });
        Written { likely, possible }
    }

    /// Whether calling a function may write to an array of reals.
    pub fn writes_reals(&self, func: FuncId) -> bool {
        self.writers_of_reals.contains(&func)
    }
}

/// Whether a loop's last value of an array comes from writes to it.
fn updates(values: &Values, the_loop: &Inst, carry: Carry) -> bool {
    let ty = values.ty(carry.param);
    if ty.is_array() && ty.element().is_heap() {
        return the_loop.any(&mut |inst| matches!(inst.op, Op::Set | Op::Push) && values.ty(inst.result()) == ty);
    }
    Versions::of(values, the_loop, carry).is_some()
}
