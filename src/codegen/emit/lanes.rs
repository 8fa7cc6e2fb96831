//! The order of vector instructions.
//!
//! Lanes take four of sixteen registers. So a run of operations on them is written for the first two lanes, then again
//! for the next two, and so on: its temporaries take one register each, and its loads become operands. Lanes stand for
//! successive iterations, so this only brings reads and writes closer to the order of the loop that they came from.

use super::{Emitter, PARTS};
use crate::codegen::ownership::Point;
use crate::ir::{Inst, Op};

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
        while insts.first().is_some_and(|first| self.width(first) == Width::Parts) {
            self.count(Point::Before(&insts[0]));
            let has_counts = |point| self.plan.contains_key(&point);
            let ends = |pair: &[Inst]| {
                let counts = has_counts(Point::After(&pair[0])) || has_counts(Point::Before(&pair[1]));
                counts || self.width(&pair[1]) == Width::Barrier
            };
            let length = insts.windows(2).position(ends).map_or(insts.len(), |last| last + 1);
            let run = insts.split_off(..length).expect("the run is among the instructions");
            for part in 0..PARTS {
                for inst in run {
                    self.part = (self.width(inst) == Width::Parts).then_some(part);
                    if part == 0 || self.part.is_some() {
                        self.span = inst.span;
                        self.operation(inst);
                    }
                }
            }
            self.part = None;
            self.count(Point::After(&run[length - 1]));
        }
    }

    fn width(&self, inst: &Inst) -> Width {
        use Op::*;
        let on_lanes = || inst.args.iter().chain(&inst.results).any(|&value| self.ty(value).is_lanes());
        match inst.op {
            Splat | Int(_) | Checked(_) | ToReal | Bound | Len | Slice | Field(_) => Width::Scalar,
            Load | Store | Accumulate if !on_lanes() => Width::Barrier,
            Add | Sub | Mul | Div | Neg | MulAdd | Scale | ScaleAdd | Sqrt | Abs | Floor | Ceil | Min | Max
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
