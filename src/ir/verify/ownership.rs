//! Only an owned buffer is written in place: one that is new, or made unshared, or the cells of a shadow.
//!
//! A function may write to a parameter if every call passes such a buffer. The host's arguments are never owned.

use super::Violation;
use super::flow::{Flow, Write, written};
use crate::ir::{FuncId, Inst, Op, Ty, Value};

pub fn check<'a>(flow: &Flow<'a>, roots: &[FuncId]) -> Result<(), Violation<'a>> {
    let (mut graph, mut borrowed) = (flow.references(), Vec::new());
    for &root in roots {
        borrowed.extend(flow.program.funcs[root].body.params.iter().map(|&param| (root, param)));
    }
    for &(id, inst) in &flow.insts {
        borrowed.extend(values_made(inst).map(|value| (id, value)));
    }
    let buffers = graph.reach(borrowed.clone(), |_| true);
    // A kernel adds to the rows of a list only if all that are stored in it are owned.
    for &(id, inst) in &flow.insts {
        if let (Op::Store, &[list, _, row]) = (&inst.op, &inst.args[..]) {
            graph.link((id, row), (id, list));
        }
    }
    let lists = graph.reach(borrowed, |(id, value)| flow.program.funcs[id].values.ty(value).is_array());
    for &(id, inst) in &flow.insts {
        let is_borrowed = match written(inst) {
            Some((rows, Write::AddsToRows)) => {
                flow.program.funcs[id].values.ty(rows) != Ty::SHADOW.array() && lists.contains(&(id, rows))
            }
            Some((array, _)) => buffers.contains(&(id, array)),
            None => false,
        };
        if is_borrowed {
            return Err(Violation(id, inst, "a buffer that is not owned is written in place"));
        }
    }
    Ok(())
}

/// The results that are neither owned nor other names for what may be.
fn values_made(inst: &Inst) -> impl Iterator<Item = Value> {
    let results = match inst.op {
        Op::Alloc | Op::Own | Op::Cells | Op::FieldCell(_) | Op::Collect => &[][..],
        Op::If | Op::While | Op::Call(_) | Op::Slice | Op::Screen => &[],
        Op::For(shape) => &inst.results[shape.carries..],
        _ => &inst.results,
    };
    results.iter().copied()
}
