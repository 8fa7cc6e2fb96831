//! The places where generated code can fail, and their messages.

use crate::error::{Diagnostic, ErrorKind};
use crate::ir::{CallSites, Fault, HostCall, IntOp};
use crate::source::Span;
use gradlift_runtime::{Failure, Interruption, Status};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// What a check found, with the values that it records.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Cause {
    /// `(left, right)`
    Arithmetic(IntOp),
    /// `(bits of the real)`
    Conversion,
    Fault(Fault),
    Host(Arc<HostCall>),
    /// A routine made nothing: memory ran out, or the call was interrupted.
    Memory,
    /// The stack is full, or the call was interrupted.
    Stopped,
}

pub struct Sites {
    pub calls: CallSites,
    sites: Vec<(Cause, Span)>,
    statuses: FxHashMap<(Cause, Span, u32), Status>,
}

impl Sites {
    pub fn new(calls: CallSites) -> Self {
        Self { calls, sites: Vec::new(), statuses: FxHashMap::default() }
    }

    fn site(&self, Status(number): Status) -> &(Cause, Span) {
        &self.sites[(number - Status::FIRST_SITE.0) as usize]
    }

    pub fn status(&mut self, cause: Cause, span: Span) -> Status {
        *self.statuses.entry((cause, span, span.via)).or_insert_with_key(|(cause, ..)| {
            self.sites.push((cause.clone(), span));
            Status(Status::FIRST_SITE.0 + self.sites.len() as u32 - 1)
        })
    }

    pub fn diagnose(&self, failure: &Failure) -> Option<Diagnostic> {
        match failure.status {
            Status::RETRY_GUARDED => None,
            Status::NO_RESOURCES => {
                let message = "the system could not give the call its stack or its timer";
                Some(Diagnostic::new(ErrorKind::Limit, message).help("raise `ulimit -v` or `ulimit -u`"))
            }
            Status::NO_MEMORY => Some(Cause::Memory.describe(failure)),
            status => {
                let (cause, span) = self.site(status);
                let callers = || self.calls.callers(*span, failure.trail.sites().map(|call| self.site(call).1));
                (*cause != Cause::Fault(Fault::Tie))
                    .then(|| Diagnostic { callers: callers(), ..cause.describe(failure).at(*span) })
            }
        }
    }
}

impl Cause {
    fn describe(&self, failure: &Failure) -> Diagnostic {
        let Failure { shown: shown @ [first, second, _], budget, .. } = *failure;
        let runtime = |message: String| Diagnostic::new(ErrorKind::Runtime, message);
        let limit = |message: String| Diagnostic::new(ErrorKind::Limit, message);
        match self {
            Cause::Fault(Fault::OutOfBounds) => {
                let error = runtime(format!("index {first} is out of bounds for an array of length {second}"));
                match first {
                    _ if second == 0 => error,
                    ..0 => error.help("indices are never negative; the last element is `a[len(a) - 1]`"),
                    _ if first == second => error.help(format!("indices start at 0, so the last is {}", second - 1)),
                    _ => error,
                }
            }
            Cause::Fault(Fault::Lengths) => runtime(format!("the arrays have different lengths: {first} and {second}")),
            Cause::Arithmetic(op) => {
                let expression = match op {
                    IntOp::Add => format!("{first} + {second}"),
                    IntOp::Sub => format!("{first} - {second}"),
                    IntOp::Mul => format!("{first} * {second}"),
                    IntOp::Rem => format!("{first} % {second}"),
                    _ => format!("div({first}, {second})"),
                };
                match second {
                    0 => runtime(format!("division by zero in `{expression}`")),
                    _ => runtime(format!("integer overflow in `{expression}`"))
                        .help("an int has 64 bits; convert with `real(n)` for larger numbers"),
                }
            }
            Cause::Host(call) => call.take_fault(),
            Cause::Conversion => match f64::from_bits(first.cast_unsigned()) {
                real if real.is_nan() => runtime("NaN cannot be converted to an int".into()),
                real => runtime(format!("{real:e} is out of range for an int")),
            },
            Cause::Fault(Fault::Unchecked) => {
                let message = format!("{second} elements from {first} on were reached in an array of {}", shown[2]);
                Diagnostic::new(ErrorKind::Internal, message)
            }
            Cause::Fault(Fault::Never | Fault::Tie) => unreachable!("such a check is never an error"),
            Cause::Fault(Fault::Asserted(message)) => {
                Diagnostic::new(ErrorKind::Assert, format!("assertion failed: {}", with_numbers(message, shown)))
            }
            Cause::Fault(Fault::Message(message)) => runtime(
                shown
                    .iter()
                    .fold(with_numbers(message, shown), |text, value| text.replacen("{}", &value.to_string(), 1)),
            ),
            Cause::Memory if failure.interruption.is_none() => {
                limit(format!("out of memory: the limit is {}", show_bytes(budget.memory_bytes)))
                    .help("raise the limit on memory, or use `checkpoint` to store less for a gradient")
            }
            Cause::Memory | Cause::Stopped => match failure.interruption {
                Some(Interruption::Cancelled) => Diagnostic::new(ErrorKind::Cancelled, "the call was cancelled"),
                Some(Interruption::TimedOut) => {
                    limit(format!("out of time: the timeout is {:?}", budget.timeout.unwrap_or_default()))
                }
                None if failure.stack_bytes < budget.stack_bytes => {
                    limit(format!("stack overflow: recursion went past {}", show_bytes(failure.stack_bytes)))
                        .help("the system gave no larger stack; check that the recursion ends, or raise `ulimit -v`")
                }
                None => limit(format!("stack overflow: recursion went past {}", show_bytes(budget.stack_bytes)))
                    .help("check that the recursion ends; a tail call or a loop takes no stack"),
            },
        }
    }
}

fn with_numbers(message: &str, shown: [i64; 3]) -> String {
    Fault::fill(message, |index, kind| match kind {
        'r' => format!("{:?}", f64::from_bits(shown[index].cast_unsigned())),
        'b' => (shown[index] != 0).to_string(),
        _ => shown[index].to_string(),
    })
}

fn show_bytes(bytes: usize) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    let (shift, unit) = units.into_iter().find(|&(shift, _)| bytes.trailing_zeros() >= shift).unwrap_or((0, "bytes"));
    format!("{} {unit}", bytes >> shift)
}
