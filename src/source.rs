//! Places in source text.

/// A range of bytes in the user's source or in the prelude.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: u32,
    pub end: u32,
    pub in_prelude: bool,
}
