//! Arrays, as their owner, data and length.

use super::checks::SWEEP;
use super::{Emitter, Label, Place, Sequence, Word, Words, footprint};
use crate::ir::{Base, Inst, Kernel, LANES, Op, Ty};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64X2, I8, I64};
use cranelift_codegen::ir::{InstBuilder, InstructionData, Opcode};
use gradlift_runtime::layout::{Buffer, Kind, WORD};
use gradlift_runtime::math::random;
use gradlift_runtime::pool::{GRANULE, LARGEST_SMALL, LINE};
use gradlift_runtime::{Routine, kernels, offsets};
use smallvec::smallvec;
use std::mem::offset_of;

const END: usize = offset_of!(Buffer, end);
const LIMIT: usize = offset_of!(Buffer, limit);
/// Constant indices below this go into the address.
const NEAR: i64 = 1 << 24;

fn kind(array: Ty) -> Kind {
    match array.element().base {
        _ if array.element().is_array() => Kind::Arrays,
        Base::Shadow => Kind::Shadows,
        Base::Box(_) => Kind::Boxes,
        _ => Kind::Scalars,
    }
}

impl Emitter<'_, '_> {
    pub(super) fn array(&mut self, inst: &Inst) -> Words {
        let args = self.all_words(&inst.args);
        let ty = self.ty(if matches!(inst.op, Op::Array | Op::Alloc) { inst.result() } else { inst.subject() });
        let (kind, part) = (kind(ty), self.part.unwrap_or(0) * footprint(self.vectors()[0]));
        match (&inst.op, &args[..]) {
            (Op::Array, []) => smallvec![self.size(0); 3],
            (Op::Array, elements) => {
                let length = self.size(inst.args.len());
                let array = self.new_array(length, kind);
                self.store(elements, Place::at(array[0], size_of::<Buffer>()));
                array
            }
            (Op::Alloc, &[length]) => self.new_array(length, kind),
            (Op::Alloc, &[length, ref buffer @ ..]) => self.buffer_or_new_array(length, buffer),
            (Op::Len, &[_, _, length]) => smallvec![length],
            (Op::Index | Op::Load, &[_, data, _, index]) => {
                let place = self.element(data, index, kind).plus(part);
                self.load(self.part_types(self.ty(inst.result())), place)
            }
            (Op::Slice, &[owner, data, _, start, length]) => {
                let start = self.element(data, start, kind);
                smallvec![owner, self.address(start), length]
            }
            (Op::Store | Op::Put, &[_, data, _, index, ref item @ ..]) => {
                let place = self.element(data, index, kind).plus(part);
                self.store(item, place);
                Words::new()
            }
            (Op::Accumulate, &[_, data, _, index, ref terms @ ..]) => {
                let mut place = self.element(data, index, kind).plus(part);
                for &term in terms {
                    let old = self.load(&[self.type_of(term)], place)[0];
                    let sum = match self.negated(term) {
                        Some(plain) => self.b.ins().fsub(old, plain),
                        None => self.b.ins().fadd(term, old),
                    };
                    place = self.store(&[sum], place);
                }
                Words::new()
            }
            (Op::LoadPairs, &[_, data, _, ref firsts @ ..]) => {
                let load = |&first: &Word| {
                    let place = self.element(data, first, kind);
                    self.load(&[F64X2], place)[0]
                };
                let pairs = firsts.iter().map(load).collect();
                self.concatenate(pairs)
            }
            (Op::StorePairs, &[_, data, _, ref rest @ ..]) => {
                let (firsts, lanes) = rest.split_at(LANES / 2);
                for (k, &first) in firsts.iter().enumerate() {
                    let (place, pair) = (self.element(data, first, kind), self.slice_of_lanes(lanes, F64X2, k));
                    self.store(&[pair], place);
                }
                Words::new()
            }
            (Op::Own, array) => self.unshare(array, kind),
            (Op::Push, _) => self.push(&args[..3], &args[3..], kind),
            (Op::Set | Op::Take, &[_, _, _, index, ref item @ ..]) => {
                let mut results: Words = self.unshare(&args, kind)[..3].into();
                let place = self.element(results[1], index, kind);
                let old = self.load(self.word_types(ty.element()), place);
                if inst.op == Op::Set {
                    self.store(item, place);
                    if kind != Kind::Scalars {
                        self.release(old[0], ty.element(), Routine::Free);
                    }
                } else {
                    let blank = vec![self.size(0); kind.stride() / footprint(I64)];
                    self.store(&blank, place);
                    results.extend(old);
                }
                results
            }
            _ => unreachable!("the operation is one on arrays, with its operands"),
        }
    }

    pub(super) fn element(&mut self, data: Word, index: Word, kind: Kind) -> Place {
        let near = |word| self.known(word).filter(|known| (-NEAR..NEAR).contains(known));
        let (varying, fixed) = match self.definition(index) {
            _ if near(index).is_some() => (None, near(index)),
            Some(InstructionData::Binary { opcode: Opcode::Iadd, args: [a, b] | [b, a] }) if near(b).is_some() => {
                (Some(a), near(b))
            }
            _ => (Some(index), None),
        };
        let stride = kind.stride() as i64;
        let base = varying.map_or(data, |index| {
            let key = (data, index, kind);
            self.addresses.get(&key).copied().unwrap_or_else(|| {
                let bytes = self.times(index, stride);
                *self.addresses.entry(key).or_insert(self.b.ins().iadd(data, bytes))
            })
        });
        Place(base, (fixed.unwrap_or(0) * stride) as i32)
    }

    fn buffer_or_new_array(&mut self, length: Word, buffer: &[Word]) -> Words {
        let (other, done) = (self.cold_label(), self.label(&[I64; 2]));
        let fits = self.b.ins().icmp(IntCC::Equal, length, buffer[2]);
        self.branch(fits, (done, &buffer[..2]), (other, &[]));
        self.enter(other);
        let kind = self.size(Kind::Scalars as usize);
        let made = self.run(Routine::NewArray, &[length, kind]);
        self.jump(done, &made);
        let mut array = self.enter(done);
        array.push(length);
        array
    }

    fn new_array(&mut self, length: Word, kind: Kind) -> Words {
        let owner =
            self.outlined(Sequence::NewArray(kind), &[length], &[I64], |this, args| this.new_buffer(args[0], kind))[0];
        self.pooled.insert(owner);
        self.unshared.insert(owner);
        smallvec![owner, self.address(Place::at(owner, size_of::<Buffer>())), length]
    }

    fn new_buffer(&mut self, length: Word, kind: Kind) -> Words {
        let (slow, done) = (self.cold_label(), self.label(&[I64]));
        let (header, longest) = (size_of::<Buffer>(), (LARGEST_SMALL - size_of::<Buffer>()) / kind.stride());
        // A size gives the offset of its free list, and its class as a descriptor holds it, by the same shift.
        const { assert!(WORD == 1 << Kind::BITS) };
        let shift = (GRANULE / WORD).ilog2();
        let lists = self.in_context(offsets::FREE_LISTS);
        let (used, size, list, descriptor);
        if let Some(length) = self.known(length).map(|known| known as usize).filter(|&known| known <= longest) {
            let bytes = (header + length * kind.stride()).next_multiple_of(LINE);
            (used, size) = (self.size(length * kind.stride()), self.size(bytes));
            (list, descriptor) = (lists.plus(bytes >> shift), self.size(kind.descriptor(bytes / GRANULE)));
        } else {
            let is_small = self.b.ins().icmp_imm_s(IntCC::UnsignedLessThanOrEqual, length, longest as i64);
            self.proceed_if(is_small, slow);
            used = self.times(length, kind.stride() as i64);
            let padded = self.b.ins().iadd_imm_s(used, (header + LINE - 1) as i64);
            size = self.b.ins().band_imm_s(padded, -(LINE as i64));
            let class = self.b.ins().ushr_imm_s(size, i64::from(shift));
            (list, descriptor) =
                (Place(self.b.ins().iadd(lists.0, class), lists.1), self.b.ins().iadd_imm_s(class, kind as i64));
        }
        let block = self.pop_block(list, slow);
        let data = self.address(Place::at(block, header));
        let words = [self.size(1), descriptor, self.b.ins().iadd(data, used), self.b.ins().iadd(block, size)];
        self.store(&words, Place(block, 0));
        self.jump(done, &[block]);

        self.enter(slow);
        let kind = self.size(kind as usize);
        let made = self.run(Routine::NewArray, &[length, kind]);
        self.jump(done, &made[..1]);
        self.enter(done)
    }

    fn proceed_if_unshared(&mut self, owner: Word, shared: Label) {
        if self.unshared.contains(&owner) {
            return;
        }
        let count = self.count_of(owner, shared);
        let is_unshared = self.b.ins().icmp_imm_s(IntCC::Equal, count, 1);
        self.proceed_if(is_unshared, shared);
    }

    /// Ends the path on which an array can be changed as it is, and writes the one on which a routine replaces it.
    /// Gives the owner, the data, and whether they were replaced.
    fn keep_or_replace(&mut self, array: &[Word], kind: Kind, slow: Label, routine: Routine) -> Words {
        let (done, no) = (self.label(&[I64, I64, I8]), self.constant(I8, 0));
        self.jump(done, &[array[0], array[1], no]);
        self.enter(slow);

        let kind = self.size(kind as usize);
        let mut made = self.run(routine, &[array[0], array[1], array[2], kind]);
        made.push(self.constant(I8, 1));
        self.jump(done, &made);
        self.enter(done)
    }

    /// Puts the length among what [`Self::keep_or_replace`] gave.
    fn kept_or_replaced(&mut self, mut results: Words, length: Word) -> Words {
        self.pooled.insert(results[0]);
        self.unshared.insert(results[0]);
        results.insert(2, length);
        results
    }

    fn unshare(&mut self, array: &[Word], kind: Kind) -> Words {
        if self.unshared.contains(&array[0]) {
            return smallvec![array[0], array[1], array[2], self.constant(I8, 0)];
        }
        let results = self.outlined(Sequence::Unshare(kind), &array[..3], &[I64, I64, I8], |this, array| {
            let slow = this.cold_label();
            this.proceed_if_unshared(array[0], slow);
            this.keep_or_replace(array, kind, slow, Routine::CopyArray)
        });
        self.kept_or_replaced(results, array[2])
    }

    fn push(&mut self, array: &[Word], element: &[Word], kind: Kind) -> Words {
        let slow = self.cold_label();
        self.proceed_if_unshared(array[0], slow);
        let end = self.element(array[1], array[2], kind);
        let (new_end, limit) = (self.address(end.plus(kind.stride())), self.load_word(Place::at(array[0], LIMIT)));
        let has_room = self.b.ins().icmp(IntCC::UnsignedLessThanOrEqual, new_end, limit);
        self.proceed_if(has_room, slow);
        if kind != Kind::Scalars {
            let (end, owners_end) = (self.address(end), self.load_word(Place::at(array[0], END)));
            let is_vacant = self.b.ins().icmp(IntCC::Equal, end, owners_end);
            self.proceed_if(is_vacant, slow);
        }
        let results = self.keep_or_replace(array, kind, slow, Routine::GrowArray);
        let array = self.kept_or_replaced(results, array[2]);
        let end = self.element(array[1], array[2], kind);
        let new_end = self.store(element, end);
        if kind != Kind::Scalars {
            let new_end = self.address(new_end);
            self.store(&[new_end], Place::at(array[0], END));
        }
        smallvec![array[0], array[1], self.b.ins().iadd_imm_s(array[2], 1)]
    }

    pub(super) fn kernel(&mut self, inst: &Inst) -> Words {
        self.needs.work += SWEEP;
        // A kernel takes each array as its data alone.
        let mut args = Words::new();
        for &arg in &inst.args {
            let words = self.words(arg);
            args.extend_from_slice(if self.ty(arg).is_array() { &words[1..2] } else { &words });
        }
        let level = self.unit.target.level;
        match inst.op {
            Op::ArgExtreme { largest } => {
                args.push(self.size(largest.into()));
                self.call_math("arg_extreme", kernels::arg_extreme_address(level), &args, &[I64])
            }
            Op::Kernel(Kernel::LaneExtremes { largest }) => {
                args.push(self.size(largest.into()));
                self.call_on_lanes("lane_extremes", kernels::lane_extremes_address(level), &args)
            }
            Op::Kernel(Kernel::Normals) => {
                let ints = self.scratch(&[I64; 2 * LANES]);
                self.store(&args, Place(ints, 0));
                self.call_math("normals", random::normals_address(level), &[ints], &[]);
                self.read_scratch(self.vectors())
            }
            Op::Kernel(Kernel::Matrix { product, interleaved, absorbing }) => {
                let (guarded, floor) = (self.unit.options.guarded && absorbing, self.in_context(offsets::FLOOR));
                args.push(self.address(floor));
                self.call_math("matrix", kernels::matrix::address(level, product, interleaved, guarded), &args, &[]);
                // It leaves its work undone if the call is interrupted.
                self.poll();
                Words::new()
            }
            _ => unreachable!("{:?} is not a kernel", inst.op),
        }
    }

    pub(super) fn has_nan(&mut self, data: Word, length: Word) -> Word {
        self.needs.work += SWEEP;
        self.call_math("has_nan", kernels::has_nan_address(self.unit.target.level), &[data, length], &[I8])[0]
    }
}
