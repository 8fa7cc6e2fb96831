//! Length propagation: reads each length where it is first known, before the updates, branches and loops that keep it.
//!
//! ```text
//!    for i in 0..n { a[i] = real(len(a)); }
//! => m = len(a); for i in 0..n { a[i] = real(m); }
//! ```
//!
//! [`Shapes`] must show that the length is the same on every path.

use super::edit::{Editor, rewrite};
use crate::analysis::{Defs, Length, Shapes, Use, Uses};
use crate::ir::{Compare, Effects, Fault, Func, Inst, Op, Renaming, Ty, Value};
use crate::source::Span;
use rustc_hash::FxHashMap;
use smallvec::smallvec;

pub fn propagate_lengths(func: &mut Func, _: &Effects) -> bool {
    let mut reads = Vec::new();
    func.body.visit(&mut |inst| reads.extend((inst.op == Op::Len).then(|| (inst.subject(), inst.result()))));
    if reads.is_empty() {
        return false;
    }
    let defs = Defs::new(func);
    let shapes = Shapes::new(func, &defs);
    reads.retain(|&(array, _)| shapes.length(array) != Length::Of(array));
    if reads.is_empty() {
        return false;
    }
    let checks = lone_checks(func, &defs, &reads);
    let moved = reads.into_iter().map(|(array, read)| (read, shapes.length(array)));
    let moved: Vec<_> = moved.map(|(read, length)| (read, length, shapes.constant(length))).collect();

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
        let read = |array: &Value| {
            Some(Inst::new(Op::Len, smallvec![*array], smallvec![*measured.get(array)?], Span::default()))
        };
        arrays.iter().filter_map(read).collect()
    };
    rewrite(func, |editor: &mut Editor, mut inst| {
        if let Some(&length) = inst.results.first().and_then(|read| known.get(read)) {
            if let Some(&index) = checks.get(&inst.result()) {
                let zero = editor.b.int(0);
                let holds = editor.b.compare(Compare::Le, zero, index);
                editor.b.effect(Op::Assert(Fault::Never), &[holds]);
            }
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

/// For each length of a row that is read for nothing else, the row's checked index. An assertion must keep that check.
fn lone_checks(func: &Func, defs: &Defs, reads: &[(Value, Value)]) -> Renaming {
    let checked = |&(row, read): &(Value, Value)| match defs.op(row)? {
        (Op::Index, &[_, index]) if matches!(defs.op(index), Some((Op::Bound, _))) => Some((row, read, index)),
        _ => None,
    };
    let rows: Vec<_> = reads.iter().filter_map(checked).collect();
    if rows.is_empty() {
        return Renaming::default();
    }
    let uses = Uses::new(func, |value| func.values.ty(value).is_array());
    rows.into_iter().filter(|&(row, ..)| is_only_measured(&uses, row)).map(|(_, read, index)| (read, index)).collect()
}

fn is_only_measured(uses: &Uses, array: Value) -> bool {
    uses.of(array).iter().all(|used| match used {
        Use::Arg(read @ Inst { op: Op::Index, .. }, _) => {
            !uses.of(read.result()).is_empty() && is_only_measured(uses, read.result())
        }
        _ => matches!(used, Use::Arg(Inst { op: Op::Len, .. }, _)),
    })
}
