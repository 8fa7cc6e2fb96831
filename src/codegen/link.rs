//! Puts the functions of a build in one mapping of executable memory, so that each is in reach of the others' calls.

use crate::error::{Diagnostic, ErrorKind, Outcome};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{LibCall, Signature};
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_jit::{BranchProtection, JITBuilder, JITMemoryKind, JITMemoryProvider, JITModule, SystemMemoryProvider};
use cranelift_module::{FuncId, Module, ModuleError, ModuleReloc, ModuleResult, default_libcall_names};
use std::io;
use std::mem::ManuallyDrop;
use std::ops::Range;

/// At least what the linker sets aside for a call that may be out of reach.
const VENEER: usize = 32;
/// The least alignment of a function.
const ALIGNMENT: usize = 16;

/// A function's place among those that are linked together.
pub type Symbol = FuncId;

/// A function's instructions, before they have an address.
pub struct Object {
    pub bytes: Vec<u8>,
    pub alignment: u64,
    pub relocations: Vec<ModuleReloc>,
}

impl Object {
    /// Compiles the context's function.
    pub fn compile(context: &mut Context, isa: &dyn TargetIsa, symbol: Symbol) -> Outcome<Object> {
        context.compile(isa, &mut Default::default()).map_err(|error| explain(error.inner.into()))?;
        let code = context.compiled_code().expect("the function was just compiled");
        let relocation = |relocation| ModuleReloc::from_mach_reloc(relocation, &context.func, symbol);
        Ok(Object {
            bytes: code.code_buffer().to_vec(),
            alignment: code.buffer.alignment.into(),
            relocations: code.buffer.relocs().iter().map(relocation).collect(),
        })
    }

    fn most_bytes(&self) -> usize {
        ALIGNMENT.max(self.alignment as usize) + self.bytes.len() + VENEER * self.relocations.len()
    }
}

/// Functions that can be called until it is dropped.
pub struct Image {
    module: ManuallyDrop<JITModule>,
    addresses: Vec<usize>,
}

// SAFETY: nothing is done with the module until it is dropped.
unsafe impl Sync for Image {}

impl Image {
    /// The objects come in the order of their symbols.
    pub fn link<'a>(isa: &OwnedTargetIsa, objects: impl Iterator<Item = &'a Object> + Clone) -> Outcome<Image> {
        extern "C" fn floor(x: f64) -> f64 {
            x.floor()
        }
        extern "C" fn ceil(x: f64) -> f64 {
            x.ceil()
        }
        let names = default_libcall_names();
        let symbols = [(names(LibCall::FloorF64), floor as *const u8), (names(LibCall::CeilF64), ceil as *const u8)];
        let memory = Mapping::new(objects.clone().map(Object::most_bytes).sum())?;
        let mut builder = JITBuilder::with_isa(isa.clone(), names);
        builder.symbols(symbols).memory_provider(Box::new(memory));

        let mut image = Image { module: ManuallyDrop::new(JITModule::new(builder)), addresses: Vec::new() };
        let module = &mut *image.module;
        // The objects have their calls compiled already, so the linker has no use for their signatures.
        let signature = Signature::new(isa.default_call_conv());
        let define = |Object { bytes, alignment, relocations }: &Object| {
            let symbol = module.declare_anonymous_function(&signature).map_err(explain)?;
            module.define_function_bytes(symbol, *alignment, bytes, relocations).map_err(explain).map(|()| symbol)
        };
        let symbols = objects.map(define).collect::<Outcome<Vec<_>>>()?;
        module.finalize_definitions().map_err(explain)?;
        image.addresses = symbols.iter().map(|&each| module.get_finalized_function(each).expose_provenance()).collect();
        Ok(image)
    }

    pub fn address(&self, symbol: Symbol) -> *const u8 {
        std::ptr::with_exposed_provenance(self.addresses[symbol.as_u32() as usize])
    }
}

impl Drop for Image {
    fn drop(&mut self) {
        // SAFETY: the module is not used again, and callers of a function vouch that its image is alive.
        unsafe { ManuallyDrop::take(&mut self.module).free_memory() }
    }
}

fn explain(error: ModuleError) -> Diagnostic {
    match error {
        ModuleError::Allocation { err } => Diagnostic::new(ErrorKind::Limit, format!("no memory for code: {err}")),
        ModuleError::Backend(error) => Diagnostic::new(
            ErrorKind::Limit,
            format!("the system denies executable memory: {}", error.root_cause()),
        )
        .help("allow this process to compile code: see systemd's `MemoryDenyWriteExecute`, or SELinux's `execmem`"),
        error => Diagnostic::new(ErrorKind::Internal, format!("code generation failed: {error:?}")),
    }
}

/// Hands out the parts of one allocation. Cranelift's own arena panics if the system denies executable memory.
struct Mapping {
    system: SystemMemoryProvider,
    free: Range<usize>,
}

impl Mapping {
    fn new(bytes: usize) -> Outcome<Mapping> {
        let mut system = SystemMemoryProvider::new();
        let start = system.allocate(bytes, 1, JITMemoryKind::Executable);
        let start = start.map_err(|err| explain(ModuleError::Allocation { err }))?.expose_provenance();
        Ok(Mapping { system, free: start..start + bytes })
    }
}

impl JITMemoryProvider for Mapping {
    fn allocate(&mut self, size: usize, align: u64, _: JITMemoryKind) -> io::Result<*mut u8> {
        let start = self.free.start.next_multiple_of(align as usize);
        assert!(start + size <= self.free.end, "the mapping has room for every object");
        self.free.start = start + size;
        Ok(std::ptr::with_exposed_provenance_mut(start))
    }

    unsafe fn free_memory(&mut self) {
        // SAFETY: the caller's promise is the same.
        unsafe { self.system.free_memory() }
    }

    fn finalize(&mut self, branch_protection: BranchProtection) -> ModuleResult<()> {
        self.system.finalize(branch_protection)
    }
}
