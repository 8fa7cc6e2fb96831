//! How functions are entered, left and called.

use super::control::Exit;
use super::{Emitter, Place, Word, Words, footprint};
use crate::codegen::ownership;
use crate::codegen::target::Target;
use crate::codegen::unit::{Needs, Unit};
use crate::ir::{Func, FuncId, Inst, Value};
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{self as clif, AbiParam, InstBuilder, Signature, StackSlotData, StackSlotKind, Type};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use gradlift_runtime::Status;
use std::fmt::Display;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Convention {
    /// That of [`gradlift_runtime::Native`].
    Entry,
    /// The same, for the body of a split loop, whose arrays are not the host's.
    Body,
    /// `(context, arguments..., place for the results that have no register) -> (status, results...)`
    Internal,
}

/// The types of the words that a function returns, each with whether it has a register.
fn returned(target: &Target, func: &Func, convention: Convention) -> Vec<(Type, bool)> {
    let (mut ints, mut vectors) = if convention == Convention::Internal { target.result_registers() } else { (0, 0) };
    let assign = |ty: Type| {
        let free = if ty.is_int() { &mut ints } else { &mut vectors };
        (ty, free.checked_sub(1).map(|left| *free = left).is_some())
    };
    types_of(target, func, &func.body.results).map(assign).collect()
}

fn types_of(target: &Target, func: &Func, values: &[Value]) -> impl Iterator<Item = Type> {
    values.iter().flat_map(|&value| target.word_types(func.values.ty(value))).copied()
}

fn signature(call_conv: CallConv, params: &[Type], returns: &[Type]) -> Signature {
    let [params, returns] = [params, returns].map(|types| types.iter().copied().map(AbiParam::new).collect());
    Signature { params, returns, call_conv }
}

impl Convention {
    pub fn signature(self, target: &Target, func: &Func) -> Signature {
        if self != Convention::Internal {
            return signature(target.isa.default_call_conv(), &[I64; 3], &[I32]);
        }
        let returned = returned(target, func, self);
        let overflow = returned.iter().any(|(_, in_register)| !in_register).then_some(I64);
        let params: Vec<_> =
            [I64].into_iter().chain(types_of(target, func, &func.body.params)).chain(overflow).collect();
        let in_registers = returned.iter().filter(|(_, in_register)| *in_register).map(|&(ty, _)| ty);
        signature(CallConv::Tail, &params, &[I32].into_iter().chain(in_registers).collect::<Vec<_>>())
    }
}

pub(super) struct Frame {
    pub context: Word,
    returned: Vec<(Type, bool)>,
    /// Where the results that have no register go, if there are any.
    overflow: Word,
    /// Receives what calls return through memory.
    scratch: Option<clif::StackSlot>,
}

/// Fills in a function that has its signature.
pub fn function(
    unit: &mut Unit,
    id: FuncId,
    convention: Convention,
    target: &mut clif::Function,
    scratch: &mut FunctionBuilderContext,
) -> Needs {
    let func = &unit.program.funcs[id];
    let is_wrapper = convention == Convention::Entry && unit.calls.is_called(id);
    let ends_call = convention == Convention::Entry && !unit.options.frees_all;
    let plan = &if is_wrapper { Default::default() } else { ownership::plan(unit.program, unit.flow, id, ends_call) };
    let mut b = FunctionBuilder::new(target, scratch);
    let start = b.create_block();
    b.append_block_params_for_function_params(start);
    b.switch_to_block(start);
    let params = b.block_params(start).to_vec();
    let mut emitter = Emitter::new(unit, id, plan, b, params[0]);
    emitter.frame.returned = returned(emitter.unit.target, func, convention);
    emitter.frame.overflow = params[params.len() - 1];
    emitter.outlines = emitter.unit.outlines(id);
    let args = match convention {
        Convention::Internal => params[1..].into(),
        _ => emitter.load_arguments(params[1], convention == Convention::Entry),
    };
    if is_wrapper {
        let results = emitter.call_words(id, &args);
        emitter.succeed(&results);
    } else {
        emitter.bind(&func.body.params, &args);
        emitter.check_recursion();
        emitter.block(&func.body, &Exit::Return);
    }
    emitter.write_failure_exits();
    emitter.unit.target.finish(emitter.b);
    emitter.needs
}

impl<'a, 'unit> Emitter<'a, 'unit> {
    /// For a function that returns nothing.
    pub(super) fn new(
        unit: &'a mut Unit<'unit>,
        id: FuncId,
        plan: &'a ownership::Plan,
        b: FunctionBuilder<'a>,
        context: Word,
    ) -> Self {
        let func = &unit.program.funcs[id];
        Emitter {
            unit,
            id,
            func,
            plan,
            b,
            frame: Frame { context, returned: Vec::new(), overflow: context, scratch: None },
            bindings: cranelift_entity::SecondaryMap::with_capacity(func.values.count()),
            pooled: Default::default(),
            unshared: Default::default(),
            addresses: Default::default(),
            slices: Default::default(),
            intrinsics: Default::default(),
            failure_exit: None,
            retry_exit: None,
            imports: Default::default(),
            signatures: Default::default(),
            needs: Needs::default(),
            part: None,
            overlaps: Default::default(),
            outlines: false,
            span: func.body.insts.first().map(|inst| inst.span).unwrap_or_default(),
        }
    }

    /// The host's arrays are immortal, and knowing so drops their counting.
    fn load_arguments(&mut self, args: Word, from_host: bool) -> Words {
        let mut words = Words::new();
        for &param in &self.func.body.params {
            let first = words.len();
            words.extend(self.load(self.word_types(self.ty(param)), Place::at(args, first * footprint(I64))));
            if from_host && self.ty(param).is_array() {
                words[first] = self.size(0);
            }
        }
        words
    }

    pub(super) fn succeed(&mut self, results: &[Word]) {
        let mut in_registers = vec![self.status(Status::OK)];
        let mut overflow = Place(self.frame.overflow, 0);
        for (position, &word) in results.iter().enumerate() {
            match self.frame.returned[position] {
                (_, true) => in_registers.push(word),
                (_, false) => overflow = self.store(&[word], overflow),
            }
        }
        self.b.ins().return_(&in_registers);
    }

    pub(super) fn give_up(&mut self, status: Word) {
        self.needs.fails = true;
        let unused = self.b.func.signature.returns[1..].to_vec();
        let mut words = vec![status];
        words.extend(unused.iter().map(|result| self.constant(result.value_type, 0)));
        self.b.ins().return_(&words);
    }

    pub(super) fn call(&mut self, callee: FuncId, inst: &Inst) {
        let args = self.all_words(&inst.args);
        let results = self.call_words(callee, &args);
        self.bind(&inst.results, &results);
    }

    pub(super) fn tail_call(&mut self, callee: FuncId, inst: &Inst) {
        let mut args = self.all_words(&inst.args);
        args.insert(0, self.frame.context);
        args.extend(self.frame.returned.iter().any(|(_, in_register)| !in_register).then_some(self.frame.overflow));
        let callee = self.import(callee);
        self.b.ins().return_call(callee, &args);
    }

    fn call_words(&mut self, callee: FuncId, args: &[Word]) -> Words {
        let returned = returned(self.unit.target, &self.unit.program.funcs[callee], Convention::Internal);
        let overflow: Vec<_> = returned.iter().filter(|(_, in_register)| !in_register).map(|&(ty, _)| ty).collect();
        let mut args = [&[self.frame.context], args].concat();
        if !overflow.is_empty() {
            args.push(self.scratch(&overflow));
        }
        let imported = self.import(callee);
        let call = self.b.ins().call(imported, &args);
        let in_registers = Words::from(self.b.inst_results(call));

        self.unshared.clear();
        let needs = self.unit.needs[callee];
        self.needs.include(needs);
        self.needs.work += needs.work;
        if needs.fails {
            self.pass_on_failure(in_registers[0]);
        }
        let (mut in_registers, mut in_memory) =
            (in_registers[1..].iter().copied(), self.read_scratch(&overflow).into_iter());
        let next = |&(_, in_register): &_| if in_register { in_registers.next() } else { in_memory.next() };
        returned.iter().filter_map(next).collect()
    }

    pub(super) fn import(&mut self, callee: FuncId) -> clif::FuncRef {
        *self.imports.entry(callee).or_insert_with(|| {
            let (symbol, convention) = self.unit.symbols[&callee];
            let signature = convention.signature(self.unit.target, &self.unit.program.funcs[callee]);
            let name = self.b.func.declare_imported_user_function(clif::UserExternalName::new(0, symbol.as_u32()));
            let (name, signature) = (clif::ExternalName::user(name), self.b.import_signature(signature));
            self.b.import_function(clif::ExtFuncData { name, signature, colocated: true, patchable: false })
        })
    }

    /// The address of room for words of these types, which lasts until the next call.
    pub(super) fn scratch(&mut self, types: &[Type]) -> Word {
        let empty = StackSlotData::new(StackSlotKind::ExplicitSlot, 0, self.vectors()[0].bytes().ilog2() as u8);
        let slot = *self.frame.scratch.get_or_insert_with(|| self.b.create_sized_stack_slot(empty));
        let size = &mut self.b.func.sized_stack_slots[slot].size;
        *size = (*size).max(types.iter().map(|&ty| footprint(ty) as u32).sum());
        self.b.ins().stack_addr(I64, slot, 0)
    }

    pub(super) fn read_scratch(&mut self, types: &[Type]) -> Words {
        if types.is_empty() {
            return Words::new();
        }
        let scratch = self.scratch(types);
        self.load(types, Place(scratch, 0))
    }

    /// The address of something in the runtime, named for listings.
    pub(super) fn runtime_address(&mut self, name: impl Display, address: *const u8) -> Word {
        if self.unit.options.listing.is_some() {
            self.unit.names.insert(address.addr(), name.to_string());
        }
        self.size(address.addr())
    }

    pub(super) fn signature_for(&mut self, convention: CallConv, args: &[Word], results: &[Type]) -> clif::SigRef {
        let params: Vec<_> = args.iter().map(|&arg| self.type_of(arg)).collect();
        let entry = self.signatures.entry(signature(convention, &params, results));
        *entry.or_insert_with_key(|signature| self.b.import_signature(signature.clone()))
    }

    pub(super) fn call_address(
        &mut self,
        convention: CallConv,
        callee: Word,
        args: &[Word],
        results: &[Type],
    ) -> Words {
        let signature = self.signature_for(convention, args, results);
        let call = self.b.ins().call_indirect(signature, callee, args);
        self.b.inst_results(call).into()
    }

    /// Calls one of the runtime's mathematical functions or kernels.
    pub(super) fn call_math(&mut self, name: &str, address: *const u8, args: &[Word], results: &[Type]) -> Words {
        let callee = self.runtime_address(name, address);
        self.call_address(self.unit.target.math_convention(), callee, args, results)
    }
}
