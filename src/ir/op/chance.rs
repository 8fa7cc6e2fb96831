//! Random choices and their handlers. `chance` removes all of these before any other pass sees the program.

use crate::ir::FuncId;

/// A weight is two reals, `(digits, scale)`, and stands for `digits * exp(scale)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Chance {
    // What lowering writes.
    /// `(probability) -> bool`
    Flip,
    /// `(weights, their sum) -> index`
    Choose,
    /// `(weight)`: multiplies that of this run.
    Weigh,
    /// `(bool)`: drops this run unless it holds.
    Observe,
    Tick,
    /// `(parameters..., the factor of a tick) -> (an array per result..., an array of weights)`
    Table(FuncId),
    /// `(parameters..., run...) -> (results..., run...)`, where a run is the state of the prelude's sampler.
    Sample(FuncId),

    // What `chance` uses on the way.
    /// `(arguments...) -> results...`: a call to a function of the same recursive group, by its place there.
    Recur(usize),
    /// `(count) -> index`: what follows runs for each index. The count is positive.
    Fork,
    /// `(bool)`: an [`Chance::Observe`] that holds for at least one index of the fork before it.
    Skip,
    /// `(state...)`: ends a path. The number says where it goes on, if that can differ.
    Goto(usize),
    /// `(values...) -> the same`
    Alias,
}

impl Chance {
    /// The function whose effects this handles.
    pub fn handled(self) -> Option<FuncId> {
        if let Chance::Table(func) | Chance::Sample(func) = self { Some(func) } else { None }
    }

    pub fn is_effect(self) -> bool {
        !matches!(self, Chance::Table(_) | Chance::Sample(_) | Chance::Alias)
    }
}
