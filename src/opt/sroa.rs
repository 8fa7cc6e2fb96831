//! Scalar replacement of aggregates: passes short arrays through branches and loops as their scalars.
//!
//! ```text
//!    y = [a, b]; for _ in 0..n { y = [y[1], y[0] + y[1]]; }
//! => for _ in 0..n { (a, b) = (b, a + b); } y = [a, b];
//! ```
//!
//! The length must be a short constant, and no loop may index the array by a variable. Each array is taken apart where
//! it goes in and put together where it comes out, and the simplifier cancels the two.

use super::edit::{Editor, gather, rewrite, spread};
use crate::analysis::{Defs, Shapes};
use crate::ir::{Block, Effects, Func, Inst, List, Op, Value};
use cranelift_entity::EntityRef;
use petgraph::unionfind::UnionFind;
use rustc_hash::{FxHashMap, FxHashSet};
use std::mem::take;

pub fn scalarize(func: &mut Func, _: &Effects) -> bool {
    let shapes = choose(func);
    if shapes.is_empty() {
        return false;
    }
    rewrite(func, |editor, inst| match inst.results.iter().any(|result| shapes.contains_key(result)) {
        true => split(editor, inst, &shapes),
        false => editor.b.push(inst),
    });
    true
}

/// Whether a function tells shared arrays from unshared ones, so that they must stay as they are.
pub fn observes_sharing(func: &Func) -> bool {
    func.body.any(&mut |inst| matches!(inst.op, Op::Own | Op::Track))
}

/// The results to split, with their shapes.
fn choose(func: &Func) -> FxHashMap<Value, Vec<usize>> {
    let (mut joined, mut has_literal) = (Vec::new(), false);
    func.body.visit(&mut |inst| {
        has_literal |= inst.op == Op::Array;
        let results = if inst.op == Op::If { inst.results.len() } else { inst.carries().count() };
        joined.extend(inst.results[..results].iter().filter(|&&result| func.values.ty(result).is_array()));
    });
    if joined.is_empty() || !has_literal || observes_sharing(func) {
        return FxHashMap::default();
    }
    let defs = Defs::new(func);
    let shapes = Shapes::new(func, &defs);
    let (variables, in_memory) = variables(func, &defs);
    let short = |&result: &Value| {
        let (variable, depth) = (variables.find(result.index()), func.values.ty(result).depth);
        let mut shape = shapes.short(result);
        shape.truncate((0..depth).take_while(|level| !in_memory.contains(&(variable, depth - level))).count());
        (!shape.is_empty()).then_some((result, shape))
    };
    joined.iter().filter_map(short).collect()
}

/// Groups the states and rows of each variable, and finds the depths at which a loop needs one to be a real array.
fn variables(func: &Func, defs: &Defs) -> (UnionFind<usize>, FxHashSet<(usize, u32)>) {
    let mut variables = UnionFind::new(func.values.count());
    let mut needed = Vec::new();
    let is_array = |value: &Value| func.values.ty(*value).is_array() && !func.values.is_constant(*value);
    let mut unite = |values: &[Value]| {
        values
            .iter()
            .copied()
            .filter(is_array)
            .reduce(|a, b| if variables.union(a.index(), b.index()) { a } else { b });
    };
    func.body.visit(&mut |inst| match inst.op {
        Op::Index | Op::Set | Op::Take if func.values.is_constant(inst.access().index) => {
            unite(&[&inst.args[..], &inst.results].concat());
        }
        Op::Index | Op::Set | Op::Take | Op::Slice | Op::ArgExtreme { .. } => needed.push(inst.subject()),
        Op::If => inst.joins().for_each(|(result, [a, b])| unite(&[result, a, b])),
        _ => {
            inst.carries().for_each(|carry| unite(&[carry.initial, carry.param, carry.next, carry.last]));
            needed.extend(inst.builds().map(|(_, array)| array));
        }
    });
    let needed = needed.into_iter().filter(|&array| defs.is_in_loop(array));
    let in_memory = needed.map(|array| (variables.find(array.index()), func.values.ty(array).depth)).collect();
    (variables, in_memory)
}

fn split(editor: &mut Editor, mut inst: Inst, shapes: &FxHashMap<Value, Vec<usize>>) {
    let shapes: Vec<_> = inst.results.iter().map(|result| shapes.get(result).map_or(&[][..], Vec::as_slice)).collect();
    let (control, condition) = inst.control_operands();
    let take_apart = |editor: &mut Editor, values: &[Value], skipped: usize| {
        let mut scalars = List::from(&values[..skipped]);
        values[skipped..]
            .iter()
            .zip(&shapes)
            .for_each(|(&value, shape)| spread(&mut editor.b, value, shape, &mut scalars));
        scalars
    };
    let put_together = |editor: &mut Editor, values: &[Value], skipped: usize| {
        let mut scalars = List::from(&values[..skipped]);
        for (&value, shape) in values[skipped..].iter().zip(&shapes) {
            let ty = editor.b.ty(value);
            let array = gather(&mut editor.b, ty, shape, &mut scalars);
            editor.replace_everywhere(value, array);
        }
        scalars
    };
    inst.args = take_apart(editor, &inst.args, control);
    for block in &mut inst.blocks {
        let (params, yields) = (take(&mut block.params), take(&mut block.results));
        block.results = editor.append(block, |editor| take_apart(editor, &yields, condition));
        block.params = editor.prepend(block, |editor| put_together(editor, &params, control.min(params.len())));
    }
    if let Op::For(shape) = &mut inst.op {
        shape.carries = inst.args.len() - 1;
    }
    let mut after = Block::default();
    inst.results = editor.append(&mut after, |editor| put_together(editor, &inst.results, 0));
    editor.b.push(inst);
    editor.b.current().insts.append(&mut after.insts);
}
