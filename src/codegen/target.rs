//! The machine that code is made for, set up once per process for each level.

use super::stubs::Stubs;
use cranelift_codegen::ir::LibCall;
use cranelift_codegen::isa::{self, CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::default_libcall_names;
use gradlift_runtime::math::Level;
use std::sync::OnceLock;
use target_lexicon::{Architecture, Triple};

pub struct Target {
    pub isa: OwnedTargetIsa,
    pub level: Level,
    stubs: OnceLock<Stubs>,
}

impl Target {
    pub fn get(level: Level) -> &'static Target {
        static TARGETS: [OnceLock<Target>; 3] = [const { OnceLock::new() }; 3];
        let level = level.min(Level::detect());
        TARGETS[level as usize].get_or_init(|| Target { isa: isa(level), level, stubs: OnceLock::new() })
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

    pub fn stubs(&self) -> &Stubs {
        self.stubs.get_or_init(|| Stubs::new(self))
    }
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
