//! The instrumented build behind `check`.
//!
//! Every real gets a companion, and every operation on reals a probe that works it out (see
//! [`gradlift_runtime::check`]). A derivative in the program is run twice: once as the function itself with its
//! argument set moving, which finds and counts the ties inside it, and once as its expansion, which gives the results.

mod derivatives;
mod mirror;
mod probes;

use super::{Expander, Passes, check_rules};
use crate::error::Outcome;
use crate::ir::{Base, BoxId, Builder, Func, FuncId, List, Op, Program, Ty, Value, shape};
use crate::source::Span;
use cranelift_entity::{EntitySet, PrimaryMap};
use gradlift_runtime::check::Action;
pub(super) use mirror::carry_sums;
pub use probes::Probes;
use rustc_hash::FxHashMap;

/// Writes a function that takes the parameters of `root`, runs it instrumented, and gives nothing. The first `moving`
/// parameters are those that move. Without a count, `root` is a derivative, and only NaN and infinities
/// are followed.
pub fn instrument(
    program: &mut Program,
    (root, span): (FuncId, Span),
    moving: Option<usize>,
    passes: &mut dyn Passes,
    budget: usize,
) -> Outcome<(FuncId, Probes)> {
    check_rules(program, &[root])?;
    let mut checker = Checker {
        written: program.funcs.clone(),
        expander: Expander::new(program, passes, budget),
        probes: Probes::default(),
        copies: FxHashMap::default(),
        pending: Vec::new(),
        accompanied: FxHashMap::default(),
    };
    let mut b = Builder::new(span).trusted();
    let mut args = b.params(&checker.written[root].param_types());
    for (position, param) in args.clone().into_iter().enumerate() {
        if checker.has_companion(b.ty(param)) {
            let still = shape::zero_like(checker.expander.program, &mut b, param);
            args.push(if moving.is_some_and(|count| position < count) {
                checker.each(&mut b, Action::Perturb, &[param, still])
            } else {
                still
            });
        }
    }
    let (results, companions) =
        checker.call(&mut b, root, Manner { echo: moving.is_none(), still: moving.is_none() }, &args);
    checker.observe(&mut b, Action::Observe, &results, &companions);
    while let Some((id, func, manner)) = checker.pending.pop() {
        let copy = mirror::function(&mut checker, func, manner)?;
        checker.expander.define(id, copy)?;
    }
    Ok((checker.expander.program.funcs.push(b.finish("check", &[])), checker.probes))
}

/// How a function is run.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Manner {
    /// As part of an expanded derivative.
    echo: bool,
    /// With no argument moving.
    still: bool,
}

struct Checker<'a> {
    expander: Expander<'a>,
    /// The functions as they were before any derivative in them was expanded.
    written: PrimaryMap<FuncId, Func>,
    probes: Probes,
    copies: FxHashMap<(FuncId, Manner), FuncId>,
    pending: Vec<(FuncId, FuncId, Manner)>,
    accompanied: FxHashMap<BoxId, bool>,
}

impl Checker<'_> {
    /// `(parameters..., their companions...) -> (results..., their companions...)`
    fn copy(&mut self, func: FuncId, manner: Manner) -> FuncId {
        *self.copies.entry((func, manner)).or_insert_with(|| {
            let id = self.expander.program.reserve();
            self.pending.push((id, func, manner));
            id
        })
    }

    /// Calls the instrumented copy of a function, and gives its results and their companions.
    fn call(&mut self, b: &mut Builder, func: FuncId, manner: Manner, args: &[Value]) -> (List, List) {
        let mut types = self.expander.program.funcs[func].result_types();
        let count = types.len();
        types.extend(types.clone().into_iter().filter(|&ty| self.has_companion(ty)));
        let all = b.inst(Op::Call(self.copy(func, manner)), args, Vec::new(), &types);
        (all[..count].into(), all[count..].into())
    }

    /// Whether a type holds reals, or the cells where their cotangents accumulate.
    fn has_companion(&mut self, ty: Ty) -> bool {
        let Base::Box(id) = ty.base else { return matches!(ty.base, Base::Real | Base::Shadow) };
        *self.accompanied.entry(id).or_insert_with(|| {
            let (mut seen, mut pending) = (EntitySet::new(), vec![ty]);
            while let Some(ty) = pending.pop() {
                match ty.base {
                    Base::Real | Base::Shadow => return true,
                    Base::Box(id) if seen.insert(id) => pending.extend(self.expander.program.boxes.fields(id)),
                    _ => {}
                }
            }
            false
        })
    }
}
