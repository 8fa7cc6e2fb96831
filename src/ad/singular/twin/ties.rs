//! The twin of each operation on reals, and what it makes of a tie there.

use super::Writer;
use crate::ad::companions::Companions;
use crate::ad::singular::corners::{self, Corner};
use crate::ad::singular::motion::HIGHEST_ORDER;
use crate::error::Outcome;
use crate::ir::{Builder, Compare, Inst, Op, Order, Rounding, Ty, Value, Yields};
use gradlift_runtime::math::{Binary, Indexed};

/// The share of their motion by which sides may part, through rounding.
const OF_MOTION: f64 = 1e-9;
const OF_VALUE: f64 = 4.0 * f64::EPSILON;

impl Writer<'_> {
    pub(super) fn alarm_where(&mut self, condition: Value, weight: f64) -> Value {
        let args = [condition, self.b.real(weight), self.b.real(0.0)];
        self.b.op(Op::Select, &args)
    }

    /// One for a tie that can be settled to a side, and NaN if that is being done but the twins do not tell.
    fn soft_alarm_where(&mut self, condition: Value, twins: [Value; 2]) -> Value {
        if !self.all.takes_sides {
            return self.alarm_where(condition, 1.0);
        }
        let (gap, [zero, one]) = (self.b.op(Op::Sub, &twins), [0.0, 1.0].map(|real| self.b.real(real)));
        let nan_or_zero = self.b.op(Op::Mul, &[gap, zero]);
        let weight = self.b.op(Op::Add, &[nan_or_zero, one]);
        self.b.op(Op::Select, &[condition, weight, zero])
    }

    /// A comparison that looks at the twins if it ties and they part.
    pub(super) fn compare_to_side(&mut self, mut inst: Inst) {
        let (sides, twins) = (inst.operands(), inst.operands().map(|side| self.companion(side)));
        let parts = self.parts(sides, twins);
        let alarms = self.soft_alarm_where(parts, twins);
        self.count(alarms);
        inst.args = (0..2).map(|k| self.b.op(Op::Select, &[parts, twins[k], sides[k]])).collect();
        self.b.push(inst);
    }

    /// A kink as a comparison and a choice. Its mean slope would be wrong beside a factor that has taken a side.
    pub(super) fn kink_to_side(&mut self, inst: Inst) -> Outcome<()> {
        let (x, zero, is_less) = (inst.args[0], self.b.real(0.0), self.b.values.fresh(Ty::BOOL));
        let (sides, if_less, otherwise) = match inst.op {
            Op::Min => ([x, inst.args[1]], x, inst.args[1]),
            Op::Max => ([inst.args[1], x], x, inst.args[1]),
            _ => {
                let [negated, twin] = [x, self.companion(x)].map(|real| self.b.op(Op::Neg, &[real]));
                self.bind(negated, twin);
                ([x, zero], negated, x)
            }
        };
        self.compare_to_side(self.b.defining(is_less, Op::Compare(Compare::Lt), &sides));
        self.inst(self.b.defining(inst.result(), Op::Select, &[is_less, if_less, otherwise]))
    }

    /// The position, among those that tie for the extreme, of the most extreme twin.
    pub(super) fn search_to_side(&mut self, mut inst: Inst, largest: bool) {
        let (mut plain, [array, length]) = (inst.clone(), inst.operands());
        plain.renew_results(&mut self.b.values);
        let (twins, first) = (self.companion(array), plain.result());
        self.contest(plain);
        let (extreme, last) = (self.b.op(Op::Index, &[array, first]), if largest { f64::MIN } else { f64::MAX });
        inst.args[0] = self.b.build(length, |b, index| {
            let [element, twin] = [array, twins].map(|array| b.op(Op::Index, &[array, index]));
            let args = [b.compare(Compare::Eq, element, extreme), twin, b.real(last)];
            [b.op(Op::Select, &args)][..].into()
        })[0];
        self.b.push(Inst { certificate: self.b.certificate, ..inst });
    }

    pub(super) fn contest(&mut self, inst: Inst) {
        let ([array, length], best) = (inst.operands(), inst.result());
        self.b.push(inst);
        if self.motion().order == 0 {
            return;
        }
        let arrays = [array, self.companion(array)];
        let [extreme, its_twin] = arrays.map(|array| self.b.op(Op::Index, &[array, best]));
        let (index, _) = self.b.open_for(&[]);
        let [element, twin] = arrays.map(|array| self.b.op(Op::Index, &[array, index]));
        let [position, best] = [index, best].map(|int| self.b.op(Op::ToReal, &[int]));
        let both = [self.parts([element, extreme], [twin, its_twin]), self.b.compare(Compare::Ne, position, best)];
        let matters = self.b.op(Op::And, &both);
        let yields =
            Yields { terms: [self.soft_alarm_where(matters, [twin, its_twin])][..].into(), ..Default::default() };
        let total = self.b.close_for(length, &[], Order::Any, yields).terms[0];
        self.count(total);
    }

    /// Whether two sides are equal and finite, but their twins are not equal.
    fn parts(&mut self, [x, y]: [Value; 2], twins: [Value; 2]) -> Value {
        let b = &mut self.b;
        if b.values.as_real(y) == Some(0.0) {
            let both = [b.compare(Compare::Eq, x, y), b.compare(Compare::Ne, twins[0], y)];
            return b.op(Op::And, &both);
        }
        let distance = |b: &mut Builder, from, to| {
            let difference = b.op(Op::Sub, &[to, from]);
            b.op(Op::Abs, &[difference])
        };
        let share = |b: &mut Builder, share, of| {
            let share = b.real(share);
            b.op(Op::Mul, &[of, share])
        };
        let (gap, zero) = (b.op(Op::Sub, &[x, y]), b.real(0.0));
        let (motion, size, apart) = (distance(b, x, twins[0]), b.op(Op::Abs, &[x]), distance(b, twins[0], twins[1]));
        let slack = [share(b, OF_MOTION, motion), share(b, OF_VALUE, size)];
        let slack = b.op(Op::Add, &slack);
        let stay = b.compare(Compare::Le, apart, slack);
        let both = [b.compare(Compare::Eq, gap, zero), b.op(Op::Not, &[stay])];
        b.op(Op::And, &both)
    }

    pub(super) fn scalar(&mut self, inst: Inst) {
        self.b.push(inst.clone());
        let is_arithmetic = inst.results.len() == 1 && inst.args.iter().all(|&arg| !self.b.ty(arg).is_heap());
        if !is_arithmetic || matches!(inst.op, Op::Host(_)) {
            return self.move_results(&inst);
        }
        let (twins, result) = (self.twins_of(&inst.args), inst.result());
        self.note_square(&inst);
        let mut twin = self.needs(result).then(|| self.on_path(&inst, &twins));
        let is_length = inst.op == Op::Sqrt && self.squares.contains(&inst.subject());
        let corner = if is_length { Some(Corner::Kink) } else { corners::corner(&inst.op) };
        let order = self.motion().order;
        let with_itself = matches!((&inst.op, &inst.args[..]), (Op::Compare(_) | Op::Min | Op::Max, [x, y]) if x == y);
        let matters = |_: &Corner| !with_itself && (order > 0 || corners::corner(&inst.op) == Some(Corner::Pole));
        if let Some(corner) = corner.filter(matters) {
            let [sides, twin_sides] =
                [&inst.args, &twins].map(|args| corners::sides(&mut self.b, &inst.op, args, inst.args[0]));
            let mut alarm = self.parts(sides, twin_sides);
            let condition = match (corner, twin) {
                (Corner::Kink, Some(plain)) if order == 1 && !self.all.takes_sides => {
                    let nan = self.b.real(f64::NAN);
                    twin = Some(self.b.op(Op::Select, &[alarm, nan, plain]));
                    let gap = self.b.op(Op::Sub, &twin_sides);
                    Some(self.b.compare(Compare::Ne, gap, gap))
                }
                _ => self.is_singular_power(&inst),
            };
            alarm = condition.map_or(alarm, |condition| self.b.op(Op::And, &[alarm, condition]));
            let alarms = match inst.op {
                Op::Compare(_) | Op::Abs | Op::Min | Op::Max => self.soft_alarm_where(alarm, twin_sides),
                _ => self.alarm_where(alarm, f64::NAN),
            };
            self.count(alarms);
        }
        self.twins.extend(twin.map(|twin| (result, twin)));
    }

    /// The twin of a result, on the side of any corner that the result is on.
    fn on_path(&mut self, inst: &Inst, twins: &[Value]) -> Value {
        let (b, args) = (&mut self.b, &inst.args);
        let (low, high, if_less, otherwise) = match inst.op {
            Op::Abs => (args[0], b.real(0.0), b.op(Op::Neg, twins), twins[0]),
            Op::Min => (args[0], args[1], twins[0], twins[1]),
            Op::Max => (args[1], args[0], twins[0], twins[1]),
            _ => {
                let twin = b.values.fresh(b.ty(inst.result()));
                b.push(Inst { args: twins.into(), results: [twin][..].into(), ..inst.clone() });
                if inst.op != Op::Sub || inst.rounding == Rounding::Relaxed || !self.has_while {
                    return twin;
                }
                // What a solver has left of its interval may be zero here, and rounding there.
                let share = b.real(OF_VALUE);
                let rounding = b.op(Op::Mul, &[twins[0], share]);
                (b.op(Op::Abs, &[twin]), b.op(Op::Abs, &[rounding]), b.real(0.0), twin)
            }
        };
        let is_less = b.compare(Compare::Lt, low, high);
        b.op(Op::Select, &[is_less, if_less, otherwise])
    }

    /// For a power of zero, whether it lacks any of the derivatives that are taken.
    fn is_singular_power(&mut self, inst: &Inst) -> Option<Value> {
        let (order, exponent) = (self.motion().order.max(1), *inst.args.get(1)?);
        match inst.op {
            Op::Indexed(Indexed::PowInt) => {
                let zero = self.b.int(0);
                Some(self.b.compare(Compare::Lt, exponent, zero))
            }
            Op::Binary(Binary::Pow) if order < HIGHEST_ORDER => {
                let order = self.b.real(order.into());
                Some(self.b.compare(Compare::Le, exponent, order))
            }
            _ => None,
        }
    }

    fn note_square(&mut self, inst: &Inst) {
        let is_square =
            |&arg: &Value| self.squares.contains(&arg) || self.b.values.as_real(arg).is_some_and(|x| x >= 0.0);
        let found = match (&inst.op, &inst.args[..]) {
            (Op::Mul, [x, y]) if x == y => true,
            (Op::Mul | Op::Add, args) => args.iter().all(is_square),
            (Op::MulAdd, [x, y, rest]) => x == y && is_square(rest),
            (Op::Indexed(Indexed::PowInt), &[_, n]) => self.b.values.as_int(n) == Some(2),
            _ => false,
        };
        self.squares.extend(found.then(|| inst.result()));
    }
}
