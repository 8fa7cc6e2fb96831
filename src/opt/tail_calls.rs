//! Tail recursion elimination: turns a function's tail calls to itself into a loop.
//!
//! ```text
//!    fn f(x) { if x > 1 { f(x / 2) } else { x } }
//! => fn f(x) { while x > 1 { x = x / 2; } x }
//! ```
//!
//! All its calls to itself must be tail calls. The loop carries the parameters, and the results that the last iteration
//! gives.

use crate::ir::{Block, Builder, Func, FuncId, Inst, List, Op, Value};
use std::mem::take;

pub fn loop_tail_calls(func: &mut Func, id: FuncId) -> bool {
    let mut calls = Vec::new();
    tail_calls(&func.body, id, &mut calls);
    let Some(span) = calls.first().map(|call| call.span) else { return false };
    // Where other calls recur anyway the loop would be short, and its gradient would make arrays at every level.
    let mut recurring = 0;
    func.body.visit(&mut |inst| recurring += usize::from(inst.op == Op::Call(id)));
    if recurring > calls.len() {
        return false;
    }
    let params = func.body.params.clone();
    let changes: Vec<_> =
        params.iter().enumerate().map(|(k, &param)| calls.iter().any(|call| call.args[k] != param)).collect();

    let mut b = Builder::over(take(&mut func.values), span);
    let blanks: List = func.body.results.iter().map(|&result| b.blank(b.ty(result))).collect();
    // An array that is finished with must not be held, or the way out could not update it in place.
    let release = |(&param, changes)| if changes && b.ty(param).is_heap() { b.blank(b.ty(param)) } else { param };
    let finished: List = params.iter().zip(changes).map(release).collect();
    let mut body = take(&mut func.body);
    iterate(&mut b, &mut body, id, &finished, &blanks);
    let mut initial = b.params(&b.values.types(&params));
    initial.extend_from_slice(&blanks);
    let types = b.values.types(&initial);
    body.params.extend(types[params.len()..].iter().map(|&ty| b.values.fresh(ty)));
    let last = b.inst(Op::While, &initial, vec![body], &types);
    func.body = b.close(&last[params.len()..]);
    func.values = b.values;
    true
}

/// The last instruction of a block, if the block gives just what it gives.
fn tail(block: &Block) -> Option<&Inst> {
    block.insts.last().filter(|last| last.results == block.results)
}

fn tail_calls<'a>(block: &'a Block, id: FuncId, calls: &mut Vec<&'a Inst>) {
    match tail(block) {
        Some(call) if call.op == Op::Call(id) => calls.push(call),
        Some(branch) if branch.op == Op::If => branch.blocks.iter().for_each(|side| tail_calls(side, id, calls)),
        _ => {}
    }
}

/// Makes a block in tail position give whether to go again, the next parameters and the results.
fn iterate(b: &mut Builder, block: &mut Block, id: FuncId, finished: &[Value], blanks: &[Value]) {
    let is_tail = tail(block).is_some();
    block.results = match block.insts.last_mut().filter(|_| is_tail) {
        Some(call) if call.op == Op::Call(id) => {
            let results = [&[b.bool(true)], &call.args[..], blanks].concat().into();
            block.insts.pop();
            results
        }
        Some(branch) if branch.op == Op::If => {
            branch.blocks.iter_mut().for_each(|side| iterate(b, side, id, finished, blanks));
            let [side, _] = branch.sides();
            branch.results = side.results.iter().map(|&result| b.values.fresh(b.ty(result))).collect();
            branch.results.clone()
        }
        _ => [&[b.bool(false)], finished, &block.results].concat().into(),
    };
}
