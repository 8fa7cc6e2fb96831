//! What each operation gives, and what its having passed shows.

use super::arrays::is_followed;
use super::slice::{inputs, is_real};
use super::terms::{Args, Head, Term};
use super::{HIGHEST_TERM, Walk};
use crate::ir::{Compare, Inst, IntOp, Op, Ty};

/// The elements of a longer literal are not followed.
const LONGEST_LITERAL: usize = 64;

impl Walk<'_, '_> {
    pub(super) fn operation(&mut self, inst: &Inst) {
        let ty = inst.results.first().map_or(Ty::BOOL, |&result| self.values.ty(result));
        let mut known = Args::new();
        if let Some(inputs) = inputs(inst, self.values) {
            let args: Args = inputs.into_iter().map(|arg| self.term(arg)).collect();
            self.shown(inst, &args).into_iter().for_each(|fact| self.assume(fact));
            known.extend(if ty.is_array() {
                self.array_result(inst, ty, &args)
            } else {
                self.scalar_result(inst, ty, &args)
            });
            known.extend((inst.op == Op::Take).then(|| self.terms.element(args[0], args[1])));
        }
        for (k, &result) in inst.results.iter().enumerate() {
            match known.get(k) {
                Some(&term) => self.bind(result, term),
                None => self.bind_unknown(result),
            }
        }
    }

    /// What holds once an operation has run.
    fn shown(&mut self, inst: &Inst, args: &[Term]) -> Option<Term> {
        let zero = self.terms.int(0);
        Some(match (&inst.op, args) {
            (Op::Bound, &[index, length]) => self.terms.within(index, length),
            (Op::SameLength, &[a, b]) => self.terms.equal(a, b),
            (Op::Guard(_), &[_, ok, ..]) | (Op::Assert(_), &[ok, ..]) => ok,
            (Op::Checked(IntOp::Div | IntOp::Rem), &[_, divisor]) => self.comparison(Compare::Ne, divisor, zero),
            // The expanded product hides this.
            (Op::Int(IntOp::Mul) | Op::Checked(IntOp::Mul), &[a, b]) if self.is_thorough => {
                let product = self.terms.times(a, b);
                let [first, second, both] = [a, b, product].map(|int| self.terms.below(zero, int, 0));
                [first, second].into_iter().all(|goal| self.proves(goal, &inst.args)).then_some(both)?
            }
            (Op::ArgExtreme { .. }, &[_, length]) => {
                let found = self.terms.apply(Head::Pure(inst.op.clone()), args);
                self.terms.within(found, length)
            }
            (Op::Len, _) => {
                let length = self.length(inst.subject());
                (self.terms.get(length).0 != &Head::Length).then(|| self.terms.below(zero, length, 0))?
            }
            _ => return None,
        })
    }

    fn scalar_result(&mut self, inst: &Inst, ty: Ty, args: &[Term]) -> Option<Term> {
        Some(match (&inst.op, args) {
            (op, &[passed, ..]) if op.is_check() || matches!(op, Op::StopGradient | Op::Screen) => passed,
            (Op::Int(IntOp::Rem) | Op::Checked(IntOp::Rem), &[a, b])
                if self.is_thorough && self.is_below(a, b, inst) =>
            {
                a
            }
            // Forgetting a high dividend costs less than forgetting the remainder with its range.
            (Op::Int(IntOp::Rem) | Op::Checked(IntOp::Rem), &[a, b]) if self.terms.height(a) > HIGHEST_TERM / 2 => {
                let dividend = self.unknown(Ty::INT);
                self.arithmetic(IntOp::Rem, dividend, b)
            }
            (&(Op::Int(op) | Op::Checked(op)), &[a, b]) => self.arithmetic(op, a, b),
            (&Op::Compare(compare), &[a, b]) if matches!(self.values.ty(inst.subject()), Ty::INT | Ty::TAG) => {
                self.comparison(compare, a, b)
            }
            (Op::And, _) if ty == Ty::BOOL => self.terms.apply(Head::And, args),
            (Op::Or, _) if ty == Ty::BOOL => self.terms.apply(Head::Or, args),
            (Op::Not, &[a]) if ty == Ty::BOOL => self.terms.not(a),
            (Op::Select, &[condition, a, b]) if !is_real(ty) && !ty.is_lanes() => self.select(ty, condition, [a, b]),
            (Op::Len, _) => self.length(inst.subject()),
            (Op::Index, &[array, index]) if is_followed(ty) => self.terms.element(array, index),
            (Op::Index | Op::Field(_) | Op::IsNull | Op::Compare(_) | Op::Select | Op::ArgExtreme { .. }, _) => {
                let atom = self.terms.apply(Head::Pure(inst.op.clone()), args);
                self.typed(atom, ty)
            }
            _ => return None,
        })
    }

    /// The arguments that are reals are left out.
    fn array_result(&mut self, inst: &Inst, ty: Ty, args: &[Term]) -> Option<Term> {
        Some(match (&inst.op, args) {
            (Op::Index, &[array, index]) => self.terms.element(array, index),
            (Op::Field(_), _) => self.terms.apply(Head::Pure(inst.op.clone()), args),
            (Op::Screen | Op::StopGradient, &[same]) => same,
            (Op::Alloc, &[length, ..]) => self.of_length(ty, length),
            (Op::Array, _) => {
                let (length, items) =
                    (self.terms.int(inst.args.len() as i128), if args.len() > LONGEST_LITERAL { &[] } else { args });
                self.array(ty, length, |this, index| this.item_at(ty.element(), items, index))
            }
            (Op::Slice, &[whole, start, length]) => self.array(ty, length, |this, index| {
                let index = this.terms.plus(start, index, 1);
                this.terms.element(whole, index)
            }),
            (Op::Own | Op::Set | Op::Take | Op::Push, &[earlier, ref rest @ ..]) => {
                let before = self.length(inst.subject());
                let length = self.terms.offset(before, (inst.op == Op::Push).into());
                let (written, item) = match (&inst.op, rest) {
                    _ if !ty.element().is_array() => return Some(self.of_length(ty, length)),
                    (Op::Set, &[index, item]) => (index, item),
                    (Op::Push, &[item]) => (before, item),
                    (Op::Take, &[index]) => (index, self.empty(ty.element())),
                    _ => return Some(earlier),
                };
                self.array(ty, length, |this, index| {
                    let (is_written, old) = (this.terms.equal(index, written), this.terms.element(earlier, index));
                    let is_first = inst.op == Op::Push && this.terms.as_int(before) == Some(0);
                    if is_first { item } else { this.select(ty.element(), is_written, [item, old]) }
                })
            }
            _ => return None,
        })
    }

    fn is_below(&mut self, dividend: Term, divisor: Term, inst: &Inst) -> bool {
        let goal = self.terms.within(dividend, divisor);
        self.proves(goal, &inst.args)
    }

    fn arithmetic(&mut self, op: IntOp, a: Term, b: Term) -> Term {
        let terms = &mut self.terms;
        let divisor = terms.as_int(b).and_then(|b| i64::try_from(b).ok()).filter(|&b| b > 0);
        match (op, divisor) {
            (IntOp::Add, _) => terms.plus(a, b, 1),
            (IntOp::Sub, _) => terms.plus(a, b, -1),
            (IntOp::Mul, _) => terms.times(a, b),
            (IntOp::Min | IntOp::Max, _) => {
                let (is_ordered, [low, high]) = (terms.below(a, b, 0), if op == IntOp::Min { [a, b] } else { [b, a] });
                terms.apply(Head::Select, &[is_ordered, low, high])
            }
            (IntOp::Div | IntOp::Rem, Some(divisor)) => {
                let quotient = terms.apply(Head::Quotient(divisor), &[a]);
                if op == IntOp::Div { quotient } else { terms.plus(a, quotient, -divisor) }
            }
            (IntOp::Div, None) => terms.apply(Head::Pure(Op::Int(op)), &[a, b]),
            (IntOp::Rem, None) => {
                let (remainder, zero) = (terms.apply(Head::Pure(Op::Int(op)), &[a, b]), terms.int(0));
                let cases = [terms.below(b, zero, 0), terms.within(remainder, b)];
                let fact = terms.apply(Head::Or, &cases);
                self.assume(fact);
                remainder
            }
        }
    }

    fn comparison(&mut self, compare: Compare, a: Term, b: Term) -> Term {
        match compare {
            Compare::Lt | Compare::Le => self.terms.below(a, b, (compare == Compare::Lt).into()),
            Compare::Eq => self.terms.equal(a, b),
            Compare::Ne => {
                let equal = self.terms.equal(a, b);
                self.terms.not(equal)
            }
        }
    }
}
