//! Machine outlining: in a large program, the code that manages memory is written once and called.
//!
//! Its branches and slow paths would otherwise be a third of all blocks, and register allocation pays for each with every
//! value that lives across it. A call takes a nanosecond or two, and innermost loops make none.

use super::{Emitter, Word, Words};
use crate::codegen::failure::Cause;
use crate::codegen::stubs::Stub;
use crate::codegen::target::Target;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, Type};
use cranelift_codegen::isa::CallConv;
use gradlift_runtime::layout::{Kind, WORD};
use gradlift_runtime::{Routine, offsets};

/// Names a piece of code, with all that it depends on besides its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sequence {
    NewArray(Kind),
    Unshare(Kind),
    NewShadow,
    Fork,
    Rejoin,
    Release { is_box: bool, free: Routine },
}

impl Sequence {
    /// One that keeps all registers would have to save them each time, if it has a plain call anywhere.
    fn convention(self, target: &Target) -> CallConv {
        if let Sequence::Release { .. } = self { target.isa.default_call_conv() } else { CallConv::PreserveAll }
    }
}

/// A sequence leaves a word here that is zero if it made nothing, and then its results.
const OUTCOME: usize = offsets::WORDS;

impl Emitter<'_, '_> {
    /// Runs what `write` writes, here or in a function of its own. That can only fail as a routine does.
    pub(super) fn outlined(
        &mut self,
        sequence: Sequence,
        args: &[Word],
        results: &[Type],
        write: impl Fn(&mut Emitter, &[Word]) -> Words,
    ) -> Words {
        let stub = self.outlines.then(|| self.stub(sequence, args.len(), &write)).flatten();
        let Some((address, fails)) = stub else { return write(self, args) };
        let (callee, context) = (self.runtime_address(format_args!("{sequence:?}"), address), self.context());
        self.call_address(sequence.convention(self.unit.target), callee, &[&[context], args].concat(), &[]);
        let outcome = self.in_context(OUTCOME);
        if fails {
            let succeeded = self.load_word(outcome);
            self.fail_unless(succeeded, Cause::Memory, &[]);
        }
        self.load(results, outcome.plus(WORD))
    }

    /// The address of a sequence's function, and whether it can fail. There is none if the system has no memory for it.
    fn stub(
        &mut self,
        sequence: Sequence,
        arity: usize,
        write: &dyn Fn(&mut Emitter, &[Word]) -> Words,
    ) -> Option<(*const u8, bool)> {
        if !self.unit.tables.sequences.contains_key(&sequence) {
            let mut fails = false;
            let stub =
                Stub::procedure(self.unit.target, sequence.convention(self.unit.target), 1 + arity, |b, params| {
                    let mut inner = Emitter::new(self.unit, self.id, self.plan, b, params[0]);
                    let results = write(&mut inner, &params[1..]);
                    inner.report(1, &results);
                    if let Some(exit) = inner.failure_exit {
                        fails = true;
                        inner.enter(exit);
                        inner.report(0, &[]);
                    }
                    inner.unit.target.finish(inner.b);
                });
            self.unit.tables.sequences.insert(sequence, (stub.ok()?, fails));
        }
        self.unit.tables.sequences.get(&sequence).map(|(stub, fails)| (stub.address(), *fails))
    }

    fn report(&mut self, succeeded: u64, results: &[Word]) {
        let (succeeded, outcome) = (self.constant(I64, succeeded), self.in_context(OUTCOME));
        self.store(&[&[succeeded], results].concat(), outcome);
        self.b.ins().return_(&[]);
    }
}
