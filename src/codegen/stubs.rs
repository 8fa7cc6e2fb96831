//! The ways into the runtime's routines, compiled once per process.
//!
//! Each takes the context, where the routine and its arguments are written. It keeps every register and needs no argument
//! in one, so that a rare call in a hot loop costs the loop no spill and no move.

use super::target::Target;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I64, I64X2};
use cranelift_codegen::ir::{AbiParam, InstBuilder, MemFlagsData, Signature, Value};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::JITModule;
use cranelift_module::Module;
use gradlift_runtime::layout::{Buffer, Kind, Slot, WORD};
use gradlift_runtime::pool::{GRANULE, LINE};
use gradlift_runtime::{Routine, offsets};
use std::mem::offset_of;
use std::sync::Mutex;

/// How many words are read from the context: a routine, and its arguments.
const REQUEST: usize = 5;
/// The most cells that are cleared faster than all registers are saved.
const FEW_CELLS: i64 = 64;
const ACCESS: MemFlagsData = MemFlagsData::new().with_notrap();

pub struct Stubs {
    any: usize,
    new_cells: usize,
    _module: Mutex<JITModule>,
}

impl Stubs {
    pub fn new(target: &Target) -> Stubs {
        let mut module = target.module();
        let any = define(&mut module, |b, context| call_routine(b, context, target.isa.default_call_conv()));
        let new_cells = define(&mut module, |b, context| make_few_cells(b, context, any));
        Stubs { any, new_cells, _module: Mutex::new(module) }
    }

    pub fn address(&self, routine: Routine) -> *const u8 {
        std::ptr::with_exposed_provenance(if routine == Routine::NewCells { self.new_cells } else { self.any })
    }
}

fn signature(call_conv: CallConv, words: usize) -> Signature {
    Signature { params: vec![AbiParam::new(I64); words], returns: Vec::new(), call_conv }
}

fn define(module: &mut JITModule, write: impl FnOnce(&mut FunctionBuilder, Value)) -> usize {
    let (mut code, mut scratch) = (module.make_context(), FunctionBuilderContext::new());
    code.func.signature = signature(CallConv::PreserveAll, 1);
    let id = module.declare_anonymous_function(&code.func.signature).expect("the name is new");
    let mut b = FunctionBuilder::new(&mut code.func, &mut scratch);
    let block = b.create_block();
    b.append_block_params_for_function_params(block);
    b.switch_to_block(block);
    let context = b.block_params(block)[0];
    write(&mut b, context);
    b.ins().return_(&[]);
    b.seal_all_blocks();
    b.finalize(module.target_config());
    module.define_function(id, &mut code).expect("the stub compiles");
    module.finalize_definitions().expect("memory can be made executable");
    module.get_finalized_function(id).expose_provenance()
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
