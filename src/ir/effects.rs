//! What an instruction does besides giving its results, which decides how it may be moved.

use super::{Block, FuncId, Inst, IntOp, Kernel, Op, Program};
use cranelift_entity::SecondaryMap;

/// Each level forbids all that the ones before it do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// May run anywhere that its arguments exist.
    #[default]
    Total,
    /// May fail, or relies on the checks and branches around it. It can be dropped, merged with an equal one, and
    /// moved to wherever it would have run anyway.
    Partial,
    /// Holds an assertion or writes a result, so it cannot be dropped.
    Asserts,
    /// Makes, reads or writes memory that changes in place, so it keeps its place among its like.
    Memory,
}

/// The effect of calling each function.
#[derive(Default)]
pub struct Effects {
    calls: SecondaryMap<FuncId, Effect>,
}

impl Effects {
    pub fn new(program: &Program, roots: &[FuncId]) -> Effects {
        let mut effects = Effects::default();
        for (group, _) in program.call_groups(roots) {
            effects.summarize(program, &group);
        }
        effects
    }

    /// Records a group of functions that call only each other and functions already recorded.
    pub fn summarize(&mut self, program: &Program, group: &[FuncId]) {
        let inside = group.iter().map(|&func| self.of_block(&program.funcs[func].body)).max().unwrap_or_default();
        for &func in group {
            let most = if program.funcs[func].sealed { Effect::Asserts } else { Effect::Memory };
            self.calls[func] = inside.clamp(Effect::Partial, most);
        }
    }

    /// Records a function that does some of what another does.
    pub fn copy_call(&mut self, original: FuncId, part: FuncId) {
        self.calls[part] = self.calls[original];
    }

    pub fn of(&self, inst: &Inst) -> Effect {
        inst.blocks.iter().map(|block| self.of_block(block)).fold(self.of_op(&inst.op), Effect::max)
    }

    pub fn of_block(&self, block: &Block) -> Effect {
        block.insts.iter().map(|inst| self.of(inst)).max().unwrap_or_default()
    }

    /// The effect of an operation apart from its blocks. There is no default, so a new operation must be placed here.
    pub fn of_op(&self, op: &Op) -> Effect {
        match op {
            Op::Call(_) | Op::Checkpoint(_) | Op::Derive(_) | Op::Ruled(_) => {
                op.callees().take(1).map(|func| self.calls[func]).fold(Effect::Partial, Effect::max)
            }
            Op::Int(IntOp::Div | IntOp::Rem)
            | Op::Checked(_)
            | Op::ToInt
            | Op::Bound
            | Op::SameLength
            | Op::Guard(_)
            | Op::Array
            | Op::Index
            | Op::Slice
            | Op::Set
            | Op::Take
            | Op::Push
            | Op::ArgExtreme { .. }
            | Op::Pack
            | Op::Field(_)
            | Op::For(_)
            | Op::While
            | Op::Screen
            | Op::Host(_)
            | Op::FieldCell(_) => Effect::Partial,
            Op::Assert(_) | Op::Endless | Op::Chance(_) | Op::Put => Effect::Asserts,
            Op::NewShadow
            | Op::PackShadow
            | Op::Fork
            | Op::Rejoin
            | Op::Extend
            | Op::Collect
            | Op::Alloc
            | Op::Own
            | Op::Hold
            | Op::Track
            | Op::Load
            | Op::LoadPairs
            | Op::Store
            | Op::StorePairs
            | Op::Accumulate
            | Op::Probe
            | Op::Parallel(_)
            | Op::Kernel(Kernel::LaneExtremes { .. } | Kernel::Normals | Kernel::Matrix { .. }) => Effect::Memory,
            Op::Add
            | Op::Sub
            | Op::Mul
            | Op::Div
            | Op::Neg
            | Op::MulAdd
            | Op::Scale
            | Op::ScaleAdd
            | Op::Over
            | Op::Flush
            | Op::Sqrt
            | Op::Abs
            | Op::Floor
            | Op::Ceil
            | Op::Min
            | Op::Max
            | Op::Unary(_)
            | Op::Binary(_)
            | Op::Indexed(_)
            | Op::Int(IntOp::Add | IntOp::Sub | IntOp::Mul | IntOp::Min | IntOp::Max)
            | Op::ToReal
            | Op::Bits
            | Op::Compare(_)
            | Op::And
            | Op::Or
            | Op::Not
            | Op::Select
            | Op::Uniform
            | Op::Normal
            | Op::Len
            | Op::IsNull
            | Op::If
            | Op::StopGradient
            | Op::SliceShadow
            | Op::Cells
            | Op::Splat
            | Op::Join
            | Op::Lane(_)
            | Op::SumLanes
            | Op::AnyLane => Effect::Total,
        }
    }
}

impl Op {
    /// Whether this operation has the effect [`Effect::Memory`], but can be dropped when its results are unused.
    pub fn only_reads_or_makes_memory(&self) -> bool {
        matches!(
            self,
            Op::NewShadow | Op::PackShadow | Op::Fork | Op::Collect | Op::Alloc | Op::Own | Op::Load | Op::LoadPairs
        )
    }
}
