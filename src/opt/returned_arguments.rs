//! Takes what a checkpoint gives back unchanged from its arguments instead. Reverse mode passes over all of a checkpoint's
//! result, and a state often carries large arrays that its steps only read.

use super::Optimizer;
use super::edit::rewrite;
use crate::ir::{FuncId, Op, Program, Renaming};
use cranelift_entity::EntitySet;

pub fn forward_returned_arguments(_: &mut Optimizer, program: &mut Program, id: FuncId) -> bool {
    let (func, mut same) = (&program.funcs[id], Renaming::default());
    func.body.visit(&mut |inst| {
        let Op::Checkpoint(callee) = inst.op else { return };
        let body = &program.funcs[callee].body;
        let args: Renaming = body.params.iter().copied().zip(inst.args.iter().copied()).collect();
        same.extend(
            inst.results.iter().zip(&body.results).filter_map(|(&result, given)| Some((result, *args.get(given)?))),
        );
    });
    let mut used = EntitySet::new();
    if !same.is_empty() {
        func.body.visit_uses(&mut |value| used.extend(same.contains_key(&value).then_some(value)));
    }
    if used.is_empty() {
        return false;
    }
    rewrite(&mut program.funcs[id], |editor, inst| {
        inst.results
            .iter()
            .filter(|&&result| used.contains(result))
            .for_each(|result| editor.replace(*result, same[result]));
        editor.b.push(inst);
    });
    true
}
