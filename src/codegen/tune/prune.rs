//! Removes the loads and block parameters that nothing needs, which Cranelift would keep.
//!
//! So the emitter may handle every array as three words, and a loop that uses one of them pays for one.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{BlockCall, Function, Opcode, Value, ValueDef};
use cranelift_entity::{EntitySet, SecondaryMap};
use smallvec::SmallVec;

/// Every block must be reachable, as [`straighten`](super::straighten) leaves them.
pub fn prune(func: &mut Function) {
    let needed = needed_values(func);
    let mut cursor = FuncCursor::new(func);
    while cursor.next_block().is_some() {
        while let Some(inst) = cursor.next_inst() {
            let dfg = &mut cursor.func.dfg;
            let opcode = dfg.insts[inst].opcode();
            if opcode.is_branch() {
                for call in dfg.insts[inst].clone().branch_destination(&dfg.jump_tables, &dfg.exception_tables).to_vec()
                {
                    let block = call.block(&dfg.value_lists);
                    let passed = call.args(&dfg.value_lists).zip(dfg.block_params(block));
                    let kept: SmallVec<[_; 8]> =
                        passed.filter(|(_, param)| needed.contains(**param)).map(|(arg, _)| arg).collect();
                    if kept.len() < call.len(&dfg.value_lists) {
                        let shorter = BlockCall::new(block, kept, &mut dfg.value_lists);
                        let calls =
                            dfg.insts[inst].branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables);
                        calls.iter_mut().filter(|each| **each == call).for_each(|each| *each = shorter);
                    }
                }
            } else if !has_effect(opcode) && !dfg.inst_results(inst).iter().any(|&result| needed.contains(result)) {
                cursor.remove_inst_and_step_back();
            }
        }
    }
    let (layout, dfg) = (&func.stencil.layout, &mut func.stencil.dfg);
    for block in layout.blocks().skip(1) {
        let params = dfg.detach_block_params(block);
        for position in 0..params.len(&dfg.value_lists) {
            let param = params.as_slice(&dfg.value_lists)[position];
            if needed.contains(param) {
                dfg.attach_block_param(block, param);
            }
        }
    }
}

fn has_effect(opcode: Opcode) -> bool {
    opcode.is_terminator() || opcode.is_call() || opcode.can_store()
}

fn needed_values(func: &Function) -> EntitySet<Value> {
    let dfg = &func.dfg;
    let mut incoming = SecondaryMap::<Value, SmallVec<[Value; 2]>>::new();
    let mut waiting = Vec::new();
    for inst in func.layout.blocks().flat_map(|block| func.layout.block_insts(block)) {
        if has_effect(dfg.insts[inst].opcode()) {
            waiting.extend(dfg.inst_args(inst));
            for call in dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables) {
                for (arg, &param) in call.args(&dfg.value_lists).zip(dfg.block_params(call.block(&dfg.value_lists))) {
                    incoming[param].extend(arg.as_value());
                }
            }
        }
    }
    let mut needed = EntitySet::with_capacity(dfg.num_values());
    while let Some(value) = waiting.pop() {
        if needed.insert(value) {
            waiting.extend(match dfg.value_def(value) {
                ValueDef::Result(inst, _) => dfg.inst_args(inst),
                _ => &incoming[value],
            });
        }
    }
    needed
}
