//! The back end for functions with 256- or 512-bit vectors, which Cranelift's own does not have.
//!
//! It takes the part of Cranelift's IR that `emit` writes, with [`Intrinsic`]s, and follows Cranelift's conventions, so
//! that functions of either back end call each other.
//!
//! ```text
//! select ─► vcode ─ regalloc2 ─ allocation ─► encode
//! ```

mod abi;
mod allocation;
mod encode;
mod intrinsic;
mod opcodes;
mod select;
mod vcode;

pub use intrinsic::Intrinsic;

use super::link::Object;
use crate::error::{Diagnostic, ErrorKind, Outcome};
use cranelift_codegen::ir::Function;
use gradlift_runtime::math::Level;
use std::fmt::Display;

pub struct Compiled {
    pub object: Object,
    /// The bytes of stack below the frame pointer.
    pub frame: usize,
    pub listing: Option<String>,
}

pub fn has_wide_vectors(func: &Function) -> bool {
    func.dfg.values().any(|value| vcode::Size::of(func.dfg.value_type(value)) == vcode::Size::Wide)
}

pub fn vector_registers(level: Level) -> usize {
    if level == Level::Avx512 { 32 } else { 16 }
}

pub fn compile(func: &Function, level: Level, lists: bool) -> Outcome<Compiled> {
    let code = select::select(func, level)?;
    let allocation = allocation::allocate(&code)?;
    encode::encode(func, &code, &allocation, lists)
}

fn fault(what: impl Display) -> Diagnostic {
    Diagnostic::new(ErrorKind::Internal, format!("code generation failed: {what}"))
}
