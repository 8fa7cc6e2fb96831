//! The memory that each operation touches without a test. The verifier proves it to be there, and an audit tests it.

use super::{Inst, Kernel, LANES, Op, Value, Values};
use smallvec::{SmallVec, smallvec};

/// `count * scale` elements from `start` on, where `start` is not negative and `count` is `least` or more.
#[derive(Clone, Copy)]
pub struct Extent {
    /// There is none for the count of a loop.
    pub array: Option<Value>,
    /// 0 if there is none.
    pub start: Option<Value>,
    /// 1 if there is none.
    pub count: Option<Value>,
    pub scale: i64,
    pub least: i64,
}

impl Inst {
    /// The rows of a [`Kernel::Matrix`] are left out.
    pub fn extents(&self, values: &Values) -> SmallVec<[Extent; 2]> {
        let scale = |in_lanes| if in_lanes { LANES as i64 } else { 1 };
        let at = |array, start, scale| Extent { array: Some(array), start: Some(start), count: None, scale, least: 0 };
        let prefix =
            |array, count, scale| Extent { array: Some(array), start: None, count: Some(count), scale, least: 0 };
        match (&self.op, &self.args[..]) {
            _ if let Some(access) = self.as_access() => {
                let in_lanes = access.item.iter().chain(&self.results).any(|&value| values.ty(value).is_lanes());
                smallvec![at(access.array, access.index, scale(in_lanes))]
            }
            (Op::LoadPairs | Op::StorePairs, [array, firsts @ ..]) => {
                firsts[..LANES / 2].iter().map(|&first| at(*array, first, 2)).collect()
            }
            (Op::Slice, &[array, start, count]) => smallvec![Extent { count: Some(count), ..at(array, start, 1) }],
            (Op::ArgExtreme { .. }, &[array, count]) => smallvec![Extent { least: 1, ..prefix(array, count, 1) }],
            (&Op::Kernel(Kernel::Matrix { interleaved, .. }), &[per_row, per_column, rows, height, width, _]) => {
                let vectors = [(per_row, height), (per_column, width)];
                let vectors = vectors.map(|(vector, count)| prefix(vector, count, scale(interleaved)));
                vectors.into_iter().chain([prefix(rows, height, 1)]).collect()
            }
            (Op::Kernel(Kernel::LaneExtremes { .. }), &[array, count]) => smallvec![prefix(array, count, scale(true))],
            (Op::For(_), &[count, ..]) => {
                smallvec![Extent { array: None, start: None, count: Some(count), scale: 1, least: 0 }]
            }
            _ => SmallVec::new(),
        }
    }
}
