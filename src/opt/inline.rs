//! Inlining: replaces calls with the bodies of their functions, which are optimised already.
//!
//! ```text
//!    fn square(x) { x * x }   square(square(a))
//! => t = a * a; t * t
//! ```
//!
//! A function must not call itself, nor be sealed and have loops or calls. It may be larger if the call is its only
//! one, or is in a loop. The prelude keeps a function out of line by ending its name in `_apart`, where it is seldom run
//! or would make a deep nest, whose accesses are slow to prove.

use super::Optimizer;
use super::edit::rewrite;
use super::outline::DEEPEST_INLINING;
use super::specialize::Summary;
use crate::ir::{FuncId, Op, Program};
use std::mem::take;

/// A function this small costs no more than its call.
const TINY: usize = 12;
const SMALL: usize = 100;
const IN_LOOP: usize = 500;
const CALLED_ONCE: usize = 3000;
/// Past this size a function takes only tiny ones, since register allocation grows faster than its size.
const LARGE_CALLER: usize = 8000;
/// How many times over a function's instructions may have been copied, so that chains of calls take linear time.
const COPIES: usize = 10;

pub fn inline_calls(optimizer: &mut Optimizer, program: &mut Program, id: FuncId) -> bool {
    if !program.funcs[id].body.any(&mut |inst| matches!(inst.op, Op::Call(_))) {
        return false;
    }
    let mut func = take(&mut program.funcs[id]);
    let (mut size, mut changed) = (func.body.size(), false);
    rewrite(&mut func, |editor, inst| {
        let Op::Call(callee) = inst.op else { return editor.b.push(inst) };
        let (body, record) = (&program.funcs[callee], &optimizer.records[callee]);
        let may_inline = |summary: &&Summary| !summary.calls_itself && (summary.is_straight || !body.sealed);
        let Some(summary) = record.summary.as_ref().filter(may_inline).filter(|_| !body.name.ends_with("_apart"))
        else {
            return editor.b.push(inst);
        };
        let limit = match () {
            _ if size > LARGE_CALLER || summary.size > optimizer.growth.room => TINY,
            _ if record.copied > COPIES * summary.size + SMALL => TINY,
            _ if record.calls == 1 => CALLED_ONCE,
            _ if editor.loops > 0 => IN_LOOP,
            _ => SMALL,
        };
        if summary.size > limit || summary.depth > 0 && editor.depth + summary.depth > DEEPEST_INLINING {
            return editor.b.push(inst);
        }
        let start = editor.b.current().insts.len();
        editor.inline_call(&inst, body);
        program.call_sites.inline(inst.span, &mut editor.b.current().insts[start..]);
        (size, changed) = (size + summary.size, true);
        if summary.size > TINY {
            optimizer.growth.room -= summary.size;
            optimizer.records[id].copied += record.copied + summary.size;
        }
    });
    program.funcs[id] = func;
    changed
}
