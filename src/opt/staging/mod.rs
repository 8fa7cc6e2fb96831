//! Staging, or data specialization: does once the costly work that many runs of some code have in common, by splitting it
//! in two: a shared half, which keeps its costly results, and the rest, which reads them and redoes only cheap arithmetic.
//!
//! ```text
//! for m |i| { for n |j| { yield exp(x[j]) * y[i] } }   =>   e = for n |j| { yield exp(x[j]) }
//!                                                           for m |i| { for n |j| { yield e[j] * y[i] } }
//! ```
//!
//! The directions of a Jacobian or Hessian share the primal in this way, through every construct (`functions`). Any
//! other loop shares what its inner loops and branches would repeat, but keeps a value from an inner loop only if that
//! loop builds arrays anyway, so that memory grows by a constant factor at most. The calls with one binding share the work
//! on its `data`.

mod binding_times;
mod data;
mod functions;
mod split;

pub use data::{DataHalves, split_data};
pub use functions::{Halves, Knowledge, halve};

use super::edit::rewrite;
use crate::ir::{Effects, Func, Inst, Op, Renaming};
use binding_times::BindingTimes;
use split::{Sharing, Splitter};

pub fn stage_loops(func: &mut Func, effects: &Effects) -> bool {
    let mut changed = false;
    rewrite(func, |editor, mut inst| {
        let builds = |inst: &Inst| inst.builds().next().is_some();
        if !matches!(inst.op, Op::For(_)) || !inst.body().any(&mut |inner| builds(inner)) {
            return editor.b.push(inst);
        }
        let times = BindingTimes::in_block(inst.body(), &inst.body().params, effects);
        let parts =
            Splitter { b: &mut editor.b, times: &times, scope: None, sharing: Sharing::Iterations }.split(inst.body());
        if parts.exports.is_empty() {
            return editor.b.push(inst);
        }
        (*inst.body_mut(), changed) = (parts.rest, true);
        inst.body_mut().trust();
        editor.before_iterations(inst, |editor, inst| {
            let mut copies = Renaming::default();
            parts.shared.insts.iter().for_each(|inst| editor.b.copy(None, &mut copies, inst));
            let exported: Renaming = parts.exports.iter().map(|value| (*value, copies[value])).collect();
            inst.body_mut().replace_uses(&mut |value| exported.get(&value).copied().unwrap_or(value));
        });
    });
    changed
}
