//! Allocation, counts and boxes.

use super::{Emitter, Label, Place, Sequence, Word, Words};
use crate::codegen::failure::Cause;
use crate::codegen::ownership::Point;
use crate::ir::{Base, Inst, Op, Ty};
use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::isa::CallConv;
use gradlift_runtime::layout::{Header, WORD};
use gradlift_runtime::pool::{LARGEST_SMALL, class_of};
use gradlift_runtime::{Routine, offsets};
use smallvec::smallvec;
use std::mem::offset_of;

const COUNT: usize = offset_of!(Header, count);

impl Emitter<'_, '_> {
    /// Changes the counts that the plan has for this point.
    pub(super) fn count(&mut self, point: Point) {
        let Some(counts) = self.plan.get(&point) else { return };
        for &value in &counts.retain {
            let object = self.word(value);
            self.retain(object, self.ty(value));
        }
        for &value in &counts.release {
            let object = self.word(value);
            let ty = self.ty(value);
            let holds_others = matches!(ty.base, Base::Box(_)) || ty.is_array() && ty.element().is_heap();
            self.release(object, ty, if counts.is_final && holds_others { Routine::Abandon } else { Routine::Free });
        }
    }

    /// Gives the object's count, or leaves for `otherwise` if it is null.
    pub(super) fn count_of(&mut self, object: Word, otherwise: Label) -> Word {
        if !self.pooled.contains(object) {
            self.proceed_if(object, otherwise);
        }
        self.load_word(Place::at(object, COUNT))
    }

    /// Runs `change` on the count of an object, unless it is null or immortal. `change` may leave for the label.
    fn recount(&mut self, object: Word, ty: Ty, change: impl FnOnce(&mut Self, Word, Label)) {
        if self.known(object).is_some() {
            return;
        }
        let done = self.label(&[]);
        let count = self.count_of(object, done);
        if ty.as_box().is_some() && !self.pooled.contains(object) {
            self.proceed_if(count, done);
        }
        change(self, count, done);
        self.jump(done, &[]);
        self.enter(done);
    }

    fn retain(&mut self, object: Word, ty: Ty) {
        self.unshared.clear();
        self.recount(object, ty, |this, count, _| {
            let more = this.b.ins().iadd_imm_s(count, 1);
            this.store(&[more], Place::at(object, COUNT));
        });
    }

    pub(super) fn release(&mut self, object: Word, ty: Ty, free: Routine) {
        if self.known(object).is_none() {
            let sequence = Sequence::Release { is_box: ty.as_box().is_some(), free };
            self.outlined(sequence, &[object], &[], |this, args| {
                this.decrement(args[0], ty, free);
                Words::new()
            });
        }
    }

    fn decrement(&mut self, object: Word, ty: Ty, free: Routine) {
        self.recount(object, ty, |this, count, done| {
            let (last, fewer) = (this.label(&[]), this.b.ins().iadd_imm_s(count, -1));
            this.proceed_if(fewer, last);
            this.store(&[fewer], Place::at(object, COUNT));
            this.jump(done, &[]);
            this.enter(last);
            let (free, context) = (this.runtime_address(format_args!("{free:?}"), free.address()), this.context());
            this.call_address(this.unit.target.isa.default_call_conv(), free, &[context, object], &[]);
        });
    }

    /// Calls a routine without disturbing any register, and gives the owner and data that it made.
    pub(super) fn run(&mut self, routine: Routine, args: &[Word]) -> Words {
        let context = self.context();
        let address = self.runtime_address(format_args!("{routine:?}"), routine.address());
        self.hand_over(&[&[address], args].concat());
        let stub = self.runtime_address("keeping registers", self.unit.stubs.address(routine));
        self.call_address(CallConv::PreserveAll, stub, &[context], &[]);
        let made = self.load(&[I64; 2], Place::at(context, offsets::MADE));
        self.fail_unless(made[0], Cause::Memory, &[]);
        made
    }

    /// Takes the first block of a free list, or leaves for `empty`.
    pub(super) fn pop_block(&mut self, list: Place, empty: Label) -> Word {
        let block = self.load_word(list);
        self.proceed_if(block, empty);
        let next = self.load_word(Place(block, 0));
        self.store(&[next], list);
        block
    }

    /// An object of a fixed size, with only its header written.
    pub(super) fn new_object(&mut self, size: usize, descriptor: usize) -> Word {
        let (slow, done) = (self.cold_label(), self.label(&[I64]));
        if size <= LARGEST_SMALL {
            let list = self.in_context(offsets::FREE_LISTS + class_of(size) * WORD);
            let block = self.pop_block(list, slow);
            self.jump(done, &[block]);
        } else {
            self.jump(slow, &[]);
        }
        self.enter(slow);
        let size = self.size(size);
        let made = self.run(Routine::NewBlock, &[size]);
        self.jump(done, &made[..1]);

        let object = self.enter(done)[0];
        let header = [self.size(1), self.size(descriptor)];
        self.store(&header, Place(object, 0));
        self.pooled.insert(object);
        object
    }

    pub(super) fn boxed(&mut self, inst: &Inst) -> Words {
        let args = self.all_words(&inst.args);
        let subject = if matches!(inst.op, Op::Pack | Op::PackShadow) { inst.result() } else { inst.subject() };
        let id = self.ty(subject).as_box().expect("the operation is on a box");
        let shape = self.unit.box_shape(id);
        match (&inst.op, &args[..]) {
            (Op::IsNull, &[object]) => smallvec![self.b.ins().icmp_imm_s(IntCC::Equal, object, 0)],
            (&Op::Field(field), &[object]) => {
                self.load(self.word_types(self.ty(inst.result())), Place::at(object, shape.offsets[field]))
            }
            (&Op::FieldCell(field), &[object]) => {
                let cells = self.unit.program.boxes.fields(id)[field].words();
                smallvec![object, self.address(Place::at(object, shape.offsets[field])), self.size(cells)]
            }
            _ => {
                let object = self.new_object(shape.size, std::ptr::from_ref(&shape.layout).expose_provenance());
                self.store(&args, Place::at(object, size_of::<Header>()));
                smallvec![object]
            }
        }
    }
}
