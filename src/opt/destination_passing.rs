//! Destination-passing style: makes a root write its last result straight into the caller's buffer, once all other
//! passes have run.
//!
//! ```text
//!    fn f(x) { y = alloc(n); ...; y }
//! => fn f(x, buffer) { y = if len(buffer) == n { buffer } else { alloc(n) }; ...; y }
//! ```
//!
//! The root itself must allocate the result, or collect it from a shadow that it only adds to.

use super::edit::rewrite;
use crate::ir::{
    Block, Builder, Compare, Func, FuncId, Inst, IntOp, List, Op, ParallelLoop, Program, Rounding, Ty, Value,
};
use gradlift_runtime::split::Capture;
use rustc_hash::FxHashSet;
use std::mem::take;
use std::sync::Arc;

/// Up to this length an array is screened real by real. Wider loads would wait for the stores just before them.
const SHORT: i64 = 8;

/// What a root asks of the buffer that it takes as one more parameter. Its result is that buffer if the lengths agree.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    /// Nothing: it writes every real before it reads it.
    Overwrites,
    /// Zeros, and the length of its first parameter.
    Accumulates,
}

/// Nothing may call the root. Gives `None` if its result must be copied.
pub fn deliver(program: &mut Program, root: FuncId, is_gradient: bool) -> Option<Delivery> {
    inline_only_call(program, root);
    let func = &program.funcs[root];
    let result = func.body.results.last().copied().filter(|&result| func.values.ty(result) == Ty::REAL_ARRAY)?;
    let mut sources = Vec::new();
    trace(func, &func.body, result, &mut sources);
    let made: List = sources.iter().filter(|inst| inst.op == Op::Alloc).map(|inst| inst.result()).collect();
    let shadows = match sources[..] {
        [collect] if is_gradient && collect.op == Op::Collect => private_shadows(program, func, collect.subject())?,
        _ if made.is_empty() => return None,
        _ => FxHashSet::default(),
    };

    let mut owned = take(&mut program.funcs[root]);
    let func = &mut owned;
    let buffer = func.values.fresh(Ty::REAL_ARRAY);
    func.body.params.push(buffer);
    rewrite(func, |editor, mut inst| {
        let (b, own) = (&mut editor.b, inst.results.first().copied());
        let replacement = match inst.op {
            Op::Alloc if made.contains(&inst.result()) => {
                inst.args.push(buffer);
                return b.push(inst);
            }
            Op::Screen if own == Some(result) => screen(b, inst.subject()),
            Op::NewShadow if shadows.contains(&inst.result()) => {
                b.typed(Op::Alloc, &[inst.subject(), buffer], Ty::REAL_ARRAY)
            }
            Op::SliceShadow if shadows.contains(&inst.result()) => {
                let [cells, start] = inst.operands();
                let length = b.op(Op::Len, &[cells]);
                let rest = b.int_op(IntOp::Sub, length, start);
                b.op(Op::Slice, &[cells, start, rest])
            }
            Op::Parallel(ref mut parallel) => {
                let is_cells =
                    |k: &usize| parallel.captures[*k] == Capture::AddedInStep && b.ty(inst.args[2 + k]).is_array();
                if let Some(capture) = (0..parallel.captures.len()).find(is_cells) {
                    pass_cells(program, Arc::make_mut(parallel), capture);
                }
                return b.push(inst);
            }
            // The shadow has been replaced by its cells.
            Op::Cells | Op::Collect if b.ty(inst.subject()) == Ty::REAL_ARRAY => inst.subject(),
            _ => return b.push(inst),
        };
        editor.replace(inst.result(), replacement);
    });
    program.funcs[root] = owned;
    Some(if shadows.is_empty() { Delivery::Overwrites } else { Delivery::Accumulates })
}

/// Gives a parallel loop a body that takes the cells of a shadow in its place.
fn pass_cells(program: &mut Program, parallel: &mut ParallelLoop, capture: usize) {
    let mut body = program.funcs[parallel.func].clone();
    let cells = body.values.fresh(Ty::REAL_ARRAY);
    let shadow = std::mem::replace(&mut body.body.params[2 + capture], cells);
    rewrite(&mut body, |editor, inst| match inst.op {
        Op::Cells if inst.subject() == shadow => editor.replace(inst.result(), cells),
        _ => editor.b.push(inst),
    });
    (parallel.func, parallel.captures[capture]) = (program.funcs.push(body), Capture::CellsInStep);
}

/// Whether a parallel loop has just one of these shadows, views it, and adds to each cell in one iteration alone.
fn views_in_step(program: &Program, inst: &Inst, shadows: &FxHashSet<Value>) -> bool {
    let Op::Parallel(parallel) = &inst.op else { return false };
    let (body, mut captures) = (
        &program.funcs[parallel.func].body,
        (0..parallel.captures.len()).filter(|k| shadows.contains(&inst.args[2 + k])),
    );
    let (Some(capture), None) = (captures.next(), captures.next()) else { return false };
    let (shadow, mut views, mut uses) = (body.params[2 + capture], 0, 0);
    body.visit(&mut |inst| views += usize::from(inst.op == Op::Cells && inst.subject() == shadow));
    body.visit_uses(&mut |value| uses += usize::from(value == shadow));
    parallel.captures[capture] == Capture::AddedInStep && uses == views
}

/// A gradient's root only calls a sealed function, which no pass is left to change.
fn inline_only_call(program: &mut Program, root: FuncId) {
    let [Inst { op: Op::Call(callee), .. }] = program.funcs[root].body.insts[..] else { return };
    let mut func = take(&mut program.funcs[root]);
    rewrite(&mut func, |editor, call| editor.inline_call(&call, &program.funcs[callee]));
    program.funcs[root] = func;
}

fn definition(block: &Block, value: Value) -> Option<&Inst> {
    block.insts.iter().rfind(|inst| inst.results.contains(&value))
}

/// Finds the instructions of a block that make the memory where an array starts. A call runs at most one of them.
fn trace<'a>(func: &Func, block: &'a Block, array: Value, sources: &mut Vec<&'a Inst>) {
    let Some(inst) = definition(block, array) else { return };
    match (&inst.op, &inst.args[..]) {
        (Op::Screen, &[screened]) => trace(func, block, screened, sources),
        (Op::Slice, &[whole, start, _]) if func.values.as_int(start) == Some(0) => trace(func, block, whole, sources),
        (Op::If, _) => {
            let place = inst.results.iter().position(|&result| result == array).expect("the branch gives it");
            inst.blocks.iter().for_each(|side| trace(func, side, side.results[place], sources));
        }
        _ => sources.push(inst),
    }
}

/// A shadow as long as the first parameter, with its slices, if they are only viewed and then collected once.
fn private_shadows(program: &Program, func: &Func, shadow: Value) -> Option<FxHashSet<Value>> {
    let made = definition(&func.body, shadow).filter(|inst| inst.op == Op::NewShadow)?;
    let (length, &point) = (made.subject(), func.body.params.first()?);
    definition(&func.body, length).filter(|inst| inst.op == Op::Len && inst.subject() == point)?;
    let (mut shadows, mut views, mut uses) = (FxHashSet::from_iter([shadow]), 0, 0);
    func.body.visit(&mut |inst| {
        if matches!(inst.op, Op::Cells | Op::SliceShadow) && shadows.contains(&inst.subject()) {
            shadows.extend((inst.op == Op::SliceShadow).then(|| inst.result()));
            views += 1;
        }
        views += usize::from(views_in_step(program, inst, &shadows));
    });
    func.body.visit_uses(&mut |value| uses += usize::from(shadows.contains(&value)));
    (uses == views + 1).then_some(shadows)
}

fn screen(b: &mut Builder, array: Value) -> Value {
    b.rounding = Rounding::Fixed;
    let (length, short) = (b.op(Op::Len, &[array]), b.int(SHORT));
    let is_short = b.compare(Compare::Le, length, short);
    b.branch(is_short, |b, is_short| match is_short {
        true => b.build(length, |b, index| {
            let real = b.op(Op::Load, &[array, index]);
            b.op(Op::Screen, &[real]);
            List::new()
        }),
        false => {
            b.op(Op::Screen, &[array]);
            List::new()
        }
    });
    array
}
