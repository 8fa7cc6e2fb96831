//! Copies a value out of the memory of generated code: see [`gradlift_runtime::layout`].

use gradlift_runtime::layout::{ARRAY_WORDS, BOX_HEADER_WORDS, WORD};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::count_words;
use super::datum::{Datum, Numbers};
use crate::error::{Diagnostic, ErrorKind, Outcome};
use crate::ir::Ty;
use crate::limits::Limits;
use crate::lower::layout::{Enum, Kind, LayoutId, Layouts};

type Words = SmallVec<[u64; 6]>;

/// The elements of the array whose words come first in `array`.
///
/// # Safety
/// The array is live while the slice is used, and `T` has the words of one element.
#[inline]
pub unsafe fn elements<T>(array: &[u64]) -> &[T] {
    match array[2] as usize {
        // The address of an empty array may be null.
        0 => &[],
        // SAFETY: the caller vouches for the array.
        length => unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(array[1] as usize), length) },
    }
}

/// Every method takes the words of a live value of the layout given with them, as [`Reader::read`] demands.
pub struct Reader<'a> {
    layouts: &'a Layouts,
    limits: &'a Limits,
    /// The bytes that a copy of each array and box takes, so that one held many times is walked once.
    sizes: FxHashMap<(LayoutId, Words), usize>,
}

impl<'a> Reader<'a> {
    /// Refuses a value whose copy, in which nothing is shared, would pass a limit. Belongs on the large stack.
    ///
    /// # Safety
    /// `value` is the words of a live value of this layout.
    pub unsafe fn read(layouts: &'a Layouts, limits: &'a Limits, layout: LayoutId, value: &[u64]) -> Outcome<Datum> {
        let mut reader = Self { layouts, limits, sizes: FxHashMap::default() };
        reader.measure(layout, value, 0)?;
        reader.copy(layout, value, 0)
    }

    fn measure(&mut self, layout: LayoutId, value: &[u64], depth: usize) -> Outcome<usize> {
        let (layouts, limit) = (self.layouts, self.limits.memory_bytes);
        let shareable = match &layouts[layout].kind {
            Kind::Array(element) if matches!(layouts[*element].kind, Kind::Real | Kind::Int) => {
                return Ok(size_of::<Datum>() + value[2] as usize * WORD);
            }
            Kind::Array(_) => true,
            Kind::Struct(record) => record.boxed.is_some(),
            Kind::Enum(choice) => choice.boxed.is_some(),
            Kind::Real | Kind::Int | Kind::Bool | Kind::Tuple(_) => false,
        };
        let key = shareable.then(|| (layout, Words::from_slice(value)));
        if let Some(&bytes) = key.as_ref().and_then(|key| self.sizes.get(key)) {
            return Ok(bytes);
        }
        self.check_depth(depth)?;
        let mut bytes = size_of::<Datum>();
        Self::parts(layouts, layout, value, |layout, part| {
            bytes = bytes.saturating_add(self.measure(layout, part, depth + 1)?);
            if bytes <= limit {
                return Ok(());
            }
            let message = format!("the result is too large: written out, it passes the memory limit of {limit} bytes");
            Err(Diagnostic::new(ErrorKind::Limit, message).help("a part that is shared is written out at every use"))
        })?;
        self.sizes.extend(key.map(|key| (key, bytes)));
        Ok(bytes)
    }

    fn copy(&self, layout: LayoutId, value: &[u64], depth: usize) -> Outcome<Datum> {
        self.check_depth(depth)?;
        let parts = || {
            let mut parts = Vec::new();
            let copy = |layout, part: &[u64]| self.copy(layout, part, depth + 1).map(|datum| parts.push(datum));
            Self::parts(self.layouts, layout, value, copy).map(|()| parts)
        };
        Ok(match &self.layouts[layout].kind {
            Kind::Real => Datum::Real(f64::from_bits(value[0])),
            Kind::Int => Datum::Int(value[0].cast_signed()),
            Kind::Bool => Datum::Bool(value[0] != 0),
            &Kind::Array(element) => match self.layouts[element].kind {
                // SAFETY: the array is live and holds reals.
                Kind::Real => Datum::Reals(Numbers::Owned(unsafe { elements(value) }.to_vec())),
                // SAFETY: the array is live and holds ints.
                Kind::Int => Datum::Ints(Numbers::Owned(unsafe { elements(value) }.to_vec())),
                _ => Datum::Items(parts()?),
            },
            Kind::Enum(choice) if !choice.is_list => Datum::Variant(value[0] as u32, parts()?),
            Kind::Tuple(_) | Kind::Struct(_) | Kind::Enum(_) => Datum::Items(parts()?),
        })
    }

    fn check_depth(&self, depth: usize) -> Outcome<()> {
        if depth <= self.limits.nesting {
            return Ok(());
        }
        let message = format!("the result is nested deeper than the limit of {} levels", self.limits.nesting);
        Err(Diagnostic::new(ErrorKind::Limit, message).help("an array or a `List` of any length is one level"))
    }

    /// Visits the fields or elements of a value.
    fn parts(
        layouts: &Layouts,
        layout: LayoutId,
        value: &[u64],
        mut visit: impl FnMut(LayoutId, &[u64]) -> Outcome<()>,
    ) -> Outcome<()> {
        let width = |layout: LayoutId| count_words(&layouts[layout].leaves);
        let mut fields = |fields: &mut dyn Iterator<Item = LayoutId>, mut rest: &[u64]| {
            for field in fields {
                visit(field, rest.split_off(..width(field)).expect("a value has the words of its fields"))?;
            }
            Ok(())
        };
        match &layouts[layout].kind {
            Kind::Real | Kind::Int | Kind::Bool => Ok(()),
            Kind::Tuple(items) => fields(&mut items.iter().copied(), value),
            Kind::Struct(record) => {
                let mut items = record.fields.iter().map(|&(_, field)| field);
                let all =
                    if record.boxed.is_some() { Self::unbox(value, items.clone().map(width).sum()) } else { value };
                fields(&mut items, all)
            }
            Kind::Enum(list) if list.is_list => {
                let (head, mut rest) = (list.variants[1].fields[0], Words::from_slice(value));
                while rest[0] == 1 {
                    let cell = Self::variant_fields(list, &rest);
                    visit(head, &cell[..width(head)])?;
                    rest = cell[width(head)..].into();
                }
                Ok(())
            }
            Kind::Enum(choice) => {
                let items = &choice.variants[value[0] as usize].fields;
                fields(&mut items.iter().copied(), &Self::variant_fields(choice, value))
            }
            &Kind::Array(element) => (0..value[2] as usize)
                .try_for_each(|index| visit(element, &Self::element(&layouts[element].leaves, value, index))),
        }
    }

    fn element(leaves: &[Ty], array: &[u64], index: usize) -> Words {
        let mut element = Words::new();
        for (&leaf, column) in leaves.iter().zip(array.chunks_exact(ARRAY_WORDS)) {
            // SAFETY: each column is live, is as long as the first, and has the words of its leaf for each element.
            unsafe {
                match leaf.is_array() {
                    true => element.extend(elements::<[u64; ARRAY_WORDS]>(column)[index]),
                    false => element.push(elements::<u64>(column)[index]),
                }
            }
        }
        element
    }

    fn variant_fields(choice: &Enum, value: &[u64]) -> Words {
        let (used, mut slots) = (&choice.variants[value[0] as usize].slots, &value[1..]);
        if choice.boxed.is_some() && !used.is_empty() {
            slots = Self::unbox(slots, count_words(&choice.slots));
        }
        let slot = |&slot: &usize| &slots[count_words(&choice.slots[..slot])..][..choice.slots[slot].words()];
        used.iter().flat_map(slot).copied().collect()
    }

    fn unbox(reference: &[u64], field_words: usize) -> &[u64] {
        let header = std::ptr::with_exposed_provenance::<u64>(reference[0] as usize);
        // SAFETY: the box is live and not null, and its fields follow its header.
        unsafe { std::slice::from_raw_parts(header.add(BOX_HEADER_WORDS), field_words) }
    }
}
