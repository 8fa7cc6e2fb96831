//! Rules for ints, bools and checks. A check that would fail is left to fail.

use super::{SHORT, Simplifier};
use crate::ir::{Compare, Fault, Inst, IntOp, LANES, List, Op, Ty, Value};
use std::cmp::Ordering;

impl Simplifier<'_> {
    pub(super) fn fold_int(&mut self, op: IntOp, checked: bool, [a, b]: [Value; 2]) -> Option<Value> {
        let same_kind = |op| if checked { Op::Checked(op) } else { Op::Int(op) };
        Some(match (op, self.int(a), self.int(b)) {
            (_, Some(a), Some(b)) => self.b.int(op.evaluate(a, b)?),
            (IntOp::Add | IntOp::Sub, _, Some(0)) | (IntOp::Mul | IntOp::Div, _, Some(1)) => a,
            (IntOp::Mul, _, Some(0)) | (IntOp::Rem, _, Some(1)) => self.b.int(0),
            (IntOp::Div | IntOp::Rem, _, Some(1..)) if checked => self.op(Op::Int(op), &[a, b]),
            (IntOp::Max, _, Some(0)) => self.as_length(a)?,
            (IntOp::Min | IntOp::Max, ..) if a == b => a,
            (IntOp::Sub, ..) if a == b => self.b.int(0),
            (IntOp::Sub, _, Some(offset)) => {
                let offset = self.b.int(offset.checked_neg()?);
                self.op(same_kind(IntOp::Add), &[a, offset])
            }
            (IntOp::Add, _, Some(second)) => {
                let &[base, first] = self.args_of(a, &Op::Int(IntOp::Add))? else { return None };
                let offset = self.b.int(self.int(first)?.checked_add(second)?);
                self.op(same_kind(IntOp::Add), &[base, offset])
            }
            (IntOp::Add, ..) => [(a, b), (b, a)].into_iter().find_map(|(difference, added)| {
                let &[whole, taken] = self.args_of(difference, &Op::Int(IntOp::Sub))? else { return None };
                (taken == added).then_some(whole)
            })?,
            (IntOp::Sub, ..) => match (self.args_of(a, &Op::Int(IntOp::Add)), self.args_of(b, &Op::Int(IntOp::Sub))) {
                (Some(&[same, rest] | &[rest, same]), _) if same == b => rest,
                (_, Some(&[same, rest])) if same == a => rest,
                _ => return None,
            },
            _ => return None,
        })
    }

    pub(super) fn fold_logic(&mut self, op: &Op, args: &[Value], ty: Ty) -> Option<Value> {
        if let (Op::Compare(Compare::Eq), &[length, wanted]) = (op, args)
            && self.width(length) == Some(wanted)
        {
            return Some(self.b.bool(true));
        }
        let truth = |value: Value| self.b.values.bits(value).map(|bits| bits != 0);
        Some(match (op, args) {
            (Op::ToInt, &[x]) => self.b.int(self.real(x).filter(|x| x.abs() < i64::MAX as f64)? as i64),
            (&Op::Compare(compare), &[a, b]) => {
                let order = match (self.real(a).zip(self.real(b)), self.int(a).zip(self.int(b))) {
                    (Some((a, b)), _) => a.partial_cmp(&b),
                    (_, Some((a, b))) => Some(a.cmp(&b)),
                    _ if a == b && matches!(self.b.ty(a), Ty::INT | Ty::TAG | Ty::BOOL) => Some(Ordering::Equal),
                    _ if compare == Compare::Le && self.int(a) == Some(0) => {
                        return self.args_of(b, &Op::Len).is_some().then(|| self.b.bool(true));
                    }
                    _ => return None,
                };
                self.b.values.constant(ty, compare.holds(order).into())
            }
            (Op::And | Op::Or, &[a, b]) if a == b => a,
            (Op::And | Op::Or, &[a, b]) => [b, a][usize::from(truth(b)? == (*op == Op::And))],
            (Op::Not, &[a]) => match truth(a) {
                Some(known) => self.b.values.constant(ty, (!known).into()),
                None => match self.def(a).map(|inst| (&inst.op, &inst.args[..]))? {
                    (Op::Not, &[opposite]) => opposite,
                    (&Op::Compare(compare), &[x, y]) if self.b.ty(x) == Ty::INT => match compare {
                        Compare::Eq => self.op(Op::Compare(Compare::Ne), &[x, y]),
                        Compare::Ne => self.op(Op::Compare(Compare::Eq), &[x, y]),
                        Compare::Lt => self.op(Op::Compare(Compare::Le), &[y, x]),
                        Compare::Le => self.op(Op::Compare(Compare::Lt), &[y, x]),
                    },
                    _ => return None,
                },
            },
            (Op::Select, &[_, a, b]) if a == b => a,
            (Op::Select, &[condition, a, b]) if let Some(known) = truth(condition) => [b, a][usize::from(known)],
            (Op::Select, &[condition, a, b]) if let Some(&[opposite]) = self.args_of(condition, &Op::Not) => {
                self.op(Op::Select, &[opposite, b, a])
            }
            (Op::Select, &[condition, a, b]) if ty == self.b.ty(condition) => match (truth(a), truth(b)) {
                (Some(true), _) => self.op(Op::Or, &[condition, b]),
                (_, Some(false)) => self.op(Op::And, &[condition, a]),
                (Some(false), _) => {
                    let opposite = self.op(Op::Not, &[condition]);
                    self.op(Op::And, &[opposite, b])
                }
                _ => return None,
            },
            _ => return None,
        })
    }

    pub(super) fn fold_check(&mut self, inst: &mut Inst) -> Option<Value> {
        let [a, b] = inst.operands();
        match inst.op {
            Op::Bound => {
                let b = self.width(b).unwrap_or(b);
                inst.args.copy_from_slice(&[a, b]);
                let fits = self.int(a).zip(self.int(b)).is_some_and(|(index, length)| (0..length).contains(&index));
                (fits || matches!(self.args_of(a, &Op::Bound), Some(&[_, length]) if length == b)).then_some(a)
            }
            Op::SameLength => {
                let (a, b) = (self.latest(a), self.latest(b));
                inst.args.copy_from_slice(&[a, b]);
                if a == b {
                    return Some(a);
                }
                // An assertion stays without being used, which frees the result to be the constant.
                let short = [a, b].into_iter().find(|&length| self.is_short(length))?;
                // That is for the sake of unrolling, and would only keep a loop that stays from being fused.
                if self.growth.keeps_lanes && self.int(short) >= Some(LANES as i64) {
                    return None;
                }
                let same = self.op(Op::Compare(Compare::Eq), &[a, b]);
                self.require(Fault::Lengths, &[same, a, b]);
                Some(short)
            }
            Op::Guard(_) if self.repeats_a_guard(inst) => Some(a),
            Op::Guard(Fault::Never) => {
                matches!(inst.args[..], [_, _, kept, ..] if self.int(kept).is_some()).then_some(a)
            }
            _ if self.int(b) != Some(1) => None,
            _ => Some(self.latest(a)),
        }
    }

    /// Whether a guard's int has just passed the same one, as among the tests before a nest.
    fn repeats_a_guard(&self, guard: &Inst) -> bool {
        let before = |later: &Inst| self.def(later.passed()).filter(|inst| matches!(inst.op, Op::Guard(_)));
        let mut chain = std::iter::successors(before(guard), |&later| before(later)).take(16);
        chain.any(|earlier| earlier.args[1..] == guard.args[1..] && earlier.op == guard.op)
    }

    pub(super) fn is_short(&self, length: Value) -> bool {
        self.int(length).is_some_and(|length| (0..=SHORT as i64).contains(&length))
    }

    pub(super) fn require(&mut self, fault: Fault, args: &[Value]) {
        self.inst(self.b.unwritten(Op::Assert(fault), args, List::new()));
    }

    /// Records a check that shows an int to be a length.
    pub(super) fn note_length_check(&mut self, inst: &Inst) {
        let pairs = match (&inst.op, &inst.args[..]) {
            (Op::SameLength, &[a, b]) => [(a, b), (b, a)],
            (Op::Guard(_), &[count, ok, ..]) => match self.args_of(ok, &Op::Compare(Compare::Le)) {
                Some(&[zero, tested]) if tested == count && self.int(zero) == Some(0) => [(count, count); 2],
                _ => return,
            },
            _ => return,
        };
        for (length, other) in pairs {
            // Otherwise a length that is the same in every iteration would seem to vary.
            if self.places[other].depth <= self.places[length].depth && !self.b.values.is_constant(length) {
                self.note_latest(length, inst.result());
            }
        }
    }

    fn note_latest(&mut self, length: Value, latest: Value) {
        self.assumed.push((length, self.checked.next(length)));
        self.checked.set(length, latest);
    }

    /// An int as the latest check on it passed it on.
    pub(super) fn latest(&mut self, length: Value) -> Value {
        let length = self.width(length).unwrap_or(length);
        let latest = self.checked.get(length);
        if latest != length {
            // The shortcut keeps long chains of checks linear.
            self.note_latest(length, latest);
        }
        self.replaced.get(latest)
    }

    /// The constant length of a slice such as `a[i..i + 3]`. Its start carries the check, so its elements stay safe.
    fn width(&mut self, length: Value) -> Option<Value> {
        let &[end, start] = self.args_of(length, &Op::Int(IntOp::Sub))? else { return None };
        let start = self.def(start).filter(|check| matches!(check.op, Op::Guard(_)))?.passed();
        let split = |value: Value| match self.def(value).map(|inst| (&inst.op, &inst.args[..])) {
            Some((Op::Int(IntOp::Add) | Op::Checked(IntOp::Add), &[base, n])) if self.int(n).is_some() => {
                (Some(base), self.int(n))
            }
            _ if self.int(value).is_some() => (None, self.int(value)),
            _ => (Some(value), Some(0)),
        };
        let ((base, low), (same, high)) = (split(start), split(end));
        let width = high?.checked_sub(low?).filter(|&width| base == same && width >= 0)?;
        Some(self.b.int(width))
    }

    /// The latest form of an int that is known not to be negative.
    pub(super) fn as_length(&mut self, value: Value) -> Option<Value> {
        let latest = self.latest(value);
        (latest != value || self.args_of(value, &Op::Len).is_some()).then_some(latest)
    }
}
