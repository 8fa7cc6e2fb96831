//! The derivatives that a loop takes at one point, in a new direction each time, as a Jacobian or a Hessian does.

use super::{Expander, picked, spread};
use crate::analysis::Writes;
use crate::error::Outcome;
use crate::ir::{Block, Builder, FuncId, List, Mask, Op, Value};
use crate::opt::{self, Halves, Knowledge};
use rustc_hash::{FxHashMap, FxHashSet};

/// The first result of each such derivative, and which of its arguments the loop changes.
pub fn swept(body: &Block) -> FxHashMap<Value, Mask> {
    let mut found = FxHashMap::default();
    body.visit(&mut |the_loop| {
        if the_loop.builds().next().is_none() || the_loop.carries().next().is_some() {
            return;
        }
        let (body, mut inside) = (&the_loop.blocks[0], None);
        for inst in &body.insts {
            let Op::Derive(derivative) = &inst.op else { continue };
            let inside: &FxHashSet<_> = inside.get_or_insert_with(|| body.defined().collect());
            let varying: Mask = inst.args.iter().map(|arg| inside.contains(arg)).collect();
            if picked(&varying, &derivative.wrt).any(|varies| !varies) {
                found.extend(inst.results.first().map(|&result| (result, varying)));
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

    /// The expansions that run in two copies of a function, and must give the same bits in both.
    pub(super) fn copied_expansions(&self) -> FxHashSet<FuncId> {
        let mut copied = FxHashSet::default();
        for func in self.program.reachable(&self.reversed) {
            self.program.funcs[func].body.visit(&mut |inst| {
                if let Op::Derive(derivative) = &inst.op {
                    copied.extend(self.expansions.get(derivative).copied());
                }
            });
        }
        copied
    }

    /// Makes a swept expansion only call its halves. The loop then hoists the first, and takes the second into its lanes
    /// unless that `is_copied`.
    pub(super) fn share_primal(&mut self, id: FuncId, varying: &[bool], is_copied: bool) -> Outcome<()> {
        let Halves { shared, rest, varying_results, .. } = self.halve(id, varying)?;
        let funcs = &mut self.program.funcs;
        (funcs[shared].sealed, funcs[rest].sealed) = (true, is_copied);
        let mut b = Builder::new(funcs[id].body.insts.first().map(|inst| inst.span).unwrap_or_default());
        let params = b.params(&funcs[id].param_types());
        let fixed: List = params.iter().zip(varying).filter(|(_, varies)| !**varies).map(|(&param, _)| param).collect();
        let found = b.inst(Op::Call(shared), &fixed, Vec::new(), &funcs[shared].result_types());
        let (known, kept) = found.split_at(varying_results.iter().filter(|varies| !**varies).count());
        let others = b.inst(Op::Call(rest), &[&params, kept].concat(), Vec::new(), &funcs[rest].result_types());
        let mut known = known.iter().copied();
        let results: List =
            spread(&varying_results, others).into_iter().filter_map(|other| other.or_else(|| known.next())).collect();
        funcs[id] = b.finish(funcs[id].name.clone(), &results);
        Ok(())
    }
}
