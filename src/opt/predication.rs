//! Moves checks that are affine in a loop's index out of the loop, by testing the first and last iterations.
//!
//! Such a check holds everywhere if it holds at both ends, and if it fails at either the loop would have failed. The
//! tests pass the loop's count through, so they stay as long as the loop does. A loop of tests may have nothing left to
//! do once its own have moved, so the int that it passes on goes through them too.

use super::edit::rewrite;
use crate::analysis::may_assert;
use crate::ir::{Block, Builder, Compare, Effects, Fault, Func, Inst, IntOp, List, Op, Renaming, Ty, Value, Values};
use crate::ir::{Order, Yields};
use rustc_hash::{FxHashMap, FxHashSet};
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
        let body = &mut inst.blocks[0];
        let mut kinds: FxHashMap<_, _> = body.params.iter().map(|&carry| (carry, Kind::Unknown)).collect();
        kinds.insert(body.params[0], Kind::Affine(Some(1)));
        let (implied, passed, inner_indices, rare) = Default::default();
        let mut scan =
            Scan { b: &mut editor.b, effects, kinds, implied, passed, inner_indices, rare, is_stopped: false };
        let steps = scan.block(body, NESTED);
        let Scan { implied, passed, .. } = scan;
        if steps.is_empty() {
            return editor.b.push(inst);
        }
        changed = true;
        body.replace_uses(&mut |value| *passed.get(&value).unwrap_or(&value));
        editor.before_iterations(inst, |editor, inst| {
            let (b, count, index) = (&mut editor.b, inst.args[0], inst.blocks[0].params[0]);
            let ends = [b.int(0), b.offset(count, -1)].map(|end| Renaming::from_iter([(index, end)]));
            inst.args[0] = Tests { b, ends, implied }.write(&steps, count);
            tokens.iter().for_each(|&k| inst.args[k] = b.tie(inst.args[k], inst.args[0]));
        });
    });
    changed
}

/// The arguments of a loop that it only passes through checks.
fn tokens(the_loop: &Inst) -> Vec<usize> {
    let mut sources = Renaming::default();
    for check in the_loop.blocks[0].insts.iter().filter(|inst| inst.op.is_check()) {
        sources.insert(check.result(), *sources.get(&check.args[0]).unwrap_or(&check.args[0]));
    }
    (1..).zip(the_loop.carries()).filter(|(_, it)| sources.get(&it.next) == Some(&it.param)).map(|(k, _)| k).collect()
}

/// How a value changes from one iteration to the next.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Fixed,
    /// By a fixed stride, which may be a known constant.
    Affine(Option<i64>),
    /// A bool that is true in one unbroken run of iterations.
    Convex,
    /// In some other way, but it can be computed from the index at no risk.
    Computable,
    Unknown,
}

impl Kind {
    fn stride(self) -> Option<Option<i64>> {
        match self {
            Kind::Fixed => Some(Some(0)),
            Kind::Affine(stride) => Some(stride),
            _ => None,
        }
    }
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
    /// The kinds of the values that the body defines.
    kinds: FxHashMap<Value, Kind>,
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
    fn kind(&self, value: Value) -> Kind {
        self.kinds.get(&value).copied().unwrap_or(Kind::Fixed)
    }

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
            let is_steady = |control| self.kind(control) == Kind::Fixed && !self.rare.contains(&control);
            if depth > 0 && matches!(inst.op, Op::If | Op::For(_)) && is_steady(inst.args[0]) {
                let (control, index) = (inst.args[0], inst.blocks[0].params.first().copied());
                self.inner_indices.extend(index);
                self.kinds.extend(inst.carries().map(|carry| (carry.param, Kind::Unknown)));
                let inner = self.block(&mut inst.blocks[0], depth - 1);
                if !inner.is_empty() {
                    steps.push(match index {
                        Some(index) => Step::Each(control, index, inner),
                        None => Step::When(control, inner),
                    });
                    needed = steps.len();
                }
            }
            self.is_stopped = self.kinds.len() > SCANNED || may_assert(inst, self.effects);
            let kinds: Vec<_> = inst.args.iter().map(|&arg| self.kind(arg)).collect();
            let (kind, moves) = classify(inst, &kinds, &self.b.values);
            self.kinds.extend(inst.results.iter().map(|&result| (result, kind)));
            if !moves {
                steps.extend((kind != Kind::Unknown).then(|| Step::Compute(inst.clone())));
                return true;
            }
            let mut test = inst.clone();
            if kind == Kind::Unknown {
                test.args[0] = self.b.int(0);
            }
            steps.push(Step::Test(test, kinds[0].stride().flatten().filter(|_| kinds[1] == Kind::Fixed)));
            needed = steps.len();
            if let Op::Checked(op) = inst.op {
                self.implied.extend(inst.args.iter().filter(|_| op != IntOp::Mul));
                inst.op = Op::Int(op);
                return true;
            }
            self.implied.extend(inst.args.first().filter(|_| inst.op == Op::Bound));
            self.passed.insert(inst.result(), *self.passed.get(&inst.args[0]).unwrap_or(&inst.args[0]));
            false
        });
        steps.truncate(needed);
        steps
    }
}

/// The kind of an instruction's result, and whether it is a check that can move.
fn classify(inst: &Inst, kinds: &[Kind], values: &Values) -> (Kind, bool) {
    let is_fixed = kinds.iter().all(|&kind| kind == Kind::Fixed);
    let is_convex = |kind: &Kind| matches!(kind, Kind::Fixed | Kind::Convex);
    let strides = || kinds[0].stride().zip(kinds[1].stride());
    let computable = if kinds.contains(&Kind::Unknown) { Kind::Unknown } else { Kind::Computable };
    let kind = match inst.op {
        Op::Bound if strides().is_some() => return (kinds[0], true),
        Op::Guard(_) if is_convex(&kinds[1]) && !kinds[2..].contains(&Kind::Unknown) => return (kinds[0], true),
        Op::Int(op @ (IntOp::Add | IntOp::Sub | IntOp::Mul))
        | Op::Checked(op @ (IntOp::Add | IntOp::Sub | IntOp::Mul)) => {
            let is_checked = inst.op == Op::Checked(op);
            let stride = match (op, strides()) {
                _ if is_fixed => return (Kind::Fixed, is_checked),
                (IntOp::Add, Some((a, b))) => a.zip(b).and_then(|(a, b)| a.checked_add(b)),
                (IntOp::Sub, Some((a, b))) => a.zip(b).and_then(|(a, b)| a.checked_sub(b)),
                (_, Some((a, _))) if kinds.contains(&Kind::Fixed) => {
                    a.zip(values.as_int(inst.args[1])).and_then(|(a, factor)| a.checked_mul(factor))
                }
                _ => return (if is_checked { Kind::Unknown } else { computable }, false),
            };
            return (Kind::Affine(stride), is_checked);
        }
        Op::Int(_) | Op::Checked(_) | Op::Len | Op::Index | Op::Compare(_) | Op::Select if is_fixed => Kind::Fixed,
        Op::And | Op::Or | Op::Not | Op::SameLength if is_fixed => Kind::Fixed,
        Op::Compare(compare) if compare != Compare::Ne && strides().is_some() => Kind::Convex,
        Op::And if kinds.iter().all(is_convex) => Kind::Convex,
        Op::Int(IntOp::Div | IntOp::Rem) if values.as_int(inst.args[1]).is_some_and(|divisor| divisor > 0) => {
            computable
        }
        Op::Int(IntOp::Min | IntOp::Max) | Op::Compare(_) | Op::And | Op::Or | Op::Not | Op::Select => computable,
        _ => Kind::Unknown,
    };
    (kind, false)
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
                    let passed = self.b.close_for(count, &zero, Order::Any, yields).carries[0];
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
                _ if varies && inst.op.is_check() => self.at(end, inst.args[0]),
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
        if stride != 0 {
            let edge = if stride > 0 { length } else { b.int(stride) };
            let distance = b.int_op(IntOp::Sub, first, edge);
            let overshoot = b.int_op(IntOp::Rem, distance, step);
            let (beyond, starts_inside) = (b.int_op(IntOp::Add, edge, overshoot), fits(b, first, first));
            shown = b.typed(Op::Select, &[starts_inside, beyond, first], Ty::INT);
        }
        b.op(Op::Guard(Fault::OutOfBounds), &[token, ok, shown, length])
    }
}
