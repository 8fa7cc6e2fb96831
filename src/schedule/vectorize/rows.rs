//! Rows that differ between the lanes, and that inner loops go over again and again.
//!
//! Such a row is interleaved once, instead of being gathered each time. Likewise, what is added to its cells is
//! gathered in an interleaved array, and scattered once.

use super::Vectorizer;
use super::forms::{Form, interleave, position};
use crate::ir::{Access, Builder, Inst, IntOp, LANES, List, Op, Ty, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

#[derive(Default)]
pub struct Rows {
    /// The interleaved array that stands for each.
    pub stand_ins: FxHashMap<Value, Value>,
    /// The count of each inner loop, by its index.
    pub counts: FxHashMap<Value, Value>,
    /// For a length that has been checked, one from further out that equals it.
    equals: FxHashMap<Value, Value>,
    read_twice: FxHashSet<Value>,
    /// Slices, which may be much longer than what is read of them.
    slices: FxHashSet<Value>,
    /// The cells whose stand-ins have yet to be scattered, each with its length.
    pub unscattered: Vec<(Value, Value)>,
}

impl Rows {
    pub fn find(the_loop: &Inst) -> Rows {
        let (mut rows, mut read) = (Rows::default(), FxHashSet::default());
        the_loop.visit(&mut |inst| {
            if inst.op == Op::Index && !read.insert(inst.subject()) {
                rows.read_twice.insert(inst.subject());
            }
        });
        rows
    }
}

impl Vectorizer<'_> {
    pub(super) fn note_rows(&mut self, inst: &Inst) {
        match inst.op {
            Op::Slice => {
                self.rows.slices.insert(inst.result());
                self.windowed.extend(self.windowed.contains(&inst.subject()).then(|| inst.result()));
            }
            Op::SameLength => {
                let lengths = inst.args.iter().map(|&length| self.outermost(length));
                let uniform = lengths.filter(|&length| matches!(self.form(length), Form::Uniform(_)));
                let outermost = uniform.min_by_key(|&length| self.place(length).block);
                self.rows.equals.extend(outermost.map(|length| (inst.result(), length)));
            }
            _ => {}
        }
    }

    fn outermost(&self, length: Value) -> Value {
        self.rows.equals.get(&length).copied().unwrap_or(length)
    }

    /// The stand-in that gathers what is added to this many of some cells, if there is one.
    pub(super) fn gathering(&self, cells: Value, count: Value) -> Option<Value> {
        self.rows
            .stand_ins
            .get(&cells)
            .copied()
            .filter(|_| self.rows.unscattered.contains(&(cells, self.outermost(count))))
    }

    /// Drops the stand-ins of blocks that were given up.
    pub(super) fn forget_closed_rows(&mut self) {
        let (open, mut unscattered) = (self.b.open_blocks().len(), std::mem::take(&mut self.rows.unscattered));
        unscattered.retain(|&(array, _)| self.place(array).block < open);
        self.rows.unscattered = unscattered;
    }

    /// The stand-in for the array that an instruction reads or adds to, if it should have one.
    pub(super) fn revisited(&mut self, inst: &Inst) -> Option<Form> {
        let Access { array, index, .. } = inst.access();
        let place = self.place(array);
        let (Form::Each(rows), &count) = (self.form(array), self.rows.counts.get(&index)?) else { return None };
        let nesting =
            if self.rows.read_twice.contains(&array) || self.rows.stand_ins.contains_key(&array) { 1 } else { 2 };
        (self.b.ty(array) == Ty::REAL_ARRAY && self.loops >= place.loops + nesting && self.mask.is_none())
            .then_some(())?;
        let (known, length) = (self.rows.stand_ins.get(&array).copied(), self.outermost(count));
        let stand_in = match (&inst.op, known) {
            (Op::Index, Some(known)) => known,
            (Op::Index, None) if !self.rows.slices.contains(&array) => {
                self.at(place, |b| smallvec![interleave(b, &rows)])[0]
            }
            (Op::Accumulate, Some(_)) => self.gathering(array, count)?,
            (Op::Accumulate, None)
                if self.place(length).block <= place.block && !self.loads && self.originals.is_none() =>
            {
                let size = self.lane(length, 0);
                self.rows.unscattered.push((array, length));
                self.at(place, |b| smallvec![interleaved_zeros(b, size)])[0]
            }
            _ => return None,
        };
        self.rows.stand_ins.insert(array, stand_in);
        Some(Form::Interleaved(stand_in))
    }

    /// Adds to their cells the stand-ins that the current block made, once the instruction that uses them is written.
    pub(super) fn scatter_rows(&mut self) {
        let (here, unscattered) = (self.b.open_blocks().len() - 1, std::mem::take(&mut self.rows.unscattered));
        for (array, length) in unscattered {
            let (Form::Each(rows), Form::Uniform(count), true) =
                (self.form(array), self.form(length), self.place(array).block == here)
            else {
                self.rows.unscattered.push((array, length));
                continue;
            };
            let stand_in = self.rows.stand_ins.remove(&array).expect("it has one");
            // The check that the rows are this long is only made if the loop over them runs.
            let lengths = rows.map(|row| self.b.op(Op::Len, &[row]));
            let count = lengths.into_iter().fold(count, |all, one| self.b.int_op(IntOp::Min, all, one));
            scatter(self.b, Op::Accumulate, stand_in, rows, count);
        }
    }
}

pub fn interleaved_zeros(b: &mut Builder, length: Value) -> Value {
    let size = position(b, Ty::REAL_ARRAY, length);
    let slot = b.op(Op::NewShadow, &[size]);
    b.op(Op::Collect, &[slot])
}

/// Interleaves the first elements of rows that change in place.
pub fn gather(b: &mut Builder, rows: [Value; LANES], count: Value) -> Value {
    let size = position(b, Ty::REAL_ARRAY, count);
    let interleaved = b.typed(Op::Alloc, &[size], Ty::REAL_ARRAY);
    b.build(count, |b, index| {
        let first = position(b, Ty::REAL_ARRAY, index);
        for (lane, row) in (0..).zip(rows) {
            let (item, position) = (b.op(Op::Load, &[row, index]), b.offset(first, lane));
            b.effect(Op::Store, &[interleaved, position, item]);
        }
        List::new()
    });
    interleaved
}

/// Adds or stores the first elements of each lane of an interleaved array to that lane's row.
pub fn scatter(b: &mut Builder, write: Op, interleaved: Value, rows: [Value; LANES], count: Value) {
    b.build(count, |b, index| {
        let first = position(b, Ty::REAL_ARRAY, index);
        for (lane, row) in (0..).zip(rows) {
            let position = b.offset(first, lane);
            let item = b.op(Op::Load, &[interleaved, position]);
            b.effect(write.clone(), &[row, index, item]);
        }
        List::new()
    });
}
