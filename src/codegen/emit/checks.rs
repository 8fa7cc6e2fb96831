//! Checks, their failures, and looking for interruptions.
//!
//! A failure returns its status from every function at once and releases nothing: the context drops all memory.

use super::{ACCESS, Emitter, Label, Word, Words};
use crate::codegen::failure::Cause;
use crate::ir::{Func, Inst, IntOp, Op, Ty, Value};
use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{I32, I64};
use gradlift_runtime::{Status, offsets};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

/// How many operations may run between two looks for an interruption, outside loops.
const PATIENCE: usize = 1 << 14;
/// The operations that a pass over an array counts as.
pub const SWEEP: usize = PATIENCE / 8;
/// The largest body of a loop that need not look.
const BRIEF_BODY: usize = 64;

/// A cold block, written after the rest.
pub(super) struct Failing {
    label: Label,
    status: Outcome,
    shown: Words,
}

enum Outcome {
    Own(Status),
    Passed(Word),
}

impl Emitter<'_, '_> {
    pub(super) fn check(&mut self, inst: &Inst) -> Words {
        let args = self.all_words(&inst.args);
        match &inst.op {
            Op::Bound => self.require(IntCC::UnsignedLessThan, args[0], args[1], Cause::Index),
            Op::SameLength => self.require(IntCC::Equal, args[0], args[1], Cause::Lengths),
            Op::Guard(fault) => self.fail_unless(args[1], Cause::Fault(fault.clone()), &args[2..]),
            Op::Assert(fault) => self.fail_unless(args[0], Cause::Fault(fault.clone()), &args[1..]),
            _ => {
                self.screen(self.ty(inst.args[0]), &args);
                return args;
            }
        }
        smallvec![args[0]]
    }

    fn screen(&mut self, ty: Ty, words: &[Word]) {
        if self.unit.options.guarded {
            return;
        }
        let is_clean = match ty {
            Ty::REAL => self.b.ins().fcmp(FloatCC::Ordered, words[0], words[0]),
            _ => {
                let has_nan = self.has_nan(words[1], words[2]);
                self.not(has_nan)
            }
        };
        self.leave_unless(is_clean, Outcome::Own(Status::RETRY_GUARDED), &[]);
    }

    fn require(&mut self, relation: IntCC, left: Word, right: Word, cause: Cause) {
        let holds = self.compare_ints(relation, left, right);
        self.fail_unless(holds, cause, &[left, right]);
    }

    pub(super) fn fail_unless(&mut self, condition: Word, cause: Cause, shown: &[Word]) {
        // Even a failure that shows nothing needs a context to report it.
        self.context();
        let status = self.unit.sites.status(cause, self.span);
        self.leave_unless(condition, Outcome::Own(status), shown);
    }

    pub(super) fn pass_on_failure(&mut self, status: Word) {
        let succeeded = self.not(status);
        self.leave_unless(succeeded, Outcome::Passed(status), &[]);
    }

    fn leave_unless(&mut self, condition: Word, status: Outcome, shown: &[Word]) {
        let label = self.cold_label();
        self.failures.push(Failing { label, status, shown: shown.into() });
        self.proceed_if(condition, label, &[]);
    }

    pub(super) fn write_failures(&mut self) {
        if self.failures.is_empty() {
            return;
        }
        self.needs.fails = true;
        let exit = self.label(&[I32]);
        self.b.set_cold_block(exit);
        for Failing { label, status, mut shown } in std::mem::take(&mut self.failures) {
            self.enter(label);
            for word in &mut shown {
                // A constant that is made here again stays an immediate in the hot code.
                *word = self.known(*word).map_or(*word, |known| self.b.ins().iconst(I64, known));
            }
            self.store(&shown, super::Place::at(self.frame.context, offsets::SHOWN));
            let status = match status {
                Outcome::Own(status) => self.constant(I32, status.0.into()),
                Outcome::Passed(status) => status,
            };
            self.jump(exit, &[status]);
        }
        let status = self.enter(exit)[0];
        self.give_up(status);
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
        self.poll_aside();
        self.needs.work = 0;
    }

    /// Looks for an interruption on a path that is rarely taken.
    pub(super) fn poll_aside(&mut self) {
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
    let (body, mut size) = (&inst.blocks[0], 0);
    let is_heavy = body.any(&mut |inst| {
        size += 1;
        let sweeps = matches!(inst.op, Kernel(_) | ArgExtreme { .. } | Screen | NewShadow | Fork | Rejoin);
        let calls = matches!(inst.op, Call(_) | Unary(_) | Binary(_) | Indexed(_) | Normal);
        size > BRIEF_BODY || inst.op.is_loop() || sweeps || calls
    });
    let is_short = func.values.as_int(inst.args[0]).is_some_and(|count| count <= SWEEP as i64);
    !is_heavy && (is_short || steps_through_an_array(func, inst))
}

fn steps_through_an_array(func: &Func, inst: &Inst) -> bool {
    let body = &inst.blocks[0];
    // For each value of the body, whether it differs in every iteration. Those from outside never change.
    let mut steps: FxHashMap<Value, bool> = body.params.iter().map(|&param| (param, param == body.params[0])).collect();
    for inst in &body.insts {
        let arg = |position: usize| steps.get(&inst.args[position]).copied();
        let is_factor = |position: usize| func.values.as_int(inst.args[position]).is_some_and(|factor| factor != 0);
        let result_steps = match inst.op {
            Op::Index | Op::Load | Op::Store | Op::Accumulate | Op::Set | Op::Take if arg(1) == Some(true) => {
                return true;
            }
            Op::Bound | Op::Guard(_) => arg(0) == Some(true),
            Op::Int(op) | Op::Checked(op) => match (op, arg(0), arg(1)) {
                (IntOp::Add | IntOp::Sub, Some(true), None) | (IntOp::Add | IntOp::Sub, None, Some(true)) => true,
                (IntOp::Mul, Some(true), None) => is_factor(1),
                (IntOp::Mul, None, Some(true)) => is_factor(0),
                _ => false,
            },
            _ => false,
        };
        steps.extend(inst.results.iter().map(|&result| (result, result_steps)));
    }
    false
}
