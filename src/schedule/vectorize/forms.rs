//! How one scalar value is held for all the lanes.

use super::{Attempt, Obstacle, Vectorizer};
use crate::ir::{Base, Builder, IntOp, LANES, List, Op, Ty, Value};
use smallvec::smallvec;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Uniform(Value),
    /// An int: its value in the first lane, and the step from lane to lane.
    Strided(Value, i64),
    /// An int that rises by one within each pair of lanes: its value in the first of each.
    Pairs([Value; LANES / 2]),
    /// A real or a bool.
    Vector(Value),
    Each([Value; LANES]),
    /// An array or shadow whose innermost rows have element `j` of lane `l` at `j * LANES + l`, or a box that
    /// has lanes in its fields.
    Interleaved(Value),
}

/// An open block, and the inner loops around it.
#[derive(Clone, Copy)]
pub struct Place {
    pub block: usize,
    pub loops: usize,
}

/// A form without its values, for the places where control flow meets.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Layout {
    Uniform,
    Vector,
    Each,
    Interleaved,
}

impl Layout {
    /// The layout that a value of this type takes when it differs between lanes.
    pub fn varying(ty: Ty) -> Layout {
        if matches!(ty, Ty::REAL | Ty::BOOL) { Layout::Vector } else { Layout::Each }
    }

    /// The layout of a value that is chosen before its form is known.
    pub fn of(ty: Ty, varies: bool) -> Layout {
        match ty {
            _ if !varies => Layout::Uniform,
            _ if ty.is_heap() => Layout::Interleaved,
            _ => Layout::varying(ty),
        }
    }

    /// Takes the values of one form from a list.
    pub fn form(self, values: &mut impl Iterator<Item = Value>) -> Form {
        let mut next = || values.next().expect("the list has this layout");
        match self {
            Layout::Uniform => Form::Uniform(next()),
            Layout::Vector => Form::Vector(next()),
            Layout::Each => Form::Each(std::array::from_fn(|_| next())),
            Layout::Interleaved => Form::Interleaved(next()),
        }
    }
}

impl Vectorizer<'_> {
    pub(super) fn define(&mut self, value: Value, form: Form) {
        let place = Place { block: self.b.open_blocks().len() - 1, loops: self.loops };
        self.forms.insert(value, (form, place));
    }

    pub(super) fn form(&self, value: Value) -> Form {
        self.forms.get(&value).map_or(Form::Uniform(value), |&(form, _)| form)
    }

    pub(super) fn place(&self, value: Value) -> Place {
        self.forms.get(&value).map_or(self.before, |&(_, place)| place)
    }

    /// Writes code at the end of an enclosing block, so that it runs before the loops inside that one.
    pub(super) fn at(&mut self, place: Place, write: impl FnOnce(&mut Builder) -> List) -> List {
        self.b.open();
        let results = write(self.b);
        let written = self.b.close(&[]).insts;
        self.b.open_blocks()[place.block].insts.extend(written);
        results
    }

    /// A real or a bool in all lanes.
    pub(super) fn vector(&mut self, value: Value) -> Value {
        let (op, args): (_, List) = match self.form(value) {
            Form::Vector(lanes) => return lanes,
            Form::Uniform(scalar) => (Op::Splat, smallvec![scalar]),
            Form::Each(lanes) => (Op::Join, lanes[..].into()),
            Form::Strided(..) | Form::Pairs(_) | Form::Interleaved(_) => {
                unreachable!("reals and bools have no such form")
            }
        };
        if let (Some(bits), Ty::REAL) = (self.b.values.bits(value), self.b.ty(value)) {
            return self.b.values.constant(Ty::REAL_LANES, bits);
        }
        if let Some(&lanes) = self.splats.get(&value) {
            return lanes;
        }
        let lanes = self.at(self.place(value), |b| smallvec![b.op(op, &args)])[0];
        self.splats.insert(value, lanes);
        lanes
    }

    /// One lane of a value that is not interleaved.
    pub(super) fn lane(&mut self, value: Value, lane: usize) -> Value {
        match self.form(value) {
            Form::Uniform(value) => value,
            Form::Strided(first, stride) => self.b.offset(first, stride.wrapping_mul(lane as i64)),
            Form::Pairs(firsts) => self.b.offset(firsts[lane / 2], lane as i64 % 2),
            Form::Vector(lanes) => self.b.op(Op::Lane(lane), &[lanes]),
            Form::Each(lanes) => lanes[lane],
            Form::Interleaved(_) => unreachable!("only arrays, boxes and shadows are interleaved"),
        }
    }

    pub(super) fn each(&mut self, value: Value) -> Attempt<[Value; LANES]> {
        match (self.form(value), self.b.ty(value).base) {
            (Form::Interleaved(array), Base::Real) => Ok(separate(self.b, array)),
            (Form::Interleaved(_), Base::Box(_)) => Err(Obstacle::UnevenBox.into()),
            (Form::Interleaved(_), Base::Shadow) => Err(Obstacle::KeptArray.into()),
            (Form::Interleaved(_), _) => Err(Obstacle::ArrayOfInts.into()),
            _ => Ok(std::array::from_fn(|lane| self.lane(value, lane))),
        }
    }

    /// Interleaves an array where it does not matter what else holds it.
    pub(super) fn regardless_of_holders(&mut self, array: Value) -> Attempt<List> {
        let was_alias = self.aliases.remove(&array);
        let held = self.laid_out(array, Layout::Interleaved);
        self.aliases.extend(was_alias.then_some(array));
        held
    }

    /// The values that hold `value` in a layout, if it can take that one.
    pub(super) fn laid_out(&mut self, value: Value, layout: Layout) -> Attempt<List> {
        Ok(match (layout, self.form(value)) {
            (Layout::Uniform, Form::Uniform(held)) | (Layout::Interleaved, Form::Interleaved(held)) => smallvec![held],
            (Layout::Vector, _) => smallvec![self.vector(value)],
            (Layout::Each, _) => self.each(value)?[..].into(),
            (Layout::Interleaved, Form::Uniform(held)) if self.b.values.is_constant(held) => {
                let ty = self.held_type(self.b.ty(value), layout);
                smallvec![self.b.blank(ty)]
            }
            (Layout::Interleaved, _) if self.borrowed.contains(&value) => return Err(Obstacle::BorrowedArray.into()),
            (Layout::Interleaved, Form::Uniform(_)) if self.aliases.contains(&value) => {
                return Err(Obstacle::SharedCopy.into());
            }
            (Layout::Interleaved, Form::Uniform(array)) if self.b.ty(array).base == Base::Real => {
                let copy = self.at(self.place(value), |b| smallvec![interleave(b, &[array])]);
                // The loop holds a copy that is made before it, as it did the array. So their counts say the same.
                if self.trial.forks || !self.forms.contains_key(&value) {
                    self.at(self.place(value), |b| b.inst(Op::Track, &copy, Vec::new(), &[]));
                }
                copy
            }
            (Layout::Interleaved, Form::Each(rows)) if self.b.ty(value) == Ty::REAL_ARRAY => {
                self.assume_same_length(value).ok_or(Obstacle::UnevenValue)?;
                self.at(self.place(value), |b| smallvec![interleave(b, &rows)])
            }
            _ => return Err(Obstacle::UnevenValue.into()),
        })
    }
}

/// Interleaves an array per lane, as far as the shortest goes, or one array with itself. They hold reals.
pub fn interleave(b: &mut Builder, arrays: &[Value]) -> Value {
    let ty = b.ty(arrays[0]);
    let lengths: List = arrays.iter().map(|&array| b.op(Op::Len, &[array])).collect();
    let length = lengths.into_iter().reduce(|all, one| b.int_op(IntOp::Min, all, one)).expect("there is an array");
    let size = position(b, ty, length);
    let interleaved = b.typed(Op::Alloc, &[size], ty);
    b.build(length, |b, index| {
        let items: List = arrays.iter().map(|&array| b.op(Op::Index, &[array, index])).collect();
        let item = match ty {
            Ty::REAL_ARRAY => b.op(if items.len() == 1 { Op::Splat } else { Op::Join }, &items),
            _ => interleave(b, &items),
        };
        let position = position(b, ty, index);
        b.effect(Op::Store, &[interleaved, position, item]);
        List::new()
    });
    interleaved
}

/// The array of each lane, from an interleaved one that holds reals.
fn separate(b: &mut Builder, interleaved: Value) -> [Value; LANES] {
    let (ty, length) = (b.ty(interleaved), length(b, interleaved));
    let arrays = std::array::from_fn(|_| b.typed(Op::Alloc, &[length], ty));
    b.build(length, |b, index| {
        let first = position(b, ty, index);
        let items = if ty == Ty::REAL_ARRAY {
            std::array::from_fn(|lane| {
                let position = b.offset(first, lane as i64);
                b.op(Op::Index, &[interleaved, position])
            })
        } else {
            let row = b.op(Op::Index, &[interleaved, first]);
            separate(b, row)
        };
        arrays.iter().zip(items).for_each(|(&array, item)| b.effect(Op::Store, &[array, index, item]));
        List::new()
    });
    arrays
}

/// How many items of an interleaved array or shadow stand for one.
pub fn stretch(ty: Ty) -> i64 {
    if ty.is_array() && ty.element().is_heap() { 1 } else { LANES as i64 }
}

/// Where an element of the first lane is.
pub fn position(b: &mut Builder, ty: Ty, index: Value) -> Value {
    let stretch = b.int(stretch(ty));
    b.int_op(IntOp::Mul, index, stretch)
}

/// The length of each lane's array.
pub fn length(b: &mut Builder, interleaved: Value) -> Value {
    let (size, stretch) = (b.op(Op::Len, &[interleaved]), b.int(stretch(b.ty(interleaved))));
    b.int_op(IntOp::Div, size, stretch)
}
