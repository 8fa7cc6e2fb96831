//! Cuts deep nests. Most passes go through a block once for each block around it, and reverse mode passes a residual
//! out through all of them.

use super::outline;
use crate::ir::{Block, Func, FuncId, Inst, Program};
use std::mem::take;

/// The [`depth`] of the parts that are cut out.
const PART: usize = 32;
/// Inlining makes no function deeper than this.
pub const DEEPEST_INLINING: usize = 56;
/// A deeper function is cut. Passes that wrap loops in branches have room below this.
const DEEPEST: usize = 96;

/// What an instruction adds to the depth of its blocks. A loop costs far more to compile than a branch.
pub fn levels(inst: &Inst) -> usize {
    if inst.op.is_loop() { 4 } else { 1 }
}

pub fn depth(block: &Block) -> usize {
    let inner = block.insts.iter().flat_map(|inst| inst.blocks.iter().map(|inner| levels(inst) + depth(inner)));
    inner.max().unwrap_or(0)
}

/// Tells whether the function was cut.
pub fn cut_deep_nests(program: &mut Program, id: FuncId) -> bool {
    let is_deep = depth(&program.funcs[id].body) > DEEPEST;
    if is_deep {
        let mut func = take(&mut program.funcs[id]);
        let mut body = take(&mut func.body);
        cut_inside(program, &mut func, &mut body);
        program.funcs[id] = Func { body, ..func };
    }
    is_deep
}

/// Works from the inside out, so that the innermost loops stay together. Gives the depth that is left.
fn cut_inside(program: &mut Program, func: &mut Func, block: &mut Block) -> usize {
    let mut deepest = 0;
    for inst in &mut block.insts {
        let levels = levels(inst);
        for inner in &mut inst.blocks {
            let mut depth = cut_inside(program, func, inner);
            if depth >= PART {
                replace_by_call(program, func, inner);
                depth = 0;
            }
            deepest = deepest.max(levels + depth);
        }
    }
    deepest
}

/// The call gives all the block's results, so a tail call in the block is still one.
fn replace_by_call(program: &mut Program, func: &mut Func, block: &mut Block) {
    let mut call = outline(program, (&func.name, &func.values), take(&mut block.insts), take(&mut block.results));
    call.renew_results(&mut func.values);
    block.results = call.results.clone();
    block.insts.push(call);
}
