//! Which reals some derivative may follow. Only those need a name, and only those can give a weight of zero a slope.
//!
//! The answer is the same whether the entry is run or differentiated, so both see the same outcomes.

use crate::analysis::{Direction, Graph, flows};
use crate::ir::{Block, Boxes, Chance, FuncId, Mask, Op, Program, Value, Values};
use cranelift_entity::{EntityRef, EntitySet};
use rustc_hash::FxHashMap;

/// The active parameters of each function that the entry reaches, over all its calls.
pub fn of_parameters(program: &Program, entry: FuncId, differentiated: Mask) -> FxHashMap<FuncId, Mask> {
    let (mut masks, mut pending) = (FxHashMap::from_iter([(entry, differentiated)]), vec![entry]);
    while let Some(id) = pending.pop() {
        let func = &program.funcs[id];
        let seeds = func.body.params.iter().zip(&masks[&id]).filter(|(_, active)| **active).map(|(&param, _)| param);
        let active = of_values(&program.boxes, &func.values, (&func.body, &[]), seeds);
        func.body.visit(&mut |inst| {
            for (position, callee) in inst.op.callees().enumerate() {
                let is_new = !masks.contains_key(&callee);
                let types = program.funcs[callee].param_types();
                let mask = masks.entry(callee).or_insert_with(|| vec![false; types.len()]);
                let before = mask.clone();
                for (k, flag) in mask.iter_mut().enumerate().filter(|(k, _)| program.boxes.holds_reals(types[*k])) {
                    // The callees after the first are rules.
                    let is_wrt = matches!(&inst.op, Op::Derive(derivative) if derivative.wrt[k]);
                    *flag |= position > 0 || is_wrt || active.contains(inst.args[k]);
                }
                pending.extend((is_new || *mask != before).then_some(callee));
            }
        });
    }
    masks
}

/// The values that the seeds reach, in a block and in the recursive group that it calls.
pub fn of_values(
    boxes: &Boxes,
    values: &Values,
    (root, members): (&Block, &[Block]),
    seeds: impl Iterator<Item = Value>,
) -> EntitySet<Value> {
    let mut graph = Graph::new(values.count());
    for block in [root].into_iter().chain(members) {
        block.visit(&mut |inst| match inst.op {
            Op::Chance(Chance::Recur(k)) => {
                let pairs =
                    inst.args.iter().zip(&members[k].params).chain(members[k].results.iter().zip(&inst.results));
                pairs.for_each(|(from, to)| graph.add_edge(from.index(), to.index()));
            }
            _ if inst.op.callees().next().is_some() => {
                let call = graph.add_node();
                inst.args.iter().for_each(|arg| graph.add_edge(arg.index(), call));
                inst.results.iter().for_each(|result| graph.add_edge(call, result.index()));
            }
            _ => flows(inst, |from, to| graph.add_edge(from.index(), to.index())),
        });
    }
    let holds_reals = |node| node >= values.count() || boxes.holds_reals(values.ty(Value::new(node)));
    let reached = graph.reach(Direction::Forward, seeds.map(Value::index), holds_reals);
    let mut active = EntitySet::new();
    active.extend((0..values.count()).filter(|&node| reached[node]).map(Value::new));
    active
}
