//! Does once, before a loop, the costly work that inner loops and branches would repeat in each of its iterations.
//! This is what the directions of a Jacobian share: the primal.
//!
//! A value from inside an inner loop is kept in an array, but only if that loop builds arrays anyway, so that memory
//! grows by a constant factor at most.

use super::analysis::is_costly;
use super::edit::{Editor, rewrite};
use crate::ir::{Block, Effect, Effects, Func, Inst, List, Op, Renaming, Value};
use rustc_hash::FxHashSet;

pub fn share_inner_work(func: &mut Func, effects: &Effects) -> bool {
    let mut changed = false;
    rewrite(func, |editor, mut inst| {
        let builds = |inst: &Inst| inst.builds().next().is_some();
        if !matches!(inst.op, Op::For(_)) || !inst.blocks[0].any(&mut |inner| builds(inner)) {
            return editor.b.push(inst);
        }
        let mut splitter = Splitter { effects, varying: inst.blocks[0].params.iter().copied().collect() };
        while splitter.spread(&inst.blocks[0], false, &mut false) {}
        let (shared, exports) = splitter.split(editor, &mut inst.blocks[0], true);
        if exports.is_empty() {
            return editor.b.push(inst);
        }
        changed = true;
        editor.before_iterations(inst, |editor, inst| {
            let mut copies = Renaming::default();
            shared.insts.iter().for_each(|inst| editor.b.copy(None, &mut copies, inst));
            copies.retain(|value, _| exports.contains(value));
            inst.blocks[0].replace_uses(&mut |value| copies.get(&value).copied().unwrap_or(value));
        });
    });
    changed
}

struct Splitter<'a> {
    effects: &'a Effects,
    /// What depends on the outer loop's iteration, or must stay in it.
    varying: FxHashSet<Value>,
}

impl Splitter<'_> {
    fn varies(&self, values: &[Value]) -> bool {
        values.iter().any(|value| self.varying.contains(value))
    }

    /// Whether a region takes the same path in every iteration.
    fn is_steady(&self, inst: &Inst) -> bool {
        !self.varies(if inst.op == Op::While { &inst.blocks[0].results[..1] } else { &inst.args[..1] })
    }

    /// Marks more varying values, and tells whether there were any. A read may rely on an assertion before it.
    fn spread(&mut self, block: &Block, all: bool, asserted: &mut bool) -> bool {
        let known = self.varying.len();
        self.varying.extend(block.params.iter().filter(|_| all));
        for inst in &block.insts {
            let effect = self.effects.of_op(&inst.op);
            let stays = all || effect == Effect::Memory || *asserted && effect > Effect::Total;
            let wholly = stays || if inst.blocks.is_empty() { self.varies(&inst.args) } else { !self.is_steady(inst) };
            *asserted |= wholly && effect == Effect::Asserts;
            self.varying.extend(inst.results.iter().filter(|_| wholly));
            inst.blocks.iter().for_each(|block| _ = self.spread(block, wholly, asserted));
            let mut flow = |from, to| _ = self.varying.contains(&from) && self.varying.insert(to);
            for block in &inst.blocks {
                let yields = &block.results[usize::from(inst.op == Op::While)..];
                yields.iter().zip(&inst.results).for_each(|(&from, &to)| flow(from, to));
            }
            for carry in inst.carries() {
                flow(carry.initial, carry.last);
                flow(carry.last, carry.param);
            }
        }
        self.varying.len() > known
    }

    /// Gives the part of a block that does not vary, and those of its values that the block should take from it. The
    /// block no longer defines them. With `may_keep` false, there are none.
    fn split(&mut self, editor: &mut Editor, block: &mut Block, may_keep: bool) -> (Block, List) {
        let (mut shared, mut exports) = (Block { params: block.params.clone(), ..Block::default() }, List::new());
        shared.results = block.results.clone();
        for inst in &mut block.insts {
            let is_fixed = match inst.blocks.is_empty() {
                true => !self.varies(&inst.args) && !self.varies(&inst.results),
                false => self.is_steady(inst),
            };
            let is_assertion = matches!(inst.op, Op::Assert(_));
            if !is_fixed || inst.results.is_empty() && inst.blocks.is_empty() && !is_assertion {
                continue;
            }
            let copy = self.split_inst(editor, inst, may_keep, &mut exports);
            if may_keep && inst.op != Op::If && is_costly(inst) {
                for result in inst.results.iter_mut().filter(|result| !self.varying.contains(*result)) {
                    exports.push(std::mem::replace(result, editor.b.values.fresh(editor.b.ty(*result))));
                }
            }
            shared.insts.push(copy);
        }
        (shared, exports)
    }

    fn split_inst(&mut self, editor: &mut Editor, inst: &mut Inst, may_keep: bool, exports: &mut List) -> Inst {
        let may_keep = may_keep && (inst.op == Op::If || inst.builds().any(|(_, array)| self.varying.contains(&array)));
        let (blocks, kept): (Vec<_>, Vec<_>) =
            inst.blocks.iter_mut().map(|block| self.split(editor, block, may_keep)).unzip();
        let mut copy =
            Inst { op: inst.op.clone(), args: inst.args.clone(), blocks, results: inst.results.clone(), ..*inst };
        if !copy.blocks.is_empty() {
            copy.retain_outputs(|result| !self.varying.contains(&result));
        }
        for (side, (block, kept)) in inst.blocks.iter_mut().zip(kept).enumerate() {
            let mut stand_ins = Renaming::default();
            for value in kept {
                let blank = editor.b.blank(editor.b.ty(value));
                let (export, stand_in) = if copy.op == Op::If {
                    let [if_true, if_false] = if side == 0 { [value, blank] } else { [blank, value] };
                    let result = copy.add_branch_result(&mut editor.b.values, if_true, if_false);
                    (result, result)
                } else {
                    let (column, index) = (copy.add_build(&mut editor.b.values, value), block.params[0]);
                    (column, editor.prepend(block, |editor| editor.b.op(Op::Index, &[column, index])))
                };
                exports.push(export);
                stand_ins.insert(value, stand_in);
            }
            block.replace_uses(&mut |value| stand_ins.get(&value).copied().unwrap_or(value));
        }
        copy
    }
}
