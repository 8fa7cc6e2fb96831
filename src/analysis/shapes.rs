//! The lengths of arrays and of their rows, through updates, branches and loops.
//!
//! A carried array is first assumed to keep its shape. The walk is repeated without the assumptions that fail.

use super::Defs;
use crate::ir::{Block, Func, Inst, Op, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

/// The most elements that a short array has at one level.
pub const SHORT: usize = 16;
/// The most scalars that a short array has in all.
pub const MAX_SCALARS: usize = 64;
/// The levels of nested arrays whose lengths are tracked.
pub(super) const LEVELS: usize = 3;
const OPTIMISTIC_WALKS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Length {
    Int(Value),
    /// The length that this array turns out to have.
    Of(Value),
}

/// The length of an array, then the one that all its rows have, and so on.
type Shape = [Option<Length>; LEVELS];

pub struct Shapes<'a> {
    defs: &'a Defs<'a>,
    shapes: FxHashMap<Value, Shape>,
    /// The lengths of arrays that are written out, which may have no constant in the function.
    literals: FxHashMap<Value, usize>,
    /// For an array whose length is that of no other, an int that was measured to be it.
    measured: FxHashMap<Value, Value>,
    /// The levels of carried arrays that change.
    refuted: FxHashSet<(Value, usize)>,
    optimistic: bool,
}

/// A length with what it is known to equal.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Constant(i64),
    Named(Length),
}

impl Length {
    fn value(self) -> Value {
        let (Length::Int(value) | Length::Of(value)) = self;
        value
    }
}

impl<'a> Shapes<'a> {
    pub fn new(func: &Func, defs: &'a Defs<'a>) -> Shapes<'a> {
        let (shapes, literals, measured, refuted) = Default::default();
        let mut shapes = Shapes { defs, shapes, literals, measured, refuted, optimistic: true };
        for walk in 0.. {
            let refuted = shapes.refuted.len();
            shapes.optimistic = walk < OPTIMISTIC_WALKS;
            shapes.measured.clear();
            shapes.block(&func.body);
            if shapes.refuted.len() == refuted {
                break;
            }
        }
        shapes
    }

    pub fn length(&self, array: Value) -> Length {
        self.shape(array)[0].unwrap_or(Length::Of(array))
    }

    /// An int that is the length of every row, and is in scope wherever the matrix is.
    pub fn width(&self, matrix: Value) -> Option<Value> {
        if let Length::Int(width) = self.shape(matrix)[1]? { Some(width) } else { None }
    }

    /// An int that equals the length, which may be defined anywhere.
    pub fn named_length(&self, array: Value) -> Option<Value> {
        match self.length(array) {
            Length::Int(length) => Some(length),
            Length::Of(first) => self.measured.get(&first).copied(),
        }
    }

    pub fn has_length(&self, array: Value, length: Value) -> bool {
        self.common(self.length(array), Length::Int(length), u32::MAX).is_some()
    }

    pub fn are_equal(&self, a: Value, b: Value) -> bool {
        self.common(Length::Int(a), Length::Int(b), u32::MAX).is_some()
    }

    pub fn constant(&self, length: Length) -> Option<i64> {
        self.forms(length).into_iter().find_map(|(form, _)| if let Form::Constant(n) = form { Some(n) } else { None })
    }

    /// The lengths of the outer levels of an array, as far as they are short constants.
    pub fn short(&self, array: Value) -> Vec<usize> {
        short_levels(self.shape(array).into_iter().map_while(|length| self.constant(length?)?.try_into().ok()))
    }

    fn shape(&self, array: Value) -> Shape {
        let mut shape = self.shapes.get(&array).copied().unwrap_or_default();
        shape[0].get_or_insert(Length::Of(array));
        shape
    }

    fn block(&mut self, block: &Block) {
        for inst in &block.insts {
            match inst.op {
                Op::If => self.branch(inst),
                Op::For(_) | Op::While => self.repeat(inst),
                _ => self.operation(inst),
            }
        }
    }

    fn is_array(&self, value: Value) -> bool {
        self.defs.values.ty(value).is_array()
    }

    fn operation(&mut self, inst: &Inst) {
        if inst.op == Op::Len
            && let Length::Of(first) = self.length(inst.subject())
        {
            self.measured.entry(first).or_insert(inst.result());
        }
        if !inst.results.first().is_some_and(|&result| self.is_array(result)) {
            return;
        }
        let rows = |[_, rows, cells]: Shape| [rows, cells, None];
        let with_length = |[_, rows, cells]: Shape, length| [length, rows, cells];
        let shape = match (&inst.op, &inst.args[..]) {
            (Op::Array, [first, rest @ ..]) => {
                self.literals.insert(inst.result(), inst.args.len());
                rest.iter().fold(self.around(*first, None), |shape, &row| self.with_row(shape, row))
            }
            (Op::Alloc, &[length]) => [Some(Length::Int(length)), None, None],
            (Op::Index, &[array, _]) => rows(self.shape(array)),
            (Op::Slice, &[array, _, length]) => with_length(self.shape(array), Some(Length::Int(length))),
            (Op::Set, &[array, _, row]) => self.with_row(self.shape(array), row),
            (Op::Push, &[array, row]) => with_length(self.with_row(self.shape(array), row), None),
            (Op::Take, &[array, _]) => {
                let [_, row] = inst.taken();
                self.shapes.insert(row, rows(self.shape(array)));
                self.shape(array)
            }
            (Op::Own, &[array]) => [Some(self.length(array)), None, None],
            (Op::Screen | Op::StopGradient, &[array]) => self.shape(array),
            _ => return,
        };
        self.shapes.insert(inst.result(), shape);
    }

    /// The shape of an array of such elements.
    fn around(&self, element: Value, length: Option<Length>) -> Shape {
        let [rows, cells, _] = if self.is_array(element) { self.shape(element) } else { Shape::default() };
        [length, rows, cells]
    }

    fn with_row(&self, shape: Shape, row: Value) -> Shape {
        let other = self.around(row, None);
        let agreed = |level: usize| self.common(shape[level]?, other[level]?, u32::MAX);
        [shape[0], agreed(1), agreed(2)]
    }

    fn branch(&mut self, inst: &Inst) {
        inst.blocks.iter().for_each(|block| self.block(block));
        for (result, sides) in inst.joins() {
            if self.is_array(result) {
                let outside = self.defs.start(result);
                let [a, b] = sides.map(|side| self.shape(side));
                self.shapes.insert(result, std::array::from_fn(|level| self.common(a[level]?, b[level]?, outside)));
            }
        }
    }

    fn repeat(&mut self, inst: &Inst) {
        let carries: SmallVec<[_; 4]> = inst.carries().filter(|carry| self.is_array(carry.param)).collect();
        for carry in &carries {
            let initial = self.shape(carry.initial);
            let holds = |level| self.optimistic && !self.refuted.contains(&(carry.param, level));
            let assumed = std::array::from_fn(|level| initial[level].filter(|_| holds(level)));
            self.shapes.extend([(carry.param, assumed), (carry.last, assumed)]);
        }
        self.block(inst.body());
        for carry in &carries {
            for (level, (assumed, next)) in
                self.shapes[&carry.param].into_iter().zip(self.shape(carry.next)).enumerate()
            {
                if assumed.is_some_and(|assumed| next.and_then(|next| self.common(assumed, next, u32::MAX)).is_none()) {
                    self.refuted.insert((carry.param, level));
                }
            }
        }
        for (element, array) in inst.builds() {
            let outside = self.defs.order(inst.index());
            let [_, rows, cells] = self.around(element, None).map(|length| self.common(length?, length?, outside));
            self.shapes.insert(array, [Some(Length::Int(inst.count())), rows, cells]);
        }
    }

    /// A form of `a` that `b` has too, and that is constant or defined before the order `limit`.
    fn common(&self, a: Length, b: Length, limit: u32) -> Option<Length> {
        let is_visible = |length: Length| self.defs.order(length.value()) < limit;
        if a == b && is_visible(a) {
            return Some(a);
        }
        // A form that only one of them has may rest on a check that runs only on that one's side of a branch.
        let others = self.forms(b);
        let mut shared = self.forms(a).into_iter().filter(|(form, _)| others.iter().any(|(other, _)| form == other));
        shared.find(|&(form, length)| matches!(form, Form::Constant(_)) || is_visible(length)).map(|(_, length)| length)
    }

    /// A length, and those that the checks behind it show to be equal.
    fn forms(&self, length: Length) -> SmallVec<[(Form, Length); 8]> {
        let mut lengths: SmallVec<[Length; 8]> = smallvec![length];
        let mut forms = SmallVec::new();
        while let Some(&length) = lengths.get(forms.len()).filter(|_| forms.len() < 16) {
            let constant = match length {
                Length::Int(value) => self.defs.values.as_int(value),
                Length::Of(array) if self.defs.values.is_constant(array) => Some(0),
                Length::Of(array) => self.literals.get(&array).map(|&length| length as i64),
            };
            forms.push((constant.map_or(Form::Named(length), Form::Constant), length));
            let Length::Int(value) = length else { continue };
            match self.defs.op(value) {
                Some((Op::Len, &[array])) => lengths.push(self.length(array)),
                Some((Op::SameLength, &[a, b])) => lengths.extend([Length::Int(a), Length::Int(b)]),
                Some((Op::Guard(_), &[passed, ..])) => lengths.push(Length::Int(passed)),
                _ => {}
            }
        }
        forms
    }
}

/// The first levels of a shape that are short enough to be scalars.
pub(super) fn short_levels(lengths: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut scalars = 1;
    let fits = |&length: &usize| {
        scalars *= length.min(MAX_SCALARS);
        (1..=SHORT).contains(&length) && scalars <= MAX_SCALARS
    };
    lengths.take_while(fits).collect()
}
