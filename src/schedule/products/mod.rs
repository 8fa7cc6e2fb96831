//! Loops over the rows or columns of a matrix, whose inner loops multiply each of those lines with one vector.
//!
//! Such an inner loop is taken out, and done for all lines by one kernel: dot products before the loop, and additions
//! after it. What is left of the loop reads the former from an array, and writes the factors of the latter to one.

mod find;
mod write;

use super::idioms::Strip;
use crate::ir::{Inst, List, Value};
use gradlift_runtime::kernels::matrix::Product;

/// Every int and array here is a value of the body, and wanted as it is in the first iteration.
#[derive(Default)]
pub struct Products {
    /// The branches around the inner loops, which go the same way in every iteration.
    conditions: List,
    /// Lengths of rows that are taken to be the same in every iteration, which [`Products::width`] tests.
    even_lengths: List,
    /// The instructions of the body that need only the index, in order.
    finders: Vec<Inst>,
    inner_loops: Vec<InnerLoop>,
}

struct InnerLoop {
    index: Value,
    count: Value,
    parts: Vec<Part>,
}

/// The work of one kernel.
struct Part {
    product: Product,
    absorbing: bool,
    line: Line,
    vector: Strip,
    scalar: Scalar,
}

/// The row or column that one iteration works on.
struct Line {
    /// The row, or the index of the column, as the inner loop names it.
    name: Value,
    is_column: bool,
    /// An array of rows, or of their shadows. Without one, the rows are listed before the kernel is called.
    matrix: Option<Value>,
    /// For a column of rows that lie end to end, their array and their stride. The first row is at `first_row` in it.
    flat: Option<[Value; 2]>,
    first_row: Option<Value>,
    /// These add up to the first column.
    starts: List,
}

/// The real that each line gives or takes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Scalar {
    Total {
        total: Value,
        negated: bool,
    },
    /// A total that is only stored in an array, at this index.
    StoredIn(Value, Value),
    Factor {
        factor: Option<Value>,
        negated: bool,
    },
    /// A factor that is read from an array, at this index.
    ReadFrom(Value, Value),
}

impl Products {
    /// The index of each inner loop that the kernels replace.
    pub fn replaced(&self) -> impl Iterator<Item = Value> {
        self.inner_loops.iter().map(|inner| inner.index)
    }

    /// Those of them whose sums are best taken in [`Order::Lanes`](crate::ir::Order::Lanes).
    pub fn in_lane_order(&self) -> impl Iterator<Item = Value> {
        let has_columns = |inner: &InnerLoop| inner.parts.iter().any(|part| part.product == Product::ColumnDots);
        self.inner_loops.iter().filter(move |inner| !has_columns(inner)).map(|inner| inner.index)
    }

    /// The values that tell which rows and columns are meant.
    pub fn lines(&self) -> impl Iterator<Item = Value> {
        self.parts().flat_map(|part| part.line.inputs())
    }

    /// Whether no inner loop has more iterations than a positive [width](Self::width), or any where that is 0.
    pub fn is_width_exact(&self) -> bool {
        self.even_lengths.is_empty() && self.parts().all(|part| part.line.matrix.is_some())
    }

    fn lists_rows(&self) -> bool {
        self.parts().any(|part| part.line.matrix.is_none() && !part.line.is_column)
    }

    fn parts(&self) -> impl Iterator<Item = &Part> {
        self.inner_loops.iter().flat_map(|inner| &inner.parts)
    }
}

impl Line {
    fn inputs(&self) -> impl Iterator<Item = Value> {
        self.starts
            .iter()
            .copied()
            .chain([self.name])
            .chain(self.matrix)
            .chain(self.first_row)
            .chain(self.flat.into_iter().flatten())
    }
}
