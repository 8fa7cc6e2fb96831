//! Splits the work on data alone from a function that is not optimised yet, so that a binding can do it once.
//!
//! Each half is then optimised by itself, and may add in an order of its own. So the rest redoes only what is exact, and
//! follows the path of the shared half for that reason.

use super::binding_times::BindingTimes;
use super::split::{Parts, Sharing, Splitter};
use crate::analysis::Defs;
use crate::ir::{Base, Builder, Effects, Func, FuncId, Inst, List, Op, Program, Rounding, Value};
use crate::opt::dce::remove_dead_code;
use crate::opt::edit::rewrite;
use crate::opt::{Growth, simplify};
use crate::source::Span;
use cranelift_entity::EntitySet;

/// The most instructions that inlining may add, and unrolling after it.
const ROOM: usize = 4000;
/// More kept values than this would crowd the calls that pass them on.
const MOST_KEPT: usize = 48;

pub struct DataHalves {
    /// `(data...) -> kept values...`
    pub shared: Func,
    /// `(parameters..., kept values...) -> results...`
    pub rest: Func,
}

/// Gives `None` unless a loop computes reals from the parameters that are data.
pub fn split_data(program: &Program, id: FuncId, is_data: &[bool]) -> Option<DataHalves> {
    let (mut func, effects) = (inlined(program, id), Effects::new(program, &[id]));
    simplify::simplify(&mut func, &effects, &mut Growth { room: ROOM, keeps_lanes: program.keeps_lanes });
    remove_dead_code(&mut func, &effects);

    let params = func.body.params.iter().zip(is_data);
    let varying: List = params.filter(|(_, is_data)| !**is_data).map(|(&param, _)| param).collect();
    let mut times = BindingTimes::apart_from_assertions(&func.body, &varying, &effects);
    if tells_of_data(&func, &times) {
        times = BindingTimes::in_block(&func.body, &varying, &effects);
    }
    let mut b = Builder::over(func.values.clone(), Span::default());
    let Parts { shared, rest, exports } =
        Splitter { b: &mut b, times: &times, scope: None, sharing: Sharing::Calls }.split(&func.body);
    let [mut shared, mut rest] = [(shared, "data"), (rest, "rest")].map(|(mut body, suffix)| {
        body.visit_mut(&mut |inst| {
            let is_shared = !inst.results.iter().any(|&result| times.varying.has(None, result));
            if is_shared && inst.rounding == Rounding::Relaxed {
                inst.rounding = Rounding::Fixed;
            }
        });
        Func { name: format!("{}.{suffix}", func.name), values: b.values.clone(), body, ..Func::default() }
    });

    remove_dead_code(&mut rest, &effects);
    let mut used = EntitySet::new();
    rest.body.visit_uses(&mut |value| _ = used.insert(value));
    let kept: List = exports.into_iter().filter(|&value| used.contains(value)).collect();
    let bases: Vec<_> = kept.iter().map(|&value| b.ty(value).base).collect();
    if !bases.contains(&Base::Real) || bases.iter().any(|base| matches!(base, Base::Box(_))) || kept.len() > MOST_KEPT {
        return None;
    }
    rest.body.trust();
    rest.body.params.extend_from_slice(&kept);
    shared.body.params.retain(|param| !varying.contains(param));
    shared.body.results = kept;
    remove_dead_code(&mut shared, &effects);
    shared.body.any(&mut |inst| inst.op.is_loop_or_call()).then_some(DataHalves { shared, rest })
}

/// A copy of a function with the calls that do not recur written out, the outermost first.
fn inlined(program: &Program, id: FuncId) -> Func {
    let groups = program.call_groups(&[id]).into_iter();
    let recursive: Vec<_> = groups.filter(|(_, recurs)| *recurs).flat_map(|(group, _)| group).collect();
    let (mut func, mut room, mut changed) = (program.funcs[id].clone(), ROOM, true);
    while std::mem::take(&mut changed) {
        rewrite(&mut func, |editor, inst| match inst.op {
            Op::Call(callee)
                if !recursive.contains(&callee)
                    && !program.funcs[callee].name.ends_with("_apart")
                    && let Some(left) = room.checked_sub(1 + program.funcs[callee].body.size()) =>
            {
                (room, changed) = (left, true);
                editor.inline_call(&inst, &program.funcs[callee]);
            }
            _ => editor.b.push(inst),
        });
    }
    func
}

/// Whether an assertion that stays is in part about data. The simplifier may have dropped a check of that part.
fn tells_of_data(func: &Func, times: &BindingTimes) -> bool {
    let defs = Defs::new(func);
    let varies = |value: Value| times.varying.has(None, value);
    let mut parts = Vec::new();
    func.body.visit(&mut |inst: &Inst| {
        parts.extend(matches!(inst.op, Op::Assert(_)).then(|| inst.condition()).filter(|&condition| varies(condition)));
    });
    let mut seen = EntitySet::new();
    while let Some(part) = parts.pop() {
        match defs.op(part) {
            _ if !varies(part) => return true,
            Some((Op::And | Op::Or | Op::Not, args)) if seen.insert(part) => parts.extend(args),
            _ => {}
        }
    }
    false
}
