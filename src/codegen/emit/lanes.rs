//! The order of vector instructions.
//!
//! Without AVX-512, lanes take two or four of sixteen registers. So a run of operations on them is written for the first
//! vector, then again for the next: its temporaries take one register each, and its loads become operands.

use super::Emitter;
use crate::analysis::Overlaps;
use crate::codegen::ownership::Point;
use crate::ir::{Inst, List, Op, Ty};

const MOST_ACCESSES: usize = 64;
const HELD_CONSTANTS: usize = 4;

#[derive(PartialEq, Eq)]
enum Width {
    /// Works on each vector of lanes apart from the others.
    Parts,
    /// May run ahead of such operations.
    Scalar,
    Barrier,
}

impl Emitter<'_, '_> {
    /// Translates the run at the start of the instructions, if there is one, and drops it from them.
    pub(super) fn lane_run(&mut self, insts: &mut &[Inst]) {
        while self.vectors().len() > 1 && insts.first().is_some_and(|first| self.width(first) == Width::Parts) {
            self.count(Point::Before(&insts[0]));
            let length = self.run_length(insts);
            let run = insts.split_off(..length).expect("the run is among the instructions");
            let constants = self.hold_constants(run);
            for part in 0..self.vectors().len() {
                for inst in run {
                    self.part = (self.width(inst) == Width::Parts).then_some(part);
                    if part == 0 || self.part.is_some() {
                        self.span = inst.span;
                        self.operation(inst);
                    }
                }
            }
            self.part = None;
            constants.into_iter().for_each(|constant| self.bindings[constant].clear());
            self.count(Point::After(&run[length - 1]));
        }
    }

    /// A run ends where counts change, and before an access that may touch what another does in a different part.
    fn run_length(&self, insts: &[Inst]) -> usize {
        let overlaps =
            self.overlaps.get_or_init(|| Overlaps::new(self.func, self.unit.calls.parallel_loop_of(self.id)));
        let mut accesses: Vec<&Inst> = Vec::new();
        for (position, inst) in insts.iter().enumerate() {
            let width = self.width(inst);
            if width == Width::Barrier || (position > 0 && self.plan.contains_key(&Point::Before(inst))) {
                return position;
            }
            if matches!(inst.op, Op::Index | Op::Load | Op::Store | Op::Accumulate) {
                let same_lanes = |other: &Inst| other.args[..2] == inst.args[..2] && self.width(other) == width;
                let conflicts = |other: &&Inst| overlaps.conflict(other, inst) && !same_lanes(other);
                if accesses.len() == MOST_ACCESSES || accesses.iter().any(conflicts) {
                    return position;
                }
                // A scalar read is done before any later part.
                accesses.extend((width == Width::Parts).then_some(inst));
            }
            if self.plan.contains_key(&Point::After(inst)) {
                return position + 1;
            }
        }
        insts.len()
    }

    /// Loads the first few constants of a run once for all its parts.
    fn hold_constants(&mut self, run: &[Inst]) -> List {
        let mut held = List::new();
        for &arg in run.iter().flat_map(|inst| &inst.args) {
            let is_constant = self.ty(arg) == Ty::REAL_LANES && self.func.values.is_constant(arg);
            if is_constant && held.len() < HELD_CONSTANTS && !held.contains(&arg) {
                self.bindings[arg] = self.words(arg);
                held.push(arg);
            }
        }
        held
    }

    fn width(&self, inst: &Inst) -> Width {
        use Op::*;
        let on_lanes = || inst.args.iter().chain(&inst.results).any(|&value| self.ty(value).is_lanes());
        match inst.op {
            Splat | Int(_) | Checked(_) | ToReal | Bound | Len | Slice | Field(_) | Guard(_) | SameLength | Hold
            | Track | SliceShadow | Cells => Width::Scalar,
            Load | Store | Accumulate if !on_lanes() => Width::Barrier,
            Add | Sub | Mul | Div | Neg | MulAdd | Scale | ScaleAdd | Sqrt | Abs | Floor | Ceil | Min | Max | Flush
            | Compare(_) | And | Or | Not | Select | Join | Index | Load | Store | Accumulate => {
                if on_lanes() {
                    Width::Parts
                } else {
                    Width::Scalar
                }
            }
            _ => Width::Barrier,
        }
    }
}
