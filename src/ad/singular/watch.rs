//! Makes the fast build give up on a tie.
//!
//! ```text
//!    x < y
//! => watch(x, x == y) < y
//! ```
//!
//! A watch is on an operand, so it stays for as long as the derivative depends on the outcome.

use super::corners::{self, Corner};
use super::motion::{self, Motion};
use super::rewrite;
use crate::analysis::Uses;
use crate::ir::{Builder, Compare, Derivative, Func, FuncId, Inst, List, Op, Order, Program, Ty, Value, Yields};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

/// Watches the corners that a derivative goes through.
pub fn watch(program: &mut Program, derivative: &Derivative) {
    let has_corners = |func: &FuncId| {
        let Func { values, body, .. } = &program.funcs[*func];
        body.any(&mut |inst| match corners::corner(&inst.op) {
            Some(corner) => corner != Corner::Pole && values.ty(inst.args[0]) == Ty::REAL,
            None => matches!(inst.op, Op::ArgExtreme { .. }),
        })
    };
    let funcs: FxHashSet<_> = program.reachable(&[derivative.func]).into_iter().filter(has_corners).collect();
    if funcs.is_empty() {
        return;
    }
    for (func, motion) in motion::find(program, &[derivative]) {
        if motion.order > 0 && funcs.contains(&func) {
            let mut watcher = Watcher::new(&program.funcs[func], motion);
            rewrite(program, func, |_, b, inst| watcher.inst(b, inst));
        }
    }
}

struct Watcher {
    motion: Motion,
    /// The values that go into a watch or come from one.
    watched: FxHashSet<Value>,
    /// The results of `min` and `max` that only another one uses, as in `clamp`. Their ties matter only if it takes them.
    contenders: FxHashMap<Value, Option<Value>>,
    /// The array that each element is from, and whether it is the extreme.
    elements: FxHashMap<Value, (Value, bool)>,
}

impl Watcher {
    fn new(func: &Func, motion: Motion) -> Watcher {
        let (mut watched, mut contenders) = (FxHashSet::default(), FxHashMap::default());
        let (mut positions, mut elements) = (FxHashSet::default(), FxHashMap::default());
        let uses = Uses::new(func, |value| motion.kinked.contains(value));
        func.body.visit(&mut |inst| match inst.op {
            Op::Screen if inst.is_watch() && func.values.ty(inst.result()) == Ty::INT => {
                watched.insert(inst.subject());
                positions.insert(inst.result());
            }
            Op::Screen if inst.is_watch() => watched.extend([inst.result()]),
            Op::ArgExtreme { .. } => positions.extend([inst.result()]),
            Op::Index => _ = elements.insert(inst.result(), (inst.subject(), positions.contains(&inst.position()))),
            Op::Min | Op::Max => {
                let only_here = |arg: &&Value| motion.kinked.contains(**arg) && uses.of(**arg).len() == 1;
                contenders.extend(inst.args.iter().filter(only_here).map(|&arg| (arg, None)));
            }
            _ => {}
        });
        drop(uses);
        Watcher { motion, watched, contenders, elements }
    }

    fn inst(&mut self, b: &mut Builder, mut inst: Inst) {
        let moving = inst.args.iter().position(|&arg| self.motion.moving.contains(arg));
        match (&inst.op, moving) {
            (Op::ArgExtreme { .. }, Some(_)) => return self.extreme(b, inst),
            (_, Some(k)) if let Some(tied) = self.tie(b, &inst) => {
                inst.args[k] = b.op(Op::Screen, &[inst.args[k], tied]);
            }
            _ => {}
        }
        b.push(inst);
    }

    /// The condition on which to give up, if there is one.
    fn tie(&mut self, b: &mut Builder, inst: &Inst) -> Option<Value> {
        let corner = corners::corner(&inst.op).filter(|&corner| corner != Corner::Pole)?;
        let is_constant_tie = matches!(inst.args[..], [x, y] if x == y && !inst.op.is_special());
        let is_far = inst.args.iter().any(|&arg| b.values.as_real(arg).is_some_and(|real| !real.is_finite()));
        let is_mean_enough = corner == Corner::Kink && self.motion.order == 1 && !self.motion.is_any_kinked(&inst.args);
        let is_watched = inst.args.iter().any(|arg| self.watched.contains(arg));
        let has_earlier = inst.args.iter().any(|arg| self.contenders.get(arg).is_some_and(Option::is_some));
        if !has_earlier && (is_constant_tie || is_far || is_mean_enough || is_watched || self.counts_extremes(inst)) {
            return None;
        }
        // The test is no concern of a derivative further out.
        let still = |&arg: &Value| if b.values.is_constant(arg) { arg } else { b.op(Op::StopGradient, &[arg]) };
        let args: List = inst.args.iter().map(still).collect();
        let [x, y] = corners::sides(b, &inst.op, &args, args[0]);
        let mut tied = b.compare(Compare::Eq, x, y);
        for k in (0..2).filter(|_| matches!(inst.op, Op::Min | Op::Max)) {
            if let Some(&Some(earlier)) = self.contenders.get(&inst.args[k]) {
                let [low, high] = if (inst.op == Op::Min) == (k == 0) { [x, y] } else { [y, x] };
                let is_taken = b.compare(Compare::Lt, low, high);
                let matters = b.op(Op::And, &[earlier, is_taken]);
                tied = b.op(Op::Or, &[tied, matters]);
            }
        }
        Some(tied).filter(|_| !self.defers(inst, tied))
    }

    /// Leaves a tie to the one user of the result.
    fn defers(&mut self, inst: &Inst, tied: Value) -> bool {
        let waiting = self.contenders.get_mut(&inst.result()).filter(|_| matches!(inst.op, Op::Min | Op::Max));
        waiting.map(|waiting| *waiting = Some(tied)).is_some()
    }

    /// Whether this compares an element with the extreme of its array, whose search is watched.
    fn counts_extremes(&self, inst: &Inst) -> bool {
        let element = |k: usize| inst.args.get(k).and_then(|arg| self.elements.get(arg));
        matches!((element(0), element(1)), (Some(x), Some(y)) if x.0 == y.0 && (x.1 || y.1))
            && inst.op == Op::Compare(Compare::Eq)
    }

    fn extreme(&mut self, b: &mut Builder, mut inst: Inst) {
        if self.watched.contains(&inst.result()) {
            return b.push(inst);
        }
        let ([array, length], position) = (inst.operands(), inst.renew_results(&mut b.values)[0]);
        let found = inst.result();
        b.push(inst);
        let read = |b: &mut Builder, index| {
            let element = b.op(Op::Index, &[array, index]);
            b.op(Op::StopGradient, &[element])
        };
        let (extreme, [zero, one]) = (read(b, found), [0.0, 1.0].map(|real| b.real(real)));
        let (index, _) = b.open_for(&[]);
        let element = read(b, index);
        let is_extreme = b.compare(Compare::Eq, element, extreme);
        let terms = smallvec![b.op(Op::Select, &[is_extreme, one, zero])];
        let count = b.close_for(length, &[], Order::Any, Yields { terms, ..Yields::default() }).terms[0];
        let tied = b.compare(Compare::Lt, one, count);
        b.push(b.defining(position, Op::Screen, &[found, tied]));
    }
}

/// Replaces each watch with the value that it passes, after `test` has seen its condition. Says whether there was any.
fn replace_watches(program: &mut Program, func: FuncId, test: impl Fn(&mut Builder, Value)) -> bool {
    if !program.funcs[func].body.any(&mut |inst| inst.is_watch()) {
        return false;
    }
    let mut passed = FxHashMap::default();
    rewrite(program, func, |_, b, inst| match inst.op {
        Op::Screen if inst.is_watch() => {
            let [value, tied] = inst.operands();
            passed.insert(inst.result(), *passed.get(&value).unwrap_or(&value));
            test(b, tied);
        }
        _ => b.push(inst),
    });
    program.funcs[func].body.replace_uses(&mut |value| *passed.get(&value).unwrap_or(&value));
    true
}

/// For code that is never to give up on a tie. Says whether there was any watch.
pub fn remove_watches(program: &mut Program, func: FuncId) -> bool {
    replace_watches(program, func, |_, _| {})
}

/// Turns watches into plain tests, once no pass is left that could drop or keep those wrongly.
pub fn lower_watches(program: &mut Program, func: FuncId) {
    replace_watches(program, func, |b, tied| {
        let tied = if b.ty(tied).is_lanes() { b.op(Op::AnyLane, &[tied]) } else { tied };
        b.branch(tied, |b, tied| {
            let poison = [b.real(f64::NAN)];
            tied.then(|| b.op(Op::Screen, &poison));
            List::new()
        });
    });
}
