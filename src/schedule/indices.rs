//! Index canonicalization and loop reversal. Lanes and kernels look for a loop's own index, rising, plus one value from
//! outside.
//!
//! ```text
//! for n |i| { x[(i + a) + b] }               =>   c = a + b; for n |i| { x[c + i] }
//! for n |i| { accumulate d, n - 1 - i, t }   =>   for n |i| { accumulate d, i, t }
//! ```

use super::rewrite;
use crate::analysis::{Accesses, Change, Evolution};
use crate::ir::{Block, Builder, Func, Inst, IntOp, List, Op, Order, Renaming, Ty, Value, Values};
use rustc_hash::{FxHashMap, FxHashSet};

pub fn normalize(func: &mut Func) {
    reverse_loops(func);
    rewrite(func, |b, body| {
        uncover_constants(b, body, &mut Renaming::default());
        join_offsets(b, body);
    });
}

/// The start of `x[1..]` is a constant behind a check. A loop takes the constant, and its count takes over the check.
fn uncover_constants(b: &mut Builder, block: &mut Block, constants: &mut Renaming) {
    for mut inst in b.rewrite(block) {
        if matches!(inst.op, Op::Guard(_)) && b.values.is_constant(inst.passed()) {
            constants.insert(inst.result(), inst.passed());
        } else if matches!(inst.op, Op::For(_)) && !constants.is_empty() {
            let (mut checks, mut unshifted) = (List::new(), Renaming::default());
            for sum in inst.body_mut().insts.iter_mut().filter(|inst| inst.op == Op::Int(IntOp::Add)) {
                match sum.args[..] {
                    [check, other] | [other, check] if let Some(&constant) = constants.get(&check) => {
                        checks.extend(Some(check).filter(|check| !checks.contains(check)));
                        sum.args = [other, constant][..].into();
                        unshifted.extend((b.values.as_int(constant) == Some(0)).then_some((sum.result(), other)));
                    }
                    _ => {}
                }
            }
            inst.body_mut().replace_uses(&mut |value| *unshifted.get(&value).unwrap_or(&value));
            inst.set_count(checks.into_iter().fold(inst.count(), |count, check| b.tie(count, check)));
        }
        inst.blocks.iter_mut().for_each(|block| uncover_constants(b, block, constants));
        b.push(inst);
    }
    *block = b.close(&block.results);
}

/// An element of a slice of a slice is two additions away from the index. One of them can be done before the loop.
/// Among several elements of one slice, a constant goes last instead, since it tells which of them are neighbours.
fn join_offsets(b: &mut Builder, block: &mut Block) {
    for mut inst in b.rewrite(block) {
        inst.blocks.iter_mut().for_each(|block| join_offsets(b, block));
        if matches!(inst.op, Op::For(_)) {
            let (mut shifts, index, body) = (inst.shifted_indices(), inst.index(), inst.body_mut());
            let local: FxHashSet<_> = body.defined().collect();
            let (mut shifted, mut additions) = (Vec::new(), FxHashMap::<_, usize>::default());
            for sum in body.insts.iter().filter(|inst| inst.op == Op::Int(IntOp::Add)) {
                sum.args.iter().for_each(|&arg| *additions.entry(arg).or_default() += 1);
            }
            for sum in body.insts.iter_mut().filter(|inst| inst.op == Op::Int(IntOp::Add)) {
                let is_offset = |value| !local.contains(&value) && !b.values.is_constant(value);
                let offsets = |k: usize| Some([*shifts.get(&sum.args[k])?, sum.args[1 - k]]);
                let Some([inner, outer]) = (0..2).filter_map(offsets).find(|&[_, outer]| is_offset(outer)) else {
                    continue;
                };
                if b.values.is_constant(inner) && additions[&outer] > 1 {
                    let base = b.values.fresh(Ty::INT);
                    shifted.push(b.defining(base, Op::Int(IntOp::Add), &[outer, index]));
                    sum.args = [base, inner][..].into();
                } else {
                    let start = b.int_op(IntOp::Add, outer, inner);
                    sum.args = [start, index][..].into();
                    shifts.insert(sum.result(), start);
                }
            }
            body.insts.splice(0..0, shifted);
        }
        b.push(inst);
    }
    *block = b.close(&block.results);
}

/// The transpose of a loop that updates an array runs from the last iteration down. Where the updates were only
/// additions, or each to an element of its own, its iterations are independent, and may as well run upward.
fn reverse_loops(func: &mut Func) {
    // The int that each is one less than, and the one that each check passes through.
    let (mut successors, mut checked) = (FxHashMap::default(), FxHashMap::default());
    let Func { values, body, .. } = func;
    body.visit_mut(&mut |inst| match inst.op {
        Op::Int(IntOp::Add)
            if let [successor, step] = inst.args[..]
                && values.as_int(step) == Some(-1) =>
        {
            successors.insert(inst.result(), successor);
        }
        Op::Guard(_) => _ = checked.insert(inst.result(), inst.passed()),
        Op::For(shape) if inst.results.len() == shape.sums && (shape.sums == 0 || shape.order == Order::Any) => {
            let count = inst.count();
            let is_last = |last: Value| match values.as_int(last) {
                Some(last) => values.as_int(count) == last.checked_add(1) && values.is_constant(count),
                None => std::iter::successors(Some(&count), |count| checked.get(count))
                    .any(|count| successors.get(&last) == Some(count)),
            };
            reverse(values, inst, is_last);
        }
        _ => {}
    });
}

fn reverse(values: &Values, the_loop: &mut Inst, is_last: impl Fn(Value) -> bool) -> Option<()> {
    let (body, step) = (the_loop.body(), the_loop.index());
    let descends = |inst: &Inst| {
        inst.op == Op::Int(IntOp::Sub) && matches!(inst.args[..], [last, by] if by == step && is_last(last))
    };
    let (position, mut uses) = (body.insts.iter().position(descends)?, 0);
    body.visit_uses(&mut |value| uses += usize::from(value == step));
    let mut evolution = Evolution::new(the_loop);
    body.insts.iter().for_each(|inst| evolution.record(inst, evolution.derive(inst, values)));
    let is_own = |index| matches!(evolution.of(index), Change::Affine(Some(1 | -1)));
    (uses == 1 && Accesses::of(the_loop, is_own).only_accumulate()).then_some(())?;
    let descending = the_loop.body_mut().insts.remove(position);
    the_loop.replace_index(descending.result());
    Some(())
}
