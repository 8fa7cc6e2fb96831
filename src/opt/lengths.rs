//! Reads each length where it is first known: before the updates, branches and loops that keep it.

use super::analysis::{Defs, Length, Shapes};
use super::edit::{Editor, rewrite};
use crate::ir::{Effects, Func, Inst, Op, Ty, Value};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

pub fn forward_lengths(func: &mut Func, _: &Effects) -> bool {
    let mut reads = Vec::new();
    func.body.visit(&mut |inst| reads.extend((inst.op == Op::Len).then(|| (inst.args[0], inst.result()))));
    if reads.is_empty() {
        return false;
    }
    let defs = Defs::new(func);
    let shapes = Shapes::new(func, &defs);
    let moved = reads.into_iter().map(|(array, read)| (array, read, shapes.length(array)));
    let moved: Vec<_> = moved
        .filter(|&(array, _, length)| length != Length::Of(array))
        .map(|(_, read, length)| (read, length, shapes.constant(length)))
        .collect();
    if moved.is_empty() {
        return false;
    }

    let (mut known, mut measured) = (FxHashMap::default(), FxHashMap::default());
    for (read, length, constant) in moved {
        let value = match (length, constant) {
            (Length::Int(value), _) => value,
            (_, Some(constant)) => func.values.constant(Ty::INT, constant.cast_unsigned()),
            (Length::Of(array), _) => *measured.entry(array).or_insert_with(|| func.values.fresh(Ty::INT)),
        };
        known.insert(read, value);
    }
    let measure = |arrays: &[Value]| -> Vec<Inst> {
        let (span, rounding) = Default::default();
        let read = |array: &Value| {
            let (args, results) = (smallvec![*array], smallvec![*measured.get(array)?]);
            Some(Inst { op: Op::Len, args, blocks: Vec::new(), results, span, rounding })
        };
        arrays.iter().filter_map(read).collect()
    };
    rewrite(func, |editor: &mut Editor, mut inst| {
        if let Some(&length) = inst.results.first().and_then(|read| known.get(read)) {
            return editor.replace(inst.result(), length);
        }
        for block in &mut inst.blocks {
            block.insts.splice(0..0, measure(&block.params));
        }
        let reads = measure(&inst.results);
        editor.b.push(inst);
        editor.b.current().insts.extend(reads);
    });
    func.body.insts.splice(0..0, measure(&func.body.params));
    true
}
