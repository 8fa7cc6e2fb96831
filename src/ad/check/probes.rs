//! The table of probes, and the code that calls them.

use super::Checker;
use crate::ir::shape::{self, Walk};
use crate::ir::{Builder, List, Op, Program, Ty, Value};
use crate::source::Span;
use gradlift_runtime::check::{Action, Probe};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

#[derive(Default)]
pub struct Probes {
    pub all: Vec<Probe>,
    /// Where each probe is, and the operation that it follows, if any.
    pub sites: Vec<(Span, Option<Op>)>,
    places: FxHashMap<Span, u32>,
}

/// A value, its companion, and the slope of the result in it.
pub type Operand = [Value; 3];

impl Probes {
    /// The index of a new probe at the builder's span.
    pub(super) fn add(&mut self, b: &Builder, action: Action, echo: bool, op: Option<Op>) -> i64 {
        let next = self.places.len() as u32;
        self.all.push(Probe { action, place: *self.places.entry(b.span).or_insert(next), echo });
        self.sites.push((b.span, op));
        self.all.len() as i64 - 1
    }
}

/// Calls a probe. An operand that is left out is a constant 1.
pub fn call(b: &mut Builder, probe: i64, operands: &[Operand], result: Value) -> Value {
    let absent = [b.real(1.0), b.real(0.0), b.real(0.0)];
    let [x, y] = [0, 1].map(|k| operands.get(k).copied().unwrap_or(absent));
    let args = [&[b.int(probe), b.int(0)], &x[..], &y, &[result]].concat();
    b.op(Op::Probe, &args)
}

impl Checker<'_> {
    /// Probes each real of a value. `values` are one or two values of one shape, each followed by its companion.
    pub(super) fn each(&mut self, b: &mut Builder, action: Action, values: &[Value]) -> Value {
        let (probe, program) = (self.probes.add(b, action, false, None), &mut *self.expander.program);
        // A walk over boxes is written once for each name.
        let walked = match action {
            Action::Perturb => shape::walk(&Each::<0>(probe), program, b, values),
            Action::Follow => shape::walk(&Each::<1>(probe), program, b, values),
            Action::Freeze => shape::walk(&Each::<2>(probe), program, b, values),
            Action::Adopt => shape::walk(&Each::<3>(probe), program, b, values),
            Action::Observe => shape::walk(&Each::<4>(probe), program, b, values),
            _ => shape::walk(&Each::<5>(probe), program, b, values),
        };
        walked[0]
    }

    pub(super) fn observe(&mut self, b: &mut Builder, action: Action, values: &[Value], companions: &[Value]) {
        let values: List = values.iter().copied().filter(|&value| self.has_companion(b.ty(value))).collect();
        values.iter().zip(companions).for_each(|(&value, &companion)| _ = self.each(b, action, &[value, companion]));
    }
}

struct Each<const KIND: usize>(i64);

impl<const KIND: usize> Walk for Each<KIND> {
    const NAME: &'static str = ["perturb", "follow", "freeze", "adopt", "observe", "observe_inner"][KIND];

    fn output(&self, _: &mut Program, ty: Ty) -> Option<Ty> {
        Some(ty)
    }

    fn leaf(&self, program: &mut Program, b: &mut Builder, values: &[Value]) -> Option<List> {
        if b.ty(values[0]) != Ty::REAL {
            return (!program.boxes.holds_reals(b.ty(values[0]))).then(|| values[..1].into());
        }
        let zero = b.real(0.0);
        let operands: Vec<_> = values.chunks(2).map(|pair| [pair[0], pair[1], zero]).collect();
        Some(smallvec![call(b, self.0, &operands, values[0])])
    }
}
