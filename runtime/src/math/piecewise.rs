//! Functions given by a polynomial on each of sixteen pieces.

use super::double::Double;
use super::simd::{Real, Simd, Table, estrin};

/// Expansions around the centre of each piece. The value and the slope come with their rounding errors.
pub struct Piecewise<const N: usize> {
    pub centre: Table,
    pub value: [Table; 2],
    pub slope: [Table; 2],
    pub higher: [Table; N],
}

impl<const N: usize> Piecewise<N> {
    /// The value at an offset from the centre of a piece, to about 56 bits.
    #[inline(always)]
    pub fn at<S: Simd>(&self, piece: Real<S>, offset: Real<S>) -> Double<S> {
        let mut terms = [offset; N];
        for (term, table) in terms.iter_mut().zip(&self.higher) {
            *term = piece.lookup(table);
        }
        let linear = Double::product(piece.lookup(&self.slope[0]), offset);
        let errors = piece.lookup(&self.slope[1]).mul_add(offset, piece.lookup(&self.value[1]));
        let line = Double::sum(piece.lookup(&self.value[0]), linear.high);
        Double::ordered_sum(
            line.high,
            (offset * offset).mul_add(estrin(offset, terms), line.low + (linear.low + errors)),
        )
    }
}
