//! Blocks, branches and calls.

use super::Selector;
use crate::codegen::x86::abi::{self, Passed};
use crate::codegen::x86::opcodes::{LOAD, STORE};
use crate::codegen::x86::vcode::{Address, Arg, Base, BasicBlock, Call, Inst, Kind, View};
use cranelift_codegen::ir::{self as clif, BlockCall, FuncRef, InstructionData, Opcode, Signature, Value};
use cranelift_codegen::isa::CallConv;
use cranelift_entity::SecondaryMap;
use iced_x86::{Code, OpKind, Register};
use regalloc2::{Block, Operand, PReg};
use smallvec::SmallVec;

/// What a block of machine code stands for.
#[derive(Clone, Copy)]
pub enum Source {
    Block(clif::Block),
    /// A side of a branch that needs a place for moves.
    Edge(BlockCall),
}

impl Selector<'_> {
    /// The blocks, with all but their instructions. Those that leave after a failure come last, since any earlier they
    /// would cut the range of each live value in two.
    pub(super) fn control_flow(&self) -> (Vec<BasicBlock>, Vec<Source>) {
        let (func, dfg) = (self.func, &self.func.dfg);
        let sides = |block| {
            let last = func.layout.last_inst(block).expect("a block ends in a terminator");
            dfg.insts[last].branch_destination(&dfg.jump_tables, &dfg.exception_tables)
        };
        let mut order: Vec<_> = func.layout.blocks().collect();
        let (mut entries, mut leaves) = (SecondaryMap::<_, u32>::new(), SecondaryMap::<_, bool>::new());
        for &block in order.iter().rev() {
            func.block_successors(block).for_each(|next| entries[next] += 1);
            leaves[block] = func.layout.is_cold(block) && func.block_successors(block).all(|next| leaves[next]);
        }
        order.sort_by_key(|&block| leaves[block]);
        let target = |side: &BlockCall| side.block(&dfg.value_lists);
        let is_split =
            |block, side| sides(block).len() > 1 && (entries[target(side)] > 1 || side.len(&dfg.value_lists) > 0);

        let (mut numbers, mut sources) = (SecondaryMap::new(), Vec::new());
        for &block in &order {
            numbers[block] = sources.len();
            sources.push(Source::Block(block));
            sources.extend(sides(block).iter().filter(|side| is_split(block, side)).copied().map(Source::Edge));
        }
        let mut blocks: Vec<_> = sources.iter().map(|_| BasicBlock::default()).collect();
        let link = |blocks: &mut [BasicBlock], from: usize, to: usize| {
            blocks[from].successors.push(Block::new(to));
            blocks[to].predecessors.push(Block::new(from));
        };
        for &block in &order {
            let (own, mut edge) = (numbers[block], numbers[block]);
            blocks[own].is_cold = func.layout.is_cold(block);
            if own > 0 {
                blocks[own].params = dfg.block_params(block).iter().map(|&param| self.own_register(param)).collect();
            }
            for side in sides(block) {
                let mut from = own;
                if is_split(block, side) {
                    edge += 1;
                    blocks[edge].is_cold = blocks[own].is_cold || func.layout.is_cold(target(side));
                    link(&mut blocks, own, edge);
                    from = edge;
                }
                link(&mut blocks, from, numbers[target(side)]);
            }
        }
        (blocks, sources)
    }

    pub(super) fn jump(&mut self, call: BlockCall, block: &mut BasicBlock) {
        let passed = call.args(&self.func.dfg.value_lists).filter_map(|arg| arg.as_value());
        block.passed = passed.map(|value| self.register(value)).collect();
        self.selected.push(Inst { kind: Kind::Jump, args: SmallVec::new() });
    }

    pub(super) fn enter(&mut self, entry: clif::Block) {
        let (start, mut args) = (self.selected.len(), SmallVec::new());
        for (&param, passed) in self.func.dfg.block_params(entry).iter().zip(abi::arguments(&self.func.signature).0) {
            match passed {
                _ if !self.needed.contains(param) => {}
                Passed::In(at) => args.push(Arg::Implied(Operand::reg_fixed_def(self.own_register(param), at))),
                Passed::At(offset) => self.load(param, Address::at(Base::Incoming, offset)),
            }
        }
        self.selected.insert(start, Inst { kind: Kind::Enter, args });
    }

    /// Gives nothing for any other instruction than one of control or a store.
    pub(super) fn control(&mut self, block: &mut BasicBlock) -> Option<()> {
        let dfg = &self.func.dfg;
        let args = dfg.inst_args(self.current);
        match dfg.insts[self.current] {
            InstructionData::Jump { destination, .. } => self.jump(destination, block),
            InstructionData::Brif { arg, .. } => {
                let test = self.test(arg);
                if test.is_negated {
                    block.successors.reverse();
                }
                self.selected.push(Inst { kind: Kind::Branch(test.first, test.second), args: SmallVec::new() });
            }
            InstructionData::MultiAry { opcode: Opcode::Return, .. } => {
                let args = self.in_registers(args.iter().copied().zip(abi::results(&self.func.signature)));
                self.selected.push(Inst { kind: Kind::Return, args });
            }
            InstructionData::Call { opcode: Opcode::ReturnCall, func_ref, .. } => {
                let (passed, bytes) = self.pass(self.signature(func_ref), args);
                let args = self.in_registers(passed);
                self.selected.push(Inst { kind: Kind::TailCall(func_ref, bytes), args });
            }
            InstructionData::Call { func_ref, .. } if self.has_effect(self.current) => {
                self.call(Some(func_ref), self.signature(func_ref), block.is_cold)
            }
            InstructionData::CallIndirect { sig_ref, .. } => self.call(None, &dfg.signatures[sig_ref], block.is_cold),
            InstructionData::Store { opcode: Opcode::Store, args: [item, address], offset, .. } => {
                let address = self.address(address, offset.into());
                self.store(item, address);
            }
            _ => return None,
        }
        Some(())
    }

    /// Puts on the stack the arguments that go there. Gives the others, and the bytes of those.
    fn pass(&mut self, signature: &Signature, values: &[Value]) -> (Vec<(Value, PReg)>, i32) {
        let ((places, bytes), mut args) = (abi::arguments(signature), Vec::new());
        self.code.outgoing_bytes = self.code.outgoing_bytes.max(bytes);
        for (&value, passed) in values.iter().zip(places) {
            match passed {
                Passed::In(at) => args.push((value, at)),
                Passed::At(offset) => self.store(value, Address::at(Base::Outgoing, offset)),
            }
        }
        (args, bytes)
    }

    /// A rare call saves the registers itself and takes its arguments through memory. So it costs the loop around it no
    /// spill and no move.
    fn call(&mut self, callee: Option<FuncRef>, signature: &Signature, is_cold: bool) {
        let (address, values) = self.func.dfg.inst_args(self.current).split_at(usize::from(callee.is_none()));
        let saves = (is_cold || signature.call_conv == CallConv::PreserveAll) && signature.returns.is_empty();
        let (mut passed, mut bytes) = self.pass(signature, values);
        let mut clobbers = abi::clobbers(signature.call_conv, self.code.level);
        let (mut args, mut staged) = (SmallVec::new(), Vec::new());
        if saves {
            passed.splice(0..0, address.iter().map(|&address| (address, abi::RAX)));
            for (value, at) in passed {
                self.store(value, Address::at(Base::Outgoing, bytes));
                staged.push((at, self.view(value).max(View::Qword), bytes));
                clobbers.add(at);
                bytes += self.view(value).bytes().max(8) as i32;
            }
            self.code.outgoing_bytes = self.code.outgoing_bytes.max(bytes);
            args.extend(address.iter().map(|_| Arg::Fixed(Register::RAX)));
        } else {
            args.extend(address.iter().map(|&address| self.used(address, View::Qword)));
            args.extend(self.in_registers(passed));
        }
        for (&result, at) in self.func.dfg.inst_results(self.current).iter().zip(abi::results(signature)) {
            args.push(Arg::Implied(Operand::reg_fixed_def(self.own_register(result), at)));
            clobbers.remove(at);
        }
        let call = Call { callee, clobbers, saves, staged, popped: abi::popped(signature) };
        self.selected.push(Inst { kind: Kind::Call(Box::new(call)), args });
    }

    fn in_registers(&mut self, values: impl IntoIterator<Item = (Value, PReg)>) -> SmallVec<[Arg; 4]> {
        values.into_iter().map(|(value, at)| Arg::Implied(Operand::reg_fixed_use(self.register(value), at))).collect()
    }

    pub(super) fn load(&mut self, value: Value, from: Address) {
        let (from, view) = (Arg::Memory(from), self.view(value));
        match view {
            View::Byte => self.push(Code::Movzx_r32_rm8, &[self.defined(value, View::Dword), from]),
            View::Dword => self.push(Code::Mov_r32_rm32, &[self.defined(value, view), from]),
            View::Qword => self.push(Code::Mov_r64_rm64, &[self.defined(value, view), from]),
            _ => self.push(self.form(LOAD, value), &[self.defined(value, view), from]),
        }
    }

    fn store(&mut self, value: Value, to: Address) {
        let (to, view) = (Arg::Memory(to), self.view(value));
        if let (View::Qword, Some(constant)) = (view, self.immediate(value)) {
            return self.push(Code::Mov_rm64_imm32, &[to, Arg::Immediate(OpKind::Immediate32to64, constant.into())]);
        }
        let opcode = match view {
            View::Byte => Code::Mov_rm8_r8.into(),
            View::Dword => Code::Mov_rm32_r32.into(),
            View::Qword => Code::Mov_rm64_r64.into(),
            _ => self.form(STORE, value),
        };
        let item = self.used(value, view);
        self.push(opcode, &[to, item]);
    }
}

impl<'a> Selector<'a> {
    fn signature(&self, callee: FuncRef) -> &'a Signature {
        &self.func.dfg.signatures[self.func.dfg.ext_funcs[callee].signature]
    }
}
