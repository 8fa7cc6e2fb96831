//! Loop rotation: moves the test at the top of a loop to its bottom, as tail recursion and an early `break` need to be
//! counted.
//!
//! ```text
//!    loop { if i < n { body } else { break } }
//! => if i < n { do { body } while i < n }
//! ```
//!
//! The test must be short and unable to fail, since it is copied.

use super::edit::rewrite;
use crate::ir::{Block, Builder, Effect, Effects, Func, Inst, List, Op, Renaming, Value, Values};

/// The most instructions that a test may take, since it is written three more times.
const TEST: usize = 4;

pub fn rotate_loops(func: &mut Func, effects: &Effects) -> bool {
    if !func.body.any(&mut |inst| continuing_side(inst, &func.values, effects).is_some()) {
        return false;
    }
    rewrite(func, |editor, mut inst| {
        let Some(stays) = continuing_side(&inst, &editor.b.values, effects) else { return editor.b.push(inst) };
        let yields = List::from(inst.yields());
        let mut head = inst.blocks.remove(0);
        let mut branch = head.insts.pop().expect("the body ends in a branch");
        let condition = branch.condition();
        let next = |side: &Block| -> List {
            let given: Renaming = branch.results.iter().copied().zip(side.results.iter().copied()).collect();
            yields.iter().map(|value| *given.get(value).unwrap_or(value)).collect()
        };
        let (next, last) = (next(&branch.blocks[stays]), next(&branch.blocks[1 - stays]));
        let (mut body, mut exit) = (branch.blocks.remove(stays), branch.blocks.remove(0));
        let goes_on = |b: &mut Builder, state: &[Value]| {
            let mut renaming = Renaming::default();
            b.inline(None, &mut renaming, &Block { results: List::new(), ..head.clone() }, state);
            let holds = b.renamed(None, &renaming, condition);
            if stays == 0 { holds } else { b.op(Op::Not, &[holds]) }
        };

        let b = &mut editor.b;
        let enters = goes_on(b, &inst.args);
        b.open();
        b.reopen(head.clone());
        b.current().insts.append(&mut body.insts);
        let again = goes_on(b, &next);
        let reached = b.close_while(&inst.args, again, &next);
        let entered = b.close(&reached);
        let reached = b.join(enters, entered, Block { results: inst.args.clone(), ..Block::default() });
        head.insts.append(&mut exit.insts);
        let last = b.inline(None, &mut Renaming::default(), &Block { results: last, ..head }, &reached);
        editor.replace_all(&inst.results, &last);
    });
    true
}

/// For a `while` loop that is a short test and then a branch, the side of the branch that goes round again.
fn continuing_side(inst: &Inst, values: &Values, effects: &Effects) -> Option<usize> {
    let body = inst.blocks.first().filter(|_| inst.op == Op::While)?;
    let (branch, test) = body.insts.split_last().filter(|(last, test)| last.op == Op::If && test.len() <= TEST)?;
    let (_, again) = branch.joins().find(|&(result, _)| result == inst.condition())?;
    let [first, second] = again.map(|side| values.as_int(side));
    let is_plain = |inst: &Inst| inst.blocks.is_empty() && effects.of_op(&inst.op) == Effect::Total;
    (first? != second? && test.iter().all(is_plain)).then_some(usize::from(first == Some(0)))
}
