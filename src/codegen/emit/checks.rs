//! Checks, their failures, and looking for interruptions.
//!
//! A failure returns its status from every function at once and releases nothing: the context drops all memory.

use super::{ACCESS, Emitter, Word, Words};
use crate::analysis::{Change, Evolution};
use crate::codegen::failure::Cause;
use crate::ir::{Fault, Func, Inst, Op, Ty};
use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F64, I32, I64};
use gradlift_runtime::{Status, Trail, check, layout::WORD, offsets};
use smallvec::smallvec;

/// How many operations may run between two looks for an interruption, outside loops.
const PATIENCE: usize = 1 << 14;
/// The operations that a pass over an array counts as.
pub const SWEEP: usize = PATIENCE / 8;
/// The largest body of a loop that need not look.
const BRIEF_BODY: usize = 64;

/// After the values that a failure shows.
const STATUS: usize = offsets::WORDS + 3 * WORD;

impl Emitter<'_, '_> {
    pub(super) fn check(&mut self, inst: &Inst) -> Words {
        let args = self.all_words(&inst.args);
        match (&inst.op, &args[..]) {
            (Op::Bound, &[index, length]) => {
                self.require(IntCC::UnsignedLessThan, index, length, Cause::Fault(Fault::OutOfBounds))
            }
            (Op::SameLength, &[one, other]) => self.require(IntCC::Equal, one, other, Cause::Fault(Fault::Lengths)),
            (Op::Guard(Fault::Never), _) => {}
            (Op::Guard(fault), [_, ok, shown @ ..]) | (Op::Assert(fault), [ok, shown @ ..]) => {
                self.fail_unless(*ok, Cause::Fault(fault.clone()), shown);
            }
            _ => {
                self.screen(self.ty(inst.subject()), &args);
                return args;
            }
        }
        smallvec![args[0]]
    }

    pub(super) fn probe(&mut self, inst: &Inst) -> Words {
        let (callee, args) = (self.runtime_address("probe", check::probe_address()), self.all_words(&inst.args));
        self.call_address(self.unit.target.isa.default_call_conv(), callee, &args, &[F64])
    }

    fn screen(&mut self, ty: Ty, words: &[Word]) {
        if self.unit.options.guarded {
            return;
        }
        let is_clean = match ty {
            Ty::REAL => self.b.ins().fcmp(FloatCC::Ordered, words[0], words[0]),
            Ty::REAL_LANES => {
                let nans: Words = words.iter().map(|&word| self.mask(FloatCC::Unordered, word, word)).collect();
                let has_nan = self.any_lane(&nans);
                self.not(has_nan)
            }
            _ => {
                let has_nan = self.has_nan(words[1], words[2]);
                self.not(has_nan)
            }
        };
        let retry = self.retry_exit.unwrap_or_else(|| self.cold_label());
        self.retry_exit = Some(retry);
        self.proceed_if(is_clean, retry);
    }

    fn require(&mut self, relation: IntCC, left: Word, right: Word, cause: Cause) {
        let holds = self.compare_ints(relation, left, right);
        self.fail_unless(holds, cause, &[left, right]);
    }

    pub(super) fn fail_unless(&mut self, condition: Word, cause: Cause, shown: &[Word]) {
        let status = self.unit.sites.status(cause, self.span);
        self.leave_unless(condition, |this| {
            this.hand_over(shown);
            this.status(status)
        });
    }

    pub(super) fn pass_on_failure(&mut self, status: Word) {
        let succeeded = self.not(status);
        self.leave_unless(succeeded, |this| {
            if !this.unit.sites.calls.is_shown(this.span) {
                return status;
            }
            // Only the span of this site is read.
            let site = this.unit.sites.status(Cause::Stopped, this.span);
            let (site, note) = (this.status(site), this.runtime_address("note a call", Trail::address()));
            this.call_address(this.unit.target.isa.default_call_conv(), note, &[site, status], &[I32])[0]
        });
    }

    pub(super) fn status(&mut self, status: Status) -> Word {
        self.constant(I32, status.0.into())
    }

    /// Writes words to the context. A constant is made again, so that it stays an immediate in the hot code.
    pub(super) fn hand_over(&mut self, words: &[Word]) {
        let again = |&word: &Word| self.known(word).map_or(word, |known| self.b.ins().iconst(I64, known));
        let (words, place): (Words, _) = (words.iter().map(again).collect(), self.in_context(offsets::WORDS));
        self.store(&words, place);
    }

    /// The status travels through the context, as a block parameter with so many sources would be slow to compile.
    fn leave_unless(&mut self, condition: Word, status: impl FnOnce(&mut Self) -> Word) {
        let (failed, next) = (self.cold_label(), self.label_like_this());
        // Cranelift numbers a branch's first side last. Any earlier, it would cut the range of each live value in two.
        if self.known(condition).is_some() {
            self.branch(condition, (next, &[]), (failed, &[]));
        } else {
            let fails = self.opposite(condition);
            self.b.ins().brif(fails, failed, &[], next, &[]);
        }
        self.enter(failed);
        let (status, place) = (status(self), self.in_context(STATUS));
        self.store(&[status], place);
        let exit = self.failure_exit.unwrap_or_else(|| self.cold_label());
        self.failure_exit = Some(exit);
        self.jump(exit, &[]);
        self.enter(next);
    }

    pub(super) fn write_failure_exits(&mut self) {
        if let Some(exit) = self.failure_exit {
            self.enter(exit);
            let place = self.in_context(STATUS);
            let status = self.load(&[I32], place)[0];
            self.give_up(status);
        }
        if let Some(exit) = self.retry_exit {
            self.enter(exit);
            let status = self.status(Status::RETRY_GUARDED);
            self.give_up(status);
        }
    }

    /// The stack's floor. Another thread may change it.
    fn floor(&mut self) -> Word {
        let place = self.in_context(offsets::FLOOR);
        if self.unit.target.is_x86() {
            // An aligned load is atomic there, and this one can be an operand.
            return self.load_word(place);
        }
        let address = self.address(place);
        self.b.ins().atomic_load(I64, ACCESS, address)
    }

    /// Looks for an interruption.
    pub(super) fn poll(&mut self) {
        self.needs.work = 0;
        let floor = self.floor();
        let may_go_on = self.b.ins().icmp_imm_s(IntCC::SignedGreaterThanOrEqual, floor, 0);
        self.fail_unless(may_go_on, Cause::Stopped, &[]);
    }

    /// Counts an operation. Even without loops, calls can multiply the work beyond any timeout.
    pub(super) fn pace(&mut self) {
        self.needs.work += 1;
        if self.needs.work > PATIENCE {
            self.poll();
        }
    }

    /// At the start of a function. A failure points at its first recursive call.
    pub(super) fn check_recursion(&mut self) {
        let (calls, id) = (self.unit.calls, self.id);
        let group = calls.group(id);
        if !group.recursive {
            return;
        }
        self.func.body.any(&mut |inst| {
            self.span = inst.span;
            matches!(inst.op, Op::Call(callee) if calls.recurs(id, callee))
        });
        if !group.deep {
            return self.poll();
        }
        let top = self.b.ins().get_stack_pointer(I64);
        let floor = self.floor();
        let has_room = self.b.ins().icmp(IntCC::UnsignedGreaterThan, top, floor);
        self.fail_unless(has_room, Cause::Stopped, &[]);
    }
}

/// Whether a counted loop ends soon whatever its input: its body is small and simple, and it has few iterations or
/// steps through an array.
pub fn is_brief(func: &Func, inst: &Inst) -> bool {
    use Op::*;
    let (body, mut size) = (inst.body(), 0);
    let is_heavy = body.any(&mut |inst| {
        size += 1;
        let sweeps = matches!(inst.op, Kernel(_) | ArgExtreme { .. } | Screen | NewShadow | Fork | Rejoin);
        let calls = matches!(inst.op, Call(_) | Parallel(_) | Unary(_) | Binary(_) | Indexed(_) | Normal | Probe);
        size > BRIEF_BODY || inst.op.is_loop() || sweeps || calls
    });
    let is_short = func.values.as_int(inst.count()).is_some_and(|count| count <= SWEEP as i64);
    let mut evolution = Evolution::new(inst);
    // An access in a branch may never run.
    let steps_through_an_array = |inst: &Inst| {
        evolution.record(inst, evolution.derive(inst, &func.values));
        inst.as_access().is_some_and(|access| matches!(evolution.of(access.index), Change::Affine(Some(by)) if by != 0))
    };
    !is_heavy && (is_short || body.insts.iter().any(steps_through_an_array))
}
