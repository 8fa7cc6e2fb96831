//! How a source type is spread over IR leaves.
//!
//! - A tuple or struct is the leaves of its fields, in order. A struct that recurs through arrays alone is one box of
//!   those leaves.
//! - An enum is a tag, then slots that its variants share. A slot that the variant does not use is blank (zero bits).
//!   A recursive enum is a tag and one box of the slots, which is null for a variant with no leaves.
//! - An array is one array per leaf of its element, all of one length. If the element has no leaves, it is one
//!   `[bool]` of `false`, which keeps the length.

use crate::ir::{BoxId, Ty};
use cranelift_entity::{PrimaryMap, entity_impl};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LayoutId(u32);
entity_impl!(LayoutId, "layout");

/// The layouts of recursive types refer to each other in cycles.
pub type Layouts = PrimaryMap<LayoutId, Layout>;

#[derive(Clone, Debug)]
pub struct Layout {
    pub kind: Kind,
    pub leaves: Vec<Ty>,
    /// Whether a real can occur anywhere in a value.
    pub holds_reals: bool,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Real,
    Int,
    Bool,
    /// `()` is the empty tuple.
    Tuple(Vec<LayoutId>),
    Array(LayoutId),
    Struct(Struct),
    Enum(Enum),
}

#[derive(Clone, Debug)]
pub struct Struct {
    pub name: String,
    pub fields: Vec<(String, LayoutId)>,
    /// If set, the only leaf is this box, whose fields are the leaves of the struct's fields.
    pub boxed: Option<BoxId>,
}

#[derive(Clone, Debug)]
pub struct Enum {
    pub name: String,
    /// Indexed by the tag.
    pub variants: Vec<Variant>,
    /// The leaves after the tag, or the fields of the box.
    pub slots: Vec<Ty>,
    pub boxed: Option<BoxId>,
    /// The prelude's `List`, which JSON shows as an array. Its variants are `Nil` and `Cons(head, tail)`.
    pub is_list: bool,
}

#[derive(Clone, Debug)]
pub struct Variant {
    pub name: String,
    pub fields: Vec<LayoutId>,
    /// For each leaf of the fields, in order, its index in [`Enum::slots`].
    pub slots: Vec<usize>,
}
