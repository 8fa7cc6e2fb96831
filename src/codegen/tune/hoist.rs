//! Loads the wide constants of each innermost loop before it, as far as there are registers to spare.
//!
//! An inlined special function has about as many constants as operations, and would be bound by loading them.

use super::{Outline, clobbers, replace_uses};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Constant, Function, Inst, InstBuilder, InstructionData, Type, Value};
use rustc_hash::FxHashMap;

/// For the constants that stay, and the copies that an instruction overwrites.
const RESERVED: usize = 3;

pub fn hoist_constants(func: &mut Function, outline: &Outline, registers: usize) {
    for range in &outline.innermost {
        let is_hot = |inst: &Inst| func.layout.inst_block(*inst).is_some_and(|block| !func.layout.is_cold(block));
        let insts: Vec<_> = outline.insts(func, range.clone()).filter(is_hot).collect();
        if insts.iter().any(|&inst| clobbers(func, inst)) {
            continue;
        }
        let mut uses = FxHashMap::<_, usize>::default();
        let used = insts.iter().flat_map(|&inst| func.dfg.inst_values(inst));
        used.filter_map(|value| wide_constant(func, value))
            .for_each(|constant| *uses.entry(constant).or_default() += 1);
        if uses.is_empty() {
            continue;
        }
        let mut wanted: Vec<_> = uses.into_iter().collect();
        wanted.sort_unstable_by_key(|&((_, constant), uses)| (std::cmp::Reverse(uses), constant));
        let is_outside = |value| outline.definition(func, value) < range.start;
        wanted.truncate(spare_registers(func, &insts, is_outside, registers - RESERVED));

        let entry = func.layout.last_inst(outline.blocks[range.start - 1]).expect("a block ends in a branch");
        let load = |(key @ (ty, constant), _)| (key, FuncCursor::new(func).at_inst(entry).ins().vconst(ty, constant));
        let held: FxHashMap<_, _> = wanted.into_iter().map(load).collect();
        for inst in insts {
            replace_uses(func, inst, |func, value| {
                *wide_constant(func, value).and_then(|it| held.get(&it)).unwrap_or(&value)
            });
        }
    }
}

fn wide_constant(func: &Function, value: Value) -> Option<(Type, Constant)> {
    let (ty, inst) = (func.dfg.value_type(value), func.dfg.value_def(value).inst()?);
    let InstructionData::UnaryConst { constant_handle, .. } = func.dfg.insts[inst] else { return None };
    (ty.bytes() > 16).then_some((ty, constant_handle))
}

/// About how many are left by the most reals and vectors that are live at once in a loop, constants apart.
fn spare_registers(func: &Function, insts: &[Inst], is_outside: impl Fn(Value) -> bool, registers: usize) -> usize {
    let counts = |value: &Value| !func.dfg.value_type(*value).is_int() && wide_constant(func, *value).is_none();
    let (mut live, mut invariants, mut most) = (Vec::new(), Vec::new(), 0);
    for &inst in insts.iter().rev() {
        live.retain(|value| !func.dfg.inst_results(inst).contains(value));
        for value in func.dfg.inst_values(inst).filter(counts) {
            let among = if is_outside(value) { &mut invariants } else { &mut live };
            among.extend((!among.contains(&value)).then_some(value));
        }
        most = most.max(live.len());
        if let Some(block) = func.layout.inst_block(inst).filter(|&block| func.layout.first_inst(block) == Some(inst)) {
            live.retain(|value| !func.dfg.block_params(block).contains(value));
        }
        if most + invariants.len() > registers {
            return 0;
        }
    }
    registers - most - invariants.len()
}
