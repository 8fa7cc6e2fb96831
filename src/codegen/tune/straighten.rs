//! Removes the blocks that nothing reaches, and joins each block that is only fallen into to the one before it.
//!
//! Register allocation pays for every block, and Cranelift's own removal is quadratic when they share a successor.

use cranelift_codegen::ir::{Block, Function, InstructionData};
use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

pub fn straighten(func: &mut Function) {
    let entries = count_entries(func);
    let mut before: Option<Block> = None;
    for block in func.layout.blocks().collect::<Vec<_>>() {
        let joined = before.filter(|&before| entries[block] == 1 && remove_jump(func, before, block));
        if entries[block] > 0 && joined.is_none() {
            before = Some(block);
            continue;
        }
        while let Some(inst) = func.layout.first_inst(block) {
            func.layout.remove_inst(inst);
            joined.into_iter().for_each(|before| func.layout.append_inst(inst, before));
        }
        func.layout.remove_block(block);
    }
    func.dfg.resolve_all_aliases();
}

/// How many ways lead into each block from the blocks that can run.
fn count_entries(func: &Function) -> SecondaryMap<Block, u32> {
    let (mut entries, mut waiting) = (SecondaryMap::new(), Vec::from_iter(func.layout.entry_block()));
    while let Some(block) = waiting.pop() {
        entries[block] += 1;
        if entries[block] == 1 {
            waiting.extend(func.block_successors(block));
        }
    }
    entries
}

/// Removes the jump that ends `from` if it leads to `to`, whose parameters then stand for its arguments.
fn remove_jump(func: &mut Function, from: Block, to: Block) -> bool {
    let jump = func.layout.last_inst(from).expect("a block ends in a terminator");
    let InstructionData::Jump { destination, .. } = func.dfg.insts[jump] else { return false };
    if destination.block(&func.dfg.value_lists) != to || func.layout.is_cold(from) != func.layout.is_cold(to) {
        return false;
    }
    let args: SmallVec<[_; 8]> = destination.args(&func.dfg.value_lists).filter_map(|arg| arg.as_value()).collect();
    let params: SmallVec<[_; 8]> = func.dfg.detach_block_params(to).as_slice(&func.dfg.value_lists).into();
    params.into_iter().zip(args).for_each(|(param, arg)| func.dfg.change_to_alias(param, arg));
    func.layout.remove_inst(jump);
    true
}
