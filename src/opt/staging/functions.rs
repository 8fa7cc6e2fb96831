//! Splits a function, and all that it calls with a mix of what varies and what does not.
//!
//! What the shared half keeps takes the form of reverse mode's residuals: a branch's results, an array per loop, and a
//! box per call. The rest follows the same path without checks, so the rounding of both must be fixed.

use super::binding_times::BindingTimes;
use super::split::{Parts, Sharing, Splitter};
use crate::analysis::Scope;
use crate::ir::{Builder, Effects, Func, FuncId, List, Mask, Op, Program, Ty, Value};
use crate::opt::dce::remove_dead_code;
use crate::source::Span;
use cranelift_entity::EntitySet;
use rustc_hash::{FxHashMap, FxHashSet};

/// More kept values than this go in a box, since a call can take only so many.
const MOST_UNBOXED: usize = 64;

/// What is known of the functions to be split.
pub struct Knowledge {
    /// The arrays and boxes of each that may be updated in place after they are read.
    pub written: FxHashMap<FuncId, EntitySet<Value>>,
    /// Whether any asks if an array has other holders, so that a kept one must not stand in for its alias.
    pub observes_sharing: bool,
    /// Those in which no check has been dropped on the strength of an assertion about what varies.
    pub unoptimized: FxHashSet<FuncId>,
}

impl Knowledge {
    pub(super) fn is_written(&self, func: FuncId, value: Value) -> bool {
        self.written[&func].contains(value)
    }
}

pub struct Halves {
    /// `(parameters that do not vary...) -> (results that do not vary..., kept values...)`
    pub shared: FuncId,
    /// `(parameters..., kept values...) -> results that vary...`
    pub rest: FuncId,
    pub varying_results: Mask,
    /// The instructions that were written.
    pub size: usize,
}

pub struct Family<'a> {
    pub root: FuncId,
    pub known: &'a Knowledge,
    pub callees: FxHashMap<FuncId, Callee>,
}

/// Halves that pass their kept values in one box, so that their signatures are known before their bodies.
pub struct Callee {
    pub shared: FuncId,
    pub rest: FuncId,
    pub tape: Ty,
    pub varying_params: Mask,
    pub varying_results: Mask,
    /// The results that the rest gives: those that vary, and those that its caller cannot keep.
    pub given_again: Mask,
}

pub fn halve(program: &mut Program, root: FuncId, varying_params: &[bool], known: &Knowledge) -> Halves {
    let mut effects = Effects::new(program, &[root]);
    let params = program.funcs[root].body.params.iter().zip(varying_params);
    let params: List = params.filter(|(_, varies)| **varies).map(|(&param, _)| param).collect();
    let times = BindingTimes::in_function(program, root, &params, &effects, known);
    let varying = &times.varying;

    let mut family = Family { root, known, callees: FxHashMap::default() };
    for &func in &varying.entered {
        let (shared, rest, tape) = (program.reserve(), program.reserve(), Ty::boxed(program.boxes.reserve()));
        [shared, rest].into_iter().for_each(|half| effects.copy_call(func, half));
        let body = &program.funcs[func].body;
        let varies = |&value: &Value| varying.has(Some(func), value);
        let [varying_params, varying_results] =
            [&body.params, &body.results].map(|all| all.iter().map(varies).collect());
        let given_again = body.results.iter().map(|result| varies(result) || known.is_written(func, *result)).collect();
        family.callees.insert(func, Callee { shared, rest, tape, varying_params, varying_results, given_again });
    }

    let varying_results = program.funcs[root].body.results.iter().map(|&result| varying.has(None, result)).collect();
    let mut halves = Halves { shared: program.reserve(), rest: program.reserve(), varying_results, size: 0 };
    for scope in varying.entered.iter().copied().map(Some).chain([None]) {
        let callee = scope.map(|func| &family.callees[&func]);
        let given = callee.map_or(&halves.varying_results, |callee| &callee.given_again);
        let (mut shared, mut rest, kept) = split(program, &family, &times, scope, given, &effects);
        match callee {
            Some(callee) => pass_in_box(program, callee.tape, (&mut shared, &mut rest), &kept),
            None if kept.len() > MOST_UNBOXED => {
                let tape = Ty::boxed(program.boxes.reserve());
                pass_in_box(program, tape, (&mut shared, &mut rest), &kept);
            }
            None => {
                shared.body.results.extend_from_slice(&kept);
                rest.body.params.extend(kept);
            }
        }
        remove_dead_code(&mut shared, &effects);
        halves.size += shared.body.size() + rest.body.size();
        let ids = callee.map_or((halves.shared, halves.rest), |callee| (callee.shared, callee.rest));
        (program.funcs[ids.0], program.funcs[ids.1]) = (shared, rest);
    }
    halves
}

/// The halves of one function, and the values that the first has yet to pass to the second.
fn split(
    program: &Program,
    family: &Family,
    times: &BindingTimes,
    scope: Scope,
    given: &[bool],
    effects: &Effects,
) -> (Func, Func, List) {
    let source = &program.funcs[scope.unwrap_or(family.root)];
    let mut b = Builder::over(source.values.clone(), Span::default());
    let Parts { mut shared, mut rest, exports } =
        Splitter { b: &mut b, times, scope, sharing: Sharing::Directions(family) }.split(&source.body);
    shared.params.retain(|param| !times.varying.has(scope, *param));
    shared.results.retain(|result| !times.varying.has(scope, *result));
    rest.trust();
    let mut given = given.iter();
    rest.results.retain(|_| given.next() == Some(&true));

    let half = |suffix, body| Func {
        name: format!("{}.{suffix}", source.name),
        values: b.values.clone(),
        body,
        ..Func::default()
    };
    let (shared, mut rest, mut used) = (half("shared", shared), half("rest", rest), EntitySet::new());
    remove_dead_code(&mut rest, effects);
    rest.body.visit_uses(&mut |value| _ = used.insert(value));
    (shared, rest, exports.into_iter().filter(|&value| used.contains(value)).collect())
}

fn pass_in_box(program: &mut Program, tape: Ty, (shared, rest): (&mut Func, &mut Func), kept: &[Value]) {
    program.boxes.define(tape.as_box().expect("a tape is a box"), shared.values.types(kept));
    let span = rest.body.insts.iter().chain(&shared.body.insts).next().map_or(Span::default(), |inst| inst.span);
    let mut b = Builder::over(std::mem::take(&mut rest.values), span);
    let (packed, null) = (b.values.fresh(tape), b.blank(tape));
    if !kept.is_empty() {
        shared.body.insts.push(b.defining(packed, Op::Pack, kept));
    }
    shared.body.results.push(if kept.is_empty() { null } else { packed });
    rest.body.params.push(packed);
    rest.body.insts.splice(0..0, kept.iter().enumerate().map(|(k, &value)| b.defining(value, Op::Field(k), &[packed])));
    (shared.values, rest.values) = (b.values.clone(), b.values);
}
