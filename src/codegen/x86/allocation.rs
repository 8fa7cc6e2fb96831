//! Register allocation, and what the allocator does not tell: how much each of its moves must carry, and which registers
//! are in use at a call that saves them.
//!
//! Reals and wide vectors share their registers, and to move a real as 512 bits would be slow and take a large frame. So
//! the size of what each place holds is followed through the code.

use super::vcode::{Kind, Size, VCode, View};
use super::{abi, fault};
use crate::error::Outcome;
use cranelift_entity::EntitySet;
use regalloc2::{Allocation, Block, Edit, Function, Inst, InstOrEdit, OperandKind, Output, PReg, PRegSet, RegClass};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
pub enum Place {
    Register(PReg),
    /// At this offset among the spills.
    Spill(i32),
}

pub enum Step {
    Move { from: Place, to: Place, view: View },
    Inst(Inst),
}

pub struct Allocated {
    pub output: Output,
    /// For each block.
    pub steps: Vec<Vec<Step>>,
    pub spill_bytes: i32,
    pub callee_saved: Vec<PReg>,
}

/// A register, or a slot of the allocator.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Location(u32);
cranelift_entity::entity_impl!(Location);

impl From<Allocation> for Location {
    fn from(allocation: Allocation) -> Location {
        let first_slot = PReg::NUM_INDEX;
        Location(allocation.as_reg().map_or_else(|| first_slot + allocation.index(), PReg::index) as u32)
    }
}

#[derive(Default)]
struct Spills {
    offsets: FxHashMap<(Location, Size), i32>,
    bytes: usize,
}

impl Spills {
    fn place(&mut self, location: Location, size: Size, view: View) -> Place {
        Place::Spill(*self.offsets.entry((location, size)).or_insert_with(|| {
            self.bytes = self.bytes.next_multiple_of(view.bytes()) + view.bytes();
            (self.bytes - view.bytes()) as i32
        }))
    }
}

pub fn allocate(code: &VCode) -> Outcome<Allocated> {
    let options = regalloc2::RegallocOptions { validate_ssa: cfg!(debug_assertions), ..Default::default() };
    let output = regalloc2::run(code, &abi::machine(code.level), &options).map_err(fault)?;
    let saved = saved_registers(code, &output);
    let (mut spills, mut all_steps, mut written) = (Spills::default(), Vec::new(), PRegSet::empty());
    // The locations that hold a wide vector at the start of each block. All its predecessors agree on those in use.
    let mut starts = vec![None; code.blocks.len()];
    for (number, block) in code.blocks.iter().enumerate() {
        let mut wide: EntitySet<Location> = starts[number].take().unwrap_or_default();
        let mut steps = Vec::new();
        for each in output.block_insts_and_edits(code, Block::new(number)) {
            let size = |register: PReg, held: Allocation| match register.class() {
                RegClass::Int => Size::Int,
                _ if wide.contains(held.into()) => Size::Wide,
                _ => Size::Narrow,
            };
            let mut defined = smallvec::SmallVec::<[_; 2]>::new();
            match each {
                InstOrEdit::Edit(&Edit::Move { from, to }) => {
                    let size = size(from.as_reg().or(to.as_reg()).expect("no move is within memory"), from);
                    let view = code.view(size);
                    let place = |at: Allocation| {
                        at.as_reg().map_or_else(|| spills.place(at.into(), size, view), Place::Register)
                    };
                    defined.push((to, size));
                    let [from, to] = [from, to].map(place);
                    steps.push(Step::Move { from, to, view });
                }
                InstOrEdit::Inst(inst) => {
                    let mut keep = |register| {
                        let size = size(register, Allocation::reg(register));
                        let view = code.view(size);
                        (Place::Register(register), spills.place(Allocation::reg(register).into(), size, view), view)
                    };
                    let kept: Vec<_> = saved.get(&inst).into_iter().flatten().map(&mut keep).collect();
                    steps.extend(kept.iter().map(|&(from, to, view)| Step::Move { from, to, view }));
                    steps.push(Step::Inst(inst));
                    steps.extend(kept.iter().map(|&(to, from, view)| Step::Move { from, to, view }));
                    let operands = code.inst_operands(inst).iter().zip(output.inst_allocs(inst));
                    let results = operands.filter(|(operand, _)| operand.kind() == OperandKind::Def);
                    defined.extend(results.map(|(operand, &at)| (at, code.sizes[operand.vreg().vreg()])));
                }
            }
            for (at, size) in defined {
                _ = if size == Size::Wide { wide.insert(at.into()) } else { wide.remove(at.into()) };
                at.as_reg().into_iter().for_each(|register| written.add(register));
            }
        }
        for next in block.successors.iter().filter(|next| next.index() > number) {
            starts[next.index()].get_or_insert_with(|| wide.clone());
        }
        all_steps.push(steps);
    }
    let callee_saved = abi::CALLEE_SAVED.into_iter().filter(|&register| written.contains(register)).collect();
    Ok(Allocated { output, steps: all_steps, spill_bytes: spills.bytes as i32, callee_saved })
}

/// For each call that saves registers, those of its clobbers that are live after it.
fn saved_registers(code: &VCode, output: &Output) -> FxHashMap<Inst, PRegSet> {
    let mut saved = FxHashMap::default();
    let mut is_unsettled = code.insts.iter().any(|inst| matches!(&inst.kind, Kind::Call(call) if call.saves));
    let (mut starts, mut steps) = (vec![PRegSet::empty(); code.blocks.len()], Vec::new());
    while std::mem::take(&mut is_unsettled) {
        for (number, block) in code.blocks.iter().enumerate().rev() {
            let mut live = PRegSet::empty();
            block.successors.iter().for_each(|next| live.union_from(starts[next.index()]));
            steps.extend(output.block_insts_and_edits(code, Block::new(number)));
            for step in steps.drain(..).rev() {
                let inst = match step {
                    InstOrEdit::Inst(inst) => inst,
                    InstOrEdit::Edit(Edit::Move { from, to }) => {
                        to.as_reg().into_iter().for_each(|register| live.remove(register));
                        from.as_reg().into_iter().for_each(|register| live.add(register));
                        continue;
                    }
                };
                let registers = |kind| {
                    let operands = code.inst_operands(inst).iter().zip(output.inst_allocs(inst));
                    operands.filter(move |(operand, _)| operand.kind() == kind).filter_map(|(_, at)| at.as_reg())
                };
                registers(OperandKind::Def).for_each(|register| live.remove(register));
                if let Kind::Call(call) = &code.insts[inst.index()].kind
                    && call.saves
                {
                    saved.entry(inst).insert_entry(call.clobbers).get_mut().intersect_from(live);
                }
                registers(OperandKind::Use).for_each(|register| live.add(register));
            }
            is_unsettled |= std::mem::replace(&mut starts[number], live) != live;
        }
    }
    saved
}
