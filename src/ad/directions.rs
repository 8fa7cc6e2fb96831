//! The derivatives that a loop takes at one point, in a new direction each time, as a Jacobian or a Hessian does.

use super::reverse::Writes;
use super::{Expander, picked};
use crate::error::Outcome;
use crate::ir::{Block, Builder, FuncId, Inst, List, Mask, Op, Value};
use crate::opt::{self, Halves, Knowledge};
use crate::source::Span;
use rustc_hash::FxHashSet;

fn may_sweep(the_loop: &Inst) -> bool {
    the_loop.builds().next().is_some() && the_loop.carries().next().is_none()
}

/// The first result of each such derivative.
pub fn swept(body: &Block) -> FxHashSet<Value> {
    let mut found = FxHashSet::default();
    body.visit(&mut |the_loop| {
        if !may_sweep(the_loop) {
            return;
        }
        let body = &the_loop.blocks[0];
        for inst in &body.insts {
            if let Op::Derive(derivative) = &inst.op
                && picked(&inst.args, &derivative.wrt).any(|point| body.defined().all(|value| value != point))
            {
                found.extend(inst.results.first().copied());
            }
        }
    });
    found
}

impl Expander<'_> {
    /// Splits a function into what is the same for all values of the `varying` parameters, and the rest.
    pub(super) fn halve(&mut self, func: FuncId, varying: &[bool]) -> Outcome<Halves> {
        let funcs = self.called(func);
        let observes_sharing =
            funcs.iter().any(|&func| self.program.funcs[func].body.any(&mut |inst| inst.op == Op::Own));
        let writes = Writes::new(self.program, &funcs);
        let written = |&func: &FuncId| {
            let written = writes.written(func);
            (func, if observes_sharing { written.possible } else { written.likely })
        };
        let unoptimized = funcs.iter().copied().filter(|&func| !self.pure.contains(func)).collect();
        let known = Knowledge { written: funcs.iter().map(written).collect(), observes_sharing, unoptimized };
        let halves = opt::halve(self.program, func, varying, &known);
        self.spend(halves.size).map(|()| halves)
    }

    /// Where a loop calls one of these expansions, gives the primal in it a call of its own, to be hoisted.
    pub(super) fn share_primals(&mut self, func: FuncId, expansions: &FxHashSet<FuncId>) -> Outcome<()> {
        let is_swept = |inst: &Inst| matches!(inst.op, Op::Call(callee) if expansions.contains(&callee));
        if !self.program.funcs[func].body.any(&mut |inst| is_swept(inst)) {
            return Ok(());
        }
        let mut caller = self.program.funcs[func].clone();
        let (mut b, mut outcome) = (Builder::over(caller.values, Span::default()), Ok(()));
        caller.body.visit_mut(&mut |the_loop| {
            if !may_sweep(the_loop) || !the_loop.blocks[0].insts.iter().any(is_swept) {
                return;
            }
            let body = &mut the_loop.blocks[0];
            let inside: FxHashSet<_> = body.defined().collect();
            for inst in b.rewrite(body) {
                match inst.op {
                    Op::Call(callee) if is_swept(&inst) && outcome.is_ok() => {
                        let varying: Mask = inst.args.iter().map(|arg| inside.contains(arg)).collect();
                        outcome = self.call_halves(&mut b, callee, inst, &varying);
                    }
                    _ => b.push(inst),
                }
            }
            *body = b.close(&body.results);
        });
        (self.program.funcs[func].values, self.program.funcs[func].body) = (b.values, caller.body);
        outcome
    }

    fn call_halves(&mut self, b: &mut Builder, callee: FuncId, call: Inst, varying: &[bool]) -> Outcome<()> {
        let Halves { shared, rest, varying_results, .. } = self.halve(callee, varying)?;
        let others = |mask: &[bool]| mask.iter().map(|flag| !flag).collect::<Mask>();
        let mut results: List = picked(&call.results, &others(&varying_results)).collect();
        let types = self.program.funcs[shared].result_types();
        let kept: List = types[results.len()..].iter().map(|&ty| b.values.fresh(ty)).collect();
        // It then moves as a whole.
        self.program.funcs[shared].sealed = true;
        results.extend_from_slice(&kept);
        let args = picked(&call.args, &others(varying)).collect();
        b.push(Inst { op: Op::Call(shared), args, results, ..call.clone() });
        let (args, results) =
            ([&call.args[..], &kept].concat().into(), picked(&call.results, &varying_results).collect());
        b.push(Inst { op: Op::Call(rest), args, results, ..call });
        Ok(())
    }
}
