//! Small functions written by hand: the ways into the runtime's routines, and into the host's own functions.

use super::link::{Image, Object, Symbol};
use super::target::Target;
use crate::error::Outcome;
use cranelift_codegen::Context;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I64, I64X2};
use cranelift_codegen::ir::{AbiParam, InstBuilder, MemFlagsData, Signature, Type, Value};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use gradlift_runtime::layout::{Buffer, Kind, Slot, WORD};
use gradlift_runtime::math::Level;
use gradlift_runtime::pool::{GRANULE, LINE};
use gradlift_runtime::{Routine, offsets};
use std::mem::offset_of;

/// How many words are read from the context: a routine, and its arguments.
const REQUEST: usize = 5;
/// The most cells that are cleared faster than all registers are saved.
const FEW_CELLS: i64 = 64;
const ACCESS: MemFlagsData = MemFlagsData::new().with_notrap();

/// The ways into the routines, compiled once per process.
///
/// Each takes the context, where the routine and its arguments are written. It keeps every register and needs no argument
/// in one, so that a rare call in a hot loop costs the loop no spill and no move.
pub struct Stubs {
    any: Stub,
    new_cells: Stub,
}

impl Stubs {
    pub fn new(target: &Target) -> Outcome<Stubs> {
        let define = |write: &dyn Fn(&mut FunctionBuilder, Value)| {
            Stub::procedure(target, CallConv::PreserveAll, 1, |mut b, params| {
                write(&mut b, params[0]);
                b.ins().return_(&[]);
                target.finish(b);
            })
        };
        let any = define(&|b, context| call_routine(b, context, target.isa.default_call_conv()))?;
        let new_cells = define(&|b, context| make_few_cells(b, context, any.address().addr()))?;
        Ok(Stubs { any, new_cells })
    }

    pub fn address(&self, routine: Routine) -> *const u8 {
        if routine == Routine::NewCells { &self.new_cells } else { &self.any }.address()
    }
}

/// A function that can be called until it is dropped.
pub struct Stub(Image);

impl Stub {
    /// A C function that calls `callee` with its own arguments and then `last`, and gives the result.
    pub fn partial(callee: *const (), params: &[Type], last: *const (), result: Type) -> Outcome<Stub> {
        let target = Target::get(Level::detect(), false);
        let mut own = Signature::new(target.isa.default_call_conv());
        own.params.extend(params.iter().copied().map(AbiParam::new));
        own.returns.push(AbiParam::new(result));
        let mut longer = own.clone();
        longer.params.push(AbiParam::new(I64));
        Stub::new(target, own, |mut b, params| {
            let [callee, last] = [callee, last].map(|address| b.ins().iconst(I64, address.expose_provenance() as i64));
            let longer = b.import_signature(longer);
            let call = b.ins().call_indirect(longer, callee, &[params, &[last]].concat());
            let results = b.inst_results(call).to_vec();
            b.ins().return_(&results);
            target.finish(b);
        })
    }

    /// A function of this many words that returns nothing.
    pub(super) fn procedure(
        target: &Target,
        convention: CallConv,
        words: usize,
        write: impl FnOnce(FunctionBuilder, &[Value]),
    ) -> Outcome<Stub> {
        Stub::new(target, signature(convention, words), write)
    }

    fn new(target: &Target, signature: Signature, write: impl FnOnce(FunctionBuilder, &[Value])) -> Outcome<Stub> {
        let (mut code, mut scratch) = (Context::new(), FunctionBuilderContext::new());
        code.func.signature = signature;
        let mut b = FunctionBuilder::new(&mut code.func, &mut scratch);
        let block = b.create_block();
        b.append_block_params_for_function_params(block);
        b.switch_to_block(block);
        let params = b.block_params(block).to_vec();
        write(b, &params);
        let object = Object::compile(&mut code, &*target.isa, Symbol::from_u32(0))?;
        Image::link(&target.isa, [&object].into_iter()).map(Stub)
    }

    pub fn address(&self) -> *const u8 {
        self.0.address(Symbol::from_u32(0))
    }
}

fn signature(call_conv: CallConv, words: usize) -> Signature {
    Signature { params: vec![AbiParam::new(I64); words], returns: Vec::new(), call_conv }
}

fn load(b: &mut FunctionBuilder, base: Value, offset: usize) -> Value {
    b.ins().load(I64, ACCESS, base, offset as i32)
}

fn store(b: &mut FunctionBuilder, word: Value, base: Value, offset: usize) {
    b.ins().store(ACCESS, word, base, offset as i32);
}

/// A routine can take long, so after an interruption it seems to have made nothing.
fn call_routine(b: &mut FunctionBuilder, context: Value, convention: CallConv) {
    let mut args: Vec<_> = (0..REQUEST).map(|word| load(b, context, offsets::WORDS + word * WORD)).collect();
    let (routine, address) =
        (b.import_signature(signature(convention, REQUEST)), std::mem::replace(&mut args[0], context));
    b.ins().call_indirect(routine, address, &args);
    let [floor, made] = [offsets::FLOOR, offsets::MADE].map(|offset| load(b, context, offset));
    let interrupted = b.ins().sshr_imm_s(floor, 63);
    let made = b.ins().band_not(made, interrupted);
    store(b, made, context, offsets::MADE);
}

/// Does [`Routine::NewCells`] if the slot is short and a block is free, and else goes on to the stub for `any` routine.
fn make_few_cells(b: &mut FunctionBuilder, context: Value, any: usize) {
    let [short, free, clear, cleared, slow, done] = [(); 6].map(|()| b.create_block());
    let slot = load(b, context, offsets::WORDS + WORD);
    let length = load(b, slot, offset_of!(Slot, length));
    let is_short = b.ins().icmp_imm_s(IntCC::UnsignedLessThanOrEqual, length, FEW_CELLS);
    b.ins().brif(is_short, short, &[], slow, &[]);

    b.switch_to_block(short);
    let used = b.ins().imul_imm_s(length, WORD as i64);
    let padded = b.ins().iadd_imm_s(used, (size_of::<Buffer>() + LINE - 1) as i64);
    let size = b.ins().band_imm_s(padded, -(LINE as i64));
    let class = b.ins().ushr_imm_s(size, i64::from((GRANULE / WORD).ilog2()));
    let list = b.ins().iadd(context, class);
    let block = load(b, list, offsets::FREE_LISTS);
    b.ins().brif(block, free, &[], slow, &[]);

    b.switch_to_block(free);
    let next = load(b, block, 0);
    store(b, next, list, offsets::FREE_LISTS);
    let (limit, zeros) = (b.ins().iadd(block, size), b.func.dfg.constants.insert([0; 16][..].into()));
    b.ins().jump(clear, &[block.into()]);

    b.switch_to_block(clear);
    let (line, zeros) = (b.append_block_param(clear, I64), b.ins().vconst(I64X2, zeros));
    (0..LINE).step_by(16).for_each(|offset| store(b, zeros, line, offset));
    let next = b.ins().iadd_imm_s(line, LINE as i64);
    let again = b.ins().icmp(IntCC::UnsignedLessThan, next, limit);
    b.ins().brif(again, clear, &[next.into()], cleared, &[]);

    b.switch_to_block(cleared);
    let (data, descriptor) =
        (b.ins().iadd_imm_s(block, size_of::<Buffer>() as i64), b.ins().iadd_imm_s(class, Kind::Scalars as i64));
    let header = [b.ins().iconst(I64, 1), descriptor, b.ins().iadd(data, used), limit];
    header.into_iter().enumerate().for_each(|(index, word)| store(b, word, block, index * WORD));
    store(b, block, slot, offset_of!(Slot, cells));
    store(b, block, context, offsets::MADE);
    b.ins().jump(done, &[]);

    b.switch_to_block(slow);
    let (stub, address) = (b.import_signature(signature(CallConv::PreserveAll, 1)), b.ins().iconst(I64, any as i64));
    b.ins().call_indirect(stub, address, &[context]);
    b.ins().jump(done, &[]);
    b.switch_to_block(done);
}
