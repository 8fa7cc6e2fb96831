//! Moving reals into, out of and across lanes, whatever the width of a vector.

use super::{Emitter, Word, Words};
use crate::codegen::x86::Intrinsic;
use crate::ir::{Inst, LANES, Op, Ty, Value};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64X2, F64X8, I64X2};
use cranelift_codegen::ir::{self as clif, InstBuilder, InstructionData, Opcode, Type};
use cranelift_codegen::isa::CallConv;
use smallvec::smallvec;

impl Emitter<'_, '_> {
    /// The types of the vectors that lanes take.
    pub(super) fn vectors(&self) -> &'static [Type] {
        self.unit.target.vectors
    }

    pub(super) fn intrinsic(&mut self, intrinsic: Intrinsic, args: &[Word], result: Type) -> Word {
        let callee = self.intrinsics.get(&(intrinsic, result, self.type_of(args[0]))).copied().unwrap_or_else(|| {
            let signature = self.signature_for(CallConv::PreserveAll, args, &[result]);
            let name = clif::ExternalName::user(self.b.func.declare_imported_user_function(intrinsic.name()));
            let callee =
                self.b.import_function(clif::ExtFuncData { name, signature, colocated: true, patchable: false });
            self.intrinsics.insert((intrinsic, result, self.type_of(args[0])), callee);
            callee
        });
        let call = self.b.ins().call(callee, args);
        self.b.inst_results(call)[0]
    }

    /// Joins vectors side by side until they are as wide as the target's.
    pub(super) fn concatenate(&mut self, mut parts: Words) -> Words {
        while self.type_of(parts[0]) != self.vectors()[0] {
            let wider = self.type_of(parts[0]).by(2).expect("the target has such vectors");
            parts = parts.chunks(2).map(|halves| self.intrinsic(Intrinsic::Concat, halves, wider)).collect();
        }
        parts
    }

    /// The `k`-th vector of this type among the lanes.
    pub(super) fn slice_of_lanes(&mut self, lanes: &[Word], ty: Type, k: usize) -> Word {
        let within = (self.type_of(lanes[0]).bytes() / ty.bytes()) as usize;
        let key = (lanes[k / within], ty, k % within);
        if within == 1 {
            return key.0;
        }
        self.slices.get(&key).copied().unwrap_or_else(|| {
            let part = self.size(key.2);
            let slice = self.intrinsic(Intrinsic::Part, &[key.0, part], ty);
            *self.slices.entry(key).or_insert(slice)
        })
    }

    /// Combines the upper half of the lanes with the lower until a vector of this type is left.
    pub(super) fn fold_lanes(&mut self, lanes: &[Word], ty: Type, combine: fn(&mut Self, Word, Word) -> Word) -> Word {
        let (low, high) = lanes.split_at(lanes.len() / 2);
        let halved: Words = match self.type_of(lanes[0]) {
            _ if lanes.len() > 1 => low.iter().zip(high).map(|(&low, &high)| combine(self, low, high)).collect(),
            whole if whole == ty => return lanes[0],
            whole => {
                let half = whole.lane_type().by(whole.lane_count() / 2).expect("a vector has halves");
                let [low, high] = [0, 1].map(|k| self.slice_of_lanes(lanes, half, k));
                smallvec![combine(self, low, high)]
            }
        };
        self.fold_lanes(&halved, ty, combine)
    }

    pub(super) fn splat(&mut self, value: Value) -> Words {
        let (word, vectors) = (self.word(value), self.vectors());
        let lane = self.lane(word);
        smallvec![self.b.ins().splat(vectors[0], lane); vectors.len()]
    }

    /// The vector of lanes that is being translated, from a real or a bool for each lane.
    pub(super) fn join_lanes(&mut self, values: &[Value]) -> Words {
        if let Some(shuffled) = self.shuffle(values) {
            return smallvec![shuffled];
        }
        let width = LANES / self.vectors().len();
        let first = width * self.part.unwrap_or(0);
        let pair = |pair: &[Value]| {
            let words = self.all_words(pair);
            let [low, high] = [words[0], words[1]].map(|word| self.lane(word));
            let low = self.in_vector(low);
            self.b.ins().insertlane(low, high, 1)
        };

        let pairs = values[first..][..width].chunks(2).map(pair).collect();
        self.concatenate(pairs)
    }

    /// One instruction, if the reals are lanes of at most two vectors. Any other real counts as a vector of its own.
    fn shuffle(&mut self, values: &[Value]) -> Option<Word> {
        (self.vectors() == [F64X8] && self.ty(values[0]) == Ty::REAL).then_some(())?;
        let (mut sources, mut indices) = (Words::new(), [0.0; LANES]);
        for (index, word) in indices.iter_mut().zip(self.all_words(values)) {
            let (source, lane) = self.origin(word).unwrap_or((word, 0));
            sources.extend((!sources.contains(&source)).then_some(source));
            *index = f64::from_bits(if source == sources[0] { lane } else { LANES as u64 + lane });
        }
        (sources.len() <= 2).then_some(())?;
        let vector = |word| if self.type_of(word) == F64X8 { word } else { self.b.ins().splat(F64X8, word) };
        let [low, high] = [sources[0], sources[sources.len() - 1]].map(vector);
        let indices = self.constant_lanes(&indices);
        Some(self.intrinsic(Intrinsic::Lookup, &[indices, low, high], F64X8))
    }

    /// The wide vector that a real was taken from, and its lane there.
    fn origin(&self, real: Word) -> Option<(Word, u64)> {
        let InstructionData::BinaryImm8 { opcode: Opcode::Extractlane, arg: pair, imm } = self.definition(real)? else {
            return None;
        };
        let InstructionData::Call { func_ref, args, .. } = self.definition(pair)? else { return None };
        let (Some(Intrinsic::Part), &[whole, part]) =
            (Intrinsic::of(self.b.func, func_ref), args.as_slice(&self.b.func.dfg.value_lists))
        else {
            return None;
        };
        Some((whole, 2 * self.known(part)?.cast_unsigned() + u64::from(imm)))
    }

    /// Whether any lane of a mask is on.
    pub(super) fn any_lane(&mut self, masks: &[Word]) -> Word {
        let mask = self.fold_lanes(masks, self.vectors()[0], |this, low, high| this.b.ins().bor(low, high));
        let mask = self.reinterpret(self.type_of(mask).as_int(), mask);
        self.b.ins().vany_true(mask)
    }

    pub(super) fn across_lanes(&mut self, inst: &Inst) -> Word {
        let lanes = self.all_words(&inst.args);
        match inst.op {
            Op::Lane(lane) => {
                let pair = self.slice_of_lanes(&lanes, F64X2, lane / 2);
                if self.ty(inst.result()) == Ty::REAL {
                    return self.b.ins().extractlane(pair, lane as u8 % 2);
                }
                let masks = self.reinterpret(I64X2, pair);
                let mask = self.b.ins().extractlane(masks, lane as u8 % 2);
                self.b.ins().icmp_imm_s(IntCC::NotEqual, mask, 0)
            }
            Op::SumLanes => {
                let pair = self.fold_lanes(&lanes, F64X2, |this, low, high| this.b.ins().fadd(low, high));
                let [even, odd] = [0, 1].map(|lane| self.b.ins().extractlane(pair, lane));
                self.b.ins().fadd(even, odd)
            }
            _ => self.any_lane(&lanes),
        }
    }
}
