//! Gives each innermost loop its own copies of what goes in and comes out.
//!
//! A value that must outlast a call is spilled right after its last use before the call, and reloaded right before its
//! next. Without copies those places are inside the loop, even if the call is not.

use super::{Outline, clobbers, replace_uses};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Block, Function, Inst, InstBuilder, Opcode, Value};
use rustc_hash::{FxHashMap, FxHashSet};

pub fn isolate_loops(func: &mut Function, outline: &Outline) {
    for range in &outline.innermost {
        let insts: Vec<_> = outline.insts(func, range.clone()).collect();
        if let Some(call) = insts.iter().position(|&inst| clobbers(func, inst)) {
            let (before, after) = insts.split_at(call + 1);
            split_carries(func, outline.blocks[range.start], before, after);
            continue;
        }
        let entry = func.layout.last_inst(outline.blocks[range.start - 1]).expect("a block ends in a branch");
        let mut copies = FxHashMap::<Value, Value>::default();
        // Cold blocks come last, so that they share the hot code's copies but ask for none.
        let is_cold = |inst: &_| func.layout.inst_block(*inst).is_some_and(|block| func.layout.is_cold(block));
        let (cold, hot): (Vec<_>, Vec<_>) = insts.into_iter().partition(is_cold);
        for (inst, is_hot) in
            [entry].iter().chain(&hot).map(|&inst| (inst, true)).chain(cold.iter().map(|&inst| (inst, false)))
        {
            replace_uses(func, inst, |func, value| {
                if is_hot && outline.definition(func, value) < range.start && !is_constant(func, value) {
                    copies.entry(value).or_insert_with(|| FuncCursor::new(func).at_inst(entry).ins().bor(value, value));
                }
                copies.get(&value).copied().unwrap_or(value)
            });
        }

        let mut exits: Vec<_> =
            outline.blocks[range.clone()].iter().flat_map(|&block| func.block_successors(block)).collect();
        exits.retain(|&exit| outline.position[exit] >= range.end && !func.layout.is_cold(exit));
        exits.sort();
        exits.dedup();
        let results =
            exits.iter().flat_map(|&exit| func.dfg.block_params(exit).iter().map(move |&param| (exit, param)));
        for (done, old) in results.collect::<Vec<_>>() {
            let ty = func.dfg.value_type(old);
            let new = func.dfg.replace_block_param(old, ty);
            FuncCursor::new(func).at_first_insertion_point(done).ins().with_result(old).bor(new, new);
        }
    }
}

/// In a loop with a call, only a copy of a real carry outlasts the call. The carry itself then reaches the call in a
/// register, and not through a store and a load that each iteration would wait for.
fn split_carries(func: &mut Function, top: Block, before: &[Inst], after: &[Inst]) {
    let used_early: FxHashSet<_> = before.iter().flat_map(|&inst| func.dfg.inst_values(inst)).collect();
    let mut copies = FxHashMap::default();
    for carry in func.dfg.block_params(top).to_vec() {
        if used_early.contains(&carry) && !func.dfg.value_type(carry).is_int() {
            copies.insert(carry, None);
        }
    }
    for &inst in after {
        replace_uses(func, inst, |func, value| {
            let Some(copy) = copies.get_mut(&value) else { return value };
            *copy.get_or_insert_with(|| FuncCursor::new(func).at_first_insertion_point(top).ins().bor(value, value))
        });
    }
}

fn is_constant(func: &Function, value: Value) -> bool {
    func.dfg
        .value_def(value)
        .inst()
        .is_some_and(|inst| matches!(func.dfg.insts[inst].opcode(), Opcode::Iconst | Opcode::Vconst))
}
