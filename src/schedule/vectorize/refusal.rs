//! Why a loop does not fill the lanes.

use crate::source::Span;

pub type Attempt<T> = Result<T, Refusal>;

#[derive(Clone, Copy, Debug)]
pub struct Refusal {
    pub obstacle: Obstacle,
    /// The operation at fault, unless it is the loop as a whole.
    pub span: Option<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    While,
    NoReals,
    FewIterations,
    LongBody,
    Unprofitable,
    Dependence,
    CarriedArray,
    LongRecurrence,
    OpaqueRecurrence,
    MemoryInRecurrence,
    AssertionInRecurrence,
    UnevenLoop,
    InnerLoopInLanes,
    BranchGivesArray,
    UnevenArray,
    ArrayOfInts,
    UnevenValue,
    UpdatesRows,
    UnevenBox,
    KeptArray,
    BorrowedArray,
    SharedCopy,
    OpaqueCall,
    LargeCallee,
    UnevenRecursion,
    LargeFrame,
    CalleeWrites,
}

impl Obstacle {
    pub fn at(self, span: Span) -> Refusal {
        Refusal { obstacle: self, span: Some(span) }
    }

    /// Refuses unless the condition holds.
    pub fn unless(self, holds: bool) -> Attempt<()> {
        if holds { Ok(()) } else { Err(self.into()) }
    }

    pub fn explanation(self) -> &'static str {
        match self {
            Self::While => "its count is not known when it starts, as with `while`, `break` or `return`",
            Self::NoReals => "it does not compute with reals",
            Self::FewIterations => "it has fewer than 8 iterations",
            Self::LongBody => "its body is too long; several shorter loops may do",
            Self::Unprofitable => "lanes would gain too little, since most of its work is done one lane at a time",
            Self::Dependence => "an iteration may touch an element that another one writes",
            Self::CarriedArray => "each iteration takes an array, list or tree from the one before",
            Self::LongRecurrence => "too much of its work needs a value from the iteration before",
            Self::OpaqueRecurrence => "a value from the iteration before goes through a call, a sum or a write",
            Self::MemoryInRecurrence => "it both takes a value from the iteration before and makes or updates an array",
            Self::AssertionInRecurrence => "an assertion needs a value from the iteration before",
            Self::UnevenLoop => "the count of an inner loop differs between iterations",
            Self::InnerLoopInLanes => "an inner sum fills them instead",
            Self::BranchGivesArray => "a branch that differs between iterations gives an array, list or tree",
            Self::UnevenArray => {
                "an iteration's own array has a length, slice or written index that differs between iterations"
            }
            Self::ArrayOfInts => {
                "an iteration's own array holds ints, bools or enums, and lanes keep only reals side by side"
            }
            Self::UnevenValue => {
                "an int, or the choice of an array, list or tree, differs between iterations where all lanes must agree"
            }
            Self::UpdatesRows => "each iteration updates or empties a different array, such as a row of a matrix",
            Self::UnevenBox => "an iteration's own list or tree is kept or passed on",
            Self::KeptArray => "an iteration's own array is kept for the reverse sweep",
            Self::BorrowedArray => "a function that it calls would have to copy an array at each call",
            Self::SharedCopy => {
                "an array that all iterations share is put in a variable or table that each of them updates"
            }
            Self::OpaqueCall => "it holds a derivative or a parallel loop, which has loops of its own",
            Self::LargeCallee => "the functions that it calls are too long",
            Self::UnevenRecursion => "it recurs under a condition that differs between iterations",
            Self::LargeFrame => "it recurs with too many values to keep on the stack for all lanes",
            Self::CalleeWrites => "a function that it calls updates an array that the iterations share",
        }
    }
}

impl From<Obstacle> for Refusal {
    fn from(obstacle: Obstacle) -> Refusal {
        Refusal { obstacle, span: None }
    }
}
