//! The machine that code is made for, set up once per process for each level.

use cranelift_codegen::ir::{AbiParam, InstBuilder, LibCall, MemFlagsData, Signature, types::I64};
use cranelift_codegen::isa::{self, CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use gradlift_runtime::{layout::WORD, math::Level, offsets};
use std::sync::{Mutex, OnceLock};
use target_lexicon::{Architecture, Triple};

/// How many words the trampoline reads from the context: a routine, and its arguments.
const REQUEST: usize = 5;

pub struct Target {
    pub isa: OwnedTargetIsa,
    pub level: Level,
    trampoline: OnceLock<(usize, Mutex<JITModule>)>,
}

impl Target {
    pub fn get(level: Level) -> &'static Target {
        static TARGETS: [OnceLock<Target>; 3] = [const { OnceLock::new() }; 3];
        let level = level.min(Level::detect());
        TARGETS[level as usize].get_or_init(|| Target { isa: isa(level), level, trampoline: OnceLock::new() })
    }

    pub fn is_x86(&self) -> bool {
        self.isa.triple().architecture == Architecture::X86_64
    }

    /// The convention of the runtime's mathematical functions and kernels.
    pub fn math_convention(&self) -> CallConv {
        if self.is_x86() { CallConv::SystemV } else { self.isa.default_call_conv() }
    }

    pub fn module(&self) -> JITModule {
        extern "C" fn floor(x: f64) -> f64 {
            x.floor()
        }
        extern "C" fn ceil(x: f64) -> f64 {
            x.ceil()
        }
        let names = default_libcall_names();
        let symbols = [(names(LibCall::FloorF64), floor as *const u8), (names(LibCall::CeilF64), ceil as *const u8)];
        let mut builder = JITBuilder::with_isa(self.isa.clone(), names);
        builder.symbols(symbols);
        JITModule::new(builder)
    }

    /// A function of the context that calls the routine written there. It keeps every register and needs no argument in
    /// one, so that a rare call in a hot loop costs the loop no spill and no move.
    ///
    /// A routine can take long, so after an interruption it seems to have made nothing.
    pub fn trampoline(&self) -> *const u8 {
        self.trampoline.get_or_init(|| self.compile_trampoline()).0 as *const u8
    }

    fn compile_trampoline(&self) -> (usize, Mutex<JITModule>) {
        let mut module = self.module();
        let mut context = module.make_context();
        let routine = words_signature(self.isa.default_call_conv(), REQUEST);
        context.func.signature = words_signature(CallConv::PreserveAll, 1);
        let id = module.declare_anonymous_function(&context.func.signature).expect("the module is new");

        let mut scratch = FunctionBuilderContext::new();
        let mut b = FunctionBuilder::new(&mut context.func, &mut scratch);
        let block = b.create_block();
        b.append_block_params_for_function_params(block);
        b.switch_to_block(block);
        let (state, flags) = (b.block_params(block)[0], MemFlagsData::trusted());
        let read = |word| b.ins().load(I64, flags, state, (offsets::WORDS + word * WORD) as i32);
        let mut args: Vec<_> = (0..REQUEST).map(read).collect();
        let (routine, address) = (b.import_signature(routine), std::mem::replace(&mut args[0], state));
        b.ins().call_indirect(routine, address, &args);
        let [floor, made] =
            [offsets::FLOOR, offsets::MADE].map(|offset| b.ins().load(I64, flags, state, offset as i32));
        let interrupted = b.ins().sshr_imm_s(floor, 63);
        let made = b.ins().band_not(made, interrupted);
        b.ins().store(flags, made, state, offsets::MADE as i32);
        b.ins().return_(&[]);
        b.seal_all_blocks();
        b.finalize(self.isa.frontend_config());

        module.define_function(id, &mut context).expect("the trampoline compiles");
        module.finalize_definitions().expect("memory can be made executable");
        (module.get_finalized_function(id).expose_provenance(), Mutex::new(module))
    }
}

fn words_signature(call_conv: CallConv, words: usize) -> Signature {
    Signature { params: vec![AbiParam::new(I64); words], returns: Vec::new(), call_conv }
}

fn isa(level: Level) -> OwnedTargetIsa {
    let mut flags = settings::builder();
    for (name, value) in [
        // The optimiser has done Cranelift's work already, and Cranelift's would sink arithmetic away from its loads.
        ("opt_level", "none"),
        ("enable_verifier", if cfg!(debug_assertions) { "true" } else { "false" }),
        ("unwind_info", "false"),
        ("preserve_frame_pointers", "true"),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
    ] {
        flags.set(name, value).expect("Cranelift has this setting");
    }
    let mut builder = isa::lookup(Triple::host()).expect("Cranelift supports the host");
    if level > Level::Baseline || level == Level::detect() {
        cranelift_native::infer_native_flags(&mut builder).expect("Cranelift supports the host");
    }
    if level == Level::Avx2 {
        for feature in ["f", "vl", "dq", "bitalg", "vbmi", "vnni"] {
            builder.set(&format!("has_avx512{feature}"), "false").expect("Cranelift has this setting");
        }
    }
    builder.finish(settings::Flags::new(flags)).expect("the settings fit together")
}
