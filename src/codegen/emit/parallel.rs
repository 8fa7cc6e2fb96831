//! Parallel loops, which run in blocks.

use super::checks::SWEEP;
use super::{Emitter, Place, Words};
use crate::ir::{Inst, ParallelLoop};
use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I32, I64};
use gradlift_runtime::layout::WORD;

impl Emitter<'_, '_> {
    /// The body's arguments lie in scratch, before room for its sums. One block is a plain call.
    pub(super) fn parallel_loop(&mut self, parallel: &ParallelLoop, inst: &Inst) {
        let [work, count, ref captures @ ..] = inst.args[..] else { unreachable!("it has its work and its count") };
        let (first, count) = (self.size(0), self.word(count));
        let args = [&[first, count], &self.all_words(captures)[..]].concat();
        let (context, sums) = (self.context(), inst.results.len());
        let scratch = self.scratch(&vec![I64; args.len() + 2 * sums]);
        let results = self.store(&args, Place(scratch, 0));
        let (results, body) = (self.address(results), self.import(parallel.func));

        let (several, done) = (self.label(&[]), self.label(&[I32]));
        let is_one = self.b.ins().icmp_imm_s(IntCC::SignedLessThanOrEqual, count, parallel.block as i64);
        self.proceed_if(is_one, several);
        let call = self.b.ins().call(body, &[context, scratch, results]);
        let status = Words::from(self.b.inst_results(call));
        self.jump(done, &status);

        self.enter(several);
        let plan = self.unit.plan(parallel);
        let (plan, body, work) = (self.size(plan), self.b.ins().func_addr(I64, body), self.word(work));
        let run = self.runtime_address("run in blocks", gradlift_runtime::split::address());
        let convention = self.unit.target.isa.default_call_conv();
        let status = self.call_address(convention, run, &[context, scratch, results, plan, body, work], &[I32]);
        self.jump(done, &status);

        let (status, needs) = (self.enter(done)[0], self.unit.needs[parallel.func]);
        self.unshared.clear();
        self.needs.include(needs);
        self.needs.work += SWEEP + needs.work;
        self.pass_on_failure(status);
        let scratch = self.scratch(&[]);
        let sums = self.load(&vec![F64; sums], Place::at(scratch, args.len() * WORD));
        self.bind(&inst.results, &sums);
    }
}
