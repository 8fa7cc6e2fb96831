//! Lays the rows of a matrix end to end for the length of a loop that updates it.
//!
//! A write to a row tests whether the row is shared, and reverse mode stores its shadow. The one array is tested once.
//! The rows of a rectangular matrix are a stride apart, so the scheduler can tell which iterations keep to their own.
//!
//! ```text
//! m[i][j] = x   =>   flat[i * width + j] = x
//! ```

use super::edit::{Editor, rewrite};
use crate::analysis::Versions;
use crate::analysis::{Defs, Linear, Shapes, Step, Use, Uses, shares_its_rows};
use crate::ir::{
    Block, Builder, Carry, Certificate, Effects, Func, Inst, IntOp, List, Op, Order, Renaming, Ty, Value, Yields,
};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

struct Plan {
    /// Which carry of its loop the matrix is.
    position: usize,
    /// Every state of the matrix.
    matrices: FxHashSet<Value>,
    /// Every state of a row, with the index that the row has.
    rows: Renaming,
    /// That of every row, if the matrix is rectangular.
    width: Option<Value>,
}

/// Where each row starts in the one array.
#[derive(Clone, Copy)]
enum Starts {
    Stride(Value),
    Table(Value),
}

impl Starts {
    fn of(self, b: &mut Builder, row: Value) -> Value {
        match self {
            Starts::Stride(stride) => b.int_op(IntOp::Mul, row, stride),
            Starts::Table(table) => b.op(Op::Index, &[table, row]),
        }
    }
}

/// Copying a matrix must add only a constant factor to time and memory.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rows {
    /// Each is copied when it is first written, so the loop must go through them all.
    Shared,
    /// Each was just made, or they are short.
    PaidFor,
}

pub fn linearize_matrices(func: &mut Func, _: &Effects) -> bool {
    let (mut plans, mut changed) = (plan_all(func), false);
    if plans.is_empty() {
        return false;
    }
    rewrite(func, |editor, mut inst| {
        let planned: Vec<_> = inst.results.iter().filter_map(|last| plans.remove(last)).collect();
        let mut after = Vec::new();
        for plan in planned {
            changed |= flatten(editor, &mut inst, &plan, &mut after).is_some();
        }
        editor.b.push(inst);
        editor.b.current().insts.extend(after);
    });
    changed
}

fn plan_all(func: &Func) -> FxHashMap<Value, Plan> {
    if !func.body.any(&mut |inst| inst.op == Op::Take && func.values.ty(inst.results[1]) == Ty::REAL_ARRAY) {
        return FxHashMap::default();
    }
    let (defs, uses) = (Defs::new(func), Uses::new(func, |value| func.values.ty(value).is_array()));
    let mut planner = Planner { defs: &defs, uses, shapes: Shapes::new(func, &defs), plans: FxHashMap::default() };
    planner.block(&func.body, 0);
    planner.plans
}

struct Planner<'a> {
    defs: &'a Defs<'a>,
    uses: Uses<'a>,
    shapes: Shapes<'a>,
    /// By the last value of each carry.
    plans: FxHashMap<Value, Plan>,
}

impl Planner<'_> {
    /// `since` is the order at which the innermost loop around the block starts.
    fn block(&mut self, block: &Block, since: u32) {
        for inst in &block.insts {
            for (position, carry) in inst.carries().enumerate() {
                let is_matrix = self.defs.values.ty(carry.param) == Ty::REAL_ARRAY.array();
                let rows = is_matrix.then(|| self.new_rows(carry.initial, since)).flatten();
                self.plans.extend(
                    rows.and_then(|rows| self.plan(inst, position, carry, rows)).map(|plan| (carry.last, plan)),
                );
            }
            let since = inst.results.first().filter(|_| inst.op.is_loop()).map_or(since, |&last| self.defs.start(last));
            inst.blocks.iter().for_each(|block| self.block(block, since));
        }
    }

    /// The rows of a matrix that is built as often as it would be copied.
    fn new_rows(&self, matrix: Value, since: u32) -> Option<Rows> {
        let matrix = self.defs.creation(matrix, since)?;
        let (row, _) = self.defs.inst(matrix)?.builds().find(|&(_, built)| built == matrix)?;
        match (self.defs.op(row), self.defs.order(row) >= self.defs.start(matrix)) {
            (Some((Op::For(_), _)), true) | (Some((Op::Array, _)), _) => Some(Rows::PaidFor),
            (Some((Op::Slice, _)), _) | (_, false) => Some(Rows::Shared),
            _ => None,
        }
    }

    fn plan(&self, the_loop: &Inst, position: usize, carry: Carry, given: Rows) -> Option<Plan> {
        let (mut rows, mut takes, mut writes) = (Renaming::default(), Vec::new(), 0);
        let matrices = self.uses.trace(self.defs, carry, |inst, k| match (&inst.op, k) {
            (Op::Len, _) => Step::Reads,
            (Op::Index, _) if self.uses.of(inst.result()).iter().all(is_read) => {
                rows.insert(inst.result(), inst.position());
                Step::Reads
            }
            (Op::Take, _) => {
                takes.push(inst);
                Step::Updates(inst.result())
            }
            (Op::Set, 0) => {
                writes += 1;
                Step::Updates(inst.result())
            }
            _ => Step::Forbidden,
        })?;
        // A loop that only steps through the rows tests each once anyway.
        let revisits = |take: &&Inst| {
            let index = self.defs.unchecked(take.position());
            self.defs.count(index).is_none() || self.defs.start(index) != self.defs.start(carry.param)
        };
        let is_paid = given == Rows::PaidFor || takes.iter().any(|take| self.covers(take.position(), carry.initial));
        let width = self.shapes.width(carry.initial);
        (is_paid && writes == takes.len()).then_some(())?;
        // But rows that are a stride apart can share the lanes, which in a deep nest is worth a copy of each.
        let is_deep = the_loop.body().any(&mut |inner| inner.op.is_loop() && inner.is_nest());
        let fills_lanes =
            width.is_some() && is_deep && the_loop.op != Op::While && shares_its_rows(the_loop, self.defs.values);
        (takes.iter().any(revisits) || fills_lanes).then_some(())?;
        for take in takes {
            rows.extend(self.states_of_row(take)?.into_iter().map(|state| (state, take.position())));
        }
        Some(Plan { position, matrices, rows, width })
    }

    /// Whether an index steps through all the rows of a matrix, but for a few at its edges.
    fn covers(&self, index: Value, matrix: Value) -> bool {
        let plain = |int| match self.defs.op(self.defs.unchecked(int)) {
            Some((Op::Int(IntOp::Max), &[int, zero])) if self.defs.values.is_constant(zero) => int,
            _ => self.defs.unchecked(int),
        };
        let only_term = |int| match Linear::of(self.defs, plain(int)).terms[..] {
            [(term, 1)] => Some(term),
            _ => None,
        };
        let count = only_term(index).and_then(|step| self.defs.count(step));
        count.and_then(only_term).is_some_and(|height| self.shapes.has_length(matrix, height))
    }

    /// The states of a row that is taken, has elements replaced, and is put back before anything else happens.
    fn states_of_row(&self, take: &Inst) -> Option<FxHashSet<Value>> {
        let trip = self.uses.round_trip(self.defs, take).filter(|_| self.uses.of(take.result()).len() == 1)?;
        self.uses.trace(self.defs, trip, |inst, k| match (&inst.op, k) {
            (Op::Len | Op::Index, _) => Step::Reads,
            (Op::Set, 0) => Step::Updates(inst.result()),
            (Op::Set, _) if inst.subject() == take.result() => Step::Reads,
            _ => Step::Forbidden,
        })
    }
}

fn is_read(used: &Use) -> bool {
    matches!(used, Use::Arg(Inst { op: Op::Index | Op::Len, .. }, _))
}

/// Leaves the loop as it is if it reads an old state of the matrix, for which the whole array would be copied.
fn flatten(editor: &mut Editor, the_loop: &mut Inst, plan: &Plan, after: &mut Vec<Inst>) -> Option<()> {
    let (b, carry) = (&mut editor.b, the_loop.carry(plan.position)?);
    b.certificate = Certificate::Trusted;
    b.open();
    let (starts, reals) = concatenate(b, carry.initial, plan.width);
    let before = b.close(&[]).insts;

    let mut flat = the_loop.clone();
    let renamed =
        plan.matrices.iter().chain([&carry.last]).map(|&matrix| (matrix, b.values.fresh(Ty::REAL_ARRAY))).collect();
    let mut flattener = Flattener { b, plan, matrix: carry.initial, starts, renamed };
    flattener.region(&mut flat);
    flat.args[plan.position + usize::from(flat.op != Op::While)] = reals;
    Versions::of(&b.values, &flat, flat.carry(plan.position)?)?;

    b.current().insts.extend(before);
    b.open();
    let height = b.op(Op::Len, &[carry.initial]);
    let rows = b.build(height, |b, index| {
        let (start, length) = (starts.of(b, index), row_length(b, carry.initial, index));
        smallvec![b.op(Op::Slice, &[flat.results[plan.position], start, length])]
    });
    after.extend(b.close(&[]).insts);
    editor.replace(carry.last, rows[0]);
    *the_loop = flat;
    Some(())
}

fn row_length(b: &mut Builder, matrix: Value, index: Value) -> Value {
    let row = b.op(Op::Index, &[matrix, index]);
    b.op(Op::Len, &[row])
}

/// Gives where each row starts, and the reals of all.
fn concatenate(b: &mut Builder, matrix: Value, width: Option<Value>) -> (Starts, Value) {
    let (height, zero) = (b.op(Op::Len, &[matrix]), [b.int(0)]);
    let (starts, size) = if let Some(stride) = width {
        (Starts::Stride(stride), b.op(Op::Checked(IntOp::Mul), &[height, stride]))
    } else {
        let (index, start) = b.open_for(&zero);
        let length = row_length(b, matrix, index);
        let carries = smallvec![b.op(Op::Checked(IntOp::Add), &[start[0], length])];
        let measured = b.close_for(height, &zero, Order::Any, Yields { carries, elements: start, ..Yields::default() });
        (Starts::Table(measured.elements[0]), measured.carries[0])
    };
    let zeros = b.build(size, |b, _| smallvec![b.real(0.0)]);

    let (index, reals) = b.open_for(&zeros);
    let (row, start) = (b.op(Op::Index, &[matrix, index]), starts.of(b, index));
    let length = b.op(Op::Len, &[row]);
    let (column, filling) = b.open_for(&reals);
    let args = [filling[0], b.int_op(IntOp::Add, start, column), b.op(Op::Index, &[row, column])];
    let carries = smallvec![b.op(Op::Set, &args)];
    let filled = b.close_for(length, &reals, Order::Any, Yields { carries, ..Yields::default() });
    (starts, b.close_for(height, &zeros, Order::Any, filled).carries[0])
}

/// Makes each state of the matrix, and of its rows, a state of the one array.
struct Flattener<'a> {
    b: &'a mut Builder,
    plan: &'a Plan,
    /// As it was before the loop, for its lengths.
    matrix: Value,
    starts: Starts,
    renamed: Renaming,
}

impl Flattener<'_> {
    fn rename(&self, values: &mut List) {
        values.iter_mut().for_each(|value| *value = *self.renamed.get(value).unwrap_or(value));
    }

    fn region(&mut self, inst: &mut Inst) {
        self.rename(&mut inst.args);
        self.rename(&mut inst.results);
        for block in &mut inst.blocks {
            self.rename(&mut block.params);
            self.b.rewrite(block).into_iter().for_each(|inst| self.inst(inst));
            self.rename(&mut block.results);
            *block = self.b.close(&block.results);
        }
    }

    fn inst(&mut self, mut inst: Inst) {
        let array = inst.args.first().copied().filter(|_| inst.blocks.is_empty());
        let row = array.and_then(|array| self.plan.rows.get(&array).copied());
        let is_matrix = array.is_some_and(|array| self.plan.matrices.contains(&array));
        let results = inst.results.clone();
        self.b.span = inst.span;
        self.region(&mut inst);
        match (&inst.op, row) {
            (Op::Len, Some(index)) => inst.set_subject(self.b.op(Op::Index, &[self.matrix, index])),
            (_, Some(index)) => {
                let start = self.starts.of(self.b, index);
                inst.set_position(self.b.int_op(IntOp::Add, start, inst.position()));
                inst.certificate = Certificate::Trusted;
            }
            _ if !is_matrix => {}
            (Op::Len, _) => inst.set_subject(self.matrix),
            (op, _) => {
                let reals = if *op == Op::Set { inst.item() } else { inst.subject() };
                return self.renamed.extend(results.into_iter().map(|result| (result, reals)));
            }
        }
        self.b.push(inst);
    }
}
