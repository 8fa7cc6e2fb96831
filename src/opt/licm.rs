//! Loop-invariant code motion, from the innermost loop out.
//!
//! ```text
//!    for i in 0..n { y[i] = exp(w[0]) * x[i]; }
//! => if n > 0 { e = exp(w[0]); } for i in 0..n { y[i] = e * x[i]; }
//! ```
//!
//! What may fail, or relies on its surroundings, moves only from the top of a body, never past an assertion, and runs
//! only if the loop does.

use super::edit::{Editor, rewrite};
use crate::analysis::{is_costly, may_assert};
use crate::ir::{Block, Effect, Effects, Func, Inst, List, Op, Renaming, Value, Values};
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;
use std::mem::take;

/// Hoists what is free to move or costly, and leaves each loop where it is, ready to be fused and differentiated.
pub fn hoist_costly(func: &mut Func, effects: &Effects) -> bool {
    hoist(func, effects, false)
}

/// Hoists all that can move, putting a loop inside a branch if need be.
pub fn hoist_all(func: &mut Func, effects: &Effects) -> bool {
    hoist(func, effects, true)
}

fn hoist(func: &mut Func, effects: &Effects, all: bool) -> bool {
    if !func.body.any(&mut |inst| inst.op.is_loop()) {
        return false;
    }
    let mut hoister =
        Hoister { effects, marks: SecondaryMap::with_capacity(func.values.count()), mark: 0, changed: false };
    rewrite(func, |editor, mut inst| {
        if !inst.op.is_loop() {
            return editor.b.push(inst);
        }
        hoister.hoist_total(editor, inst.body_mut());
        let invariant = hoister.invariants(inst.body(), &editor.b.values);
        if all && invariant.contains(&true) {
            editor.before_iterations(inst, |editor, inst| hoister.hoist_chosen(editor, inst.body_mut(), &invariant));
        } else {
            if invariant.contains(&true) {
                hoister.hoist_under_branch(editor, &mut inst, &invariant);
            }
            editor.b.push(inst);
        }
    });
    hoister.changed
}

struct Hoister<'a> {
    effects: &'a Effects,
    /// A value varies with the loop at hand if it has the current mark.
    marks: SecondaryMap<Value, u32>,
    mark: u32,
    changed: bool,
}

impl Hoister<'_> {
    fn enter(&mut self, body: &Block, values: &Values) {
        self.mark += 1;
        self.varies(&body.params);
        body.insts.iter().filter(|inst| inst.is_fused_term(values)).for_each(|term| self.varies(&term.results));
    }

    fn varies(&mut self, values: &[Value]) {
        values.iter().for_each(|&value| self.marks[value] = self.mark);
    }

    fn is_invariant(&self, inst: &Inst) -> bool {
        let are_invariant = |values: &[Value]| values.iter().all(|&value| self.marks[value] != self.mark);
        are_invariant(&inst.results)
            && !inst.any(&mut |inst| {
                !are_invariant(&inst.args) || !inst.blocks.iter().all(|block| are_invariant(&block.results))
            })
    }

    fn hoist_total(&mut self, editor: &mut Editor, body: &mut Block) {
        self.enter(body, &editor.b.values);
        self.lift(editor, body, true);
    }

    /// What can give a NaN stays under its branch, where it would not have to be screened.
    fn lift(&mut self, editor: &mut Editor, block: &mut Block, is_top: bool) {
        let lifted = block.insts.extract_if(.., |inst| {
            let may_speculate =
                || !is_costly(inst) && !inst.any(&mut |inst| matches!(inst.op, Op::Div | Op::Over | Op::Sqrt));
            let moves = !inst.op.is_loop()
                && self.is_invariant(inst)
                && self.effects.of(inst) == Effect::Total
                && (is_top || may_speculate());
            if moves {
                editor.b.push(inst.clone());
            } else {
                self.varies(&inst.results);
                inst.blocks.iter_mut().filter(|_| inst.op == Op::If).for_each(|side| self.lift(editor, side, false));
            }
            moves
        });
        let lifted = lifted.count();
        self.changed |= lifted > 0;
    }

    /// Which instructions at the top of a body could run once before the loop.
    fn invariants(&mut self, body: &Block, values: &Values) -> Vec<bool> {
        self.enter(body, values);
        // An array that the body goes on to update must be a new one each time.
        let mut updated = FxHashSet::default();
        body.visit(&mut |inst| match inst.op {
            Op::Set | Op::Take | Op::Push | Op::Own => _ = updated.insert(inst.subject()),
            Op::Store => self.varies(&[inst.subject()]),
            _ => updated.extend(inst.carries().map(|carry| carry.initial)),
        });
        let mut is_asserted = false;
        let decide = |inst: &Inst| {
            let is_consumed = || inst.results.iter().any(|result| updated.contains(result));
            let moves = self.is_invariant(inst)
                && match self.effects.of(inst) {
                    Effect::Total => true,
                    Effect::Memory => false,
                    _ if is_asserted => matches!(inst.op, Op::FieldCell(_)),
                    _ => inst.op == Op::Index || is_worth_a_branch(inst) || !is_consumed(),
                };
            if !moves {
                self.varies(&inst.results);
                is_asserted = is_asserted || may_assert(inst, self.effects);
            }
            moves
        };
        body.insts.iter().map(decide).collect()
    }

    fn hoist_chosen(&mut self, editor: &mut Editor, body: &mut Block, chosen: &[bool]) {
        let mut chosen = chosen.iter();
        editor.b.current().insts.extend(body.insts.extract_if(.., |_| chosen.next() == Some(&true)));
        self.changed = true;
        self.hoist_total(editor, body);
    }

    /// Hoists the costly invariants into a branch before the loop, with copies of the cheap ones that they need.
    fn hoist_under_branch(&mut self, editor: &mut Editor, inst: &mut Inst, invariant: &[bool]) {
        let insts = &inst.body().insts;
        let is_hoisted = |k: usize| invariant[k] && is_worth_a_branch(&insts[k]);
        let Some(last) = (0..insts.len()).rfind(|&k| is_hoisted(k)) else { return };
        // The work may rely on the assertions before it.
        let moved: Vec<_> = (0..insts.len())
            .map(|k| k <= last && (is_hoisted(k) || invariant[k] && may_assert(&insts[k], self.effects)))
            .collect();
        let exported: List = (0..=last).filter(|&k| moved[k]).flat_map(|k| insts[k].results.iter().copied()).collect();
        let Some(runs) = editor.has_iterations(inst) else {
            let needed: Vec<_> = (0..insts.len()).map(|k| k <= last && invariant[k]).collect();
            return self.hoist_chosen(editor, inst.body_mut(), &needed);
        };
        let mut renaming = Renaming::default();
        editor.b.open();
        (0..=last).filter(|&k| invariant[k]).for_each(|k| editor.b.copy(None, &mut renaming, &insts[k]));
        let computed = editor.b.close(&exported.iter().map(|value| renaming[value]).collect::<List>());
        let blanks = exported.iter().map(|&value| editor.b.blank(editor.b.ty(value))).collect();
        editor.define_by_branch(exported, runs, [computed, Block { results: blanks, ..Block::default() }]);
        let body = inst.body_mut();
        body.insts =
            take(&mut body.insts).into_iter().zip(moved).filter(|(_, moved)| !moved).map(|(inst, _)| inst).collect();
        self.changed = true;
        self.hoist_total(editor, body);
    }
}

/// A loop that only fills or copies an array is better fused.
fn is_worth_a_branch(inst: &Inst) -> bool {
    let computes = |inst: &Inst| is_costly(inst) || matches!(inst.op, Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Sqrt);
    match inst.op {
        Op::For(shape) if shape.carries + shape.sums == 0 => inst.body().any(&mut |inst| computes(inst)),
        _ => is_costly(inst),
    }
}
