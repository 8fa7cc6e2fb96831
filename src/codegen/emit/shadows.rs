//! Shadows, as their slot and offset.

use super::checks::SWEEP;
use super::{Emitter, Place, Sequence, Word, Words};
use crate::ir::{Inst, Op};
use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::types::I64;
use gradlift_runtime::Routine;
use gradlift_runtime::layout::{Buffer, Kind, Slot};
use gradlift_runtime::pool::class_of;
use smallvec::smallvec;
use std::mem::offset_of;

const LENGTH: usize = offset_of!(Slot, length);
const CELLS: usize = offset_of!(Slot, cells);
const ORIGIN: usize = offset_of!(Slot, origin);

impl Emitter<'_, '_> {
    pub(super) fn shadow(&mut self, inst: &Inst) -> Words {
        let args = self.all_words(&inst.args);
        match (&inst.op, &args[..]) {
            (Op::NewShadow, _) => self.new_slot(Sequence::NewShadow, &args),
            (Op::Fork, _) => self.new_slot(Sequence::Fork, &args),
            (Op::SliceShadow, &[slot, offset, start]) => smallvec![slot, self.b.ins().iadd(offset, start)],
            (Op::Extend, &[slot, offset, covered]) => self.with_slot(slot, 0, |this| {
                let (old, new) = (this.load_word(Place::at(slot, LENGTH)), this.b.ins().iadd(offset, covered));
                let length = this.b.ins().smax(old, new);
                this.store(&[length], Place::at(slot, LENGTH));
                Words::new()
            }),
            (Op::Rejoin, &[slot, _]) => {
                self.needs.work += SWEEP;
                self.outlined(Sequence::Rejoin, &[slot], &[], |this, args| this.rejoin(args[0]))
            }
            (Op::Cells, &[slot, offset]) => {
                let view = self.with_slot(slot, 2, |this| {
                    let (cells, length) = (this.cells(slot), this.load_word(Place::at(slot, LENGTH)));
                    smallvec![cells, this.b.ins().isub(length, offset)]
                });
                let first = self.element(view[0], offset, Kind::Scalars).plus(size_of::<Buffer>());
                smallvec![view[0], self.address(first), view[1]]
            }
            (Op::Collect, &[slot, _]) => {
                let array = self.with_slot(slot, 2, |this| {
                    let (cells, null) = (this.cells(slot), this.size(0));
                    this.store(&[null], Place::at(slot, CELLS));
                    smallvec![cells, this.load_word(Place::at(slot, LENGTH))]
                });
                smallvec![array[0], self.address(Place::at(array[0], size_of::<Buffer>())), array[1]]
            }
            _ => unreachable!("the operation is one on shadows, with its operands"),
        }
    }

    /// The last argument is its length. Those of a fork are also its origin.
    fn new_slot(&mut self, sequence: Sequence, args: &[Word]) -> Words {
        let slot = self.outlined(sequence, args, &[I64], |this, args| {
            let slot = this.new_object(size_of::<Slot>(), Kind::Slot.descriptor(class_of(size_of::<Slot>())));
            let zero = this.size(0);
            this.store(&args[args.len() - 1..], Place::at(slot, LENGTH));
            this.store(&[zero], Place::at(slot, CELLS));
            this.store(
                if sequence == Sequence::Fork { args } else { std::slice::from_ref(&zero) },
                Place::at(slot, ORIGIN),
            );
            smallvec![slot]
        })[0];
        self.pooled.insert(slot);
        smallvec![slot, self.size(0)]
    }

    fn rejoin(&mut self, slot: Word) -> Words {
        self.with_slot(slot, 0, |this| {
            let (done, cells) = (this.label(&[]), this.load_word(Place::at(slot, CELLS)));
            this.proceed_if(cells, done);
            this.run(Routine::Rejoin, &[slot]);
            this.jump(done, &[]);
            this.enter(done)
        })
    }

    /// Gives the `count` words that `action` does, or zeros if the slot is null.
    fn with_slot(&mut self, slot: Word, count: usize, action: impl FnOnce(&mut Self) -> Words) -> Words {
        if self.pooled.contains(slot) {
            return action(self);
        }
        let (null, done) = (self.cold_label(), self.label(&[I64; 2][..count]));
        self.proceed_if(slot, null);
        let words = action(self);
        self.jump(done, &words);
        self.enter(null);
        let zeros = [self.size(0); 2];
        self.jump(done, &zeros[..count]);
        self.enter(done)
    }

    /// The owner of a slot's cells, which are made if need be.
    fn cells(&mut self, slot: Word) -> Word {
        let (missing, done) = (self.cold_label(), self.label(&[I64]));
        let cells = self.load_word(Place::at(slot, CELLS));
        self.branch(cells, (done, &[cells]), (missing, &[]));
        self.enter(missing);
        let made = self.run(Routine::NewCells, &[slot]);
        self.jump(done, &made[..1]);
        self.enter(done)[0]
    }
}
