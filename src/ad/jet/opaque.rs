//! The series of calls that a jet cannot go through: those with a rule, and reverse derivatives.

use super::super::activity::Request;
use super::super::companions::Companions;
use super::super::{picked, real_mask};
use super::convert::Conversion;
use super::{Jet, with_series};
use crate::error::Outcome;
use crate::ir::{Compare, Derivative, Inst, List, Mask, Mode, Op, Rule, Ty, Value, shape};
use smallvec::smallvec;
use std::sync::Arc;

impl Jet<'_, '_> {
    pub(super) fn ruled(&mut self, rule: &Rule, inst: Inst) {
        let result_types = self.b.values.types(&inst.results);
        let inputs = real_mask(self.expander.program, &self.b.values.types(&inst.args));
        let outputs = real_mask(self.expander.program, &result_types);
        let start =
            |&arg| self.known(arg).map_or(arg, |series| self.convert(Conversion::Start, arg, Some(series), &[]));
        let point: List = inst.args.iter().map(start).collect();
        let values = self.b.inst(inst.op.clone(), &point, Vec::new(), &result_types);

        let (order, weights) = (self.b.offset(self.length, -1), self.recurrence("weights", &[self.length]));
        let varies = |&arg: &Value| rule.jet.is_some() || self.known(arg).is_some();
        let varying: Mask = inst.args.iter().zip(&inputs).map(|(arg, &input)| input && varies(arg)).collect();
        let derivatives = |arg| {
            let series = self.companion(arg);
            self.derivatives(arg, series, weights)
        };
        let given: List = picked(&inst.args, &varying).map(derivatives).collect();
        let types: Vec<_> = picked(&result_types, &outputs).map(Ty::array).collect();
        let found = match rule.jet {
            Some(func) => self.b.inst(Op::Call(func), &[&point[..], &[order], &given].concat(), Vec::new(), &types),
            None => self.integrate(rule, (&point, &varying), order, &given, &types),
        };
        for ((result, value), found) in picked(&inst.results, &outputs).zip(picked(&values, &outputs)).zip(found) {
            let series = self.series_of_derivatives(value, found, weights);
            self.bind(result, series);
        }
        self.b.push(inst);
    }

    /// Since `y' = rule(x, x')`, the derivatives of `y` are the rule's value and its jet of one order less.
    fn integrate(
        &mut self,
        rule: &Rule,
        (point, varying): (&[Value], &[bool]),
        order: Value,
        given: &[Value],
        types: &[Ty],
    ) -> List {
        let (zero, one) = (self.b.int(0), self.b.int(1));
        let any = self.b.compare(Compare::Lt, zero, order);
        self.b.open();
        let lower = self.b.offset(order, -1);
        let (mut args, mut wrt, mut arrays) = (List::from(point), varying.to_vec(), given.iter());
        for (&arg, &varies) in point.iter().zip(varying) {
            if self.expander.program.boxes.holds_reals(self.b.ty(arg)) {
                wrt.push(varies);
                args.push(match varies {
                    true => self.b.op(Op::Index, &[*arrays.next().expect("derivatives for each"), zero]),
                    false => shape::zero_like(self.expander.program, &mut self.b, arg),
                });
            }
        }
        args.push(lower);
        for start in [zero, one] {
            args.extend(given.iter().map(|&array| self.b.op(Op::Slice, &[array, start, lower])));
        }
        let jet = Op::Derive(Arc::new(Derivative { func: rule.tangent, wrt, mode: Mode::Jet }));
        let results: Vec<_> = types.iter().map(|ty| ty.element()).chain(types.iter().copied()).collect();
        let results = self.b.inst(jet, &args, Vec::new(), &results);
        let (firsts, rests) = results.split_at(types.len());
        let prepend = |(&first, &rest): (&Value, &Value)| {
            self.build(order, |jet, index| {
                let is_first = jet.b.compare(Compare::Eq, index, zero);
                jet.b.branch(is_first, |b, is_first| {
                    let before = b.offset(index, -1);
                    smallvec![if is_first { first } else { b.op(Op::Index, &[rest, before]) }]
                })[0]
            })
        };
        let found: List = firsts.iter().zip(rests).map(prepend).collect();
        let if_any = self.b.close(&found);
        self.b.open();
        let none: List = types.iter().map(|&ty| self.b.blank(ty)).collect();
        let if_none = self.b.close(&none);
        self.b.join(any, if_any, if_none)
    }

    /// Coefficient `j` of a result depends on coefficient `i` of a parameter by coefficient `j - i` of the Jacobian. So
    /// transposing the function on series, with seeds and results both reversed, multiplies by the series of `Jᵀ`.
    pub(super) fn of_reverse(&mut self, derivative: &Derivative, inst: Inst) -> Outcome<()> {
        let Mode::Reverse { seeded } = &derivative.mode else { unreachable!("the other modes are expanded first") };
        self.expander.prepare(derivative.func)?;
        let (point, seeds) = inst.args.split_at(derivative.wrt.len());
        let (values, gradients) = inst.results.split_at(seeded.len());
        let given: Mask =
            point.iter().zip(&derivative.wrt).map(|(&arg, &wrt)| wrt || self.known(arg).is_some()).collect();
        let wanted = real_mask(self.expander.program, &self.b.values.types(values));
        let func = with_series(self.expander, Request::new(derivative.func, given.clone(), wanted.clone()))?;

        let mut args = List::from(point);
        args.extend(picked(point, &given).map(|arg| self.companion(arg)));
        args.push(self.length);
        for &seed in seeds {
            let series = self.companion(seed);
            args.push(self.convert(Conversion::Reverse, seed, Some(series), &[]));
        }
        let wrt = point.iter().map(|_| false).chain(picked(&derivative.wrt, &given)).chain([false]).collect();
        let seeded = values.iter().map(|_| false).chain(picked(seeded, &wanted)).collect();
        let mut types = self.b.values.types(values);
        types.extend(
            picked(values, &wanted).chain(gradients.iter().copied()).map(|value| self.series_type(self.b.ty(value))),
        );
        let sweep = Op::Derive(Arc::new(Derivative { func, wrt, mode: Mode::Reverse { seeded } }));
        let mut series = self.b.inst(sweep, &args, Vec::new(), &types).into_iter().skip(values.len());

        self.series.extend(picked(values, &wanted).zip(&mut series));
        for ((&gradient, arg), reversed) in gradients.iter().zip(picked(point, &derivative.wrt)).zip(series) {
            let series = self.convert(Conversion::Reverse, arg, Some(reversed), &[]);
            self.bind(gradient, series);
        }
        self.b.push(inst);
        Ok(())
    }
}
