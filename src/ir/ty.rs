//! The types of leaves.

use cranelift_entity::{PrimaryMap, entity_impl};
use gradlift_runtime::layout::{ARRAY_WORDS, SHADOW_WORDS};
use rustc_hash::FxHashSet;

/// The iterations that a vector loop runs at once: four 128-bit registers, or one call to a wide kernel.
pub const LANES: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct BoxId(u32);
entity_impl!(BoxId, "box");

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Base {
    Real,
    Int,
    Bool,
    /// The constructor of an enum. An int at run time, but a tangent keeps it where it has 0 for an int.
    Tag,
    /// A counted reference to an immutable record, or null.
    Box(BoxId),
    /// Where the cotangent of an array of reals accumulates: a counted reference to a slot of cells, and an offset.
    Shadow,
    /// [`LANES`] reals. Never an element.
    RealLanes,
    /// [`LANES`] bools. Never an element.
    BoolLanes,
}

/// A base type inside `depth` levels of array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Ty {
    pub base: Base,
    pub depth: u32,
}

impl Ty {
    pub const REAL: Ty = Ty::scalar(Base::Real);
    pub const INT: Ty = Ty::scalar(Base::Int);
    pub const BOOL: Ty = Ty::scalar(Base::Bool);
    pub const TAG: Ty = Ty::scalar(Base::Tag);
    pub const SHADOW: Ty = Ty::scalar(Base::Shadow);
    pub const REAL_LANES: Ty = Ty::scalar(Base::RealLanes);
    pub const BOOL_LANES: Ty = Ty::scalar(Base::BoolLanes);
    pub const REAL_ARRAY: Ty = Ty::REAL.array();

    pub const fn scalar(base: Base) -> Ty {
        Ty { base, depth: 0 }
    }

    pub const fn boxed(id: BoxId) -> Ty {
        Ty::scalar(Base::Box(id))
    }

    pub const fn array(self) -> Ty {
        Ty { depth: self.depth + 1, ..self }
    }

    pub const fn element(self) -> Ty {
        Ty { depth: self.depth - 1, ..self }
    }

    pub const fn is_array(self) -> bool {
        self.depth > 0
    }

    /// Whether values of this type hold a counted reference.
    pub const fn is_heap(self) -> bool {
        self.is_array() || matches!(self.base, Base::Box(_) | Base::Shadow)
    }

    pub const fn is_lanes(self) -> bool {
        matches!(self.base, Base::RealLanes | Base::BoolLanes)
    }

    /// The words that a value takes as an argument, result, element or field.
    pub const fn words(self) -> usize {
        match self.base {
            _ if self.is_array() => ARRAY_WORDS,
            Base::Shadow => SHADOW_WORDS,
            Base::RealLanes | Base::BoolLanes => LANES,
            _ => 1,
        }
    }

    pub const fn as_box(self) -> Option<BoxId> {
        match self {
            Ty { base: Base::Box(id), depth: 0 } => Some(id),
            _ => None,
        }
    }
}

/// The fields of every type of box.
#[derive(Clone, Default)]
pub struct Boxes {
    fields: PrimaryMap<BoxId, Vec<Ty>>,
}

impl Boxes {
    /// An id for a box whose fields come later, so that they can mention it.
    pub fn reserve(&mut self) -> BoxId {
        self.fields.push(Vec::new())
    }

    pub fn define(&mut self, id: BoxId, fields: Vec<Ty>) {
        self.fields[id] = fields;
    }

    pub fn fields(&self, id: BoxId) -> &[Ty] {
        &self.fields[id]
    }

    pub fn iter(&self) -> impl Iterator<Item = (BoxId, &[Ty])> {
        self.fields.iter().map(|(id, fields)| (id, fields.as_slice()))
    }

    /// Whether a value of this type can have a derivative.
    pub fn holds_reals(&self, ty: Ty) -> bool {
        self.reaches_real(ty, &mut FxHashSet::default())
    }

    fn reaches_real(&self, ty: Ty, seen: &mut FxHashSet<BoxId>) -> bool {
        match ty.base {
            Base::Box(id) => seen.insert(id) && self.fields[id].iter().any(|&field| self.reaches_real(field, seen)),
            base => base == Base::Real,
        }
    }
}
