//! Loop predication: moves checks that are affine in a loop's index out of the loop, by testing its first and last
//! iterations.
//!
//! ```text
//! for n |i| { index a, bound(i + 1, m) }   =>   if 0 < n { for guard(n, n < m) |i| { index a, i + 1 } }
//! ```
//!
//! Such a check holds everywhere if it holds at both ends, and if it fails at either the loop would have failed. The
//! tests pass the loop's count through, so they stay as long as the loop does. A loop of tests may have nothing left to
//! do once its own have moved, so the int that it passes on goes through them too.

use super::edit::rewrite;
use crate::analysis::{Change, Evolution, may_assert};
use crate::ir::{
    Block, Builder, Certificate, Compare, Effects, Fault, Func, Inst, IntOp, List, Op, Order, Renaming, Ty, Value,
    Yields,
};
use rustc_hash::FxHashSet;
use smallvec::smallvec;

/// The most values of a body that are looked at. Each loop in a nest doubles the tests, so they must stop somewhere.
const SCANNED: usize = 3000;
/// The most levels of inner branches and loops that are looked into.
const NESTED: u32 = 6;

pub fn predicate_loops(func: &mut Func, effects: &Effects) -> bool {
    if !func.body.any(&mut |inst| inst.op.is_check() || matches!(inst.op, Op::Checked(_))) {
        return false;
    }
    let mut changed = false;
    rewrite(func, |editor, mut inst| {
        if !matches!(inst.op, Op::For(_)) {
            return editor.b.push(inst);
        }
        let tokens = tokens(&inst);
        let (evolution, (implied, passed, inner_indices, rare)) = (Evolution::new(&inst), Default::default());
        let body = inst.body_mut();
        let mut scan =
            Scan { b: &mut editor.b, effects, evolution, implied, passed, inner_indices, rare, is_stopped: false };
        let steps = scan.block(body, NESTED);
        let Scan { implied, passed, .. } = scan;
        if steps.is_empty() {
            return editor.b.push(inst);
        }
        changed = true;
        body.replace_uses(&mut |value| *passed.get(&value).unwrap_or(&value));
        editor.before_iterations(inst, |editor, inst| {
            let (b, count, index) = (&mut editor.b, inst.count(), inst.index());
            let ends = [b.int(0), b.offset(count, -1)].map(|end| Renaming::from_iter([(index, end)]));
            let tested = Tests { b, ends, implied }.write(&steps, count);
            inst.set_count(tested);
            tokens.iter().for_each(|&k| inst.args[k] = b.tie(inst.args[k], tested));
        });
    });
    changed
}

/// The arguments of a loop that it only passes through checks.
fn tokens(the_loop: &Inst) -> Vec<usize> {
    let mut sources = Renaming::default();
    for check in the_loop.body().insts.iter().filter(|inst| inst.op.is_check()) {
        sources.insert(check.result(), *sources.get(&check.passed()).unwrap_or(&check.passed()));
    }
    (1..).zip(the_loop.carries()).filter(|(_, it)| sources.get(&it.next) == Some(&it.param)).map(|(k, _)| k).collect()
}

/// A part of a loop's body that its tests repeat.
enum Step {
    Compute(Inst),
    /// A check, with the stride of its index if that is a constant and its length is fixed.
    Test(Inst, Option<i64>),
    /// What the loop does only if a fixed condition holds.
    When(Value, Vec<Step>),
    /// What an inner loop with this fixed count and this index does.
    Each(Value, Value, Vec<Step>),
}

struct Scan<'a> {
    b: &'a mut Builder,
    effects: &'a Effects,
    /// A value that cannot be computed ahead at no risk counts as unknown.
    evolution: Evolution,
    /// The values that a later test computes from, so that their own checks cannot be lost.
    implied: FxHashSet<Value>,
    /// What each check that was stripped passed through.
    passed: Renaming,
    inner_indices: FxHashSet<Value>,
    /// Conditions that single out iterations of an inner loop. Their checks cost less than a loop of tests.
    rare: FxHashSet<Value>,
    /// Set at an assertion, which must have its chance to fail first.
    is_stopped: bool,
}

impl Scan<'_> {
    /// Strips the checks that can move from a block, and gives the steps up to the last of them.
    fn block(&mut self, block: &mut Block, depth: u32) -> Vec<Step> {
        let (mut steps, mut needed) = (Vec::new(), 0);
        block.insts.retain_mut(|inst| {
            if self.is_stopped {
                return true;
            }
            let is_rare = match inst.op {
                Op::Compare(Compare::Eq) => inst.args.iter().any(|side| self.inner_indices.contains(side)),
                Op::Or => inst.args.iter().all(|side| self.rare.contains(side)),
                _ => false,
            };
            self.rare.extend(inst.results.iter().filter(|_| is_rare));
            let is_steady = |control| self.evolution.of(control) == Change::Invariant && !self.rare.contains(&control);
            if depth > 0 && matches!(inst.op, Op::If | Op::For(_)) && is_steady(inst.subject()) {
                let (control, index) = (inst.subject(), inst.as_index());
                self.inner_indices.extend(index);
                self.evolution.record(inst, Change::Unknown);
                let inner = self.block(&mut inst.blocks[0], depth - 1);
                if !inner.is_empty() {
                    steps.push(match index {
                        Some(index) => Step::Each(control, index, inner),
                        None => Step::When(control, inner),
                    });
                    needed = steps.len();
                }
            }
            self.is_stopped = self.evolution.size() > SCANNED || may_assert(inst, self.effects);
            let args: Vec<_> = inst.args.iter().map(|&arg| self.evolution.of(arg)).collect();
            let derived = self.evolution.derive(inst, &self.b.values);
            let moves = can_move(&inst.op, &args, derived);
            let change = match derived {
                _ if moves && inst.op.is_check() => args[0],
                _ if inst.op.is_check() && args.iter().any(|&arg| arg != Change::Invariant) => Change::Unknown,
                _ if matches!(inst.op, Op::Cells) => Change::Unknown,
                Change::Computable => Change::Unknown,
                derived => derived,
            };
            self.evolution.record(inst, change);
            if !moves {
                steps.extend((change != Change::Unknown).then(|| Step::Compute(inst.clone())));
                return true;
            }
            let mut test = inst.clone();
            if change == Change::Unknown {
                test.set_subject(self.b.int(0));
            }
            steps.push(Step::Test(test, args[0].stride().flatten().filter(|_| args[1] == Change::Invariant)));
            needed = steps.len();
            if let Op::Checked(op) = inst.op {
                self.implied.extend(inst.args.iter().filter(|_| op != IntOp::Mul));
                inst.op = Op::Int(op);
                return true;
            }
            self.implied.extend(inst.args.first().filter(|_| inst.op == Op::Bound));
            self.passed.insert(inst.result(), *self.passed.get(&inst.passed()).unwrap_or(&inst.passed()));
            false
        });
        steps.truncate(needed);
        steps
    }
}

/// Whether an operation is a check that holds in every iteration if it holds in the first and the last.
fn can_move(op: &Op, args: &[Change], result: Change) -> bool {
    match (op, args) {
        (Op::Bound, _) => args.iter().all(|arg| arg.stride().is_some()),
        (Op::Guard(_), [_, ok, shown @ ..]) => ok.is_convex() && !shown.contains(&Change::Unknown),
        (Op::Checked(IntOp::Add | IntOp::Sub | IntOp::Mul), _) => result.stride().is_some(),
        _ => false,
    }
}

struct Tests<'a> {
    b: &'a mut Builder,
    /// The values of the first iteration, and of the last.
    ends: [Renaming; 2],
    implied: FxHashSet<Value>,
}

impl Tests<'_> {
    /// Writes the tests, which pass `token` through.
    fn write(&mut self, steps: &[Step], mut token: Value) -> Value {
        for step in steps {
            match step {
                Step::Compute(inst) => self.copy(inst),
                Step::Test(inst, stride) => {
                    self.copy(inst);
                    self.b.span = inst.span;
                    token = self.test(inst, *stride, token);
                }
                Step::When(condition, steps) => {
                    let (condition, zero) = (self.at(0, *condition), self.b.int(0));
                    self.b.open();
                    let passed = self.write(steps, zero);
                    let (tested, skipped) =
                        (self.b.close(&[passed]), Block { results: [zero][..].into(), ..Block::default() });
                    let passed = self.b.join(condition, tested, skipped)[0];
                    token = self.b.tie(token, passed);
                }
                Step::Each(count, index, steps) => {
                    let (count, zero) = (self.at(0, *count), [self.b.int(0)]);
                    let (copy, carried) = self.b.open_for(&zero);
                    self.ends.iter_mut().for_each(|end| _ = end.insert(*index, copy));
                    let yields = Yields { carries: smallvec![self.write(steps, carried[0])], ..Yields::default() };
                    let passed = self
                        .b
                        .certified(Certificate::Trusted, |b| b.close_for(count, &zero, Order::Any, yields))
                        .carries[0];
                    token = self.b.tie(token, passed);
                }
            }
        }
        token
    }

    fn at(&self, end: usize, value: Value) -> Value {
        *self.ends[end].get(&value).unwrap_or(&value)
    }

    /// Computes an instruction at both ends. A check that varies is left out, for its test to report.
    fn copy(&mut self, inst: &Inst) {
        let varies = inst.args.iter().any(|&arg| self.at(0, arg) != self.at(1, arg));
        for end in 0..2 {
            let known = match end {
                _ if varies && inst.op.is_check() => self.at(end, inst.passed()),
                1 if !varies => self.at(0, inst.result()),
                _ => {
                    self.b.copy(None, &mut self.ends[end], inst);
                    continue;
                }
            };
            self.ends[end].insert(inst.result(), known);
        }
    }

    fn test(&mut self, inst: &Inst, stride: Option<i64>, mut token: Value) -> Value {
        let [first, last]: [List; 2] = [0, 1].map(|end| inst.args.iter().map(|&arg| self.at(end, arg)).collect());
        match (&inst.op, stride) {
            (Op::Bound, Some(stride)) if stride != i64::MIN => {
                return self.bound(token, first[0], last[0], first[1], stride);
            }
            (Op::Checked(_), _) if self.implied.contains(&inst.result()) => return token,
            _ => {}
        }
        let distinct = if first == last { 1 } else { 2 };
        for (end, args) in [first, last].iter().enumerate().take(distinct) {
            token = match inst.op {
                Op::Bound => self.bound(token, args[0], args[0], args[1], 0),
                Op::Checked(_) => self.b.tie(token, self.at(end, inst.result())),
                _ => self.b.op(inst.op.clone(), &[&[token], &args[1..]].concat()),
            };
        }
        token
    }

    /// Tests a run of indices, and reports the first that is out of bounds.
    fn bound(&mut self, token: Value, first: Value, last: Value, length: Value, stride: i64) -> Value {
        let b = &mut *self.b;
        let (zero, step) = (b.int(0), b.int(stride.abs()));
        let fits = |b: &mut Builder, low: Value, high: Value| {
            let both = [b.compare(Compare::Le, zero, low), b.compare(Compare::Lt, high, length)];
            b.op(Op::And, &both)
        };
        let ok = if stride < 0 { fits(b, last, first) } else { fits(b, first, last) };
        let mut shown = first;
        if (first, stride) == (zero, 1) {
            shown = length;
        } else if stride != 0 {
            let edge = if stride > 0 { length } else { b.int(stride) };
            let distance = b.int_op(IntOp::Sub, first, edge);
            let overshoot = b.int_op(IntOp::Rem, distance, step);
            let (beyond, starts_inside) = (b.int_op(IntOp::Add, edge, overshoot), fits(b, first, first));
            shown = b.typed(Op::Select, &[starts_inside, beyond, first], Ty::INT);
        }
        b.op(Op::Guard(Fault::OutOfBounds), &[token, ok, shown, length])
    }
}
