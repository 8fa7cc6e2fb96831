//! How values lie in memory, in 64-bit words.
//!
//! | leaf | words |
//! |---|---|
//! | real, int, tag | its bits |
//! | bool | 0 or 1 |
//! | array | owner, address of the first element, length |
//! | box | address of a [`Header`] that the fields' words follow in order, or null |
//! | shadow | address of a [`Slot`] or null, offset in cells |
//!
//! An array's elements are their words side by side. The first word of an array, box or shadow is its *reference*: the
//! object that is counted, or null.
//!
//! The host's own values are immortal: never counted, never written, and so safe to share between threads. Its arrays
//! have a null owner, and its boxes start with [`IMMORTAL_BOX_HEADER`]. Results may point into them.

use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub const WORD: usize = size_of::<u64>();
pub const ARRAY_WORDS: usize = 3;
pub const SHADOW_WORDS: usize = 2;
pub const BOX_HEADER_WORDS: usize = size_of::<Header>() / WORD;
pub const IMMORTAL_BOX_HEADER: [u64; BOX_HEADER_WORDS] = [0; BOX_HEADER_WORDS];

/// The start of every counted object.
#[repr(C)]
pub struct Header {
    /// Zero if the object is immortal. Updates are not atomic: threads share only objects that are pinned.
    pub count: AtomicUsize,
    /// The address of a [`BoxLayout`], or else a [`Kind::descriptor`].
    pub descriptor: usize,
}

impl Header {
    #[inline(always)]
    pub(crate) fn count(&self) -> usize {
        self.count.load(Relaxed)
    }

    #[inline(always)]
    pub(crate) fn set_count(&self, count: usize) {
        self.count.store(count, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn kind(&self) -> Kind {
        // SAFETY: descriptors are made only from a kind, or from an address whose low bits are zero.
        unsafe { std::mem::transmute::<usize, Kind>(self.descriptor % (1 << Kind::BITS)) }
    }
}

/// What an object holds. All but slots and boxes are arrays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(usize)]
pub enum Kind {
    Box,
    Slot,
    Scalars,
    Boxes,
    Shadows,
    Arrays,
}

impl Kind {
    /// The low bits of a descriptor, which are zero in the address of a [`BoxLayout`].
    pub const BITS: u32 = align_of::<BoxLayout>().ilog2();

    pub const fn descriptor(self, class: usize) -> usize {
        class << Kind::BITS | self as usize
    }

    /// The bytes of one element of an array.
    pub const fn stride(self) -> usize {
        match self {
            Kind::Arrays => ARRAY_WORDS * WORD,
            Kind::Shadows => SHADOW_WORDS * WORD,
            _ => WORD,
        }
    }
}

/// What freeing a box needs to know of its type.
pub struct BoxLayout {
    pub class: usize,
    /// The offsets in bytes, from the header, of the references among its fields.
    pub references: Box<[usize]>,
}

/// The owner of an array's elements, which follow it.
#[repr(C)]
pub struct Buffer {
    pub header: Header,
    /// The end of the elements that hold references. Not kept up for scalars.
    pub end: *mut u8,
    /// The end of the room for elements.
    pub limit: *mut u8,
}

/// The words of an array.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Array {
    pub owner: *mut Buffer,
    pub data: *mut u8,
    pub length: usize,
}

impl Array {
    pub const EMPTY: Array = Array { owner: null_mut(), data: null_mut(), length: 0 };
}

/// Where the cotangent of an array of reals accumulates.
#[repr(C)]
pub struct Slot {
    pub header: Header,
    pub length: usize,
    /// Null until first used.
    pub cells: *mut Buffer,
    /// The slot that this one was forked from, or null. Only then are the two fields below set.
    pub origin: *mut Slot,
    pub origin_offset: usize,
    pub origin_length: usize,
}
