//! Lays out the frame and the blocks, and writes the bytes.
//!
//! ```text
//! incoming arguments, return address │ rbp: its old value, saved registers, padding │ spills, slots, outgoing arguments: rsp
//! ```

use super::allocation::{Allocated, Place, Step};
use super::opcodes::{Condition, LOAD, MOVE, Opcode, STORE};
use super::vcode::{Address, Arg, Base, Kind, Size, VCode, View};
use super::{Compiled, abi, fault};
use crate::codegen::link::Object;
use crate::error::Outcome;
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::{ExternalName, FuncRef, Function};
use cranelift_module::{ModuleReloc, ModuleRelocTarget};
use iced_x86::Register::{R10, R11, RAX, RBP, RIP, RSP};
use iced_x86::{Code, Encoder, FastFormatter, IcedError, Instruction, OpKind, Register};
use regalloc2::{Function as _, OperandKind};
use std::fmt::Write;

/// Of the frame, the code and the constants: the widest vector, and a cache line.
const ALIGNMENT: i32 = 64;
const PAGE: i32 = 4096;
/// From the frame pointer to the arguments.
const LINKAGE: i32 = 16;

/// An operand on real registers.
#[derive(Clone, Copy)]
enum Real {
    Register(Register),
    Memory { base: Register, index: Register, scale: u8, offset: i32, broadcast: bool },
    Immediate(OpKind, i64),
    Masked,
    Block(usize),
    Function(FuncRef),
}

fn at(base: Register, offset: i32) -> Real {
    Real::Memory { base, index: Register::None, scale: 1, offset, broadcast: false }
}

fn constant(value: i32) -> Real {
    Real::Immediate(OpKind::Immediate32to64, value.into())
}

/// Four bytes that still have to be told how far their target is from the end of their instruction.
struct Fixup {
    at: usize,
    end: usize,
    target: Real,
}

struct Writer<'a> {
    func: &'a Function,
    code: &'a VCode,
    allocated: &'a Allocated,
    /// From the stack pointer.
    slots: i32,
    spills: i32,
    frame: i32,
    encoder: Encoder,
    length: usize,
    fixups: Vec<Fixup>,
    listing: Option<String>,
    error: Option<IcedError>,
}

pub fn encode(func: &Function, code: &VCode, allocated: &Allocated, lists: bool) -> Outcome<Compiled> {
    let aligned = |bytes: i32| (bytes + ALIGNMENT - 1) & -ALIGNMENT;
    let slots = aligned(code.outgoing_bytes);
    let spills = aligned(slots + code.slot_bytes);
    let frame = aligned(spills + allocated.spill_bytes);
    let (encoder, listing) = (Encoder::new(64), lists.then(String::new));
    let mut writer = Writer {
        func,
        code,
        allocated,
        slots,
        spills,
        frame,
        encoder,
        length: 0,
        fixups: Vec::new(),
        listing,
        error: None,
    };

    let (mut order, mut starts) = (Vec::from_iter(0..code.blocks.len()), vec![0; code.blocks.len()]);
    order.retain(|&block| writer.destination(block) == block);
    order.sort_by_key(|&block| code.blocks[block].is_cold);
    for (position, &block) in order.iter().enumerate() {
        starts[block] = writer.length;
        writer.listing.iter_mut().for_each(|text| _ = writeln!(text, "block{block}:"));
        allocated.steps[block].iter().for_each(|step| writer.step(step, block, order.get(position + 1).copied()));
    }
    writer.error.take().map_or(Ok(()), |error| Err(fault(error)))?;

    let (mut bytes, mut relocations) = (writer.encoder.take_buffer(), Vec::new());
    let pool = aligned(bytes.len() as i32) as usize;
    bytes.resize(pool, 0);
    bytes.extend(&code.pool);
    for Fixup { at, end, target } in writer.fixups {
        let target = match target {
            Real::Block(block) => starts[block],
            Real::Memory { offset, .. } => pool + offset as usize,
            _ => {
                relocations.extend(relocation(func, at, target));
                continue;
            }
        };
        bytes[at..at + 4].copy_from_slice(&(target as i32 - end as i32).to_le_bytes());
    }
    let object = Object { bytes, alignment: ALIGNMENT as u64, relocations };
    Ok(Compiled { object, frame: (frame + 2 * ALIGNMENT) as usize, listing: writer.listing })
}

fn relocation(func: &Function, at: usize, target: Real) -> Option<ModuleReloc> {
    let Real::Function(callee) = target else { return None };
    let ExternalName::User(name) = func.dfg.ext_funcs[callee].name else { return None };
    let name = &func.params.user_named_funcs()[name];
    let name = ModuleRelocTarget::user(name.namespace, name.index);
    Some(ModuleReloc { offset: at as u32, kind: Reloc::X86CallPCRel4, name, addend: -4 })
}

impl Writer<'_> {
    /// The block that going to this one comes to, past an edge that needs no moves.
    fn destination(&self, block: usize) -> usize {
        match (&self.allocated.steps[block][..], &self.code.blocks[block].successors[..]) {
            ([_], [next]) if self.allocated.steps[next.index()].len() > 1 => next.index(),
            _ => block,
        }
    }

    fn step(&mut self, step: &Step, block: usize, next: Option<usize>) {
        let inst = match *step {
            Step::Move { from, to, view } => return self.transfer(from, to, view),
            Step::Inst(inst) => inst,
        };
        let args = self.operands(inst);
        let successor = |this: &Self, k: usize| this.destination(this.code.blocks[block].successors[k].index());
        match self.code.insts[inst.index()].kind {
            Kind::Plain(opcode) => self.write(opcode, &args),
            Kind::Enter => self.enter(),
            Kind::AddressOf(func) => self.write(Code::Lea_r64_m, &[args[0], Real::Function(func)]),
            Kind::Call(ref call) => {
                if call.staged.iter().all(|&(_, view, _)| view <= View::Xmm) {
                    self.narrow_vectors(inst);
                }
                for &(register, view, offset) in &call.staged {
                    self.transfer(Place::Spill(offset - self.spills), Place::Register(register), view);
                }
                match call.callee {
                    Some(callee) => self.write(Code::Call_rel32_64, &[Real::Function(callee)]),
                    None => self.write(Code::Call_rm64, &args),
                }
                if call.popped > 0 {
                    self.write(Code::Sub_rm64_imm32, &[Real::Register(RSP), constant(call.popped)]);
                }
            }
            Kind::TailCall(callee, bytes) => {
                self.leave(inst, bytes);
                self.write(Code::Jmp_rel32_64, &[Real::Function(callee)]);
            }
            Kind::Return => {
                self.leave(inst, 0);
                self.write(Code::Retnq, &[]);
            }
            Kind::Jump => self.branch(&[], 0, successor(self, 0), next),
            Kind::Branch(first, None) if Some(successor(self, 0)) == next => {
                self.branch(&[first.opposite()], successor(self, 1), successor(self, 0), next)
            }
            Kind::Branch(first, second) => {
                let conditions: Vec<_> = [first].into_iter().chain(second).collect();
                self.branch(&conditions, successor(self, 0), successor(self, 1), next);
            }
        }
    }

    fn branch(&mut self, conditions: &[Condition], taken: usize, otherwise: usize, next: Option<usize>) {
        conditions.iter().for_each(|condition| self.write(condition.jump(), &[Real::Block(taken)]));
        if Some(otherwise) != next {
            self.write(Code::Jmp_rel32_64, &[Real::Block(otherwise)]);
        }
    }

    fn transfer(&mut self, from: Place, to: Place, view: View) {
        let opcode = match (view, from, to) {
            (View::Qword, _, Place::Spill(_)) => Code::Mov_rm64_r64.into(),
            (View::Qword, ..) => Code::Mov_r64_rm64.into(),
            (_, _, Place::Spill(_)) => STORE.packed.at(view),
            (_, Place::Spill(_), _) => LOAD.packed.at(view),
            _ => MOVE.at(view),
        };
        let operand = |place| match place {
            Place::Register(register) => Real::Register(view.register(register.hw_enc())),
            Place::Spill(offset) => at(RSP, self.spills + offset),
        };
        self.write(opcode, &[to, from].map(operand));
    }

    fn callee_saved(&self) -> Vec<(Real, Real)> {
        let registers = self.allocated.callee_saved.iter().map(|register| View::Qword.register(register.hw_enc()));
        registers.zip(1..).map(|(register, k)| (Real::Register(register), at(RBP, -8 * k))).collect()
    }

    fn enter(&mut self) {
        let (frame_pointer, stack_pointer) = (Real::Register(RBP), Real::Register(RSP));
        self.write(Code::Push_r64, &[frame_pointer]);
        self.write(Code::Mov_r64_rm64, &[frame_pointer, stack_pointer]);
        self.callee_saved().into_iter().for_each(|(register, _)| self.write(Code::Push_r64, &[register]));
        self.write(Code::And_rm64_imm32, &[stack_pointer, constant(-ALIGNMENT)]);
        // Each page is touched, so that the frame cannot reach past a guard.
        let (stride, mut left) = (PAGE - 2 * ALIGNMENT, self.frame);
        while left > 0 {
            self.write(Code::Sub_rm64_imm32, &[stack_pointer, constant(left.min(stride))]);
            left -= stride;
            if left > 0 {
                self.write(Code::Mov_rm64_imm32, &[at(RSP, 0), constant(0)]);
            }
        }
    }

    /// Leaves on the stack the return address, over this many bytes of arguments for the next function.
    fn leave(&mut self, inst: regalloc2::Inst, passed: i32) {
        let [r10, r11, rax, rbp, rsp] = [R10, R11, RAX, RBP, RSP].map(Real::Register);
        self.narrow_vectors(inst);
        self.callee_saved().into_iter().for_each(|(register, kept)| self.write(Code::Mov_r64_rm64, &[register, kept]));
        let arguments = LINKAGE + abi::popped(&self.func.signature) - passed;
        if passed == 0 && arguments == LINKAGE {
            return self.write(Code::Leaveq, &[]);
        }
        self.write(Code::Mov_r64_rm64, &[r11, at(RBP, 8)]);
        if passed == 0 {
            self.write(Code::Leaveq, &[]);
            self.write(Code::Add_rm64_imm32, &[rsp, constant(arguments - 8)]);
        } else {
            // No argument comes in these registers.
            self.write(Code::Mov_r64_rm64, &[r10, at(RBP, 0)]);
            for offset in (0..passed).step_by(8).rev() {
                self.write(Code::Mov_r64_rm64, &[rax, at(RSP, offset)]);
                self.write(Code::Mov_rm64_r64, &[at(RBP, arguments + offset), rax]);
            }
            self.write(Code::Lea_r64_m, &[rsp, at(RBP, arguments)]);
            self.write(Code::Mov_r64_rm64, &[rbp, r10]);
        }
        self.write(Code::Push_r64, &[r11]);
    }

    /// SSE code is slow while the upper halves of the registers are in use, so they are cleared unless they are passed on.
    fn narrow_vectors(&mut self, inst: regalloc2::Inst) {
        let mut passed = self.code.inst_operands(inst).iter().filter(|operand| operand.kind() == OperandKind::Use);
        if !passed.any(|operand| self.code.sizes[operand.vreg().vreg()] == Size::Wide) {
            self.write(Code::VEX_Vzeroupper, &[]);
        }
    }

    fn operands(&self, inst: regalloc2::Inst) -> smallvec::SmallVec<[Real; 5]> {
        let (mut places, mut operands) = (self.allocated.output.inst_allocs(inst).iter(), smallvec::SmallVec::new());
        let mut next = |view: View| {
            view.register(places.next().and_then(|at| at.as_reg()).expect("each operand has a register").hw_enc())
        };
        for &arg in &self.code.insts[inst.index()].args {
            operands.push(match arg {
                Arg::Use(_, view) | Arg::Def(_, view) => Real::Register(next(view)),
                Arg::Update(.., view) => Real::Register([next(view), next(view)][1]),
                Arg::Implied(_) => {
                    next(View::Xmm);
                    continue;
                }
                Arg::Same => operands[operands.len() - 1],
                Arg::Fixed(register) => Real::Register(register),
                Arg::Immediate(kind, value) => Real::Immediate(kind, value),
                Arg::Masked => Real::Masked,
                Arg::Memory(Address { base, index, offset, broadcast }) => {
                    let (base, start) = match base {
                        Base::Reg(_) => (next(View::Qword), 0),
                        Base::Slots => (RSP, self.slots),
                        Base::Incoming => (RBP, LINKAGE),
                        Base::Outgoing => (RSP, 0),
                        Base::Pool => (RIP, 0),
                    };
                    let (index, scale) = index.map_or((Register::None, 1), |(_, scale)| (next(View::Qword), scale));
                    Real::Memory { base, index, scale, offset: start + offset, broadcast }
                }
            });
        }
        operands
    }

    fn write(&mut self, opcode: impl Into<Opcode>, operands: &[Real]) {
        let (opcode, mut inst, mut target) = (opcode.into(), Instruction::default(), None);
        let needs_evex = |operand: &Real| match *operand {
            Real::Register(register) => {
                [View::Xmm, View::Ymm].iter().any(|view| (view.register(16)..=view.register(31)).contains(&register))
            }
            Real::Memory { broadcast, .. } => broadcast,
            other => matches!(other, Real::Masked),
        };
        let is_evex = opcode.short == Code::INVALID || operands.iter().any(needs_evex);
        inst.set_code(if is_evex { opcode.evex } else { opcode.short });
        for (k, &operand) in (0..).zip(operands) {
            let is_address = matches!(operand, Real::Function(_)) && k > 0;
            match if is_address { at(RIP, 0) } else { operand } {
                Real::Register(register) => inst.set_op_register(k, register),
                Real::Memory { base, index, scale, offset, broadcast } => {
                    inst.set_op_kind(k, OpKind::Memory);
                    inst.set_memory_base(base);
                    inst.set_memory_index(index);
                    inst.set_memory_index_scale(scale.into());
                    inst.set_memory_displacement64(i64::from(offset).cast_unsigned());
                    inst.set_memory_displ_size(u32::from(offset != 0));
                    inst.set_is_broadcast(broadcast);
                    target = (base == RIP).then_some(operand);
                }
                Real::Immediate(kind, value) => {
                    inst.set_op_kind(k, kind);
                    inst.set_immediate_i64(k, value);
                }
                Real::Masked => inst.set_op_mask(Register::K1),
                Real::Block(_) | Real::Function(_) => {
                    inst.set_op_kind(k, OpKind::NearBranch64);
                    target = Some(operand);
                }
            }
        }
        let start = self.length;
        match self.encoder.encode(&inst, start as u64) {
            Ok(length) => self.length += length,
            Err(error) => return self.error = Some(error),
        }
        if let Some(target) = target {
            let offsets = self.encoder.get_constant_offsets();
            let at = if offsets.has_displacement() { start + offsets.displacement_offset() } else { self.length - 4 };
            self.fixups.push(Fixup { at, end: self.length, target });
        }
        self.listing.iter_mut().for_each(|text| list(text, &inst, target));
    }
}

fn list(text: &mut String, inst: &Instruction, target: Option<Real>) {
    let (mut formatter, mut line) = (FastFormatter::new(), String::new());
    formatter.options_mut().set_use_hex_prefix(true);
    formatter.options_mut().set_uppercase_hex(false);
    formatter.options_mut().set_space_after_operand_separator(true);
    formatter.format(inst, &mut line);
    let before_target = line.rsplit_once(' ').map_or("", |(start, _)| start);
    _ = match target {
        Some(Real::Block(block)) => writeln!(text, "  {before_target} block{block}"),
        Some(Real::Function(func)) => writeln!(text, "  {before_target} {func}"),
        Some(_) => writeln!(text, "  {}", line.replace('[', "[pool+")),
        None => writeln!(text, "  {line}"),
    };
}
