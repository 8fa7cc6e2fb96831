//! Scalar evolution: how each value of a counted loop changes from one iteration to the next, provided that all checks
//! pass. What the loop does not define is invariant, and so is the index of an inner loop.

use crate::ir::{Compare, Inst, IntOp, Op, Value, Values};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Change {
    Invariant,
    /// By an invariant stride, which may be a known constant.
    Affine(Option<i64>),
    /// A bool that is true in one unbroken run of iterations.
    Convex,
    /// In some other way, but it can be computed for any index at no risk.
    Speculable,
    /// It follows from the index, through reads or through arithmetic that may fail.
    Computable,
    Unknown,
}

impl Change {
    /// That of the index.
    pub const STEPS: Change = Change::Affine(Some(1));

    pub fn stride(self) -> Option<Option<i64>> {
        match self {
            Change::Invariant => Some(Some(0)),
            Change::Affine(stride) => Some(stride),
            _ => None,
        }
    }

    pub fn is_convex(self) -> bool {
        matches!(self, Change::Invariant | Change::Convex)
    }
}

pub struct Evolution(FxHashMap<Value, Change>);

impl Evolution {
    /// Knows only the parameters of the body so far.
    pub fn new(the_loop: &Inst) -> Evolution {
        let carries = the_loop.carries().map(|carry| (carry.param, Change::Unknown));
        Evolution(carries.chain([(the_loop.index(), Change::STEPS)]).collect())
    }

    /// The constant stride of each access to an element, at any depth.
    pub fn strides(the_loop: &Inst, values: &Values) -> Vec<i64> {
        let (mut evolution, mut strides) = (Evolution::new(the_loop), Vec::new());
        the_loop.body().visit(&mut |inst| {
            strides.extend(inst.as_access().and_then(|access| evolution.of(access.index).stride()?));
            evolution.record(inst, evolution.derive(inst, values));
        });
        strides
    }

    pub fn of(&self, value: Value) -> Change {
        self.0.get(&value).copied().unwrap_or(Change::Invariant)
    }

    pub fn defines(&self, value: Value) -> bool {
        self.0.contains_key(&value)
    }

    /// The number of values recorded.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn record(&mut self, inst: &Inst, change: Change) {
        self.0
            .extend(inst.carries().map(|carry| carry.param).chain(inst.results.iter().copied()).map(|it| (it, change)));
    }

    /// How an instruction's result changes, from what is recorded of its arguments.
    pub fn derive(&self, inst: &Inst, values: &Values) -> Change {
        use Change::*;
        let args: Vec<_> = inst.args.iter().map(|&arg| self.of(arg)).collect();
        let strides = || args[0].stride().zip(args[1].stride());
        let at_no_risk = if args.iter().all(|&arg| arg <= Speculable) { Speculable } else { Computable };
        match (&inst.op, &args[..]) {
            _ if !computes_address(&inst.op) || args.contains(&Unknown) => Unknown,
            _ if args.iter().all(|&arg| arg == Invariant) => Invariant,
            (Op::Bound | Op::Guard(_), &[passed, ..]) => passed,
            (Op::SameLength, [Invariant, _] | [_, Invariant]) => Invariant,
            (&(Op::Int(op) | Op::Checked(op)), _) => match (op, strides(), values.as_int(inst.args[1])) {
                (IntOp::Add, Some((a, b)), _) => Affine(a.zip(b).and_then(|(a, b)| a.checked_add(b))),
                (IntOp::Sub, Some((a, b)), _) => Affine(a.zip(b).and_then(|(a, b)| a.checked_sub(b))),
                (IntOp::Mul, Some((a, _)), factor) if args.contains(&Invariant) => {
                    Affine(a.zip(factor).and_then(|(a, factor)| a.checked_mul(factor)))
                }
                _ if inst.op == Op::Checked(op) => Computable,
                (IntOp::Div | IntOp::Rem, _, None | Some(..=0)) => Computable,
                _ => at_no_risk,
            },
            (&Op::Compare(compare), _) if compare != Compare::Ne && strides().is_some() => Convex,
            (Op::And, _) if args.iter().all(|arg| arg.is_convex()) => Convex,
            (Op::Compare(_) | Op::And | Op::Or | Op::Not | Op::Select, _) => at_no_risk,
            _ => Computable,
        }
    }
}

/// Whether an operation is a cheap step toward an array or a place in it.
pub fn computes_address(op: &Op) -> bool {
    use Op::*;
    matches!(op, Index | Len | Slice | SliceShadow | Cells | Field(_) | Int(_) | Checked(_) | Compare(_))
        || matches!(op, Select | And | Or | Not | Bound | SameLength | Guard(_))
}

/// Whether the iterations of a nest only do arithmetic along rows that they all read, besides those that they carry.
/// Side by side they then share each load, as the rows of a matrix product do.
pub fn shares_its_rows(nest: &Inst, values: &Values) -> bool {
    let (mut evolution, mut columns, mut is_shared) = (Evolution::new(nest), Vec::new(), nest.is_nest());
    nest.body().visit(&mut |inst| {
        columns.extend(inst.as_index().filter(|_| !inst.is_nest()));
        if inst.op.is_check() && columns.contains(&inst.passed()) {
            columns.push(inst.result());
        }
        let is_own_row = inst.op == Op::Index && evolution.of(inst.subject()) == Change::Computable;
        is_shared &= !(inst.op.is_special() || is_own_row && columns.contains(&inst.position()));
        evolution.record(inst, evolution.derive(inst, values));
    });
    is_shared
}
