//! The series of operations on reals.

use super::super::companions::Companions;
use super::super::slopes;
use super::Jet;
use crate::ir::{Inst, List, Op, Rounding, Ty, Value};
use gradlift_runtime::math::Binary;

impl Jet<'_, '_> {
    /// Calls the prelude's `_series_` function of this name.
    pub(super) fn recurrence(&mut self, name: &str, args: &[Value]) -> Value {
        self.b.typed(Op::Call(self.expander.program.series[name]), args, Ty::REAL_ARRAY)
    }

    pub(super) fn constant_term(&mut self, series: Value) -> Value {
        let zero = self.b.int(0);
        self.b.op(Op::Index, &[series, zero])
    }

    pub(super) fn add(&mut self, a: Value, b: Value) -> Value {
        let terms = [a, b].map(|series| self.constant_term(series));
        let (total, one) = (self.b.op(Op::Add, &terms), self.b.real(1.0));
        self.recurrence("combined", &[total, one, a, one, b])
    }

    pub(super) fn scalar(&mut self, inst: Inst) {
        self.b.push(inst.clone());
        let given: Vec<_> = inst.args.iter().map(|&arg| self.known(arg)).collect();
        if given.iter().all(Option::is_none) || matches!(inst.op, Op::Compare(_)) {
            return;
        }
        let series = if inst.op == Op::Screen { self.companion(inst.subject()) } else { self.series_of(&inst, &given) };
        self.bind(inst.result(), series);
    }

    fn series_of(&mut self, inst: &Inst, given: &[Option<Value>]) -> Value {
        let point =
            inst.args.iter().zip(given).map(|(&arg, series)| series.map_or(arg, |series| self.constant_term(series)));
        let point: List = point.collect();
        self.b.rounding = inst.rounding;
        let constant = self.b.op(inst.op.clone(), &point);
        self.b.rounding = Rounding::Strict;

        // An operation needs a recurrence of its own if its slope is made from its result, or leads back to it.
        let (name, varying) = match (&inst.op, given) {
            (Op::Mul | Op::Scale, [Some(_), Some(_)]) => ("product", 2),
            (Op::Div | Op::Over, [_, Some(_)]) => ("quotient", 2),
            (Op::Sqrt, _) => ("sqrt", 1),
            (Op::Binary(Binary::Pow), [_, None]) => ("pow", 1),
            (Op::Binary(Binary::Pow), _) => ("pow_varying", 2),
            (Op::Binary(function), _) => (function.name(), 2),
            (Op::Unary(function), _) => (function.name(), 1),
            (Op::Indexed(function), _) => (function.name(), 1),
            _ => ("", 0),
        };
        if !self.expander.program.series.contains_key(name) {
            return self.by_chain_rule(inst, given, constant);
        }
        let operand = |(k, &arg)| if k < varying { self.companion(arg) } else { arg };
        let args: List = [constant].into_iter().chain(inst.args.iter().enumerate().map(operand)).collect();
        self.recurrence(name, &args)
    }

    fn by_chain_rule(&mut self, inst: &Inst, given: &[Option<Value>], constant: Value) -> Value {
        let (one, mut terms) = (self.b.real(1.0), Vec::new());
        for (k, series) in given.iter().enumerate().filter_map(|(k, series)| Some((k, (*series)?))) {
            if !inst.op.is_special() && !matches!(inst.op, Op::MulAdd | Op::ScaleAdd) {
                terms.push((self.scale(inst, k, one), series));
                continue;
            }
            // The slope varies, and its series alone may be out of range. So it is applied to the rate of change.
            let rate = self.recurrence("rate", &[series]);
            let change = self.constant_term(rate);
            self.bind(change, rate);
            let scaled = self.scale(inst, k, change);
            let scaled = self.companion(scaled);
            terms.push((one, self.recurrence("integral", &[constant, scaled])));
        }
        if let [(factor, series)] = terms[..] {
            return self.recurrence("scaled", &[constant, factor, series]);
        }
        let combine = |(a, x), (b, z)| (one, self.recurrence("combined", &[constant, a, x, b, z]));
        terms.into_iter().reduce(combine).expect("an argument has a series").1
    }

    /// Writes [`slopes::scale`] together with its series.
    fn scale(&mut self, inst: &Inst, k: usize, change: Value) -> Value {
        self.b.open();
        let scaled = slopes::scale(&mut self.b, inst, k, change);
        self.b.close(&[]).insts.into_iter().for_each(|step| self.scalar(step));
        self.b.rounding = Rounding::Strict;
        scaled
    }
}
