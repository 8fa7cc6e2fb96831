//! The function of a parallel loop, with all that it calls, does to each capture only what the loop declares.
//!
//! A capture is followed through its slices, elements, fields and cells, but not into what the function builds from
//! it. Nor is a shadow followed past a branch that may fork it: the loop's caller holds its array, so that always does.

use super::Violation;
use super::flow::{Flow, Write, written};
use crate::ir::{Block, Inst, Op, Value};
use gradlift_runtime::split::Capture;
use rustc_hash::{FxHashMap, FxHashSet};

pub fn check<'a>(flow: &Flow<'a>) -> Result<(), Violation<'a>> {
    let (program, mut graph, mut forked) = (flow.program, flow.references(), Vec::new());
    // Boxes that hold no memory.
    let mut blank = FxHashSet::default();
    for &(id, inst) in &flow.insts {
        match inst.op {
            Op::Index | Op::Load | Op::Field(_) | Op::Cells | Op::FieldCell(_)
                if program.funcs[id].values.ty(inst.result()).is_heap() =>
            {
                graph.link((id, inst.subject()), (id, inst.result()));
            }
            Op::Fork => forked.push((id, inst.result())),
            Op::Pack if inst.args.iter().all(|&field| program.funcs[id].values.is_constant(field)) => {
                _ = blank.insert((id, inst.result()))
            }
            _ => {}
        }
    }
    let forked = flow.references().reach(forked, |_| true);

    for &(id, inst) in &flow.insts {
        let (Op::Parallel(parallel), &[work, ..]) = (&inst.op, &inst.args[..]) else { continue };
        // A loop with no work stays on the calling thread.
        if program.funcs[id].values.as_real(work) == Some(0.0) {
            continue;
        }
        let funcs = program.reachable(&[parallel.func]);
        let inside: FxHashSet<_> = funcs.iter().copied().collect();
        let captures = program.funcs[parallel.func].body.params[2..].iter().zip(&parallel.captures);
        let captures = captures.zip(&inst.args[2..]).filter(|&(_, &arg)| !blank.contains(&(id, arg))).map(|(it, _)| it);
        for kind in parallel.captures.iter().copied().collect::<FxHashSet<_>>() {
            let params =
                captures.clone().filter(|(_, other)| **other == kind).map(|(&param, _)| (parallel.func, param));
            let shared = graph.reach(params.collect(), |node| inside.contains(&node.0) && !forked.contains(&node));
            for &func in &funcs {
                let is_shared = |value| shared.contains(&(func, value));
                if let Some(inst) = misuse(&program.funcs[func].body, kind, &is_shared, &mut Path::default()) {
                    return Err(Violation(func, inst, "a parallel loop does more to a capture than it declares"));
                }
            }
        }
    }
    Ok(())
}

/// The branches around a point. The backward pass takes those that the forward pass took, and so knows what they gave.
#[derive(Default)]
struct Path {
    /// Each condition, with the side that the point is on.
    taken: Vec<(Value, usize)>,
    /// The results of earlier branches, with their conditions and what each side gives.
    joins: FxHashMap<Value, (Value, [Value; 2])>,
}

impl Path {
    fn source(&self, value: Value) -> Value {
        let Some(&(condition, sides)) = self.joins.get(&value) else { return value };
        let taken = self.taken.iter().find(|&&(tested, _)| tested == condition);
        taken.map_or(value, |&(_, side)| self.source(sides[side]))
    }
}

fn misuse<'a>(block: &'a Block, kind: Capture, is_shared: &dyn Fn(Value) -> bool, path: &mut Path) -> Option<&'a Inst> {
    block.insts.iter().find_map(|inst| {
        if forbidden(inst, kind).is_some_and(|value| is_shared(value) && is_shared(path.source(value))) {
            return Some(inst);
        }
        if inst.op != Op::If {
            return inst.blocks.iter().find_map(|body| misuse(body, kind, is_shared, path));
        }
        path.joins.extend(inst.joins().map(|(result, sides)| (result, (inst.condition(), sides))));
        inst.blocks.iter().enumerate().find_map(|(side, body)| {
            path.taken.push((inst.condition(), side));
            let found = misuse(body, kind, is_shared, path);
            path.taken.pop();
            found
        })
    })
}

/// The operand that must not come from a capture of this kind.
fn forbidden(inst: &Inst, kind: Capture) -> Option<Value> {
    let is_added = matches!(kind, Capture::Added | Capture::AddedInStep | Capture::CellsInStep);
    let (operand, is_allowed) = match (written(inst), &inst.op) {
        (Some((array, Write::Stores)), _) => (array, kind == Capture::Filled),
        (Some((array, Write::StoresOrAdds)), _) => (array, kind != Capture::Read),
        (Some((array, Write::Adds | Write::AddsToRows)), _) => (array, is_added),
        // A view makes the cells if there are none yet.
        (None, Op::Cells) => (inst.subject(), is_added),
        // Each task has only its own share of what is added.
        (None, Op::Load) => (inst.subject(), !is_added),
        (None, Op::Collect | Op::Extend) => (inst.subject(), false),
        (None, _) => return None,
    };
    (!is_allowed && kind != Capture::Drained).then_some(operand)
}
