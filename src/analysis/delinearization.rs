//! Delinearization: finds the arrays that a loop writes as matrices, with a row for each iteration.
//!
//! ```text
//! for n |i| { for width |j| { store c, i * stride + j + 1, x } }
//! ```
//!
//! Every access to the array must be at one and the same start, plus or minus the index of an inner loop of one fixed
//! count, the width. The start must move by a fixed stride from each iteration to the next. No two iterations then touch
//! the same element, provided that `width <= |stride|`, which is left to a test at run time.

use super::{Affine, Defs, Linear};
use crate::ir::{Inst, IntOp, Op, Ty, Value, Values};
use rustc_hash::FxHashMap;

/// The part of an array that one iteration keeps to. Its values are from outside the loop.
#[derive(Clone, PartialEq)]
pub struct Window {
    /// The place of the access in the first inner iteration.
    start: Linear,
    ascends: bool,
    /// Up to its sign.
    pub stride: Stride,
    pub width: Value,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stride {
    Constant(i64),
    Value(Value),
}

/// The window in each array of reals from outside a counted loop that has one and is stored to.
pub fn windows(values: &Values, the_loop: &Inst) -> FxHashMap<Value, Window> {
    let (mut accesses, mut stored) = (Vec::new(), Vec::new());
    the_loop.visit(&mut |inst| {
        if matches!(inst.op, Op::Load | Op::Store | Op::Accumulate) && values.ty(inst.subject()) == Ty::REAL_ARRAY {
            accesses.push(inst.access());
            stored.extend((inst.op == Op::Store && !stored.contains(&inst.subject())).then(|| inst.subject()));
        }
    });
    if stored.is_empty() || !the_loop.is_nest() {
        return FxHashMap::default();
    }
    let defs = Defs::within(values, std::slice::from_ref(the_loop));
    let common = |array| {
        let mut all =
            accesses.iter().filter(|it| it.array == array).map(|it| window(&defs, the_loop.index(), it.index));
        let first = all.next()??;
        all.all(|other| other.as_ref() == Some(&first)).then_some((array, first))
    };
    stored.into_iter().filter(|&array| defs.order(array) == 0).filter_map(common).collect()
}

fn window(defs: &Defs, index: Value, position: Value) -> Option<Window> {
    let is_inside = |value| defs.order(value) > 0;
    let position = Linear::unchecked(defs, position);
    let (column, row) = match position.terms.iter().filter(|term| is_inside(term.0)).collect::<Vec<_>>()[..] {
        [&column, &row] | [&row, &column] if column.0 != index && defs.count(column.0).is_some() => (column, row),
        _ => return None,
    };
    let stride = match defs.op(row.0) {
        Some((Op::Int(IntOp::Mul) | Op::Checked(IntOp::Mul), &([step, by] | [by, step]))) if !is_inside(by) => {
            let step = Affine::of(defs, index, step)?.stride;
            (step.unsigned_abs() == 1 && row.1.unsigned_abs() == 1).then_some(Stride::Value(by))?
        }
        _ => (row.0 == index).then_some(Stride::Constant(row.1))?,
    };
    let width = defs.unchecked(defs.count(column.0)?);
    let start = position.plus(&Linear::value(column.0), column.1.checked_neg()?)?;
    (column.1.unsigned_abs() == 1 && !is_inside(width)).then_some(Window {
        start,
        ascends: column.1 > 0,
        stride,
        width,
    })
}
