//! What `check` reports, in words.

use std::fmt;

use gradlift_runtime::check::{Cause, Event};
use gradlift_runtime::math::{Binary, Indexed};

use super::compiled::Compiled;
use crate::error::{Diagnostic, Error, ErrorKind};
use crate::ir::Op;
use crate::source::{Span, quoted};

/// Why a derivative may be wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FindingKind {
    /// The sides of a comparison were equal, but move apart as `x` changes.
    Tie,
    /// A prelude function was called where it has a corner or a jump, with an argument that moves.
    Kink,
    /// A zero met an infinite slope. Their product was taken to be zero, but could be anything.
    ZeroTimesInfinity,
    /// The first operation to make a NaN or infinity that reaches the value or the gradient.
    NotFinite,
    /// A loop stopped on a tolerance before its derivative had converged.
    Unconverged,
    /// The outcome of a comparison moves with `x` in steps too small for the slope to see, as the time of an event does.
    Event,
    /// A narrow branch has the right value and the wrong slope.
    FlatBand,
    /// The rounding that a cancellation leaves swamps the slope.
    Cancellation,
}

/// A place where the derivative at one point may be wrong. It displays with `FILE:LINE:COLUMN` and the source line.
///
/// The first `check` of a function compiles an instrumented build of it. Ordinary calls pay nothing for that.
///
/// ```
/// use gradlift::jit::FindingKind;
///
/// let f = gradlift::jit::grad("|x| if x > 0 { x } else { 0 }")?;
/// assert!(f.check(&[1.0])?.is_empty());
///
/// let findings = f.check(&[0.0])?;
/// assert_eq!((findings[0].kind(), findings[0].line(), findings[0].column()), (FindingKind::Tie, 1, 8));
/// assert_eq!((findings[0].operands(), findings[0].count()), (&[0.0, 0.0][..], 1));
/// # Ok::<(), gradlift::Error>(())
/// ```
#[derive(Clone)]
pub struct Finding {
    kind: FindingKind,
    operands: Vec<f64>,
    count: u64,
    span: Span,
    report: Error,
}

impl Finding {
    pub(super) fn new(compiled: &Compiled, event: &Event, (span, op): &(Span, Option<Op>)) -> Self {
        // Prelude code has the span of the name that the user called it by.
        let text = compiled.options.files(&compiled.source).text(*span);
        let (name, is_call) = (quoted(text), text.chars().all(unicode_ident::is_xid_continue));
        let operands = event.operands[..op.as_ref().map_or(1, arity)].to_vec();
        let (step, result) = (formula(op.as_ref(), &operands), show(event.result));
        let whose = if event.echo { format!("the derivative of {name}") } else { name.clone() };

        let (kind, what, help) = match event.cause {
            Cause::Tie if !is_call => (
                FindingKind::Tie,
                format!("{name} is a tie between sides that move apart: both are {}", show(operands[0])),
                "the function has a kink or a jump here, so the slope is that of the branch taken",
            ),
            Cause::Indeterminate if text == "norm" => kink(&name, "0".into()),
            Cause::Tie => kink(&name, show(operands[0])),
            Cause::Kink => kink(&name, list(&operands)),
            Cause::Indeterminate => (
                FindingKind::ZeroTimesInfinity,
                format!("a zero met the infinite slope of {name}, at {step}"),
                "the slope has no limit here, so their product was taken to be 0; start a little way off this point",
            ),
            Cause::Slope if op.is_none() => {
                not_finite(format!("the rule of {name} gives a tangent that is not finite"))
            }
            Cause::Slope => not_finite(format!("the derivative of {name} is not finite, at {step}")),
            Cause::Given if op.is_none() => not_finite(format!("the result holds a {result} that no operation made")),
            Cause::Given => not_finite(format!("{whose} is given an operand that is not finite: {step} is {result}")),
            Cause::Pole | Cause::NotFinite => not_finite(format!("{whose} is not finite: {step} is {result}")),
        };
        // `sign` compares twice.
        let count = if text == "sign" { event.count.div_ceil(2) } else { event.count };
        let times = if count == 1 { "once".into() } else { format!("{count} times; the first is shown") };
        let diagnostic = Diagnostic::new(ErrorKind::Runtime, format!("{what} ({times})")).at(*span).help(help);
        Self { kind, operands, count, span: *span, report: compiled.error(diagnostic) }
    }

    /// For a slope that the difference quotients contradict.
    pub(super) fn of_model(
        compiled: &Compiled,
        kind: FindingKind,
        span: Span,
        operands: [f64; 2],
        count: u64,
        slopes: [f64; 2],
    ) -> Self {
        let name = quoted(span.text(&compiled.source));
        let (what, help) = match kind {
            FindingKind::Unconverged => (
                "stops a loop before its derivative has converged",
                "use `root`, `find_root`, `fixpoint` or `ode`, whose derivatives do not depend on the start",
            ),
            FindingKind::Event => (
                "finds an event that moves with the input, which the slope does not see",
                "use `ode_until` or `root` for the time of an event, and `flip` under `estimate` for a random draw",
            ),
            FindingKind::FlatBand => (
                "picks a narrow branch that has the wrong slope",
                "use `exprel`, `log1prel` or `sinc`, or give the branch the next term of its series",
            ),
            _ => (
                "cancels, and the rounding that is left swamps the slope",
                "use `exprel`, `log1prel` or `sinc` for a quotient that is 0/0 nearby, or `expm1` and `log1p`",
            ),
        };
        let [slope, quotient] = slopes.map(|real| show(format!("{real:.2e}").parse().unwrap_or(real)));
        let message = format!("{name} {what}: the slope is {slope}, but difference quotients give about {quotient}");
        let report = compiled.error(Diagnostic::new(ErrorKind::Runtime, message).at(span).help(help));
        Self { kind, operands: operands.to_vec(), count, span, report }
    }

    pub(super) fn repeats(&self, other: &Self) -> bool {
        (self.kind, self.span) == (other.kind, other.span)
    }

    pub fn kind(&self) -> FindingKind {
        self.kind
    }

    /// The operands of the operation, the first time that it happened.
    pub fn operands(&self) -> &[f64] {
        &self.operands
    }

    /// How many times it happened at this place.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// What happened, without the place.
    pub fn message(&self) -> &str {
        self.report.message()
    }

    /// Counted from 1.
    pub fn line(&self) -> usize {
        self.report.line().expect("a finding has a place")
    }

    /// Counted from 1, in characters.
    pub fn column(&self) -> usize {
        self.report.column().expect("a finding has a place")
    }
}

type Wording = (FindingKind, String, &'static str);

fn kink(name: &str, at: String) -> Wording {
    let help = "it has no derivative here, so a conventional slope was used; start a little way off this point";
    (FindingKind::Kink, format!("{name} is on a kink, at {at}"), help)
}

fn not_finite(what: String) -> Wording {
    (FindingKind::NotFinite, what, "this is the first NaN or infinity that reaches the value or the gradient")
}

fn arity(op: &Op) -> usize {
    if matches!(op, Op::Neg | Op::Sqrt | Op::Abs | Op::Floor | Op::Ceil | Op::ToInt | Op::Unary(_)) { 1 } else { 2 }
}

fn show(real: f64) -> String {
    match real {
        f64::INFINITY => "infinity".into(),
        f64::NEG_INFINITY => "-infinity".into(),
        _ => format!("{real:?}").trim_end_matches(".0").into(),
    }
}

fn list(reals: &[f64]) -> String {
    reals.iter().map(|&real| show(real)).collect::<Vec<_>>().join(", ")
}

/// An operation with its operands in place.
fn formula(op: Option<&Op>, operands: &[f64]) -> String {
    let infix = |symbol| format!("{} {symbol} {}", show(operands[0]), show(operands[1]));
    let name = match op {
        None => return list(operands),
        Some(Op::Add) => return infix("+"),
        Some(Op::Sub) => return infix("-"),
        Some(Op::Mul | Op::Scale) => return infix("*"),
        Some(Op::Div) => return infix("/"),
        Some(Op::Neg) => "-".into(),
        Some(Op::Binary(Binary::Pow) | Op::Indexed(Indexed::PowInt)) => "pow".into(),
        Some(Op::Unary(function)) => function.name().into(),
        Some(Op::Binary(function)) => function.name().into(),
        Some(Op::Indexed(function)) => function.name().into(),
        Some(op) => format!("{op:?}").to_lowercase(),
    };
    format!("{name}({})", list(operands))
}

impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.report.render("warning"))
    }
}

impl fmt::Debug for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
