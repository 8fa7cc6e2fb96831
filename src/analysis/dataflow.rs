//! Where reals flow: the graph under the analyses of activity and of aliasing.

use crate::ir::{Inst, Op, Value};
use gradlift_runtime::math::Unary;
use smallvec::SmallVec;

/// Gives each pair of a value and one that it may become, or become part of, or change smoothly. Calls are left to
/// the caller, and so is dropping the values that hold no reals.
pub fn flows(inst: &Inst, mut flow: impl FnMut(Value, Value)) {
    match inst.op {
        Op::StopGradient | Op::Floor | Op::Ceil | Op::Unary(Unary::Round) => {}
        Op::Call(_) | Op::Checkpoint(_) | Op::Ruled(_) | Op::Derive(_) => {}
        Op::If => {
            for block in &inst.blocks {
                block.results.iter().zip(&inst.results).for_each(|(&from, &to)| flow(from, to));
            }
        }
        Op::For(_) | Op::While => {
            for carry in inst.carries() {
                flow(carry.initial, carry.param);
                flow(carry.next, carry.param);
                flow(carry.param, carry.last);
            }
            inst.sums().chain(inst.builds()).for_each(|(from, to)| flow(from, to));
        }
        _ => inst.args.iter().for_each(|&from| inst.results.iter().for_each(|&to| flow(from, to))),
    }
}

pub struct Graph {
    successors: Vec<SmallVec<[u32; 4]>>,
    predecessors: Vec<SmallVec<[u32; 4]>>,
}

#[derive(Clone, Copy)]
pub enum Direction {
    Forward,
    Backward,
}

impl Graph {
    pub fn new(nodes: usize) -> Graph {
        Graph { successors: vec![SmallVec::new(); nodes], predecessors: vec![SmallVec::new(); nodes] }
    }

    pub fn add_node(&mut self) -> usize {
        self.successors.push(SmallVec::new());
        self.predecessors.push(SmallVec::new());
        self.successors.len() - 1
    }

    pub fn add_edge(&mut self, from: usize, to: usize) {
        self.successors[from].push(to as u32);
        self.predecessors[to].push(from as u32);
    }

    /// Which nodes the seeds reach through nodes that are `open`.
    pub fn reach(
        &self,
        direction: Direction,
        seeds: impl IntoIterator<Item = usize>,
        open: impl Fn(usize) -> bool,
    ) -> Vec<bool> {
        let edges = match direction {
            Direction::Forward => &self.successors,
            Direction::Backward => &self.predecessors,
        };
        let mut reached = vec![false; edges.len()];
        let mut pending: Vec<_> = seeds.into_iter().collect();
        while let Some(node) = pending.pop() {
            if !reached[node] && open(node) {
                reached[node] = true;
                pending.extend(edges[node].iter().map(|&next| next as usize));
            }
        }
        reached
    }
}
