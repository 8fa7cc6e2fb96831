//! Recognises the inner loops, and proves that they may leave their place.

use super::{InnerLoop, Line, Part, Products, Scalar};
use crate::analysis::{Accesses, Change, Counts, Evolution};
use crate::ir::{Block, Inst, LANES, List, Op, Order, Ty, Value, Values};
use crate::schedule::idioms::{Addition, Dot, Kernels, Strip};
use crate::schedule::terms::is_free;
use gradlift_runtime::kernels::matrix::Product;
use rustc_hash::FxHashMap;
use smallvec::smallvec;

/// The loop is kept for small matrices too, so a longer body would take too long to compile.
const MAX_SIZE: usize = 600;
/// For the same reason, each level of a nest may double the code.
const MAX_DEPTH: usize = 3;

struct Search<'a> {
    values: &'a Values,
    the_loop: &'a Inst,
    accesses: Accesses,
    evolution: Evolution,
    definitions: FxHashMap<Value, &'a Inst>,
    conditions: List,
    assumes_even_rows: bool,
    /// Set at what may hold an assertion, which must have its chance to fail before later checks.
    is_stopped: bool,
    found: Products,
}

impl Products {
    pub fn find(values: &Values, the_loop: &Inst) -> Option<Products> {
        let body = the_loop.as_index().map(|_| the_loop.body())?;
        let is_few = values.as_int(the_loop.count()).is_some_and(|rows| rows < 2);
        (!is_few && body.size() <= MAX_SIZE && (1..=MAX_DEPTH).contains(&depth(body))).then_some(())?;
        Search::run(values, the_loop, false).or_else(|| Search::run(values, the_loop, true))
    }
}

/// The most loops that any instruction is inside.
fn depth(block: &Block) -> usize {
    let inside = |inst: &Inst| Some(inst.blocks.iter().map(depth).max()? + usize::from(inst.op.is_loop()));
    block.insts.iter().filter_map(inside).max().unwrap_or(0)
}

impl<'a> Search<'a> {
    fn run(values: &Values, the_loop: &Inst, assumes_even_rows: bool) -> Option<Products> {
        let mut search = Search {
            values,
            the_loop,
            accesses: Accesses::of(the_loop, |_| false),
            evolution: Evolution::new(the_loop),
            definitions: FxHashMap::default(),
            conditions: List::new(),
            assumes_even_rows,
            is_stopped: false,
            found: Products::default(),
        };
        search.block(the_loop.body());
        (!search.found.inner_loops.is_empty()).then_some(search.found)
    }

    fn change(&self, value: Value) -> Change {
        self.evolution.of(value)
    }

    fn block(&mut self, block: &'a Block) {
        for inst in &block.insts {
            match inst.op {
                _ if self.is_stopped => return,
                Op::If if self.are_fixed([inst.condition()]) => {
                    self.conditions.push(inst.condition());
                    self.block(&inst.blocks[0]);
                    self.conditions.pop();
                }
                Op::For(shape) if self.found.inner_loops.is_empty() || self.found.conditions == self.conditions => {
                    if let Some(inner) = self.inner_loop(inst, shape.order) {
                        self.found.conditions = self.conditions.clone();
                        self.found.inner_loops.push(inner);
                    }
                }
                _ => {}
            }
            self.is_stopped =
                inst.any(&mut |inst| matches!(inst.op, Op::Assert(_) | Op::Endless) || inst.op.callees().count() > 0);
            let mut change = self.evolution.derive(inst, self.values);
            if inst.op == Op::Len && change == Change::Computable && self.may_assume() {
                self.found.even_lengths.push(inst.result());
                change = Change::Invariant;
            }
            self.evolution.record(inst, change);
            self.definitions.extend(inst.results.first().map(|&result| (result, inst)));
            self.found.finders.extend((change != Change::Unknown).then(|| inst.clone()));
        }
    }

    /// Only what every iteration computes can be tested ahead.
    fn may_assume(&self) -> bool {
        self.assumes_even_rows && self.conditions.iter().all(|condition| !self.evolution.defines(*condition))
    }

    fn inner_loop(&self, inst: &Inst, order: Order) -> Option<InnerLoop> {
        let (count, body) = (inst.count(), inst.body());
        let may_be_long = self.values.as_int(count).is_none_or(|count| count >= LANES as i64);
        (may_be_long && self.are_fixed([count])).then_some(())?;
        let kernels = Kernels::find(inst)?;
        let in_place = body.any(&mut |inst| matches!(inst.op, Op::Load | Op::Accumulate));
        (!(in_place && self.accesses.is_opaque)).then_some(())?;
        let order_of = |term| if is_free(body, term) { Order::Any } else { order };
        let dots =
            kernels.dots.iter().zip(inst.sums()).map(|(dot, (term, total))| self.dot(dot, total, order_of(term)));
        let parts: Vec<_> =
            dots.chain(kernels.additions.iter().map(|addition| self.addition(addition))).collect::<Option<_>>()?;
        (!parts.is_empty()).then_some(InnerLoop { index: inst.index(), count, parts })
    }

    fn dot(&self, dot: &Dot, total: Value, order: Order) -> Option<Part> {
        let [first, second] = dot.strips;
        let operands = |line, vector| Some((self.line(line, Ty::REAL_ARRAY)?, self.source(vector)?));
        let (line, vector) = operands(first, second).or_else(|| operands(second, first))?;
        let product = match line.is_column {
            true => (order != Order::Lanes).then_some(Product::ColumnDots)?,
            false => Product::Dots { sequential: order == Order::Sequential },
        };
        let scalar =
            self.destination(total).filter(|_| !dot.negated).unwrap_or(Scalar::Total { total, negated: dot.negated });
        Some(Part { product, absorbing: dot.absorbing, line, vector, scalar })
    }

    fn addition(&self, addition: &Addition) -> Option<Part> {
        let &Addition { target, factor, source, negated, absorbing, fused } = addition;
        let (product, line, vector) = match self.line(source, Ty::REAL_ARRAY) {
            Some(line) => {
                let counts = self.accesses.to(target.array);
                let alone = if fused.is_none() { Counts { loads: 0, stores: 0, ..counts } } else { UPDATED };
                let product = match line.is_column {
                    true => fused.is_none().then_some(Product::Dots { sequential: false })?,
                    false => Product::Combination { fused: fused.unwrap_or(true) },
                };
                (product, line, self.vector(target).filter(|_| counts == alone)?)
            }
            None if fused.is_none() => {
                let line = self.line(target, Ty::SHADOW)?;
                (Product::Outer { shadows: line.matrix.is_some() }, line, self.source(source)?)
            }
            None => return None,
        };
        let read = factor.filter(|_| !negated).and_then(|factor| self.origin(factor));
        Some(Part { product, absorbing, line, vector, scalar: read.unwrap_or(Scalar::Factor { factor, negated }) })
    }

    fn are_fixed(&self, values: impl IntoIterator<Item = Value>) -> bool {
        values.into_iter().all(|value| self.change(value) == Change::Invariant)
    }

    fn vector(&self, strip: Strip) -> Option<Strip> {
        (strip.column.is_none() && self.are_fixed([strip.array].into_iter().chain(strip.start))).then_some(strip)
    }

    /// A vector that the loop never changes.
    fn source(&self, strip: Strip) -> Option<Strip> {
        self.vector(strip).filter(|_| self.accesses.to(strip.array).writes() == 0)
    }

    /// A strip of a row or column that changes with the index. It is read if the type is that of a vector, and else
    /// added to.
    fn line(&self, strip: Strip, row_type: Ty) -> Option<Line> {
        let (Strip { array, start, column, stride }, counts) = (strip, self.accesses.to(strip.array));
        let is_undisturbed =
            if row_type == Ty::REAL_ARRAY { counts.writes() == 0 } else { counts.loads + counts.stores == 0 };
        if let Some(column) = column {
            // Either offset into flat rows may be the one that names the column.
            let is_swapped = stride.is_some() && self.are_fixed([column]);
            let (name, start) = if is_swapped { (start?, Some(column)) } else { (column, start) };
            let (matrix, flat) = (stride.is_none().then_some(array), stride.map(|stride| [array, stride]));
            let fits = if flat.is_some() { is_undisturbed } else { self.values.ty(array) == row_type.array() };
            let line = Line { name, is_column: true, matrix, flat, first_row: start, starts: smallvec![name] };
            let is_fixed = self.are_fixed(start.into_iter().chain(stride).chain([array]));
            return (fits && is_fixed && self.change(name) == Change::STEPS).then_some(line);
        }
        // Windows that slide by one are better left to the lanes.
        let leaps = |change: &Change| ![Change::Invariant, Change::STEPS].contains(change);
        let changes = [self.change(array), start.map_or(Change::Invariant, |start| self.change(start))];
        (is_undisturbed && changes.iter().any(leaps) && !changes.contains(&Change::Unknown)).then_some(())?;
        let listed = Line {
            name: array,
            is_column: false,
            matrix: None,
            flat: None,
            first_row: None,
            starts: start.into_iter().collect(),
        };
        Some(self.next_row(&listed, row_type).unwrap_or(listed))
    }

    /// The same line, if it is a part of the next row of a matrix.
    fn next_row(&self, line: &Line, row_type: Ty) -> Option<Line> {
        let (mut view, mut starts) = (line.name, line.starts.clone());
        loop {
            let inst = self.definitions.get(&view)?;
            match (&inst.op, &inst.args[..]) {
                (Op::Slice | Op::SliceShadow, &[_, start, ..]) => starts.push(start),
                (Op::Cells, _) => {}
                (Op::Index, &[matrix, row])
                    if self.values.ty(view) == row_type && self.change(row) == Change::STEPS =>
                {
                    self.are_fixed(starts.iter().copied().chain([matrix])).then_some(())?;
                    return Some(Line { matrix: Some(matrix), first_row: Some(row), starts, ..*line });
                }
                _ => return None,
            }
            view = inst.subject();
        }
    }

    /// The array that already holds the factors.
    fn origin(&self, factor: Value) -> Option<Scalar> {
        let read = self.definitions.get(&factor).filter(|inst| matches!(inst.op, Op::Index | Op::Load))?;
        let source = self.source(Strip { array: read.subject(), start: None, column: None, stride: None })?;
        (self.change(read.position()) == Change::STEPS).then_some(Scalar::ReadFrom(source.array, read.position()))
    }

    /// The array that the totals only go to.
    fn destination(&self, total: Value) -> Option<Scalar> {
        let (body, mut uses) = (self.the_loop.body(), 0);
        body.visit_uses(&mut |value| uses += usize::from(value == total));
        let store = body.insts.iter().find(|inst| inst.op == Op::Store && inst.item() == total)?;
        let (array, index) = (store.subject(), store.position());
        let alone = self.accesses.to(array) == Counts { loads: 0, ..UPDATED } && !self.accesses.is_opaque;
        let is_outer = !body.defined().any(|value| value == array);
        (uses == 1 && alone && is_outer && self.change(index) == Change::STEPS)
            .then_some(Scalar::StoredIn(array, index))
    }
}

/// What one update in place does to its array.
const UPDATED: Counts = Counts { loads: 1, stores: 1, additions: 0 };
