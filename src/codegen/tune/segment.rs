//! Cuts a long function into segments that pass values to each other through the stack.
//!
//! Register allocation takes time in proportion to the values times the blocks that they live through.

use super::{Outline, replace_uses};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    Function, InstBuilder, StackSlot, StackSlotData, StackSlotKind, Value, ValueDef, types::I64,
};
use cranelift_entity::{SecondaryMap, packed_option::PackedOption};

/// The most blocks of a function that is left whole.
pub const LONG: usize = 8 * SEGMENT;
const SEGMENT: usize = 128;

pub fn segment(func: &mut Function, outline: &Outline) {
    let mut slots = SecondaryMap::<Value, PackedOption<StackSlot>>::new();
    let mut loops = outline.innermost.iter().filter(|range| range.len() < LONG).peekable();
    let mut start = 0;
    for (position, &block) in outline.blocks.iter().enumerate() {
        loops.next_if(|range| range.end <= position);
        if position >= start + SEGMENT && loops.peek().is_none_or(|range| position < range.start) {
            start = position;
        }
        for inst in func.layout.block_insts(block).collect::<Vec<_>>() {
            replace_uses(func, inst, |func, value| {
                if outline.definition(func, value) >= start {
                    return value;
                }
                let slot = slots[value].expand().unwrap_or_else(|| store_when_defined(func, value));
                slots[value] = slot.into();
                let ty = func.dfg.value_type(value);
                FuncCursor::new(func).at_inst(inst).ins().stack_load(I64, ty, slot, 0)
            });
        }
    }
}

fn store_when_defined(func: &mut Function, value: Value) -> StackSlot {
    let bytes = func.dfg.value_type(value).bytes();
    let slot =
        func.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, bytes, bytes.ilog2() as u8));
    let mut cursor = match func.dfg.value_def(value) {
        ValueDef::Result(inst, _) => FuncCursor::new(func).after_inst(inst),
        param => FuncCursor::new(func).at_first_insertion_point(param.unwrap_block()),
    };
    cursor.ins().stack_store(I64, value, slot, 0);
    slot
}
