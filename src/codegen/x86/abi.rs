//! The registers, and where calls put their values: the System V convention, and Cranelift's `Tail` on top of it.

use super::vcode::class_of;
use super::vector_registers;
use cranelift_codegen::ir::{AbiParam, Signature};
use cranelift_codegen::isa::CallConv;
use gradlift_runtime::math::Level;
use regalloc2::{MachineEnv, PReg, PRegSet, RegClass};

const fn int(number: usize) -> PReg {
    PReg::new(number, RegClass::Int)
}

const fn ints<const N: usize>(numbers: [usize; N]) -> [PReg; N] {
    let (mut registers, mut k) = ([RAX; N], 0);
    while k < N {
        registers[k] = int(numbers[k]);
        k += 1;
    }
    registers
}

pub const RAX: PReg = int(0);
pub const RDX: PReg = int(2);
pub const CALLEE_SAVED: [PReg; 5] = ints([3, 12, 13, 14, 15]);
/// The first eight hold the results of a `Tail` function.
const CALLER_SAVED: [PReg; 9] = ints([0, 1, 2, 6, 7, 8, 9, 10, 11]);
const ARGUMENTS: [PReg; 6] = ints([7, 6, 2, 1, 8, 9]);
const VECTOR_ARGUMENTS: usize = 8;

fn vectors(count: usize) -> impl Iterator<Item = PReg> {
    (0..count).map(|number| PReg::new(number, RegClass::Float))
}

fn set(registers: impl IntoIterator<Item = PReg>) -> PRegSet {
    registers.into_iter().fold(PRegSet::empty(), PRegSet::with)
}

/// Scalar reals and vectors are one class. Masks are vectors, and pass through `k1` as conditions do through the flags.
pub fn machine(level: Level) -> MachineEnv {
    MachineEnv {
        preferred_regs_by_class: [set(CALLER_SAVED), set(vectors(vector_registers(level))), PRegSet::empty()],
        non_preferred_regs_by_class: [set(CALLEE_SAVED), PRegSet::empty(), PRegSet::empty()],
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    }
}

/// Cranelift's `PreserveAll` knows only the low 128 bits of sixteen vectors.
pub fn clobbers(convention: CallConv, level: Level) -> PRegSet {
    let ints = if convention == CallConv::PreserveAll { &[] } else { &CALLER_SAVED[..] };
    set(ints.iter().copied().chain(vectors(vector_registers(level))))
}

#[derive(Clone, Copy)]
pub enum Passed {
    In(PReg),
    /// At this offset among the arguments on the stack.
    At(i32),
}

/// Where each argument goes, and the bytes of stack that they take.
pub fn arguments(signature: &Signature) -> (Vec<Passed>, i32) {
    assign(&signature.params, &ARGUMENTS)
}

pub fn results(signature: &Signature) -> impl Iterator<Item = PReg> + use<> {
    let ints = if signature.call_conv == CallConv::Tail { &CALLER_SAVED[..8] } else { &[RAX, RDX] };
    assign(&signature.returns, ints).0.into_iter().map(|passed| match passed {
        Passed::In(register) => register,
        Passed::At(_) => unreachable!("`emit` returns through memory what has no register"),
    })
}

/// The bytes of its arguments that a function takes off the stack itself.
pub fn popped(signature: &Signature) -> i32 {
    if signature.call_conv == CallConv::Tail { arguments(signature).1 } else { 0 }
}

fn assign(values: &[AbiParam], ints: &[PReg]) -> (Vec<Passed>, i32) {
    let (mut ints, mut vectors, mut stack) = (ints.iter().copied(), vectors(VECTOR_ARGUMENTS), 0u32);
    let place = |value: &AbiParam| {
        let register = if class_of(value.value_type) == RegClass::Int { ints.next() } else { vectors.next() };
        register.map(Passed::In).unwrap_or_else(|| {
            let bytes = value.value_type.bytes().max(8);
            stack = stack.next_multiple_of(bytes) + bytes;
            Passed::At((stack - bytes) as i32)
        })
    };
    (values.iter().map(place).collect(), stack.next_multiple_of(16) as i32)
}
