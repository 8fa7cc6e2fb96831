//! Which reals move with the argument of a derivative, whether or not its result depends on them.

use super::{corners, reaching};
use crate::analysis::{Direction, Graph, flows};
use crate::ir::{Derivative, FuncId, Inst, Mask, Mode, Op, Program, Value};
use cranelift_entity::{EntityRef, EntitySet};
use std::collections::BTreeMap;

/// Stands for every higher order.
pub const HIGHEST_ORDER: u8 = 3;

/// How a function is entered, by any of its calls.
#[derive(Clone, PartialEq)]
struct Entry {
    order: u8,
    moving: Mask,
    kinked: Mask,
}

#[derive(Default)]
pub struct Motion {
    /// How many derivatives are taken of the function. The rule of a first derivative has none, though its reals move.
    pub order: u8,
    pub moving: EntitySet<Value>,
    /// The reals that may have come through a kink.
    pub kinked: EntitySet<Value>,
}

/// The motion in each function that some derivatives run.
pub fn find(program: &Program, derivatives: &[&Derivative]) -> BTreeMap<FuncId, Motion> {
    let roots: Vec<_> = derivatives.iter().map(|derivative| derivative.func).collect();
    let has_kinks = reaching(program, &roots, corners::is_kink);
    let (mut entries, mut motions) = (BTreeMap::<FuncId, Entry>::new(), BTreeMap::new());
    let enter = |derivative: &&Derivative| (derivative.func, inside(derivative, None));
    let mut pending: Vec<_> = derivatives.iter().map(enter).collect();
    while let Some((func, mut entry)) = pending.pop() {
        let count = program.funcs[func].body.params.len();
        [&mut entry.moving, &mut entry.kinked].into_iter().for_each(|mask| mask.resize(count, false));
        if let Some(known) = entries.get(&func) {
            entry.order = entry.order.max(known.order);
            (entry.moving, entry.kinked) = (either(&entry.moving, &known.moving), either(&entry.kinked, &known.kinked));
            if entry == *known {
                continue;
            }
        }
        let motion = Motion::new(program, func, &entry, &has_kinks);
        program.funcs[func].body.visit(&mut |inst| pending.extend(motion.callees(inst)));
        entries.insert(func, entry);
        motions.insert(func, motion);
    }
    motions
}

fn either(a: &[bool], b: &[bool]) -> Mask {
    a.iter().zip(b).map(|(a, b)| a | b).collect()
}

fn inside(derivative: &Derivative, outer: Option<Entry>) -> Entry {
    let Entry { order, moving, kinked } =
        outer.unwrap_or_else(|| Entry { order: 0, moving: derivative.wrt.clone(), kinked: Mask::new() });
    let order = if derivative.mode == Mode::Jet { HIGHEST_ORDER } else { HIGHEST_ORDER.min(order + 1) };
    Entry { order, moving: either(&moving, &derivative.wrt), kinked }
}

impl Motion {
    fn new(program: &Program, id: FuncId, entry: &Entry, has_kinks: &EntitySet<FuncId>) -> Motion {
        let func = &program.funcs[id];
        let (count, mut kinks) = (func.values.count(), Vec::new());
        let mut graph = Graph::new(count);
        func.body.visit(&mut |inst| {
            flows(inst, |from, to| graph.add_edge(from.index(), to.index()));
            if inst.op.callees().next().is_some() {
                let call = graph.add_node();
                inst.args.iter().for_each(|arg| graph.add_edge(arg.index(), call));
                inst.results.iter().for_each(|result| graph.add_edge(call, result.index()));
            }
            if corners::is_kink(&inst.op) || inst.op.callees().take(1).any(|callee| has_kinks.contains(callee)) {
                kinks.extend(inst.results.iter().map(|result| result.index()));
            }
        });
        let params = |mask| crate::ad::picked(&func.body.params, mask).map(Value::index);
        let is_real = |node| node >= count || program.boxes.holds_reals(func.values.ty(Value::new(node)));
        let moving = graph.reach(Direction::Forward, params(&entry.moving), is_real);
        let kinked = graph.reach(Direction::Forward, params(&entry.kinked).chain(kinks), |node| moving[node]);
        let mut motion = Motion { order: entry.order, ..Motion::default() };
        motion.moving.extend((0..count).filter(|&node| moving[node]).map(Value::new));
        motion.kinked.extend((0..count).filter(|&node| kinked[node]).map(Value::new));
        motion
    }

    pub fn moves_any(&self, values: &[Value]) -> bool {
        values.iter().any(|&value| self.moving.contains(value))
    }

    pub fn is_any_kinked(&self, values: &[Value]) -> bool {
        values.iter().any(|&value| self.kinked.contains(value))
    }

    /// Whether a derivative of this instruction runs its rule.
    pub fn follows_rule(&self, inst: &Inst) -> bool {
        self.order > 0 && self.moves_any(&inst.args)
    }

    fn callees(&self, inst: &Inst) -> Vec<(FuncId, Entry)> {
        let entry = || {
            let mask = |set: &EntitySet<Value>| inst.args.iter().map(|&arg| set.contains(arg)).collect();
            let order = if self.moves_any(&inst.args) { self.order } else { 0 };
            Entry { order, moving: mask(&self.moving), kinked: mask(&self.kinked) }
        };
        match &inst.op {
            &(Op::Call(func) | Op::Checkpoint(func)) => vec![(func, entry())],
            Op::Derive(derivative) => vec![(derivative.func, inside(derivative, Some(entry())))],
            Op::Ruled(rule) => {
                let still = (rule.func, Entry { order: 0, moving: Mask::new(), kinked: Mask::new() });
                let order = if self.order == HIGHEST_ORDER { self.order } else { self.order.saturating_sub(1) };
                let tangent = self.follows_rule(inst).then(|| (rule.tangent, Entry { order, ..entry() }));
                tangent.into_iter().chain([still]).collect()
            }
            _ => Vec::new(),
        }
    }
}
