//! Which values may differ between the iterations of a loop. It is needed ahead for carries and for arrays, whose
//! form is chosen before their contents are seen. Lengths are hoped to agree; widening fails where they do not.

use crate::ir::{Block, Inst, Op, Value};
use rustc_hash::FxHashSet;

pub fn find(the_loop: &Inst) -> FxHashSet<Value> {
    let body = &the_loop.blocks[0];
    let mut varying: FxHashSet<_> = body.params.iter().copied().collect();
    let local: FxHashSet<_> = {
        let mut local = FxHashSet::default();
        body.visit(&mut |inst| local.extend(inst.results.iter().copied()));
        local
    };
    loop {
        let known = varying.len();
        spread(body, false, &local, &mut varying);
        if varying.len() == known {
            return varying;
        }
    }
}

fn spread(block: &Block, masked: bool, local: &FxHashSet<Value>, varying: &mut FxHashSet<Value>) {
    for inst in &block.insts {
        let from_args = inst.args.iter().any(|arg| varying.contains(arg));
        inst.blocks.iter().for_each(|block| spread(block, masked || inst.op == Op::If && from_args, local, varying));
        let mut flow = |from: Value, to| _ = varying.contains(&from) && varying.insert(to);
        match inst.op {
            Op::For(_) | Op::While => {
                for carry in inst.carries() {
                    flow(carry.initial, carry.param);
                    flow(carry.next, carry.param);
                    flow(carry.param, carry.last);
                }
                inst.sums().for_each(|(term, total)| flow(term, total));
            }
            Op::If if !from_args => {
                let yields = inst.blocks.iter().flat_map(|block| block.results.iter().zip(&inst.results));
                yields.for_each(|(&from, &to)| flow(from, to));
            }
            Op::Store if (from_args || masked) && local.contains(&inst.args[0]) => _ = varying.insert(inst.args[0]),
            Op::NewShadow => _ = varying.insert(inst.result()),
            Op::Guard(_) if !masked => flow(inst.args[0], inst.result()),
            Op::Own => flow(inst.args[0], inst.result()),
            Op::Len | Op::SameLength => {}
            _ if from_args => varying.extend(inst.results.iter().copied()),
            _ => {}
        }
    }
}
