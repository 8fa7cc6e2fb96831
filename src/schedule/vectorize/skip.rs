//! Zero times anything is zero, so lanes of derivative code that are only scaled by one shared real need not be
//! computed when it is zero. Weights, masks and rectifiers often are.

use crate::ir::{Block, Builder, Compare, Inst, List, Op, Renaming, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// The vector operations that must be spared to pay for a branch that may be mispredicted.
const MIN_SKIPPED: usize = 12;

/// Puts a branch around the most work that one factor makes needless, in the block being written.
pub fn skip_where_zero(b: &mut Builder, results: &[Value]) {
    let insts = std::mem::take(&mut b.current().insts);
    let mut uses: FxHashMap<Value, usize> = FxHashMap::default();
    insts.iter().for_each(|inst| inst.visit_uses(&mut |value| *uses.entry(value).or_default() += 1));
    results.iter().for_each(|&value| *uses.entry(value).or_default() += 1);
    // Each factor costs a pass over the block, so only a few are tried.
    let splats = insts.iter().filter(|inst| inst.op == Op::Splat).take(32);
    let options = splats.filter_map(|splat| Some((splat.subject(), needless(&insts, splat, uses.clone())?)));
    let vector_work =
        |(_, skipped): &(Value, Vec<usize>)| skipped.iter().filter(|&&k| b.ty(insts[k].result()).is_lanes()).count();
    let Some((factor, skipped)) = options.max_by_key(vector_work).filter(|option| vector_work(option) >= MIN_SKIPPED)
    else {
        return b.current().insts = insts;
    };

    let (mut inside, mut after) = (Block::default(), Vec::new());
    let (mut later, last) = (FxHashSet::default(), skipped[0]);
    for (k, inst) in insts.into_iter().enumerate() {
        let is_skipped = skipped.contains(&k);
        if is_skipped || k > last || inst.args.iter().any(|arg| later.contains(arg)) {
            later.extend(inst.results.iter().copied());
            if is_skipped { inside.insts.push(inst) } else { after.push(inst) }
        } else {
            b.push(inst);
        }
    }
    let mut outside: FxHashSet<_> = results.iter().copied().collect();
    after.iter().for_each(|inst| inst.visit_uses(&mut |value| _ = outside.insert(value)));
    let (mut products, mut otherwise) = (List::new(), Block::default());
    for inst in inside.insts.iter_mut().filter(|inst| outside.contains(&inst.result())) {
        let ty = b.ty(inst.result());
        products.push(std::mem::replace(&mut inst.results[0], b.values.fresh(ty)));
        inside.results.push(inst.result());
        otherwise.results.push(inst.args.get(2).copied().unwrap_or_else(|| b.blank(ty)));
    }
    let renamed: Renaming = products.iter().copied().zip(inside.results.iter().copied()).collect();
    inside.replace_uses(&mut |value| *renamed.get(&value).unwrap_or(&value));
    let zero = b.real(0.0);
    let matters = b.compare(Compare::Ne, factor, zero);
    b.join(matters, inside, otherwise);
    b.current().insts.last_mut().expect("the branch was just written").results = products;
    b.current().insts.extend(after);
}

/// The products with a splat factor and what only they need, last first, if the rest of the block can run around them.
fn needless(insts: &[Inst], splat: &Inst, mut uses: FxHashMap<Value, usize>) -> Option<Vec<usize>> {
    let (factor, mut skipped) = (splat.result(), Vec::new());
    *uses.entry(splat.subject()).or_default() += 1;
    for (k, inst) in insts.iter().enumerate().rev() {
        let is_product = matches!(inst.op, Op::Scale | Op::ScaleAdd) && inst.args[..2].contains(&factor);
        if is_product || is_plain(inst) && uses.get(&inst.result()) == Some(&0) {
            skipped.push(k);
            let spared = if is_product { &inst.args[..2] } else { &inst.args[..] };
            spared.iter().for_each(|arg| *uses.entry(*arg).or_insert(1) -= 1);
        }
    }
    // Between the first and the last, whatever waits for a product must be free to move, and feed no other.
    let (mut inner, mut waiting) = (FxHashSet::default(), FxHashSet::default());
    let (first, last) = (*skipped.last()?, skipped[0]);
    for (k, inst) in (first..).zip(&insts[first..=last]) {
        let is_skipped = skipped.contains(&k);
        let reads = |values: &FxHashSet<Value>, args: &[Value]| args.iter().any(|arg| values.contains(arg));
        let waits = reads(&inner, &inst.args) || reads(&waiting, &inst.args);
        let is_product = is_skipped && uses.get(&inst.result()) != Some(&0);
        let is_blocked = match is_skipped {
            true => reads(&waiting, &inst.args) || is_product && reads(&inner, &inst.args[2..]),
            false => !inst.blocks.is_empty() || waits && !is_plain(inst),
        };
        if is_blocked {
            return None;
        }
        if is_skipped { &mut inner } else { &mut waiting }.extend(inst.results.iter().filter(|_| is_skipped || waits));
    }
    Some(skipped)
}

fn is_plain(inst: &Inst) -> bool {
    use Op::*;
    matches!(inst.op, Add | Sub | Mul | Div | Neg | MulAdd | Scale | ScaleAdd | Select | Splat | Index | Int(_))
}
