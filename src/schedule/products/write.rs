//! Writes the kernels, and what is left of the loop between them.

use super::{InnerLoop, Line, Part, Products, Scalar};
use crate::analysis::computes_address;
use crate::ir::{Builder, Compare, Fault, Inst, IntOp, Kernel, List, Op, Order, Renaming, Ty, Value, Yields};
use gradlift_runtime::kernels::matrix::Product;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

/// Listed rows need not be in memory already, so without a bound a long sum would need memory for each term.
const MAX_LISTED: i64 = 4096;

impl Products {
    /// The longest count of the inner loops. It is 0 if they never run, or if the rows are too uneven or too many.
    pub fn width(&self, b: &mut Builder, the_loop: &Inst) -> Value {
        let zero = b.int(0);
        let mut has_lines = b.compare(Compare::Lt, zero, the_loop.count());
        if self.lists_rows() {
            let most = b.int(MAX_LISTED);
            let are_few = b.compare(Compare::Le, the_loop.count(), most);
            has_lines = b.op(Op::And, &[has_lines, are_few]);
        }
        b.branch(has_lines, |b, any| {
            smallvec![if any { self.width_under(b, the_loop, &self.conditions) } else { zero }]
        })[0]
    }

    fn width_under(&self, b: &mut Builder, the_loop: &Inst, conditions: &[Value]) -> Value {
        let zero = b.int(0);
        if let Some((&condition, others)) = conditions.split_first() {
            let first = first_iteration(b, the_loop, &self.needed([condition]));
            let side =
                |b: &mut Builder, taken| smallvec![if taken { self.width_under(b, the_loop, others) } else { zero }];
            return b.branch(copy(&first, condition), side)[0];
        }
        let counts: List = self.inner_loops.iter().map(|inner| self.unchecked(inner.count)).collect();
        let mut lengths = self.even_lengths.clone();
        lengths.retain(|length| self.needed(self.inputs()).iter().any(|inst| inst.result() == *length));
        let strides: List = self.parts().filter_map(|part| Some(part.line.flat?[1])).collect();
        let first = first_iteration(b, the_loop, &self.needed(counts.iter().chain(&lengths).chain(&strides).copied()));
        let longest = counts.iter().fold(zero, |all, &count| b.int_op(IntOp::Max, all, copy(&first, count)));
        // Rows that advance through their array are no more than its elements, so listing them is paid for.
        let longest = strides.iter().fold(longest, |width, &stride| {
            let advances = b.compare(Compare::Lt, zero, copy(&first, stride));
            b.op(Op::Select, &[advances, width, zero])
        });
        pass_through_loop(b, the_loop.count(), longest, |b, index, width| {
            let copies = iteration(b, the_loop, index, &self.needed(lengths.iter().copied()));
            lengths.iter().fold(width, |width, length| {
                let is_even = b.compare(Compare::Eq, copies[length], first[length]);
                b.op(Op::Select, &[is_even, width, zero])
            })
        })
    }

    /// The values of the body that the kernels rest on.
    fn inputs(&self) -> impl Iterator<Item = Value> {
        let counts = self.inner_loops.iter().map(|inner| inner.count);
        self.parts().flat_map(Part::inputs).chain(counts).chain(self.conditions.iter().copied())
    }

    /// A value without the checks that the body passes it through, as far as that leads out of the body.
    fn unchecked(&self, value: Value) -> Value {
        let definition = |value| self.finders.iter().find(|inst| inst.result() == value);
        match definition(value) {
            Some(inst) if inst.op == Op::SameLength => {
                let sides = inst.args.iter().map(|&side| self.unchecked(side));
                sides.into_iter().find(|&side| definition(side).is_none()).unwrap_or(value)
            }
            Some(inst) if inst.op.is_check() => self.unchecked(inst.passed()),
            _ => value,
        }
    }

    /// The instructions of the body that lead to some values.
    fn needed(&self, values: impl IntoIterator<Item = Value>) -> Vec<&Inst> {
        let mut wanted = FxHashSet::from_iter(values);
        let is_wanted = |inst: &&Inst| wanted.contains(&inst.result()).then(|| wanted.extend(&inst.args)).is_some();
        let mut needed: Vec<_> = self.finders.iter().rev().filter(is_wanted).collect();
        needed.reverse();
        needed
    }

    /// Does the work of the loop, provided that its [width](Self::width) is positive. Gives the arrays that it makes,
    /// each with the value of the body that it holds, if there is one.
    pub fn write(&self, b: &mut Builder, the_loop: Inst) -> Vec<(Value, Option<Value>)> {
        let needed = self.needed(self.inputs());
        let first = first_iteration(b, &the_loop, &needed);
        let lines = self.check_lines(b, &the_loop, &needed, &first);
        let (mut made, mut after, mut arrays) = (Vec::new(), Vec::new(), FxHashMap::default());
        for inner in &self.inner_loops {
            for part in &inner.parts {
                let scalars = *arrays.entry(part.scalar).or_insert_with(|| {
                    let element = match part.scalar {
                        Scalar::Total { total, .. } => Some(total),
                        Scalar::Factor { factor, .. } => factor,
                        Scalar::StoredIn(array, index) | Scalar::ReadFrom(array, index) => {
                            return slice(b, &first, array, Some(index), lines);
                        }
                    };
                    let array = b.typed(Op::Alloc, &[lines], Ty::REAL_ARRAY);
                    made.push((array, element));
                    array
                });
                let count = copy(&first, inner.count);
                let list = match part.line.flat.map(|flat| flat.map(|value| copy(&first, value))) {
                    Some([array, stride]) => Some(list(b, count, |b, index| {
                        let row = b.int_op(IntOp::Mul, index, stride);
                        let offsets = part.line.first_row.into_iter().chain([part.line.name]);
                        let start = offsets.fold(row, |all, one| b.int_op(IntOp::Add, all, copy(&first, one)));
                        b.op(Op::Slice, &[array, start, lines])
                    })),
                    None => part.line.matrix.is_none().then(|| self.list_rows(b, &the_loop, &part.line, lines, count)),
                };
                let operands = Operands { part, first: &first, list, scalars, lines, count };
                match part.scalar {
                    Scalar::Total { .. } | Scalar::StoredIn(..) => _ = operands.call(b),
                    Scalar::Factor { .. } | Scalar::ReadFrom(..) => after.push(operands),
                }
            }
        }
        self.write_rest(b, the_loop, arrays);
        made.extend(after.into_iter().filter_map(|operands| Some((operands.call(b)?, None))));
        made
    }

    /// An array of the strip of each iteration.
    fn list_rows(&self, b: &mut Builder, the_loop: &Inst, line: &Line, lines: Value, count: Value) -> Value {
        list(b, lines, |b, index| {
            let copies = iteration(b, the_loop, index, &self.needed(line.inputs()));
            slice(b, &copies, line.name, line.starts.first().copied(), count)
        })
    }

    /// Makes the checks that the inner loops rest on for all lines, and gives each row its cells. The number of lines
    /// passes through all that.
    fn check_lines(&self, b: &mut Builder, the_loop: &Inst, needed: &[&Inst], first: &Renaming) -> Value {
        let mut varying = FxHashSet::from_iter([the_loop.index()]);
        let (each_row, once): (Vec<&Inst>, _) = needed
            .iter()
            .partition(|inst| inst.args.iter().any(|arg| varying.contains(arg)) && varying.insert(inst.result()));
        let height = after_checks(b, the_loop.count(), &once, first);
        pass_through_loop(b, height, height, |b, index, passed| {
            let mut copies = first.clone();
            copies.insert(the_loop.index(), index);
            each_row.iter().for_each(|inst| b.copy(None, &mut copies, inst));
            after_checks(b, passed, &each_row, &copies)
        })
    }

    /// The loop without its inner loops, whose reals pass through these arrays.
    fn write_rest(&self, b: &mut Builder, mut the_loop: Inst, mut arrays: FxHashMap<Scalar, Value>) {
        let body = the_loop.body_mut();
        let (index, mut aliases) = (body.params[0], Renaming::default());
        let mut pending = b.rewrite(body);
        pending.reverse();
        let is_written = |array| self.parts().any(|part| matches!(part.scalar, Scalar::StoredIn(it, _) if it == array));
        while let Some(mut inst) = pending.pop() {
            let replaced = |inner: &&InnerLoop| inner.index == inst.index();
            match inst.op {
                Op::If if self.conditions.contains(&inst.condition()) => {
                    let taken = inst.blocks.swap_remove(0);
                    aliases.extend(inst.results.into_iter().zip(taken.results));
                    pending.extend(taken.insts.into_iter().rev());
                }
                Op::For(_) if let Some(inner) = self.inner_loops.iter().find(replaced) => {
                    for part in &inner.parts {
                        arrays.remove(&part.scalar).into_iter().for_each(|array| part.pass(b, array, index));
                    }
                }
                Op::Store if is_written(inst.access().array) => {}
                _ => b.push(inst),
            }
        }
        *body = b.close(&body.results);
        body.replace_uses(&mut |value| {
            *std::iter::successors(Some(&value), |value| aliases.get(value)).last().unwrap_or(&value)
        });

        let (mut used, insts): (FxHashSet<_>, _) =
            (body.results.iter().copied().collect(), std::mem::take(&mut body.insts));
        for inst in insts.into_iter().rev() {
            if !(computes_address(&inst.op) || inst.op == Op::Load) || used.contains(&inst.result()) {
                inst.visit_uses(&mut |value| _ = used.insert(value));
                body.insts.push(inst);
            }
        }
        body.insts.reverse();
        if !body.insts.is_empty() || !the_loop.results.is_empty() {
            b.push(the_loop);
        }
    }
}

impl Part {
    fn inputs(&self) -> List {
        let mut inputs: List = self.line.inputs().chain([self.vector.array]).chain(self.vector.start).collect();
        if let Scalar::ReadFrom(array, index) | Scalar::StoredIn(array, index) = self.scalar {
            inputs.extend([array, index]);
        }
        inputs
    }

    /// Takes one line's real from the kernel's array, or puts it there.
    fn pass(&self, b: &mut Builder, array: Value, index: Value) {
        match self.scalar {
            Scalar::Total { total, negated: false } => b.push(b.defining(total, Op::Index, &[array, index])),
            Scalar::Total { total, negated: true } => {
                // A sum is never -0.
                let args = [b.real(0.0), b.op(Op::Index, &[array, index])];
                b.push(b.defining(total, Op::Sub, &args));
            }
            Scalar::Factor { factor, negated } => {
                let factor = factor.unwrap_or_else(|| b.real(1.0));
                let factor = if negated { b.op(Op::Neg, &[factor]) } else { factor };
                b.effect(Op::Store, &[array, index, factor]);
            }
            Scalar::StoredIn(..) | Scalar::ReadFrom(..) => {}
        }
    }
}

struct Operands<'a> {
    part: &'a Part,
    first: &'a Renaming,
    /// The rows, if they had to be listed.
    list: Option<Value>,
    /// A real for each line.
    scalars: Value,
    lines: Value,
    /// The length of a line.
    count: Value,
}

impl Operands<'_> {
    /// Calls the kernel. Gives the array that it had to make, if any.
    fn call(&self, b: &mut Builder) -> Option<Value> {
        let (&Operands { part, first, list, scalars, lines, count }, line, zero) = (self, &self.part.line, b.int(0));
        let vector = slice(b, first, part.vector.array, part.vector.start, count);
        let (mut height, width) = if line.is_column { (count, lines) } else { (lines, count) };
        let matrix = list.or_else(|| Some(slice(b, first, line.matrix?, line.first_row, height)))?;
        let starts = line.starts.iter().filter(|_| list.is_none());
        let start = starts.fold(zero, |all, &one| b.int_op(IntOp::Add, all, copy(first, one)));
        if line.is_column && part.product == (Product::Outer { shadows: true }) {
            height = pass_through_loop(b, height, height, |b, index, passed| {
                let shadow = b.op(Op::Index, &[matrix, index]);
                let cells = b.op(Op::Cells, &[shadow]);
                keep(b, passed, cells)
            });
        }
        // Adding multiples of the columns is adding the dot product of each row with the factors.
        let adds_dots = line.is_column && matches!(part.product, Product::Dots { .. });
        let dots = adds_dots.then(|| b.typed(Op::Alloc, &[count], Ty::REAL_ARRAY));
        let (per_row, per_column) = if line.is_column { (dots.unwrap_or(vector), scalars) } else { (scalars, vector) };
        let kernel = Kernel::Matrix { product: part.product, interleaved: false, absorbing: part.absorbing };
        b.effect(Op::Kernel(kernel), &[per_row, per_column, matrix, height, width, start]);
        let dots = dots?;
        b.build(count, |b, index| {
            let dot = b.op(Op::Index, &[dots, index]);
            b.effect(Op::Accumulate, &[vector, index, dot]);
            List::new()
        });
        Some(dots)
    }
}

fn list(b: &mut Builder, count: Value, row: impl FnOnce(&mut Builder, Value) -> Value) -> Value {
    let list = b.typed(Op::Alloc, &[count], Ty::REAL_ARRAY.array());
    b.build(count, |b, index| {
        let row = row(b, index);
        b.effect(Op::Store, &[list, index, row]);
        List::new()
    });
    list
}

/// Part of an array of one iteration.
fn slice(b: &mut Builder, first: &Renaming, array: Value, start: Option<Value>, length: Value) -> Value {
    match start.map(|start| copy(first, start)).filter(|&start| b.values.as_int(start) != Some(0)) {
        Some(start) => b.op(Op::Slice, &[copy(first, array), start, length]),
        None => copy(first, array),
    }
}

fn copy(copies: &Renaming, value: Value) -> Value {
    copies.get(&value).copied().unwrap_or(value)
}

/// Writes instructions of the body as they run at an index.
fn iteration(b: &mut Builder, the_loop: &Inst, index: Value, insts: &[&Inst]) -> Renaming {
    let mut copies = Renaming::from_iter([(the_loop.index(), index)]);
    insts.iter().for_each(|inst| b.copy(None, &mut copies, inst));
    copies
}

fn first_iteration(b: &mut Builder, the_loop: &Inst, insts: &[&Inst]) -> Renaming {
    let zero = b.int(0);
    iteration(b, the_loop, zero, insts)
}

/// Passes an int through the copies of those instructions that can fail or that make cells, so that they stay.
fn after_checks(b: &mut Builder, passed: Value, insts: &[&Inst], copies: &Renaming) -> Value {
    let kept = insts.iter().filter(|inst| inst.op.is_check() || matches!(inst.op, Op::Checked(_) | Op::Cells));
    kept.fold(passed, |passed, inst| keep(b, passed, copies[&inst.result()]))
}

/// Makes an int depend on another, or on an array.
fn keep(b: &mut Builder, passed: Value, kept: Value) -> Value {
    let (holds, kept) = (b.bool(true), if b.ty(kept).is_array() { b.op(Op::Len, &[kept]) } else { kept });
    b.op(Op::Guard(Fault::Never), &[passed, holds, kept])
}

/// A loop that passes an int through each iteration. It is left out if the body does nothing with that.
fn pass_through_loop(
    b: &mut Builder,
    count: Value,
    passed: Value,
    body: impl FnOnce(&mut Builder, Value, Value) -> Value,
) -> Value {
    let (index, carried) = b.open_for(&[passed]);
    let next = body(b, index, carried[0]);
    if next == carried[0] {
        b.close(&[]);
        return passed;
    }
    b.close_for(count, &[passed], Order::Any, Yields { carries: smallvec![next], ..Yields::default() }).carries[0]
}
