//! Loops that run in blocks.

use super::checks::SWEEP;
use super::{Emitter, Place, Words};
use crate::ir::{Inst, Split};
use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I32, I64};
use gradlift_runtime::layout::WORD;

impl Emitter<'_, '_> {
    /// The body's arguments lie in scratch, before room for its sums. One block is a plain call.
    pub(super) fn split_loop(&mut self, split: &Split, inst: &Inst) {
        let mut args = Words::from_elem(self.size(0), 1);
        args.extend(self.all_words(&inst.args[1..]));
        let (context, sums) = (self.context(), inst.results.len());
        let scratch = self.scratch(&vec![I64; args.len() + 2 * sums]);
        let results = self.store(&args, Place(scratch, 0));
        let (results, body) = (self.address(results), self.import(split.func));

        let (several, done) = (self.label(&[]), self.label(&[I32]));
        let is_one = self.b.ins().icmp_imm_s(IntCC::SignedLessThanOrEqual, args[1], split.block as i64);
        self.proceed_if(is_one, several);
        let call = self.b.ins().call(body, &[context, scratch, results]);
        let status = Words::from(self.b.inst_results(call));
        self.jump(done, &status);

        self.enter(several);
        let plan = self.unit.plan(split);
        let (plan, body, work) = (self.size(plan), self.b.ins().func_addr(I64, body), self.word(inst.args[0]));
        let run = self.runtime_address("run in blocks", gradlift_runtime::split::address());
        let convention = self.unit.target.isa.default_call_conv();
        let status = self.call_address(convention, run, &[context, scratch, results, plan, body, work], &[I32]);
        self.jump(done, &status);

        let (status, needs) = (self.enter(done)[0], self.unit.needs[split.func]);
        self.unshared.clear();
        self.needs.include(needs);
        self.needs.work += SWEEP + needs.work;
        self.pass_on_failure(status);
        let scratch = self.scratch(&[]);
        let sums = self.load(&vec![F64; sums], Place::at(scratch, args.len() * WORD));
        self.bind(&inst.results, &sums);
    }
}
