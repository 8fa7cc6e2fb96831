//! Name resolution and type inference: from source text to the [typed program](typed).

pub mod typed;

use crate::error::Outcome;
use crate::limits::Limits;

/// Parses and checks every item of `source`.
///
/// The entry is the function named `entry`, else the trailing closure, else `main`, else the last function.
pub fn check(source: &str, entry: Option<&str>, limits: &Limits) -> Outcome<typed::Program> {
    todo!("{source} {entry:?} {limits:?}")
}
