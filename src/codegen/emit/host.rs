//! Calls of the host's functions.

use super::{Emitter, Place, Words};
use crate::codegen::failure::Cause;
use crate::ir::{HostCall, Inst};
use cranelift_codegen::ir::types::I64;
use gradlift_runtime::Routine;
use gradlift_runtime::layout::Kind;
use std::sync::Arc;

impl Emitter<'_, '_> {
    pub(super) fn host(&mut self, call: &Arc<HostCall>, inst: &Inst) -> Words {
        let args = self.all_words(&inst.args);
        let types: Vec<_> = inst.results.iter().flat_map(|&result| self.word_types(self.ty(result))).copied().collect();
        let room = self.scratch(&vec![I64; args.len().max(types.len()).max(1)]);
        self.store(&args, Place(room, 0));
        // The site of its failure keeps the call alive for as long as the code.
        let (run, this) = (HostCall::run as *const u8, Arc::as_ptr(call).cast());
        let (callee, this) = (self.runtime_address("host", run), self.runtime_address(&call.name, this));
        let succeeded = self.call_address(self.unit.target.isa.default_call_conv(), callee, &[this, room], &[I64]);
        self.fail_unless(succeeded[0], Cause::Host(call.clone()), &[]);
        // It may have taken any time.
        self.poll();

        let (given, mut results) = (self.read_scratch(&types), Words::new());
        for &result in &inst.results {
            let words = &given[results.len()..][..self.ty(result).words()];
            if let &[owner, data, length] = words {
                let kind = self.size(Kind::Scalars as usize);
                results.extend(self.run(Routine::CopyArray, &[owner, data, length, kind]));
                results.push(length);
            } else {
                results.extend_from_slice(words);
            }
        }
        results
    }
}
