//! The machine that code is made for, set up once per process for each level.

use super::stubs::Stubs;
use crate::error::Outcome;
use crate::ir::{Base, Ty};
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{F64, F64X2, F64X4, F64X8, I8, I64};
use cranelift_codegen::isa::{self, CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::FunctionBuilder;
use gradlift_runtime::math::Level;
use std::sync::OnceLock;
use target_lexicon::{Architecture, Triple};

pub struct Target {
    pub isa: OwnedTargetIsa,
    pub level: Level,
    /// The types of the vectors that lanes take.
    pub vectors: &'static [Type],
    stubs: OnceLock<Stubs>,
}

impl Target {
    pub fn get(level: Level, narrow: bool) -> &'static Target {
        static TARGETS: [[OnceLock<Target>; 2]; 3] = [const { [const { OnceLock::new() }; 2] }; 3];
        let level = level.min(Level::detect());
        TARGETS[level as usize][usize::from(narrow)].get_or_init(|| {
            let isa = isa(level);
            // The back end for wide vectors knows no convention of Windows.
            let vectors: &[Type] = match (level, isa.default_call_conv()) {
                (Level::Avx512, CallConv::SystemV) if !narrow => &[F64X8],
                (Level::Avx2, CallConv::SystemV) if !narrow => &[F64X4; 2],
                _ => &[F64X2; 4],
            };
            Target { isa, level, vectors, stubs: OnceLock::new() }
        })
    }

    /// The types of the machine words of a value.
    pub fn word_types(&self, ty: Ty) -> &'static [Type] {
        match ty.base {
            _ if ty.is_heap() => &[I64; 3][..ty.words()],
            Base::Real => &[F64],
            Base::Bool => &[I8],
            Base::RealLanes | Base::BoolLanes => self.vectors,
            _ => &[I64],
        }
    }

    pub fn is_x86(&self) -> bool {
        self.isa.triple().architecture == Architecture::X86_64
    }

    /// The convention of the runtime's mathematical functions and kernels.
    pub fn math_convention(&self) -> CallConv {
        if self.is_x86() { CallConv::SystemV } else { self.isa.default_call_conv() }
    }

    /// The integer and the vector registers that a function of the `Tail` convention has for results besides its status.
    pub fn result_registers(&self) -> (usize, usize) {
        (if self.is_x86() { 7 } else { 5 }, 7)
    }

    pub fn finish(&self, mut b: FunctionBuilder) {
        b.seal_all_blocks();
        b.finalize(self.isa.frontend_config());
    }

    /// A failure is not kept, since the system may have memory the next time.
    pub fn stubs(&self) -> Outcome<&Stubs> {
        match self.stubs.get() {
            Some(stubs) => Ok(stubs),
            None => Stubs::new(self).map(|stubs| self.stubs.get_or_init(|| stubs)),
        }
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
