//! Removes the checks that cannot fail, and settles the comparisons of ints that can go only one way.

use super::analysis::{Defs, Ranges};
use super::edit::rewrite;
use crate::ir::{Block, Effects, Func, Inst, IntOp, Op, Ty, Value};
use rustc_hash::FxHashMap;

enum Verdict {
    /// The result is this value.
    Is(Value),
    /// The condition has this truth value.
    Holds(bool),
    /// The arithmetic cannot fail.
    Unchecked(IntOp),
}

pub fn prove_checks(func: &mut Func, _: &Effects) -> bool {
    if !func.body.any(&mut |inst| inst.op.is_check() || matches!(inst.op, Op::Checked(_) | Op::For(_) | Op::If)) {
        return false;
    }
    let defs = Defs::new(func);
    let mut prover = Prover { defs: &defs, ranges: Ranges::new(&defs), verdicts: FxHashMap::default() };
    prover.block(&func.body, None);
    let verdicts = prover.verdicts;
    if verdicts.is_empty() {
        return false;
    }
    rewrite(func, |editor, inst| match inst.results.first().and_then(|result| verdicts.get(result)) {
        Some(&Verdict::Is(value)) => editor.replace(inst.result(), value),
        Some(&Verdict::Holds(truth)) => {
            let known = editor.b.bool(truth);
            editor.replace(inst.result(), known);
        }
        Some(&Verdict::Unchecked(op)) => editor.b.push(Inst { op: Op::Int(op), ..inst }),
        None => editor.b.push(inst),
    });
    true
}

struct Prover<'a> {
    defs: &'a Defs<'a>,
    ranges: Ranges<'a>,
    verdicts: FxHashMap<Value, Verdict>,
}

impl Prover<'_> {
    fn block(&mut self, block: &Block, condition: Option<(Value, bool)>) {
        let mark = self.ranges.mark();
        if let Some((condition, holds)) = condition {
            self.ranges.assume(condition, holds);
        }
        for inst in &block.insts {
            if let Some(verdict) = self.judge(inst) {
                self.verdicts.insert(inst.result(), verdict);
            }
            match inst.op {
                Op::Assert(_) => self.ranges.assume(inst.args[0], true),
                Op::If => {
                    self.block(&inst.blocks[0], Some((inst.args[0], true)));
                    self.block(&inst.blocks[1], Some((inst.args[0], false)));
                }
                _ => inst.blocks.iter().for_each(|body| self.block(body, None)),
            }
        }
        self.ranges.forget_since(mark);
    }

    fn judge(&mut self, inst: &Inst) -> Option<Verdict> {
        let &[a, b, ..] = &inst.args[..] else { return None };
        // A comparison that is folded away would take a possible overflow of its arguments with it.
        let may_overflow =
            |value| matches!(self.defs.op(value), Some((Op::Checked(_), _))) && !self.verdicts.contains_key(&value);
        let is_plain = self.defs.values.ty(a) == Ty::INT && !may_overflow(a) && !may_overflow(b);
        let ranges = &mut self.ranges;
        match inst.op {
            Op::Bound => (ranges.is_at_most(a, b, 1, &[a]) && ranges.is_at_least(a, 0)).then_some(Verdict::Is(a)),
            Op::SameLength => [a, b].into_iter().find(|&kept| ranges.are_equal(a, b, &[kept])).map(Verdict::Is),
            Op::Guard(_) => ranges.decides(b, true, &[a]).then_some(Verdict::Is(a)),
            Op::Checked(op) => {
                let is_safe = match op {
                    IntOp::Div | IntOp::Rem => ranges.is_at_least(b, 1),
                    IntOp::Mul if !self.defs.values.is_constant(b) => {
                        [a, b].into_iter().all(|factor| ranges.is_within(factor, i32::MIN.into(), i32::MAX.into()))
                    }
                    _ => ranges.cannot_overflow(op, a, b),
                };
                is_safe.then_some(Verdict::Unchecked(op))
            }
            Op::Compare(_) if is_plain => {
                [true, false].into_iter().find(|&truth| ranges.decides(inst.result(), truth, &[])).map(Verdict::Holds)
            }
            Op::Int(op @ (IntOp::Min | IntOp::Max)) if is_plain => {
                let (low, high) =
                    [(a, b), (b, a)].into_iter().find(|&(low, high)| ranges.is_at_most(low, high, 0, &[]))?;
                Some(Verdict::Is(if op == IntOp::Min { low } else { high }))
            }
            _ => None,
        }
    }
}
