//! Passes over Cranelift's IR that make up for what its register allocator does badly.
//!
//! They rely on blocks being laid out in the order that they were written, so that a loop is a range of blocks.

mod hoist;
mod isolate;
mod prune;
mod segment;
mod straighten;

use cranelift_codegen::ir::{Block, Function, Inst, Value, ValueDef};
use cranelift_codegen::isa::CallConv;
use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;
use std::ops::Range;

pub fn tune(func: &mut Function, vector_registers: usize) {
    straighten::straighten(func);
    prune::prune(func);
    let outline = Outline::new(func);
    let is_long = outline.blocks.len() > segment::LONG;
    if is_long || outline.insts(func, 0..outline.blocks.len()).any(|inst| clobbers(func, inst)) {
        isolate::isolate_loops(func, &outline);
    }
    hoist::hoist_constants(func, &outline, vector_registers);
    if is_long {
        segment::segment(func, &outline);
    }
}

struct Outline {
    blocks: Vec<Block>,
    position: SecondaryMap<Block, usize>,
    /// The loops that have none inside, in order.
    innermost: Vec<Range<usize>>,
}

impl Outline {
    fn new(func: &Function) -> Outline {
        let blocks: Vec<_> = func.layout.blocks().collect();
        let mut position = SecondaryMap::with_capacity(blocks.len());
        blocks.iter().enumerate().for_each(|(number, &block)| position[block] = number);
        let mut innermost: Vec<Range<usize>> = Vec::new();
        for (bottom, &block) in blocks.iter().enumerate() {
            for top in func.block_successors(block).map(|next| position[next]).filter(|&top| top <= bottom) {
                match innermost.last_mut() {
                    Some(last) if last.start == top => last.end = bottom + 1,
                    Some(last) if last.start > top => {}
                    _ => innermost.push(top..bottom + 1),
                }
            }
        }
        Outline { blocks, position, innermost }
    }

    fn insts<'a>(&'a self, func: &'a Function, range: Range<usize>) -> impl Iterator<Item = Inst> + 'a {
        self.blocks[range].iter().flat_map(|&block| func.layout.block_insts(block))
    }

    fn definition(&self, func: &Function, value: Value) -> usize {
        self.position[match func.dfg.value_def(value) {
            ValueDef::Result(inst, _) => func.layout.inst_block(inst).expect("a value in use is defined"),
            param => param.unwrap_block(),
        }]
    }
}

/// Replaces each value that an instruction uses. `replacement` may insert other instructions.
fn replace_uses(func: &mut Function, inst: Inst, mut replacement: impl FnMut(&mut Function, Value) -> Value) {
    let mut values: SmallVec<[Value; 8]> = func.dfg.inst_values(inst).collect();
    values.iter_mut().for_each(|value| *value = replacement(func, *value));
    func.dfg.overwrite_inst_values(inst, values.into_iter());
}

/// Whether the instruction is a call that takes registers from its caller, other than a rare one.
fn clobbers(func: &Function, inst: Inst) -> bool {
    let takes = |signature| func.dfg.signatures[signature].call_conv != CallConv::PreserveAll;
    func.dfg.call_signature(inst).is_some_and(takes)
        && func.layout.inst_block(inst).is_some_and(|block| !func.layout.is_cold(block))
}
