//! Translates one function to Cranelift's IR.
//!
//! Each value is a few machine words: one for a scalar or box, two for a shadow, three for an array, and one, two
//! or four vectors for lanes. Cranelift's optimiser is off, so what is written here is what runs.

mod arrays;
mod checks;
mod control;
mod functions;
mod host;
mod ints;
mod lanes;
mod objects;
mod outlining;
mod parallel;
mod reals;
mod shadows;
mod special;
mod vectors;

pub use functions::{Convention, function};
pub use outlining::Sequence;

use super::ownership::Plan;
use super::unit::{Needs, Unit};
use super::x86::Intrinsic;
use crate::ir::{Func, FuncId, Inst, Op, Ty, Value};
use crate::source::Span;
use cranelift_codegen::ir::types::{F64, F64X2, I8, I64, I64X2};
use cranelift_codegen::ir::{self as clif, BlockArg, InstBuilder, InstructionData, MemFlagsData, Opcode, Type};
use cranelift_entity::{EntitySet, SecondaryMap};
use cranelift_frontend::FunctionBuilder;
use gradlift_runtime::layout::{Kind, WORD};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

type Word = clif::Value;
type Words = SmallVec<[Word; 4]>;
type Label = clif::Block;

/// Vectors are aligned only as their elements are.
const ACCESS: MemFlagsData = MemFlagsData::new().with_notrap();

/// An address, as a word and a constant.
#[derive(Clone, Copy)]
struct Place(Word, i32);

impl Place {
    fn at(base: Word, offset: usize) -> Place {
        Place(base, 0).plus(offset)
    }

    fn plus(self, bytes: usize) -> Place {
        Place(self.0, self.1 + bytes as i32)
    }
}

struct Emitter<'a, 'unit> {
    unit: &'a mut Unit<'unit>,
    id: FuncId,
    func: &'a Func,
    plan: &'a Plan,
    b: FunctionBuilder<'a>,
    frame: functions::Frame,
    bindings: SecondaryMap<Value, Words>,
    /// References that are known to be objects of the pool.
    pooled: EntitySet<Word>,
    /// Owners that are known to have a count of one.
    unshared: FxHashSet<Word>,
    /// The elements whose addresses the current block has, by their data and index. Each use folds the sum in again.
    addresses: FxHashMap<(Word, Word, Kind), Word>,
    /// Likewise the parts that it has taken out of wide vectors.
    slices: FxHashMap<(Word, Type, usize), Word>,
    /// By the types of their result and first argument.
    intrinsics: FxHashMap<(Intrinsic, Type, Type), clif::FuncRef>,
    failure_exit: Option<Label>,
    retry_exit: Option<Label>,
    imports: FxHashMap<FuncId, clif::FuncRef>,
    signatures: FxHashMap<clif::Signature, clif::SigRef>,
    needs: Needs,
    /// The vector of lanes that is being translated, if they are taken one at a time.
    part: Option<usize>,
    overlaps: std::cell::OnceCell<crate::analysis::Overlaps>,
    /// Whether code that manages memory is [outlined](outlining) here.
    outlines: bool,
    /// Of the instruction being translated.
    span: Span,
}

/// The bytes that a word takes in memory.
fn footprint(ty: Type) -> usize {
    WORD.max(ty.bytes() as usize)
}

fn block_args(words: &[Word]) -> SmallVec<[BlockArg; 8]> {
    words.iter().map(|&word| word.into()).collect()
}

impl Emitter<'_, '_> {
    /// Translates an instruction that has no blocks and is not a call.
    fn operation(&mut self, inst: &Inst) {
        use Op::*;
        let words = match inst.op {
            Add | Sub | Mul | Div | Neg | MulAdd | Scale | ScaleAdd | Sqrt | Abs | Floor | Ceil | Min | Max => {
                smallvec![self.arithmetic(inst)]
            }
            Unary(_) | Binary(_) | Indexed(_) | Uniform | Normal => self.special_function(inst),
            Flush => smallvec![self.flush(inst.subject())],
            Splat => self.splat(inst.subject()),
            Join => self.join_lanes(&inst.args),
            Lane(_) | SumLanes | AnyLane => smallvec![self.across_lanes(inst)],
            Compare(_) | And | Or | Not | Select => smallvec![self.logic(inst)],
            // A loop may have counted this already.
            Int(_) if !self.bindings[inst.result()].is_empty() => return,
            Int(_) | Checked(_) | ToReal | ToInt | Bits => smallvec![self.integer(inst)],
            Bound | SameLength | Guard(_) | Assert(_) | Screen => self.check(inst),
            Array | Alloc | Len | Index | Load | LoadPairs | Slice | Store | Put | StorePairs | Accumulate | Set
            | Take | Push | Own => self.array(inst),
            ArgExtreme { .. } | Kernel(_) => self.kernel(inst),
            Pack | PackShadow | Field(_) | FieldCell(_) | IsNull => self.boxed(inst),
            NewShadow | Fork | Rejoin | Extend | SliceShadow | Cells | Collect => self.shadow(inst),
            Host(ref call) => self.host(call, inst),
            Probe => self.probe(inst),
            Hold | Track | Endless => Words::new(),
            If | For(_) | While | Call(_) | Parallel(_) | Derive(_) | Ruled(_) | Checkpoint(_) | StopGradient
            | Chance(_) | Over => {
                unreachable!("{:?} is not a plain operation", inst.op)
            }
        };
        match (self.part, &inst.results[..]) {
            (Some(part), &[result]) if self.ty(result).is_lanes() => {
                self.bindings[result].insert_from_slice(part, &words)
            }
            _ => self.bind(&inst.results, &words),
        }
    }

    fn ty(&self, value: Value) -> Ty {
        self.func.values.ty(value)
    }

    fn word_types(&self, ty: Ty) -> &'static [Type] {
        self.unit.target.word_types(ty)
    }

    /// Shares the words out among the values.
    fn bind(&mut self, values: &[Value], mut words: &[Word]) {
        for &value in values {
            let own =
                words.split_off(..self.word_types(self.ty(value)).len()).expect("there are words for every value");
            self.bindings[value] = own.into();
        }
    }

    /// A constant is made afresh at each use, where it becomes an immediate or a load and holds no register.
    fn words(&mut self, value: Value) -> Words {
        let Some(bits) = self.func.values.bits(value).filter(|_| self.bindings[value].is_empty()) else {
            let part = self.part.filter(|_| self.ty(value).is_lanes());
            return self.bindings[value][part.map_or(0..self.bindings[value].len(), |part| part..part + 1)].into();
        };
        let types = self.part_types(self.ty(value));
        let bits = if self.ty(value) == Ty::BOOL_LANES && bits != 0 { u64::MAX } else { bits };
        smallvec![self.constant(types[0], bits); types.len()]
    }

    /// The types of the words of a value that are being translated.
    fn part_types(&self, ty: Ty) -> &'static [Type] {
        if ty.is_lanes() && self.part.is_some() { &self.vectors()[..1] } else { self.word_types(ty) }
    }

    fn word(&mut self, value: Value) -> Word {
        self.words(value)[0]
    }

    fn all_words(&mut self, values: &[Value]) -> Words {
        values.iter().flat_map(|&value| self.words(value)).collect()
    }

    fn constant(&mut self, ty: Type, bits: u64) -> Word {
        match ty {
            _ if ty.is_vector() => self.constant_lanes(&[f64::from_bits(bits); 8][..ty.lane_count() as usize]),
            F64 if bits == 0 => self.b.ins().f64const(0.0),
            // One load, where `f64const` would go through an integer register.
            F64 => {
                let vector = self.constant(F64X2, bits);
                self.b.ins().extractlane(vector, 0)
            }
            _ => self.b.ins().iconst(ty, bits.cast_signed()),
        }
    }

    fn constant_lanes(&mut self, reals: &[f64]) -> Word {
        let pooled = self.b.func.dfg.constants.insert(reals.iter().flat_map(|real| real.to_le_bytes()).collect());
        self.b.ins().vconst(F64.by(reals.len() as u32).expect("there are such vectors"), pooled)
    }

    fn size(&mut self, size: usize) -> Word {
        self.constant(I64, size as u64)
    }

    fn type_of(&self, word: Word) -> Type {
        self.b.func.dfg.value_type(word)
    }

    fn definition(&self, word: Word) -> Option<InstructionData> {
        let dfg = &self.b.func.dfg;
        dfg.value_def(word).inst().map(|inst| dfg.insts[inst])
    }

    /// The value of an integer constant.
    fn known(&self, word: Word) -> Option<i64> {
        match self.definition(word)? {
            InstructionData::UnaryImm { opcode: Opcode::Iconst, imm } => Some(imm.bits()),
            _ => None,
        }
    }

    fn load_word(&mut self, place: Place) -> Word {
        self.b.ins().load(I64, ACCESS, place.0, place.1)
    }

    fn load(&mut self, types: &[Type], mut place: Place) -> Words {
        let load = |&ty: &Type| {
            let word = self.b.ins().load(ty, ACCESS, place.0, place.1);
            place = place.plus(footprint(ty));
            // Cranelift folds a load into an SSE comparison even if it is not aligned, which faults. Casts hide it.
            if ty != F64X2 || !self.unit.target.is_x86() || self.unit.target.level.has_fma() {
                return word;
            }
            let bits = self.reinterpret(I64X2, word);
            self.reinterpret(F64X2, bits)
        };
        types.iter().map(load).collect()
    }

    /// Gives the place after the words.
    fn store(&mut self, words: &[Word], mut place: Place) -> Place {
        for &word in words {
            let ty = self.type_of(word);
            let wide = if ty == I8 { self.b.ins().uextend(I64, word) } else { word };
            self.b.ins().store(ACCESS, wide, place.0, place.1);
            place = place.plus(footprint(ty));
        }
        place
    }

    fn address(&mut self, Place(base, offset): Place) -> Word {
        if offset == 0 { base } else { self.b.ins().iadd_imm_s(base, i64::from(offset)) }
    }

    fn context(&mut self) -> Word {
        self.needs.context = true;
        self.frame.context
    }

    fn in_context(&mut self, offset: usize) -> Place {
        Place::at(self.context(), offset)
    }

    fn label(&mut self, types: &[Type]) -> Label {
        let label = self.b.create_block();
        types.iter().for_each(|&ty| _ = self.b.append_block_param(label, ty));
        label
    }

    fn cold_label(&mut self) -> Label {
        let label = self.b.create_block();
        self.b.set_cold_block(label);
        label
    }

    /// A label that receives these values.
    fn label_for(&mut self, values: &[Value]) -> Label {
        let types: Vec<_> = values.iter().flat_map(|&value| self.word_types(self.ty(value))).copied().collect();
        self.label(&types)
    }

    /// Continues at a label, and gives its parameters.
    fn enter(&mut self, label: Label) -> Words {
        self.b.switch_to_block(label);
        self.addresses.clear();
        self.slices.clear();
        self.b.block_params(label).into()
    }

    fn jump(&mut self, label: Label, words: &[Word]) {
        self.b.ins().jump(label, &block_args(words));
    }

    /// Goes to `yes` if the condition is not zero.
    fn branch(&mut self, condition: Word, yes: (Label, &[Word]), no: (Label, &[Word])) {
        let (condition, negated) = self.without_negation(condition);
        let (yes, no) = if negated { (no, yes) } else { (yes, no) };
        match self.known(condition) {
            Some(0) => self.jump(no.0, no.1),
            Some(_) => self.jump(yes.0, yes.1),
            None => _ = self.b.ins().brif(condition, yes.0, &block_args(yes.1), no.0, &block_args(no.1)),
        }
    }

    /// A label that is cold if the current block is.
    fn label_like_this(&mut self) -> Label {
        let here = self.b.current_block().expect("a block is open");
        if self.b.func.layout.is_cold(here) { self.cold_label() } else { self.label(&[]) }
    }

    /// Carries on if the condition is not zero, and else leaves for the label.
    fn proceed_if(&mut self, condition: Word, otherwise: Label) {
        let next = self.label_like_this();
        self.branch(condition, (next, &[]), (otherwise, &[]));
        self.enter(next);
    }
}
