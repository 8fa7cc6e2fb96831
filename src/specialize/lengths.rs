//! What a build knows of a length, or of any other int.

use super::interpreter::{Domain, Facts};
use crate::ir::{Compare, IntOp, LANES, Op};

/// The largest int that a function gets a copy for. The reals of a short matrix are no more.
const LARGEST: i64 = 256;

/// A bool is the int 0 or 1. No check that could fail is behind an int that is known exactly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Length {
    /// That of the rows of an empty array.
    #[default]
    Never,
    Exactly(i64),
    Positive,
    Any,
}

pub type Lengths = Facts<Length>;

impl Length {
    pub fn join(self, other: Length) -> Length {
        match (self, other) {
            (Length::Never, known) | (known, Length::Never) => known,
            _ if self == other => self,
            _ if self.is_positive() && other.is_positive() => Length::Positive,
            _ => Length::Any,
        }
    }

    pub fn exactly(self) -> Option<i64> {
        if let Length::Exactly(int) = self { Some(int) } else { None }
    }

    pub(super) fn is_positive(self) -> bool {
        matches!(self, Length::Exactly(1..) | Length::Positive)
    }
}

impl Domain for Length {
    const ANY: Length = Length::Any;

    fn constant(int: i64) -> Length {
        Length::Exactly(int)
    }

    fn join(self, other: Length) -> Length {
        Length::join(self, other)
    }

    fn operate(op: &Op, args: &[Length]) -> Length {
        use Length::{Any, Exactly, Never, Positive};
        let truth = |holds: bool| Exactly(holds.into());
        match (op, args) {
            _ if args.contains(&Never) => Never,
            (Op::Int(op) | Op::Checked(op), &[Exactly(a), Exactly(b)]) => op.evaluate(a, b).map_or(Any, Exactly),
            (Op::Int(IntOp::Max), &[Positive, Exactly(0)]) => Positive,
            (Op::Compare(compare), &[Exactly(a), Exactly(b)]) => truth(compare.holds(Some(a.cmp(&b)))),
            (Op::Compare(compare), &[Exactly(..=0), Positive]) => truth(*compare != Compare::Eq),
            (Op::Compare(compare), &[Positive, Exactly(..=0)]) => truth(*compare == Compare::Ne),
            (Op::And, &[Exactly(a), Exactly(b)]) => Exactly(a & b),
            (Op::Or, &[Exactly(a), Exactly(b)]) => Exactly(a | b),
            (Op::Not, &[Exactly(a)]) => truth(a == 0),
            (Op::Bound, &[Exactly(index), Exactly(length)]) if (0..length).contains(&index) => Exactly(index),
            (Op::Guard(_), &[passed, Exactly(1), ..]) => passed,
            (Op::SameLength, &[Exactly(a), Exactly(b)]) if a == b => Exactly(a),
            // The check becomes an assertion, which is worth its place if a loop is unrolled for it.
            (Op::SameLength, &[Exactly(length), _] | &[_, Exactly(length)]) if length < LANES as i64 => Exactly(length),
            _ => Any,
        }
    }

    fn index(self) -> Length {
        Length::Any
    }

    fn may_be(self, truth: bool) -> bool {
        self != Length::Never && self != Length::Exactly((!truth).into())
    }

    fn coarse(self) -> Length {
        match self {
            Length::Exactly(int) if int > LARGEST => Length::Positive,
            Length::Exactly(..0) => Length::Any,
            _ => self,
        }
    }
}
