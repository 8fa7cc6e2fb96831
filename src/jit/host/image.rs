//! Lays a value out in memory as generated code reads it: see [`gradlift_runtime::layout`].

use bumpalo::Bump;
use gradlift_runtime::layout::{ARRAY_WORDS, BOX_HEADER_WORDS, IMMORTAL_BOX_HEADER};

use super::datum::Datum;
use super::{array_words, count_words, elements};
use crate::ir::Ty;
use crate::lower::layout::{Enum, Kind, LayoutId, Layouts};
use crate::specialize::{Length, Lengths};

/// The words of a value's leaves. They point into the image, and into the numbers of the datum that it was made from.
#[derive(Default)]
pub struct Image {
    pub words: Vec<u64>,
    arena: Bump,
}

impl Image {
    /// Recurs as deep as the datum nests.
    pub fn new(layouts: &Layouts, layout: LayoutId, datum: &Datum) -> Self {
        let mut image = Self::default();
        image.push(layouts, layout, datum);
        image
    }

    /// What the ints of each leaf are, or the lengths of its arrays. The datum must be alive.
    pub fn measure(&self, leaves: &[Ty]) -> Vec<Lengths> {
        /// # Safety
        /// The words are a live array of this many levels.
        unsafe fn visit(array: &[u64], depth: u32, lengths: &mut [Length]) {
            let [own, inner @ ..] = lengths else { return };
            *own = own.join(Length::Exactly(array[2].cast_signed()));
            if depth > 1 {
                // SAFETY: its elements are live arrays.
                unsafe { elements::<[u64; ARRAY_WORDS]>(array).iter().for_each(|row| visit(row, depth - 1, inner)) }
            }
        }
        let mut words = &self.words[..];
        let measure = |leaf: &Ty| {
            let (own, mut lengths) = (words.split_off(..leaf.words()).expect("it has each leaf"), Lengths::default());
            match *leaf {
                Ty::INT => lengths[0] = Length::Exactly(own[0].cast_signed()),
                // SAFETY: the image was made with these leaves.
                _ if leaf.is_array() => unsafe { visit(own, leaf.depth, &mut lengths) },
                _ => {}
            }
            lengths
        };
        leaves.iter().map(measure).collect()
    }

    fn push(&mut self, layouts: &Layouts, layout: LayoutId, datum: &Datum) {
        let start = self.words.len();
        match (&layouts[layout].kind, datum) {
            (_, Datum::Real(real)) => self.words.push(real.to_bits()),
            (_, Datum::Int(int)) => self.words.push(int.cast_unsigned()),
            (_, Datum::Bool(truth)) => self.words.push(u64::from(*truth)),
            (_, Datum::Reals(reals)) => self.words.extend(array_words(reals.as_ptr(), reals.len())),
            (_, Datum::Ints(ints)) => self.words.extend(array_words(ints.as_ptr(), ints.len())),
            (Kind::Array(element), Datum::Items(items)) => self.push_array(layouts, *element, items),
            (Kind::Tuple(fields), Datum::Items(items)) => {
                fields.iter().zip(items).for_each(|(&field, item)| self.push(layouts, field, item));
            }
            (Kind::Struct(record), Datum::Items(items)) => {
                record.fields.iter().zip(items).for_each(|((_, field), item)| self.push(layouts, *field, item));
                if record.boxed.is_some() {
                    self.make_box(start);
                }
            }
            (Kind::Enum(choice), Datum::Variant(tag, items)) => {
                let fields = &choice.variants[*tag as usize].fields;
                fields.iter().zip(items).for_each(|(&field, item)| self.push(layouts, field, item));
                self.make_variant(choice, *tag, start);
            }
            (Kind::Enum(list), Datum::Items(items)) => {
                self.make_variant(list, 0, start);
                for item in items.iter().rev() {
                    let tail_words = self.words.len() - start;
                    self.push(layouts, list.variants[1].fields[0], item);
                    self.words[start..].rotate_left(tail_words);
                    self.make_variant(list, 1, start);
                }
            }
            _ => unreachable!("a value has its layout"),
        }
    }

    /// An array is a column for each leaf of its element.
    fn push_array(&mut self, layouts: &Layouts, element: LayoutId, items: &[Datum]) {
        let (start, leaves) = (self.words.len(), &layouts[element].leaves);
        items.iter().for_each(|item| self.push(layouts, element, item));
        let (rows, stride) = (self.words.split_off(start), count_words(leaves));
        if leaves.is_empty() {
            self.words.extend(array_words(self.arena.alloc_slice_fill_copy(items.len(), 0_u64).as_ptr(), items.len()));
        }
        let mut offset = 0;
        for width in leaves.iter().map(|leaf| leaf.words()) {
            let column = self.arena.alloc_slice_fill_copy(items.len() * width, 0_u64);
            for (cell, row) in column.chunks_exact_mut(width).zip(rows.chunks_exact(stride)) {
                cell.copy_from_slice(&row[offset..offset + width]);
            }
            self.words.extend(array_words(column.as_ptr(), items.len()));
            offset += width;
        }
    }

    /// Turns the words from `start` on, which are a constructor's fields, into the enum.
    fn make_variant(&mut self, choice: &Enum, tag: u32, start: usize) {
        let (used, end) = (&choice.variants[tag as usize].slots, self.words.len());
        self.words.push(tag.into());
        if choice.boxed.is_some() && used.is_empty() {
            return self.words.push(0);
        }
        self.words.resize(end + 1 + count_words(&choice.slots), 0);
        let mut field = start;
        for &slot in used {
            let width = choice.slots[slot].words();
            self.words.copy_within(field..field + width, end + 1 + count_words(&choice.slots[..slot]));
            field += width;
        }
        self.words.drain(start..end);
        if choice.boxed.is_some() {
            self.make_box(start + 1);
        }
    }

    /// Moves the words from `start` on into a box.
    fn make_box(&mut self, start: usize) {
        let block = self.arena.alloc_slice_fill_copy(BOX_HEADER_WORDS + self.words.len() - start, 0_u64);
        block[..BOX_HEADER_WORDS].copy_from_slice(&IMMORTAL_BOX_HEADER);
        block[BOX_HEADER_WORDS..].copy_from_slice(&self.words[start..]);
        self.words.truncate(start);
        self.words.push(block.as_ptr().expose_provenance() as u64);
    }
}
