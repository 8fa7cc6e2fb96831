//! Which functions call which, and which calls are in tail position.

use crate::ir::{Block, FuncId, Inst, Op, ParallelLoop, Program};
use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashSet;
use std::sync::Arc;

/// Functions that call each other.
pub struct Group {
    pub funcs: Vec<FuncId>,
    pub recursive: bool,
    /// Whether some call within the group is not a tail call, so that its stack has no bound.
    pub deep: bool,
}

#[derive(Default)]
pub struct CallGraph {
    /// Callees come first.
    pub groups: Vec<Group>,
    group_of: SecondaryMap<FuncId, usize>,
    called: EntitySet<FuncId>,
    parallel_loops: SecondaryMap<FuncId, Option<Arc<ParallelLoop>>>,
    /// The tail calls within a group. Others cannot pile up, and so are ordinary calls.
    tail_calls: FxHashSet<*const Inst>,
}

impl CallGraph {
    pub fn new(program: &Program, roots: &[FuncId]) -> CallGraph {
        let mut graph = CallGraph::default();
        for (number, (funcs, recursive)) in program.call_groups(roots).into_iter().enumerate() {
            funcs.iter().for_each(|&func| graph.group_of[func] = number);
            let mut deep = false;
            for &func in &funcs {
                let body = &program.funcs[func].body;
                graph.find_tail_calls(func, body);
                body.visit(&mut |inst| {
                    if let Op::Call(callee) = inst.op {
                        graph.called.insert(callee);
                        deep |= graph.recurs(func, callee) && !graph.is_tail_call(inst);
                    } else if let Op::Parallel(parallel) = &inst.op {
                        graph.parallel_loops[parallel.func] = Some(parallel.clone());
                    }
                });
            }
            graph.groups.push(Group { funcs, recursive, deep });
        }
        graph
    }

    pub fn funcs(&self) -> impl Iterator<Item = FuncId> {
        self.groups.iter().flat_map(|group| &group.funcs).copied()
    }

    pub fn group(&self, func: FuncId) -> &Group {
        &self.groups[self.group_of[func]]
    }

    /// The loop that a function is the body of.
    pub fn parallel_loop_of(&self, func: FuncId) -> Option<&ParallelLoop> {
        self.parallel_loops[func].as_deref()
    }

    /// Only roots and the bodies of loops are not.
    pub fn is_called(&self, func: FuncId) -> bool {
        self.called.contains(func)
    }

    pub fn recurs(&self, caller: FuncId, callee: FuncId) -> bool {
        self.group_of[caller] == self.group_of[callee]
    }

    pub fn is_tail_call(&self, inst: &Inst) -> bool {
        self.tail_calls.contains(&std::ptr::from_ref(inst))
    }

    fn find_tail_calls(&mut self, func: FuncId, block: &Block) {
        let Some(last) = block.insts.last().filter(|last| last.results == block.results) else { return };
        match last.op {
            Op::If => last.blocks.iter().for_each(|side| self.find_tail_calls(func, side)),
            Op::Call(callee) if self.recurs(func, callee) => _ = self.tail_calls.insert(last),
            _ => {}
        }
    }
}
