//! Instruments the operations that speak of derivatives.

use super::mirror::Mirror;
use super::{Manner, probes};
use crate::ad::companions::Companions;
use crate::ad::spread;
use crate::error::Outcome;
use crate::ir::{Compare, Derivative, Inst, List, Mode, Op, Rule, Value, shape};
use gradlift_runtime::check::Action;
use std::sync::Arc;

impl Mirror<'_, '_> {
    pub fn derivative(&mut self, derivative: &Arc<Derivative>, inst: Inst) -> Outcome<()> {
        if !self.manner.echo {
            self.rehearse(derivative, &inst.args);
        }
        let expansion = self.checker.expander.expansion(derivative, inst.span)?;
        let args = self.with_companions(&inst.args);
        self.call_in_place_of(inst, expansion, Manner { echo: true, ..self.manner }, args);
        Ok(())
    }

    /// Runs the function that is differentiated, with its argument moving on top of whatever moves already.
    fn rehearse(&mut self, derivative: &Derivative, args: &[Value]) {
        let (point, directions) = args.split_at(derivative.wrt.len());
        let directions =
            spread(&derivative.wrt, directions.iter().copied().filter(|_| derivative.mode == Mode::Forward));
        let mut args: List = point.into();
        for ((&value, &wrt), direction) in point.iter().zip(&derivative.wrt).zip(directions) {
            if !self.needs(value) {
                continue;
            }
            let companion = self.companion(value);
            args.push(match direction {
                Some(direction) => {
                    shape::assert_same_shape(self.checker.expander.program, &mut self.b, value, direction);
                    self.checker.each(&mut self.b, Action::Follow, &[value, companion, direction, direction])
                }
                None if wrt => self.checker.each(&mut self.b, Action::Perturb, &[value, companion]),
                None => companion,
            });
        }
        let manner = Manner { echo: false, still: false };
        let (results, companions) = self.checker.call(&mut self.b, derivative.func, manner, &args);
        self.checker.observe(&mut self.b, Action::ObserveInner, &results, &companions);
    }

    fn frozen(&mut self, value: Value) -> Value {
        let companion = self.companion(value);
        self.checker.each(&mut self.b, Action::Freeze, &[value, companion])
    }

    pub fn stop_gradient(&mut self, inst: Inst) {
        let frozen = self.frozen(inst.subject());
        self.bind(inst.result(), frozen);
        self.b.push(inst);
    }

    /// Neither the function nor its rule is differentiated, so both run still. The rule turns companions into companions.
    pub fn ruled(&mut self, rule: &Rule, inst: Inst) {
        let still = Manner { still: true, ..self.manner };
        let given = self.companions_of(&inst.args);
        if self.manner.still {
            let args = inst.args.iter().copied().chain(given).collect();
            return self.call_in_place_of(inst, rule.func, still, args);
        }
        self.moved();
        let frozen: List = self.accompanied(&inst.args).iter().map(|&arg| self.frozen(arg)).collect();
        let moved = self.moved();
        let (point, results) = (inst.args.clone(), self.accompanied(&inst.results));
        self.call_in_place_of(inst, rule.func, still, [&point[..], &frozen].concat().into());
        let plain = self.companions_of(&results);

        // A rule may fail where nothing needs it, as that of a `fixpoint` of data does if it does not contract.
        self.b.open();
        let unmoved: List = given.iter().map(|&tangent| self.fresh(tangent)).collect();
        let args = [&point[..], &given, &frozen, &unmoved].concat();
        let (tangents, blames) = self.checker.call(&mut self.b, rule.tangent, still, &args);
        let adopt = |k: usize| {
            shape::assert_same_shape(self.checker.expander.program, &mut self.b, results[k], tangents[k]);
            self.checker.each(&mut self.b, Action::Adopt, &[results[k], plain[k], tangents[k], blames[k]])
        };
        let adopted: List = (0..results.len()).map(adopt).collect();
        let if_moved = self.b.close(&adopted);
        self.b.open();
        let if_still = self.b.close(&plain);
        let companions = self.b.join(moved, if_moved, if_still);
        results.into_iter().zip(companions).for_each(|(result, companion)| self.bind(result, companion));
    }

    fn moved(&mut self) -> Value {
        let (probe, zero) = (self.checker.probes.add(&self.b, Action::Moved, false, None), self.b.real(0.0));
        let flag = probes::call(&mut self.b, probe, &[], zero);
        self.b.op(Op::Compare(Compare::Ne), &[flag, zero])
    }
}
