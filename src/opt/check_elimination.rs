//! Bounds-check elimination, by value ranges. It also removes checks of overflow and of lengths, and folds the
//! comparisons of ints that can go only one way.
//!
//! ```text
//!    for i in 0..len(a) { if i > 0 { a[bound(checked(i - 1), len(a))] } }
//! => for i in 0..len(a) { if i > 0 { a[i - 1] } }
//! ```
//!
//! [`Ranges`] must prove it from the loops, branches and assertions around it, and from checks that stay.

use super::edit::rewrite;
use crate::analysis::{Defs, Ranges};
use crate::ir::{Block, Compare, Effects, Fault, Func, Inst, IntOp, Op, Ty, Value};
use rustc_hash::FxHashMap;

enum Verdict {
    /// The result is this value.
    Is(Value),
    /// The condition has this truth value.
    Holds(bool),
    /// The arithmetic cannot fail.
    Unchecked(IntOp),
    /// The remainder is the dividend, or one divisor away from it: upward for a dividend that may be negative.
    Wraps { upward: bool },
    /// The condition holds when the first of these is below the second.
    Below(Value, Value),
}

pub fn eliminate_checks(func: &mut Func, _: &Effects) -> bool {
    prove(func, false)
}

/// Also spares the division of an index that wraps around, which makes its range harder to see.
pub fn eliminate_checks_and_remainders(func: &mut Func, _: &Effects) -> bool {
    prove(func, true)
}

fn prove(func: &mut Func, wraps: bool) -> bool {
    if !func.body.any(&mut |inst| inst.op.is_check() || matches!(inst.op, Op::Checked(_)) || !inst.blocks.is_empty()) {
        return false;
    }
    let defs = Defs::new(func);
    let mut prover = Prover { defs: &defs, ranges: Ranges::new(&defs), verdicts: FxHashMap::default(), wraps };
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
        Some(&Verdict::Wraps { upward }) => {
            let (b, [dividend, divisor]) = (&mut editor.b, inst.operands());
            let (edge, op) = if upward { (b.int(0), IntOp::Add) } else { (divisor, IntOp::Sub) };
            let (is_below, wrapped) = (b.compare(Compare::Lt, dividend, edge), b.int_op(op, dividend, divisor));
            let [low, high] = if upward { [wrapped, dividend] } else { [dividend, wrapped] };
            let remainder = b.op(Op::Select, &[is_below, low, high]);
            editor.replace(inst.result(), remainder);
        }
        Some(&Verdict::Below(low, high)) => {
            editor.b.push(Inst { op: Op::Compare(Compare::Lt), args: [low, high][..].into(), ..inst });
        }
        None => editor.b.push(inst),
    });
    true
}

struct Prover<'a> {
    defs: &'a Defs<'a>,
    ranges: Ranges<'a>,
    verdicts: FxHashMap<Value, Verdict>,
    wraps: bool,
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
                Op::Assert(_) => self.ranges.assume(inst.condition(), true),
                Op::If => {
                    let [if_true, if_false] = inst.sides();
                    self.block(if_true, Some((inst.condition(), true)));
                    self.block(if_false, Some((inst.condition(), false)));
                }
                Op::While => {
                    self.block(inst.body(), None);
                    self.canonicalize_exit_test(inst);
                }
                _ => inst.blocks.iter().for_each(|body| self.block(body, None)),
            }
        }
        self.ranges.forget_since(mark);
    }

    /// A counter that starts short of a limit and steps by one is short of it for as long as it differs from it.
    fn canonicalize_exit_test(&mut self, inst: &Inst) -> Option<()> {
        let again = inst.condition();
        let (Op::Compare(Compare::Ne), &[a, b]) = self.defs.op(again)? else { return None };
        let carry = inst.carries().find(|carry| carry.next == a || carry.next == b)?;
        let limit = if carry.next == a { b } else { a };
        let (Op::Int(IntOp::Add) | Op::Checked(IntOp::Add), &[from, step]) = self.defs.op(carry.next)? else {
            return None;
        };
        let ordered = |counter| match self.defs.values.as_int(step)? {
            1 => Some((counter, limit)),
            -1 => Some((limit, counter)),
            _ => None,
        };
        let ((first_low, first_high), (low, high)) = (ordered(carry.initial)?, ordered(carry.next)?);
        let is_invariant = self.defs.order(limit) < self.defs.start(carry.param);
        if from == carry.param
            && is_invariant
            && self.ranges.is_at_most(first_low, first_high, 1, &[carry.initial, limit])
        {
            self.verdicts.insert(again, Verdict::Below(low, high));
        }
        Some(())
    }

    fn judge_division(&mut self, inst: &Inst, op: IntOp) -> Option<Verdict> {
        let (mark, [dividend, divisor]) = (self.ranges.mark(), inst.operands());
        self.ranges.assume_iterations(dividend);
        let verdict = self.ranges.is_at_least(divisor, 1).then(|| {
            let low = [0, -1]
                .into_iter()
                .find(|&low| self.wraps && op == IntOp::Rem && self.ranges.spans_two(dividend, low, divisor));
            low.map(|low| Verdict::Wraps { upward: low < 0 })
                .or((inst.op != Op::Int(op)).then_some(Verdict::Unchecked(op)))
        });
        self.ranges.forget_since(mark);
        verdict?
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
            Op::Guard(Fault::Never) => None,
            Op::Guard(_) => ranges.decides(b, true, &[a]).then_some(Verdict::Is(a)),
            Op::Checked(op @ (IntOp::Div | IntOp::Rem)) => self.judge_division(inst, op),
            Op::Int(IntOp::Rem) if self.wraps => self.judge_division(inst, IntOp::Rem),
            Op::Checked(op) => {
                let is_safe = match op {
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
