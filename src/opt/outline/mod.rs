//! Function outlining: moves code out into functions of its own.
//!
//! ```text
//!    fn f(x) { first half; second half }
//! => fn f(x) { f_part1(x, frame); f_part2(frame) }
//! ```
//!
//! Only a function that is too deep or too long to compile quickly is cut.

mod deep;
mod long;

pub use deep::{DEEPEST_INLINING, cut_deep_nests, depth, levels};
pub use long::cut_long_functions;

use crate::ir::{Block, Builder, Inst, List, Op, Program, Renaming, Value, Values};
use crate::source::Span;
use rustc_hash::FxHashSet;

/// Makes a function of some instructions of the one that has this name and these values, and gives a call that defines `results` in their place.
fn outline(program: &mut Program, (name, values): (&str, &Values), insts: Vec<Inst>, results: List) -> Inst {
    let span = insts.first().map_or(Span::default(), |inst| inst.span);
    let mut block = Block { params: List::new(), insts, results };
    block.trust();
    let (args, mut b) = (outer_values(values, &block), Builder::new(span));
    let mut renaming: Renaming = args.iter().map(|&arg| (arg, b.param(values.ty(arg)))).collect();
    let returned = b.inline(Some(values), &mut renaming, &block, &[]);
    let part = program.funcs.push(b.finish(format!("{}.part", name.trim_end_matches(".part")), &returned));
    Inst::new(Op::Call(part), args, block.results, span)
}

/// The values that a block uses and does not define, other than constants.
fn outer_values(values: &Values, block: &Block) -> List {
    let mut seen: FxHashSet<Value> = block.defined().collect();
    block.visit(&mut |inst| seen.extend(inst.blocks.iter().flat_map(Block::defined)));
    let mut outer = List::new();
    block.visit_uses(&mut |value| outer.extend((!values.is_constant(value) && seen.insert(value)).then_some(value)));
    outer
}
